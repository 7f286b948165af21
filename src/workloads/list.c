/* Every workload on the host, for choosing among them before any has run. */
#include "workloads/names.h"

#include "base/index.h"
#include "base/memory.h"
#include "workloads/classify.h"
#include "workloads/resolver.h"

#include <stdlib.h>
#include <string.h>

struct workload_search {
    struct workload_list *list;
    struct index seen;
    enum party_kind kind;
};

static void add_workload(void *context, uint32_t id, uint32_t parent_id, const char *path)
{
    struct workload_search *search = context;
    struct workload_list *list = search->list;

    (void)id, (void)parent_id;
    if (path[workload_path_length(path)] ||
        index_put(&search->seen, hash_string(0, path))->number++)
        return;
    *APPEND(list->identities, list->count, list->capacity) = resolve_cgroup(search->kind, path);
}

int workloads_find(struct workload_list *list, const struct cgroup_layout *layout,
                   struct error *error)
{
    struct workload_search search = {.list = list, .kind = KIND_WORKLOAD};
    int status = 0;

    *list = (struct workload_list){0};
    if (layout->cpu.present)
        status = cgroup_walk(&layout->cpu, add_workload, &search, error);
    search.kind = KIND_HOST;
    if (!status && layout->units.present && strcmp(layout->units.mount, layout->cpu.mount) != 0)
        status = cgroup_walk(&layout->units, add_workload, &search, error);
    index_free(&search.seen);
    if (status)
        workloads_free(list);
    return status;
}

void workloads_request_names(const struct workload_list *list, struct names *names)
{
    for (size_t i = 0; i < list->count; i++)
        names_request(names, list->identities[i]);
}

int workloads_list(struct workload_list *list, struct names *names, uint64_t timeout_ns,
                   struct error *error)
{
    if (workloads_find(list, names_layout(names), error))
        return -1;
    workloads_request_names(list, names);
    names_settle(names, timeout_ns);
    for (size_t i = 0; i < list->count; i++)
        names_complete(names, &list->identities[i]);
    return 0;
}

void workloads_free(struct workload_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        identity_release(list->identities[i]);
    free(list->identities);
    *list = (struct workload_list){0};
}
