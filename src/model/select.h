/* Which workloads the user asked about. A selector chooses victims and never hides culprits. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "model/interval.h"

#define OWN_NAME "schedblame"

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
    size_t task_workload_count, task_workload_capacity;
};

void selector_free(struct selector *selector);
bool selector_is_empty(const struct selector *selector);

/* Takes over a reference to the identity of the workload that a -p or -t is in. */
void selector_add_task_workload(struct selector *selector, const struct identity *workload);

/* Whether `path` is `ancestor` or lies below it. False if either is NULL. */
bool cgroup_contains(const char *ancestor, const char *path);

/* Part of the name or of the cgroup's path, or a prefix of the container's id. */
bool name_matches(const char *name, const struct identity *identity);
bool selector_matches(const struct selector *selector, const struct identity *identity);
/* Whether this is schedblame's own process, unit or container, which is a victim only by name. */
bool selector_overlooks(const struct selector *selector, const struct identity *identity);

/* Fails, naming the nearest of `known`, if a NAME or the whole selector matches none of them. */
int selector_check(const struct selector *selector, const struct identity *const *known,
                   size_t count, struct error *error);
