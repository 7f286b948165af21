/* What a survey found on one CPU. */
#pragma once

#include "bpf/blame.h"

#include <stdbool.h>
#include <stddef.h>

struct survey_result {
    bool has_runner; /* else the CPU could not be read at all */
    bool is_whole;   /* every queued task was found, and nothing was logged meanwhile */
    bool was_read;   /* by some survey */
    bool has_queue;
    uint64_t softirq_ns, stolen_ns; /* running totals from /proc/stat */
    struct surveyed_cpu cpu;
    struct surveyed_task runner;
    struct surveyed_task *queued;
    size_t queued_count, queued_capacity;
};
