/*
 * This host's intervals, for the interactive commands: from the collector, or from /proc and
 * cgroupfs where BPF is refused. It also finds the workloads that a query is about.
 */
#pragma once

#include "model/findings.h"
#include "trace/options.h"

#include <poll.h>

struct watch;

/* Keeps the query's workloads up to date. Both arguments must outlive the watch. */
struct watch *watch_open(const struct trace_options *options, struct query *query,
                         struct error *error);
void watch_close(struct watch *watch);

/* Why culprits are unknown, or NULL while the tracer runs. */
const struct error *watch_refusal(const struct watch *watch);

/* As collector_wait(), but for any length of time. Fails if the query matches nobody. */
int watch_wait(struct watch *watch, uint64_t deadline_ns, struct pollfd *watched,
               size_t watched_count, struct error *error);

/* Everything since the last call. The caller frees it. */
struct interval *watch_take(struct watch *watch, struct error *error);
