/* Workloads as victims and as offenders, over any number of hosts. Those of one name are one. Pure.
 */
#pragma once

#include "model/findings.h"
#include "report/history.h"

/*
 * Everyone delays everyone a little, and over enough hosts the largest workload would head any list
 * of that. So `suffered` and `taken` count only real harm: all of the window on a host where the
 * workload was a victim, and elsewhere its incidents.
 */
struct standing {
    char *name;
    enum party_kind kind;
    bool nobody; /* it stands for many or for the unknown, and is never called an offender */

    /* Of those chosen, as one who waits. */
    size_t hosts, victim_hosts, blind_hosts, incident_count;
    uint64_t run_ns, internal_ns, external_ns, throttled_ns, harm_ns, longest_ns;
    uint64_t suffered_ns;
    uint64_t suffered_by_verdict_ns[VERDICT_COUNT];
    uint64_t beyond_share_ns; /* the part of it behind those who kept to their share, unlike it */
    const char *worst_host;
    uint64_t worst_host_ns;
    struct index blame;   /* a culprit's position + 1, to all that it ran while this one waited */
    struct index harm_by; /* the same, of real harm */

    /* As one who runs. */
    size_t offender_hosts, victim_count;
    uint64_t blamed_ns, taken_ns;
    bool realtime;
    const struct standing *chief_victim; /* once ranked */

    size_t position;
    const char *last_host[4]; /* so that each count of hosts takes a host once */
};

struct standing_list {
    struct standing **items;
    size_t count, capacity;
};

/* All zeroes is an empty one. */
struct standings {
    struct standing_list all;
    struct index positions; /* by kind and name */
    size_t pair_count;
    uint64_t recorded_ns;                    /* summed over hosts */
    struct standing_list victims, offenders; /* the worst first, once ranked */
};

/* The account's host name must outlive the standings. */
void standings_add(struct standings *standings, const struct findings *findings,
                   const struct host_window *account);
void standings_rank(struct standings *standings);
void standings_free(struct standings *standings);

/* NULL if it has none. */
const struct standing *standings_find(const struct standings *standings, enum party_kind kind,
                                      const char *name);

static inline uint64_t standing_demand_ns(const struct standing *standing)
{
    return standing->run_ns + standing->internal_ns + standing->external_ns +
           standing->throttled_ns;
}

/* The verdict under which it suffered most. */
enum verdict_kind standing_verdict(const struct standing *standing);
/* From its `blame` or `harm_by`; 0 if either is NULL. */
uint64_t pair_ns(const struct index *pairs, const struct standing *culprit);
/* NULL if there is none. */
const struct standing *chief_culprit(const struct standings *standings, const struct index *pairs);
/* Orders by the figure at that offset in a standing, the largest first. */
void standing_list_sort(struct standing_list *list, size_t figure_offset);
