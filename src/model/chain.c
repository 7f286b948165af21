/* Lays each workload's blame and throttles over the moments that the walk found, and adds up. */
#include "model/chain.h"

#include "base/units.h"
#include "model/chain_walk.h"

#include <stdlib.h>

/* 20 MiB. A wait across the end of that many counts only from there. */
#define MOST_SPANS (1 << 19)

struct chains {
    struct wait_graph graph;
    unsigned generation; /* how often the graph has been dropped */
    struct index by_subject;
};

static void add_loss(const struct chain_walk *walk, struct account *victim, const struct span *span,
                     uint64_t overlap_ns)
{
    uint64_t ns = span_part_ns(span, overlap_ns);
    struct builder *builder = victim->builder;

    if (span->kind == SPAN_THROTTLE) {
        victim->row.throttled_ns += ns;
        victim->row.longest_throttle_ns = max_u64(victim->row.longest_throttle_ns, ns);
    }
    if (span->other == NO_PARTY)
        return;
    if (span->kind == SPAN_THROTTLE) {
        account_add_limiter(victim,
                            builder_party(builder, walk->graph->parties[span->other].identity), ns);
        return;
    }
    culprit_key culprit =
        culprit_of(builder_party(builder, chain_node_of(walk, span->other)->identity),
                   span->flags & SPAN_REALTIME);

    if (span->kind == SPAN_BLAME)
        account_charge(victim, culprit, ns);
    else
        account_add_handoff(victim, culprit, ns);
}

static void add_losses(const struct chain_walk *walk, struct builder *builder, uint32_t party)
{
    const struct chain_node *node = chain_node_of(walk, party);
    const struct span_array *losses = &walk->graph->parties[party].losses;

    for (size_t i = 0; node->awaited.count && i < losses->count; i++) {
        const struct span *span = &losses->items[i];
        const struct stretches *runnable = index_pointer(&node->runnable, span->cpu + 1);
        uint64_t ns = runnable ? stretches_overlap_ns(runnable, span->from_ns, span->to_ns) : 0;

        if (ns)
            add_loss(walk, builder_party(builder, node->identity), span, ns);
    }
}

static uint64_t merge_cpus(const struct index *cpus)
{
    uint64_t ns = 0;

    INDEX_FOR_EACH (cell, cpus)
        ns += stretches_merge(cell->pointer);
    return ns;
}

static void add_member(struct chain *chain, struct builder *builder, uint64_t key,
                       struct chain_node *node)
{
    struct chain_member *member = index_put_zeroed(&chain->members, key, sizeof(*member));

    identity_release(member->identity);
    member->identity = identity_hold(node->identity);
    member->awaited_ns += stretches_merge(&node->awaited);
    for (int end = 0; end < END_COUNT; end++)
        member->ends_ns[end] += stretches_merge(&node->ends[end]);
    INDEX_FOR_EACH (cell, &node->awaited_by)
        index_put(&member->awaited_by, cell->key)->number += cell->number;
    merge_cpus(&node->runnable);
    if (node->awaited.count)
        account_add_figures(builder_party(builder, node->identity),
                            &(struct row){.run_ns = merge_cpus(&node->ran),
                                          .longest_wait_ns = node->longest_wait_ns});
}

static void add_span(struct stretches *set, const struct wait_graph *graph, const struct span *span)
{
    stretches_add(set, max_u64(span->from_ns, graph->began_ns),
                  min_u64(span->to_ns, graph->ended_ns));
}

/* Other threads may tick on while this one, which worked for another workload, is stuck. */
static bool is_left_waiting(const struct chain_walk *walk, const struct span_array *spans)
{
    const struct span *last = &spans->items[spans->count - 1];
    const struct wait_graph *graph = walk->graph;

    if (last->kind != SPAN_RUN || !last->other || last->flags & (SPAN_RUNNABLE | SPAN_GOES_ON) ||
        last->to_ns > graph->began_ns / 2 + graph->ended_ns / 2)
        return false;
    const struct span_array *waker =
        wait_graph_thread(graph, span_waker_tid(&spans->items[last->other - 1]));

    return waker && chain_node_of(walk, waker->items->party) != walk->subject;
}

static void add_runs(struct chain *chain, struct stretches *running, const struct chain_walk *walk,
                     uint32_t party)
{
    INDEX_FOR_EACH (cell, &walk->graph->parties[party].tids) {
        const struct span_array *spans = wait_graph_thread(walk->graph, (uint32_t)cell->key);

        for (const struct span *span = spans->items; span < spans->items + spans->count; span++) {
            if (span->kind == SPAN_RUN && span->party == party) {
                add_span(running, walk->graph, span);
                index_put(&chain->cpus, span->cpu + 1);
            }
        }
        chain->is_partial |= is_left_waiting(walk, spans);
    }
}

static void add_wall_clock(struct chain *chain, const struct chain_walk *walk)
{
    const struct wait_graph *graph = walk->graph;
    uint64_t all_ns = graph->ended_ns - min_u64(graph->began_ns, graph->ended_ns);
    struct stretches awake = {0};

    for (uint32_t party = 0; party < graph->party_count; party++)
        if (chain_node_of(walk, party) == walk->subject)
            add_runs(chain, &awake, walk, party);
    uint64_t running_ns = stretches_merge(&awake);

    for (uint32_t party = 0; party < graph->party_count; party++) {
        const struct span_array *losses = &graph->parties[party].losses;

        for (size_t i = 0; chain_node_of(walk, party) == walk->subject && i < losses->count; i++)
            add_span(&awake, graph, &losses->items[i]);
    }
    uint64_t awake_ns = stretches_merge(&awake);

    chain->running_ns += running_ns;
    chain->waiting_ns += awake_ns - running_ns;
    chain->blocked_ns += all_ns - awake_ns;
    chain->unended_ns = awake.count ? graph->ended_ns - awake.items[awake.count - 1].to_ns
                                    : chain->unended_ns + all_ns;
    free(awake.items);
}

static void follow(struct chain *chain, const struct wait_graph *graph,
                   const struct identity *subject, enum grouping by)
{
    struct chain_walk walk = {graph, .by = by};
    struct rollup *sum = rollup_new(0);

    chain_walk_run(&walk, subject);
    if (chain->times)
        rollup_add(sum, chain->times);
    INDEX_FOR_EACH (cell, &walk.nodes) {
        struct chain_node *node = cell->pointer;

        if (node == walk.subject || node->awaited.count)
            add_member(chain, &sum->builder, cell->key, node);
    }
    for (uint32_t party = 0; party < graph->party_count; party++)
        add_losses(&walk, &sum->builder, party);
    add_wall_clock(chain, &walk);
    interval_free(chain->times);
    chain->times = rollup_take(sum);
    rollup_free(sum);
    chain_walk_free(&walk);
}

const struct chain *chain_of(struct chains *chains, const struct identity *subject,
                             enum grouping by)
{
    struct chain *chain = index_put_zeroed(
        &chains->by_subject, hash_bytes(by, &subject->key, sizeof(subject->key)), sizeof(*chain));

    chain->is_partial |= chain->generation < chains->generation || chains->graph.lacks_blame;
    if (chain->generation <= chains->generation)
        follow(chain, &chains->graph, subject, by);
    chain->generation = chains->generation + 1;
    return chain;
}

static void drop_graph(struct chains *chains, const struct selector *selector, enum grouping by)
{
    for (size_t i = 0; !selector_is_empty(selector) && i < chains->graph.party_count; i++) {
        const struct identity *member = chains->graph.parties[i].identity;

        if (selector_matches(selector, member)) {
            const struct identity *group = identity_group(member, by);

            chain_of(chains, group, by);
            identity_release(group);
        }
    }
    wait_graph_clear(&chains->graph);
    chains->generation++;
}

void chains_add(struct chains **chains, const struct interval *cut, uint64_t from_ns,
                uint64_t to_ns, const struct selector *selector, enum grouping by)
{
    if (!cut->timeline || cut->sample < 1)
        return;
    if (!*chains)
        *chains = allocate(1, sizeof(**chains));
    if ((*chains)->graph.span_count > MOST_SPANS)
        drop_graph(*chains, selector, by);
    wait_graph_add(&(*chains)->graph, cut, from_ns, to_ns);
}

const struct wait_graph *chains_graph(const struct chains *chains)
{
    return &chains->graph;
}

void chains_free(struct chains *chains)
{
    if (!chains)
        return;
    INDEX_FOR_EACH (cell, &chains->by_subject) {
        struct chain *chain = cell->pointer;

        INDEX_FOR_EACH (entry, &chain->members) {
            struct chain_member *member = entry->pointer;

            identity_release(member->identity);
            index_free(&member->awaited_by);
        }
        index_free_all(&chain->members);
        index_free(&chain->cpus);
        interval_free(chain->times);
    }
    index_free_all(&chains->by_subject);
    wait_graph_clear(&chains->graph);
    free(chains);
}
