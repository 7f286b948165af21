#include "blame/sampler.h"

#include "base/units.h"

#include <math.h>

static double random_fraction(struct sampler *sampler)
{
    sampler->random = hash_bytes(0, &sampler->random, sizeof(sampler->random));
    return (double)(sampler->random >> 11) / 0x1p53;
}

int32_t sampler_draw(struct sampler *sampler, struct stratum *stratum, uint64_t left)
{
    if (stratum->passed == stratum->size) {
        /* For a sample of 0.3, three or four. */
        double size = fmin(1 / sampler->share + random_fraction(sampler), MAX_BATCH_WEIGHT);

        *stratum = (struct stratum){.size = (uint32_t)min_u64((uint64_t)size, left)};
        stratum->drawn = (uint32_t)(random_fraction(sampler) * stratum->size);
    }
    return stratum->passed++ == stratum->drawn ? (int32_t)stratum->size - 1 : BATCH_SKIPPED;
}
