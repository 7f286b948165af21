/*
 * Proves that kernel memory can be read, and that types which did not come from the kernel fit it.
 * A thread renames itself, and the program reads that thread through the types, comparing what it
 * finds with what the kernel's helpers say and with pointers that must lead back to where they
 * started. No id has to cross into user space, so PID and cgroup namespaces make no difference.
 */
#include "bpf/selfcheck.h"
#include "bpf/kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct sched_entity___selfcheck {
    unsigned int on_rq;
    uint64_t exec_start;
};
#pragma clang attribute pop

#define PID_LIMIT (1U << 22)
#define MAX_PRIO 140
#define ROOT_CSS_ID 1
#define DEEPER_THAN_ANY_CGROUP 256
/* The kernel accounts for a running task at least once a second, even with the tick stopped. */
#define MAX_UNACCOUNTED_NS 10000000000ULL

LICENSE;
MAP(selfcheck, MAP_ARRAY, uint32_t, struct selfcheck, 1, 0);
HELPER(80, uint64_t, current_cgroup_id, void);

INLINE bool has_name(const struct selfcheck *check, const void *address)
{
    uint64_t name[2] = {0};

    read_kernel_string(name, sizeof(name), address);
    return name[0] == check->name[0] && name[1] == check->name[1];
}

INLINE bool pid_fits(struct task_struct *task)
{
    struct task_struct *leader = PEEK(task->group_leader);
    uint32_t tgid = PEEK(task->tgid);

    return ((uint64_t)tgid << 32 | (uint32_t)PEEK(task->pid)) == current_pid_tgid() &&
           (uint32_t)PEEK(leader->pid) == tgid;
}

INLINE bool cgroup_fits(struct task_struct *task)
{
    struct cgroup *cgroup = task_cgroup(task, 0);

    return cgroup_inode(cgroup) == (uint32_t)current_cgroup_id() &&
           PEEK(cgroup->self.cgroup) == cgroup;
}

INLINE bool state_fits(struct task_struct *task)
{
    return task_state(UNTRUSTED, task) == 0 && PEEK(task->on_rq) == TASK_ON_RQ_QUEUED &&
           PEEK(task->prio) < MAX_PRIO && task_cpu(UNTRUSTED, task) == this_cpu();
}

INLINE bool runqueue_fits(struct task_struct *task, struct rq *rq)
{
    return PEEK(rq->curr) == task && (uint32_t)PEEK(rq->cpu) == this_cpu() &&
           PEEK(rq->cfs.rq) == rq;
}

/* Our own group may be an autogroup, which has no cgroup; the root group always has one. */
INLINE bool group_fits(struct rq *rq)
{
    struct task_group *root = PEEK(rq->cfs.tg);
    struct cgroup *cgroup = PEEK(root->css.cgroup);

    return cgroup && PEEK(cgroup->self.cgroup) == cgroup && PEEK(root->css.id) == ROOT_CSS_ID &&
           !PEEK(root->css.parent);
}

INLINE bool counters_fit(struct task_struct *task, struct cfs_rq *queue, struct rq *rq)
{
    struct sched_entity___selfcheck *entity = (void *)&task->se;
    uint64_t accounted_ns = PEEK(entity->exec_start), task_clock_ns = PEEK(rq->clock_task);
    uint32_t runnable = cfs_rq_runnable(UNTRUSTED, queue);

    if (FIELD_EXISTS(queue->throttle_count) &&
        (uint32_t)PEEK(queue->throttle_count) >= DEEPER_THAN_ANY_CGROUP)
        return false;
    return runnable >= PEEK(entity->on_rq) && runnable < PID_LIMIT &&
           task_clock_ns - accounted_ns < MAX_UNACCOUNTED_NS && task_clock_ns <= PEEK(rq->clock);
}

INLINE void note(struct selfcheck *check, enum selfcheck_fact fact, bool holds)
{
    check->held[fact] += holds;
}

RAW_TRACEPOINT(task_rename) int check_self(uint64_t *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    uint32_t first = 0;
    struct selfcheck *check = map_lookup(&selfcheck, &first);

    if (!check || !has_name(check, (void *)arguments[1]))
        return 0;
    check->runs++;
    if (!CONSTANT(proves_types))
        return 0;

    struct cfs_rq *queue = PEEK(task->se.cfs_rq);
    struct rq *rq = PEEK(queue->rq);
    note(check, FACT_PID, pid_fits(task));
    note(check, FACT_NAME, has_name(check, task->comm));
    note(check, FACT_CGROUP, cgroup_fits(task));
    note(check, FACT_TASK_STATE, state_fits(task));
    note(check, FACT_RUNQUEUE, runqueue_fits(task, rq));
    note(check, FACT_TASK_GROUP, group_fits(rq));
    note(check, FACT_COUNTERS, counters_fit(task, queue, rq));
    return 0;
}

#if OBJECT == 510
/* Never attached. It loads where all that the 5.10 objects rely on is there. */
TRACEPOINT(sched_switch) int probe_features(uint64_t *arguments)
{
    struct task_struct *task = (void *)arguments[1];
    uint32_t sum = task->pid;

#pragma nounroll
    for (uint32_t i = 0; i < 2; i++) {
        OPAQUE(i);
        sum += PEEK(task->tgid);
    }
    OPAQUE(sum);
    return 0;
}

#ifndef __TARGET_x86_64
RAW_TRACEPOINT(sched_switch) int probe_exchange(void *context __attribute__((unused)))
{
    ordered_exchange();
    return 0;
}
#endif
#endif
