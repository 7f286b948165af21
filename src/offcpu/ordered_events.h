/* Merges the tracer's rings and perf's fork, exec, exit and mmap records in order of time. */
#pragma once

#include "loader/loader.h"
#include "offcpu/stacks.h"

#include <poll.h>

#define ORDERED_EVENTS_POLLFDS 2

struct ordered_events {
    struct stacks *stacks;
    const struct map *signatures;
    struct rings *records, *process_events;
    struct queued_event *queue;
    size_t count, room;
    uint64_t sequence, lost_process_events;
    uint64_t clock_offset_ns; /* the tracer's clock minus ours, for the caller to set */
};

/* `object` must be loaded. It and `stacks` must outlive the result. */
struct ordered_events *ordered_events_open(struct object *object, struct stacks *stacks,
                                           bool has_copies, struct error *error);
void ordered_events_close(struct ordered_events *events);

/* The tracer's clock, which differs from ours in a time namespace. */
uint64_t ordered_events_now_ns(const struct ordered_events *events);

/* A descriptor becomes readable when one of its rings is a quarter full. */
void ordered_events_pollfds(const struct ordered_events *events,
                            struct pollfd pollfds[ORDERED_EVENTS_POLLFDS]);
/* Passes the events so far to `stacks`, and the resulting stack signatures to the tracer. */
void ordered_events_flush(struct ordered_events *events);
int ordered_events_follow_hotplug(struct ordered_events *events, struct error *error);
