#include "base/memory.h"
#include "check.h"
#include "why/reducer.h"
#include "why_records.h"

#include <stdlib.h>

#define EEVDF (WHY_IS_EEVDF | WHY_READS_PICK_STATE)
enum {
    VICTIM = 1,
    SIBLING = 2,
    HOG = 8,
    OTHER_HOG = 9,
};

static struct why_reducer *reducer;
static struct made_stream stream;
static struct episode last;
static uint64_t episode_count, waited_ns, tainted_count;

/* Every episode of every test must pass this. */
static void take_episode(void *context, const struct episode *episode)
{
    uint64_t sum_ns = 0, at_ns = episode->wake_ns, ran_ns = 0, by_cause_ns[CAUSE_COUNT] = {0};

    (void)context;
    for (size_t i = 0; i < episode->phase_count; i++) {
        const struct phase *phase = &episode->timeline[i];

        CHECK(phase->start_ns == at_ns && phase->end_ns > at_ns);
        by_cause_ns[rule_cause(phase->rule)] += phase->end_ns - at_ns;
        at_ns = phase->end_ns;
    }
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        sum_ns += episode->causes_ns[cause];
        if (!episode->tainted && !episode->joined_count)
            CHECK_EQUAL(by_cause_ns[cause], episode->causes_ns[cause]);
    }
    for (size_t i = 0; i < episode->runners.count; i++)
        ran_ns += episode->runners.items[i].ns;
    CHECK_EQUAL(sum_ns, episode_total_ns(episode));
    CHECK(ran_ns + episode->causes_ns[CAUSE_THROTTLED] <= sum_ns);
    CHECK(!episode->tainted || (!episode->phase_count && !ran_ns));
    episode_count++;
    tainted_count += episode->tainted;
    waited_ns += sum_ns;
    episode_copy(&last, episode);
}

static void on_event(void *context, const struct why_event *event)
{
    (void)context;
    why_reducer_take(reducer, event->record);
}

static void start(unsigned abilities)
{
    why_reducer_free(reducer);
    reducer = why_reducer_new(&(struct why_reducer_options){abilities, 1, take_episode});
    stream = (struct made_stream){.listener = on_event};
    episode_count = waited_ns = tainted_count = 0;
}

static const struct why_health *health(void)
{
    return why_reducer_health(reducer);
}

static void wake(uint64_t time_ns, uint32_t running, struct why_snapshot snap)
{
    union why_record record = made_record(WHY_WAKEUP, time_ns, 0, snap.host_tid);

    record.boundary.host_tid = running;
    made_add_snapshot(&record, snap);
    made_send(&stream, record);
}

/* `since_ns` is 0 unless `next` is a waiter. */
static union why_record switch_record(uint64_t time_ns, uint32_t prev, uint32_t next,
                                      uint64_t since_ns)
{
    union why_record record = made_record(WHY_SWITCH, time_ns, 0, prev);

    record.boundary.host_tid = record.boundary.tid = next;
    record.boundary.since_ns = since_ns;
    record.boundary.flags = since_ns ? WHY_NEXT_WAITED : 0;
    return record;
}

static void send_with(union why_record record, struct why_snapshot snap)
{
    made_add_snapshot(&record, snap);
    made_send(&stream, record);
}

static void interrupt(uint32_t cpu, uint64_t start_ns, uint64_t end_ns, uint32_t kind)
{
    union why_record record = made_record(WHY_INTERRUPTED, end_ns, cpu, 0);

    record.interruptions.irqs[record.head.count++] =
        (struct why_irq_span){start_ns, end_ns, {.kind = kind}};
    made_send(&stream, record);
}

static struct why_snapshot ineligible(uint32_t tid)
{
    return made_pick_state(tid, 100, 0);
}

static uint64_t ran_ns(uint32_t tid)
{
    for (size_t i = 0; i < last.runners.count; i++)
        if (last.runners.items[i].who.kind == EXEC_TASK &&
            last.runners.items[i].who.task.host_tid == tid)
            return last.runners.items[i].ns;
    return 0;
}

TEST(a_snapshot_gives_the_rule_that_its_numbers_prove)
{
    struct why_snapshot snap = made_pick_state(VICTIM, 100, 50);

    CHECK_EQUAL(snapshot_rule(&snap, EEVDF, true), RULE_INELIGIBLE);
    CHECK_EQUAL(compare_entities(&snap).lag, -50);
    CHECK_EQUAL(snapshot_rule(&snap, WHY_READS_PICK_STATE, true), RULE_MORE_VRUNTIME);
    CHECK_EQUAL(snapshot_rule(&snap, WHY_IS_EEVDF, true), UNRESOLVED_NO_FIELDS);
    CHECK_EQUAL(rule_evidence(RULE_INELIGIBLE, &snap), EVIDENCE_RECONSTRUCTED);
    snap.flags |= SNAP_KERNEL_SAID_ELIGIBLE;
    CHECK_EQUAL(snapshot_rule(&snap, EEVDF, true), RULE_LATER_DEADLINE);
    CHECK_EQUAL(rule_evidence(RULE_LATER_DEADLINE, &snap), EVIDENCE_DIRECT);

    snap = made_pick_state(VICTIM, 1, 50);
    CHECK_EQUAL(compare_entities(&snap).lag, -1);
    snap = made_pick_state(VICTIM, 0, 50);
    CHECK_EQUAL(snapshot_rule(&snap, EEVDF, false), RULE_LATER_DEADLINE);
    snap = made_pick_state(VICTIM, -100, 50);
    CHECK_EQUAL(snapshot_rule(&snap, EEVDF, false), UNRESOLVED_NOT_PREEMPTED);
    snap = made_pick_state(VICTIM, 0, -50);
    CHECK_EQUAL(snapshot_rule(&snap, EEVDF, true), UNRESOLVED_PASSED_OVER);
    snap.flags |= SNAP_CURR_PROTECTED;
    CHECK_EQUAL(snapshot_rule(&snap, EEVDF, false), RULE_PROTECTED_SLICE);
    CHECK_EQUAL(snapshot_rule(&(struct why_snapshot){.depth = 8}, EEVDF, true),
                UNRESOLVED_TOO_DEEP);
}

/* Each cause in turn lies over all those that it outranks. */
TEST(overlaps_go_to_the_highest_cause)
{
    union why_record moved = made_record(WHY_MIGRATION, 100, 1, HOG);
    union why_record woken = made_record(WHY_WAKEUP, 100, 1, VICTIM);
    union why_record record = made_record(WHY_TICK, 110, 0, HOG);

    start(EEVDF);
    woken.boundary.host_tid = HOG;
    made_send(&stream, woken);
    moved.boundary.host_tid = VICTIM;
    moved.boundary.since_ns = 100;
    made_send(&stream, moved);
    interrupt(0, 100, 110, WHY_DEVICE);
    record.boundary.task.prio = 50;
    send_with(record, made_throttle(VICTIM, 10, 0));

    struct why_snapshot released = ineligible(VICTIM);
    released.throttled_total_ns = 11;
    interrupt(0, 110, 131, WHY_DEVICE);
    record = switch_record(131, HOG, OTHER_HOG, 0);
    record.boundary.task.prio = 50;
    send_with(record, released);
    interrupt(0, 131, 161, WHY_SOFTIRQ);
    record = switch_record(201, OTHER_HOG, HOG, 0);
    record.boundary.task.prio = 50;
    send_with(record, released);
    send_with(switch_record(251, HOG, OTHER_HOG, 0), made_pick_state(VICTIM, -1, 9));
    made_send(&stream, switch_record(311, OTHER_HOG, HOG, 0));
    made_send(&stream, switch_record(381, HOG, 0, 0));
    made_send(&stream, switch_record(461, 0, VICTIM, 100));

    const uint64_t expected_ns[CAUSE_COUNT] = {11, 20, 30, 40, 50, 60, 70, 80};
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        CHECK_EQUAL(last.causes_ns[cause], expected_ns[cause]);
    CHECK_EQUAL(ran_ns(HOG), 50 + 70);
    CHECK_EQUAL(last.proofs[CAUSE_MIGRATION].from_cpu, 1);
    CHECK_EQUAL(last.proofs[CAUSE_FAIR].phase.rule, UNRESOLVED_NOT_READ);
    CHECK_EQUAL(last.levels[0].lost_ns, 50 + 60);
}

TEST(a_cause_is_put_down_to_who_ran_for_it_and_not_to_who_ran_longest)
{
    union why_record record = switch_record(160, OTHER_HOG, HOG, 0);

    start(EEVDF);
    wake(100, OTHER_HOG, ineligible(VICTIM));
    record.boundary.task.prio = 50;
    send_with(record, ineligible(VICTIM));
    made_send(&stream, switch_record(210, HOG, 0, 0));
    made_send(&stream, switch_record(211, 0, HOG, 0));
    made_send(&stream, switch_record(261, HOG, VICTIM, 100));
    CHECK_EQUAL(main_cause(last.causes_ns), CAUSE_REALTIME);
    CHECK_EQUAL(last.runners.items[0].who.task.host_tid, HOG);
    CHECK_EQUAL(runners_behind(&last.runners, CAUSE_REALTIME)->task.host_tid, OTHER_HOG);
    CHECK(!runners_behind(&last.runners, CAUSE_IDLE_WAKE));
}

TEST(a_throttle_is_dated_by_the_kernels_clock_and_accuses_nobody)
{
    struct why_snapshot released = ineligible(VICTIM);

    start(EEVDF);
    wake(100, HOG, ineligible(VICTIM));
    send_with(made_record(WHY_TICK, 500, 0, HOG), made_throttle(VICTIM, 300, 0));
    released.throttled_total_ns = 650;
    send_with(switch_record(1000, HOG, VICTIM, 100), released);
    CHECK_EQUAL(last.causes_ns[CAUSE_THROTTLED], 650);
    CHECK_EQUAL(last.timeline[1].start_ns, 200);
    CHECK_EQUAL(ran_ns(HOG), 250);
}

TEST(the_interrupt_that_wakes_an_idle_cpu_is_part_of_waking_it)
{
    start(EEVDF);
    wake(100, 0, (struct why_snapshot){.host_tid = VICTIM});
    interrupt(0, 0, 110, WHY_TIMER);
    interrupt(0, 110, 150, WHY_TIMER);
    made_send(&stream, switch_record(155, 0, VICTIM, 100));
    CHECK_EQUAL(last.causes_ns[CAUSE_IDLE_WAKE], 15);
    CHECK_EQUAL(last.causes_ns[CAUSE_IRQ], 40);
}

TEST(the_proof_names_the_handler_that_took_most_and_not_the_one_that_took_longest_once)
{
    start(EEVDF);
    wake(100, HOG, ineligible(VICTIM));
    interrupt(0, 110, 130, WHY_DEVICE);
    interrupt(0, 140, 170, WHY_DEVICE);
    interrupt(0, 180, 220, WHY_SOFTIRQ);
    made_send(&stream, switch_record(230, HOG, VICTIM, 100));
    CHECK_EQUAL(last.proofs[CAUSE_IRQ].phase.ran.interrupt.kind, WHY_DEVICE);
    CHECK_EQUAL(last.proofs[CAUSE_IRQ].phase.start_ns, 140);
}

TEST(the_proof_names_the_real_time_task_that_took_most)
{
    union why_record switches[] = {switch_record(130, HOG, OTHER_HOG, 0),
                                   switch_record(170, OTHER_HOG, HOG, 0),
                                   switch_record(190, HOG, VICTIM, 100)};

    start(EEVDF);
    wake(100, HOG, ineligible(VICTIM));
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        switches[i].boundary.task.prio = 50;
        made_send(&stream, switches[i]);
    }
    CHECK_EQUAL(last.causes_ns[CAUSE_REALTIME], 90);
    CHECK_EQUAL(last.proofs[CAUSE_REALTIME].phase.ran.task.host_tid, HOG);
}

TEST(a_snapshot_of_one_thread_serves_the_rest_of_its_group)
{
    struct why_snapshot sibling = made_pick_state(SIBLING, 300, 0);

    sibling.group = VICTIM;
    sibling.flags |= SNAP_KERNEL_SAID_INELIGIBLE;
    start(EEVDF);
    wake(100, HOG, made_pick_state(VICTIM, 100, 50));
    wake(110, HOG, sibling);
    send_with(switch_record(200, HOG, OTHER_HOG, 0), sibling);
    made_send(&stream, switch_record(500, OTHER_HOG, VICTIM, 100));
    CHECK_EQUAL(last.causes_ns[CAUSE_INELIGIBLE], 100);
    CHECK_EQUAL(last.causes_ns[CAUSE_DEADLINE], 300);
    CHECK(!has_kernel_eligibility(&last.proofs[CAUSE_DEADLINE].snap));
}

TEST(a_thread_that_left_unseen_is_not_said_to_wait_on)
{
    start(EEVDF);
    wake(100, HOG, ineligible(VICTIM));
    wake(110, HOG, ineligible(SIBLING));
    send_with(made_record(WHY_TICK, 200, 0, HOG),
              (struct why_snapshot){VICTIM, .flags = SNAP_GONE});
    made_send(&stream, made_record(WHY_TICK, 300, 1, SIBLING));
    why_reducer_finish(reducer, 9000);
    CHECK(!episode_count && health()->lost_episodes == 2);
}

TEST(repeated_wakeups_coalesce)
{
    union why_record again = made_record(WHY_WAKEUP, 150, 0, VICTIM);

    start(EEVDF);
    wake(100, HOG, ineligible(VICTIM));
    again.boundary.flags = WHY_ALREADY_WAITING;
    made_send(&stream, again);
    made_send(&stream, switch_record(200, HOG, VICTIM, 100));
    CHECK(episode_count == 1 && waited_ns == 100 && last.repeated_wakeups == 1);
}

TEST(a_long_timeline_is_joined_and_covers_the_whole_wait)
{
    uint64_t now_ns = 100;

    start(EEVDF);
    wake(now_ns, HOG, ineligible(VICTIM));
    for (int i = 0; i < 30000; i++)
        made_send(&stream, switch_record(now_ns += 10, HOG + i % 2, HOG + !(i % 2), 0));
    made_send(&stream, switch_record(now_ns, HOG, VICTIM, 100));
    CHECK(last.joined_count && last.phase_count <= TIMELINE_MAX);
    CHECK_EQUAL(last.timeline[last.phase_count - 1].end_ns, now_ns);
    CHECK(ran_ns(HOG) == 150000 && ran_ns(OTHER_HOG) == 150000);
}

TEST(the_proof_is_from_the_level_that_cost_most_and_not_from_the_longest_phase)
{
    struct why_snapshot own = ineligible(VICTIM), above = own;
    uint64_t now_ns = 100;

    own.depth = above.depth = 2;
    above.level = 1;
    start(EEVDF);
    wake(now_ns, HOG, own);
    now_ns += 500;
    for (int i = 0; i < 20; i++, now_ns += 100)
        send_with(switch_record(now_ns, HOG + i % 2, HOG + !(i % 2), 0), above);
    made_send(&stream, switch_record(now_ns, HOG, VICTIM, 100));
    CHECK(last.levels[0].lost_ns == 500 && last.levels[1].lost_ns == 2000);
    CHECK_EQUAL(last.proofs[CAUSE_INELIGIBLE].snap.level, 1);
}

TEST(each_lost_boundary_is_counted_and_explains_nothing)
{
    for (int lost = 0; lost < 3; lost++) {
        start(EEVDF);
        stream.lose_next = lost == 0;
        wake(100, HOG, ineligible(VICTIM));
        stream.lose_next = lost == 1;
        made_send(&stream, switch_record(200, HOG, OTHER_HOG, 0));
        stream.lose_next = lost == 2;
        made_send(&stream, switch_record(300, OTHER_HOG, VICTIM, 100));
        made_send(&stream, made_record(WHY_STOP, 9000, 0, 0));
        why_reducer_finish(reducer, 9000);
        CHECK_EQUAL(health()->lost_records, 1);
        CHECK_EQUAL(health()->lost_episodes, lost == 2);
        CHECK_EQUAL(tainted_count, lost < 2);
        CHECK_EQUAL(waited_ns, lost < 2 ? 200 : 0);
    }
}

TEST(a_switch_without_a_tracepoint_is_dated_and_not_charged_to_the_next_task)
{
    union why_record record = made_record(WHY_TICK, 500, 0, HOG);

    start(EEVDF);
    wake(100, OTHER_HOG, ineligible(VICTIM));
    record.boundary.running_ns = 30;
    made_send(&stream, record);
    record = switch_record(900, VICTIM, HOG, 0);
    record.boundary.running_ns = 300;
    made_send(&stream, record);
    CHECK(!last.tainted && last.run_ns == 600 && health()->silent_switches == 2);
    CHECK_EQUAL(last.timeline[0].ran.kind, EXEC_UNKNOWN);
    CHECK_EQUAL(ran_ns(HOG), 130);
}

TEST(a_thread_that_never_runs_is_still_reported)
{
    start(EEVDF);
    send_with(made_record(WHY_FOUND, 100, 0, VICTIM), ineligible(VICTIM));
    made_send(&stream, made_record(WHY_TICK, 500, 0, HOG));
    why_reducer_finish(reducer, 600);
    CHECK(last.unfinished && last.beginning == BEGAN_EARLIER && ran_ns(HOG) == 500);
}

TEST(a_wait_that_ended_as_the_hooks_were_attached_is_not_left_out)
{
    union why_record record = switch_record(1, HOG, VICTIM, 0);

    start(EEVDF);
    record.boundary.flags = WHY_NEXT_WAITED_UNSEEN;
    made_send(&stream, record);
    CHECK(!episode_count && !health()->earlier_episodes);
}

TEST(time_that_runs_backwards_is_dropped)
{
    start(EEVDF);
    wake(100, HOG, ineligible(VICTIM));
    made_send(&stream, switch_record(50, HOG, VICTIM, 100));
    CHECK(!episode_count && health()->malformed_records == 1);
}

TEST(random_schedules_conserve_every_nanosecond)
{
    for (uint64_t seed = 1; seed <= 60; seed++) {
        uint64_t end_ns;

        start(seed % 2 ? EEVDF : WHY_READS_PICK_STATE);
        uint64_t true_ns = made_simulate(&stream, seed, 3000, 0, &end_ns);
        why_reducer_finish(reducer, end_ns);
        CHECK(episode_count > 50);
        CHECK_EQUAL(waited_ns, true_ns);
        CHECK_EQUAL(tainted_count + health()->failed_sums + health()->silent_switches, 0);
    }
}

TEST(random_losses_invent_no_waiting)
{
    for (uint64_t seed = 1; seed <= 60; seed++) {
        uint64_t end_ns;

        start(EEVDF);
        uint64_t true_ns = made_simulate(&stream, seed, 3000, 5 + (unsigned)seed, &end_ns);
        why_reducer_finish(reducer, end_ns);
        CHECK(tainted_count && health()->lost_records);
        CHECK(waited_ns <= true_ns);
        CHECK_EQUAL(health()->failed_sums, 0);
    }
}
