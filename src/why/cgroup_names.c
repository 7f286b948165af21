#include "why/cgroup_names.h"

#include "base/memory.h"
#include "workloads/resolver.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct named_cgroup {
    char *path;
    const struct identity *workload;
    struct cgroup_role role;
};

static uint64_t entry_key(enum why_hierarchy hierarchy, uint32_t inode)
{
    return (uint64_t)(hierarchy + 1) << 32 | inode;
}

static const struct named_cgroup *find_entry(const struct cgroup_names *names,
                                             enum why_hierarchy hierarchy, uint32_t inode)
{
    return index_pointer(&names->cgroups, entry_key(hierarchy, inode));
}

static void free_entry(struct named_cgroup *entry)
{
    if (!entry)
        return;
    identity_release(entry->workload);
    free(entry->path);
    free(entry);
}

void cgroup_names_put(struct cgroup_names *names, const struct why_cgroup *cgroup)
{
    struct index_cell *cell =
        index_put(&names->cgroups, entry_key(cgroup->hierarchy, cgroup->inode));
    struct named_cgroup *entry = allocate(1, sizeof(*entry));

    entry->path = copy_string(cgroup->path);
    entry->role = cgroup_role_of(entry->path);
    /* As decided when the capture was made, whatever the rule is now. */
    entry->role.is_workload = cgroup->workload;
    entry->workload = cgroup->workload ? identity_hold(cgroup->workload) : NULL;
    free_entry(cell->pointer);
    cell->pointer = entry;
}

void cgroup_names_free(struct cgroup_names *names)
{
    INDEX_FOR_EACH (cell, &names->cgroups)
        free_entry(cell->pointer);
    index_free(&names->cgroups);
}

struct exec_owner exec_owner(const struct cgroup_names *names, const struct exec_context *exec)
{
    const struct why_task *task = &exec->task;

    if (exec->kind == EXEC_INTERRUPT)
        return (struct exec_owner){.name = "interrupt", .kind = KIND_IRQ};
    if (exec->kind != EXEC_TASK)
        return (struct exec_owner){.name = exec->kind == EXEC_IDLE ? "idle" : "unknown",
                                   .kind = KIND_UNKNOWN};

    const struct named_cgroup *group = find_entry(names, WHY_CPU_HIERARCHY, task->group);
    const struct named_cgroup *unit = find_entry(names, WHY_UNIT_HIERARCHY, task->unit);
    const struct task_place place = {group ? group->role : (struct cgroup_role){0},
                                     unit ? unit->role : (struct cgroup_role){0}, task->process,
                                     task->is_kernel};
    enum task_owner owner = resolve_owner(&place);
    enum party_kind kind = owner_kind(owner);
    const struct named_cgroup *own = owner == OWNER_CPU_GROUP ? group
                                     : owner == OWNER_UNIT    ? unit
                                                              : NULL;
    const struct identity *workload = own ? own->workload : NULL;

    if (!workload)
        return (struct exec_owner){.name = task->process, .kind = kind};
    return (struct exec_owner){workload->labels[LABEL_NAME], workload->labels[LABEL_CGROUP], kind,
                               workload};
}

char *describe_exec(const struct cgroup_names *names, const struct exec_context *exec)
{
    const struct why_task *task = &exec->task;
    struct exec_owner who = exec_owner(names, exec);

    if (exec->kind == EXEC_INTERRUPT)
        return copy_string(interrupt_name(&exec->interrupt).text);
    if (exec->kind != EXEC_TASK)
        return copy_string(who.name);

    bool has_own_name = strcmp(task->comm, task->process) != 0;
    return format_string("%s (%s%s%sthread %" PRIu32 "%s%s)", who.name,
                         who.workload ? task->process : "", who.workload ? ", " : "",
                         task->tid ? "" : "host ", shown_tid(task), has_own_name ? " " : "",
                         has_own_name ? task->comm : "");
}

char *cfs_rq_path(const struct cgroup_names *names, uint32_t group, unsigned level, unsigned depth)
{
    const struct named_cgroup *entry = find_entry(names, WHY_CPU_HIERARCHY, group);

    if (level >= depth)
        return copy_string("/");
    if (group & WHY_AUTOGROUP)
        return format_string("autogroup %" PRIu32, group & ~WHY_AUTOGROUP);
    if (!entry)
        return level ? format_string("ancestor %u of cgroup %" PRIu32, level, group)
                     : format_string("cgroup %" PRIu32, group);

    char *path = copy_string(entry->path);
    for (char *slash; level && (slash = strrchr(path, '/')) && slash != path; level--)
        *slash = '\0';
    return path;
}

struct figure interrupt_name(const struct why_interrupt *interrupt)
{
    static const char *const softirqs[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                           "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    static const char *const vectors[WHY_INTERRUPT_KIND_COUNT] = {
        [WHY_SOFTIRQ] = "softirq",
        [WHY_TIMER] = "timer interrupt",
        [WHY_CROSS_CALL] = "call from another CPU",
        [WHY_IRQ_WORK] = "irq_work interrupt",
        [WHY_PAUSE] = "hypervisor",
    };
    uint32_t kind = interrupt->kind, number = interrupt->number;
    struct figure name;

    if (kind == WHY_DEVICE)
        snprintf(name.text, sizeof(name.text), "irq %" PRIu32 " %.23s", number, interrupt->handler);
    else if (kind == WHY_SOFTIRQ && number < COUNT_OF(softirqs))
        snprintf(name.text, sizeof(name.text), "softirq %s", softirqs[number]);
    else
        snprintf(name.text, sizeof(name.text), "%s",
                 kind < COUNT_OF(vectors) && vectors[kind] ? vectors[kind] : "interrupt");
    return name;
}

const char *policy_name(unsigned policy)
{
    static const char *const names[] = {"SCHED_OTHER",    "SCHED_FIFO", "SCHED_RR",
                                        "SCHED_BATCH",    NULL,         "SCHED_IDLE",
                                        "SCHED_DEADLINE", "SCHED_EXT"};

    return policy < COUNT_OF(names) && names[policy] ? names[policy] : "an unknown policy";
}
