/*
 * This host's intervals, for the interactive commands: from the collector, or from /proc and
 * cgroupfs where BPF is refused. It also finds the workloads that a query is about.
 */
#pragma once

#include "blame/event.h"
#include "model/findings.h"
#include "trace/options.h"

#include <poll.h>

struct watch;

/* For a command that keeps more than the intervals. Any of these may be NULL. */
struct watch_outputs {
    struct blame_listener listener;
    /* Measuring has begun, and files can still be created. */
    int (*on_attached)(void *context, struct error *error);
    /* It gets each cut, with its timeline. */
    void (*on_cut)(void *context, const struct interval *cut);
    void *context;
    bool has_chains; /* with no filter too; a filter always has them */
};

/*
 * Keeps the query's workloads up to date. The options and the query must outlive the watch. With a
 * listener or `on_cut`, it fails where BPF is refused: /proc has no log to give them.
 */
struct watch *watch_open(const struct trace_options *options, struct query *query,
                         const struct watch_outputs *outputs, struct error *error);
void watch_close(struct watch *watch);

/* Why culprits are unknown, or NULL while the tracer runs. */
const struct error *watch_refusal(const struct watch *watch);

/* As collector_wait(), but for any length of time. Fails if the query matches nobody. */
int watch_wait(struct watch *watch, uint64_t deadline_ns, struct pollfd *watched,
               size_t watched_count, struct error *error);

/* Everything since the last call. The caller frees it. */
struct interval *watch_take(struct watch *watch, struct error *error);
