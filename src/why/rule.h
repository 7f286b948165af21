/* The causes of a wait, the scheduler's rules behind them, and which a snapshot proves. Pure. */
#pragma once

#include "why/event.h"

/* Where several apply at once, the first wins. */
enum cause {
    CAUSE_THROTTLED,
    CAUSE_MIGRATION,
    CAUSE_IRQ,
    CAUSE_REALTIME,
    CAUSE_INELIGIBLE,
    CAUSE_DEADLINE,
    CAUSE_FAIR,
    CAUSE_IDLE_WAKE,
    CAUSE_COUNT,
};

enum sched_rule {
    RULE_QUOTA,
    RULE_CLASS_BUDGET,
    RULE_MIGRATED,
    RULE_INTERRUPT,
    RULE_HIGHER_CLASS,
    RULE_INELIGIBLE,
    RULE_LATER_DEADLINE,
    RULE_PROTECTED_SLICE,
    RULE_MORE_VRUNTIME,
    RULE_IDLE_EXIT,
    /* The rest prove no decision, and say why not. */
    UNRESOLVED_NOT_PREEMPTED,
    UNRESOLVED_PASSED_OVER,
    UNRESOLVED_NOT_READ,
    UNRESOLVED_TOO_DEEP,
    UNRESOLVED_NO_FIELDS,
    UNRESOLVED_OTHER_CLASS,
    UNRESOLVED_NO_OCCUPANT,
    RULE_COUNT,
};

enum evidence {
    EVIDENCE_UNRESOLVED,
    EVIDENCE_OBSERVED,      /* an event or a flag, which needs no inference */
    EVIDENCE_RECONSTRUCTED, /* the kernel's comparison, repeated on its fields */
    EVIDENCE_DIRECT,        /* the result of the kernel's own function */
};

/* "eevdf_deadline", and "later deadline" for people. */
const char *cause_key(enum cause cause);
const char *cause_label(enum cause cause);
const char *rule_key(enum sched_rule rule);
const char *evidence_key(enum evidence evidence);
enum cause rule_cause(enum sched_rule rule);

/* A waiting entity against cfs_rq->curr, in virtual nanoseconds. Negative lag is ineligible. */
struct entity_comparison {
    uint64_t average;
    int64_t lag;
    bool eligible, curr_eligible;
    int64_t deadline_gap; /* se->deadline - curr->deadline */
    int64_t vruntime_gap; /* se->vruntime - curr->vruntime */
};

struct entity_comparison compare_entities(const struct why_snapshot *snap);

static inline bool has_pick_state(const struct why_snapshot *snap)
{
    return (snap->flags & (SNAP_FOUND | SNAP_QUOTA | SNAP_NOT_FAIR)) == SNAP_FOUND;
}

static inline bool has_kernel_eligibility(const struct why_snapshot *snap)
{
    return snap->flags & (SNAP_KERNEL_SAID_ELIGIBLE | SNAP_KERNEL_SAID_INELIGIBLE);
}

/* Why the fair class prefers the running task. `just_picked`: the snapshot is from a switch. */
enum sched_rule snapshot_rule(const struct why_snapshot *snap, unsigned abilities,
                              bool just_picked);
enum evidence rule_evidence(enum sched_rule rule, const struct why_snapshot *snap);
