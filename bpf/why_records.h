/* What the `why` tracer reports: scheduler events and raw kernel state, never a verdict. */
#pragma once

#include <stdint.h>

#define WHY_LEVELS 8
#define WHY_SNAPSHOTS 4
#define WHY_INTERRUPTS 32
#define WHY_NAME_SIZE 16
#define WHY_HANDLER_SIZE 24
/* An autogroup has no cgroup, so its own number takes the place of an inode's. */
#define WHY_AUTOGROUP (UINT32_C(1) << 31)

/* Every value in this file is stored in captures: only add at the end of an enum. */
enum why_type {
    WHY_WAKEUP,    /* `task` joined the queue while `host_tid` ran */
    WHY_SWITCH,    /* `task` left the CPU to `host_tid` */
    WHY_MIGRATION, /* `host_tid` left for `destination` while `task` ran */
    WHY_TICK,      /* `task` is still running */
    WHY_INTERRUPTED,
    WHY_FOUND, /* `task` was already queued when tracing began */
    WHY_STOP,  /* only a head, made by userspace: the CPU's final counts */
    WHY_TYPE_COUNT,
};

enum why_flag {
    WHY_NEW_THREAD = 1 << 0,
    WHY_ALREADY_WAITING = 1 << 1,
    WHY_PREV_WAITS = 1 << 2,
    WHY_NEXT_WAITED = 1 << 3,        /* since `since_ns` */
    WHY_NEXT_WAITED_UNSEEN = 1 << 4, /* the same, from sched_info: its start was not seen */
};

struct why_task {
    uint32_t host_tid, host_pid; /* 0 for the idle task */
    uint32_t tid, pid;           /* in our PID namespace; 0 outside it */
    uint32_t group, unit;        /* cgroup inodes, as in targets.h */
    int32_t prio;                /* effective: below 0 deadline, below 100 real-time */
    uint16_t policy;
    uint16_t is_kernel;
    char comm[WHY_NAME_SIZE];
    char process[WHY_NAME_SIZE];
};

enum why_interrupt_kind {
    WHY_NO_INTERRUPT,
    WHY_DEVICE,  /* `number` is the line */
    WHY_SOFTIRQ, /* for the rest it is the vector, if there is one */
    WHY_TIMER,
    WHY_CROSS_CALL,
    WHY_IRQ_WORK,
    WHY_OTHER_INTERRUPT,
    WHY_PAUSE, /* no interrupt: the CPU executed nothing */
    WHY_INTERRUPT_KIND_COUNT,
};

struct why_interrupt {
    uint32_t kind;
    uint32_t number;
    char handler[WHY_HANDLER_SIZE];
};

/* Spans never overlap: a hard interrupt cuts a softirq in two. */
struct why_irq_span {
    uint64_t start_ns; /* 0 if it began before anyone waited here */
    uint64_t end_ns;
    struct why_interrupt interrupt;
};

struct why_waker {
    uint64_t time_ns;               /* 0 if none was seen */
    struct why_interrupt interrupt; /* if there is one, `task` is left empty */
    struct why_task task;
};

struct why_entity {
    uint64_t vruntime, deadline, weight;
};

enum why_snapshot_flag {
    SNAP_QUOTA = 1 << 0,        /* its group, or an ancestor, is throttled */
    SNAP_CLASS_BUDGET = 1 << 1, /* a real-time or deadline thread that is out of runtime */
    SNAP_NOT_FAIR = 1 << 2,     /* it is on no fair queue */
    SNAP_FOUND = 1 << 3,        /* `level` is where it is throttled, or lost the pick */
    SNAP_CURR_ON_RQ = 1 << 4,
    SNAP_CURR_PROTECTED = 1 << 5,
    SNAP_KERNEL_SAID_ELIGIBLE = 1 << 6,
    SNAP_KERNEL_SAID_INELIGIBLE = 1 << 7,
    SNAP_GONE = 1 << 8, /* it no longer waits here, and nothing else is filled in */
};

/* The lowest cfs_rq that a waiting thread shares with the running one, and their entities on it. */
struct why_pick_state {
    struct why_entity se, curr;
    /* avg_vruntime() is zero_vruntime + sum / sum_weight, once `curr` is added back. */
    int64_t sum;
    uint64_t sum_weight;
    uint64_t zero_vruntime;
    uint64_t weight_shift; /* from an entity's weight to its part in those sums */
};

struct why_limit {
    uint64_t quota_ns, period_ns;
    int64_t remaining_ns;
    uint64_t throttled_for_ns;
};

/* The state of one waiting thread just after a wakeup, switch or tick. */
struct why_snapshot {
    uint32_t host_tid; /* 0 during TASK_ON_RQ_MIGRATING */
    uint32_t group;
    uint32_t flags;
    uint16_t level; /* 0 is the thread's own cfs_rq, `depth` the root */
    uint16_t depth;
    uint64_t throttled_total_ns; /* grows at each unthrottle, which has no hook */
    struct why_entity own;       /* the thread's, whatever the level */
    union {
        struct why_limit limit; /* with SNAP_QUOTA */
        struct why_pick_state pick;
    };
};

/* Each CPU numbers its records, so that a gap shows whose waits are incomplete. */
struct why_head {
    uint64_t time_ns;
    uint16_t type;
    uint16_t count; /* of the snapshots or interrupt spans that follow */
    uint32_t cpu;
    uint32_t locked_before; /* records made under this CPU's runqueue lock */
    uint32_t local_before;  /* ticks and interrupts */
};

struct why_boundary {
    struct why_head head;
    uint32_t flags;
    uint32_t destination;
    uint32_t host_tid, tid;
    uint64_t since_ns;
    uint64_t run_delay_ns; /* what this wait added to sched_info.run_delay */
    uint64_t running_ns;   /* how long `task` has had the CPU, except at an arrival */
    struct why_task task;
    union {
        struct why_snapshot snaps[WHY_SNAPSHOTS];
        struct {
            struct why_snapshot snap;
            struct why_waker waker;
        } wakeup;
    };
};

struct why_interruptions {
    struct why_head head;
    struct why_irq_span irqs[WHY_INTERRUPTS];
};

union why_record {
    struct why_head head;
    struct why_boundary boundary;
    struct why_interruptions interruptions;
};

struct why_counts {
    uint32_t locked, local;
};

/* The start of each value of the `cpus` map. The whole fits in WHY_CPU_STATE_SIZE. */
struct why_cpu_head {
    struct why_counts sent;
    uint64_t search_steps; /* in rq->cfs_tasks, for threads queued before the start */
    uint64_t rq;           /* known only for a nohz_full CPU */
};
#define WHY_SEARCH_STEPS 4096
#define WHY_CPU_STATE_SIZE 4096

/* Threads that can wait at once. Past that, a wait's start goes unseen and is counted so. */
#define WHY_WAITERS 16384
