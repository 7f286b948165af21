/*
 * The one rule from a task to the workload that answers for it. The first of these that applies:
 *
 *  1. Its CPU cgroup, unless unrelated services share that: the root, a systemd slice, or a cgroup
 *     of no known layout that has containers below it.
 *  2. A kernel thread goes by its name, the same on every CPU: "kworker", "ksoftirqd".
 *  3. Its systemd unit or container, which then has no CPU cgroup of its own.
 *  4. The name of its process.
 */
#pragma once

#include "workloads/cgroups.h"

/* What a cgroup's path says, worked out once. All zeroes stands for the root, or for no cgroup. */
struct cgroup_role {
    const char *path;    /* borrowed */
    bool is_workload;    /* it is one, or lies in one */
    size_t outer_length; /* of the path up to its outermost unit or container; 0 if it has none */
};

/* `path` may be NULL. */
struct cgroup_role cgroup_role_of(const char *path);

struct task_place {
    struct cgroup_role cpu, unit; /* its cgroups in the two hierarchies of struct cgroup_layout */
    const char *process;
    bool is_kernel_thread;
};

/* In the order of the rule. */
enum task_owner {
    OWNER_CPU_GROUP,
    OWNER_KERNEL_THREAD,
    OWNER_UNIT,
    OWNER_PROCESS,
};

enum task_owner resolve_owner(const struct task_place *task);
enum party_kind owner_kind(enum task_owner owner);

/* These return new identities, named by their path alone; names_describe() adds the rest. */
const struct identity *resolve_task(const struct task_place *task);
/* The workload that `path` lies in. */
const struct identity *resolve_cgroup(enum party_kind kind, const char *path);
/* Reads layout->proc, and leaves the thread's cgroups in `cgroups`. NULL on failure. */
const struct identity *resolve_thread(const struct cgroup_layout *layout, int tid,
                                      struct task_cgroups *cgroups, struct error *error);

/* The key that resolve_cgroup() gives the workload at exactly this path. */
uint64_t cgroup_key(enum party_kind kind, const char *path);
