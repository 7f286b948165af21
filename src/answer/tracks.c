/*
 * Spans are drawn in order of time, so a thread's last run is known when it wakes another. A
 * viewer drops slices that overlap, and two CPUs' clocks can differ a little, so each slice is cut
 * to begin no earlier than the last one on its track ended.
 */
#include "answer/tracks.h"

#include "base/units.h"
#include "model/wait_causes.h"

#include <stdlib.h>
#include <string.h>

/* Past this, the threads that a cut does not mention are forgotten. */
#define MOST_THREADS 65536
#define CPUS_PID (FIRST_UNUSED_PID + 1)

struct drawn_wakeup {
    enum span_waker kind;
    bool is_pending;
    uint64_t ns;
    uint32_t waker_tid;
    char waker[COMM_SIZE];
    struct trace_slice waker_run;
};

struct drawn_thread {
    struct timeline_thread is;
    uint64_t seen_cut, named_cut;
    uint64_t drawn_ns;
    /* Its last run: on its own track if it has one, else on the CPU's. */
    struct trace_slice run;
    unsigned run_cpu;
    bool is_blocked; /* since that run */
    struct drawn_wakeup wakeup;
};

struct tracks {
    struct trace_events *events;
    struct id_list pids, tids;
    struct index threads;
    struct index cpus;      /* by CPU + 1: how far its track is drawn */
    uint64_t earliest_ns;   /* a new track begins no earlier */
    uint64_t lost_until_ns; /* a thread that blocked before this may have run unseen */
    uint64_t cuts, ended_ns;

    /* Of the cut that is being drawn. */
    const struct interval *interval;
    const enum chosen_threads *chosen;
    struct wait_causes *causes;
};

static enum chosen_threads choose(const struct selector *selector, const struct identity *party)
{
    if (selector_is_empty(selector))
        return party->kind == KIND_WORKLOAD || party->kind == KIND_HOST ? CHOSEN_ALL : CHOSEN_NONE;
    if (!selector_matches(selector, party))
        return CHOSEN_NONE;
    for (size_t i = 0; i < selector->names.count; i++)
        if (name_matches(selector->names.items[i], party))
            return CHOSEN_ALL;
    return selector->pids.count || selector->tids.count ? CHOSEN_BY_ID : CHOSEN_ALL;
}

enum chosen_threads *tracks_choose(const struct interval *interval, const struct selector *selector)
{
    enum chosen_threads *chosen = allocate(interval->party_count, sizeof(*chosen));

    for (size_t i = 0; i < interval->party_count; i++)
        chosen[i] = choose(selector, interval->parties[i].identity);
    return chosen;
}

struct tracks *tracks_new(struct trace_events *events, const struct selector *selector)
{
    struct tracks *tracks = allocate(1, sizeof(*tracks));

    *tracks = (struct tracks){.events = events, .pids = selector->pids, .tids = selector->tids};
    return tracks;
}

void tracks_free(struct tracks *tracks)
{
    if (!tracks)
        return;
    index_free_all(&tracks->threads);
    index_free(&tracks->cpus);
    free(tracks);
}

static struct drawn_thread *thread_of(struct tracks *tracks, uint32_t tid)
{
    struct index_cell *cell = index_put(&tracks->threads, tid);
    struct drawn_thread *thread = cell->pointer;

    if (!thread) {
        thread = cell->pointer = allocate(1, sizeof(*thread));
        thread->is = (struct timeline_thread){tid, tid, "unknown", "unknown"};
        thread->drawn_ns = tracks->earliest_ns;
    }
    thread->seen_cut = tracks->cuts;
    return thread;
}

static bool lists(const struct id_list *list, uint32_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if ((uint32_t)list->items[i] == id)
            return true;
    return false;
}

static bool is_chosen(const struct tracks *tracks, const struct drawn_thread *thread,
                      const struct span *span)
{
    enum chosen_threads chosen =
        span->party == NO_PARTY ? CHOSEN_NONE : tracks->chosen[span->party];

    if (chosen == CHOSEN_BY_ID)
        return lists(&tracks->tids, thread->is.tid) || lists(&tracks->pids, thread->is.tgid);
    return chosen == CHOSEN_ALL;
}

static char *name_with_workload(const struct tracks *tracks, const char *name, uint32_t party)
{
    const char *workload =
        party == NO_PARTY ? name : tracks->interval->parties[party].identity->labels[LABEL_NAME];

    return trace_qualified_name(name, workload);
}

/* Takes what is still free of that time on a track. False if nothing is. */
static bool place(struct trace_slice *slice, uint64_t *drawn_ns)
{
    slice->from_ns = max_u64(slice->from_ns, *drawn_ns);
    if (slice->from_ns >= slice->to_ns)
        return false;
    *drawn_ns = slice->to_ns;
    return true;
}

static bool place_on_cpu(struct tracks *tracks, const struct span *span, struct trace_slice *slice)
{
    struct index_cell *drawn = index_put(&tracks->cpus, span->cpu + 1U);

    *slice = (struct trace_slice){{CPUS_PID, CPUS_PID + 1 + span->cpu}, span->from_ns, span->to_ns};
    if (!drawn->number) {
        char *name = format_string("CPU %u", span->cpu);

        trace_name_track(tracks->events, slice->track, "CPUs", name);
        free(name);
        drawn->number = tracks->events->origin_ns;
    }
    return place(slice, &drawn->number);
}

static bool place_on_thread(struct tracks *tracks, struct drawn_thread *thread,
                            const struct span *span, struct trace_slice *slice)
{
    *slice = (struct trace_slice){{thread->is.tgid, thread->is.tid}, span->from_ns, span->to_ns};
    if (thread->named_cut != tracks->cuts) {
        char *process = name_with_workload(tracks, thread->is.process, span->party);

        trace_name_track(tracks->events, slice->track, process, thread->is.name);
        free(process);
        thread->named_cut = tracks->cuts;
    }
    return place(slice, &thread->drawn_ns);
}

/* A thread that has exited looks blocked, so that is drawn only once it is seen again. */
static void end_block(struct tracks *tracks, struct drawn_thread *thread, const struct span *next)
{
    const struct span block = {thread->run.to_ns, next->from_ns, .party = next->party};
    struct trace_slice slice;

    if (thread->is_blocked && block.from_ns >= tracks->lost_until_ns &&
        is_chosen(tracks, thread, next) && place_on_thread(tracks, thread, &block, &slice)) {
        trace_slice_begin(tracks->events, &slice, "blocked");
        trace_slice_end(tracks->events);
    }
    thread->is_blocked = false;
}

static void put_waker(struct json *args, const struct drawn_wakeup *wakeup)
{
    static const char *const kinds[] = {
        [WOKEN_BY_UNKNOWN] = "unknown",
        [WOKEN_BY_TASK] = "task",
        [WOKEN_BY_OWN_SOFTIRQ] = "own softirq",
        [WOKEN_BY_INTERRUPT] = "interrupt",
    };

    json_string(args, "woken_by", kinds[wakeup->kind]);
    if (wakeup->waker_tid) {
        json_string(args, "waker", wakeup->waker);
        json_uint(args, "waker_tid", wakeup->waker_tid);
    }
}

static void draw_on_cpu(struct tracks *tracks, const struct span *run, const char *thread_name,
                        struct trace_slice *slice)
{
    if (!place_on_cpu(tracks, run, slice))
        return;

    char *name = name_with_workload(tracks, thread_name, run->party);
    struct json *args = trace_slice_begin(tracks->events, slice, name);
    if (run->tid)
        json_uint(args, "tid", run->tid);
    if (run->flags & SPAN_REALTIME)
        json_bool(args, "realtime", true);
    trace_slice_end(tracks->events);
    free(name);
}

static void draw_run(struct tracks *tracks, struct drawn_thread *thread, const struct span *run)
{
    const struct drawn_wakeup *wakeup = &thread->wakeup;

    draw_on_cpu(tracks, run, thread->is.name, &thread->run);
    if (is_chosen(tracks, thread, run) && place_on_thread(tracks, thread, run, &thread->run)) {
        struct json *args = trace_slice_begin(tracks->events, &thread->run, "running");
        bool was_woken = wakeup->is_pending && wakeup->ns >= tracks->lost_until_ns;

        json_uint(args, "cpu", run->cpu);
        if (was_woken)
            put_waker(args, wakeup);
        trace_slice_end(tracks->events);
        if (was_woken && wakeup->waker_run.from_ns < wakeup->waker_run.to_ns)
            trace_flow(tracks->events, "wakeup", &wakeup->waker_run, wakeup->ns, &thread->run);
    }
    thread->wakeup.is_pending = false;
    thread->run_cpu = run->cpu;
    thread->is_blocked = !(run->flags & (SPAN_RUNNABLE | SPAN_GOES_ON));
}

static void draw_wait(struct tracks *tracks, struct drawn_thread *thread, struct span wait)
{
    struct trace_slice slice;
    size_t count;

    if (!is_chosen(tracks, thread, &wait) || !place_on_thread(tracks, thread, &wait, &slice))
        return;
    wait.from_ns = slice.from_ns;

    struct wait_cause *const *causes = wait_causes_split(tracks->causes, &wait, &count);
    struct json *args = trace_slice_begin(tracks->events, &slice, causes[0]->label);
    json_uint(args, "cpu", wait.cpu);
    json_begin_object(args, "ns");
    for (size_t i = 0; i < count; i++)
        json_uint(args, causes[i]->label, causes[i]->ns);
    json_end_object(args);
    trace_slice_end(tracks->events);
}

static void note_wakeup(struct tracks *tracks, struct drawn_thread *thread, const struct span *span)
{
    struct drawn_wakeup *wakeup = &thread->wakeup;

    *wakeup =
        (struct drawn_wakeup){span->waker, true, span->from_ns, .waker_tid = span_waker_tid(span)};
    if (!wakeup->waker_tid)
        return;

    const struct drawn_thread *waker = thread_of(tracks, wakeup->waker_tid);
    memcpy(wakeup->waker, waker->is.name, COMM_SIZE);
    if (waker->run.to_ns > tracks->lost_until_ns)
        wakeup->waker_run = waker->run;
}

static void draw_thread_span(struct tracks *tracks, const struct span *span)
{
    struct drawn_thread *thread = thread_of(tracks, span->tid);

    /* Woken before it had left the CPU, so no run begins with this wakeup. */
    if (span->kind == SPAN_WAKEUP && span->cpu == thread->run_cpu &&
        span->from_ns < thread->run.to_ns)
        return;
    if (span->flags & SPAN_FORKED)
        thread->is_blocked = false; /* its id was another thread's */
    end_block(tracks, thread, span);
    if (span->kind == SPAN_RUN)
        draw_run(tracks, thread, span);
    else if (span->kind == SPAN_WAIT)
        draw_wait(tracks, thread, *span);
    else
        note_wakeup(tracks, thread, span);
}

static void draw_span(struct tracks *tracks, const struct span *span)
{
    struct trace_slice slice;

    if (span->kind == SPAN_LOST) {
        tracks->lost_until_ns = max_u64(tracks->lost_until_ns, span->to_ns);
        draw_on_cpu(tracks, span, "lost records", &slice);
    } else if (span->tid && span->kind != SPAN_BLAME && span->kind != SPAN_THROTTLE) {
        draw_thread_span(tracks, span);
    } else if (span->kind == SPAN_RUN) {
        draw_on_cpu(tracks, span, "unknown", &slice);
    }
}

/* At one time a wakeup comes first, and then the wait and the run that it leads to. */
static int compare_times(const void *a, const void *b)
{
    const struct span *first = a, *second = b;

    if (first->from_ns != second->from_ns)
        return first->from_ns < second->from_ns ? -1 : 1;
    if (first->to_ns != second->to_ns)
        return first->to_ns < second->to_ns ? -1 : 1;
    return second->kind - first->kind;
}

static bool keep_if_seen(void *context, struct index_cell *cell)
{
    struct tracks *tracks = context;
    struct drawn_thread *thread = cell->pointer;

    if (thread->seen_cut == tracks->cuts)
        return true;
    tracks->earliest_ns = max_u64(tracks->earliest_ns, thread->drawn_ns);
    free(thread);
    return false;
}

static void begin_cut(struct tracks *tracks, const struct interval *interval)
{
    const struct timeline *timeline = interval->timeline;

    if (!tracks->cuts++) {
        tracks->earliest_ns = tracks->ended_ns = timeline->began_ns;
        trace_events_set_origin(tracks->events, timeline->began_ns, interval->host,
                                interval->end_wall_ns - (int64_t)interval->duration_ns);
    }
    if (timeline->began_ns > tracks->ended_ns)
        tracks->lost_until_ns = max_u64(tracks->lost_until_ns, timeline->began_ns);
    tracks->ended_ns = timeline->ended_ns;
    for (size_t i = 0; i < timeline->thread_count; i++)
        if (timeline->threads[i].tid)
            thread_of(tracks, timeline->threads[i].tid)->is = timeline->threads[i];
}

void tracks_draw(struct tracks *tracks, struct interval *interval,
                 const enum chosen_threads *chosen)
{
    struct timeline *timeline = interval->timeline;

    qsort(timeline->spans, timeline->span_count, sizeof(*timeline->spans), compare_times);
    tracks->interval = interval;
    tracks->chosen = chosen;
    tracks->causes = wait_causes_new(interval);
    begin_cut(tracks, interval);
    /* --sample does not say which time it skipped. */
    if (interval->sample < 1)
        tracks->lost_until_ns = max_u64(tracks->lost_until_ns, timeline->ended_ns);
    for (size_t i = 0; i < timeline->span_count; i++)
        draw_span(tracks, &timeline->spans[i]);
    wait_causes_free(tracks->causes);
    if (tracks->threads.count > MOST_THREADS)
        index_filter(&tracks->threads, keep_if_seen, tracks);
}
