/* The record of a minute, or of a whole file: the sum of its intervals, and when they were. */
#pragma once

#include "model/rollup.h"
#include "recording/allowance.h"
#include "recording/roster.h"

/* All zeroes is an empty one. */
struct summary {
    struct rollup *rollup; /* NULL while it is empty */
    struct window middles;
    struct stretches recorded;
};

void summary_add(struct summary *summary, const struct interval *interval);
void summary_clear(struct summary *summary);

/* Each appends its record to the file and empties the summary. A minute is added to `total`. */
void summary_put_minute(struct summary *minute, struct summary *total, struct roster *roster,
                        struct allowance *allowance, struct encoder *file);
void summary_put_total(struct summary *total, struct roster *roster, struct encoder *file);

/* False if the record is malformed. */
bool summary_read(const struct record *record, struct visitor *visitor);
