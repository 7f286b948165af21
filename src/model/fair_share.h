/* How the weights would divide the CPUs among those who wanted them in an interval. Pure. */
#pragma once

#include "base/index.h"
#include "model/rollup.h"

struct weights {
    struct index nodes;  /* the cgroups, by the hash of their paths */
    struct index groups; /* a namespace's or workload's key to its members' fair shares */
};

void weights_read(struct weights *weights, const struct interval *interval, enum grouping by);
void weights_free(struct weights *weights);

/*
 * The CPUs that the workload would get if it wanted all it could. At each level, what a sibling
 * does not want goes to the rest by weight. Negative if that is not known. A namespace or other
 * group that is not a cgroup gets the sum of its members' shares, up to the whole host.
 */
double fair_share_cpus(const struct weights *weights, const struct identity *identity);

/* Whether usage passes a known fair share by more than the scheduler's own imprecision. */
bool exceeds_fair_share(uint64_t run_ns, uint64_t duration_ns, double fair_cpus);
