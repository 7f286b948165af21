/*
 * What each CPU did during one cut, thread by thread. The reducer makes one only on demand: for
 * chains, for a trace, and for a replay whose intervals do not end at cuts.
 */
#pragma once

#include "base/units.h"
#include "workloads/identity.h"

#include <stdbool.h>

enum span_kind {
    /* Thread `tid` had the CPU. An idle CPU has no span. */
    SPAN_RUN,
    /* Thread `tid` was runnable here and did not run. A wait that a cut divides has one in each. */
    SPAN_WAIT,
    /* Thread `tid` was woken, and queued here, by thread `other`. It has no length. */
    SPAN_WAKEUP,
    /*
     * The workload waited while the party `other` ran: itself for internal_ns, and NO_PARTY for
     * idle_wake_ns. These spans' `ns` add up to its row's, and so do those of SPAN_THROTTLE.
     */
    SPAN_BLAME,
    /* This much of a SPAN_BLAME was a hand-off. */
    SPAN_HANDOFF,
    /* The limit of the party `other`, or of NO_PARTY if that is not known, held the workload. */
    SPAN_THROTTLE,
    /* Lost records covered this time. */
    SPAN_LOST,
};

enum span_flag {
    SPAN_REALTIME = 1 << 0, /* the thread, or the culprit, was a real-time task */
    SPAN_RUNNABLE = 1 << 1, /* the run ended with the thread still runnable, and not blocked */
    SPAN_GOES_ON = 1 << 2,  /* the run or wait was not over, and a later span continues it */
    SPAN_MIGRATED = 1 << 3, /* the wait ended because the thread left for another CPU */
    SPAN_FORKED = 1 << 4,   /* the wakeup is a new thread's first */
};

enum span_waker {
    WOKEN_BY_UNKNOWN,
    WOKEN_BY_TASK,
    WOKEN_BY_OWN_SOFTIRQ, /* which the waker raised and ran itself, as loopback and veth do */
    WOKEN_BY_INTERRUPT,   /* or by any other softirq; `other` is an enum wait_end */
};

/* What a sleep waited for, where that was no thread. */
enum wait_end {
    END_UNKNOWN,
    END_TIMER,
    END_DISK,
    END_NETWORK,
    END_DEVICE,
    END_COUNT,
};

struct span {
    uint64_t from_ns, to_ns; /* on rq->clock */
    /*
     * What it adds to the interval: its length, but for the interrupts' share of a wait and for the
     * weights of --sample. For SPAN_WAIT, the length of the whole wait so far.
     */
    uint64_t ns;
    uint32_t party; /* in the interval's parties, or NO_PARTY */
    uint32_t other;
    uint32_t tid; /* 0 if it is not about one thread, or that thread is not known */
    uint16_t cpu;
    uint8_t kind;
    uint8_t flags : 6, waker : 2;
};

/* What this much of its length adds to the interval. */
static inline uint64_t span_part_ns(const struct span *span, uint64_t length_ns)
{
    return scale_u64(span->ns, length_ns, span->to_ns - span->from_ns);
}

/* Of a SPAN_WAKEUP; 0 if no thread woke it. */
static inline uint32_t span_waker_tid(const struct span *wakeup)
{
    return wakeup->waker == WOKEN_BY_INTERRUPT ? 0 : wakeup->other;
}

/* A crowd has a span of blame for each waiter in each run. Other kinds follow the log's size. */
#define MOST_SPANS_WITH_BLAME (1 << 21)

struct timeline_thread {
    uint32_t tid, tgid;
    char name[COMM_SIZE], process[COMM_SIZE];
};

struct timeline {
    /* The cut. A run that the last cut could not divide begins a little earlier. */
    uint64_t began_ns, ended_ns;
    struct span *spans; /* in the order in which they came to light */
    size_t span_count;
    struct timeline_thread *threads; /* those in the spans whose names are known */
    size_t thread_count;
};
