/*
 * Each way in which kernels differ, as one small accessor. They choose by field, never by version.
 * `how` is TRUSTED for a pointer that came from a TRACEPOINT's arguments, else UNTRUSTED.
 */
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/pause.h"
#include "bpf/runtime.h"

enum trust {
    UNTRUSTED,
    TRUSTED,
    COPIED, /* into a map */
};

#define GET(how, field) ((how) == COPIED ? (field) : (how) == TRUSTED ? READ(field) : PEEK(field))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)((char *)(pointer)-FIELD_OFFSET(((type *)0)->member)))

#define TASK_ON_RQ_QUEUED 1
#define TASK_ON_RQ_MIGRATING 2
#define PF_KTHREAD 0x00200000
#define FIRST_FAIR_PRIO 100
#define MAX_HIERARCHIES 16

/* In task_struct up to 5.15 and on all of RHEL 8 and 9, later in thread_info. */
INLINE uint32_t task_cpu(enum trust how, struct task_struct *task)
{
    struct task_struct___older *older = (void *)task;

    if (FIELD_EXISTS(older->cpu))
        return GET(how, older->cpu);
    return GET(how, task->thread_info.cpu);
}

/* Renamed and narrowed in 5.14 and RHEL 8.6. */
INLINE uint32_t task_state(enum trust how, struct task_struct *task)
{
    struct task_struct___older *older = (void *)task;

    if (FIELD_EXISTS(task->__state))
        return GET(how, task->__state);
    return GET(how, older->state);
}

/* By effective priority, so a task that inherited a real-time one counts. Deadline tasks too. */
INLINE bool task_is_realtime(enum trust how, struct task_struct *task)
{
    return GET(how, task->prio) < FIRST_FAIR_PRIO;
}

/* Since 6.12 a task that went to sleep can stay queued for a while. */
INLINE bool task_is_delayed(enum trust how, struct task_struct *task)
{
    return FIELD_EXISTS(task->se.sched_delayed) && GET(how, task->se.sched_delayed);
}

/* When it joined its CPU's queue, on that CPU's clock; 0 if it runs or the kernel keeps no note. */
INLINE uint64_t task_queued_ns(enum trust how, struct task_struct *task)
{
    if (FIELD_EXISTS(task->sched_info.last_queued))
        return GET(how, task->sched_info.last_queued);
    return 0;
}

/* When it last got a CPU, noted just after sched_switch; 0 for idle, or if no note is kept. */
INLINE uint64_t task_arrived_ns(struct task_struct *task)
{
    return FIELD_EXISTS(task->sched_info.last_arrival) ? PEEK(task->sched_info.last_arrival) : 0;
}

/* The fair tasks that want this CPU, in the group and below it, the running one included. */
INLINE uint32_t queue_runnable(enum trust how, struct cfs_rq *queue)
{
    struct cfs_rq___older *older = (void *)queue;

    if (FIELD_EXISTS(queue->h_nr_runnable))
        return GET(how, queue->h_nr_runnable);
    uint32_t queued = GET(how, older->h_nr_running);
    if (!FIELD_EXISTS(older->h_nr_delayed))
        return queued;
    /* Some 6.12 kernels count delayed groups here as well as delayed tasks. */
    uint32_t delayed = GET(how, older->h_nr_delayed);
    return queued > delayed ? queued - delayed : 0;
}

/* By its own limit or by any ancestor's. */
INLINE bool queue_is_throttled(enum trust how, struct cfs_rq *queue)
{
    return FIELD_EXISTS(queue->throttle_count) && GET(how, queue->throttle_count);
}

/* The flag is an int up to 6.12, and one bit later. */
INLINE bool queue_ran_out(struct cfs_rq *queue)
{
    return FIELD_EXISTS(queue->throttled) && PEEK_BITS(queue, throttled);
}

/* Kernels that throttle by task park them on a list, where no counter has them. */
INLINE bool queue_has_parked_tasks(struct cfs_rq *queue)
{
    return FIELD_EXISTS(queue->throttled_limbo_list) &&
           PEEK(queue->throttled_limbo_list.next) != &queue->throttled_limbo_list;
}

struct throttle_clock {
    uint64_t now_ns;
    uint64_t began_ns; /* of the current episode; meaningless unless throttled */
    uint64_t total_ns; /* of finished episodes: it grows at the unthrottle, which has no hook */
};

/* The kernel times throttling on one of three clocks. The first is exact. */
INLINE struct throttle_clock queue_throttle_clock(struct cfs_rq *queue, struct rq *rq)
{
    struct cfs_rq___older *older = (void *)queue;
    struct throttle_clock clock = {0};

    if (FIELD_EXISTS(queue->throttled_clock_self)) {
        clock.now_ns = PEEK(rq->clock);
        clock.began_ns = PEEK(queue->throttled_clock_self);
        clock.total_ns = PEEK(queue->throttled_clock_self_time);
        /* This one starts only once a task is held back. */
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

INLINE uint64_t rq_stolen_ns(struct rq *rq)
{
    return FIELD_EXISTS(rq->prev_steal_time_rq) ? PEEK(rq->prev_steal_time_rq) : 0;
}

/* It stands still where accounting is off, as it is once the TSC is found unstable. */
INLINE uint64_t rq_irq_ns(struct rq *rq)
{
    return FIELD_EXISTS(rq->prev_irq_time) ? PEEK(rq->prev_irq_time) : 0;
}

/* Under core scheduling, how many times a CPU of this core has begun to idle on waiting tasks. */
INLINE bool rq_forced_idles(enum trust how, struct rq *rq, uint32_t *count)
{
    if (!FIELD_EXISTS(rq->core_forceidle_seq) || !GET(how, rq->core_enabled))
        return false;
    struct rq *core = GET(how, rq->core);
    *count = GET(how, core->core_forceidle_seq);
    return true;
}

INLINE bool rq_core_may_be_forcing(struct rq *rq)
{
    if (!FIELD_EXISTS(rq->core_forceidle_count))
        return true;
    struct rq *core = PEEK(rq->core);
    return PEEK(core->core_forceidle_count);
}

/*
 * Nothing else leads to any CPU's runqueue on every kernel, but each CPU has threads of its own.
 * Steps `*node`, at first 0, along the list of processes. NULL if one exited underfoot.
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
    bool is_sound = rq && PEEK(rq->cfs.rq) == rq;
    *node = is_sound ? (uint64_t)at : 0;
    return is_sound ? rq : NULL;
}

/*
 * From hrtimer_expire_entry's arguments: for how long the CPU has just executed nothing, as in a
 * paused guest, or 0. `quiet_ns` is the time since it was last known to, because a timer can also
 * be late for having been set in the past.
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

/* The low half of the directory's inode number. Up to RHEL 8.8 the high half is a generation. */
INLINE uint32_t cgroup_inode(struct cgroup *cgroup)
{
    struct kernfs_node *node = PEEK(cgroup->kn);
    struct kernfs_node___id_union *older = (void *)node;

    if (FIELD_EXISTS(node->id))
        return PEEK(node->id);
    return PEEK(older->id.id);
}

/* The task's cgroup in the hierarchy with this number in /proc/PID/cgroup, or NULL. */
INLINE struct cgroup *task_cgroup(struct task_struct *task, uint64_t hierarchy)
{
    struct css_set *set = PEEK(task->cgroups);

    if (hierarchy == 0)
        return PEEK(set->dfl_cgrp);

    /* A named hierarchy has no controller to index by: only this list leads to it. */
    struct list_head *node = &set->cgrp_links;
#pragma unroll
    for (int i = 0; i < MAX_HIERARCHIES; i++) {
        node = PEEK(node->next);
        if (node == &set->cgrp_links)
            break;
        struct cgroup *cgroup = PEEK(CONTAINER_OF(node, struct cgrp_cset_link, cgrp_link)->cgrp);
        struct cgroup_root *root = PEEK(cgroup->root);
        if ((uint32_t)PEEK(root->hierarchy_id) == hierarchy)
            return cgroup;
    }
    return NULL;
}
