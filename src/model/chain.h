/* What a workload was blocked on during an answer, and how those spent that time. Pure. */
#pragma once

#include "model/rollup.h"
#include "model/select.h"
#include "model/wait_graph.h"

/* A workload of a chain. Its times are on the wall clock, however many threads waited. */
struct chain_member {
    const struct identity *identity;
    uint64_t awaited_ns;         /* 0 for the subject */
    uint64_t ends_ns[END_COUNT]; /* what it was blocked on meanwhile, other than a thread */
    struct index awaited_by;     /* nanoseconds, by the key of the member before it */
};

struct chain {
    /* The subject's: some thread ran, or else some waited for a CPU, or else all were blocked. */
    uint64_t running_ns, waiting_ns, blocked_ns;
    uint64_t unended_ns; /* the last part of blocked_ns, which no wakeup has explained yet */
    bool is_partial;     /* a part of the interval, or of one thread's sleep, was not followed */
    struct index cpus;   /* that it ran on, plus 1 */

    struct index members;   /* by key; the subject is one */
    struct interval *times; /* a row for each of the others: its time while it was awaited */
    unsigned generation;
};

/*
 * Adds a part of a cut, as interval_slice() takes it, to an answer's chains; NULL is none yet. A
 * cut with no timeline, or a sampled one, adds nothing. Memory is bounded: once there is too much,
 * the chosen workloads' chains are followed and the timeline is dropped.
 */
void chains_add(struct chains **chains, const struct interval *cut, uint64_t from_ns,
                uint64_t to_ns, const struct selector *selector, enum grouping by);
void chains_free(struct chains *chains);
/* What has not been dropped. */
const struct wait_graph *chains_graph(const struct chains *chains);

/* Only after the last chains_add(). `subject` is a party after the roll-up. */
const struct chain *chain_of(struct chains *chains, const struct identity *subject,
                             enum grouping by);
