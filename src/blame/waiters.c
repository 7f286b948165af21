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
#define REALTIME_PERIOD_NS NS_PER_S /* the default of sched_rt_period_us */

#define FOR_EACH_WAITER(each, rq)                \
    for (struct waiter * (each) = (rq)->waiters; \
         (each) && (each) < (rq)->waiters + (rq)->waiter_count; (each)++)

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

/* The kernel says otherwise than the log. It now waits for nothing, until it is added again. */
static void refute(struct runqueue *rq, struct waiter *waiter)
{
    if (!waiter->workload)
        return;
    doubt(rq, waiter);
    set_state(rq, waiter, NOT_WAITING, 0,
              waiter->state == THROTTLED ? waiter->confirmed_ns : rq->now_ns);
    waiter->queued_ns = rq->now_ns;
}

/*
 * By its last_queued, or 0 for none, and its sample. No hook tells that a queued task has lost its
 * real-time priority, and a cgroup move tells of one thread on each CPU.
 */
static void check(struct runqueue *rq, struct waiter *waiter, uint64_t queued_ns,
                  struct cfs_rq_sample seen)
{
    if (queued_ns > waiter->queued_ns + CLOCK_SLACK_NS) {
        refute(rq, waiter);
        waiter->queued_ns = min_u64(queued_ns, rq->now_ns);
    } else if (waiter->is_realtime ? !(seen.flags & TASK_REALTIME) : waiter->group != seen.group) {
        refute(rq, waiter);
    }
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
    /* A wakeup can find a thread on its way to sleep: still running, or preempted. */
    if (!tid || tid == rq->runner_tid)
        return NULL;
    bool is_realtime = flags & TASK_REALTIME, has_group = group && !group->is_shared;
    struct account *account =
        has_group ? group->workload->account : task_map_thread(rq->tasks, tid);
    bool is_followed = (is_realtime || !has_group) && live_of(account)->can_be_victim;
    struct waiter *waiter = find(rq, tid);

    if (waiter) {
        if (is_followed == (waiter->state != NOT_WAITING) && waiter->is_realtime == is_realtime &&
            waiter->group == (group ? group->inode : 0))
            return waiter;
        if (waiter->state)
            since_ns = rq->now_ns;
        leave(rq, waiter, SPAN_GOES_ON);
    }
    if ((!is_followed && !rq->matrix->timeline) || rq->waiter_count == MAX_WAITERS)
        return NULL;
    /* Of a wait that no entry began, only the part that nothing else explains is believed. */
    if (since_ns != rq->now_ns) {
        since_ns = max_u64(max_u64(since_ns, group ? group->released_ns : 0), rq->watched_ns);
        since_ns = min_u64(history_earliest_wait_ns(rq, since_ns), rq->now_ns);
    }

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
static void throttle_realtime(struct runqueue *rq)
{
    FOR_EACH_WAITER (waiter, rq)
        if (waiter->is_realtime && waiter->state)
            set_state(rq, waiter, THROTTLED, REALTIME_LIMITER, rq->now_ns);
}

void waiters_pass_over(struct runqueue *rq, struct waiter *waiter, uint32_t tag)
{
    waiter->budget = tag & TAG_OWN_BUDGET ? BUDGET_OWN : BUDGET_GROUP;
    set_state(rq, waiter, THROTTLED, REALTIME_LIMITER, rq->now_ns);
}

/* The runner's budget is back. Those that were stopped along with it now wait behind it. */
static void release_realtime(struct runqueue *rq, const struct waiter *runner)
{
    FOR_EACH_WAITER (waiter, rq)
        if (waiter->is_realtime && waiter->state &&
            (waiter->budget == BUDGET_UNKNOWN ||
             (waiter->budget == BUDGET_GROUP && waiter->group == runner->group)))
            set_state(rq, waiter, WAITING, 0, rq->now_ns);
}

static void start_running(struct runqueue *rq, const struct log_entry *entry, uint32_t tid)
{
    uint64_t wait_ns = entry->wait ? (uint64_t)(entry->wait - 1) << WAIT_UNIT_SHIFT : 0;
    uint64_t queued_ns = entry->wait ? rq->now_ns - min_u64(wait_ns, rq->now_ns) : 0;
    struct waiter *waiter = find(rq, tid);

    if (waiter && waiter->workload)
        check(rq, waiter, queued_ns, rq->runner);
    /* A deadline task's last_queued may be when it yielded its last period. */
    else if (wait_ns && !(rq->runner.flags & TASK_REALTIME))
        waiter = waiters_add(rq, tid, rq->runner_group, rq->runner.flags, queued_ns);
    if (!waiter)
        return;
    if (waiter->workload) {
        struct account *account = waiter->workload->account;

        live_of(account)->is_pinned |= (rq->runner.flags & TASK_PINNED) != 0;
        runqueue_note_wait(rq, account, rq->now_ns - max_u64(waiter->queued_ns, rq->watched_ns));
        if (waiter->is_realtime && waiter->state == THROTTLED && waiter->budget != BUDGET_OWN)
            release_realtime(rq, waiter);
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
        waiters_pass_over(rq, preempted, entry->tag);
    if (tid)
        start_running(rq, entry, tid);
    if (UNLIKELY(rq->realtime_waiters) && !(rq->runner.flags & TASK_REALTIME))
        throttle_realtime(rq);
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
        if (waiter->group == group->inode && !waiter->is_realtime && waiter->state)
            set_state(rq, waiter, state == THROTTLED ? THROTTLED : WAITING, group->limiter,
                      max_u64(time_ns, waiter->queued_ns));
}

void waiters_forget(struct runqueue *rq)
{
    for (size_t i = rq->waiter_count; i-- > 0;)
        if (rq->waiters[i].is_realtime)
            set_state(rq, &rq->waiters[i], NOT_WAITING, 0, rq->now_ns);
        else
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

    if (waiter && waiter->workload)
        check(rq, waiter, task->queued_ns, task->seen);
    /* One that has had the CPU since the cut has no last_queued, and says no more. */
    if (task->queued_ns || task->read_ns)
        waiter = waiters_add(rq, task->tid, group, task->seen.flags,
                             task->queued_ns ? max_u64(task->queued_ns, moved_ns) : rq->now_ns);
    if (!waiter)
        return;
    waiter->is_scanned = true;
    if (waiter->is_realtime && task->queued_ns && task->limiter == REALTIME_LIMITER)
        set_state(rq, waiter, THROTTLED, REALTIME_LIMITER, rq->now_ns);
    /* No group's budget is away for longer than its period. */
    if (waiter->budget == BUDGET_GROUP && rq->now_ns - waiter->queued_ns > REALTIME_PERIOD_NS)
        waiter->budget = BUDGET_UNKNOWN;
    if (waiter->state) {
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
            refute(rq, waiter);
            leave(rq, waiter, SPAN_GOES_ON);
            continue;
        }
        if (rq->matrix->timeline)
            timeline_add_wait(rq, waiter, SPAN_GOES_ON);
        waiter->is_scanned = false;
        waiter->confirmed_ns = rq->now_ns;
    }
}
