#include "why/merge.h"

#include <string.h>

struct merge {
    struct interval *interval;
    const struct interval *followed;
    const struct index *earlier_keys;
    struct index positions; /* a party's number plus one, by match_key() */
};

/* The two tracers give a party different keys, so it is matched by cgroup path or name. */
static uint64_t match_key(const struct identity *identity)
{
    const char *cgroup = identity->labels[LABEL_CGROUP];

    return cgroup ? hash_string(0, cgroup)
                  : hash_string(identity->kind + 1, identity->labels[LABEL_NAME]);
}

static const struct identity *with_key(const struct identity *identity, uint64_t key)
{
    struct identity draft = {key, identity->kind, .levels = identity->levels,
                             .level_count = identity->level_count};

    memcpy(draft.labels, identity->labels, sizeof(draft.labels));
    return identity_new(&draft);
}

static uint32_t import_party(struct merge *merge, uint32_t number)
{
    struct interval *interval = merge->interval;
    const struct party *party = &merge->followed->parties[number];
    uint64_t match = match_key(party->identity);
    const struct index_cell *earlier = index_find(merge->earlier_keys, match);
    struct index_cell *position = index_put(&merge->positions, match);

    if (!position->number) {
        position->number = ++interval->party_count;
        interval->parties = reallocate(interval->parties, position->number, sizeof(struct party));
        interval->parties[position->number - 1] =
            (struct party){.identity = with_key(party->identity,
                                                earlier ? earlier->number : party->identity->key)};
    }
    return (uint32_t)position->number - 1;
}

static struct row *find_row(const struct interval *interval, const char *cgroup)
{
    for (size_t i = 0; i < interval->row_count; i++) {
        const char *own = interval->parties[interval->rows[i].party].identity->labels[LABEL_CGROUP];

        if (own && strcmp(own, cgroup) == 0)
            return &interval->rows[i];
    }
    return NULL;
}

/* Following threads cannot tell a forced idle from a CPU that is slow to wake. */
static uint32_t forced_idle_party(const struct interval *interval, const struct row *row)
{
    for (size_t i = 0; i < row->culprit_count; i++)
        if (interval->parties[row->culprits[i].party].identity->key == KEY_FORCED_IDLE)
            return row->culprits[i].party;
    return NO_PARTY;
}

static void replace_waits(struct merge *merge, struct row *row, const struct row *seen)
{
    uint32_t forced_idle = forced_idle_party(merge->interval, row);
    struct culprit *culprits =
        reallocate(row->culprits, seen->culprit_count + 1, sizeof(*culprits));

    for (size_t i = 0; i < seen->culprit_count; i++) {
        culprits[i] = seen->culprits[i];
        culprits[i].party = import_party(merge, seen->culprits[i].party);
    }
    *row = (struct row){
        .party = row->party,
        .throttled_by =
            seen->throttled_by == NO_PARTY ? NO_PARTY : import_party(merge, seen->throttled_by),
        .run_ns = row->run_ns,
        .internal_ns = seen->internal_ns,
        .external_ns = seen->external_ns,
        .throttled_ns = seen->throttled_ns,
        .idle_wake_ns = seen->idle_wake_ns,
        .interrupted_ns = row->interrupted_ns,
        .stolen_ns = row->stolen_ns,
        .unseen_ns = row->unseen_ns,
        .unaccounted_ns = row->unaccounted_ns,
        .waits = seen->waits,
        .longest_wait_ns = seen->longest_wait_ns,
        .longest_throttle_ns = seen->longest_throttle_ns,
        .culprits = culprits,
        .culprit_count = seen->culprit_count,
    };
    if (forced_idle == NO_PARTY)
        return;
    culprits[row->culprit_count++] = (struct culprit){forced_idle, .ns = row->idle_wake_ns};
    row->external_ns += row->idle_wake_ns;
    row->idle_wake_ns = 0;
    row_rank_culprits(row);
}

static void merge_service(struct merge *merge, const char *cgroup)
{
    static const struct row no_waits = {.throttled_by = NO_PARTY};
    struct interval *interval = merge->interval;
    const struct row *seen = find_row(merge->followed, cgroup);
    struct row *row = find_row(interval, cgroup);

    /* A service that never ran has no row from the collector. */
    if (!row && seen) {
        interval->rows = reallocate(interval->rows, ++interval->row_count, sizeof(struct row));
        row = &interval->rows[interval->row_count - 1];
        *row = (struct row){import_party(merge, seen->party), .blind_spots = BLIND_NO_CPU_GROUP};
    }
    if (row && row->blind_spots & (BLIND_NO_CPU_GROUP | BLIND_REALTIME))
        replace_waits(merge, row, seen ? seen : &no_waits);
}

/* Either tracer may see a service first, so it gets a key that depends on neither. */
static void rekey(const struct merge *merge, const char *cgroup)
{
    uint64_t match = hash_string(0, cgroup);
    const struct index_cell *position = index_find(&merge->positions, match);

    if (!position)
        return;
    const struct identity **identity = &merge->interval->parties[position->number - 1].identity;
    const struct identity *old = *identity;
    *identity = with_key(old, hash_string(match, "followed"));
    identity_release(old);
}

void merge_followed(struct interval *interval, const struct interval *followed,
                    const struct string_list *services, struct index *keys)
{
    struct merge merge = {interval, followed, .earlier_keys = keys};

    for (size_t i = 0; i < interval->party_count; i++)
        index_put(&merge.positions, match_key(interval->parties[i].identity))->number = i + 1;
    for (size_t i = 0; i < services->count && followed; i++)
        merge_service(&merge, services->items[i]);
    for (size_t i = 0; i < services->count; i++)
        rekey(&merge, services->items[i]);
    index_free(&merge.positions);
    index_clear(keys);
    for (size_t i = 0; i < interval->party_count; i++)
        index_put(keys, match_key(interval->parties[i].identity))->number =
            interval->parties[i].identity->key;
}
