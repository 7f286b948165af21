/* The hooks of the blame tracer. They read and log; every judgement is left to the reducer. */
#include "bpf/blame_scan.h"

LICENSE;

/* On 4.18 each read is a helper call, so a run or a wait this short is taken to change nothing. */
#define BRIEF_RUN_NS 100000

/* The 5.10 object loads directly through the task. On 4.18 the saved pointer spares two calls. */
INLINE struct rq *runqueue_of(const struct log *log, struct task_struct *task)
{
    return OBJECT == 510 ? task->se.cfs_rq->rq : (struct rq *)log->state->rq;
}

INLINE uint64_t rq_clock_ns(const struct log *log, struct task_struct *task)
{
    struct rq *rq = runqueue_of(log, task);

    return READ(rq->clock);
}

/* From sched_info.last_queued, which the kernel clears just after this hook. */
INLINE uint32_t measure_wait(struct log *log, struct task_struct *next, uint64_t now_ns,
                             uint64_t *seen)
{
    uint64_t queued_ns = task_queued_ns(TRUSTED, next);

    if (!queued_ns || queued_ns > now_ns)
        return 0;
    uint64_t wait_ns = now_ns - queued_ns;
    if (unlikely(wait_ns >= PINNED_WAIT_NS)) {
        wait_ns = now_ns - really_queued_ns(log->list, next, queued_ns);
        struct blame_settings *wanted = array_at(&settings, 0);
        if (wanted && (uint32_t)READ(next->nr_cpus_allowed) < wanted->shared_cpus)
            *seen |= FLAG(TASK_PINNED);
        /* No header lists a task without a counter, so a batch that it waits out says nothing. */
        if (wait_ns >= EXACT_WAIT_NS || ((!(uint32_t)*seen || *seen & FLAG(TASK_REALTIME)) &&
                                         queued_ns <= log->state->earlier_opened_ns))
            log_keep_exact(log, now_ns - wait_ns);
        if (wait_ns >> WAIT_UNIT_SHIFT >= UINT32_MAX)
            return UINT32_MAX;
    }
    return (wait_ns >> WAIT_UNIT_SHIFT) + 1;
}

INLINE uint64_t realtime_flag(struct task_struct *task)
{
    return task_is_realtime(TRUSTED, task) ? FLAG(TASK_REALTIME) : 0;
}

/*
 * The kernel skips a hook that would recurse. The runs that it hid must not count as prev's. This
 * also tells of a thread that has taken its leader's id in an exec.
 */
INLINE void log_missed_switch(struct log *log, struct task_struct *prev, uint32_t tid, uint64_t ran,
                              uint64_t now_ns)
{
    struct log_entry *entry = log_next(log);

    entry->tag = ENTRY_MISSED | tid << TAG_SUBJECT_SHIFT;
    entry->time_ns = now_ns;
    entry->packed[0] = ran;
    entry->arrived_ns = task_arrived_ns(prev);
    if (log->state->running_task)
        log_commit(log);
    log->state->running_task = (uint64_t)prev;
}

/* For a real-time task that leaves the CPU and stays queued. A lower `prio` is the higher one. */
INLINE uint32_t tag_realtime(struct log *log, struct task_struct *prev, struct task_struct *next,
                             uint64_t now_ns)
{
    int prio = READ(prev->prio);

    log_keep_exact(log, now_ns);
    if (prio >= 0)
        return TAG_RUNNABLE | (READ(next->prio) > prio ? TAG_PASSED_OVER : 0);
    if (task_has_yielded_period(prev))
        return 0;
    return TAG_RUNNABLE | (PEEK_BITS(prev, dl.dl_throttled) ? TAG_PASSED_OVER | TAG_OWN_BUDGET : 0);
}

/* This CPU's runqueue is locked. A sleeping prev has left the counters, and next is in them. */
TRACEPOINT(sched_switch) int on_switch(uint64_t *arguments)
{
    struct task_struct *prev = (struct task_struct *)arguments[1];
    struct task_struct *next = (struct task_struct *)arguments[2];
    struct log log;

    if (!log_open(&log, arguments, this_cpu(), TRUSTED, prev))
        return 0;
    struct cpu_state *state = log.state;
    uint64_t now_ns = rq_clock_ns(&log, prev);
    bool is_undisturbed = now_ns < state->deferred_due_ns; /* by a cgroup move */
    bool is_brief = OBJECT == 418 && now_ns - state->switched_ns <= BRIEF_RUN_NS &&
                    state->running_task == (uint64_t)prev && state->runner_queue && is_undisturbed;
    struct cfs_rq *prev_queue =
        is_brief ? (struct cfs_rq *)state->runner_queue : READ(prev->se.cfs_rq);

    uint64_t ran = FLAG(TASK_IDLE), runs = FLAG(TASK_IDLE);
    uint32_t tag = ENTRY_SWITCH, wait = 0, tid = 0;
    if ((uint64_t)prev != state->idle_task) {
        uint64_t ids = OBJECT == 510 ? 0 : current_pid_tgid();
        tid = OBJECT == 510 ? (uint32_t)READ(prev->pid) : (uint32_t)ids;
        describe_thread(arguments, prev, tid, OBJECT == 510 ? READ(prev->tgid) : ids >> 32);
        ran = sample_group_of_task(&log, prev_queue, now_ns);
        ran = follow_group(&log, ran, prev_queue, now_ns, true, prev);
        if (!is_brief || state->runner & FLAG(TASK_REALTIME))
            ran |= realtime_flag(prev);
    }
    if (ran & FLAG(TASK_IDLE))
        state->idled_ns = now_ns;
    if (unlikely(state->running_task != (uint64_t)prev || state->running_tid != tid))
        log_missed_switch(&log, prev, tid, ran, now_ns);
    /* After prev, so that groups stopped by the same quota are read in this very hook. */
    run_deferred(&log, now_ns, prev_queue, NULL);
    check_interruptions(&log, runqueue_of(&log, prev), now_ns);
    /* Only now, or the verifier would go through the deferred reads once for each tag. */
    if (!(ran & FLAG(TASK_IDLE)) && task_is_runnable(TRUSTED, prev))
        tag |= likely(!(ran & FLAG(TASK_REALTIME))) ? TAG_RUNNABLE
                                                    : tag_realtime(&log, prev, next, now_ns);
    state->runner_queue = tid = 0;
    if ((uint64_t)next != state->idle_task) {
        const struct woken_task *woken = &log.list->woken;
        bool is_known = OBJECT == 418 && woken->task == next &&
                        now_ns - woken->woke_ns < BRIEF_RUN_NS && is_undisturbed;
        struct cfs_rq *queue = is_known ? woken->queue : READ(next->se.cfs_rq);

        tid = is_known ? woken->tid : (uint32_t)READ(next->pid);
        if (OBJECT == 418)
            state->runner_queue = (uint64_t)queue;
        if (queue == prev_queue) {
            runs = ran & ~FLAG(TASK_IDLE | TASK_REALTIME);
        } else {
            runs = sample_group_of_task(&log, queue, now_ns);
            runs = follow_group(&log, runs, queue, now_ns, false, NULL);
        }
        if (is_known) {
            runs |= woken->is_realtime ? FLAG(TASK_REALTIME) : 0;
            wait = ((now_ns - woken->woke_ns) >> WAIT_UNIT_SHIFT) + 1;
            log.list->woken.task = NULL;
        } else {
            runs |= realtime_flag(next);
            wait = measure_wait(&log, next, now_ns, &runs);
        }
        if (ran & FLAG(TASK_IDLE) && was_forced_idle(state, runqueue_of(&log, prev), wait))
            ran |= FLAG(TASK_FORCED_IDLE);
    } else {
        begin_idling(TRUSTED, state, runqueue_of(&log, prev));
    }
    /* A scan reads these and the cursor in the opposite order, and so can tell a torn copy. */
    state->switched_ns = now_ns;
    fence(log.cpu);
    state->running_task = (uint64_t)next;
    state->running_tid = tid;
    state->runner = runs;
    log_change(&log, tag | tid << TAG_SUBJECT_SHIFT, wait, now_ns, ran, runs);
    return 0;
}

INLINE uint32_t tag_woken_realtime(struct log *log, struct task_struct *task, uint64_t now_ns)
{
    int prio = READ(task->prio);
    bool is_held = task_is_out_of_budget(task, prio, (struct rq *)log->state->rq);

    /* If it waits on, no scan would know to ask. */
    if (is_held || log->state->runner & FLAG(TASK_REALTIME))
        log_keep_exact(log, now_ns);
    return is_held ? TAG_PASSED_OVER | (prio < 0 ? TAG_OWN_BUDGET : 0) : 0;
}

/* For --sample. last_queued is cleared by now, so the start of the wait has only a bound. */
INLINE void keep_departed_wait(struct log *log, struct task_struct *task, uint64_t now_ns)
{
    uint64_t from_ns = task_arrived_ns(task);

    if (from_ns < log->state->idled_ns)
        from_ns = log->state->idled_ns;
    if (from_ns <= log->batch->header.opened_ns || from_ns + EXACT_WAIT_NS <= now_ns)
        log_keep_exact(log, from_ns);
}

/* The runqueue of the task's CPU is locked, and its counters have changed. We may run elsewhere. */
INLINE void log_task(void *context, struct task_struct *task, uint32_t tag, uint32_t waker)
{
    struct cfs_rq *queue = READ(task->se.cfs_rq);
    bool is_leaving = tag == ENTRY_SEEN;
    uint32_t tid = READ(task->pid);
    struct log log;

    if (!log_open(&log, context, task_cpu(TRUSTED, task), TRUSTED, task))
        return;
    uint64_t now_ns = rq_clock_ns(&log, task);
    if (!is_leaving) {
        note_late_wakeup(&log, task, now_ns);
        time_wakeup(log.state, now_ns);
    }
    describe_thread(context, task, tid, tid);
    uint64_t seen = sample_group_of_task(&log, queue, now_ns);
    run_deferred(&log, now_ns, queue, is_leaving ? task : NULL);
    seen = follow_group(&log, seen, queue, now_ns, true, task) | realtime_flag(task);
    if (is_leaving && (!(uint32_t)seen || seen & FLAG(TASK_REALTIME)))
        keep_departed_wait(&log, task, now_ns);
    else if (unlikely(seen & FLAG(TASK_REALTIME)))
        tag |= tag_woken_realtime(&log, task, now_ns);
    if (OBJECT == 418)
        log.list->woken = (struct woken_task){is_leaving ? NULL : task, queue, now_ns, tid,
                                              (seen & FLAG(TASK_REALTIME)) != 0};
    log_change(&log, tag | tid << TAG_SUBJECT_SHIFT, waker, now_ns, seen, 0);
}

TRACEPOINT(sched_wakeup) int on_wakeup(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    uint32_t waker = take_waker(task);

    /* A task that wakes itself was never dequeued, and no lock is held. */
    if ((uint64_t)task != current_task())
        log_task(arguments, task, ENTRY_WAKEUP, waker);
    return 0;
}

TRACEPOINT(sched_wakeup_new) int on_new_task(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];

    forget_thread(READ(task->pid));
    log_task(arguments, task, ENTRY_WAKEUP | TAG_FORKED,
             (uint32_t)current_pid_tgid() << WAKER_SHIFT | WAKER_TASK);
    return 0;
}

/*
 * Only a queued task matters. It has left its old runqueue, which is the only one surely locked.
 * Before 5.2, a real-time task moves without TASK_ON_RQ_MIGRATING.
 */
TRACEPOINT(sched_migrate_task) int on_migrate(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];

    if (!READ(task->on_rq))
        return 0;
    log_task(arguments, task, ENTRY_SEEN, 0);
    struct cpu_state *destination = array_at(&cpus, arguments[1]);
    if (destination && !task_is_delayed(TRUSTED, task))
        post_arrival(destination, task, 0);
    return 0;
}
