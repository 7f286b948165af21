/* From the log's ids to accounts: the resolver's answers, kept by CPU group and thread. */
#pragma once

#include "blame/matrix.h"
#include "bpf/blame.h"
#include "workloads/tree.h"

struct cpu_group {
    struct account *account;  /* its workload's; NULL until it is asked for */
    struct cpu_group *parent; /* NULL just below the root */
    uint32_t inode;
    uint32_t references; /* children, and group_rqs */
    uint16_t depth;
    bool has_children; /* some have been sampled, so its counter holds tasks not its own */
    bool is_shared;    /* unrelated services run in it, and each is named for itself */
    bool is_nameless;  /* its path is not known */
};

struct task_map {
    struct matrix *matrix;
    uint32_t cpu_hierarchy, unit_hierarchy;
    struct tree cpu_tree, unit_tree; /* the second is unused if they are one hierarchy */
    struct index groups;             /* by inode number */
    struct index processes, threads; /* by id */
    uint32_t epoch;
    uint32_t sharings; /* how many groups have turned out to be shared */
    bool needs_walk;   /* some cgroup was in neither tree; the owner clears this */
};

void task_map_open(struct task_map *tasks, struct matrix *matrix, uint32_t cpu_hierarchy,
                   uint32_t unit_hierarchy);
void task_map_free(struct task_map *tasks);

/* Takes a record from the perf rings. False if it is malformed. */
bool task_map_take_record(struct task_map *tasks, const void *record, size_t size);

/* Never NULL, and with an account. */
struct cpu_group *task_map_group(struct task_map *tasks, uint32_t inode);
/* For a task with no CPU group of its own: its unit's account, else its name's, else `unknown`. */
struct account *task_map_thread(struct task_map *tasks, uint32_t tid);
/* For any task, by the CPU group that its process was last described in. */
struct account *task_map_workload(struct task_map *tasks, uint32_t tid);
/* Of its task_struct; 0 if that is not known. */
uint64_t task_map_address(const struct task_map *tasks, uint32_t tid);
/* False if the thread is not known. */
bool task_map_describe(const struct task_map *tasks, uint32_t tid, struct timeline_thread *thread);
/* What is known of a thread in `threads`, as the tracer would describe it. */
struct thread_record task_map_record(const struct task_map *tasks, uint32_t tid);
/* The party of a limit, by its cgroup's inode. NULL if that is not known. */
struct account *task_map_limiter(struct task_map *tasks, uint32_t inode);

/* Just before the matrix is cut: names each account's limiters and processes. */
void task_map_annotate(struct task_map *tasks);
/* Just after: forgets the cgroups that are gone, and names those that have been found since. */
void task_map_tidy(struct task_map *tasks);
/* Forgets the threads and processes that have not been described in the current epoch. */
void task_map_expire(struct task_map *tasks);

static inline bool group_is_within(const struct cpu_group *group, uint32_t ancestor_inode)
{
    while (group && group->inode != ancestor_inode)
        group = group->parent;
    return group != NULL;
}
