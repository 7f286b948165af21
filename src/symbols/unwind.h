/* From a thread's registers and a copy of its stack to the addresses of its callers. Pure. */
#pragma once

#include "symbols/cfi.h"

#define UNWIND_MAX_FRAMES 256
#define UNWIND_BUDGET 200000 /* table instructions and expression operations, for one stack */

struct stack_copy {
    const uint64_t *saved; /* SAVED_WORDS of them */
    const uint8_t *bytes;  /* from the stack pointer up */
    size_t size;
    bool is_outer; /* it starts at a frame record that another stack led to; frame 0 is void */
};

/* Reads the word at `address`. False if that lies outside the copy. */
bool stack_copy_read(const struct stack_copy *stack, uint64_t address, uint64_t *value);

/* Finds the CFI for a runtime address, and converts the address to the file's. NULL if none. */
typedef const struct cfi *cfi_finder(void *context, uint64_t *address);

/* For a finder to return: the code that Python puts between two calls, to name them for perf. */
extern const struct cfi python_trampoline;

struct call_chain {
    /* Innermost first. A caller's is its return address - 1, which lies inside the call. */
    uint64_t addresses[UNWIND_MAX_FRAMES];
    uint64_t slots[UNWIND_MAX_FRAMES]; /* where in the stack each was found; 0 if elsewhere */
    size_t count;
    bool is_complete;         /* it reached the outermost frame */
    bool is_paged_out;        /* the next return address is in a page that could not be copied */
    uint64_t link, link_slot; /* a frame pointer that led out of the copy, and its place; or 0 */
};

/* Code without CFI, such as a JIT's or Go's, is unwound by its frame pointer. */
void unwind(const struct stack_copy *stack, cfi_finder *find, void *context,
            struct call_chain *chain);
