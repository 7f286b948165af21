#include "why/waiter.h"

#include "base/units.h"

#define LOOK_THROTTLED (LOOK_QUOTA | LOOK_CLASS_BUDGET)

/* Between two looks it was throttled before `until_ns`, and again from `from_ns`. */
struct throttling {
    uint64_t until_ns, from_ns;
    bool lasts_while_idle;
};

static uint64_t throttle_start_ns(const struct why_look *look, uint64_t seen_ns)
{
    return look->flags & LOOK_QUOTA ? seen_ns - min_u64(look->limit.throttled_for_ns, seen_ns)
                                    : seen_ns;
}

/*
 * Neither end of a throttle has a hook. The kernel notes the start, and adds the length to a total
 * at the end. Where that says nothing, it lasts until a look shows otherwise: it accuses nobody.
 */
static struct throttling find_throttling(const struct sighting *before,
                                         const struct why_look *after, uint64_t after_ns)
{
    bool was_throttled = before->look.flags & LOOK_THROTTLED;
    struct throttling found = {.until_ns = was_throttled ? UINT64_MAX : 0, .from_ns = UINT64_MAX};

    if (!after)
        return found;
    if (after->flags & LOOK_QUOTA)
        found.from_ns = throttle_start_ns(after, after_ns);
    if (before->look.host_tid && before->look.group == after->group &&
        !((before->look.flags | after->flags) & LOOK_NOT_FAIR) &&
        after->throttled_total_ns > before->look.throttled_total_ns) {
        found.until_ns =
            throttle_start_ns(&before->look, before->time_ns) +
            min_u64(after->throttled_total_ns - before->look.throttled_total_ns, after_ns);
        /* Some kernels time it on a slow clock, but all wake an idle CPU the moment it ends. */
        found.lasts_while_idle = was_throttled;
    }
    return found;
}

/* The interrupt that woke the first waiter, or that calls the CPU, is how an idle one wakes. */
static bool is_part_of_waking(const struct why_piece *piece)
{
    return piece->interrupt.kind == WHY_CROSS_CALL ||
           (!piece->start_ns && piece->interrupt.kind != WHY_SOFTIRQ);
}

static enum rule unthrottled_rule(const struct waiter *waiter, const struct stint *stint,
                                  const struct why_piece *piece)
{
    enum occupant_kind kind = stint->occupant.kind;

    if (waiter->migrated && waiter->switches_at_arrival == stint->switches_before)
        return RULE_MIGRATED;
    if (piece && !(kind == OCCUPANT_IDLE && is_part_of_waking(piece)))
        return RULE_INTERRUPT;
    if (kind != OCCUPANT_TASK)
        return kind == OCCUPANT_IDLE ? RULE_IDLE_EXIT : UNRESOLVED_NO_OCCUPANT;

    if (runs_as_realtime(&stint->occupant.task))
        return stint->occupant.task.prio <= waiter->episode.thread.prio ? RULE_HIGHER_CLASS
                                                                        : UNRESOLVED_OTHER_CLASS;
    if (!waiter->decision.look.host_tid || waiter->decision.switches != stint->switches_before)
        return UNRESOLVED_NOT_READ;
    return waiter->decision_rule;
}

/* These also shorten the phase to where their answer changes. */
static const struct stint *stint_during(struct waiter *waiter, const struct history *history,
                                        struct phase *phase)
{
    while (waiter->next_stint < history->stint_count &&
           history->stints[waiter->next_stint].end_ns <= phase->start_ns)
        waiter->next_stint++;
    if (waiter->next_stint == history->stint_count)
        return NULL;
    phase->end_ns = min_u64(phase->end_ns, history->stints[waiter->next_stint].end_ns);
    return &history->stints[waiter->next_stint];
}

static const struct why_piece *piece_during(struct waiter *waiter, const struct history *history,
                                            struct phase *phase)
{
    while (waiter->next_piece < history->piece_count &&
           history->pieces[waiter->next_piece].end_ns <= phase->start_ns)
        waiter->next_piece++;
    if (waiter->next_piece == history->piece_count)
        return NULL;

    const struct why_piece *piece = &history->pieces[waiter->next_piece];
    bool has_begun = piece->start_ns <= phase->start_ns;
    phase->end_ns = min_u64(phase->end_ns, has_begun ? piece->end_ns : piece->start_ns);
    return has_begun ? piece : NULL;
}

static const struct why_look *throttle_during(const struct waiter *waiter,
                                              const struct throttling *throttling,
                                              const struct stint *stint,
                                              const struct why_look *closing, struct phase *phase)
{
    if (phase->start_ns >= throttling->from_ns)
        return closing;
    phase->end_ns = min_u64(phase->end_ns, throttling->from_ns);
    if (throttling->lasts_while_idle && stint->occupant.kind == OCCUPANT_IDLE)
        return &waiter->latest.look;
    if (phase->start_ns >= throttling->until_ns)
        return NULL;
    phase->end_ns = min_u64(phase->end_ns, throttling->until_ns);
    return &waiter->latest.look;
}

void waiter_settle(struct waiter *waiter, const struct history *history, uint64_t until_ns,
                   const struct why_look *closing, const struct phase_listener *listener)
{
    const struct throttling throttling = find_throttling(&waiter->latest, closing, until_ns);
    const struct stint unrecorded = {.switches_before = history->switches};

    while (waiter->settled_ns < until_ns) {
        struct phase phase = {waiter->settled_ns, until_ns, .cpu = waiter->episode.cpu};
        const struct stint *stint = stint_during(waiter, history, &phase) ?: &unrecorded;
        const struct why_piece *piece = piece_during(waiter, history, &phase);
        const struct why_look *look = throttle_during(waiter, &throttling, stint, closing, &phase);

        if (look) {
            phase.rule = look->flags & LOOK_CLASS_BUDGET ? RULE_CLASS_BUDGET : RULE_QUOTA;
            look = look->flags & LOOK_THROTTLED ? look : NULL;
        } else {
            phase.rule = unthrottled_rule(waiter, stint, piece);
            if (phase.rule == waiter->decision_rule && phase.rule != UNRESOLVED_NOT_READ)
                look = &waiter->decision.look;
        }
        phase.ran = stint->occupant;
        if (piece && (phase.rule == RULE_INTERRUPT || phase.rule == RULE_MIGRATED))
            phase.ran = (struct occupant){OCCUPANT_INTERRUPT, .interrupt = piece->interrupt};

        if (!waiter->episode.tainted)
            episode_add(&waiter->episode, &phase, look, waiter->from_cpu);
        if (listener->hear)
            listener->hear(listener->context, &waiter->episode, &phase, look);
        waiter->settled_ns = phase.end_ns;
    }
}

void waiter_arrive(struct waiter *waiter, const struct history *history, uint32_t cpu)
{
    waiter->episode.cpu = cpu;
    waiter->next_stint = history->stint_count;
    waiter->next_piece = history->piece_count;
    waiter->switches_at_arrival = history->switches;
    waiter->latest = waiter->decision = (struct sighting){0};
    waiter->decision_rule = UNRESOLVED_NOT_READ;
}

/* While the winner uses up the slice that it won, nothing new is decided. */
static bool is_within_won_slice(const struct waiter *waiter, const struct sighting *now,
                                unsigned abilities)
{
    const struct why_look *earlier = &waiter->decision.look;

    return rule_evidence(waiter->decision_rule, earlier) != EVIDENCE_UNRESOLVED &&
           waiter->decision.switches == now->switches && look_has_contest(&now->look) &&
           earlier->level == now->look.level && earlier->group == now->look.group &&
           (!(abilities & WHY_IS_EEVDF) ||
            earlier->contest.rival.deadline == now->look.contest.rival.deadline);
}

static void count_decision(struct episode *episode, const struct why_look *look, enum rule rule)
{
    if (!look_has_contest(look) || look->level >= WHY_LEVELS)
        return;
    struct level *level = &episode->levels[look->level];
    level->ineligible += rule == RULE_INELIGIBLE;
    level->later_deadline += rule == RULE_LATER_DEADLINE;
    level->other += rule_cause(rule) == CAUSE_FAIR;
}

void waiter_see(struct waiter *waiter, const struct history *history, const struct why_look *look,
                unsigned abilities, bool just_picked)
{
    enum rule rule = look_rule(look, abilities, just_picked);

    waiter->latest = (struct sighting){*look, waiter->settled_ns, history->switches};
    waiter->episode.group = look->group;
    waiter->episode.depth = look->depth;
    if (is_within_won_slice(waiter, &waiter->latest, abilities))
        return;
    waiter->decision = waiter->latest;
    waiter->decision_rule = rule;
    if (just_picked || rule_evidence(rule, look) != EVIDENCE_UNRESOLVED)
        count_decision(&waiter->episode, look, rule);
}

/*
 * Threads of one group share every queue, and a thread's own entity stands still while it waits.
 * Only a throttle moves it, on kernels that take the thread off its queue: weight 0 marks that.
 */
bool waiter_borrow_look(const struct waiter *waiter, const struct why_look *other,
                        struct why_look *look)
{
    const struct why_look *earlier = &waiter->latest.look;

    if (!earlier->host_tid || !other->host_tid || earlier->group != other->group ||
        (earlier->flags | other->flags) & (LOOK_NOT_FAIR | LOOK_GONE))
        return false;
    *look = *other;
    look->host_tid = earlier->host_tid;
    look->own = earlier->own;
    if (earlier->flags & LOOK_QUOTA || earlier->throttled_total_ns != other->throttled_total_ns)
        look->own.weight = 0;
    if (!look_has_contest(look) || look->level)
        return true;
    look->contest.mine = look->own;
    look->flags &= ~(LOOK_KERNEL_SAID_ELIGIBLE | LOOK_KERNEL_SAID_INELIGIBLE);
    if (!look->own.weight)
        look->flags &= ~LOOK_FOUND;
    return true;
}
