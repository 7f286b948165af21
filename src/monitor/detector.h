/* Turns each workload's anomalous seconds into incidents. No system calls, and no clock. */
#pragma once

#include "model/interval.h"
#include "model/select.h"
#include "monitor/baseline.h"
#include "recording/incident.h"

/* Past this many baselines, those of workloads that have gone quiet are dropped early. */
#define DETECTOR_BASELINES 4096

enum incident_event {
    INCIDENT_OPENED,
    INCIDENT_GREW,
    INCIDENT_ENDED,
};

/* The incident is valid only during the call. */
typedef void incident_listener(void *context, enum incident_event event,
                               const struct incident *incident);

struct detector;

struct detector *detector_new(incident_listener *listener, void *context);
/* Ends the incidents that are open. */
void detector_free(struct detector *detector);

/* Judges the selected workloads. The rule and the selector may differ between calls. */
void detector_add(struct detector *detector, const struct interval *interval,
                  const struct anomaly_rule *rule, const struct selector *selector);

size_t detector_baseline_count(const struct detector *detector);
