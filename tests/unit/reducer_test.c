#include "reducer_fixture.h"

enum {
    POD = 50,
    UNIT_A = 60,
    UNIT_B,
};

static void start_running(int group)
{
    simulated_wake(cpu, group);
    simulated_switch(cpu, false, group);
}

static void place(int group, uint32_t parent, const char *name)
{
    cpu->groups[group].inode = 500 + group;
    simulated_mkdir(reducer, 500 + group, parent, name);
}

static const struct cfs_rq_sample idle = {.flags = TASK_IDLE}, in_root = {0};

TEST(a_wait_starts_at_the_wakeup_and_not_with_the_slice)
{
    begin(2, 1);
    start_running(1);
    simulated_pass(cpu, 100 * MS);
    simulated_wake(cpu, 0);
    simulated_pass(cpu, MS);
    simulated_switch(cpu, false, 0);
    cut();
    CHECK_EQUAL(blame("/g0", "/g1"), MS);
    CHECK_TEXT(interval->parties[row_of("/g1")->party].busiest, "g1");
    finish();
}

TEST(a_victim_that_waited_before_the_attach_and_never_runs_is_seen_in_every_interval)
{
    begin(2, 1);
    cpu->groups[0].tasks = cpu->groups[1].tasks = 1;
    cpu->runner = 1;
    cut();
    reducer_start_watching(reducer);
    for (uint64_t i = 1; i <= 3; i++) {
        simulated_pass(cpu, 1000 * MS);
        cut();
        CHECK_EQUAL(blame("/g0", "/g1"), 1000 * MS);
        CHECK_EQUAL(row_of("/g1")->run_ns, 1000 * MS);
    }
    finish();
}

TEST(a_throttle_is_split_over_the_intervals_that_it_spans)
{
    begin(2, 1);
    start_running(0);
    simulated_wake(cpu, 1);
    simulated_throttle(cpu, 0, FIRST_INODE);
    simulated_switch(cpu, false, 1);
    simulated_pass(cpu, 30 * MS);
    cut();
    CHECK_EQUAL(row_of("/g0")->throttled_ns, 30 * MS);
    simulated_pass(cpu, 40 * MS);
    simulated_release(cpu, 0);
    simulated_pass(cpu, 5 * MS);
    cut();
    CHECK_EQUAL(row_of("/g0")->throttled_ns, 40 * MS);
    CHECK_EQUAL(row_of("/g0")->longest_throttle_ns, 70 * MS);
    CHECK_TEXT(name_of(row_of("/g0")->throttled_by), "/g0");
    CHECK_EQUAL(blame("/g0", "/g1"), 5 * MS);
    finish();
}

/* Group 1 spends the quota, which stops group 0 unread. Group 2 then has the CPU for 80 ms. */
static void spend_a_shared_quota(bool spender_sleeps)
{
    begin(4, 1);
    simulated_mkdir(reducer, POD, ROOT_INODE, "pod");
    place(0, POD, "victim");
    place(1, POD, "spender");
    start_running(1);
    simulated_wake(cpu, 0);
    simulated_wake(cpu, 2);
    simulated_throttle(cpu, 0, POD);
    simulated_throttle(cpu, 1, POD);
    simulated_switch(cpu, spender_sleeps, 2);
    simulated_pass(cpu, 80 * MS);
    simulated_release(cpu, 0);
    simulated_release(cpu, 1);
    simulated_pass(cpu, 3 * MS);
}

static void check_shared_release(void)
{
    cut();
    CHECK_EQUAL(row_of("/pod/victim")->throttled_ns, 80 * MS);
    CHECK_EQUAL(blame("/pod/victim", "/g2"), 3 * MS);
    CHECK_TEXT(name_of(row_of("/pod/victim")->throttled_by), "/pod");
    CHECK_EQUAL(row_of("/pod/spender")->throttled_ns, 80 * MS);
    CHECK_EQUAL(blame("/pod/spender", "/g2"), 3 * MS);
    finish();
}

TEST(a_quota_that_a_sibling_spent_is_not_the_neighbours_fault)
{
    spend_a_shared_quota(false);
    simulated_switch(cpu, false, 1);
    check_shared_release();
}

TEST(a_group_that_was_stopped_unread_and_is_reread_first_is_released_with_its_sibling)
{
    spend_a_shared_quota(false);
    simulated_log(cpu, (struct log_entry){ENTRY_REREAD, .cause = REREAD_SWEEP,
                                          .reread = simulated_sample(cpu, 0)});
    simulated_switch(cpu, false, 1);
    check_shared_release();
}

TEST(a_group_that_was_stopped_unread_and_runs_first_is_released_with_its_sibling)
{
    spend_a_shared_quota(false);
    simulated_switch(cpu, false, 0);
    simulated_pass(cpu, 4 * MS);
    simulated_switch(cpu, false, 1);
    check_shared_release();
}

TEST(the_clock_of_a_sibling_that_slept_through_the_throttle_dates_no_release)
{
    spend_a_shared_quota(true);
    cpu->groups[1].throttled_total_ns = 0; /* throttled_clock_self stands while a group is empty */
    simulated_switch(cpu, false, 0);
    simulated_switch(cpu, true, 2);
    simulated_throttle(cpu, 1, POD);
    simulated_wake(cpu, 1);
    simulated_pass(cpu, 10 * MS);
    simulated_release(cpu, 1);
    simulated_switch(cpu, false, 1);
    cut();
    CHECK_EQUAL(row_of("/pod/victim")->throttled_ns, 83 * MS);
    CHECK_EQUAL(row_of("/pod/victim")->external_ns, 0);
    finish();
}

TEST(a_siblings_reading_from_before_the_latest_throttle_dates_no_release)
{
    spend_a_shared_quota(false);
    place(3, POD, "third");
    /* Its sample is left out, as one that is dated back would be. */
    simulated_log(
        cpu, (struct log_entry){ENTRY_THROTTLE | simulated_sample(cpu, 1).slot << TAG_SUBJECT_SHIFT,
                                .throttle = {80 * MS, cpu->now_ns >> THROTTLE_UNIT_SHIFT}});
    start_running(3);
    simulated_throttle(cpu, 3, POD);
    simulated_switch(cpu, true, 2);
    simulated_pass(cpu, 50 * MS);
    simulated_release(cpu, 3);
    cpu->groups[3].throttled_total_ns = 0;
    simulated_wake(cpu, 3);
    simulated_switch(cpu, false, 0);
    cut();
    CHECK_EQUAL(row_of("/pod/victim")->throttled_ns, 133 * MS);
    finish();
}

TEST(a_wait_older_than_the_history_goes_to_unknown)
{
    begin(3, 1);
    start_running(0);
    simulated_wake(cpu, 1);
    simulated_wake(cpu, 2);
    simulated_throttle(cpu, 0, FIRST_INODE);
    simulated_switch(cpu, false, 1);
    simulated_pass(cpu, MS);
    simulated_release(cpu, 0);
    for (int i = 0; i < 20000; i++) {
        simulated_pass(cpu, MS);
        simulated_switch(cpu, false, 2 - i % 2);
    }
    cut();
    CHECK(blame("/g0", "unknown") > 0);
    CHECK_EQUAL(blame("/g0", "unknown"), interval->losses[LOSS_UNPLACED_NS]);
    CHECK_EQUAL(row_of("/g0")->external_ns, 20000 * MS);
    finish();
}

TEST(child_cgroups_make_one_row_and_wait_once_on_a_cpu)
{
    begin(3, 1);
    simulated_mkdir(reducer, POD, ROOT_INODE, "app.service");
    place(0, POD, "one");
    place(1, POD, "two");
    start_running(2);
    simulated_wake(cpu, 0);
    simulated_wake(cpu, 1);
    simulated_pass(cpu, 10 * MS);
    simulated_switch(cpu, true, 0);
    simulated_pass(cpu, 4 * MS);
    cut();
    CHECK_EQUAL(interval->row_count, 2);
    CHECK_EQUAL(blame("app.service", "/g2"), 10 * MS);
    CHECK_EQUAL(row_of("app.service")->internal_ns, 4 * MS);
    finish();
}

TEST(a_parent_is_not_waiting_while_its_child_runs)
{
    begin(2, 1);
    place(1, FIRST_INODE, "child");
    start_running(0);
    simulated_wake(cpu, 1);
    /* The parent's own task sleeps, and its counter still holds the child's. */
    struct cfs_rq_sample parent = simulated_sample(cpu, 0);
    log_switch(parent, simulated_sample(cpu, 1), 1001, 0);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_REREAD, .seen = {parent}});
    cpu->groups[0].tasks = 0;
    cpu->runner = 1;
    simulated_pass(cpu, 50 * MS);
    cut();
    CHECK_EQUAL(row_of("/g0")->external_ns, 0);
    CHECK_EQUAL(row_of("/g0/child")->run_ns, 50 * MS);
    finish();
}

TEST(a_newcomer_in_a_reused_slot_inherits_nothing)
{
    begin(2, 1);
    simulated_wake(cpu, 0);
    start_running(1);
    simulated_pass(cpu, 150 * MS);
    simulated_switch(cpu, true, 0);
    place(1, ROOT_INODE, "newcomer");
    start_running(1);
    simulated_pass(cpu, 2 * MS);
    cut();
    CHECK_EQUAL(blame("/g0", "/g1"), 150 * MS);
    CHECK_EQUAL(blame("/g0", "/newcomer"), 2 * MS);
    finish();
}

TEST(the_root_group_is_split_by_unit_then_by_name)
{
    const struct cfs_rq_sample realtime = {.flags = TASK_REALTIME};

    begin(1, 1);
    simulated_mkdir(reducer, UNIT_A, ROOT_INODE, "backup.service");
    simulated_process(reducer, 7, UNIT_A, "tar", false);
    simulated_process(reducer, 8, ROOT_INODE, "kworker/3:1", true);
    simulated_process(reducer, 9, ROOT_INODE, "stray", false);
    simulated_wake(cpu, 0);
    log_switch(idle, in_root, 7, 0);
    for (uint32_t tgid = 7; tgid <= 10; tgid++) {
        simulated_pass(cpu, tgid * MS);
        log_switch(tgid == 9 ? realtime : in_root, tgid == 10 ? idle : in_root,
                   tgid == 10 ? 0 : tgid + 1, 0);
    }
    cut();
    CHECK_EQUAL(blame("/g0", "backup.service"), 7 * MS);
    CHECK_EQUAL(blame("/g0", "kworker"), 8 * MS);
    CHECK_EQUAL(blame("/g0", "stray"), 9 * MS);
    CHECK_EQUAL(blame("/g0", "unknown"), 10 * MS);
    CHECK(row_of("/g0")->culprits[1].realtime && !row_of("/g0")->culprits[2].realtime);
    CHECK_EQUAL(interval->losses[LOSS_IDENTITIES], 1);
    finish();
}

TEST(a_unit_that_runs_before_it_joins_its_cpu_group_has_one_row)
{
    begin(1, 1);
    tree_add(&reducer->tasks.cpu_tree, UNIT_A, ROOT_INODE, "late");
    simulated_process(reducer, 7, UNIT_A, "late", false);
    log_switch(idle, in_root, 7, 0);
    simulated_pass(cpu, MS);
    log_switch(in_root, idle, 0, 0);
    simulated_deliver(cpu, reducer, 0);
    place(0, ROOT_INODE, "late");
    start_running(0);
    simulated_pass(cpu, 50 * MS);
    cut();
    CHECK_EQUAL(row_of("/late")->run_ns, 51 * MS);
    CHECK_EQUAL(row_of("/late")->blind_spots, 0);
    finish();
}

TEST(one_service_in_the_root_group_is_named_as_delaying_another)
{
    begin(1, 1);
    simulated_mkdir(reducer, UNIT_A, ROOT_INODE, "a.service");
    simulated_mkdir(reducer, UNIT_B, ROOT_INODE, "b.service");
    simulated_process(reducer, 7, UNIT_A, "a", false);
    simulated_process(reducer, 8, UNIT_B, "b", false);
    log_switch(idle, in_root, 7, 0);
    simulated_pass(cpu, 10 * MS);
    log_switch(in_root, in_root, 8, 6 * MS);
    simulated_pass(cpu, MS);
    log_switch(in_root, idle, 0, 0);
    cut();
    CHECK_EQUAL(blame("b.service", "a.service"), 6 * MS);
    CHECK_EQUAL(row_of("b.service")->blind_spots, 0);
    CHECK_EQUAL(row_of("a.service")->external_ns, 0);
    finish();
}

TEST(a_real_time_runner_is_in_no_counter)
{
    begin(1, 1);
    simulated_wake(cpu, 0);
    struct cfs_rq_sample runner = simulated_sample(cpu, 0);
    runner.flags = TASK_REALTIME;
    log_switch(idle, runner, 1000, 0);
    simulated_pass(cpu, 9 * MS);
    log_switch(runner, simulated_sample(cpu, 0), 1000, 0);
    cpu->runner = 0;
    cut();
    CHECK_EQUAL(row_of("/g0")->internal_ns, 9 * MS);
    CHECK_EQUAL(row_of("/g0")->blind_spots, 0);
    finish();
}

TEST(a_runner_that_turns_real_time_does_not_hide_its_groups_waiter)
{
    begin(1, 1);
    simulated_wake(cpu, 0);
    struct cfs_rq_sample alone = simulated_sample(cpu, 0), promoted = alone;
    promoted.flags = TASK_REALTIME;
    log_switch(idle, alone, 999, 0);
    simulated_pass(cpu, 5 * MS);
    simulated_log(cpu,
                  (struct log_entry){ENTRY_WAKEUP | 1000 << TAG_SUBJECT_SHIFT, .seen = {alone}});
    simulated_pass(cpu, 200 * MS);
    log_switch(promoted, alone, 1000, 200 * MS);
    cpu->runner = 0;
    cut();
    CHECK_EQUAL(row_of("/g0")->internal_ns, 200 * MS);
    CHECK_EQUAL(row_of("/g0")->longest_wait_ns, 200 * MS);
    CHECK_EQUAL(row_of("/g0")->blind_spots, 0);
    finish();
}

TEST(interrupts_and_stolen_time_are_taken_out_of_the_runners_blame)
{
    begin(2, 1);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_INTERRUPTED, .interrupted_ns = 1000});
    simulated_wake(cpu, 0);
    start_running(1);
    simulated_pass(cpu, 10 * MS);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_INTERRUPTED,
                                          .interrupted_ns = 1000 + 7 * MS,
                                          .stolen_ns = 4 * MS});
    simulated_switch(cpu, false, 0);
    cut();
    CHECK_EQUAL(blame("/g0", "hypervisor"), 4 * MS);
    CHECK_EQUAL(blame("/g0", "interrupts"), 3 * MS);
    CHECK_EQUAL(blame("/g0", "/g1"), 3 * MS);
    CHECK_EQUAL(row_of("/g1")->stolen_ns, 4 * MS);
    finish();
}

TEST(a_group_past_the_capacity_is_said_to_be_left_out)
{
    begin(2, 1);
    start_running(1);
    struct cfs_rq_sample seen = simulated_sample(cpu, 0);
    seen.tasks = 1;
    seen.flags = SEEN_UNLISTED;
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_SEEN, .seen = {seen}});
    simulated_pass(cpu, 10 * MS);
    cut();
    CHECK_EQUAL(row_of("/g0")->blind_spots, BLIND_CAPACITY);
    CHECK_EQUAL(row_of("/g0")->external_ns, 0);
    finish();
}

TEST(a_cgroup_that_was_never_reported_is_unknown_until_it_is_found)
{
    begin(2, 1);
    cpu->groups[1].inode = 777;
    simulated_wake(cpu, 0);
    start_running(1);
    simulated_pass(cpu, MS);
    tree_add(&reducer->tasks.cpu_tree, 778, ROOT_INODE, "other");
    simulated_deliver(cpu, reducer, 0);
    CHECK(reducer->tasks.needs_walk);
    tree_add(&reducer->tasks.cpu_tree, 777, ROOT_INODE, "late");
    cut();
    CHECK_EQUAL(blame("/g0", "cgroup with inode 777"), MS);
    simulated_pass(cpu, 2 * MS);
    cut();
    CHECK_EQUAL(blame("/g0", "/late"), 2 * MS);
    finish();
}

TEST(a_moved_runner_is_blamed_for_its_time_on_each_side)
{
    begin(3, 1);
    simulated_wake(cpu, 0);
    start_running(1);
    simulated_pass(cpu, 3 * MS);
    cpu->groups[1].tasks = 0;
    cpu->groups[2].tasks = 1;
    cpu->runner = 2;
    simulated_log(cpu,
                  (struct log_entry){.tag = ENTRY_REGROUP, .seen = {simulated_sample(cpu, 2)}});
    simulated_pass(cpu, 5 * MS);
    cut();
    CHECK_EQUAL(blame("/g0", "/g1"), 3 * MS);
    CHECK_EQUAL(blame("/g0", "/g2"), 5 * MS);
    CHECK_EQUAL(row_of("/g1")->external_ns, 0);
    finish();
}

TEST(runs_that_a_skipped_hook_hid_are_laid_on_nobody)
{
    begin(2, 1);
    simulated_wake(cpu, 0);
    simulated_wake(cpu, 1);
    log_switch(idle, in_root, 7, 0);
    simulated_pass(cpu, 4 * MS);
    uint64_t arrived_ns = cpu->now_ns;
    cpu->runner = 1;
    simulated_pass(cpu, 3 * MS);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_MISSED,
                                          .arrived = simulated_sample(cpu, 1),
                                          .arrived_ns = arrived_ns});
    simulated_switch(cpu, false, 0);
    cut();
    CHECK_EQUAL(blame("/g0", "unknown"), 4 * MS);
    CHECK_EQUAL(blame("/g0", "/g1"), 3 * MS);
    CHECK_EQUAL(row_of("/g1")->internal_ns, 0);
    CHECK_EQUAL(interval->losses[LOSS_HOOK_RUNS], 1);
    finish();
}

TEST(what_a_process_ran_before_joining_a_container_makes_no_second_row)
{
    struct thread_record joined = {RECORD_THREAD, 7, 7, FIRST_INODE, FIRST_INODE, .comm = "runc"};
    struct thread_record half_joined = {RECORD_THREAD, 8,          8,
                                        FIRST_INODE,   ROOT_INODE, .comm = "runc"};

    begin(1, 1);
    task_map_take_record(&reducer->tasks, &joined, sizeof(joined));
    task_map_take_record(&reducer->tasks, &half_joined, sizeof(half_joined));
    log_switch(idle, in_root, 7, 0);
    simulated_pass(cpu, 20 * MS);
    log_switch(in_root, in_root, 8, 0);
    simulated_pass(cpu, MS);
    log_switch(in_root, idle, 0, 0);
    start_running(0);
    simulated_pass(cpu, 100 * MS);
    cut();
    CHECK_EQUAL(interval->row_count, 2);
    CHECK_EQUAL(row_of("runc")->run_ns, 20 * MS);
    CHECK_EQUAL(row_of("/g0")->run_ns, 101 * MS);
    CHECK_EQUAL(row_of("/g0")->blind_spots, 0);
    finish();
}

TEST(a_slice_does_not_repeat_the_waits_of_its_services)
{
    begin(2, 1);
    place(0, ROOT_INODE, "system.slice");
    simulated_mkdir(reducer, UNIT_A, cpu->groups[0].inode, "db.service");
    simulated_process(reducer, 1000, UNIT_A, "db", false);
    start_running(1);
    simulated_wake(cpu, 0);
    simulated_pass(cpu, 8 * MS);
    cut();
    CHECK_EQUAL(blame("db.service", "/g1"), 8 * MS);
    CHECK_EQUAL(interval->row_count, 2);
    finish();
}

TEST(a_task_that_its_groups_counter_does_not_know_is_a_blind_spot)
{
    begin(2, 1);
    log_switch(idle, simulated_sample(cpu, 0), 1000, 0);
    simulated_pass(cpu, 100 * MS);
    cpu->groups[1].tasks = 1;
    cpu->runner = 1;
    log_switch(simulated_sample(cpu, 0), simulated_sample(cpu, 1), 1001, 90 * MS);
    simulated_pass(cpu, MS);
    cut();
    CHECK_EQUAL(row_of("/g0")->blind_spots, BLIND_UNCOUNTED);
    CHECK_EQUAL(row_of("/g1")->blind_spots, BLIND_UNCOUNTED);
    finish();
}

/* A cgroup move logs only the arrival. The group that it left is read again later. */
static void move_waiter(int from, int to)
{
    cpu->groups[from].tasks = 0;
    cpu->groups[to].tasks = 1;
    struct cfs_rq_sample arrived = simulated_sample(cpu, to);
    arrived.flags = SEEN_ARRIVED;
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_SEEN, .seen = {arrived}});
}

TEST(a_task_moved_into_a_child_no_longer_waits_in_the_parent)
{
    begin(3, 1);
    place(1, FIRST_INODE, "child");
    start_running(2);
    simulated_wake(cpu, 0);
    simulated_pass(cpu, MS);
    struct cfs_rq_sample parent = simulated_sample(cpu, 0);
    move_waiter(0, 1);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_REREAD, .seen = {parent}});
    simulated_pass(cpu, 50 * MS);
    cut();
    CHECK_EQUAL(blame("/g0", "/g2"), MS);
    CHECK_EQUAL(blame("/g0/child", "/g2"), 50 * MS);
    finish();
}

TEST(a_wait_whose_wakeup_was_skipped_is_dated_by_the_kernels_note)
{
    begin(2, 1);
    start_running(1);
    simulated_pass(cpu, 20 * MS);
    cpu->groups[0].tasks = 1;
    cpu->runner = 0;
    log_switch(simulated_sample(cpu, 1), simulated_sample(cpu, 0), 1000, 7 * MS);
    simulated_pass(cpu, MS);
    cut();
    CHECK_EQUAL(blame("/g0", "/g1"), 7 * MS);
    CHECK_EQUAL(row_of("/g0")->longest_wait_ns, 7 * MS);
    CHECK_EQUAL(row_of("/g0")->blind_spots, 0);
    finish();
}

/* Up to Linux 5.10, a CPU that goes offline sheds its tasks once its tracepoints are off. */
TEST(nobody_goes_on_waiting_for_a_cpu_that_went_idle_unseen)
{
    struct cfs_rq_sample stopper = {.flags = TASK_REALTIME};

    begin(2, 1);
    start_running(0);
    simulated_pass(cpu, 10 * MS);
    log_switch(simulated_sample(cpu, 0), stopper, 7, 0);
    cpu->groups[0].tasks = 0;
    cpu->runner = NOBODY;
    simulated_pass(cpu, 700 * MS);
    simulated_wake(cpu, 1);
    simulated_pass(cpu, MS);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_MISSED, .arrived = idle});
    simulated_switch(cpu, false, 1);
    simulated_pass(cpu, 200 * MS);
    cut();
    CHECK_EQUAL(row_of("/g0")->external_ns, 0);
    CHECK_EQUAL(row_of("/g0")->idle_wake_ns, 0);
    CHECK_EQUAL(row_of("/g1")->idle_wake_ns, MS);
    finish();
}

TEST(a_group_that_a_move_emptied_stopped_waiting_then_however_late_it_is_reread)
{
    begin(3, 1);
    start_running(2);
    simulated_wake(cpu, 0);
    simulated_pass(cpu, MS);
    move_waiter(0, 1);
    simulated_pass(cpu, 16 * MS);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_REREAD, .seen = {simulated_sample(cpu, 0)}});
    cut();
    CHECK_EQUAL(blame("/g0", "/g2"), MS);
    CHECK_EQUAL(blame("/g1", "/g2"), 16 * MS);
    finish();
}

TEST(a_wait_that_a_skipped_hook_ended_still_counts)
{
    begin(2, 1);
    start_running(0);
    simulated_wake(cpu, 1);
    simulated_switch(cpu, false, 1);
    simulated_pass(cpu, 4 * MS);
    cpu->groups[1].tasks = 0;
    log_switch(simulated_sample(cpu, 1), in_root, 7, 0);
    simulated_pass(cpu, MS);
    uint64_t arrived_ns = cpu->now_ns;
    cpu->runner = 0;
    simulated_pass(cpu, 3 * MS);
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_MISSED,
                                          .arrived = simulated_sample(cpu, 0),
                                          .arrived_ns = arrived_ns});
    simulated_switch(cpu, true, NOBODY);
    cut();
    CHECK_EQUAL(row_of("/g0")->longest_wait_ns, 5 * MS);
    finish();
}
