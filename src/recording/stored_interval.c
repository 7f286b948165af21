#include "recording/stored_interval.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* The bits of an entry's mask, in the order of the values. The usual ones fit in one byte. */
enum field {
    FIELD_RUN,
    FIELD_INTERNAL,
    FIELD_UNLISTED,
    FIELD_IDLE_WAKE,
    FIELD_INTERRUPTED,
    FIELD_LONGEST_WAIT,
    FIELD_CULPRITS,
    FIELD_THROTTLED,
    FIELD_STOLEN,
    FIELD_PINNED,
    FIELD_NO_ROW,
    FIELD_BLIND_SPOTS,
    FIELD_LIMITER,
    FIELD_LONGEST_THROTTLE,
    FIELD_USED,
    FIELD_BUSIEST,
    FIELD_WAITS,
    FIELD_UNSEEN,
    FIELD_UNACCOUNTED,
    FIELD_INTERNAL_HANDOFF,
    FIELD_UNLISTED_HANDOFF,
    FIELD_HANDOFFS, /* how many of the culprits, at the end, are hand-offs */
    FIELD_COUNT,
};

enum host_field {
    HOST_BUSY,
    HOST_INTERRUPTED,
    HOST_STOLEN,
    HOST_SKIPPED_PPB, /* 1 - sample, in billionths */
    HOST_FIRST_LOSS = 8,
    HOST_FIELD_COUNT = HOST_FIRST_LOSS + LOSS_COUNT,
};

#define BIT(field) (UINT64_C(1) << (field))
#define BILLION 1e9
#define SHIFT_BITS 5
#define COARSEST_SHIFT 31
/* Verdict thresholds are milliseconds whatever the demand, so a victim's unit is at most 1 ms. */
#define COARSEST_VICTIM_SHIFT 20
#define COARSEST_PEAK_SHIFT 16
#define LONGEST_INTERVAL_NS (UINT64_C(1) << 56)

/* A mask of the values that are not zero, then those values. */
static void encode_sparse(struct encoder *out, const uint64_t *values, unsigned count,
                          uint64_t also_present)
{
    uint64_t mask = also_present;

    for (unsigned i = 0; i < count; i++)
        mask |= values[i] ? BIT(i) : 0;
    encode_number(out, mask);
    for (unsigned i = 0; i < count; i++)
        if (mask & BIT(i))
            encode_number(out, values[i]);
}

/* Values beyond `count` come from a later release, and are passed over. */
static inline uint64_t decode_sparse(struct decoder *in, uint64_t *values, unsigned count)
{
    uint64_t mask = decode_number(in);

    for (uint64_t left = mask; left; left &= left - 1) {
        unsigned field = (unsigned)__builtin_ctzll(left);
        uint64_t value = decode_number(in);
        if (field < count)
            values[field] = value;
    }
    return mask;
}

void interval_header_encode(struct encoder *out, const struct interval *header,
                            int64_t start_guess_ns)
{
    bool sampled = header->sample > 0 && header->sample < 1;
    uint64_t values[HOST_FIELD_COUNT] = {
        [HOST_BUSY] = header->busy_ns,
        [HOST_INTERRUPTED] = header->interrupted_ns,
        [HOST_STOLEN] = header->stolen_ns,
        [HOST_SKIPPED_PPB] = sampled ? (uint64_t)((1 - header->sample) * BILLION + 0.25) : 0,
    };

    memcpy(values + HOST_FIRST_LOSS, header->losses, sizeof(header->losses));
    encode_signed(out, (int64_t)header->duration_ns - (int64_t)NS_PER_S);
    encode_signed(out, header->end_wall_ns - (int64_t)header->duration_ns - start_guess_ns);
    encode_number(out, header->cpu_count);
    encode_number(out, header->knowledge);
    encode_sparse(out, values, HOST_FIELD_COUNT, 0);
}

void interval_header_decode(struct decoder *in, struct interval *header, int64_t start_guess_ns)
{
    uint64_t values[HOST_FIELD_COUNT] = {0};
    uint64_t duration_ns = (uint64_t)decode_signed(in) + NS_PER_S;
    uint64_t end_ns = (uint64_t)decode_signed(in) + (uint64_t)start_guess_ns + duration_ns;

    if (duration_ns > LONGEST_INTERVAL_NS || end_ns > (uint64_t)ns_of(LAST_TIME_MS))
        duration_ns = end_ns = decoder_fail(in);
    header->duration_ns = duration_ns;
    header->end_wall_ns = (int64_t)end_ns;
    header->cpu_count = (uint32_t)decode_at_most(in, UINT32_MAX);
    header->knowledge = (unsigned)decode_number(in);
    decode_sparse(in, values, HOST_FIELD_COUNT);
    header->busy_ns = values[HOST_BUSY];
    header->interrupted_ns = values[HOST_INTERRUPTED];
    header->stolen_ns = values[HOST_STOLEN];
    header->sample = (BILLION - (double)min_u64(values[HOST_SKIPPED_PPB], 999999999)) / BILLION;
    memcpy(header->losses, values + HOST_FIRST_LOSS, sizeof(header->losses));
}

struct window interval_window(const struct interval *header)
{
    return (struct window){ms_of(header->end_wall_ns - (int64_t)header->duration_ns),
                           ms_of(header->end_wall_ns)};
}

uint64_t entry_external_ns(const struct party_entry *entry)
{
    uint64_t ns = 0;

    for (size_t i = 0; i < entry->culprit_count; i++)
        ns += entry->culprits[i].ns;
    return ns;
}

uint64_t entry_behind_others_ns(const struct party_entry *entry)
{
    uint64_t ns = 0;

    for (size_t i = 0; i < entry->culprit_count; i++)
        ns += culprit_harm_ns(&entry->culprits[i]);
    return ns;
}

uint64_t entry_harm_ns(const struct party_entry *entry)
{
    const uint64_t *ns = entry->amounts_ns;

    return entry_behind_others_ns(entry) + ns[AMOUNT_INTERNAL] - ns[AMOUNT_INTERNAL_HANDOFF] +
           ns[AMOUNT_THROTTLED] + ns[AMOUNT_INTERRUPTED] + ns[AMOUNT_STOLEN];
}

void stored_interval_free(struct stored_interval *stored)
{
    free(stored->entries);
    free(stored->culprits);
    free(stored->waits);
    *stored = (struct stored_interval){0};
}

static uint32_t placeholder_for(enum party_kind kind)
{
    if (kind == KIND_WORKLOAD || kind == KIND_HOST)
        return NUMBER_SMALL_NEIGHBORS;
    return kind == KIND_UNKNOWN ? NUMBER_UNLISTED : NUMBER_SMALL_KERNEL;
}

static uint64_t in_units(uint64_t ns, unsigned shift)
{
    return shift ? ((ns >> (shift - 1)) + 1) >> 1 : ns;
}

/* Rounds up, so that a wait that passed a threshold still does. */
static uint64_t in_units_up(uint64_t ns, unsigned shift)
{
    return ns ? ((ns - 1) >> shift) + 1 : 0;
}

static unsigned peak_shift(unsigned shift)
{
    return min_u64(shift, COARSEST_PEAK_SHIFT);
}

static unsigned shift_for(uint64_t demand_ns, unsigned significant, bool victim)
{
    unsigned bits = 64 - (unsigned)__builtin_clzll(demand_ns | 1);

    if (!significant || bits <= significant)
        return 0;
    return min_u64(bits - significant, victim ? COARSEST_VICTIM_SHIFT : COARSEST_SHIFT);
}

/*
 * An entry's culprits as they will be stored: the first few less their hand-offs, placeholders for
 * the rest, and then the first few's hand-offs. The others' hand-offs are not listed.
 */
struct stored_culprits {
    size_t named_count, handoff_count;
    struct culprit placeholders[4];
    size_t placeholder_count;
    uint64_t external_ns;
    uint64_t listed_ns, unlisted_handoff_ns;
    uint64_t demand_ns;
};

static void list_culprits(struct stored_culprits *list, const struct party_entry *entry,
                          const struct detail *detail, const uint8_t *kinds)
{
    uint64_t rest_ns[FIRST_NAMED_NUMBER][2] = {0};

    *list = (struct stored_culprits){.external_ns = entry_external_ns(entry)};
    list->demand_ns = list->external_ns + entry->amounts_ns[AMOUNT_RUN] +
                      entry->amounts_ns[AMOUNT_INTERNAL] + entry->amounts_ns[AMOUNT_THROTTLED];

    uint64_t least_ns = list->demand_ns / 1000 * detail->least_permille;
    uint64_t harm_ns = entry_behind_others_ns(entry);

    list->unlisted_handoff_ns = list->external_ns - harm_ns;
    if (harm_ns < least_ns)
        return;
    for (size_t i = 0; i < entry->culprit_count; i++) {
        const struct culprit *culprit = &entry->culprits[i];
        if (i == list->named_count && i < detail->most_culprits &&
            culprit_harm_ns(culprit) >= least_ns) {
            list->named_count++;
            list->handoff_count += culprit->handoff_ns != 0;
            list->unlisted_handoff_ns -= culprit->handoff_ns;
            list->listed_ns += culprit->ns;
        } else {
            rest_ns[placeholder_for(kinds[culprit->party])][culprit->realtime] +=
                culprit_harm_ns(culprit);
        }
    }
    for (uint32_t number = NUMBER_SMALL_NEIGHBORS; number < NUMBER_UNLISTED; number++) {
        for (int realtime = 0; realtime < 2; realtime++) {
            uint64_t ns = rest_ns[number][realtime];
            if (ns)
                list->placeholders[list->placeholder_count++] =
                    (struct culprit){number, realtime, .ns = ns};
            list->listed_ns += ns;
        }
    }
}

/* Rounds the running sum rather than each value, so that the errors do not add up. */
static void encode_culprit(struct encoder *out, const struct culprit *culprit, uint64_t ns,
                           uint64_t *sum_ns, unsigned shift)
{
    encode_number(out, (uint64_t)culprit->party << 1 | culprit->realtime);
    encode_number(out, in_units(*sum_ns + ns, shift) - in_units(*sum_ns, shift));
    *sum_ns += ns;
}

static void encode_culprits(struct encoder *out, const struct party_entry *entry,
                            const struct stored_culprits *list, unsigned shift)
{
    const struct culprit *named = entry->culprits;
    uint64_t sum_ns = 0;

    for (size_t i = 0; i < list->named_count; i++)
        encode_culprit(out, &named[i], culprit_harm_ns(&named[i]), &sum_ns, shift);
    for (size_t i = 0; i < list->placeholder_count; i++)
        encode_culprit(out, &list->placeholders[i], list->placeholders[i].ns, &sum_ns, shift);
    for (size_t i = 0; i < list->named_count; i++)
        if (named[i].handoff_ns)
            encode_culprit(out, &named[i], named[i].handoff_ns, &sum_ns, shift);
}

static void encode_waits(struct encoder *out, const struct histogram *waits)
{
    unsigned first = 0, end = HISTOGRAM_BUCKETS;

    while (end && !waits->counts[end - 1])
        end--;
    while (first < end && !waits->counts[first])
        first++;
    encode_number(out, first);
    encode_number(out, end - first);
    for (unsigned i = first; i < end; i++)
        encode_number(out, waits->counts[i]);
}

void entry_put(struct entry_writer *writer, const struct party_entry *entry,
               const struct detail *detail)
{
    const uint64_t *ns = entry->amounts_ns;
    struct stored_culprits list;

    list_culprits(&list, entry, detail, writer->kinds);
    unsigned shift =
        shift_for(max_u64(list.demand_ns, ns[AMOUNT_USED]), detail->bits, entry->victim);
    bool busiest = entry->busiest[0] && (entry->blamed || detail->every_busiest);
    bool used_differs = entry->has_row && ns[AMOUNT_USED] != ns[AMOUNT_RUN];
    const uint64_t values[FIELD_COUNT] = {
        [FIELD_RUN] = in_units(ns[entry->has_row ? AMOUNT_RUN : AMOUNT_USED], shift),
        [FIELD_INTERNAL] = in_units(ns[AMOUNT_INTERNAL], shift),
        [FIELD_UNLISTED] = in_units(list.external_ns, shift) - in_units(list.listed_ns, shift),
        [FIELD_IDLE_WAKE] = in_units(ns[AMOUNT_IDLE_WAKE], shift),
        [FIELD_INTERRUPTED] = in_units(ns[AMOUNT_INTERRUPTED], shift),
        [FIELD_LONGEST_WAIT] = in_units_up(entry->longest_wait_ns, peak_shift(shift)),
        [FIELD_CULPRITS] = list.named_count + list.placeholder_count + list.handoff_count,
        [FIELD_THROTTLED] = in_units(ns[AMOUNT_THROTTLED], shift),
        [FIELD_STOLEN] = in_units(ns[AMOUNT_STOLEN], shift),
        [FIELD_PINNED] = in_units(ns[AMOUNT_PINNED], shift),
        [FIELD_NO_ROW] = !entry->has_row,
        [FIELD_BLIND_SPOTS] = entry->blind_spots,
        [FIELD_LIMITER] = entry->limiter,
        [FIELD_LONGEST_THROTTLE] = in_units_up(entry->longest_throttle_ns, peak_shift(shift)),
        [FIELD_USED] = used_differs ? in_units(ns[AMOUNT_USED], shift) : 0,
        [FIELD_BUSIEST] = busiest ? in_units(entry->busiest_ns, shift) + 1 : 0,
        [FIELD_WAITS] = detail->waits && entry->waits,
        [FIELD_UNSEEN] = in_units_up(ns[AMOUNT_UNSEEN], shift),
        [FIELD_UNACCOUNTED] = in_units(ns[AMOUNT_UNACCOUNTED], shift),
        [FIELD_INTERNAL_HANDOFF] = in_units(ns[AMOUNT_INTERNAL_HANDOFF], shift),
        [FIELD_UNLISTED_HANDOFF] = in_units(list.external_ns, shift) -
                                   in_units(list.external_ns - list.unlisted_handoff_ns, shift),
        [FIELD_HANDOFFS] = list.handoff_count,
    };

    encode_number(writer->out,
                  (uint64_t)(entry->number - writer->last_number + 1) << SHIFT_BITS | shift);
    encode_sparse(writer->out, values, FIELD_COUNT, used_differs ? BIT(FIELD_USED) : 0);
    encode_culprits(writer->out, entry, &list, shift);
    if (values[FIELD_BUSIEST])
        encode_text(writer->out, entry->busiest);
    if (values[FIELD_WAITS])
        encode_waits(writer->out, entry->waits);
    writer->last_number = entry->number;
}

void entries_end(struct entry_writer *writer)
{
    encode_number(writer->out, 0);
    writer->last_number = 0;
}

static void decode_culprits(struct entry_reader *reader, struct decoder *in, const uint64_t *values,
                            unsigned shift)
{
    struct party_entry *entry = &reader->entry;
    size_t count = values[FIELD_CULPRITS];

    if (count > decoder_left(in))
        count = decoder_fail(in);
    if (count >= reader->culprit_capacity)
        entry->culprits =
            reserve(entry->culprits, &reader->culprit_capacity, count + 1, sizeof(struct culprit));

    /* A copy, which the compiler can keep in registers. */
    struct decoder copy = *in;
    for (size_t i = 0; i < count; i++) {
        uint64_t code = decode_at_most(&copy, 2 * MOST_PARTIES - 1);
        uint64_t ns = decode_number(&copy) << shift;

        entry->culprits[i] =
            (struct culprit){code >> 1, code & 1, ns, count - i <= values[FIELD_HANDOFFS] ? ns : 0};
    }
    *in = copy;
    if (values[FIELD_UNLISTED])
        entry->culprits[count++] =
            (struct culprit){NUMBER_UNLISTED, false, values[FIELD_UNLISTED] << shift,
                             values[FIELD_UNLISTED_HANDOFF] << shift};
    entry->culprit_count = count;
}

static const struct histogram *decode_waits(struct decoder *in, struct histogram *waits)
{
    unsigned first = (unsigned)decode_at_most(in, HISTOGRAM_BUCKETS);
    unsigned count = (unsigned)decode_at_most(in, HISTOGRAM_BUCKETS - first);

    *waits = (struct histogram){0};
    for (unsigned i = first; i < first + count; i++)
        waits->counts[i] = (uint32_t)decode_number(in);
    return waits;
}

bool entry_next(struct entry_reader *reader, struct decoder *in)
{
    struct party_entry *entry = &reader->entry;
    uint64_t values[FIELD_COUNT] = {0};
    uint64_t head = decode_number(in), step = (head >> SHIFT_BITS) - 1;
    unsigned shift = head & (BIT(SHIFT_BITS) - 1);

    if (head && step >= MOST_PARTIES - entry->number)
        head = decoder_fail(in);
    entry->number = head ? entry->number + (uint32_t)step : 0;
    if (!head)
        return false;

    uint64_t mask = decode_sparse(in, values, FIELD_COUNT);
    uint64_t *ns = entry->amounts_ns;
    entry->has_row = !values[FIELD_NO_ROW];
    entry->blind_spots = (unsigned)values[FIELD_BLIND_SPOTS];
    entry->limiter = values[FIELD_LIMITER] < MOST_PARTIES ? (uint32_t)values[FIELD_LIMITER] : 0;
    ns[AMOUNT_RUN] = entry->has_row ? values[FIELD_RUN] << shift : 0;
    ns[AMOUNT_INTERNAL] = values[FIELD_INTERNAL] << shift;
    ns[AMOUNT_THROTTLED] = values[FIELD_THROTTLED] << shift;
    ns[AMOUNT_IDLE_WAKE] = values[FIELD_IDLE_WAKE] << shift;
    ns[AMOUNT_INTERRUPTED] = values[FIELD_INTERRUPTED] << shift;
    ns[AMOUNT_STOLEN] = values[FIELD_STOLEN] << shift;
    ns[AMOUNT_PINNED] = values[FIELD_PINNED] << shift;
    ns[AMOUNT_UNSEEN] = values[FIELD_UNSEEN] << shift;
    ns[AMOUNT_UNACCOUNTED] = values[FIELD_UNACCOUNTED] << shift;
    ns[AMOUNT_INTERNAL_HANDOFF] = values[FIELD_INTERNAL_HANDOFF] << shift;
    ns[AMOUNT_USED] = values[mask & BIT(FIELD_USED) ? FIELD_USED : FIELD_RUN] << shift;
    entry->longest_wait_ns = values[FIELD_LONGEST_WAIT] << peak_shift(shift);
    entry->longest_throttle_ns = values[FIELD_LONGEST_THROTTLE] << peak_shift(shift);
    decode_culprits(reader, in, values, shift);
    entry->busiest[0] = '\0';
    entry->busiest_ns = values[FIELD_BUSIEST] ? (values[FIELD_BUSIEST] - 1) << shift : 0;
    if (values[FIELD_BUSIEST])
        decode_text(in, entry->busiest, sizeof(entry->busiest));
    entry->waits = values[FIELD_WAITS] ? decode_waits(in, &reader->waits) : NULL;
    if (in->failed)
        entry->number = 0;
    return !in->failed;
}
