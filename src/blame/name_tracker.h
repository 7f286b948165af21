/* Keeps the name readers in step with the matrix's accounts. */
#pragma once

#include "blame/matrix.h"
#include "workloads/names.h"

enum {
    MAX_NEWCOMERS = 256,
};

/* A runtime writes a container's name a moment after it makes its cgroup. */
struct newcomer {
    const struct identity *bare;
    uint64_t give_up_ns;
};

struct name_tracker {
    struct names *names;
    struct newcomer newcomers[MAX_NEWCOMERS];
    size_t newcomer_count;
    struct index losses; /* by key: loss_level() in the last cut, if that was not 0 */
    uint64_t retry_ns;   /* when name_tracker_follow() is next due; UINT64_MAX for never */
};

void name_tracker_close(struct name_tracker *tracker);
/* Starts reading the names of new accounts, and retries those of new containers. */
void name_tracker_follow(struct name_tracker *tracker, struct matrix *matrix, uint64_t now_ns);
/* Reads CPU settings again where losses have changed, since new settings are so often why. */
void name_tracker_recheck(struct name_tracker *tracker, const struct interval *interval);
/* Gives the interval's parties their full identities, and forgets the accounts that retired. */
void name_tracker_finish(struct name_tracker *tracker, struct matrix *matrix,
                         struct interval *interval);
