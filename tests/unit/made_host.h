/* An invented Kubernetes node, second by second, as noisy as a real one. */
#pragma once

#include "recording/recorder.h"

/* The first workloads have fixed roles. */
enum {
    MADE_CHECKOUT, /* the victim of a burst */
    MADE_REINDEX,  /* its culprit */
    MADE_LIMITED,  /* throttled by its pod during a burst */
    MADE_FIRST_PLAIN,
};

struct made_host {
    const char *name;
    int64_t start_s;    /* since the Unix epoch */
    unsigned workloads; /* all of them run in every second */
    unsigned victims;   /* the last so many are contended throughout */
    unsigned burst_at, burst_seconds;
    bool odd_names; /* the victim and the culprit have names that try to be markup and formulae */

    const struct identity **identities; /* filled as they are needed */
};

/* The same for the same host and second. The caller frees it. */
struct interval *made_host_second(struct made_host *host, unsigned second);
/* The seconds in [from, to), added up. The caller frees the result. */
struct interval *made_host_sum(struct made_host *host, unsigned from, unsigned to);
/* Adds that second, and the burst's incident if it opens or ends then. -1 if a write failed. */
int made_host_record(struct made_host *host, unsigned second, struct recorder *recorder,
                     struct error *error);
void made_host_free(struct made_host *host);
