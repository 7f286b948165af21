/*
 * One small accessor for each way in which kernels differ. They test for a field with CO-RE, never
 * for a version. `how` is TRUSTED for a pointer that came from a TRACEPOINT's arguments, which the
 * 5.10 object can load from directly, and UNTRUSTED for one that needs bpf_probe_read().
 */
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/pause.h"
#include "bpf/runtime.h"

enum trust {
    UNTRUSTED,
    TRUSTED,
    COPIED, /* the struct is a copy in a map */
};

#define GET(how, field) ((how) == COPIED ? (field) : (how) == TRUSTED ? READ(field) : PEEK(field))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)((char *)(pointer)-FIELD_OFFSET(((type *)0)->member)))

#define TASK_ON_RQ_QUEUED 1
#define TASK_ON_RQ_MIGRATING 2
#define PF_KTHREAD 0x00200000
#define FIRST_FAIR_PRIO 100
#define MAX_HIERARCHIES 16

/* task->cpu up to 5.15 and on all of RHEL 8 and 9; later task->thread_info.cpu. */
INLINE uint32_t task_cpu(enum trust how, struct task_struct *task)
{
    struct task_struct___older *older = (void *)task;

    if (FIELD_EXISTS(older->cpu))
        return GET(how, older->cpu);
    return GET(how, task->thread_info.cpu);
}

/* task->state, a long, became the unsigned int task->__state in 5.14 and RHEL 8.6. */
INLINE uint32_t task_state(enum trust how, struct task_struct *task)
{
    struct task_struct___older *older = (void *)task;

    if (FIELD_EXISTS(task->__state))
        return GET(how, task->__state);
    return GET(how, older->state);
}

/* By task->prio, so deadline tasks and tasks boosted by priority inheritance count too. */
INLINE bool task_is_realtime(enum trust how, struct task_struct *task)
{
    return GET(how, task->prio) < FIRST_FAIR_PRIO;
}

/*
 * For a real-time task: its deadline runtime is spent, or its group's budget, or the host's. From
 * 6.12 a kernel without CONFIG_RT_GROUP_SCHED has only the first, and a server for ordinary tasks.
 */
INLINE bool task_is_out_of_budget(struct task_struct *task, int prio, struct rq *rq)
{
    if (prio < 0)
        return PEEK_BITS(task, dl.dl_throttled);
    if (!FIELD_EXISTS(rq->rt.rt_throttled))
        return false;
    struct rt_rq *own = FIELD_EXISTS(task->rt.rt_rq) ? PEEK(task->rt.rt_rq) : NULL;
    return PEEK(rq->rt.rt_throttled) || (own && PEEK(own->rt_throttled));
}

/* A deadline task that yields stays on_rq, although it wants no CPU until its next period. */
INLINE bool task_has_yielded_period(struct task_struct *task)
{
    return PEEK_BITS(task, dl.dl_yielded);
}

/* se.sched_delayed: since 6.12, EEVDF can leave a task on the runqueue after it went to sleep. */
INLINE bool task_is_delayed(enum trust how, struct task_struct *task)
{
    return FIELD_EXISTS(task->se.sched_delayed) && GET(how, task->se.sched_delayed);
}

INLINE bool task_is_runnable(enum trust how, struct task_struct *task)
{
    return GET(how, task->on_rq) == TASK_ON_RQ_QUEUED && !task_is_delayed(how, task);
}

/* sched_info.last_queued (CONFIG_SCHED_INFO): when its wait began, on rq->clock; 0 if it runs. */
INLINE uint64_t task_queued_ns(enum trust how, struct task_struct *task)
{
    if (FIELD_EXISTS(task->sched_info.last_queued))
        return GET(how, task->sched_info.last_queued);
    return 0;
}

/*
 * sched_info.last_arrival: the rq->clock at which the task last got a CPU, set just after the
 * sched_switch tracepoint. 0 for the idle task, and without CONFIG_SCHED_INFO.
 */
INLINE uint64_t task_arrived_ns(struct task_struct *task)
{
    return FIELD_EXISTS(task->sched_info.last_arrival) ? PEEK(task->sched_info.last_arrival) : 0;
}

/*
 * The runnable fair tasks in this cfs_rq and below it, the running one included. Before 6.12 that
 * is h_nr_running. From 6.12 h_nr_running includes delayed tasks, which h_nr_delayed was added to
 * count. Later kernels have h_nr_runnable instead.
 */
INLINE uint32_t cfs_rq_runnable(enum trust how, struct cfs_rq *queue)
{
    struct cfs_rq___older *older = (void *)queue;

    if (FIELD_EXISTS(queue->h_nr_runnable))
        return GET(how, queue->h_nr_runnable);
    uint32_t queued = GET(how, older->h_nr_running);
    if (!FIELD_EXISTS(older->h_nr_delayed))
        return queued;
    /* Some 6.12 kernels count delayed groups in h_nr_delayed as well as delayed tasks. */
    uint32_t delayed = GET(how, older->h_nr_delayed);
    return queued > delayed ? queued - delayed : 0;
}

/* throttle_count covers the group's own limit and its ancestors'. Needs CONFIG_CFS_BANDWIDTH. */
INLINE bool cfs_rq_is_throttled(enum trust how, struct cfs_rq *queue)
{
    return FIELD_EXISTS(queue->throttle_count) && GET(how, queue->throttle_count);
}

/* cfs_rq->throttled: the group's own quota ran out. It is an int up to 6.12, later a bitfield. */
INLINE bool cfs_rq_out_of_quota(struct cfs_rq *queue)
{
    return FIELD_EXISTS(queue->throttled) && PEEK_BITS(queue, throttled);
}

/* Kernels that throttle per task keep those on throttled_limbo_list, outside h_nr_runnable. */
INLINE bool cfs_rq_has_limbo_tasks(struct cfs_rq *queue)
{
    return FIELD_EXISTS(queue->throttled_limbo_list) &&
           PEEK(queue->throttled_limbo_list.next) != &queue->throttled_limbo_list;
}

struct throttle_clock {
    uint64_t now_ns;
    uint64_t began_ns; /* of the current throttle; meaningless unless throttled */
    uint64_t total_ns; /* of finished throttles; it grows at the unthrottle, which has no hook */
};

/*
 * How long a cfs_rq has been throttled. Kernels have up to three pairs of fields for that:
 *   throttled_clock_self  on rq->clock, and exact; added for cpu.stat.local (RHEL 9.6 has it)
 *   throttled_clock_pelt  on rq_clock_pelt(), which is scaled by CPU frequency and capacity
 *   throttled_clock_task  on rq->clock_task; the older form of throttled_clock_pelt
 */
INLINE struct throttle_clock cfs_rq_throttle_clock(struct cfs_rq *queue, struct rq *rq)
{
    struct cfs_rq___older *older = (void *)queue;
    struct throttle_clock clock = {0};

    if (FIELD_EXISTS(queue->throttled_clock_self)) {
        clock.now_ns = PEEK(rq->clock);
        clock.began_ns = PEEK(queue->throttled_clock_self);
        clock.total_ns = PEEK(queue->throttled_clock_self_time);
        /* throttled_clock_self stays 0 until the throttled cfs_rq has a task. */
        if (!clock.began_ns)
            clock.began_ns = clock.now_ns;
    } else if (FIELD_EXISTS(older->throttled_clock_pelt)) {
        clock.now_ns = PEEK(rq->clock_pelt) - PEEK(rq->lost_idle_time);
        clock.began_ns = PEEK(older->throttled_clock_pelt);
        clock.total_ns = PEEK(older->throttled_clock_pelt_time);
    } else if (FIELD_EXISTS(queue->throttle_count)) {
        clock.now_ns = PEEK(rq->clock_task);
        clock.began_ns = PEEK(older->throttled_clock_task);
        clock.total_ns = PEEK(older->throttled_clock_task_time);
    }
    return clock;
}

/* rq->prev_steal_time_rq: steal time so far. Needs CONFIG_PARAVIRT_TIME_ACCOUNTING. */
INLINE uint64_t rq_stolen_ns(struct rq *rq)
{
    return FIELD_EXISTS(rq->prev_steal_time_rq) ? PEEK(rq->prev_steal_time_rq) : 0;
}

/*
 * rq->prev_irq_time: hardirq and softirq time so far. Needs CONFIG_IRQ_TIME_ACCOUNTING, and stops
 * if the kernel turns that accounting off, as it does when the TSC is found unstable.
 */
INLINE uint64_t rq_irq_ns(struct rq *rq)
{
    return FIELD_EXISTS(rq->prev_irq_time) ? PEEK(rq->prev_irq_time) : 0;
}

/*
 * core_forceidle_seq: how often core scheduling has begun to force a CPU of this core idle while it
 * had runnable tasks. False without CONFIG_SCHED_CORE, or while core scheduling is off.
 */
INLINE bool rq_forced_idles(enum trust how, struct rq *rq, uint32_t *count)
{
    if (!FIELD_EXISTS(rq->core_forceidle_seq) || !GET(how, rq->core_enabled))
        return false;
    struct rq *core = GET(how, rq->core);
    *count = GET(how, core->core_forceidle_seq);
    return true;
}

/* core_forceidle_count: CPUs of this core forced idle now. Early core scheduling lacks it. */
INLINE bool rq_core_may_be_forcing(struct rq *rq)
{
    if (!FIELD_EXISTS(rq->core_forceidle_count))
        return true;
    struct rq *core = PEEK(rq->core);
    return PEEK(core->core_forceidle_count);
}

/*
 * Finds runqueues. Not every kernel lets BPF read the per-CPU variable `runqueues`, but each CPU
 * has kernel threads of its own, whose se.cfs_rq->rq leads there. Advances `*node`, at first 0,
 * along task->tasks. NULL if that process has exited meanwhile.
 */
INLINE struct rq *next_process_runqueue(uint64_t *node)
{
    struct list_head *at = (struct list_head *)*node;

    if (!at) {
        struct task_struct *self = (struct task_struct *)current_task();
        at = &PEEK(self->group_leader)->tasks;
    }
    at = PEEK(at->next);

    struct cfs_rq *queue = PEEK(CONTAINER_OF(at, struct task_struct, tasks)->se.cfs_rq);
    struct rq *rq = PEEK(queue->rq);
    bool is_valid = rq && PEEK(rq->cfs.rq) == rq;
    *node = is_valid ? (uint64_t)at : 0;
    return is_valid ? rq : NULL;
}

/*
 * From hrtimer_expire_entry's arguments: how long the CPU has just been stopped, as in a paused VM,
 * or 0. That is how far `now` is past timer->node.expires. A timer can also be late because it was
 * set in the past, so the result is at most `quiet_ns`, the time since the CPU last ran a hook.
 */
INLINE uint64_t timer_pause_ns(uint64_t *arguments, uint64_t quiet_ns)
{
    struct hrtimer *timer = (struct hrtimer *)arguments[0];
    int64_t now_ns = 0;

    if (likely(quiet_ns < LEAST_PAUSE_NS))
        return 0;
    read_kernel(&now_ns, sizeof(now_ns), (const void *)arguments[1]);
    int64_t late_ns = now_ns - PEEK(timer->node.expires);
    if (late_ns < LEAST_PAUSE_NS)
        return 0;
    return (uint64_t)late_ns < quiet_ns ? (uint64_t)late_ns : quiet_ns;
}

/* The inode number: the low half of cgroup->kn->id, a union kernfs_node_id up to RHEL 8.8. */
INLINE uint32_t cgroup_inode(struct cgroup *cgroup)
{
    struct kernfs_node *node = PEEK(cgroup->kn);
    struct kernfs_node___id_union *older = (void *)node;

    if (FIELD_EXISTS(node->id))
        return PEEK(node->id);
    return PEEK(older->id.id);
}

/* The task's cgroup in the hierarchy with this id in /proc/PID/cgroup (0 for v2), or NULL. */
INLINE struct cgroup *task_cgroup(struct task_struct *task, uint64_t hierarchy)
{
    struct css_set *set = PEEK(task->cgroups);

    if (hierarchy == 0)
        return PEEK(set->dfl_cgrp);

    /* A v1 hierarchy such as name=systemd has no slot in css_set->subsys, so search cgrp_links. */
    struct list_head *node = &set->cgrp_links;
#pragma unroll
    for (int i = 0; i < MAX_HIERARCHIES; i++) {
        node = PEEK(node->next);
        if (node == &set->cgrp_links)
            break;
        struct cgroup *cgroup = PEEK(CONTAINER_OF(node, struct cgrp_cset_link, cgrp_link)->cgrp);
        struct cgroup_root *root = PEEK(cgroup->root);
        uint32_t id;
        COPY(id, root->hierarchy_id);
        if (id == hierarchy)
            return cgroup;
    }
    return NULL;
}
