#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* BPF_LD_IMM64, the only instruction that takes two struct bpf_insn. */
static inline bool is_ld_imm64(const struct bpf_insn *instruction)
{
    return instruction->code == (BPF_LD | BPF_DW);
}

static inline size_t length_of(const struct bpf_insn *instruction)
{
    return is_ld_imm64(instruction) ? 2 : 1;
}

static inline uint64_t imm64_value(const struct bpf_insn *instruction)
{
    return (uint64_t)(uint32_t)instruction[1].imm << 32 | (uint32_t)instruction[0].imm;
}

static inline void set_imm64_value(struct bpf_insn *instruction, uint64_t value)
{
    instruction[0].imm = (int32_t)value;
    instruction[1].imm = (int32_t)(value >> 32);
}

static inline bool is_arithmetic(const struct bpf_insn *instruction)
{
    return BPF_CLASS(instruction->code) == BPF_ALU || BPF_CLASS(instruction->code) == BPF_ALU64;
}

/* A plain load or store: not an atomic one. */
static inline bool is_memory_access(const struct bpf_insn *instruction)
{
    unsigned class = BPF_CLASS(instruction->code);

    return (class == BPF_LDX || class == BPF_ST || class == BPF_STX) &&
           BPF_MODE(instruction->code) == BPF_MEM;
}

static inline unsigned access_bytes(const struct bpf_insn *instruction)
{
    unsigned size = BPF_SIZE(instruction->code);

    return size == BPF_DW ? 8 : size == BPF_W ? 4 : size == BPF_H ? 2 : 1;
}

static inline bool is_call(const struct bpf_insn *instruction)
{
    return instruction->code == (BPF_JMP | BPF_CALL);
}

static inline bool is_exit(const struct bpf_insn *instruction)
{
    return instruction->code == (BPF_JMP | BPF_EXIT);
}

static inline bool is_goto(const struct bpf_insn *instruction)
{
    return instruction->code == (BPF_JMP | BPF_JA);
}

/* A goto, with or without a condition. */
static inline bool is_jump(const struct bpf_insn *instruction)
{
    unsigned class = BPF_CLASS(instruction->code);

    return (class == BPF_JMP || class == BPF_JMP32) && !is_call(instruction) &&
           !is_exit(instruction);
}

static inline bool falls_through(const struct bpf_insn *instruction)
{
    return !is_goto(instruction) && !is_exit(instruction);
}

static inline size_t jump_target(const struct bpf_insn *code, size_t at)
{
    return at + 1 + code[at].off;
}
