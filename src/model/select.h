/* Which workloads the user asked about. A selector chooses victims and never hides culprits. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "model/interval.h"

/*
 * A workload is chosen if it matches any NAME, process or thread (or none is given), and is in one
 * of the namespaces, one of the classes and one of the cgroups (where given). All zeroes: everyone.
 */
struct selector {
    struct string_list names;
    struct id_list pids, tids;
    struct string_list namespaces, qos_classes, cgroups;

    /* The workloads of those processes and threads: see selector_add_task_workload(). */
    const struct identity **task_workloads;
    char (*task_processes)[COMM_SIZE]; /* for each, the name that a NAME matched; else "" */
    size_t task_workload_count, task_workload_capacity;
};

void selector_free(struct selector *selector);
bool selector_is_empty(const struct selector *selector);

/* Takes over a reference to the workload of a -p or -t, or of the process with a chosen name. */
void selector_add_task_workload(struct selector *selector, const struct identity *workload,
                                const char *process);
/* Whether a NAME is that process's name, or its first word: "redis" for "redis-server". */
bool process_matches(const char *name, const char *process);
bool selector_names_process(const struct selector *selector, const char *process);
/* The process for whose name alone the workload was chosen, or NULL. */
const char *selector_process_of(const struct selector *selector, const struct identity *identity);

/* For identities from different sources, whose keys cannot be compared. */
bool is_same_workload(const struct identity *workload, const struct identity *identity);

/* Whether `path` is `ancestor` or lies below it. False if either is NULL. */
bool cgroup_contains(const char *ancestor, const char *path);

/* Part of the name or of the cgroup's path, or a prefix of the container's id. */
bool name_matches(const char *name, const struct identity *identity);
/* The same, or the name of one of its processes. */
bool selector_name_matches(const struct selector *selector, const char *name,
                           const struct identity *identity);
bool selector_matches(const struct selector *selector, const struct identity *identity);
/* Whether this is schedblame's own process, unit or container, which is a victim only by name. */
bool selector_overlooks(const struct selector *selector, const struct identity *identity);

/* Fails, naming the nearest of `known`, if a NAME or the whole selector matches none of them. */
int selector_check(const struct selector *selector, const struct identity *const *known,
                   size_t count, struct error *error);
