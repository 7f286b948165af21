/*
 * A day of 100 workloads leaves three bytes for each one's second: too few for a line each. So a
 * line is kept for every second in which a workload was in trouble, and the calm seconds of each
 * are added up, with a few bits a second to say how its running was spread over them.
 */
#include "recording/seconds.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* Just short of what makes a victim, which leaves room for rounding. */
#define LONG_WAIT_NS (45 * NS_PER_MS)
/* A culprit is accused if it took more than a fifth of what a victim lost to others. */
#define CHIEF_PART 5
/* With more rows than this no allowance pays for each second's histograms, so they are not held. */
#define MOST_ROWS_WITH_WAITS 64
#define SHAPE_BITS 4
#define MOST_SHAPE_BITS 8
#define ACCUSED_EVEN_WITHIN 4

struct grade {
    struct detail line; /* of a second's own entries */
    struct detail calm; /* of the sums of calm seconds */
    /* Running that varies by less than this factor is stored as even. 0: nothing is summed. */
    unsigned even_within;
    unsigned least_accused; /* in how many seconds, for its busiest process to be named */
    bool luxury;
};

/* Finest first. Healthy workloads give up their detail before victims give up any. */
static const struct grade grades[] = {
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

static bool is_troubled(const struct entry *entry, uint64_t duration_ns)
{
    /* Spread over calm seconds, a doubt would vanish from the one that it belongs to. */
    uint64_t harm_ns = entry_harm_ns(entry) + entry->amounts_ns[AMOUNT_UNACCOUNTED];

    return entry->amounts_ns[AMOUNT_UNSEEN] > duration_ns / 100 ||
           (harm_ns &&
            harm_ns >= tolerable_ns(entry->amounts_ns[AMOUNT_RUN], duration_ns) / 10 * 9) ||
           max_u64(entry->longest_wait_ns, entry->longest_throttle_ns) >= LONG_WAIT_NS;
}

static void add_calm_second(struct builder *calm, struct roster *roster,
                            const struct interval *interval, const bool *troubled)
{
    struct account **accounts = allocate(interval->party_count, sizeof(*accounts));
    bool *is_calm = allocate(interval->party_count, sizeof(*is_calm));

    for (size_t i = 0; i < interval->party_count; i++) {
        const struct party *party = &interval->parties[i];

        accounts[i] = builder_party(calm, party->identity);
        is_calm[i] = !troubled[roster_number(roster, party->identity, 0)];
        accounts[i]->run_ns += is_calm[i] ? party->run_ns : 0;
    }
    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count; row++)
        if (is_calm[row->party])
            account_add_row(accounts[row->party], row, accounts);
    free(accounts);
    free(is_calm);
}

const struct sheet *block_add(struct block *block, struct roster *roster,
                              const struct interval *interval)
{
    struct sheet *sheet = &block->sheets[block->count++];

    *sheet = roster_sheet(roster, interval, interval->row_count <= MOST_ROWS_WITH_WAITS);
    bool *accused = allocate(roster->count, sizeof(*accused));
    bool *troubled = allocate(roster->count, sizeof(*troubled));
    for (struct entry *entry = sheet->entries; entry < sheet->entries + sheet->count; entry++) {
        troubled[entry->number] = entry->troubled = is_troubled(entry, interval->duration_ns);

        uint64_t chief_ns = entry->troubled ? entry_external_ns(entry) / CHIEF_PART : UINT64_MAX;
        for (size_t i = 0; i < entry->culprit_count && entry->culprits[i].ns > chief_ns; i++)
            accused[entry->culprits[i].party] = true;
    }
    for (struct entry *entry = sheet->entries; entry < sheet->entries + sheet->count; entry++) {
        entry->accused = accused[entry->number];
        roster->members[entry->number].troubled |= entry->troubled;
        roster->members[entry->number].accused |= entry->accused;
    }
    add_calm_second(&block->calm, roster, interval, troubled);
    free(troubled);
    free(accused);
    return sheet;
}

/* One party's calm seconds. */
struct calm {
    struct entry sum;
    uint64_t duration_ns;
    unsigned accused_seconds;
    uint64_t
        used_ns[MOST_INTERVALS_IN_BLOCK]; /* plus 1; 0 for an interval that is not among them */
    bool keeps_lines;                     /* because spreading the sum could mislead */
};

struct calms {
    struct calm *items; /* in order of their numbers */
    size_t count, capacity;
    struct sheet sums; /* owns their culprits */
};

/* One name serves the block, so it is kept only if it holds whenever the party is accused. */
static void add_busiest(struct calm *calm, const struct entry *entry)
{
    struct entry *sum = &calm->sum;

    if (!entry->accused)
        return;
    if (!calm->accused_seconds++)
        memcpy(sum->busiest, entry->busiest, COMM_SIZE);
    else if (strcmp(sum->busiest, entry->busiest) != 0)
        sum->busiest[0] = '\0';
    sum->busiest_ns += entry->busiest_ns;
}

/* The least number that any sheet has yet to give; MOST_PARTIES at the end. */
static uint32_t next_number(const struct block *block, const size_t *next)
{
    uint32_t number = MOST_PARTIES;

    for (size_t i = 0; i < block->count; i++)
        if (next[i] < block->sheets[i].count)
            number = (uint32_t)min_u64(number, block->sheets[i].entries[next[i]].number);
    return number;
}

static void gather_calms(struct calms *calms, struct block *block, struct roster *roster)
{
    size_t next[MOST_INTERVALS_IN_BLOCK] = {0}, next_sum = 0;
    struct interval *sums = builder_finish(&block->calm);

    calms->sums = roster_sheet(roster, sums, false);
    interval_free(sums);
    builder_free(&block->calm);
    for (uint32_t number; (number = next_number(block, next)) < MOST_PARTIES;) {
        struct calm *calm = APPEND(calms->items, calms->count, calms->capacity);

        *calm = (struct calm){.sum.number = number};
        if (next_sum < calms->sums.count && calms->sums.entries[next_sum].number == number)
            calm->sum = calms->sums.entries[next_sum++];
        for (size_t i = 0; i < block->count; i++) {
            const struct sheet *sheet = &block->sheets[i];

            if (next[i] == sheet->count || sheet->entries[next[i]].number != number)
                continue;
            const struct entry *entry = &sheet->entries[next[i]++];
            add_busiest(calm, entry);
            if (!entry->troubled) {
                calm->duration_ns += sheet->period.duration_ns;
                calm->used_ns[i] = entry->amounts_ns[AMOUNT_USED] + 1;
            }
        }
        /* Spread evenly, which is the worst case, the sum must not make a victim of any second. */
        calm->keeps_lines =
            entry_harm_ns(&calm->sum) >
            tolerable_ns(calm->sum.amounts_ns[AMOUNT_RUN], calm->duration_ns) / 20 * 19;
    }
}

static size_t shape_size(size_t intervals, unsigned bits)
{
    return (intervals * bits + 7) / 8;
}

static uint64_t peak_of(const struct calm *calm, size_t intervals)
{
    uint64_t peak_ns = 1;

    for (size_t i = 0; i < intervals; i++)
        peak_ns = max_u64(peak_ns, calm->used_ns[i]);
    return peak_ns;
}

/* How much a culprit used is evidence against it, so a burst of its is never smoothed away. */
static bool is_even(const struct calm *calm, size_t intervals, const struct grade *grade)
{
    uint64_t factor = calm->accused_seconds >= grade->least_accused ? 1
                      : calm->accused_seconds ? min_u64(grade->even_within, ACCUSED_EVEN_WITHIN)
                                              : grade->even_within;
    uint64_t least_ns = max_u64(peak_of(calm, intervals) / factor, 1);

    for (size_t i = 0; i < intervals; i++)
        if (calm->used_ns[i] < least_ns)
            return false;
    return true;
}

/* A level stands for its square, so that nine idle seconds take little from the one busy one. */
static void put_shape(struct encoder *out, const struct calm *calm, size_t intervals)
{
    uint8_t shape[MOST_INTERVALS_IN_BLOCK] = {0};
    uint64_t peak_ns = peak_of(calm, intervals), top = (1u << SHAPE_BITS) - 1;

    for (size_t i = 0; i < intervals; i++) {
        uint64_t square = scale_u64(calm->used_ns[i], top * top, peak_ns);
        uint64_t level = calm->used_ns[i] != 0;

        while (level * (level + 1) < square)
            level++;
        shape[i * SHAPE_BITS / 8] |= level << (i * SHAPE_BITS % 8);
    }
    encode_bytes(out, shape, shape_size(intervals, SHAPE_BITS));
}

/* The sheet of the even sums, or that of the others with their shapes. */
static void put_calm_sums(struct sheet_writer *writer, const struct calms *calms, size_t intervals,
                          const struct grade *grade, bool even)
{
    for (size_t i = 0; i < calms->count; i++) {
        const struct calm *calm = &calms->items[i];
        struct entry sum = calm->sum;

        sum.accused = sum.busiest[0] && calm->accused_seconds >= grade->least_accused;
        if (calm->keeps_lines || !(calm->duration_ns || sum.accused) ||
            is_even(calm, intervals, grade) != even)
            continue;
        sheet_put(writer, &sum, &grade->calm);
        if (!even)
            put_shape(writer->out, calm, intervals);
    }
    sheet_end(writer);
}

static void put_lines(struct sheet_writer *writer, const struct sheet *sheet,
                      const struct calms *calms, const struct grade *grade)
{
    const struct calm *calm = calms->items;

    for (size_t i = 0; i < sheet->count; i++) {
        struct entry entry = sheet->entries[i];

        if (grade->even_within && calm) {
            while (calm + 1 < calms->items + calms->count && calm->sum.number < entry.number)
                calm++;
            if (!entry.troubled && !calm->keeps_lines)
                continue;
            /* The sum of calm seconds has the name, once for the block. */
            entry.accused &= calm->keeps_lines;
        }
        sheet_put(writer, &entry, &grade->line);
    }
    sheet_end(writer);
}

struct window block_times(const struct block *block)
{
    const struct interval *first = &block->sheets[0].period;
    const struct interval *last = &block->sheets[block->count - 1].period;

    return (struct window){middle_ms(first->end_wall_ns, first->duration_ns),
                           middle_ms(last->end_wall_ns, last->duration_ns) + 1};
}

/* Gives up as soon as it has passed `most_bytes`. */
static bool encode_block(struct sheet_writer *writer, const struct block *block,
                         const struct calms *calms, const struct grade *grade, size_t most_bytes)
{
    struct encoder *out = writer->out;
    int64_t previous_end_ns = ns_of(block_times(block).since_ms);

    out->size = 0;
    encode_number(out, detail_abridges(&grade->line) ? FLAG_ABRIDGED : 0);
    encode_number(out, block->count);
    encode_number(out, grade->even_within ? SHAPE_BITS : 0);
    for (size_t i = 0; i < block->count && out->size <= most_bytes; i++) {
        period_encode(out, &block->sheets[i].period, previous_end_ns);
        previous_end_ns = block->sheets[i].period.end_wall_ns;
        put_lines(writer, &block->sheets[i], calms, grade);
    }
    if (grade->even_within && out->size <= most_bytes) {
        put_calm_sums(writer, calms, block->count, grade, true);
        put_calm_sums(writer, calms, block->count, grade, false);
    }
    return out->size <= most_bytes;
}

void block_put(struct block *block, struct roster *roster, struct allowance *allowance,
               struct encoder *file)
{
    struct encoder payload = {0};
    struct sheet_writer writer = {.out = &payload, .kinds = roster->kinds};
    struct calms calms = {0};

    gather_calms(&calms, block, roster);
    for (const struct grade *grade = grades;; grade++) {
        bool last = grade == &grades[COUNT_OF(grades) - 1];

        if (encode_block(&writer, block, &calms, grade,
                         last ? SIZE_MAX : allowance_available(allowance, grade->luxury)))
            break;
    }
    allowance_spend(allowance, payload.size + RECORD_HEADER_SIZE);
    put_record(file, RECORD_SECONDS, block_times(block), &payload);
    encoder_free(&payload);
    sheet_free(&calms.sums);
    free(calms.items);
    while (block->count)
        sheet_free(&block->sheets[--block->count]);
}

/* The intervals of a record that is being read. */
struct cut {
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

/* Leaves the part of a calm sum that belongs to the chosen intervals. */
static void apportion(struct entry *entry, const uint8_t *shape, const struct cut *cut)
{
    uint64_t squares = 0, chosen_squares = 0, tolerable = 0, chosen_tolerable = 0;

    for (size_t i = 0; i < cut->count; i++)
        squares += square_at(shape, i, cut->shape_bits);
    for (size_t i = 0; i < cut->count; i++) {
        uint64_t square = square_at(shape, i, cut->shape_bits);
        uint64_t run_ns = scale_u64(entry->amounts_ns[AMOUNT_RUN], square, squares);
        uint64_t weight = square ? tolerable_ns(run_ns, cut->durations_ns[i]) : 0;

        tolerable += weight;
        chosen_tolerable += cut->chosen[i] ? weight : 0;
        chosen_squares += cut->chosen[i] ? square : 0;
    }
    for (int i = 0; i < AMOUNT_COUNT; i++)
        entry->amounts_ns[i] = i == AMOUNT_RUN || i == AMOUNT_USED
                                   ? scale_u64(entry->amounts_ns[i], chosen_squares, squares)
                                   : scale_u64(entry->amounts_ns[i], chosen_tolerable, tolerable);
    for (size_t i = 0; i < entry->culprit_count; i++)
        entry->culprits[i].ns = scale_u64(entry->culprits[i].ns, chosen_tolerable, tolerable);
    entry->busiest_ns = scale_u64(entry->busiest_ns, cut->chosen_count, cut->count);
    entry->has_row &= chosen_squares != 0;
}

static void read_calm_sums(struct decoder *in, const struct cut *cut, struct visitor *visitor,
                           bool even)
{
    uint8_t even_shape[MOST_INTERVALS_IN_BLOCK];

    memset(even_shape, 0xff, sizeof(even_shape));
    while (sheet_next(&visitor->sheet, in)) {
        const uint8_t *shape =
            even ? even_shape : decode_bytes(in, shape_size(cut->count, cut->shape_bits));

        if (in->failed)
            continue;
        if (cut->chosen_count < cut->count)
            apportion(&visitor->sheet.entry, shape, cut);
        visitor->entry(visitor, &visitor->sheet.entry);
    }
}

bool seconds_read(const struct record *record, struct window window, struct visitor *visitor)
{
    struct decoder in = decoder_of(record->payload, record->size);
    uint64_t flags = decode_number(&in);
    struct cut cut = {.count = decode_at_most(&in, MOST_INTERVALS_IN_BLOCK)};
    struct interval period = {.end_wall_ns = ns_of(record->time_ms)};

    cut.shape_bits = (unsigned)decode_at_most(&in, MOST_SHAPE_BITS);
    for (size_t i = 0; i < cut.count && !in.failed; i++) {
        period_decode(&in, &period, period.end_wall_ns);
        int64_t middle = middle_ms(period.end_wall_ns, period.duration_ns);

        cut.durations_ns[i] = period.duration_ns;
        cut.chosen[i] = !in.failed && middle >= window.since_ms && middle < window.until_ms;
        if (cut.chosen[i]) {
            cut.chosen_count++;
            visitor->abridged |= flags & FLAG_ABRIDGED;
            visitor->stretch(visitor, period_window(&period));
            visitor->period(visitor, &period);
        }
        while (sheet_next(&visitor->sheet, &in))
            if (cut.chosen[i])
                visitor->entry(visitor, &visitor->sheet.entry);
    }
    if (cut.chosen_count && cut.shape_bits) {
        read_calm_sums(&in, &cut, visitor, true);
        read_calm_sums(&in, &cut, visitor, false);
    }
    return !in.failed;
}
