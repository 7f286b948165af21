#include "blame/task_map.h"

#include "base/memory.h"
#include "workloads/classify.h"
#include "workloads/resolver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 1 << 18,
};

struct known_process {
    struct account *account; /* NULL until it is asked for */
    uint64_t time_ns;        /* of its latest record */
    uint32_t tgid, unit, group;
    uint32_t epoch; /* no earlier than any of its threads' */
    bool is_kernel_thread;
    char comm[COMM_SIZE];
};

struct known_thread {
    struct known_process *process;
    uint64_t address, time_ns;
    uint32_t epoch;
    char name[COMM_SIZE];
};

void task_map_open(struct task_map *tasks, struct matrix *matrix, uint32_t cpu_hierarchy,
                   uint32_t unit_hierarchy)
{
    *tasks = (struct task_map){.matrix = matrix,
                               .cpu_hierarchy = cpu_hierarchy,
                               .unit_hierarchy = unit_hierarchy,
                               .epoch = 1};
}

void task_map_free(struct task_map *tasks)
{
    index_free_all(&tasks->groups);
    index_free_all(&tasks->processes);
    index_free_all(&tasks->threads);
    tree_free(&tasks->cpu_tree);
    tree_free(&tasks->unit_tree);
}

static struct tree *tree_of(struct task_map *tasks, uint32_t hierarchy)
{
    return hierarchy == tasks->cpu_hierarchy ? &tasks->cpu_tree : &tasks->unit_tree;
}

/* A CPU cgroup is known by its inode alone: it can be renamed, and another take its name. */
static struct account *cgroup_account(struct task_map *tasks, uint32_t inode, const char *path)
{
    uint64_t key = hash_string(inode, "");
    struct account *account = builder_find(&tasks->matrix->builder, key);

    /* A task joins its unit before its CPU group, and may run in between. */
    if (!account)
        account = builder_find(&tasks->matrix->builder, cgroup_key(KIND_HOST, path));
    if (account && account->identity->key == key &&
        same_string(account->identity->labels[LABEL_CGROUP], path))
        return account;
    return matrix_put(tasks->matrix, account, identity_from_path(key, KIND_WORKLOAD, path));
}

static struct cpu_group *put_group(struct task_map *tasks, uint32_t inode)
{
    struct cpu_group *group = index_put_zeroed(&tasks->groups, inode, sizeof(*group));

    group->inode = inode;
    return group;
}

/* The group's whole path is in the tree. */
static void link_ancestors(struct task_map *tasks, struct cpu_group *group)
{
    const struct tree *tree = &tasks->cpu_tree;

    for (struct cpu_group *child = group; !child->parent; child = child->parent) {
        uint32_t parent = tree_parent(tree, child->inode);
        /* A forged capture can make a cgroup the child of its former child. */
        if (!tree_parent(tree, parent) || group_is_within(put_group(tasks, parent), child->inode))
            break;
        child->parent = put_group(tasks, parent);
        child->parent->references++;
    }
    group->depth = 0;
    for (const struct cpu_group *above = group->parent; above; above = above->parent)
        group->depth++;
}

static bool name_group(struct task_map *tasks, struct cpu_group *group)
{
    char *path = tree_path(&tasks->cpu_tree, group->inode);

    if (!path)
        return false;
    link_ancestors(tasks, group);
    size_t length = workload_path_length(path);
    uint32_t owner = group->inode;
    for (const char *slash = path + length; (slash = strchr(slash, '/')); slash++)
        owner = tree_parent(&tasks->cpu_tree, owner);
    path[length] = '\0';

    account_release(group->account);
    group->account = account_hold(cgroup_account(tasks, owner, path));
    group->is_shared = cgroup_is_shared(path);
    group->is_nameless = false;
    free(path);
    return true;
}

/* On cgroup v1 a unit can have a CPU group, and some tasks outside it. It is one party. */
static struct account *group_account_at(const struct task_map *tasks, const char *path)
{
    struct account *account = NULL;

    INDEX_FOR_EACH (cell, &tasks->groups) {
        const struct cpu_group *group = cell->pointer;
        if (group->account && !group->is_shared &&
            same_string(group->account->identity->labels[LABEL_CGROUP], path) &&
            (!account || tree_is_live(&tasks->cpu_tree, group->inode)))
            account = group->account;
    }
    return account;
}

/* Takes over the reference. */
static struct account *account_of(struct task_map *tasks, const struct identity *identity)
{
    struct account *account = builder_find(&tasks->matrix->builder, identity->key);

    if (!account && identity->labels[LABEL_CGROUP])
        account = group_account_at(tasks, identity->labels[LABEL_CGROUP]);
    if (!account)
        return matrix_put(tasks->matrix, NULL, identity);
    identity_release(identity);
    return account;
}

struct cpu_group *task_map_group(struct task_map *tasks, uint32_t inode)
{
    struct cpu_group *group = put_group(tasks, inode);

    if (group->account || name_group(tasks, group))
        return group;

    char name[32];
    snprintf(name, sizeof(name), "cgroup with inode %u", inode);
    const struct identity draft = {
        .key = hash_string(inode, name), .kind = KIND_UNKNOWN, .labels[LABEL_NAME] = name};
    group->account = account_hold(account_of(tasks, identity_new(&draft)));
    group->is_nameless = true;
    tasks->needs_walk = true;
    matrix_count_loss(tasks->matrix, LOSS_IDENTITIES, 1);
    return group;
}

/* NULL if it was described in the root group or a shared one. */
static const struct cpu_group *own_group(struct task_map *tasks,
                                         const struct known_process *process)
{
    const struct cpu_group *group = tree_parent(&tasks->cpu_tree, process->group)
                                        ? task_map_group(tasks, process->group)
                                        : NULL;

    return group && !group->is_shared ? group : NULL;
}

static struct account *process_account(struct task_map *tasks, const struct known_process *process)
{
    /* If it was described in a CPU group of its own, the run is from before it joined that unit. */
    uint32_t unit = own_group(tasks, process) || process->is_kernel_thread ? 0 : process->unit;
    char *path = unit ? tree_path(tree_of(tasks, tasks->unit_hierarchy), unit) : NULL;
    const struct identity *identity = resolve_task(&(struct task_place){
        .unit = cgroup_role_of(path), process->comm, process->is_kernel_thread});

    tasks->needs_walk |= unit && !path;
    free(path);
    return account_of(tasks, identity);
}

static struct known_thread *find_thread(const struct task_map *tasks, uint32_t tid)
{
    return index_pointer(&tasks->threads, tid);
}

struct account *task_map_thread(struct task_map *tasks, uint32_t tid)
{
    const struct known_thread *thread = find_thread(tasks, tid);

    if (!thread)
        return tasks->matrix->unknown;
    if (!thread->process->account)
        thread->process->account = account_hold(process_account(tasks, thread->process));
    return thread->process->account;
}

struct account *task_map_workload(struct task_map *tasks, uint32_t tid)
{
    const struct known_thread *thread = find_thread(tasks, tid);
    const struct cpu_group *group = thread ? own_group(tasks, thread->process) : NULL;

    return group ? group->account : task_map_thread(tasks, tid);
}

uint64_t task_map_address(const struct task_map *tasks, uint32_t tid)
{
    const struct known_thread *thread = find_thread(tasks, tid);

    return thread ? thread->address : 0;
}

bool task_map_describe(const struct task_map *tasks, uint32_t tid, struct timeline_thread *found)
{
    const struct known_thread *thread = find_thread(tasks, tid);

    if (!thread)
        return false;
    *found = (struct timeline_thread){.tid = tid, .tgid = thread->process->tgid};
    memcpy(found->name, thread->name, COMM_SIZE);
    memcpy(found->process, thread->process->comm, COMM_SIZE);
    return true;
}

struct thread_record task_map_record(const struct task_map *tasks, uint32_t tid)
{
    const struct known_thread *thread = find_thread(tasks, tid);
    const struct known_process *process = thread->process;
    struct thread_record record = {RECORD_THREAD,
                                   tid,
                                   process->tgid,
                                   process->unit,
                                   process->group,
                                   process->is_kernel_thread,
                                   .time_ns = thread->time_ns};

    memcpy(record.name, thread->name, COMM_SIZE);
    memcpy(record.comm, process->comm, COMM_SIZE);
    return record;
}

/* That a cgroup of no known layout is shared shows only in a task whose container lies below it. */
static void notice_sharing(struct task_map *tasks, const struct thread_record *record)
{
    if (record->unit == record->group || !tree_parent(&tasks->cpu_tree, record->group))
        return;
    char *group_path = tree_path(&tasks->cpu_tree, record->group);
    char *unit_path = tree_path(tree_of(tasks, tasks->unit_hierarchy), record->unit);
    const struct task_place place = {cgroup_role_of(group_path), .unit = cgroup_role_of(unit_path)};

    if (place.cpu.is_workload && resolve_owner(&place) == OWNER_UNIT) {
        struct cpu_group *group = task_map_group(tasks, record->group);
        tasks->sharings += !group->is_shared;
        group->is_shared = true;
    }
    free(group_path);
    free(unit_path);
}

static void put_thread(struct task_map *tasks, const struct thread_record *record, bool is_leader,
                       struct known_process *process)
{
    struct known_thread *thread =
        index_put_zeroed(&tasks->threads, is_leader ? record->tgid : record->tid, sizeof(*thread));

    if (record->time_ns < thread->time_ns)
        return;
    *thread = (struct known_thread){process, is_leader ? record->leader : record->task,
                                    record->time_ns, tasks->epoch, ""};
    memcpy(thread->name, is_leader ? record->comm : record->name, COMM_SIZE - 1);
}

static void take_thread(struct task_map *tasks, const struct thread_record *record)
{
    if (tasks->threads.count >= MAX_THREADS && !find_thread(tasks, record->tid))
        return;
    struct known_process *process =
        index_put_zeroed(&tasks->processes, record->tgid, sizeof(*process));

    put_thread(tasks, record, true, process);
    put_thread(tasks, record, false, process);
    /* Each CPU has its own ring, so a fork's record can come after that of the exec. */
    if (record->time_ns < process->time_ns) {
        process->epoch = tasks->epoch;
        return;
    }
    process->time_ns = record->time_ns;
    /* Each of its threads says the same, once in an epoch. */
    if (process->epoch == tasks->epoch && process->unit == record->unit &&
        process->group == record->group &&
        process->is_kernel_thread == !!record->is_kernel_thread &&
        !strncmp(process->comm, record->comm, COMM_SIZE - 1))
        return;
    account_release(process->account);
    *process = (struct known_process){.time_ns = record->time_ns,
                                      .tgid = record->tgid,
                                      .unit = record->unit,
                                      .group = record->group,
                                      .epoch = tasks->epoch,
                                      .is_kernel_thread = record->is_kernel_thread};
    memcpy(process->comm, record->comm, COMM_SIZE - 1);
    notice_sharing(tasks, record);
}

static bool take_cgroup(struct task_map *tasks, const struct cgroup_record *record,
                        size_t name_size)
{
    struct tree *tree = tree_of(tasks, record->hierarchy);

    if (!record->id || !record->parent_id || !memchr(record->name, '\0', name_size))
        return false;
    /* Each CPU has its own ring, so news of a making or a renaming can be out of date. */
    if (record->kind != RECORD_CGROUP_MADE || !tree_parent(tree, record->id))
        tree_add(tree, record->id, record->parent_id, record->name);
    tasks->needs_walk |= record->kind == RECORD_CGROUP_RENAMED;
    if (record->kind == RECORD_CGROUP_REMOVED) {
        tree_remove(tree, record->id);
    } else if (tree == &tasks->cpu_tree) {
        /* Now, while a short-lived container's files are still there to name it by. */
        struct cpu_group *group = put_group(tasks, record->id);
        if (!group->account)
            name_group(tasks, group);
    }
    return true;
}

bool task_map_take_record(struct task_map *tasks, const void *record, size_t size)
{
    const size_t name_at = offsetof(struct cgroup_record, name);
    const struct thread_record *thread = record;

    switch (size < sizeof(uint32_t) ? 0 : *(const uint32_t *)record) {
    case RECORD_THREAD:
        if (size < sizeof(*thread) || !thread->tid || !thread->tgid)
            return false;
        take_thread(tasks, thread);
        return true;
    case RECORD_CGROUP_MADE:
    case RECORD_CGROUP_RENAMED:
    case RECORD_CGROUP_REMOVED:
        return size > name_at && take_cgroup(tasks, record, size - name_at);
    default:
        return false;
    }
}

struct account *task_map_limiter(struct task_map *tasks, uint32_t inode)
{
    if (inode == REALTIME_LIMITER)
        return builder_special(&tasks->matrix->builder, KEY_REALTIME_LIMIT);
    char *path = tree_path(&tasks->cpu_tree, inode);
    struct account *account = path ? cgroup_account(tasks, inode, path) : NULL;

    free(path);
    return account;
}

/* Turns the ids that the account has collected into the names that the builder adds up. */
static void name_processes_and_limits(struct task_map *tasks, struct account *account)
{
    account_set_recent(account, 0);
    INDEX_FOR_EACH (cell, &live_of(account)->threads) {
        const struct known_thread *thread = find_thread(tasks, (uint32_t)cell->key);
        if (thread)
            account_add_process(account, thread->process->comm, cell->number);
    }
    INDEX_FOR_EACH (cell, &live_of(account)->limits) {
        const struct account *limiter = task_map_limiter(tasks, (uint32_t)cell->key);
        if (limiter)
            account_add_limiter(account, limiter, cell->number);
    }
}

/* Every path below a renamed cgroup changes too. */
static void follow_renames(struct task_map *tasks)
{
    struct cpu_group **named = NULL;
    size_t count = 0, capacity = 0;

    if (!tasks->cpu_tree.has_renames && !tasks->unit_tree.has_renames)
        return;
    tasks->cpu_tree.has_renames = tasks->unit_tree.has_renames = false;
    INDEX_FOR_EACH (cell, &tasks->groups)
        if (((struct cpu_group *)cell->pointer)->account)
            *APPEND(named, count, capacity) = cell->pointer;
    for (size_t i = 0; i < count; i++) {
        bool was_shared = named[i]->is_shared;
        name_group(tasks, named[i]);
        named[i]->is_shared |= was_shared;
    }
    free(named);
    INDEX_FOR_EACH (cell, &tasks->processes) {
        struct known_process *process = cell->pointer;
        account_release(process->account);
        process->account = NULL;
    }
}

void task_map_annotate(struct task_map *tasks)
{
    follow_renames(tasks);
    for (size_t i = 0; i < tasks->matrix->builder.count; i++)
        name_processes_and_limits(tasks, tasks->matrix->builder.accounts[i]);
}

static bool keep_group(void *context, struct index_cell *cell)
{
    struct task_map *tasks = context;
    struct cpu_group *group = cell->pointer;

    if (group->references || (!group->is_nameless && tree_has(&tasks->cpu_tree, group->inode)))
        return true;
    if (group->parent)
        group->parent->references--;
    account_release(group->account);
    free(group);
    return false;
}

void task_map_tidy(struct task_map *tasks)
{
    struct cpu_group **nameless = NULL;
    size_t count = 0, capacity = 0;

    tree_prune(&tasks->cpu_tree);
    tree_prune(&tasks->unit_tree);
    index_filter(&tasks->groups, keep_group, tasks);
    INDEX_FOR_EACH (cell, &tasks->groups)
        if (((struct cpu_group *)cell->pointer)->is_nameless)
            *APPEND(nameless, count, capacity) = cell->pointer;
    for (size_t i = 0; i < count; i++)
        tasks->needs_walk |= !name_group(tasks, nameless[i]);
    free(nameless);
}

static bool keep_process(void *context, struct index_cell *cell)
{
    const struct task_map *tasks = context;
    struct known_process *process = cell->pointer;

    if (process->epoch == tasks->epoch)
        return true;
    account_release(process->account);
    free(process);
    return false;
}

static bool keep_thread(void *context, struct index_cell *cell)
{
    const struct task_map *tasks = context;
    bool is_kept = ((struct known_thread *)cell->pointer)->epoch == tasks->epoch;

    if (!is_kept)
        free(cell->pointer);
    return is_kept;
}

void task_map_expire(struct task_map *tasks)
{
    index_filter(&tasks->threads, keep_thread, tasks);
    index_filter(&tasks->processes, keep_process, tasks);
}
