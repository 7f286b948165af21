/* Timelines drawn by hand. Each workload has one CPU, and its threads are its number plus 10 * N.
 */
#include "answer/answer.h"
#include "check.h"
#include "model/root_cause.h"
#include "model/stretches.h"
#include "sketch.h"

#include <stdlib.h>

enum {
    FRONT = 1,
    MIDDLE,
    BACK,
    OTHER,
    WORKLOADS = OTHER
};

static struct interval *interval;
static struct findings *findings;
static struct span spans[256];
static struct timeline timeline;
static struct memstream text;

static void finish(void)
{
    if (findings) {
        findings_free(findings);
        interval->timeline = NULL;
        interval_free(interval);
        free(text.bytes);
    }
    findings = NULL;
}

static void begin(void)
{
    static const char *const names[] = {"front", "middle", "back", "other"};

    finish();
    interval = sketch_new();
    timeline = (struct timeline){.ended_ns = interval->duration_ns, .spans = spans};
    interval->timeline = &timeline;
    for (int i = 0; i < WORKLOADS; i++)
        sketch_row(interval, sketch_workload(interval, names[i], 100), 1);
}

static struct span *add(enum span_kind kind, uint32_t tid, double from_ms, double to_ms)
{
    spans[timeline.span_count] =
        (struct span){MS(from_ms), MS(to_ms),    MS(to_ms) - MS(from_ms),    .party = tid % 10 - 1,
                      .tid = tid,  .kind = kind, .cpu = (uint16_t)(tid % 10)};
    return &spans[timeline.span_count++];
}

/* It is woken then, and runs for 1 ms as soon as its limit lets it. */
static void wake(uint32_t tid, uint32_t waker, double at_ms, double stopped_ms)
{
    struct span *wakeup = add(SPAN_WAKEUP, tid, at_ms, at_ms);
    struct row *row = &interval->rows[wakeup->party];

    wakeup->waker = waker ? WOKEN_BY_TASK : WOKEN_BY_INTERRUPT;
    wakeup->other = waker ? waker : END_TIMER;
    add(SPAN_RUN, tid, at_ms + stopped_ms, at_ms + stopped_ms + 1);
    if (stopped_ms > 0) {
        add(SPAN_THROTTLE, tid, at_ms, at_ms + stopped_ms)->other = row->throttled_by = row->party;
        row->throttled_ns += MS(stopped_ms);
    }
}

static const char *answer(void)
{
    static const char *name = "front";
    static const struct query query = {.selector.names = {.items = &name, .count = 1},
                                       .thresholds = DEFAULT_THRESHOLDS};

    chains_add(&interval->chains, interval, 0, interval->duration_ns, &query.selector, query.by);
    findings = findings_new(interval, &query);
    answer_print(&(struct page){memstream_begin(&text), 500, false}, findings,
                 &(struct answer_options){0});
    for (char *end = memstream_end(&text); (end = strchr(end, '\n'));)
        *end = ' ';
    return text.bytes;
}

static void ask_the_back(double at_ms, double stopped_ms)
{
    wake(FRONT, 0, at_ms, 0);
    wake(MIDDLE, FRONT, at_ms + 1, 0);
    wake(BACK, MIDDLE, at_ms + 2, stopped_ms);
    wake(MIDDLE, BACK, at_ms + stopped_ms + 3, 0);
    wake(FRONT, MIDDLE, at_ms + stopped_ms + 4, 0);
}

TEST(the_first_sentence_names_the_far_end)
{
    begin();
    ask_the_back(2000, 2500);
    CHECK_CONTAINS(answer(), "stolen  front waited 2.5 s for back, which was stopped by its own "
                             "CPU limit. The wait went through middle. front was not short");
    CHECK_CONTAINS(text.bytes, "Next: schedblame why back ");
    CHECK_EQUAL(finding_cause(findings->chosen, 0)->row->throttled_ns, MS(2500));
    CHECK_EQUAL(findings->chosen->blocked_on->chain->running_ns, MS(2));
    CHECK_EQUAL(findings->chosen->blocked_on->chain->blocked_ns, MS(4998));
    finish();
}

TEST(a_loss_counts_once_however_many_threads_waited)
{
    begin();
    wake(BACK, 0, 1000, 3000);
    for (uint32_t thread = 0; thread < 8; thread++)
        wake(FRONT + 10 * thread, BACK, 4000.5, 0);
    answer();
    CHECK_EQUAL(finding_cause(findings->chosen, 0)->row->throttled_ns, MS(3000));
    finish();
}

TEST(what_a_peer_lost_while_nobody_waited_for_it_is_no_cause)
{
    begin();
    wake(BACK, 0, 100, 3000);
    ask_the_back(4000, 0);
    CHECK_CONTAINS(answer(), "This is not a CPU queueing problem for front.");
    finish();
}

TEST(a_loss_that_is_little_of_the_wait_is_no_cause)
{
    begin();
    wake(BACK, 0, 4000, 100);
    wake(FRONT, BACK, 4101, 0);
    CHECK_CONTAINS(answer(), "It waited 4.0 s for back, which was waiting for a timer.");
    CHECK(!finding_cause(findings->chosen, 0));
    finish();
}

TEST(nor_are_short_waits_that_add_a_tenth_to_it)
{
    begin();
    for (int request = 0; request < 40; request++) {
        wake(BACK, 0, request * 100 + 90, 9);
        wake(FRONT, BACK, request * 100 + 100, 0);
    }
    answer();
    CHECK(!finding_cause(findings->chosen, 0));
    finish();
}

TEST(an_event_loop_is_followed_by_its_messages)
{
    begin();
    wake(FRONT, 0, 1000, 0);
    wake(BACK, FRONT, 1001, 3000);
    for (int tick = 1; tick < 30; tick++)
        wake(FRONT, 0, 1000 + 100 * tick, 0);
    wake(FRONT, BACK, 4002, 0);
    CHECK_CONTAINS(answer(), "front waited 3.0 s for back");
    finish();
}

TEST(a_peers_other_client_is_not_awaited)
{
    begin();
    wake(FRONT, 0, 1000, 0);
    wake(MIDDLE, FRONT, 1001, 0);
    wake(OTHER, 0, 1000, 2000);
    wake(MIDDLE, OTHER, 3001, 0);
    wake(OTHER, MIDDLE, 3002, 0);
    wake(MIDDLE, 0, 4000, 0);
    wake(FRONT, MIDDLE, 4001, 0);
    CHECK_CONTAINS(answer(), "for middle, which was waiting for a timer.");
    CHECK(!finding_cause(findings->chosen, 0));
    finish();
}

TEST(a_sleep_that_has_not_ended_is_not_called_fine)
{
    begin();
    ask_the_back(100, 0);
    CHECK_CONTAINS(answer(), "It was blocked for the last 4.9 s");
    CHECK(!strstr(text.bytes, "not a CPU queueing problem"));
    finish();
}

TEST(nor_is_one_that_other_threads_hide_or_whose_waker_was_not_seen)
{
    for (int is_stuck = 0; is_stuck < 2; is_stuck++) {
        begin();
        ask_the_back(100, 0);
        wake(FRONT + 10, 0, 4900, 0);
        if (!is_stuck)
            wake(FRONT, 99, 4900, 0);
        CHECK_CONTAINS(answer(), "front was not short of CPU itself.");
    }
    finish();
}

TEST(a_peer_that_lost_the_lesser_part_of_the_wait_is_given_both_figures)
{
    begin();
    wake(BACK, 0, 3000, 1000);
    wake(FRONT, BACK, 4001, 0);
    CHECK_CONTAINS(answer(), "front waited 4.0 s for back, which spent 1.0 s of that stopped by");
    finish();
}

TEST(covering_gives_each_moment_once)
{
    for (uint64_t seed = 1, round = 0; round < 200; round++) {
        struct stretches set = {0};
        unsigned times[100] = {0};
        bool wanted[100] = {0};

        for (int i = 0; i < 12; i++) {
            uint64_t from = test_random(&seed) % 80, to = from + test_random(&seed) % 20;
            struct stretches added = stretches_cover(&set, (struct stretch){from, to});

            memset(wanted + from, true, to - from);
            for (size_t j = 0; j < added.count; j++)
                while (added.items[j].from_ns < added.items[j].to_ns)
                    times[added.items[j].from_ns++]++;
            free(added.items);
        }
        for (int at = 0; at < 100; at++)
            CHECK_EQUAL(times[at], wanted[at]);
        free(set.items);
    }
}

/* Lost records and unequal clocks can make any order, and cycles. */
TEST(any_timeline_is_safe_and_no_wait_outlasts_it)
{
    for (uint64_t round = 1; round <= 500; round++) {
        uint64_t seed = round;

        begin();
        while (timeline.span_count + 3 < COUNT_OF(spans) * (1 + round % 8) / 8)
            wake(1 + test_random(&seed) % WORKLOADS + test_random(&seed) % 2 * 10,
                 test_random(&seed) % (WORKLOADS + 1), (double)(test_random(&seed) % 49) * 100,
                 (double)(test_random(&seed) % 99));
        answer();
        const struct blocked_on *blocked_on = findings->chosen->blocked_on;
        const struct chain *chain = blocked_on->chain;

        CHECK_EQUAL(chain->running_ns + chain->waiting_ns + chain->blocked_ns, MS(5000));
        for (size_t i = 0; i < blocked_on->count; i++)
            CHECK(blocked_on->peers[i].member->awaited_ns <= MS(5000));
    }
    finish();
}
