/* Drives the tracer's scan of the runqueues (bpf/blame_scan.h). For one thread only. */
#pragma once

#include "base/index.h"
#include "blame/log_reader.h"

struct rq_scanner {
    struct map *map;
    const struct rq_scan_state *mapped; /* NULL where the kernel cannot map it */
    struct rq_scan_state state;
    struct index met; /* the tasks of the queue in hand, by address */
};

/* The tracer must be attached. Finds the runqueue of each online CPU. */
int rq_scanner_open(struct rq_scanner *scanner, const struct object *object, struct error *error);
void rq_scanner_close(struct rq_scanner *scanner);

/*
 * Reads every CPU's runner and cursor at nearly one moment, and returns that moment on the
 * runqueues' clock. No other clock comes into it, so a slew or a step changes nothing.
 */
uint64_t rq_scanner_read_runners(struct rq_scanner *scanner, struct rq_scan *results,
                                 uint32_t cpu_count, int64_t *wall_ns);
/* Adds who was queued at that moment and still is. Reuses the result's array. */
void rq_scanner_read_queue(struct rq_scanner *scanner, const struct log_reader *log, uint32_t cpu,
                           struct rq_scan *result);

/*
 * Adds to each CPU's result the real-time tasks, and those on a throttled_limbo_list. It looks at
 * every thread, so it is for the start alone: later the log says which to ask about.
 */
void rq_scanner_find_others(struct rq_scanner *scanner, struct rq_scan *results,
                            uint32_t cpu_count);
/* Once the reducer has the log up to the scan: adds those of its waiters that really waited then.
 */
void rq_scanner_confirm_waiters(struct rq_scanner *scanner, struct reducer *reducer, uint32_t cpu,
                                struct rq_scan *result);

/* Posts the arrivals of the threads that cgroup_attach_task's hook had no room to visit. */
void rq_scanner_finish_move(struct rq_scanner *scanner, const struct thread_walk *rest);
