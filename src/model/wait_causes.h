/* What held a thread up during one wait of a timeline, to the nanosecond. Pure. */
#pragma once

#include "model/verdict.h"

struct wait_cause {
    char *label; /* "behind batch"; not escaped */
    uint64_t ns;
    enum verdict_kind verdict; /* that much of it would give; healthy for an idle CPU's waking */
};

struct wait_phase {
    uint64_t from_ns, to_ns;
    const struct wait_cause *cause;
    uint32_t tid; /* of the thread that ran, or 0 */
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
/* The same wait in order of time, and for as long. */
const struct wait_phase *wait_causes_phases(const struct wait_causes *causes, size_t *count);
