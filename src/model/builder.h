/*
 * The one way to make an interval: the live reducer, the /proc fallback, roll-ups, recordings and
 * reports all add to a builder. It holds the victim-by-culprit matrix as an account for each party,
 * and decides what the sums mean: who counts as the limiter, and which process as the busiest.
 * Pure.
 */
#pragma once

#include "base/index.h"
#include "model/interval.h"

/* One party's sums. */
struct account {
    uint64_t run_ns;       /* as a party; a row has its own */
    struct index culprits; /* nanoseconds by culprit_key; they become the row's external_ns */
    uint32_t number;       /* its position in the builder plus 1, until builder_finish() */
    uint32_t references;   /* a held account outlives builder_finish(), emptied */
    bool is_party;         /* it is listed even if it neither ran nor waited */
    bool has_row;
    struct builder *builder;
    const struct identity *identity;
    struct index handoffs; /* the parts of `culprits` that were hand-offs, by the same keys */
    struct index limiters; /* nanoseconds throttled, by the number of the limit's account */
    char busiest[COMM_SIZE];
    uint64_t busiest_ns;
    struct row row;
};

/* All zeroes is an empty one, with no bound on pairs. */
struct builder {
    struct interval totals; /* the host's figures; no parties or rows */
    double cpu_ns;          /* CPUs times duration, as CPUs come and go and hosts differ */
    bool has_totals;

    struct account **accounts; /* in order of their first mention */
    size_t count, capacity;
    size_t made; /* those past `count` are spare: musl would unmap and map their pages each time */
    struct index by_key;
    struct index process_ns; /* by account and process name */

    /*
     * N workloads on one CPU make N * N pairs of victim and culprit. Past `max_pairs`, a victim
     * with many culprits folds its smallest into "(many small neighbours)".
     */
    size_t pair_count, max_pairs;
    size_t extra_bytes; /* zeroed room behind each account, for an owner that extends it */
};

void builder_free(struct builder *builder);

/* NULL if there is none. */
struct account *builder_find(const struct builder *builder, uint64_t key);
/* Takes over the reference. No account may have its key yet. */
struct account *builder_add(struct builder *builder, const struct identity *identity);
/* Finds or adds the identity's account, as a party. Of two with one key, the later one wins. */
struct account *builder_party(struct builder *builder, const struct identity *identity);
/* The same for KEY_UNKNOWN and its like. */
struct account *builder_special(struct builder *builder, uint64_t key);

/* Durations add up. */
void builder_add_totals(struct builder *builder, const struct interval *more);

/* Returns the sums as an interval, which the caller frees, and starts again from nothing. */
struct interval *builder_finish(struct builder *builder);

/* An account's number, shifted left by one, with bit 0 set if it ran as a real-time task. */
typedef uint32_t culprit_key;
#define CULPRIT_IDLE ((culprit_key)0)

static inline culprit_key culprit_of(const struct account *account, bool realtime)
{
    return account->number << 1 | realtime;
}

static inline struct account *culprit_account(const struct builder *builder, culprit_key culprit)
{
    return builder->accounts[(culprit >> 1) - 1];
}

static inline bool culprit_is(culprit_key culprit, const struct account *account)
{
    return culprit >> 1 == account->number;
}

struct index_cell *account_add_pair(struct account *victim, culprit_key culprit);

/* Adds to the victim's external wait. */
static inline void account_blame(struct account *victim, culprit_key culprit, uint64_t ns)
{
    struct index_cell *cell = index_find(&victim->culprits, culprit);

    (cell ? cell : account_add_pair(victim, culprit))->number += ns;
}

/* The victim waited this long on a CPU that was idle, or its own, or someone else's. */
static inline void account_charge(struct account *victim, culprit_key culprit, uint64_t ns)
{
    if (culprit == CULPRIT_IDLE)
        victim->row.idle_wake_ns += ns;
    else if (culprit_is(culprit, victim))
        victim->row.internal_ns += ns;
    else
        account_blame(victim, culprit, ns);
}

/* So much of what is charged to that culprit, earlier or later, was hand-offs. */
static inline void account_add_handoff(struct account *victim, culprit_key culprit, uint64_t ns)
{
    if (culprit_is(culprit, victim))
        victim->row.internal_handoff_ns += ns;
    else if (ns)
        index_put(&victim->handoffs, culprit)->number += ns;
}

/* Adds a culprit of another row, whose party has this account here. */
void account_add_culprit(struct account *victim, const struct account *account,
                         const struct culprit *culprit);

static inline void account_note_open_wait(struct account *account, uint64_t wait_ns)
{
    if (wait_ns > account->row.longest_wait_ns)
        account->row.longest_wait_ns = wait_ns;
}

static inline void account_note_wait(struct account *account, uint64_t wait_ns)
{
    account->row.waits.counts[histogram_bucket(wait_ns)]++;
    account_note_open_wait(account, wait_ns);
}

/* This much of the victim's throttled_ns was under that limit. The largest is `throttled_by`. */
void account_add_limiter(struct account *victim, const struct account *limiter, uint64_t ns);
/* Time that a process ran while anyone waited. Processes of one name add up. */
void account_add_process(struct account *account, const char *name, uint64_t ns);
void account_add_party(struct account *account, const struct party *party);
/* Adds all of a row but its culprits and its limiter. */
void account_add_figures(struct account *victim, const struct row *row);
/* Takes over the reference. No other account may have its key. */
void account_rename(struct account *account, const struct identity *identity);

static inline struct account *account_hold(struct account *account)
{
    account->references++;
    return account;
}

static inline void account_release(struct account *account)
{
    if (account)
        account->references--;
}
