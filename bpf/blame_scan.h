/*
 * Reading the runqueues from outside, for what no hook will say in time: who runs in a slice that
 * never ends, and who has waited since before we attached. Userspace pokes us for each step. No
 * runqueue is locked and no other CPU is disturbed, so every pointer is checked and the log is not
 * written.
 */
#pragma once

#include "bpf/blame_cgroups.h"
#include "bpf/blame_interrupts.h"
#include "bpf/poke.h"

MAP(scan, MAP_ARRAY, uint32_t, struct rq_scan_state, 1, MAP_MMAPABLE);

INLINE void scan_next_process(struct rq_scan_state *asked)
{
    struct rq *rq = next_process_runqueue(&asked->node);

    asked->cpu = PEEK(rq->cpu);
    struct cpu_state *state = array_at(&cpus, asked->cpu);
    asked->has_cpu = 0;
    if (state && rq) {
        state->rq = (uint64_t)rq;
        asked->has_cpu = 1;
    }
}

/* NULL between one process and the next. */
INLINE struct task_struct *scan_next_thread(struct rq_scan_state *asked)
{
    struct task_struct *self = (struct task_struct *)current_task();
    struct list_head *own = &PEEK(self->group_leader)->tasks;
    struct list_head *node = (struct list_head *)asked->node;

    node = node ? PEEK(node->next) : NULL;
    if (node && (uint64_t)node != asked->threads) {
        asked->node = (uint64_t)node;
        return CONTAINER_OF(node, struct task_struct, thread_node);
    }
    struct list_head *process = asked->process ? (struct list_head *)asked->process : own;
    process = PEEK(process->next);
    struct signal_struct *signal = PEEK(CONTAINER_OF(process, struct task_struct, tasks)->signal);
    asked->process = (uint64_t)process;
    asked->node = asked->threads = (uint64_t)&signal->thread_head;
    if (!process || process == own)
        asked->step = SCAN_FINISHED;
    return NULL;
}

INLINE struct task_struct *scan_runner(struct rq_scan_state *asked, struct cpu_state *state)
{
    struct scanned_rq *found = &asked->found_cpu;
    struct rq *rq = (struct rq *)state->rq;

    found->cursor = state->cursor;
    found->moved_ns = state->moved_ns;
    found->arrivals_lost = state->arrivals_lost;
    fence(asked->cpu);
    /* rq->curr changes just before the hook runs, and the log must agree with the answer. */
    struct task_struct *task = (struct task_struct *)state->running_task;
    struct task_struct *current = PEEK(rq->curr);
    uint64_t arrived_ns = task_arrived_ns(current);
    fence(asked->cpu);
    found->switched_ns = state->switched_ns;
    found->is_torn = state->logged_ns < found->switched_ns;
    fence(asked->cpu);
    found->is_torn |= state->cursor != found->cursor;
    found->missed_ns = 0;
    if (!task) {
        task = current;
    } else if (task != current && (arrived_ns > found->switched_ns || current == PEEK(rq->idle))) {
        /* If this is an ordinary switch to idle after all, its hook is about to move the cursor. */
        found->missed_ns = arrived_ns > found->switched_ns ? arrived_ns : found->switched_ns;
        task = current;
    }
    found->online = PEEK(rq->online);
    uint64_t task_clock_ns = PEEK(rq->clock_task);
    found->clock_ns = PEEK(rq->clock);
    found->stolen_ns = rq_stolen_ns(rq);
    /* Zero, if the clocks were updated between the two reads. */
    found->interrupted_ns =
        PEEK(rq->clock_task) == task_clock_ns ? found->clock_ns - task_clock_ns : 0;
    found->irq_ns = rq_irq_ns(rq);
    found->counts = state->counts;
    asked->node = (uint64_t)&rq->cfs_tasks;
    asked->last = (uint64_t)PEEK(rq->cfs_tasks.prev);
    asked->has_cpu = 1;
    return task;
}

INLINE void scan_task(void *context, struct rq_scan_state *asked, struct cpu_state *state,
                      struct task_struct *task)
{
    struct scanned_task *found = &asked->found_task;
    struct cfs_rq *queue = PEEK(task->se.cfs_rq);
    struct blame_settings *wanted = array_at(&settings, 0);
    struct group_list *list = array_at(&lists, asked->cpu);

    if (!wanted || !list)
        return;
    found->tid = PEEK(task->pid);
    found->queued_ns = really_queued_ns(list, task, task_queued_ns(UNTRUSTED, task));
    found->limiter = 0;
    found->packed = sample_group(UNTRUSTED, queue);
    found->read_ns = PEEK(((struct rq *)state->rq)->clock);
    read_throttle(&found->throttle, queue, (struct rq *)state->rq);
    if (found->seen.flags & SEEN_THROTTLED)
        found->limiter = find_limiter(task);
    if (task_is_realtime(UNTRUSTED, task)) {
        found->seen.flags |= TASK_REALTIME;
        if (task_is_out_of_budget(task, PEEK(task->prio), (struct rq *)state->rq))
            found->limiter = REALTIME_LIMITER;
    }
    if ((uint32_t)PEEK(task->nr_cpus_allowed) < wanted->shared_cpus)
        found->seen.flags |= TASK_PINNED;
    if (found->tid)
        describe_thread(context, task, found->tid, PEEK(task->tgid));
    else
        found->packed = FLAG(TASK_IDLE) | (is_forced_idle(state) ? FLAG(TASK_FORCED_IDLE) : 0);
    asked->has_task = 1;
}

/* Has the CPU add a waiting group to its list, if it is not there yet. */
INLINE void scan_report_unlisted(struct rq_scan_state *asked, struct cpu_state *state,
                                 struct task_struct *task)
{
    struct group_list *list = array_at(&lists, asked->cpu);
    uint64_t seen = asked->found_task.packed;

    if (!list || !asked->found_task.seen.slot || seen & FLAG(TASK_REALTIME) ||
        *list_position(list, seen))
        return;
    if (state->listed >= CONSTANT(max_groups))
        asked->found_task.seen.flags |= SEEN_UNLISTED;
    else if (state->arrivals_posted - state->arrivals_taken < MAX_ARRIVALS / 2)
        post_arrival(state, task, 0);
}

/* Real-time tasks are not on rq->cfs_tasks, and nor are those on a throttled_limbo_list. */
INLINE void scan_other_thread(void *context, struct rq_scan_state *asked)
{
    bool is_asked_for = asked->step == SCAN_THREAD;
    struct task_struct *task = is_asked_for ? (void *)asked->node : scan_next_thread(asked);

    asked->has_task = 0;
    if (!task)
        return;
    uint32_t cpu = task_cpu(UNTRUSTED, task);
    bool has_run_since = false;
    if (is_asked_for) {
        if (cpu != asked->cpu || (uint32_t)PEEK(task->pid) != asked->tid)
            return;
        has_run_since = task_arrived_ns(task) >= asked->last;
    } else if (!task_is_realtime(UNTRUSTED, task) &&
               !(FIELD_EXISTS(task->throttled) && PEEK(task->throttled))) {
        return;
    }
    asked->cpu = cpu;
    struct cpu_state *state = array_at(&cpus, cpu);
    if (!state || !state->rq ||
        !(has_run_since || (task_is_runnable(UNTRUSTED, task) && !task_has_yielded_period(task))))
        return;
    scan_task(context, asked, state, task);
    if (has_run_since)
        asked->found_task.queued_ns = 0;
    if (!is_asked_for)
        scan_report_unlisted(asked, state, task);
}

INLINE struct list_head *scan_neighbor(struct rq_scan_state *asked, struct list_head *node)
{
    return asked->backwards ? PEEK(node->prev) : PEEK(node->next);
}

INLINE void rq_scan_step(void *context, struct rq_scan_state *asked)
{
    if (asked->step == SCAN_FIND_CPUS) {
        scan_next_process(asked);
        return;
    }
    struct cpu_state *state = array_at(&cpus, asked->cpu);
    uint32_t step = asked->step;
    asked->step = SCAN_DISTURBED;
    asked->has_task = 0;
    if (!state || !state->rq)
        return;

    struct rq *rq = (struct rq *)state->rq;
    struct task_struct *task;
    bool skip = false;
    if (step == SCAN_RUNNER) {
        task = scan_runner(asked, state);
    } else if (step == SCAN_QUEUED) {
        task = CONTAINER_OF(asked->node, struct task_struct, se.group_node);
        struct cfs_rq *queue = PEEK(task->se.cfs_rq);
        if (PEEK(queue->rq) != rq)
            return;
        skip = task == PEEK(rq->curr) || task_is_delayed(UNTRUSTED, task);
    } else {
        return;
    }
    if (!skip) {
        scan_task(context, asked, state, task);
        if (step == SCAN_QUEUED)
            scan_report_unlisted(asked, state, task);
    }

    struct list_head *node = (struct list_head *)asked->node;
    struct list_head *next = scan_neighbor(asked, node);
    if (next == &rq->cfs_tasks && asked->goes_round)
        next = scan_neighbor(asked, next);
    asked->node = (uint64_t)next;
    /* The load balancer rotates cfs_tasks with no hook, and the walk then ends at another task. */
    if (next == &rq->cfs_tasks)
        asked->step = (uint64_t)node == asked->last ? SCAN_FINISHED : SCAN_DISTURBED;
    else if (next != node)
        asked->step = SCAN_QUEUED;
}

INLINE struct rq_scan_state *poked_scan(uint64_t *arguments)
{
    uint32_t argument;

    return take_poke(arguments, &argument) && argument == POKE_RQ_SCAN ? array_at(&scan, 0) : NULL;
}

POKED int on_scan(uint64_t *arguments)
{
    struct rq_scan_state *asked = poked_scan(arguments);

    if (asked && asked->step >= SCAN_FIND_CPUS)
        rq_scan_step(arguments, asked);
    return 0;
}

/* One program for all three would be too long for 4.18. */
POKED int on_other_threads(uint64_t *arguments)
{
    struct rq_scan_state *asked = poked_scan(arguments);

    if (asked && (asked->step == SCAN_FIND_OTHERS || asked->step == SCAN_THREAD))
        scan_other_thread(arguments, asked);
    return 0;
}

POKED int on_moved_threads(uint64_t *arguments)
{
    struct rq_scan_state *asked = poked_scan(arguments);

    if (asked && asked->step == SCAN_MOVED &&
        !post_moved_threads(&asked->move, asked->move.moved_ns))
        asked->move.node = 0;
    return 0;
}
