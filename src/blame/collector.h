/* The live source of intervals: the one owner of the blame tracer and of its reducer. */
#pragma once

#include "base/units.h"
#include "model/interval.h"
#include "trace/tracer.h"
#include "workloads/names.h"

#include <poll.h>

struct collector;

/* Measuring has begun when this returns. */
struct collector *collector_open(const struct trace_options *options, struct error *error);
void collector_close(struct collector *collector);

/*
 * Collects until the monotonic deadline (returns 0) or until one of at most 8 `watched`
 * descriptors is ready (returns 1, with their revents set). Returns -1 on failure. The log is read
 * only here, so a caller must never block elsewhere.
 */
int collector_wait(struct collector *collector, uint64_t deadline_ns, struct pollfd *watched,
                   size_t watched_count, struct error *error);

/* Long enough to read a new name, and short enough not to make a report late. */
#define CUT_NAMES_TIMEOUT_NS (50 * NS_PER_MS)

/*
 * Ends the interval and starts the next, with no time between them. Cut at least once a second and
 * add the pieces for a longer answer: a cut also repairs what no hook reports, and bounds memory.
 * Waits at most `name_timeout_ns` for names that are still being read.
 */
struct interval *collector_cut(struct collector *collector, uint64_t name_timeout_ns,
                               struct error *error);

/* It holds from the next cut. */
void collector_set_sample(struct collector *collector, double sample);

/* For `check`: what was chosen and attached. The strings last as long as the collector. */
struct collector_facts {
    enum object_choice object;
    const char *types_origin;
    unsigned knowledge;
    const char *throttle_clock; /* "rq", "task" or "pelt", which is approximate */
    const char *const *hooks;
    size_t hook_count;
};

const struct collector_facts *collector_facts(const struct collector *collector);
