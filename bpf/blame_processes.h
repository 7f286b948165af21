/* Telling userspace who a process is, once in each epoch. */
#pragma once

#include "bpf/blame_log.h"

/* Past this many in an epoch, a process that renames itself keeps its name until the next. */
#define RENAMES_PER_EPOCH 8

MAP(described, MAP_ARRAY, uint32_t, struct process_marks, MARK_PAGES, 0);

INLINE struct process_marks *marks_of(uint32_t tgid)
{
    return array_at(&described, tgid >> MARK_PAGE_BITS & (MARK_PAGES - 1));
}

INLINE uint64_t mark_bit(uint32_t tgid)
{
    return UINT64_C(1) << (tgid >> MARK_CELL_BITS & 63);
}

/* Has a process described again: its id is new, or its unit has changed. */
INLINE void forget_process(uint32_t tgid)
{
    struct process_marks *marks = marks_of(tgid);

    if (!marks)
        return;
    *AT(marks->described, tgid) &= ~mark_bit(tgid);
    *AT(marks->renames, tgid) = 0;
}

/* Fires for an exec too. A process goes by the name of its first thread. */
RAW_TRACEPOINT(task_rename) int on_rename(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    uint32_t tgid = PEEK(task->tgid);
    struct process_marks *marks = marks_of(tgid);

    if (!marks || (uint32_t)PEEK(task->pid) != tgid)
        return 0;
    uint64_t *mark = AT(marks->described, tgid);
    uint8_t *renames = AT(marks->renames, tgid);
    if (!(*mark & mark_bit(tgid)))
        return 0;
    if (*renames < RENAMES_PER_EPOCH)
        ++*renames;
    else if (!PEEK_BITS(task, in_execve))
        return 0;
    *mark &= ~mark_bit(tgid);
    return 0;
}

INLINE void describe_process(void *context, struct task_struct *task, uint32_t tgid)
{
    struct process_marks *marks = marks_of(tgid);

    if (!marks)
        return;
    uint64_t *mark = AT(marks->described, tgid);
    if (likely(*mark & mark_bit(tgid)))
        return;

    struct process_record record = {.kind = RECORD_PROCESS, .tgid = tgid};
    struct task_struct *leader = PEEK(task->group_leader);
    record.is_kernel_thread = PEEK(task->flags) & PF_KTHREAD;
    read_kernel(record.comm, sizeof(record.comm), leader->comm);
    record.unit = cgroup_inode(task_cgroup(task, CONSTANT(unit_hierarchy)));
    struct cfs_rq *queue = PEEK(task->se.cfs_rq);
    struct task_group *group = PEEK(queue->tg);
    record.group = cgroup_inode(PEEK(group->css.cgroup));
    /* If the ring is full, the next run tries again. */
    if (ring_output(context, &records, THIS_CPU_RING, &record, sizeof(record)) == 0)
        *mark |= mark_bit(tgid);
}
