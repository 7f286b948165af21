#include "model/entitlement.h"

#include "base/units.h"

#include <string.h>

#define ROOT_HASH 1
#define PARTS_PER_CPU 1e9
#define SHARE_NOT_KNOWN UINT64_MAX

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

bool identity_is_idle_class(const struct identity *identity)
{
    for (size_t i = 0; i < identity->level_count; i++)
        if (identity->levels[i].is_idle)
            return true;
    return false;
}

static double limit_cpus(const struct cpu_settings *level)
{
    return level->period_us ? (double)level->quota_us / level->period_us : 0;
}

double identity_limit_cpus(const struct identity *identity)
{
    double tightest = identity->level_count ? 0 : -1;

    for (size_t i = 0; i < identity->level_count; i++) {
        double cpus = limit_cpus(&identity->levels[i]);

        if (cpus > 0 && (tightest == 0 || cpus < tightest))
            tightest = cpus;
    }
    return tightest;
}

double identity_own_limit_cpus(const struct identity *identity)
{
    return identity->level_count ? limit_cpus(&identity->levels[identity->level_count - 1]) : -1;
}

/* Steps over the next component of a path, and returns the hash of the path up to there. */
static uint64_t descend(uint64_t parent, const char **path)
{
    const char *name = *path + strspn(*path, "/");
    size_t length = strcspn(name, "/");

    *path = name + length;
    return hash_bytes(parent, name, length);
}

static void add_path(struct weights *weights, struct index *counted,
                     const struct identity *identity)
{
    const char *path = identity->labels[LABEL_CGROUP];
    uint64_t parent = ROOT_HASH;

    for (size_t i = 0; path && i < identity->level_count && identity->levels[i].weight; i++) {
        uint64_t child = descend(parent, &path);

        if (!index_put(counted, child)->number++)
            index_put(&weights->children, parent)->number += identity->levels[i].weight;
        parent = child;
    }
}

static void add_member(struct weights *weights, const struct identity *member, enum grouping by)
{
    const struct identity *group = identity_group(member, by);

    if (group != member) {
        double cpus = fair_share_cpus(weights, member);
        uint64_t *sum = &index_put(&weights->groups, group->key)->number;

        *sum = cpus < 0 || *sum == SHARE_NOT_KNOWN ? SHARE_NOT_KNOWN
                                                   : *sum + (uint64_t)(cpus * PARTS_PER_CPU);
    }
    identity_release(group);
}

void weights_read(struct weights *weights, const struct interval *interval, enum grouping by)
{
    struct index counted = {0};

    *weights = (struct weights){.cpu_count = interval->cpu_count};
    for (size_t i = 0; i < interval->party_count; i++)
        add_path(weights, &counted, interval->parties[i].identity);
    index_free(&counted);
    for (size_t i = 0; (by == BY_NAMESPACE || by == BY_WORKLOAD) && i < interval->row_count; i++)
        add_member(weights, interval->parties[interval->rows[i].party].identity, by);
}

void weights_free(struct weights *weights)
{
    index_free(&weights->children);
    index_free(&weights->groups);
}

double fair_share_cpus(const struct weights *weights, const struct identity *identity)
{
    const char *path = identity->labels[LABEL_CGROUP];
    uint64_t parent = ROOT_HASH;
    double cpus = weights->cpu_count;

    if (!path) {
        const struct index_cell *sum = index_find(&weights->groups, identity->key);

        return sum && sum->number != SHARE_NOT_KNOWN ? (double)sum->number / PARTS_PER_CPU : -1;
    }
    if (!identity_weight(identity))
        return -1;
    for (size_t i = 0; i < identity->level_count; i++) {
        const struct index_cell *siblings = index_find(&weights->children, parent);

        if (!siblings || !identity->levels[i].weight)
            return -1;
        /* The weight may have been raised since the siblings' sum was taken. */
        cpus *= identity->levels[i].weight /
                (double)max_u64(siblings->number, identity->levels[i].weight);
        parent = descend(parent, &path);
    }
    return cpus;
}

bool exceeds_fair_share(uint64_t run_ns, uint64_t duration_ns, double fair_cpus)
{
    return fair_cpus >= 0 && (double)run_ns > 1.1 * fair_cpus * (double)duration_ns;
}
