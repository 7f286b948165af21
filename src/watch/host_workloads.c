#include "watch/host_workloads.h"

#include <stdlib.h>

#define MOST_TASK_WORKLOADS 4096
#define MOST_FROZEN (1 << 18)

static bool has_id(const struct id_list *ids, uint32_t id)
{
    for (size_t i = 0; i < ids->count; i++)
        if ((uint32_t)ids->items[i] == id)
            return true;
    return false;
}

static void choose(struct host_workloads *host, const struct identity *workload,
                   const char *process)
{
    if (host->task_workloads.count < MOST_TASK_WORKLOADS &&
        !index_put(&host->task_workloads, hash_string(workload->key, process))->number++)
        selector_add_task_workload(&host->query->selector, identity_hold(workload), process);
}

static void add_task_workload(struct host_workloads *host, const struct blame_event *event)
{
    const struct selector *selector = &host->query->selector;

    if (has_id(event->workload.is_process ? &selector->pids : &selector->tids, event->workload.id))
        choose(host, event->workload.identity, "");
}

static void add_process_workload(struct host_workloads *host, const struct blame_event *event)
{
    if (selector_names_process(&host->query->selector, event->workload.process))
        choose(host, event->workload.identity, event->workload.process);
}

void host_workloads_find_processes(struct host_workloads *host, const struct interval *cut)
{
    const struct timeline *timeline = cut->timeline;
    struct index processes = {0};

    for (size_t i = 0; timeline && i < timeline->thread_count; i++)
        if (selector_names_process(&host->query->selector, timeline->threads[i].process))
            index_put(&processes, timeline->threads[i].tid)->pointer = timeline->threads[i].process;
    /* A thread has the name of its last exec, so only its last run says where that name is. */
    for (size_t i = processes.count ? timeline->span_count : 0; processes.count && i-- > 0;) {
        const struct span *span = &timeline->spans[i];
        const char *process = span->kind == SPAN_RUN ? index_pointer(&processes, span->tid) : NULL;

        if (!process || span->party == NO_PARTY)
            continue;
        if (cut->parties[span->party].identity->labels[LABEL_CGROUP])
            choose(host, cut->parties[span->party].identity, process);
        index_remove(&processes, span->tid);
    }
    index_free(&processes);
}

void host_workloads_apply(struct host_workloads *host, const struct blame_event *event)
{
    struct workload_list *existing = &host->existing;
    struct query *query = host->query;

    if (event->kind == BLAME_LISTING)
        workloads_free(existing);
    else if (event->kind == BLAME_EXISTING)
        *APPEND(existing->identities, existing->count, existing->capacity) =
            identity_hold(event->workload.identity);
    else if (event->kind == BLAME_TASK_WORKLOAD)
        add_task_workload(host, event);
    else if (event->kind == BLAME_PROCESS_WORKLOAD)
        add_process_workload(host, event);
    else if (event->kind == BLAME_FROZEN && !event->frozen.is_frozen)
        index_remove(&host->frozen, event->frozen.path_hash);
    else if (event->kind == BLAME_FROZEN && host->frozen.count < MOST_FROZEN)
        index_put(&host->frozen, event->frozen.path_hash);
    else
        return;
    /* A query about everyone is answered alike with and without --record. */
    if (selector_is_empty(&query->selector))
        return;
    query->existing = existing->identities;
    query->existing_count = existing->count;
    query->frozen = &host->frozen;
}

void host_workloads_free(struct host_workloads *host)
{
    host->query->existing_count = 0;
    host->query->frozen = NULL;
    workloads_free(&host->existing);
    index_free(&host->task_workloads);
    index_free(&host->frozen);
}

int host_workloads_check(const struct host_workloads *host, const struct interval *interval,
                         const struct workload_list *more, struct error *error)
{
    size_t count = 0;
    const struct identity **known =
        allocate(interval->party_count + host->existing.count + more->count, sizeof(*known));

    for (size_t i = 0; i < interval->party_count; i++)
        known[count++] = interval->parties[i].identity;
    for (size_t i = 0; i < host->existing.count; i++)
        known[count++] = host->existing.identities[i];
    for (size_t i = 0; i < more->count; i++)
        known[count++] = more->identities[i];

    int status = selector_check(&host->query->selector, known, count, error);
    free(known);
    return status;
}
