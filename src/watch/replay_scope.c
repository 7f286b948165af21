#include "watch/replay_scope.h"

#include "base/text.h"
#include "workloads/resolver.h"

#include <stdlib.h>

enum task_source {
    TASK_NOT_FOUND,
    TASK_FOUND_IN_LOG,
    TASK_FOUND_LIVE, /* the live run had the same -p or -t, and said where it led */
};

struct chosen_thread {
    struct thread_record record;
    uint32_t id;
    bool is_process;
};

static void note_thread(struct replay_scope *scope, struct chosen_thread thread)
{
    uint64_t key = task_key(thread.id, thread.is_process);
    struct index_cell *source = index_find(&scope->tasks, key);
    const struct thread_record *record = &thread.record;

    if (!source || source->number == TASK_FOUND_LIVE)
        return;
    source->number = TASK_FOUND_IN_LOG;
    key = hash_bytes(key, (uint32_t[]){record->unit, record->group}, 2 * sizeof(uint32_t));
    if (!index_put(&scope->places, hash_bytes(key, record->comm, COMM_SIZE))->number++)
        *APPEND(scope->unresolved, scope->unresolved_count, scope->unresolved_capacity) = thread;
}

void replay_scope_on_event(void *context, const struct blame_event *event)
{
    struct replay_scope *scope = context;

    host_workloads_apply(&scope->host, event);
    if (event->kind == BLAME_ARGUMENTS) {
        scope->live = event->arguments;
    } else if (event->kind == BLAME_TASK_WORKLOAD) {
        struct index_cell *source =
            index_find(&scope->tasks, task_key(event->workload.id, event->workload.is_process));

        if (source)
            source->number = TASK_FOUND_LIVE;
    } else if (event->kind == BLAME_RECORD && event->record.size >= sizeof(struct thread_record)) {
        const struct thread_record *record = event->record.bytes;

        if (record->kind != RECORD_THREAD)
            return;
        note_thread(scope, (struct chosen_thread){*record, record->tgid, true});
        note_thread(scope, (struct chosen_thread){*record, record->tid, false});
    }
}

static const struct identity *workload_of(const struct task_map *tasks,
                                          const struct thread_record *record)
{
    bool is_unified = tasks->unit_hierarchy == tasks->cpu_hierarchy;
    char *group = tree_path(&tasks->cpu_tree, record->group);
    char *unit = tree_path(is_unified ? &tasks->cpu_tree : &tasks->unit_tree, record->unit);
    char process[COMM_SIZE];

    text_copy_part(process, sizeof(process), record->comm, strnlen(record->comm, COMM_SIZE - 1));
    const struct identity *workload = resolve_task(&(struct task_place){
        cgroup_role_of(group), cgroup_role_of(unit), process, record->is_kernel_thread});
    free(group);
    free(unit);
    return workload;
}

void replay_scope_update(struct replay_scope *scope, const struct replayer *replayer)
{
    host_workloads_find_processes(&scope->host, replayer->cut);
    for (size_t i = 0; i < scope->unresolved_count; i++) {
        const struct chosen_thread *thread = &scope->unresolved[i];
        const struct identity *workload = workload_of(&replayer->reducer->tasks, &thread->record);

        host_workloads_apply(&scope->host,
                             &(struct blame_event){BLAME_TASK_WORKLOAD,
                                                   .workload = {workload, thread->id,
                                                                .is_process = thread->is_process}});
        identity_release(workload);
    }
    scope->unresolved_count = 0;
    index_clear(&scope->places);
}

void replay_scope_free(struct replay_scope *scope)
{
    host_workloads_free(&scope->host);
    index_free(&scope->tasks);
    index_free(&scope->places);
    free(scope->unresolved);
}

/* The first workload that matched each NAME, and last the one that matched the whole selector. */
struct first_matches {
    const struct selector *selector;
    bool *is_found;
    struct workload_list list;
};

static void try_workload(struct first_matches *matches, const struct identity *identity)
{
    const struct selector *selector = matches->selector;
    struct workload_list *list = &matches->list;

    for (size_t i = 0; i <= selector->names.count; i++) {
        if (matches->is_found[i] ||
            !(i < selector->names.count
                  ? selector_name_matches(selector, selector->names.items[i], identity)
                  : selector_matches(selector, identity)))
            continue;
        matches->is_found[i] = true;
        *APPEND(list->identities, list->count, list->capacity) = identity_hold(identity);
    }
}

static int check_tasks(const struct replay_scope *scope, struct error *error)
{
    INDEX_FOR_EACH (cell, &scope->tasks) {
        uint32_t id = task_key_id(cell->key);

        if (cell->number == TASK_NOT_FOUND)
            return fail(error, ERROR_FAILED,
                        "%s %u did not run during the capture; choose its workload by name",
                        cell->key == task_key(id, true) ? "process" : "thread", id);
    }
    return 0;
}

static bool all_match(struct replay_scope *scope, struct first_matches *matches,
                      const struct interval *cut, bool is_first)
{
    const struct selector *selector = matches->selector;
    struct error missing;

    for (size_t i = 0; i < cut->party_count; i++)
        try_workload(matches, cut->parties[i].identity);
    for (size_t i = 0; is_first && i < scope->host.existing.count; i++)
        try_workload(matches, scope->host.existing.identities[i]);
    for (size_t i = 0; i < selector->task_workload_count; i++)
        try_workload(matches, selector->task_workloads[i]);
    return selector_is_empty(selector) ||
           (matches->list.count > selector->names.count && check_tasks(scope, &missing) == 0);
}

int replay_scope_search(struct replay_scope *scope, struct replayer *replayer, struct error *error)
{
    const struct selector *selector = &scope->host.query->selector;
    struct first_matches matches = {selector,
                                    .is_found = allocate(selector->names.count + 1, sizeof(bool))};
    size_t cuts = 0;
    int status;

    for (size_t i = 0; i < selector->pids.count; i++)
        index_put(&scope->tasks, task_key(selector->pids.items[i], true));
    for (size_t i = 0; i < selector->tids.count; i++)
        index_put(&scope->tasks, task_key(selector->tids.items[i], false));
    while ((status = replayer_next(replayer, error)) > 0) {
        replay_scope_update(scope, replayer);
        if (all_match(scope, &matches, replayer->cut, !cuts++))
            break;
    }
    if (!status && !cuts)
        status = fail(error, ERROR_BAD_INPUT, "it stops before the end of its first interval");
    if (!status && (status = check_tasks(scope, error)) == 0)
        status = host_workloads_check(&scope->host, replayer->cut, &matches.list, error);
    index_clear(&scope->host.frozen);
    workloads_free(&matches.list);
    free(matches.is_found);
    return status < 0 ? -1 : 0;
}
