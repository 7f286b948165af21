#include "model/entitlement.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"

#include <stdio.h>
#include <string.h>

#define LEAST_QUOTA_US 1000
#define MOST_WEIGHT 10000
#define SHARES_PER_CPU 1024

double settings_limit_cpus(const struct cpu_settings *settings)
{
    return settings->period_us ? (double)settings->quota_us / settings->period_us : 0;
}

bool limit_is_used_up(double cpus, double run_ns, uint64_t duration_ns)
{
    return run_ns >= 0.9 * cpus * (double)duration_ns;
}

struct cpu_settings settings_with_limit(struct cpu_settings settings, double cpus)
{
    double quota_us = cpus * (settings.period_us = settings.period_us ?: DEFAULT_PERIOD_US);

    settings.quota_us = quota_us > 1e15             ? (uint64_t)1e15
                        : quota_us > LEAST_QUOTA_US ? (uint64_t)(quota_us + 0.5)
                                                    : LEAST_QUOTA_US;
    return settings;
}

/* They map 2..262144 to 1..10000 on a line. Later runc and crun use a curve that lies above it. */
uint32_t settings_shares(const struct cpu_settings *settings)
{
    uint64_t steps = min_u64(max_u64(settings->weight, 1), MOST_WEIGHT) - 1;

    if (!(settings->flags & SETTING_V2))
        return settings->weight;
    return (uint32_t)(2 + (steps * (MOST_SHARES - 2) + MOST_WEIGHT - 2) / (MOST_WEIGHT - 1));
}

uint32_t identity_weight(const struct identity *identity)
{
    if (identity->kind != KIND_WORKLOAD || !identity->level_count)
        return 0;
    return identity->levels[identity->level_count - 1].weight;
}

bool identity_shares_a_slice(const struct identity *identity)
{
    return identity->kind == KIND_HOST && identity->level_count && identity->levels[0].weight;
}

/*
 * What the other pods that ran leave of the node, whose size is the weight of the cgroup of all
 * pods. The kubelet puts off a resize past that. A twentieth is kept for rounding and idle pods.
 */
static uint64_t unrequested_shares(const struct identity *identity, size_t pod,
                                   const struct interval *interval)
{
    size_t below_all = identity_is_guaranteed(identity) ? 1 : 2;
    struct index seen = {0};

    if (pod < below_all || !identity->levels[pod - below_all].weight)
        return UINT64_MAX;
    uint64_t left = settings_shares(&identity->levels[pod - below_all]) * 19 / 20;
    index_put(&seen, hash_string(0, identity->labels[LABEL_POD_UID]))->number++;
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct identity *other = interval->parties[i].identity;
        size_t level = identity_pod_level(other);

        if (level < other->level_count &&
            !index_put(&seen, hash_string(0, other->labels[LABEL_POD_UID]))->number++)
            left -= min_u64(left, settings_shares(&other->levels[level]));
    }
    index_free(&seen);
    return max_u64(left, 2);
}

bool identity_limit_fits_node(const struct identity *identity, double more_cpus,
                              const struct interval *interval)
{
    size_t pod = identity_pod_level(identity);

    return !identity_is_guaranteed(identity) || pod >= identity->level_count ||
           settings_shares(&identity->levels[pod]) + more_cpus * SHARES_PER_CPU <=
               (double)unrequested_shares(identity, pod, interval);
}

uint32_t identity_sidecar_shares(const struct identity *identity)
{
    size_t pod = identity_pod_level(identity);

    if (pod >= identity->level_count - 1)
        return 0;
    uint32_t all = settings_shares(&identity->levels[pod]);
    return all - (uint32_t)min_u64(all, settings_shares(&identity->levels[pod + 1]));
}

/* A pod that asked for more than half of a node would seldom be placed. */
uint32_t identity_most_weight(const struct identity *identity, size_t level,
                              const struct interval *interval)
{
    const struct cpu_settings *levels = identity->levels;
    uint64_t most = max_u64(interval->cpu_count / 2, 1) * SHARES_PER_CPU;
    size_t pod = identity_pod_level(identity);

    if (pod == SIZE_MAX || !level)
        return levels[level].flags & SETTING_V1 ? MOST_WEIGHT * SHARES_PER_CPU / 100 : MOST_WEIGHT;
    uint64_t room = unrequested_shares(identity, pod, interval);

    if (level > pod)
        room -= min_u64(room - 2, identity_sidecar_shares(identity));
    most = min_u64(most, room);
    if (levels[level].flags & SETTING_V2)
        most = 1 + (most - 2) * (MOST_WEIGHT - 1) / (MOST_SHARES - 2);
    /* A class of pods weighs what its pods do. */
    if (level < pod)
        most += levels[level].weight - min_u64(levels[level].weight, levels[pod].weight);
    return (uint32_t)min_u64(most, levels[level].flags & SETTING_V1 ? MOST_SHARES : MOST_WEIGHT);
}

bool identity_is_idle_class(const struct identity *identity)
{
    for (size_t i = 0; i < identity->level_count; i++)
        if (identity->levels[i].flags & SETTING_IDLE)
            return true;
    return false;
}

bool identity_is_best_effort(const struct identity *identity)
{
    return same_string(identity->labels[LABEL_QOS], "besteffort");
}

bool identity_is_guaranteed(const struct identity *identity)
{
    return same_string(identity->labels[LABEL_QOS], "guaranteed");
}

size_t identity_pod_level(const struct identity *identity)
{
    const char *path = identity->labels[LABEL_CGROUP], *uid = identity->labels[LABEL_POD_UID];
    char start[16];
    size_t level = 0;

    snprintf(start, sizeof(start), "pod%.8s", uid ? uid : "");
    const char *pod = path && uid ? strstr(path, start) : NULL;

    while (pod && ++path < pod)
        level += *path == '/';
    return pod && level < identity->level_count ? level : SIZE_MAX;
}

size_t identity_shared_levels(const struct identity *a, const struct identity *b)
{
    const char *left = a->labels[LABEL_CGROUP], *right = b->labels[LABEL_CGROUP];
    size_t level = 0;

    for (; left && right && *left && level < min_u64(a->level_count, b->level_count); level++) {
        size_t length = 1 + strcspn(left + 1, "/");

        if (strncmp(left, right, length) != 0 || (right[length] && right[length] != '/') ||
            !settings_are_a_groups(&a->levels[level]))
            break;
        left += length;
        right += length;
    }
    return level;
}

struct cpu_settings identity_tightest_limit(const struct identity *identity)
{
    struct cpu_settings tightest = {0};

    for (size_t i = 0; i < identity->level_count; i++) {
        double cpus = settings_limit_cpus(&identity->levels[i]);

        if (cpus > 0 && (!tightest.quota_us || cpus <= settings_limit_cpus(&tightest)))
            tightest = identity->levels[i];
    }
    return tightest;
}

double identity_limit_cpus(const struct identity *identity)
{
    struct cpu_settings tightest = identity_tightest_limit(identity);

    return identity->level_count ? settings_limit_cpus(&tightest) : -1;
}

double identity_own_limit_cpus(const struct identity *identity)
{
    return identity->level_count ? settings_limit_cpus(&identity->levels[identity->level_count - 1])
                                 : -1;
}
