/*
 * Adding over time, grouping and folding are one operation: add an interval with each of its
 * parties counted under some identity, which is its own, its group's, or that of "others".
 */
#include "model/rollup.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_MAX_PARTIES 8192
#define PAIRS_PER_PARTY 64
#define BUSIEST_CANDIDATES 4

/* What a party did to a victim. */
enum role {
    ROLE_RAN = 1,
    ROLE_RAN_REALTIME,
    ROLE_LIMITED,
};

struct victim {
    struct row row;     /* its sums only */
    struct index pairs; /* pair_key() to nanoseconds */
};

struct process_time {
    char name[COMM_SIZE];
    uint64_t ns;
};

struct member {
    const struct identity *identity;
    uint64_t run_ns;
    struct victim *victim; /* NULL until it has had a row */
    struct process_time busiest[BUSIEST_CANDIDATES];
};

struct rollup {
    size_t max_parties, max_pairs;
    struct interval totals; /* without parties or rows */
    double cpu_ns;          /* CPUs times duration, as CPUs come and go and hosts differ */
    bool started;

    struct member *members;
    size_t member_count, member_capacity;
    struct index positions; /* an identity's key to its position + 1 */
    size_t pair_count;
};

/* One interval on its way in. */
struct addition {
    const struct interval *interval;
    const struct identity **counted_as; /* for each party; NULL: everyone as themselves */
    bool grouping;
    uint64_t smallest_pair_ns; /* lesser culprits become one of these two */
    const struct identity *others, *small_neighbors;
    uint32_t *positions; /* each party's member */
};

static uint64_t pair_key(uint32_t position, enum role role)
{
    return (uint64_t)position << 2 | role;
}

struct rollup *rollup_new(size_t max_parties)
{
    struct rollup *rollup = allocate(1, sizeof(*rollup));

    rollup->max_parties = max_parties ? max_parties : DEFAULT_MAX_PARTIES;
    rollup->max_pairs = rollup->max_parties * PAIRS_PER_PARTY;
    return rollup;
}

static void empty(struct rollup *rollup)
{
    for (size_t i = 0; i < rollup->member_count; i++) {
        struct member *member = &rollup->members[i];

        identity_release(member->identity);
        if (member->victim)
            index_free(&member->victim->pairs);
        free(member->victim);
    }
    free(rollup->members);
    index_free(&rollup->positions);
    *rollup = (struct rollup){.max_parties = rollup->max_parties, .max_pairs = rollup->max_pairs};
}

void rollup_free(struct rollup *rollup)
{
    if (rollup)
        empty(rollup);
    free(rollup);
}

static uint32_t enrol(struct rollup *rollup, const struct identity *identity)
{
    /* A damaged recording may hold a key of 0, which an index cannot. */
    struct index_cell *cell = index_put(&rollup->positions, max_u64(identity->key, KEY_UNKNOWN));

    if (!cell->number) {
        *APPEND(rollup->members, rollup->member_count, rollup->member_capacity) =
            (struct member){0};
        cell->number = rollup->member_count;
    }
    struct member *member = &rollup->members[cell->number - 1];
    if (member->identity != identity) {
        identity_release(member->identity);
        member->identity = identity_hold(identity);
    }
    return (uint32_t)(cell->number - 1);
}

/* Each interval names only its own busiest process, so a few rivals are kept. */
static void add_busiest(struct member *member, const struct party *party)
{
    struct process_time *least = member->busiest;

    for (struct process_time *at = least; at < member->busiest + BUSIEST_CANDIDATES; at++) {
        if (strncmp(at->name, party->busiest, COMM_SIZE) == 0) {
            at->ns += party->busiest_ns;
            return;
        }
        least = at->ns < least->ns ? at : least;
    }
    if (party->busiest_ns >= least->ns) {
        memcpy(least->name, party->busiest, COMM_SIZE);
        least->ns = party->busiest_ns;
    }
}

static void add_totals(struct rollup *rollup, const struct interval *more)
{
    struct interval *sum = &rollup->totals;

    if (!rollup->started || more->end_wall_ns > sum->end_wall_ns)
        sum->end_wall_ns = more->end_wall_ns;
    if (!rollup->started || more->sample < sum->sample)
        sum->sample = more->sample;
    sum->knowledge = rollup->started ? sum->knowledge & more->knowledge : more->knowledge;
    rollup->started = true;
    memcpy(sum->host, more->host, sizeof(sum->host));
    sum->duration_ns += more->duration_ns;
    rollup->cpu_ns += (double)more->cpu_count * (double)more->duration_ns;
    double cpus = sum->duration_ns ? rollup->cpu_ns / (double)sum->duration_ns : more->cpu_count;
    sum->cpu_count = cpus < UINT32_MAX ? (uint32_t)(cpus + 0.5) : UINT32_MAX;
    sum->busy_ns += more->busy_ns;
    sum->interrupted_ns += more->interrupted_ns;
    sum->stolen_ns += more->stolen_ns;
    for (int i = 0; i < LOSS_COUNT; i++)
        sum->losses[i] += more->losses[i];
}

static void add_figures(struct row *sum, const struct row *more)
{
    sum->blind_spots |= more->blind_spots;
    sum->run_ns += more->run_ns;
    sum->internal_ns += more->internal_ns;
    sum->external_ns += more->external_ns;
    sum->throttled_ns += more->throttled_ns;
    sum->idle_wake_ns += more->idle_wake_ns;
    sum->interrupted_ns += more->interrupted_ns;
    sum->stolen_ns += more->stolen_ns;
    sum->pinned_ns += more->pinned_ns;
    sum->unseen_ns += more->unseen_ns;
    sum->unaccounted_ns += more->unaccounted_ns;
    histogram_add(&sum->waits, &more->waits);
    sum->waits_not_kept |= more->waits_not_kept;
    sum->longest_wait_ns = max_u64(sum->longest_wait_ns, more->longest_wait_ns);
    sum->longest_throttle_ns = max_u64(sum->longest_throttle_ns, more->longest_throttle_ns);
}

static void add_pair(struct rollup *rollup, struct victim *victim, uint64_t key, uint64_t ns)
{
    rollup->pair_count -= victim->pairs.count;
    index_put(&victim->pairs, key)->number += ns;
    rollup->pair_count += victim->pairs.count;
}

static void add_limiter(struct rollup *rollup, const struct addition *addition,
                        struct victim *victim, const struct row *row)
{
    uint32_t position = addition->positions[row->throttled_by];

    /* A limit belongs to one cgroup, whichever group that cgroup is counted in. */
    if (addition->grouping)
        position = enrol(rollup, addition->interval->parties[row->throttled_by].identity);
    if (rollup->members[position].identity->key != KEY_OTHERS)
        add_pair(rollup, victim, pair_key(position, ROLE_LIMITED), row->throttled_ns);
}

static void add_row(struct rollup *rollup, const struct addition *addition, const struct row *row)
{
    uint32_t own = addition->positions[row->party];
    struct victim *victim = rollup->members[own].victim;

    if (!victim)
        victim = rollup->members[own].victim = allocate(1, sizeof(*victim));
    add_figures(&victim->row, row);
    index_reserve(&victim->pairs, row->culprit_count);
    if (rollup->members[own].identity->key == KEY_OTHERS)
        victim->row.blind_spots |= BLIND_CAPACITY;
    if (row->throttled_by != NO_PARTY)
        add_limiter(rollup, addition, victim, row);

    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct culprit *culprit = &row->culprits[i];
        uint32_t position = addition->positions[culprit->party];
        enum role role = culprit->realtime ? ROLE_RAN_REALTIME : ROLE_RAN;

        if (addition->grouping && position == own && culprit->party != row->party) {
            victim->row.external_ns -= culprit->ns;
            victim->row.internal_ns += culprit->ns;
        } else if (culprit->ns < addition->smallest_pair_ns) {
            bool is_neighbor = rollup->members[position].identity->kind <= KIND_HOST;
            position = enrol(rollup, is_neighbor ? addition->small_neighbors : addition->others);
            add_pair(rollup, victim, pair_key(position, is_neighbor ? role : ROLE_RAN),
                     culprit->ns);
        } else {
            add_pair(rollup, victim, pair_key(position, role), culprit->ns);
        }
    }
}

static void add(struct rollup *rollup, struct addition addition)
{
    const struct interval *interval = addition.interval;

    add_totals(rollup, interval);
    addition.positions = allocate(interval->party_count, sizeof(*addition.positions));
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct party *party = &interval->parties[i];

        addition.positions[i] =
            enrol(rollup, addition.counted_as ? addition.counted_as[i] : party->identity);
        struct member *member = &rollup->members[addition.positions[i]];
        member->run_ns += party->run_ns;
        if (party->busiest[0])
            add_busiest(member, party);
    }
    for (size_t i = 0; i < interval->row_count; i++)
        add_row(rollup, &addition, &interval->rows[i]);
    free(addition.positions);
}

static struct party finished_party(const struct member *member)
{
    struct party party = {.identity = identity_hold(member->identity), .run_ns = member->run_ns};

    for (int i = 0; i < BUSIEST_CANDIDATES; i++) {
        if (member->busiest[i].name[0] && member->busiest[i].ns >= party.busiest_ns) {
            memcpy(party.busiest, member->busiest[i].name, COMM_SIZE);
            party.busiest_ns = member->busiest[i].ns;
        }
    }
    return party;
}

static void finish_row(struct row *row, const struct victim *victim, uint32_t position)
{
    uint64_t limited_ns = 0;

    *row = victim->row;
    row->party = position;
    row->throttled_by = NO_PARTY;
    row->culprits = allocate(victim->pairs.count, sizeof(*row->culprits));
    for (size_t i = 0; i < victim->pairs.capacity; i++) {
        const struct index_cell *cell = &victim->pairs.cells[i];
        uint32_t party = (uint32_t)(cell->key >> 2);
        enum role role = (enum role)(cell->key & 3);

        if (role == ROLE_RAN || role == ROLE_RAN_REALTIME) {
            row->culprits[row->culprit_count++] =
                (struct culprit){party, role == ROLE_RAN_REALTIME, cell->number};
        } else if (role == ROLE_LIMITED && cell->number >= limited_ns) {
            limited_ns = cell->number;
            row->throttled_by = party;
        }
    }
    row_rank_culprits(row);
}

void rollup_limit_pairs(struct rollup *rollup, size_t max_pairs)
{
    rollup->max_pairs = max_pairs;
}

static struct interval *rollup_sum(const struct rollup *rollup)
{
    struct interval *sum = allocate(1, sizeof(*sum));
    size_t victim_count = 0;

    for (size_t i = 0; i < rollup->member_count; i++)
        victim_count += rollup->members[i].victim != NULL;
    *sum = rollup->totals;
    sum->parties = allocate(rollup->member_count, sizeof(*sum->parties));
    sum->rows = allocate(victim_count, sizeof(*sum->rows));
    for (uint32_t i = 0; i < rollup->member_count; i++) {
        sum->parties[sum->party_count++] = finished_party(&rollup->members[i]);
        if (rollup->members[i].victim)
            finish_row(&sum->rows[sum->row_count++], rollup->members[i].victim, i);
    }
    return sum;
}

struct interval *rollup_take(struct rollup *rollup)
{
    struct interval *sum = rollup_sum(rollup);

    empty(rollup);
    return sum;
}

/* The least value such that at most `kept` reach it, found a bit at a time. Frees the values. */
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
            *APPEND(pairs_ns, count, capacity) = row->culprits[i].ns;
    return count ? cutoff(pairs_ns, count, kept) : 0;
}

/* Keeps half of what the limits allow, so that folding is rare. */
static void fold(struct rollup *rollup)
{
    bool crowded = rollup->member_count > rollup->max_parties;
    size_t kept = crowded ? rollup->max_parties / 2 : rollup->max_parties;
    double cpu_ns = rollup->cpu_ns;
    struct interval *sum = rollup_take(rollup);
    uint64_t *stakes_ns = stakes_of(sum);
    uint64_t least_ns = cutoff(stakes_of(sum), sum->party_count, kept);
    struct addition addition = {
        .interval = sum,
        .counted_as = allocate(sum->party_count, sizeof(*addition.counted_as)),
        .smallest_pair_ns = smallest_kept_pair_ns(sum, rollup->max_pairs / 2),
        .others = identity_new(&(struct identity){
            .key = KEY_OTHERS, .kind = KIND_UNKNOWN, .labels[LABEL_NAME] = "(others)"}),
        .small_neighbors = identity_new(&(struct identity){
            .key = KEY_SMALL_NEIGHBORS, .labels[LABEL_NAME] = SMALL_NEIGHBORS_NAME}),
    };

    for (size_t i = 0; i < sum->party_count; i++)
        addition.counted_as[i] =
            stakes_ns[i] < least_ns ? addition.others : sum->parties[i].identity;
    add(rollup, addition);
    rollup->cpu_ns = cpu_ns;
    identity_release(addition.others);
    identity_release(addition.small_neighbors);
    free(addition.counted_as);
    free(stakes_ns);
    interval_free(sum);
}

void rollup_add(struct rollup *rollup, const struct interval *interval)
{
    add(rollup, (struct addition){.interval = interval});
    if (rollup->member_count > rollup->max_parties || rollup->pair_count > rollup->max_pairs)
        fold(rollup);
}

struct interval *interval_group(const struct interval *interval, enum grouping by)
{
    const struct identity **groups = allocate(interval->party_count, sizeof(*groups));
    struct rollup rollup = {0};

    for (size_t i = 0; i < interval->party_count; i++)
        groups[i] = identity_group(interval->parties[i].identity, by);
    add(&rollup, (struct addition){.interval = interval, .counted_as = groups, .grouping = true});
    /* The last identity wins, so let it be one that knows the pod's name. */
    for (size_t i = 0; i < interval->party_count; i++)
        if (groups[i]->labels[LABEL_POD])
            enrol(&rollup, groups[i]);
    for (size_t i = 0; i < interval->party_count; i++)
        identity_release(groups[i]);
    free(groups);
    return rollup_take(&rollup);
}
