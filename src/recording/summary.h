/* RECORD_MINUTE and RECORD_TOTAL: a sum of intervals, and the time ranges that they cover. */
#pragma once

#include "model/rollup.h"
#include "recording/name_table.h"
#include "recording/token_bucket.h"

/* All zeroes is an empty summary. */
struct summary {
    struct rollup *rollup; /* NULL while it is empty */
    struct window middles;
    struct time_ranges recorded;
};

void summary_add(struct summary *summary, const struct interval *interval);
void summary_clear(struct summary *summary);

/* Each appends its record to the file and empties the summary. A minute is added to `total`. */
void summary_put_minute(struct summary *minute, struct summary *total, struct name_table *names,
                        struct token_bucket *tokens, struct encoder *file);
void summary_put_total(struct summary *total, struct name_table *names, struct encoder *file);

/* False if the record is malformed. */
bool summary_read(const struct record *record, struct visitor *visitor);
