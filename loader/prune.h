/* Removes the code that cannot run, or cannot matter, once a program's constants are known. */
#pragma once

#include "base/error.h"
#include "loader/instruction.h"

/* More would overflow a jump's 16-bit offset. */
#define MAX_INSTRUCTIONS 32767

struct code {
    struct bpf_insn *instructions;
    size_t count;
    /* For each instruction, and moved with it. */
    struct instruction_note {
        uint32_t origin; /* its index in the program as compiled */
        bool is_opaque;  /* its value is no usable number: a map, or poisoned */
    } * notes;
};

/* Checks that registers exist and jumps stay inside the program. code_prune() relies on it. */
int code_check(const struct bpf_insn *instructions, size_t count, struct error *error);
void code_prune(struct code *code);
void code_free(struct code *code);
