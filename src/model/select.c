#include "model/select.h"

#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SUGGESTIONS 3
/* Names are compared for likeness up to this length. */
#define LONGEST_COMPARED 128

void selector_free(struct selector *selector)
{
    for (size_t i = 0; i < selector->task_workload_count; i++)
        identity_release(selector->task_workloads[i]);
    free(selector->task_workloads);
    free(selector->task_processes);
    free(selector->names.items);
    free(selector->pids.items);
    free(selector->tids.items);
    free(selector->namespaces.items);
    free(selector->qos_classes.items);
    free(selector->cgroups.items);
    *selector = (struct selector){0};
}

static bool names_anyone(const struct selector *selector)
{
    return selector->names.count || selector->pids.count || selector->tids.count ||
           selector->task_workload_count;
}

bool selector_is_empty(const struct selector *selector)
{
    return !names_anyone(selector) && !selector->namespaces.count && !selector->qos_classes.count &&
           !selector->cgroups.count;
}

void selector_add_task_workload(struct selector *selector, const struct identity *workload,
                                const char *process)
{
    *APPEND(selector->task_workloads, selector->task_workload_count,
            selector->task_workload_capacity) = workload;
    selector->task_processes =
        reallocate(selector->task_processes, selector->task_workload_capacity, COMM_SIZE);
    text_copy(selector->task_processes[selector->task_workload_count - 1], COMM_SIZE, process);
}

/* The kernel keeps only the start of a long name. */
bool process_matches(const char *name, const char *process)
{
    size_t length = strnlen(name, COMM_SIZE - 1);

    return length && !strncmp(name, process, length) && !isalnum((unsigned char)process[length]);
}

bool selector_names_process(const struct selector *selector, const char *process)
{
    for (size_t i = 0; i < selector->names.count; i++)
        if (process_matches(selector->names.items[i], process))
            return true;
    return false;
}

bool cgroup_contains(const char *ancestor, const char *path)
{
    if (!ancestor || !path)
        return false;
    ancestor += strspn(ancestor, "/");
    path += strspn(path, "/");

    size_t length = strlen(ancestor);
    while (length && ancestor[length - 1] == '/')
        length--;
    return !length || (!strncmp(path, ancestor, length) && (!path[length] || path[length] == '/'));
}

static bool is_hex(char c)
{
    return isdigit((unsigned char)c) || (c >= 'a' && c <= 'f');
}

/* "db" and "cafe" occur by chance inside ids, so a match may not begin in the middle of one. */
static bool occurs_in(const char *text, const char *part)
{
    const size_t shortest_id = 8;

    for (const char *at = text; at && *at && (at = strstr(at, part)); at++) {
        const char *start = at, *end = at;

        while (start > text && is_hex(start[-1]))
            start--;
        while (is_hex(*end))
            end++;
        if ((size_t)(end - start) < shortest_id || end < at + strlen(part) ||
            strlen(part) >= shortest_id || (start == at && strlen(part) >= 4))
            return true;
    }
    return false;
}

/* People leave out what is random in a pod's name: "checkout/app". */
static bool matches_replica(const char *name, const struct identity *identity)
{
    const char *workload = identity->labels[LABEL_WORKLOAD];
    const char *container = identity->labels[LABEL_CONTAINER];

    if (!workload || !container || !identity->labels[LABEL_POD] || !strchr(name, '/'))
        return false;

    char *short_name = format_string("%s/%s", workload, container);
    bool matches = strstr(short_name, name);
    free(short_name);
    return matches;
}

bool name_matches(const char *name, const struct identity *identity)
{
    const char *id = identity->labels[LABEL_CONTAINER_ID];

    return strstr(identity->labels[LABEL_NAME], name) || matches_replica(name, identity) ||
           occurs_in(identity->labels[LABEL_CGROUP], name) ||
           (id && strncmp(id, name, strlen(name)) == 0);
}

/* The workload of a -p or -t did not come from the tracer, so compare paths or names, not keys. */
bool is_same_workload(const struct identity *workload, const struct identity *identity)
{
    const char *path = workload->labels[LABEL_CGROUP], *other = identity->labels[LABEL_CGROUP];
    bool same_name = strcmp(workload->labels[LABEL_NAME], identity->labels[LABEL_NAME]) == 0;

    if (!path)
        return same_name && !other && identity->kind == workload->kind;
    if (!other || strcmp(path, "/") == 0)
        return same_name && identity->kind != KIND_WORKLOAD;
    return strcmp(path, other) == 0;
}

bool selector_name_matches(const struct selector *selector, const char *name,
                           const struct identity *identity)
{
    for (size_t i = 0; i < selector->task_workload_count; i++)
        if (process_matches(name, selector->task_processes[i]) &&
            is_same_workload(selector->task_workloads[i], identity))
            return true;
    return name_matches(name, identity);
}

const char *selector_process_of(const struct selector *selector, const struct identity *identity)
{
    for (size_t i = 0; i < selector->names.count; i++)
        if (name_matches(selector->names.items[i], identity))
            return NULL;
    for (size_t i = 0; i < selector->task_workload_count; i++)
        if (*selector->task_processes[i] && is_same_workload(selector->task_workloads[i], identity))
            return selector->task_processes[i];
    return NULL;
}

static bool is_named(const struct selector *selector, const struct identity *identity)
{
    for (size_t i = 0; i < selector->names.count; i++)
        if (name_matches(selector->names.items[i], identity))
            return true;
    for (size_t i = 0; i < selector->task_workload_count; i++)
        if (is_same_workload(selector->task_workloads[i], identity))
            return true;
    return !names_anyone(selector);
}

static bool allows(const struct string_list *list, const char *label,
                   bool (*fits)(const char *wanted, const char *label))
{
    for (size_t i = 0; i < list->count; i++)
        if (fits(list->items[i], label))
            return true;
    return !list->count;
}

bool selector_matches(const struct selector *selector, const struct identity *identity)
{
    const char *cgroup = identity->labels[LABEL_CGROUP];

    /* Plain processes of one name may be anywhere, so only the root is sure to hold them. */
    if (!cgroup && identity->kind == KIND_HOST)
        cgroup = "/";
    return is_named(selector, identity) &&
           allows(&selector->namespaces, identity->labels[LABEL_NAMESPACE], same_string) &&
           allows(&selector->qos_classes, identity->labels[LABEL_QOS], same_string) &&
           allows(&selector->cgroups, cgroup, cgroup_contains);
}

bool selector_overlooks(const struct selector *selector, const struct identity *identity)
{
    const char *name = identity->labels[LABEL_CONTAINER] ?: identity->labels[LABEL_NAME];

    return !names_anyone(selector) &&
           (same_string(name, OWN_NAME) || same_string(name, OWN_NAME ".service"));
}

/* The fewest edits that make `wanted` a part of `text`, whatever the case. */
static size_t distance(const char *wanted, const char *text)
{
    size_t length = strnlen(wanted, LONGEST_COMPARED), best = length;
    size_t edits[LONGEST_COMPARED + 1];

    for (size_t i = 0; i <= length; i++)
        edits[i] = i;
    for (; *text; text++) {
        size_t diagonal = 0;

        for (size_t i = 1; i <= length; i++) {
            bool differs = tolower((unsigned char)wanted[i - 1]) != tolower((unsigned char)*text);
            size_t replaced = diagonal + differs;

            diagonal = edits[i];
            edits[i] = min_u64(replaced, min_u64(edits[i], edits[i - 1]) + 1);
        }
        best = min_u64(best, edits[length]);
    }
    return best;
}

struct suggestion {
    const char *text;
    size_t distance;
};

static void suggest(struct suggestion *nearest, struct suggestion next)
{
    for (int i = 0; i < SUGGESTIONS && next.text; i++) {
        if (nearest[i].text && strcmp(nearest[i].text, next.text) == 0)
            return;
        if (!nearest[i].text || next.distance < nearest[i].distance) {
            struct suggestion displaced = nearest[i];

            nearest[i] = next;
            next = displaced;
        }
    }
}

static int no_match(const char *what, const char *wanted, enum label label,
                    const struct identity *const *known, size_t count, struct error *error)
{
    struct suggestion nearest[SUGGESTIONS] = {{0}};

    for (size_t i = 0; i < count; i++) {
        const char *text = known[i]->labels[label];

        if (text)
            suggest(nearest, (struct suggestion){text, distance(wanted, text)});
    }
    fail(error, ERROR_FAILED, "no workload %s '%.200s'", what, wanted);
    for (int i = 0; i < SUGGESTIONS && nearest[i].text; i++)
        if (nearest[i].distance <= nearest[0].distance + 1)
            fail(error, ERROR_FAILED, "%s%s%.200s", error->text,
                 i ? ", " : "; the nearest: ", nearest[i].text);
    return -1;
}

static bool matches_any(const struct selector *selector, const struct identity *const *known,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (selector_matches(selector, known[i]))
            return true;
    return false;
}

int selector_check(const struct selector *selector, const struct identity *const *known,
                   size_t count, struct error *error)
{
    for (size_t i = 0; i < selector->names.count; i++) {
        struct selector one = {.names = {.items = &selector->names.items[i], .count = 1}};
        bool is_process = false;

        for (size_t j = 0; j < selector->task_workload_count; j++)
            is_process |= process_matches(one.names.items[0], selector->task_processes[j]);
        if (!is_process && !matches_any(&one, known, count))
            return no_match("matches", one.names.items[0], LABEL_NAME, known, count, error);
    }
    if (selector_is_empty(selector) || matches_any(selector, known, count) ||
        matches_any(selector, selector->task_workloads, selector->task_workload_count))
        return 0;
    if (selector->namespaces.count &&
        !matches_any(&(struct selector){.namespaces = selector->namespaces}, known, count))
        return no_match("is in the namespace", selector->namespaces.items[0], LABEL_NAMESPACE,
                        known, count, error);
    if (selector->qos_classes.count &&
        !matches_any(&(struct selector){.qos_classes = selector->qos_classes}, known, count))
        return no_match("has the QoS class", selector->qos_classes.items[0], LABEL_QOS, known,
                        count, error);
    if (selector->cgroups.count &&
        !matches_any(&(struct selector){.cgroups = selector->cgroups}, known, count))
        return no_match("is at or below the cgroup", selector->cgroups.items[0], LABEL_CGROUP,
                        known, count, error);
    return fail(error, ERROR_FAILED, "no workload meets every condition given; leave one out");
}
