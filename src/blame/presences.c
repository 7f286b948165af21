/* Making and freeing a CPU's presences and claims, and the sightings that need thought. */
#include "blame/runqueue.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* So many idle presences are kept, since most groups come back to the same CPU. */
    IDLE_PRESENCES = 128,
};

struct claim *claim_find(struct runqueue *rq, struct account *account)
{
    struct index_cell *cell = index_put(&rq->claims, (uintptr_t)account);

    if (!cell->pointer) {
        struct claim *claim = cell->pointer = allocate(1, sizeof(*claim));
        claim->account = account_hold(account);
        claim->since_ns = rq->opened_ns;
        claim->wanting_ns = rq->opened_ns;
        rq->waiters =
            reserve(rq->waiters, &rq->waiter_capacity, rq->claims.count, sizeof(*rq->waiters));
    }
    return cell->pointer;
}

static void join_claim(struct runqueue *rq, struct presence *presence)
{
    presence->want = WANT_NOTHING;
    presence->claim = claim_find(rq, presence->group->account);
    presence->claim->groups[WANT_NOTHING]++;
    for (struct group *above = presence->group->parent; above; above = above->parent)
        above->has_children = true;
}

void presence_clear(struct runqueue *rq, struct presence *presence, uint64_t time_ns)
{
    presence->tasks = 0;
    presence->flags = 0;
    presence_settle(rq, presence, time_ns);
}

struct presence *presence_find(struct runqueue *rq, struct sighting seen)
{
    if (seen.slot >= rq->slot_count) {
        size_t before = rq->slot_count;
        rq->by_slot = reserve(rq->by_slot, &rq->slot_count, seen.slot + 1, sizeof(*rq->by_slot));
        memset(rq->by_slot + before, 0, (rq->slot_count - before) * sizeof(*rq->by_slot));
    }
    struct presence *presence = rq->by_slot[seen.slot];
    if (presence && presence->inode == seen.group)
        return presence;
    if (presence)
        presence_clear(rq, presence, rq->now_ns); /* its slot has a new holder, so it is gone */

    presence = allocate(1, sizeof(*presence));
    presence->inode = seen.group;
    presence->slot = seen.slot;
    presence->group = directory_group(rq->directory, seen.group);
    presence->group->references++;
    join_claim(rq, presence);
    *APPEND(rq->presences, rq->presence_count, rq->presence_capacity) = presence;
    return rq->by_slot[seen.slot] = presence;
}

/* A group's counter includes its descendants' tasks, but for those cut off by their own limit. */
static unsigned tasks_below(const struct runqueue *rq, const struct presence *parent,
                            bool parent_is_throttled)
{
    unsigned tasks = 0;

    for (size_t i = 0; i < rq->presence_count; i++) {
        const struct presence *other = rq->presences[i];
        if (!other->tasks || !group_is_within(other->group->parent, parent->inode))
            continue;
        if (!other->flags || rq->parks_tasks ||
            (parent_is_throttled &&
             (!other->limiter || group_is_within(parent->group, other->limiter))))
            tasks += other->tasks;
    }
    return tasks;
}

static uint8_t own_tasks(const struct runqueue *rq, struct presence *presence, struct sighting seen,
                         enum evidence_kind kind)
{
    uint64_t tasks = seen.tasks;

    if (presence->group->has_children && tasks) {
        /*
         * In a rereading, a descendant's change may be in the counter and not yet in the log. So it
         * adds no task, and is subtracted from only if one may have moved to a descendant.
         */
        if (kind == THROUGH_TASK || presence->arrivals != rq->arrivals)
            tasks -= min_u64(tasks, tasks_below(rq, presence, seen.flags & SEEN_THROTTLED));
        if (kind == THROUGH_LIST)
            tasks = min_u64(tasks, presence->tasks);
    }
    presence->arrivals = rq->arrivals;
    /* It is dated back, to when a runner that has just left the counter was still in it. */
    if (seen.flags & SEEN_ARRIVED && !(seen.flags & SEEN_PARKED))
        tasks = max_u64(tasks, 1 + (rq->counts_runner == presence));
    return (uint8_t)tasks;
}

void presence_observe(struct runqueue *rq, struct presence *presence, struct sighting seen,
                      enum evidence_kind kind, uint64_t time_ns)
{
    /* Nobody would tell us if it stopped waiting, so it is not taken to wait at all. */
    if (seen.flags & SEEN_UNLISTED) {
        presence->claim->account->row.blind_spots |= BLIND_CAPACITY;
        presence_clear(rq, presence, time_ns);
        return;
    }
    if (seen.flags & SEEN_ARRIVED)
        runqueue_note_arrival(rq, time_ns);
    stall_observe(rq, presence, seen.flags & SEEN_THROTTLED, time_ns);
    presence->sighted_ns = rq->now_ns;
    presence->tasks = own_tasks(rq, presence, seen, kind);
    presence->flags = seen.flags & SEEN_THROTTLED ? seen.flags & (SEEN_THROTTLED | SEEN_PARKED) : 0;
    presence_settle(rq, presence, time_ns);
}

static void leave_claim(struct runqueue *rq, struct presence *presence)
{
    struct presence emptied = *presence;

    presence_clear(rq, &emptied, rq->now_ns);
    presence->claim->groups[WANT_NOTHING]--;
}

static bool keep_presence(struct runqueue *rq, struct presence *presence, bool is_crowded)
{
    struct group *group = presence->group;

    if (presence->want || presence == rq->runner_presence ||
        (!is_crowded && presence->claim->has_waited)) {
        if (presence->claim->account != group->account) {
            leave_claim(rq, presence);
            join_claim(rq, presence);
            presence_settle(rq, presence, rq->now_ns);
        }
        return true;
    }
    leave_claim(rq, presence);
    if (rq->by_slot[presence->slot] == presence)
        rq->by_slot[presence->slot] = NULL;
    group->references--;
    free(presence);
    return false;
}

static bool keep_claim(void *context, struct index_cell *cell)
{
    const struct runqueue *rq = context;
    struct claim *claim = cell->pointer;

    /*
     * One with no group remembers how far its finished waits have been charged. One that ran in
     * the last interval may run unseen in this one.
     */
    if (claim->position || claim->want || claim->groups[WANT_NOTHING] || claim->has_run ||
        (claim->since_ns > rq->opened_ns && claim->account->identity->kind == KIND_HOST))
        return true;
    claim_note_loss(rq, claim);
    account_release(claim->account);
    free(claim);
    return false;
}

void runqueue_sweep(struct runqueue *rq)
{
    bool is_crowded = rq->presence_count > IDLE_PRESENCES;
    size_t kept = 0;

    for (size_t i = 0; i < rq->presence_count; i++)
        if (keep_presence(rq, rq->presences[i], is_crowded))
            rq->presences[kept++] = rq->presences[i];
    rq->presence_count = kept;
    rq->sweep_at = 2 * kept + IDLE_PRESENCES;
    index_filter(&rq->claims, keep_claim, rq);
}

void runqueue_free(struct runqueue *rq)
{
    for (size_t i = 0; i < rq->presence_count; i++)
        free(rq->presences[i]);
    INDEX_FOR_EACH (cell, &rq->claims)
        free(cell->pointer);
    index_free(&rq->claims);
    free(rq->presences);
    free(rq->by_slot);
    free(rq->waiters);
    free(rq->history);
}
