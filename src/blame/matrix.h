/* The blame matrix of the interval under way: an interval builder whose accounts outlast a cut. */
#pragma once

#include "model/builder.h"

/* What only the live reducer knows of a party. It lies behind each account. */
struct live_account {
    /* The process that last ran while anyone waited, and its time that is not yet in `processes`.
     */
    uint64_t recent_ns;
    uint32_t recent_tgid;
    bool can_be_victim; /* a kernel thread, say, is only ever a culprit */
    bool is_pinned;
    /* Of a shared CPU group: whether units ran or waited in it, and whether anything else did. */
    bool holds_units, holds_others;
    struct index processes;        /* nanoseconds by process id */
    struct index limits;           /* nanoseconds throttled, by the inode of the limit's cgroup */
    uint64_t uncounted_ns;         /* run or waited outside any CPU group of its own */
    uint64_t idle_within_reach_ns; /* of the CPUs on which it waited */
};

static inline struct live_account *live_of(struct account *account)
{
    return (struct live_account *)(account + 1);
}

struct matrix {
    struct builder builder; /* its identities come from paths alone */
    struct account *unknown, *interrupts, *hypervisor, *forced_idle;
    uint64_t idle_ns;    /* of the CPUs that are open to any workload */
    uint32_t drop_below; /* the highest in force during the interval */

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

void account_set_recent(struct account *account, uint32_t tgid);

/* A task of `member` ran or waited in a CPU group that it shares with others. */
static inline void account_note_member(struct account *shared, struct account *member)
{
    live_of(shared)->holds_units |= live_of(member)->can_be_victim;
    live_of(shared)->holds_others |= !live_of(member)->can_be_victim;
    shared->row.blind_spots |= BLIND_NO_CPU_GROUP;
}
