/*
 * Splits a wait into phases. What ran on a CPU is only logged as it happens. A waiter is charged
 * for it ("settled") at its next snapshot, which is the first to show when a throttle began or
 * ended.
 */
#pragma once

#include "why/episode.h"

/* One task had the CPU from the end of the previous span until `end_ns`. */
struct run_span {
    uint64_t end_ns;
    uint64_t switches_before;
    struct exec_context exec;
};

struct run_log {
    struct run_span *spans;
    size_t span_count, span_capacity;
    struct why_irq_span *irqs; /* they overlap the run spans */
    size_t irq_count, irq_capacity;
    uint64_t switches;
};

/* A snapshot, with its time and its CPU's count of switches at that time. */
struct timed_snapshot {
    struct why_snapshot snap;
    uint64_t time_ns, switches;
};

struct waiter {
    struct episode episode;
    uint64_t settled_ns;
    size_t next_span, next_irq;

    struct timed_snapshot latest;   /* for throttling */
    struct timed_snapshot decision; /* for the fair class: it stands until the next switch */
    enum sched_rule decision_rule;

    bool migrated;
    uint32_t from_cpu;
    uint64_t switches_at_arrival;

    size_t position; /* in its CPU's list */
};

/* Starts on a CPU, at the wait's beginning or after a migration. */
void waiter_arrive(struct waiter *waiter, const struct run_log *log, uint32_t cpu);
/* Charges the waiter up to `until_ns`. `closing` is a snapshot taken at that time, or NULL. */
void waiter_settle(struct waiter *waiter, const struct run_log *log, uint64_t until_ns,
                   const struct why_snapshot *closing);
/* The waiter must be settled up to the time of the snapshot. */
void waiter_take_snapshot(struct waiter *waiter, const struct run_log *log,
                          const struct why_snapshot *snap, unsigned abilities, bool just_picked);
/* Infers the waiter's snapshot from that of another thread of its group. */
bool waiter_infer_snapshot(const struct waiter *waiter, const struct why_snapshot *other,
                           struct why_snapshot *snap);
