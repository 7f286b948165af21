/* Turns stack traces into a profile's named functions. */
#pragma once

#include "offcpu/profile.h"
#include "offcpu/stacks.h"

/* Start with the first three fields and zeroes. */
struct symbolizer {
    struct profile *profile;
    struct stacks *stacks;
    const struct symbol_table *kernel_symbols;
    struct index by_location, by_name;
    size_t function_room;
};

void symbolizer_free(struct symbolizer *symbolizer);

/* Allocates and fills `thread->frames`. Either trace may be NULL. */
void symbolize(struct symbolizer *symbolizer, const struct stack_trace *user,
               const struct stack_trace *kernel, bool is_interrupt, struct profile_thread *thread);
