#include "offcpu/workloads.h"

#include "base/index.h"
#include "base/units.h"
#include "workloads/resolver.h"

#include <string.h>

#define NAME_TIMEOUT_NS (500 * NS_PER_MS)

/* Each entry has two: the one that waited, and its waker. */
static struct profile_thread *thread_at(struct profile *profile, size_t position)
{
    struct profile_entry *entry = &profile->entries[position / 2];

    return position % 2 ? &entry->waker : &entry->thread;
}

void profile_find_workloads(struct profile *profile, struct names *names)
{
    struct cgroup_layout layout = *names_layout(names);
    struct index by_pid = {0};

    if (profile->health.has_no_proc)
        return;
    memcpy(layout.proc, "/proc", sizeof("/proc")); /* the ids are of our own namespace */
    for (size_t i = 0; i < 2 * profile->entry_count; i++) {
        const struct profile_thread *thread = thread_at(profile, i);
        struct task_cgroups cgroups;
        struct error ignored;

        if (!thread->pid || thread->has_exited || index_find(&by_pid, thread->pid))
            continue;
        const struct identity *bare = resolve_thread(&layout, (int)thread->pid, &cgroups, &ignored);

        index_put(&by_pid, thread->pid)->pointer = (void *)bare;
        if (bare)
            names_request(names, bare);
    }
    names_settle(names, NAME_TIMEOUT_NS);
    for (size_t i = 0; i < 2 * profile->entry_count; i++) {
        const struct identity *bare = index_pointer(&by_pid, thread_at(profile, i)->pid);

        if (bare && bare->labels[LABEL_CGROUP])
            thread_at(profile, i)->workload = names_describe(names, bare);
    }
    INDEX_FOR_EACH (cell, &by_pid)
        identity_release(cell->pointer);
    index_free(&by_pid);
}
