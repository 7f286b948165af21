#include "blame/reducer.h"

#include "base/memory.h"
#include "blame/runqueue.h"

#include <stdlib.h>

enum {
    DEFAULT_MAX_PAIRS = 1 << 19,
};

/* A shorter interval may hold no interrupt at all. */
#define SURE_OF_AN_INTERRUPT_NS (50 * NS_PER_MS)

struct reducer *reducer_open(const struct reducer_shape *shape)
{
    struct reducer *reducer = allocate(1, sizeof(*reducer));

    ledger_open(&reducer->ledger, shape->max_pairs ? shape->max_pairs : DEFAULT_MAX_PAIRS);
    directory_open(&reducer->directory, &reducer->ledger, shape->cpu_hierarchy,
                   shape->unit_hierarchy);
    reducer->cpu_count = shape->cpu_count;
    reducer->runqueues = allocate(shape->cpu_count, sizeof(*reducer->runqueues));
    for (uint32_t cpu = 0; cpu < shape->cpu_count; cpu++)
        reducer->runqueues[cpu] = (struct runqueue){
            .runner.flags = TASK_IDLE,
            .sample_weight = WEIGHT_ONE,
            .history = allocate(HISTORY_RUNS, sizeof(struct past_run)),
            .ledger = &reducer->ledger,
            .directory = &reducer->directory,
            .parks_tasks = shape->parks_tasks,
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
    directory_free(&reducer->directory);
    ledger_free(&reducer->ledger);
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
           header->sequence < UINT64_MAX / BATCH_ENTRIES && header->listed <= MAX_LISTED &&
           end >= batch_first_entry(header->listed) && end <= BATCH_ENTRIES;
}

static void begin_batch(struct runqueue *rq, const union batch *batch)
{
    const struct batch_header *header = &batch->header;
    uint64_t expected = max_u64(rq->cursor, BATCH_ENTRIES);

    if (header->sequence * BATCH_ENTRIES != expected) {
        rq->ledger->losses[LOSS_RECORDS] += header->sequence - expected / BATCH_ENTRIES;
        runqueue_resume(rq, header, (const struct sighting *)&batch->entries[BATCH_HEADER_ENTRIES]);
    }
    rq->drop_below = header->drop_below;
    rq->sample_weight = (WEIGHT_ONE << 32) / ((UINT64_C(1) << 32) - header->drop_below);
}

/* We have slept since this CPU's turn. Asked for together, its cache misses overlap. */
static void warm_up(const struct runqueue *rq)
{
    for (size_t i = 0; i < rq->presence_count; i++)
        __builtin_prefetch(rq->presences[i]->claim, 1);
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
        reducer->ledger.losses[LOSS_MALFORMED]++;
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

    /* Nothing is known of the time before a CPU's first entry or survey. */
    if (!rq->watched_ns && first < end) {
        rq->now_ns = rq->run_began_ns = rq->watched_ns = batch->entries[first].time_ns;
        history_restart(rq);
    }
    if (first < end)
        reducer->ledger.drop_below = max_u64(reducer->ledger.drop_below, rq->drop_below);
    if (end - first > rq->presence_count)
        warm_up(rq);
    runqueue_take_entries(rq, &batch->entries[first], end - first);
    if (rq->presence_count > rq->sweep_at)
        runqueue_sweep(rq);
}

void reducer_take_survey(struct reducer *reducer, uint32_t cpu, struct survey_result *survey,
                         uint64_t now_ns)
{
    struct runqueue *rq = &reducer->runqueues[cpu];

    if (survey->has_runner) {
        runqueue_take_survey(rq, survey, now_ns);
    } else if (survey->was_read) {
        /* So it exists, and whoever is starved on it goes unseen. */
        rq->now_ns = max_u64(rq->now_ns, now_ns);
        runqueue_lose(rq, rq->now_ns - min_u64(reducer->cut_ns, rq->now_ns));
        runqueue_take_missed(rq, rq->runner, rq->now_ns);
    }
}

/* A kernel may be built to account for either, and not do so. */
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

struct interval *reducer_cut(struct reducer *reducer)
{
    struct ledger *ledger = &reducer->ledger;
    uint32_t online = 0;
    uint64_t began_ns = reducer->cut_ns;

    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++)
        reducer->cut_ns = max_u64(reducer->cut_ns, reducer->runqueues[cpu].now_ns);
    learn_accounting(reducer, reducer->cut_ns - began_ns);
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        struct runqueue *rq = &reducer->runqueues[cpu];
        online += rq->is_online;
        ledger->busy_ns += rq->busy_ns;
        ledger->idle_ns += runqueue_spare_ns(rq);
        runqueue_pass_on_doubts(rq, reducer->knowledge);
        rq->busy_ns = rq->idle_ns = rq->lost_ns = 0;
        /* The history points at accounts, which may now be freed. */
        history_restart(rq);
    }
    directory_annotate(&reducer->directory);
    struct interval *interval = ledger_close(ledger);
    interval->cpu_count = online;
    interval->duration_ns = max_u64(reducer->cut_ns - began_ns, 1);
    interval->knowledge = reducer->knowledge | KNOWS_WHOSE_LOSS;

    directory_tidy(&reducer->directory);
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        struct runqueue *rq = &reducer->runqueues[cpu];
        runqueue_sweep(rq);
        INDEX_FOR_EACH (cell, &rq->claims) {
            struct claim *claim = cell->pointer;
            claim->has_waited = claim->position != 0;
        }
    }
    return interval;
}

void reducer_start_watching(struct reducer *reducer)
{
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        struct runqueue *rq = &reducer->runqueues[cpu];
        rq->watched_ns = rq->run_began_ns;
        INDEX_FOR_EACH (cell, &rq->claims) {
            struct claim *claim = cell->pointer;
            claim->wanting_ns = claim->stalled_ns = rq->run_began_ns;
        }
    }
}
