/* Consecutive seconds in which one workload waited behind others far more than it usually does. */
#pragma once

#include "output/json.h"
#include "workloads/identity.h"

#include <stdbool.h>
#include <stdio.h>

struct incident_culprit {
    const struct identity *identity;
    bool realtime;
    uint64_t ns;
    uint64_t handoff_ns; /* a part of ns */
};

/* The victim's key and the start tell one incident from another. */
struct incident {
    char host[65];
    const struct identity *victim;
    int64_t start_wall_ns;
    int64_t end_wall_ns; /* so far, if it is ongoing */
    bool ongoing;

    uint64_t run_ns;
    uint64_t internal_ns;
    uint64_t external_ns;
    uint64_t throttled_ns;
    uint64_t handoff_ns; /* a part of external_ns */
    bool lacks_handoffs; /* it was recorded by a release that did not tell them apart */

    /* Ratios: the earlier seconds' p99, the one that opens an incident, and the worst second's. */
    double baseline;
    double threshold;
    double peak_ratio;

    /* The most harmful first. The rest of external_ns is shown as other_culprits_ns. */
    struct incident_culprit *culprits;
    size_t culprit_count;
};

/* Copies the draft with its culprits, and holds the identities. */
struct incident *incident_copy(const struct incident *draft);
/* Frees the incident and its culprits, and releases the identities. */
void incident_free(struct incident *incident);

/* These two leave hand-offs out. */
static inline uint64_t incident_harm_ns(const struct incident *incident)
{
    return incident->external_ns - incident->handoff_ns;
}

static inline uint64_t incident_culprit_harm_ns(const struct incident_culprit *culprit)
{
    return culprit->ns - culprit->handoff_ns;
}

/* Its harm as a share of the demand. */
double incident_ratio(const struct incident *incident);
uint64_t incident_duration_ns(const struct incident *incident);
/* Stays the same from the incident's start to its end, and when read from a recording. */
uint64_t incident_id(const struct incident *incident);

/* Everything but "schema_version" and "type", into an object that is already open. */
void incident_write_members(struct json *json, const struct incident *incident);
/* Each writes one line, with its newline. */
void incident_print_json(FILE *out, const struct incident *incident);
void incident_print_text(FILE *out, const struct incident *incident);
