#include "why/narrator.h"

#include "base/memory.h"
#include "base/units.h"
#include "output/html.h"
#include "why/json.h"
#include "why/text.h"

#include <stdlib.h>

#define SLOWEST_KEPT 50

extern const struct embedded embedded_why_page_css, embedded_why_page_js;

static bool lists_seconds(const struct narration *options)
{
    return !options->json && !options->summary_only && options->min_ns == NO_MINIMUM;
}

static void list_episode(struct narrator *narrator, const struct episode *episode)
{
    struct json json = {.out = narrator->page.out};

    if (narrator->options.json) {
        json_begin_line(&json, "episode");
        episode_json(&json, &narrator->story, episode);
        json_end_line(&json);
    } else if (narrator->options.explain) {
        why_print_explanation(&narrator->page, &narrator->story, episode);
    } else {
        why_print_episode(&narrator->page, &narrator->story, episode, !narrator->has_titles);
        narrator->has_titles = true;
    }
}

static void take_episode(void *context, const struct episode *episode)
{
    struct narrator *narrator = context;
    const struct narration *options = &narrator->options;
    enum cause cause = main_cause(episode->causes_ns);
    uint64_t total_ns = episode_total_ns(episode);

    totals_add(&narrator->story.totals, episode, &narrator->story.legend);
    if (!episode->tainted && total_ns > episode_total_ns(&narrator->examples[cause]))
        episode_copy(&narrator->examples[cause], episode);
    if (lists_seconds(options))
        totals_add(&narrator->second, episode, &narrator->story.legend);
    else if (!options->summary_only &&
             (options->min_ns == NO_MINIMUM || total_ns >= options->min_ns))
        list_episode(narrator, episode);
}

static void begin(struct narrator *narrator, const struct why_start *start)
{
    struct story *story = &narrator->story;

    story->start = *start;
    story->start.host = copy_string(start->host);
    story->start.release = copy_string(start->release);
    story->start.target = copy_string(start->target);
    story->totals.slowest_limit = SLOWEST_KEPT;
    narrator->second.slowest_limit = 1;
    narrator->reducer = why_reducer_new(&(struct why_reducer_options){
        start->abilities, start->time_ns, take_episode, .context = narrator});
    if (!narrator->options.json)
        why_print_heading(&narrator->page, story);
}

static void end_second(struct narrator *narrator, uint64_t end_ns)
{
    struct totals *second = &narrator->second;

    if (!second->count)
        return;
    runners_rank(&second->runners);
    if (narrator->options.explain)
        why_print_explanation(&narrator->page, &narrator->story, second->slowest);
    else
        why_print_second(&narrator->page, &narrator->story, second, end_ns, !narrator->has_titles);
    narrator->has_titles = true;
    totals_free(second);
}

static void end(struct narrator *narrator, uint64_t end_ns)
{
    const struct narration *options = &narrator->options;
    struct story *story = &narrator->story;
    struct json json = {.out = narrator->page.out};

    story->end_ns = max_u64(end_ns, story->start.time_ns);
    why_reducer_finish(narrator->reducer, story->end_ns);
    end_second(narrator, story->end_ns);
    story->health = *why_reducer_health(narrator->reducer);
    runners_rank(&story->totals.runners);
    if (!options->json) {
        if (options->summary_only && options->explain && story->totals.count)
            why_print_explanation(&narrator->page, story, story->totals.slowest);
        why_print_summary(&narrator->page, story, options->explain);
    } else if (options->summary_only) {
        json_begin_line(&json, "summary");
        summary_json(&json, story);
        json_end_line(&json);
    }
}

void narrator_hear(void *context, const struct why_event *event)
{
    struct narrator *narrator = context;

    if (event->kind == EVENT_START)
        begin(narrator, event->start);
    else if (event->kind == EVENT_CGROUP)
        legend_put(&narrator->story.legend, event->cgroup);
    else if (event->kind == EVENT_RECORD)
        why_reducer_take(narrator->reducer, event->record);
    else if (event->kind == EVENT_SECOND)
        end_second(narrator, event->time_ns);
    else
        end(narrator, event->time_ns);
}

static void put_page_episode(struct json *json, const struct story *story,
                             const struct episode *episode)
{
    json_begin_object(json, NULL);
    episode_json(json, story, episode);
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
    const struct narrator *narrator = context;
    const struct story *story = &narrator->story;
    struct json json = {.out = out};
    char *losses = describe_losses(story), *left_out = describe_left_out(story);

    json_begin_object(&json, NULL);
    summary_json(&json, story);
    json_string(&json, "losses", losses);
    json_string(&json, "left_out", left_out);
    json_string(&json, "no_waits", story->totals.count ? NULL : describe_no_waits(story));
    free(left_out);
    free(losses);
    json_begin_object(&json, "labels");
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        json_string(&json, cause_key(cause), cause_label(cause));
    json_end_object(&json);
    json_begin_array(&json, "kept");
    for (size_t i = 0; i < story->totals.slowest_count; i++)
        put_page_episode(&json, story, &story->totals.slowest[i]);
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (episode_total_ns(&narrator->examples[cause]) &&
            !is_among_slowest(&story->totals, &narrator->examples[cause]))
            put_page_episode(&json, story, &narrator->examples[cause]);
    json_end_array(&json);
    json_end_object(&json);
}

void narrator_write_html(const struct narrator *narrator, FILE *out)
{
    char *title = format_string("Why %s waited", narrator->story.start.target);

    html_print(out, &(struct html_page){title, &embedded_why_page_css, &embedded_why_page_js,
                                        write_page_data, narrator});
    free(title);
}

void narrator_free(struct narrator *narrator)
{
    struct story *story = &narrator->story;

    why_reducer_free(narrator->reducer);
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        episode_free(&narrator->examples[cause]);
    totals_free(&narrator->second);
    totals_free(&story->totals);
    legend_free(&story->legend);
    free((char *)story->start.host);
    free((char *)story->start.release);
    free((char *)story->start.target);
}
