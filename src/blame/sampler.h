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
 * The value for the `others` of a batch that may be skipped. No more than `left` such batches, this
 * one included, are to come before the cut: a weight must not stand for another interval's.
 */
int32_t sampler_draw(struct sampler *sampler, struct stratum *stratum, uint64_t left);
