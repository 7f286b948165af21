/* Snapshots the runqueue state that keeps a waiting thread off its CPU. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/why_records.h"
#include "bpf/why_types.h"

/* Before cfs_rq->sum_shift, EEVDF summed weights after scale_load_down(). */
#define WEIGHT_FRACTION_BITS 10

#if OBJECT == 510
/* The last result of vruntime_eligible() or entity_eligible(), kept for the next snapshot. */
struct eligibility {
    uint64_t queue, vruntime;
    uint64_t clock, load; /* a change in either makes the result stale */
    uint64_t eligible;
};

#define ELIGIBILITY_SLOTS 64
MAP(eligibility, MAP_PERCPU_ARRAY, uint32_t, struct eligibility, ELIGIBILITY_SLOTS, 0);

INLINE struct eligibility *find_eligibility(uint64_t vruntime)
{
    uint32_t key = (vruntime * 0x9e3779b97f4a7c15ULL >> 32) % ELIGIBILITY_SLOTS;

    return map_lookup(&eligibility, &key);
}

INLINE void note_eligibility(struct cfs_rq *queue, uint64_t vruntime, bool eligible)
{
    struct eligibility *result = find_eligibility(vruntime);

    if (!result)
        return;
    result->queue = (uint64_t)queue;
    result->vruntime = vruntime;
    result->clock = queue->rq->clock;
    result->load = ((struct cfs_rq___why *)queue)->load.weight;
    result->eligible = eligible;
}

INLINE uint32_t eligibility_flags(struct cfs_rq *queue, struct rq *rq, uint64_t vruntime)
{
    struct eligibility *result = CONSTANT(direct_evidence) != 0 ? find_eligibility(vruntime) : NULL;

    if (!result || result->queue != (uint64_t)queue || result->vruntime != vruntime ||
        result->clock != PEEK(rq->clock) ||
        result->load != PEEK(((struct cfs_rq___why *)queue)->load.weight))
        return 0;
    return result->eligible ? SNAP_KERNEL_SAID_ELIGIBLE : SNAP_KERNEL_SAID_INELIGIBLE;
}
#else
#define eligibility_flags(queue, rq, vruntime) 0
#endif

/* The bits of a field, or of a bitfield, in the little-endian word at its offset. */
#define FIELD_MASK(field)                                     \
    (UINT64_MAX << __builtin_preserve_field_info(field, 5) >> \
     __builtin_preserve_field_info(field, 4))

INLINE void read_entity(struct why_entity *copy, struct sched_entity *entity)
{
    struct sched_entity___why *fields = (void *)entity;

    COPY(copy->vruntime, fields->vruntime);
    COPY(copy->weight, fields->load.weight);
    if (FIELD_EXISTS(fields->deadline))
        COPY(copy->deadline, fields->deadline);
}

/* The three fields were renamed one by one, and in stable releases too. */
INLINE void read_average(struct why_pick_state *pick, struct cfs_rq *queue)
{
    struct cfs_rq___why *newer = (void *)queue;
    struct cfs_rq___why_older *older = (void *)queue;

    if (FIELD_EXISTS(newer->sum_w_vruntime))
        COPY(pick->sum, newer->sum_w_vruntime);
    else if (FIELD_EXISTS(older->avg_vruntime))
        COPY(pick->sum, older->avg_vruntime);
    if (FIELD_EXISTS(newer->sum_weight))
        COPY(pick->sum_weight, newer->sum_weight);
    else if (FIELD_EXISTS(older->avg_load))
        COPY(pick->sum_weight, older->avg_load);
    if (FIELD_EXISTS(newer->zero_vruntime))
        COPY(pick->zero_vruntime, newer->zero_vruntime);
    else if (FIELD_EXISTS(older->min_vruntime))
        COPY(pick->zero_vruntime, older->min_vruntime);
    pick->weight_shift = WEIGHT_FRACTION_BITS;
    if (FIELD_EXISTS(newer->sum_shift))
        pick->weight_shift = PEEK(newer->sum_shift);
}

/* Before se->vprot, vlag == deadline marked a slice that may run to its end. */
INLINE bool is_protected(struct sched_entity___why *curr, const struct why_entity *copy)
{
    if (FIELD_EXISTS(curr->vprot))
        return (int64_t)(copy->vruntime - PEEK(curr->vprot)) < 0;
    return FIELD_EXISTS(curr->vlag) && (uint64_t)PEEK(curr->vlag) == copy->deadline;
}

INLINE void read_pick_state(struct why_snapshot *snap, struct sched_entity *se,
                            struct cfs_rq *queue, struct rq *rq __attribute__((unused)))
{
    struct sched_entity___why *curr = (void *)PEEK(((struct cfs_rq___why *)queue)->curr);

    read_entity(&snap->pick.se, se);
    read_entity(&snap->pick.curr, (void *)curr);
    read_average(&snap->pick, queue);
    if (PEEK(curr->on_rq))
        snap->flags |= SNAP_CURR_ON_RQ;
    if (is_protected(curr, &snap->pick.curr))
        snap->flags |= SNAP_CURR_PROTECTED;
    snap->flags |= eligibility_flags(queue, rq, snap->pick.se.vruntime);
}

INLINE void read_limit(struct why_limit *limit, struct cfs_rq *queue)
{
    struct cfs_rq___why *fields = (void *)queue;
    struct task_group___why *group = (void *)PEEK(queue->tg);

    if (!FIELD_EXISTS(fields->runtime_remaining))
        return;
    COPY(limit->remaining_ns, fields->runtime_remaining);
    COPY(limit->quota_ns, group->cfs_bandwidth.quota);
    COPY(limit->period_ns, group->cfs_bandwidth.period);
}

INLINE uint32_t queue_group(struct cfs_rq *queue)
{
    struct task_group *group = PEEK(queue->tg);
    struct task_group___why *fields = (void *)group;
    struct cgroup *cgroup = PEEK(group->css.cgroup);

    if (cgroup || !FIELD_EXISTS(fields->autogroup))
        return cgroup_inode(cgroup);
    struct autogroup___why *autogroup = PEEK(fields->autogroup);
    return WHY_AUTOGROUP | PEEK(autogroup->id);
}

/*
 * Walks up from the thread's cfs_rq. Only those on the running task's path have a `curr`, so the
 * first that does is where the thread lost the pick. A throttled thread stops at the first cfs_rq
 * with `throttled` set.
 */
INLINE void find_obstacle(struct why_snapshot *snap, struct sched_entity *entity,
                          struct cfs_rq *queue, struct rq *rq)
{
    /* Both tests are a mask over one word, which halves the size of the unrolled loop. */
    uint64_t offset = FIELD_OFFSET(((struct cfs_rq___why *)queue)->curr), mask = UINT64_MAX;

    if (FIELD_EXISTS(queue->throttled) && snap->flags & SNAP_QUOTA) {
        offset = FIELD_OFFSET(queue->throttled);
        mask = FIELD_MASK(queue->throttled);
    }
    OPAQUE(offset);
    OPAQUE(mask);
    UNROLL_FOR_4_18
    for (int level = 0; level < WHY_LEVELS; level++) {
        uint64_t word;
        read_kernel(&word, sizeof(word), (char *)queue + offset);
        if (word & mask)
            goto found;
        if (level == WHY_LEVELS - 1)
            break;
        entity = PEEK(entity->parent);
        if (!entity)
            return;
        queue = PEEK(entity->cfs_rq);
    }
    return;
found:
    snap->level = snap->depth - PEEK(((struct sched_entity___why *)entity)->depth);
    snap->flags |= SNAP_FOUND;
    if (snap->flags & SNAP_QUOTA)
        read_limit(&snap->limit, queue);
    else
        read_pick_state(snap, entity, queue, rq);
}

INLINE void take_snapshot(struct why_snapshot *snap, struct task_struct *task, uint32_t cpu)
{
    int on_rq = PEEK(task->on_rq);
    struct cfs_rq *queue = PEEK(task->se.cfs_rq);
    struct rq *rq = PEEK(queue->rq);

    __builtin_memset(snap, 0, sizeof(*snap));
    if (on_rq == TASK_ON_RQ_MIGRATING)
        return;
    COPY(snap->host_tid, task->pid);
    if (!on_rq || (uint32_t)PEEK(rq->cpu) != cpu) {
        snap->flags = SNAP_GONE;
        return;
    }
    snap->group = queue_group(queue);
    snap->depth = PEEK(((struct sched_entity___why *)&task->se)->depth);

    int prio = PEEK(task->prio);
    if (prio < FIRST_FAIR_PRIO) {
        snap->flags = SNAP_NOT_FAIR;
        if (task_is_out_of_budget(task, prio, rq))
            snap->flags |= SNAP_CLASS_BUDGET;
        return;
    }

    read_entity(&snap->own, &task->se);

    struct throttle_clock clock = cfs_rq_throttle_clock(queue, rq);
    snap->throttled_total_ns = clock.total_ns;
    if (cfs_rq_is_throttled(UNTRUSTED, queue)) {
        snap->flags = SNAP_QUOTA;
        snap->limit.throttled_for_ns = clock.now_ns - clock.began_ns;
    } else if (!PEEK(((struct sched_entity___why *)&task->se)->on_rq)) {
        snap->flags = SNAP_NOT_FAIR; /* it is on sched_ext */
        return;
    }
    find_obstacle(snap, &task->se, queue, rq);
}
