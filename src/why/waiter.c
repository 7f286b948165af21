#include "why/waiter.h"

#include "base/units.h"

#define SNAP_THROTTLED (SNAP_QUOTA | SNAP_CLASS_BUDGET)

/* Between two snapshots the thread was throttled before `until_ns`, and again from `from_ns`. */
struct throttling {
    uint64_t until_ns, from_ns;
    bool lasts_while_idle;
};

static uint64_t throttle_start_ns(const struct why_snapshot *snap, uint64_t seen_ns)
{
    return snap->flags & SNAP_QUOTA ? seen_ns - min_u64(snap->limit.throttled_for_ns, seen_ns)
                                    : seen_ns;
}

/*
 * Neither end of a throttle has a tracepoint. The cfs_rq's throttle clock gives the start, and its
 * total grows by the length at the end. Without those, the throttle is taken to last until a
 * snapshot shows otherwise, so that no neighbour is accused.
 */
static struct throttling find_throttling(const struct timed_snapshot *before,
                                         const struct why_snapshot *after, uint64_t after_ns)
{
    bool was_throttled = before->snap.flags & SNAP_THROTTLED;
    struct throttling found = {.until_ns = was_throttled ? UINT64_MAX : 0, .from_ns = UINT64_MAX};

    if (!after)
        return found;
    if (after->flags & SNAP_QUOTA)
        found.from_ns = throttle_start_ns(after, after_ns);
    if (before->snap.host_tid && before->snap.group == after->group &&
        !((before->snap.flags | after->flags) & SNAP_NOT_FAIR) &&
        after->throttled_total_ns > before->snap.throttled_total_ns) {
        found.until_ns =
            throttle_start_ns(&before->snap, before->time_ns) +
            min_u64(after->throttled_total_ns - before->snap.throttled_total_ns, after_ns);
        /* The total can be short on some kernels, but an unthrottle wakes an idle CPU at once. */
        found.lasts_while_idle = was_throttled;
    }
    return found;
}

/* An idle CPU is woken by an IPI, or by the interrupt that woke its first waiter. */
static bool is_part_of_waking(const struct why_irq_span *irq)
{
    return irq->interrupt.kind == WHY_CROSS_CALL ||
           (!irq->start_ns && irq->interrupt.kind != WHY_SOFTIRQ);
}

static enum sched_rule unthrottled_rule(const struct waiter *waiter, const struct run_span *span,
                                        const struct why_irq_span *irq)
{
    enum exec_kind kind = span->exec.kind;

    if (waiter->migrated && waiter->switches_at_arrival == span->switches_before)
        return RULE_MIGRATED;
    if (irq && !(kind == EXEC_IDLE && is_part_of_waking(irq)))
        return RULE_INTERRUPT;
    if (kind != EXEC_TASK)
        return kind == EXEC_IDLE ? RULE_IDLE_EXIT : UNRESOLVED_NO_OCCUPANT;

    if (runs_as_realtime(&span->exec.task))
        return span->exec.task.prio <= waiter->episode.thread.prio ? RULE_HIGHER_CLASS
                                                                   : UNRESOLVED_OTHER_CLASS;
    if (!waiter->decision.snap.host_tid || waiter->decision.switches != span->switches_before)
        return UNRESOLVED_NOT_READ;
    return waiter->decision_rule;
}

/* The three *_during() functions also end the phase where their result would change. */
static const struct run_span *span_during(struct waiter *waiter, const struct run_log *log,
                                          struct phase *phase)
{
    while (waiter->next_span < log->span_count &&
           log->spans[waiter->next_span].end_ns <= phase->start_ns)
        waiter->next_span++;
    if (waiter->next_span == log->span_count)
        return NULL;
    phase->end_ns = min_u64(phase->end_ns, log->spans[waiter->next_span].end_ns);
    return &log->spans[waiter->next_span];
}

static const struct why_irq_span *irq_during(struct waiter *waiter, const struct run_log *log,
                                             struct phase *phase)
{
    while (waiter->next_irq < log->irq_count &&
           log->irqs[waiter->next_irq].end_ns <= phase->start_ns)
        waiter->next_irq++;
    if (waiter->next_irq == log->irq_count)
        return NULL;

    const struct why_irq_span *irq = &log->irqs[waiter->next_irq];
    bool has_begun = irq->start_ns <= phase->start_ns;
    phase->end_ns = min_u64(phase->end_ns, has_begun ? irq->end_ns : irq->start_ns);
    return has_begun ? irq : NULL;
}

static const struct why_snapshot *throttle_during(const struct waiter *waiter,
                                                  const struct throttling *throttling,
                                                  const struct run_span *span,
                                                  const struct why_snapshot *closing,
                                                  struct phase *phase)
{
    if (phase->start_ns >= throttling->from_ns)
        return closing;
    phase->end_ns = min_u64(phase->end_ns, throttling->from_ns);
    if (throttling->lasts_while_idle && span->exec.kind == EXEC_IDLE)
        return &waiter->latest.snap;
    if (phase->start_ns >= throttling->until_ns)
        return NULL;
    phase->end_ns = min_u64(phase->end_ns, throttling->until_ns);
    return &waiter->latest.snap;
}

void waiter_settle(struct waiter *waiter, const struct run_log *log, uint64_t until_ns,
                   const struct why_snapshot *closing)
{
    const struct throttling throttling = find_throttling(&waiter->latest, closing, until_ns);
    const struct run_span unrecorded = {.switches_before = log->switches};

    while (waiter->settled_ns < until_ns) {
        struct phase phase = {waiter->settled_ns, until_ns, .cpu = waiter->episode.cpu};
        const struct run_span *span = span_during(waiter, log, &phase) ?: &unrecorded;
        const struct why_irq_span *irq = irq_during(waiter, log, &phase);
        const struct why_snapshot *snap =
            throttle_during(waiter, &throttling, span, closing, &phase);

        if (snap) {
            phase.rule = snap->flags & SNAP_CLASS_BUDGET ? RULE_CLASS_BUDGET : RULE_QUOTA;
            snap = snap->flags & SNAP_THROTTLED ? snap : NULL;
        } else {
            phase.rule = unthrottled_rule(waiter, span, irq);
            if (phase.rule == waiter->decision_rule && phase.rule != UNRESOLVED_NOT_READ)
                snap = &waiter->decision.snap;
        }
        phase.ran = span->exec;
        if (irq && (phase.rule == RULE_INTERRUPT || phase.rule == RULE_MIGRATED))
            phase.ran = (struct exec_context){EXEC_INTERRUPT, .interrupt = irq->interrupt};

        if (!waiter->episode.tainted)
            episode_add(&waiter->episode, &phase, snap, waiter->from_cpu);
        waiter->settled_ns = phase.end_ns;
    }
}

void waiter_arrive(struct waiter *waiter, const struct run_log *log, uint32_t cpu)
{
    waiter->episode.cpu = cpu;
    waiter->next_span = log->span_count;
    waiter->next_irq = log->irq_count;
    waiter->switches_at_arrival = log->switches;
    waiter->latest = waiter->decision = (struct timed_snapshot){0};
    waiter->decision_rule = UNRESOLVED_NOT_READ;
}

/* Until the running entity's slice ends, there is no new pick to explain. */
static bool is_within_won_slice(const struct waiter *waiter, const struct timed_snapshot *now,
                                unsigned abilities)
{
    const struct why_snapshot *earlier = &waiter->decision.snap;

    return rule_evidence(waiter->decision_rule, earlier) != EVIDENCE_UNRESOLVED &&
           waiter->decision.switches == now->switches && has_pick_state(&now->snap) &&
           earlier->level == now->snap.level && earlier->group == now->snap.group &&
           (!(abilities & WHY_IS_EEVDF) ||
            earlier->pick.curr.deadline == now->snap.pick.curr.deadline);
}

static void count_decision(struct episode *episode, const struct why_snapshot *snap,
                           enum sched_rule rule)
{
    if (!has_pick_state(snap) || snap->level >= WHY_LEVELS)
        return;
    struct level_loss *level = &episode->levels[snap->level];
    level->ineligible += rule == RULE_INELIGIBLE;
    level->later_deadline += rule == RULE_LATER_DEADLINE;
    level->other += rule_cause(rule) == CAUSE_FAIR;
}

void waiter_take_snapshot(struct waiter *waiter, const struct run_log *log,
                          const struct why_snapshot *snap, unsigned abilities, bool just_picked)
{
    enum sched_rule rule = snapshot_rule(snap, abilities, just_picked);

    waiter->latest = (struct timed_snapshot){*snap, waiter->settled_ns, log->switches};
    waiter->episode.group = snap->group;
    waiter->episode.depth = snap->depth;
    if (is_within_won_slice(waiter, &waiter->latest, abilities))
        return;
    waiter->decision = waiter->latest;
    waiter->decision_rule = rule;
    if (just_picked || rule_evidence(rule, snap) != EVIDENCE_UNRESOLVED)
        count_decision(&waiter->episode, snap, rule);
}

/*
 * Threads of one group share every cfs_rq, and a waiting thread's own sched_entity does not change.
 * The exception is a throttle, on kernels that dequeue the thread: weight 0 marks it as unknown.
 */
bool waiter_infer_snapshot(const struct waiter *waiter, const struct why_snapshot *other,
                           struct why_snapshot *snap)
{
    const struct why_snapshot *earlier = &waiter->latest.snap;

    if (!earlier->host_tid || !other->host_tid || earlier->group != other->group ||
        (earlier->flags | other->flags) & (SNAP_NOT_FAIR | SNAP_GONE))
        return false;
    *snap = *other;
    snap->host_tid = earlier->host_tid;
    snap->own = earlier->own;
    if (earlier->flags & SNAP_QUOTA || earlier->throttled_total_ns != other->throttled_total_ns)
        snap->own.weight = 0;
    if (!has_pick_state(snap) || snap->level)
        return true;
    snap->pick.se = snap->own;
    snap->flags &= ~(SNAP_KERNEL_SAID_ELIGIBLE | SNAP_KERNEL_SAID_INELIGIBLE);
    if (!snap->own.weight)
        snap->flags &= ~SNAP_FOUND;
    return true;
}
