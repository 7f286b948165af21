/* Drives the tracer's scan of the task list, which finds waits that began before it attached. */
#pragma once

#include "offcpu/ordered_events.h"

/* Finds struct pt_regs in a kernel stack, by searching ours for a known system call's arguments. */
int task_scan_find_registers(struct object *object, struct offcpu_control *control,
                             struct error *error);

/* What to add to our monotonic clock to get the tracer's. */
uint64_t task_scan_clock_offset_ns(struct object *object);

/* The se.sum_exec_runtime of a task in the `threads` map. */
uint64_t task_scan_ran_ns(struct object *object, uint64_t task);

/* Adds chosen threads to the map, and waiters' stacks to `stacks`. False if some may be missing. */
bool task_scan_run(struct object *object, struct ordered_events *events, struct stacks *stacks,
                   bool use_tables);
