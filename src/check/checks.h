/* The parts of `schedblame check`. Each adds its lines, whatever happens. */
#pragma once

#include "blame/collector.h"
#include "check/checklist.h"

/* Does what a real start does. With `is_last`, nothing loads later, so GRANT_LOAD is dropped. */
void check_tracing(struct checklist *list, const struct trace_options *options, bool is_last);

/* The cgroup layout, and where names come from. It needs no privilege. */
void check_workloads(struct checklist *list, const struct trace_options *options);

/* Runs known loads, and compares the answer with the kernel's own counters. */
void check_self_test(struct checklist *list, const struct trace_options *options);
