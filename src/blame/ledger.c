#include "blame/ledger.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

enum {
    NEGLIGIBLE_DIVISOR = 20,
    CULPRITS_ALWAYS_KEPT = 16,
};

struct account *ledger_find(const struct ledger *ledger, uint64_t key)
{
    struct index_cell *cell = index_find(&ledger->accounts, key);

    return cell ? cell->pointer : NULL;
}

static void take_identity(struct account *account, const struct identity *identity)
{
    struct ledger *ledger = account->ledger;

    account->identity = identity;
    index_put(&ledger->accounts, identity->key)->pointer = account;
    if (identity->labels[LABEL_CGROUP])
        *APPEND(ledger->appeared, ledger->appeared_count, ledger->appeared_capacity) =
            identity_hold(identity);
}

void account_rename(struct account *account, const struct identity *identity)
{
    index_remove(&account->ledger->accounts, account->identity->key);
    identity_release(account->identity);
    take_identity(account, identity);
}

struct account *ledger_add(struct ledger *ledger, const struct identity *identity, bool is_victim)
{
    struct account *account = allocate(1, sizeof(*account));

    account->ledger = ledger;
    account->is_victim = is_victim;
    take_identity(account, identity);
    return account;
}

struct account *ledger_add_named(struct ledger *ledger, uint64_t key, enum party_kind kind,
                                 const char *name)
{
    struct identity draft = {.key = key, .kind = kind, .labels[LABEL_NAME] = name};

    return ledger_add(ledger, identity_new(&draft), false);
}

void ledger_open(struct ledger *ledger, size_t max_pairs)
{
    *ledger = (struct ledger){.max_pairs = max_pairs};
    ledger->unknown = account_hold(ledger_add_named(ledger, KEY_UNKNOWN, KIND_UNKNOWN, "unknown"));
    ledger->interrupts =
        account_hold(ledger_add_named(ledger, KEY_INTERRUPTS, KIND_IRQ, "interrupts"));
    ledger->hypervisor =
        account_hold(ledger_add_named(ledger, KEY_HYPERVISOR, KIND_IRQ, "hypervisor"));
    ledger->forced_idle =
        account_hold(ledger_add_named(ledger, KEY_FORCED_IDLE, KIND_KERNEL, "forced idle"));
    ledger->small_neighbors = account_hold(
        ledger_add_named(ledger, KEY_SMALL_NEIGHBORS, KIND_WORKLOAD, SMALL_NEIGHBORS_NAME));
}

static void free_account(struct account *account)
{
    identity_release(account->identity);
    index_free(&account->culprits);
    index_free(&account->processes);
    index_free(&account->limits);
    free(account);
}

void ledger_free(struct ledger *ledger)
{
    INDEX_FOR_EACH (cell, &ledger->accounts)
        free_account(cell->pointer);
    index_free(&ledger->accounts);
    for (size_t i = 0; i < ledger->appeared_count; i++)
        identity_release(ledger->appeared[i]);
    free(ledger->appeared);
    free(ledger->retired);
}

void account_set_recent(struct account *account, uint32_t tgid)
{
    if (account->recent_tgid && account->recent_ns)
        index_put(&account->processes, account->recent_tgid)->number += account->recent_ns;
    account->recent_tgid = tgid;
    account->recent_ns = 0;
}

struct folding {
    uint64_t below_ns;
    culprit_key largest;
    uint64_t folded_ns[2]; /* by whether they ran as real-time tasks */
};

static bool is_named_neighbor(culprit_key culprit)
{
    const struct identity *identity = culprit_account(culprit)->identity;

    return identity->kind <= KIND_HOST && identity->key != KEY_SMALL_NEIGHBORS;
}

static bool keep_culprit(void *context, struct index_cell *cell)
{
    struct folding *folding = context;

    if (cell->number > folding->below_ns || cell->key == folding->largest ||
        !is_named_neighbor(cell->key))
        return true;
    folding->folded_ns[culprit_is_realtime(cell->key)] += cell->number;
    return false;
}

/* Fewer than two in three can be half as large again as the mean, so each folding makes room. */
static void fold_culprits(struct account *victim)
{
    struct ledger *ledger = victim->ledger;
    struct folding folding = {0};
    uint64_t sum_ns = 0, largest_ns = 0, count = 0;

    INDEX_FOR_EACH (cell, &victim->culprits) {
        if (!is_named_neighbor(cell->key))
            continue;
        sum_ns += cell->number;
        count++;
        folding.largest = cell->number > largest_ns ? cell->key : folding.largest;
        largest_ns = max_u64(largest_ns, cell->number);
    }
    if (count < CULPRITS_ALWAYS_KEPT)
        return;
    folding.below_ns = sum_ns / count * 3 / 2;
    ledger->pair_count -= victim->culprits.count;
    index_filter(&victim->culprits, keep_culprit, &folding);
    for (int realtime = 0; realtime < 2; realtime++)
        if (folding.folded_ns[realtime])
            index_put(&victim->culprits, culprit_of(ledger->small_neighbors, realtime))->number +=
                folding.folded_ns[realtime];
    ledger->pair_count += victim->culprits.count;
}

struct index_cell *account_add_culprit(struct account *victim, culprit_key culprit)
{
    if (victim->ledger->pair_count++ >= victim->ledger->max_pairs)
        fold_culprits(victim);
    return index_put(&victim->culprits, culprit);
}

struct draft {
    struct interval *interval;
    size_t party_capacity, row_capacity;
};

static uint32_t party_of(struct draft *draft, struct account *account)
{
    struct interval *interval = draft->interval;

    if (!account->is_party) {
        account->is_party = true;
        account->row.party = (uint32_t)interval->party_count;
        struct party *party =
            APPEND(interval->parties, interval->party_count, draft->party_capacity);
        *party = (struct party){.identity = identity_hold(account->identity),
                                .run_ns = account->run_ns,
                                .busiest_ns = account->busiest_ns};
        memcpy(party->busiest, account->busiest, COMM_SIZE);
    }
    return account->row.party;
}

static bool has_row(const struct account *account)
{
    const struct row *row = &account->row;

    /* The units of a shared group have rows of their own, and its would repeat theirs. */
    return account->is_victim && (!account->hosts_units || account->hosts_strays) &&
           (account->run_ns || row->run_ns || account->culprits.count || row->throttled_ns ||
            row->internal_ns || row->idle_wake_ns || row->unseen_ns ||
            row->blind_spots & BLIND_CAPACITY);
}

static void add_row(struct draft *draft, const struct ledger *ledger, struct account *account)
{
    party_of(draft, account);
    struct row row = account->row;

    row.run_ns += account->run_ns;
    row.throttled_by = account->limiter ? party_of(draft, account->limiter) : NO_PARTY;
    if (account->culprits.count)
        row.culprits = allocate(account->culprits.count, sizeof(*row.culprits));
    INDEX_FOR_EACH (cell, &account->culprits) {
        if (!cell->number)
            continue;
        row.culprits[row.culprit_count++] =
            (struct culprit){.party = party_of(draft, culprit_account(cell->key)),
                             .realtime = culprit_is_realtime(cell->key),
                             .ns = cell->number};
        row.external_ns += cell->number;
    }
    /* A container's first process runs for a moment before it joins the CPU group. */
    if (account->identity->kind == KIND_HOST ||
        account->uncounted_ns > row_demand_ns(&row) / NEGLIGIBLE_DIVISOR)
        row.blind_spots |= BLIND_NO_CPU_GROUP;
    row_rank_culprits(&row);
    if (account->is_pinned && ledger->idle_ns > account->idle_within_reach_ns)
        row.pinned_ns = min_u64(row.internal_ns + row.external_ns,
                                ledger->idle_ns - account->idle_within_reach_ns);
    *APPEND(draft->interval->rows, draft->interval->row_count, draft->row_capacity) = row;
}

/* A table that was in use will probably be so again; any other gives its memory back. */
static void empty_table(struct index *table)
{
    if (table->count > table->capacity / 16)
        index_clear(table);
    else if (table->capacity)
        index_free(table);
}

static bool reset_account(void *context, struct index_cell *cell)
{
    struct ledger *ledger = context;
    struct account *account = cell->pointer;

    if (!account->references) {
        if (account->identity->labels[LABEL_CGROUP])
            *APPEND(ledger->retired, ledger->retired_count, ledger->retired_capacity) = cell->key;
        free_account(account);
        return false;
    }
    empty_table(&account->culprits);
    empty_table(&account->processes);
    empty_table(&account->limits);
    *account = (struct account){.is_victim = account->is_victim,
                                .culprits = account->culprits,
                                .processes = account->processes,
                                .limits = account->limits,
                                .ledger = ledger,
                                .identity = account->identity,
                                .references = account->references};
    return true;
}

struct interval *ledger_close(struct ledger *ledger)
{
    struct interval *interval = allocate(1, sizeof(*interval));
    struct draft draft = {.interval = interval};

    interval->rows = allocate(0, sizeof(*interval->rows)); /* loops add to it, even with none */
    INDEX_FOR_EACH (cell, &ledger->accounts) {
        struct account *account = cell->pointer;
        if (has_row(account))
            add_row(&draft, ledger, account);
        else if (account->run_ns)
            party_of(&draft, account);
    }
    index_filter(&ledger->accounts, reset_account, ledger);

    interval->sample = 1 - ledger->drop_below / 0x1p32;
    interval->busy_ns = ledger->busy_ns;
    interval->interrupted_ns = ledger->interrupted_ns;
    interval->stolen_ns = ledger->stolen_ns;
    memcpy(interval->losses, ledger->losses, sizeof(ledger->losses));
    memset(ledger->losses, 0, sizeof(ledger->losses));
    ledger->busy_ns = ledger->idle_ns = ledger->interrupted_ns = ledger->stolen_ns = 0;
    ledger->pair_count = ledger->drop_below = 0;
    return interval;
}
