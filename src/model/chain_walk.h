/* Finds the moments at which one workload waited for others, without adding anything up. Pure. */
#pragma once

#include "model/rollup.h"
#include "model/stretches.h"
#include "model/wait_graph.h"

/* Counted in wakeups, those between the threads of one workload included. */
#define CHAIN_DEPTH 16

/* A workload that the walk has met, after the roll-up. */
struct chain_node {
    const struct identity *identity;
    struct stretches awaited;         /* the subject waited for it */
    struct stretches ends[END_COUNT]; /* and it was blocked in turn, on no thread */
    struct index ran, runnable;       /* stretches of the awaited threads, by CPU plus 1 */
    struct index awaited_by;          /* nanoseconds, by the key of the workload before it */
    uint64_t longest_wait_ns;
    bool is_on_path;
};

/* Start from {graph, by}. */
struct chain_walk {
    const struct wait_graph *graph;
    enum grouping by;
    struct chain_node *subject;
    struct chain_node **by_party;
    struct index nodes;   /* by key */
    struct index visited; /* by thread id: the stretches in which it was followed */
    unsigned depth;
};

void chain_walk_run(struct chain_walk *walk, const struct identity *subject);
void chain_walk_free(struct chain_walk *walk);

/* Of a party of the graph. */
static inline struct chain_node *chain_node_of(const struct chain_walk *walk, uint32_t party)
{
    return walk->by_party[party];
}
