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
/* Every bar is one more reading of every host, so a large fleet gets fewer. */
#define MOST_BARS 240
#define MOST_BARS_OF_A_FLEET 60
#define LARGE_FLEET 50

extern const struct embedded embedded_report_page_css, embedded_report_page_js;

/* One workload in one bar. */
struct spot {
    uint64_t demand_ns, harm_ns;
    const struct standing *culprit; /* the largest on any one host */
    uint64_t culprit_ns;
};

struct bar {
    uint64_t recorded_ns; /* summed over hosts, as are the rest */
    uint64_t run_ns, internal_ns, external_ns, throttled_ns;
    struct spot lanes[MOST_LANES];
};

struct contents {
    const struct survey *survey;
    const char *answer;
    const struct changes *changes;
    size_t unreadable_files;
    struct standing_list waiters; /* victims first, then by time behind others */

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

static const struct standing *standing_for(const struct contents *contents,
                                           const struct identity *identity)
{
    return standings_find(&contents->survey->standings, identity->kind,
                          identity->labels[LABEL_NAME]);
}

static void add_to_lane(const struct contents *contents, struct spot *spot,
                        const struct interval *interval, const struct row *row)
{
    spot->demand_ns += row_demand_ns(row);
    spot->harm_ns += row_harm_ns(row);
    if (row->culprit_count && row->culprits->ns > spot->culprit_ns) {
        spot->culprit = standing_for(contents, interval->parties[row->culprits->party].identity);
        spot->culprit_ns = row->culprits->ns;
    }
}

static size_t lane_count(const struct contents *contents)
{
    return min_u64(contents->waiters.count, MOST_LANES);
}

static bool add_to_bar(void *context, struct host_window *account, const struct findings *findings)
{
    const struct contents *contents = context;
    struct bar *bar = &contents->bars[account->window.since_ms / contents->step_ms -
                                      contents->survey->window.since_ms / contents->step_ms];

    if (!findings)
        return true;
    bar->recorded_ns += findings->interval->duration_ns;
    for (size_t i = 0; i < findings->chosen_count; i++) {
        const struct row *row = findings->chosen[i].row;
        const struct standing *standing = standing_for(contents, findings->chosen[i].identity);

        bar->run_ns += row->run_ns;
        bar->internal_ns += row->internal_ns;
        bar->external_ns += row->external_ns;
        bar->throttled_ns += row->throttled_ns;
        for (size_t lane = 0; lane < lane_count(contents); lane++)
            if (contents->waiters.items[lane] == standing)
                add_to_lane(contents, &bar->lanes[lane], findings->interval, row);
    }
    return true;
}

static struct standing_list list_waiters(const struct standings *standings)
{
    struct standing_list waiters = {0}, healthy = {0};

    for (size_t i = 0; i < standings->victims.count; i++)
        LIST_ADD(&waiters, standings->victims.items[i]);
    for (size_t i = 0; i < standings->all.count; i++)
        if (!standings->all.items[i]->victim_hosts && standings->all.items[i]->external_ns)
            LIST_ADD(&healthy, standings->all.items[i]);
    standing_list_sort(&healthy, offsetof(struct standing, external_ns));
    for (size_t i = 0; i < healthy.count; i++)
        LIST_ADD(&waiters, healthy.items[i]);
    free(healthy.items);
    return waiters;
}

static void write_bar(struct json *json, const struct contents *contents, size_t position)
{
    const struct bar *bar = &contents->bars[position];
    struct window whole = contents->survey->window;
    int64_t start_ms = (whole.since_ms / contents->step_ms + (int64_t)position) * contents->step_ms;
    struct window window = {(int64_t)max_u64(start_ms, whole.since_ms),
                            (int64_t)min_u64(start_ms + contents->step_ms, whole.until_ms)};
    const char *tick = contents->step_ms >= 1800 * MS_PER_S ? "%m-%d %H:%M"
                       : contents->step_ms >= 10 * MS_PER_S ? "%H:%M"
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
    for (const struct spot *spot = bar->lanes; spot < bar->lanes + lane_count(contents); spot++) {
        json_begin_array(json, NULL);
        json_uint(json, NULL, spot->harm_ns);
        json_uint(json, NULL, spot->demand_ns);
        /* Only one that took most of what was lost is named. */
        json_string(json, NULL,
                    spot->culprit && spot->culprit_ns > spot->harm_ns / 2 ? spot->culprit->name
                                                                          : NULL);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

/* Those who ran longest while the listed workloads waited. */
static size_t choose_columns(const struct contents *contents, size_t rows,
                             const struct standing **columns)
{
    const struct standings *standings = &contents->survey->standings;
    struct index sums = {0};
    size_t count = 0;

    for (size_t row = 0; row < rows; row++) {
        const struct index *blame = &contents->waiters.items[row]->blame;

        for (size_t i = 0; i < blame->capacity; i++)
            if (blame->cells[i].key && !standings->all.items[blame->cells[i].key - 1]->nobody)
                index_put(&sums, blame->cells[i].key)->number += blame->cells[i].number;
    }
    while (count < MOST_HEAT_COLUMNS && (columns[count] = chief_culprit(standings, &sums)))
        index_remove(&sums, columns[count++]->position + 1);
    index_free(&sums);
    return count;
}

static void write_heat(struct json *json, const struct contents *contents)
{
    const struct standing *columns[MOST_HEAT_COLUMNS];
    size_t rows = min_u64(contents->waiters.count, MOST_HEAT_ROWS);
    size_t column_count = choose_columns(contents, rows, columns);

    json_begin_array(json, "culprits");
    for (size_t i = 0; i < column_count; i++)
        json_string(json, NULL, columns[i]->name);
    json_end_array(json);
    json_uint(json, "waiter_count", contents->waiters.count);
    json_begin_array(json, "waiters");
    for (size_t row = 0; row < rows; row++) {
        const struct standing *waiter = contents->waiters.items[row];

        json_begin_object(json, NULL);
        json_string(json, "name", waiter->name);
        json_bool(json, "victim", waiter->victim_hosts);
        json_uint(json, "demand_ns", standing_demand_ns(waiter));
        json_uint(json, "external_ns", waiter->external_ns);
        json_begin_array(json, "behind_ns");
        for (size_t i = 0; i < column_count; i++)
            json_uint(json, NULL, pair_ns(&waiter->blame, columns[i]));
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_incidents(struct json *json, const struct survey *survey)
{
    json_uint(json, "incident_count", survey->incident_count);
    json_begin_array(json, "incidents");
    for (size_t i = 0; i < min_u64(survey->incidents.count, MOST_INCIDENTS); i++) {
        struct incident shortened = *survey->incidents.items[i];

        shortened.culprit_count = min_u64(shortened.culprit_count, CULPRITS_OF_AN_INCIDENT);
        json_begin_object(json, NULL);
        json_string(json, "when", format_local(ms_of(shortened.start_wall_ns)).text);
        incident_write_members(json, &shortened);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_words(struct json *json, const struct contents *contents)
{
    const struct survey *survey = contents->survey;
    struct string_list caveats = survey_caveats(survey, contents->unreadable_files);
    char *sentence = survey_sentence(survey);

    json_string(json, "window", format_window(survey->window).text);
    json_string(json, "zone", format_local_as(survey->window.until_ms, "%Z (%z)").text);
    json_string(json, "host", survey->first_host);
    json_uint(json, "host_count", survey->host_count);
    json_string(json, "summary", sentence);
    json_string(json, "answer", contents->answer);
    json_bool(json, "exact", !survey->abridged);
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
    const struct contents *contents = context;
    const struct changes *changes = contents->changes;
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    write_words(&json, contents);
    json_int(&json, "step_ms", contents->step_ms);
    json_begin_array(&json, "bars");
    for (size_t i = 0; i < contents->bar_count; i++)
        write_bar(&json, contents, i);
    json_end_array(&json);
    write_heat(&json, contents);
    write_incidents(&json, contents->survey);
    objects_write_rankings(&json, &contents->survey->standings, MOST_RANKED);
    if (changes) {
        json_string(&json, "baseline", format_window(changes->before->window).text);
        objects_write_changes(&json, changes, min_u64(changes->notable_count, MOST_RANKED));
    }
    json_end_object(&json);
}

int report_page_save(const char *path, struct inquiry *inquiry, const struct survey *survey,
                     const char *answer, const struct changes *changes, struct error *error)
{
    struct window window = survey->window;
    int64_t step_ms =
        choose_step_ms(window, survey->host_count > LARGE_FLEET ? MOST_BARS_OF_A_FLEET : MOST_BARS);
    struct contents contents = {
        .survey = survey,
        .answer = answer,
        .changes = changes,
        .unreadable_files = inquiry->catalog->unreadable_count,
        .waiters = list_waiters(&survey->standings),
        .step_ms = step_ms,
        .bar_count = (size_t)((window.until_ms - 1) / step_ms - window.since_ms / step_ms + 1),
    };
    char *title =
        survey->host_count > 1
            ? format_string("CPU waits on %zu hosts, %s", survey->host_count,
                            format_window(window).text)
            : format_string("CPU waits on %s, %s", survey->first_host, format_window(window).text);

    contents.bars = allocate(contents.bar_count, sizeof(*contents.bars));
    inquiry_run(inquiry,
                &(struct pass){window, step_ms, .visit = add_to_bar, .context = &contents});
    int result = html_save(path,
                           &(struct html_page){title, &embedded_report_page_css,
                                               &embedded_report_page_js, write_data, &contents},
                           error);
    free(title);
    free(contents.bars);
    free(contents.waiters.items);
    return result;
}
