/* One simulated CPU and its reducer, and questions to ask of the interval. */
#pragma once

#include "check.h"
#include "simulated_cpu.h"

#include <stdlib.h>

/* A millisecond, near enough, in whole units of the throttle clock. */
#define MS (UINT64_C(1) << 20)

static struct reducer *reducer;
static struct simulated_cpu *cpu;
static struct interval *interval;

static inline void finish(void)
{
    interval_free(interval);
    interval = NULL;
    if (cpu)
        simulated_cpu_free(cpu);
    cpu = NULL;
    reducer_close(reducer);
    reducer = NULL;
}

static inline void begin(int groups, uint64_t seed)
{
    finish();
    reducer = simulated_reducer(1, groups);
    cpu = simulated_cpu_new(reducer, 0, groups, seed);
}

static inline void log_switch(struct cfs_rq_sample ran, struct cfs_rq_sample runs, uint32_t tid,
                              uint64_t wait_ns)
{
    simulated_log(cpu, (struct log_entry){.tag = ENTRY_SWITCH | tid << TAG_SUBJECT_SHIFT,
                                          .wait = (uint32_t)(wait_ns >> WAIT_UNIT_SHIFT) + 1,
                                          .seen = {ran, runs}});
}

static inline void cut(void)
{
    interval_free(interval);
    simulated_deliver(cpu, reducer, 0);
    simulated_scan(cpu, reducer);
    interval = reducer_cut(reducer);
}

static inline const char *name_of(uint32_t party)
{
    return party == NO_PARTY ? "" : interval->parties[party].identity->labels[LABEL_NAME];
}

/* All zeroes for a workload that has no row. */
static inline const struct row *row_of(const char *name)
{
    static const struct row none = {.throttled_by = NO_PARTY};

    for (size_t i = 0; i < interval->row_count; i++)
        if (!strcmp(name_of(interval->rows[i].party), name))
            return &interval->rows[i];
    return &none;
}

static inline uint64_t blame(const char *victim, const char *culprit)
{
    const struct row *row = row_of(victim);
    uint64_t ns = 0;

    for (size_t i = 0; i < row->culprit_count; i++)
        if (!strcmp(name_of(row->culprits[i].party), culprit))
            ns += row->culprits[i].ns;
    return ns;
}
