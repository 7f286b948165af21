/*
 * The size budget leaves three bytes per workload per second, too few for an entry each. So only a
 * victim's seconds get their own entries. A workload's healthy seconds are added into one sum, with
 * a shape: a few bits a second that say how its run time was spread over them.
 */
#include "recording/seconds.h"

#include "base/memory.h"
#include "model/builder.h"

#include <stdlib.h>
#include <string.h>

/* Just under the default --long-wait, to leave room for rounding. */
#define LONG_WAIT_NS (45 * NS_PER_MS)
/* A culprit is marked `blamed` if it caused more than a fifth of a victim's external wait. */
#define CHIEF_PART 5
/* With more rows, per-second histograms never fit the size budget, so they are not copied. */
#define MOST_ROWS_WITH_WAITS 64
#define SHAPE_BITS 4
#define MOST_SHAPE_BITS 8
#define BLAMED_EVEN_WITHIN 4

struct block_preset {
    struct detail second;  /* of the entries of single seconds */
    struct detail healthy; /* of the healthy sums */
    /* Run time that varies by less than this factor gets no shape. 0: nothing is summed. */
    unsigned even_within;
    unsigned least_blamed; /* seconds as `blamed` before a party's busiest process is named */
    bool spare_only;
};

/* Finest first. Healthy workloads give up their detail before victims give up any. */
static const struct block_preset presets[] = {
    {FULL_DETAIL, {0}, 0, 1, true},
    {EXACT_TIMES, {0}, 0, 1, true},
    {{.bits = 12, .most_culprits = 16}, {0}, 0, 1, true},
    {{.bits = 12, .most_culprits = 16}, {.bits = 12, .most_culprits = 3}, 1, 1, true},
    {{12, 10, .least_permille = 1}, {.bits = 10, NO_CULPRITS}, 1, 1, true},
    {{11, 8, .least_permille = 2}, {.bits = 9, NO_CULPRITS}, 2, 2, true},
    {{11, 6, .least_permille = 2}, {.bits = 9, NO_CULPRITS}, 4, 2, false},
    {{9, 3, .least_permille = 10}, {.bits = 8, NO_CULPRITS}, 4, 3, false},
    {{9, 3, .least_permille = 10}, {.bits = 8, NO_CULPRITS}, UINT32_MAX, 3, false},
};

static bool is_near_victim(const struct party_entry *entry, uint64_t duration_ns)
{
    /* Unaccounted and unseen time count too: a sum would move them away from their second. */
    uint64_t harm_ns = entry_harm_ns(entry) + entry->amounts_ns[AMOUNT_UNACCOUNTED];

    return entry->amounts_ns[AMOUNT_UNSEEN] > duration_ns / 100 ||
           (harm_ns &&
            harm_ns >= tolerable_ns(entry->amounts_ns[AMOUNT_RUN], duration_ns) / 10 * 9) ||
           max_u64(entry->longest_wait_ns, entry->longest_throttle_ns) >= LONG_WAIT_NS;
}

const struct stored_interval *block_add(struct block *block, struct name_table *names,
                                        const struct interval *interval)
{
    struct stored_interval *stored = &block->intervals[block->count++];

    *stored = interval_to_stored(names, interval, interval->row_count <= MOST_ROWS_WITH_WAITS);
    bool *blamed = allocate(names->count, sizeof(*blamed));
    for (struct party_entry *entry = stored->entries; entry < stored->entries + stored->count;
         entry++) {
        entry->victim = is_near_victim(entry, interval->duration_ns);

        uint64_t chief_ns = entry->victim ? entry_behind_others_ns(entry) / CHIEF_PART : UINT64_MAX;
        for (size_t i = 0;
             i < entry->culprit_count && culprit_harm_ns(&entry->culprits[i]) > chief_ns; i++)
            blamed[entry->culprits[i].party] = true;
    }
    for (struct party_entry *entry = stored->entries; entry < stored->entries + stored->count;
         entry++) {
        entry->blamed = blamed[entry->number];
        names->parties[entry->number].victim |= entry->victim;
        names->parties[entry->number].blamed |= entry->blamed;
    }
    free(blamed);
    return stored;
}

/* One party's healthy seconds in a block. */
struct healthy_sum {
    struct party_entry sum;
    uint64_t duration_ns;
    unsigned blamed_seconds;
    uint64_t used_ns[MOST_INTERVALS_IN_BLOCK]; /* plus 1; 0 if that interval is not in the sum */
    bool keeps_entries; /* spreading the sum could make a false victim, so it is not stored */
};

struct healthy_sums {
    struct healthy_sum *items; /* in order of their numbers */
    size_t count, capacity;
};

/*
 * Stored entries are summed one party at a time, so that one small table serves for all. A builder
 * would hold every party of the block at once, which under churn is tens of thousands.
 */
struct party_pairs {
    struct index culprits, handoffs, limiters; /* by party number, as in struct account */
};

static void add_entry(struct party_entry *sum, const struct party_entry *entry,
                      struct party_pairs *pairs)
{
    sum->has_row |= entry->has_row;
    sum->blind_spots |= entry->blind_spots;
    for (int i = 0; i < AMOUNT_COUNT; i++)
        sum->amounts_ns[i] += entry->amounts_ns[i];
    sum->longest_wait_ns = max_u64(sum->longest_wait_ns, entry->longest_wait_ns);
    sum->longest_throttle_ns = max_u64(sum->longest_throttle_ns, entry->longest_throttle_ns);
    if (entry->limiter)
        index_put(&pairs->limiters, entry->limiter)->number += entry->amounts_ns[AMOUNT_THROTTLED];
    for (size_t i = 0; i < entry->culprit_count; i++) {
        const struct culprit *culprit = &entry->culprits[i];
        uint64_t key = culprit->party << 1 | culprit->realtime;

        index_put(&pairs->culprits, key)->number += culprit->ns;
        if (culprit->handoff_ns)
            index_put(&pairs->handoffs, key)->number += culprit->handoff_ns;
    }
}

static void take_pairs(struct party_entry *sum, struct party_pairs *pairs)
{
    struct row list = {.culprits = allocate(pairs->culprits.count, sizeof(*list.culprits))};

    INDEX_FOR_EACH (cell, &pairs->culprits)
        list.culprits[list.culprit_count++] =
            (struct culprit){(uint32_t)(cell->key >> 1), cell->key & 1, cell->number,
                             index_number(&pairs->handoffs, cell->key)};
    row_rank_culprits(&list);
    sum->culprits = list.culprits;
    sum->culprit_count = list.culprit_count;
    sum->limiter = (uint32_t)index_largest(&pairs->limiters);
    index_clear(&pairs->culprits);
    index_clear(&pairs->handoffs);
    index_clear(&pairs->limiters);
}

/* A block stores one process name per party, so it must be the same in every blamed second. */
static void add_busiest(struct healthy_sum *healthy, const struct party_entry *entry)
{
    struct party_entry *sum = &healthy->sum;

    if (!entry->blamed)
        return;
    if (!healthy->blamed_seconds++)
        memcpy(sum->busiest, entry->busiest, COMM_SIZE);
    else if (strcmp(sum->busiest, entry->busiest) != 0)
        sum->busiest[0] = '\0';
    sum->busiest_ns += entry->busiest_ns;
}

/* The lowest party number left in any of the block's intervals; MOST_PARTIES if none is. */
static uint32_t next_number(const struct block *block, const size_t *next)
{
    uint32_t number = MOST_PARTIES;

    for (size_t i = 0; i < block->count; i++)
        if (next[i] < block->intervals[i].count)
            number = (uint32_t)min_u64(number, block->intervals[i].entries[next[i]].number);
    return number;
}

static void sum_healthy(struct healthy_sums *sums, const struct block *block)
{
    size_t next[MOST_INTERVALS_IN_BLOCK] = {0};
    struct party_pairs pairs = {0};

    for (uint32_t number; (number = next_number(block, next)) < MOST_PARTIES;) {
        struct healthy_sum *healthy = APPEND(sums->items, sums->count, sums->capacity);

        *healthy = (struct healthy_sum){.sum.number = number};
        for (size_t i = 0; i < block->count; i++) {
            const struct stored_interval *stored = &block->intervals[i];

            if (next[i] == stored->count || stored->entries[next[i]].number != number)
                continue;
            const struct party_entry *entry = &stored->entries[next[i]++];
            add_busiest(healthy, entry);
            if (!entry->victim) {
                add_entry(&healthy->sum, entry, &pairs);
                healthy->duration_ns += stored->header.duration_ns;
                healthy->used_ns[i] = entry->amounts_ns[AMOUNT_USED] + 1;
            }
        }
        take_pairs(&healthy->sum, &pairs);
        /* Spread evenly, which is the worst case, the sum must not make a victim of any second. */
        healthy->keeps_entries =
            entry_harm_ns(&healthy->sum) >
            tolerable_ns(healthy->sum.amounts_ns[AMOUNT_RUN], healthy->duration_ns) / 20 * 19;
    }
    index_free(&pairs.culprits);
    index_free(&pairs.handoffs);
    index_free(&pairs.limiters);
}

static size_t shape_size(size_t intervals, unsigned bits)
{
    return (intervals * bits + 7) / 8;
}

static uint64_t peak_of(const struct healthy_sum *healthy, size_t intervals)
{
    uint64_t peak_ns = 1;

    for (size_t i = 0; i < intervals; i++)
        peak_ns = max_u64(peak_ns, healthy->used_ns[i]);
    return peak_ns;
}

/* Whether the sum can do without a shape. Stricter for a culprit, whose bursts are evidence. */
static bool is_even(const struct healthy_sum *healthy, size_t intervals,
                    const struct block_preset *preset)
{
    uint64_t factor = healthy->blamed_seconds >= preset->least_blamed ? 1
                      : healthy->blamed_seconds ? min_u64(preset->even_within, BLAMED_EVEN_WITHIN)
                                                : preset->even_within;
    uint64_t least_ns = max_u64(peak_of(healthy, intervals) / factor, 1);

    for (size_t i = 0; i < intervals; i++)
        if (healthy->used_ns[i] < least_ns)
            return false;
    return true;
}

/* Levels are square roots of usage, so nine idle seconds take little from one busy second. */
static void put_shape(struct encoder *out, const struct healthy_sum *healthy, size_t intervals)
{
    uint8_t shape[MOST_INTERVALS_IN_BLOCK] = {0};
    uint64_t peak_ns = peak_of(healthy, intervals), top = (1u << SHAPE_BITS) - 1;

    for (size_t i = 0; i < intervals; i++) {
        uint64_t square = scale_u64(healthy->used_ns[i], top * top, peak_ns);
        uint64_t level = healthy->used_ns[i] != 0;

        while (level * (level + 1) < square)
            level++;
        shape[i * SHAPE_BITS / 8] |= level << (i * SHAPE_BITS % 8);
    }
    encode_bytes(out, shape, shape_size(intervals, SHAPE_BITS));
}

/* Writes either the even sums, or the uneven ones with their shapes. */
static void put_healthy_sums(struct entry_writer *writer, const struct healthy_sums *sums,
                             size_t intervals, const struct block_preset *preset, bool even)
{
    for (size_t i = 0; i < sums->count; i++) {
        const struct healthy_sum *healthy = &sums->items[i];
        struct party_entry sum = healthy->sum;

        sum.blamed = sum.busiest[0] && healthy->blamed_seconds >= preset->least_blamed;
        if (healthy->keeps_entries || !(healthy->duration_ns || sum.blamed) ||
            is_even(healthy, intervals, preset) != even)
            continue;
        entry_put(writer, &sum, &preset->healthy);
        if (!even)
            put_shape(writer->out, healthy, intervals);
    }
    entries_end(writer);
}

static void put_entries(struct entry_writer *writer, const struct stored_interval *stored,
                        const struct healthy_sums *sums, const struct block_preset *preset)
{
    const struct healthy_sum *healthy = sums->items;

    for (size_t i = 0; i < stored->count; i++) {
        struct party_entry entry = stored->entries[i];

        if (preset->even_within && healthy) {
            while (healthy + 1 < sums->items + sums->count && healthy->sum.number < entry.number)
                healthy++;
            if (!entry.victim && !healthy->keeps_entries)
                continue;
            /* The healthy sum names the busiest process, once for the block. */
            entry.blamed &= healthy->keeps_entries;
        }
        entry_put(writer, &entry, &preset->second);
    }
    entries_end(writer);
}

struct window block_times(const struct block *block)
{
    return (struct window){middle_ms(&block->intervals[0].header),
                           middle_ms(&block->intervals[block->count - 1].header) + 1};
}

/* Returns false as soon as the payload passes `most_bytes`. */
static bool encode_block(struct entry_writer *writer, const struct block *block,
                         const struct healthy_sums *sums, const struct block_preset *preset,
                         size_t most_bytes)
{
    struct encoder *out = writer->out;
    int64_t previous_end_ns = ns_of(block_times(block).since_ms);

    out->size = 0;
    encode_number(out, detail_abridges(&preset->second) ? FLAG_ABRIDGED : 0);
    encode_number(out, block->count);
    encode_number(out, preset->even_within ? SHAPE_BITS : 0);
    for (size_t i = 0; i < block->count && out->size <= most_bytes; i++) {
        interval_header_encode(out, &block->intervals[i].header, previous_end_ns);
        previous_end_ns = block->intervals[i].header.end_wall_ns;
        put_entries(writer, &block->intervals[i], sums, preset);
    }
    if (preset->even_within && out->size <= most_bytes) {
        put_healthy_sums(writer, sums, block->count, preset, true);
        put_healthy_sums(writer, sums, block->count, preset, false);
    }
    return out->size <= most_bytes;
}

void block_put(struct block *block, const struct name_table *names, struct token_bucket *tokens,
               struct encoder *file)
{
    struct encoder payload = {0};
    struct entry_writer writer = {.out = &payload, .kinds = names->kinds};
    struct healthy_sums sums = {0};

    sum_healthy(&sums, block);
    for (const struct block_preset *preset = presets;; preset++) {
        bool last = preset == &presets[COUNT_OF(presets) - 1];

        if (encode_block(&writer, block, &sums, preset,
                         last ? SIZE_MAX : tokens_available(tokens, preset->spare_only)))
            break;
    }
    tokens_spend(tokens, payload.size + RECORD_HEADER_SIZE);
    put_record(file, RECORD_SECONDS, block_times(block), &payload);
    encoder_free(&payload);
    for (size_t i = 0; i < sums.count; i++)
        free(sums.items[i].sum.culprits);
    free(sums.items);
    while (block->count)
        stored_interval_free(&block->intervals[--block->count]);
}

/* The intervals of a block being read, and which of them are in the window. */
struct block_part {
    size_t count, chosen_count;
    uint64_t durations_ns[MOST_INTERVALS_IN_BLOCK];
    bool chosen[MOST_INTERVALS_IN_BLOCK];
    unsigned shape_bits;
};

static uint64_t square_at(const uint8_t *shape, size_t position, unsigned bits)
{
    uint64_t level = shape[position * bits / 8] >> (position * bits % 8) & ((1u << bits) - 1);

    return level * level;
}

/* Scales a healthy sum down to the share of the chosen intervals. */
static void apportion(struct party_entry *entry, const uint8_t *shape,
                      const struct block_part *part)
{
    uint64_t squares = 0, chosen_squares = 0, tolerable = 0, chosen_tolerable = 0;

    for (size_t i = 0; i < part->count; i++)
        squares += square_at(shape, i, part->shape_bits);
    for (size_t i = 0; i < part->count; i++) {
        uint64_t square = square_at(shape, i, part->shape_bits);
        uint64_t run_ns = scale_u64(entry->amounts_ns[AMOUNT_RUN], square, squares);
        uint64_t weight = square ? tolerable_ns(run_ns, part->durations_ns[i]) : 0;

        tolerable += weight;
        chosen_tolerable += part->chosen[i] ? weight : 0;
        chosen_squares += part->chosen[i] ? square : 0;
    }
    for (int i = 0; i < AMOUNT_COUNT; i++)
        entry->amounts_ns[i] = i == AMOUNT_RUN || i == AMOUNT_USED
                                   ? scale_u64(entry->amounts_ns[i], chosen_squares, squares)
                                   : scale_u64(entry->amounts_ns[i], chosen_tolerable, tolerable);
    for (struct culprit *culprit = entry->culprits;
         culprit < entry->culprits + entry->culprit_count; culprit++) {
        culprit->ns = scale_u64(culprit->ns, chosen_tolerable, tolerable);
        culprit->handoff_ns = scale_u64(culprit->handoff_ns, chosen_tolerable, tolerable);
    }
    entry->busiest_ns = scale_u64(entry->busiest_ns, part->chosen_count, part->count);
    entry->has_row &= chosen_squares != 0;
}

static void read_healthy_sums(struct decoder *in, const struct block_part *part,
                              struct visitor *visitor, bool even)
{
    uint8_t even_shape[MOST_INTERVALS_IN_BLOCK];

    memset(even_shape, 0xff, sizeof(even_shape));
    while (entry_next(&visitor->reader, in)) {
        const uint8_t *shape =
            even ? even_shape : decode_bytes(in, shape_size(part->count, part->shape_bits));

        if (in->failed)
            continue;
        if (part->chosen_count < part->count)
            apportion(&visitor->reader.entry, shape, part);
        visitor->entry(visitor, &visitor->reader.entry);
    }
}

bool seconds_read(const struct record *record, struct window window, struct visitor *visitor)
{
    struct decoder in = decoder_of(record->payload, record->size);
    uint64_t flags = decode_number(&in);
    struct block_part part = {.count = decode_at_most(&in, MOST_INTERVALS_IN_BLOCK)};
    struct interval header = {.end_wall_ns = ns_of(record->time_ms)};

    part.shape_bits = (unsigned)decode_at_most(&in, MOST_SHAPE_BITS);
    for (size_t i = 0; i < part.count && !in.failed; i++) {
        interval_header_decode(&in, &header, header.end_wall_ns);
        int64_t middle = middle_ms(&header);

        part.durations_ns[i] = header.duration_ns;
        part.chosen[i] = !in.failed && middle >= window.since_ms && middle < window.until_ms;
        if (part.chosen[i]) {
            part.chosen_count++;
            visitor->abridged |= flags & FLAG_ABRIDGED;
            visitor->range(visitor, interval_window(&header));
            if (visitor->totals)
                builder_add_totals(visitor->totals, &header);
        }
        while (entry_next(&visitor->reader, &in))
            if (part.chosen[i])
                visitor->entry(visitor, &visitor->reader.entry);
    }
    if (part.chosen_count && part.shape_bits) {
        read_healthy_sums(&in, &part, visitor, true);
        read_healthy_sums(&in, &part, visitor, false);
    }
    return !in.failed;
}
