/*
 * Reports where chosen threads' waits begin and end, and what runs on a CPU while one of them waits
 * there. On every other CPU a hook costs one test of the task and one of a counter.
 */
#include "bpf/poke.h"
#include "bpf/preempt_count.h"
#include "bpf/why_interrupts.h"

LICENSE;

#define TICK_SPACING_NS 900000
/* Longer than any tick. */
#define TICKLESS_NS 20000000

/* Also true for vectors that have no tracepoint. */
INLINE bool is_in_interrupt(struct task_struct *current)
{
    return has_preempt_count() &&
           preempt_count(task_runqueue(UNTRUSTED, current)) & (IN_HARDIRQ | SERVING_SOFTIRQ);
}

/* sched_waking fires in the waker, whereas sched_wakeup may fire on the woken thread's CPU. */
TRACEPOINT(sched_waking) int on_waking(uint64_t *arguments)
{
    struct task_struct *task = (void *)arguments[0];

    if (likely(!task_is_target(TRUSTED, task)))
        return 0;
    struct why_cpu *state = cpu_state(this_cpu());
    uint32_t host_tid = READ(task->pid);
    if (!state || host_tid == (uint32_t)current_pid_tgid())
        return 0;

    struct why_waker waker = {.time_ns = monotonic_ns()};
    if (state->hard.kind)
        name_interrupt(&waker.interrupt, &state->hard);
    else if (state->soft.kind)
        name_interrupt(&waker.interrupt, &state->soft);
    else if (is_in_interrupt((void *)current_task()))
        waker.interrupt.kind = WHY_OTHER_INTERRUPT;
    else
        describe(UNTRUSTED, &waker.task, (void *)current_task());
    map_update(&wakers, &host_tid, &waker, 0);
    return 0;
}

INLINE int report_wakeup(uint64_t *arguments, uint32_t flag)
{
    struct task_struct *task = (void *)arguments[0];

    if (likely(!task_is_target(TRUSTED, task)))
        return 0;
    uint32_t host_tid = READ(task->pid), cpu = task_cpu(TRUSTED, task);
    struct why_cpu *state = cpu_state(cpu);
    struct rq *rq = task_runqueue(TRUSTED, task);
    struct task_struct *running = READ(rq->curr);
    uint32_t running_tid = READ(running->pid);
    struct why_boundary *record = NULL;

    /* A running thread does not wait, and may wake itself without the runqueue lock. */
    if (state && running_tid != host_tid)
        record = begin(WHY_WAKEUP, state, cpu);
    if (record) {
        struct why_waker *waker = map_lookup(&wakers, &host_tid);

        if (flag == WHY_NEW_THREAD) {
            record->wakeup.waker = (struct why_waker){.time_ns = record->head.time_ns};
            describe(UNTRUSTED, &record->wakeup.waker.task, (void *)current_task());
        } else if (waker) {
            record->wakeup.waker = *waker;
        } else {
            record->wakeup.waker = (struct why_waker){0};
        }
        describe(TRUSTED, &record->task, task);
        record->host_tid = running_tid;
        take_snapshot(&record->wakeup.snap, task, cpu);
        /* Stamp again, so that the wait does not include this program's own time. */
        stamp(&record->head, WHY_WAKEUP, state, cpu);
        if (!state->waiting)
            state->snapshot_ns = record->head.time_ns;
        if (map_lookup(&waiters, &host_tid))
            record->flags = WHY_ALREADY_WAITING;
        else
            start_waiting(record, state, task, flag);
        record->head.count = 1;
        send(arguments, record, sizeof(struct why_waker));
        state->sent.locked++;
    }
    map_delete(&wakers, &host_tid);
    return 0;
}

TRACEPOINT(sched_wakeup) int on_wakeup(uint64_t *arguments)
{
    return report_wakeup(arguments, 0);
}

TRACEPOINT(sched_wakeup_new) int on_new_thread(uint64_t *arguments)
{
    return report_wakeup(arguments, WHY_NEW_THREAD);
}

/* Returns the slot bit of `next` if it waited. It may have left the chosen cgroup meanwhile. */
INLINE uint64_t note_switch_in(struct why_boundary *record, struct task_struct *next, bool chosen,
                               uint64_t clock_ns)
{
    uint32_t host_tid = record->host_tid;
    struct queued_task *waiter = map_lookup(&waiters, &host_tid);

    if (!waiter && !chosen)
        return 0;
    record->tid = task_visible_tid(TRUSTED, next);
    uint64_t queued_ns = task_queued_ns(TRUSTED, next);
    /* sched_info_arrive() adds this part to run_delay just after the tracepoint. */
    record->run_delay_ns = queued_ns ? clock_ns - queued_ns : 0;
    if (!waiter) {
        record->flags |= WHY_NEXT_WAITED_UNSEEN;
        record->since_ns = record->head.time_ns - record->run_delay_ns;
        return 0;
    }
    record->flags |= WHY_NEXT_WAITED;
    record->since_ns = waiter->since_ns;
    record->run_delay_ns += task_run_delay_ns(next) - waiter->run_delay_ns;
    return slot_bit(waiter->slot);
}

TRACEPOINT(sched_switch) int on_switch(uint64_t *arguments)
{
    struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
    uint32_t cpu = this_cpu();
    struct why_cpu *state = cpu_state(cpu);

    if (!state)
        return 0;
    bool prev_chosen = task_is_target(TRUSTED, prev);
    bool next_chosen = task_is_target(TRUSTED, next);
    if (likely(!state->waiting && !prev_chosen && !next_chosen))
        return 0;
    /* The idle task, whose id is 0, is in the root group and never waits. */
    uint32_t prev_tid = READ(prev->pid), next_tid = READ(next->pid);
    next_chosen = next_chosen && next_tid;
    bool prev_waits =
        prev_chosen && prev_tid && READ(prev->on_rq) && !task_is_delayed(TRUSTED, prev);
    /* If prev still counts as waiting, the switch to it fired no tracepoint. */
    if (!stop_waiting(prev_tid) && !state->waiting && !prev_waits && !next_chosen)
        return 0;

    struct why_boundary *record = begin(WHY_SWITCH, state, cpu);
    if (!record)
        return 0;
    /* Pending interrupts go out after the switch is stamped, so sending is not in the wait. */
    state->pending.head = record->head;
    record->head.local_before += send_stamped_irqs(arguments, state);
    record->host_tid = next_tid;
    record->since_ns = record->run_delay_ns = 0;
    struct rq *rq = task_runqueue(TRUSTED, next);
    uint64_t clock_ns = READ(rq->clock);
    describe_running(TRUSTED, record, prev, clock_ns);

    uint64_t urgent = prev_waits ? start_waiting(record, state, prev, WHY_PREV_WAITS) : 0;
    urgent |= note_switch_in(record, next, next_chosen, clock_ns);
    take_snapshots(record, state, urgent);
    stop_waiting(next_tid);
    send(arguments, record, 0);
    state->sent.locked++;
    return 0;
}

/* A waiting thread is queued, so the source runqueue is locked. The destination may not be. */
TRACEPOINT(sched_migrate_task) int on_migration(uint64_t *arguments)
{
    struct task_struct *task = (void *)arguments[0];

    if (likely(!READ(task->on_rq)))
        return 0;
    uint32_t host_tid = READ(task->pid), destination = arguments[1];
    struct queued_task *waiter = map_lookup(&waiters, &host_tid);

    if (likely(!waiter) || waiter->cpu == destination)
        return 0;
    struct why_cpu *from = cpu_state(waiter->cpu), *to = cpu_state(destination);
    struct why_boundary *record = from ? begin(WHY_MIGRATION, from, waiter->cpu) : NULL;
    if (!to || !from || !record)
        return 0;

    struct rq *rq = task_runqueue(TRUSTED, task);
    record->host_tid = host_tid;
    record->destination = destination;
    record->since_ns = waiter->since_ns;
    describe_running(TRUSTED, record, READ(rq->curr), READ(rq->clock));
    free_slot(waiter);
    waiter->cpu = destination;
    waiter->slot = take_slot(to, task);
    send(arguments, record, 0);
    from->sent.locked++;
    return 0;
}

INLINE void report_tick(void *context, struct why_cpu *state, uint32_t cpu, struct rq *rq)
{
    struct why_boundary *record = begin(WHY_TICK, state, cpu);

    if (!record)
        return;
    describe_running(UNTRUSTED, record, PEEK(rq->curr), PEEK(rq->clock));
    take_snapshots(record, state, 0);
    send(context, record, 0);
    state->sent.local++;
}

/* A thread can become eligible or be unthrottled between switches, so ticks take snapshots too. */
RAW_TRACEPOINT(hrtimer_expire_exit) int hrtimer_expire_exit(void *context)
{
    uint32_t cpu = this_cpu();
    struct why_cpu *state = cpu_state(cpu);

    if (!state || !state->hard.kind)
        return 0;
    if (state->waiting && monotonic_ns() - state->snapshot_ns >= TICK_SPACING_NS) {
        end_irq_span(state, &state->hard, monotonic_ns());
        send_irqs(context, state, cpu);
        report_tick(context, state, cpu, task_runqueue(UNTRUSTED, (void *)current_task()));
    }
    if (!state->in_bare_timer)
        return 0;
    state->in_bare_timer = false;
    return leave_hard(context);
}

/*
 * A thread that was queued before tracing began may starve without any event. So the first ticks
 * walk rq->cfs_tasks, one task per tick, starting with the one that ran least recently.
 */
INLINE void search_further(void *context, struct why_cpu *state, uint32_t cpu, struct rq *rq)
{
    struct list_head *head = &rq->cfs_tasks, *last = state->searched ?: head;
    struct list_head *node = PEEK(last->prev);
    struct task_struct *task = CONTAINER_OF(node, struct task_struct, se.group_node);

    state->search_steps = node == head ? WHY_SEARCH_STEPS : state->search_steps + 1;
    /* The list changes between ticks. If the walk has left it, it starts again. */
    bool is_here = node != head && node != last && task_runqueue(UNTRUSTED, task) == rq &&
                   PEEK(task->on_rq) == TASK_ON_RQ_QUEUED;
    state->searched = is_here ? node : NULL;
    uint32_t host_tid = PEEK(task->pid);
    if (!is_here || task == PEEK(rq->curr) || task_is_delayed(UNTRUSTED, task) ||
        !task_is_target(UNTRUSTED, task) || map_lookup(&waiters, &host_tid))
        return;

    struct why_boundary *record = begin(WHY_FOUND, state, cpu);
    if (!record)
        return;
    describe(UNTRUSTED, &record->task, task);
    start_waiting(record, state, task, 0);
    record->head.count = 1;
    take_snapshot(&record->snaps[0], task, cpu);
    send(context, record, 0);
    state->sent.local++;
}

RAW_TRACEPOINT(hrtimer_expire_entry) int find_earlier_waiters(void *context)
{
    uint32_t cpu = this_cpu();
    struct why_cpu *state = cpu_state(cpu);

    if (state && state->search_steps < WHY_SEARCH_STEPS && state->hard.kind)
        search_further(context, state, cpu, task_runqueue(UNTRUSTED, (void *)current_task()));
    return 0;
}

/*
 * A nohz_full CPU stops its tick under a FIFO task, however many wait behind it. Userspace then
 * triggers the search and the tick report from its own CPU, without disturbing the nohz_full one.
 */
MAP(process_cursor, MAP_ARRAY, uint32_t, uint64_t, 1, 0);

POKED int search_from_afar(uint64_t *arguments)
{
    uint32_t cpu, zero = 0;
    struct why_cpu *state = take_poke(arguments, &cpu) ? cpu_state(cpu) : NULL;
    uint64_t *cursor = map_lookup(&process_cursor, &zero);

    if (!state)
        return 0;
    if (state->rq) {
        if (state->search_steps < WHY_SEARCH_STEPS)
            search_further(arguments, state, cpu, state->rq);
    } else if (cursor) {
        struct rq *rq = next_process_runqueue(cursor);
        struct why_cpu *owner = rq ? cpu_state(PEEK(rq->cpu)) : NULL;
        if (owner)
            owner->rq = rq;
    }
    return 0;
}

POKED int tick_from_afar(uint64_t *arguments)
{
    uint32_t cpu;
    struct why_cpu *state = take_poke(arguments, &cpu) ? cpu_state(cpu) : NULL;

    if (state && state->rq && state->waiting && monotonic_ns() - state->snapshot_ns >= TICKLESS_NS)
        report_tick(arguments, state, cpu, state->rq);
    return 0;
}

#if OBJECT == 510
/* Either function may be inlined into pick_eevdf(). The return value follows the arguments. */
SECTION("fexit/vruntime_eligible") int vruntime_eligible(uint64_t *arguments)
{
    note_eligibility((void *)arguments[0], arguments[1], (int)arguments[2]);
    return 0;
}

SECTION("fexit/entity_eligible") int entity_eligible(uint64_t *arguments)
{
    struct sched_entity___why *entity = (void *)arguments[1];

    note_eligibility((void *)arguments[0], entity->vruntime, (int)arguments[2]);
    return 0;
}
#endif
