/* Threads that no cfs_rq counts: real-time ones, and those whose hooks were skipped. */
#include "reducer_fixture.h"

enum {
    HIGH = 7,
    LOW,
    PLAIN,
    OTHER,
};

static const struct cfs_rq_sample idle = {.flags = TASK_IDLE}, ordinary = {0},
                                  realtime = {.flags = TASK_REALTIME};

static struct cfs_rq_sample sample_of(uint32_t tid)
{
    return !tid ? idle : tid <= LOW ? realtime : ordinary;
}

static void start(void)
{
    static const char *const names[] = {"high", "low", "plain", "other"};

    begin(1, 1);
    for (uint32_t tid = HIGH; tid <= OTHER; tid++)
        simulated_process(reducer, tid, ROOT_INODE, names[tid - HIGH], false);
}

static void log_thread(uint32_t kind, uint32_t tid, uint8_t flags)
{
    struct log_entry entry = {kind | tid << TAG_SUBJECT_SHIFT, .seen = {sample_of(tid)}};

    entry.seen[0].flags |= flags;
    simulated_log(cpu, entry);
}

/* `next` gets the CPU after `wait_ms`, by its last_queued, and keeps it for `run_ms`. */
static void run(uint32_t flags, uint32_t next, uint64_t wait_ms, uint64_t run_ms)
{
    simulated_log(cpu, (struct log_entry){ENTRY_SWITCH | flags | next << TAG_SUBJECT_SHIFT,
                                          .wait = next ? (wait_ms * MS >> WAIT_UNIT_SHIFT) + 1 : 0,
                                          .seen = {cpu->logged_runner, sample_of(next)}});
    simulated_pass(cpu, run_ms * MS);
}

static void be_found_by_scans(uint32_t tid)
{
    cpu->other = (struct scanned_task){.seen = sample_of(tid), cpu->now_ns, .tid = tid};
}

TEST(a_real_time_task_that_never_runs_is_a_victim_in_every_interval)
{
    start();
    run(0, HIGH, 0, 1);
    log_thread(ENTRY_WAKEUP, LOW, 0);
    be_found_by_scans(LOW);
    for (uint64_t second = 1; second <= 3; second++) {
        simulated_pass(cpu, 1000 * MS);
        cut();
        CHECK_EQUAL(blame("low", "high"), 1000 * MS);
        CHECK_EQUAL(row_of("low")->longest_wait_ns, second * 1000 * MS);
        CHECK_EQUAL(row_of("low")->blind_spots, 0);
    }
    finish();
}

TEST(a_real_time_task_out_of_budget_accuses_nobody_until_the_budget_is_back)
{
    start();
    run(0, HIGH, 0, 0);
    log_thread(ENTRY_WAKEUP, LOW, 0);
    log_thread(ENTRY_WAKEUP, PLAIN, 0);
    simulated_pass(cpu, 95 * MS);
    run(TAG_RUNNABLE | TAG_PASSED_OVER, PLAIN, 95, 3);
    run(0, 0, 0, 2);
    run(0, HIGH, 5, 20);
    run(0, LOW, 120, 1);
    cut();
    CHECK_EQUAL(row_of("high")->throttled_ns, 5 * MS);
    CHECK_EQUAL(row_of("high")->external_ns + row_of("high")->idle_wake_ns, 0);
    CHECK_TEXT(name_of(row_of("high")->throttled_by), "real-time budget");
    CHECK_EQUAL(row_of("low")->throttled_ns, 5 * MS);
    CHECK_EQUAL(blame("low", "high"), 115 * MS);
    CHECK_EQUAL(row_of("low")->external_ns, 115 * MS);
    finish();
}

TEST(a_real_time_task_with_a_budget_of_its_own_is_not_blamed_for_another_ones)
{
    start();
    run(0, HIGH, 0, 1);
    log_thread(ENTRY_WAKEUP, LOW, 0);
    run(TAG_RUNNABLE | TAG_PASSED_OVER, LOW, 0, 40);
    run(TAG_RUNNABLE, HIGH, 40, 1);
    run(0, LOW, 1, 1);
    cut();
    CHECK_EQUAL(row_of("high")->throttled_ns, 40 * MS);
    CHECK_EQUAL(row_of("high")->external_ns, 0);
    CHECK_EQUAL(blame("low", "high"), MS);
    finish();
}

TEST(an_ordinary_task_is_blamed_for_a_slow_preemption_but_not_for_what_may_be_a_throttle)
{
    for (uint64_t ms = 2; ms <= 40; ms += 38) {
        start();
        run(0, PLAIN, 0, 1);
        log_thread(ENTRY_WAKEUP, HIGH, 0);
        simulated_pass(cpu, ms * MS);
        run(0, HIGH, ms, 1);
        cut();
        CHECK_EQUAL(blame("high", ms == 2 ? "plain" : "unknown"), ms * MS);
        CHECK_EQUAL(row_of("high")->external_ns, ms * MS);
    }
    finish();
}

TEST(a_real_time_task_that_wakes_out_of_budget_accuses_nobody)
{
    start();
    run(0, PLAIN, 0, 1);
    log_thread(ENTRY_WAKEUP | TAG_PASSED_OVER, HIGH, 0);
    simulated_pass(cpu, 6 * MS);
    run(0, HIGH, 6, 1);
    cut();
    CHECK_EQUAL(row_of("high")->throttled_ns, 6 * MS);
    CHECK_EQUAL(row_of("high")->external_ns, 0);
    finish();
}

TEST(a_deadline_task_that_yields_its_period_does_not_wait)
{
    for (uint32_t hog = LOW; hog <= PLAIN; hog++) {
        start();
        run(0, HIGH, 0, 1);
        run(0, hog, 0, 90);
        run(0, HIGH, 90, 1);
        cut();
        CHECK_EQUAL(row_lost_ns(row_of("high")) + row_of("high")->longest_wait_ns, 0);
    }
    finish();
}

TEST(one_deadline_task_is_not_blamed_for_the_runtime_of_another)
{
    start();
    run(0, HIGH, 0, 1);
    log_thread(ENTRY_WAKEUP, LOW, 0);
    run(TAG_RUNNABLE | TAG_PASSED_OVER | TAG_OWN_BUDGET, LOW, 0, 10);
    run(TAG_RUNNABLE | TAG_PASSED_OVER | TAG_OWN_BUDGET, 0, 0, 20);
    run(0, LOW, 20, 10);
    run(0, HIGH, 40, 1);
    cut();
    CHECK_EQUAL(row_of("high")->throttled_ns, 40 * MS);
    CHECK_EQUAL(row_of("high")->external_ns, 0);
    finish();
}

TEST(a_real_time_task_that_is_no_longer_there_has_no_throttle_invented)
{
    start();
    run(0, HIGH, 0, 1);
    log_thread(ENTRY_WAKEUP, LOW, 0);
    run(0, PLAIN, 0, 500);
    cut();
    CHECK_EQUAL(row_lost_ns(row_of("low")), 0);
    finish();
}

TEST(a_real_time_task_that_starves_through_a_lost_batch_is_found_again)
{
    start();
    run(0, HIGH, 0, 1);
    log_thread(ENTRY_WAKEUP, LOW, 0);
    be_found_by_scans(LOW);
    while (cpu->batch_count < 3)
        log_thread(ENTRY_WAKEUP, HIGH, 0);
    simulated_pass(cpu, 300 * MS);
    simulated_deliver(cpu, reducer, 2);
    cut();
    CHECK_EQUAL(interval->losses[LOSS_RECORDS], 1);
    CHECK_EQUAL(blame("low", "high"), 300 * MS);
    finish();
}

TEST(a_thread_that_was_moved_to_a_group_unseen_accuses_nobody_for_its_old_party)
{
    start();
    run(0, OTHER, 0, 1);
    log_thread(ENTRY_WAKEUP, PLAIN, 0);
    simulated_pass(cpu, 80 * MS);
    log_switch(ordinary, simulated_sample(cpu, 0), PLAIN, 80 * MS);
    cut();
    CHECK_EQUAL(blame("plain", "other"), 0);
    finish();
}

TEST(a_starving_thread_is_seen_on_a_kernel_without_last_queued)
{
    start();
    run(0, OTHER, 0, 1);
    cpu->other = (struct scanned_task){.read_ns = cpu->now_ns, .tid = PLAIN};
    cut();
    simulated_pass(cpu, 700 * MS);
    cut();
    CHECK_EQUAL(blame("plain", "other"), 700 * MS);
    finish();
}

TEST(a_forks_record_that_comes_late_does_not_undo_the_exec)
{
    struct thread_record forked = {RECORD_THREAD, 20, 20, .comm = "bash", .time_ns = 1};
    struct thread_record executed = {RECORD_THREAD, 20, 20, .comm = "hog", .time_ns = 2};

    start();
    task_map_take_record(&reducer->tasks, &executed, sizeof(executed));
    task_map_take_record(&reducer->tasks, &forked, sizeof(forked));
    run(0, 20, 0, 5);
    cut();
    CHECK_EQUAL(row_of("hog")->run_ns, 5 * MS);
    finish();
}

TEST(a_timeline_changes_no_figure)
{
    for (int keeps = 0; keeps < 2; keeps++) {
        start();
        reducer->matrix.timeline = keeps ? calloc(1, sizeof(struct timeline)) : NULL;
        run(0, OTHER, 0, 1);
        log_thread(ENTRY_WAKEUP, 20, 0);
        simulated_pass(cpu, 30 * MS);
        simulated_deliver(cpu, reducer, 0);
        simulated_process(reducer, 20, ROOT_INODE, "late", false);
        run(0, 20, 30, 1);
        cut();
        CHECK_EQUAL(blame("late", "other"), 30 * MS);
    }
    finish();
}

TEST(a_real_time_task_that_was_out_of_budget_before_the_start_is_throttled)
{
    start();
    be_found_by_scans(HIGH);
    cpu->other.limiter = REALTIME_LIMITER;
    cut();
    simulated_pass(cpu, 300 * MS);
    cut();
    CHECK_EQUAL(row_of("high")->throttled_ns, 300 * MS);
    finish();
}

TEST(a_thread_waits_from_its_arrival_to_its_migration)
{
    start();
    run(0, OTHER, 0, 2);
    log_thread(ENTRY_SEEN, PLAIN, SEEN_ARRIVED);
    simulated_pass(cpu, 7 * MS);
    log_thread(ENTRY_SEEN, PLAIN, 0);
    simulated_pass(cpu, 50 * MS);
    cut();
    CHECK_EQUAL(blame("plain", "other"), 7 * MS);
    CHECK_EQUAL(row_of("plain")->external_ns, 7 * MS);
    finish();
}

TEST(a_thread_that_left_with_no_hook_accuses_nobody)
{
    for (int comes_back = 0; comes_back < 2; comes_back++) {
        start();
        run(0, OTHER, 0, 1);
        log_thread(ENTRY_WAKEUP, PLAIN, 0);
        simulated_pass(cpu, 200 * MS);
        if (comes_back)
            run(0, PLAIN, 0, 1);
        cut();
        CHECK_EQUAL(blame("plain", "other"), 0);
        CHECK_EQUAL(blame("plain", "unknown"), 200 * MS);
        simulated_pass(cpu, 200 * MS);
        cut();
        CHECK_EQUAL(row_of("plain")->external_ns, 0);
    }
    finish();
}

TEST(a_wakeup_of_the_running_thread_starts_no_wait)
{
    start();
    run(0, PLAIN, 0, 1);
    log_thread(ENTRY_WAKEUP, PLAIN, 0);
    simulated_pass(cpu, 9 * MS);
    run(0, OTHER, 0, 9);
    cut();
    CHECK_EQUAL(row_lost_ns(row_of("plain")), 0);
    CHECK_EQUAL(row_of("plain")->run_ns, 10 * MS);
    finish();
}
