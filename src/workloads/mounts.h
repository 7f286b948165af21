/* What /proc's mountinfo and cgroup files say about hierarchies. Pure. */
#pragma once

#include <stdbool.h>

struct cgroup_mount {
    const char *point;
    bool is_v2;
    bool has_cpu, has_freezer, is_systemd; /* on v1 */
};

/* Reads a line of mountinfo, in place. False unless it is a cgroup filesystem's. */
bool cgroup_mount_parse(char *line, struct cgroup_mount *mount);

/* The number of the v1 hierarchy that has a controller, in /proc/PID/cgroup; or 0. */
int v1_hierarchy_id(const char *lines, const char *controller);
