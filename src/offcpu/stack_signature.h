/* Builds the signature by which the tracer recognises a stack: see bpf/offcpu_stacks.h. Pure. */
#pragma once

#include "bpf/offcpu.h"
#include "symbols/unwind.h"

/* Both return false for a stack that cannot have one. They leave `key` to the caller. */
bool signature_of_user_stack(const struct stack_copy *stack, const struct call_chain *chain,
                             struct stack_signature *signature);
/* `words` is the kernel's stack from the tracepoint's arguments up. */
bool signature_of_kernel_stack(const uint64_t *chain, size_t frames, const uint64_t *words,
                               size_t word_count, bool is_in_syscall,
                               struct stack_signature *signature);
