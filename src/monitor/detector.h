/* Turns each workload's harmful seconds into incidents. No system calls, and no clock. */
#pragma once

#include "model/interval.h"
#include "model/select.h"
#include "monitor/baseline.h"
#include "recording/incident.h"

/* Past this many baselines, those of workloads that have gone quiet are dropped early. */
#define DETECTOR_BASELINES 4096

enum incident_event {
    INCIDENT_OPENED,
    INCIDENT_RESUMED, /* one of an earlier recorder goes on */
    INCIDENT_GREW,
    INCIDENT_AGED, /* it grew, and has lasted much longer than when that was last said */
    INCIDENT_ENDED,
    INCIDENT_LEFT_OPEN, /* for the next recorder */
};

/* How bad an incident's seconds were: the longest wait in one, plus what it lost. */
struct incident_severity {
    uint64_t latest_ns, worst_ns;
    uint64_t captured_ns, captured_wait_ns; /* the listener's, as is the incident's `capture` */
    int64_t alerted_wall_ns;                /* the listener's too */
};

/* Both are valid only during the call. `severity` is NULL unless a second has just been added. */
typedef void incident_listener(void *context, enum incident_event event, struct incident *incident,
                               struct incident_severity *severity);

struct detector;

struct detector *detector_new(incident_listener *listener, void *context);
/* Ends the incidents that are open, or leaves them so. */
void detector_free(struct detector *detector, bool leaves_open);

/*
 * Before the first interval: takes over an incident that an earlier recorder left open or cut
 * short. It goes on if `is_recent` and its victim is harmed still, and otherwise ends.
 */
void detector_resume(struct detector *detector, struct incident *incident, bool is_recent);

/* Judges the selected workloads. The rule and the selector may differ between calls. */
void detector_add(struct detector *detector, const struct interval *interval,
                  const struct anomaly_rule *rule, const struct selector *selector);

size_t detector_baseline_count(const struct detector *detector);
