#include "why/reducer.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>

/* Past this, everyone is settled without waiting for a look, and the history starts afresh. */
#define HISTORY_LIMIT 1024
/* Without a periodic high-resolution tick, interrupts can pile up until the next switch. */
#define PIECE_LIMIT 65536
#define NO_TID UINT64_MAX

struct cpu {
    struct history history;
    struct occupant running; /* as far as is known */
    uint64_t running_tid;    /* known sooner; or NO_TID */
    uint64_t known_ns;       /* since when */
    struct why_counts seen;
    struct waiter **waiters;
    size_t waiter_count, waiter_capacity;
};

struct why_reducer {
    struct why_reducer_options options;
    struct why_health health;
    uint64_t now_ns;
    struct cpu *cpus[WHY_MAX_CPUS];
    size_t cpu_limit;
    struct index waiters; /* by host_tid */
    struct waiter **spares;
    size_t spare_count, spare_capacity;
};

static struct cpu *get_cpu(struct why_reducer *reducer, uint32_t number)
{
    if (!reducer->cpus[number])
        reducer->cpus[number] = allocate(1, sizeof(struct cpu));
    reducer->cpu_limit = max_u64(reducer->cpu_limit, number + 1);
    return reducer->cpus[number];
}

static struct waiter *find_waiter(const struct why_reducer *reducer, uint32_t host_tid)
{
    struct index_cell *cell = index_find(&reducer->waiters, host_tid);

    return cell ? cell->pointer : NULL;
}

static void join_cpu(struct why_reducer *reducer, struct waiter *waiter, uint32_t number)
{
    struct cpu *cpu = get_cpu(reducer, number);

    /* A CPU with no waiter reports nothing, so what we knew of it is stale. */
    if (!cpu->waiter_count) {
        cpu->history.stint_count = cpu->history.piece_count = 0;
        cpu->running.kind = OCCUPANT_UNKNOWN;
        cpu->running_tid = NO_TID;
    }
    waiter->place = cpu->waiter_count;
    *APPEND(cpu->waiters, cpu->waiter_count, cpu->waiter_capacity) = waiter;
    waiter_arrive(waiter, &cpu->history, number);
}

static void leave_cpu(struct why_reducer *reducer, const struct waiter *waiter)
{
    struct cpu *cpu = reducer->cpus[waiter->episode.cpu];
    struct waiter *last = cpu->waiters[--cpu->waiter_count];

    last->place = waiter->place;
    cpu->waiters[last->place] = last;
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
                   const struct why_look *closing)
{
    waiter_settle(waiter, &reducer->cpus[waiter->episode.cpu]->history, until_ns, closing,
                  &reducer->options.phases);
}

static void end_wait(struct why_reducer *reducer, struct waiter *waiter, uint64_t run_ns)
{
    settle(reducer, waiter, run_ns, NULL);
    reducer->health.failed_sums += !episode_close(&waiter->episode, waiter->settled_ns);
    reducer->options.on_episode(reducer->options.context, &waiter->episode);
    retire(reducer, waiter);
}

static void add_stint(struct cpu *cpu, const struct occupant *occupant, uint64_t end_ns)
{
    struct history *history = &cpu->history;

    if (cpu->waiter_count)
        *APPEND(history->stints, history->stint_count, history->stint_capacity) =
            (struct stint){end_ns, history->switches, *occupant};
    cpu->running = *occupant;
}

static void expect_running(struct cpu *cpu, uint32_t host_tid, uint64_t now_ns)
{
    cpu->running_tid = host_tid;
    cpu->known_ns = now_ns;
}

/*
 * Ends the stint of the task that the record shows running. If that is not the one last seen, a
 * switch fired no tracepoint, and the task must not be charged for the time before it came.
 */
static void take_running(struct why_reducer *reducer, struct cpu *cpu,
                         const struct why_boundary *record)
{
    struct occupant running = task_occupant(&record->task);
    struct waiter *waiter = find_waiter(reducer, record->task.host_tid);

    if (waiter || (cpu->waiter_count && cpu->running_tid != NO_TID &&
                   cpu->running_tid != record->task.host_tid)) {
        uint64_t arrival_ns =
            reducer->now_ns - min_u64(record->running_ns, reducer->now_ns - cpu->known_ns);

        add_stint(cpu, &cpu->running, arrival_ns);
        cpu->history.switches++;
        reducer->health.silent_switches++;
        /* After a gap, this may be the end of a later run than the one that ended the wait. */
        if (waiter && (waiter->episode.tainted || waiter->episode.cpu != record->head.cpu))
            abandon(reducer, waiter);
        else if (waiter)
            end_wait(reducer, waiter, arrival_ns);
    }
    add_stint(cpu, &running, reducer->now_ns);
    expect_running(cpu, record->task.host_tid, reducer->now_ns);
}

static void add_pieces(struct cpu *cpu, const struct why_interruptions *record)
{
    struct history *history = &cpu->history;

    for (size_t i = 0; i < record->head.count && cpu->waiter_count; i++)
        if (history->piece_count < PIECE_LIMIT && record->pieces[i].end_ns <= record->head.time_ns)
            *APPEND(history->pieces, history->piece_count, history->piece_capacity) =
                record->pieces[i];
}

static void settle_cpu(struct why_reducer *reducer, struct cpu *cpu)
{
    const struct history *history = &cpu->history;

    for (size_t i = 0; i < cpu->waiter_count && history->stint_count; i++)
        settle(reducer, cpu->waiters[i], history->stints[history->stint_count - 1].end_ns, NULL);
}

/* Call it just after a stint has ended. */
static void trim_history(struct why_reducer *reducer, struct cpu *cpu)
{
    if (cpu->history.stint_count + cpu->history.piece_count < HISTORY_LIMIT)
        return;
    settle_cpu(reducer, cpu);
    cpu->history.stint_count = cpu->history.piece_count = 0;
    for (size_t i = 0; i < cpu->waiter_count; i++)
        cpu->waiters[i]->next_stint = cpu->waiters[i]->next_piece = 0;
}

static void compare_evidence(struct why_health *health, const struct why_look *look)
{
    if (!look_has_contest(look) || !look_has_kernels_answer(look))
        return;
    struct standing standing = contest_standing(&look->contest, look->flags & LOOK_RIVAL_QUEUED);
    health->verdicts_compared++;
    health->verdicts_agreed += standing.eligible == !!(look->flags & LOOK_KERNEL_SAID_ELIGIBLE);
}

static void take_look(struct why_reducer *reducer, const struct why_boundary *record,
                      struct waiter *waiter, const struct why_look *look)
{
    bool is_switch = record->head.type == WHY_SWITCH;

    settle(reducer, waiter, reducer->now_ns, look);
    /* The thread that is switched in has lost nothing this time. */
    if (!is_switch || look->host_tid != record->host_tid)
        waiter_see(waiter, &reducer->cpus[record->head.cpu]->history, look,
                   reducer->options.abilities, is_switch);
}

static void take_looks(struct why_reducer *reducer, const struct why_boundary *record)
{
    for (size_t i = 0; i < record->head.count; i++) {
        const struct why_look *look = &record->looks[i];
        struct waiter *waiter = find_waiter(reducer, look->host_tid);

        if (!waiter || waiter->episode.cpu != record->head.cpu)
            continue;
        if (look->flags & LOOK_GONE) {
            waiter->episode.tainted = true;
            continue;
        }
        if (record->head.type != WHY_SWITCH || look->host_tid != record->host_tid)
            compare_evidence(&reducer->health, look);
        take_look(reducer, record, waiter, look);
    }
}

/* A record has room for only a few looks. */
static void share_looks(struct why_reducer *reducer, const struct cpu *cpu,
                        const struct why_boundary *record)
{
    for (size_t at = 0; at < cpu->waiter_count; at++) {
        struct waiter *waiter = cpu->waiters[at];
        struct why_look look;

        for (size_t i = 0; i < record->head.count && waiter->settled_ns < reducer->now_ns; i++)
            if (waiter_borrow_look(waiter, &record->looks[i], &look))
                take_look(reducer, record, waiter, &look);
    }
}

static struct occupant waker_of(const struct why_waker *waker)
{
    if (waker->interrupt.kind != WHY_NO_INTERRUPT)
        return (struct occupant){OCCUPANT_INTERRUPT, .interrupt = waker->interrupt};
    /* The idle task wakes nobody of its own accord. */
    if (waker->time_ns && !waker->task.host_tid)
        return (struct occupant){OCCUPANT_INTERRUPT, .interrupt.kind = WHY_OTHER_INTERRUPT};
    return waker->time_ns ? task_occupant(&waker->task)
                          : (struct occupant){.kind = OCCUPANT_UNKNOWN};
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
        struct cpu *cpu = reducer->cpus[record->head.cpu];

        waiter->episode.waker = waker_of(&record->wakeup.waker);
        waiter->episode.waking_ns = record->wakeup.waker.time_ns;
        if (cpu->running_tid == NO_TID)
            expect_running(cpu, record->host_tid, reducer->now_ns);
    }
    take_looks(reducer, record);
}

/* The kernel's side says since when it waited, which shows whether we have the same wait. */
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

static void take_switch(struct why_reducer *reducer, struct cpu *cpu,
                        const struct why_boundary *record)
{
    take_running(reducer, cpu, record);
    cpu->history.switches++;
    if (record->flags & WHY_PREV_WAITS && record->task.host_tid)
        begin_wait(reducer, &record->task, BEGAN_BY_PREEMPTION, record->head.cpu, reducer->now_ns);
    cpu->running.kind = record->host_tid ? OCCUPANT_UNKNOWN : OCCUPANT_IDLE;
    expect_running(cpu, record->host_tid, reducer->now_ns);
    take_looks(reducer, record);
    share_looks(reducer, cpu, record);
    if (record->flags & (WHY_NEXT_WAITED | WHY_NEXT_WAITED_UNSEEN) && record->host_tid)
        take_switch_in(reducer, record);
    trim_history(reducer, cpu);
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

/* The two kinds of record are made without a common lock, so a count may also lag behind ours. */
static uint32_t catch_up_count(uint32_t *seen, uint32_t before)
{
    uint32_t missed = (int32_t)(before - *seen) > 0 ? before - *seen : 0;

    *seen += missed;
    return missed;
}

static void check_for_gap(struct why_reducer *reducer, struct cpu *cpu, const struct why_head *head)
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

static bool task_names_end(const struct why_task *task)
{
    return !task->comm[WHY_NAME_SIZE - 1] && !task->process[WHY_NAME_SIZE - 1];
}

static bool names_end(const union why_record *record)
{
    const struct why_waker *waker = &record->boundary.wakeup.waker;

    if (record->head.type == WHY_INTERRUPTED) {
        for (size_t i = 0; i < record->head.count; i++)
            if (record->interruptions.pieces[i].interrupt.handler[WHY_HANDLER_SIZE - 1])
                return false;
        return true;
    }
    if (record->head.type == WHY_WAKEUP &&
        (waker->interrupt.handler[WHY_HANDLER_SIZE - 1] || !task_names_end(&waker->task)))
        return false;
    return record->head.type == WHY_STOP || task_names_end(&record->boundary.task);
}

static bool is_acceptable(const struct why_reducer *reducer, const union why_record *record)
{
    enum why_type type = record->head.type;

    return why_head_is_sound(&record->head) && names_end(record) &&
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
    struct cpu *cpu = get_cpu(reducer, record->head.cpu);
    reducer->now_ns = record->head.time_ns;
    check_for_gap(reducer, cpu, &record->head);
    if (type == WHY_WAKEUP || type == WHY_FOUND) {
        take_arrival(reducer, boundary);
    } else if (type == WHY_SWITCH) {
        take_switch(reducer, cpu, boundary);
    } else if (type == WHY_INTERRUPTED) {
        add_pieces(cpu, &record->interruptions);
    } else if (type != WHY_STOP) {
        take_running(reducer, cpu, boundary);
        if (type == WHY_MIGRATION) {
            take_migration(reducer, boundary);
        } else {
            take_looks(reducer, boundary);
            share_looks(reducer, cpu, boundary);
            trim_history(reducer, cpu);
        }
    }
}

void why_reducer_catch_up(struct why_reducer *reducer, uint64_t until_ns)
{
    reducer->now_ns = max_u64(reducer->now_ns, until_ns);
    for (size_t i = 0; i < reducer->cpu_limit; i++) {
        struct cpu *cpu = reducer->cpus[i];

        if (!cpu)
            continue;
        /* An idle CPU has no tick to say that it still is. */
        if (cpu->running.kind == OCCUPANT_IDLE)
            add_stint(cpu, &cpu->running, reducer->now_ns);
        settle_cpu(reducer, cpu);
    }
}

void why_reducer_finish(struct why_reducer *reducer, uint64_t end_ns)
{
    reducer->now_ns = max_u64(reducer->now_ns, end_ns);
    for (size_t i = 0; i < reducer->cpu_limit; i++) {
        struct cpu *cpu = reducer->cpus[i];

        if (cpu)
            add_stint(cpu, &cpu->running, reducer->now_ns);
        while (cpu && cpu->waiter_count) {
            struct waiter *waiter = cpu->waiters[0];

            /* After a gap it may well have run, so it is not said to have waited until now. */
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
        struct cpu *cpu = reducer->cpus[i];

        if (!cpu)
            continue;
        while (cpu->waiter_count)
            retire(reducer, cpu->waiters[0]);
        free(cpu->history.stints);
        free(cpu->history.pieces);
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
