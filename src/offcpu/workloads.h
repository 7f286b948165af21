/* Which workload each of a profile's processes is in. */
#pragma once

#include "offcpu/profile.h"
#include "workloads/names.h"

/* A process that has exited, or is in no workload's cgroup, is left without. */
void profile_find_workloads(struct profile *profile, struct names *names);
