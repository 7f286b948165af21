/*
 * All that an answer is made from. The collector and a replay both drive the reducer through
 * blame_event_apply() alone, so the same events give the same intervals. Pure.
 */
#pragma once

#include "blame/reducer.h"

/* Stored in captures: only add at the end. */
enum blame_event_kind {
    /* The reducer's inputs. The first is for reducer_open(), and comes once. */
    BLAME_SHAPE = 1,
    BLAME_SET_ASIDE,
    BLAME_WALK_BEGIN, /* of cgroupfs */
    BLAME_WALK_CGROUP,
    BLAME_WALK_END, /* a walk that failed has none */
    BLAME_RECORD,
    BLAME_BATCH,
    BLAME_SCAN,
    BLAME_LOSS,
    BLAME_EPOCH,  /* every thread will be described again */
    BLAME_EXPIRE, /* those that were not are forgotten */
    BLAME_CUT,
    BLAME_WATCH, /* measuring begins at the cut before */

    /* What the command knew besides. */
    BLAME_ARGUMENTS,
    BLAME_IDENTITY,      /* a party's full identity; only a capture's writer makes these */
    BLAME_FORGET_NAMES,  /* and these */
    BLAME_INTERVAL,      /* the last cut, with its parties named */
    BLAME_LISTING,       /* the workloads that exist are listed anew */
    BLAME_EXISTING,      /* one of them */
    BLAME_TASK_WORKLOAD, /* a -p or -t was found in this one */
    BLAME_FROZEN,
    BLAME_END,
    BLAME_PROCESS_WORKLOAD, /* a process with a chosen name was found in this one */
    BLAME_KIND_COUNT,
};

/* The live run's. */
struct blame_arguments {
    uint64_t interval_ns, duration_ns;
    double sample;
    uint32_t max_groups;
};

/* Whatever it points to is borrowed for the call. */
struct blame_event {
    enum blame_event_kind kind;
    union {
        struct reducer_shape shape;
        struct {
            uint32_t cpu;
            bool is_isolated, is_tickless;
        } set_aside;
        struct {
            bool of_units; /* else of the cpu controller */
            uint32_t id, parent_id;
            const char *name;
        } walk;
        struct {
            const void *bytes;
            size_t size;
        } record;
        struct {
            uint32_t cpu;
            uint32_t from, end; /* the reducer has had the entries before `from` */
            const union batch *batch;
        } batch;
        struct {
            uint32_t cpu;
            uint64_t now_ns;
            struct rq_scan *scan;
        } scan;
        struct {
            enum loss kind;
            uint64_t amount;
        } loss;
        struct {
            int64_t wall_ns;
            unsigned knowledge; /* what the reducer cannot learn from its other inputs */
            double sample;
            const char *host;
            const struct task_map *tasks; /* only live */
        } cut;
        struct blame_arguments arguments;
        struct {
            const struct interval *interval;
            bool ends_answer; /* the live run printed one here */
        } interval;
        struct {
            const struct identity *identity;
            uint32_t id; /* these two are BLAME_TASK_WORKLOAD's */
            bool is_process;
            const char *process; /* BLAME_PROCESS_WORKLOAD's */
        } workload;
        struct {
            uint64_t path_hash;
            bool is_frozen;
        } frozen;
    };
};

/* All zeroes is nobody. */
struct blame_listener {
    void (*on_event)(void *context, const struct blame_event *event);
    void *context;
};

static inline void blame_event_send(const struct blame_listener *listener,
                                    const struct blame_event *event)
{
    if (listener->on_event)
        listener->on_event(listener->context, event);
}

/* Returns the interval of a BLAME_CUT, which the caller frees, and else NULL. */
struct interval *blame_event_apply(struct reducer *reducer, const struct blame_event *event);

/* Sends the events from which a new reducer would learn the same cgroups and threads. */
void blame_events_describe(const struct task_map *tasks, const struct blame_listener *listener);

/* The event for a batch, as reducer_take_batch() would take it now. */
struct blame_event blame_batch_event(const struct reducer *reducer, uint32_t cpu,
                                     const union batch *batch, uint32_t end);
