/* Finds the hierarchies' real roots, from whichever namespaces this process is in. */
#include "workloads/cgroups.h"

#include "base/memory.h"
#include "base/text.h"
#include "os/files.h"
#include "workloads/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define MOUNTS_LIMIT (64 << 20)
#define PROCESS_LIST_LIMIT (64 << 20)
#define INITIAL_CGROUP_NAMESPACE_INODE 0xEFFFFFFBU

struct mount_search {
    struct hierarchy cpu, freezer, systemd, unified;
    bool saw_subtree;
    const char *subtrees_at; /* where a mount of a subtree will do, or NULL */
};

/*
 * mountinfo cannot say whether a mount shows the whole hierarchy, since it counts from the reader's
 * namespace. The inode number can: the root of every kernfs is 1.
 */
static void consider_mount(struct mount_search *search, struct hierarchy *hierarchy,
                           const char *path)
{
    struct statfs filesystem;
    struct stat status;

    if (hierarchy->present || strlen(path) >= PATH_MAX)
        return;
    char *members = format_string("%s/cgroup.procs", path);
    bool usable = !access(members, F_OK) && !statfs(path, &filesystem) && !stat(path, &status);
    free(members);
    if (!usable)
        return;
    bool is_live =
        filesystem.f_type == CGROUP_SUPER_MAGIC || filesystem.f_type == CGROUP2_SUPER_MAGIC;
    if (is_live && (uint32_t)status.st_ino != 1 &&
        !(search->subtrees_at && text_after(path, search->subtrees_at))) {
        search->saw_subtree = true;
        return;
    }
    hierarchy->present = true;
    text_copy(hierarchy->mount, PATH_MAX, path);
}

static void consider_line(struct mount_search *search, char *line, const char *prefix)
{
    struct cgroup_mount mount;

    if (!cgroup_mount_parse(line, &mount))
        return;
    char *path = format_string("%s%s", prefix, mount.point);
    if (mount.is_v2)
        consider_mount(search, &search->unified, path);
    if (mount.has_cpu)
        consider_mount(search, &search->cpu, path);
    if (mount.has_freezer)
        consider_mount(search, &search->freezer, path);
    if (mount.is_systemd)
        consider_mount(search, &search->systemd, path);
    free(path);
}

static char *read_under(const char *root, const char *path, size_t limit)
{
    char *full = format_string("%s%s", root, path);
    char *text = file_read_all(AT_FDCWD, full, limit, NULL);

    free(full);
    return text;
}

static void search_mounts(struct mount_search *search, const char *root, const char *mountinfo)
{
    char *text = read_under(root, mountinfo, MOUNTS_LIMIT);

    for (char *rest = text; rest;)
        consider_line(search, strsep(&rest, "\n"), root);
    free(text);
}

struct self_search {
    const struct hierarchy *hierarchy;
    const char *suffix;
    char found[PATH_MAX];
};

static void look_for_self(void *context, uint32_t id, uint32_t parent_id, const char *path)
{
    struct self_search *search = context;

    (void)id, (void)parent_id;
    if (search->found[0] || !text_ends_with(path, search->suffix))
        return;
    char *file = format_string("%s/cgroup.procs", path);
    char *members = read_under(search->hierarchy->mount, file, PROCESS_LIST_LIMIT);
    long self = getpid();
    for (char *rest = members; rest;) {
        if (strtol(strsep(&rest, "\n"), NULL, 10) == self)
            text_copy(search->found, PATH_MAX, path);
    }
    free(members);
    free(file);
}

/* No file gives it, so find this process in the real tree and take away its relative path. */
static void find_namespace_root(struct hierarchy *hierarchy, const char *own_listing)
{
    char relative[PATH_MAX], *root = hierarchy->namespace_root;
    struct self_search search = {.hierarchy = hierarchy, .suffix = relative};
    struct error ignored;
    size_t levels_up = 0;

    if (!hierarchy->present || !cgroup_listed_path(own_listing, hierarchy->id, relative))
        return;
    for (; text_after(search.suffix, "/../") || !strcmp(search.suffix, "/.."); search.suffix += 3)
        levels_up++;
    if (!strcmp(search.suffix, "/"))
        search.suffix = "";
    cgroup_walk(hierarchy, look_for_self, &search, &ignored);

    text_copy(root, PATH_MAX, search.found);
    text_remove_suffix(root, search.suffix);
    text_remove_suffix(root, "/");
    if (!search.found[0])
        text_copy(root, PATH_MAX, (char[]){UNKNOWN_COMPONENT, '\0'});
    for (size_t length = strlen(root); levels_up-- && length + 3 <= PATH_MAX; length += 2)
        memcpy(root + length, (char[]){'/', UNKNOWN_COMPONENT, '\0'}, 3);
}

static void find_namespace_roots(struct cgroup_layout *layout)
{
    struct stat status;

    if (stat("/proc/self/ns/cgroup", &status) || status.st_ino == INITIAL_CGROUP_NAMESPACE_INODE)
        return;
    char *listing = read_under("", "/proc/self/cgroup", CGROUP_LISTING_LIMIT);
    if (!listing)
        return;
    find_namespace_root(&layout->cpu, listing);
    if (layout->cpu.present && layout->cpu.id == layout->units.id)
        layout->units = layout->cpu;
    else
        find_namespace_root(&layout->units, listing);
    free(listing);
}

static int choose(struct cgroup_layout *layout, const struct mount_search *search,
                  struct error *error)
{
    bool cpu_is_v1 = search->cpu.id != 0;

    layout->cpu = cpu_is_v1 ? search->cpu : search->unified;
    /* On a v2 host, a name=systemd hierarchy is only what some old container left behind. */
    bool by_name = search->systemd.present && (cpu_is_v1 || !search->unified.present);
    layout->units = by_name ? search->systemd : search->unified;
    layout->freezers[0] = search->freezer;
    layout->freezers[1] = search->unified;

    if (search->saw_subtree && !layout->cpu.present)
        return fail(error, ERROR_FAILED,
                    "only this container's own cgroups are visible; mount the host's / with its "
                    "submounts, as `-v /:/host:ro` and `kubectl debug node/NAME` do, and pass "
                    "--root /host");
    if (cpu_is_v1 && !layout->cpu.present)
        return fail(error, ERROR_FAILED,
                    "the cgroup v1 hierarchy with the cpu controller is not mounted here; mount "
                    "it, or pass --root with the host's filesystem");
    if (!layout->cpu.present && !layout->units.present)
        return fail(error, ERROR_FAILED,
                    "no cgroup hierarchy is mounted; run `mount -t cgroup2 none /sys/fs/cgroup`, "
                    "or pass --root with the host's filesystem");
    print_debug("cgroups: CPU groups from %s, %s",
                layout->cpu.present ? layout->cpu.mount : "nowhere",
                cpu_is_v1 ? "the v1 hierarchy that has the cpu controller"
                          : "since no v1 hierarchy has the cpu controller");
    print_debug("cgroups: units from %s, %s",
                layout->units.present ? layout->units.mount : "nowhere",
                by_name     ? "the name=systemd hierarchy of a v1 host"
                : cpu_is_v1 ? "since no name=systemd hierarchy is mounted"
                            : "since the host uses v2");
    return 0;
}

int cgroup_layout_read(struct cgroup_layout *layout, const char *root, struct error *error)
{
    struct mount_search search = {.unified.is_v2 = true};
    struct stat status;
    char prefix[PATH_MAX / 2];

    *layout = (struct cgroup_layout){.proc = "/proc"};
    if (root && stat(root, &status))
        return fail(error, ERROR_FAILED, "cannot use --root %s: %s", root, strerror(errno));
    if (root && !S_ISDIR(status.st_mode))
        return fail(error, ERROR_FAILED, "--root %s is not a directory", root);
    text_copy(prefix, sizeof(prefix), root ? root : "");
    while (text_remove_suffix(prefix, "/"))
        continue;

    char *listing = prefix[0] ? read_under(prefix, "/proc/1/cgroup", CGROUP_LISTING_LIMIT) : NULL;
    if (listing) {
        snprintf(layout->proc, sizeof(layout->proc), "%s/proc", prefix);
        search_mounts(&search, prefix, "/proc/1/mountinfo");
    } else if (!(listing = read_under("", "/proc/self/cgroup", CGROUP_LISTING_LIMIT))) {
        return fail(error, ERROR_FAILED, "cannot read /proc/self/cgroup: %s; mount /proc",
                    strerror(errno));
    }
    search.cpu.id = v1_hierarchy_id(listing, "cpu");
    search.systemd.id = v1_hierarchy_id(listing, "name=systemd");
    free(listing);
    /* A hierarchy is the same wherever it is mounted, so any whole view of it will do. */
    search_mounts(&search, "", "/proc/self/mountinfo");
    /* A node of kind or minikube is a container, which has no whole view to give. */
    if (root && !(search.cpu.id ? search.cpu.present : search.unified.present)) {
        char *cgroupfs = format_string("%s/sys/fs/cgroup", prefix);

        search.subtrees_at = cgroupfs;
        search_mounts(&search, "", "/proc/self/mountinfo");
        layout->is_subtree = search.saw_subtree;
        search.subtrees_at = NULL;
        free(cgroupfs);
    }

    if (choose(layout, &search, error))
        return -1;
    find_namespace_roots(layout);
    return 0;
}
