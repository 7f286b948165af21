/*
 * Adding over time, grouping and folding are one operation: add an interval with each of its
 * parties counted under some identity, which is its own, its group's, or that of "others".
 */
#include "model/rollup.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>

#define DEFAULT_MAX_PARTIES 8192
#define PAIRS_PER_PARTY 64

/* One interval on its way in. */
struct addition {
    const struct interval *interval;
    const struct identity **counted_as; /* for each party; NULL: everyone as themselves */
    bool grouping;
    uint64_t smallest_pair_ns; /* lesser culprits are folded */
    struct account **accounts; /* for each party */
};

struct rollup *rollup_new(size_t max_parties)
{
    struct rollup *rollup = allocate(1, sizeof(*rollup));

    rollup->max_parties = max_parties ? max_parties : DEFAULT_MAX_PARTIES;
    rollup->max_pairs = rollup->max_parties * PAIRS_PER_PARTY;
    return rollup;
}

void rollup_free(struct rollup *rollup)
{
    if (rollup)
        builder_free(&rollup->builder);
    free(rollup);
}

struct interval *rollup_take(struct rollup *rollup)
{
    return builder_finish(&rollup->builder);
}

static void add_limiter(struct builder *builder, const struct addition *addition,
                        const struct row *row)
{
    /* A limit belongs to one cgroup, whichever group that cgroup is counted in. */
    const struct account *limiter =
        addition->grouping
            ? builder_party(builder, addition->interval->parties[row->throttled_by].identity)
            : addition->accounts[row->throttled_by];

    if (limiter->identity->key != KEY_OTHERS)
        account_add_limiter(addition->accounts[row->party], limiter, row->throttled_ns);
}

static void add_row(struct builder *builder, const struct addition *addition, const struct row *row)
{
    struct account *victim = addition->accounts[row->party];

    account_add_figures(victim, row);
    index_reserve(&victim->culprits, row->culprit_count);
    if (victim->identity->key == KEY_OTHERS)
        victim->row.blind_spots |= BLIND_CAPACITY;
    if (row->throttled_by != NO_PARTY)
        add_limiter(builder, addition, row);

    for (size_t i = 0; i < row->culprit_count; i++) {
        struct culprit culprit = row->culprits[i];
        const struct account *account = addition->accounts[culprit.party];

        if (addition->grouping && account == victim && culprit.party != row->party) {
            victim->row.internal_ns += culprit.ns;
            victim->row.internal_handoff_ns += culprit.handoff_ns;
            continue;
        }
        if (culprit_harm_ns(&culprit) < addition->smallest_pair_ns) {
            bool is_neighbor = account->identity->kind <= KIND_HOST;
            account = builder_special(builder, is_neighbor ? KEY_SMALL_NEIGHBORS : KEY_OTHERS);
            culprit.realtime &= is_neighbor;
        }
        account_add_culprit(victim, account, &culprit);
    }
}

static void add(struct builder *builder, struct addition addition)
{
    const struct interval *interval = addition.interval;

    builder_add_totals(builder, interval);
    addition.accounts = allocate(interval->party_count, sizeof(*addition.accounts));
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct party *party = &interval->parties[i];

        addition.accounts[i] =
            builder_party(builder, addition.counted_as ? addition.counted_as[i] : party->identity);
        account_add_party(addition.accounts[i], party);
    }
    for (size_t i = 0; i < interval->row_count; i++)
        add_row(builder, &addition, &interval->rows[i]);
    free(addition.accounts);
}

/* The least threshold that at most `kept` values reach, by binary search. Frees the values. */
static uint64_t cutoff(uint64_t *values, size_t count, size_t kept)
{
    uint64_t crowded = 0; /* the greatest that more than `kept` reach */

    for (uint64_t bit = UINT64_C(1) << 62; bit; bit >>= 1) {
        size_t reaching = 0;

        for (size_t i = 0; i < count; i++)
            reaching += values[i] >= (crowded | bit);
        crowded |= reaching > kept ? bit : 0;
    }
    free(values);
    return count > kept ? crowded + 1 : 0;
}

/* How much each party matters: the time that it ran, lost, or cost others. */
static uint64_t *stakes_of(const struct interval *interval)
{
    uint64_t *stakes_ns = allocate(interval->party_count, sizeof(*stakes_ns));

    for (size_t i = 0; i < interval->party_count; i++)
        stakes_ns[i] = interval->parties[i].run_ns;
    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count;
         row++) {
        stakes_ns[row->party] += row_lost_ns(row);
        if (row->throttled_by != NO_PARTY)
            stakes_ns[row->throttled_by] += row->throttled_ns;
        for (size_t i = 0; i < row->culprit_count; i++)
            stakes_ns[row->culprits[i].party] += row->culprits[i].ns;
    }
    return stakes_ns;
}

static uint64_t smallest_kept_pair_ns(const struct interval *interval, size_t kept)
{
    uint64_t *pairs_ns = NULL;
    size_t count = 0, capacity = 0;

    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count; row++)
        for (size_t i = 0; i < row->culprit_count; i++)
            *APPEND(pairs_ns, count, capacity) = culprit_harm_ns(&row->culprits[i]);
    return count ? cutoff(pairs_ns, count, kept) : 0;
}

/* Keeps half of what the limits allow, so that folding is rare. */
void rollup_trim(struct rollup *rollup)
{
    struct builder *builder = &rollup->builder;
    bool crowded = builder->count > rollup->max_parties;
    bool folds = crowded || builder->pair_count > rollup->max_pairs;

    /* Too many process names need no folding: each party keeps only its busiest. */
    if (!folds && builder->process_ns.count <= rollup->max_pairs)
        return;
    size_t kept = crowded ? rollup->max_parties / 2 : rollup->max_parties;
    double cpu_ns = builder->cpu_ns;
    struct interval *sum = builder_finish(builder);
    uint64_t *stakes_ns = stakes_of(sum);
    uint64_t least_ns = cutoff(stakes_of(sum), sum->party_count, kept);
    const struct identity *others = special_identity(KEY_OTHERS);
    struct addition addition = {
        .interval = sum,
        .counted_as = allocate(sum->party_count, sizeof(*addition.counted_as)),
        .smallest_pair_ns = folds ? smallest_kept_pair_ns(sum, rollup->max_pairs / 2) : 0,
    };

    for (size_t i = 0; i < sum->party_count; i++)
        addition.counted_as[i] = stakes_ns[i] < least_ns ? others : sum->parties[i].identity;
    add(builder, addition);
    builder->cpu_ns = cpu_ns;
    identity_release(others);
    free(addition.counted_as);
    free(stakes_ns);
    interval_free(sum);
}

void rollup_add(struct rollup *rollup, const struct interval *interval)
{
    add(&rollup->builder, (struct addition){.interval = interval});
    rollup_trim(rollup);
}

struct interval *interval_group(const struct interval *interval, enum grouping by)
{
    const struct identity **groups = allocate(interval->party_count, sizeof(*groups));
    struct builder builder = {0};

    for (size_t i = 0; i < interval->party_count; i++)
        groups[i] = identity_group(interval->parties[i].identity, by);
    add(&builder, (struct addition){.interval = interval, .counted_as = groups, .grouping = true});
    /* The last identity wins, so let it be one that knows the pod's name. */
    for (size_t i = 0; i < interval->party_count; i++) {
        if (groups[i]->labels[LABEL_POD])
            builder_party(&builder, groups[i]);
        identity_release(groups[i]);
    }
    free(groups);

    struct interval *grouped = builder_finish(&builder);
    builder_free(&builder);
    return grouped;
}
