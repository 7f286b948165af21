/* What offcpu's tracer and its reader share. docs/offcpu.md explains how the parts fit. */
#pragma once

#include "bpf/offcpu_registers.h"

#define KERNEL_FRAMES 64
#define USER_FRAMES 127 /* the default of kernel.perf_event_max_stack */
#define USER_COPY_BYTES 16384
#define KERNEL_COPY_BYTES 4096
#define SIGNATURES_MAX 8192
#define SIGNATURE_SLOTS 32
#define KERNEL_SIGNATURE_SLOTS 24
#define COPY_EPOCH_SHIFT 27 /* stack copies are rate-limited in epochs of 134 ms */

/* Bucket 0 is below 256 ns, bucket N starts at 128 ns << N, and the last has no end. */
#define DURATION_BUCKETS 32
#define DURATION_SHIFT 7

enum offcpu_state {
    STATE_INTERRUPTIBLE,
    STATE_UNINTERRUPTIBLE,
    STATE_RUNQUEUE,
    STATE_PREEMPTED,
    STATE_ONCPU, /* as a row: clock samples */
    STATES,
    STATE_RUNNING = STATES, /* as a row: exact time on a CPU, with no stack */
    STATE_IGNORED,
};

#define STATE_BIT(state) (1U << (state))
#define BLOCKED_STATES (STATE_BIT(STATE_INTERRUPTIBLE) | STATE_BIT(STATE_UNINTERRUPTIBLE))
#define ALL_STATES (STATE_BIT(STATES) - 1)

/* Any other id is a hash. */
enum {
    STACK_NONE,
    STACK_UNREADABLE,
    STACK_NO_ROOM,
    STACK_NOT_STARTED,
    STACK_EMPTY, /* the kernel's, as a clock sample in userspace finds it */
    STACK_FIRST_HASH,
};

enum {
    WAIT_IS_CERTAIN = 1, /* recorded regardless of --sample, so not scaled up */
    WAIT_WOKEN_BY_INTERRUPT = 2,
    WAIT_TOO_SHORT = 4,
    WAIT_WOKEN_BY_PACKET = 8, /* in a softirq that was delivering the waker's packet */
};

/* A thread's ids, name and stack ids at one moment. */
struct thread_snapshot {
    uint64_t kernel_stack, user_stack;
    uint32_t pid, tid;
    union {
        char comm[16];
        uint64_t comm_words[2];
    };
};

struct offcpu_wait {
    struct thread_snapshot waiter, waker;
    uint32_t state, flags;
};

struct durations {
    uint64_t total_ns, shortest_ns, longest_ns;
    uint64_t counts[DURATION_BUCKETS];
};

struct wait_row {
    struct offcpu_wait wait;
    struct durations durations;
    uint64_t last_thread;
};

/* That a thread has waited in a row. */
struct row_thread {
    uint64_t row, thread;
};

struct offcpu_thread {
    uint64_t id; /* in the host's PID namespace */
    uint64_t since_ns;
    uint64_t ran_ns;      /* se.sum_exec_runtime when the wait began */
    uint64_t unseen_ns;   /* run time whose switch was not reported, yet to be counted */
    uint64_t copy_weight; /* how many waits this one's stack copy stands for; 0 if it has none */
    struct offcpu_wait wait;
};

/* Only userspace writes this. */
struct offcpu_control {
    uint64_t start_ns; /* 0 until the window opens */
    uint64_t is_over;
    uint64_t registers_offset; /* of struct pt_regs in a kernel stack */
};

enum shortage {
    SHORT_OF_THREADS, /* switches of threads for which the table had no room */
    SHORT_OF_ROWS,
    SHORT_OF_STACKS,
    SHORT_OF_RING,
    SHORT_OF_EVENTS,  /* a thread ran, though no switch to it was reported */
    SHORT_OF_WAKEUPS, /* a blocked thread ran, though no wakeup was reported */
    SHORTAGES,
};

/* A scan of the task list. It advances by one task for each signal that we send ourselves. */
struct task_scan {
    uint64_t next; /* 0: start, with ourselves */
    uint64_t task, now_ns, ran_ns;
    uint64_t is_waiting; /* it is chosen, and has been waiting since before the hooks */
    struct thread_snapshot snapshot;
    uint64_t saved[SAVED_WORDS];
};

#define LINK_NONE 0
#define LINK_IN_REGISTER 1
#define LINK_AT(offset) ((offset) + 2)

/* Ends a chain in place of a return address whose page is not in memory. */
#define FRAME_PAGED_OUT 1

/* The slots that hold a known stack's return addresses. If all match, it is that stack. */
struct stack_signature {
    uint64_t key;
    uint64_t count;
    uint64_t link; /* the slot whose frame pointer leads on to another stack; see LINK_* */
    uint64_t words[SIGNATURE_SLOTS];
    uint16_t offsets[SIGNATURE_SLOTS];
};

enum stack_record_kind {
    RECORD_KERNEL_CHAIN = 1, /* return addresses; if `size`, KERNEL_FRAMES of them and a copy */
    RECORD_USER_CHAIN,       /* return addresses, found by frame pointers */
    RECORD_USER_COPY,        /* `size` bytes from the stack pointer up */
    RECORD_COPY_USED,        /* struct copy_used */
};

struct stack_record_head {
    uint64_t time_ns;
    uint32_t kind, pid;
    uint64_t task; /* whose wait a copy belongs to; 0 for a waker's */
};

struct stack_record {
    struct stack_record_head head;
    uint64_t id;
    uint64_t inner_stack; /* if not 0, this copy is of the stack that the link of that one led to */
    uint16_t frames, wants_signature;
    uint32_t size;
    uint64_t saved[SAVED_WORDS];
};

/* The wait for which the task's stack was last copied has gone into this row. */
struct copy_used {
    struct stack_record_head head;
    uint64_t row, duration_ns, weight;
};

#define STACK_HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

static inline __attribute__((always_inline, unused)) uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * STACK_HASH_FACTOR;
    return hash ^ hash >> 32;
}

/* The stack id for a wait that matched the signature of `site`. */
#define PROVEN_STACK(site) mix(site, 1)
