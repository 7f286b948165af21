/* RECORD_SECONDS: a block of consecutive intervals, usually ten. */
#pragma once

#include "recording/name_table.h"
#include "recording/token_bucket.h"

#define BLOCK_MS (10 * MS_PER_S)
#define MOST_INTERVALS_IN_BLOCK 32

/* Intervals not yet written. All zeroes is an empty block. */
struct block {
    struct stored_interval intervals[MOST_INTERVALS_IN_BLOCK];
    size_t count;
};

/* Adds an interval, and sets `victim` and `blamed` in its entries and in the name table. */
const struct stored_interval *block_add(struct block *block, struct name_table *names,
                                        const struct interval *interval);
/* From the first interval's middle to the last's. The block must not be empty. */
struct window block_times(const struct block *block);
/* Appends the record to the file, and empties the block. */
void block_put(struct block *block, const struct name_table *names, struct token_bucket *tokens,
               struct encoder *file);

/* Visits the intervals whose middles are in the window. False if the record is malformed. */
bool seconds_read(const struct record *record, struct window window, struct visitor *visitor);
