#include "why/printer.h"

#include "base/memory.h"
#include "base/units.h"
#include "output/html.h"
#include "why/json.h"
#include "why/text.h"

#include <stdlib.h>

#define SLOWEST_KEPT 50

extern const struct embedded embedded_why_page_css, embedded_why_page_js;

static bool lists_seconds(const struct why_print_options *options)
{
    return !options->json && !options->summary_only && options->min_ns == NO_MINIMUM;
}

static void list_episode(struct why_printer *printer, const struct episode *episode)
{
    struct json json = {.out = printer->page.out};

    if (printer->options.json) {
        json_begin_line(&json, "episode");
        episode_json(&json, &printer->info, episode);
        json_end_line(&json);
    } else if (printer->options.explain) {
        why_print_explanation(&printer->page, &printer->info, episode);
    } else {
        why_print_episode(&printer->page, &printer->info, episode, !printer->has_titles);
        printer->has_titles = true;
    }
}

static void take_episode(void *context, const struct episode *episode)
{
    struct why_printer *printer = context;
    const struct why_print_options *options = &printer->options;
    enum cause cause = main_cause(episode->causes_ns);
    uint64_t total_ns = episode_total_ns(episode);

    totals_add(&printer->info.totals, episode, &printer->info.names);
    if (printer->trace)
        why_trace_add(printer->trace, &printer->info.names, episode);
    if (!episode->tainted && total_ns > episode_total_ns(&printer->examples[cause]))
        episode_copy(&printer->examples[cause], episode);
    if (lists_seconds(options))
        totals_add(&printer->second, episode, &printer->info.names);
    else if (!options->summary_only &&
             (options->min_ns == NO_MINIMUM || total_ns >= options->min_ns))
        list_episode(printer, episode);
}

static void begin(struct why_printer *printer, const struct why_start *start)
{
    struct capture_info *info = &printer->info;

    info->start = *start;
    info->start.host = copy_string(start->host);
    info->start.release = copy_string(start->release);
    info->start.target = copy_string(start->target);
    info->totals.slowest_limit = SLOWEST_KEPT;
    printer->second.slowest_limit = 1;
    printer->reducer = why_reducer_new(&(struct why_reducer_options){
        start->abilities, start->time_ns, take_episode, .context = printer});
    if (printer->trace)
        why_trace_start(printer->trace, start);
    if (!printer->options.json)
        why_print_heading(&printer->page, info);
}

static void end_second(struct why_printer *printer, uint64_t end_ns)
{
    struct totals *second = &printer->second;

    if (!second->count)
        return;
    runners_rank(&second->runners);
    if (printer->options.explain)
        why_print_explanation(&printer->page, &printer->info, second->slowest);
    else
        why_print_second(&printer->page, &printer->info, second, end_ns, !printer->has_titles);
    printer->has_titles = true;
    totals_free(second);
}

static void end(struct why_printer *printer, uint64_t end_ns)
{
    const struct why_print_options *options = &printer->options;
    struct capture_info *info = &printer->info;
    struct json json = {.out = printer->page.out};

    info->end_ns = max_u64(end_ns, info->start.time_ns);
    why_reducer_finish(printer->reducer, info->end_ns);
    end_second(printer, info->end_ns);
    info->health = *why_reducer_health(printer->reducer);
    runners_rank(&info->totals.runners);
    if (!options->json) {
        if (options->summary_only && options->explain && info->totals.count)
            why_print_explanation(&printer->page, info, info->totals.slowest);
        why_print_summary(&printer->page, info, options->explain);
    } else if (options->summary_only) {
        json_begin_line(&json, "summary");
        summary_json(&json, info);
        json_end_line(&json);
    }
}

void why_printer_on_event(void *context, const struct why_event *event)
{
    struct why_printer *printer = context;

    if (event->kind == EVENT_START)
        begin(printer, event->start);
    else if (event->kind == EVENT_CGROUP)
        cgroup_names_put(&printer->info.names, event->cgroup);
    else if (event->kind == EVENT_RECORD)
        why_reducer_take(printer->reducer, event->record);
    else if (event->kind == EVENT_SECOND)
        end_second(printer, event->time_ns);
    else
        end(printer, event->time_ns);
}

static void put_page_episode(struct json *json, const struct capture_info *info,
                             const struct episode *episode)
{
    json_begin_object(json, NULL);
    episode_json(json, info, episode);
    json_end_object(json);
}

static bool is_among_slowest(const struct totals *totals, const struct episode *episode)
{
    for (size_t i = 0; i < totals->slowest_count; i++)
        if (totals->slowest[i].wake_ns == episode->wake_ns &&
            totals->slowest[i].thread.host_tid == episode->thread.host_tid)
            return true;
    return false;
}

static void write_page_data(FILE *out, const void *context)
{
    const struct why_printer *printer = context;
    const struct capture_info *info = &printer->info;
    struct json json = {.out = out};
    char *losses = describe_losses(info), *left_out = describe_left_out(info);

    json_begin_object(&json, NULL);
    summary_json(&json, info);
    json_string(&json, "losses", losses);
    json_string(&json, "left_out", left_out);
    json_string(&json, "no_waits", info->totals.count ? NULL : describe_no_waits(info));
    free(left_out);
    free(losses);
    json_begin_object(&json, "labels");
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        json_string(&json, cause_key(cause), cause_label(cause));
    json_end_object(&json);
    json_begin_array(&json, "kept");
    for (size_t i = 0; i < info->totals.slowest_count; i++)
        put_page_episode(&json, info, &info->totals.slowest[i]);
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (episode_total_ns(&printer->examples[cause]) &&
            !is_among_slowest(&info->totals, &printer->examples[cause]))
            put_page_episode(&json, info, &printer->examples[cause]);
    json_end_array(&json);
    json_end_object(&json);
}

void why_printer_write_html(const struct why_printer *printer, FILE *out)
{
    char *title = format_string("Why %s waited", printer->info.start.target);

    html_print(out, &(struct html_page){title, &embedded_why_page_css, &embedded_why_page_js,
                                        write_page_data, printer});
    free(title);
}

void why_printer_free(struct why_printer *printer)
{
    struct capture_info *info = &printer->info;

    why_reducer_free(printer->reducer);
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        episode_free(&printer->examples[cause]);
    totals_free(&printer->second);
    totals_free(&info->totals);
    cgroup_names_free(&info->names);
    free((char *)info->start.host);
    free((char *)info->start.release);
    free((char *)info->start.target);
}
