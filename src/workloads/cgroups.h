/* Where this host keeps its cgroups. Reads only. */
#pragma once

#include "base/error.h"
#include "workloads/identity.h"

#include <limits.h>
#include <stdbool.h>

struct hierarchy {
    bool present;
    bool is_v2;
    int id;               /* the first column of /proc/PID/cgroup; 0 for v2 */
    char mount[PATH_MAX]; /* as this process can open it, --root included */
    /* Where this process's cgroup namespace starts; "" in the host's. */
    char namespace_root[PATH_MAX];
};

struct cgroup_layout {
    struct hierarchy cpu;         /* the one with the cpu controller; v2 if no v1 mount has it */
    struct hierarchy units;       /* the one that says who a process is: name=systemd, else v2 */
    struct hierarchy freezers[2]; /* v1's and v2, since a hybrid host uses both */
    char proc[PATH_MAX];          /* the host's /proc under --root if it is there, else "/proc" */
    bool is_subtree;              /* the host is a container, and its own cgroup stands for "/" */
};

/* `root` is the host's filesystem, or NULL for "/". Fails if neither hierarchy is mounted. */
int cgroup_layout_read(struct cgroup_layout *layout, const char *root, struct error *error);

/* `id` is the low 32 bits of the directory's inode number. The root is "/", with parent 0. */
typedef void cgroup_visitor(void *context, uint32_t id, uint32_t parent_id, const char *path);
/* Visits parents before their children, and skips cgroups that vanish meanwhile. */
int cgroup_walk(const struct hierarchy *hierarchy, cgroup_visitor *visit, void *context,
                struct error *error);

/* Paths from the real root of each hierarchy, even inside a cgroup namespace; "/" if absent. */
struct task_cgroups {
    char cpu[PATH_MAX];
    char units[PATH_MAX];
};

/* `tid` is a process or a thread, numbered as in layout->proc. */
int cgroups_of_task(const struct cgroup_layout *layout, int tid, struct task_cgroups *found,
                    struct error *error);

/* Reads a file of one cgroup as file_read_small() does. */
bool cgroup_read(const struct hierarchy *hierarchy, const char *path, const char *file, char *text,
                 size_t room);
/* Zeroes where the cgroup has no cpu controller. False if the cgroup is gone. */
bool cgroup_read_settings(const struct hierarchy *hierarchy, const char *path,
                          struct cpu_settings *settings);
/* As in cgroup_visitor; 0 if no cgroup has this path. */
uint32_t cgroup_id(const struct hierarchy *hierarchy, const char *path);
/* By itself or by an ancestor. Runtimes give a container the same path in each hierarchy. */
bool cgroup_is_frozen(const struct cgroup_layout *layout, const char *path);
/* How long the cgroup's own limit has held it back, summed over CPUs; 0 if that is not known. */
uint64_t cgroup_throttled_ns(const struct hierarchy *hierarchy, const char *path);

#define CGROUP_LISTING_LIMIT (1 << 17)
/* Stands for a level of namespace_root whose name is not known. No cgroup's name can hold it. */
#define UNKNOWN_COMPONENT '\n'
/* Picks one hierarchy's path out of the text of /proc/PID/cgroup. */
bool cgroup_listed_path(const char *lines, int hierarchy_id, char path[PATH_MAX]);
