/* Each party's recent CPU use, to tell whether the victim or the culprit changed its behaviour. */
#pragma once

#include "base/index.h"
#include "model/interval.h"

/* All zeroes is an empty one. It forgets light users, so churn cannot make it grow. */
struct cpu_usage {
    struct index usual_ns_per_s; /* by the party's key */
    uint64_t elapsed_ns;
};

/* Whether the party ran so many times as much in this interval as in those added before. */
bool usage_surged(const struct cpu_usage *usage, const struct interval *interval, uint32_t party,
                  double factor);
void usage_add(struct cpu_usage *usage, const struct interval *interval);
void usage_free(struct cpu_usage *usage);
