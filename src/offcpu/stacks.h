/* What the tracer's stack ids mean, as locations that outlive their processes. */
#pragma once

#include "bpf/offcpu.h"
#include "symbols/processes.h"
#include "symbols/unwind.h"

#define TRACES_MAX 200000
#define SHARES_MAX 100000

/* Beside the modules' positions, a location's `module` can be one of these. */
#define IN_KERNEL UINT32_MAX             /* the offset is an address */
#define IN_KERNEL_NAMED (UINT32_MAX - 1) /* it is a position in kernel_names */
#define IN_LABEL (UINT32_MAX - 2)        /* it is an enum stack_label */

enum stack_label {
    STACK_LABEL_UNKNOWN,
    STACK_LABEL_TRUNCATED,
    STACK_LABEL_NOT_COPIED,
    STACK_LABEL_UNREADABLE,
    STACK_LABEL_NO_KERNEL_UNWINDER,
    STACK_LABEL_NO_ROOM,
    STACK_LABEL_RING_FULL,
    STACK_LABEL_NOT_STARTED,
    STACK_LABEL_BETWEEN_SAMPLES,
    STACK_LABELS,
};

/* Innermost first. Equal traces are one object. */
struct trace {
    size_t count;
    struct code_location frames[];
};

/* The copies that showed one stack for a row, each counted by its weight. */
struct share {
    const struct trace *trace;
    struct durations durations;
    struct share *next;
};

/* Start with `processes` set up and zeroes. */
struct stacks {
    struct processes processes;
    struct index traces;        /* by their content */
    struct index by_id;         /* a site has what all its copies had in common */
    struct index last_copies;   /* by task */
    struct index shares_by_row; /* lists */
    size_t share_count;
    uint64_t copies, shortcuts;
    char **kernel_names;
    size_t kernel_name_count, kernel_name_room;
    struct index kernel_name_positions;
};

void stacks_free(struct stacks *stacks);

/* Takes a record from the tracer's ring. True if it has filled in a shortcut for the tracer. */
bool stacks_take_record(struct stacks *stacks, const void *record, size_t size,
                        struct shortcut *shortcut);
/* Takes a record from rings_open_process_events(). */
void stacks_take_process_event(struct stacks *stacks, const void *record, size_t size);

/* For a wait that began before the hooks: a copy made by us, and the text of /proc/TID/stack. */
void stacks_add_copy(struct stacks *stacks, uint64_t id, uint32_t pid,
                     const struct stack_copy *stack, bool use_tables);
void stacks_add_kernel_text(struct stacks *stacks, uint64_t id, const char *text);

const struct trace *stacks_label(struct stacks *stacks, enum stack_label label);
/* NULL for no frames. An id that was never explained gives the label. */
const struct trace *stacks_find(struct stacks *stacks, uint64_t id, enum stack_label otherwise);
/* These are NULL if there was no copy. */
const struct trace *stacks_last_copy(const struct stacks *stacks, uint64_t task);
const struct share *stacks_shares(const struct stacks *stacks, uint64_t row);
