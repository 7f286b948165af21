/* Loads offcpu's tracer, reads its rings, and turns its maps into a profile. */
#pragma once

#include "offcpu/profile.h"
#include "trace/targets.h"

struct profiler;

/* Attaches the tracer. The caller has replaced UNWIND_DEFAULT and other defaults in `options`. */
struct profiler *profiler_start(const struct profile_options *options,
                                const struct trace_options *tracer, struct targets *targets,
                                struct error *error);
void profiler_close(struct profiler *profiler);

/* Takes the stacks of threads that are already asleep, then starts the measured window. */
void profiler_open_window(struct profiler *profiler);
/* Reads events for up to `ns`. It stops early on a signal, or if all chosen processes exit. */
int profiler_run(struct profiler *profiler, uint64_t ns, struct error *error);

/* Closes the window. Fails if the profile may be incomplete. Call profile_free() either way. */
int profiler_finish(struct profiler *profiler, struct profile *profile, struct error *error);
