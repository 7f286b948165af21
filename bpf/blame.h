/*
 * What the blame tracer and its reader share.
 *
 * Each CPU has a log: a ring of batches in an array map, written only under that CPU's runqueue
 * lock. A batch opens with everything needed to read it (who runs, and every group that wants the
 * CPU) and goes on with one entry for each change. Entries hold counters that were read from the
 * kernel, never differences, so a lost batch costs its own time and nothing after it.
 */
#pragma once

#include <stdint.h>

#define BLAME_MAGIC 0x324c4253 /* "SBL2" */

enum {
    BATCH_ENTRIES = 512,
    BATCH_HEADER_ENTRIES = 2,
    HOOK_ENTRIES = 16, /* more than any hook writes */
    SAMPLES_PER_ENTRY = 4,
    /* A group's slot is its css.id, which the kernel keeps dense. */
    MAX_SLOTS = 8192,
    /* How many may want one CPU at once: a batch must have room for them and for more entries. */
    MAX_GROUPS = 1280,
    MAX_ARRIVALS = 32,
    CGROUP_NAME_SIZE = 256,
    /* The log of a CPU that was offline at the start. */
    SPARE_BATCHES = 8,
};

enum cfs_rq_flag {
    SEEN_THROTTLED = 1 << 0, /* throttle_count > 0 */
    SEEN_LIMBO = 1 << 1,     /* it has tasks on throttled_limbo_list, which no counter holds */
    SEEN_UNLISTED = 1 << 2,  /* the CPU's list of groups is full, so it is not followed */
    SEEN_ARRIVED = 1 << 3,   /* one of its tasks has been queued here since the entry's time */
    /* Of the task through which the group was seen. */
    TASK_IDLE = 1 << 4,
    TASK_REALTIME = 1 << 5,
    TASK_PINNED = 1 << 6,      /* set only after a wait of PINNED_WAIT_NS */
    TASK_FORCED_IDLE = 1 << 7, /* the idle task, which core scheduling ran ahead of waiters */
};

/* In the place of the inode of a limit's cgroup. */
#define REALTIME_LIMITER UINT32_MAX

#define PINNED_WAIT_NS 100000
/* --sample spares a wait this long: skipping it could hide a victim, and scaling it invent one. */
#define EXACT_WAIT_NS 25000000

/* One reading of a CPU group's cfs_rq on one CPU. */
struct cfs_rq_sample {
    uint32_t group; /* its cgroup's inode number; 0 for the root group and for autogroups */
    uint16_t slot;
    uint8_t tasks; /* h_nr_running, so descendants' and the running one too; saturates */
    uint8_t flags;
};

enum log_entry_kind {
    ENTRY_SWITCH = 1,  /* a task of seen[0] ran until now, and the thread, of seen[1], runs next */
    ENTRY_WAKEUP,      /* the thread, of seen[0], was woken and queued here */
    ENTRY_SEEN,        /* the thread, of seen[0], came (SEEN_ARRIVED) or left for another CPU */
    ENTRY_REREAD,      /* seen[0] was read again, through the list and not through a task */
    ENTRY_REGROUP,     /* the running thread was moved into seen[0] */
    ENTRY_MISSED,      /* no hook ran when the thread, which ran until now, got the CPU */
    ENTRY_THROTTLE,    /* the throttle clock of a group whose sample follows */
    ENTRY_INTERRUPTED, /* running totals of the time that no task got */
    ENTRY_PAUSED,      /* the running total of the time that the CPU executed nothing */
    /* What the next switch took from its wakeup, which rq->clock leaves out. Timed now and then. */
    ENTRY_SWITCH_DELAY,
};

enum reread_cause {
    REREAD_AT_HAND,  /* a sweep met the hook's own group, which the hook logs next */
    REREAD_SWEEP,    /* after a cgroup move or a throttle, every listed group is read */
    REREAD_BACKSTOP, /* one listed group is read each millisecond, for no other reason */
};

/* An entry's tag holds its kind, these flags, and a thread's id or a throttled slot. */
#define TAG_KIND_MASK 0xf
#define TAG_RUNNABLE 0x10    /* the task that ran is still queued */
#define TAG_PASSED_OVER 0x20 /* it, or the woken one, is real-time, and a limit holds it */
#define TAG_OWN_BUDGET 0x40  /* that limit is its runtime as a deadline task */
#define TAG_FORKED 0x80      /* the wakeup is a new thread's first */
#define TAG_SUBJECT_SHIFT 10

/* An entry's `waker` holds one of these, and above it the id of the thread that it names. */
enum waker_kind {
    WAKER_UNKNOWN,
    WAKER_TASK,
    WAKER_OWN_SOFTIRQ, /* one that the thread raised and ran itself */
    WAKER_INTERRUPT,   /* or any other softirq; it names a source, and no thread */
};

enum interrupt_source {
    SOURCE_UNKNOWN,
    SOURCE_TIMER,
    SOURCE_DISK,
    SOURCE_NETWORK,
    SOURCE_DEVICE, /* any other */
};

#define WAKER_SHIFT 2

#define WAIT_UNIT_SHIFT 6
#define THROTTLE_UNIT_SHIFT 10

struct throttle_reading {
    uint64_t total_ns; /* of finished throttles */
    uint32_t clock;    /* the clock that total_ns is kept on, in units; wraps */
    uint32_t elapsed;  /* of the current throttle, in units */
};

struct log_entry {
    uint32_t tag;
    union {
        uint32_t wait; /* of the next task, in units, plus 1; 0 without last_queued */
        uint32_t waker;
        uint32_t limiter;     /* the cgroup whose quota ran out; 0 if it was not looked for */
        uint32_t cause;       /* of a rereading */
        uint32_t own_softirq; /* as in `struct interrupt_counts`, in units of waits; wraps */
    };
    uint64_t time_ns; /* on rq->clock, as run_delay is */
    union {
        struct cfs_rq_sample seen[2];
        uint64_t packed[2];
        struct throttle_reading throttle;
        struct {
            struct cfs_rq_sample arrived;
            uint64_t arrived_ns; /* sched_info.last_arrival, or 0 */
        };
        struct {
            struct cfs_rq_sample reread;
            union {
                uint64_t confirmed_ns; /* backstop: when it was last read as unchanged, or 0 */
                uint64_t moved_ns;     /* sweep: the CPU's latest cgroup move */
            };
        };
        struct {
            uint64_t interrupted_ns; /* stolen time included */
            uint64_t stolen_ns;
        };
        uint64_t paused_ns;
        uint64_t switch_delay_ns;
    };
};

struct batch_header {
    uint32_t magic;
    uint32_t cpu;
    uint64_t sequence;
    uint64_t opened_ns;
    union {
        struct cfs_rq_sample runner;
        uint64_t packed_runner;
    };
    uint32_t runner_tid;
    uint32_t listed; /* samples that follow the header */
    uint32_t end;    /* past the last entry; 0 while the batch is open */
    /* Set by the reader under --sample: how many more it stands for, or BATCH_SKIPPED. */
    int32_t others;
    /* Something in this batch began at that time, and must not be sampled; else UINT64_MAX. */
    uint64_t exact_from_ns;
    uint64_t unused;
};

#define BATCH_SKIPPED (-1)

union batch {
    struct batch_header header;
    struct log_entry entries[BATCH_ENTRIES];
};

static inline __attribute__((unused)) uint32_t batch_first_entry(uint32_t listed)
{
    return BATCH_HEADER_ENTRIES + (listed + SAMPLES_PER_ENTRY - 1) / SAMPLES_PER_ENTRY;
}

/* Where a CPU's ring lies in the map of batches. The first `online_cpus` have larger rings. */
struct log_place {
    uint32_t first, count;
};

static inline __attribute__((always_inline, unused)) struct log_place
log_place_of(uint32_t cpu, uint32_t online_cpus, uint32_t online_batches)
{
    if (cpu < online_cpus)
        return (struct log_place){cpu * online_batches, online_batches};
    return (struct log_place){online_cpus * online_batches + (cpu - online_cpus) * SPARE_BATCHES,
                              SPARE_BATCHES};
}

/* Running totals, which only their own CPU writes. */
struct interrupt_counts {
    uint64_t paused_ns;
    uint64_t own_softirq_ns;  /* in which tasks delivered packets that they had just sent */
    uint32_t timers, devices; /* interrupts that came while a task ran */
};

/* A task that arrived on a CPU whose lock the hook did not hold. */
struct arrival {
    uint64_t task;
    uint64_t moved_ns; /* when it changed cgroup; 0 if it migrated */
};

struct cpu_state {
    /* Written under the CPU's runqueue lock. The cursor is sequence * BATCH_ENTRIES + entry. */
    uint64_t cursor;
    uint64_t logged_ns;
    uint64_t switched_ns;
    uint64_t deferred_due_ns; /* other CPUs zero it when they post an arrival */
    uint64_t rq;
    uint64_t idle_task;
    uint64_t running_task;
    uint64_t runner;
    uint64_t runner_queue;
    uint64_t interrupts_checked_ns;
    uint64_t interrupted_ns;
    uint32_t batch_key;
    uint16_t listed;
    uint16_t arrival_retries;
    uint16_t rereads_due;
    uint16_t next_reread;
    uint32_t running_tid;
    uint32_t arrivals_taken;
    uint64_t idled_ns;          /* when the idle task last left */
    uint64_t earlier_opened_ns; /* of the batch before the open one */

    /* Written by the CPU itself, but for the last two, which are under its lock again. */
    struct interrupt_counts counts;
    uint64_t executed_ns; /* when the CPU was last seen to execute anything */
    uint64_t sent_ns, scratch;
    uint64_t rang_ns; /* for a new cgroup */
    uint64_t steered_until_ns;
    uint32_t steerings;      /* softnet_data.received_rps, plus 1 */
    uint32_t raiser, sender; /* the threads that own the next softirq, and the next NET_RX */
    uint8_t softirq;
    uint8_t has_deferred_softirq, has_irqs_on_task_stack;
    uint8_t hard_source, soft_source; /* of the latest interrupt, and of the latest softirq */
    uint32_t forced_idles;            /* core_forceidle_seq, when the CPU last went idle */
    uint64_t logged_pauses_ns;

    /* Written by any CPU, and rarely. */
    uint64_t moved_ns;
    uint32_t arrivals_posted;
    uint32_t arrivals_lost;
    struct arrival arrivals[MAX_ARRIVALS];

    /* Under the lock: when a wakeup was last timed, on rq->clock and on CLOCK_MONOTONIC. */
    uint64_t timed_clock_ns, timed_ns;
};

/* Written only by userspace. */
struct blame_settings {
    uint32_t shared_cpus; /* online, and not set aside by isolcpus or nohz_full */
};

#define MARK_PAGE_BITS 8
#define MARK_CELL_BITS 16
#define MARK_PAGES (1 << (MARK_CELL_BITS - MARK_PAGE_BITS))

/*
 * The low 16 bits of a thread id choose a page and a cell, and its other 6 a bit. Userspace starts
 * an epoch by clearing the pages, which are small because the kernel must allocate a copy of each.
 */
struct thread_marks {
    uint64_t described[1 << MARK_PAGE_BITS];
    uint8_t renames[1 << MARK_PAGE_BITS];
};

/* Waking the reader costs an interrupt, so it takes this many bytes of records, or a doorbell. */
#define WAKE_BYTES 512
/* New cgroups ring no more often than this. So after one, the reader looks again. */
#define CGROUP_DOORBELL_NS 2000000

/* The rare records, which travel on perf rings. */
enum ring_record_kind {
    RECORD_DOORBELL = 1, /* a quarter of some CPU's log is written, or a record is urgent */
    RECORD_THREAD,
    RECORD_CGROUP_MADE,
    RECORD_CGROUP_REMOVED,
    RECORD_CGROUP_RENAMED,
    RECORD_MOVE,
};

/* It describes the first thread of its process too. */
struct thread_record {
    uint32_t kind;
    uint32_t tid, tgid;
    uint32_t unit;  /* its cgroup in the hierarchy that names units */
    uint32_t group; /* its CPU group */
    uint32_t is_kernel_thread;
    char name[16], comm[16]; /* of the thread, and of the first */
    uint64_t time_ns;        /* on CLOCK_MONOTONIC */
    uint64_t task, leader;   /* their kernel addresses, for the scan; never for a file */
};

struct cgroup_record {
    uint32_t kind;
    uint32_t hierarchy;
    uint32_t id;
    uint32_t parent_id;
    char name[CGROUP_NAME_SIZE]; /* cut after its NUL */
};

/* The threads of a process that changed cgroup, as far as the tracer has not visited them yet. */
struct thread_walk {
    uint64_t node, end;
    uint64_t moved_ns;
};

struct move_record {
    uint32_t kind;
    struct thread_walk rest;
};

union spilled_record {
    struct cgroup_record cgroup;
    struct move_record move;
};

/* A scan reads the runqueues from outside, one step for each time that userspace asks. */
enum rq_scan_step {
    SCAN_FINISHED,
    SCAN_MOVED,       /* look at the next few threads of `move` */
    SCAN_FIND_OTHERS, /* look at the next thread, in case it waits outside any rq->cfs_tasks */
    SCAN_THREAD,      /* see whether the thread at `node` waited on `cpu` at the time `last` */
    SCAN_FIND_CPUS,   /* look at the next process, for the runqueue that it is on */
    SCAN_RUNNER,      /* read `cpu` and its running task */
    SCAN_QUEUED,      /* read the next task of its rq->cfs_tasks */
    SCAN_DISTURBED,   /* rq->cfs_tasks changed during the walk */
};

struct scanned_task {
    union {
        struct cfs_rq_sample seen;
        uint64_t packed;
    };
    uint64_t queued_ns;
    uint64_t read_ns; /* 0 if its group's counters are too late to be used */
    struct throttle_reading throttle;
    uint32_t limiter;
    uint32_t tid;
};

struct scanned_rq {
    uint64_t clock_ns; /* as of the runqueue's last update */
    uint64_t cursor;
    uint64_t switched_ns;
    uint64_t missed_ns; /* when the runner got the CPU, if no hook ran for that; else 0 */
    uint64_t moved_ns;
    uint64_t interrupted_ns;
    uint64_t stolen_ns;
    uint64_t irq_ns;
    struct interrupt_counts counts;
    uint32_t online;
    uint32_t arrivals_lost;
    uint32_t is_torn; /* a hook was writing meanwhile, so the cursor may not match the runner */
};

struct rq_scan_state {
    uint32_t step;
    uint32_t cpu;
    uint64_t node;
    uint32_t backwards;        /* a queue is walked from its tail */
    uint32_t goes_round;       /* and past its head, for as long as userspace asks */
    uint64_t last;             /* the end of that queue, when the walk began */
    uint64_t process, threads; /* where the walk of all threads has come to, and must end */
    struct thread_walk move;
    uint32_t tid; /* of the thread at `node` */
    uint32_t has_task;
    uint32_t has_cpu;
    struct scanned_rq found_cpu;
    struct scanned_task found_task;
};

_Static_assert(sizeof(struct log_entry) == 32, "an entry must not straddle cache lines");
_Static_assert(sizeof(struct batch_header) == BATCH_HEADER_ENTRIES * sizeof(struct log_entry),
               "samples follow the header");
_Static_assert(sizeof(struct cpu_state) % 64 == 0, "CPUs must not share cache lines");
