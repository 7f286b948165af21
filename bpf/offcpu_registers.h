/* All that stack walking knows about a processor. Shared by the tracer and the unwinder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * SAVED_* count words in the kernel's struct pt_regs, which holds a thread's user registers while
 * it is in the kernel. DWARF_* are the numbers that unwind tables use.
 */
#if defined(__x86_64__) || defined(__TARGET_x86_64)

enum {
    SAVED_FP = 4,
    SAVED_SYSCALL = 15,
    SAVED_IP = 16,
    SAVED_LINK = SAVED_IP, /* a return address is never in a register */
    SAVED_SP = 19,
    SAVED_WORDS = 21,
    DWARF_THIRD_ARGUMENT = 1,
    DWARF_FP = 6,
    DWARF_SP = 7,
    DWARF_IP = 16,
    DWARF_REGISTERS = 17,
};

#define SAVED_BY_DWARF_NUMBER                                    \
    {                                                            \
        10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 \
    }
#define CODE_ADDRESS_MASK UINT64_MAX
/* A saved frame pointer lies just below the caller's stack. */
#define FRAME_RECORD_ENDS_FRAME true

#elif defined(__aarch64__) || defined(__TARGET_aarch64)

enum {
    SAVED_FP = 29,
    SAVED_LINK = 30,
    SAVED_SP = 31,
    SAVED_IP = 32,
    SAVED_SYSCALL = 35,
    SAVED_WORDS = 36,
    DWARF_THIRD_ARGUMENT = 2,
    DWARF_FP = 29,
    DWARF_SP = 31,
    DWARF_IP = 32,
    DWARF_REGISTERS = 33,
};

#define SAVED_BY_DWARF_NUMBER                                                                     \
    {                                                                                             \
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, \
            25, 26, 27, 28, 29, 30, 31, 32                                                        \
    }
/* Pointer authentication signs return addresses in their top bits. */
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#define FRAME_RECORD_ENDS_FRAME false

#else
#error "offcpu knows the registers of x86-64 and aarch64"
#endif

/* On both, the system call number is negative after an entry by an interrupt or a fault. */
#define IS_IN_SYSCALL(saved) ((int32_t)(saved)[SAVED_SYSCALL] >= 0)
