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

void runqueue_resume(struct runqueue *rq, const struct batch_header *header,
                     const struct cfs_rq_sample *listed)
{
    uint64_t resumed_ns = max_u64(header->opened_ns, rq->now_ns);

    /* The open run is lost too: only its end would have said whose it was. */
    for (size_t i = 0; i < rq->group_count; i++)
        group_rq_clear(rq, rq->groups[i], rq->now_ns);
    if (rq->watched_ns)
        runqueue_lose(rq, resumed_ns - rq->run_began_ns);

    rq->now_ns = resumed_ns;
    runqueue_start_afresh(rq);
    rq->logged_ns = header->opened_ns;
    rq->runner_waited_ns = rq->unannounced_ns = 0;
    rq->interruptions = (struct interruptions){.irq_ns = rq->interruptions.irq_ns,
                                               .paused_ns = rq->interruptions.paused_ns};
    rq->runner_group = rq->counts_runner = NULL;
    memset(rq->evidence, 0, sizeof(rq->evidence));

    /* The runner's own sample is as old as its run. */
    struct cfs_rq_sample runner = header->runner;
    runner.tasks = 0;
    runner.flags &= TASK_IDLE | TASK_REALTIME;
    runqueue_set_runner(rq, runner);
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        for (uint32_t i = 0; i < header->listed; i++) {
            struct group_rq *group = listed[i].group ? group_rq_find(rq, listed[i]) : NULL;
            if (group && belongs_to_pass(group, pass))
                group_rq_observe(rq, group, listed[i], THROUGH_TASK, resumed_ns);
        }
    }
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
    if (task->seen.slot)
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

static void observe_queued(struct runqueue *rq, const struct rq_scan *scan,
                           const struct scanned_task *task, int pass)
{
    struct group_rq *group = task->seen.group ? group_rq_find(rq, task->seen) : NULL;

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
    struct group_rq *group = task->seen.group ? group_rq_find(rq, task->seen) : NULL;
    uint64_t since_ns = queued_since_ns(rq, scan, task);
    struct account *account;

    if (group && !group->cpu_group->is_shared) {
        if (!group->state)
            return;
        account = group->workload->account;
        since_ns = max_u64(since_ns, group->workload->delayed_ns);
    } else {
        account = task_map_process(rq->tasks, task->tgid);
        if (group)
            account_note_member(group->workload->account, account);
        if (!live_of(account)->can_be_victim)
            return;
        live_of(account)->uncounted_ns += rq->now_ns - since_ns;
        history_charge_task(rq, account, group ? group->workload : NULL, since_ns, WAIT_ORDINARY);
    }
    live_of(account)->is_pinned |= (task->seen.flags & TASK_PINNED) != 0;
    account_note_open_wait(account, rq->now_ns - since_ns);
}

static void close_interval(struct runqueue *rq)
{
    INDEX_FOR_EACH (cell, &rq->workloads) {
        struct workload_rq *workload = cell->pointer;
        if (workload->state == THROTTLED)
            throttle_charge(workload, rq->now_ns);
        if (workload->has_waited) {
            live_of(workload->account)->idle_within_reach_ns += runqueue_spare_ns(rq);
            live_of(workload->account)->is_pinned |= rq->is_isolated;
        }
    }
    rq->interruptions.due_ns = rq->interruptions.stolen_due_ns = 0;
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
        runqueue_take_missed(rq, runner, scan->cpu.missed_ns);
    else if (scan->cpu.missed_ns)
        is_current = false;
    if (runner.group)
        group_rq_find(rq, runner);
    observe_queue(rq, scan);
    if (is_current) {
        bool has_moved = runner.group != rq->runner.group ||
                         (runner.flags ^ rq->runner.flags) & (TASK_IDLE | TASK_REALTIME);
        /* As at a switch, a run whose task changed group or class unseen goes to the new one. */
        if (has_moved) {
            offer_throttle_clock(rq, &scan->runner);
            runqueue_set_runner(rq, runner);
        }
        rq->runner.flags |= runner.flags & TASK_FORCED_IDLE;
        runqueue_split_run(rq, scan->runner.tgid);
    }
    for (size_t i = 0; i < scan->queued_count; i++)
        take_open_wait(rq, scan, &scan->queued[i]);
    close_interval(rq);
}
