/* What a scan found on one CPU. */
#pragma once

#include "bpf/blame.h"

#include <stdbool.h>
#include <stddef.h>

struct rq_scan {
    bool has_runner; /* else the CPU could not be read at all */
    bool is_whole;   /* every queued task was found, and nothing was logged meanwhile */
    bool was_read;   /* by some scan */
    bool has_queue;
    uint64_t softirq_ns, stolen_ns; /* running totals from /proc/stat */
    struct scanned_rq cpu;
    struct scanned_task runner;
    struct scanned_task *queued;
    size_t queued_count, queued_capacity;
};
