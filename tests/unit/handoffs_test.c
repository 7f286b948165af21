#include "base/units.h"
#include "reducer_fixture.h"

#define US (MS / 1024)

enum {
    FRONT,
    MIDDLE,
    BACK,
    STRANGER
};

/* The running thread wakes one of that group. */
static void wake(int group)
{
    cpu->groups[group].tasks++;
    simulated_log(
        cpu, (struct log_entry){.tag = ENTRY_WAKEUP | (FIRST_TGID + group) << TAG_SUBJECT_SHIFT,
                                .waker = cpu->logged_tid << WAKER_SHIFT | WAKER_TASK,
                                .seen = {simulated_sample(cpu, group)}});
}

static void run(int group, bool prev_sleeps, uint64_t ns)
{
    simulated_switch(cpu, prev_sleeps, group);
    simulated_pass(cpu, ns);
}

static void begin_with_front(void)
{
    begin(4, 1);
    simulated_wake(cpu, FRONT);
    run(FRONT, false, 50 * US);
}

TEST(a_waker_and_the_woken_hand_off_to_each_other)
{
    begin_with_front();
    wake(MIDDLE);
    simulated_pass(cpu, 10 * US);
    run(MIDDLE, false, 100 * US);
    run(FRONT, true, 10 * US);
    cut();
    CHECK_EQUAL(row_of("/g1")->handoff_ns, 10 * US);
    CHECK_EQUAL(row_of("/g0")->handoff_ns, 100 * US);
    CHECK_EQUAL(row_of("/g0")->culprits->handoff_ns, 100 * US);
    CHECK_EQUAL(blame("/g0", "/g1"), 100 * US);
    finish();
}

TEST(a_link_goes_through_others_but_not_to_a_stranger)
{
    begin_with_front();
    wake(MIDDLE);
    run(MIDDLE, false, 50 * US);
    wake(BACK);
    simulated_wake(cpu, STRANGER);
    run(BACK, true, 100 * US);
    run(STRANGER, true, 300 * US);
    run(FRONT, true, US);
    cut();
    CHECK_EQUAL(row_of("/g0")->handoff_ns, 150 * US);
    CHECK_EQUAL(row_behind_others_ns(row_of("/g0")), 300 * US);
    CHECK_EQUAL(row_of("/g3")->handoff_ns, 0);
    finish();
}

TEST(only_the_start_of_a_hogs_turn_is_a_hand_off)
{
    begin_with_front();
    wake(MIDDLE);
    simulated_pass(cpu, 10 * MS);
    run(MIDDLE, false, US);
    cut();
    CHECK_EQUAL(row_of("/g1")->handoff_ns, NS_PER_MS);
    CHECK_EQUAL(row_of("/g1")->external_ns, 10 * MS);
    finish();
}

TEST(hogs_that_take_short_turns_are_no_endless_hand_off)
{
    begin_with_front();
    wake(MIDDLE);
    wake(BACK);
    for (int turn = 0; turn < 30; turn++)
        run(turn % 2 ? FRONT : MIDDLE, false, 500 * US);
    run(BACK, false, US);
    cut();
    CHECK_EQUAL(row_of("/g2")->handoff_ns, 5 * NS_PER_MS);
    finish();
}

TEST(a_workload_that_gets_its_turns_may_always_have_a_thread_waiting)
{
    begin_with_front();
    wake(MIDDLE);
    wake(MIDDLE);
    for (int turn = 0; turn < 30; turn++)
        run(turn % 2 ? FRONT : MIDDLE, false, 500 * US);
    cut();
    CHECK_EQUAL(row_behind_others_ns(row_of("/g1")), 0);
    finish();
}

TEST(an_old_wakeup_excuses_nothing)
{
    begin_with_front();
    wake(MIDDLE);
    run(MIDDLE, true, 50 * US);
    run(NOBODY, true, 100 * MS);
    simulated_wake(cpu, FRONT);
    simulated_wake(cpu, MIDDLE);
    run(FRONT, false, 500 * US);
    run(MIDDLE, true, US);
    cut();
    CHECK_EQUAL(row_behind_others_ns(row_of("/g1")), 500 * US);
    finish();
}
