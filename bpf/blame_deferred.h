/*
 * What no hook reports under the right lock: a task that arrives by migration or by a cgroup move,
 * and a group that is throttled, released or emptied with no tracepoint. Reading those groups is
 * deferred to the next hooks that hold that CPU's lock, a few to each.
 */
#pragma once

#include "bpf/blame_groups.h"

/* 4.18 has no loops, so each read is unrolled, and counts toward its 4,096 instructions. */
#define DEFERRED_PER_HOOK (OBJECT == 510 ? 4 : 2)
#define ARRIVAL_RETRIES 64
/* How often one listed group is read again although nothing says that it has changed. */
#define BACKSTOP_NS 1000000

/* Any CPU may call this, with no lock. Two at once may lose an arrival; a scan repairs that. */
INLINE void post_arrival(struct cpu_state *state, struct task_struct *task, uint64_t moved_ns)
{
    uint32_t left = state->arrivals_posted;

    if (left - state->arrivals_taken >= MAX_ARRIVALS) {
        __sync_fetch_and_add(&state->arrivals_lost, 1);
        return;
    }
    struct arrival *arrival = AT(state->arrivals, left);
    arrival->task = (uint64_t)task;
    arrival->moved_ns = moved_ns;
    BARRIER();
    state->arrivals_posted = left + 1;
    BARRIER();
    state->deferred_due_ns = 0;
}

struct deferred_read {
    struct cfs_rq *queue; /* to read; NULL if there is nothing to do */
    uint64_t time_ns;
    uint64_t listed; /* what the list says of it, if it came from there */
    uint64_t flags;  /* of the task that arrived */
    uint32_t tag;
    enum reread_cause cause;
};

/* The task may have been freed since, so it counts only if its cfs_rq belongs to this CPU. */
INLINE void take_arrival(struct log *log, struct deferred_read *work, struct task_struct *leaving)
{
    struct cpu_state *state = log->state;
    struct arrival *arrival = AT(state->arrivals, state->arrivals_taken);
    struct task_struct *task = (struct task_struct *)arrival->task;
    int on_rq = task == leaving ? TASK_ON_RQ_QUEUED : PEEK(task->on_rq);

    /* The migration is not over. Retries are bounded: this may be a task_struct that was freed. */
    if (on_rq == TASK_ON_RQ_MIGRATING && state->arrival_retries++ < ARRIVAL_RETRIES)
        return;
    state->arrival_retries = 0;
    state->arrivals_taken++;
    log->list->woken.task = NULL;
    struct cfs_rq *queue = PEEK(task->se.cfs_rq);
    if ((uint64_t)PEEK(queue->rq) != state->rq)
        return;

    uint64_t since_ns = arrival->moved_ns;
    if (arrival->task == state->running_task) {
        if (!since_ns)
            return;
        work->tag = ENTRY_REGROUP;
    } else if (on_rq != TASK_ON_RQ_QUEUED || task_is_delayed(UNTRUSTED, task)) {
        return;
    } else {
        work->flags = FLAG(SEEN_ARRIVED);
        if (!since_ns)
            since_ns = task_queued_ns(UNTRUSTED, task);
    }
    work->tag |= (uint32_t)PEEK(task->pid) << TAG_SUBJECT_SHIFT;
    work->flags |= task_is_realtime(UNTRUSTED, task) ? FLAG(TASK_REALTIME) : 0;
    if (since_ns && since_ns < work->time_ns)
        work->time_ns = since_ns;
    work->queue = queue;
}

INLINE void pick_listed(struct log *log, struct deferred_read *work, uint64_t position)
{
    uint64_t *sample = list_sample(log->list, position);

    work->queue = *queue_beside(sample);
    work->listed = *sample;
    work->tag = ENTRY_REREAD;
}

INLINE void run_deferred_read(struct log *log, const struct deferred_read *work, uint64_t now_ns)
{
    struct cpu_state *state = log->state;
    uint64_t time_ns = work->time_ns > state->logged_ns ? work->time_ns : state->logged_ns;
    uint64_t seen = sample_group(UNTRUSTED, work->queue), dated_ns = state->moved_ns;

    if (work->listed && (seen ^ work->listed) & WHO_MASK)
        seen = work->listed & WHO_MASK; /* the group is gone, and its memory is someone else's */
    if (work->cause == REREAD_BACKSTOP) {
        struct confirmation *last = AT(log->list->confirmations, seen >> SLOT_SHIFT);
        if (seen == work->listed) {
            *last = (struct confirmation){seen, now_ns};
            return;
        }
        dated_ns = last->seen == work->listed ? last->time_ns : 0;
    }
    seen = follow_group(log, seen, work->queue, now_ns, false, NULL);
    seen |= work->flags;
    if (seen & FLAG(TASK_REALTIME))
        log_keep_exact(log, time_ns);
    if ((work->tag & TAG_KIND_MASK) == ENTRY_REGROUP) {
        state->runner = seen;
        state->runner_queue = (uint64_t)work->queue;
    }
    log_change(log, work->tag, work->cause, time_ns, seen, dated_ns);
}

/* The hook itself reads the group `at_hand`. `leaving` is a task that it migrates, or NULL. */
INLINE void run_deferred(struct log *log, uint64_t now_ns, struct cfs_rq *at_hand,
                         struct task_struct *leaving)
{
    struct cpu_state *state = log->state;

    if (likely(now_ns < state->deferred_due_ns))
        return;
    /* Set first, so that an arrival posted from here on is not overlooked. */
    state->deferred_due_ns = now_ns + BACKSTOP_NS;
    BARRIER();
    /* A CPU that was held up in post_arrival() may have set the count back. */
    if (state->arrivals_posted - state->arrivals_taken > MAX_ARRIVALS)
        state->arrivals_taken = state->arrivals_posted;

#pragma unroll
    for (int i = 0; i < DEFERRED_PER_HOOK; i++) {
        struct deferred_read work = {.time_ns = now_ns, .tag = ENTRY_SEEN};

        if (state->rereads_due > state->listed)
            state->rereads_due = state->listed;
        if (state->arrivals_taken != state->arrivals_posted) {
            if (AT(state->arrivals, state->arrivals_taken)->moved_ns)
                state->rereads_due = state->listed; /* the tracepoint does not name the old group */
            take_arrival(log, &work, leaving);
        } else if (state->rereads_due) {
            /* Last to first, since a removal fills its place from the end. */
            pick_listed(log, &work, state->rereads_due--);
            work.cause = work.queue == at_hand ? REREAD_AT_HAND : REREAD_SWEEP;
            if (state->moved_ns >= state->logged_ns && state->moved_ns < now_ns)
                work.time_ns = state->moved_ns;
        } else if (i == 0 && state->listed) {
            pick_listed(log, &work, state->next_reread++ % state->listed + 1);
            work.cause = REREAD_BACKSTOP;
            if (work.queue == at_hand)
                return;
        } else {
            return;
        }
        if (work.queue)
            run_deferred_read(log, &work, now_ns);
    }
    state->deferred_due_ns = 0;
}
