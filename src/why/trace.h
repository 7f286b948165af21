/* --trace FILE: each episode as a slice on its thread's track, with its phases inside it. */
#pragma once

#include "base/error.h"
#include "why/cgroup_names.h"

struct why_trace;

/*
 * The path must outlive the result. If it is live, a thread writes, and episodes that come while
 * that is far behind are left out, marked, and reported.
 */
struct why_trace *why_trace_open(const char *path, bool is_live, struct error *error);
void why_trace_start(struct why_trace *trace, const struct why_start *start);
void why_trace_add(struct why_trace *trace, const struct cgroup_names *names,
                   const struct episode *episode);
/* Fails if a write did, or an episode was left out. NULL is allowed. */
int why_trace_close(struct why_trace *trace, struct error *error);
