/* Loads offcpu's tracer, keeps up with it, and turns what it has added up into a profile. */
#pragma once

#include "offcpu/feed.h"
#include "offcpu/profile.h"
#include "trace/targets.h"

struct profiler;

/* Attaches the tracer. `options` has no defaults left in it. `root` may be NULL. */
struct profiler *profiler_start(const struct profile_options *options,
                                const struct trace_options *tracer, struct targets *targets,
                                const char *root, struct error *error);
void profiler_close(struct profiler *profiler);

/* Takes the stacks of the threads that are asleep already. The window opens as it returns. */
void profiler_open_window(struct profiler *profiler);
/* Works for `ns` at most, and less if a signal arrives or every chosen process has ended. */
int profiler_run(struct profiler *profiler, uint64_t ns, struct error *error);

/* Closes the window. It fails if part of the profile may be missing. Call profile_free() either
 * way. */
int profiler_finish(struct profiler *profiler, struct profile *profile, struct error *error);
