/* CO-RE relocation. relocate.c describes the algorithm, above core_relo_resolve(). */
#pragma once

#include "loader/btf.h"

#include <linux/bpf.h>

/* The kernel's struct bpf_core_relo without its instruction, so that equal ones can be shared. */
struct core_relo {
    uint32_t type;   /* an id in the local BTF, which is the object's own */
    uint32_t access; /* offset of the access string, such as "0:3:1" */
    uint32_t kind;   /* enum bpf_core_relo_kind */
};

enum relo_status {
    RELO_RESOLVED,
    RELO_MISSING,
    RELO_AMBIGUOUS,  /* the candidates disagree */
    RELO_UNREADABLE, /* the field exists, but this instruction cannot load it */
};

struct core_result {
    enum relo_status status;
    uint64_t value;
    uint64_t candidates; /* a bit for each candidate that has the field */
    /* With a field's offset: what is needed to adjust a load of that field. */
    uint32_t scalar_size; /* 0 unless it is an integer or pointer that the program reads whole */
    bool needs_sign;      /* it is signed both locally and in the kernel */
    bool became_bitfield;
};

/* Fails only if the relocation is corrupt or of an unsupported kind. Otherwise see `status`. */
int core_relo_resolve(const struct btf *local, const struct btf *kernel,
                      const struct core_relo *relo, struct core_result *result,
                      struct error *error);
/* Marks a struct's fields ambiguous unless a single candidate has all those that were found. */
void core_relo_check_candidates(const struct core_relo *relos, struct core_result *results,
                                size_t count);
/* `left` counts the instructions from `instruction` to the program's end. */
enum relo_status core_relo_patch(struct bpf_insn *instruction, size_t left,
                                 const struct core_result *result);
/* Writes the spec as C would: "task_struct.se.cfs_rq". */
void core_relo_describe(const struct btf *local, const struct core_relo *relo, char *text,
                        size_t size);
