/* Turns a process's return addresses, or a copy of its stack, into code locations. */
#pragma once

#include "symbols/processes.h"
#include "symbols/unwind.h"

/* A code_location's `module` is an index into the modules, or one of these. */
#define IN_KERNEL UINT32_MAX             /* the offset is an address */
#define IN_KERNEL_NAMED (UINT32_MAX - 1) /* it is a position in kernel_names */
#define IN_LABEL (UINT32_MAX - 2)        /* it is an enum stack_label */

enum stack_label {
    STACK_LABEL_UNKNOWN,
    STACK_LABEL_TRUNCATED,
    STACK_LABEL_PAGED_OUT,
    STACK_LABEL_NOT_COPIED,
    STACK_LABEL_UNREADABLE,
    STACK_LABEL_NO_KERNEL_UNWINDER,
    STACK_LABEL_NO_ROOM,
    STACK_LABEL_RING_FULL,
    STACK_LABEL_NOT_STARTED,
    STACK_LABEL_BETWEEN_SAMPLES,
    STACK_LABELS,
};

/* Innermost first, with room for a label after the last. */
struct trace_buffer {
    struct code_location frames[UNWIND_MAX_FRAMES + 1];
    size_t count;
};

struct user_walk {
    struct processes *processes;
    uint32_t pid;
    bool use_tables;
    struct trace_buffer buffer;
    struct call_chain chain; /* of the last copy. Only a Go program's has a link */
    bool is_in_python;
};

void trace_add_label(struct trace_buffer *buffer, enum stack_label label);

/* These add to `buffer`, in place of any label at its end. They may leave a label there. */
void user_walk_chain(struct user_walk *walk, const uint64_t *words, size_t count);
void user_walk_copy(struct user_walk *walk, const struct stack_copy *stack);
/* Reads the stack of a thread that is asleep: from its registers, or else on from the link. */
void user_walk_memory(struct user_walk *walk, const uint64_t *saved);
