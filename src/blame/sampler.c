#include "blame/sampler.h"

#include "base/units.h"

#include <math.h>

static double random_fraction(struct sampler *sampler)
{
    sampler->random = hash_bytes(0, &sampler->random, sizeof(sampler->random));
    return (double)(sampler->random >> 11) / 0x1p53;
}

int32_t sampler_draw(struct sampler *sampler, struct stratum *stratum,
                     const struct reducer *reducer, uint32_t cpu, uint64_t closed_ns,
                     uint64_t exact_from_ns)
{
    if (exact_from_ns <= closed_ns || reducer_needs_next_batch(reducer, cpu))
        return 0;
    if (stratum->passed == stratum->size) {
        /* For a sample of 0.3, three or four. */
        uint32_t size = (uint32_t)min_u64(
            (uint64_t)(1 / fmax(sampler->share, 1.0 / MAX_BATCH_WEIGHT) + random_fraction(sampler)),
            MAX_BATCH_WEIGHT);
        *stratum = (struct stratum){size, 0, (uint32_t)(random_fraction(sampler) * size)};
    }
    return stratum->passed++ == stratum->drawn ? (int32_t)stratum->size - 1 : BATCH_SKIPPED;
}
