/* What a workload was promised and allowed, from the CPU settings along its cgroup's path. Pure. */
#pragma once

#include "model/interval.h"
#include "workloads/identity.h"

#include <stdbool.h>

#define DEFAULT_PERIOD_US 100000
#define MOST_SHARES 262144

/* Whether they were read from a CPU group. Under cpu.idle its weight may read 0. */
static inline bool settings_are_a_groups(const struct cpu_settings *settings)
{
    return settings->weight || settings->flags & SETTING_IDLE;
}

static inline uint32_t settings_usual_weight(const struct cpu_settings *settings)
{
    return settings->flags & SETTING_V2 ? 100 : 1024;
}

/* 0 if there is no limit. */
double settings_limit_cpus(const struct cpu_settings *settings);
/* Whether that much work used all of the limit, give or take the scheduler's imprecision. */
bool limit_is_used_up(double cpus, double run_ns, uint64_t duration_ns);
/* The same settings with that limit, or the least that the kernel takes. */
struct cpu_settings settings_with_limit(struct cpu_settings settings, double cpus);
/* The shares that the kubelet, runc or crun would turn into at least this weight. */
uint32_t settings_shares(const struct cpu_settings *settings);

/* The weight of the workload's own cgroup, or 0 if it has none or that is not known. */
uint32_t identity_weight(const struct identity *identity);
/* The highest that is worth advising at a level of its path. */
uint32_t identity_most_weight(const struct identity *identity, size_t level,
                              const struct interval *interval);
/* What the other containers of its pod request. */
uint32_t identity_sidecar_shares(const struct identity *identity);
/* A Guaranteed pod's request rises with its limit, and the other pods may leave no room for it. */
bool identity_limit_fits_node(const struct identity *identity, double more_cpus,
                              const struct interval *interval);
/* Whether it has no CPU group of its own, and is in an ancestor's rather than in the root group. */
bool identity_shares_a_slice(const struct identity *identity);
/* Whether the cgroup or an ancestor has cpu.idle set. */
bool identity_is_idle_class(const struct identity *identity);
bool identity_is_best_effort(const struct identity *identity);
bool identity_is_guaranteed(const struct identity *identity);
/* The level of its pod's cgroup, or SIZE_MAX. */
size_t identity_pod_level(const struct identity *identity);
/* How many CPU groups, from the root down, the two lie in together. */
size_t identity_shared_levels(const struct identity *a, const struct identity *b);

/* The settings of the tightest limit on its path; all zeroes if there is none. */
struct cpu_settings identity_tightest_limit(const struct identity *identity);
/* That in CPUs: 0 if there is none, negative if that is not known. */
double identity_limit_cpus(const struct identity *identity);
/* The same for the limit set on this very cgroup. */
double identity_own_limit_cpus(const struct identity *identity);
