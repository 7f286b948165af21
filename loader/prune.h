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
    struct note {
        uint32_t origin; /* its place in the program as compiled */
        bool is_opaque;  /* it holds a map, or a value that could not be found */
    } * notes;
};

/* Checks that all registers exist and that control stays inside the program; code_prune needs it.
 */
int code_check(const struct bpf_insn *instructions, size_t count, struct error *error);
void code_prune(struct code *code);
void code_free(struct code *code);
