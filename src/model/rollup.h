/* Adding intervals up: over time, over hosts, and from containers to what they belong to. Pure. */
#pragma once

#include "model/builder.h"

enum grouping {
    BY_CONTAINER, /* as measured */
    BY_POD,
    BY_NAMESPACE,
    BY_WORKLOAD,
};

struct rollup {
    struct builder builder;
    size_t max_parties, max_pairs;
};

/*
 * Memory stays bounded under churn: past `max_parties` (0 means 8,192) those with the least time
 * fold into "others", whose row is BLIND_CAPACITY. Past `max_pairs`, at first 64 times as many of
 * victim and culprit, the smallest pairs fold into "many small neighbours", or into "others" if
 * they are no neighbours.
 */
struct rollup *rollup_new(size_t max_parties);
void rollup_free(struct rollup *rollup);

/* Parties with one key are one party, and the identity added last wins. Durations add up. */
void rollup_add(struct rollup *rollup, const struct interval *interval);
/* Folds if a limit is passed. For a caller that adds to the builder itself. */
void rollup_trim(struct rollup *rollup);

/* Returns the sum so far, which the caller frees, and starts again from nothing. */
struct interval *rollup_take(struct rollup *rollup);

/*
 * A new interval with one party for each pod, namespace or workload; whoever has none stays as it
 * is. Waits behind a member of the same group become internal.
 */
struct interval *interval_group(const struct interval *interval, enum grouping by);

/* A new reference to the group's identity, or to `member` itself if it belongs to none. */
const struct identity *identity_group(const struct identity *member, enum grouping by);
