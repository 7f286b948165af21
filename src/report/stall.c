/* The capture is replayed twice: to find the longest wait, and then to divide it. */
#include "report/stall.h"

#include "blame/replayer.h"
#include "model/chain.h"
#include "model/wait_causes.h"

#include <stdlib.h>
#include <sys/stat.h>

/* A wait goes on in another span after a cut or a migration, and two CPUs' clocks can differ. */
#define LONGEST_SEAM_NS (200 * NS_PER_US)

struct thread_wait {
    uint32_t tid;
    uint64_t from_ns, to_ns;
    bool goes_on;
    uint64_t harm_ns; /* of the incident's kind */
};

struct stall_search {
    struct stall *stall;
    struct index waits; /* each thread's latest */
    struct thread_wait longest;
    uint64_t began_ns, ended_ns; /* the capture */
    struct index causes;
    struct rollup *sum;
    struct chains *chains;
};

struct wait_list {
    const struct span **items;
    size_t count, capacity;
};

static int earliest_first(const void *left, const void *right)
{
    const struct span *a = *(const struct span *const *)left,
                      *b = *(const struct span *const *)right;

    return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

/* The caller frees the items. */
static struct wait_list waits_of(const struct interval *cut, const struct identity *victim)
{
    const struct timeline *timeline = cut->timeline;
    bool *is_victim = allocate(cut->party_count, sizeof(*is_victim));
    struct wait_list waits = {0};

    for (size_t i = 0; i < cut->party_count; i++)
        is_victim[i] = is_same_workload(victim, cut->parties[i].identity);
    for (size_t i = 0; i < timeline->span_count; i++) {
        const struct span *span = &timeline->spans[i];

        if (span->kind == SPAN_WAIT && span->tid && span->from_ns < span->to_ns &&
            span->party != NO_PARTY && is_victim[span->party])
            LIST_ADD(&waits, span);
    }
    if (waits.count)
        qsort(waits.items, waits.count, sizeof(*waits.items), earliest_first);
    free(is_victim);
    return waits;
}

static bool is_in_incident(const struct incident *incident, const struct interval *cut)
{
    int64_t middle_ns = ns_of(middle_ms(cut));

    return middle_ns > incident->start_wall_ns &&
           (incident->ongoing || middle_ns < incident->end_wall_ns);
}

static uint64_t harm_in(struct wait_causes *causes, const struct span *wait, enum harm_kind kind)
{
    size_t count;
    struct wait_cause *const *parts = wait_causes_split(causes, wait, &count);
    uint64_t ns[HARM_KINDS] = {0};

    for (size_t i = 0; i < count; i++)
        ns[parts[i]->verdict == VERDICT_THROTTLED ? HARM_LIMIT
           : parts[i]->verdict == VERDICT_SELF    ? HARM_ITSELF
                                                  : HARM_OTHERS] +=
            parts[i]->verdict == VERDICT_HEALTHY ? 0 : parts[i]->ns;
    return ns[kind];
}

/* A longer wait for another reason belongs to another incident. */
static void find_longest(struct stall_search *search, const struct interval *cut)
{
    struct stall *stall = search->stall;
    struct wait_list waits = waits_of(cut, stall->incident->victim);
    struct wait_causes *causes = wait_causes_new(cut);

    search->began_ns = search->began_ns ?: cut->timeline->began_ns;
    search->ended_ns = cut->timeline->ended_ns;
    for (size_t i = 0; i < waits.count; i++) {
        const struct span *span = waits.items[i];
        struct thread_wait *wait = index_put_zeroed(&search->waits, span->tid, sizeof(*wait));
        bool continues = wait->goes_on && span->from_ns <= wait->to_ns + LONGEST_SEAM_NS;

        *wait = (struct thread_wait){span->tid, continues ? wait->from_ns : span->from_ns,
                                     span->to_ns, span->flags & (SPAN_GOES_ON | SPAN_MIGRATED),
                                     continues ? wait->harm_ns : 0};
        if (wait->goes_on || wait->to_ns - wait->from_ns > search->longest.harm_ns)
            wait->harm_ns += harm_in(causes, span, stall->incident->kind);
        if (wait->harm_ns > search->longest.harm_ns && is_in_incident(stall->incident, cut)) {
            search->longest = *wait;
            stall->ns = wait->to_ns - wait->from_ns;
            stall->start_wall_ns =
                (int64_t)((uint64_t)cut->end_wall_ns - (search->ended_ns - wait->from_ns));
        }
    }
    wait_causes_free(causes);
    free(waits.items);
}

static struct timeline_thread thread_called(const struct timeline *timeline, uint32_t tid)
{
    for (size_t i = 0; tid && i < timeline->thread_count; i++)
        if (timeline->threads[i].tid == tid)
            return timeline->threads[i];
    return (struct timeline_thread){.tid = tid};
}

static void add_phase(struct stall_search *search, const struct interval *cut,
                      const struct wait_phase *phase, unsigned cpu)
{
    struct stall *stall = search->stall;
    struct index_cell *cell =
        index_put(&search->causes, hash_string(phase->tid, phase->cause->label));
    struct stall_cause *cause = cell->pointer;
    struct stall_phase *last =
        stall->phases.count ? &stall->phases.items[stall->phases.count - 1] : NULL;
    uint64_t from_ns = phase->from_ns - search->longest.from_ns, ns = phase->to_ns - phase->from_ns;

    if (!cause) {
        cause = cell->pointer = allocate(1, sizeof(*cause));
        *cause =
            (struct stall_cause){copy_string(phase->cause->label), phase->cause->verdict,
                                 thread_called(cut->timeline, phase->tid), .first_ns = from_ns};
        LIST_ADD(&stall->causes, cause);
    }
    cause->ns += ns;
    if (last && last->cause == cause && last->cpu == cpu) {
        last->to_ns = from_ns + ns;
    } else {
        cause->phase_count++;
        LIST_ADD(&stall->phases, ((struct stall_phase){from_ns, from_ns + ns, cause, cpu}));
    }
}

static void divide_longest(struct stall_search *search, const struct interval *cut)
{
    struct stall *stall = search->stall;
    const struct thread_wait *longest = &search->longest;
    struct wait_list waits = waits_of(cut, stall->incident->victim);
    struct wait_causes *causes = NULL;

    for (size_t i = 0, count; i < waits.count; i++) {
        const struct span *span = waits.items[i];

        if (span->tid != longest->tid || span->from_ns < longest->from_ns ||
            span->from_ns >= longest->to_ns)
            continue;
        causes = causes ? causes : wait_causes_new(cut);
        stall->thread = thread_called(cut->timeline, span->tid);
        wait_causes_split(causes, span, &count);

        const struct wait_phase *phases = wait_causes_phases(causes, &count);
        for (size_t j = 0; j < count; j++)
            add_phase(search, cut, &phases[j], span->cpu);
    }
    if (causes || is_in_incident(stall->incident, cut)) {
        rollup_add(search->sum, cut);
        chains_add(&search->chains, cut, 0, cut->duration_ns, &stall->query.selector, BY_CONTAINER);
    }
    if (causes)
        wait_causes_free(causes);
    free(waits.items);
}

static int replay(const struct mapped_file *file, struct stall_search *search,
                  void (*visit)(struct stall_search *search, const struct interval *cut),
                  struct error *error)
{
    struct replayer *replayer = allocate(1, sizeof(*replayer));

    replayer->keeps_timeline = true;
    int status = replayer_open(replayer, file->bytes, file->size, error);
    while (status >= 0 && (status = replayer_next(replayer, error)) > 0)
        visit(search, replayer->cut);
    replayer_close(replayer);
    free(replayer);
    return status;
}

static int largest_first(const void *left, const void *right)
{
    const struct stall_cause *a = *(struct stall_cause *const *)left,
                             *b = *(struct stall_cause *const *)right;

    return a->ns != b->ns ? (a->ns < b->ns) - (a->ns > b->ns)
                          : (a->first_ns > b->first_ns) - (a->first_ns < b->first_ns);
}

static int search_file(struct stall *stall, const struct mapped_file *file, struct error *error)
{
    struct stall_search search = {stall, .sum = rollup_new(0)};
    int status = replay(file, &search, find_longest, error);

    if (status == 0 && stall->ns)
        status = replay(file, &search, divide_longest, error);
    stall->is_partial = search.longest.from_ns <= search.began_ns + LONGEST_SEAM_NS ||
                        search.longest.to_ns + LONGEST_SEAM_NS >= search.ended_ns;
    stall->interval = rollup_take(search.sum);
    stall->interval->chains = search.chains;
    rollup_free(search.sum);
    index_free_all(&search.waits);
    index_free(&search.causes);
    if (status < 0)
        return -1;
    stall->findings = findings_new(stall->interval, &stall->query);
    if (!stall->causes.count || !stall->findings->chosen_count)
        return fail(error, ERROR_FAILED, "it holds no such wait; --replay shows what was lost");
    qsort(stall->causes.items, stall->causes.count, sizeof(*stall->causes.items), largest_first);
    return 0;
}

struct stall *stall_read(const struct file_set *set, const struct incident *incident,
                         const struct thresholds *thresholds, struct error *error)
{
    struct stall *stall = allocate(1, sizeof(*stall));
    struct mapped_file file = {0};
    int status;

    *stall = (struct stall){
        incident, host_find_capture(file_set_host(set, incident->host), incident->capture),
        .query.thresholds = *thresholds};
    /* A selector with no -p would choose everyone. */
    LIST_ADD(&stall->query.selector.pids, 0);
    selector_add_task_workload(&stall->query.selector, identity_hold(incident->victim), "");
    if (!stall->path)
        status = fail(error, ERROR_FAILED, "it was removed to make room, or was not copied here");
    else if ((status = file_map(&file, stall->path, EVENT_FILE_MAX_GIB, error)) == 0)
        status = search_file(stall, &file, error);
    file_unmap(&file);
    if (status == 0)
        return stall;
    stall_free(stall);
    return NULL;
}

void stall_free(struct stall *stall)
{
    if (!stall)
        return;
    if (stall->findings)
        findings_free(stall->findings);
    interval_free(stall->interval);
    selector_free(&stall->query.selector);
    for (size_t i = 0; i < stall->causes.count; i++) {
        free(stall->causes.items[i]->label);
        free(stall->causes.items[i]);
    }
    free(stall->causes.items);
    free(stall->phases.items);
    free(stall->path);
    free(stall);
}
