/* Ranks victims and offenders over any number of hosts, merging parties by kind and name. Pure. */
#pragma once

#include "model/findings.h"
#include "report/host_window.h"

/*
 * Everyone delays everyone a little, so by raw blame the largest workload would always rank first.
 * `suffered_ns` and `taken_ns` therefore count only real harm: the whole window on a host where the
 * workload was a victim, and only its incidents elsewhere.
 */
struct party_sum {
    char *name;
    enum party_kind kind;
    bool anonymous; /* a placeholder or the unknown party; never ranked as an offender */

    /* As a victim. Only filled for workloads that the selector chose. */
    size_t hosts, victim_hosts, blind_hosts, incident_count;
    uint64_t run_ns, internal_ns, external_ns, throttled_ns, harm_ns;
    uint64_t behind_others_ns, behind_itself_ns; /* less hand-offs, as `blame` is */
    uint64_t suffered_ns;
    uint64_t suffered_by_verdict_ns[VERDICT_COUNT];
    uint64_t beyond_share_ns; /* suffered while over its fair share, behind parties within theirs */
    const char *worst_host;
    uint64_t worst_host_ns;
    struct index blame;   /* nanoseconds waited behind each culprit, by its position + 1 */
    struct index harm_by; /* the same, counting only real harm */

    /* As a culprit. */
    size_t offender_hosts, victim_count;
    uint64_t blamed_ns, taken_ns;
    bool realtime;
    const struct party_sum *chief_victim; /* once ranked */

    size_t position;
    const char *last_host[4]; /* by enum host_count, so that no host is counted twice */
};

struct sum_list {
    struct party_sum **items;
    size_t count, capacity;
};

/* All zeroes is an empty ranking. */
struct ranking {
    bool skips_blame; /* the sums' `blame`, which takes most of the memory */
    struct sum_list all;
    struct index positions; /* by kind and name */
    size_t pair_count;
    uint64_t recorded_ns;               /* summed over hosts */
    struct sum_list victims, offenders; /* the worst first, once ranked */
};

/* `host->name` must outlive the ranking. */
void ranking_add(struct ranking *ranking, const struct findings *findings,
                 const struct host_window *host);
void ranking_sort(struct ranking *ranking);
void ranking_free(struct ranking *ranking);

/* NULL if there is no such party. */
const struct party_sum *ranking_find(const struct ranking *ranking, enum party_kind kind,
                                     const char *name);

static inline uint64_t sum_demand_ns(const struct party_sum *sum)
{
    return sum->run_ns + sum->internal_ns + sum->external_ns + sum->throttled_ns;
}

/* The verdict under which it suffered most. */
enum verdict_kind sum_verdict(const struct party_sum *sum);
/* `pairs` is a sum's `blame` or `harm_by`. 0 if either argument is NULL. */
uint64_t pair_ns(const struct index *pairs, const struct party_sum *culprit);
/* NULL if there is none. */
const struct party_sum *chief_culprit(const struct ranking *ranking, const struct index *pairs);
/* Sorts by the uint64_t at that offset in struct party_sum, the largest first. */
void sum_list_sort(struct sum_list *list, size_t figure_offset);
