/*
 * Which threads the user chose, and the ids by which the user knows a task. src/trace/targets.h
 * sets the constants and fills the map. `how` is as in kernel.h.
 */
#pragma once

#include "bpf/pid_namespace.h"
#include "bpf/target_keys.h"

MAP(targets, MAP_HASH, uint64_t, uint32_t, TARGETS_MAX, 0);
MAP(target_hints, MAP_ARRAY, uint32_t, uint32_t, TARGET_HINTS, 0);

/* As cgroup_inode(), with plain loads where they are allowed: every switch may come here. */
INLINE uint32_t target_inode(enum trust how, struct cgroup *cgroup)
{
    if (OBJECT == 418 || how == UNTRUSTED)
        return cgroup_inode(cgroup);
    struct kernfs_node *node = READ(cgroup->kn);
    return FIELD_EXISTS(node->id) ? READ(node->id) : cgroup_inode(cgroup);
}

/* The thread's id in schedblame's own PID namespace; 0 if it has none there. */
INLINE uint32_t task_visible_tid(enum trust how, struct task_struct *task)
{
    uint64_t level = CONSTANT(targets_pid_level);

    if (level == 0)
        return GET(how, task->pid);
    return pid_in_namespace(task_pid(task), level, CONSTANT(targets_pid_namespace));
}

INLINE uint32_t task_visible_pid(enum trust how, struct task_struct *task)
{
    uint64_t level = CONSTANT(targets_pid_level);

    if (level == 0)
        return GET(how, task->tgid);
    return pid_in_namespace(task_pid(GET(how, task->group_leader)), level,
                            CONSTANT(targets_pid_namespace));
}

/* The cgroup inode of the task's task_group; 0 for an autogroup, which has no cgroup. */
INLINE uint32_t task_cpu_group(enum trust how, struct task_struct *task)
{
    struct cfs_rq *queue = GET(how, task->se.cfs_rq);
    struct task_group *group = GET(how, queue->tg);

    return target_inode(how, GET(how, group->css.cgroup));
}

/*
 * The inode of the task's cgroup in the hierarchy that names units (v2, or name=systemd). Every
 * css_set lists its v1 cgroups in the order in which the hierarchies were mounted, so this follows
 * a fixed number of cgrp_links instead of searching as task_cgroup() does.
 */
INLINE uint32_t task_unit(enum trust how, struct task_struct *task)
{
    struct css_set *set = GET(how, task->cgroups);
    uint64_t position = CONSTANT(targets_unit_position);

    if (position == 0)
        return target_inode(how, GET(how, set->dfl_cgrp));

    struct list_head *node = GET(how, set->cgrp_links.next);
#pragma unroll
    for (uint64_t i = 0; i < MAX_HIERARCHIES; i++) {
        OPAQUE(position);
        if (position == i)
            break;
        if (OBJECT == 510 && how == TRUSTED)
            node = node->next;
        else /* half the instructions of a PEEK: `next` is a list's first member */
            read_kernel(&node, sizeof(node), node);
    }
    uint64_t address = (uint64_t)node;
    struct cgroup *cgroup = NULL;
    read_kernel(&cgroup, sizeof(cgroup),
                (char *)address + FIELD_OFFSET(((struct cgrp_cset_link *)0)->cgrp) -
                    FIELD_OFFSET(((struct cgrp_cset_link *)0)->cgrp_link));
    struct cgroup_root *root = PEEK(cgroup->root);
    if ((uint32_t)PEEK(root->hierarchy_id) != CONSTANT(targets_unit_hierarchy))
        return 0;
    return cgroup_inode(cgroup);
}

INLINE bool targets_have(enum target_kind kind, uint32_t id, uint64_t bits)
{
    uint64_t key = TARGET_KEY(kind, id);

    return (bits >> (id & 63) & 1) && map_lookup(&targets, &key);
}

INLINE uint32_t *target_hint(uint32_t inode)
{
    uint32_t slot = inode % TARGET_HINTS;

    return map_lookup(&target_hints, &slot);
}

INLINE bool targets_have_cgroup(enum target_kind kind, uint32_t inode)
{
    uint32_t *hint = target_hint(inode);

    return hint && *hint && targets_have(kind, inode, UINT64_MAX);
}

/* With nothing chosen, every task is a target, the idle task too. */
INLINE bool task_is_target(enum trust how, struct task_struct *task)
{
    uint64_t threads = CONSTANT(targets_threads), processes = CONSTANT(targets_processes);

    if (CONSTANT(targets_everyone) != 0)
        return true;
    if (threads != 0 && targets_have(TARGET_THREAD, task_visible_tid(how, task), threads))
        return true;
    if (processes != 0 && targets_have(TARGET_PROCESS, task_visible_pid(how, task), processes))
        return true;
    if (CONSTANT(targets_cpu_groups) != 0 &&
        targets_have_cgroup(TARGET_CPU_GROUP, task_cpu_group(how, task)))
        return true;
    return CONSTANT(targets_units) != 0 && targets_have_cgroup(TARGET_UNIT, task_unit(how, task));
}

/* Chooses a new child of a chosen cgroup, before any task can enter it. */
RAW_TRACEPOINT(cgroup_mkdir) int targets_inherit(uint64_t *arguments)
{
    struct cgroup *cgroup = (void *)arguments[0];
    struct cgroup_root *root = PEEK(cgroup->root);
    struct cgroup_subsys_state *parent = PEEK(cgroup->self.parent);
    uint32_t hierarchy = PEEK(root->hierarchy_id), inherited = 0;
    enum target_kind kind = TARGET_UNIT;

    if (hierarchy != CONSTANT(targets_unit_hierarchy)) {
        if (hierarchy != CONSTANT(targets_cpu_hierarchy))
            return 0;
        kind = TARGET_CPU_GROUP;
    }
    uint32_t inode = cgroup_inode(cgroup), *hint = target_hint(inode);
    if (hint && targets_have_cgroup(kind, cgroup_inode(PEEK(parent->cgroup)))) {
        uint64_t key = TARGET_KEY(kind, inode);
        *hint = 1;
        map_update(&targets, &key, &inherited, 0);
    }
    return 0;
}
