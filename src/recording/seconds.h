/* The record of a few consecutive intervals. */
#pragma once

#include "model/builder.h"
#include "recording/allowance.h"
#include "recording/roster.h"

#define BLOCK_MS (10 * MS_PER_S)
#define MOST_INTERVALS_IN_BLOCK 32

/* The intervals that wait to be written. All zeroes is an empty one. */
struct block {
    struct sheet sheets[MOST_INTERVALS_IN_BLOCK];
    size_t count;
    struct builder calm; /* the sums of the seconds that were not troubled */
};

/* Adds an interval, and marks its victims and their chief culprits, in the roster too. */
const struct sheet *block_add(struct block *block, struct roster *roster,
                              const struct interval *interval);
/* The middles of a block that is not empty. */
struct window block_times(const struct block *block);
/* Appends the record to the file, and empties the block. */
void block_put(struct block *block, struct roster *roster, struct allowance *allowance,
               struct encoder *file);

/* Visits the intervals whose middles are in the window. False if the record is malformed. */
bool seconds_read(const struct record *record, struct window window, struct visitor *visitor);
