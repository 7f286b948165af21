#include "output/trace_events.h"

#include "base/memory.h"
#include "base/units.h"

/* Past this, names are forgotten, and written again when they are next given. */
#define MOST_NAMES (1 << 17)

static const struct trace_track own_track = {FIRST_UNUSED_PID, FIRST_UNUSED_PID};

static struct json *begin_event(struct trace_events *events, const char *phase,
                                struct trace_track track, const char *name)
{
    struct json *json = &events->json;

    json_begin_object(json, NULL);
    json_string(json, "ph", phase);
    json_uint(json, "pid", track.pid);
    json_uint(json, "tid", track.tid);
    json_string(json, "name", name);
    return json;
}

static void end_event(struct trace_events *events)
{
    json_end_object(&events->json);
    putc_unlocked('\n', events->json.out);
}

void trace_events_begin(struct trace_events *events, FILE *out)
{
    *events = (struct trace_events){.json.out = out};
    json_begin_array(&events->json, NULL);
}

void trace_events_set_origin(struct trace_events *events, uint64_t origin_ns, const char *host,
                             int64_t wall_ns)
{
    events->origin_ns = origin_ns;
    trace_name_track(events, own_track, "schedblame", "trace");

    struct json *args =
        trace_slice_begin(events, &(struct trace_slice){own_track, origin_ns, origin_ns}, "start");
    json_string(args, "host", host);
    json_time(args, "time", wall_ns);
    json_uint(args, "clock_ns", origin_ns);
    trace_slice_end(events);
}

void trace_events_end(struct trace_events *events)
{
    json_end_array(&events->json);
    putc_unlocked('\n', events->json.out);
    index_free(&events->names);
}

char *trace_qualified_name(const char *name, const char *owner)
{
    return same_string(name, owner) ? copy_string(name) : format_string("%s (%s)", name, owner);
}

static void put_name(struct trace_events *events, const char *kind, struct trace_track track,
                     const char *name)
{
    struct index_cell *last =
        index_put(&events->names, hash_string(hash_bytes(0, &track, sizeof(track)), kind));
    uint64_t hash = hash_string(0, name);

    if (last->number == hash)
        return;
    last->number = hash;

    struct json *json = begin_event(events, "M", track, kind);
    json_begin_object(json, "args");
    json_string(json, "name", name);
    json_end_object(json);
    end_event(events);
}

void trace_name_track(struct trace_events *events, struct trace_track track, const char *process,
                      const char *thread)
{
    if (events->names.count > MOST_NAMES)
        index_clear(&events->names);
    put_name(events, "process_name", (struct trace_track){track.pid, track.pid}, process);
    put_name(events, "thread_name", track, thread);
}

struct json *trace_slice_begin(struct trace_events *events, const struct trace_slice *slice,
                               const char *name)
{
    struct json *json = begin_event(events, "X", slice->track, name);

    json_thousandths(json, "ts", slice->from_ns - events->origin_ns);
    json_thousandths(json, "dur", slice->to_ns - slice->from_ns);
    json_begin_object(json, "args");
    return json;
}

void trace_slice_end(struct trace_events *events)
{
    json_end_object(&events->json);
    end_event(events);
}

/* Where slices touch, a time on their border could bind to either, so keep off it if possible. */
static uint64_t time_inside(const struct trace_slice *slice, uint64_t ns)
{
    return min_u64(max_u64(ns, slice->from_ns + 1), slice->to_ns - 1);
}

static void put_flow_event(struct trace_events *events, const char *phase, const char *name,
                           struct trace_track track, uint64_t ns)
{
    struct json *json = begin_event(events, phase, track, name);

    json_thousandths(json, "ts", ns - events->origin_ns);
    json_uint(json, "id", events->flows);
    if (*phase == 'f')
        json_string(json, "bp", "e"); /* to the enclosing slice, not the next */
    end_event(events);
}

void trace_flow(struct trace_events *events, const char *name, const struct trace_slice *from,
                uint64_t at_ns, const struct trace_slice *to)
{
    uint64_t start_ns = time_inside(from, min_u64(at_ns, to->from_ns));
    uint64_t end_ns = time_inside(to, start_ns);

    /* Importers sort by time, and drop a flow that ends before it starts. */
    if (end_ns < start_ns)
        return;
    events->flows++;
    put_flow_event(events, "s", name, from->track, start_ns);
    put_flow_event(events, "f", name, to->track, end_ns);
}

void trace_mark_left_out(struct trace_events *events, uint64_t from_ns, uint64_t to_ns)
{
    trace_slice_begin(events, &(struct trace_slice){own_track, from_ns, to_ns},
                      "left out: writing fell behind");
    trace_slice_end(events);
}
