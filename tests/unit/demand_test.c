/* What advice reads from a timeline. In this one, the hypervisor took a tenth of a run. */
#include "check.h"
#include "model/chain.h"
#include "model/demand.h"
#include "model/select.h"
#include "model/what_if.h"
#include "sketch.h"

enum {
    VICTIM,
    HYPERVISOR,
    HOG,
};

static struct interval *interval;
static struct demand demand;

/*
 * A thread of the victim runs for 10 ms, then `runner` for 100, and the thread for 10 more.
 * `counted_ns` is the victim's longest wait by last_queued.
 */
static void wait_behind(uint32_t runner, uint64_t from_ns, uint64_t counted_ns)
{
    static const char *name = "victim";
    static const struct selector selector = {.names = {.items = &name, .count = 1}};
    struct span spans[] = {
        {0, MS(10), MS(10), VICTIM, .tid = 1, .kind = SPAN_RUN, .flags = SPAN_RUNNABLE},
        {MS(10), MS(110), MS(100), runner, .tid = 2, .kind = SPAN_RUN},
        {MS(10), MS(110), MS(10), VICTIM, HYPERVISOR, .kind = SPAN_BLAME},
        {MS(10), MS(110), MS(90), VICTIM, runner, .kind = SPAN_BLAME},
        {MS(110), MS(120), MS(10), VICTIM, .tid = 1, .kind = SPAN_RUN},
    };

    interval = sketch_new();
    sketch_row(interval, sketch_workload(interval, name, 100), 20)->longest_wait_ns = counted_ns;
    sketch_workload(interval, "hypervisor", 100);
    sketch_workload(interval, "hog", 100);
    interval->timeline = &(struct timeline){0, interval->duration_ns, spans, 5};
    chains_add(&interval->chains, interval, from_ns, interval->duration_ns, &selector, 0);
    demand_read(&demand, interval, interval->rows, interval->parties[VICTIM].identity, NULL);
    interval->timeline = NULL;
}

static void finish(void)
{
    demand_free(&demand);
    interval_free(interval);
}

TEST(the_longest_wait_is_behind_whoever_had_most_of_it)
{
    wait_behind(HOG, 0, MS(100));
    CHECK_EQUAL(demand.longest_ns, MS(100));
    CHECK(demand.longest_behind &&
          demand.longest_behind->key == interval->parties[HOG].identity->key);
    finish();
}

TEST(a_wait_behind_a_neighbour_counts_once)
{
    wait_behind(HOG, 0, MS(100));
    CHECK_EQUAL(demand.count, 1);
    CHECK_EQUAL(demand.sum.active_ns, MS(120));
    CHECK_EQUAL(demand.sum.wait_ns, MS(100));
    finish();
}

TEST(of_a_wait_behind_itself_only_what_was_stolen_counts)
{
    wait_behind(VICTIM, 0, MS(100));
    CHECK_EQUAL(demand.sum.wait_ns, MS(10));
    finish();
}

TEST(a_thread_that_runs_unwoken_has_waited_since_the_interval_began)
{
    wait_behind(HOG, MS(30), MS(100));
    CHECK_EQUAL(demand.longest_ns, MS(80));
    CHECK_NEAR(1000 * demand.runnable_threads, 1000, 0);
    finish();
}

TEST(a_sleep_whose_wakeup_was_missed_is_no_wait)
{
    wait_behind(HOG, MS(30), MS(4));
    CHECK_EQUAL(demand.longest_ns, 0);
    CHECK(!demand.longest_behind);
    finish();
}

TEST(one_thread_is_stopped_for_as_long_where_the_timeline_covers_only_a_part)
{
    wait_behind(VICTIM, 0, MS(100));
    struct burst part = {MS(500), .active_ns = MS(250), .throttled_ns = MS(750)};
    struct what_if one = {.limit = {.quota_us = 50000, .period_us = 100000}, .threads = 1};

    demand.sum = demand.items[0] = part;
    interval->rows->run_ns = MS(2500);
    interval->rows->throttled_ns = MS(7500);
    CHECK_NEAR(1000 * predict(&demand, &one).share, 500, 30);
    finish();
}
