#include "why/cgroup_finder.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/clock.h"
#include "workloads/classify.h"
#include "workloads/resolver.h"
#include "workloads/tree.h"

#include <stdlib.h>
#include <string.h>

/* The rings fill meanwhile, so walking cgroupfs and waiting for names get this much a second. */
#define TIMEOUT_NS (100 * NS_PER_MS)

struct found_cgroup {
    char *path;
    const struct identity *bare, *named;
};

struct hierarchy_cache {
    struct cgroup_finder *finder;
    enum why_hierarchy kind;
    const struct hierarchy *hierarchy;
    struct tree tree;
    uint64_t scanned_ns;
    struct index found; /* by inode; NULL for a cgroup removed before it was found */
};

struct cgroup_finder {
    struct names *names;
    why_listener *listener;
    void *context;
    uint64_t spent_ns, refreshed_ns;
    struct hierarchy_cache caches[WHY_HIERARCHY_COUNT];
};

/* After a failure the cgroups stay unnamed, and tasks go by their process. */
static void scan(struct hierarchy_cache *cache)
{
    struct error ignored;

    cache->scanned_ns = clock_kernel_ns();
    if (cache->hierarchy->present)
        tree_scan(&cache->tree, cache->hierarchy, &ignored);
}

struct cgroup_finder *cgroup_finder_open(struct names *names, why_listener *listener, void *context)
{
    const struct cgroup_layout *layout = names_layout(names);
    struct cgroup_finder *finder = allocate(1, sizeof(*finder));

    *finder = (struct cgroup_finder){
        .names = names,
        .listener = listener,
        .context = context,
        .caches = {{finder, WHY_CPU_HIERARCHY, .hierarchy = &layout->cpu},
                   {finder, WHY_UNIT_HIERARCHY, .hierarchy = &layout->units}},
    };
    for (int i = 0; i < WHY_HIERARCHY_COUNT; i++)
        scan(&finder->caches[i]);
    return finder;
}

static void free_found(struct found_cgroup *found)
{
    if (!found)
        return;
    identity_release(found->bare);
    identity_release(found->named);
    free(found->path);
    free(found);
}

void cgroup_finder_close(struct cgroup_finder *finder)
{
    for (int i = 0; finder && i < WHY_HIERARCHY_COUNT; i++) {
        struct hierarchy_cache *cache = &finder->caches[i];

        INDEX_FOR_EACH (cell, &cache->found)
            free_found(cell->pointer);
        index_free(&cache->found);
        tree_free(&cache->tree);
    }
    free(finder);
}

static void emit_cgroup(const struct hierarchy_cache *cache, uint32_t inode,
                        const struct found_cgroup *found)
{
    const struct why_cgroup cgroup = {cache->kind, inode, found->path, found->named};

    cache->finder->listener(cache->finder->context,
                            &(struct why_event){EVENT_CGROUP, .cgroup = &cgroup});
}

static struct found_cgroup *identify(struct cgroup_finder *finder, char *path)
{
    struct found_cgroup *found = allocate(1, sizeof(*found));

    found->path = path;
    if (cgroup_is_shared(path))
        return found;

    found->bare = resolve_cgroup(KIND_WORKLOAD, path);
    names_request(finder->names, found->bare);
    names_settle(finder->names, TIMEOUT_NS - min_u64(finder->spent_ns, TIMEOUT_NS));
    found->named = names_describe(finder->names, found->bare);
    return found;
}

static void find_cgroup(struct hierarchy_cache *cache, uint32_t inode, uint64_t seen_ns)
{
    struct cgroup_finder *finder = cache->finder;

    if (!inode || inode & WHY_AUTOGROUP || index_find(&cache->found, inode))
        return;

    uint64_t began_ns = clock_kernel_ns();
    if (!tree_has(&cache->tree, inode) && cache->scanned_ns < seen_ns) {
        if (finder->spent_ns >= TIMEOUT_NS)
            return;
        scan(cache);
    }
    char *path = tree_path(&cache->tree, inode);
    struct found_cgroup *found = path ? identify(finder, path) : NULL;
    index_put(&cache->found, inode)->pointer = found;
    finder->spent_ns += clock_kernel_ns() - began_ns;
    if (found)
        emit_cgroup(cache, inode, found);
}

static void find_task_cgroups(struct cgroup_finder *finder, const struct why_task *task,
                              uint64_t seen_ns)
{
    find_cgroup(&finder->caches[WHY_CPU_HIERARCHY], task->group, seen_ns);
    find_cgroup(&finder->caches[WHY_UNIT_HIERARCHY], task->unit, seen_ns);
}

void cgroup_finder_take(struct cgroup_finder *finder, const union why_record *record)
{
    const struct why_head *head = &record->head;

    if (head->type == WHY_INTERRUPTED || head->type == WHY_STOP)
        return;
    find_task_cgroups(finder, &record->boundary.task, head->time_ns);
    if (head->type == WHY_WAKEUP)
        find_task_cgroups(finder, &record->boundary.wakeup.waker.task, head->time_ns);
    for (size_t i = 0; i < head->count; i++)
        find_cgroup(&finder->caches[WHY_CPU_HIERARCHY], record->boundary.snaps[i].group,
                    head->time_ns);
}

/* Cgroup v1 can rename a cgroup, and another may then take its old path. */
static bool was_renamed(struct hierarchy_cache *cache, uint32_t inode,
                        const struct found_cgroup *found)
{
    if (cache->hierarchy->is_v2 || cgroup_id(cache->hierarchy, found->path) == inode)
        return false;
    if (cache->scanned_ns < cache->finder->refreshed_ns)
        scan(cache);
    return tree_is_live(&cache->tree, inode);
}

static bool refresh_found(void *context, struct index_cell *cell)
{
    struct hierarchy_cache *cache = context;
    struct names *names = cache->finder->names;
    struct found_cgroup *found = cell->pointer;

    if (!found || !tree_has(&cache->tree, (uint32_t)cell->key) ||
        was_renamed(cache, (uint32_t)cell->key, found)) {
        if (found && found->bare)
            names_forget(names, found->bare->key);
        free_found(found);
        return false;
    }
    if (!found->bare)
        return true;

    const struct identity *earlier = found->named;
    found->named = names_describe(names, found->bare);
    if (strcmp(earlier->labels[LABEL_NAME], found->named->labels[LABEL_NAME]) != 0)
        emit_cgroup(cache, (uint32_t)cell->key, found);
    identity_release(earlier);
    return true;
}

void cgroup_finder_refresh(struct cgroup_finder *finder)
{
    finder->spent_ns = 0;
    finder->refreshed_ns = clock_kernel_ns();
    for (int i = 0; i < WHY_HIERARCHY_COUNT; i++) {
        tree_prune(&finder->caches[i].tree);
        index_filter(&finder->caches[i].found, refresh_found, &finder->caches[i]);
    }
}
