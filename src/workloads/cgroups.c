#include "workloads/cgroups.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "os/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct pending_cgroup {
    uint32_t id;
    char *path;
};

struct cgroup_bfs {
    int mount;
    cgroup_visitor *visit;
    void *context;
    struct pending_cgroup *queue;
    size_t count, capacity;
    int cause;
};

/* A cgroup may go meanwhile, or be closed to this user. Any other failure would hide workloads. */
static void note_failure(struct cgroup_bfs *walk)
{
    if (errno != ENOENT && errno != ENODEV && errno != ENOTDIR && errno != EACCES && errno != EPERM)
        walk->cause = errno;
}

static void walk_child(struct cgroup_bfs *walk, struct pending_cgroup parent, int directory,
                       const char *name)
{
    char path[PATH_MAX];
    struct stat status;

    if (snprintf(path, sizeof(path), "%s/%s", parent.path, name) >= PATH_MAX)
        return;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW)) {
        note_failure(walk);
        return;
    }
    if (!S_ISDIR(status.st_mode))
        return;
    walk->visit(walk->context, (uint32_t)status.st_ino, parent.id, path);
    /* Two links mean no children. Most cgroups are leaves, and listing one means 50 files. */
    if (status.st_nlink != 2)
        *APPEND(walk->queue, walk->count, walk->capacity) =
            (struct pending_cgroup){(uint32_t)status.st_ino, copy_string(path)};
}

/* One directory is open at a time, however deep a tenant nests them. */
static void walk_children(struct cgroup_bfs *walk, struct pending_cgroup parent)
{
    _Alignas(struct dirent) char entries[16384];
    int directory = openat(walk->mount, parent.path[0] ? parent.path + 1 : ".",
                           O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    long size;

    if (directory < 0) {
        note_failure(walk);
        return;
    }
    while ((size = syscall(SYS_getdents64, directory, entries, sizeof(entries))) > 0) {
        for (long at = 0; at < size;) {
            const struct dirent *entry = (const struct dirent *)(entries + at);

            if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
                strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                walk_child(walk, parent, directory, entry->d_name);
            at += entry->d_reclen;
        }
    }
    if (size < 0)
        note_failure(walk);
    close(directory);
}

int cgroup_walk(const struct hierarchy *hierarchy, cgroup_visitor *visit, void *context,
                struct error *error)
{
    struct cgroup_bfs walk = {.visit = visit, .context = context};
    struct stat status;

    walk.mount = open(hierarchy->mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (walk.mount < 0 || fstat(walk.mount, &status)) {
        walk.cause = errno;
    } else {
        visit(context, (uint32_t)status.st_ino, 0, "/");
        *APPEND(walk.queue, walk.count, walk.capacity) =
            (struct pending_cgroup){(uint32_t)status.st_ino, copy_string("")};
    }
    for (size_t i = 0; i < walk.count; i++) {
        walk_children(&walk, walk.queue[i]);
        free(walk.queue[i].path);
    }
    free(walk.queue);
    if (walk.mount >= 0)
        close(walk.mount);
    if (walk.cause)
        return fail(error, ERROR_FAILED, "cannot list the cgroups in %s: %s", hierarchy->mount,
                    strerror(walk.cause));
    return 0;
}

bool cgroup_read(const struct hierarchy *hierarchy, const char *path, const char *file, char *text,
                 size_t room)
{
    char full[PATH_MAX];

    text[0] = '\0';
    return snprintf(full, sizeof(full), "%s%s/%s", hierarchy->mount, path, file) < PATH_MAX &&
           file_read_small(AT_FDCWD, full, text, room);
}

uint32_t cgroup_id(const struct hierarchy *hierarchy, const char *path)
{
    char *full = format_string("%s%s", hierarchy->mount, path);
    struct stat status;
    uint32_t id = stat(full, &status) ? 0 : (uint32_t)status.st_ino;

    free(full);
    return id;
}

bool cgroup_is_frozen(const struct cgroup_layout *layout, const char *path)
{
    char text[128];

    for (size_t i = 0; i < COUNT_OF(layout->freezers); i++) {
        const struct hierarchy *freezer = &layout->freezers[i];

        if (freezer->present &&
            cgroup_read(freezer, path, freezer->is_v2 ? "cgroup.events" : "freezer.state", text,
                        sizeof(text)) &&
            strstr(text, freezer->is_v2 ? "frozen 1" : "FROZEN"))
            return true;
    }
    return false;
}

/* "max" and "-1", which mean no limit, give 0. */
static uint64_t parse_setting(const char *text)
{
    return strspn(text, DIGITS) ? strtoull(text, NULL, 10) : 0;
}

bool cgroup_read_settings(const struct hierarchy *hierarchy, const char *path,
                          struct cpu_settings *settings)
{
    char text[64];

    *settings = (struct cpu_settings){0};
    if (!cgroup_read(hierarchy, path, hierarchy->is_v2 ? "cpu.weight" : "cpu.shares", text,
                     sizeof(text)))
        return cgroup_id(hierarchy, path);
    settings->weight = (uint32_t)parse_setting(text);
    settings->flags = hierarchy->is_v2 ? SETTING_V2 : SETTING_V1;
    if (cgroup_read(hierarchy, path, "cpu.idle", text, sizeof(text)))
        settings->flags |= SETTING_HAS_IDLE | (parse_setting(text) ? SETTING_IDLE : 0);
    /* This file is absent without CONFIG_CFS_BANDWIDTH, and in a cgroup that is being removed. */
    if (!cgroup_read(hierarchy, path, hierarchy->is_v2 ? "cpu.max" : "cpu.cfs_quota_us", text,
                     sizeof(text)))
        return cgroup_id(hierarchy, path);
    settings->quota_us = parse_setting(text);
    if (!settings->quota_us)
        return true;
    if (!hierarchy->is_v2 && !cgroup_read(hierarchy, path, "cpu.cfs_period_us", text, sizeof(text)))
        return false;
    const char *space = strchr(text, ' ');
    settings->period_us = (uint32_t)parse_setting(space ? space + 1 : text);
    if (cgroup_read(hierarchy, path, hierarchy->is_v2 ? "cpu.max.burst" : "cpu.cfs_burst_us", text,
                    sizeof(text))) {
        settings->flags |= SETTING_HAS_BURST;
        settings->burst_us = (uint32_t)parse_setting(text);
    }
    return true;
}

uint64_t cgroup_throttled_ns(const struct hierarchy *hierarchy, const char *path)
{
    const char *key = hierarchy->is_v2 ? "\nthrottled_usec " : "\nthrottled_time ";
    char text[1024];

    cgroup_read(hierarchy, path, "cpu.stat", text, sizeof(text));
    const char *line = strstr(text, key);
    return line ? parse_setting(line + strlen(key)) * (hierarchy->is_v2 ? NS_PER_US : 1) : 0;
}

/* The kernel writes paths relative to the reader's namespace: "/../other" is one of them. */
static bool path_from_real_root(const struct hierarchy *hierarchy, const char *relative, char *path)
{
    text_copy(path, PATH_MAX, hierarchy->namespace_root);
    for (; text_after(relative, "/../") || !strcmp(relative, "/.."); relative += 3) {
        char *last = strrchr(path, '/');

        if (!last)
            return false;
        *last = '\0';
    }
    size_t length = strlen(path);
    if (!length || strcmp(relative, "/") != 0)
        text_copy(path + length, PATH_MAX - length, relative[0] ? relative : "/");
    return !strchr(path, UNKNOWN_COMPONENT);
}

static bool find_path(const struct hierarchy *hierarchy, const char *lines, char *path)
{
    char relative[PATH_MAX] = "";

    if (hierarchy->present && cgroup_listed_path(lines, hierarchy->id, relative))
        return path_from_real_root(hierarchy, relative, path);
    text_copy(path, PATH_MAX, "/");
    return true;
}

bool cgroup_listed_path(const char *lines, int hierarchy_id, char path[PATH_MAX])
{
    for (const char *line = lines; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        const char *start = memchr(line, '/', length);

        if (start && strtol(line, NULL, 10) == hierarchy_id) {
            text_copy_part(path, PATH_MAX, start, length - (size_t)(start - line));
            text_remove_suffix(path, " (deleted)");
            return true;
        }
        line += length;
    }
    return false;
}

int cgroups_of_task(const struct cgroup_layout *layout, int tid, struct task_cgroups *found,
                    struct error *error)
{
    char *file = format_string("%s/%d/cgroup", layout->proc, tid);
    char *lines = file_read_all(AT_FDCWD, file, CGROUP_LISTING_LIMIT, NULL);
    int cause = errno;

    free(file);
    if (!lines && (cause == ENOENT || cause == ESRCH))
        return fail(error, ERROR_FAILED, "there is no process or thread %d in %s", tid,
                    layout->proc);
    if (!lines)
        return fail(error, ERROR_FAILED, "cannot read %s/%d/cgroup: %s", layout->proc, tid,
                    strerror(cause));
    bool placed = find_path(&layout->cpu, lines, found->cpu) &&
                  find_path(&layout->units, lines, found->units);
    free(lines);
    if (!placed)
        return fail(error, ERROR_FAILED,
                    "cannot tell the cgroup of %d from inside this cgroup namespace; choose the "
                    "workload by name, or run in the host's namespace",
                    tid);
    return 0;
}
