/* What a query knows of the host besides an interval, built from events: live or replayed. Pure. */
#pragma once

#include "blame/event.h"
#include "model/findings.h"
#include "workloads/names.h"

/* Start from {query}, which must outlive it. */
struct host_workloads {
    struct query *query;
    struct workload_list existing;
    struct index task_workloads; /* the selector's, by key and process name */
    struct index frozen;         /* the hashes of cgroup paths */
};

/* Keeps the query's `existing` and `frozen`, and its selector's task workloads, up to date. */
void host_workloads_apply(struct host_workloads *host, const struct blame_event *event);
/* Chooses the workloads in which a process with a chosen name ran, if the cut has a timeline. */
void host_workloads_find_processes(struct host_workloads *host, const struct interval *cut);
void host_workloads_free(struct host_workloads *host);

/* Fails if the query matches no workload that exists, no party of the interval and none of `more`.
 */
int host_workloads_check(const struct host_workloads *host, const struct interval *interval,
                         const struct workload_list *more, struct error *error);

/* An index's key for a -p or a -t. */
static inline uint64_t task_key(uint32_t id, bool is_process)
{
    return (uint64_t)id << 2 | (is_process ? 2 : 1);
}

static inline uint32_t task_key_id(uint64_t key)
{
    return (uint32_t)(key >> 2);
}
