/* The live source of events: it owns the tracer, and puts its CPUs' records in order of time. */
#pragma once

#include "model/select.h"
#include "trace/options.h"
#include "why/event.h"

#include <poll.h>

struct why_capture;

struct why_capture_options {
    const struct selector *selector;
    const struct trace_options *trace;
    bool direct_evidence;
    why_listener *listener;
    void *context;
};

/* Loads the tracer. What the options point to must outlive the result. */
struct why_capture *why_capture_open(const struct why_capture_options *options,
                                     struct error *error);
/* Attaches the tracer, and emits EVENT_START. */
int why_capture_start(struct why_capture *capture, struct error *error);
void why_capture_close(struct why_capture *capture);

/* Ready when a ring is filling up. Read at least ten times a second anyway. */
struct pollfd why_capture_watch(const struct why_capture *capture);
/* Emits the records that no other CPU can still precede. */
int why_capture_read(struct why_capture *capture, struct error *error);
/* Whether only threads and processes were chosen, and they are all gone. */
bool why_capture_is_over(const struct why_capture *capture);
/* Detaches, and emits the remaining records and EVENT_END. */
void why_capture_stop(struct why_capture *capture);
