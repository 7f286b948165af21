#include "trace/targets.h"

#include "base/index.h"
#include "base/units.h"
#include "bpf/target_keys.h"
#include "workloads/resolver.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HOST_PID_NAMESPACE 0xeffffffcU
#define NAME_TIMEOUT_NS (2 * NS_PER_S)

extern const struct embedded embedded_pid_level_418, embedded_pid_level_510;

struct targets {
    const struct selector *selector;
    struct selector workloads; /* the selector without its processes and threads */
    struct names *names;
    struct map *map, *hints;

    struct index cgroups; /* the keys of the chosen ones */
    bool by_cpu_group, by_unit;
    char *description;
};

/* Every cgroup of the host, each with the labels of the workload that it belongs to. */
struct cgroup_list {
    struct names *names;
    enum target_kind kind; /* of the hierarchy being walked */
    uint64_t *keys;
    const struct identity **identities;
    size_t count, key_capacity, identity_capacity;
};

static void append_cgroup(void *context, uint32_t id, uint32_t parent_id, const char *path)
{
    struct cgroup_list *list = context;
    const struct identity *named = resolve_cgroup(KIND_WORKLOAD, path);

    names_complete(list->names, &named);
    struct identity draft = {.key = named->key, .kind = named->kind};
    size_t count = list->count;

    (void)parent_id;
    memcpy(draft.labels, named->labels, sizeof(draft.labels));
    draft.labels[LABEL_CGROUP] = path;
    *APPEND(list->keys, count, list->key_capacity) = TARGET_KEY(list->kind, id);
    *APPEND(list->identities, list->count, list->identity_capacity) = identity_new(&draft);
    identity_release(named);
}

static void cgroup_list_free(struct cgroup_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        identity_release(list->identities[i]);
    free(list->identities);
    free(list->keys);
}

static int list_cgroups(struct cgroup_list *list, const struct targets *targets,
                        struct error *error)
{
    const struct cgroup_layout *layout = names_layout(targets->names);
    bool one_hierarchy = layout->units.present && layout->units.id == layout->cpu.id;

    *list = (struct cgroup_list){.names = targets->names, .kind = TARGET_CPU_GROUP};
    if (layout->cpu.present && !one_hierarchy &&
        cgroup_walk(&layout->cpu, append_cgroup, list, error) < 0)
        return -1;
    list->kind = TARGET_UNIT;
    return layout->units.present ? cgroup_walk(&layout->units, append_cgroup, list, error) : 0;
}

/* A path that both hierarchies have is followed by its CPU group, which is cheaper to find. */
static void choose_cgroups(struct targets *targets, const struct cgroup_list *list)
{
    struct index paths = {0};

    index_clear(&targets->cgroups);
    for (size_t i = 0; i < list->count; i++) {
        const char *path = list->identities[i]->labels[LABEL_CGROUP];
        bool is_root = strcmp(path, "/") == 0;

        if (!selector_matches(&targets->workloads, list->identities[i]))
            continue;
        if (!index_put(&paths, hash_string(0, path))->number++)
            index_put(&targets->cgroups, list->keys[i]);
        if (is_root && list->keys[i] >> 32 == TARGET_CPU_GROUP)
            index_put(&targets->cgroups, TARGET_KEY(TARGET_CPU_GROUP, 0));
    }
    index_free(&paths);
}

static void describe(struct targets *targets, const struct cgroup_list *list)
{
    const struct selector *selector = targets->selector;
    size_t count = selector->tids.count + selector->pids.count;
    struct index workloads = {0};
    char *first = NULL;

    if (selector->tids.count)
        first = format_string("thread %d", selector->tids.items[0]);
    else if (selector->pids.count)
        first = format_string("process %d", selector->pids.items[0]);
    for (size_t i = 0; i < list->count; i++) {
        if (!index_find(&targets->cgroups, list->keys[i]))
            continue;
        index_put(&workloads, list->identities[i]->key);
        if (!first)
            first = copy_string(list->identities[i]->labels[LABEL_NAME]);
    }
    count += workloads.count;
    targets->description = count > 1 ? format_string("%s and %zu more", first, count - 1)
                                     : copy_string(first ? first : "every thread");
    free(first);
    index_free(&workloads);
}

static int find_workloads(struct targets *targets, struct cgroup_list *list, struct error *error)
{
    /* The first walk only starts the reading of names. */
    if (list_cgroups(list, targets, error) < 0)
        return -1;
    names_settle(targets->names, NAME_TIMEOUT_NS);
    cgroup_list_free(list);
    if (list_cgroups(list, targets, error) < 0 ||
        selector_check(&targets->workloads, list->identities, list->count, error) < 0)
        return -1;
    choose_cgroups(targets, list);
    INDEX_FOR_EACH (cell, &targets->cgroups) {
        targets->by_cpu_group |= cell->key >> 32 == TARGET_CPU_GROUP;
        targets->by_unit |= cell->key >> 32 == TARGET_UNIT;
    }
    return 0;
}

/* System calls take ids of our own namespace, while /proc may show another's. */
static bool thread_exists(int tid)
{
    return kill(tid, 0) == 0 || errno != ESRCH;
}

static int check_ids(const struct selector *selector, struct error *error)
{
    for (size_t i = 0; i < selector->tids.count; i++)
        if (!thread_exists(selector->tids.items[i]))
            return fail(error, ERROR_FAILED, "there is no thread %d; 'ps -eL' lists them",
                        selector->tids.items[i]);
    for (size_t i = 0; i < selector->pids.count; i++) {
        int pid = selector->pids.items[i];

        if (!thread_exists(pid))
            return fail(error, ERROR_FAILED, "there is no process %d; 'ps -e' lists them", pid);
        if (syscall(SYS_tgkill, pid, pid, 0) < 0 && errno == ESRCH)
            return fail(error, ERROR_FAILED, "%d is a thread, not a process; use -t %d", pid, pid);
    }
    if ((selector->tids.count || selector->pids.count) &&
        (selector->namespaces.count || selector->qos_classes.count || selector->cgroups.count))
        return fail(error, ERROR_USAGE, "-n, --qos and --cgroup cannot narrow -p or -t");
    return 0;
}

struct targets *targets_open(const struct selector *selector, const struct trace_options *options,
                             struct error *error)
{
    struct targets *targets = allocate(1, sizeof(*targets));
    struct cgroup_list list = {0};

    *targets = (struct targets){
        .selector = selector,
        .workloads = {.names = selector->names,
                      .namespaces = selector->namespaces,
                      .qos_classes = selector->qos_classes,
                      .cgroups = selector->cgroups},
        .names = trace_open_names(options, error),
    };
    if (!targets->names || check_ids(selector, error) < 0 ||
        (!selector_is_empty(&targets->workloads) && find_workloads(targets, &list, error) < 0)) {
        targets_close(targets);
        targets = NULL;
    } else {
        describe(targets, &list);
    }
    cgroup_list_free(&list);
    return targets;
}

void targets_close(struct targets *targets)
{
    if (!targets)
        return;
    names_close(targets->names);
    index_free(&targets->cgroups);
    free(targets->description);
    free(targets);
}

static int find_pid_level(const struct kernel *kernel, uint64_t inode, uint32_t *level,
                          struct error *error)
{
    struct object *probe =
        tracer_open(kernel, &embedded_pid_level_418, &embedded_pid_level_510, error);
    uint32_t zero = 0;
    int result = -1;

    if (!probe)
        return -1;
    if (object_set_constant(probe, "pid_namespace", inode, error) == 0 &&
        object_load(probe, kernel->types, error) == 0 &&
        object_attach(probe, "find_level", error) == 0) {
        /* Sleeping is a context switch, which runs the probe on this very thread. */
        for (int tries = 0; tries < 100 && !*level; tries++) {
            usleep(1000);
            map_lookup(object_map(probe, "found_level"), &zero, level);
        }
        result = *level ? 0
                        : fail(error, ERROR_FAILED,
                               "cannot find this PID namespace in the kernel; run in the host's");
    }
    object_close(probe);
    return result;
}

/* The kernel lists the v2 hierarchy first, then the v1 ones in the order of their numbers. */
static uint64_t hierarchy_position(const struct hierarchy *hierarchy)
{
    FILE *file = hierarchy->present && hierarchy->id ? fopen("/proc/self/cgroup", "re") : NULL;
    uint64_t position = 0;
    char *line = NULL;
    size_t capacity = 0;

    if (!file)
        return 0;
    while (getline(&line, &capacity, file) > 0) {
        long id = strtol(line, NULL, 10);
        position += id > 0 && id <= hierarchy->id;
    }
    free(line);
    fclose(file);
    return position;
}

static uint64_t id_bits(const struct id_list *ids)
{
    uint64_t bits = 0;

    for (size_t i = 0; i < ids->count; i++)
        bits |= TARGET_BIT(ids->items[i]);
    return bits;
}

int targets_prepare(struct targets *targets, const struct kernel *kernel, struct object *object,
                    struct error *error)
{
    const struct cgroup_layout *layout = names_layout(targets->names);
    struct stat space = {.st_ino = HOST_PID_NAMESPACE};
    uint32_t level = 0;

    if (stat("/proc/self/ns/pid", &space) == 0 && space.st_ino != HOST_PID_NAMESPACE &&
        find_pid_level(kernel, space.st_ino, &level, error) < 0)
        return -1;

    const struct constant_value constants[] = {
        {"targets_everyone", selector_is_empty(targets->selector)},
        {"targets_threads", id_bits(&targets->selector->tids)},
        {"targets_processes", id_bits(&targets->selector->pids)},
        {"targets_cpu_groups", targets->by_cpu_group},
        {"targets_units", targets->by_unit},
        {"targets_pid_level", level},
        {"targets_pid_namespace", space.st_ino},
        {"targets_unit_position", hierarchy_position(&layout->units)},
        {"targets_unit_hierarchy", layout->units.present ? (uint64_t)layout->units.id : UINT64_MAX},
        {"targets_cpu_hierarchy", layout->cpu.present ? (uint64_t)layout->cpu.id : UINT64_MAX},
    };
    return object_set_constants(object, constants, COUNT_OF(constants), error);
}

static int add_target(const struct targets *targets, uint64_t key, struct error *error)
{
    uint32_t listed = 1, slot = (uint32_t)key % TARGET_HINTS;
    int result = map_update(targets->map, &key, &listed);

    if (result == 0 && key >> 32 >= TARGET_CPU_GROUP)
        result = map_update(targets->hints, &slot, &listed);
    if (result == -E2BIG)
        return fail(error, ERROR_FAILED, "more than %d cgroups are chosen; narrow the choice",
                    TARGETS_MAX);
    return result < 0 ? fail(error, ERROR_FAILED, "cannot choose threads: %s", strerror(-result))
                      : 0;
}

static int add_cgroups(const struct targets *targets, struct error *error)
{
    INDEX_FOR_EACH (cell, &targets->cgroups)
        if (add_target(targets, cell->key, error) < 0)
            return -1;
    return 0;
}

int targets_attach(struct targets *targets, struct object *object, struct error *error)
{
    const struct id_list *tids = &targets->selector->tids, *pids = &targets->selector->pids;

    targets->map = object_map(object, "targets");
    targets->hints = object_map(object, "target_hints");
    for (size_t i = 0; i < tids->count; i++)
        if (add_target(targets, TARGET_KEY(TARGET_THREAD, tids->items[i]), error) < 0)
            return -1;
    for (size_t i = 0; i < pids->count; i++)
        if (add_target(targets, TARGET_KEY(TARGET_PROCESS, pids->items[i]), error) < 0)
            return -1;
    if (add_cgroups(targets, error) < 0)
        return -1;
    return targets->cgroups.count ? object_attach(object, "targets_inherit", error) : 0;
}

/* targets_inherit may have added a cgroup since the walk, so a key goes only when missed twice. */
static void drop_vanished_cgroups(const struct targets *targets)
{
    uint64_t *keys = NULL, key = 0;
    size_t count = 0, capacity = 0;

    for (const void *last = NULL; map_next_key(targets->map, last, &key) == 0; last = &key)
        if (key >> 32 >= TARGET_CPU_GROUP && !index_find(&targets->cgroups, key))
            *APPEND(keys, count, capacity) = key;
    for (size_t i = 0; i < count; i++) {
        uint32_t value = 0, missed = UINT32_MAX;

        if (map_lookup(targets->map, &keys[i], &value) == 0 && value == missed)
            map_delete(targets->map, &keys[i]);
        else
            map_update(targets->map, &keys[i], &missed);
    }
    free(keys);
}

int targets_refresh(struct targets *targets, struct error *error)
{
    struct cgroup_list list;

    if (selector_is_empty(&targets->workloads))
        return 0;
    int result = list_cgroups(&list, targets, error);
    if (result == 0) {
        choose_cgroups(targets, &list);
        drop_vanished_cgroups(targets);
        result = add_cgroups(targets, error);
    }
    cgroup_list_free(&list);
    return result;
}

/* kill() succeeds on a zombie, and a group leader stays a zombie until its other threads exit. */
static bool has_ended(int id, bool whole_process)
{
    char path[40], text[4096] = "";

    if (!thread_exists(id))
        return true;
    if (readlink("/proc/self", text, 20) < 0 || strtol(text, NULL, 10) != getpid())
        return false;
    snprintf(path, sizeof(path), "/proc/%d/status", id);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    fclose(file);
    return strstr(text, "\nState:\tZ") && (!whole_process || strstr(text, "\nThreads:\t1\n"));
}

bool targets_have_ended(const struct targets *targets)
{
    const struct id_list *tids = &targets->selector->tids, *pids = &targets->selector->pids;

    for (size_t i = 0; i < tids->count; i++)
        if (!has_ended(tids->items[i], false))
            return false;
    for (size_t i = 0; i < pids->count; i++)
        if (!has_ended(pids->items[i], true))
            return false;
    return selector_is_empty(&targets->workloads) && (tids->count || pids->count);
}

const char *targets_description(const struct targets *targets)
{
    return targets->description;
}

struct names *targets_names(const struct targets *targets)
{
    return targets->names;
}
