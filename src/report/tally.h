/* Adds a host's records straight into an interval builder, with no interval for each record. */
#pragma once

#include "recording/reader.h"

struct tally;

struct tally *tally_new(void);
void tally_free(struct tally *tally);
void tally_add(struct tally *tally, struct reader *reader, struct window window);

struct tally_sum {
    struct interval *interval; /* NULL if nothing was recorded */
    struct stretches recorded;
    bool exact;
};

/* Starts again from nothing. The caller frees the interval and the stretches. */
struct tally_sum tally_take(struct tally *tally, const char *host);
