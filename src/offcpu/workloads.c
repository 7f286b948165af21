#include "offcpu/workloads.h"

#include "base/index.h"
#include "base/units.h"
#include "workloads/resolver.h"

#include <string.h>

#define NAME_TIMEOUT_NS (500 * NS_PER_MS)

void profile_find_workloads(struct profile *profile, struct names *names)
{
    struct cgroup_layout layout = *names_layout(names);
    struct index by_pid = {0};

    if (profile->health.has_no_proc)
        return;
    memcpy(layout.proc, "/proc", sizeof("/proc")); /* the ids are of our own namespace */
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct profile_entry *entry = &profile->entries[i];
        struct task_cgroups cgroups;
        struct error ignored;

        if (!entry->thread.pid || entry->has_exited || index_find(&by_pid, entry->thread.pid))
            continue;
        const struct identity *bare =
            resolve_thread(&layout, (int)entry->thread.pid, &cgroups, &ignored);

        index_put(&by_pid, entry->thread.pid)->pointer = (void *)bare;
        if (bare)
            names_request(names, bare);
    }
    names_settle(names, NAME_TIMEOUT_NS);
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct identity *bare = index_pointer(&by_pid, profile->entries[i].thread.pid);

        if (bare && bare->labels[LABEL_CGROUP])
            profile->entries[i].workload = names_describe(names, bare);
    }
    INDEX_FOR_EACH (cell, &by_pid)
        identity_release(cell->pointer);
    index_free(&by_pid);
}
