/* Finds the path and the workload of each cgroup that a live capture meets. */
#pragma once

#include "why/event.h"
#include "workloads/names.h"

struct cgroup_finder;

/* The arguments must outlive it. The listener gets EVENT_CGROUP. */
struct cgroup_finder *cgroup_finder_open(struct names *names, why_listener *listener,
                                         void *context);
void cgroup_finder_close(struct cgroup_finder *finder);

/* Emits each cgroup that this record is the first to mention. */
void cgroup_finder_take(struct cgroup_finder *finder, const union why_record *record);
/* Call once a second: emits names that arrived late, and forgets removed cgroups. */
void cgroup_finder_refresh(struct cgroup_finder *finder);
