#pragma once

#include <stdint.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* value * numerator / denominator without overflow; 0 if the denominator is. */
static inline uint64_t scale_u64(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    return denominator ? (uint64_t)((__uint128_t)value * numerator / denominator) : 0;
}
