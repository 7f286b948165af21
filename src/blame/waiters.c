/*
 * Waiting threads that no cfs_rq counts for their workload: those in the root group or a shared
 * one, and real-time ones. Each is followed from the entry that queues it to the one that runs or
 * moves it, and keeps its workload_rq waiting as a group_rq would.
 *
 * A skipped hook could leave a thread here that has long gone. So each wait is checked against the
 * thread's last_queued, when it ends and at every scan, and one that fails names no neighbour.
 */
#include "blame/runqueue.h"

enum {
    MAX_WAITERS = 1 << 15,
};

#define CLOCK_SLACK_NS NS_PER_MS
#define LONGEST_PREEMPTION_NS (10 * NS_PER_MS)

#define FOR_EACH_WAITER(waiter, rq)             \
    for (struct waiter *waiter = (rq)->waiters; \
         waiter && waiter < (rq)->waiters + (rq)->waiter_count; waiter++)

static struct waiter *find(const struct runqueue *rq, uint32_t tid)
{
    uint64_t position = index_number(&rq->waiter_positions, tid);

    return position ? &rq->waiters[position - 1] : NULL;
}

static void set_state(struct runqueue *rq, struct waiter *waiter, enum rq_state state,
                      uint32_t limiter, uint64_t time_ns)
{
    if (!waiter->workload)
        return;
    if (state == THROTTLED)
        waiter->workload->limiter = limiter;
    workload_rq_move(rq, waiter->workload, &waiter->state, state, time_ns);
}

/* What it has waited since it was last known to be here goes to nobody in particular. */
static void doubt(struct runqueue *rq, const struct waiter *waiter)
{
    struct workload_rq *workload = waiter->workload;

    if (waiter->state != WAITING || workload->state != WAITING)
        return;
    workload_rq_hold_wait(rq, workload, rq->now_ns);
    history_shorten_wait(rq, workload, waiter->confirmed_ns, false);
}

/* Returns when the wait began, given the task's last_queued, or 0 for none. */
static uint64_t check_start(struct runqueue *rq, struct waiter *waiter, uint64_t queued_ns)
{
    if (queued_ns > waiter->queued_ns + CLOCK_SLACK_NS) {
        doubt(rq, waiter);
        waiter->queued_ns = min_u64(queued_ns, rq->now_ns);
    }
    return waiter->queued_ns;
}

static void leave(struct runqueue *rq, struct waiter *waiter, unsigned span_flags)
{
    struct waiter *last = &rq->waiters[--rq->waiter_count];

    if (UNLIKELY(rq->matrix->timeline))
        timeline_add_wait(rq, waiter, span_flags);
    set_state(rq, waiter, NOT_WAITING, 0, rq->now_ns);
    if (waiter->workload) {
        waiter->workload->groups[NOT_WAITING]--;
        rq->realtime_waiters -= waiter->is_realtime;
    }
    index_remove(&rq->waiter_positions, waiter->tid);
    if (waiter != last) {
        *waiter = *last;
        index_find(&rq->waiter_positions, last->tid)->number = (uint64_t)(waiter - rq->waiters) + 1;
    }
}

struct waiter *waiters_add(struct runqueue *rq, uint32_t tid, const struct group_rq *group,
                           uint8_t flags, uint64_t since_ns)
{
    bool is_realtime = flags & TASK_REALTIME, has_group = group && !group->is_shared;
    struct account *account = has_group ? group->workload->account : NULL;
    struct waiter *waiter = find(rq, tid);

    /* A wakeup can find a thread on its way to sleep: still running, or preempted. */
    if (!tid || tid == rq->runner_tid || (!waiter && rq->waiter_count == MAX_WAITERS))
        return NULL;
    if (waiter && waiter->is_realtime == is_realtime && waiter->group == (group ? group->inode : 0))
        return waiter;
    /* It has changed class or cgroup. */
    if (waiter) {
        leave(rq, waiter, SPAN_GOES_ON);
        since_ns = rq->now_ns;
    }
    if (!account)
        account = task_map_thread(rq->tasks, tid);
    bool is_followed = (is_realtime || !has_group) && live_of(account)->can_be_victim;
    if (!is_followed && !rq->matrix->timeline)
        return NULL;

    waiter = APPEND(rq->waiters, rq->waiter_count, rq->waiter_capacity);
    index_put(&rq->waiter_positions, tid)->number = rq->waiter_count;
    *waiter = (struct waiter){.tid = tid,
                              .group = group ? group->inode : 0,
                              .is_realtime = is_realtime,
                              .queued_ns = since_ns,
                              .confirmed_ns = since_ns,
                              .key = account->identity->key};
    if (!is_followed)
        return waiter;
    waiter->workload = workload_rq_find(rq, account);
    waiter->workload->groups[NOT_WAITING]++;
    rq->realtime_waiters += is_realtime;
    if (flags & SEEN_UNLISTED && !is_realtime)
        account->row.blind_spots |= BLIND_CAPACITY;
    if (group && !is_realtime && group->state == THROTTLED)
        set_state(rq, waiter, THROTTLED, group->limiter, since_ns);
    else
        set_state(rq, waiter, WAITING, 0, since_ns);
    return waiter;
}

/* For a wait that no entry began. Only the part that nothing else explains is believed. */
static struct waiter *add_late(struct runqueue *rq, uint32_t tid, const struct group_rq *group,
                               uint8_t flags, uint64_t queued_ns)
{
    bool is_realtime = flags & TASK_REALTIME;

    if (group && !is_realtime)
        queued_ns = max_u64(queued_ns, group->released_ns);
    queued_ns = history_earliest_wait_ns(rq, max_u64(queued_ns, rq->watched_ns), is_realtime);
    return waiters_add(rq, tid, group, flags, min_u64(queued_ns, rq->now_ns));
}

void waiters_remove(struct runqueue *rq, uint32_t tid, unsigned span_flags)
{
    struct waiter *waiter = find(rq, tid);

    if (waiter)
        leave(rq, waiter, span_flags);
}

/* Behind an ordinary task for so long, a real-time one may as well have been out of budget. */
static void doubt_slow_preemptions(struct runqueue *rq)
{
    FOR_EACH_WAITER (waiter, rq)
        if (waiter->is_realtime && rq->now_ns - waiter->queued_ns > LONGEST_PREEMPTION_NS)
            doubt(rq, waiter);
}

/* The kernel picks an ordinary task, or none, ahead of a real-time one only if a limit holds it. */
static void set_realtime_states(struct runqueue *rq, enum rq_state state)
{
    FOR_EACH_WAITER (waiter, rq)
        if (waiter->is_realtime)
            set_state(rq, waiter, state, REALTIME_LIMITER, rq->now_ns);
}

static void start_running(struct runqueue *rq, const struct log_entry *entry, uint32_t tid)
{
    uint64_t wait_ns = entry->wait ? (uint64_t)(entry->wait - 1) << WAIT_UNIT_SHIFT : 0;
    uint64_t queued_ns = entry->wait ? rq->now_ns - min_u64(wait_ns, rq->now_ns) : 0;
    struct waiter *waiter = find(rq, tid);

    if (!waiter && wait_ns)
        waiter = add_late(rq, tid, rq->runner_group, rq->runner.flags, queued_ns);
    if (!waiter)
        return;
    queued_ns = max_u64(check_start(rq, waiter, queued_ns), rq->watched_ns);
    if (waiter->workload) {
        struct account *account = waiter->workload->account;

        if (!waiter->group && waiter->confirmed_ns >= rq->batch_began_ns)
            rq->runner_workload = waiter->workload;
        live_of(account)->is_pinned |= (rq->runner.flags & TASK_PINNED) != 0;
        runqueue_note_wait(rq, account, rq->now_ns - queued_ns);
        /* Its budget is back, and those that were stopped with it now wait behind it. */
        if (waiter->is_realtime && waiter->state == THROTTLED)
            set_realtime_states(rq, WAITING);
    }
    leave(rq, waiter, 0);
}

void waiters_take_switch(struct runqueue *rq, const struct log_entry *entry,
                         const struct group_rq *prev)
{
    uint32_t left = rq->runner_tid, tid = entry->tag >> TAG_SUBJECT_SHIFT;
    uint8_t flags = entry->seen[0].flags;

    if (UNLIKELY(rq->realtime_waiters) && !(flags & TASK_REALTIME))
        doubt_slow_preemptions(rq);
    rq->runner_tid = 0;
    struct waiter *preempted =
        entry->tag & TAG_RUNNABLE ? waiters_add(rq, left, prev, flags, rq->now_ns) : NULL;
    if (UNLIKELY(entry->tag & TAG_PASSED_OVER) && preempted)
        set_state(rq, preempted, THROTTLED, REALTIME_LIMITER, rq->now_ns);
    if (tid)
        start_running(rq, entry, tid);
    if (UNLIKELY(rq->realtime_waiters) && !(rq->runner.flags & TASK_REALTIME))
        set_realtime_states(rq, THROTTLED);
}

void waiters_follow_group(struct runqueue *rq, struct group_rq *group, enum rq_state state,
                          uint64_t time_ns)
{
    bool was_throttled = group->state == THROTTLED;

    group->state = (uint8_t)state;
    if (state != THROTTLED && !was_throttled)
        return;
    if (state != THROTTLED)
        group->released_ns = time_ns;
    FOR_EACH_WAITER (waiter, rq)
        if (waiter->group == group->inode && !waiter->is_realtime)
            set_state(rq, waiter, state == THROTTLED ? THROTTLED : WAITING, group->limiter,
                      max_u64(time_ns, waiter->queued_ns));
}

void waiters_forget_ordinary(struct runqueue *rq)
{
    for (size_t i = rq->waiter_count; i-- > 0;)
        if (!rq->waiters[i].is_realtime)
            leave(rq, &rq->waiters[i], SPAN_GOES_ON);
}

void waiters_visit_unscanned(struct runqueue *rq, const struct rq_scan *scan, thread_visitor *visit,
                             void *context)
{
    for (size_t i = 0; i < scan->queued_count && rq->waiter_count; i++) {
        struct waiter *waiter = find(rq, scan->queued[i].tid);
        if (waiter)
            waiter->is_scanned = true;
    }
    FOR_EACH_WAITER (waiter, rq) {
        if (waiter->workload && !waiter->is_scanned)
            visit(context, waiter->tid, task_map_address(rq->tasks, waiter->tid));
        waiter->is_scanned = false;
    }
}

static void take_scanned(struct runqueue *rq, const struct scanned_task *task, uint64_t moved_ns)
{
    struct group_rq *group = task->seen.group ? group_rq_find(rq, task->seen) : NULL;
    struct waiter *waiter = find(rq, task->tid);

    if (waiter && task->queued_ns) {
        check_start(rq, waiter, task->queued_ns);
        waiter = waiters_add(rq, task->tid, group, task->seen.flags, rq->now_ns);
    } else if (task->queued_ns) {
        waiter =
            add_late(rq, task->tid, group, task->seen.flags, max_u64(task->queued_ns, moved_ns));
    }
    if (!waiter)
        return;
    waiter->is_scanned = true;
    /* The switch that passed it over came before the log began. */
    if (waiter->is_realtime && !(rq->runner.flags & TASK_REALTIME) && task->queued_ns &&
        task->queued_ns + LONGEST_PREEMPTION_NS < rq->watched_ns)
        set_state(rq, waiter, THROTTLED, REALTIME_LIMITER, rq->now_ns);
    if (waiter->workload) {
        live_of(waiter->workload->account)->is_pinned |= (task->seen.flags & TASK_PINNED) != 0;
        account_note_open_wait(waiter->workload->account,
                               rq->now_ns - max_u64(waiter->queued_ns, rq->watched_ns));
    }
}

void waiters_take_scan(struct runqueue *rq, const struct rq_scan *scan)
{
    for (size_t i = 0; i < scan->queued_count; i++)
        take_scanned(rq, &scan->queued[i], scan->cpu.moved_ns);
    if (!(rq->runner.flags & TASK_REALTIME))
        doubt_slow_preemptions(rq);
    for (size_t i = rq->waiter_count; i-- > 0;) {
        struct waiter *waiter = &rq->waiters[i];

        if (!waiter->is_scanned && waiter->tid != scan->runner.tid) {
            doubt(rq, waiter);
            if (waiter->workload)
                waiter->queued_ns = rq->now_ns; /* nor does the timeline show that wait */
            leave(rq, waiter, SPAN_GOES_ON);
            continue;
        }
        if (rq->matrix->timeline)
            timeline_add_wait(rq, waiter, SPAN_GOES_ON);
        waiter->is_scanned = false;
        waiter->confirmed_ns = rq->now_ns;
    }
}
