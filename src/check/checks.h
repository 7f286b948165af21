/* The parts of `schedblame check`. Each adds its lines, whatever happens. */
#pragma once

#include "blame/collector.h"
#include "check/checklist.h"

/*
 * Checks everything from privilege to attached hooks, by doing what a real run does. `is_last` says
 * that nothing is loaded later, so the grants for loading can be dropped.
 */
void check_tracing(struct checklist *list, const struct trace_options *options, bool is_last);

/* The cgroup layout, and where names come from. It needs no privilege. */
void check_workloads(struct checklist *list, const struct trace_options *options);

/* Runs known loads, and compares the answer with the kernel's own counters. */
void check_self_test(struct checklist *list, const struct trace_options *options);
