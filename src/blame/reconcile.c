/* Setting a CPU's state from a whole picture of it: a batch's header after a loss, or a scan. */
#include "blame/runqueue.h"

#include <stdlib.h>
#include <string.h>

#define LATE_READING_NS (10 * NS_PER_MS)

enum {
    PASS_FIND, /* which sets has_children */
    PASS_LEAVES,
    PASS_PARENTS, /* whose own tasks are what the leaves leave over */
    PASS_COUNT,
};

static bool belongs_to_pass(const struct group_rq *group, int pass)
{
    return pass == (group->cpu_group->has_children ? PASS_PARENTS : PASS_LEAVES);
}

void runqueue_start_afresh(struct runqueue *rq)
{
    history_restart(rq);
    rq->wait_count = 0;
    rq->opened_ns = rq->settled_ns = rq->run_began_ns = rq->watched_ns = rq->now_ns;
}

/* Nothing is known of what follows, until a header tells. */
static void stop_following(struct runqueue *rq)
{
    waiters_forget(rq);
    for (size_t i = 0; i < rq->group_count; i++)
        if (rq->groups[i]->tasks || rq->groups[i]->flags)
            group_rq_clear(rq, rq->groups[i], rq->now_ns);
    rq->runner = (struct cfs_rq_sample){.flags = TASK_IDLE};
    rq->runner_group = rq->counts_runner = NULL;
    rq->unannounced_ns = rq->runner_tid = 0;
    rq->interruptions.all_ns = rq->interruptions.due_ns = rq->interruptions.stolen_due_ns = 0;
    memset(rq->evidence, 0, sizeof(rq->evidence));
}

static void resume(struct runqueue *rq, const union batch *batch, bool was_watching)
{
    const struct cfs_rq_sample *listed = (const void *)&batch->entries[BATCH_HEADER_ENTRIES];
    struct cfs_rq_sample runner = batch->header.runner;

    /* The runner's own sample is as old as its run. */
    runner.tasks = 0;
    runner.flags &= TASK_IDLE | TASK_REALTIME;
    runqueue_set_runner(rq, runner, batch->header.runner_tid);
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        for (uint32_t i = 0; i < batch->header.listed; i++) {
            struct group_rq *group = listed[i].group ? group_rq_find(rq, listed[i]) : NULL;
            if (!group || !belongs_to_pass(group, pass))
                continue;
            group_rq_observe(rq, group, listed[i], THROUGH_TASK, rq->now_ns);
            /* How long it has waited in the skipped batches, last_queued will say. */
            if (was_watching)
                group->workload->delayed_ns = rq->watched_ns;
        }
    }
}

void runqueue_begin_batch(struct runqueue *rq, const union batch *batch, bool follows)
{
    const struct batch_header *header = &batch->header;
    uint32_t weight = (uint32_t)(header->others + 1);
    bool was_following = follows && rq->weight;

    if (follows && weight == rq->weight)
        return;
    if (was_following && !weight) {
        rq->now_ns = max_u64(rq->now_ns, header->opened_ns);
        runqueue_split_run(rq);
    }
    if (!follows || !weight)
        stop_following(rq);
    rq->now_ns = max_u64(rq->now_ns, header->opened_ns);
    rq->logged_ns = header->opened_ns;
    if (follows) {
        runqueue_split_run(rq); /* at the old weight */
    } else {
        if (rq->watched_ns)
            runqueue_lose(rq, rq->now_ns - rq->run_began_ns);
        runqueue_start_afresh(rq);
        rq->interruptions = (struct interruptions){.irq_ns = rq->interruptions.irq_ns,
                                                   .paused_ns = rq->interruptions.paused_ns};
    }
    rq->weight = weight;
    if (weight && !was_following)
        resume(rq, batch, follows);
}

static int longest_waiting_first(const void *left, const void *right)
{
    /* A task with no last_queued goes last. */
    uint64_t a = ((const struct scanned_task *)left)->queued_ns - 1;
    uint64_t b = ((const struct scanned_task *)right)->queued_ns - 1;

    return (a > b) - (a < b);
}

static void offer_throttle_clock(struct runqueue *rq, const struct scanned_task *task)
{
    if (task->seen.slot && task->limiter != REALTIME_LIMITER)
        throttle_keep_evidence(rq, (struct throttle_evidence){.reading = task->throttle,
                                                              .read_ns = task->read_ns,
                                                              .limiter = task->limiter,
                                                              .slot = task->seen.slot});
}

/* last_queued survives a move between cgroups, but the wait before the move was another group's. */
static uint64_t queued_since_ns(const struct runqueue *rq, const struct rq_scan *scan,
                                const struct scanned_task *task)
{
    uint64_t since_ns = max_u64(task->queued_ns, max_u64(scan->cpu.moved_ns, rq->watched_ns));

    return task->queued_ns ? min_u64(since_ns, rq->now_ns) : rq->now_ns;
}

/* The group whose counters came with the task, and hold it. */
static struct group_rq *group_of_queued(struct runqueue *rq, const struct scanned_task *task)
{
    return task->seen.group && task->read_ns && !(task->seen.flags & TASK_REALTIME)
               ? group_rq_find(rq, task->seen)
               : NULL;
}

static void observe_queued(struct runqueue *rq, const struct rq_scan *scan,
                           const struct scanned_task *task, int pass)
{
    struct group_rq *group = group_of_queued(rq, task);

    if (!group || group->is_scanned || !belongs_to_pass(group, pass))
        return;
    group->is_scanned = true;
    /* The scan was held up, and these counters are from well after the cut. */
    if (group->state && task->read_ns > rq->now_ns + LATE_READING_NS)
        return;
    /* Counters read at different moments cannot be subtracted. */
    enum sample_source source = scan->is_whole ? THROUGH_TASK : THROUGH_LIST;
    struct cfs_rq_sample seen = task->seen;
    if (seen.tasks && !group->state && rq->counts_runner != group)
        seen.flags |= SEEN_ARRIVED;
    offer_throttle_clock(rq, task);
    group_rq_observe(rq, group, seen, source,
                     group->state ? rq->now_ns : queued_since_ns(rq, scan, task));
}

static void observe_queue(struct runqueue *rq, struct rq_scan *scan)
{
    for (size_t i = 0; i < rq->group_count; i++)
        rq->groups[i]->is_scanned = false;
    if (scan->queued_count > 1)
        qsort(scan->queued, scan->queued_count, sizeof(*scan->queued), longest_waiting_first);
    for (int pass = 0; pass < PASS_COUNT; pass++)
        for (size_t i = 0; i < scan->queued_count; i++)
            observe_queued(rq, scan, &scan->queued[i], pass);

    /* A group that stopped waiting with no hook did so at the last cgroup move, if there was one.
     */
    bool has_moved = scan->cpu.moved_ns >= rq->logged_ns;
    uint64_t left_ns = has_moved ? min_u64(scan->cpu.moved_ns, rq->now_ns) : rq->now_ns;
    /* After a switch that the log lacks, the waiter may simply be running. */
    bool is_unexplained =
        !has_moved && !scan->cpu.missed_ns && scan->cpu.switched_ns == rq->switched_ns;

    for (size_t i = 0; scan->is_whole && i < rq->group_count; i++) {
        struct group_rq *group = rq->groups[i];
        if (group->is_scanned || group->flags & SEEN_LIMBO)
            continue;
        bool was_waiting = group->workload->state == WAITING;
        group->tasks = rq->counts_runner == group;
        group_rq_settle(rq, group, left_ns);
        if (!is_unexplained || !was_waiting || group->workload->state != NOT_WAITING)
            continue;
        history_shorten_wait(rq, group->workload, max_u64(scan->cpu.moved_ns, group->sampled_ns),
                             scan->cpu.moved_ns > group->sampled_ns);
    }
}

static void take_open_wait(struct runqueue *rq, const struct rq_scan *scan,
                           const struct scanned_task *task)
{
    struct group_rq *group = group_of_queued(rq, task);

    if (!group || !group->state || group->is_shared)
        return;
    struct workload_rq *workload = group->workload;
    uint64_t since_ns = max_u64(queued_since_ns(rq, scan, task), workload->delayed_ns);

    live_of(workload->account)->is_pinned |= (task->seen.flags & TASK_PINNED) != 0;
    account_note_open_wait(workload->account, rq->now_ns - since_ns);
}

static void close_interval(struct runqueue *rq)
{
    INDEX_FOR_EACH (cell, &rq->workloads) {
        struct workload_rq *workload = cell->pointer;
        if (workload->state == THROTTLED)
            throttle_charge(rq, workload, rq->now_ns);
        if (workload->state)
            runqueue_note_use(rq, workload->account,
                              workload->state == WAITING ? USE_WAITED : USE_RAN_BEFORE);
    }
    rq->interruptions.due_ns = rq->interruptions.stolen_due_ns = 0;
    rq->scanned_ns = rq->now_ns;
}

void runqueue_take_scan(struct runqueue *rq, struct rq_scan *scan, uint64_t now_ns)
{
    struct cfs_rq_sample runner = scan->runner.seen;

    rq->now_ns = max_u64(rq->now_ns, max_u64(now_ns, scan->cpu.clock_ns));
    if (!rq->watched_ns)
        runqueue_start_afresh(rq);
    rq->is_online = scan->cpu.online;
    matrix_count_loss(rq->matrix, LOSS_ARRIVALS, scan->cpu.arrivals_lost - rq->arrivals_lost);
    rq->arrivals_lost = scan->cpu.arrivals_lost;
    runqueue_scan_interruptions(rq, scan);

    /* A move since the last switch may explain the runner's wait, and not be logged yet. */
    if (scan->cpu.moved_ns >= rq->switched_ns)
        rq->unannounced_ns = 0;
    /* If the scan saw another run than the log's last, that one is left to the next interval. */
    bool is_current = scan->cpu.switched_ns == rq->switched_ns || !rq->switched_ns;
    if (is_current && scan->cpu.missed_ns && (scan->is_whole || !(runner.flags & TASK_IDLE)))
        runqueue_take_missed(rq, runner, scan->runner.tid, scan->cpu.missed_ns);
    else if (scan->cpu.missed_ns)
        is_current = false;
    if (runner.group)
        group_rq_find(rq, runner);
    if (is_current && runner.flags & TASK_REALTIME && rq->counts_runner)
        runqueue_take_promotion(rq, runner);
    observe_queue(rq, scan);
    if (is_current) {
        bool has_moved = runner.group != rq->runner.group ||
                         (runner.flags ^ rq->runner.flags) & (TASK_IDLE | TASK_REALTIME);
        /* As at a switch, a run whose task changed group or class unseen goes to the new one. */
        if (has_moved) {
            offer_throttle_clock(rq, &scan->runner);
            runqueue_set_runner(rq, runner, scan->runner.tid);
        }
        rq->runner_tid = scan->runner.tid;
        rq->runner.flags |= runner.flags & TASK_FORCED_IDLE;
    }
    waiters_take_scan(rq, scan);
    if (is_current)
        runqueue_split_run(rq);
    for (size_t i = 0; i < scan->queued_count; i++)
        take_open_wait(rq, scan, &scan->queued[i]);
    close_interval(rq);
}
