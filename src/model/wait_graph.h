/* The timelines of an answer's cuts, by thread and by party, for chains to be followed in. Pure. */
#pragma once

#include "base/index.h"
#include "model/interval.h"

/* Here a span's parties are numbers in the graph. */
struct span_array {
    struct span *items;
    size_t count, capacity;
};

/*
 * A thread's wakeups and runs, and the waits that ended in no run. It was blocked in the gap before
 * a wakeup, and waited for the next span's CPU in any other gap.
 */
struct graph_thread {
    struct span_array spans; /* but for a wakeup, `other` is the last wakeup's position plus 1 */
    bool is_sorted;
};

struct graph_party {
    const struct identity *identity;
    struct span_array losses; /* its blame, hand-offs and throttles, in no order */
    struct index tids;
};

/* All zeroes is an empty one. */
struct wait_graph {
    uint64_t began_ns, ended_ns;
    size_t span_count;
    bool lacks_blame; /* a cut had too many spans */
    struct graph_party *parties;
    size_t party_count, party_capacity;
    struct index numbers; /* of the parties plus 1, by key */
    struct index threads; /* by id */
};

/* Adds the part of the cut from `from_ns` to `to_ns` after its start. It must have a timeline. */
void wait_graph_add(struct wait_graph *graph, const struct interval *cut, uint64_t from_ns,
                    uint64_t to_ns);
void wait_graph_clear(struct wait_graph *graph);

/* Its spans in order of time, of which it has at least one; NULL if the thread was not seen. */
const struct span_array *wait_graph_thread(const struct wait_graph *graph, uint32_t tid);
/* How many of a thread's spans begin before that time. */
size_t spans_before(const struct span_array *spans, uint64_t time_ns);

/* A wakeup can also find a thread preempted on its way to sleep. */
static inline bool span_ends_sleep(const struct span_array *spans, const struct span *span)
{
    return span->kind == SPAN_WAKEUP && (span == spans->items || !(span[-1].flags & SPAN_RUNNABLE));
}
