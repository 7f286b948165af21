#include "model/demand.h"

#include "base/list.h"
#include "base/units.h"
#include "model/chain.h"
#include "model/select.h"
#include "model/stretches.h"
#include "model/verdict.h"

#include <math.h>
#include <stdlib.h>

#define MOST_GUESSED_BURSTS 100
/* Where in a period the first burst falls is chance, so several are tried. */
#define PHASES 8
#define MOST_LAPS 100

/* The same length of time may be in many spans, and so in these many times. */
struct member_times {
    struct stretches runs, waits, throttles;
    struct stretches active, awake;
};

static void add_member(struct member_times *times, const struct wait_graph *graph, uint32_t party)
{
    const struct span_array *losses = &graph->parties[party].losses;

    INDEX_FOR_EACH (cell, &graph->parties[party].tids) {
        const struct span_array *spans = wait_graph_thread(graph, (uint32_t)cell->key);

        for (const struct span *span = spans->items; span < spans->items + spans->count; span++)
            if (span->kind == SPAN_RUN && span->party == party)
                LIST_ADD(&times->runs, ((struct stretch){span->from_ns, span->to_ns}));
    }
    for (const struct span *span = losses->items; span < losses->items + losses->count; span++) {
        if (span->kind == SPAN_BLAME && span->other != party && span->other != NO_PARTY) {
            /* Interrupts and the hypervisor each have a span of the same time, for their share. */
            uint64_t to_ns = min_u64(span->to_ns, span->from_ns + span->ns);

            LIST_ADD(&times->waits, ((struct stretch){span->from_ns, to_ns}));
            stretches_add(&times->active, span->from_ns, span->to_ns);
        } else if (span->kind == SPAN_THROTTLE) {
            LIST_ADD(&times->throttles, ((struct stretch){span->from_ns, span->to_ns}));
        }
    }
}

static void add_all(struct stretches *set, const struct stretches *more)
{
    for (size_t i = 0; i < more->count; i++)
        stretches_add(set, more->items[i].from_ns, more->items[i].to_ns);
}

static void cut_into_bursts(struct demand *demand, struct member_times *times, uint64_t span_ns)
{
    const struct stretches *awake = &times->awake;

    add_all(&times->active, &times->runs);
    stretches_merge(&times->active);
    add_all(&times->awake, &times->active);
    add_all(&times->awake, &times->throttles);
    stretches_merge(&times->awake);
    for (const struct stretch *at = awake->items; at < awake->items + awake->count; at++) {
        uint64_t active_ns = stretches_overlap_ns(&times->active, at->from_ns, at->to_ns);
        uint64_t next_ns =
            at + 1 < awake->items + awake->count ? at[1].from_ns : awake->items->from_ns + span_ns;

        LIST_ADD(demand,
                 ((struct burst){.active_ns = (double)active_ns,
                                 .throttled_ns = (double)(at->to_ns - at->from_ns - active_ns),
                                 .idle_ns = (double)(next_ns - min_u64(next_ns, at->to_ns))}));
    }
    for (size_t i = 0; i < times->runs.count + times->waits.count; i++) {
        bool is_run = i < times->runs.count;
        struct stretch part =
            is_run ? times->runs.items[i] : times->waits.items[i - times->runs.count];
        size_t at = stretches_first_ending_after(awake, part.from_ns);

        if (at < demand->count)
            *(is_run ? &demand->items[at].run_ns : &demand->items[at].wait_ns) +=
                (double)(part.to_ns - part.from_ns);
    }
}

static void find_longest_culprit(struct demand *demand, const struct wait_graph *graph,
                                 uint32_t party, struct stretch longest, uint16_t cpu)
{
    const struct span_array *losses = &graph->parties[party].losses;
    struct index behind = {0};

    for (const struct span *span = losses->items; span < losses->items + losses->count; span++)
        if (span->kind == SPAN_BLAME && span->cpu == cpu && span->other != NO_PARTY &&
            span->from_ns < longest.to_ns && span->to_ns > longest.from_ns)
            index_put(&behind, span->other + 1)->number +=
                span_part_ns(span, min_u64(span->to_ns, longest.to_ns) -
                                       max_u64(span->from_ns, longest.from_ns));
    demand->longest_ns = longest.to_ns - longest.from_ns;
    if (behind.count && index_number(&behind, index_largest(&behind)) > demand->longest_ns / 2)
        demand->longest_behind = graph->parties[index_largest(&behind) - 1].identity;
    index_free(&behind);
}

static void read_threads(struct demand *demand, const struct wait_graph *graph, uint32_t party)
{
    struct stretches awake = {0};
    struct stretch longest = {0};
    uint64_t runnable_ns = 0;
    uint16_t cpu = 0;

    INDEX_FOR_EACH (cell, &graph->parties[party].tids) {
        const struct span_array *spans = wait_graph_thread(graph, (uint32_t)cell->key);

        for (const struct span *span = spans->items; span < spans->items + spans->count; span++) {
            uint64_t seen_ns = span == spans->items ? graph->began_ns : span[-1].to_ns;
            struct stretch wait = {min_u64(seen_ns, span->from_ns), span->from_ns};

            demand->wakeups += span->party == party && span->kind == SPAN_WAKEUP;
            if (span->party != party || span_ends_sleep(spans, span))
                continue;
            /* Far longer than any wait that the kernel timed: its wakeup was missed. */
            if (wait.to_ns - wait.from_ns > 2 * row_longest_ns(demand->row))
                wait.from_ns = wait.to_ns;
            stretches_add(&awake, wait.from_ns, span->to_ns);
            runnable_ns += span->to_ns - wait.from_ns;
            wait.to_ns = span->kind == SPAN_WAIT ? span->to_ns : wait.to_ns;
            if (wait.to_ns - wait.from_ns > longest.to_ns - longest.from_ns) {
                longest = wait;
                cpu = span->cpu;
            }
        }
    }
    demand->runnable_threads = (double)runnable_ns / (double)max_u64(stretches_merge(&awake), 1);
    free(awake.items);
    find_longest_culprit(demand, graph, party, longest, cpu);
}

static bool shares_the_limit(const struct demand *demand, const struct identity *other)
{
    return cgroup_contains(demand->limited->labels[LABEL_CGROUP], other->labels[LABEL_CGROUP]) &&
           other->key != demand->identity->key &&
           !(demand->without && name_matches(demand->without, other));
}

static void read_timeline(struct demand *demand, const struct wait_graph *graph)
{
    struct member_times times = {0};

    for (uint32_t party = 0; party < graph->party_count; party++) {
        const struct identity *member = graph->parties[party].identity;

        if (member->key == demand->identity->key)
            read_threads(demand, graph, party);
        if (member->key == demand->identity->key || shares_the_limit(demand, member))
            add_member(&times, graph, party);
    }
    cut_into_bursts(demand, &times, graph->ended_ns - min_u64(graph->began_ns, graph->ended_ns));
    free(times.runs.items);
    free(times.waits.items);
    free(times.throttles.items);
    free(times.active.items);
    free(times.awake.items);
}

/* Equal bursts, each of which met its limit once. */
static void guess(struct demand *demand)
{
    const struct interval *interval = demand->interval;
    const struct row *row = demand->row;
    double all_ns = (double)interval->duration_ns, run_ns = (double)row->run_ns;
    double wait_ns = (double)row->external_ns, others_ns = 0;
    double cpus = fmax(1, (run_ns + wait_ns + (double)row->throttled_ns) / all_ns);
    double throttled_ns = (double)row->throttled_ns / cpus;
    double count = row->longest_throttle_ns ? throttled_ns / (double)row->longest_throttle_ns
                                            : all_ns / (10 * NS_PER_MS);

    for (const struct party *party = interval->parties;
         party < interval->parties + interval->party_count; party++)
        if (shares_the_limit(demand, party->identity))
            others_ns += (double)party->run_ns;

    double active_ns = fmin((run_ns + wait_ns) / cpus + others_ns, all_ns - throttled_ns);

    count = fmax(count, 1);
    while (demand->count < (size_t)fmin(count, MOST_GUESSED_BURSTS))
        LIST_ADD(demand, ((struct burst){(run_ns + others_ns) / count, wait_ns / count,
                                         active_ns / count, throttled_ns / count,
                                         (all_ns - active_ns - throttled_ns) / count}));
}

static void add_burst(struct burst *sum, const struct burst *more, double times)
{
    sum->run_ns += times * more->run_ns;
    sum->wait_ns += times * more->wait_ns;
    sum->active_ns += times * more->active_ns;
    sum->throttled_ns += times * more->throttled_ns;
    sum->idle_ns += times * more->idle_ns;
}

void demand_read(struct demand *demand, const struct interval *interval, const struct row *row,
                 const struct identity *limited, const char *without)
{
    *demand = (struct demand){
        interval, row,     interval->parties[row->party].identity,
        limited,  without, .waited_ns = allocate(interval->party_count, sizeof(uint64_t))};
    for (size_t i = 0; i < interval->row_count; i++)
        demand->waited_ns[interval->rows[i].party] = interval->rows[i].external_ns;
    if (interval->chains)
        read_timeline(demand, chains_graph(interval->chains));
    if (!demand->count && interval->duration_ns)
        guess(demand);
    for (size_t i = 0; i < demand->count; i++)
        add_burst(&demand->sum, &demand->items[i], 1);
}

void demand_free(struct demand *demand)
{
    free(demand->items);
    free(demand->waited_ns);
}

/* As struct cfs_bandwidth. */
struct bandwidth {
    double quota_ns, period_ns, burst_ns;
    double runtime_ns, until_refill_ns, overdraft_ns;
};

static void pass(struct bandwidth *bandwidth, double ns)
{
    double refills = ns < bandwidth->until_refill_ns
                         ? 0
                         : 1 + floor((ns - bandwidth->until_refill_ns) / bandwidth->period_ns);

    bandwidth->until_refill_ns += refills * bandwidth->period_ns - ns;
    bandwidth->runtime_ns = fmin(bandwidth->runtime_ns + refills * bandwidth->quota_ns,
                                 bandwidth->quota_ns + bandwidth->burst_ns);
}

/* Returns for how long it is throttled. A quota is checked at a tick, and so is overdrawn. */
static double spend(struct bandwidth *bandwidth, double run_ns, double active_ns)
{
    double cpus = run_ns / active_ns, throttled_ns = 0;

    /* Once what it had saved is gone, every period is like the one before. */
    for (int step = 0; run_ns > 1 && step < 64; step++) {
        if (bandwidth->runtime_ns < 1) {
            throttled_ns += bandwidth->until_refill_ns;
            pass(bandwidth, bandwidth->until_refill_ns);
            continue;
        }
        double ns = fmin(fmin(run_ns, bandwidth->runtime_ns + bandwidth->overdraft_ns),
                         bandwidth->until_refill_ns * cpus);

        run_ns -= ns;
        bandwidth->runtime_ns -= ns;
        pass(bandwidth, ns / cpus + 1);
    }
    return throttled_ns + fmax(0, run_ns * (bandwidth->period_ns / bandwidth->quota_ns - 1 / cpus));
}

struct burst demand_replay(const struct demand *demand, const struct replay_terms *terms)
{
    /* Little work would fit into the first quota, whatever the limit, so it is repeated. */
    double lap_ns = demand->sum.active_ns + demand->sum.idle_ns + 1;
    size_t laps = (size_t)fmin(1 + 10.0 * terms->limit.period_us * NS_PER_US / lap_ns, MOST_LAPS);
    struct burst sum = {0};

    for (int phase = 0; phase < PHASES; phase++) {
        struct bandwidth bandwidth = {(double)terms->limit.quota_us * NS_PER_US,
                                      (double)terms->limit.period_us * NS_PER_US,
                                      .burst_ns = (double)terms->limit.burst_us * NS_PER_US};
        bool is_limited = bandwidth.quota_ns > 0 && bandwidth.period_ns > 0;
        double late_ns = 0;

        bandwidth.runtime_ns = bandwidth.quota_ns + bandwidth.burst_ns;
        bandwidth.overdraft_ns = USUAL_TICK_NS * (phase * 3 % PHASES + 0.5) / PHASES;
        bandwidth.until_refill_ns = bandwidth.period_ns * (phase + 0.5) / PHASES;
        for (size_t i = 0; i < laps * demand->count; i++) {
            const struct burst *seen = &demand->items[i % demand->count];
            struct burst burst = {seen->run_ns, seen->wait_ns * terms->wait_scale,
                                  .idle_ns = seen->idle_ns};

            if (seen->run_ns > 0 && seen->active_ns > 0) {
                burst.active_ns = fmax(seen->active_ns * (burst.run_ns + burst.wait_ns) /
                                           (seen->run_ns + seen->wait_ns),
                                       terms->threads ? burst.run_ns / terms->threads : 0);
                burst.throttled_ns =
                    is_limited ? spend(&bandwidth, burst.run_ns, burst.active_ns) : 0;
            }
            if (terms->is_open) {
                late_ns += burst.active_ns + burst.throttled_ns - seen->active_ns -
                           seen->throttled_ns - seen->idle_ns;
                burst.idle_ns = fmax(0, -late_ns);
                late_ns = fmax(0, late_ns);
            }
            if (is_limited)
                pass(&bandwidth, burst.idle_ns);
            add_burst(&sum, &burst, 1.0 / (double)(PHASES * laps));
        }
    }
    return sum;
}
