#include "model/wait_causes.h"

#include "base/index.h"
#include "base/list.h"
#include "base/units.h"

#include <stdlib.h>

/* Spans that do not overlap, in order of time. */
struct span_list {
    const struct span **items;
    size_t count, capacity;
};

struct wait_causes {
    const struct interval *interval;
    /* By list_key(): each CPU's runs and losses, and each workload's throttles on each CPU. */
    struct index lists;
    struct index by_label;
    struct wait_cause **behind, **limit_of; /* by party; NULL until one is needed */
    struct wait_cause *own, *idle, *unnamed_limit, *unknown;
    struct {
        struct wait_cause **items;
        size_t count, capacity;
    } split;
    struct {
        struct wait_phase *items;
        size_t count, capacity;
    } phases;
};

static uint64_t list_key(unsigned cpu, uint32_t throttled_party)
{
    return (uint64_t)(cpu + 1) << 32 | throttled_party;
}

static struct wait_cause *cause_called(struct wait_causes *causes, enum verdict_kind verdict,
                                       const char *words, const char *name)
{
    struct index_cell *cell =
        index_put(&causes->by_label, hash_string(hash_string(0, words), name));

    if (!cell->pointer) {
        struct wait_cause *cause = cell->pointer = allocate(1, sizeof(*cause));

        cause->label = format_string("%s%s", words, name);
        cause->verdict = verdict;
    }
    return cell->pointer;
}

static int compare_starts(const void *a, const void *b)
{
    const struct span *first = *(const struct span *const *)a;
    const struct span *second = *(const struct span *const *)b;

    return (first->from_ns > second->from_ns) - (first->from_ns < second->from_ns);
}

static void list_span(struct wait_causes *causes, const struct span *span, uint32_t party)
{
    struct index_cell *cell = index_put(&causes->lists, list_key(span->cpu, party));

    if (!cell->pointer)
        cell->pointer = allocate(1, sizeof(struct span_list));
    LIST_ADD((struct span_list *)cell->pointer, span);
}

struct wait_causes *wait_causes_new(const struct interval *interval)
{
    const struct timeline *timeline = interval->timeline;
    struct wait_causes *causes = allocate(1, sizeof(*causes));

    causes->interval = interval;
    causes->behind = allocate(interval->party_count, sizeof(*causes->behind));
    causes->limit_of = allocate(interval->party_count, sizeof(*causes->limit_of));
    causes->own = cause_called(causes, VERDICT_SELF, "behind ", "its own threads");
    causes->idle = cause_called(causes, VERDICT_HEALTHY, "CPU waking from idle", "");
    causes->unnamed_limit = cause_called(causes, VERDICT_THROTTLED, "stopped by a limit", "");
    causes->unknown = cause_called(causes, VERDICT_UNKNOWN, "waiting, cause unknown", "");
    for (size_t i = 0; i < timeline->span_count; i++) {
        const struct span *span = &timeline->spans[i];

        if (span->from_ns >= span->to_ns)
            continue;
        if (span->kind == SPAN_RUN || span->kind == SPAN_LOST)
            list_span(causes, span, NO_PARTY);
        else if (span->kind == SPAN_THROTTLE && span->party != NO_PARTY)
            list_span(causes, span, span->party);
    }
    INDEX_FOR_EACH (cell, &causes->lists) {
        struct span_list *list = cell->pointer;

        qsort(list->items, list->count, sizeof(*list->items), compare_starts);
    }
    return causes;
}

void wait_causes_free(struct wait_causes *causes)
{
    INDEX_FOR_EACH (cell, &causes->lists) {
        free(((struct span_list *)cell->pointer)->items);
        free(cell->pointer);
    }
    INDEX_FOR_EACH (cell, &causes->by_label) {
        free(((struct wait_cause *)cell->pointer)->label);
        free(cell->pointer);
    }
    index_free(&causes->lists);
    index_free(&causes->by_label);
    free(causes->behind);
    free(causes->limit_of);
    free(causes->split.items);
    free(causes->phases.items);
    free(causes);
}

/* The part of a list that ends after `ns`. */
static struct span_list spans_after(const struct wait_causes *causes, uint64_t key, uint64_t ns)
{
    const struct span_list *list = index_pointer(&causes->lists, key);
    size_t low = 0;

    if (!list)
        return (struct span_list){0};
    for (size_t high = list->count; low < high;) {
        size_t middle = (low + high) / 2;

        if (list->items[middle]->to_ns > ns)
            high = middle;
        else
            low = middle + 1;
    }
    return (struct span_list){.items = list->items + low, .count = list->count - low};
}

static struct wait_cause *cause_of_run(struct wait_causes *causes, const struct span *wait,
                                       const struct span *run)
{
    if (run->kind == SPAN_LOST || run->party == NO_PARTY)
        return causes->unknown;

    const struct identity *runner = causes->interval->parties[run->party].identity;
    if (runner->key == KEY_UNKNOWN)
        return causes->unknown;
    if (run->party == wait->party)
        return causes->own;
    if (!causes->behind[run->party])
        causes->behind[run->party] =
            cause_called(causes, runner->kind <= KIND_HOST ? VERDICT_NEIGHBORS : VERDICT_HOST,
                         "behind ", runner->labels[LABEL_NAME]);
    return causes->behind[run->party];
}

static struct wait_cause *cause_of_throttle(struct wait_causes *causes, uint32_t party)
{
    if (party == NO_PARTY)
        return causes->unnamed_limit;

    const struct identity *limiter = causes->interval->parties[party].identity;
    const char *words =
        limiter->key == KEY_REALTIME_LIMIT ? "stopped by the " : "stopped by the limit of ";
    if (!causes->limit_of[party])
        causes->limit_of[party] =
            cause_called(causes, VERDICT_THROTTLED, words, limiter->labels[LABEL_NAME]);
    return causes->limit_of[party];
}

/* Takes the front of `rest`, up to `until_ns`, for the cause. */
static void take(struct wait_causes *causes, struct span *rest, uint64_t until_ns,
                 struct wait_cause *cause, uint32_t tid)
{
    until_ns = min_u64(until_ns, rest->to_ns);
    if (until_ns <= rest->from_ns)
        return;
    if (!cause->ns)
        LIST_ADD(&causes->split, cause);
    cause->ns += until_ns - rest->from_ns;
    LIST_ADD(&causes->phases, ((struct wait_phase){rest->from_ns, until_ns, cause, tid}));
    rest->from_ns = until_ns;
}

/* A CPU with no run was idle, unless the run may be in another cut, or was not sampled. */
static void take_by_runs(struct wait_causes *causes, struct span *rest, uint64_t until_ns)
{
    const struct interval *interval = causes->interval;
    struct span_list runs = spans_after(causes, list_key(rest->cpu, NO_PARTY), rest->from_ns);
    struct wait_cause *no_run = interval->sample < 1 ? causes->unknown : causes->idle;

    until_ns = min_u64(until_ns, rest->to_ns);
    for (size_t i = 0; rest->from_ns < until_ns; i++) {
        const struct span *run = i < runs.count ? runs.items[i] : NULL;
        uint64_t gap_end_ns = run ? min_u64(run->from_ns, until_ns) : until_ns;

        take(causes, rest, min_u64(gap_end_ns, interval->timeline->began_ns), causes->unknown, 0);
        take(causes, rest, gap_end_ns,
             !run && rest->flags & SPAN_GOES_ON ? causes->unknown : no_run, 0);
        if (run)
            take(causes, rest, min_u64(run->to_ns, until_ns), cause_of_run(causes, rest, run),
                 run->tid);
    }
}

struct wait_cause *const *wait_causes_split(struct wait_causes *causes, const struct span *wait,
                                            size_t *count)
{
    struct span rest = *wait;
    struct span_list throttles = {0};

    causes->phases.count = 0;
    while (causes->split.count)
        causes->split.items[--causes->split.count]->ns = 0;
    if (wait->party != NO_PARTY)
        throttles = spans_after(causes, list_key(wait->cpu, wait->party), wait->from_ns);
    for (size_t i = 0; i < throttles.count && rest.from_ns < rest.to_ns; i++) {
        const struct span *throttle = throttles.items[i];

        take_by_runs(causes, &rest, throttle->from_ns);
        take(causes, &rest, throttle->to_ns, cause_of_throttle(causes, throttle->other), 0);
    }
    take_by_runs(causes, &rest, rest.to_ns);

    struct wait_cause **split = causes->split.items;
    *count = causes->split.count;
    for (size_t i = 1; i < *count; i++) {
        struct wait_cause *other = split[i];

        if (other->ns > split[0]->ns) {
            split[i] = split[0];
            split[0] = other;
        }
    }
    return split;
}

const struct wait_phase *wait_causes_phases(const struct wait_causes *causes, size_t *count)
{
    *count = causes->phases.count;
    return causes->phases.items;
}
