/* Durations in four buckets to each power of two, so that a percentile is within 13%. */
#pragma once

#include <stdint.h>

/* The first bucket is [0, 256 ns); the last starts after 16 minutes. */
#define HISTOGRAM_BUCKETS 124

struct histogram {
    uint32_t counts[HISTOGRAM_BUCKETS];
};

static inline unsigned histogram_bucket(uint64_t ns)
{
    uint64_t steps = ns >> 8;
    unsigned shift = 61 - (unsigned)__builtin_clzll(steps | 4);
    unsigned bucket = 4 * shift + (unsigned)(steps >> shift);

    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

uint64_t histogram_middle_ns(unsigned bucket);
uint64_t histogram_count(const struct histogram *histogram);
/* No less than the sum of its durations. */
uint64_t histogram_most_ns(const struct histogram *histogram);
/* Saturates each bucket. */
void histogram_add(struct histogram *sum, const struct histogram *more);
/* The middle of the bucket that holds the given percentile, at most `longest_ns`; 0 if empty. */
uint64_t histogram_percentile_ns(const struct histogram *histogram, unsigned percent,
                                 uint64_t longest_ns);
