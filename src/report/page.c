#include "report/page.h"

#include "output/html.h"
#include "report/objects.h"
#include "report/text.h"
#include "report/when.h"

#include <stdlib.h>

#define MOST_LANES 12
#define MOST_HEAT_ROWS 20
#define MOST_HEAT_COLUMNS 11
#define MOST_RANKED 25
#define MOST_INCIDENTS 500
#define CULPRITS_OF_AN_INCIDENT 5
/* Each bar reads every host once more, so a large fleet gets fewer. */
#define MOST_BARS 240
#define MOST_BARS_OF_A_FLEET 60
#define LARGE_FLEET 50

extern const struct embedded embedded_report_page_css, embedded_report_page_js;

/* One workload in one bar. */
struct lane_cell {
    uint64_t demand_ns, harm_ns;
    const struct party_sum *culprit; /* the largest on any one host */
    uint64_t culprit_ns;
};

struct bar {
    uint64_t recorded_ns; /* summed over hosts, as are the rest */
    uint64_t run_ns, internal_ns, external_ns, throttled_ns; /* less hand-offs */
    struct lane_cell lanes[MOST_LANES];
};

struct page_data {
    const struct fleet *fleet;
    const char *answer;
    const struct changes *changes;
    size_t unreadable_files;
    struct sum_list waiters; /* victims first, then by time behind others */

    int64_t step_ms;
    struct bar *bars;
    size_t bar_count;
};

static int64_t choose_step_ms(struct window window, size_t most_bars)
{
    static const int64_t steps_s[] = {1,   2,   5,    10,   30,   60,    120,
                                      300, 600, 1800, 3600, 7200, 21600, 43200};
    int64_t least_ms =
        (window.until_ms - window.since_ms + (int64_t)most_bars - 1) / (int64_t)most_bars;

    for (size_t i = 0; i < COUNT_OF(steps_s); i++)
        if (steps_s[i] * MS_PER_S >= least_ms)
            return steps_s[i] * MS_PER_S;
    return (least_ms / (24 * HOUR_MS) + 1) * 24 * HOUR_MS;
}

static const struct party_sum *sum_for(const struct page_data *data,
                                       const struct identity *identity)
{
    return ranking_find(&data->fleet->ranking, identity->kind, identity->labels[LABEL_NAME]);
}

static void add_to_lane(const struct page_data *data, struct lane_cell *cell,
                        const struct interval *interval, const struct row *row)
{
    cell->demand_ns += row_demand_ns(row);
    cell->harm_ns += row_harm_ns(row);
    if (row->culprit_count && culprit_harm_ns(row->culprits) > cell->culprit_ns) {
        cell->culprit = sum_for(data, interval->parties[row->culprits->party].identity);
        cell->culprit_ns = culprit_harm_ns(row->culprits);
    }
}

static size_t lane_count(const struct page_data *data)
{
    return min_u64(data->waiters.count, MOST_LANES);
}

static bool add_to_bar(void *context, struct host_window *host, const struct findings *findings)
{
    const struct page_data *data = context;
    struct bar *bar = &data->bars[host->window.since_ms / data->step_ms -
                                  data->fleet->window.since_ms / data->step_ms];

    if (!findings)
        return true;
    bar->recorded_ns += findings->interval->duration_ns;
    for (size_t i = 0; i < findings->chosen_count; i++) {
        const struct row *row = findings->chosen[i].row;
        const struct party_sum *sum = sum_for(data, findings->chosen[i].identity);

        bar->run_ns += row->run_ns;
        bar->internal_ns += row_behind_itself_ns(row);
        bar->external_ns += row_behind_others_ns(row);
        bar->throttled_ns += row->throttled_ns;
        for (size_t lane = 0; lane < lane_count(data); lane++)
            if (data->waiters.items[lane] == sum)
                add_to_lane(data, &bar->lanes[lane], findings->interval, row);
    }
    return true;
}

static struct sum_list list_waiters(const struct ranking *ranking)
{
    struct sum_list waiters = {0}, healthy = {0};

    for (size_t i = 0; i < ranking->victims.count; i++)
        LIST_ADD(&waiters, ranking->victims.items[i]);
    for (size_t i = 0; i < ranking->all.count; i++)
        if (!ranking->all.items[i]->victim_hosts && ranking->all.items[i]->behind_others_ns)
            LIST_ADD(&healthy, ranking->all.items[i]);
    sum_list_sort(&healthy, offsetof(struct party_sum, behind_others_ns));
    for (size_t i = 0; i < healthy.count; i++)
        LIST_ADD(&waiters, healthy.items[i]);
    free(healthy.items);
    return waiters;
}

static void write_bar(struct json *json, const struct page_data *data, size_t position)
{
    const struct bar *bar = &data->bars[position];
    struct window whole = data->fleet->window;
    int64_t start_ms = (whole.since_ms / data->step_ms + (int64_t)position) * data->step_ms;
    struct window window = {(int64_t)max_u64(start_ms, whole.since_ms),
                            (int64_t)min_u64(start_ms + data->step_ms, whole.until_ms)};
    const char *tick = data->step_ms >= 1800 * MS_PER_S ? "%m-%d %H:%M"
                       : data->step_ms >= 10 * MS_PER_S ? "%H:%M"
                                                        : "%T";

    json_begin_object(json, NULL);
    json_int(json, "since_ms", window.since_ms);
    json_int(json, "until_ms", window.until_ms);
    json_string(json, "when", format_window(window).text);
    json_string(json, "tick", format_local_as(start_ms, tick).text);
    json_uint(json, "recorded_ns", bar->recorded_ns);
    json_uint(json, "run_ns", bar->run_ns);
    json_uint(json, "internal_ns", bar->internal_ns);
    json_uint(json, "external_ns", bar->external_ns);
    json_uint(json, "throttled_ns", bar->throttled_ns);
    json_begin_array(json, "lanes");
    for (const struct lane_cell *cell = bar->lanes; cell < bar->lanes + lane_count(data); cell++) {
        json_begin_array(json, NULL);
        json_uint(json, NULL, cell->harm_ns);
        json_uint(json, NULL, cell->demand_ns);
        /* A culprit is named only if it caused most of the loss. */
        json_string(json, NULL,
                    cell->culprit && cell->culprit_ns > cell->harm_ns / 2 ? cell->culprit->name
                                                                          : NULL);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

/* The heat map's columns: the parties that ran longest while the listed workloads waited. */
static size_t choose_columns(const struct page_data *data, size_t rows,
                             const struct party_sum **columns)
{
    const struct ranking *ranking = &data->fleet->ranking;
    struct index sums = {0};
    size_t count = 0;

    for (size_t row = 0; row < rows; row++)
        INDEX_FOR_EACH (cell, &data->waiters.items[row]->blame)
            if (!ranking->all.items[cell->key - 1]->anonymous)
                index_put(&sums, cell->key)->number += cell->number;
    while (count < MOST_HEAT_COLUMNS && (columns[count] = chief_culprit(ranking, &sums)))
        index_remove(&sums, columns[count++]->position + 1);
    index_free(&sums);
    return count;
}

static void write_heat(struct json *json, const struct page_data *data)
{
    const struct party_sum *columns[MOST_HEAT_COLUMNS];
    size_t rows = min_u64(data->waiters.count, MOST_HEAT_ROWS);
    size_t column_count = choose_columns(data, rows, columns);

    json_begin_array(json, "culprits");
    for (size_t i = 0; i < column_count; i++)
        json_string(json, NULL, columns[i]->name);
    json_end_array(json);
    json_uint(json, "waiter_count", data->waiters.count);
    json_begin_array(json, "waiters");
    for (size_t row = 0; row < rows; row++) {
        const struct party_sum *waiter = data->waiters.items[row];

        json_begin_object(json, NULL);
        json_string(json, "name", waiter->name);
        json_bool(json, "victim", waiter->victim_hosts);
        json_uint(json, "demand_ns", sum_demand_ns(waiter));
        json_uint(json, "external_ns", waiter->behind_others_ns);
        json_begin_array(json, "behind_ns");
        for (size_t i = 0; i < column_count; i++)
            json_uint(json, NULL, pair_ns(&waiter->blame, columns[i]));
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_incidents(struct json *json, const struct fleet *fleet)
{
    json_uint(json, "incident_count", fleet->incident_count);
    json_begin_array(json, "incidents");
    for (size_t i = 0; i < min_u64(fleet->incidents.count, MOST_INCIDENTS); i++) {
        struct incident shortened = *fleet->incidents.items[i];

        shortened.culprit_count = min_u64(shortened.culprit_count, CULPRITS_OF_AN_INCIDENT);
        json_begin_object(json, NULL);
        json_string(json, "when", format_local(ms_of(shortened.start_wall_ns)).text);
        incident_write_members(json, &shortened);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_texts(struct json *json, const struct page_data *data)
{
    const struct fleet *fleet = data->fleet;
    struct string_list caveats = fleet_caveats(fleet, data->unreadable_files);
    char *sentence = fleet_sentence(fleet);

    json_string(json, "window", format_window(fleet->window).text);
    json_string(json, "zone", format_local_as(fleet->window.until_ms, "%Z (%z)").text);
    json_string(json, "host", fleet->first_host);
    json_uint(json, "host_count", fleet->host_count);
    json_string(json, "summary", sentence);
    json_string(json, "answer", data->answer);
    json_bool(json, "exact", !fleet->abridged);
    json_begin_array(json, "caveats");
    for (size_t i = 0; i < caveats.count; i++) {
        json_string(json, NULL, caveats.items[i]);
        free((char *)caveats.items[i]);
    }
    json_end_array(json);
    free(caveats.items);
    free(sentence);
}

static void write_data(FILE *out, const void *context)
{
    const struct page_data *data = context;
    const struct changes *changes = data->changes;
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    write_texts(&json, data);
    json_int(&json, "step_ms", data->step_ms);
    json_begin_array(&json, "bars");
    for (size_t i = 0; i < data->bar_count; i++)
        write_bar(&json, data, i);
    json_end_array(&json);
    write_heat(&json, data);
    write_incidents(&json, data->fleet);
    objects_write_rankings(&json, &data->fleet->ranking, MOST_RANKED);
    if (changes) {
        json_string(&json, "baseline", format_window(changes->before->window).text);
        objects_write_changes(&json, changes, min_u64(changes->notable_count, MOST_RANKED));
    }
    json_end_object(&json);
}

int report_page_save(const char *path, struct host_scan *scan, const struct fleet *fleet,
                     const char *answer, const struct changes *changes, struct error *error)
{
    struct window window = fleet->window;
    int64_t step_ms =
        choose_step_ms(window, fleet->host_count > LARGE_FLEET ? MOST_BARS_OF_A_FLEET : MOST_BARS);
    struct page_data data = {
        .fleet = fleet,
        .answer = answer,
        .changes = changes,
        .unreadable_files = scan->set->unreadable_count,
        .waiters = list_waiters(&fleet->ranking),
        .step_ms = step_ms,
        .bar_count = (size_t)((window.until_ms - 1) / step_ms - window.since_ms / step_ms + 1),
    };
    char *title =
        fleet->host_count > 1
            ? format_string("CPU waits on %zu hosts, %s", fleet->host_count,
                            format_window(window).text)
            : format_string("CPU waits on %s, %s", fleet->first_host, format_window(window).text);

    data.bars = allocate(data.bar_count, sizeof(*data.bars));
    host_scan_run(scan,
                  &(struct scan_pass){window, step_ms, .visit = add_to_bar, .context = &data});
    int result = html_save(path,
                           &(struct html_page){title, &embedded_report_page_css,
                                               &embedded_report_page_js, write_data, &data},
                           error);
    free(title);
    free(data.bars);
    free(data.waiters.items);
    return result;
}
