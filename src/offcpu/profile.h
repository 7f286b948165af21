/* A finished profile, which is all that the outputs read. Its text is not escaped. */
#pragma once

#include "bpf/offcpu.h"
#include "workloads/identity.h"

#include <stddef.h>

enum unwind_method {
    UNWIND_DEFAULT,
    UNWIND_FP,
    UNWIND_DWARF,
};

struct profile_options {
    unsigned states; /* STATE_BITs */
    enum unwind_method unwind;
    double sample;
    uint64_t least_ns;
    unsigned frequency_hz, copies_per_s, max_stacks;
    bool wakers, by_thread, kernel_threads;
    const char *debug_directory;
};

enum function_kind {
    FUNCTION_APPLICATION,
    FUNCTION_RUNTIME, /* the C library and the like */
    FUNCTION_KERNEL,
    FUNCTION_LABEL, /* a placeholder in brackets, such as "[unknown code]" */
};

struct profile_function {
    char *name;
    char *module; /* a path; "" for the kernel and for labels */
    enum function_kind kind;
    bool means_loss, means_truncation, is_tracer, enters_interrupt;
    uint64_t own_ns[STATES];   /* where it is the innermost application function */
    uint64_t total_ns[STATES]; /* wherever it is on the stack */
};

struct profile_thread {
    uint32_t pid, tid;
    char comm[17];
    uint32_t *frames; /* positions in `functions`, outermost first */
    size_t depth;
};

enum waker_kind {
    WAKER_NONE, /* not asked for, not woken yet, or not seen */
    WAKER_THREAD,
    WAKER_INTERRUPT,
};

struct profile_entry {
    enum offcpu_state state;
    struct profile_thread thread, waker;
    enum waker_kind waker_kind;
    bool has_exited;                 /* so its pid may have been reused */
    const struct identity *workload; /* or NULL */
    struct durations durations;      /* STATE_ONCPU has only the total, and counts of samples */
    uint64_t unfinished;             /* waits that were still going on at the end */
};

struct profile_health {
    uint64_t shortages[SHORTAGES];
    uint64_t lost_process_events;
    uint64_t rows, copies, kernel_walks;
    uint64_t stackless_ns, truncated_ns;
    bool has_no_kernel_symbols, has_no_kernel_unwinder, has_no_proc;
    bool missed_sleepers;
};

struct profile {
    char host[72];
    char *subject;
    int64_t end_wall_ns;
    uint64_t window_ns;
    struct profile_options options;
    struct profile_health health;
    struct profile_entry *entries; /* largest first */
    size_t entry_count;
    struct profile_function *functions;
    size_t function_count;
    uint64_t state_ns[STATES], total_ns;
    struct durations left_out[STATES]; /* waits shorter than `least_ns` */
    char **notes;                      /* what a reader must know, a sentence each */
    size_t note_count;
};

void profile_free(struct profile *profile);

/* Sorts the entries, and fills in the sums and the notes. */
void profile_conclude(struct profile *profile);

/* "interruptible", "uninterruptible", "runqueue", "preempted", "oncpu" */
const char *state_word(enum offcpu_state state);
/* "blocked", "blocked (uninterruptible)", "run queue", "preempted", "on CPU" */
const char *state_title(enum offcpu_state state);
uint64_t sum_of_states(const uint64_t ns[STATES]);
/* The waker's comm, "[interrupt]", or NULL if the entry has no waker. */
const char *waker_name(const struct profile_entry *entry);
