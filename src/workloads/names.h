/*
 * Reads names from runtimes' files, and CPU settings from cgroupfs, on threads of its own. Only
 * names_settle() ever waits, and what the caller does not ask for any more is forgotten.
 */
#pragma once

#include "workloads/cgroups.h"

struct names;

/* In the order of the words of --names. */
enum name_mode {
    NAMES_AUTO,
    NAMES_PATHS, /* no runtime's files are read */
    NAMES_HOMES, /* rootless runtimes' stores too, in users' home directories */
};

struct names *names_open(const struct cgroup_layout *layout, const char *root,
                         enum name_mode sources);
void names_close(struct names *names);

/*
 * Returns a new reference to the fullest identity known so far for `bare`, which came from
 * identity_from_path(). The first call for a key starts the reading; later ones retry a name that
 * is late and refresh old settings. The same pointer comes back while nothing has changed.
 */
const struct identity *names_describe(struct names *names, const struct identity *bare);
/* Only starts the reading, or retries it. */
void names_request(struct names *names, const struct identity *bare);
/* Puts the fullest identity known so far in the place of `*bare`, which it releases. */
void names_complete(struct names *names, const struct identity **bare);
/* Now, however fresh they are. names_settle() waits for it. */
void names_reread_settings(struct names *names, uint64_t key);
void names_forget(struct names *names, uint64_t key);

/* Waits until every first reading has been tried, or the time is up. */
void names_settle(struct names *names, uint64_t timeout_ns);

const struct cgroup_layout *names_layout(const struct names *names);

struct workload_list {
    const struct identity **identities;
    size_t count, capacity;
};

/*
 * Every workload that has a cgroup now, busy or idle, named by its path alone. Their keys are their
 * own: compare LABEL_CGROUP with an interval's.
 */
int workloads_find(struct workload_list *list, const struct cgroup_layout *layout,
                   struct error *error);
/* Returns at once, so that a later workloads_list() finds the names ready. */
void workloads_request_names(const struct workload_list *list, struct names *names);
/* Finds them, and waits up to `timeout_ns` for their names. */
int workloads_list(struct workload_list *list, struct names *names, uint64_t timeout_ns,
                   struct error *error);
void workloads_free(struct workload_list *list);
