/* A CPU's recent runs, and the one place where a wait is charged to those who ran during it. */
#include "blame/runqueue.h"

/* Waits that are still open are charged for the ring's oldest runs, this many at a time. */
#define SETTLED_AT_ONCE 1024

/* From the newest run to the oldest that the ring still holds. */
struct history_walk {
    const struct past_run *run;
    uint64_t began_ns, end_ns;
    uint64_t number, oldest;
};

ALWAYS_INLINE struct history_walk walk_start(const struct runqueue *rq)
{
    return (struct history_walk){.began_ns = rq->run_began_ns,
                                 .number = rq->runs,
                                 .oldest = rq->runs - min_u64(rq->runs, HISTORY_RUNS)};
}

/* False once the runs that were passed reach back to `from_ns`, or there are no more. */
ALWAYS_INLINE bool walk_back(const struct runqueue *rq, struct history_walk *walk, uint64_t from_ns)
{
    if (walk->began_ns <= from_ns || walk->number == walk->oldest)
        return false;
    walk->run = &rq->history[--walk->number % HISTORY_RUNS];
    walk->end_ns = walk->began_ns;
    walk->began_ns -= walk->run->length_ns;
    return true;
}

static bool can_be_named(const struct runqueue *rq, const struct held_wait *wait,
                         culprit_key culprit)
{
    return !wait->is_doubted || culprit == CULPRIT_IDLE ||
           culprit_is(culprit, wait->workload->account) || culprit_is(culprit, rq->matrix->unknown);
}

static void charge_part(struct runqueue *rq, const struct held_wait *part, culprit_key culprit,
                        uint64_t ns)
{
    struct account *victim = part->workload->account;

    if (!ns)
        return;
    if (!can_be_named(rq, part, culprit)) {
        culprit = culprit_of(rq->matrix->unknown, false);
        matrix_count_loss(rq->matrix, LOSS_UNPLACED_NS, ns);
    }
    matrix_charge(rq->matrix, victim, culprit, ns);
    if (rq->matrix->timeline)
        timeline_add(rq,
                     (struct span){part->from_ns, part->to_ns, ns, victim->number, culprit >> 1,
                                   .kind = SPAN_BLAME, .flags = culprit & 1 ? SPAN_REALTIME : 0});
}

/* The kernel says how much interrupts took of a run, not when, so they get that share of a wait. */
OUT_OF_LINE void charge_unusual_run(struct runqueue *rq, struct held_wait part,
                                    const struct past_run *run)
{
    uint64_t ns = (part.to_ns - part.from_ns) * run->weight;
    uint64_t stolen_ns = scale_u64(ns, run->stolen_ns, run->length_ns);
    uint64_t interrupted_ns = scale_u64(ns, run->interrupted_ns, run->length_ns);

    charge_part(rq, &part, culprit_of(rq->matrix->hypervisor, false), stolen_ns);
    charge_part(rq, &part, culprit_of(rq->matrix->interrupts, false), interrupted_ns);
    charge_part(rq, &part, run->culprit, ns - stolen_ns - interrupted_ns);
}

OUT_OF_LINE void charge_unplaced(struct runqueue *rq, struct held_wait part)
{
    charge_part(rq, &part, culprit_of(rq->matrix->unknown, false), part.to_ns - part.from_ns);
    matrix_count_loss(rq->matrix, LOSS_UNPLACED_NS, part.to_ns - part.from_ns);
}

ALWAYS_INLINE void charge(struct runqueue *rq, const struct held_wait *wait, uint64_t to_ns)
{
    struct workload_rq *workload = wait->workload;
    struct account *victim = workload->account;
    uint64_t from_ns = max_u64(wait->from_ns, rq->opened_ns);
    bool is_unusual = wait->is_doubted || rq->matrix->timeline;

    INVARIANT(5, to_ns <= rq->run_began_ns);
    for (struct history_walk walk = walk_start(rq); walk_back(rq, &walk, from_ns);) {
        const struct past_run *run = walk.run;
        uint64_t began_ns = max_u64(walk.began_ns, from_ns);

        if (began_ns >= to_ns)
            continue;
        if (!UNLIKELY(is_unusual | run->interrupted_ns | run->stolen_ns | !run->weight))
            matrix_charge(rq->matrix, victim, run->culprit, (to_ns - began_ns) * run->weight);
        else
            charge_unusual_run(rq, (struct held_wait){workload, began_ns, to_ns, wait->is_doubted},
                               run);
        to_ns = began_ns;
    }
    if (UNLIKELY(from_ns < to_ns))
        charge_unplaced(rq, (struct held_wait){workload, from_ns, to_ns, false});
}

void history_charge(struct runqueue *rq, struct workload_rq *workload, uint64_t from_ns)
{
    charge(rq, &(struct held_wait){workload, from_ns, rq->run_began_ns, false}, rq->run_began_ns);
    runqueue_note_use(rq, workload->account, USE_WAITED);
}

/* What a held wait has after `time_ns` stays held. */
ALWAYS_INLINE void charge_held_waits(struct runqueue *rq, uint64_t time_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < rq->wait_count; i++) {
        struct held_wait *wait = &rq->waits[i];

        charge(rq, wait, min_u64(wait->to_ns, time_ns));
        if (UNLIKELY(wait->to_ns > time_ns)) {
            wait->from_ns = max_u64(wait->from_ns, time_ns);
            rq->waits[kept++] = *wait;
        }
    }
    rq->wait_count = kept;
}

void history_settle(struct runqueue *rq, uint64_t time_ns)
{
    for (struct index_cell *cell = NULL;
         time_ns && rq->waiting_count && (cell = index_next(&rq->workloads, cell));) {
        struct workload_rq *workload = cell->pointer;
        if (workload->state == WAITING && workload->since_ns < time_ns)
            workload_rq_hold_wait(rq, workload, time_ns);
    }
    charge_held_waits(rq, rq->run_began_ns);
}

void history_restart(struct runqueue *rq)
{
    history_settle(rq, rq->run_began_ns);
    rq->runs = rq->settled_runs = 0;
    rq->opened_ns = rq->settled_ns = rq->run_began_ns;
}

/* The ring is about to overwrite its oldest runs. */
OUT_OF_LINE void settle_oldest_runs(struct runqueue *rq)
{
    for (int i = 0; i < SETTLED_AT_ONCE; i++)
        rq->settled_ns += rq->history[rq->settled_runs++ % HISTORY_RUNS].length_ns;
    history_settle(rq, rq->settled_ns);
}

ALWAYS_INLINE void add_run(struct runqueue *rq, struct past_run run)
{
    struct past_run *newest = &rq->history[(rq->runs - 1) % HISTORY_RUNS];

    if (rq->runs && newest->culprit == run.culprit && newest->weight == run.weight &&
        !(newest->interrupted_ns | newest->stolen_ns | run.interrupted_ns | run.stolen_ns) &&
        newest->length_ns <= UINT32_MAX - run.length_ns) {
        newest->length_ns += run.length_ns;
    } else {
        if (UNLIKELY(rq->runs - rq->settled_runs == HISTORY_RUNS))
            settle_oldest_runs(rq);
        rq->history[rq->runs++ % HISTORY_RUNS] = run;
    }
    rq->run_began_ns += run.length_ns;
}

/* A past_run holds 4.3 s. A run is longer only if a cut is late, as after a guest was paused. */
OUT_OF_LINE void add_long_run(struct runqueue *rq, const struct run *run)
{
    /* No more than the ring holds: what came before that is forgotten, like any old run. */
    uint64_t left_ns = min_u64(run->length_ns, (uint64_t)HISTORY_RUNS * UINT32_MAX);

    if (left_ns < run->length_ns) {
        history_restart(rq);
        rq->settled_ns = rq->run_began_ns = rq->now_ns - left_ns;
    }
    for (uint32_t ns; (ns = (uint32_t)min_u64(left_ns, UINT32_MAX)); left_ns -= ns)
        add_run(rq, (struct past_run){run->culprit, rq->weight, ns,
                                      (uint32_t)scale_u64(ns, run->interrupted_ns, run->length_ns),
                                      (uint32_t)scale_u64(ns, run->stolen_ns, run->length_ns)});
}

void history_add(struct runqueue *rq, const struct run *run)
{
    if (UNLIKELY(run->length_ns > UINT32_MAX))
        add_long_run(rq, run);
    else
        add_run(rq, (struct past_run){run->culprit, rq->weight, (uint32_t)run->length_ns,
                                      (uint32_t)run->interrupted_ns, (uint32_t)run->stolen_ns});
    INVARIANT(2, rq->run_began_ns == rq->now_ns);
    charge_held_waits(rq, rq->run_began_ns);
}

void history_shorten_wait(struct runqueue *rq, struct workload_rq *workload, uint64_t from_ns,
                          bool is_sure)
{
    struct held_wait *wait = NULL;

    for (size_t i = rq->wait_count; i-- > 0 && !wait;)
        wait = rq->waits[i].workload == workload ? &rq->waits[i] : NULL;
    /* No wait has just ended if the workload was throttled until now. */
    if (!wait || wait->to_ns != workload->since_ns || from_ns >= wait->to_ns)
        return;
    struct held_wait rest = {workload, max_u64(from_ns, wait->from_ns), wait->to_ns, true};

    wait->to_ns = rest.from_ns;
    if (!is_sure)
        runqueue_hold(rq, rest);
}

void history_share_unaccounted(const struct runqueue *rq, uint64_t ns)
{
    for (struct history_walk walk = walk_start(rq); walk_back(rq, &walk, rq->settled_ns);)
        if (walk.run->culprit != CULPRIT_IDLE)
            culprit_account(&rq->matrix->builder, walk.run->culprit)->row.unaccounted_ns +=
                scale_u64((uint64_t)walk.run->length_ns * walk.run->weight, ns,
                          rq->now_ns - rq->settled_ns);
}

uint64_t history_wait_ns(const struct runqueue *rq, const struct workload_rq *workload)
{
    struct history_walk walk = walk_start(rq);
    uint64_t from_ns = workload->delayed_ns;

    while (walk_back(rq, &walk, from_ns))
        if (culprit_is(walk.run->culprit, workload->account))
            from_ns = walk.end_ns;
    return rq->now_ns - min_u64(max_u64(from_ns, walk.began_ns), rq->now_ns);
}

uint64_t history_earliest_wait_ns(const struct runqueue *rq, uint64_t from_ns)
{
    for (struct history_walk walk = walk_start(rq); walk_back(rq, &walk, from_ns);)
        if (walk.run->weight && walk.run->culprit == CULPRIT_IDLE && walk.began_ns > from_ns)
            return walk.end_ns;
    return from_ns;
}
