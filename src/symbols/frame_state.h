/* One frame of an unwinding, and DWARF expressions about it. */
#pragma once

#include "symbols/unwind.h"

#define EXPRESSION_MAX_DEPTH 32

struct frame_state {
    const struct stack_copy *stack;
    uint64_t values[DWARF_REGISTERS];
    uint64_t known;                           /* a bit for each register */
    uint64_t return_slot, frame_pointer_slot; /* where in the stack they were found, or 0 */
    unsigned *budget;
};

bool frame_register(const struct frame_state *frame, uint64_t number, uint64_t *value);

/* Evaluates the expression at `offset` in `frames`. `first`, unless NULL, is pushed beforehand. */
bool frame_evaluate(const struct frame_state *frame, const struct file_region *frames,
                    uint64_t offset, const uint64_t *first, uint64_t *result);
