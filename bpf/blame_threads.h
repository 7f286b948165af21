/* Telling userspace who a thread is, once in each epoch. */
#pragma once

#include "bpf/blame_log.h"

/* Past this many in an epoch, a thread that renames itself keeps its name until the next. */
#define RENAMES_PER_EPOCH 8

MAP(described, MAP_ARRAY, uint32_t, struct thread_marks, MARK_PAGES, 0);

INLINE struct thread_marks *marks_of(uint32_t tid)
{
    return array_at(&described, tid >> MARK_PAGE_BITS & (MARK_PAGES - 1));
}

INLINE uint64_t mark_bit(uint32_t tid)
{
    return UINT64_C(1) << (tid >> MARK_CELL_BITS & 63);
}

/* Has it described again. For a process's first thread, any thread of the process will do. */
INLINE void forget_thread(uint32_t tid)
{
    struct thread_marks *marks = marks_of(tid);

    if (!marks)
        return;
    *AT(marks->described, tid) &= ~mark_bit(tid);
    *AT(marks->renames, tid) = 0;
}

/* Fires for an exec too. */
RAW_TRACEPOINT(task_rename) int on_rename(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    uint32_t tid = PEEK(task->pid);
    struct thread_marks *marks = marks_of(tid);

    if (!marks)
        return 0;
    uint64_t *mark = AT(marks->described, tid);
    uint8_t *renames = AT(marks->renames, tid);
    if (!(*mark & mark_bit(tid)))
        return 0;
    if (*renames < RENAMES_PER_EPOCH)
        ++*renames;
    else if (!PEEK_BITS(task, in_execve))
        return 0;
    *mark &= ~mark_bit(tid);
    return 0;
}

INLINE bool is_described(uint32_t tid)
{
    struct thread_marks *marks = marks_of(tid);

    return !marks || *AT(marks->described, tid) & mark_bit(tid);
}

INLINE void mark_described(uint32_t tid)
{
    struct thread_marks *marks = marks_of(tid);

    if (marks)
        *AT(marks->described, tid) |= mark_bit(tid);
}

/* A caller that does not have the process's id at hand passes the thread's twice. */
INLINE void describe_thread(void *context, struct task_struct *task, uint32_t tid, uint32_t tgid)
{
    if (likely(is_described(tid) && (tid == tgid || is_described(tgid))))
        return;

    struct task_struct *leader = PEEK(task->group_leader);
    struct thread_record record = {.kind = RECORD_THREAD,
                                   .tid = tid,
                                   .tgid = PEEK(task->tgid),
                                   .is_kernel_thread = PEEK(task->flags) & PF_KTHREAD,
                                   .time_ns = monotonic_ns(),
                                   .task = (uint64_t)task,
                                   .leader = (uint64_t)leader};
    read_kernel(record.name, sizeof(record.name), task->comm);
    read_kernel(record.comm, sizeof(record.comm), leader->comm);
    record.unit = cgroup_inode(task_cgroup(task, CONSTANT(unit_hierarchy)));
    struct cfs_rq *queue = PEEK(task->se.cfs_rq);
    struct task_group *group = PEEK(queue->tg);
    record.group = cgroup_inode(PEEK(group->css.cgroup));
    /* If the ring is full, its next hook tries again. */
    if (ring_output(context, &records, THIS_CPU_RING, &record, sizeof(record)))
        return;
    mark_described(tid);
    mark_described(record.tgid);
}
