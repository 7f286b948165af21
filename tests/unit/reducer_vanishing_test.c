/* Waiters that leave a CPU with no hook: by a cgroup move, or a migration that the kernel hid. */
#include "reducer_fixture.h"

enum {
    VICTIM,
    HOG,
    OTHER_HOG,
    GROUPS,
};

static void begin_behind_two_hogs(void)
{
    begin(GROUPS, 1);
    simulated_wake(cpu, HOG);
    simulated_wake(cpu, OTHER_HOG);
    simulated_switch(cpu, false, HOG);
    simulated_wake(cpu, VICTIM);
}

/* Each hog runs for 4 ms, and the first has then been back for 1. */
static void let_hogs_run(void)
{
    simulated_pass(cpu, 4 * MS);
    simulated_switch(cpu, false, OTHER_HOG);
    simulated_pass(cpu, 4 * MS);
    simulated_switch(cpu, false, HOG);
    simulated_pass(cpu, MS);
}

static void reread_victim(void)
{
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_REREAD,
                                          .cause = REREAD_BACKSTOP,
                                          .seen = {simulated_sample(cpu, VICTIM)}});
}

static void sweep_victim(enum reread_cause cause, uint64_t moved_ns)
{
    struct log_entry rereading = {.tag = ENTRY_REREAD, .cause = cause};

    rereading.reread = simulated_sample(cpu, VICTIM);
    rereading.moved_ns = moved_ns;
    simulated_log(cpu, rereading);
}

static void check_blame(uint64_t hog_ns, uint64_t other_hog_ns, uint64_t unknown_ns)
{
    CHECK_EQUAL(blame("/g0", "/g1"), hog_ns);
    CHECK_EQUAL(blame("/g0", "/g2"), other_hog_ns);
    CHECK_EQUAL(blame("/g0", "unknown"), unknown_ns);
    CHECK_EQUAL(interval->losses[LOSS_UNPLACED_NS], unknown_ns);
}

TEST(a_waiter_that_a_rereading_finds_gone_accuses_nobody)
{
    begin_behind_two_hogs();
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    reread_victim();
    let_hogs_run();
    cut();
    check_blame(0, 0, 9 * MS);
    CHECK_EQUAL(blame("/g2", "/g1"), 10 * MS);
    finish();
}

TEST(a_waiter_that_a_scan_finds_gone_accuses_nobody)
{
    begin_behind_two_hogs();
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    cut();
    check_blame(0, 0, 9 * MS);
    finish();
}

TEST(what_it_waited_until_it_was_last_seen_stands)
{
    begin_behind_two_hogs();
    let_hogs_run();
    simulated_wake(cpu, VICTIM);
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    reread_victim();
    cut();
    check_blame(5 * MS, 4 * MS, 9 * MS);
    finish();
}

TEST(a_scan_that_saw_it_waiting_counts_as_seeing_it)
{
    begin_behind_two_hogs();
    let_hogs_run();
    cut();
    check_blame(5 * MS, 4 * MS, 0);
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    cut();
    check_blame(0, 0, 9 * MS);
    finish();
}

TEST(another_tasks_arrival_does_not_explain_the_loss)
{
    begin_behind_two_hogs();
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    cpu->groups[OTHER_HOG].tasks++;
    struct cfs_rq_sample arrived = simulated_sample(cpu, OTHER_HOG);
    arrived.flags = SEEN_ARRIVED;
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_SEEN, .seen = {arrived}});
    reread_victim();
    cut();
    check_blame(0, 0, 9 * MS);
    finish();
}

TEST(a_late_rereading_ends_the_wait_at_the_cgroup_move)
{
    begin_behind_two_hogs();
    let_hogs_run();
    uint64_t moved_ns = cpu->now_ns;
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    sweep_victim(REREAD_SWEEP, moved_ns);
    cut();
    check_blame(5 * MS, 4 * MS, 0);
    finish();
}

TEST(a_cgroup_move_from_before_it_was_last_seen_explains_nothing)
{
    begin_behind_two_hogs();
    simulated_pass(cpu, MS);
    uint64_t moved_ns = cpu->now_ns;
    let_hogs_run();
    simulated_wake(cpu, VICTIM);
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    sweep_victim(REREAD_SWEEP, moved_ns);
    cut();
    check_blame(6 * MS, 4 * MS, 9 * MS);
    finish();
}

TEST(a_waiter_that_outlasts_a_cgroup_move_keeps_its_wait)
{
    begin_behind_two_hogs();
    simulated_pass(cpu, MS);
    uint64_t moved_ns = cpu->now_ns;
    let_hogs_run();
    sweep_victim(REREAD_SWEEP, moved_ns);
    cut();
    check_blame(6 * MS, 4 * MS, 0);
    finish();
}

TEST(a_waiter_that_the_hook_itself_takes_away_keeps_its_wait)
{
    begin_behind_two_hogs();
    simulated_pass(cpu, MS);
    uint64_t moved_ns = cpu->now_ns;
    let_hogs_run();
    cpu->groups[VICTIM].tasks = 0;
    sweep_victim(REREAD_AT_HAND, moved_ns);
    cut();
    check_blame(6 * MS, 4 * MS, 0);
    finish();
}

TEST(a_rereading_that_finds_it_still_waiting_takes_nothing_back)
{
    begin_behind_two_hogs();
    simulated_wake(cpu, VICTIM);
    let_hogs_run();
    cpu->groups[VICTIM].tasks = 1;
    reread_victim();
    cut();
    check_blame(5 * MS, 4 * MS, 0);
    finish();
}

TEST(time_on_an_idle_cpu_does_not_become_a_wait_behind_others)
{
    begin(GROUPS, 1);
    simulated_wake(cpu, VICTIM);
    cpu->groups[VICTIM].tasks = 0;
    simulated_pass(cpu, 20 * MS);
    cut();
    check_blame(0, 0, 0);
    finish();
}

TEST(an_earlier_arrival_does_not_date_its_leaving)
{
    begin_behind_two_hogs();
    struct cfs_rq_sample arrived = simulated_sample(cpu, OTHER_HOG);
    arrived.flags = SEEN_ARRIVED;
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_SEEN, .seen = {arrived}});
    let_hogs_run();
    cpu->groups[VICTIM].tasks = 0;
    reread_victim();
    cut();
    check_blame(0, 0, 9 * MS);
    finish();
}

TEST(a_waiter_that_gets_the_cpu_in_another_group_has_waited_until_then)
{
    begin(GROUPS, 1);
    simulated_wake(cpu, HOG);
    simulated_switch(cpu, false, HOG);
    simulated_wake(cpu, VICTIM);
    simulated_pass(cpu, 109 * MS);
    cpu->groups[VICTIM].tasks = 0;
    cpu->groups[OTHER_HOG].tasks = 1;
    reread_victim();
    log_switch(simulated_sample(cpu, HOG), simulated_sample(cpu, OTHER_HOG), 1000 + OTHER_HOG,
               109 * MS);
    cpu->runner = OTHER_HOG;
    cut();
    check_blame(109 * MS, 0, 0);
    finish();
}

TEST(what_it_waited_until_the_backstop_last_found_it_stands)
{
    begin_behind_two_hogs();
    let_hogs_run();
    struct log_entry rereading = {.tag = ENTRY_REREAD, .cause = REREAD_BACKSTOP};
    rereading.confirmed_ns = cpu->now_ns;
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    rereading.reread = simulated_sample(cpu, VICTIM);
    simulated_log(cpu, rereading);
    cut();
    check_blame(5 * MS, 4 * MS, 9 * MS);
    finish();
}

/* Returns when it left, which is as its limit lifts, 200 ms ago. */
static uint64_t lose_a_throttled_waiter(void)
{
    begin(GROUPS, 1);
    simulated_wake(cpu, VICTIM);
    simulated_switch(cpu, false, VICTIM);
    simulated_wake(cpu, HOG);
    simulated_throttle(cpu, VICTIM, FIRST_INODE);
    simulated_switch(cpu, false, HOG);
    simulated_pass(cpu, 10 * MS);
    simulated_release(cpu, VICTIM);
    cpu->groups[VICTIM].tasks = 0;
    uint64_t left_ns = cpu->now_ns;
    simulated_pass(cpu, 200 * MS);
    uint32_t slot = simulated_sample(cpu, VICTIM).slot;
    simulated_log(cpu,
                  (struct log_entry){.tag = ENTRY_THROTTLE | slot << TAG_SUBJECT_SHIFT,
                                     .throttle = {.total_ns = 10 * MS,
                                                  .clock = cpu->now_ns >> THROTTLE_UNIT_SHIFT}});
    return left_ns;
}

TEST(a_waiter_that_left_after_its_throttling_ended_accuses_nobody)
{
    lose_a_throttled_waiter();
    reread_victim();
    cut();
    check_blame(0, 0, 200 * MS);
    CHECK_EQUAL(row_of("/g0")->throttled_ns, 10 * MS);
    finish();
}

TEST(a_throttled_waiter_that_was_moved_out_accuses_nobody)
{
    sweep_victim(REREAD_SWEEP, lose_a_throttled_waiter());
    cut();
    check_blame(0, 0, 0);
    CHECK_EQUAL(row_of("/g0")->throttled_ns, 10 * MS);
    finish();
}

static void log_switch_with_no_wait(struct cfs_rq_sample prev, struct cfs_rq_sample next)
{
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_SWITCH, .seen = {prev, next}});
}

/* The rereading comes ahead of the switch that says why the parent's counter fell. */
static void reread_as_a_child_sleeps(enum reread_cause cause)
{
    enum {
        CHILD_INODE = 200,
        CHILD_SLOT = 9
    };
    struct cfs_rq_sample child = {.group = CHILD_INODE, .slot = CHILD_SLOT, .tasks = 1};

    begin(GROUPS, 1);
    simulated_mkdir(reducer, CHILD_INODE, FIRST_INODE, "child");
    simulated_wake(cpu, HOG);
    simulated_switch(cpu, false, HOG);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_SEEN, .seen = {child}});
    cpu->groups[VICTIM].tasks = 1;
    simulated_wake(cpu, VICTIM);
    simulated_pass(cpu, 50 * MS);
    cpu->groups[OTHER_HOG].tasks = 1;
    struct cfs_rq_sample arrived = simulated_sample(cpu, OTHER_HOG);
    arrived.flags = SEEN_ARRIVED;
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_SEEN, .seen = {arrived}});
    log_switch_with_no_wait(simulated_sample(cpu, HOG), child);
    simulated_pass(cpu, 2 * MS);
    child.tasks = 0;
    cpu->groups[VICTIM].tasks = 1;
    sweep_victim(cause, cause == REREAD_SWEEP ? cpu->now_ns - 12 * MS : 0);
    log_switch_with_no_wait(child, simulated_sample(cpu, VICTIM));
    cpu->runner = VICTIM;
    cut();
}

TEST(a_parent_that_may_have_lost_a_waiter_to_a_move_is_doubted_from_then)
{
    reread_as_a_child_sleeps(REREAD_SWEEP);
    check_blame(40 * MS, 0, 12 * MS);
    CHECK_EQUAL(blame("/g0", "/g0/child"), 0);
    finish();
}

TEST(a_parent_whose_child_has_just_slept_is_not_taken_to_be_gone)
{
    reread_as_a_child_sleeps(REREAD_BACKSTOP);
    check_blame(50 * MS, 0, 0);
    CHECK_EQUAL(blame("/g0", "/g0/child"), 2 * MS);
    finish();
}

TEST(a_scan_ends_the_wait_at_the_cgroup_move)
{
    begin_behind_two_hogs();
    let_hogs_run();
    cpu->moved_ns = cpu->now_ns;
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    cut();
    check_blame(5 * MS, 4 * MS, 0);
    finish();
}

/* The victim's task, moved while it waited 9 ms, gets the CPU ahead of the move's tracepoint. */
static void run_ahead_of_the_move(void)
{
    begin(GROUPS + 1, 1);
    simulated_wake(cpu, HOG);
    simulated_switch(cpu, false, HOG);
    simulated_wake(cpu, VICTIM);
    simulated_pass(cpu, 9 * MS);
    cpu->groups[VICTIM].tasks = 0;
    cpu->groups[GROUPS].tasks = 1;
    cpu->runner = GROUPS;
    log_switch(simulated_sample(cpu, HOG), simulated_sample(cpu, GROUPS), 1000 + GROUPS, 9 * MS);
    simulated_pass(cpu, MS);
}

static void regroup_into(int group)
{
    simulated_log(cpu,
                  (struct log_entry){.tag = ENTRY_REGROUP, .seen = {simulated_sample(cpu, group)}});
}

TEST(a_wait_from_before_a_move_is_not_the_new_groups_too)
{
    run_ahead_of_the_move();
    regroup_into(GROUPS);
    sweep_victim(REREAD_SWEEP, cpu->now_ns - MS);
    cut();
    check_blame(9 * MS, 0, 0);
    CHECK_EQUAL(blame("/g3", "/g1"), 0);
    CHECK_EQUAL(row_of("/g3")->longest_wait_ns, 0);
    finish();
}

TEST(nor_is_it_if_a_scan_is_the_first_to_tell_of_the_move)
{
    run_ahead_of_the_move();
    cpu->moved_ns = cpu->now_ns - MS;
    cut();
    check_blame(9 * MS, 0, 0);
    CHECK_EQUAL(blame("/g3", "/g1"), 0);
    finish();
}

TEST(a_move_to_yet_another_group_does_not_explain_an_unannounced_wait)
{
    run_ahead_of_the_move();
    cpu->groups[GROUPS].tasks = 0;
    cpu->groups[OTHER_HOG].tasks = 1;
    cpu->runner = OTHER_HOG;
    regroup_into(OTHER_HOG);
    cut();
    CHECK_EQUAL(blame("/g3", "/g1"), 9 * MS);
    finish();
}

TEST(a_wait_that_outlasts_the_history_many_times_is_exact_and_only_its_end_is_in_doubt)
{
    enum {
        TURNS = 5 * 8192
    };

    begin_behind_two_hogs();
    for (int turn = 1; turn <= TURNS; turn++) {
        simulated_pass(cpu, 1024);
        simulated_switch(cpu, false, turn % 2 ? OTHER_HOG : HOG);
    }
    reread_victim();
    cpu->groups[VICTIM].tasks = 0;
    let_hogs_run();
    reread_victim();
    cut();
    check_blame(TURNS / 2 * 1024, TURNS / 2 * 1024, 9 * MS);
    finish();
}

TEST(a_run_of_many_seconds_is_charged_whole)
{
    begin_behind_two_hogs();
    simulated_pass(cpu, 30000 * MS + 1);
    simulated_switch(cpu, false, OTHER_HOG);
    simulated_pass(cpu, MS);
    cut();
    check_blame(30000 * MS + 1, MS, 0);
    finish();
}

static void cut_with_queue(struct scanned_task *queued, size_t count)
{
    struct rq_scan scan = {
        .has_runner = true,
        .is_whole = true,
        .cpu = {.clock_ns = cpu->now_ns, .switched_ns = cpu->switched_ns, .online = 1},
        .runner = {.seen = simulated_sample(cpu, cpu->runner), .tid = 1000 + cpu->runner},
        .queued = queued,
        .queued_count = count};

    simulated_deliver(cpu, reducer, 0);
    reducer_take_scan(reducer, 0, &scan, cpu->now_ns);
    interval = reducer_cut(reducer);
}

TEST(a_throttle_that_is_dated_back_leaves_a_siblings_earlier_wait_alone)
{
    enum {
        POD = 300,
        SIBLING,
        NEWCOMER,
    };

    begin_behind_two_hogs();
    simulated_mkdir(reducer, POD, ROOT_INODE, "pod");
    simulated_mkdir(reducer, SIBLING, POD, "a");
    simulated_mkdir(reducer, NEWCOMER, POD, "b");
    uint64_t queued_ns = cpu->now_ns;
    simulated_log(cpu, (struct log_entry){ENTRY_SEEN, .seen = {{SIBLING, 20, 1}}});
    let_hogs_run();
    struct scanned_task queued[] = {
        {.seen = {NEWCOMER, 21, 1, SEEN_THROTTLED}, queued_ns, cpu->now_ns, .limiter = POD},
        {.seen = {SIBLING, 20, 1, SEEN_THROTTLED}, queued_ns + 1, cpu->now_ns, .limiter = POD}};
    cut_with_queue(queued, 2);
    CHECK_EQUAL(row_of("/pod/a")->external_ns, 8 * MS);
    CHECK_EQUAL(row_of("/pod/a")->throttled_ns, MS);
    finish();
}

TEST(a_wait_whose_wakeup_was_missed_is_not_charged_again_for_a_task_that_a_scan_finds)
{
    begin(GROUPS, 1);
    simulated_wake(cpu, HOG);
    simulated_switch(cpu, false, HOG);
    uint64_t queued_ns = cpu->now_ns;
    simulated_pass(cpu, 20 * MS);
    cpu->groups[cpu->runner = VICTIM].tasks = 1;
    log_switch(simulated_sample(cpu, HOG), simulated_sample(cpu, VICTIM), 1000 + VICTIM, 20 * MS);
    simulated_pass(cpu, MS);
    simulated_switch(cpu, true, HOG);
    simulated_pass(cpu, MS);
    cpu->groups[VICTIM].tasks = 1;
    cut_with_queue(
        &(struct scanned_task){.seen = simulated_sample(cpu, VICTIM), queued_ns, cpu->now_ns}, 1);
    check_blame(21 * MS, 0, 0);
    finish();
}

TEST(an_entry_that_is_dated_back_does_not_date_a_release_back)
{
    for (int is_listed = 0; is_listed < 2; is_listed++) {
        begin(GROUPS, 1);
        simulated_wake(cpu, HOG);
        simulated_switch(cpu, false, HOG);
        cpu->groups[VICTIM].tasks = 1;
        simulated_throttle(cpu, VICTIM, FIRST_INODE);
        cut();
        /* The scan has posted an arrival, which no hook takes until after the release. */
        uint64_t logged_ns = cpu->logged_ns;
        simulated_pass(cpu, 60 * MS);
        simulated_release(cpu, VICTIM);
        simulated_pass(cpu, MS);
        struct cfs_rq_sample arrived = simulated_sample(cpu, VICTIM);
        arrived.flags |= is_listed ? 0 : SEEN_ARRIVED;
        if (is_listed)
            simulated_log(
                cpu, (struct log_entry){ENTRY_THROTTLE | arrived.slot << TAG_SUBJECT_SHIFT,
                                        .throttle = {60 * MS, cpu->now_ns >> THROTTLE_UNIT_SHIFT}});
        simulated_log(cpu, (struct log_entry){is_listed ? ENTRY_REREAD : ENTRY_SEEN,
                                              .cause = REREAD_SWEEP, logged_ns, .seen = {arrived}});
        simulated_switch(cpu, true, VICTIM);
        cut();
        check_blame(is_listed ? MS : 0, 0, 0);
        CHECK_EQUAL(row_of("/g0")->throttled_ns, is_listed ? 60 * MS : 61 * MS);
    }
    finish();
}
