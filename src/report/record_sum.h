/* Adds a host's records straight into an interval builder, with no interval for each record. */
#pragma once

#include "recording/reader.h"

struct record_sum;

struct record_sum *record_sum_new(void);
void record_sum_free(struct record_sum *sum);
void record_sum_add(struct record_sum *sum, struct file_reader *reader, struct window window);

struct window_total {
    struct interval *interval; /* NULL if nothing was recorded */
    struct time_ranges recorded;
    bool exact;
};

/* Returns the sum and resets it. The caller frees the interval and the ranges. */
struct window_total record_sum_take(struct record_sum *sum, const char *host);
