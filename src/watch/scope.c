#include "watch/scope.h"

#include "workloads/names.h"
#include "workloads/resolver.h"

#include <dirent.h>
#include <stdlib.h>

/* The long timeout is used only before reporting that nothing matches. */
#define SHORT_TIMEOUT_NS (100 * NS_PER_MS)
#define LONG_TIMEOUT_NS (2 * NS_PER_S)
#define MOST_CHECKED_FOR_FREEZING 256

struct query_scope {
    struct query *query;
    struct names *names; /* NULL if the query is about everyone */
    struct workload_list existing;
    struct index task_workloads; /* the keys of selector.task_workloads */
    struct index frozen;
    bool checked;
};

/* With a timeout of 0, names come from cgroup paths alone. */
static int list_existing(struct query_scope *scope, uint64_t timeout_ns, struct error *error)
{
    workloads_free(&scope->existing);

    int status = timeout_ns ? workloads_list(&scope->existing, scope->names, timeout_ns, error)
                            : workloads_find(&scope->existing, names_layout(scope->names), error);
    scope->query->existing = scope->existing.identities;
    scope->query->existing_count = scope->existing.count;
    return status;
}

static int add_task_workload(struct query_scope *scope, int tid, struct error *error)
{
    struct task_cgroups cgroups;
    const struct identity *workload =
        resolve_thread(names_layout(scope->names), tid, &cgroups, error);

    if (!workload)
        return -1;
    names_request(scope->names, workload);
    if (index_put(&scope->task_workloads, workload->key)->number++) {
        identity_release(workload);
        return 0;
    }
    if (workload->labels[LABEL_CGROUP])
        names_settle(scope->names, SHORT_TIMEOUT_NS);
    names_complete(scope->names, &workload);
    selector_add_task_workload(&scope->query->selector, workload);
    return 0;
}

/* The threads of one process can be in different cgroups, as a virtual machine's are. */
static void add_thread_workloads(struct query_scope *scope, int pid)
{
    char *path = format_string("%s/%d/task", names_layout(scope->names)->proc, pid);
    DIR *threads = opendir(path);
    struct error ended;

    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            add_task_workload(scope, (int)strtol(entry->d_name, NULL, 10), &ended);
    if (threads)
        closedir(threads);
    free(path);
}

/* Goes on past a thread that has ended, and then fails. */
static int find_task_workloads(struct query_scope *scope, struct error *error)
{
    const struct selector *selector = &scope->query->selector;
    int status = 0;

    for (size_t i = 0; i < selector->tids.count; i++)
        status |= add_task_workload(scope, selector->tids.items[i], error);
    for (size_t i = 0; i < selector->pids.count; i++) {
        status |= add_task_workload(scope, selector->pids.items[i], error);
        add_thread_workloads(scope, selector->pids.items[i]);
    }
    return status;
}

struct query_scope *scope_open(struct query *query, const struct trace_options *options,
                               struct error *error)
{
    struct query_scope *scope = allocate(1, sizeof(*scope));

    scope->query = query;
    if (selector_is_empty(&query->selector))
        return scope;
    scope->names = trace_open_names(options, error);
    if (scope->names && find_task_workloads(scope, error) == 0 &&
        list_existing(scope, 0, error) == 0)
        return scope;
    scope_close(scope);
    return NULL;
}

void scope_request_names(struct query_scope *scope)
{
    workloads_request_names(&scope->existing, scope->names);
}

void scope_close(struct query_scope *scope)
{
    if (!scope)
        return;
    scope->query->existing_count = 0;
    scope->query->frozen = NULL;
    index_free(&scope->frozen);
    workloads_free(&scope->existing);
    names_close(scope->names);
    index_free(&scope->task_workloads);
    free(scope);
}

static int check(const struct query_scope *scope, const struct interval *interval,
                 struct error *error)
{
    size_t count = 0;
    const struct identity **known =
        allocate(interval->party_count + scope->existing.count, sizeof(*known));

    for (size_t i = 0; i < interval->party_count; i++)
        known[count++] = interval->parties[i].identity;
    for (size_t i = 0; i < scope->existing.count; i++)
        known[count++] = scope->existing.identities[i];

    int status = selector_check(&scope->query->selector, known, count, error);
    free(known);
    return status;
}

static void note_frozen(struct query_scope *scope, const struct identity *const *candidates,
                        size_t count)
{
    for (size_t i = 0, read = 0; i < count && read < MOST_CHECKED_FOR_FREEZING; i++) {
        const char *path = candidates[i]->labels[LABEL_CGROUP];

        if (!path || !selector_matches(&scope->query->selector, candidates[i]))
            continue;
        read++;
        if (cgroup_is_frozen(names_layout(scope->names), path))
            index_put(&scope->frozen, hash_string(0, path));
    }
}

void scope_find_frozen(struct query_scope *scope)
{
    struct query *query = scope->query;

    index_clear(&scope->frozen);
    note_frozen(scope, query->existing, query->existing_count);
    note_frozen(scope, query->selector.task_workloads, query->selector.task_workload_count);
    query->frozen = &scope->frozen;
}

int scope_update(struct query_scope *scope, const struct interval *interval, struct error *error)
{
    struct error ended;

    if (!scope->names)
        return 0;
    find_task_workloads(scope, &ended);
    if (!scope->checked && list_existing(scope, SHORT_TIMEOUT_NS, error) < 0)
        return -1;
    if (scope->checked || check(scope, interval, error) == 0) {
        scope->checked = true;
        return 0;
    }
    if (list_existing(scope, LONG_TIMEOUT_NS, error) < 0)
        return -1;
    return check(scope, interval, error);
}
