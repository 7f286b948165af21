#include "recording/summary.h"

#include "base/memory.h"

#include <stdlib.h>

/* Enough for 360 workloads that all wait for each other. Past it, the smallest pairs are folded. */
#define MOST_PAIRS (1u << 17)

struct summary_preset {
    struct detail victim, healthy;
    bool spare_only;
};

/* Finest first. A victim's minute stays exact until nothing else is left to give up. */
static const struct summary_preset presets[] = {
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
    add_sum(summary, interval, (struct window){middle_ms(interval), middle_ms(interval) + 1});
    ranges_add(&summary->recorded, interval_window(interval));
}

void summary_clear(struct summary *summary)
{
    rollup_free(summary->rollup);
    free(summary->recorded.items);
    *summary = (struct summary){0};
}

static void encode_summary(struct entry_writer *writer, const struct summary *summary,
                           const struct stored_interval *stored,
                           const struct summary_preset *preset)
{
    struct encoder *out = writer->out;
    int64_t previous_ms = summary->middles.since_ms;

    out->size = 0;
    encode_number(out, detail_abridges(&preset->healthy) ? FLAG_ABRIDGED : 0);
    interval_header_encode(out, &stored->header, ns_of(summary->middles.since_ms));
    encode_number(out, summary->recorded.count);
    for (size_t i = 0; i < summary->recorded.count; i++) {
        struct window range = summary->recorded.items[i];

        encode_signed(out, range.since_ms - previous_ms);
        encode_signed(out, range.until_ms - range.since_ms);
        previous_ms = range.until_ms;
    }
    for (const struct party_entry *entry = stored->entries; entry < stored->entries + stored->count;
         entry++)
        entry_put(writer, entry, entry->victim ? &preset->victim : &preset->healthy);
    entries_end(writer);
}

/* Uses the first preset that the bucket can pay for. A total has no bucket, and is exact. */
static void put_summary(struct summary *summary, const struct interval *sum,
                        struct name_table *names, struct token_bucket *tokens, struct encoder *file)
{
    struct stored_interval stored = interval_to_stored(names, sum, true);
    struct encoder payload = {0};
    struct entry_writer writer = {.out = &payload, .kinds = names->kinds};

    for (size_t i = 0; i < stored.count; i++) {
        stored.entries[i].victim = names->parties[stored.entries[i].number].victim;
        stored.entries[i].blamed = names->parties[stored.entries[i].number].blamed;
    }
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        encode_summary(&writer, summary, &stored, &presets[i]);
        if (!tokens || payload.size <= tokens_available(tokens, presets[i].spare_only))
            break;
    }
    if (tokens)
        tokens_spend(tokens, payload.size + RECORD_HEADER_SIZE);
    put_record(file, tokens ? RECORD_MINUTE : RECORD_TOTAL, summary->middles, &payload);
    encoder_free(&payload);
    stored_interval_free(&stored);
    summary_clear(summary);
}

void summary_put_minute(struct summary *minute, struct summary *total, struct name_table *names,
                        struct token_bucket *tokens, struct encoder *file)
{
    struct interval *sum = rollup_take(minute->rollup);

    add_sum(total, sum, minute->middles);
    for (size_t i = 0; i < minute->recorded.count; i++)
        ranges_add(&total->recorded, minute->recorded.items[i]);
    put_summary(minute, sum, names, tokens, file);
    interval_free(sum);
    for (size_t i = 0; i < names->count; i++)
        names->parties[i].victim = names->parties[i].blamed = false;
}

void summary_put_total(struct summary *total, struct name_table *names, struct encoder *file)
{
    struct interval *sum = rollup_take(total->rollup);

    put_summary(total, sum, names, NULL, file);
    interval_free(sum);
}

/* Adds a stored difference to a time, and fails the decoder if the result is out of range. */
static int64_t decode_later_ms(struct decoder *in, int64_t from_ms)
{
    uint64_t ms = (uint64_t)from_ms + (uint64_t)decode_signed(in);

    return (int64_t)(ms <= LAST_TIME_MS ? ms : decoder_fail(in));
}

bool summary_read(const struct record *record, struct visitor *visitor)
{
    struct decoder in = decoder_of(record->payload, record->size);
    struct window range = {.until_ms = record->time_ms};
    struct interval header = {0};

    visitor->abridged |= decode_number(&in) & FLAG_ABRIDGED;
    interval_header_decode(&in, &header, ns_of(record->time_ms));
    if (in.failed)
        return false;
    if (visitor->totals)
        builder_add_totals(visitor->totals, &header);
    for (size_t left = decode_count(&in); left; left--) {
        range.since_ms = decode_later_ms(&in, range.until_ms);
        range.until_ms = decode_later_ms(&in, range.since_ms);
        if (!in.failed && range.since_ms <= range.until_ms)
            visitor->range(visitor, range);
    }
    while (entry_next(&visitor->reader, &in))
        visitor->entry(visitor, &visitor->reader.entry);
    return !in.failed;
}
