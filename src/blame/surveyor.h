/* Drives the tracer's survey of the runqueues (bpf/blame_survey.h). For one thread only. */
#pragma once

#include "base/index.h"
#include "blame/log_reader.h"

struct surveyor {
    struct map *map;
    const struct survey_state *mapped; /* NULL where the kernel cannot map it */
    struct survey_state state;
    struct index met; /* the tasks of the queue in hand, by address */
};

/* The tracer must be attached. Finds the runqueue of each online CPU. */
int surveyor_open(struct surveyor *surveyor, const struct object *object, struct error *error);
void surveyor_close(struct surveyor *surveyor);

/*
 * Reads every CPU's runner and cursor at nearly one moment, and returns that moment on the
 * runqueues' clock. No other clock comes into it, so a slew or a step changes nothing.
 */
uint64_t surveyor_read_runners(struct surveyor *surveyor, struct survey_result *results,
                               uint32_t cpu_count, int64_t *wall_ns);
/* Adds who was queued at that moment and still is. Reuses the result's array. */
void surveyor_read_queue(struct surveyor *surveyor, const struct log_reader *log, uint32_t cpu,
                         struct survey_result *result);

/*
 * Adds to each CPU's result the tasks that throttling has taken out of its queue. It looks at every
 * thread, so it is for the start alone: later the hooks see them go.
 */
void surveyor_find_parked(struct surveyor *surveyor, struct survey_result *results,
                          uint32_t cpu_count);

/* Tells their CPUs of the threads that the hook of a cgroup move had no room to look at. */
void surveyor_finish_move(struct surveyor *surveyor, const struct thread_walk *rest);
