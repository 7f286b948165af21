#include "why/reducer.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>

/* At this size, all waiters are settled without a snapshot, and the CPU's log is emptied. */
#define RUN_LOG_LIMIT 1024
/* Without a periodic high-resolution tick, interrupts can pile up until the next switch. */
#define IRQ_SPAN_LIMIT 65536
#define NO_TID UINT64_MAX

struct cpu_waits {
    struct run_log log;
    struct exec_context running; /* as far as is known */
    uint64_t running_tid;        /* known from the switch, before `running` is; or NO_TID */
    uint64_t known_ns;           /* since when */
    struct why_counts seen;
    struct waiter **waiters;
    size_t waiter_count, waiter_capacity;
};

struct why_reducer {
    struct why_reducer_options options;
    struct why_health health;
    uint64_t now_ns;
    struct cpu_waits *cpus[WHY_MAX_CPUS];
    size_t cpu_limit;
    struct index waiters; /* by host_tid */
    struct waiter **spares;
    size_t spare_count, spare_capacity;
};

static struct cpu_waits *get_cpu(struct why_reducer *reducer, uint32_t number)
{
    if (!reducer->cpus[number])
        reducer->cpus[number] = allocate(1, sizeof(struct cpu_waits));
    reducer->cpu_limit = max_u64(reducer->cpu_limit, number + 1);
    return reducer->cpus[number];
}

static struct waiter *find_waiter(const struct why_reducer *reducer, uint32_t host_tid)
{
    return index_pointer(&reducer->waiters, host_tid);
}

static void join_cpu(struct why_reducer *reducer, struct waiter *waiter, uint32_t number)
{
    struct cpu_waits *cpu = get_cpu(reducer, number);

    /* A CPU with no waiter reports nothing, so what we knew of it is stale. */
    if (!cpu->waiter_count) {
        cpu->log.span_count = cpu->log.irq_count = 0;
        cpu->running.kind = EXEC_UNKNOWN;
        cpu->running_tid = NO_TID;
    }
    waiter->position = cpu->waiter_count;
    *APPEND(cpu->waiters, cpu->waiter_count, cpu->waiter_capacity) = waiter;
    waiter_arrive(waiter, &cpu->log, number);
}

static void leave_cpu(struct why_reducer *reducer, const struct waiter *waiter)
{
    struct cpu_waits *cpu = reducer->cpus[waiter->episode.cpu];
    struct waiter *last = cpu->waiters[--cpu->waiter_count];

    last->position = waiter->position;
    cpu->waiters[last->position] = last;
}

static void retire(struct why_reducer *reducer, struct waiter *waiter)
{
    leave_cpu(reducer, waiter);
    index_remove(&reducer->waiters, waiter->episode.thread.host_tid);
    *APPEND(reducer->spares, reducer->spare_count, reducer->spare_capacity) = waiter;
}

static void abandon(struct why_reducer *reducer, struct waiter *waiter)
{
    reducer->health.lost_episodes++;
    retire(reducer, waiter);
}

static struct waiter *begin_wait(struct why_reducer *reducer, const struct why_task *thread,
                                 enum beginning beginning, uint32_t cpu, uint64_t wake_ns)
{
    struct waiter *waiter = find_waiter(reducer, thread->host_tid);

    if (waiter)
        abandon(reducer, waiter);
    waiter = reducer->spare_count ? reducer->spares[--reducer->spare_count]
                                  : allocate(1, sizeof(*waiter));
    episode_reset(&waiter->episode);
    waiter->episode.thread = *thread;
    waiter->episode.beginning = beginning;
    waiter->episode.tainted = beginning == BEGAN_UNSEEN;
    waiter->episode.wake_ns = waiter->settled_ns = wake_ns;
    waiter->migrated = false;
    index_put(&reducer->waiters, thread->host_tid)->pointer = waiter;
    join_cpu(reducer, waiter, cpu);
    return waiter;
}

static void settle(struct why_reducer *reducer, struct waiter *waiter, uint64_t until_ns,
                   const struct why_snapshot *closing)
{
    waiter_settle(waiter, &reducer->cpus[waiter->episode.cpu]->log, until_ns, closing);
}

static void end_wait(struct why_reducer *reducer, struct waiter *waiter, uint64_t run_ns)
{
    settle(reducer, waiter, run_ns, NULL);
    reducer->health.failed_sums += !episode_close(&waiter->episode, waiter->settled_ns);
    reducer->options.on_episode(reducer->options.context, &waiter->episode);
    retire(reducer, waiter);
}

static void add_span(struct cpu_waits *cpu, const struct exec_context *exec, uint64_t end_ns)
{
    struct run_log *log = &cpu->log;

    if (cpu->waiter_count)
        *APPEND(log->spans, log->span_count, log->span_capacity) =
            (struct run_span){end_ns, log->switches, *exec};
    cpu->running = *exec;
}

static void expect_running(struct cpu_waits *cpu, uint32_t host_tid, uint64_t now_ns)
{
    cpu->running_tid = host_tid;
    cpu->known_ns = now_ns;
}

/*
 * Ends the run span of the task that the record shows running. If that is not the task last seen, a
 * switch fired no tracepoint, and the task must not be charged for the time before it got the CPU.
 */
static void take_running(struct why_reducer *reducer, struct cpu_waits *cpu,
                         const struct why_boundary *record)
{
    struct exec_context running = exec_of_task(&record->task);
    struct waiter *waiter = find_waiter(reducer, record->task.host_tid);

    if (waiter || (cpu->waiter_count && cpu->running_tid != NO_TID &&
                   cpu->running_tid != record->task.host_tid)) {
        uint64_t arrival_ns =
            reducer->now_ns - min_u64(record->running_ns, reducer->now_ns - cpu->known_ns);

        add_span(cpu, &cpu->running, arrival_ns);
        cpu->log.switches++;
        reducer->health.silent_switches++;
        /* After a gap, this may be the end of a later run than the one that ended the wait. */
        if (waiter && (waiter->episode.tainted || waiter->episode.cpu != record->head.cpu))
            abandon(reducer, waiter);
        else if (waiter)
            end_wait(reducer, waiter, arrival_ns);
    }
    add_span(cpu, &running, reducer->now_ns);
    expect_running(cpu, record->task.host_tid, reducer->now_ns);
}

static void add_irqs(struct cpu_waits *cpu, const struct why_interruptions *record)
{
    struct run_log *log = &cpu->log;

    for (size_t i = 0; i < record->head.count && cpu->waiter_count; i++)
        if (log->irq_count < IRQ_SPAN_LIMIT && record->irqs[i].end_ns <= record->head.time_ns)
            *APPEND(log->irqs, log->irq_count, log->irq_capacity) = record->irqs[i];
}

static void settle_cpu(struct why_reducer *reducer, struct cpu_waits *cpu)
{
    const struct run_log *log = &cpu->log;

    for (size_t i = 0; i < cpu->waiter_count && log->span_count; i++)
        settle(reducer, cpu->waiters[i], log->spans[log->span_count - 1].end_ns, NULL);
}

/* Call it just after a run span has ended. */
static void trim_log(struct why_reducer *reducer, struct cpu_waits *cpu)
{
    if (cpu->log.span_count + cpu->log.irq_count < RUN_LOG_LIMIT)
        return;
    settle_cpu(reducer, cpu);
    cpu->log.span_count = cpu->log.irq_count = 0;
    for (size_t i = 0; i < cpu->waiter_count; i++)
        cpu->waiters[i]->next_span = cpu->waiters[i]->next_irq = 0;
}

static void compare_evidence(struct why_health *health, const struct why_snapshot *snap)
{
    if (!has_pick_state(snap) || !has_kernel_eligibility(snap))
        return;
    bool kernel_said_eligible = snap->flags & SNAP_KERNEL_SAID_ELIGIBLE;
    health->verdicts_compared++;
    health->verdicts_agreed += compare_entities(snap).eligible == kernel_said_eligible;
}

static void apply_snapshot(struct why_reducer *reducer, const struct why_boundary *record,
                           struct waiter *waiter, const struct why_snapshot *snap)
{
    bool is_switch = record->head.type == WHY_SWITCH;

    settle(reducer, waiter, reducer->now_ns, snap);
    /* The thread that is switched in won this pick. */
    if (!is_switch || snap->host_tid != record->host_tid)
        waiter_take_snapshot(waiter, &reducer->cpus[record->head.cpu]->log, snap,
                             reducer->options.abilities, is_switch);
}

static void apply_snapshots(struct why_reducer *reducer, const struct why_boundary *record)
{
    for (size_t i = 0; i < record->head.count; i++) {
        const struct why_snapshot *snap = &record->snaps[i];
        struct waiter *waiter = find_waiter(reducer, snap->host_tid);

        if (!waiter || waiter->episode.cpu != record->head.cpu)
            continue;
        if (snap->flags & SNAP_GONE) {
            waiter->episode.tainted = true;
            continue;
        }
        if (record->head.type != WHY_SWITCH || snap->host_tid != record->host_tid)
            compare_evidence(&reducer->health, snap);
        apply_snapshot(reducer, record, waiter, snap);
    }
}

/* A record has room for few snapshots, so the other waiters' are inferred from those. */
static void share_snapshots(struct why_reducer *reducer, const struct cpu_waits *cpu,
                            const struct why_boundary *record)
{
    for (size_t at = 0; at < cpu->waiter_count; at++) {
        struct waiter *waiter = cpu->waiters[at];
        struct why_snapshot snap;

        for (size_t i = 0; i < record->head.count && waiter->settled_ns < reducer->now_ns; i++)
            if (waiter_infer_snapshot(waiter, &record->snaps[i], &snap))
                apply_snapshot(reducer, record, waiter, &snap);
    }
}

static struct exec_context waker_of(const struct why_waker *waker)
{
    if (waker->interrupt.kind != WHY_NO_INTERRUPT)
        return (struct exec_context){EXEC_INTERRUPT, .interrupt = waker->interrupt};
    /* The idle task wakes nobody, so this was an interrupt that has no tracepoint. */
    if (waker->time_ns && !waker->task.host_tid)
        return (struct exec_context){EXEC_INTERRUPT, .interrupt.kind = WHY_OTHER_INTERRUPT};
    return waker->time_ns ? exec_of_task(&waker->task)
                          : (struct exec_context){.kind = EXEC_UNKNOWN};
}

static void take_arrival(struct why_reducer *reducer, const struct why_boundary *record)
{
    struct waiter *waiter = find_waiter(reducer, record->task.host_tid);
    enum beginning beginning = record->head.type == WHY_FOUND   ? BEGAN_EARLIER
                               : record->flags & WHY_NEW_THREAD ? BEGAN_AS_NEW_THREAD
                                                                : BEGAN_BY_WAKEUP;

    if (record->flags & WHY_ALREADY_WAITING) {
        if (waiter)
            waiter->episode.repeated_wakeups++;
        return;
    }
    waiter = begin_wait(reducer, &record->task, beginning, record->head.cpu, reducer->now_ns);
    if (beginning != BEGAN_EARLIER) {
        struct cpu_waits *cpu = reducer->cpus[record->head.cpu];

        waiter->episode.waker = waker_of(&record->wakeup.waker);
        waiter->episode.waking_ns = record->wakeup.waker.time_ns;
        if (cpu->running_tid == NO_TID)
            expect_running(cpu, record->host_tid, reducer->now_ns);
    }
    apply_snapshots(reducer, record);
}

/* The record's `since_ns` shows whether the wait that ends is the one that we have open. */
static void take_switch_in(struct why_reducer *reducer, const struct why_boundary *record)
{
    struct waiter *waiter = find_waiter(reducer, record->host_tid);
    uint64_t since_ns = min_u64(record->since_ns, reducer->now_ns);
    bool is_same = waiter && record->flags & WHY_NEXT_WAITED && waiter->episode.wake_ns == since_ns;

    if (is_same) {
        waiter->episode.tainted |= waiter->episode.cpu != record->head.cpu;
    } else if (!waiter && since_ns < reducer->options.start_ns) {
        reducer->health.earlier_episodes += reducer->now_ns > reducer->options.start_ns;
        reducer->health.earlier_ns +=
            reducer->now_ns - min_u64(reducer->options.start_ns, reducer->now_ns);
        return;
    } else {
        struct why_task thread = {.host_tid = record->host_tid, .tid = record->tid};
        if (waiter)
            thread = waiter->episode.thread;
        waiter = begin_wait(reducer, &thread, BEGAN_UNSEEN, record->head.cpu, since_ns);
    }
    waiter->episode.run_delay_ns = record->run_delay_ns;
    waiter->episode.has_run_delay = reducer->options.abilities & WHY_READS_RUN_DELAY &&
                                    waiter->episode.beginning != BEGAN_EARLIER;
    end_wait(reducer, waiter, reducer->now_ns);
}

static void take_switch(struct why_reducer *reducer, struct cpu_waits *cpu,
                        const struct why_boundary *record)
{
    take_running(reducer, cpu, record);
    cpu->log.switches++;
    if (record->flags & WHY_PREV_WAITS && record->task.host_tid)
        begin_wait(reducer, &record->task, BEGAN_BY_PREEMPTION, record->head.cpu, reducer->now_ns);
    cpu->running.kind = record->host_tid ? EXEC_UNKNOWN : EXEC_IDLE;
    expect_running(cpu, record->host_tid, reducer->now_ns);
    apply_snapshots(reducer, record);
    share_snapshots(reducer, cpu, record);
    if (record->flags & (WHY_NEXT_WAITED | WHY_NEXT_WAITED_UNSEEN) && record->host_tid)
        take_switch_in(reducer, record);
    trim_log(reducer, cpu);
}

static void take_migration(struct why_reducer *reducer, const struct why_boundary *record)
{
    struct waiter *waiter = find_waiter(reducer, record->host_tid);

    if (!waiter)
        return;
    waiter->episode.tainted |=
        waiter->episode.cpu != record->head.cpu || waiter->episode.wake_ns != record->since_ns;
    settle(reducer, waiter, reducer->now_ns, NULL);
    leave_cpu(reducer, waiter);
    join_cpu(reducer, waiter, record->destination);
    waiter->migrated = true;
    waiter->from_cpu = record->head.cpu;
    waiter->episode.migrations++;
}

/* `locked` and `local` records share no lock, so a record's count may lag behind `*seen`. */
static uint32_t catch_up_count(uint32_t *seen, uint32_t before)
{
    uint32_t missed = (int32_t)(before - *seen) > 0 ? before - *seen : 0;

    *seen += missed;
    return missed;
}

static void check_for_gap(struct why_reducer *reducer, struct cpu_waits *cpu,
                          const struct why_head *head)
{
    uint64_t missed = (uint64_t)catch_up_count(&cpu->seen.locked, head->locked_before) +
                      catch_up_count(&cpu->seen.local, head->local_before);

    if (head->type == WHY_WAKEUP || head->type == WHY_SWITCH || head->type == WHY_MIGRATION)
        cpu->seen.locked++;
    else if (head->type != WHY_STOP)
        cpu->seen.local++;
    reducer->health.lost_records += missed;
    if (missed)
        cpu->running_tid = NO_TID;
    for (size_t i = 0; missed && i < cpu->waiter_count; i++)
        cpu->waiters[i]->episode.tainted = true;
}

static bool task_names_are_terminated(const struct why_task *task)
{
    return !task->comm[WHY_NAME_SIZE - 1] && !task->process[WHY_NAME_SIZE - 1];
}

static bool names_are_terminated(const union why_record *record)
{
    const struct why_waker *waker = &record->boundary.wakeup.waker;

    if (record->head.type == WHY_INTERRUPTED) {
        for (size_t i = 0; i < record->head.count; i++)
            if (record->interruptions.irqs[i].interrupt.handler[WHY_HANDLER_SIZE - 1])
                return false;
        return true;
    }
    if (record->head.type == WHY_WAKEUP && (waker->interrupt.handler[WHY_HANDLER_SIZE - 1] ||
                                            !task_names_are_terminated(&waker->task)))
        return false;
    return record->head.type == WHY_STOP || task_names_are_terminated(&record->boundary.task);
}

static bool is_acceptable(const struct why_reducer *reducer, const union why_record *record)
{
    enum why_type type = record->head.type;

    return why_head_is_sound(&record->head) && names_are_terminated(record) &&
           record->head.time_ns >= reducer->now_ns &&
           (type != WHY_MIGRATION || record->boundary.destination < WHY_MAX_CPUS) &&
           ((type != WHY_WAKEUP && type != WHY_FOUND) || record->boundary.task.host_tid);
}

void why_reducer_take(struct why_reducer *reducer, const union why_record *record)
{
    const struct why_boundary *boundary = &record->boundary;
    enum why_type type = record->head.type;

    if (!is_acceptable(reducer, record)) {
        reducer->health.malformed_records++;
        return;
    }
    struct cpu_waits *cpu = get_cpu(reducer, record->head.cpu);
    reducer->now_ns = record->head.time_ns;
    check_for_gap(reducer, cpu, &record->head);
    if (type == WHY_WAKEUP || type == WHY_FOUND) {
        take_arrival(reducer, boundary);
    } else if (type == WHY_SWITCH) {
        take_switch(reducer, cpu, boundary);
    } else if (type == WHY_INTERRUPTED) {
        add_irqs(cpu, &record->interruptions);
    } else if (type != WHY_STOP) {
        take_running(reducer, cpu, boundary);
        if (type == WHY_MIGRATION) {
            take_migration(reducer, boundary);
        } else {
            apply_snapshots(reducer, boundary);
            share_snapshots(reducer, cpu, boundary);
            trim_log(reducer, cpu);
        }
    }
}

void why_reducer_finish(struct why_reducer *reducer, uint64_t end_ns)
{
    reducer->now_ns = max_u64(reducer->now_ns, end_ns);
    for (size_t i = 0; i < reducer->cpu_limit; i++) {
        struct cpu_waits *cpu = reducer->cpus[i];

        if (cpu)
            add_span(cpu, &cpu->running, reducer->now_ns);
        while (cpu && cpu->waiter_count) {
            struct waiter *waiter = cpu->waiters[0];

            /* After lost records the thread may have run, so do not report a wait until now. */
            if (waiter->episode.tainted) {
                abandon(reducer, waiter);
            } else {
                waiter->episode.unfinished = true;
                end_wait(reducer, waiter, reducer->now_ns);
            }
        }
    }
}

struct why_reducer *why_reducer_new(const struct why_reducer_options *options)
{
    struct why_reducer *reducer = allocate(1, sizeof(*reducer));

    reducer->options = *options;
    return reducer;
}

void why_reducer_free(struct why_reducer *reducer)
{
    if (!reducer)
        return;
    for (size_t i = 0; i < reducer->cpu_limit; i++) {
        struct cpu_waits *cpu = reducer->cpus[i];

        if (!cpu)
            continue;
        while (cpu->waiter_count)
            retire(reducer, cpu->waiters[0]);
        free(cpu->log.spans);
        free(cpu->log.irqs);
        free(cpu->waiters);
        free(cpu);
    }
    for (size_t i = 0; i < reducer->spare_count; i++) {
        episode_free(&reducer->spares[i]->episode);
        free(reducer->spares[i]);
    }
    free(reducer->spares);
    index_free(&reducer->waiters);
    free(reducer);
}

const struct why_health *why_reducer_health(const struct why_reducer *reducer)
{
    return &reducer->health;
}
