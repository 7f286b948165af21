/* Maps the tracer's stack ids to code locations, which stay valid after a process exits. */
#pragma once

#include "bpf/offcpu.h"
#include "offcpu/user_frames.h"

#define TRACES_MAX 200000
#define SHARES_MAX 100000

/* Innermost first. Equal traces are one object. */
struct stack_trace {
    size_t count;
    struct code_location frames[];
};

/* The part of a row's waits whose stack copies showed this trace, weighted by sampling. */
struct stack_share {
    const struct stack_trace *trace;
    struct durations durations;
    struct stack_share *next;
};

/* Whether the task is still in the wait that it began at `since_ns`. */
typedef bool wait_checker(const void *context, uint64_t task, uint64_t since_ns);

/* Start with `processes` set up and zeroes. */
struct stacks {
    struct processes processes;
    wait_checker *is_still_waiting; /* or NULL */
    const void *checker_context;
    struct index traces;        /* by their content */
    struct index by_id;         /* for a site: the frames that all its copies share */
    struct index last_copies;   /* by task */
    struct index shares_by_row; /* lists */
    size_t share_count;
    uint64_t copies, signatures;
    char **kernel_names;
    size_t kernel_name_count, kernel_name_room;
    struct index kernel_name_positions;
};

void stacks_free(struct stacks *stacks);

/* Takes a record from the tracer's ring. True if it filled in `signature` for the tracer. */
bool stacks_take_record(struct stacks *stacks, const void *record, size_t size,
                        struct stack_signature *signature);
/* Takes one of perf's fork, exec, exit or mmap records. */
void stacks_take_process_event(struct stacks *stacks, const void *record, size_t size);

/* For a wait that began before the hooks: its stack from /proc/PID/mem, and /proc/TID/stack. */
void stacks_add_sleeper(struct stacks *stacks, uint64_t id, uint32_t pid, const uint64_t *saved,
                        bool use_tables);
void stacks_add_kernel_text(struct stacks *stacks, uint64_t id, const char *text);

const struct stack_trace *stacks_label(struct stacks *stacks, enum stack_label label);
/* NULL for no frames. An id whose record never arrived gives the label `otherwise`. */
const struct stack_trace *stacks_find(struct stacks *stacks, uint64_t id,
                                      enum stack_label otherwise);
/* These are NULL if there was no copy. */
const struct stack_trace *stacks_last_copy(const struct stacks *stacks, uint64_t task);
const struct stack_share *stacks_shares(const struct stacks *stacks, uint64_t row);
