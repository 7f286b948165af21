/*
 * DWARF call frame information (CFI): what .eh_frame says about finding a function's caller. Pure.
 * The bytes come from an untrusted file and may change while they are read, so every read is
 * checked and all work is bounded.
 */
#pragma once

#include "base/codec.h"
#include "bpf/offcpu_registers.h"

#define CFI_MAX_FUNCTIONS (1 << 22) /* indexed, in a file with no search table of its own */
#define CFI_MAX_REMEMBERED 8

/* Part of an ELF file, and its virtual address there. */
struct file_region {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

struct cfi {
    struct file_region frames; /* .eh_frame, or the segment around it */
    struct file_region search; /* the sorted pairs of .eh_frame_hdr, with the header's address */
    struct cfi_function *functions;
    size_t function_count;
};

enum cfi_rule_kind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET, /* from the canonical frame address (CFA) */
    RULE_IS_OFFSET,
    RULE_REGISTER,
    RULE_AT_EXPRESSION, /* `value` is the offset of a DWARF expression in `frames` */
    RULE_IS_EXPRESSION,
};

struct cfi_rule {
    enum cfi_rule_kind kind;
    uint64_t value;
};

/* How to recover the caller's registers at one instruction. */
struct cfi_row {
    struct cfi_rule cfa; /* RULE_REGISTER or RULE_IS_EXPRESSION */
    uint64_t cfa_offset;
    struct cfi_rule registers[DWARF_REGISTERS];
    uint64_t return_register;
    bool is_signal_frame;
};

enum cfi_result {
    CFI_FOUND,
    CFI_ABSENT,
    CFI_BAD,
};

/* `header` is .eh_frame_hdr, and may be empty. The bytes must outlive the result. */
void cfi_open(struct cfi *cfi, struct file_region frames, struct file_region header);
void cfi_close(struct cfi *cfi);

/* Where the function around `address` starts, or `address` if no table covers it. */
uint64_t cfi_function_start(const struct cfi *cfi, uint64_t address);

/* Each instruction takes one from `budget`, and running out is CFI_BAD. */
enum cfi_result cfi_find(const struct cfi *cfi, uint64_t address, struct cfi_row *row,
                         unsigned *budget);

uint64_t dwarf_fixed(struct decoder *in, size_t size);
uint64_t dwarf_fixed_signed(struct decoder *in, size_t size);
/* Signed LEB128, in two's complement. */
uint64_t dwarf_signed(struct decoder *in);
