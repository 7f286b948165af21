/* A detector, the seconds that it is fed, and what it said. */
#pragma once

#include "check.h"
#include "made_seconds.h"

#include "monitor/detector.h"

struct bench {
    struct detector *detector;
    struct anomaly_rule rule;
    struct selector selector;
    unsigned second, opened, resumed, ended;
    struct incident *latest;
};

static inline void keep(void *context, enum incident_event event, struct incident *incident,
                        struct incident_severity *severity)
{
    struct bench *bench = context;

    (void)severity;
    bench->resumed += event == INCIDENT_RESUMED;
    bench->opened += event == INCIDENT_OPENED;
    bench->ended += event == INCIDENT_ENDED;
    incident_free(bench->latest);
    bench->latest = incident_copy(incident);
}

static inline void add(struct bench *bench, struct interval *interval)
{
    detector_add(bench->detector, interval, &bench->rule, &bench->selector);
    interval_free(interval);
}

static inline void wait_for(struct bench *bench, unsigned seconds, unsigned waited_ms)
{
    while (seconds--)
        add(bench, second_of_contention(++bench->second, waited_ms));
}

static inline void begin(struct bench *bench, unsigned seconds, unsigned usual_ms)
{
    *bench = (struct bench){.detector = detector_new(keep, bench), .rule = default_anomaly_rule};
    wait_for(bench, seconds, usual_ms);
}

static inline void end(struct bench *bench)
{
    detector_free(bench->detector, false);
    CHECK_EQUAL(bench->ended, bench->opened + bench->resumed);
    incident_free(bench->latest);
    selector_free(&bench->selector);
}
