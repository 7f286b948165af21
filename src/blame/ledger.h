/* The sums of the interval under way, with an account for each party. */
#pragma once

#include "base/index.h"
#include "model/interval.h"

struct account {
    uint64_t run_ns;
    /* The process that last ran while anyone waited, and its time not yet in `processes`. */
    uint64_t recent_ns;
    uint32_t recent_tgid;
    bool is_victim; /* it gets a row; a kernel thread, say, is only ever a culprit */
    bool is_pinned;
    bool is_party;
    /* Of a shared CPU group: whether units ran or waited in it, and whether anything else did. */
    bool hosts_units, hosts_strays;
    struct index culprits; /* nanoseconds by culprit_key() */
    struct row row;        /* its run_ns holds only the time of others that it hosts */

    struct index processes;  /* nanoseconds by process id */
    struct index limits;     /* nanoseconds throttled, by the cgroup whose limit it was */
    struct account *limiter; /* these three are filled in just before the ledger is closed */
    char busiest[COMM_SIZE];
    uint64_t busiest_ns;
    uint64_t uncounted_ns;         /* run or waited outside any CPU group of its own */
    uint64_t idle_within_reach_ns; /* of the CPUs on which it waited */

    struct ledger *ledger;
    const struct identity *identity; /* from the path alone */
    uint32_t references;
};

struct ledger {
    struct index accounts; /* by the identity's key */
    struct account *unknown, *interrupts, *hypervisor, *forced_idle, *small_neighbors;
    size_t pair_count, max_pairs; /* of victim and culprit: see account_add_culprit() */
    uint64_t busy_ns, interrupted_ns, stolen_ns;
    uint64_t idle_ns; /* of the CPUs that are open to any workload */
    uint64_t losses[LOSS_COUNT];
    uint32_t drop_below; /* the highest in force during the interval */

    /* For the owner to take: who has a cgroup and wants a name, and who has gone for good. */
    const struct identity **appeared;
    size_t appeared_count, appeared_capacity;
    uint64_t *retired;
    size_t retired_count, retired_capacity;
};

void ledger_open(struct ledger *ledger, size_t max_pairs);
void ledger_free(struct ledger *ledger);

/* NULL if there is none. An account that nobody holds lasts until the ledger is next closed. */
struct account *ledger_find(const struct ledger *ledger, uint64_t key);
/* Takes over the reference to the identity. */
struct account *ledger_add(struct ledger *ledger, const struct identity *identity, bool is_victim);
struct account *ledger_add_named(struct ledger *ledger, uint64_t key, enum party_kind kind,
                                 const char *name);

/* Takes over the reference. No other account may have its key. */
void account_rename(struct account *account, const struct identity *identity);

/* Moves the sums into an interval and starts again. The caller fills in the time and the host. */
struct interval *ledger_close(struct ledger *ledger);

void account_set_recent(struct account *account, uint32_t tgid);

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

/* An account's address, with the lowest bit set if it ran as a real-time task. 0 is idle. */
typedef uintptr_t culprit_key;
#define CULPRIT_IDLE ((culprit_key)0)

static inline culprit_key culprit_of(const struct account *account, bool realtime)
{
    return (culprit_key)account | realtime;
}

static inline struct account *culprit_account(culprit_key culprit)
{
    return (struct account *)(culprit & ~(culprit_key)1);
}

static inline bool culprit_is_realtime(culprit_key culprit)
{
    return culprit & 1;
}

/*
 * N workloads on one CPU make N * N pairs. Past `max_pairs`, a victim that has more than a few
 * culprits makes room by folding its smallest into `small_neighbors`.
 */
struct index_cell *account_add_culprit(struct account *victim, culprit_key culprit);

/* `victim` waited this long on a CPU that `culprit` had. */
static inline void account_charge(struct account *victim, culprit_key culprit, uint64_t ns)
{
    if (culprit == CULPRIT_IDLE) {
        victim->row.idle_wake_ns += ns;
    } else if (culprit_account(culprit) == victim) {
        victim->row.internal_ns += ns;
    } else {
        struct index_cell *cell = index_find(&victim->culprits, culprit);
        (cell ? cell : account_add_culprit(victim, culprit))->number += ns;
    }
}

/* Returns how much was taken back, which is less if the sample left that run out. */
static inline uint64_t account_withdraw(struct account *victim, culprit_key culprit, uint64_t ns)
{
    struct index_cell *cell = index_find(&victim->culprits, culprit);

    if (!cell)
        return 0;
    ns = ns < cell->number ? ns : cell->number;
    cell->number -= ns;
    return ns;
}

static inline void account_note_guest(struct account *host, const struct account *guest)
{
    host->hosts_units |= guest->is_victim;
    host->hosts_strays |= !guest->is_victim;
    host->row.blind_spots |= BLIND_NO_CPU_GROUP;
}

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
