#include "model/builder.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

#define CULPRITS_ALWAYS_KEPT 16
#define MOST_SPARE_CELLS 512

/* A damaged recording may hold a key of 0, which an index cannot. */
static uint64_t key_of(const struct identity *identity)
{
    return max_u64(identity->key, KEY_UNKNOWN);
}

struct account *builder_find(const struct builder *builder, uint64_t key)
{
    return index_pointer(&builder->by_key, key);
}

struct account *builder_add(struct builder *builder, const struct identity *identity)
{
    if (builder->count == builder->made)
        *APPEND(builder->accounts, builder->made, builder->capacity) =
            allocate(1, sizeof(struct account) + builder->extra_bytes);
    struct account *account = builder->accounts[builder->count++];

    memset(account + 1, 0, builder->extra_bytes);
    account->number = (uint32_t)builder->count;
    account->builder = builder;
    account->identity = identity;
    return index_put(&builder->by_key, key_of(identity))->pointer = account;
}

struct account *builder_party(struct builder *builder, const struct identity *identity)
{
    struct account *account = builder_find(builder, key_of(identity));

    if (!account) {
        account = builder_add(builder, identity_hold(identity));
    } else if (account->identity != identity) {
        identity_release(account->identity);
        account->identity = identity_hold(identity);
    }
    account->is_party = true;
    return account;
}

struct account *builder_special(struct builder *builder, uint64_t key)
{
    struct account *account = builder_find(builder, key);

    return account ? account : builder_add(builder, special_identity(key));
}

void account_rename(struct account *account, const struct identity *identity)
{
    index_remove(&account->builder->by_key, key_of(account->identity));
    identity_release(account->identity);
    account->identity = identity;
    index_put(&account->builder->by_key, key_of(identity))->pointer = account;
}

void builder_add_totals(struct builder *builder, const struct interval *more)
{
    struct interval *sum = &builder->totals;
    bool is_first = !builder->has_totals;

    builder->has_totals = true;
    if (is_first || more->end_wall_ns > sum->end_wall_ns)
        sum->end_wall_ns = more->end_wall_ns;
    if (is_first || more->sample < sum->sample)
        sum->sample = more->sample;
    sum->knowledge = is_first ? more->knowledge : sum->knowledge & more->knowledge;
    memcpy(sum->host, more->host, sizeof(sum->host));
    sum->duration_ns += more->duration_ns;
    builder->cpu_ns += (double)more->cpu_count * (double)more->duration_ns;
    double cpus = sum->duration_ns ? builder->cpu_ns / (double)sum->duration_ns : more->cpu_count;
    sum->cpu_count = cpus < UINT32_MAX ? (uint32_t)(cpus + 0.5) : UINT32_MAX;
    sum->busy_ns += more->busy_ns;
    sum->interrupted_ns += more->interrupted_ns;
    sum->stolen_ns += more->stolen_ns;
    for (int i = 0; i < LOSS_COUNT; i++)
        sum->losses[i] += more->losses[i];
}

struct culprit_fold {
    struct account *victim;
    uint64_t below_ns;
    culprit_key largest;
    struct culprit folded[2]; /* by whether they ran as real-time tasks */
};

/* All but the party. A wait that was noted as a hand-off may have been shortened since. */
static struct culprit culprit_in(const struct account *victim, const struct index_cell *cell)
{
    return (struct culprit){.realtime = cell->key & 1,
                            .ns = cell->number,
                            .handoff_ns =
                                min_u64(index_number(&victim->handoffs, cell->key), cell->number)};
}

static bool is_named_neighbor(const struct builder *builder, culprit_key culprit)
{
    const struct identity *identity = culprit_account(builder, culprit)->identity;

    return identity->kind <= KIND_HOST && identity->key != KEY_SMALL_NEIGHBORS;
}

static bool keep_culprit(void *context, struct index_cell *cell)
{
    struct culprit_fold *fold = context;
    struct culprit culprit = culprit_in(fold->victim, cell);

    if (culprit_harm_ns(&culprit) > fold->below_ns || cell->key == fold->largest ||
        !is_named_neighbor(fold->victim->builder, (culprit_key)cell->key))
        return true;
    fold->folded[culprit.realtime].ns += culprit.ns;
    fold->folded[culprit.realtime].handoff_ns += culprit.handoff_ns;
    index_remove(&fold->victim->handoffs, cell->key);
    return false;
}

/* At most two culprits in three can exceed 1.5 times the mean, so each fold frees a third. */
static void fold_culprits(struct account *victim)
{
    struct builder *builder = victim->builder;
    struct culprit_fold fold = {.victim = victim};
    uint64_t sum_ns = 0, largest_ns = 0, count = 0;

    INDEX_FOR_EACH (cell, &victim->culprits) {
        if (!is_named_neighbor(builder, (culprit_key)cell->key))
            continue;
        struct culprit culprit = culprit_in(victim, cell);
        uint64_t ns = culprit_harm_ns(&culprit);

        sum_ns += ns;
        count++;
        fold.largest = ns > largest_ns ? (culprit_key)cell->key : fold.largest;
        largest_ns = max_u64(largest_ns, ns);
    }
    if (count < CULPRITS_ALWAYS_KEPT)
        return;
    struct account *small = builder_special(builder, KEY_SMALL_NEIGHBORS);
    fold.below_ns = sum_ns / count * 3 / 2;
    builder->pair_count -= victim->culprits.count;
    index_filter(&victim->culprits, keep_culprit, &fold);
    for (int realtime = 0; realtime < 2; realtime++) {
        const struct culprit *folded = &fold.folded[realtime];

        if (folded->ns)
            index_put(&victim->culprits, culprit_of(small, realtime))->number += folded->ns;
        account_add_handoff(victim, culprit_of(small, realtime), folded->handoff_ns);
    }
    builder->pair_count += victim->culprits.count;
}

struct index_cell *account_add_pair(struct account *victim, culprit_key culprit)
{
    struct builder *builder = victim->builder;

    if (builder->pair_count++ >= builder->max_pairs && builder->max_pairs)
        fold_culprits(victim);
    return index_put(&victim->culprits, culprit);
}

void account_add_culprit(struct account *victim, const struct account *account,
                         const struct culprit *culprit)
{
    culprit_key key = culprit_of(account, culprit->realtime);

    account_blame(victim, key, culprit->ns);
    if (culprit->handoff_ns)
        index_put(&victim->handoffs, key)->number += culprit->handoff_ns;
}

void account_add_limiter(struct account *victim, const struct account *limiter, uint64_t ns)
{
    index_put(&victim->limiters, limiter->number)->number += ns;
}

void account_add_process(struct account *account, const char *name, uint64_t ns)
{
    size_t length = strnlen(name, COMM_SIZE - 1);
    uint64_t key = hash_bytes(account->identity->key, name, length);

    ns = index_put(&account->builder->process_ns, key)->number += ns;
    if (ns >= account->busiest_ns) {
        memcpy(memset(account->busiest, 0, COMM_SIZE), name, length);
        account->busiest_ns = ns;
    }
}

void account_add_party(struct account *account, const struct party *party)
{
    account->run_ns += party->run_ns;
    if (party->busiest[0])
        account_add_process(account, party->busiest, party->busiest_ns);
}

void account_add_figures(struct account *victim, const struct row *row)
{
    struct row *sum = &victim->row;

    victim->has_row = true;
    sum->blind_spots |= row->blind_spots;
    sum->run_ns += row->run_ns;
    sum->internal_ns += row->internal_ns;
    sum->internal_handoff_ns += row->internal_handoff_ns;
    sum->throttled_ns += row->throttled_ns;
    sum->idle_wake_ns += row->idle_wake_ns;
    sum->interrupted_ns += row->interrupted_ns;
    sum->stolen_ns += row->stolen_ns;
    sum->pinned_ns += row->pinned_ns;
    sum->unseen_ns += row->unseen_ns;
    sum->unaccounted_ns += row->unaccounted_ns;
    sum->waits_not_kept |= row->waits_not_kept;
    if (!sum->waits_not_kept)
        histogram_add(&sum->waits, &row->waits);
    sum->longest_wait_ns = max_u64(sum->longest_wait_ns, row->longest_wait_ns);
    sum->longest_throttle_ns = max_u64(sum->longest_throttle_ns, row->longest_throttle_ns);
}

/* An interval while builder_finish() fills it. */
struct interval_draft {
    const struct builder *builder;
    struct interval *interval;
    uint32_t *parties; /* by an account's number: its party plus 1, or 0 */
    size_t party_capacity;
};

static uint32_t party_of(struct interval_draft *draft, uint64_t number)
{
    struct interval *interval = draft->interval;

    if (!draft->parties[number]) {
        const struct account *account = draft->builder->accounts[number - 1];
        struct party *party =
            APPEND(interval->parties, interval->party_count, draft->party_capacity);

        *party = (struct party){identity_hold(account->identity), account->run_ns,
                                .busiest_ns = account->busiest_ns};
        memcpy(party->busiest, account->busiest, COMM_SIZE);
        draft->parties[number] = (uint32_t)interval->party_count;
    }
    return draft->parties[number] - 1;
}

static void finish_row(struct interval_draft *draft, const struct account *account)
{
    struct row *row = &draft->interval->rows[draft->interval->row_count++];
    uint32_t limiter = (uint32_t)index_largest(&account->limiters);

    *row = account->row;
    row->party = party_of(draft, account->number);
    row->throttled_by = limiter ? party_of(draft, limiter) : NO_PARTY;
    if (row->waits_not_kept)
        row->waits = (struct histogram){0};
    row->culprits = allocate(account->culprits.count, sizeof(*row->culprits));
    INDEX_FOR_EACH (cell, &account->culprits) {
        struct culprit culprit = culprit_in(account, cell);

        if (!culprit.ns)
            continue;
        culprit.party = party_of(draft, cell->key >> 1);
        row->culprits[row->culprit_count++] = culprit;
        row->external_ns += culprit.ns;
        row->handoff_ns += culprit.handoff_ns;
    }
    row->internal_handoff_ns = min_u64(row->internal_handoff_ns, row->internal_ns);
    row_rank_culprits(row);
}

/* A table that was in use will probably be so again; any other gives its memory back. */
static void empty_table(struct index *table)
{
    if (table->count > table->capacity / 16)
        index_clear(table);
    else
        index_free(table);
}

static void start_again(struct builder *builder)
{
    size_t kept = 0;

    empty_table(&builder->by_key);
    empty_table(&builder->process_ns);
    for (size_t i = 0; i < builder->count; i++) {
        struct account *account = builder->accounts[i];

        if (account->references)
            empty_table(&account->culprits);
        else if (account->culprits.capacity > MOST_SPARE_CELLS)
            index_free(&account->culprits);
        else
            index_clear(&account->culprits);
        index_free(&account->handoffs);
        index_free(&account->limiters);
        *account = (struct account){.culprits = account->culprits,
                                    .references = account->references,
                                    .builder = builder,
                                    .identity = account->identity};
        if (!account->references) {
            identity_release(account->identity);
            continue;
        }
        builder->accounts[i] = builder->accounts[kept];
        builder->accounts[kept++] = account;
        account->number = (uint32_t)kept;
        index_put(&builder->by_key, key_of(account->identity))->pointer = account;
    }
    builder->count = kept;
    builder->totals = (struct interval){0};
    builder->has_totals = false;
    builder->cpu_ns = 0;
    builder->pair_count = 0;
}

struct interval *builder_finish(struct builder *builder)
{
    struct interval *interval = allocate(1, sizeof(*interval));
    struct interval_draft draft = {builder, interval,
                                   .parties = allocate(builder->count + 1, sizeof(uint32_t))};
    size_t row_count = 0;

    *interval = builder->totals;
    for (size_t i = 0; i < builder->count; i++) {
        const struct account *account = builder->accounts[i];

        row_count += account->has_row;
        if (account->is_party || account->has_row || account->run_ns)
            party_of(&draft, account->number);
    }
    interval->rows = allocate(row_count, sizeof(*interval->rows));
    for (size_t i = 0; i < builder->count; i++)
        if (builder->accounts[i]->has_row)
            finish_row(&draft, builder->accounts[i]);
    free(draft.parties);
    start_again(builder);
    return interval;
}

void builder_free(struct builder *builder)
{
    for (size_t i = 0; i < builder->made; i++) {
        struct account *account = builder->accounts[i];

        identity_release(i < builder->count ? account->identity : NULL);
        index_free(&account->culprits);
        index_free(&account->handoffs);
        index_free(&account->limiters);
        free(account);
    }
    free(builder->accounts);
    index_free(&builder->by_key);
    index_free(&builder->process_ns);
    *builder = (struct builder){0};
}
