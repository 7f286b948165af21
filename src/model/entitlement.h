/* What a workload was promised and allowed, from the CPU settings along its cgroup's path. Pure. */
#pragma once

#include "base/index.h"
#include "model/rollup.h"

/* The weight of the workload's own cgroup, or 0 if it has none or that is not known. */
uint32_t identity_weight(const struct identity *identity);
/* Whether it has no CPU group of its own, and is in an ancestor's rather than in the root group. */
bool identity_shares_a_slice(const struct identity *identity);
/* Whether the cgroup or an ancestor has cpu.idle set. */
bool identity_is_idle_class(const struct identity *identity);
/* The tightest limit on its path, in CPUs: 0 if there is none, negative if that is not known. */
double identity_limit_cpus(const struct identity *identity);
/* The same for the limit set on this very cgroup. */
double identity_own_limit_cpus(const struct identity *identity);

/* The weights that competed in an interval, under each cgroup. */
struct weights {
    struct index children; /* a path's hash to the sum of its children's weights */
    struct index groups;   /* a namespace's or workload's key to its members' fair shares */
    uint32_t cpu_count;
};

void weights_read(struct weights *weights, const struct interval *interval, enum grouping by);
void weights_free(struct weights *weights);

/*
 * The CPUs that the workload would get if every active cgroup wanted all it could get: its weight
 * over the sum of its siblings', at each level in turn. Negative if that is not known. A namespace
 * or other group that is not a cgroup gets the sum of its members' shares.
 */
double fair_share_cpus(const struct weights *weights, const struct identity *identity);

/* Whether usage passes a known fair share by more than the scheduler's own imprecision. */
bool exceeds_fair_share(uint64_t run_ns, uint64_t duration_ns, double fair_cpus);
