/* Answers a program's questions about kernel types, and writes the answers into its code. */
#pragma once

#include "loader/btf.h"

#include <linux/bpf.h>

/* What the compiler left to be asked: a kind (enum bpf_core_relo_kind) of fact about a path. */
struct question {
    uint32_t type;   /* where the path starts, in the object's BTF */
    uint32_t access; /* a string there: indices such as "0:3:1" */
    uint32_t kind;
};

enum outcome {
    OUTCOME_KNOWN,
    OUTCOME_MISSING,
    OUTCOME_AMBIGUOUS,  /* the kernel has several types of that name, and they disagree */
    OUTCOME_UNREADABLE, /* it exists, but this instruction cannot reach it */
};

struct answer {
    enum outcome outcome;
    uint64_t value;
    uint64_t namesakes; /* a bit for each kernel type of that name that has the field */
    /* For a field's offset, what a load from there must know. */
    uint32_t scalar_size; /* 0 unless it is an integer or pointer that the program reads whole */
    bool needs_sign;      /* both sides call it signed */
    bool became_bitfield;
};

/* Fails only if the question itself is corrupt, or of a kind that is not supported. */
int relocation_answer(const struct btf *own, const struct btf *kernel,
                      const struct question *question, struct answer *answer, struct error *error);
/* Refuses the fields of a struct if no one kernel type of its name has all that were found. */
void relocation_reconcile(const struct question *questions, struct answer *answers, size_t count);
/* `left` counts the instructions from `instruction` to the program's end. */
enum outcome relocation_patch(struct bpf_insn *instruction, size_t left,
                              const struct answer *answer);
/* Writes what is asked about as C would name it: "task_struct.se.cfs_rq". */
void relocation_describe(const struct btf *own, const struct question *question, char *text,
                         size_t size);
