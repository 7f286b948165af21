#include "base/histogram.h"

#include "base/units.h"

static uint64_t bucket_start_ns(unsigned bucket)
{
    uint64_t steps = bucket < 4 ? bucket : (uint64_t)(4 + bucket % 4) << (bucket / 4 - 1);

    return steps << 8;
}

uint64_t histogram_middle_ns(unsigned bucket)
{
    return (bucket_start_ns(bucket) + bucket_start_ns(bucket + 1)) / 2;
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        count += histogram->counts[i];
    return count;
}

uint64_t histogram_most_ns(const struct histogram *histogram)
{
    uint64_t ns = 0;

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        ns += histogram->counts[i] * bucket_start_ns(i + 1);
    return ns;
}

void histogram_add(struct histogram *sum, const struct histogram *more)
{
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->counts[i] = (uint32_t)min_u64((uint64_t)sum->counts[i] + more->counts[i], UINT32_MAX);
}

uint64_t histogram_percentile_ns(const struct histogram *histogram, unsigned percent,
                                 uint64_t longest_ns)
{
    uint64_t rank = (histogram_count(histogram) * percent + 99) / 100;
    uint64_t seen = 0;

    for (unsigned i = 0; rank && i < HISTOGRAM_BUCKETS; i++) {
        seen += histogram->counts[i];
        if (seen >= rank)
            return min_u64(histogram_middle_ns(i), longest_ns);
    }
    return 0;
}
