/* What is normal for one workload, and whether its latest interval departs from that. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BASELINE_SAMPLES 600

struct anomaly_rule {
    double factor;              /* the threshold is this many times the baseline... */
    double min_ratio;           /* ...but never less than this */
    uint64_t min_wait_ns_per_s; /* less waiting than this is never an anomaly */
    unsigned warm_up;           /* samples needed before any is judged */
    uint64_t long_wait_ns;      /* one such wait is an incident, whatever is usual */
};

extern const struct anomaly_rule default_anomaly_rule;

/* The last BASELINE_SAMPLES ratios. All zeroes is an empty one. */
struct baseline {
    uint16_t *samples;
    size_t capacity;
    unsigned count;
    unsigned next;
    unsigned anomalous_count;
};

struct anomaly_score {
    bool anomalous;
    /* These are set only if it is anomalous. */
    double baseline;
    double threshold;
    double evidence; /* per second; a streak whose evidence sums to 1 is an incident */
};

/*
 * The contention ratio, lowered for a workload that wanted little CPU: it passes the rule's
 * min_ratio only if the wait also passes min_wait_ns_per_s. Without that, the wild ratios of nearly
 * idle seconds would raise the baseline until no burst could pass it.
 */
double anomaly_ratio(const struct anomaly_rule *rule, uint64_t external_ns, uint64_t demand_ns,
                     uint64_t duration_ns);

/* On this scale a hog that halves a workload's speed adds the same, however contended that was. */
double slowdown(double ratio);

bool baseline_is_warm(const struct baseline *baseline, const struct anomaly_rule *rule);
struct anomaly_score baseline_score(const struct baseline *baseline,
                                    const struct anomaly_rule *rule, double ratio);
void baseline_add(struct baseline *baseline, double ratio, bool anomalous);

/* Clears the anomalous mark of the newest `count` samples, which led to no incident. */
void baseline_unmark(struct baseline *baseline, unsigned count);

void baseline_free(struct baseline *baseline);
