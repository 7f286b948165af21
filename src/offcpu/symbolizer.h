/* Turns stack traces into a profile's named functions. */
#pragma once

#include "offcpu/profile.h"
#include "offcpu/stacks.h"

/* Start with the first five fields and zeroes. */
struct symbolizer {
    struct profile *profile;
    struct stacks *stacks;
    const struct symbol_table *kernel_symbols;
    uint64_t scheduler_start, scheduler_end; /* the functions that /proc/TID/stack leaves out */
    struct index by_location, by_name;
    size_t function_room;
};

void symbolizer_free(struct symbolizer *symbolizer);

/* Whether the stack is of a softirq that a task ran itself, with no hard interrupt in between. */
bool is_own_softirq(struct symbolizer *symbolizer, const struct stack_trace *kernel);

/* Allocates and fills `thread->frames`. Either trace may be NULL. */
void symbolize(struct symbolizer *symbolizer, const struct stack_trace *user,
               const struct stack_trace *kernel, bool is_interrupt, struct profile_thread *thread);
