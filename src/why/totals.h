/* What many episodes add up to. Pure. */
#pragma once

#include "base/histogram.h"
#include "why/cgroup_names.h"

/* Set `slowest_limit`, and leave the rest zero. */
struct totals {
    size_t slowest_limit;

    uint64_t count, total_ns, longest_ns;
    struct histogram lengths;
    uint64_t tainted_count, tainted_ns; /* in the figures above, and in none below */
    uint64_t unfinished_count;
    uint64_t causes_ns[CAUSE_COUNT];
    uint64_t led_count[CAUSE_COUNT]; /* the episodes whose largest cause it was */

    /* The limit behind the longest throttling of one episode. */
    struct why_snapshot limit;
    uint64_t limit_ns;

    /* One for each process name of each workload, and each interrupt. Rank them at the end. */
    struct runners runners;

    struct episode *slowest; /* longest first */
    size_t slowest_count;
};

void totals_add(struct totals *totals, const struct episode *episode,
                const struct cgroup_names *names);
/* Leaves the totals empty, and keeps `slowest_limit`. */
void totals_free(struct totals *totals);

static inline uint64_t totals_percentile_ns(const struct totals *totals, unsigned percent)
{
    return histogram_percentile_ns(&totals->lengths, percent, totals->longest_ns);
}
