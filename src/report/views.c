#include "report/views.h"

#include "answer/answer.h"
#include "output/message.h"
#include "output/terminal.h"
#include "report/csv.h"
#include "report/objects.h"
#include "report/page.h"
#include "report/stall_output.h"
#include "report/text.h"
#include "report/when.h"

#include <stdlib.h>

struct report_output {
    const struct presentation *wanted;
    struct host_scan *scan;
    struct page page;
    struct fleet fleet;
    char *answer; /* only if there is a single host */
    size_t printed;
    struct host_gap gap; /* consecutive empty steps, merged and not yet shown */
};

static bool has_baseline(const struct presentation *wanted)
{
    return wanted->baseline.until_ms != 0;
}

bool presentation_merges_hosts(const struct presentation *wanted, size_t host_count)
{
    if (wanted->view == VIEW_FLEET || wanted->html_path || has_baseline(wanted))
        return host_count > 1 || wanted->view == VIEW_FLEET;
    return host_count > 1 && wanted->view == VIEW_DEFAULT && !wanted->json && !wanted->csv &&
           !wanted->step_ms;
}

static int nothing_recorded(const struct report_output *output, const char *what,
                            struct window window, struct error *error)
{
    struct window extent = file_set_extent(output->scan->set);

    if (window.until_ms - window.since_ms < MS_PER_S && windows_overlap(window, extent))
        return fail(error, ERROR_FAILED, "recordings hold whole seconds; give a longer %s", what);
    /* A lone --since or --until outside the recordings gives an almost empty window. */
    if (window.until_ms - window.since_ms < MS_PER_S)
        return fail(error, ERROR_FAILED, "nothing was recorded %s %s; the recordings span %s",
                    window.since_ms < extent.since_ms ? "before" : "after",
                    format_local(window.until_ms).text, format_window(extent).text);
    return fail(error, ERROR_FAILED, "nothing was recorded in the %s, %s%s; the recordings span %s",
                what, format_window(window).text,
                windows_overlap(window, extent) ? ", which is in a gap" : "",
                format_window(extent).text);
}

static char *answer_text(const struct report_output *output, const struct findings *findings)
{
    struct memstream text;
    struct page page = output->page;

    page.out = memstream_begin(&text);
    answer_print(
        &page, findings,
        &(struct answer_options){.everyone = output->wanted->everything, .recorded = true});
    return memstream_end(&text);
}

static void print_one_host(struct report_output *output, const struct fleet *fleet,
                           const char *answer, const struct changes *changes,
                           size_t unreadable_files)
{
    const struct page *page = &output->page;

    text_print_window(page, fleet);
    if (fleet->hidden_incidents) {
        page_paragraph(page, 0, STYLE_YELLOW,
                       "This is the window's average, which hides the incident%s below.",
                       plural(fleet->hidden_incidents));
        putc('\n', page->out);
    }
    fputs(answer, page->out);
    if (changes)
        text_print_changes(page, changes, output->wanted->everything);
    text_print_incidents(page, fleet, output->wanted->everything);
    text_print_setting_changes(page, fleet, output->wanted->everything);
    text_print_caveats(page, fleet, unreadable_files);
}

static void stream_text(struct report_output *output, struct host_window *host,
                        const struct findings *findings)
{
    struct fleet own = {.window = host->window, .every_incident = output->wanted->everything};
    char *answer = answer_text(output, findings);

    fleet_add(&own, host, findings);
    fleet_finish(&own);
    if (output->printed)
        putc('\n', output->page.out);
    print_one_host(output, &own, answer, NULL, 0);
    free(answer);
    fleet_free(&own);
}

/* JSON has an object for a gap only with --every. Other JSON and CSV get a line on stderr. */
static void show_gap(struct report_output *output)
{
    const struct presentation *wanted = output->wanted;
    struct host_gap gap = output->gap;

    output->gap.host = NULL;
    if (!gap.host || (wanted->step_ms && window_ns(gap.window) < NS_PER_S))
        return;
    if (wanted->json && wanted->step_ms) {
        objects_print_gap(stdout, gap.host, gap.window);
    } else if (wanted->json || wanted->csv) {
        print_message("%s recorded nothing from %s", gap.host, format_window(gap.window).text);
    } else {
        if (output->printed++)
            putc('\n', stdout);
        page_paragraph(&output->page, 0, STYLE_YELLOW, "Gap: %s recorded nothing from %s.",
                       gap.host, format_window(gap.window).text);
    }
}

static bool stream_host(void *context, struct host_window *host, const struct findings *findings)
{
    struct report_output *output = context;
    const struct presentation *wanted = output->wanted;

    if (findings || output->gap.host != host->name)
        show_gap(output);
    if (!findings) {
        if (!output->gap.host)
            output->gap = (struct host_gap){host->name, host->window};
        output->gap.window.until_ms = host->window.until_ms;
        return true;
    }
    if (!findings_say_anything(findings))
        return true;
    /* These outputs have no field for gaps, and a missing row would read as healthy. */
    for (size_t i = 0; (wanted->csv || wanted->view == VIEW_INCIDENTS) && i < host->gaps.count;
         i++) {
        output->gap = (struct host_gap){host->name, host->gaps.items[i]};
        show_gap(output);
    }
    if (wanted->csv && !output->printed)
        csv_print_heading(stdout, wanted->view);
    if (wanted->csv)
        csv_print_rows(stdout, wanted->view, host, findings);
    else if (wanted->view == VIEW_INCIDENTS)
        for (size_t i = 0; i < host->incidents.count; i++)
            incident_print_json(stdout, host->incidents.items[i]);
    else if (wanted->json)
        objects_print_host(stdout, host, findings);
    else
        stream_text(output, host, findings);
    output->printed++;
    return !ferror(stdout);
}

/* Prints each host as it is read, so that nothing piles up. */
static int stream(struct report_output *output, struct error *error)
{
    const struct presentation *wanted = output->wanted;
    struct scan_pass pass = {wanted->window, wanted->step_ms, WITH_INCIDENTS,
                             stream_host,    output,          NULL};

    if (!host_scan_run(output->scan, &pass))
        return nothing_recorded(output, "window", wanted->window, error);
    show_gap(output);
    return ferror(stdout) ? 0 : host_scan_check(output->scan, error);
}

static bool gather_host(void *context, struct host_window *host, const struct findings *findings)
{
    struct report_output *output = context;

    if (findings && output->scan->set->host_count == 1 && !output->wanted->html_path)
        output->answer = answer_text(output, findings);
    return fleet_add(&output->fleet, host, findings);
}

static void print_text(struct report_output *output, const struct changes *changes)
{
    const struct presentation *wanted = output->wanted;
    const struct fleet *fleet = &output->fleet;
    const struct page *page = &output->page;
    size_t unreadable_files = output->scan->set->unreadable_count;

    if (output->answer && wanted->view == VIEW_DEFAULT) {
        print_one_host(output, fleet, output->answer, changes, unreadable_files);
        return;
    }
    text_print_window(page, fleet);
    if (wanted->view == VIEW_STALLS) {
        stalls_print(page, output->scan, fleet, wanted->everything);
        text_print_caveats(page, fleet, unreadable_files);
        return;
    }
    if (wanted->view != VIEW_INCIDENTS)
        text_print_rankings(page, fleet, wanted->everything);
    else if (!fleet->incident_count)
        fputs("\nNo incident was recorded.\n", page->out);
    if (changes)
        text_print_changes(page, changes, wanted->everything);
    text_print_incidents(page, fleet, fleet->every_incident);
    if (wanted->view != VIEW_INCIDENTS)
        text_print_setting_changes(page, fleet, wanted->everything);
    text_print_caveats(page, fleet, unreadable_files);
}

static int show_fleet(struct report_output *output, const struct changes *changes,
                      struct error *error)
{
    const struct presentation *wanted = output->wanted;
    const struct fleet *fleet = &output->fleet;

    if (wanted->html_path)
        return report_page_save(wanted->html_path, output->scan, fleet, changes, error);
    if (wanted->json && wanted->view == VIEW_STALLS)
        stalls_print_json(stdout, output->scan, fleet);
    else if (wanted->json && changes)
        objects_print_changes(stdout, changes);
    else if (wanted->json)
        objects_print_fleet(stdout, fleet, output->scan->set->unreadable_count);
    else if (wanted->csv && changes)
        csv_print_changes(stdout, changes);
    else if (wanted->csv)
        csv_print_fleet(stdout, fleet);
    else
        print_text(output, changes);
    if (wanted->csv) {
        struct page messages = terminal_page(stderr);

        text_print_caveats(&messages, fleet, 0);
    }
    return 0;
}

static int compare(struct report_output *output, struct error *error)
{
    struct fleet before = {.window = output->wanted->baseline};
    struct scan_pass pass = {before.window, .visit = fleet_add, .context = &before};
    int result;

    if (host_scan_run(output->scan, &pass)) {
        struct changes changes = changes_between(&before, &output->fleet);

        result = show_fleet(output, &changes, error);
        free(changes.items);
    } else {
        result = nothing_recorded(output, "baseline", before.window, error);
    }
    fleet_free(&before);
    return result;
}

/* Reads every host first, and shows their sum. */
static int gather(struct report_output *output, struct error *error)
{
    const struct presentation *wanted = output->wanted;

    output->fleet.window = wanted->window;
    output->fleet.every_incident =
        wanted->everything || wanted->view == VIEW_INCIDENTS || wanted->view == VIEW_STALLS;
    if (!host_scan_run(output->scan, &(struct scan_pass){wanted->window, 0, WITH_INCIDENTS,
                                                         gather_host, output, NULL}))
        return nothing_recorded(output, "window", wanted->window, error);
    if (host_scan_check(output->scan, error) < 0)
        return -1;
    fleet_finish(&output->fleet);
    return has_baseline(wanted) ? compare(output, error) : show_fleet(output, NULL, error);
}

int present(struct host_scan *scan, const struct presentation *wanted, struct error *error)
{
    struct report_output output = {.wanted = wanted, .scan = scan, .page = terminal_page(stdout)};
    bool summed = wanted->html_path || has_baseline(wanted) || wanted->view == VIEW_FLEET ||
                  wanted->view == VIEW_STALLS ||
                  !(wanted->json || wanted->csv || wanted->step_ms || wanted->view == VIEW_HOSTS);
    int result = summed ? gather(&output, error) : stream(&output, error);

    fleet_free(&output.fleet);
    free(output.answer);
    return result;
}
