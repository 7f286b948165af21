#include "workloads/lookup.h"

#include "base/memory.h"
#include "base/text.h"
#include "os/files.h"
#include "workloads/formats.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

void lookup_finish(struct lookup *lookup)
{
    stores_close(lookup->host);
    stores_close(lookup->tenant);
    index_free_all(&lookup->ancestors);
}

static bool has_sources(const struct layer *layer)
{
    for (enum name_source source = 0; source < SOURCE_COUNT; source++) {
        if (source_applies(source, layer))
            return true;
    }
    return false;
}

bool lookup_is_needed(const char *path)
{
    struct lineage lineage;

    lineage_from_path(&lineage, path);
    for (size_t i = 0; i < lineage.count; i++) {
        if (has_sources(&lineage.layers[i]))
            return true;
    }
    return false;
}

static struct stores *host_stores(struct lookup *lookup)
{
    if (!lookup->host)
        lookup->host =
            stores_open(open(lookup->root, O_PATH | O_DIRECTORY | O_CLOEXEC), STORES_OF_HOST);
    return lookup->host;
}

/* A container's filesystem, through one of its processes. cgroupfs numbers them as /proc does. */
static int open_container_root(const struct lookup *lookup, const char *container)
{
    static const char *const lists[] = {"init.scope/cgroup.procs", "cgroup.procs",
                                        "container/init.scope/cgroup.procs",
                                        "container/cgroup.procs", "init/cgroup.procs"};
    const struct hierarchy *hierarchies[] = {&lookup->layout->cpu, &lookup->layout->units};
    char members[32], root[64];

    for (size_t i = 0; i < COUNT_OF(hierarchies) * COUNT_OF(lists); i++) {
        const struct hierarchy *hierarchy = hierarchies[i / COUNT_OF(lists)];

        if (!hierarchy->present || !cgroup_read(hierarchy, container, lists[i % COUNT_OF(lists)],
                                                members, sizeof(members)))
            continue;
        snprintf(root, sizeof(root), "/proc/%ld/root", strtol(members, NULL, 10));
        int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory >= 0)
            return directory;
    }
    return -1;
}

/* The container or user whose files describe a layer; NULL for the host. */
static const struct layer *owner_layer(const struct lineage *lineage, size_t index)
{
    while (index--) {
        const struct layer *outer = &lineage->layers[index];

        if (layer_is_container(outer) || layer_user(outer) > 0)
            return outer;
    }
    return NULL;
}

static struct stores *tenant_stores(struct lookup *lookup, const char *path,
                                    const struct layer *owner)
{
    uint64_t key = hash_bytes(0, path, owner->length);
    char container[PATH_MAX];

    if (lookup->tenant && lookup->tenant_key == key)
        return lookup->tenant;
    stores_close(lookup->tenant);
    text_copy_part(container, sizeof(container), path, owner->length);
    lookup->tenant_key = key;
    if (layer_is_container(owner))
        lookup->tenant = stores_open(open_container_root(lookup, container), STORES_OF_CONTAINER);
    else
        lookup->tenant =
            stores_open(stores_open_home(host_stores(lookup), layer_user(owner)), STORES_OF_USER);
    return lookup->tenant;
}

struct sibling_count {
    uint32_t id;
    unsigned older, younger;
};

static bool count_sibling(void *context, int directory, const char *name)
{
    struct sibling_count *count = context;
    struct stat status;

    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode)) {
        count->older += (uint32_t)status.st_ino < count->id;
        count->younger += (uint32_t)status.st_ino > count->id;
    }
    return !count->older;
}

/* The kubelet's files leave it out. But it is made before its pod's others, and inodes count up. */
static bool is_pause_container(const struct lookup *lookup, const char *path,
                               const struct layer *layer)
{
    const struct hierarchy *cpu = &lookup->layout->cpu;

    if (!cpu->present || !layer_has_container_id(layer) ||
        !lookup->enter(lookup->context, AREA_CGROUPS))
        return false;
    char *own = format_string("%.*s", (int)layer->length, path);
    char *pod = format_string("%s%s/..", cpu->mount, own);
    struct sibling_count count = {.id = cgroup_id(cpu, own)};

    directory_list(open(pod, O_RDONLY | O_DIRECTORY | O_CLOEXEC), count_sibling, &count);
    free(own);
    free(pod);
    return count.id && !count.older && count.younger;
}

/* Returns whether the names are complete, so that no retry is needed. */
static bool look_up_layer(struct lookup *lookup, const char *path, const struct layer *layer,
                          const struct layer *owner, struct found_names *found)
{
    if (!has_sources(layer) || (owner && !layer_is_container(owner) && !lookup->reads_homes))
        return true;
    for (enum name_source source = 0; source < SOURCE_COUNT && !found->runtime; source++) {
        if (!source_applies(source, layer) ||
            !lookup->enter(lookup->context, owner ? AREA_TENANT : source))
            continue;
        struct found_names before = *found;
        stores_look_up(owner ? tenant_stores(lookup, path, owner) : host_stores(lookup), source,
                       layer, found);
        print_debug("names: %s's files %s a workload whose path fits that runtime",
                    source_name(source),
                    memcmp(&before, found, sizeof(before)) != 0 ? "named" : "did not name");
    }
    if (layer->pod_uid[0] && !found->pod[0])
        return false;
    if (layer->pod_uid[0] && !found->container[0] && is_pause_container(lookup, path, layer))
        text_copy(found->container, NAME_SIZE, SANDBOX_NAME);
    return found->container[0] || (layer->pod_uid[0] && !layer_has_container_id(layer));
}

struct names_result lookup_names(struct lookup *lookup, const struct identity *bare)
{
    const char *path = bare->labels[LABEL_CGROUP];
    struct found_names found[MAX_LAYERS] = {0};
    struct names_result result = {.complete = true};
    struct lineage lineage;

    lineage_from_path(&lineage, path);
    for (size_t i = 0; i < lineage.count; i++) {
        result.complete &=
            look_up_layer(lookup, path, &lineage.layers[i], owner_layer(&lineage, i), &found[i]);
        result.field_count += !!found[i].container[0] + !!found[i].pod[0] + !!found[i].image[0];
    }
    result.identity = identity_with_names(bare, found);
    return result;
}

static bool read_ancestor(struct lookup *lookup, const char *path, struct cpu_settings *settings)
{
    struct index_cell *cell = index_put(&lookup->ancestors, hash_string(0, path));

    if (!cell->pointer && cgroup_read_settings(&lookup->layout->cpu, path, settings))
        cell->pointer = memcpy(allocate(1, sizeof(*settings)), settings, sizeof(*settings));
    if (cell->pointer)
        *settings = *(struct cpu_settings *)cell->pointer;
    return cell->pointer;
}

struct settings_result lookup_settings(struct lookup *lookup, const char *path)
{
    struct settings_result result = {0};
    char prefix[PATH_MAX];

    if (!lookup->layout->cpu.present || !lookup->enter(lookup->context, AREA_CGROUPS))
        return result;
    for (const char *at = path; *at; at++)
        result.count += at[0] == '/' && at[1];
    result.levels = allocate(result.count, sizeof(*result.levels));
    result.complete = true;
    for (size_t level = 0, end = 0; level < result.count && result.complete; level++) {
        end += 1 + strcspn(path + end + 1, "/");
        text_copy_part(prefix, sizeof(prefix), path, end);
        result.complete =
            path[end] ? read_ancestor(lookup, prefix, &result.levels[level])
                      : cgroup_read_settings(&lookup->layout->cpu, prefix, &result.levels[level]);
    }
    return result;
}
