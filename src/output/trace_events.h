/*
 * Writes Trace Event JSON as it goes, for Perfetto. It is the format's array form, which viewers
 * also read when a killed writer left it open. Events may come in any order of time.
 */
#pragma once

#include "base/index.h"
#include "output/json.h"

struct trace_events {
    struct json json;
    uint64_t origin_ns;
    uint64_t flows;
    struct index names; /* the hash of the name that each process and track was last given */
};

struct trace_track {
    uint32_t pid, tid;
};

/* The slices of one track must nest or be disjoint, and one must come before those inside it. */
struct trace_slice {
    struct trace_track track;
    uint64_t from_ns, to_ns;
};

/* The kernel's PID_MAX_LIMIT. Ids from here on are free for tracks that are not threads. */
#define FIRST_UNUSED_PID (1U << 22)

void trace_events_begin(struct trace_events *events, FILE *out);
/* Comes before any slice. Times are written from this one, which none may precede. */
void trace_events_set_origin(struct trace_events *events, uint64_t origin_ns, const char *host,
                             int64_t wall_ns);
/* Leaves the stream open. */
void trace_events_end(struct trace_events *events);

/* "java (shop/checkout/app)", or "java" if the two are the same. The caller frees it. */
char *trace_qualified_name(const char *name, const char *owner);
/* Writes only the names that are new. */
void trace_name_track(struct trace_events *events, struct trace_track track, const char *process,
                      const char *thread);

/* Write the slice's args to the result, and then end it. */
struct json *trace_slice_begin(struct trace_events *events, const struct trace_slice *slice,
                               const char *name);
void trace_slice_end(struct trace_events *events);

/*
 * An arrow from a slice, as near to `at_ns` as it reaches, to the start of another. Both must have
 * been written, and have a length. It binds to the innermost slice at each end.
 */
void trace_flow(struct trace_events *events, const char *name, const struct trace_slice *from,
                uint64_t at_ns, const struct trace_slice *to);

/* Shows that a stretch of time is not in the file. Such stretches must not overlap. */
void trace_mark_left_out(struct trace_events *events, uint64_t from_ns, uint64_t to_ns);
