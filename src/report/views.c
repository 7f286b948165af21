#include "report/views.h"

#include "answer/answer.h"
#include "output/message.h"
#include "output/terminal.h"
#include "report/csv.h"
#include "report/objects.h"
#include "report/page.h"
#include "report/text.h"
#include "report/when.h"

#include <stdlib.h>

#define PAGE_COLUMNS 110

struct showing {
    const struct presentation *wanted;
    struct inquiry *inquiry;
    struct page page;
    struct survey survey;
    char *answer; /* of a lone host */
    size_t printed;
    struct host_gap gap; /* the empty steps that are yet to be shown, as one */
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

static int nothing_recorded(const struct showing *showing, const char *what, struct window window,
                            struct error *error)
{
    struct window extent = catalog_extent(showing->inquiry->catalog);

    if (window.until_ms - window.since_ms < MS_PER_S && windows_overlap(window, extent))
        return fail(error, ERROR_FAILED, "recordings hold whole seconds; give a longer %s", what);
    /* --since or --until alone, beyond the recordings, leaves the other end nowhere. */
    if (window.until_ms - window.since_ms < MS_PER_S)
        return fail(error, ERROR_FAILED, "nothing was recorded %s %s; the recordings span %s",
                    window.since_ms < extent.since_ms ? "before" : "after",
                    format_local(window.until_ms).text, format_window(extent).text);
    return fail(error, ERROR_FAILED, "nothing was recorded in the %s, %s%s; the recordings span %s",
                what, format_window(window).text,
                windows_overlap(window, extent) ? ", which is in a gap" : "",
                format_window(extent).text);
}

static char *answer_text(const struct showing *showing, const struct findings *findings)
{
    struct memstream text;
    struct page page = showing->page;

    if (showing->wanted->html_path)
        page = (struct page){.width = PAGE_COLUMNS};
    page.out = memstream_begin(&text);
    answer_print(
        &page, findings,
        &(struct answer_options){.everyone = showing->wanted->everything, .recorded = true});
    return memstream_end(&text);
}

static void print_one_host(struct showing *showing, const struct survey *survey, const char *answer,
                           const struct changes *changes, size_t unreadable_files)
{
    const struct page *page = &showing->page;

    text_print_window(page, survey);
    if (survey->hidden_incidents) {
        page_paragraph(page, 0, STYLE_YELLOW,
                       "This is the window's average, which hides the incident%s below.",
                       plural(survey->hidden_incidents));
        putc('\n', page->out);
    }
    fputs(answer, page->out);
    if (changes)
        text_print_changes(page, changes, showing->wanted->everything);
    text_print_incidents(page, survey, showing->wanted->everything);
    text_print_caveats(page, survey, unreadable_files);
}

static void stream_text(struct showing *showing, struct host_window *account,
                        const struct findings *findings)
{
    struct survey own = {.window = account->window, .every_incident = showing->wanted->everything};
    char *answer = answer_text(showing, findings);

    survey_add(&own, account, findings);
    survey_finish(&own);
    if (showing->printed)
        putc('\n', showing->page.out);
    print_one_host(showing, &own, answer, NULL, 0);
    free(answer);
    survey_free(&own);
}

/* Only a series has a place for it among the results; otherwise it is a message. */
static void show_gap(struct showing *showing)
{
    const struct presentation *wanted = showing->wanted;
    struct host_gap gap = showing->gap;

    showing->gap.host = NULL;
    if (!gap.host || (wanted->step_ms && window_ns(gap.window) < NS_PER_S))
        return;
    if (wanted->json && wanted->step_ms) {
        objects_print_gap(stdout, gap.host, gap.window);
    } else if (wanted->json || wanted->csv) {
        print_message("%s recorded nothing from %s", gap.host, format_window(gap.window).text);
    } else {
        if (showing->printed++)
            putc('\n', stdout);
        page_paragraph(&showing->page, 0, STYLE_YELLOW, "Gap: %s recorded nothing from %s.",
                       gap.host, format_window(gap.window).text);
    }
}

static void stream_csv(const struct showing *showing, const struct host_window *account,
                       const struct findings *findings)
{
    enum view view = showing->wanted->view;
    enum csv_table table = view == VIEW_INCIDENTS ? CSV_INCIDENTS
                           : view == VIEW_PAIRS   ? CSV_PAIRS
                                                  : CSV_WORKLOADS;

    if (!showing->printed)
        csv_print_heading(stdout, table);
    csv_print_rows(stdout, table, account, findings);
}

static bool stream_account(void *context, struct host_window *account, const struct findings *findings)
{
    struct showing *showing = context;
    const struct presentation *wanted = showing->wanted;

    if (findings || showing->gap.host != account->host)
        show_gap(showing);
    if (!findings) {
        if (!showing->gap.host)
            showing->gap = (struct host_gap){account->host, account->window};
        showing->gap.window.until_ms = account->window.until_ms;
        return true;
    }
    if (!findings_say_anything(findings))
        return true;
    /* These outputs have no place for a gap, and silence would read as calm. */
    for (size_t i = 0; (wanted->csv || wanted->view == VIEW_INCIDENTS) && i < account->gaps.count;
         i++) {
        showing->gap = (struct host_gap){account->host, account->gaps.items[i]};
        show_gap(showing);
    }
    if (wanted->csv)
        stream_csv(showing, account, findings);
    else if (wanted->view == VIEW_INCIDENTS)
        for (size_t i = 0; i < account->incidents.count; i++)
            incident_print_json(stdout, account->incidents.items[i]);
    else if (wanted->json)
        objects_print_account(stdout, account, findings);
    else
        stream_text(showing, account, findings);
    showing->printed++;
    return !ferror(stdout);
}

/* Prints each host as it is read, so that nothing piles up. */
static int stream(struct showing *showing, struct error *error)
{
    const struct presentation *wanted = showing->wanted;
    struct pass pass = {wanted->window, wanted->step_ms, true, stream_account, showing};

    if (!inquiry_run(showing->inquiry, &pass))
        return nothing_recorded(showing, "window", wanted->window, error);
    show_gap(showing);
    return ferror(stdout) ? 0 : inquiry_check(showing->inquiry, error);
}

static bool gather_account(void *context, struct host_window *account, const struct findings *findings)
{
    struct showing *showing = context;

    if (findings && showing->inquiry->catalog->host_count == 1)
        showing->answer = answer_text(showing, findings);
    return survey_add(&showing->survey, account, findings);
}

static void print_text(struct showing *showing, const struct changes *changes)
{
    const struct presentation *wanted = showing->wanted;
    const struct survey *survey = &showing->survey;
    const struct page *page = &showing->page;
    size_t unreadable_files = showing->inquiry->catalog->unreadable_count;

    if (showing->answer && wanted->view == VIEW_DEFAULT) {
        print_one_host(showing, survey, showing->answer, changes, unreadable_files);
        return;
    }
    text_print_window(page, survey);
    if (wanted->view != VIEW_INCIDENTS)
        text_print_rankings(page, survey, wanted->everything);
    else if (!survey->incident_count)
        fputs("\nNo incident was recorded.\n", page->out);
    if (changes)
        text_print_changes(page, changes, wanted->everything);
    text_print_incidents(page, survey, survey->every_incident);
    text_print_caveats(page, survey, unreadable_files);
}

static int show_survey(struct showing *showing, const struct changes *changes, struct error *error)
{
    const struct presentation *wanted = showing->wanted;
    const struct survey *survey = &showing->survey;

    if (wanted->html_path)
        return report_page_save(wanted->html_path, showing->inquiry, survey, showing->answer,
                                changes, error);
    if (wanted->json && changes)
        objects_print_changes(stdout, changes);
    else if (wanted->json)
        objects_print_fleet(stdout, survey, showing->inquiry->catalog->unreadable_count);
    else if (wanted->csv && changes)
        csv_print_changes(stdout, changes);
    else if (wanted->csv)
        csv_print_fleet(stdout, survey);
    else
        print_text(showing, changes);
    if (wanted->csv) {
        struct page messages = terminal_page(stderr);

        text_print_caveats(&messages, survey, 0);
    }
    return 0;
}

static int compare(struct showing *showing, struct error *error)
{
    struct survey before = {.window = showing->wanted->baseline};
    struct pass pass = {before.window, .visit = survey_add, .context = &before};
    int result;

    if (inquiry_run(showing->inquiry, &pass)) {
        struct changes changes = changes_between(&before, &showing->survey);

        result = show_survey(showing, &changes, error);
        free(changes.items);
    } else {
        result = nothing_recorded(showing, "baseline", before.window, error);
    }
    survey_free(&before);
    return result;
}

/* Reads every host first, and shows their sum. */
static int gather(struct showing *showing, struct error *error)
{
    const struct presentation *wanted = showing->wanted;

    showing->survey.window = wanted->window;
    showing->survey.every_incident = wanted->everything || wanted->view == VIEW_INCIDENTS;
    if (!inquiry_run(showing->inquiry,
                     &(struct pass){wanted->window, 0, true, gather_account, showing}))
        return nothing_recorded(showing, "window", wanted->window, error);
    if (inquiry_check(showing->inquiry, error) < 0)
        return -1;
    survey_finish(&showing->survey);
    return has_baseline(wanted) ? compare(showing, error) : show_survey(showing, NULL, error);
}

int present(struct inquiry *inquiry, const struct presentation *wanted, struct error *error)
{
    struct showing showing = {.wanted = wanted, .inquiry = inquiry, .page = terminal_page(stdout)};
    bool summed = wanted->html_path || has_baseline(wanted) || wanted->view == VIEW_FLEET ||
                  !(wanted->json || wanted->csv || wanted->step_ms || wanted->view == VIEW_HOSTS);
    int result = summed ? gather(&showing, error) : stream(&showing, error);

    survey_free(&showing.survey);
    free(showing.answer);
    return result;
}
