#include "monitor/baseline.h"

#include "base/memory.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>

/* A sample is a ratio in 15 bits, and a bit that marks it as anomalous. */
#define SAMPLE_ONE 0x7fff
#define SAMPLE_ANOMALOUS 0x8000
/* The p99 is by nearest rank, so it is among this many of the largest. */
#define P99_CANDIDATES (BASELINE_SAMPLES / 100 + 1)

/*
 * Anomalous samples are left out of the baseline, or one burst would hide the next for ten minutes.
 * Past this many they are no longer bursts but the workload's new normal, and all of them count.
 */
#define MOST_LEFT_OUT (BASELINE_SAMPLES / 4)

/*
 * A workload's spread is the distance from its mean to its p99. An incident takes this many spreads
 * above the mean, summed over its seconds: one second far out, or three at the threshold.
 */
#define SPREADS_NEEDED 3
/* With this floor, a steady workload that wants one CPU must wait about 0.2 s for an incident. */
#define LEAST_SPREAD 0.07

struct baseline_stats {
    double mean;
    double p99;
};

const struct anomaly_rule default_anomaly_rule = {
    .factor = 1.3,
    .min_ratio = 0.05,
    .min_wait_ns_per_s = 10 * NS_PER_MS,
    .warm_up = 60,
    .long_wait_ns = 90 * NS_PER_MS,
};

double anomaly_ratio(const struct anomaly_rule *rule, uint64_t external_ns, uint64_t demand_ns,
                     uint64_t duration_ns)
{
    double demand = (double)demand_ns;
    double least_wait = (double)scale_u64(rule->min_wait_ns_per_s, duration_ns, NS_PER_S);

    if (rule->min_ratio <= 0 && (double)external_ns < least_wait)
        return 0;
    if (rule->min_ratio > 0 && demand < least_wait / rule->min_ratio)
        demand = least_wait / rule->min_ratio;
    return demand > 0 ? (double)external_ns / demand : 0;
}

static bool is_counted(const struct baseline *baseline, uint16_t sample)
{
    return !(sample & SAMPLE_ANOMALOUS) || baseline->anomalous_count > MOST_LEFT_OUT;
}

bool baseline_is_warm(const struct baseline *baseline, const struct anomaly_rule *rule)
{
    unsigned left_out = is_counted(baseline, SAMPLE_ANOMALOUS) ? 0 : baseline->anomalous_count;

    return baseline->count - left_out >= rule->warm_up || baseline->count == BASELINE_SAMPLES;
}

/* A shortcut: true if enough samples reach `ratio` that the p99 must too. It often stops early. */
static bool is_within_p99(const struct baseline *baseline, double ratio)
{
    unsigned as_high = 0;

    for (unsigned i = 0; i < baseline->count && as_high < P99_CANDIDATES; i++)
        as_high += is_counted(baseline, baseline->samples[i]) &&
                   (baseline->samples[i] & SAMPLE_ONE) >= ratio * SAMPLE_ONE;
    return as_high == P99_CANDIDATES;
}

static struct baseline_stats compute_stats(const struct baseline *baseline)
{
    unsigned largest[P99_CANDIDATES] = {0};
    unsigned counted = 0, sum = 0;

    for (unsigned i = 0; i < baseline->count; i++) {
        if (!is_counted(baseline, baseline->samples[i]))
            continue;
        counted++;
        unsigned value = baseline->samples[i] & SAMPLE_ONE;
        sum += value;
        if (value <= largest[P99_CANDIDATES - 1])
            continue;
        unsigned at = P99_CANDIDATES - 1;
        for (; at > 0 && largest[at - 1] < value; at--)
            largest[at] = largest[at - 1];
        largest[at] = value;
    }
    unsigned p99 = largest[counted / 100];
    return (struct baseline_stats){counted ? (double)sum / counted / SAMPLE_ONE : 0,
                                   (double)p99 / SAMPLE_ONE};
}

double slowdown(double ratio)
{
    return -log(1 - fmin(ratio, 0.99));
}

struct anomaly_score baseline_score(const struct baseline *baseline,
                                    const struct anomaly_rule *rule, double ratio)
{
    if (!baseline_is_warm(baseline, rule) || ratio <= rule->min_ratio ||
        is_within_p99(baseline, ratio))
        return (struct anomaly_score){0};

    struct baseline_stats stats = compute_stats(baseline);
    /* A ratio cannot pass 1, so near 1 the factor divides the share not lost instead. */
    double scaled = fmin(rule->factor * stats.p99, 1 - (1 - stats.p99) / rule->factor);
    double threshold = fmax(scaled, rule->min_ratio);
    double mean = slowdown(stats.mean);
    double spread = fmax(slowdown(stats.p99) - mean, LEAST_SPREAD);

    return (struct anomaly_score){.anomalous = ratio > threshold,
                                  .baseline = stats.p99,
                                  .threshold = threshold,
                                  .evidence = (slowdown(ratio) - mean) / (SPREADS_NEEDED * spread)};
}

void baseline_add(struct baseline *baseline, double ratio, bool anomalous)
{
    if (baseline->count < BASELINE_SAMPLES)
        baseline->samples = reserve(baseline->samples, &baseline->capacity, ++baseline->count,
                                    sizeof(*baseline->samples));
    else if (baseline->samples[baseline->next] & SAMPLE_ANOMALOUS)
        baseline->anomalous_count--;

    baseline->samples[baseline->next] = (uint16_t)(fmin(ratio, 1) * SAMPLE_ONE);
    if (anomalous) {
        baseline->samples[baseline->next] |= SAMPLE_ANOMALOUS;
        baseline->anomalous_count++;
    }
    baseline->next = (baseline->next + 1) % BASELINE_SAMPLES;
}

void baseline_unmark(struct baseline *baseline, unsigned count)
{
    for (unsigned age = 1; age <= count && age <= baseline->count; age++) {
        uint16_t *sample =
            &baseline->samples[(baseline->next + BASELINE_SAMPLES - age) % BASELINE_SAMPLES];
        if (*sample & SAMPLE_ANOMALOUS)
            baseline->anomalous_count--;
        *sample &= SAMPLE_ONE;
    }
}

void baseline_free(struct baseline *baseline)
{
    free(baseline->samples);
    *baseline = (struct baseline){0};
}
