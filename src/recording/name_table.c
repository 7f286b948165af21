#include "recording/name_table.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* A bound on what waits in memory while writes fail. */
#define MOST_SUPERSEDED 4096

static void forget_superseded(struct name_table *names)
{
    while (names->superseded_count)
        identity_release(names->superseded[--names->superseded_count].party.identity);
}

void name_table_free(struct name_table *names)
{
    forget_superseded(names);
    free(names->superseded);
    for (size_t i = 0; i < names->count; i++)
        identity_release(names->parties[i].identity);
    free(names->parties);
    free(names->kinds);
    index_free(&names->numbers);
    *names = (struct name_table){0};
}

static uint32_t add_party(struct name_table *names, const struct identity *identity, int64_t now_ms)
{
    names->kinds = reserve(names->kinds, &names->kind_capacity, names->count + 1, 1);
    names->kinds[names->count] = identity ? identity->kind : KIND_UNKNOWN;
    *APPEND(names->parties, names->count, names->party_capacity) =
        (struct named_party){.identity = identity, .since_ms = now_ms};
    return (uint32_t)names->count - 1;
}

uint32_t party_number(struct name_table *names, const struct identity *identity, int64_t now_ms)
{
    uint64_t key = max_u64(identity->key, KEY_UNKNOWN);
    const struct index_cell *known = index_find(&names->numbers, key);

    if (known)
        return (uint32_t)known->number;
    if (names->count == MOST_PARTIES)
        return NUMBER_UNLISTED;
    while (names->count < FIRST_NAMED_NUMBER)
        add_party(names, NULL, 0);
    uint32_t number = add_party(names, identity_hold(identity), now_ms);
    index_put(&names->numbers, key)->number = number;
    return number;
}

static bool described_alike(const struct identity *a, const struct identity *b)
{
    struct encoder both = {0};

    identity_encode(&both, a);
    size_t size = both.size;
    identity_encode(&both, b);
    bool alike = both.size == 2 * size && memcmp(both.bytes, both.bytes + size, size) == 0;
    encoder_free(&both);
    return alike;
}

static bool has_new_settings(const struct identity *old, const struct identity *new)
{
    return old->level_count &&
           old->level_count ==
               new->level_count &&memcmp(old->levels, new->levels,
                                         old->level_count * sizeof(*old->levels)) != 0;
}

void name_table_update(struct name_table *names, const struct interval *interval, int64_t now_ms)
{
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct identity *identity = interval->parties[i].identity;
        uint32_t number = party_number(names, identity, now_ms);
        struct named_party *party = &names->parties[number];

        if (!party->identity || party->identity == identity)
            continue;
        if (!described_alike(party->identity, identity)) {
            bool keeps_old = !party->copies && has_new_settings(party->identity, identity) &&
                             names->superseded_count < MOST_SUPERSEDED;

            if (keeps_old)
                *APPEND(names->superseded, names->superseded_count, names->superseded_capacity) =
                    (struct superseded_name){
                        number, {identity_hold(party->identity), .since_ms = party->since_ms}};
            /* A name that came late covers the time before it too, if that is not written yet. */
            party->since_ms = party->copies || keeps_old ? now_ms : party->since_ms;
            party->copies = 0;
        }
        identity_release(party->identity);
        party->identity = identity_hold(identity);
        names->kinds[number] = identity->kind;
    }
}

static void put_name(struct encoder *payload, size_t number, const struct named_party *party,
                     int64_t now_ms)
{
    struct encoder description = {0};

    identity_encode(&description, party->identity);
    encode_number(payload, number);
    encode_signed(payload, party->since_ms - now_ms);
    encode_number(payload, description.size);
    encode_bytes(payload, description.bytes, description.size);
    encoder_free(&description);
}

void name_table_put(const struct name_table *names, unsigned copies, int64_t now_ms,
                    struct encoder *file)
{
    struct encoder payload = {0};

    for (size_t i = 0; i < names->superseded_count; i++)
        put_name(&payload, names->superseded[i].number, &names->superseded[i].party, now_ms);
    for (size_t number = FIRST_NAMED_NUMBER; number < names->count; number++)
        if (names->parties[number].copies < copies)
            put_name(&payload, number, &names->parties[number], now_ms);
    if (payload.size)
        put_record(file, RECORD_NAMES, (struct window){now_ms, now_ms}, &payload);
    encoder_free(&payload);
}

void name_table_written(struct name_table *names, unsigned copies)
{
    forget_superseded(names);
    for (size_t number = FIRST_NAMED_NUMBER; number < names->count; number++)
        if (names->parties[number].copies < copies)
            names->parties[number].copies = copies;
}

/* `entries` is indexed like the interval's parties. `culprits` has room for the row's plus one. */
static void copy_row(struct party_entry *entries, const struct row *row, struct culprit *culprits)
{
    struct party_entry *entry = &entries[row->party];
    uint64_t *ns = entry->amounts_ns;

    entry->has_row = true;
    entry->blind_spots = row->blind_spots;
    entry->limiter = row->throttled_by == NO_PARTY ? 0 : entries[row->throttled_by].number;
    ns[AMOUNT_RUN] = row->run_ns;
    ns[AMOUNT_INTERNAL] = row->internal_ns;
    ns[AMOUNT_INTERNAL_HANDOFF] = row->internal_handoff_ns;
    ns[AMOUNT_THROTTLED] = row->throttled_ns;
    ns[AMOUNT_IDLE_WAKE] = row->idle_wake_ns;
    ns[AMOUNT_INTERRUPTED] = row->interrupted_ns;
    ns[AMOUNT_STOLEN] = row->stolen_ns;
    ns[AMOUNT_PINNED] = row->pinned_ns;
    ns[AMOUNT_UNSEEN] = row->unseen_ns;
    ns[AMOUNT_UNACCOUNTED] = row->unaccounted_ns;
    entry->longest_wait_ns = row->longest_wait_ns;
    entry->longest_throttle_ns = row->longest_throttle_ns;
    entry->culprits = culprits;
    entry->culprit_count = row->culprit_count;
    for (size_t i = 0; i < row->culprit_count; i++) {
        culprits[i] = row->culprits[i];
        culprits[i].party = entries[row->culprits[i].party].number;
    }

    /* Without a tracer there is waiting but no culprit. */
    uint64_t named_ns = entry_external_ns(entry);
    if (row->external_ns > named_ns)
        culprits[entry->culprit_count++] =
            (struct culprit){.party = NUMBER_UNLISTED, .ns = row->external_ns - named_ns};
}

/* A counting sort by number: entries are too large to sort by swapping. */
static void order_entries(struct stored_interval *stored, size_t number_count)
{
    uint32_t *starts = allocate(number_count + 1, sizeof(*starts));
    struct party_entry *ordered = allocate(stored->count, sizeof(*ordered));

    for (size_t i = 0; i < stored->count; i++)
        starts[stored->entries[i].number + 1]++;
    for (size_t number = 0; number < number_count; number++)
        starts[number + 1] += starts[number];
    for (size_t i = 0; i < stored->count; i++)
        ordered[starts[stored->entries[i].number]++] = stored->entries[i];
    free(stored->entries);
    free(starts);
    stored->entries = ordered;
}

struct stored_interval interval_to_stored(struct name_table *names, const struct interval *interval,
                                          bool with_waits)
{
    struct stored_interval stored = {.header = *interval};
    int64_t now_ms = middle_ms(interval);
    size_t culprit_count = 0;

    stored.header.parties = NULL;
    stored.header.rows = NULL;
    stored.header.party_count = stored.header.row_count = 0;
    stored.entries = allocate(interval->party_count, sizeof(*stored.entries));
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct party *party = &interval->parties[i];

        stored.entries[i].number = party_number(names, party->identity, now_ms);
        stored.entries[i].amounts_ns[AMOUNT_USED] = party->run_ns;
        stored.entries[i].busiest_ns = party->busiest_ns;
        memcpy(stored.entries[i].busiest, party->busiest, COMM_SIZE - 1);
    }
    for (size_t i = 0; i < interval->row_count; i++)
        culprit_count += interval->rows[i].culprit_count + 1;
    stored.culprits = allocate(culprit_count, sizeof(*stored.culprits));
    stored.waits = with_waits ? allocate(interval->row_count, sizeof(*stored.waits)) : NULL;
    for (size_t i = 0, used = 0; i < interval->row_count; i++) {
        const struct row *row = &interval->rows[i];

        copy_row(stored.entries, row, stored.culprits + used);
        used += row->culprit_count + 1;
        if (with_waits)
            stored.entries[row->party].waits =
                memcpy(&stored.waits[i], &row->waits, sizeof(row->waits));
    }
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct party_entry *entry = &stored.entries[i];

        if (entry->has_row || entry->amounts_ns[AMOUNT_USED] || entry->busiest[0])
            stored.entries[stored.count++] = *entry;
    }
    order_entries(&stored, names->count);
    return stored;
}
