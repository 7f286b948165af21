/* The Prometheus labels of recent parties, cached so that they are escaped only once. */
#pragma once

#include "base/index.h"
#include "workloads/identity.h"

#include <stdbool.h>
#include <stdio.h>

/* A party that is still seen after this many intervals is not short-lived. */
#define LABELS_LASTING_AGE 3

struct party_labels {
    /*
     * A hash of `as_victim`. A restarted container, or a name that equals another once escaped,
     * therefore adds to one series rather than making a duplicate.
     */
    uint64_t key;
    char *as_victim;  /* name="shop/checkout-7d9f-x2k/app",kind="workload",namespace="shop"... */
    char *as_culprit; /* culprit="...",culprit_kind="workload",culprit_namespace="batch"... */
    const struct identity *identity;
    unsigned age; /* in intervals, like unused_for */
    unsigned unused_for;
};

/* All zeroes is an empty one. A `seed` that tenants cannot guess keeps them from forging a key. */
struct label_cache {
    struct index by_identity;
    uint64_t seed;
};

/* Valid until the next call for the same party, or label_cache_age(). */
const struct party_labels *label_cache_get(struct label_cache *cache,
                                           const struct identity *identity);
/* Whether the party was asked for in this interval or the one before. */
bool label_cache_is_current(const struct label_cache *cache, const struct identity *identity);
/* Call once an interval. */
void label_cache_age(struct label_cache *cache);
void label_cache_free(struct label_cache *cache);

/* Writes the labels that change when a container restarts, each after a comma. */
void labels_write_instance(FILE *out, const struct identity *identity);
