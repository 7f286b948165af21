/* The metrics in Prometheus's text format. No system calls. */
#pragma once

#include "monitor/metrics.h"
#include "monitor/sink.h"

#include <stdatomic.h>

enum output {
    OUTPUT_RECORDING,
    OUTPUT_STDOUT,
    OUTPUT_JOURNAL,
    OUTPUT_WEBHOOK,
    OUTPUT_ALERTMANAGER,
    OUTPUT_TEXTFILE, /* last, as opening it replaces a file, which cannot be undone */
    OUTPUT_COUNT,
};

/* The metrics about `schedblame record` itself. */
struct monitor_health {
    int64_t start_wall_ns;
    uint64_t cpu_ns;
    uint64_t dropped_intervals;
    uint64_t recording_bytes;
    bool reload_failed;
    struct {
        const char *name;
        struct sink_counts counts;
    } outputs[OUTPUT_COUNT];
};

/* The finished text. It is reference-counted, and any thread may hold a reference. */
struct exposition {
    char *bytes;
    size_t size;
    atomic_uint references;
};

struct exposition *exposition_new(const struct metrics *metrics,
                                  const struct monitor_health *health);
struct exposition *exposition_hold(struct exposition *exposition);
/* NULL is allowed. */
void exposition_release(struct exposition *exposition);
