#include "check.h"
#include "made_capture.h"

#include "base/memory.h"
#include "base/units.h"
#include "blame/replayer.h"
#include "model/rollup.h"
#include "model/slice.h"

#include <stdlib.h>

#define MS NS_PER_MS
#define BEGAN_NS (5000 * MS)
#define SPAN(kind_, party_, other_, from_ms, to_ms, ns_, flags_)                                  \
    {                                                                                             \
        BEGAN_NS + (from_ms)*MS, BEGAN_NS + (to_ms)*MS, (ns_), (party_), (other_), 0, 0, (kind_), \
            .flags = (flags_)                                                                     \
    }

enum {
    WEB,
    HOG,
    BATCH,
    PARTY_COUNT
};

static const struct row *row_of(const struct interval *interval, const char *path)
{
    static const struct row absent;

    for (size_t i = 0; i < interval->row_count; i++)
        if (same_string(interval->parties[interval->rows[i].party].identity->labels[LABEL_CGROUP],
                        path))
            return &interval->rows[i];
    return &absent;
}

static uint64_t blame_ns(const struct interval *interval, const struct row *row, const char *path)
{
    uint64_t ns = 0;

    for (size_t i = 0; i < row->culprit_count; i++)
        if (same_string(interval->parties[row->culprits[i].party].identity->labels[LABEL_CGROUP],
                        path))
            ns += row->culprits[i].ns;
    return ns;
}

/*
 * A second in which /web waits behind /hog for 100 ms, runs for 100, and from 800 ms on waits
 * behind /batch. Until 50 ms /batch is throttled, as it has been for 2 s, and again from 500 to 600
 * ms.
 */
static struct interval *planted_cut(void)
{
    static const char *const paths[] = {"/web", "/hog", "/batch"};
    static const struct span spans[] = {
        SPAN(SPAN_THROTTLE, BATCH, BATCH, 0, 50, 50 * MS, 0),
        SPAN(SPAN_RUN, HOG, 0, 0, 100, 100 * MS, 0),
        SPAN(SPAN_BLAME, WEB, HOG, 0, 100, 100 * MS, 0),
        SPAN(SPAN_WAIT, WEB, 0, 0, 100, 130 * MS, 0),
        SPAN(SPAN_RUN, WEB, 0, 100, 200, 100 * MS, 0),
        SPAN(SPAN_LOST, NO_PARTY, 0, 300, 400, 100 * MS, 0),
        SPAN(SPAN_THROTTLE, BATCH, BATCH, 500, 550, 50 * MS, 0),
        SPAN(SPAN_THROTTLE, BATCH, BATCH, 550, 600, 50 * MS, 0),
        SPAN(SPAN_RUN, BATCH, 0, 800, 1000, 200 * MS, SPAN_GOES_ON),
        SPAN(SPAN_BLAME, WEB, BATCH, 800, 1000, 200 * MS, SPAN_REALTIME),
        SPAN(SPAN_WAIT, WEB, 0, 800, 1000, 200 * MS, SPAN_GOES_ON),
    };
    struct builder builder = {.totals = {.end_wall_ns = 9000 * MS,
                                         .duration_ns = 1000 * MS,
                                         .cpu_count = 1,
                                         .busy_ns = 400 * MS,
                                         .stolen_ns = 40 * MS,
                                         .losses = {1, 100 * MS, [LOSS_HOOK_RUNS] = 7}}};
    struct account *accounts[PARTY_COUNT];

    for (int i = 0; i < PARTY_COUNT; i++)
        accounts[i] = builder_add(
            &builder, identity_new(&(struct identity){100 + i, .labels = {paths[i], paths[i]}}));
    accounts[WEB]->run_ns = accounts[HOG]->run_ns = 100 * MS;
    accounts[BATCH]->run_ns = 200 * MS;
    account_add_process(accounts[HOG], "spin", 100 * MS);
    account_add_figures(accounts[WEB], &(struct row){.run_ns = 100 * MS,
                                                     .interrupted_ns = 10 * MS,
                                                     .pinned_ns = 30 * MS,
                                                     .unseen_ns = 100 * MS,
                                                     .longest_wait_ns = 200 * MS});
    account_note_wait(accounts[WEB], 130 * MS);
    account_blame(accounts[WEB], culprit_of(accounts[HOG], false), 100 * MS);
    account_blame(accounts[WEB], culprit_of(accounts[BATCH], true), 200 * MS);
    account_add_figures(accounts[BATCH], &(struct row){.run_ns = 200 * MS,
                                                       .throttled_ns = 150 * MS,
                                                       .longest_throttle_ns = 2050 * MS});
    account_add_limiter(accounts[BATCH], accounts[BATCH], 150 * MS);

    struct interval *cut = builder_finish(&builder);
    builder_free(&builder);
    cut->timeline = allocate(1, sizeof(*cut->timeline));
    *cut->timeline = (struct timeline){BEGAN_NS, BEGAN_NS + 1000 * MS,
                                       memcpy(allocate(1, sizeof(spans)), spans, sizeof(spans)),
                                       .span_count = COUNT_OF(spans)};
    return cut;
}

TEST(a_slice_has_what_happened_in_it_and_accuses_nobody_else)
{
    struct interval *cut = planted_cut(), *slice = interval_slice(cut, 25 * MS, 150 * MS);
    const struct row *web = row_of(slice, "/web"), *batch = row_of(slice, "/batch");

    CHECK_EQUAL(slice->duration_ns, 125 * MS);
    CHECK_EQUAL(slice->end_wall_ns, 8150 * MS);
    CHECK_EQUAL(slice->busy_ns, 125 * MS);
    CHECK_EQUAL(web->run_ns, 50 * MS);
    CHECK_EQUAL(web->culprit_count, 1);
    CHECK_EQUAL(blame_ns(slice, web, "/hog"), 75 * MS);
    CHECK_TEXT(slice->parties[web->culprits[0].party].busiest, "spin");
    CHECK_EQUAL(web->waits.counts[histogram_bucket(130 * MS)], 1);
    CHECK_EQUAL(web->longest_wait_ns, 130 * MS);
    CHECK_EQUAL(batch->throttled_ns, 25 * MS);
    CHECK_EQUAL(batch->throttled_by, batch->party);
    interval_free(slice);

    slice = interval_slice(cut, 700 * MS, 850 * MS);
    web = row_of(slice, "/web");
    CHECK_EQUAL(web->culprit_count, 1);
    CHECK(web->culprits[0].realtime);
    CHECK_EQUAL(blame_ns(slice, web, "/batch"), 50 * MS);
    CHECK_EQUAL(histogram_count(&web->waits), 0);
    CHECK_EQUAL(web->longest_wait_ns, 50 * MS);
    interval_free(slice);

    slice = interval_slice(cut, 650 * MS, 750 * MS);
    CHECK_EQUAL(slice->row_count + slice->party_count + slice->busy_ns, 0);
    interval_free(slice);
    interval_free(cut);
}

TEST(a_figure_without_spans_goes_with_what_it_is_part_of)
{
    struct interval *cut = planted_cut(), *first = interval_slice(cut, 0, 250 * MS);
    struct interval *second = interval_slice(cut, 250 * MS, 500 * MS);

    CHECK_EQUAL(row_of(first, "/web")->interrupted_ns, 10 * MS);
    CHECK_EQUAL(row_of(first, "/web")->pinned_ns, 10 * MS);
    CHECK_EQUAL(first->stolen_ns, 10 * MS);
    CHECK_EQUAL(row_of(first, "/web")->unseen_ns + first->losses[LOSS_NS], 0);
    CHECK_EQUAL(row_of(second, "/web")->unseen_ns, 100 * MS);
    CHECK_EQUAL(second->losses[LOSS_NS], 100 * MS);
    CHECK_EQUAL(second->losses[LOSS_RECORDS], 1);
    interval_free(first);
    interval_free(second);
    interval_free(cut);
}

TEST(a_throttle_from_an_earlier_cut_keeps_its_length_and_a_later_one_does_not_get_it)
{
    static const uint64_t cases_ms[][3] = {
        {0, 20, 2020}, {20, 100, 2050}, {100, 500, 0}, {500, 580, 80}, {580, 1000, 100}};
    struct interval *cut = planted_cut();

    for (size_t i = 0; i < COUNT_OF(cases_ms); i++) {
        struct interval *slice = interval_slice(cut, cases_ms[i][0] * MS, cases_ms[i][1] * MS);

        CHECK_EQUAL(row_of(slice, "/batch")->longest_throttle_ns, cases_ms[i][2] * MS);
        interval_free(slice);
    }
    interval_free(cut);
}

TEST(blame_that_the_timeline_had_no_room_for_comes_after_the_rest)
{
    struct interval *cut = planted_cut();

    cut->timeline->span_count -= 2;
    struct interval *slice = interval_slice(cut, 0, 100 * MS);
    CHECK_EQUAL(row_of(slice, "/web")->external_ns, 100 * MS);
    CHECK_EQUAL(blame_ns(slice, row_of(slice, "/web"), "/batch"), 0);
    interval_free(slice);
    interval_free(cut);
}

static void check_same_row(const struct interval *sum, const struct interval *cut, const char *path)
{
    const struct row *got = row_of(sum, path), *row = row_of(cut, path);
    size_t from = offsetof(struct row, run_ns), to = offsetof(struct row, waits);

    CHECK(memcmp((const char *)got + from, (const char *)row + from, to - from) == 0);
    CHECK(memcmp(&got->waits, &row->waits, sizeof(row->waits)) == 0);
    CHECK_EQUAL(got->longest_wait_ns, row->longest_wait_ns);
    CHECK_EQUAL(got->longest_throttle_ns, row->longest_throttle_ns);
    CHECK_EQUAL(got->culprit_count, row->culprit_count);
    for (size_t i = 0; i < cut->party_count; i++) {
        const char *culprit = cut->parties[i].identity->labels[LABEL_CGROUP];

        CHECK_EQUAL(blame_ns(sum, got, culprit), blame_ns(cut, row, culprit));
    }
}

static void check_slices_add_up(const struct interval *cut, uint64_t *seed)
{
    struct rollup *rollup = rollup_new(0);

    for (uint64_t from_ns = 0, to_ns; from_ns < cut->duration_ns; from_ns = to_ns) {
        to_ns = min_u64(from_ns + 1 + test_random(seed) % (200 * MS), cut->duration_ns);
        struct interval *slice = interval_slice(cut, from_ns, to_ns);

        rollup_add(rollup, slice);
        interval_free(slice);
    }
    struct interval *sum = rollup_take(rollup);
    CHECK_EQUAL(sum->duration_ns, cut->duration_ns);
    CHECK_EQUAL(sum->end_wall_ns, cut->end_wall_ns);
    CHECK_EQUAL(sum->busy_ns, cut->busy_ns);
    CHECK_EQUAL(sum->stolen_ns, cut->stolen_ns);
    CHECK(memcmp(sum->losses, cut->losses, sizeof(cut->losses)) == 0);
    CHECK_EQUAL(sum->row_count, cut->row_count);
    for (size_t i = 0; i < cut->row_count; i++)
        check_same_row(sum, cut, cut->parties[cut->rows[i].party].identity->labels[LABEL_CGROUP]);
    interval_free(sum);
    rollup_free(rollup);
}

TEST(slices_add_up_to_the_cut_however_many_of_its_spans_are_missing)
{
    struct interval *cut = planted_cut();
    uint64_t seed = 1;

    do {
        for (int i = 0; i < 20; i++)
            check_slices_add_up(cut, &seed);
    } while (cut->timeline->span_count--);
    interval_free(cut);
}

static void check_truth(const struct interval *slice, const struct truth *from,
                        const struct truth *to)
{
    for (int victim = 0; victim < MADE_GROUPS; victim++) {
        const struct row *row = row_of(slice, (char[]){'/', 'g', (char)('0' + victim), 0});

        CHECK_EQUAL(row->run_ns, to[victim].run_ns - from[victim].run_ns);
        CHECK_EQUAL(row->throttled_ns, to[victim].throttled_ns - from[victim].throttled_ns);
        CHECK_EQUAL(row->idle_wake_ns, to[victim].idle_wake_ns - from[victim].idle_wake_ns);
        for (int culprit = 0; culprit < MADE_GROUPS; culprit++)
            CHECK_EQUAL(culprit == victim
                            ? row->internal_ns
                            : blame_ns(slice, row, (char[]){'/', 'g', (char)('0' + culprit), 0}),
                        to[victim].behind_ns[culprit] - from[victim].behind_ns[culprit]);
    }
}

TEST(slices_of_the_reducers_cuts_are_the_simulated_truth)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct made_capture *made = made_capture_new(500, seed);
        struct replayer replayer = {.keeps_timeline = true};
        struct error error;
        uint64_t random = seed;

        CHECK(replayer_open(&replayer, made->file.bytes, made->file.size, &error) == 0);
        for (int i = 0; i < MADE_CUTS; i++) {
            CHECK(replayer_next(&replayer, &error) > 0);
            struct interval *slice =
                interval_slice(replayer.cut, made->middles_ns[i], made->cut_ns);

            check_truth(slice, made->middle_truths[i], made->truths[i]);
            check_slices_add_up(replayer.cut, &random);
            interval_free(slice);
        }
        replayer_close(&replayer);
        made_capture_free(made);
    }
}
