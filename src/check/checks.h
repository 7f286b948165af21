/* The parts of `schedblame check`. Each adds its lines, whatever happens. */
#pragma once

#include "blame/collector.h"
#include "check/checklist.h"

/* From privilege to attached hooks, by doing what a real run does. The last to load confines. */
void check_tracing(struct checklist *list, const struct trace_options *options, bool is_last);

/* The cgroup layout, and where names come from. It needs no privilege. */
void check_workloads(struct checklist *list, const struct trace_options *options);

/* Plants loads, and holds the answer against the kernel's own counters. */
void check_self_test(struct checklist *list, const struct trace_options *options);
