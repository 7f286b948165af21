/* A toy scheduler that writes the blame tracer's log, and keeps the true sums the slow way. */
#pragma once

#include "blame/log_reader.h"

enum {
    SIMULATED_GROUPS = 1024,
    /* The first few have their truth kept. */
    TRUE_GROUPS = 8,
    NOBODY = -1,
    ROOT_INODE = 1,
    FIRST_INODE = 100,
    FIRST_TGID = 1000,
    SIMULATED_THREADS = 8,
};

/* Where a workload's tasks are. The last two have threads of their own, with true waits. */
enum placement {
    IN_OWN_GROUP,
    IN_ROOT_GROUP,
    IN_SHARED_GROUP, /* alone in a slice */
};

struct simulated_group {
    uint32_t inode, limiter;
    unsigned tasks;
    bool is_throttled;
    uint64_t throttled_at_ns, throttled_total_ns;
    struct cfs_rq_sample listed; /* as the tracer last saw it */
    uint8_t placement;
    uint64_t queued_ns[SIMULATED_THREADS]; /* 0 for a thread that does not wait */
};

struct truth {
    uint64_t run_ns, throttled_ns, idle_wake_ns;
    uint64_t behind_ns[TRUE_GROUPS];
};

struct simulated_cpu {
    uint32_t number;
    int group_count, runner;
    uint64_t now_ns, logged_ns, switched_ns, moved_ns, seed;
    int runner_thread;
    uint32_t logged_tid;
    uint64_t earlier_opened_ns, idled_ns;
    struct simulated_group groups[SIMULATED_GROUPS];
    struct truth truth[TRUE_GROUPS];
    struct cfs_rq_sample logged_runner;
    struct interrupt_counts counts;
    struct scanned_task other; /* if it has an id, a scan finds it too */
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

/* Makes workload `group` a unit called gN.service, with no CPU group of its own. */
void simulated_unit(struct reducer *reducer, int group, enum placement placement);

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

/* The real reader, over rings in memory. */
struct log_reader *simulated_reader(struct reducer *reducer, uint32_t ring_batches, double sample);
void simulated_reader_free(struct log_reader *reader);
/* Instead of delivering: puts what has been written into the ring, and returns the cursor. */
uint64_t simulated_publish(struct simulated_cpu *cpu, struct log_reader *reader);
