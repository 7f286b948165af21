/* Everything that Prometheus is told about workloads, added up. No system calls, and no clock. */
#pragma once

#include "model/interval.h"
#include "model/select.h"
#include "monitor/labels.h"
#include "monitor/series.h"
#include "recording/incident.h"

/* The counters of a pair's series. */
enum pair_value {
    PAIR_BLAME,
    PAIR_HANDOFF,
    PAIR_VALUES,
};

#define WAIT_BUCKETS 7

/* From 1 ms to 1 s, and then without end. Each is a bound of a `struct histogram`'s bucket too. */
static inline uint64_t wait_bucket_end_ns(unsigned bucket)
{
    return bucket + 1 < WAIT_BUCKETS ? UINT64_C(1) << (20 + 2 * bucket) : UINT64_MAX;
}

/* The counters of a workload's series. */
enum term {
    TERM_RUN,
    TERM_INTERNAL,
    TERM_EXTERNAL,
    TERM_THROTTLED,
    TERM_IDLE_WAKE,
    TERM_HANDOFF,
    TERM_UNPAIRED, /* and the next: the parts of each pair_value that have no pair series */
    TERM_WAITS_NS = TERM_UNPAIRED + PAIR_VALUES,
    TERM_WAITS, /* and the next: how many waits were in each bucket */
    TERM_COUNT = TERM_WAITS + WAIT_BUCKETS,
};

/* The values of an incident's series. */
enum incident_value {
    INCIDENT_ONGOING,
    INCIDENT_START_NS,
    INCIDENT_DEMAND_NS,
    INCIDENT_LOST_NS,
    INCIDENT_CULPRIT_NS,
    INCIDENT_END_NS,
    INCIDENT_LONGEST_NS,
};

struct metrics_limits {
    unsigned workloads;
    unsigned pairs;
    uint64_t expiry_ns;
};

extern const struct metrics_limits default_metrics_limits;

struct host_totals {
    uint64_t measured_ns;
    uint64_t blind_ns;
    uint64_t busy_ns;
    uint64_t interrupted_ns;
    uint64_t stolen_ns;
    uint64_t losses[LOSS_COUNT];
    uint64_t incidents;

    /* As of the latest interval. */
    int64_t end_wall_ns;
    double sample;
    unsigned knowledge;
    uint32_t cpu_count;
    uint32_t unmeasured_workloads;
};

/* All zeroes is an empty one. */
struct metrics {
    struct label_cache labels;
    struct series_table workloads;
    struct series_table pairs;
    /* Each victim's latest, for some minutes after its end: by cause, and by top culprit. */
    struct series_table incidents, contentions;
    struct series other; /* the workloads that have no series */
    struct host_totals host;
};

/* Every nanosecond of the chosen workloads' rows goes to exactly one series of each metric. */
void metrics_add(struct metrics *metrics, const struct interval *interval,
                 const struct metrics_limits *limits, const struct selector *selector);
/* Call whenever the incident changes, after metrics_add() of the interval that changed it. */
void metrics_show_incident(struct metrics *metrics, const struct incident *incident, bool is_new);
void metrics_free(struct metrics *metrics);

#define OTHER_VICTIM "name=\"other\",kind=\"other\",namespace=\"\",pod=\"\",container=\"\""
#define OTHER_CULPRIT "culprit=\"other\",culprit_kind=\"other\""
