#include "watch/scope.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/files.h"
#include "watch/host_workloads.h"
#include "workloads/resolver.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>

/* The long timeout is used only before reporting that nothing matches. */
#define SHORT_TIMEOUT_NS (100 * NS_PER_MS)
#define LONG_TIMEOUT_NS (2 * NS_PER_S)
#define MOST_CHECKED_FOR_FREEZING 256
#define FREEZING_SWEEP_PAUSE_NS (900 * NS_PER_MS)

struct query_scope {
    struct host_workloads host;
    struct blame_listener listener;
    struct names *names;          /* NULL if the query is about everyone, and nobody listens */
    struct workload_list unnamed; /* those that existed at the start */
    struct index found;           /* by -p or -t, and workload */
    size_t swept;
    uint64_t next_sweep_ns;
    bool checked;
};

static void send_event(struct query_scope *scope, struct blame_event event)
{
    blame_event_send(&scope->listener, &event);
    host_workloads_apply(&scope->host, &event);
}

static int list_existing(struct query_scope *scope, uint64_t timeout_ns, struct error *error)
{
    struct workload_list list;

    if (workloads_list(&list, scope->names, timeout_ns, error) < 0)
        return -1;
    send_event(scope, (struct blame_event){.kind = BLAME_LISTING});
    for (size_t i = 0; i < list.count; i++)
        send_event(scope,
                   (struct blame_event){BLAME_EXISTING, .workload.identity = list.identities[i]});
    workloads_free(&list);
    return 0;
}

/* `id` is the -p or -t that the thread was found by. */
static int add_task_workload(struct query_scope *scope, int tid, uint32_t id, bool is_process,
                             struct error *error)
{
    struct task_cgroups cgroups;
    const struct identity *workload =
        resolve_thread(names_layout(scope->names), tid, &cgroups, error);

    if (!workload)
        return -1;
    names_request(scope->names, workload);

    uint64_t key = hash_bytes(task_key(id, is_process), &workload->key, sizeof(workload->key));
    if (!index_put(&scope->found, key)->number++) {
        if (workload->labels[LABEL_CGROUP])
            names_settle(scope->names, SHORT_TIMEOUT_NS);
        names_complete(scope->names, &workload);
        send_event(scope,
                   (struct blame_event){BLAME_TASK_WORKLOAD,
                                        .workload = {workload, id, .is_process = is_process}});
    }
    identity_release(workload);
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
            add_task_workload(scope, (int)strtol(entry->d_name, NULL, 10), pid, true, &ended);
    if (threads)
        closedir(threads);
    free(path);
}

/* Goes on past a thread that has ended, and then fails. */
static int find_task_workloads(struct query_scope *scope, struct error *error)
{
    const struct selector *selector = &scope->host.query->selector;
    int status = 0;

    for (size_t i = 0; i < selector->tids.count; i++) {
        int tid = selector->tids.items[i];

        status |= add_task_workload(scope, tid, tid, false, error);
    }
    for (size_t i = 0; i < selector->pids.count; i++) {
        int pid = selector->pids.items[i];

        status |= add_task_workload(scope, pid, pid, true, error);
        add_thread_workloads(scope, pid);
    }
    return status;
}

static bool try_process(void *context, int directory, const char *pid)
{
    struct query_scope *scope = context;
    char *path = format_string("%s/comm", pid), name[2 * COMM_SIZE];
    struct task_cgroups cgroups;
    struct error ended;
    bool is_chosen = text_is_all(pid, DIGITS) &&
                     file_read_small(directory, path, name, sizeof(name)) &&
                     text_remove_suffix(name, "\n") &&
                     selector_names_process(&scope->host.query->selector, name);
    const struct identity *workload =
        is_chosen ? resolve_thread(names_layout(scope->names), (int)strtol(pid, NULL, 10), &cgroups,
                                   &ended)
                  : NULL;

    if (workload && workload->kind <= KIND_HOST &&
        !index_put(&scope->found, hash_string(workload->key, name))->number++) {
        names_request(scope->names, workload);
        names_complete(scope->names, &workload);
        send_event(scope, (struct blame_event){BLAME_PROCESS_WORKLOAD,
                                               .workload = {workload, .process = name}});
    }
    identity_release(workload);
    free(path);
    return true;
}

/* The log tells only of processes that run, and the one asked about may be idle or stuck. */
static void find_sleeping_processes(struct query_scope *scope)
{
    if (scope->host.query->selector.names.count)
        directory_list(open(names_layout(scope->names)->proc, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                       try_process, scope);
}

struct query_scope *scope_open(struct query *query, const struct trace_options *options,
                               struct blame_listener listener, struct error *error)
{
    struct query_scope *scope = allocate(1, sizeof(*scope));

    scope->host.query = query;
    scope->listener = listener;
    if (selector_is_empty(&query->selector) && !listener.on_event)
        return scope;
    scope->names = trace_open_names(options, error);
    if (scope->names && find_task_workloads(scope, error) == 0 &&
        workloads_find(&scope->unnamed, names_layout(scope->names), error) == 0)
        return scope;
    scope_close(scope);
    return NULL;
}

void scope_request_names(struct query_scope *scope)
{
    workloads_request_names(&scope->unnamed, scope->names);
    workloads_free(&scope->unnamed);
}

void scope_close(struct query_scope *scope)
{
    if (!scope)
        return;
    host_workloads_free(&scope->host);
    workloads_free(&scope->unnamed);
    names_close(scope->names);
    index_free(&scope->found);
    free(scope);
}

static void read_freezer(struct query_scope *scope, const char *path)
{
    uint64_t hash = hash_string(0, path);
    bool is_frozen = cgroup_is_frozen(names_layout(scope->names), path);

    if (is_frozen != (index_find(&scope->host.frozen, hash) != NULL))
        send_event(scope, (struct blame_event){BLAME_FROZEN, .frozen = {hash, is_frozen}});
}

static void find_frozen_among(struct query_scope *scope, const struct identity *const *candidates,
                              size_t count)
{
    for (size_t i = 0, read = 0; i < count && read < MOST_CHECKED_FOR_FREEZING; i++) {
        const char *path = candidates[i]->labels[LABEL_CGROUP];

        if (!path || !selector_matches(&scope->host.query->selector, candidates[i]))
            continue;
        read++;
        read_freezer(scope, path);
    }
}

void scope_find_frozen(struct query_scope *scope)
{
    const struct query *query = scope->host.query;

    find_frozen_among(scope, query->existing, query->existing_count);
    find_frozen_among(scope, query->selector.task_workloads, query->selector.task_workload_count);
}

/* A replay may ask about any workload. They take turns, which bounds the cost of a second. */
static void sweep_freezers(struct query_scope *scope)
{
    const struct workload_list *existing = &scope->host.existing;
    uint64_t now_ns = clock_monotonic_ns();

    if (now_ns < scope->next_sweep_ns)
        return;
    scope->next_sweep_ns = now_ns + FREEZING_SWEEP_PAUSE_NS;
    for (size_t i = 0; i < min_u64(existing->count, MOST_CHECKED_FOR_FREEZING); i++)
        read_freezer(scope,
                     existing->identities[scope->swept++ % existing->count]->labels[LABEL_CGROUP]);
}

static int list_and_check(struct query_scope *scope, const struct interval *interval,
                          uint64_t timeout_ns, struct error *error)
{
    if (list_existing(scope, timeout_ns, error) < 0)
        return -1;
    find_sleeping_processes(scope);
    return host_workloads_check(&scope->host, interval, &(struct workload_list){0}, error);
}

int scope_update(struct query_scope *scope, const struct interval *interval, struct error *error)
{
    struct error ended;

    if (!scope->names)
        return 0;
    find_task_workloads(scope, &ended);
    host_workloads_find_processes(&scope->host, interval);
    if (!scope->checked && list_and_check(scope, interval, SHORT_TIMEOUT_NS, error) < 0 &&
        list_and_check(scope, interval, LONG_TIMEOUT_NS, error) < 0)
        return -1;
    scope->checked = true;
    if (scope->listener.on_event)
        sweep_freezers(scope);
    return 0;
}
