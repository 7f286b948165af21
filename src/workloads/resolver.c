#include "workloads/resolver.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"
#include "os/files.h"
#include "os/thread_times.h"
#include "workloads/classify.h"

#include <fcntl.h>
#include <stdlib.h>

struct cgroup_role cgroup_role_of(const char *path)
{
    struct lineage lineage;

    if (!path)
        return (struct cgroup_role){0};
    lineage_from_path(&lineage, path);
    return (struct cgroup_role){path, !cgroup_is_shared(path),
                                lineage.count ? lineage.layers[0].length : 0};
}

/* Such as /docker, where containers have cgroups of their own only in the other hierarchy. */
static bool holds_unit(const struct cgroup_role *cpu, const struct cgroup_role *unit)
{
    const char *below = unit->is_workload ? text_after(unit->path, cpu->path) : NULL;

    return below && *below == '/' && unit->outer_length > (size_t)(below - unit->path);
}

enum task_owner resolve_owner(const struct task_place *task)
{
    if (task->cpu.is_workload && !holds_unit(&task->cpu, &task->unit))
        return OWNER_CPU_GROUP;
    if (task->is_kernel_thread)
        return OWNER_KERNEL_THREAD;
    return task->unit.is_workload ? OWNER_UNIT : OWNER_PROCESS;
}

enum party_kind owner_kind(enum task_owner owner)
{
    if (owner == OWNER_CPU_GROUP)
        return KIND_WORKLOAD;
    return owner == OWNER_KERNEL_THREAD ? KIND_KERNEL : KIND_HOST;
}

uint64_t cgroup_key(enum party_kind kind, const char *path)
{
    return hash_string(kind, path);
}

const struct identity *resolve_cgroup(enum party_kind kind, const char *path)
{
    char *workload = format_string("%.*s", (int)workload_path_length(path), path);
    const struct identity *identity =
        identity_from_path(cgroup_key(kind, workload), kind, workload);

    free(workload);
    return identity;
}

const struct identity *resolve_task(const struct task_place *task)
{
    enum task_owner owner = resolve_owner(task);
    enum party_kind kind = owner_kind(owner);
    char name[COMM_SIZE];

    if (owner == OWNER_CPU_GROUP || owner == OWNER_UNIT)
        return resolve_cgroup(kind, owner == OWNER_UNIT ? task->unit.path : task->cpu.path);
    text_copy_part(name, sizeof(name), task->process,
                   strcspn(task->process, owner == OWNER_KERNEL_THREAD ? "/" : ""));
    /* A process may be named like a path, and must not share that cgroup's key. */
    return identity_new(&(struct identity){
        .key = hash_string(~(uint64_t)kind, name), .kind = kind, .labels[LABEL_NAME] = name});
}

static void read_proc(const struct cgroup_layout *layout, long id, const char *file, char *text,
                      size_t room)
{
    char *path = format_string("%s/%ld/%s", layout->proc, id, file);

    file_read_small(AT_FDCWD, path, text, room);
    free(path);
}

const struct identity *resolve_thread(const struct cgroup_layout *layout, int tid,
                                      struct task_cgroups *cgroups, struct error *error)
{
    char text[1024];

    if (cgroups_of_task(layout, tid, cgroups, error) < 0)
        return NULL;
    struct task_place task = {cgroup_role_of(cgroups->cpu), cgroup_role_of(cgroups->units),
                              .process = text};
    struct thread_stat state = {0};

    /* Each further file is read only if the answer depends on it. */
    if (resolve_owner(&task) == OWNER_CPU_GROUP)
        return resolve_task(&task);
    read_proc(layout, tid, "stat", text, sizeof(text));
    task.is_kernel_thread = thread_stat_parse(text, &state) && state.is_kernel;
    if (resolve_owner(&task) == OWNER_UNIT)
        return resolve_task(&task);
    read_proc(layout, tid, "status", text, sizeof(text));
    const char *tgid = strstr(text, "\nTgid:");
    read_proc(layout, tgid ? strtol(tgid + strlen("\nTgid:"), NULL, 10) : tid, "comm", text,
              sizeof(text));
    text_remove_suffix(text, "\n");
    return text[0] ? resolve_task(&task) : special_identity(KEY_UNKNOWN);
}
