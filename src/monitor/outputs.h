/* Every output that may block, each behind its own sink. For use by one thread. */
#pragma once

#include "monitor/detector.h"
#include "monitor/exposition.h"
#include "monitor/flight_log.h"
#include "monitor/settings.h"
#include "monitor/sink.h"

/* All zeroes has every output off. */
struct outputs {
    struct sink *sinks[OUTPUT_COUNT];
    struct sink_counts stopped_counts[OUTPUT_COUNT];
    struct recording_batch *batch;
};

/*
 * Switches from the `old` settings, which may be NULL, to `wanted`. On failure nothing changes. A
 * new textfile starts with `exposition`. `heir`, if set, gets a new directory's open incidents.
 */
int outputs_change(struct outputs *outputs, const struct record_settings *old,
                   const struct record_settings *wanted, const struct exposition *exposition,
                   struct detector *heir, struct error *error);

/* Copies the incident. The recording gets it with the next interval. */
void outputs_send_incident(struct outputs *outputs, const struct incident *incident);
/* The same, but to the recording alone. */
void outputs_record_incident(struct outputs *outputs, const struct incident *incident);
/* To Alertmanager, which the two above leave out. */
void outputs_send_alert(struct outputs *outputs, const struct incident *incident);
/* Takes the hold, which also goes with the next interval. The recording must be on. */
void outputs_send_capture(struct outputs *outputs, const char *name, struct flight_hold *hold);
/* Takes ownership of the interval, which may be NULL to send only incidents. */
void outputs_send_interval(struct outputs *outputs, struct interval *interval,
                           const struct recording_budget *budget);
/* Takes over the caller's reference. The textfile output must be on. */
void outputs_send_exposition(struct outputs *outputs, struct exposition *exposition);

void outputs_count(const struct outputs *outputs, struct monitor_health *health);

/* Gives the output a moment to deliver what is queued. False if it could not finish. */
bool outputs_stop(struct outputs *outputs, enum output output);
