/* A finished profile, which is all that the outputs read. Its text is not escaped. */
#pragma once

#include "base/index.h"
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

/* What a frame tells about the wait beneath it. */
enum function_role {
    ROLE_NONE,
    ROLE_AWAITS_WORK,
    ROLE_WORKS,      /* nobody waits for work in it */
    ROLE_STOPS,      /* a signal, a debugger or the freezer holds the thread */
    ROLE_DISPATCHES, /* what it calls is a task, or the wait for the next */
    ROLE_STARTS,     /* a thread's main loop, whatever called it */
    ROLE_HIDES_CALLERS,
    ROLE_WAITS_FOR_EVENT, /* from here on, kinds of wait */
    ROLE_WAITS_FOR_CONDITION,
    ROLE_SLEEPS,
    ROLE_READS,
    ROLE_LOCKS,
};

enum language {
    LANGUAGE_NONE,
    LANGUAGE_GO,
    LANGUAGE_JAVA,
    LANGUAGE_NODE,
    LANGUAGE_DOTNET,
    LANGUAGE_PYTHON,
    LANGUAGES,
};

struct profile_function {
    char *name;
    char *module; /* a path; "" for the kernel and for labels */
    enum function_kind kind;
    enum function_role role;
    enum language language; /* whose runtime it is part of */
    bool is_unnamed, has_file, means_loss, means_truncation;
    bool is_tracer, is_scheduler, enters_softirq, enters_interrupt;
    uint64_t own_ns[STATES];   /* where it is the innermost application function */
    uint64_t total_ns[STATES]; /* wherever it is on the stack */
};

struct profile_thread {
    uint32_t pid, tid;
    char comm[17];
    bool has_exited;                 /* so its pid may have been reused */
    const struct identity *workload; /* or NULL */
    uint32_t *frames;                /* positions in `functions`, outermost first */
    size_t depth;
};

enum waker_kind {
    WAKER_NONE, /* not asked for, not woken yet, or not seen */
    WAKER_THREAD,
    WAKER_INTERRUPT,
};

enum idleness {
    WAITS_DURING_WORK,
    WAITS_LIKELY_IDLE, /* it counts as work, for want of proof, but ranks low */
    WAITS_FOR_WORK,
};

struct profile_entry {
    enum offcpu_state state;
    enum idleness idleness;
    struct profile_thread thread, waker;
    enum waker_kind waker_kind;
    bool lacks_scheduler_frames; /* as a stack from /proc does */
    struct index threads;        /* the ids of those that waited */
    struct durations durations;  /* STATE_ONCPU has only the total, and counts of samples */
    uint64_t unfinished;         /* waits that were still going on at the end */
};

/* Time added over threads. All zeroes is none. The owner frees `threads`. */
struct thread_time {
    uint64_t ns;
    struct index threads;
};

struct profile_health {
    uint64_t shortages[SHORTAGES];
    uint64_t lost_process_events;
    uint64_t rows, copies, kernel_walks;
    uint64_t stackless_ns, truncated_ns;
    bool has_no_kernel_symbols, has_no_kernel_unwinder, has_no_proc;
    bool missed_sleepers;
    unsigned hung_reads;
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
    uint64_t state_ns[STATES], total_ns, idle_ns;
    uint64_t stackless_work_ns, truncated_work_ns; /* as in `health`, less waiting for work */
    struct durations left_out[STATES];             /* waits shorter than `least_ns` */
    char **notes;                                  /* what a reader must know, a sentence each */
    size_t note_count;
};

void profile_free(struct profile *profile);

/* Sorts the entries, and fills in the sums and the notes. */
void profile_conclude(struct profile *profile);
/* Takes over the text. */
void profile_add_note(struct profile *profile, char *text);

uint64_t hash_frames(uint64_t seed, const struct profile_thread *thread);
void thread_time_add(struct thread_time *time, const struct profile_entry *entry);
/* How many threads `ns` was added over. If their table was full, the fewest that it can be. */
uint64_t count_threads(const struct profile *profile, const struct index *threads, uint64_t ns);
/* Whether the waits took more than half of the window, on average. */
bool are_long(const struct profile *profile, const struct durations *durations);
/* What waits count for in a ranking: little, if they are likely idle. */
uint64_t weight_ns(const struct profile *profile, enum idleness idleness,
                   const struct durations *durations);
/* The innermost application function, or NULL. */
struct profile_function *own_function(const struct profile *profile,
                                      const struct profile_thread *thread);
/* The last component of its module's path. */
const char *module_file(const struct profile_function *function);

/* "interruptible", "uninterruptible", "runqueue", "preempted", "oncpu" */
const char *state_word(enum offcpu_state state);
/* "blocked", "blocked (uninterruptible)", "run queue", "preempted", "on CPU" */
const char *state_title(enum offcpu_state state);
uint64_t sum_of_states(const uint64_t ns[STATES]);
/* NULL if its workload is not known. */
const char *workload_label(const struct profile_thread *thread, enum label label);
/* The waker's comm, "[interrupt]", or NULL if the entry has no waker. */
const char *waker_name(const struct profile_entry *entry);
