/*
 * From each CPU's log to the blame matrix.
 *
 * A run lasts from one context switch to the next, and is kept in the CPU's history (history.c).
 * Each sample of a cfs_rq updates that CPU group's group_rq, and so the state of its workload_rq:
 * not waiting, waiting or throttled (runs.c, group_rq.c). A thread that no cfs_rq counts for its
 * workload does the same as a waiter (waiters.c). Throttled time goes to the limit (throttle.c).
 * A stretch of waiting is held until it is over and the run that it ended in is too.
 * Only then is it laid over the history, and each run's share charged to whoever ran.
 *
 * Several changes fire no hook: a migration's arrival, a cgroup move, the end of a throttle. Each
 * comes to light later, and only moves the start or the end of a stretch that is not yet charged.
 * After lost batches, and once a second, the state is set from a whole picture (reconcile.c).
 *
 * These invariants hold on each CPU between any two calls, whatever the input. The test and fuzz
 * builds assert them.
 *
 *  1. opened_ns <= run_began_ns <= now_ns.
 *  2. Every moment from opened_ns to run_began_ns lies in exactly one run. The history forgets only
 *     its oldest runs, and waiting before those goes to `unknown`.
 *  3. A group_rq's state follows from its tasks, its flags and the runner. Each sample overwrites
 *     those, so no error outlives the next. A workload_rq's state is the highest of its groups' and
 * waiters'.
 *  4. A workload_rq's since_ns only moves forward, and never past now_ns. Only its time before that
 *     is ever held or charged, so no moment counts twice.
 *  5. A wait is charged only to runs that have ended, and no charge is ever taken back.
 *  6. A cut leaves no waiting uncharged but that within the open run.
 */
#include "blame/reducer.h"

#include "blame/runqueue.h"

#include <stdio.h>
#include <stdlib.h>

/* A shorter interval may hold no interrupt at all. */
#define SURE_OF_AN_INTERRUPT_NS (50 * NS_PER_MS)

void invariant_failed(int number, const char *condition)
{
    fprintf(stderr, "the reducer broke invariant %d: %s\n", number, condition);
    abort();
}

/* The invariants that hold between any two calls. The others are asserted where they apply. */
static void check_invariants(const struct runqueue *rq)
{
    uint64_t history_ns = 0;
    size_t waiting_count = 0, groups[STATE_COUNT] = {0};

    if (!CHECKS_INVARIANTS)
        return;
    INVARIANT(1, rq->opened_ns <= rq->run_began_ns && rq->run_began_ns <= rq->now_ns);
    for (uint64_t i = rq->settled_runs; i < rq->runs; i++)
        history_ns += rq->history[i % HISTORY_RUNS].length_ns;
    INVARIANT(2, history_ns == rq->run_began_ns - rq->settled_ns);
    for (size_t i = 0; i < rq->group_count; i++) {
        INVARIANT(3, rq->groups[i]->state == group_rq_state(rq, rq->groups[i]));
        groups[rq->groups[i]->is_shared ? NOT_WAITING : rq->groups[i]->state]++;
    }
    for (size_t i = 0; i < rq->waiter_count; i++) {
        INVARIANT(3, index_number(&rq->waiter_positions, rq->waiters[i].tid) == i + 1);
        groups[rq->waiters[i].state] += rq->waiters[i].workload != NULL;
    }
    INDEX_FOR_EACH (cell, &rq->workloads) {
        const struct workload_rq *workload = cell->pointer;

        INVARIANT(3, workload->state == workload_rq_state(workload));
        INVARIANT(4, workload->since_ns <= rq->now_ns);
        waiting_count += workload->state == WAITING;
        for (int state = 0; state < STATE_COUNT; state++)
            groups[state] -= workload->groups[state];
    }
    INVARIANT(3, waiting_count == rq->waiting_count && !groups[WAITING] && !groups[THROTTLED]);
    for (size_t i = 0; i < rq->wait_count; i++)
        INVARIANT(4, rq->waits[i].to_ns <= rq->waits[i].workload->since_ns);
}

struct reducer *reducer_open(const struct reducer_shape *shape)
{
    struct reducer *reducer = allocate(1, sizeof(*reducer));

    matrix_open(&reducer->matrix, shape->max_pairs, shape->cpu_count);
    reducer->matrix.timeline = shape->keeps_timeline ? allocate(1, sizeof(struct timeline)) : NULL;
    task_map_open(&reducer->tasks, &reducer->matrix, shape->cpu_hierarchy, shape->unit_hierarchy);
    reducer->cpu_count = shape->cpu_count;
    reducer->runqueues = allocate(shape->cpu_count, sizeof(*reducer->runqueues));
    for (uint32_t cpu = 0; cpu < shape->cpu_count; cpu++)
        reducer->runqueues[cpu] = (struct runqueue){
            .runner.flags = TASK_IDLE,
            .weight = 1,
            .cpu = (uint16_t)cpu,
            .history = allocate(HISTORY_RUNS, sizeof(struct past_run)),
            .matrix = &reducer->matrix,
            .tasks = &reducer->tasks,
            .spares = &reducer->spares,
            .throttles_tasks = shape->throttles_tasks,
        };
    return reducer;
}

void reducer_close(struct reducer *reducer)
{
    if (!reducer)
        return;
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++)
        runqueue_free(&reducer->runqueues[cpu]);
    free(reducer->runqueues);
    spare_nodes_free(&reducer->spares);
    task_map_free(&reducer->tasks);
    matrix_free(&reducer->matrix);
    free(reducer);
}

void reducer_set_aside(struct reducer *reducer, uint32_t cpu, bool is_isolated, bool is_tickless)
{
    reducer->runqueues[cpu].is_isolated = is_isolated;
    reducer->runqueues[cpu].is_tickless = is_tickless;
}

uint64_t reducer_cursor(const struct reducer *reducer, uint32_t cpu)
{
    return reducer->runqueues[cpu].cursor;
}

static bool header_is_sound(const struct batch_header *header, uint32_t cpu, uint32_t end)
{
    return header->magic == BLAME_MAGIC && header->cpu == cpu && header->sequence &&
           header->sequence < UINT64_MAX / BATCH_ENTRIES && header->listed <= MAX_GROUPS &&
           header->others >= BATCH_SKIPPED && header->others < MAX_BATCH_WEIGHT &&
           end >= batch_first_entry(header->listed) && end <= BATCH_ENTRIES;
}

static void begin_batch(struct runqueue *rq, const union batch *batch)
{
    const struct batch_header *header = &batch->header;
    uint64_t expected = max_u64(rq->cursor, BATCH_ENTRIES);

    matrix_count_loss(rq->matrix, LOSS_RECORDS, header->sequence - expected / BATCH_ENTRIES);
    runqueue_begin_batch(rq, batch, header->sequence * BATCH_ENTRIES == expected);
}

/* This CPU's state has left the cache since its last batch. Prefetched, the misses overlap. */
static void prefetch_workloads(const struct runqueue *rq)
{
    for (size_t i = 0; i < rq->group_count; i++)
        __builtin_prefetch(rq->groups[i]->workload, 1);
}

void reducer_take_batch(struct reducer *reducer, uint32_t cpu, const union batch *batch,
                        uint32_t end)
{
    const struct batch_header *header = &batch->header;
    struct runqueue *rq = &reducer->runqueues[cpu];
    bool is_finished = end == BATCH_ENTRIES;

    if (is_finished)
        end = header->end;
    if (!header_is_sound(header, cpu, end)) {
        matrix_count_loss(&reducer->matrix, LOSS_MALFORMED, 1);
        return;
    }
    uint64_t start = header->sequence * BATCH_ENTRIES;
    if (rq->cursor > start + end)
        return; /* read before */
    uint32_t first = batch_first_entry(header->listed);
    if (rq->cursor <= start)
        begin_batch(rq, batch);
    else
        first = (uint32_t)(rq->cursor - start);
    rq->cursor = start + (is_finished ? BATCH_ENTRIES : end);

    /* Nothing is known of the time before a CPU's first entry or scan. */
    if (!rq->watched_ns && first < end) {
        rq->now_ns = max_u64(rq->now_ns, batch->entries[first].time_ns);
        runqueue_start_afresh(rq);
    }
    if (!rq->weight)
        return;
    if (rq->sharings != reducer->tasks.sharings)
        runqueue_prune(rq, 0);
    if (end - first > rq->group_count)
        prefetch_workloads(rq);
    runqueue_take_entries(rq, &batch->entries[first], end - first);
    if (rq->group_count > rq->prune_at)
        runqueue_prune(rq, 0);
    check_invariants(rq);
}

bool reducer_needs_next_batch(const struct reducer *reducer, uint32_t cpu)
{
    const struct runqueue *rq = &reducer->runqueues[cpu];

    for (size_t i = 0; rq->weight && i < rq->group_count; i++)
        if (rq->groups[i]->state == THROTTLED)
            return true;
    return rq->realtime_waiters || !rq->watched_ns;
}

bool reducer_finds_shared_waiters(const struct reducer *reducer, const union batch *batch)
{
    const struct cfs_rq_sample *listed = (const void *)&batch->entries[BATCH_HEADER_ENTRIES];

    for (uint32_t i = 0; i < batch->header.listed; i++) {
        const struct cpu_group *group = index_pointer(&reducer->tasks.groups, listed[i].group);

        if (group && group->is_shared &&
            listed[i].tasks > (listed[i].group == batch->header.runner.group))
            return true;
    }
    return false;
}

void reducer_visit_unscanned(struct reducer *reducer, uint32_t cpu, const struct rq_scan *scan,
                             thread_visitor *visit, void *context)
{
    waiters_visit_unscanned(&reducer->runqueues[cpu], scan, visit, context);
}

void reducer_take_scan(struct reducer *reducer, uint32_t cpu, struct rq_scan *scan, uint64_t now_ns)
{
    struct runqueue *rq = &reducer->runqueues[cpu];

    if (scan->has_runner) {
        /* A capture can begin here, in the middle of a batch. */
        rq->cursor = rq->cursor ?: scan->cpu.cursor;
        runqueue_take_scan(rq, scan, now_ns);
    } else if (scan->was_read) {
        /* An earlier scan read this CPU, so it exists, and a task may be starving there unseen. */
        rq->now_ns = max_u64(rq->now_ns, now_ns);
        runqueue_lose(rq, rq->now_ns - min_u64(reducer->cut_ns, rq->now_ns));
        runqueue_take_missed(rq, rq->runner, rq->runner_tid, rq->now_ns);
    }
    check_invariants(rq);
}

/* A kernel built to account for interrupt or steal time may not do so: see whether they grow. */
static void learn_accounting(struct reducer *reducer, uint64_t duration_ns)
{
    uint64_t irq_ns = 0;

    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        irq_ns += reducer->runqueues[cpu].interruptions.irq_ns;
        reducer->knowledge |=
            reducer->runqueues[cpu].interruptions.stolen_ns ? KNOWS_STEAL_TIME : 0;
    }
    if (reducer->irq_ns && irq_ns > reducer->irq_ns)
        reducer->knowledge |= KNOWS_IRQ_TIME;
    else if (duration_ns >= SURE_OF_AN_INTERRUPT_NS)
        reducer->knowledge &= ~KNOWS_IRQ_TIME;
    reducer->irq_ns = irq_ns;
}

/* What each workload could not be seen to do on its CPUs, and how much they idled. */
static void report_cpu_uses(struct reducer *reducer)
{
    const struct builder *builder = &reducer->matrix.builder;
    bool concerns_all = false;

    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++)
        concerns_all |= reducer->runqueues[cpu].lost_ns || reducer->runqueues[cpu].is_isolated;
    for (size_t i = 0; i < builder->count; i++) {
        struct row *row = &builder->accounts[i]->row;
        struct live_account *live = live_of(builder->accounts[i]);

        for (uint32_t cpu = 0; (concerns_all || live->is_pinned) && cpu < reducer->cpu_count;
             cpu++) {
            const struct runqueue *rq = &reducer->runqueues[cpu];

            if (live->cpu_uses[cpu])
                row->unseen_ns = max_u64(row->unseen_ns, rq->lost_ns);
            if (live->cpu_uses[cpu] & USE_WAITED) {
                live->idle_within_reach_ns += runqueue_spare_ns(rq);
                live->is_pinned |= rq->is_isolated;
            }
        }
    }
}

struct interval *reducer_cut(struct reducer *reducer)
{
    struct matrix *matrix = &reducer->matrix;
    uint32_t online = 0;
    uint64_t began_ns = reducer->cut_ns;

    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++)
        reducer->cut_ns = max_u64(reducer->cut_ns, reducer->runqueues[cpu].now_ns);
    learn_accounting(reducer, reducer->cut_ns - began_ns);
    report_cpu_uses(reducer);
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        struct runqueue *rq = &reducer->runqueues[cpu];
        online += rq->is_online;
        matrix->builder.totals.busy_ns += rq->busy_ns;
        matrix->idle_ns += runqueue_spare_ns(rq);
        runqueue_report_guesses(rq, reducer->knowledge);
        rq->busy_ns = rq->idle_ns = rq->lost_ns = 0;
        /* The history holds accounts' numbers, which the cut changes. */
        history_restart(rq);
    }
    task_map_annotate(&reducer->tasks);
    uint64_t *keys = matrix->timeline ? timeline_finish_accounts(&reducer->tasks) : NULL;
    struct interval *interval = matrix_cut(matrix);
    if (keys) {
        timeline_hand_over(matrix, keys, interval);
        interval->timeline->began_ns = began_ns;
        interval->timeline->ended_ns = reducer->cut_ns;
    }
    interval->cpu_count = online;
    interval->duration_ns = max_u64(reducer->cut_ns - began_ns, 1);
    interval->knowledge = reducer->knowledge | KNOWS_WHOSE_LOSS | KNOWS_EVERY_TASK | KNOWS_HANDOFFS;

    task_map_tidy(&reducer->tasks);
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        struct runqueue *rq = &reducer->runqueues[cpu];
        runqueue_prune(rq, began_ns);
        for (struct index_cell *cell = NULL;
             CHECKS_INVARIANTS && (cell = index_next(&rq->workloads, cell));) {
            const struct workload_rq *workload = cell->pointer;
            INVARIANT(6, workload->state != WAITING || workload->since_ns >= rq->opened_ns);
        }
        for (size_t i = 0; i < rq->wait_count; i++)
            INVARIANT(6, rq->waits[i].from_ns >= rq->opened_ns);
        check_invariants(rq);
    }
    return interval;
}

void reducer_start_watching(struct reducer *reducer)
{
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        struct runqueue *rq = &reducer->runqueues[cpu];
        rq->watched_ns = rq->run_began_ns;
        INDEX_FOR_EACH (cell, &rq->workloads) {
            struct workload_rq *workload = cell->pointer;
            workload->delayed_ns = workload->throttled_at_ns = rq->run_began_ns;
        }
    }
}
