#include "watch/subjects.h"

#include "workloads/names.h"
#include "workloads/resolver.h"

#include <dirent.h>
#include <stdlib.h>

/* Only a failure waits for the second. */
#define SHORT_TIMEOUT_NS (100 * NS_PER_MS)
#define LONG_TIMEOUT_NS (2 * NS_PER_S)
#define MOST_CHECKED_FOR_FREEZING 256

struct subjects {
    struct query *query;
    struct cgroup_layout layout;
    struct names *names; /* NULL if the question is about everyone */
    struct workload_list existing;
    struct index homes; /* the keys of those that the selector has */
    struct index frozen;
    bool checked;
};

/* With no patience, no file is read. */
static int list_existing(struct subjects *subjects, uint64_t timeout_ns, struct error *error)
{
    workloads_free(&subjects->existing);

    int status = timeout_ns
                     ? workloads_list(&subjects->existing, subjects->names, timeout_ns, error)
                     : workloads_find(&subjects->existing, &subjects->layout, error);
    subjects->query->existing = subjects->existing.identities;
    subjects->query->existing_count = subjects->existing.count;
    return status;
}

static int add_home(struct subjects *subjects, int tid, struct error *error)
{
    struct task_cgroups cgroups;
    const struct identity *workload = resolve_thread(&subjects->layout, tid, &cgroups, error);

    if (!workload)
        return -1;
    names_request(subjects->names, workload);
    if (index_put(&subjects->homes, workload->key)->number++) {
        identity_release(workload);
        return 0;
    }
    if (workload->labels[LABEL_CGROUP])
        names_settle(subjects->names, SHORT_TIMEOUT_NS);
    names_complete(subjects->names, &workload);
    selector_add_task_workload(&subjects->query->selector, workload);
    return 0;
}

/* The threads of one process can be in different cgroups, as a virtual machine's are. */
static void add_homes_of_threads(struct subjects *subjects, int pid)
{
    char *path = format_string("%s/%d/task", subjects->layout.proc, pid);
    DIR *threads = opendir(path);
    struct error ended;

    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            add_home(subjects, (int)strtol(entry->d_name, NULL, 10), &ended);
    if (threads)
        closedir(threads);
    free(path);
}

/* Goes on past a thread that has ended, and then fails. */
static int find_homes(struct subjects *subjects, struct error *error)
{
    const struct selector *selector = &subjects->query->selector;
    int status = 0;

    for (size_t i = 0; i < selector->tids.count; i++)
        status |= add_home(subjects, selector->tids.items[i], error);
    for (size_t i = 0; i < selector->pids.count; i++) {
        status |= add_home(subjects, selector->pids.items[i], error);
        add_homes_of_threads(subjects, selector->pids.items[i]);
    }
    return status;
}

struct subjects *subjects_open(struct query *query, const struct trace_options *options,
                               struct error *error)
{
    struct subjects *subjects = allocate(1, sizeof(*subjects));

    subjects->query = query;
    if (selector_is_empty(&query->selector))
        return subjects;
    if (cgroup_layout_read(&subjects->layout, options->root, error) == 0) {
        subjects->names = names_open(&subjects->layout, options->root, options->names);
        if (find_homes(subjects, error) == 0 && list_existing(subjects, 0, error) == 0)
            return subjects;
    }
    subjects_close(subjects);
    return NULL;
}

void subjects_start_naming(struct subjects *subjects)
{
    workloads_start_naming(&subjects->existing, subjects->names);
}

void subjects_close(struct subjects *subjects)
{
    if (!subjects)
        return;
    subjects->query->existing_count = 0;
    subjects->query->frozen = NULL;
    index_free(&subjects->frozen);
    workloads_free(&subjects->existing);
    if (subjects->names)
        names_close(subjects->names);
    index_free(&subjects->homes);
    free(subjects);
}

static int check(const struct subjects *subjects, const struct interval *interval,
                 struct error *error)
{
    size_t count = 0;
    const struct identity **known =
        allocate(interval->party_count + subjects->existing.count, sizeof(*known));

    for (size_t i = 0; i < interval->party_count; i++)
        known[count++] = interval->parties[i].identity;
    for (size_t i = 0; i < subjects->existing.count; i++)
        known[count++] = subjects->existing.identities[i];

    int status = selector_check(&subjects->query->selector, known, count, error);
    free(known);
    return status;
}

static void note_frozen(struct subjects *subjects, const struct identity *const *candidates,
                        size_t count)
{
    for (size_t i = 0, read = 0; i < count && read < MOST_CHECKED_FOR_FREEZING; i++) {
        const char *path = candidates[i]->labels[LABEL_CGROUP];

        if (!path || !selector_matches(&subjects->query->selector, candidates[i]))
            continue;
        read++;
        if (cgroup_is_frozen(&subjects->layout, path))
            index_put(&subjects->frozen, hash_string(0, path));
    }
}

void subjects_find_frozen(struct subjects *subjects)
{
    struct query *query = subjects->query;

    index_clear(&subjects->frozen);
    note_frozen(subjects, query->existing, query->existing_count);
    note_frozen(subjects, query->selector.task_workloads, query->selector.task_workload_count);
    query->frozen = &subjects->frozen;
}

int subjects_update(struct subjects *subjects, const struct interval *interval, struct error *error)
{
    struct error ended;

    if (!subjects->names)
        return 0;
    find_homes(subjects, &ended);
    if (!subjects->checked && list_existing(subjects, SHORT_TIMEOUT_NS, error) < 0)
        return -1;
    if (subjects->checked || check(subjects, interval, error) == 0) {
        subjects->checked = true;
        return 0;
    }
    if (list_existing(subjects, LONG_TIMEOUT_NS, error) < 0)
        return -1;
    return check(subjects, interval, error);
}
