/* Cgroups that are made, renamed and removed, and tasks that move between them. */
#pragma once

#include "bpf/blame_deferred.h"
#include "bpf/blame_threads.h"
#include "bpf/spill.h"

/* The 4.18 verifier has room for no more in one program. */
#define THREADS_PER_STEP 24

MAP(spilled, MAP_HASH, uint64_t, union spilled_record, 512, 0);

/* Perf output needs interrupts off. trace_cgroup_path_lock does that, and RHEL 8.0 lacks it. */
INLINE void send_cgroup_record(void *context, union spilled_record *record, uint64_t size,
                               enum ring_record_kind kind)
{
    if (!CONSTANT(cgroup_hooks_have_path)) {
        spill(&spilled, record);
        return;
    }
    output_or_spill(context, &records, &spilled, record, size);
    /* A container may be gone in a moment, and with it the files that name it. */
    if (kind != RECORD_CGROUP_MADE && kind != RECORD_MOVE)
        return;
    struct cpu_state *state = array_at(&cpus, this_cpu());
    struct group_list *list = array_at(&lists, this_cpu());
    uint64_t now_ns = monotonic_ns();
    if (state && list && (kind == RECORD_MOVE || now_ns - state->rang_ns > CGROUP_DOORBELL_NS)) {
        state->rang_ns = now_ns;
        ring_doorbell(context, list);
    }
}

INLINE void post_moved_thread(struct task_struct *thread, uint64_t moved_ns)
{
    if (!PEEK(thread->on_rq) || task_is_delayed(UNTRUSTED, thread))
        return;
    struct cpu_state *state = array_at(&cpus, task_cpu(UNTRUSTED, thread));
    if (!state)
        return;
    if (!moved_ns)
        moved_ns = PEEK(((struct rq *)state->rq)->clock);
    /* One arrival has the whole cfs_rq read, so further waiters of the same move need none. */
    if ((uint64_t)thread != state->running_task &&
        (moved_ns == state->moved_ns || task_is_realtime(UNTRUSTED, thread)))
        return;
    state->moved_ns = moved_ns;
    post_arrival(state, thread, moved_ns);
}

/* Returns whether threads are left. A `moved_ns` of 0 means now. */
INLINE bool post_moved_threads(struct thread_walk *walk, uint64_t moved_ns)
{
    struct list_head *node = (struct list_head *)walk->node;

#pragma unroll
    for (int i = 0; i < THREADS_PER_STEP; i++) {
        post_moved_thread(CONTAINER_OF(node, struct task_struct, thread_node), moved_ns);
        node = PEEK(node->next);
        if (!walk->end || (uint64_t)node == walk->end)
            return false;
    }
    walk->node = (uint64_t)node;
    return node;
}

/* The move is over, and no runqueue is locked. A whole process is reported by its leader alone. */
RAW_TRACEPOINT(cgroup_attach_task) int on_cgroup_move(uint64_t *arguments)
{
    struct cgroup *cgroup = (struct cgroup *)arguments[0];
    struct cgroup_root *root = PEEK(cgroup->root);
    /* A path was put before the task in 4.19 and RHEL 8.1. */
    uint64_t subject = arguments[1], is_process = arguments[2];
    OPAQUE(subject);
    OPAQUE(is_process);
    if (CONSTANT(cgroup_hooks_have_path)) {
        subject = is_process;
        is_process = arguments[3];
    }
    struct task_struct *task = (struct task_struct *)subject;
    uint32_t hierarchy = PEEK(root->hierarchy_id);

    if (hierarchy == CONSTANT(unit_hierarchy))
        forget_thread(PEEK(task->tgid));
    if (hierarchy != CONSTANT(cpu_hierarchy))
        return 0;

    union spilled_record record = {.cgroup.kind = RECORD_MOVE};
    struct thread_walk *walk = &record.move.rest;
    walk->node = (uint64_t)&task->thread_node;
    walk->end = is_process ? (uint64_t)&PEEK(task->signal)->thread_head : 0;
    if (!post_moved_threads(walk, 0))
        return 0;
    /* Userspace has the scan go on from here. */
    struct cfs_rq *queue = PEEK(((struct task_struct *)current_task())->se.cfs_rq);
    struct rq *rq = PEEK(queue->rq);
    walk->moved_ns = PEEK(rq->clock);
    send_cgroup_record(arguments, &record, sizeof(record.move), RECORD_MOVE);
    return 0;
}

INLINE int report_cgroup(uint64_t *arguments, enum ring_record_kind kind)
{
    struct cgroup *cgroup = (struct cgroup *)arguments[0];
    struct cgroup_root *root = PEEK(cgroup->root);
    union spilled_record whole = {.cgroup = {.kind = kind, .hierarchy = PEEK(root->hierarchy_id)}};
    struct cgroup_record *record = &whole.cgroup;

    if (record->hierarchy != CONSTANT(cpu_hierarchy) &&
        record->hierarchy != CONSTANT(unit_hierarchy))
        return 0;
    struct cgroup_subsys_state *parent = PEEK(cgroup->self.parent);
    struct kernfs_node *node = PEEK(cgroup->kn);
    record->id = cgroup_inode(cgroup);
    record->parent_id = cgroup_inode(PEEK(parent->cgroup));
    long size = read_kernel_string(record->name, sizeof(record->name), PEEK(node->name));
    send_cgroup_record(
        arguments, &whole,
        offsetof(struct cgroup_record, name) + BOUNDED(size - 1, CGROUP_NAME_SIZE) + 1, kind);
    return 0;
}

/* Names travel as the cgroup is made, so that one which lives a moment has a name all the same. */
RAW_TRACEPOINT(cgroup_mkdir) int on_mkdir(uint64_t *arguments)
{
    return report_cgroup(arguments, RECORD_CGROUP_MADE);
}

RAW_TRACEPOINT(cgroup_rmdir) int on_rmdir(uint64_t *arguments)
{
    return report_cgroup(arguments, RECORD_CGROUP_REMOVED);
}

/* Only cgroup v1 allows it. */
RAW_TRACEPOINT(cgroup_rename) int on_cgroup_rename(uint64_t *arguments)
{
    return report_cgroup(arguments, RECORD_CGROUP_RENAMED);
}
