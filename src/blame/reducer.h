/* Turns the blame tracer's records into intervals. It makes no system call and reads no clock. */
#pragma once

#include "blame/rq_scan.h"
#include "blame/task_map.h"

/* Lists of freed group_rqs and workload_rqs: on a large host they come and go by the thousand. */
struct spare_nodes {
    void *groups, *workloads;
};

struct reducer {
    struct matrix matrix;
    struct task_map tasks; /* the owner keeps its trees, and gives it the rings' records */
    struct runqueue *runqueues;
    struct spare_nodes spares;
    uint32_t cpu_count;
    uint64_t cut_ns;    /* where the last interval ended, on the runqueues' clock */
    uint64_t irq_ns;    /* the kernel's total then, over all CPUs */
    unsigned knowledge; /* what the kernel has been seen to account for */
};

struct reducer_shape {
    uint32_t cpu_count; /* that have a log */
    size_t max_pairs;   /* of victim and culprit in an interval; 0 means 524,288 */
    uint32_t cpu_hierarchy, unit_hierarchy;
    bool throttles_tasks; /* the kernel throttles by task, not by group */
    bool keeps_timeline;  /* each interval gets one */
};

/* The most batches that one may stand for. */
#define MAX_BATCH_WEIGHT 1000

struct reducer *reducer_open(const struct reducer_shape *shape);
void reducer_close(struct reducer *reducer);

/* isolcpus and nohz_full: such a CPU's idle time is no use to other CPUs' waiters. */
void reducer_set_aside(struct reducer *reducer, uint32_t cpu, bool is_isolated, bool is_tickless);

/* How far a CPU's log has been read, as sequence * BATCH_ENTRIES + entry; 0 at the start. */
uint64_t reducer_cursor(const struct reducer *reducer, uint32_t cpu);

/*
 * Reads what is new in a batch, up to entry `end`; for a finished batch, pass BATCH_ENTRIES. A
 * batch that does not follow the last one costs the time between them. One that fails its checks
 * is passed over, and so counts as lost once the next arrives.
 */
void reducer_take_batch(struct reducer *reducer, uint32_t cpu, const union batch *batch,
                        uint32_t end);

/* Whether skipping the CPU's next batch would lose what no later header could tell. */
bool reducer_needs_next_batch(const struct reducer *reducer, uint32_t cpu);

/* Whether tasks waited in a shared group when the batch opened. Its header does not say whose. */
bool reducer_finds_shared_waiters(const struct reducer *reducer, const union batch *batch);

/* `address` is that of its task_struct, or 0. */
typedef void thread_visitor(void *context, uint32_t tid, uint64_t address);
/* Visits the threads that by the log wait on the CPU, but are not in the scan. It changes nothing.
 */
void reducer_visit_unscanned(struct reducer *reducer, uint32_t cpu, const struct rq_scan *scan,
                             thread_visitor *visit, void *context);

/* Ends a CPU's part of the interval at `now_ns` on rq->clock. Sorts the scan's tasks. */
void reducer_take_scan(struct reducer *reducer, uint32_t cpu, struct rq_scan *scan,
                       uint64_t now_ns);

/* After each CPU's scan. The caller fills in the date and the host, and adds to the knowledge. */
struct interval *reducer_cut(struct reducer *reducer);
/* Just after a cut: no wait or throttle reported from now on reaches back before it. */
void reducer_start_watching(struct reducer *reducer);
