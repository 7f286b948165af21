/* How each workload fared in one window beside another. Pure. */
#pragma once

#include "report/fleet.h"

/* Windows differ in length and in load, so everything is compared as a share of demand. */
struct change {
    const struct party_sum *now;
    const struct party_sum *before; /* NULL if it had no demand in the baseline */
    /* What it lost, less what it would have lost at the baseline's share. */
    int64_t excess_ns;
    bool notable;
    /* The culprit whose share moved furthest the same way, if that explains most of the change. */
    const struct party_sum *culprit;
    uint64_t culprit_now_ns, culprit_before_ns;
};

struct changes {
    const struct fleet *now, *before;
    struct change *items; /* the notable first, each group from worse to better */
    size_t count, notable_count;
};

struct changes changes_between(const struct fleet *before, const struct fleet *now);

/* A culprit's name, or which other term moved most. Borrowed. */
const char *change_cause(const struct change *change);
