/* A task has one id in each PID namespace from the host's down to its own. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/targets_types.h"

/* sizeof(struct upid): an int and a pointer, on every 64-bit kernel. */
#define UPID_SIZE 16

/* task->thread_pid; upstream 4.18 and RHEL 8.0 have task->pids[PIDTYPE_PID].pid instead. */
INLINE struct pid___targets *task_pid(struct task_struct *task)
{
    struct task_struct___targets *newer = (void *)task;
    struct task_struct___pid_links *older = (void *)task;

    if (FIELD_EXISTS(newer->thread_pid))
        return PEEK(newer->thread_pid);
    return PEEK(older->pids[0].pid);
}

/* pid->numbers[level].nr, if the namespace at that level has this inode number; else 0. */
INLINE uint32_t pid_in_namespace(struct pid___targets *pid, uint64_t level, uint64_t inode)
{
    if (PEEK(pid->level) < level)
        return 0;
    struct upid___targets *id =
        (void *)((char *)pid + FIELD_OFFSET(pid->numbers) + level * UPID_SIZE);
    struct pid_namespace___targets *space = PEEK(id->ns);
    return PEEK(space->ns.inum) == inode ? PEEK(id->nr) : 0;
}
