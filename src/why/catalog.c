#include "why/catalog.h"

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

struct known {
    char *path;
    const struct identity *bare, *announced;
};

struct shelf {
    struct catalog *catalog;
    enum why_hierarchy kind;
    const struct hierarchy *hierarchy;
    struct tree tree;
    uint64_t scanned_ns;
    struct index known; /* NULL for one that was gone before it could be found */
};

struct catalog {
    struct names *names;
    why_listener *listener;
    void *context;
    uint64_t spent_ns, refreshed_ns;
    struct shelf shelves[WHY_HIERARCHY_COUNT];
};

/* After a failure the cgroups stay unnamed, and tasks go by their process. */
static void scan(struct shelf *shelf)
{
    struct error ignored;

    shelf->scanned_ns = clock_kernel_ns();
    if (shelf->hierarchy->present)
        tree_scan(&shelf->tree, shelf->hierarchy, &ignored);
}

struct catalog *catalog_open(const struct cgroup_layout *layout, struct names *names,
                             why_listener *listener, void *context)
{
    struct catalog *catalog = allocate(1, sizeof(*catalog));

    *catalog = (struct catalog){
        .names = names,
        .listener = listener,
        .context = context,
        .shelves = {{catalog, WHY_CPU_HIERARCHY, .hierarchy = &layout->cpu},
                    {catalog, WHY_UNIT_HIERARCHY, .hierarchy = &layout->units}},
    };
    for (int i = 0; i < WHY_HIERARCHY_COUNT; i++)
        scan(&catalog->shelves[i]);
    return catalog;
}

static void free_known(struct known *known)
{
    if (!known)
        return;
    if (known->bare) {
        identity_release(known->bare);
        identity_release(known->announced);
    }
    free(known->path);
    free(known);
}

void catalog_close(struct catalog *catalog)
{
    for (int i = 0; catalog && i < WHY_HIERARCHY_COUNT; i++) {
        struct shelf *shelf = &catalog->shelves[i];

        INDEX_FOR_EACH (cell, &shelf->known)
            free_known(cell->pointer);
        index_free(&shelf->known);
        tree_free(&shelf->tree);
    }
    free(catalog);
}

static void announce(const struct shelf *shelf, uint32_t inode, const struct known *known)
{
    const struct why_cgroup cgroup = {shelf->kind, inode, known->path, known->announced};

    shelf->catalog->listener(shelf->catalog->context,
                             &(struct why_event){EVENT_CGROUP, .cgroup = &cgroup});
}

static struct known *identify(struct catalog *catalog, char *path)
{
    struct known *known = allocate(1, sizeof(*known));

    known->path = path;
    if (cgroup_is_shared(path))
        return known;

    known->bare = resolve_cgroup(KIND_WORKLOAD, path);
    names_request(catalog->names, known->bare);
    names_settle(catalog->names, TIMEOUT_NS - min_u64(catalog->spent_ns, TIMEOUT_NS));
    known->announced = names_describe(catalog->names, known->bare);
    return known;
}

static void cover(struct shelf *shelf, uint32_t inode, uint64_t seen_ns)
{
    struct catalog *catalog = shelf->catalog;

    if (!inode || inode & WHY_AUTOGROUP || index_find(&shelf->known, inode))
        return;

    uint64_t began_ns = clock_kernel_ns();
    if (!tree_has(&shelf->tree, inode) && shelf->scanned_ns < seen_ns) {
        if (catalog->spent_ns >= TIMEOUT_NS)
            return;
        scan(shelf);
    }
    char *path = tree_path(&shelf->tree, inode);
    struct known *known = path ? identify(catalog, path) : NULL;
    index_put(&shelf->known, inode)->pointer = known;
    catalog->spent_ns += clock_kernel_ns() - began_ns;
    if (known)
        announce(shelf, inode, known);
}

static void cover_task(struct catalog *catalog, const struct why_task *task, uint64_t seen_ns)
{
    cover(&catalog->shelves[WHY_CPU_HIERARCHY], task->group, seen_ns);
    cover(&catalog->shelves[WHY_UNIT_HIERARCHY], task->unit, seen_ns);
}

void catalog_cover(struct catalog *catalog, const union why_record *record)
{
    const struct why_head *head = &record->head;

    if (head->type == WHY_INTERRUPTED || head->type == WHY_STOP)
        return;
    cover_task(catalog, &record->boundary.task, head->time_ns);
    if (head->type == WHY_WAKEUP)
        cover_task(catalog, &record->boundary.wakeup.waker.task, head->time_ns);
    for (size_t i = 0; i < head->count; i++)
        cover(&catalog->shelves[WHY_CPU_HIERARCHY], record->boundary.looks[i].group, head->time_ns);
}

/* Cgroup v1 can rename one, and its old path may then be another's. */
static bool was_renamed(struct shelf *shelf, uint32_t inode, const struct known *known)
{
    if (shelf->hierarchy->is_v2 || cgroup_id(shelf->hierarchy, known->path) == inode)
        return false;
    if (shelf->scanned_ns < shelf->catalog->refreshed_ns)
        scan(shelf);
    return tree_is_live(&shelf->tree, inode);
}

static bool refresh_known(void *context, struct index_cell *cell)
{
    struct shelf *shelf = context;
    struct names *names = shelf->catalog->names;
    struct known *known = cell->pointer;

    if (!known || !tree_has(&shelf->tree, (uint32_t)cell->key) ||
        was_renamed(shelf, (uint32_t)cell->key, known)) {
        if (known && known->bare)
            names_forget(names, known->bare->key);
        free_known(known);
        return false;
    }
    if (!known->bare)
        return true;

    const struct identity *earlier = known->announced;
    known->announced = names_describe(names, known->bare);
    if (strcmp(earlier->labels[LABEL_NAME], known->announced->labels[LABEL_NAME]) != 0)
        announce(shelf, (uint32_t)cell->key, known);
    identity_release(earlier);
    return true;
}

void catalog_refresh(struct catalog *catalog)
{
    catalog->spent_ns = 0;
    catalog->refreshed_ns = clock_kernel_ns();
    for (int i = 0; i < WHY_HIERARCHY_COUNT; i++) {
        tree_prune(&catalog->shelves[i].tree);
        index_filter(&catalog->shelves[i].known, refresh_known, &catalog->shelves[i]);
    }
}
