/* Follows a CPU's log from entry to entry. This is the path that every context switch takes. */
#include "blame/runqueue.h"

#define UNEXPLAINED_WAIT_NS (50 * NS_PER_MS)
#define LONGEST_SWITCH_DELAY_NS NS_PER_MS
#define UNUSUAL_FLAGS (SEEN_THROTTLED | SEEN_UNLISTED | SEEN_ARRIVED)

/* NULL for the root group. */
ALWAYS_INLINE struct group_rq *group_rq_of(struct runqueue *rq, struct cfs_rq_sample seen)
{
    if (!seen.group)
        return NULL;
    struct group_rq *group = seen.slot < rq->slot_count ? rq->by_slot[seen.slot] : NULL;
    if (UNLIKELY(!group || group->inode != seen.group))
        return group_rq_find(rq, seen);
    return group;
}

/* Whether a task's waits show in the counter of its workload's own group. */
ALWAYS_INLINE bool is_counted(const struct group_rq *group, uint8_t flags)
{
    return group && !group->is_shared && !(flags & TASK_REALTIME);
}

ALWAYS_INLINE bool needs_waiter(const struct group_rq *group, uint8_t flags)
{
    return !(flags & TASK_IDLE) && !is_counted(group, flags);
}

/*
 * A deferred read is dated back to an arrival or a move, but its counters are from the hook that
 * made it. The release that they show may have come at any time between, so it is left to the
 * group's next sample.
 */
static bool shows_later_release(const struct runqueue *rq, const struct group_rq *group,
                                struct cfs_rq_sample seen)
{
    return group->state == THROTTLED && group != rq->runner_group && seen.tasks &&
           !(seen.flags & SEEN_THROTTLED) &&
           (seen.flags & SEEN_ARRIVED || rq->throttle_read_ns > rq->now_ns);
}

ALWAYS_INLINE void observe(struct runqueue *rq, struct group_rq *group, struct cfs_rq_sample seen,
                           enum sample_source source)
{
    if (UNLIKELY((seen.flags & UNUSUAL_FLAGS) | group->flags | group->cpu_group->has_children)) {
        if (!shows_later_release(rq, group, seen))
            group_rq_observe(rq, group, seen, source, rq->now_ns);
        return;
    }
    group->sampled_ns = rq->now_ns;
    group->tasks = seen.tasks;
    group_rq_settle(rq, group, rq->now_ns);
}

/* Gives the run what interrupts and the hypervisor have taken since the last one. */
OUT_OF_LINE void assign_interruptions(struct runqueue *rq, struct run *run, struct account *runner)
{
    struct interval *totals = &rq->matrix->builder.totals;
    uint64_t stolen_ns = min_u64(rq->interruptions.stolen_due_ns, run->length_ns);
    uint64_t interrupted_ns = min_u64(rq->interruptions.due_ns, run->length_ns - stolen_ns);

    rq->interruptions.stolen_due_ns -= stolen_ns;
    rq->interruptions.due_ns -= interrupted_ns;
    totals->stolen_ns += stolen_ns * rq->weight;
    totals->interrupted_ns += interrupted_ns * rq->weight;
    if (runner) {
        runner->row.stolen_ns += stolen_ns * rq->weight;
        runner->row.interrupted_ns += interrupted_ns * rq->weight;
    } else if (interrupted_ns + stolen_ns <= run->length_ns / 4) {
        return; /* the interrupt that wakes an idle CPU is no culprit */
    }
    run->stolen_ns = stolen_ns;
    run->interrupted_ns = interrupted_ns;
}

OUT_OF_LINE void charge_unannounced_wait(struct runqueue *rq)
{
    struct workload_rq *workload = rq->runner_group->workload;

    history_charge(rq, workload, rq->run_began_ns - rq->unannounced_ns);
    runqueue_note_wait(rq, workload->account, rq->unannounced_ns);
    rq->unannounced_ns = 0;
}

ALWAYS_INLINE void finish_run(struct runqueue *rq, const struct run *run)
{
    if (UNLIKELY(rq->unannounced_ns))
        charge_unannounced_wait(rq);
    history_add(rq, run);
}

OUT_OF_LINE void add_run_span(struct runqueue *rq, const struct run *run, uint32_t tid,
                              unsigned flags)
{
    if (run->culprit != CULPRIT_IDLE && run->length_ns)
        timeline_add(rq, (struct span){rq->run_began_ns, rq->now_ns, run->length_ns * rq->weight,
                                       .party = run->culprit >> 1, .tid = tid, .kind = SPAN_RUN,
                                       .flags = flags | (run->culprit & 1 ? SPAN_REALTIME : 0)});
}

/* The runner is in the root group or a shared one. */
OUT_OF_LINE struct account *ungrouped_runner(struct runqueue *rq)
{
    struct account *account = task_map_thread(rq->tasks, rq->runner_tid);

    matrix_count_loss(rq->matrix, LOSS_IDENTITIES, account == rq->matrix->unknown);
    return account;
}

ALWAYS_INLINE void end_run(struct runqueue *rq, const struct group_rq *group, uint8_t flags,
                           unsigned span_flags)
{
    struct run run = {.length_ns = rq->now_ns - rq->run_began_ns};
    uint64_t ns = run.length_ns * rq->weight;
    struct account *account = NULL;

    if (UNLIKELY(flags & TASK_FORCED_IDLE)) {
        run.culprit = culprit_of(rq->matrix->forced_idle, false);
    } else if (flags & TASK_IDLE) {
        rq->idle_ns += ns;
    } else {
        account =
            UNLIKELY(!group || group->is_shared) ? ungrouped_runner(rq) : group->workload->account;
        runqueue_note_use(rq, account, USE_RAN);
        run.culprit = culprit_of(account, flags & TASK_REALTIME);
        account->run_ns += ns;
        rq->busy_ns += ns;
        if (account != rq->turn)
            rq->turn_began_ns = rq->run_began_ns;
        if (rq->waiting_count || rq->waited_ns > rq->run_began_ns) {
            if (rq->link_count)
                handoffs_end_run(rq, group, run.culprit);
            /* A process is the busiest by what it ran while anyone waited. */
            if (UNLIKELY(live_of(account)->recent_tid != rq->runner_tid))
                account_set_recent(account, rq->runner_tid);
            live_of(account)->recent_ns += ns;
        }
    }
    rq->turn = account;
    if (UNLIKELY(rq->interruptions.due_ns | rq->interruptions.stolen_due_ns))
        assign_interruptions(rq, &run, account);
    if (UNLIKELY(rq->matrix->timeline))
        add_run_span(rq, &run, rq->runner_tid, span_flags);
    finish_run(rq, &run);
}

void runqueue_split_run(struct runqueue *rq)
{
    end_run(rq, rq->runner_group, rq->runner.flags, SPAN_GOES_ON);
}

static inline void start_run(struct runqueue *rq, struct cfs_rq_sample runner,
                             struct group_rq *group)
{
    rq->runner = runner;
    rq->runner_group = group;
    rq->counts_runner = runner.flags & TASK_REALTIME ? NULL : group;
}

/* The running task has left its group or its class, and that group has not been sampled since. */
OUT_OF_LINE void take_runner_out(struct runqueue *rq, struct group_rq *old)
{
    old->tasks -= old->tasks > 0;
    group_rq_settle(rq, old, rq->now_ns);
}

/*
 * No hook tells that the running task has turned real-time. It has left its group's counter, so
 * the one task that the last sample counted was not the runner, but has waited since.
 */
void runqueue_take_promotion(struct runqueue *rq, struct cfs_rq_sample runner)
{
    struct group_rq *group = rq->counts_runner;

    if (group->inode != runner.group || !runner.tasks || group->cpu_group->has_children)
        return;
    rq->counts_runner = NULL;
    group_rq_settle(rq, group, max_u64(group->sampled_ns, rq->run_began_ns));
}

void runqueue_set_runner(struct runqueue *rq, struct cfs_rq_sample runner, uint32_t tid)
{
    struct group_rq *group = group_rq_of(rq, runner), *old = rq->counts_runner;

    waiters_remove(rq, tid, 0);
    rq->runner_tid = tid;
    rq->unannounced_ns = 0;
    start_run(rq, runner, group);
    if (old && old != rq->counts_runner)
        take_runner_out(rq, old);
    if (group)
        observe(rq, group, runner, THROUGH_TASK);
}

/* A CPU that went idle has no waiters. Up to 5.10, going offline moves its tasks with no hook. */
static void clear_waiters(struct runqueue *rq)
{
    for (size_t i = 0; i < rq->group_count; i++) {
        struct group_rq *group = rq->groups[i];
        if (group->state == WAITING && group->workload->delayed_ns <= rq->now_ns)
            group_rq_clear(rq, group, rq->now_ns);
    }
}

void runqueue_take_missed(struct runqueue *rq, struct cfs_rq_sample runner, uint32_t tid,
                          uint64_t arrived_ns)
{
    uint64_t now_ns = rq->now_ns;
    struct run run = {.culprit = culprit_of(rq->matrix->unknown, false)};
    struct group_rq *group = group_rq_of(rq, runner), *old = rq->counts_runner;

    rq->now_ns = min_u64(max_u64(arrived_ns, rq->run_began_ns), now_ns);
    run.length_ns = rq->now_ns - rq->run_began_ns;
    matrix_count_loss(rq->matrix, LOSS_HOOK_RUNS, run.length_ns > 0);
    rq->matrix->unknown->run_ns += run.length_ns * rq->weight;
    rq->busy_ns += run.length_ns * rq->weight;
    if (rq->matrix->timeline)
        add_run_span(rq, &run, 0, 0);
    finish_run(rq, &run);

    /* last_queued has been cleared, but a lone task has waited as long as its group. */
    if (group && group->state == WAITING && group->tasks == 1 && !group->is_shared &&
        !(runner.flags & TASK_REALTIME))
        runqueue_note_wait(rq, group->workload->account, history_wait_ns(rq, group->workload));
    /* The sample's counters were read later than arrived_ns. The next entry brings them. */
    start_run(rq, runner, group);
    waiters_remove(rq, tid, 0);
    rq->runner_tid = tid;
    if (old && old != group)
        take_runner_out(rq, old);
    if (group)
        group_rq_settle(rq, group, rq->now_ns);
    if (runner.flags & TASK_IDLE)
        clear_waiters(rq);
    rq->now_ns = now_ns;
}

/*
 * A task has waited in a group that was not WAITING. Either the kernel skipped its wakeup's hook,
 * or it waited in another group and cgroup_attach_task has yet to fire. So the wait is held until
 * the run ends, and cancelled if a move shows up. A long one is not believed.
 */
OUT_OF_LINE uint64_t hold_unannounced_wait(struct runqueue *rq, struct workload_rq *workload,
                                           uint64_t wait_ns)
{
    if (wait_ns > UNEXPLAINED_WAIT_NS || workload->account->row.blind_spots & BLIND_CAPACITY)
        return 0;
    rq->unannounced_ns = min_u64(wait_ns, rq->now_ns - workload->since_ns);
    workload->since_ns = workload->delayed_ns = rq->now_ns;
    return rq->unannounced_ns;
}

ALWAYS_INLINE void note_wait(struct runqueue *rq, const struct group_rq *group,
                             const struct log_entry *entry)
{
    uint64_t wait_ns = (uint64_t)(entry->wait - 1) << WAIT_UNIT_SHIFT;
    uint8_t flags = entry->seen[1].flags;

    wait_ns = min_u64(wait_ns, rq->now_ns - rq->watched_ns);
    /* last_queued survives a move between cgroups, so it may reach back into another group. */
    struct workload_rq *workload = group->workload;
    bool was_delayed = workload->state || workload->since_ns == rq->now_ns;
    uint64_t seen_ns = was_delayed ? rq->now_ns - workload->delayed_ns : 0;

    if (UNLIKELY(!was_delayed) && wait_ns && entry->seen[1].tasks &&
        !((flags | group->flags) & UNUSUAL_FLAGS))
        seen_ns = hold_unannounced_wait(rq, workload, wait_ns);
    /* The task is in no cfs_rq, as under sched_ext, or its arrival was missed. */
    if (UNLIKELY(!entry->seen[1].tasks || wait_ns > seen_ns + UNEXPLAINED_WAIT_NS))
        workload->account->row.blind_spots |= BLIND_UNCOUNTED;
    if (!rq->unannounced_ns)
        runqueue_note_wait(rq, workload->account, min_u64(wait_ns, seen_ns));
    if (UNLIKELY(flags & TASK_PINNED))
        live_of(workload->account)->is_pinned = true;
}

static inline void take_switch(struct runqueue *rq, const struct log_entry *entry)
{
    struct cfs_rq_sample ran = entry->seen[0], runs = entry->seen[1];
    struct group_rq *prev = group_rq_of(rq, ran), *next = group_rq_of(rq, runs);

    if (UNLIKELY(ran.flags & TASK_REALTIME) && rq->counts_runner)
        runqueue_take_promotion(rq, ran);

    struct group_rq *counted = rq->counts_runner;
    end_run(rq, prev, ran.flags, entry->tag & TAG_RUNNABLE ? SPAN_RUNNABLE : 0);
    start_run(rq, runs, next);
    rq->switched_ns = entry->time_ns;
    rq->switches += rq->weight;
    if (entry->wait && is_counted(next, runs.flags))
        note_wait(rq, next, entry);

    if (UNLIKELY(counted && counted != prev))
        take_runner_out(rq, counted);
    /* A parent's own tasks are what its descendants leave over, so they are read first. */
    if (UNLIKELY(prev && prev->cpu_group->has_children) && next &&
        next->cpu_group->depth > prev->cpu_group->depth)
        observe(rq, next, runs, THROUGH_TASK);
    if (prev && prev != next)
        observe(rq, prev, ran, THROUGH_TASK);
    if (next)
        observe(rq, next, runs, THROUGH_TASK);
    if (rq->waiter_count || rq->matrix->timeline || needs_waiter(prev, ran.flags) ||
        needs_waiter(next, runs.flags))
        waiters_take_switch(rq, entry, prev);
    rq->runner_tid = entry->tag >> TAG_SUBJECT_SHIFT;
}

/* 0 unless a thread woke it. */
static inline uint32_t waker_thread(uint32_t waker)
{
    return (waker & ((1 << WAKER_SHIFT) - 1)) == WAKER_INTERRUPT ? 0 : waker >> WAKER_SHIFT;
}

/* A thread was woken, came from another CPU or cgroup, or left for another CPU. */
ALWAYS_INLINE void take_thread(struct runqueue *rq, const struct log_entry *entry, bool is_woken)
{
    struct cfs_rq_sample seen = entry->seen[0];
    struct group_rq *group = group_rq_of(rq, seen);
    uint32_t tid = entry->tag >> TAG_SUBJECT_SHIFT;

    if (group) {
        /* A real-time task is in no cfs_rq. */
        if (UNLIKELY(seen.flags & TASK_REALTIME))
            seen.flags &= ~SEEN_ARRIVED;
        observe(rq, group, seen, THROUGH_TASK);
    }
    if (is_woken && waker_thread(entry->waker))
        handoffs_link(rq, group, tid, waker_thread(entry->waker));
    if (!is_woken && !(entry->seen[0].flags & SEEN_ARRIVED)) {
        waiters_remove(rq, tid, SPAN_MIGRATED);
    } else if (!is_woken || rq->matrix->timeline || !is_counted(group, seen.flags)) {
        struct waiter *waiter = waiters_add(rq, tid, group, seen.flags, rq->now_ns);
        if (UNLIKELY(entry->tag & TAG_PASSED_OVER) && waiter)
            waiters_pass_over(rq, waiter, entry->tag);
        if (is_woken && waiter && rq->matrix->timeline)
            timeline_add_wakeup(rq, entry, waiter);
    }
}

/* The group's waiter left with no hook, at some time since the group was sampled. */
static void shorten_wait(struct runqueue *rq, const struct log_entry *entry,
                         const struct group_rq *group, uint64_t sampled_ns)
{
    bool has_moved = entry->cause == REREAD_SWEEP && entry->moved_ns > sampled_ns;
    /* A descendant's task may just have slept, and the next entry say so. */
    bool may_be_a_childs_sleep = entry->reread.tasks && group->cpu_group->has_children;

    if (entry->cause == REREAD_BACKSTOP)
        sampled_ns = max_u64(sampled_ns, entry->confirmed_ns);
    if (has_moved)
        history_shorten_wait(rq, group->workload, entry->moved_ns, !may_be_a_childs_sleep);
    else if (!may_be_a_childs_sleep)
        history_shorten_wait(rq, group->workload, sampled_ns, false);
}

/*
 * Whether this same hook gives the CPU to a task that has waited since `since_ns`, in a group that
 * was not waiting. Then the task was moved there, and cgroup_attach_task has yet to fire.
 */
static bool runs_in_a_new_group(struct runqueue *rq, const struct log_entry *entry,
                                uint64_t since_ns)
{
    const struct log_entry *end = rq->entries + rq->entry_count;

    while (entry < end && (entry->tag & TAG_KIND_MASK) != ENTRY_SWITCH)
        entry++;
    if (entry == end || entry->time_ns != rq->now_ns || !entry->seen[1].group)
        return false;
    return !group_rq_of(rq, entry->seen[1])->workload->state &&
           (uint64_t)entry->wait << WAIT_UNIT_SHIFT >= rq->now_ns - since_ns;
}

/* A cgroup move empties a group with no hook, and the rereading may come some hooks later. */
static void take_rereading(struct runqueue *rq, const struct log_entry *entry)
{
    struct cfs_rq_sample seen = entry->reread;
    struct group_rq *group = group_rq_of(rq, seen);
    bool was_delayed = group->workload->state != NOT_WAITING;
    uint64_t sampled_ns = group->sampled_ns;

    if (!seen.tasks && !seen.flags && group->state == WAITING && entry->cause != REREAD_BACKSTOP &&
        group->arrivals != rq->arrivals && rq->arrived_ns >= sampled_ns)
        group_rq_clear(rq, group, rq->arrived_ns);
    observe(rq, group, seen, THROUGH_LIST);
    if (was_delayed && group->workload->state == NOT_WAITING && entry->cause != REREAD_AT_HAND &&
        !(entry->cause == REREAD_BACKSTOP && runs_in_a_new_group(rq, entry, sampled_ns)))
        shorten_wait(rq, entry, group, sampled_ns);
}

OUT_OF_LINE void take_rare_entry(struct runqueue *rq, const struct log_entry *entry)
{
    switch (entry->tag & TAG_KIND_MASK) {
    case ENTRY_SEEN:
        take_thread(rq, entry, false);
        break;
    case ENTRY_REREAD:
        if (entry->reread.group)
            take_rereading(rq, entry);
        break;
    case ENTRY_REGROUP:
        /* The task was moved before it got the CPU, so its wait was the old group's. */
        if (entry->seen[0].group == rq->runner.group)
            rq->unannounced_ns = 0;
        runqueue_split_run(rq);
        runqueue_note_arrival(rq, rq->now_ns);
        runqueue_set_runner(rq, entry->seen[0], entry->tag >> TAG_SUBJECT_SHIFT);
        break;
    case ENTRY_MISSED:
        runqueue_take_missed(rq, entry->arrived, entry->tag >> TAG_SUBJECT_SHIFT,
                             entry->arrived_ns);
        break;
    case ENTRY_INTERRUPTED:
        runqueue_take_interruptions(rq, entry->interrupted_ns, entry->stolen_ns,
                                    entry->own_softirq);
        break;
    case ENTRY_PAUSED:
        runqueue_take_pauses(rq, entry->paused_ns);
        break;
    case ENTRY_SWITCH_DELAY:
        /* It may stand for the next few as well, so it must not be an outlier's. */
        rq->switch_delay_ns = min_u64(entry->switch_delay_ns, LONGEST_SWITCH_DELAY_NS);
        break;
    default:
        matrix_count_loss(rq->matrix, LOSS_MALFORMED, 1);
    }
}

void runqueue_take_entries(struct runqueue *rq, const struct log_entry *entries, size_t count)
{
    rq->entries = entries;
    rq->entry_count = count;
    for (const struct log_entry *entry = entries; entry < entries + count; entry++) {
        uint32_t kind = entry->tag & TAG_KIND_MASK;

        /* It precedes entries that may be dated earlier, so it must not move the clock. */
        if (UNLIKELY(kind == ENTRY_THROTTLE)) {
            rq->throttle_read_ns = entry->time_ns;
            throttle_keep_evidence(rq, evidence_of(entry));
            continue;
        }
        /* A reversed time is counted and not believed. The counters that came with it are good. */
        matrix_count_loss(rq->matrix, LOSS_MALFORMED, entry->time_ns < rq->logged_ns);
        rq->logged_ns = entry->time_ns;
        rq->now_ns = max_u64(rq->now_ns, entry->time_ns);

        if (kind == ENTRY_SWITCH)
            take_switch(rq, entry);
        else if (UNLIKELY(kind != ENTRY_WAKEUP))
            take_rare_entry(rq, entry);
        else
            take_thread(rq, entry, true);
    }
    rq->entry_count = 0;
}
