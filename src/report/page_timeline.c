#include "report/page_timeline.h"

#include "report/when.h"

#include <stdlib.h>

/* Each step reads every host once more, so a large fleet gets fewer. */
#define MOST_STEPS 240
#define MOST_STEPS_OF_A_FLEET 60
#define LARGE_FLEET 50
#define MOST_VICTIMS_OF_A_STEP 100
#define MOST_CULPRITS_OF_A_VICTIM 5
#define CLOCK_DRIFT_MS 100

static int64_t choose_step_ms(struct window window, size_t most_steps)
{
    static const int64_t steps_s[] = {1,   2,   5,    10,   30,   60,    120,
                                      300, 600, 1800, 3600, 7200, 21600, 43200};
    int64_t least_ms =
        (window.until_ms - window.since_ms + (int64_t)most_steps - 1) / (int64_t)most_steps;

    for (size_t i = 0; i < COUNT_OF(steps_s); i++)
        if (steps_s[i] * MS_PER_S >= least_ms)
            return steps_s[i] * MS_PER_S;
    return (least_ms / (24 * HOUR_MS) + 1) * 24 * HOUR_MS;
}

static bool add_to_step(void *context, struct host_window *host, const struct findings *findings)
{
    const struct page_timeline *timeline = context;
    const struct fleet *fleet = timeline->fleet;
    struct page_step *step = &timeline->steps[host->window.since_ms / timeline->step_ms -
                                              fleet->window.since_ms / timeline->step_ms];
    struct host_window with_incidents = *host;

    step->window = host->window;
    step->ranking.skips_blame = true;
    if (!findings)
        return true;
    /* Seconds belong to the step that has their middle, and so must an incident's. */
    with_incidents.window.until_ms = ms_of(host->interval->end_wall_ns);
    if (!host->gaps.count)
        with_incidents.window.since_ms =
            ms_of(host->interval->end_wall_ns - (int64_t)host->interval->duration_ns);
    for (size_t i = 0; i < fleet->incidents.count; i++) {
        struct incident *incident = fleet->incidents.items[i];
        struct window during = {ms_of(incident->start_wall_ns) + CLOCK_DRIFT_MS,
                                ms_of(incident->end_wall_ns) - CLOCK_DRIFT_MS};
        /* A step's average can hide an incident. A lasting one may pause, and averages show it. */
        bool is_lasting =
            incident->is_usual && during.until_ms - during.since_ms > timeline->step_ms;

        if (windows_overlap(during, with_incidents.window) && !is_lasting &&
            !strcmp(incident->host, host->name))
            LIST_ADD(&with_incidents.incidents, incident);
    }
    ranking_add(&step->ranking, findings, &with_incidents);
    free(with_incidents.incidents.items);
    return true;
}

void page_timeline_read(struct page_timeline *timeline, struct host_scan *scan,
                        const struct fleet *fleet)
{
    struct window window = fleet->window;
    int64_t step_ms = choose_step_ms(window, fleet->host_count > LARGE_FLEET ? MOST_STEPS_OF_A_FLEET
                                                                             : MOST_STEPS);
    size_t count = (size_t)((window.until_ms - 1) / step_ms - window.since_ms / step_ms + 1);

    *timeline =
        (struct page_timeline){fleet, step_ms, allocate(count, sizeof(struct page_step)), count};
    host_scan_run(scan,
                  &(struct scan_pass){window, step_ms, .visit = add_to_step, .context = timeline});
    for (size_t i = 0; i < count; i++)
        ranking_sort(&timeline->steps[i].ranking);
}

void page_timeline_free(struct page_timeline *timeline)
{
    for (size_t i = 0; i < timeline->count; i++)
        ranking_free(&timeline->steps[i].ranking);
    free(timeline->steps);
}

struct step_writer {
    struct json *json;
    struct string_list names;
    struct index numbers; /* of the names, plus 1 */
};

static void write_name(struct step_writer *writer, const char *name)
{
    struct index_cell *cell = index_put(&writer->numbers, hash_string(0, name));

    if (!cell->number) {
        LIST_ADD(&writer->names, name);
        cell->number = writer->names.count;
    }
    json_uint(writer->json, NULL, cell->number - 1);
}

/* [kind, nanoseconds, the culprit's name if it has one] */
static void write_cause(struct step_writer *writer, const char *kind, uint64_t ns,
                        const struct party_sum *culprit)
{
    if (!ns)
        return;
    json_begin_array(writer->json, NULL);
    json_string(writer->json, NULL, kind);
    json_uint(writer->json, NULL, ns);
    if (culprit)
        write_name(writer, culprit->name);
    json_end_array(writer->json);
}

/* Returns what they took. */
static uint64_t write_culprits(struct step_writer *writer, const struct ranking *ranking,
                               const struct party_sum *victim)
{
    struct index left = {0};
    uint64_t sum_ns = 0;

    INDEX_FOR_EACH (cell, &victim->harm_by)
        if (!ranking->all.items[cell->key - 1]->anonymous)
            index_put(&left, cell->key)->number = cell->number;
    for (size_t i = 0; i < MOST_CULPRITS_OF_A_VICTIM && left.count; i++) {
        const struct party_sum *culprit = chief_culprit(ranking, &left);

        write_cause(writer, culprit->kind <= KIND_HOST ? "neighbors" : "host",
                    pair_ns(&left, culprit), culprit);
        sum_ns += pair_ns(&left, culprit);
        index_remove(&left, culprit->position + 1);
    }
    index_free(&left);
    return sum_ns;
}

/* [name, demand, cause...] */
static void write_victim(struct step_writer *writer, const struct ranking *ranking,
                         const struct party_sum *victim)
{
    const uint64_t *by_verdict_ns = victim->suffered_by_verdict_ns;
    uint64_t outside_ns = by_verdict_ns[VERDICT_NEIGHBORS] + by_verdict_ns[VERDICT_HOST];

    json_begin_array(writer->json, NULL);
    write_name(writer, victim->name);
    json_uint(writer->json, NULL, sum_demand_ns(victim));

    uint64_t named_ns = write_culprits(writer, ranking, victim) + victim->beyond_share_ns;
    write_cause(writer, "weight", victim->beyond_share_ns, NULL);
    write_cause(writer,
                by_verdict_ns[VERDICT_HOST] > by_verdict_ns[VERDICT_NEIGHBORS] ? "host"
                                                                               : "neighbors",
                outside_ns - min_u64(named_ns, outside_ns), NULL);
    write_cause(writer, "throttled", by_verdict_ns[VERDICT_THROTTLED], NULL);
    write_cause(writer, "self", by_verdict_ns[VERDICT_SELF], NULL);
    write_cause(writer, "unknown", by_verdict_ns[VERDICT_UNKNOWN], NULL);
    json_end_array(writer->json);
}

static void write_step(struct step_writer *writer, const struct page_step *step, bool has_days)
{
    const struct ranking *ranking = &step->ranking;
    const char *format = has_days ? "%m-%d %T" : "%T";
    struct json *json = writer->json;

    json_begin_object(json, NULL);
    json_int(json, "since_ms", step->window.since_ms);
    json_int(json, "until_ms", step->window.until_ms);
    json_string(json, "since", format_local_as(step->window.since_ms, format).text);
    json_string(json, "until", format_local_as(step->window.until_ms, format).text);
    json_uint(json, "recorded_ns", ranking->recorded_ns);
    json_bool(json, "has_more", ranking->victims.count > MOST_VICTIMS_OF_A_STEP);
    json_begin_array(json, "victims");
    for (size_t i = 0; i < min_u64(ranking->victims.count, MOST_VICTIMS_OF_A_STEP); i++)
        write_victim(writer, ranking, ranking->victims.items[i]);
    json_end_array(json);
    json_end_object(json);
}

void page_timeline_write(struct json *json, const struct page_timeline *timeline)
{
    struct window window = timeline->fleet->window;
    struct step_writer writer = {.json = json};
    bool has_days = !local_times_match(window.since_ms, window.until_ms - 1, "%F");

    json_int(json, "step_ms", timeline->step_ms);
    json_begin_array(json, "steps");
    for (size_t i = 0; i < timeline->count; i++)
        write_step(&writer, &timeline->steps[i], has_days);
    json_end_array(json);
    json_begin_array(json, "names");
    for (size_t i = 0; i < writer.names.count; i++)
        json_string(json, NULL, writer.names.items[i]);
    json_end_array(json);
    free(writer.names.items);
    index_free(&writer.numbers);
}
