/* Which rules one second of a workload breaks, by what is usual for it. See docs/record.md. Pure.
 */
#pragma once

#include "monitor/baseline.h"
#include "monitor/usage.h"
#include "recording/incident.h"

#define KNOWN_NEIGHBORS 8

/* Shares are of its demand, and means are over some minutes. All zeroes knows nothing. */
struct usual_losses {
    struct baseline to_others, to_strangers;
    float shares[HARM_KINDS], strangers_share;
    struct known_neighbor {
        uint32_t key;
        float share;
    } neighbors[KNOWN_NEIGHBORS];
    struct past_incidents {
        float count;       /* over some hours */
        float severity_ns; /* of their seconds */
        unsigned seconds;
    } incidents[HARM_KINDS];
    unsigned seconds;
    bool was_there_first; /* before the recorder, so nobody knows whether it joined a busy CPU */
};

struct judged_harm {
    uint64_t lost_ns, longest_wait_ns;
    double share; /* lowered as anomaly_ratio() does */
    /* 0 unless the rule is broken. A streak whose evidence sums to 1 is an incident. */
    double evidence[INCIDENT_RULES];
    /* As in an incident, and only if some rule is broken. */
    bool is_usual, is_worse; /* than the seconds of its past incidents */
    double baseline, threshold, lasts_above;
};

struct judged_second {
    const struct interval *interval;
    const struct row *row;
    /* By kind: what the second before lost; NULL if no wait began in it. */
    const uint64_t *earlier_ns;

    struct judged_harm harms[HARM_KINDS];
    double strangers_share;
    bool woke_up;
    bool began_earlier; /* its long wait did */
};

/* Fills in all but the first three members. */
void rules_judge(struct judged_second *second, const struct usual_losses *usual,
                 const struct anomaly_rule *rule, const struct cpu_usage *usage);

enum learning {
    LEARN_ALL,
    LEARN_AS_ANOMALY, /* it counts only if such seconds become common */
    LEARN_NO_BASELINE,
};

void usual_add(struct usual_losses *usual, const struct judged_second *second,
               enum learning learning);
/* For each harmful second of an incident. */
void usual_add_harm(struct usual_losses *usual, enum harm_kind kind, uint64_t severity_ns,
                    bool opens);
/* Leaves it knowing nothing. */
void usual_free(struct usual_losses *usual);

/* How bad a second was, from its longest wait and what it lost. */
uint64_t severity_of(uint64_t longest_wait_ns, uint64_t lost_ns);
void row_harms(const struct row *row, uint64_t lost_ns[HARM_KINDS]);
