/* Reading a CPU group: who it is, how many of its tasks want the CPU, and whose limit holds it. */
#pragma once

#include "bpf/blame_log.h"

#define ROOT_SLOT 1
#define MAX_LIMIT_DEPTH 8
/* Far less than it takes to free a group that had a task, which needs two RCU grace periods. */
#define MEMO_NS 250000

/*
 * By slot: the group's serial number above its inode number. The kernel reuses a slot at once and a
 * serial number never, and one word cannot tear, so a new group is never taken for the old one.
 */
MAP(slots, MAP_ARRAY, uint32_t, uint64_t, MAX_SLOTS, 0);

/* The group and slot of a sample; 0 for the root group and autogroups, which have no counter. */
INLINE uint64_t identify_group(enum trust how, struct cfs_rq *queue)
{
    struct task_group *group = GET(how, queue->tg);
    uint32_t slot = GET(how, group->css.id);

    if (slot <= ROOT_SLOT)
        return 0;
    uint64_t *cached = array_at(&slots, slot);
    uint32_t serial = GET(how, group->css.serial_nr);
    uint64_t word = cached ? *cached : 0;

    if (unlikely(word >> 32 != serial)) {
        uint32_t inode = cgroup_inode(PEEK(group->css.cgroup));
        if (!cached)
            return inode | FLAG(SEEN_UNLISTED);
        *cached = word = (uint64_t)serial << 32 | inode;
    }
    return (uint32_t)word | (uint64_t)slot << SLOT_SHIFT;
}

INLINE uint64_t pack_counters(struct cfs_rq *queue, uint64_t tasks, bool is_throttled)
{
    uint64_t seen = (tasks < UINT8_MAX ? tasks : UINT8_MAX) << TASKS_SHIFT;

    if (unlikely(is_throttled))
        seen |= FLAG(SEEN_THROTTLED) | (cfs_rq_has_limbo_tasks(queue) ? FLAG(SEEN_LIMBO) : 0);
    return seen;
}

INLINE uint64_t read_counters(enum trust how, struct cfs_rq *queue)
{
    return pack_counters(queue, cfs_rq_runnable(how, queue), cfs_rq_is_throttled(how, queue));
}

/* One bpf_probe_read() of the cfs_rq up to throttle_count costs less than one for each field. */
INLINE uint64_t read_counters_at_once(struct log *log, struct cfs_rq *queue)
{
    if (!FIELD_EXISTS(queue->throttle_count) ||
        FIELD_OFFSET(queue->throttle_count) >= WINDOW_BYTES - 4)
        return read_counters(UNTRUSTED, queue);

    struct cfs_rq *copy = (struct cfs_rq *)log->list->window;
    read_kernel(copy, FIELD_OFFSET(queue->throttle_count) + FIELD_SIZE(queue->throttle_count),
                queue);
    return pack_counters(queue, cfs_rq_runnable(COPIED, copy), cfs_rq_is_throttled(COPIED, copy));
}

INLINE uint64_t sample_group(enum trust how, struct cfs_rq *queue)
{
    uint64_t who = identify_group(how, queue);

    return who ? who | read_counters(how, queue) : 0;
}

/* On 4.18 each read is a helper call, so a cfs_rq's identity is cached for MEMO_NS. */
INLINE uint64_t sample_group_of_task(struct log *log, struct cfs_rq *queue, uint64_t now_ns)
{
    if (OBJECT == 510)
        return sample_group(TRUSTED, queue);

    struct memo *memo = AT(log->list->memos, memo_index((uint64_t)queue));
    if (memo->queue != queue || now_ns > memo->expires_ns) {
        memo->queue = queue;
        memo->who = identify_group(UNTRUSTED, queue);
        memo->expires_ns = now_ns + MEMO_NS;
    }
    return memo->who ? memo->who | read_counters_at_once(log, queue) : 0;
}

/* The nearest group above a task whose own quota has run out. */
INLINE uint32_t find_limiter(struct task_struct *task)
{
    struct sched_entity *entity = &task->se;
    struct cfs_rq *queue = NULL;

#pragma unroll
    for (int depth = 0; depth < MAX_LIMIT_DEPTH; depth++) {
        queue = PEEK(entity->cfs_rq);
        if (!queue || cfs_rq_out_of_quota(queue))
            break;
        entity = PEEK(entity->parent);
        queue = NULL;
    }
    if (!queue)
        return 0;
    struct task_group *group = PEEK(queue->tg);
    return cgroup_inode(PEEK(group->css.cgroup));
}

INLINE void read_throttle(struct throttle_reading *reading, struct cfs_rq *queue, struct rq *rq)
{
    struct throttle_clock clock = cfs_rq_throttle_clock(queue, rq);

    reading->total_ns = clock.total_ns;
    reading->clock = clock.now_ns >> THROTTLE_UNIT_SHIFT;
    reading->elapsed = (clock.now_ns - clock.began_ns) >> THROTTLE_UNIT_SHIFT;
}

/*
 * Lists a sample that is about to be logged. If the group is throttled, or was, its throttle
 * clock goes first. `task` is one of its tasks, to find the limit by; `has_task` is known when
 * compiling.
 */
INLINE uint64_t follow_group(struct log *log, uint64_t seen, struct cfs_rq *queue, uint64_t now_ns,
                             bool has_task, struct task_struct *task)
{
    uint64_t before = 0;

    if (!seen)
        return 0;
    if (likely(!(seen & FLAG(SEEN_UNLISTED))))
        before = list_update(log, &seen, queue);
    if (likely(!((seen | before) & FLAG(SEEN_THROTTLED))))
        return seen;

    struct log_entry *entry = log_next(log);
    entry->tag = ENTRY_THROTTLE | (uint32_t)(uint16_t)(seen >> SLOT_SHIFT) << TAG_SUBJECT_SHIFT;
    entry->time_ns = now_ns;
    entry->limiter = 0;
    log_keep_exact(log, now_ns);
    read_throttle(&entry->throttle, queue, (struct rq *)log->state->rq);
    if (has_task && seen & FLAG(SEEN_THROTTLED))
        entry->limiter = find_limiter(task);
    /* The same quota may just have stopped groups that are waiting here, with no hook. */
    if (has_task && !(before & FLAG(SEEN_THROTTLED))) {
        log->state->rereads_due = log->state->listed;
        log->state->deferred_due_ns = 0;
    }
    log_commit(log);
    return seen;
}
