/* Consecutive seconds in which one workload lost much of its CPU time, all in one way. */
#pragma once

#include "model/verdict.h"
#include "output/json.h"

#include <stdbool.h>
#include <stdio.h>

#define CAPTURE_NAME_SIZE 48

/* These two are stored in recordings: only add at the end. */
enum harm_kind {
    HARM_OTHERS, /* it waited behind them */
    HARM_LIMIT,
    HARM_ITSELF,
    HARM_HOST, /* interrupts or a hypervisor took the CPU while it ran */
    HARM_KINDS,
};

enum incident_rule {
    BY_BASELINE,
    BY_SHARE,
    BY_LONG_WAIT,
    INCIDENT_RULES,
};

struct incident_culprit {
    const struct identity *identity;
    bool realtime;
    uint64_t ns;
    uint64_t handoff_ns; /* a part of ns */
};

/* The victim, the kind and the start tell one incident from another. */
struct incident {
    char host[65];
    const struct identity *victim;
    int64_t start_wall_ns;
    int64_t end_wall_ns; /* so far, if it is ongoing */
    bool ongoing;
    bool cut_short; /* it ended only because the recorder did */
    enum harm_kind kind;
    enum incident_rule rule; /* that opened it */
    bool is_usual;           /* the workload was not seen to fare much better before */

    uint64_t run_ns;
    uint64_t internal_ns;
    uint64_t external_ns;
    uint64_t throttled_ns;
    uint64_t handoff_ns; /* a part of external_ns */
    bool lacks_handoffs; /* it was recorded by a release that did not tell them apart */

    uint64_t longest_wait_ns;        /* 0 if it was not recorded */
    int64_t worst_wall_ns;           /* when its worst second began; 0 likewise */
    char capture[CAPTURE_NAME_SIZE]; /* of that second or one nearly as bad, or "" */

    /* Unless it is of HARM_OTHERS. */
    uint64_t lost_ns;
    const struct identity *held_by; /* the limit's owner, interrupts or the hypervisor; or NULL */
    double limit_cpus;              /* the tightest; 0 if not known */

    /* Shares of the demand. The first two are of BY_BASELINE: the usual p99, and what it passed. */
    double baseline;
    double threshold;
    double peak_ratio;
    double lasts_above; /* a second that loses more keeps it open */

    /* Only of HARM_OTHERS, the most harmful first. other_culprits_ns is the rest of external_ns. */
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
    return incident->kind ? incident->lost_ns : incident->external_ns - incident->handoff_ns;
}

static inline uint64_t incident_culprit_harm_ns(const struct incident_culprit *culprit)
{
    return culprit->ns - culprit->handoff_ns;
}

uint64_t incident_demand_ns(const struct incident *incident);
/* Never VERDICT_HEALTHY. */
enum verdict_kind incident_cause(const struct incident *incident);
/* As in JSON; NULL if it is not known. */
const char *incident_cause_name(const struct incident *incident);
/* Words to follow "lost to": its top culprit, "its limit of 2 CPUs"... The caller frees them. */
char *incident_cause_words(const struct incident *incident);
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
