/* The blame matrix of the interval under way: an interval builder whose accounts outlast a cut. */
#pragma once

#include "model/builder.h"

enum cpu_use {
    USE_WAITED = 1 << 0,
    USE_RAN = 1 << 1,
    USE_RAN_BEFORE = 1 << 2, /* in the last interval, so it may run unseen in this one */
};

#define PENDING_BLAMES 8

struct pending_blame {
    struct account *victim;
    culprit_key culprit;
    uint64_t ns;
};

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
    uint8_t cpu_uses[];
};

static inline struct live_account *live_of(struct account *account)
{
    return (struct live_account *)(account + 1);
}

struct matrix {
    struct builder builder; /* its identities come from paths alone */
    struct account *unknown, *interrupts, *hypervisor, *forced_idle;
    uint64_t idle_ns; /* of the CPUs that are open to any workload */
    uint32_t cpu_count;
    uint64_t serials;
    struct pending_blame pending[PENDING_BLAMES];
    unsigned pending_count;
    struct timeline *timeline; /* NULL unless one is kept */
    size_t span_capacity;

    /* For the name tracker: the cgroups that have got an account, and those that have lost one. */
    const struct identity **appeared;
    size_t appeared_count, appeared_capacity;
    uint64_t *retired;
    size_t retired_count, retired_capacity;
};

void matrix_open(struct matrix *matrix, size_t max_pairs, uint32_t cpu_count);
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

/* As account_charge(). The pair is seldom in the cache, so it is fetched now and added to later. */
static inline void matrix_charge(struct matrix *matrix, struct account *victim, culprit_key culprit,
                                 uint64_t ns)
{
    if (culprit == CULPRIT_IDLE || culprit_is(culprit, victim) || !victim->culprits.count) {
        account_charge(victim, culprit, ns);
        return;
    }
    struct pending_blame *oldest = &matrix->pending[matrix->pending_count++ % PENDING_BLAMES];

    __builtin_prefetch(&victim->culprits.cells[index_first_slot(&victim->culprits, culprit)], 1);
    if (oldest->victim)
        account_blame(oldest->victim, oldest->culprit, oldest->ns);
    *oldest = (struct pending_blame){victim, culprit, ns};
}

void account_set_recent(struct account *account, uint32_t tid);
