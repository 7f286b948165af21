#include "blame/directory.h"

#include "base/memory.h"
#include "workloads/classify.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PROCESSES = 1 << 16,
};

/* Seeds that keep the kinds of key apart. A cgroup's seed is its inode number. */
#define SEED_UNIT (UINT64_C(1) << 32)
#define SEED_PROCESS (UINT64_C(2) << 32)
#define SEED_KERNEL (UINT64_C(3) << 32)

struct process {
    struct account *account; /* NULL until it is asked for */
    uint32_t unit, group;
    uint32_t epoch;
    bool is_kernel_thread;
    char comm[COMM_SIZE];
};

void directory_open(struct directory *directory, struct ledger *ledger, uint32_t cpu_hierarchy,
                    uint32_t unit_hierarchy)
{
    *directory = (struct directory){.ledger = ledger,
                                    .cpu_hierarchy = cpu_hierarchy,
                                    .unit_hierarchy = unit_hierarchy,
                                    .epoch = 1};
}

void directory_free(struct directory *directory)
{
    INDEX_FOR_EACH (cell, &directory->groups)
        free(cell->pointer);
    INDEX_FOR_EACH (cell, &directory->processes)
        free(cell->pointer);
    index_free(&directory->groups);
    index_free(&directory->processes);
    tree_free(&directory->cpu_tree);
    tree_free(&directory->unit_tree);
}

static struct tree *tree_of(struct directory *directory, uint32_t hierarchy)
{
    return hierarchy == directory->cpu_hierarchy ? &directory->cpu_tree : &directory->unit_tree;
}

/* A CPU cgroup is known by its inode alone: it can be renamed, and another take its name. */
static struct account *path_account(struct directory *directory, uint64_t seed,
                                    enum party_kind kind, const char *path)
{
    uint64_t key = hash_string(seed, kind == KIND_WORKLOAD ? "" : path);
    struct account *account = ledger_find(directory->ledger, key);

    /* A task joins its unit before its CPU group, and may run in between. */
    if (!account)
        account = ledger_find(directory->ledger, hash_string(SEED_UNIT, path));
    if (!account)
        return ledger_add(directory->ledger, identity_from_path(key, kind, path), true);
    if (account->identity->key != key ||
        !same_string(account->identity->labels[LABEL_CGROUP], path))
        account_rename(account, identity_from_path(key, kind, path));
    return account;
}

static struct account *named_account(struct directory *directory, uint64_t seed,
                                     enum party_kind kind, const char *name)
{
    uint64_t key = hash_string(seed, name);
    struct account *account = ledger_find(directory->ledger, key);

    return account ? account : ledger_add_named(directory->ledger, key, kind, name);
}

static struct group *put_group(struct directory *directory, uint32_t inode)
{
    struct index_cell *cell = index_put(&directory->groups, inode);

    if (!cell->pointer) {
        struct group *group = cell->pointer = allocate(1, sizeof(*group));
        group->inode = inode;
    }
    return cell->pointer;
}

/* The group's whole path is in the tree. */
static void link_ancestors(struct directory *directory, struct group *group)
{
    const struct tree *tree = &directory->cpu_tree;

    for (struct group *child = group; !child->parent; child = child->parent) {
        uint32_t parent = tree_parent(tree, child->inode);
        if (!tree_parent(tree, parent))
            break;
        child->parent = put_group(directory, parent);
        child->parent->references++;
    }
    group->depth = 0;
    for (const struct group *above = group->parent; above; above = above->parent)
        group->depth++;
}

static bool name_group(struct directory *directory, struct group *group)
{
    char *path = tree_path(&directory->cpu_tree, group->inode);

    if (!path)
        return false;
    link_ancestors(directory, group);
    size_t length = workload_path_length(path);
    uint32_t owner = group->inode;
    for (const char *slash = path + length; (slash = strchr(slash, '/')); slash++)
        owner = tree_parent(&directory->cpu_tree, owner);
    path[length] = '\0';

    account_release(group->account);
    group->account = account_hold(path_account(directory, owner, KIND_WORKLOAD, path));
    group->is_shared = cgroup_is_shared(path);
    group->is_nameless = false;
    free(path);
    return true;
}

struct group *directory_group(struct directory *directory, uint32_t inode)
{
    struct group *group = put_group(directory, inode);

    if (group->account || name_group(directory, group))
        return group;

    char name[32];
    snprintf(name, sizeof(name), "cgroup with inode %u", inode);
    group->account = account_hold(named_account(directory, inode, KIND_UNKNOWN, name));
    group->account->is_victim = true;
    group->is_nameless = true;
    directory->met_strangers = true;
    directory->ledger->losses[LOSS_IDENTITIES]++;
    return group;
}

/* On cgroup v1 a unit can have a CPU group, and some tasks outside it. It is one party. */
static struct account *account_for_unit(struct directory *directory, const char *path)
{
    struct account *account = ledger_find(directory->ledger, hash_string(SEED_UNIT, path));

    if (account)
        return account;
    INDEX_FOR_EACH (cell, &directory->groups) {
        const struct group *group = cell->pointer;
        const char *cgroup = group->account ? group->account->identity->labels[LABEL_CGROUP] : NULL;
        if (cgroup && !group->is_shared && !strcmp(cgroup, path) &&
            (!account || tree_is_live(&directory->cpu_tree, group->inode)))
            account = group->account;
    }
    return account ? account : path_account(directory, SEED_UNIT, KIND_HOST, path);
}

static bool has_own_group(struct directory *directory, const struct process *process)
{
    return tree_parent(&directory->cpu_tree, process->group) &&
           !directory_group(directory, process->group)->is_shared;
}

static struct account *unit_account(struct directory *directory, uint32_t unit)
{
    char *path = unit ? tree_path(tree_of(directory, directory->unit_hierarchy), unit) : NULL;
    struct account *account = NULL;

    if (path) {
        path[workload_path_length(path)] = '\0';
        if (!cgroup_is_shared(path))
            account = account_for_unit(directory, path);
    } else if (unit) {
        directory->met_strangers = true;
    }
    free(path);
    return account;
}

static struct account *process_account(struct directory *directory, const struct process *process)
{
    if (process->is_kernel_thread) {
        /* "kworker/3:1" and "ksoftirqd/0" are one party on every CPU. */
        char name[COMM_SIZE];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(process->comm, "/"), process->comm);
        return named_account(directory, SEED_KERNEL, KIND_KERNEL, name);
    }
    /* If it was described in a CPU group of its own, the run is from before it joined that unit. */
    struct account *unit =
        has_own_group(directory, process) ? NULL : unit_account(directory, process->unit);
    return unit ? unit : named_account(directory, SEED_PROCESS, KIND_HOST, process->comm);
}

static struct process *find_process(const struct directory *directory, uint32_t tgid)
{
    struct index_cell *cell = index_find(&directory->processes, tgid);

    return cell ? cell->pointer : NULL;
}

struct account *directory_process(struct directory *directory, uint32_t tgid)
{
    struct process *process = find_process(directory, tgid);

    if (!process) {
        directory->ledger->losses[LOSS_IDENTITIES]++;
        return directory->ledger->unknown;
    }
    if (!process->account)
        process->account = account_hold(process_account(directory, process));
    return process->account;
}

/* A cgroup of no known layout is shared too, if units below it have no CPU group of their own. */
static void notice_sharing(struct directory *directory, const struct process_record *record)
{
    if (record->unit == record->group || !tree_parent(&directory->cpu_tree, record->group))
        return;
    char *group_path = tree_path(&directory->cpu_tree, record->group);
    char *unit_path = tree_path(tree_of(directory, directory->unit_hierarchy), record->unit);
    size_t length = group_path ? strlen(group_path) : 0;

    if (length && unit_path && !strncmp(unit_path, group_path, length) &&
        unit_path[length] == '/') {
        struct lineage lineage;
        lineage_from_path(&lineage, unit_path);
        if (lineage.count && lineage.layers[0].length > length)
            directory_group(directory, record->group)->is_shared = true;
    }
    free(group_path);
    free(unit_path);
}

static void take_process(struct directory *directory, const struct process_record *record)
{
    struct process *process = find_process(directory, record->tgid);

    if (!process) {
        if (directory->processes.count >= MAX_PROCESSES)
            return;
        process = allocate(1, sizeof(*process));
        index_put(&directory->processes, record->tgid)->pointer = process;
    }
    account_release(process->account);
    *process = (struct process){.unit = record->unit,
                                .group = record->group,
                                .epoch = directory->epoch,
                                .is_kernel_thread = record->is_kernel_thread};
    memcpy(process->comm, record->comm, COMM_SIZE - 1);
    notice_sharing(directory, record);
}

static bool take_cgroup(struct directory *directory, const struct cgroup_record *record,
                        size_t name_size)
{
    struct tree *tree = tree_of(directory, record->hierarchy);

    if (!record->id || !record->parent_id || !memchr(record->name, '\0', name_size))
        return false;
    /* Each CPU has its own ring, so news of a making or a renaming can be out of date. */
    if (record->kind != RECORD_CGROUP_MADE || !tree_parent(tree, record->id))
        tree_add(tree, record->id, record->parent_id, record->name);
    directory->met_strangers |= record->kind == RECORD_CGROUP_RENAMED;
    if (record->kind == RECORD_CGROUP_REMOVED) {
        tree_remove(tree, record->id);
    } else if (tree == &directory->cpu_tree) {
        /* Now, while a short-lived container's files are still there to name it by. */
        struct group *group = put_group(directory, record->id);
        if (!group->account)
            name_group(directory, group);
    }
    return true;
}

bool directory_take_record(struct directory *directory, const void *record, size_t size)
{
    const size_t name_at = offsetof(struct cgroup_record, name);
    const struct process_record *process = record;

    switch (size < sizeof(uint32_t) ? 0 : *(const uint32_t *)record) {
    case RECORD_DOORBELL:
        return true;
    case RECORD_PROCESS:
        if (size < sizeof(*process) || !process->tgid)
            return false;
        take_process(directory, process);
        return true;
    case RECORD_CGROUP_MADE:
    case RECORD_CGROUP_RENAMED:
    case RECORD_CGROUP_REMOVED:
        return size > name_at && take_cgroup(directory, record, size - name_at);
    default:
        return false;
    }
}

static void find_limiter(struct directory *directory, struct account *account)
{
    struct index_cell largest = {0};

    INDEX_FOR_EACH (cell, &account->limits)
        if (cell->number > largest.number)
            largest = *cell;
    char *path = largest.key ? tree_path(&directory->cpu_tree, (uint32_t)largest.key) : NULL;
    if (path)
        account->limiter = path_account(directory, largest.key, KIND_WORKLOAD, path);
    free(path);
}

/* By name, so that a thousand short runs of one compiler add up. */
static void find_busiest(struct directory *directory, struct account *account,
                         struct index *by_name)
{
    index_clear(by_name);
    INDEX_FOR_EACH (cell, &account->processes) {
        const struct process *process = find_process(directory, (uint32_t)cell->key);
        if (!process)
            continue;
        uint64_t ns = index_put(by_name, hash_string(0, process->comm))->number += cell->number;
        if (ns > account->busiest_ns) {
            account->busiest_ns = ns;
            memcpy(account->busiest, process->comm, COMM_SIZE);
        }
    }
}

/* Every path below a renamed cgroup changes too. */
static void follow_renames(struct directory *directory)
{
    struct group **named = NULL;
    size_t count = 0, capacity = 0;

    if (!directory->cpu_tree.has_renames && !directory->unit_tree.has_renames)
        return;
    directory->cpu_tree.has_renames = directory->unit_tree.has_renames = false;
    INDEX_FOR_EACH (cell, &directory->groups)
        if (((struct group *)cell->pointer)->account)
            *APPEND(named, count, capacity) = cell->pointer;
    for (size_t i = 0; i < count; i++) {
        bool was_shared = named[i]->is_shared;
        name_group(directory, named[i]);
        named[i]->is_shared |= was_shared;
    }
    free(named);
    INDEX_FOR_EACH (cell, &directory->processes) {
        struct process *process = cell->pointer;
        account_release(process->account);
        process->account = NULL;
    }
}

void directory_annotate(struct directory *directory)
{
    struct account **throttled = NULL;
    size_t count = 0, capacity = 0;
    struct index by_name = {0};

    follow_renames(directory);
    INDEX_FOR_EACH (cell, &directory->ledger->accounts) {
        struct account *account = cell->pointer;
        account_set_recent(account, 0);
        if (account->processes.count)
            find_busiest(directory, account, &by_name);
        if (account->limits.count)
            *APPEND(throttled, count, capacity) = account;
    }
    /* Apart, since this may add accounts. */
    for (size_t i = 0; i < count; i++)
        find_limiter(directory, throttled[i]);
    free(throttled);
    index_free(&by_name);
}

static bool keep_group(void *context, struct index_cell *cell)
{
    struct directory *directory = context;
    struct group *group = cell->pointer;

    if (group->references || (!group->is_nameless && tree_has(&directory->cpu_tree, group->inode)))
        return true;
    if (group->parent)
        group->parent->references--;
    account_release(group->account);
    free(group);
    return false;
}

void directory_tidy(struct directory *directory)
{
    struct group **nameless = NULL;
    size_t count = 0, capacity = 0;

    tree_prune(&directory->cpu_tree);
    tree_prune(&directory->unit_tree);
    index_filter(&directory->groups, keep_group, directory);
    INDEX_FOR_EACH (cell, &directory->groups)
        if (((struct group *)cell->pointer)->is_nameless)
            *APPEND(nameless, count, capacity) = cell->pointer;
    for (size_t i = 0; i < count; i++)
        directory->met_strangers |= !name_group(directory, nameless[i]);
    free(nameless);
}

static bool keep_process(void *context, struct index_cell *cell)
{
    const struct directory *directory = context;
    struct process *process = cell->pointer;

    if (process->epoch == directory->epoch)
        return true;
    account_release(process->account);
    free(process);
    return false;
}

void directory_expire_processes(struct directory *directory)
{
    index_filter(&directory->processes, keep_process, directory);
}
