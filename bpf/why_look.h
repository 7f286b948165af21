/* Reads what stands between a waiting thread and its CPU. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/why_records.h"
#include "bpf/why_types.h"

/* Until sum_shift came, EEVDF summed weights without their ten fractional bits. */
#define WEIGHT_FRACTION_BITS 10

#if OBJECT == 510
/* What the kernel's own eligibility test last returned, for the boundary that follows a pick. */
struct answer {
    uint64_t queue, vruntime;
    uint64_t clock, load; /* a change in either makes the answer stale */
    uint64_t eligible;
};

#define ANSWERS 64
MAP(answers, MAP_PERCPU_ARRAY, uint32_t, struct answer, ANSWERS, 0);

INLINE struct answer *find_answer(uint64_t vruntime)
{
    uint32_t key = (vruntime * 0x9e3779b97f4a7c15ULL >> 32) % ANSWERS;

    return map_lookup(&answers, &key);
}

INLINE void note_answer(struct cfs_rq *queue, uint64_t vruntime, bool eligible)
{
    struct answer *answer = find_answer(vruntime);

    if (!answer)
        return;
    answer->queue = (uint64_t)queue;
    answer->vruntime = vruntime;
    answer->clock = queue->rq->clock;
    answer->load = ((struct cfs_rq___why *)queue)->load.weight;
    answer->eligible = eligible;
}

INLINE uint32_t kernel_answer(struct cfs_rq *queue, struct rq *rq, uint64_t vruntime)
{
    struct answer *answer = CONSTANT(direct_evidence) != 0 ? find_answer(vruntime) : NULL;

    if (!answer || answer->queue != (uint64_t)queue || answer->vruntime != vruntime ||
        answer->clock != PEEK(rq->clock) ||
        answer->load != PEEK(((struct cfs_rq___why *)queue)->load.weight))
        return 0;
    return answer->eligible ? LOOK_KERNEL_SAID_ELIGIBLE : LOOK_KERNEL_SAID_INELIGIBLE;
}
#else
#define kernel_answer(queue, rq, vruntime) 0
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
INLINE void read_average(struct why_contest *contest, struct cfs_rq *queue)
{
    struct cfs_rq___why *newer = (void *)queue;
    struct cfs_rq___why_older *older = (void *)queue;

    if (FIELD_EXISTS(newer->sum_w_vruntime))
        COPY(contest->sum, newer->sum_w_vruntime);
    else if (FIELD_EXISTS(older->avg_vruntime))
        COPY(contest->sum, older->avg_vruntime);
    if (FIELD_EXISTS(newer->sum_weight))
        COPY(contest->sum_weight, newer->sum_weight);
    else if (FIELD_EXISTS(older->avg_load))
        COPY(contest->sum_weight, older->avg_load);
    if (FIELD_EXISTS(newer->zero_vruntime))
        COPY(contest->zero_vruntime, newer->zero_vruntime);
    else if (FIELD_EXISTS(older->min_vruntime))
        COPY(contest->zero_vruntime, older->min_vruntime);
    contest->weight_shift = WEIGHT_FRACTION_BITS;
    if (FIELD_EXISTS(newer->sum_shift))
        contest->weight_shift = PEEK(newer->sum_shift);
}

/* Before vprot, a copy of the deadline in vlag marked a slice that may run to its end. */
INLINE bool is_protected(struct sched_entity___why *rival, const struct why_entity *copy)
{
    if (FIELD_EXISTS(rival->vprot))
        return (int64_t)(copy->vruntime - PEEK(rival->vprot)) < 0;
    return FIELD_EXISTS(rival->vlag) && (uint64_t)PEEK(rival->vlag) == copy->deadline;
}

INLINE void read_contest(struct why_look *look, struct sched_entity *mine, struct cfs_rq *queue,
                         struct rq *rq __attribute__((unused)))
{
    struct sched_entity___why *rival = (void *)PEEK(((struct cfs_rq___why *)queue)->curr);

    read_entity(&look->contest.mine, mine);
    read_entity(&look->contest.rival, (void *)rival);
    read_average(&look->contest, queue);
    if (PEEK(rival->on_rq))
        look->flags |= LOOK_RIVAL_QUEUED;
    if (is_protected(rival, &look->contest.rival))
        look->flags |= LOOK_RIVAL_PROTECTED;
    look->flags |= kernel_answer(queue, rq, look->contest.mine.vruntime);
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

INLINE bool is_out_of_class_budget(struct task_struct___why *task, int prio, struct rq___why *rq)
{
    if (prio < 0)
        return PEEK_BITS(task, dl.dl_throttled);
    return FIELD_EXISTS(rq->rt.rt_throttled) && PEEK(rq->rt.rt_throttled);
}

/*
 * Only the queues on the running task's path have a `curr`, so the first such queue above the
 * thread is where it lost. If it is throttled, the first queue that ran out is the one to name.
 */
INLINE void find_obstacle(struct why_look *look, struct sched_entity *entity, struct cfs_rq *queue,
                          struct rq *rq)
{
    /* Either test is a mask over one word, which makes the unrolled walk half as long. */
    uint64_t offset = FIELD_OFFSET(((struct cfs_rq___why *)queue)->curr), mask = UINT64_MAX;

    if (FIELD_EXISTS(queue->throttled) && look->flags & LOOK_QUOTA) {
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
    look->level = look->depth - PEEK(((struct sched_entity___why *)entity)->depth);
    look->flags |= LOOK_FOUND;
    if (look->flags & LOOK_QUOTA)
        read_limit(&look->limit, queue);
    else
        read_contest(look, entity, queue, rq);
}

INLINE void look_at(struct why_look *look, struct task_struct *task, uint32_t cpu)
{
    int on_rq = PEEK(task->on_rq);
    struct cfs_rq *queue = PEEK(task->se.cfs_rq);
    struct rq *rq = PEEK(queue->rq);

    __builtin_memset(look, 0, sizeof(*look));
    if (on_rq == TASK_ON_RQ_MIGRATING)
        return;
    COPY(look->host_tid, task->pid);
    if (!on_rq || (uint32_t)PEEK(rq->cpu) != cpu) {
        look->flags = LOOK_GONE;
        return;
    }
    look->group = queue_group(queue);
    look->depth = PEEK(((struct sched_entity___why *)&task->se)->depth);

    int prio = PEEK(task->prio);
    if (prio < FIRST_FAIR_PRIO) {
        look->flags = LOOK_NOT_FAIR;
        if (is_out_of_class_budget((void *)task, prio, (void *)rq))
            look->flags |= LOOK_CLASS_BUDGET;
        return;
    }

    read_entity(&look->own, &task->se);

    struct throttle_clock clock = cfs_rq_throttle_clock(queue, rq);
    look->throttled_total_ns = clock.total_ns;
    if (cfs_rq_is_throttled(UNTRUSTED, queue)) {
        look->flags = LOOK_QUOTA;
        look->limit.throttled_for_ns = clock.now_ns - clock.began_ns;
    } else if (!PEEK(((struct sched_entity___why *)&task->se)->on_rq)) {
        look->flags = LOOK_NOT_FAIR; /* sched_ext has it */
        return;
    }
    find_obstacle(look, &task->se, queue, rq);
}
