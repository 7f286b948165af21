/* Numbers by key, in a table of bounded size whose entries expire. No system calls. */
#pragma once

#include "base/index.h"
#include "workloads/identity.h"

#include <stdbool.h>

#define SERIES_VALUES 16

struct series {
    uint64_t key;
    uint64_t values[SERIES_VALUES];
    uint64_t recent_ns; /* activity, with exponential decay */
    uint64_t idle_ns;
    /* The caller sets these, which are empty in a new series and freed with it. */
    char *labels;
    const struct identity *identity;
    unsigned blind_spots;
};

struct series_limits {
    size_t most;
    uint64_t expiry_ns;
};

/* All zeroes with `limits` set is an empty one. `all` is in the order of arrival. */
struct series_table {
    struct series_limits limits;
    struct series **all;
    size_t count;
    size_t capacity;
    struct index by_key;
    unsigned replacements_left;
    uint64_t least_active_ns; /* the lowest recent_ns at this interval's last search */
};

/*
 * The series with this key, or NULL if it gets none: the caller then counts it under `other`. Only
 * `notable` activity creates a series, or keeps one from expiring. In a full table a very active
 * key replaces the least active series, so that light workloads that came first cannot hide a hog.
 * That frees a series which an earlier call returned.
 */
struct series *series_touch(struct series_table *table, uint64_t key, uint64_t activity_ns,
                            bool notable);

/* Call before each interval's touches. Drops what has expired or is past a lowered limit. */
void series_age(struct series_table *table, uint64_t elapsed_ns);

void series_free(struct series_table *table);
