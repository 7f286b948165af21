/* A toy scheduler that writes the blame tracer's log, and keeps the true sums the slow way. */
#pragma once

#include "blame/reducer.h"

enum {
    SIMULATED_GROUPS = 1024,
    /* The first few have their truth kept. */
    TRUE_GROUPS = 8,
    NOBODY = -1,
    ROOT_INODE = 1,
    FIRST_INODE = 100,
};

struct simulated_group {
    uint32_t inode, limiter;
    unsigned tasks;
    bool is_throttled;
    uint64_t throttled_at_ns, throttled_total_ns;
    struct cfs_rq_sample listed; /* as the tracer last saw it */
};

struct truth {
    uint64_t run_ns, throttled_ns, idle_wake_ns;
    uint64_t behind_ns[TRUE_GROUPS];
};

struct simulated_cpu {
    uint32_t number;
    int group_count, runner;
    uint64_t now_ns, logged_ns, switched_ns, moved_ns, seed;
    uint32_t drop_below;
    struct simulated_group groups[SIMULATED_GROUPS];
    struct truth truth[TRUE_GROUPS];
    struct cfs_rq_sample logged_runner;
    struct interrupt_counts counts;
    uint64_t irq_ns;
    uint64_t silent_ns; /* for which a scan finds its clock to have stood */

    union batch *batches; /* not yet delivered; the last is open */
    size_t batch_count, batch_capacity;
    uint32_t end;
    uint64_t sequence;
};

/* With groups /g0, /g1... in its tree, each running process number 1000 plus its own. */
struct reducer *simulated_reducer(uint32_t cpu_count, int group_count);
void simulated_mkdir(struct reducer *reducer, uint32_t inode, uint32_t parent, const char *name);
void simulated_process(struct reducer *reducer, uint32_t tgid, uint32_t unit, const char *comm,
                       bool is_kernel_thread);

/* It starts idle, and scanned. */
struct simulated_cpu *simulated_cpu_new(struct reducer *reducer, uint32_t number, int group_count,
                                        uint64_t seed);
void simulated_cpu_free(struct simulated_cpu *cpu);

uint32_t simulated_random(struct simulated_cpu *cpu);
/* A group with a task that could run next, or NOBODY. */
int simulated_pick(struct simulated_cpu *cpu);

void simulated_pass(struct simulated_cpu *cpu, uint64_t ns);
void simulated_wake(struct simulated_cpu *cpu, int group);
void simulated_migrate_away(struct simulated_cpu *cpu, int group);
void simulated_switch(struct simulated_cpu *cpu, bool prev_sleeps, int next);
/* These two write nothing, as in the kernel. */
void simulated_throttle(struct simulated_cpu *cpu, int group, uint32_t limiter);
void simulated_release(struct simulated_cpu *cpu, int group);
/* Some time, then one of the above. */
void simulated_step(struct simulated_cpu *cpu, bool may_throttle);

/* For what the toy cannot do: logs an entry as it is, dated now unless it has a time. */
void simulated_log(struct simulated_cpu *cpu, struct log_entry entry);
struct cfs_rq_sample simulated_sample(const struct simulated_cpu *cpu, int group);

/* Hands over what has been written, but for the batch with the sequence number `lost`. */
void simulated_deliver(struct simulated_cpu *cpu, struct reducer *reducer, uint64_t lost);
void simulated_scan(struct simulated_cpu *cpu, struct reducer *reducer);
