#include "offcpu/durations.h"

#include "base/units.h"

uint64_t bucket_start_ns(unsigned bucket)
{
    return bucket ? UINT64_C(1) << (bucket + DURATION_SHIFT) : 0;
}

static void widen(struct durations *durations, uint64_t shortest_ns, uint64_t longest_ns)
{
    if (shortest_ns && (!durations->shortest_ns || shortest_ns < durations->shortest_ns))
        durations->shortest_ns = shortest_ns;
    durations->longest_ns = max_u64(durations->longest_ns, longest_ns);
}

void durations_count(struct durations *durations, uint64_t ns, uint64_t weight)
{
    unsigned bucket = 63 - (unsigned)__builtin_clzll(ns >> DURATION_SHIFT | 1);

    durations->total_ns += ns * weight;
    durations->counts[min_u64(bucket, DURATION_BUCKETS - 1)] += weight;
    widen(durations, ns, ns);
}

/* `factor` is infinite or NaN if its divisor was 0. The result is then 0. */
static uint64_t scaled(uint64_t value, double factor)
{
    double doubled = (double)value * factor * 2 + 1;

    if (factor == 1)
        return value;
    return doubled < 0x1p64 ? (uint64_t)doubled / 2 : 0;
}

void durations_add(struct durations *sum, const struct durations *more, double time_factor,
                   double count_factor)
{
    sum->total_ns += scaled(more->total_ns, time_factor);
    for (unsigned i = 0; i < DURATION_BUCKETS; i++) {
        if (more->counts[i])
            sum->counts[i] += max_u64(1, scaled(more->counts[i], count_factor));
    }
    widen(sum, more->shortest_ns, more->longest_ns);
}

uint64_t durations_waits(const struct durations *durations)
{
    uint64_t waits = 0;

    for (unsigned i = 0; i < DURATION_BUCKETS; i++)
        waits += durations->counts[i];
    return waits;
}

/* The point that lies `part` of `whole` along the bucket. */
static uint64_t within(const struct durations *durations, unsigned bucket, uint64_t part,
                       uint64_t whole)
{
    uint64_t end_ns = bucket + 1 < DURATION_BUCKETS ? bucket_start_ns(bucket + 1) : UINT64_MAX;
    uint64_t high_ns = min_u64(end_ns, durations->longest_ns);
    uint64_t low_ns = min_u64(high_ns, max_u64(bucket_start_ns(bucket), durations->shortest_ns));

    return low_ns + scale_u64(high_ns - low_ns, part, whole);
}

uint64_t durations_mode_ns(const struct durations *durations)
{
    unsigned fullest = 0;

    for (unsigned i = 1; i < DURATION_BUCKETS; i++) {
        if (durations->counts[i] >= durations->counts[fullest])
            fullest = i;
    }
    return within(durations, fullest, 1, 2);
}

uint64_t durations_percentile_ns(const struct durations *durations, unsigned percent)
{
    uint64_t waits = durations_waits(durations), rank = (waits * percent + 99) / 100;

    if (rank == waits)
        return durations->longest_ns;
    for (unsigned i = 0; i < DURATION_BUCKETS; i++) {
        if (rank <= durations->counts[i])
            return within(durations, i, 2 * rank - 1, 2 * durations->counts[i]);
        rank -= durations->counts[i];
    }
    return 0;
}
