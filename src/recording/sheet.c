#include "recording/sheet.h"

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
    FIELD_LONGEST_STALL,
    FIELD_USED,
    FIELD_BUSIEST,
    FIELD_WAITS,
    FIELD_UNSEEN,
    FIELD_UNACCOUNTED,
    FIELD_COUNT,
};

enum period_field {
    PERIOD_BUSY,
    PERIOD_INTERRUPTED,
    PERIOD_STOLEN,
    PERIOD_SKIPPED_PPB, /* 1 - sample, in billionths */
    PERIOD_FIRST_LOSS = 8,
    PERIOD_FIELD_COUNT = PERIOD_FIRST_LOSS + LOSS_COUNT,
};

#define BIT(field) (UINT64_C(1) << (field))
#define BILLION 1e9
#define SHIFT_BITS 5
#define COARSEST_SHIFT 31
/* Thresholds are in milliseconds, however large the demand: a victim's unit stays near one. */
#define COARSEST_TROUBLED_SHIFT 20
#define COARSEST_PEAK_SHIFT 16
#define LONGEST_PERIOD_NS (UINT64_C(1) << 56)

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

void period_encode(struct encoder *out, const struct interval *period, int64_t start_guess_ns)
{
    bool sampled = period->sample > 0 && period->sample < 1;
    uint64_t values[PERIOD_FIELD_COUNT] = {
        [PERIOD_BUSY] = period->busy_ns,
        [PERIOD_INTERRUPTED] = period->interrupted_ns,
        [PERIOD_STOLEN] = period->stolen_ns,
        [PERIOD_SKIPPED_PPB] = sampled ? (uint64_t)((1 - period->sample) * BILLION + 0.25) : 0,
    };

    memcpy(values + PERIOD_FIRST_LOSS, period->losses, sizeof(period->losses));
    encode_signed(out, (int64_t)period->duration_ns - (int64_t)NS_PER_S);
    encode_signed(out, period->end_wall_ns - (int64_t)period->duration_ns - start_guess_ns);
    encode_number(out, period->cpu_count);
    encode_number(out, period->knowledge);
    encode_sparse(out, values, PERIOD_FIELD_COUNT, 0);
}

void period_decode(struct decoder *in, struct interval *period, int64_t start_guess_ns)
{
    uint64_t values[PERIOD_FIELD_COUNT] = {0};
    uint64_t duration_ns = (uint64_t)decode_signed(in) + NS_PER_S;
    uint64_t end_ns = (uint64_t)decode_signed(in) + (uint64_t)start_guess_ns + duration_ns;

    if (duration_ns > LONGEST_PERIOD_NS || end_ns > (uint64_t)ns_of(LAST_TIME_MS))
        duration_ns = end_ns = decoder_fail(in);
    period->duration_ns = duration_ns;
    period->end_wall_ns = (int64_t)end_ns;
    period->cpu_count = (uint32_t)decode_at_most(in, UINT32_MAX);
    period->knowledge = (unsigned)decode_number(in);
    decode_sparse(in, values, PERIOD_FIELD_COUNT);
    period->busy_ns = values[PERIOD_BUSY];
    period->interrupted_ns = values[PERIOD_INTERRUPTED];
    period->stolen_ns = values[PERIOD_STOLEN];
    period->sample = (BILLION - (double)min_u64(values[PERIOD_SKIPPED_PPB], 999999999)) / BILLION;
    memcpy(period->losses, values + PERIOD_FIRST_LOSS, sizeof(period->losses));
}

struct window period_window(const struct interval *period)
{
    return (struct window){ms_of(period->end_wall_ns - (int64_t)period->duration_ns),
                           ms_of(period->end_wall_ns)};
}

uint64_t entry_external_ns(const struct entry *entry)
{
    uint64_t ns = 0;

    for (size_t i = 0; i < entry->culprit_count; i++)
        ns += entry->culprits[i].ns;
    return ns;
}

uint64_t entry_harm_ns(const struct entry *entry)
{
    const uint64_t *ns = entry->amounts_ns;

    return entry_external_ns(entry) + ns[AMOUNT_INTERNAL] + ns[AMOUNT_THROTTLED] +
           ns[AMOUNT_INTERRUPTED] + ns[AMOUNT_STOLEN];
}

void sheet_free(struct sheet *sheet)
{
    free(sheet->entries);
    free(sheet->culprits);
    free(sheet->waits);
    *sheet = (struct sheet){0};
}

static uint32_t stand_in_for(enum party_kind kind)
{
    if (kind == KIND_WORKLOAD || kind == KIND_HOST)
        return NUMBER_SMALL_NEIGHBORS;
    return kind == KIND_UNKNOWN ? NUMBER_UNLISTED : NUMBER_SMALL_KERNEL;
}

static uint64_t in_units(uint64_t ns, unsigned shift)
{
    return shift ? ((ns >> (shift - 1)) + 1) >> 1 : ns;
}

/* Away from zero, so that a wait that passed a threshold still does. */
static uint64_t in_units_up(uint64_t ns, unsigned shift)
{
    return ns ? ((ns - 1) >> shift) + 1 : 0;
}

static unsigned peak_shift(unsigned shift)
{
    return min_u64(shift, COARSEST_PEAK_SHIFT);
}

static unsigned shift_for(uint64_t demand_ns, unsigned significant, bool troubled)
{
    unsigned bits = 64 - (unsigned)__builtin_clzll(demand_ns | 1);

    if (!significant || bits <= significant)
        return 0;
    return min_u64(bits - significant, troubled ? COARSEST_TROUBLED_SHIFT : COARSEST_SHIFT);
}

/* An entry's culprits as they will be stored: the first few, then stand-ins for the rest. */
struct listing {
    size_t named_count;
    struct culprit stand_ins[4];
    size_t stand_in_count;
    uint64_t external_ns;
    uint64_t listed_ns;
    uint64_t demand_ns;
};

static void list_culprits(struct listing *listing, const struct entry *entry,
                          const struct detail *detail, const uint8_t *kinds)
{
    uint64_t rest_ns[FIRST_NAMED_NUMBER][2] = {0};

    *listing = (struct listing){.external_ns = entry_external_ns(entry)};
    listing->demand_ns = listing->external_ns + entry->amounts_ns[AMOUNT_RUN] +
                         entry->amounts_ns[AMOUNT_INTERNAL] + entry->amounts_ns[AMOUNT_THROTTLED];

    uint64_t least_ns = listing->demand_ns / 1000 * detail->least_permille;
    if (listing->external_ns < least_ns)
        return;
    for (size_t i = 0; i < entry->culprit_count; i++) {
        const struct culprit *culprit = &entry->culprits[i];
        if (i == listing->named_count && i < detail->most_culprits && culprit->ns >= least_ns) {
            listing->named_count++;
            listing->listed_ns += culprit->ns;
        } else {
            rest_ns[stand_in_for(kinds[culprit->party])][culprit->realtime] += culprit->ns;
        }
    }
    for (uint32_t number = NUMBER_SMALL_NEIGHBORS; number < NUMBER_UNLISTED; number++) {
        for (int realtime = 0; realtime < 2; realtime++) {
            uint64_t ns = rest_ns[number][realtime];
            if (ns)
                listing->stand_ins[listing->stand_in_count++] =
                    (struct culprit){number, realtime, ns};
            listing->listed_ns += ns;
        }
    }
}

/* The running sum is what is rounded, so that the errors do not add up. */
static void encode_culprits(struct encoder *out, const struct entry *entry,
                            const struct listing *listing, unsigned shift)
{
    uint64_t sum_ns = 0;

    for (size_t i = 0; i < listing->named_count + listing->stand_in_count; i++) {
        const struct culprit *culprit = i < listing->named_count
                                            ? &entry->culprits[i]
                                            : &listing->stand_ins[i - listing->named_count];
        encode_number(out, (uint64_t)culprit->party << 1 | culprit->realtime);
        encode_number(out, in_units(sum_ns + culprit->ns, shift) - in_units(sum_ns, shift));
        sum_ns += culprit->ns;
    }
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

void sheet_put(struct sheet_writer *sheet, const struct entry *entry, const struct detail *detail)
{
    const uint64_t *ns = entry->amounts_ns;
    struct listing listing;

    list_culprits(&listing, entry, detail, sheet->kinds);
    unsigned shift =
        shift_for(max_u64(listing.demand_ns, ns[AMOUNT_USED]), detail->bits, entry->troubled);
    bool busiest = entry->busiest[0] && (entry->accused || detail->every_busiest);
    bool used_differs = entry->has_row && ns[AMOUNT_USED] != ns[AMOUNT_RUN];
    const uint64_t values[FIELD_COUNT] = {
        [FIELD_RUN] = in_units(ns[entry->has_row ? AMOUNT_RUN : AMOUNT_USED], shift),
        [FIELD_INTERNAL] = in_units(ns[AMOUNT_INTERNAL], shift),
        [FIELD_UNLISTED] =
            in_units(listing.external_ns, shift) - in_units(listing.listed_ns, shift),
        [FIELD_IDLE_WAKE] = in_units(ns[AMOUNT_IDLE_WAKE], shift),
        [FIELD_INTERRUPTED] = in_units(ns[AMOUNT_INTERRUPTED], shift),
        [FIELD_LONGEST_WAIT] = in_units_up(entry->longest_wait_ns, peak_shift(shift)),
        [FIELD_CULPRITS] = listing.named_count + listing.stand_in_count,
        [FIELD_THROTTLED] = in_units(ns[AMOUNT_THROTTLED], shift),
        [FIELD_STOLEN] = in_units(ns[AMOUNT_STOLEN], shift),
        [FIELD_PINNED] = in_units(ns[AMOUNT_PINNED], shift),
        [FIELD_NO_ROW] = !entry->has_row,
        [FIELD_BLIND_SPOTS] = entry->blind_spots,
        [FIELD_LIMITER] = entry->limiter,
        [FIELD_LONGEST_STALL] = in_units_up(entry->longest_throttle_ns, peak_shift(shift)),
        [FIELD_USED] = used_differs ? in_units(ns[AMOUNT_USED], shift) : 0,
        [FIELD_BUSIEST] = busiest ? in_units(entry->busiest_ns, shift) + 1 : 0,
        [FIELD_WAITS] = detail->waits && entry->waits,
        [FIELD_UNSEEN] = in_units_up(ns[AMOUNT_UNSEEN], shift),
        [FIELD_UNACCOUNTED] = in_units(ns[AMOUNT_UNACCOUNTED], shift),
    };

    encode_number(sheet->out,
                  (uint64_t)(entry->number - sheet->last_number + 1) << SHIFT_BITS | shift);
    encode_sparse(sheet->out, values, FIELD_COUNT, used_differs ? BIT(FIELD_USED) : 0);
    encode_culprits(sheet->out, entry, &listing, shift);
    if (values[FIELD_BUSIEST])
        encode_text(sheet->out, entry->busiest);
    if (values[FIELD_WAITS])
        encode_waits(sheet->out, entry->waits);
    sheet->last_number = entry->number;
}

void sheet_end(struct sheet_writer *sheet)
{
    encode_number(sheet->out, 0);
    sheet->last_number = 0;
}

static void decode_culprits(struct sheet_reader *sheet, struct decoder *in, const uint64_t *values,
                            unsigned shift)
{
    struct entry *entry = &sheet->entry;
    size_t count = values[FIELD_CULPRITS];

    if (count > decoder_left(in))
        count = decoder_fail(in);
    if (count >= sheet->culprit_capacity)
        entry->culprits =
            reserve(entry->culprits, &sheet->culprit_capacity, count + 1, sizeof(struct culprit));

    /* A copy, which the compiler can keep in registers. */
    struct decoder list = *in;
    for (size_t i = 0; i < count; i++) {
        uint64_t code = decode_at_most(&list, 2 * MOST_PARTIES - 1);
        entry->culprits[i] = (struct culprit){code >> 1, code & 1, decode_number(&list) << shift};
    }
    *in = list;
    if (values[FIELD_UNLISTED])
        entry->culprits[count++] =
            (struct culprit){.party = NUMBER_UNLISTED, .ns = values[FIELD_UNLISTED] << shift};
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

bool sheet_next(struct sheet_reader *sheet, struct decoder *in)
{
    struct entry *entry = &sheet->entry;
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
    ns[AMOUNT_USED] = values[mask & BIT(FIELD_USED) ? FIELD_USED : FIELD_RUN] << shift;
    entry->longest_wait_ns = values[FIELD_LONGEST_WAIT] << peak_shift(shift);
    entry->longest_throttle_ns = values[FIELD_LONGEST_STALL] << peak_shift(shift);
    decode_culprits(sheet, in, values, shift);
    entry->busiest[0] = '\0';
    entry->busiest_ns = values[FIELD_BUSIEST] ? (values[FIELD_BUSIEST] - 1) << shift : 0;
    if (values[FIELD_BUSIEST])
        decode_text(in, entry->busiest, sizeof(entry->busiest));
    entry->waits = values[FIELD_WAITS] ? decode_waits(in, &sheet->waits) : NULL;
    if (in->failed)
        entry->number = 0;
    return !in->failed;
}
