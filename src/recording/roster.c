#include "recording/roster.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

void roster_free(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        identity_release(roster->members[i].identity);
    free(roster->members);
    free(roster->kinds);
    index_free(&roster->numbers);
    *roster = (struct roster){0};
}

static uint32_t add_member(struct roster *roster, const struct identity *identity, int64_t now_ms)
{
    roster->kinds = reserve(roster->kinds, &roster->kind_capacity, roster->count + 1, 1);
    roster->kinds[roster->count] = identity ? identity->kind : KIND_UNKNOWN;
    *APPEND(roster->members, roster->count, roster->member_capacity) =
        (struct roster_member){.identity = identity, .since_ms = now_ms};
    return (uint32_t)roster->count - 1;
}

uint32_t roster_number(struct roster *roster, const struct identity *identity, int64_t now_ms)
{
    uint64_t key = max_u64(identity->key, KEY_UNKNOWN);
    const struct index_cell *known = index_find(&roster->numbers, key);

    if (known)
        return (uint32_t)known->number;
    if (roster->count == MOST_PARTIES)
        return NUMBER_UNLISTED;
    while (roster->count < FIRST_NAMED_NUMBER)
        add_member(roster, NULL, 0);
    uint32_t number = add_member(roster, identity_hold(identity), now_ms);
    index_put(&roster->numbers, key)->number = number;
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

void roster_update(struct roster *roster, const struct interval *interval, int64_t now_ms)
{
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct identity *identity = interval->parties[i].identity;
        uint32_t number = roster_number(roster, identity, now_ms);
        struct roster_member *member = &roster->members[number];

        if (!member->identity || member->identity == identity)
            continue;
        if (!described_alike(member->identity, identity)) {
            /* A description that never reached the file leaves its time to this one. */
            member->since_ms = member->copies ? now_ms : member->since_ms;
            member->copies = 0;
        }
        identity_release(member->identity);
        member->identity = identity_hold(identity);
        roster->kinds[number] = identity->kind;
    }
}

void roster_put_names(const struct roster *roster, unsigned copies, int64_t now_ms,
                      struct encoder *file)
{
    struct encoder payload = {0}, description = {0};

    for (size_t number = FIRST_NAMED_NUMBER; number < roster->count; number++) {
        const struct roster_member *member = &roster->members[number];

        if (member->copies >= copies)
            continue;
        description.size = 0;
        identity_encode(&description, member->identity);
        encode_number(&payload, number);
        encode_signed(&payload, member->since_ms - now_ms);
        encode_number(&payload, description.size);
        encode_bytes(&payload, description.bytes, description.size);
    }
    if (payload.size)
        put_record(file, RECORD_NAMES, (struct window){now_ms, now_ms}, &payload);
    encoder_free(&payload);
    encoder_free(&description);
}

void roster_names_written(struct roster *roster, unsigned copies)
{
    for (size_t number = FIRST_NAMED_NUMBER; number < roster->count; number++)
        if (roster->members[number].copies < copies)
            roster->members[number].copies = copies;
}

/* `entries` is still in the order of the parties. `culprits` has room for one more than the row's.
 */
static void copy_row(struct entry *entries, const struct row *row, struct culprit *culprits)
{
    struct entry *entry = &entries[row->party];
    uint64_t *ns = entry->amounts_ns;

    entry->has_row = true;
    entry->blind_spots = row->blind_spots;
    entry->limiter = row->throttled_by == NO_PARTY ? 0 : entries[row->throttled_by].number;
    ns[AMOUNT_RUN] = row->run_ns;
    ns[AMOUNT_INTERNAL] = row->internal_ns;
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

/* Parties come in much the same order each time, and an entry is too large to sort by swapping. */
static void order_entries(struct sheet *sheet, size_t number_count)
{
    uint32_t *starts = allocate(number_count + 1, sizeof(*starts));
    struct entry *ordered = allocate(sheet->count, sizeof(*ordered));

    for (size_t i = 0; i < sheet->count; i++)
        starts[sheet->entries[i].number + 1]++;
    for (size_t number = 0; number < number_count; number++)
        starts[number + 1] += starts[number];
    for (size_t i = 0; i < sheet->count; i++)
        ordered[starts[sheet->entries[i].number]++] = sheet->entries[i];
    free(sheet->entries);
    free(starts);
    sheet->entries = ordered;
}

struct sheet roster_sheet(struct roster *roster, const struct interval *interval, bool with_waits)
{
    struct sheet sheet = {.period = *interval};
    int64_t now_ms = middle_ms(interval->end_wall_ns, interval->duration_ns);
    size_t culprit_count = 0;

    sheet.period.parties = NULL;
    sheet.period.rows = NULL;
    sheet.period.party_count = sheet.period.row_count = 0;
    sheet.entries = allocate(interval->party_count, sizeof(*sheet.entries));
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct party *party = &interval->parties[i];

        sheet.entries[i].number = roster_number(roster, party->identity, now_ms);
        sheet.entries[i].amounts_ns[AMOUNT_USED] = party->run_ns;
        sheet.entries[i].busiest_ns = party->busiest_ns;
        memcpy(sheet.entries[i].busiest, party->busiest, COMM_SIZE - 1);
    }
    for (size_t i = 0; i < interval->row_count; i++)
        culprit_count += interval->rows[i].culprit_count + 1;
    sheet.culprits = allocate(culprit_count, sizeof(*sheet.culprits));
    sheet.waits = with_waits ? allocate(interval->row_count, sizeof(*sheet.waits)) : NULL;
    for (size_t i = 0, used = 0; i < interval->row_count; i++) {
        const struct row *row = &interval->rows[i];

        copy_row(sheet.entries, row, sheet.culprits + used);
        used += row->culprit_count + 1;
        if (with_waits)
            sheet.entries[row->party].waits =
                memcpy(&sheet.waits[i], &row->waits, sizeof(row->waits));
    }
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct entry *entry = &sheet.entries[i];

        if (entry->has_row || entry->amounts_ns[AMOUNT_USED] || entry->busiest[0])
            sheet.entries[sheet.count++] = *entry;
    }
    order_entries(&sheet, roster->count);
    return sheet;
}
