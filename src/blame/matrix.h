/* The blame matrix of the interval under way: an interval builder whose accounts outlast a cut. */
#pragma once

#include "model/builder.h"

/* In the place of the inode of a limit's cgroup. */
#define REALTIME_LIMITER UINT32_MAX

/* What only the live reducer knows of a party. It lies behind each account. */
struct live_account {
    /* The thread that last ran while anyone waited, and its time that is not yet in `threads`. */
    uint64_t recent_ns;
    uint32_t recent_tid;
    bool can_be_victim; /* a kernel thread, say, is only ever a culprit */
    bool is_pinned;
    uint64_t serial;               /* unlike an address, it is the same in a replay */
    struct index threads;          /* nanoseconds by thread id */
    struct index limits;           /* nanoseconds throttled, by the inode of the limit's cgroup */
    uint64_t idle_within_reach_ns; /* of the CPUs on which it waited */
};

static inline struct live_account *live_of(struct account *account)
{
    return (struct live_account *)(account + 1);
}

struct matrix {
    struct builder builder; /* its identities come from paths alone */
    struct account *unknown, *interrupts, *hypervisor, *forced_idle;
    uint64_t idle_ns; /* of the CPUs that are open to any workload */
    uint64_t serials;
    struct timeline *timeline; /* NULL unless one is kept */
    size_t span_capacity;

    /* For the name tracker: the cgroups that have got an account, and those that have lost one. */
    const struct identity **appeared;
    size_t appeared_count, appeared_capacity;
    uint64_t *retired;
    size_t retired_count, retired_capacity;
};

void matrix_open(struct matrix *matrix, size_t max_pairs);
void matrix_free(struct matrix *matrix);

/*
 * Gives the identity, whose reference it takes over, to `account`, or if that is NULL to a new one.
 * An account that nobody holds lasts until the next cut.
 */
struct account *matrix_put(struct matrix *matrix, struct account *account,
                           const struct identity *identity);

/* Moves the sums into an interval and starts again. The caller fills in the time and the host. */
struct interval *matrix_cut(struct matrix *matrix);

static inline void matrix_count_loss(struct matrix *matrix, enum loss loss, uint64_t amount)
{
    matrix->builder.totals.losses[loss] += amount;
}

void account_set_recent(struct account *account, uint32_t tid);
