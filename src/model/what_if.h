/* Predicts the share of its demand that a workload would lose after a change. Pure. */
#pragma once

#include "model/demand.h"

/* All zeroes changes nothing. */
struct what_if {
    struct cpu_settings limit; /* if it has a quota: the new one of demand->limited */
    uint32_t weight;           /* the new one of the cgroup at this level of its path: */
    size_t weight_level;
    unsigned threads;

    /* These culprits keep only a part of their CPU time: */
    const char *culprit_name;
    const struct identity *culprit;
    double culprit_keeps;
};

/* NAN if none can be made. */
struct prediction {
    double share, low, high;
};

struct prediction predict(const struct demand *demand, const struct what_if *change);

/* As the user asks it: a limit or a weight is that of the row's own cgroup. */
struct prediction predict_own(const struct interval *interval, const struct row *row,
                              struct what_if change);

/* False if it names a culprit, and none of that name ran. */
bool what_if_finds_its_culprit(const struct interval *interval, const struct what_if *change);

/* The level of the victim's path at which it competes with that culprit; -1 if no weight counts. */
int deciding_level(const struct identity *victim, const struct identity *culprit, bool is_realtime);

/* The cgroup whose limit stopped the row, or else its own. */
const struct identity *row_limited_cgroup(const struct interval *interval, const struct row *row);
