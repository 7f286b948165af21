/* What a workload wanted of the CPUs, in a form that can be replayed under another limit. Pure. */
#pragma once

#include "model/interval.h"

#define USUAL_TICK_NS 4e6

/* From the moment that any thread of a cgroup wants a CPU, to the next such moment. */
struct burst {
    double run_ns, wait_ns; /* summed over CPUs */
    /* On the wall clock: some ran or waited; then, none did but some were throttled; or neither. */
    double active_ns, throttled_ns, idle_ns;
};

struct demand {
    const struct interval *interval;
    const struct row *row;
    const struct identity *identity;
    const struct identity *limited; /* the bursts are those of all that lie in this cgroup */
    const char *without;            /* but for those of this name, if it is not NULL */
    uint64_t *waited_ns;            /* of each party, behind others */
    struct burst *items;
    size_t count, capacity;
    struct burst sum;

    /* These need a timeline, and are 0 without one. */
    double runnable_threads; /* on average, while any was */
    uint64_t wakeups;
    uint64_t longest_ns; /* its longest wait, and whom most of that was behind: */
    const struct identity *longest_behind;
};

/* `interval` is as measured. Without a timeline, the bursts are guessed from the row's sums. */
void demand_read(struct demand *demand, const struct interval *interval, const struct row *row,
                 const struct identity *limited, const char *without);
void demand_free(struct demand *demand);

struct replay_terms {
    struct cpu_settings limit;
    double wait_scale;
    unsigned threads; /* at most, or 0 */
    /* In a closed loop a delay puts off later work. In an open one it comes out of idle time. */
    bool is_open;
};

/* The sum of the bursts as they would have been under the kernel's bandwidth controller. */
struct burst demand_replay(const struct demand *demand, const struct replay_terms *terms);
