/* Chooses the changes that would end a victim's loss, and sizes them. Pure. */
#pragma once

#include "model/findings.h"
#include "model/what_if.h"

#define MOST_REMEDIES 3

enum change_kind {
    CHANGE_NONE,
    /* These set a cgroup's files. */
    CHANGE_LIMIT,
    CHANGE_BURST,
    CHANGE_PERIOD,
    CHANGE_WEIGHT,
    CHANGE_IDLE,
    CHANGE_CULPRITS_LIMIT,
    /* These do not. */
    CHANGE_THREADS,
    CHANGE_AFFINITY,
    CHANGE_MOVE,
    CHANGE_MORE_CPUS,
};

struct change {
    enum change_kind kind;
    const struct identity *identity; /* borrowed from the interval, as the others here */
    size_t level;                    /* the cgroup is that one on its path */
    struct cpu_settings to;
    double new_limit_cpus;        /* of a weight that goes with a higher limit */
    unsigned count, old_count;    /* of threads, or of CPUs */
    const struct identity *payer; /* who gets less CPU for it, if anyone does */
    bool exceeds_node;            /* so the pod cannot be resized where it is */
};

struct remedy {
    const struct identity *victim;
    struct change changes[2]; /* it takes both, unless the second is CHANGE_NONE */
    double lost_share;        /* now */
    struct prediction after;
    bool may_need_less;  /* it was seldom idle, so the limit is sized for all that it could use */
    uint64_t longest_ns; /* if it is for the longest waits alone: their length */
};

struct remedies {
    struct remedy items[MOST_REMEDIES]; /* best first */
    size_t count;
};

/* None where no setting is known to help. Of a roll-up, they are for its worst member. */
void remedies_find(struct remedies *remedies, const struct findings *findings,
                   const struct finding *cause);
