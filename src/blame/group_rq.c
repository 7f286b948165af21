/* Making and freeing a CPU's group_rqs and workload_rqs, and the samples that are not simple. */
#include "blame/runqueue.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* So many idle groups are kept, since most groups come back to the same CPU. */
    IDLE_GROUPS = 128,
};

static void *take_node(void **spares, size_t size)
{
    void **node = *spares;

    if (!node)
        return allocate(1, size);
    *spares = *node;
    return memset(node, 0, size);
}

/* The sanitizers should see a use after this. */
static void give_node(void **spares, void *node)
{
    if (CHECKS_INVARIANTS) {
        free(node);
        return;
    }
    *(void **)node = *spares;
    *spares = node;
}

void spare_nodes_free(struct spare_nodes *spares)
{
    while (spares->groups)
        free(take_node(&spares->groups, 0));
    while (spares->workloads)
        free(take_node(&spares->workloads, 0));
}

struct workload_rq *workload_rq_find(struct runqueue *rq, struct account *account)
{
    struct index_cell *cell = index_put(&rq->workloads, live_of(account)->serial);

    if (!cell->pointer) {
        struct workload_rq *workload = cell->pointer =
            take_node(&rq->spares->workloads, sizeof(*workload));
        workload->account = account_hold(account);
        workload->since_ns = rq->opened_ns;
        workload->delayed_ns = rq->opened_ns;
    }
    return cell->pointer;
}

static struct account *account_for(const struct runqueue *rq, const struct cpu_group *group)
{
    return group->is_shared ? rq->matrix->unknown : group->account;
}

static void join_workload(struct runqueue *rq, struct group_rq *group)
{
    group->state = NOT_WAITING;
    group->is_shared = group->cpu_group->is_shared;
    group->workload = workload_rq_find(rq, account_for(rq, group->cpu_group));
    group->workload->groups[NOT_WAITING]++;
    for (struct cpu_group *above = group->cpu_group->parent; above; above = above->parent)
        above->has_children = true;
}

void group_rq_clear(struct runqueue *rq, struct group_rq *group, uint64_t time_ns)
{
    group->tasks = 0;
    group->flags = 0;
    group_rq_settle(rq, group, time_ns);
}

struct group_rq *group_rq_find(struct runqueue *rq, struct cfs_rq_sample seen)
{
    seen.slot %= MAX_SLOTS; /* a capture may be forged */
    if (seen.slot >= rq->slot_count) {
        size_t before = rq->slot_count;
        rq->by_slot = reserve(rq->by_slot, &rq->slot_count, seen.slot + 1, sizeof(*rq->by_slot));
        memset(rq->by_slot + before, 0, (rq->slot_count - before) * sizeof(*rq->by_slot));
    }
    struct group_rq *group = rq->by_slot[seen.slot];
    if (group && group->inode == seen.group)
        return group;
    if (group)
        group_rq_clear(rq, group, rq->now_ns); /* the kernel reused its css.id, so it is gone */

    group = take_node(&rq->spares->groups, sizeof(*group));
    group->inode = seen.group;
    group->slot = seen.slot;
    group->cpu_group = task_map_group(rq->tasks, seen.group);
    group->cpu_group->references++;
    join_workload(rq, group);
    *APPEND(rq->groups, rq->group_count, rq->group_capacity) = group;
    return rq->by_slot[seen.slot] = group;
}

/* h_nr_running includes descendants' tasks, except those below a throttled descendant. */
static unsigned tasks_below(const struct runqueue *rq, const struct group_rq *parent,
                            bool parent_is_throttled)
{
    unsigned tasks = 0;

    for (size_t i = 0; i < rq->group_count; i++) {
        const struct group_rq *other = rq->groups[i];
        if (!other->tasks || !group_is_within(other->cpu_group->parent, parent->inode))
            continue;
        if (!other->flags || rq->throttles_tasks ||
            (parent_is_throttled &&
             (!other->limiter || group_is_within(parent->cpu_group, other->limiter))))
            tasks += other->tasks;
    }
    return tasks;
}

static uint8_t own_tasks(const struct runqueue *rq, struct group_rq *group,
                         struct cfs_rq_sample seen, enum sample_source source)
{
    uint64_t tasks = seen.tasks;

    if (group->cpu_group->has_children && tasks) {
        /*
         * In a sample from the list, a descendant's change may be in the counter and not yet in the
         * log. So such a sample never adds a task, and descendants' tasks are subtracted from it
         * only if a task may have moved down to one.
         */
        if (source == THROUGH_TASK || group->arrivals != rq->arrivals)
            tasks -= min_u64(tasks, tasks_below(rq, group, seen.flags & SEEN_THROTTLED));
        if (source == THROUGH_LIST)
            tasks = min_u64(tasks, group->tasks);
    }
    group->arrivals = rq->arrivals;
    /* An arrival is dated back, to when a runner that has since left the counter was in it. */
    if (seen.flags & SEEN_ARRIVED && !(seen.flags & SEEN_LIMBO))
        tasks = max_u64(tasks, 1 + (rq->counts_runner == group));
    return (uint8_t)tasks;
}

void group_rq_observe(struct runqueue *rq, struct group_rq *group, struct cfs_rq_sample seen,
                      enum sample_source source, uint64_t time_ns)
{
    /* The tracer would not tell us if this group stopped waiting, so it is taken not to wait. */
    if (seen.flags & SEEN_UNLISTED) {
        group->workload->account->row.blind_spots |= BLIND_CAPACITY;
        group_rq_clear(rq, group, time_ns);
        return;
    }
    if (seen.flags & SEEN_ARRIVED)
        runqueue_note_arrival(rq, time_ns);
    throttle_observe(rq, group, seen.flags & SEEN_THROTTLED, time_ns);
    group->sampled_ns = rq->now_ns;
    group->tasks = own_tasks(rq, group, seen, source);
    group->flags = seen.flags & SEEN_THROTTLED ? seen.flags & (SEEN_THROTTLED | SEEN_LIMBO) : 0;
    group_rq_settle(rq, group, time_ns);
}

static void leave_workload(struct runqueue *rq, struct group_rq *group)
{
    struct group_rq emptied = *group;

    group_rq_clear(rq, &emptied, rq->now_ns);
    group->workload->groups[NOT_WAITING]--;
}

static bool keep_group_rq(struct runqueue *rq, struct group_rq *group, uint64_t idle_since_ns)
{
    if (group->state || group == rq->runner_group || group->sampled_ns > idle_since_ns) {
        if (group->workload->account != account_for(rq, group->cpu_group)) {
            leave_workload(rq, group);
            join_workload(rq, group);
            group_rq_settle(rq, group, rq->now_ns);
        }
        return true;
    }
    leave_workload(rq, group);
    if (rq->by_slot[group->slot] == group)
        rq->by_slot[group->slot] = NULL;
    group->cpu_group->references--;
    give_node(&rq->spares->groups, group);
    return false;
}

static bool keep_workload_rq(void *context, struct index_cell *cell)
{
    const struct runqueue *rq = context;
    struct workload_rq *workload = cell->pointer;

    /*
     * The first test keeps those with a held wait. A unit with no CPU group must remember how far
     * its tasks' waits are charged.
     */
    if (workload->since_ns > rq->run_began_ns || workload->state || workload->groups[NOT_WAITING] ||
        workload->links ||
        (workload->since_ns > rq->opened_ns && workload->account->identity->kind == KIND_HOST))
        return true;
    account_release(workload->account);
    give_node(&rq->spares->workloads, workload);
    return false;
}

void runqueue_prune(struct runqueue *rq, uint64_t idle_since_ns)
{
    size_t kept = 0;

    if (rq->group_count > IDLE_GROUPS)
        idle_since_ns = UINT64_MAX;
    for (size_t i = 0; i < rq->group_count; i++)
        if (keep_group_rq(rq, rq->groups[i], idle_since_ns))
            rq->groups[kept++] = rq->groups[i];
    rq->group_count = kept;
    rq->sharings = rq->tasks->sharings;
    rq->prune_at = 2 * kept + IDLE_GROUPS;
    history_settle(rq, 0);
    handoffs_expire(rq);
    index_filter(&rq->workloads, keep_workload_rq, rq);
}

void runqueue_free(struct runqueue *rq)
{
    for (size_t i = 0; i < rq->group_count; i++)
        free(rq->groups[i]);
    index_free_all(&rq->workloads);
    free(rq->groups);
    free(rq->by_slot);
    free(rq->waits);
    free(rq->waiters);
    index_free(&rq->waiter_positions);
    free(rq->history);
}
