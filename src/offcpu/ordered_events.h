/* Merges the tracer's rings and perf's fork, exec, exit and mmap records in order of time. */
#pragma once

#include "loader/loader.h"
#include "offcpu/stacks.h"

#include <poll.h>

#define ORDERED_EVENTS_POLLFDS 2

struct ordered_events;

/* `object` must be loaded. It and `stacks` must outlive the result. */
struct ordered_events *ordered_events_open(struct object *object, struct stacks *stacks,
                                           bool has_copies, struct error *error);
void ordered_events_close(struct ordered_events *events);

/* The tracer's clock, which differs from ours in a time namespace. */
void ordered_events_set_clock_offset(struct ordered_events *events, uint64_t offset_ns);
uint64_t ordered_events_now_ns(const struct ordered_events *events);

/* A descriptor becomes readable when one of its rings is a quarter full. */
void ordered_events_pollfds(const struct ordered_events *events,
                            struct pollfd pollfds[ORDERED_EVENTS_POLLFDS]);
/* Passes the events so far to `stacks`, and the resulting stack signatures to the tracer. */
void ordered_events_flush(struct ordered_events *events);
int ordered_events_follow_hotplug(struct ordered_events *events, struct error *error);
/* How many of perf's process records were lost. */
uint64_t ordered_events_lost(const struct ordered_events *events);
