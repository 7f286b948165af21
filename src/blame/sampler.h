/*
 * --sample: which batches the reducer reads. Of each few batches that may be skipped, one is drawn
 * and stands for them all, so the sums are unbiased. Pure.
 */
#pragma once

#include "blame/reducer.h"

struct sampler {
    double share; /* to keep */
    uint64_t random;
};

/* One CPU's current few. All zeroes is none yet. */
struct stratum {
    uint32_t size, passed, drawn;
};

/*
 * The value for the `others` of a finished batch that the reducer has not begun. It ended at
 * `closed_ns`, and from `exact_from_ns` on something is known that must not be sampled.
 */
int32_t sampler_draw(struct sampler *sampler, struct stratum *stratum,
                     const struct reducer *reducer, uint32_t cpu, uint64_t closed_ns,
                     uint64_t exact_from_ns);
