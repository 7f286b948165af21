#include "offcpu/workloads.h"

#include "base/index.h"
#include "base/units.h"
#include "workloads/resolver.h"

#include <string.h>

#define NAME_TIMEOUT_NS (500 * NS_PER_MS)

static const struct identity *home_of(const struct cgroup_layout *layout, uint32_t pid)
{
    struct task_cgroups cgroups;
    struct error error;
    const struct identity *identity = resolve_thread(layout, (int)pid, &cgroups, &error);

    if (identity && identity->labels[LABEL_CGROUP])
        return identity;
    identity_release(identity);
    return NULL;
}

static bool release(void *context, struct index_cell *cell)
{
    (void)context;
    if (cell->pointer)
        identity_release(cell->pointer);
    return false;
}

void profile_find_workloads(struct profile *profile, const struct cgroup_layout *layout,
                            struct names *names)
{
    struct cgroup_layout ours = *layout;
    struct index by_pid = {0};

    if (profile->health.has_no_proc)
        return;
    memcpy(ours.proc, "/proc", sizeof("/proc")); /* the ids are of our own namespace */
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct profile_entry *entry = &profile->entries[i];

        if (!entry->thread.pid || entry->has_exited || index_find(&by_pid, entry->thread.pid))
            continue;

        const struct identity *bare = home_of(&ours, entry->thread.pid);

        index_put(&by_pid, entry->thread.pid)->pointer = (void *)bare;
        if (bare)
            names_request(names, bare);
    }
    names_settle(names, NAME_TIMEOUT_NS);
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct index_cell *cell = index_find(&by_pid, profile->entries[i].thread.pid);

        if (cell && cell->pointer)
            profile->entries[i].workload = names_describe(names, cell->pointer);
    }
    index_filter(&by_pid, release, NULL);
    index_free(&by_pid);
}
