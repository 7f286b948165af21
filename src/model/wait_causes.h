/* What held a thread up during one wait of a timeline, to the nanosecond. Pure. */
#pragma once

#include "model/interval.h"

struct wait_cause {
    char *label; /* "behind batch"; not escaped */
    uint64_t ns;
};

struct wait_causes;

/* The interval must have a timeline, and outlive the result. */
struct wait_causes *wait_causes_new(const struct interval *interval);
void wait_causes_free(struct wait_causes *causes);

/*
 * The causes of a SPAN_WAIT that has a length, which they add up to. The largest is first, and no
 * two have the same label. They last until the next call.
 */
struct wait_cause *const *wait_causes_split(struct wait_causes *causes, const struct span *wait,
                                            size_t *count);
