/* Loading and attaching bpf/blame.bpf.c. */
#pragma once

#include "blame/collector.h"
#include "blame/log_reader.h"
#include "workloads/cgroups.h"

#define MAX_HOOKS 18

struct blame_tracer {
    struct object *object;
    struct collector_facts facts;
    struct reducer_shape shape;
    struct log_shape log;
    const struct trace_options *options; /* while it loads */
    bool has_softirq_hooks;
    const char *hooks[MAX_HOOKS];
    uint64_t skipped_runs;
};

int blame_tracer_load(struct blame_tracer *tracer, const struct trace_options *options,
                      const struct cgroup_layout *layout, struct error *error);
/* First, so that no cgroup made after the trees are scanned goes unreported. */
int blame_tracer_watch_cgroups(struct blame_tracer *tracer, struct error *error);
int blame_tracer_watch_cpus(struct blame_tracer *tracer, struct error *error);

/* These two fail when the kernel is short of memory, and can be tried again. */
bool blame_tracer_configure(struct blame_tracer *tracer, const struct blame_settings *settings);
/* Has every thread described again when it next runs. */
bool blame_tracer_start_epoch(struct blame_tracer *tracer);
/* How many hook runs the kernel has skipped since the last call. */
uint64_t blame_tracer_take_skipped(struct blame_tracer *tracer);
