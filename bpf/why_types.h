/* The kernel fields that `why` needs, beyond kernel_types.h. */
#pragma once

#include "bpf/kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct load_weight___why {
    unsigned long weight;
};

struct sched_entity___why {
    struct load_weight___why load;
    unsigned int on_rq;
    int depth;
    uint64_t vruntime;
    uint64_t deadline;
    int64_t vlag;
    uint64_t vprot;
};

struct cfs_rq___why {
    struct load_weight___why load;
    struct sched_entity *curr;
    int64_t sum_w_vruntime;
    uint64_t sum_weight;
    uint64_t zero_vruntime;
    unsigned int sum_shift;
    int64_t runtime_remaining;
};

struct cfs_rq___why_older {
    int64_t avg_vruntime;
    uint64_t avg_load;
    uint64_t min_vruntime;
};

struct cfs_bandwidth___why {
    int64_t period;
    uint64_t quota;
};

struct autogroup___why {
    unsigned long id;
};

struct task_group___why {
    struct autogroup___why *autogroup;
    struct cfs_bandwidth___why cfs_bandwidth;
};

struct sched_info___why {
    unsigned long long run_delay;
    unsigned long long last_arrival;
};

struct task_struct___why {
    unsigned int policy;
    struct sched_info___why sched_info;
};

struct irqaction___why {
    const char *name;
};

#pragma clang attribute pop
