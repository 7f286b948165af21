#include "why/rule.h"

static const struct {
    const char *key, *label;
} causes[CAUSE_COUNT] = {
    [CAUSE_THROTTLED] = {"throttled", "throttled"},
    [CAUSE_MIGRATION] = {"migration", "after a migration"},
    [CAUSE_IRQ] = {"irq", "interrupts"},
    [CAUSE_REALTIME] = {"realtime", "real-time task"},
    [CAUSE_INELIGIBLE] = {"eevdf_ineligible", "not eligible"},
    [CAUSE_DEADLINE] = {"eevdf_deadline", "later deadline"},
    [CAUSE_FAIR] = {"fair", "fair or unknown"},
    [CAUSE_IDLE_WAKE] = {"idle_wake", "waking the CPU"},
};

static const struct {
    const char *key;
    enum cause cause;
} rules[RULE_COUNT] = {
    [RULE_QUOTA] = {"quota", CAUSE_THROTTLED},
    [RULE_CLASS_BUDGET] = {"class_budget", CAUSE_THROTTLED},
    [RULE_MIGRATED] = {"migrated", CAUSE_MIGRATION},
    [RULE_INTERRUPT] = {"interrupt", CAUSE_IRQ},
    [RULE_HIGHER_CLASS] = {"higher_class", CAUSE_REALTIME},
    [RULE_INELIGIBLE] = {"ineligible", CAUSE_INELIGIBLE},
    [RULE_LATER_DEADLINE] = {"later_deadline", CAUSE_DEADLINE},
    [RULE_PROTECTED_SLICE] = {"protected_slice", CAUSE_FAIR},
    [RULE_MORE_VRUNTIME] = {"more_vruntime", CAUSE_FAIR},
    [RULE_IDLE_EXIT] = {"idle_exit", CAUSE_IDLE_WAKE},
    [UNRESOLVED_NOT_PREEMPTED] = {"not_preempted", CAUSE_FAIR},
    [UNRESOLVED_PASSED_OVER] = {"passed_over", CAUSE_FAIR},
    [UNRESOLVED_NOT_READ] = {"not_read", CAUSE_FAIR},
    [UNRESOLVED_TOO_DEEP] = {"too_deep", CAUSE_FAIR},
    [UNRESOLVED_NO_FIELDS] = {"no_fields", CAUSE_FAIR},
    [UNRESOLVED_OTHER_CLASS] = {"other_class", CAUSE_FAIR},
    [UNRESOLVED_NO_OCCUPANT] = {"no_occupant", CAUSE_FAIR},
};

const char *cause_key(enum cause cause)
{
    return causes[cause].key;
}

const char *cause_label(enum cause cause)
{
    return causes[cause].label;
}

const char *rule_key(enum sched_rule rule)
{
    return rules[rule].key;
}

enum cause rule_cause(enum sched_rule rule)
{
    return rules[rule].cause;
}

const char *evidence_key(enum evidence evidence)
{
    static const char *const keys[] = {
        [EVIDENCE_UNRESOLVED] = "unresolved",
        [EVIDENCE_OBSERVED] = "observed",
        [EVIDENCE_RECONSTRUCTED] = "reconstructed",
        [EVIDENCE_DIRECT] = "direct",
    };

    return keys[evidence];
}

/* Real sums stay far below this, and the products of smaller ones cannot overflow. */
#define WEIGHT_MASK (UINT64_MAX >> 8)

static uint64_t summed_weight(const struct why_pick_state *pick, uint64_t weight)
{
    unsigned shift = pick->weight_shift % 64;

    return !shift || weight >> shift >= 2 ? weight >> shift & WEIGHT_MASK : 2;
}

/* cfs_rq->curr is not in the queue's sums, so this adds it back, as avg_vruntime() does. */
struct entity_comparison compare_entities(const struct why_snapshot *snap)
{
    const struct why_pick_state *pick = &snap->pick;
    bool curr_on_rq = snap->flags & SNAP_CURR_ON_RQ;
    int64_t se = (int64_t)(pick->se.vruntime - pick->zero_vruntime);
    int64_t curr = (int64_t)(pick->curr.vruntime - pick->zero_vruntime);
    __int128_t sum = pick->sum, weight = pick->sum_weight & WEIGHT_MASK;

    if (curr_on_rq) {
        sum += (__int128_t)curr * summed_weight(pick, pick->curr.weight);
        weight += summed_weight(pick, pick->curr.weight);
    }
    /* Rounded down, so that the sign of the lag always agrees with the exact test. */
    __int128_t offset = weight ? (sum < 0 ? sum - (weight - 1) : sum) / weight : 0;
    uint64_t average = pick->zero_vruntime + (uint64_t)offset;

    return (struct entity_comparison){
        .average = average,
        .lag = (int64_t)(average - pick->se.vruntime),
        .eligible = sum >= se * weight,
        .curr_eligible = curr_on_rq && sum >= curr * weight,
        .deadline_gap = (int64_t)(pick->se.deadline - pick->curr.deadline),
        .vruntime_gap = (int64_t)(pick->se.vruntime - pick->curr.vruntime),
    };
}

enum sched_rule snapshot_rule(const struct why_snapshot *snap, unsigned abilities, bool just_picked)
{
    enum sched_rule unexplained = just_picked ? UNRESOLVED_PASSED_OVER : UNRESOLVED_NOT_PREEMPTED;

    if (snap->flags & SNAP_NOT_FAIR)
        return UNRESOLVED_OTHER_CLASS;
    if (!(abilities & WHY_READS_PICK_STATE))
        return UNRESOLVED_NO_FIELDS;
    if (!has_pick_state(snap))
        return snap->depth >= WHY_LEVELS ? UNRESOLVED_TOO_DEEP : UNRESOLVED_NOT_READ;

    struct entity_comparison cmp = compare_entities(snap);
    if (!(abilities & WHY_IS_EEVDF))
        return cmp.vruntime_gap >= 0 ? RULE_MORE_VRUNTIME : unexplained;
    if (has_kernel_eligibility(snap) ? snap->flags & SNAP_KERNEL_SAID_INELIGIBLE : !cmp.eligible)
        return RULE_INELIGIBLE;
    if (cmp.deadline_gap > 0 && (just_picked || cmp.curr_eligible))
        return RULE_LATER_DEADLINE;
    if (!just_picked && cmp.curr_eligible && snap->flags & SNAP_CURR_PROTECTED)
        return RULE_PROTECTED_SLICE;
    return unexplained;
}

enum evidence rule_evidence(enum sched_rule rule, const struct why_snapshot *snap)
{
    switch (rule) {
    case RULE_INELIGIBLE:
    case RULE_LATER_DEADLINE:
        return has_kernel_eligibility(snap) ? EVIDENCE_DIRECT : EVIDENCE_RECONSTRUCTED;
    case RULE_PROTECTED_SLICE:
    case RULE_MORE_VRUNTIME:
        return EVIDENCE_RECONSTRUCTED;
    default:
        return rule >= UNRESOLVED_NOT_PREEMPTED ? EVIDENCE_UNRESOLVED : EVIDENCE_OBSERVED;
    }
}
