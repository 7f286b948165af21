#include "recording/summary.h"

#include "base/memory.h"

#include <stdlib.h>

/* Some 360 workloads that all wait for each other. Past it, the smallest pairs become "others". */
#define MOST_PAIRS (1u << 17)

struct grade {
    struct detail troubled, calm;
    bool luxury;
};

/* Finest first. A victim's minute stays exact until nothing else is left to give up. */
static const struct grade grades[] = {
    {FULL_DETAIL, FULL_DETAIL, true},
    {FULL_DETAIL, EXACT_TIMES, true},
    {{.most_culprits = 32, .waits = true}, {.most_culprits = 4}, true},
    {{.most_culprits = 24, .waits = true}, {.bits = 13, .most_culprits = 3}, true},
    {{.most_culprits = 16, .waits = true}, {.bits = 12, .most_culprits = 1}, true},
    {{.most_culprits = 12, .waits = true}, {.bits = 12, NO_CULPRITS}, false},
    {{.bits = 13, .most_culprits = 8}, {.bits = 12, NO_CULPRITS}, false},
};

static void add_sum(struct summary *summary, const struct interval *sum, struct window middles)
{
    if (!summary->rollup) {
        summary->rollup = rollup_new(MOST_PARTIES);
        summary->rollup->max_pairs = MOST_PAIRS;
        summary->middles.since_ms = middles.since_ms;
    }
    summary->middles.until_ms = middles.until_ms;
    rollup_add(summary->rollup, sum);
}

void summary_add(struct summary *summary, const struct interval *interval)
{
    int64_t middle = middle_ms(interval->end_wall_ns, interval->duration_ns);

    add_sum(summary, interval, (struct window){middle, middle + 1});
    stretches_add(&summary->recorded, period_window(interval));
}

void summary_clear(struct summary *summary)
{
    rollup_free(summary->rollup);
    free(summary->recorded.items);
    *summary = (struct summary){0};
}

static void encode_summary(struct sheet_writer *writer, const struct summary *summary,
                           const struct sheet *sheet, const struct grade *grade)
{
    struct encoder *out = writer->out;
    int64_t previous_ms = summary->middles.since_ms;

    out->size = 0;
    encode_number(out, detail_abridges(&grade->calm) ? FLAG_ABRIDGED : 0);
    period_encode(out, &sheet->period, ns_of(summary->middles.since_ms));
    encode_number(out, summary->recorded.count);
    for (size_t i = 0; i < summary->recorded.count; i++) {
        struct window stretch = summary->recorded.items[i];

        encode_signed(out, stretch.since_ms - previous_ms);
        encode_signed(out, stretch.until_ms - stretch.since_ms);
        previous_ms = stretch.until_ms;
    }
    for (const struct entry *entry = sheet->entries; entry < sheet->entries + sheet->count; entry++)
        sheet_put(writer, entry, entry->troubled ? &grade->troubled : &grade->calm);
    sheet_end(writer);
}

/* Takes the first grade that the allowance pays for; with none, the finest. */
static void put_summary(struct summary *summary, const struct interval *sum, struct roster *roster,
                        struct allowance *allowance, struct encoder *file)
{
    struct sheet sheet = roster_sheet(roster, sum, true);
    struct encoder payload = {0};
    struct sheet_writer writer = {.out = &payload, .kinds = roster->kinds};

    for (size_t i = 0; i < sheet.count; i++) {
        sheet.entries[i].troubled = roster->members[sheet.entries[i].number].troubled;
        sheet.entries[i].accused = roster->members[sheet.entries[i].number].accused;
    }
    for (size_t i = 0; i < COUNT_OF(grades); i++) {
        encode_summary(&writer, summary, &sheet, &grades[i]);
        if (!allowance || payload.size <= allowance_available(allowance, grades[i].luxury))
            break;
    }
    if (allowance)
        allowance_spend(allowance, payload.size + RECORD_HEADER_SIZE);
    put_record(file, allowance ? RECORD_MINUTE : RECORD_TOTAL, summary->middles, &payload);
    encoder_free(&payload);
    sheet_free(&sheet);
    summary_clear(summary);
}

void summary_put_minute(struct summary *minute, struct summary *total, struct roster *roster,
                        struct allowance *allowance, struct encoder *file)
{
    struct interval *sum = rollup_take(minute->rollup);

    add_sum(total, sum, minute->middles);
    for (size_t i = 0; i < minute->recorded.count; i++)
        stretches_add(&total->recorded, minute->recorded.items[i]);
    put_summary(minute, sum, roster, allowance, file);
    interval_free(sum);
    for (size_t i = 0; i < roster->count; i++)
        roster->members[i].troubled = roster->members[i].accused = false;
}

void summary_put_total(struct summary *total, struct roster *roster, struct encoder *file)
{
    struct interval *sum = rollup_take(total->rollup);

    put_summary(total, sum, roster, NULL, file);
    interval_free(sum);
}

/* Adds a stored difference to a time, and fails if that leaves the calendar. */
static int64_t decode_later_ms(struct decoder *in, int64_t from_ms)
{
    uint64_t ms = (uint64_t)from_ms + (uint64_t)decode_signed(in);

    return (int64_t)(ms <= LAST_TIME_MS ? ms : decoder_fail(in));
}

bool summary_read(const struct record *record, struct visitor *visitor)
{
    struct decoder in = decoder_of(record->payload, record->size);
    struct window stretch = {.until_ms = record->time_ms};
    struct interval period = {0};

    visitor->abridged |= decode_number(&in) & FLAG_ABRIDGED;
    period_decode(&in, &period, ns_of(record->time_ms));
    if (in.failed)
        return false;
    visitor->period(visitor, &period);
    for (size_t left = decode_count(&in); left; left--) {
        stretch.since_ms = decode_later_ms(&in, stretch.until_ms);
        stretch.until_ms = decode_later_ms(&in, stretch.since_ms);
        if (!in.failed && stretch.since_ms <= stretch.until_ms)
            visitor->stretch(visitor, stretch);
    }
    while (sheet_next(&visitor->sheet, &in))
        visitor->entry(visitor, &visitor->sheet.entry);
    return !in.failed;
}
