#include "why/trace.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/output_files.h"
#include "output/trace_events.h"
#include "trace/spool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_BACKLOG (32 << 20)

struct why_trace {
    const char *path;
    FILE *file;
    struct spool *spool; /* NULL in a replay */
    struct trace_events events;
    uint64_t left_out;
    uint64_t unmarked_from_ns, unmarked_to_ns; /* what was left out since the last mark */
    uint64_t marked_ns;
};

struct why_trace *why_trace_open(const char *path, bool is_live, struct error *error)
{
    FILE *file = output_stream_open(path, error);
    struct spool *spool = file && is_live ? spool_open(fileno(file), error) : NULL;

    if (!file || (is_live && !spool)) {
        if (file)
            fclose(file);
        return NULL;
    }

    struct why_trace *trace = allocate(1, sizeof(*trace));
    *trace = (struct why_trace){path, file, spool, .unmarked_from_ns = UINT64_MAX};
    trace_events_begin(&trace->events, spool ? spool_stream(spool) : file);
    return trace;
}

void why_trace_start(struct why_trace *trace, const struct why_start *start)
{
    trace_events_set_origin(&trace->events, start->time_ns, start->host, start->wall_ns);
    trace->marked_ns = start->time_ns;
}

static struct trace_track track_of(struct why_trace *trace, const struct cgroup_names *names,
                                   const struct why_task *task)
{
    const struct trace_track track = {task->host_pid, task->host_tid};
    const struct exec_context exec = exec_of_task(task);
    char *process = trace_qualified_name(task->process, exec_owner(names, &exec).name);

    trace_name_track(&trace->events, track, process, task->comm);
    free(process);
    return track;
}

/* In the words of the default command's trace. The caller frees it. */
static char *name_wait(const struct cgroup_names *names, const struct episode *episode)
{
    enum cause cause = main_cause(episode->causes_ns);
    const struct proof *proof = &episode->proofs[cause];
    const struct why_snapshot *snap = &proof->snap;

    if (episode->tainted)
        return copy_string("waiting, cause unknown");
    if (cause == CAUSE_IDLE_WAKE)
        return copy_string("CPU waking from idle");
    if (cause == CAUSE_THROTTLED && proof->phase.rule == RULE_CLASS_BUDGET)
        return copy_string("stopped by the real-time budget");
    if (cause == CAUSE_THROTTLED && !(snap->flags & SNAP_FOUND))
        return copy_string("stopped by a limit");
    if (cause == CAUSE_THROTTLED) {
        char *limiter = cfs_rq_path(names, snap->group, snap->level, snap->depth);
        char *name = format_string("stopped by the limit of %s", limiter);

        free(limiter);
        return name;
    }

    const struct exec_context *runner = runners_behind(&episode->runners, cause);
    if (!runner || runner->kind == EXEC_IDLE || runner->kind == EXEC_UNKNOWN)
        return format_string("waiting: %s", cause_label(cause));

    const struct exec_context waiter = exec_of_task(&episode->thread);
    struct exec_owner own = exec_owner(names, &waiter), other = exec_owner(names, runner);
    bool is_own = own.workload == other.workload && own.kind == other.kind &&
                  strcmp(own.name, other.name) == 0;
    return format_string("behind %s", is_own ? "its own threads" : other.name);
}

static void draw_wait(struct why_trace *trace, const struct cgroup_names *names,
                      const struct episode *episode, const struct trace_slice *wait)
{
    const struct exec_context *waker = &episode->waker;
    char *name = name_wait(names, episode);
    struct json *args = trace_slice_begin(&trace->events, wait, name);
    enum cause ranked[CAUSE_COUNT];
    size_t count = episode->tainted ? 0 : rank_causes(episode->causes_ns, ranked);

    json_uint(args, "cpu", episode->cpu);
    json_begin_object(args, "ns");
    for (size_t i = 0; i < count; i++)
        json_uint(args, cause_label(ranked[i]), episode->causes_ns[ranked[i]]);
    json_end_object(args);
    if (waker->kind == EXEC_TASK) {
        json_string(args, "woken_by", "task");
        json_string(args, "waker", waker->task.comm);
        json_uint(args, "waker_tid", waker->task.host_tid);
    } else if (waker->kind == EXEC_INTERRUPT) {
        json_string(args, "woken_by", "interrupt");
        json_string(args, "waker", interrupt_name(&waker->interrupt).text);
    }
    if (episode->unfinished)
        json_bool(args, "unfinished", true);
    if (episode->joined_count)
        json_bool(args, "timeline_truncated", true);
    trace_slice_end(&trace->events);
    free(name);
}

static void draw_phase(struct why_trace *trace, const struct cgroup_names *names,
                       const struct phase *phase, struct trace_slice wait)
{
    const struct trace_slice slice = {wait.track, max_u64(phase->start_ns, wait.from_ns),
                                      min_u64(phase->end_ns, wait.to_ns)};

    if (slice.from_ns >= slice.to_ns)
        return;

    char *ran = describe_exec(names, &phase->ran);
    struct json *args =
        trace_slice_begin(&trace->events, &slice, cause_label(rule_cause(phase->rule)));
    json_uint(args, "cpu", phase->cpu);
    json_string(args, "ran", ran);
    json_string(args, "reason", rule_key(phase->rule));
    trace_slice_end(&trace->events);
    free(ran);
}

/* The waker's run is not known. A slice of one nanosecond cannot straddle the end of another. */
static void draw_wakeup(struct why_trace *trace, const struct cgroup_names *names,
                        const struct episode *episode, const struct trace_slice *wait)
{
    uint64_t ns = max_u64(episode->waking_ns ?: episode->wake_ns, trace->events.origin_ns);
    const struct trace_slice waking = {track_of(trace, names, &episode->waker.task), ns, ns + 1};

    trace_slice_begin(&trace->events, &waking, "wakes a thread");
    trace_slice_end(&trace->events);
    trace_flow(&trace->events, "wakeup", &waking, ns, wait);
}

static void mark_left_out(struct why_trace *trace)
{
    uint64_t from_ns = max_u64(trace->unmarked_from_ns, trace->marked_ns);

    if (from_ns < trace->unmarked_to_ns) {
        trace_mark_left_out(&trace->events, from_ns, trace->unmarked_to_ns);
        trace->marked_ns = trace->unmarked_to_ns;
    }
    trace->unmarked_from_ns = UINT64_MAX;
}

void why_trace_add(struct why_trace *trace, const struct cgroup_names *names,
                   const struct episode *episode)
{
    uint64_t from_ns = max_u64(episode->wake_ns, trace->events.origin_ns);

    if (from_ns >= episode->run_ns)
        return;
    if (trace->spool && spool_backlog(trace->spool) > LONGEST_BACKLOG) {
        trace->left_out++;
        trace->unmarked_from_ns = min_u64(trace->unmarked_from_ns, from_ns);
        trace->unmarked_to_ns = max_u64(trace->unmarked_to_ns, episode->run_ns);
        return;
    }
    mark_left_out(trace);

    const struct trace_slice wait = {track_of(trace, names, &episode->thread), from_ns,
                                     episode->run_ns};
    draw_wait(trace, names, episode, &wait);
    for (size_t i = 0; i < episode->phase_count && !episode->tainted; i++)
        draw_phase(trace, names, &episode->timeline[i], wait);
    if (episode->waker.kind == EXEC_TASK)
        draw_wakeup(trace, names, episode, &wait);
}

int why_trace_close(struct why_trace *trace, struct error *error)
{
    if (!trace)
        return 0;
    mark_left_out(trace);
    trace_events_end(&trace->events);

    int failure = trace->spool ? spool_close(trace->spool) : 0;
    int result = output_stream_close(trace->file, trace->path, error);
    if (failure)
        result =
            fail(error, ERROR_FAILED, "cannot write all of %s: %s", trace->path, strerror(failure));
    else if (result == 0 && trace->left_out)
        result = fail(error, ERROR_FAILED,
                      "%s lacks %" PRIu64 " wait%s, because writing fell behind; use a faster "
                      "disk, or follow fewer threads",
                      trace->path, trace->left_out, plural(trace->left_out));
    free(trace);
    return result;
}
