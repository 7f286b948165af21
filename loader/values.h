/* What is known, without running a program, of its registers and stack at one instruction. */
#pragma once

#include "loader/instruction.h"

enum {
    STACK_BYTES = 512,
    SLOT_BYTES = 4
};

/* Addresses in the stack are followed too, to know which slots a store or a helper can change. */
enum value_kind {
    VALUE_UNKNOWN, /* but certainly not an address in the stack */
    VALUE_CONSTANT,
    VALUE_STACK,       /* the frame pointer plus `number` */
    VALUE_MAYBE_STACK, /* unknown, and possibly an address in the stack */
};

struct value {
    uint64_t number;
    uint8_t kind;
    uint8_t stored_bytes; /* in a slot, how much was stored: 4, or 8 with the slot above */
};

struct values {
    struct value registers[MAX_BPF_REG];
    struct value slots[STACK_BYTES / SLOT_BYTES];
};

enum branch {
    BRANCH_EITHER,
    BRANCH_ALWAYS,
    BRANCH_NEVER,
};

void values_start(struct values *values);
/* Applies an instruction other than a jump. If `is_opaque`, its immediate counts as unknown. */
void values_step(struct values *values, const struct bpf_insn *instruction, bool is_opaque);
enum branch values_decide(const struct values *values, const struct bpf_insn *jump);
/* Keeps in `values` only what holds in `other` too. Returns whether that changed anything. */
bool values_merge(struct values *values, const struct values *other);
