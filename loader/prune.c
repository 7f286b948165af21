/*
 * Linux 4.18 rejects unreachable instructions, yet follows both sides of most branches on a known
 * value. So the loader decides those branches itself, and the verifier sees only live code.
 */
#include "loader/prune.h"

#include "base/memory.h"
#include "loader/values.h"

#include <stdlib.h>

struct instruction_aux {
    struct values *entry; /* at a jump target: what holds on all paths to it found so far */
    bool is_target;
    bool is_pending;
    bool is_kept;
    enum branch branch;
    bool adds_constant;
    int32_t addend;
    uint16_t live; /* a bit for each register that is live before this instruction */
    uint32_t new_index;
};

static bool is_well_formed(const struct bpf_insn *code, size_t count, size_t at)
{
    const struct bpf_insn *instruction = &code[at];
    size_t target = jump_target(code, at);

    if (instruction->dst_reg >= MAX_BPF_REG || instruction->src_reg >= MAX_BPF_REG)
        return false;
    if (falls_through(instruction) && at + length_of(instruction) >= count)
        return false;
    if (is_ld_imm64(instruction))
        return !code[at + 1].code;
    if (is_jump(instruction))
        return target < count && code[target].code && instruction->code != (BPF_JMP32 | BPF_JA);
    return BPF_CLASS(instruction->code) != BPF_LD;
}

int code_check(const struct bpf_insn *instructions, size_t count, struct error *error)
{
    if (!count || count > MAX_INSTRUCTIONS)
        return fail(error, ERROR_BAD_INPUT, "it has %zu instructions, not 1 to %d", count,
                    MAX_INSTRUCTIONS);
    for (size_t at = 0; at < count; at += length_of(&instructions[at])) {
        /* A call to -1 has its target in a relocation. */
        if (is_call(&instructions[at]) && instructions[at].src_reg && instructions[at].imm != -1)
            return fail(error, ERROR_BAD_INPUT,
                        "instruction %zu calls a function; make that function always inline", at);
        if (!is_well_formed(instructions, count, at))
            return fail(error, ERROR_BAD_INPUT, "instruction %zu is corrupt", at);
    }
    return 0;
}

static void merge_into(struct instruction_aux *target, const struct values *values)
{
    if (target->entry) {
        target->is_pending |= values_merge(target->entry, values);
        return;
    }
    target->entry = allocate(1, sizeof(*values));
    *target->entry = *values;
    target->is_pending = true;
}

/* Interprets up to the next jump target. Reruns know less, so the last run's decisions stand. */
static void run_block(const struct code *code, struct instruction_aux *aux, size_t at)
{
    struct values values = *aux[at].entry;

    aux[at].is_pending = false;
    do {
        const struct bpf_insn *instruction = &code->instructions[at];
        aux[at].is_kept = true;
        if (is_exit(instruction))
            return;
        if (is_jump(instruction)) {
            aux[at].branch = values_decide(&values, instruction);
            if (aux[at].branch != BRANCH_NEVER)
                merge_into(&aux[jump_target(code->instructions, at)], &values);
            if (aux[at].branch == BRANCH_ALWAYS)
                return;
        } else {
            struct value source = values.registers[instruction->src_reg];
            aux[at].adds_constant = instruction->code == (BPF_ALU64 | BPF_ADD | BPF_X) &&
                                    source.kind == VALUE_CONSTANT && source.number <= INT32_MAX;
            aux[at].addend = (int32_t)source.number;
            values_step(&values, instruction, code->notes[at].is_opaque);
        }
        at += length_of(instruction);
    } while (!aux[at].is_target);
    merge_into(&aux[at], &values);
}

static void find_reachable(const struct code *code, struct instruction_aux *aux)
{
    struct values start;

    for (size_t at = 0; at < code->count; at++)
        if (is_jump(&code->instructions[at]))
            aux[jump_target(code->instructions, at)].is_target = true;
    values_start(&start);
    merge_into(&aux[0], &start);
    for (bool again = true; again;) {
        again = false;
        for (size_t at = 0; at < code->count; at++) {
            if (aux[at].is_pending) {
                run_block(code, aux, at);
                again = true;
            }
        }
    }
    for (size_t at = 0; at < code->count; at++)
        free(aux[at].entry);
}

static void fold_branches(struct code *code, struct instruction_aux *aux)
{
    for (size_t at = 0; at < code->count; at++) {
        struct bpf_insn *jump = &code->instructions[at];
        if (aux[at].branch == BRANCH_NEVER)
            aux[at].is_kept = false;
        if (aux[at].branch == BRANCH_ALWAYS)
            *jump = (struct bpf_insn){.code = BPF_JMP | BPF_JA, .off = jump->off};
    }
}

/* A relocated offset comes in a register. As an immediate, it saves an instruction in each read. */
static void fold_additions(struct code *code, struct instruction_aux *aux)
{
    for (size_t at = 0; at < code->count; at++)
        if (aux[at].adds_constant && !aux[at].addend)
            aux[at].is_kept = false;
        else if (aux[at].adds_constant)
            code->instructions[at] = (struct bpf_insn){.code = BPF_ALU64 | BPF_ADD,
                                                       .dst_reg = code->instructions[at].dst_reg,
                                                       .imm = aux[at].addend};
}

/* Whether its only effect is on its destination register. */
static bool is_pure(const struct bpf_insn *instruction)
{
    return is_arithmetic(instruction) || is_ld_imm64(instruction) ||
           BPF_CLASS(instruction->code) == BPF_LDX;
}

static unsigned live_before(const struct bpf_insn *instruction, unsigned after)
{
    const unsigned result = 1U << BPF_REG_0, arguments = 0x1fU << BPF_REG_1;
    unsigned destination = 1U << instruction->dst_reg, source = 1U << instruction->src_reg;
    unsigned class = BPF_CLASS(instruction->code);
    unsigned operand = BPF_SRC(instruction->code) == BPF_X ? source : 0;

    if (is_exit(instruction))
        return result;
    if (is_call(instruction))
        return (after & ~result) | arguments;
    if (is_goto(instruction) || (is_pure(instruction) && !(after & destination)))
        return after;
    if (is_ld_imm64(instruction))
        return after & ~destination;
    if (class == BPF_LDX)
        return (after & ~destination) | source;
    if (is_arithmetic(instruction) && BPF_OP(instruction->code) == BPF_MOV)
        return (after & ~destination) | operand;
    if (is_arithmetic(instruction) || is_jump(instruction))
        return after | destination | operand;
    if (class == BPF_ST)
        return after | destination;
    bool compares = !is_memory_access(instruction) && instruction->imm == BPF_CMPXCHG;
    return after | destination | source | (compares ? result : 0);
}

static unsigned live_after(const struct code *code, const struct instruction_aux *aux, size_t at)
{
    const struct bpf_insn *instruction = &code->instructions[at];
    unsigned live = 0;

    if (falls_through(instruction))
        live |= aux[at + length_of(instruction)].live;
    if (is_jump(instruction))
        live |= aux[jump_target(code->instructions, at)].live;
    return live;
}

/* The compiler may compute a field's offset ahead of the test for whether the field exists. */
static void drop_unused_results(const struct code *code, struct instruction_aux *aux)
{
    for (bool again = true; again;) {
        again = false;
        for (size_t at = code->count; at--;) {
            unsigned live = aux[at + 1].live;
            if (aux[at].is_kept)
                live = live_before(&code->instructions[at], live_after(code, aux, at));
            again |= live != aux[at].live;
            aux[at].live = live;
        }
    }
    for (size_t at = 0; at < code->count; at++)
        if (aux[at].is_kept && is_pure(&code->instructions[at]))
            aux[at].is_kept = live_after(code, aux, at) >> code->instructions[at].dst_reg & 1;
}

static void drop_empty_jumps(const struct code *code, struct instruction_aux *aux)
{
    size_t next_kept = code->count;

    for (size_t at = code->count; at--;) {
        size_t target = jump_target(code->instructions, at);
        if (is_jump(&code->instructions[at]) && target > at && target <= next_kept)
            aux[at].is_kept = false;
        if (aux[at].is_kept)
            next_kept = at;
    }
}

static void compact(struct code *code, struct instruction_aux *aux)
{
    size_t count = 0;

    for (size_t at = 0; at < code->count; at++) {
        if (aux[at].is_kept && is_ld_imm64(&code->instructions[at]))
            aux[at + 1].is_kept = true;
        aux[at].new_index = count;
        count += aux[at].is_kept;
    }
    for (size_t at = 0; at < code->count; at++) {
        struct bpf_insn instruction = code->instructions[at];
        uint32_t to = aux[at].new_index;
        if (!aux[at].is_kept)
            continue;
        if (is_jump(&instruction))
            instruction.off = (int16_t)(aux[at + 1 + instruction.off].new_index - to - 1);
        code->instructions[to] = instruction;
        code->notes[to] = code->notes[at];
    }
    code->count = count;
}

void code_prune(struct code *code)
{
    struct instruction_aux *aux = allocate(code->count + 1, sizeof(*aux));

    find_reachable(code, aux);
    fold_branches(code, aux);
    fold_additions(code, aux);
    drop_empty_jumps(code, aux);
    drop_unused_results(code, aux);
    drop_empty_jumps(code, aux);
    compact(code, aux);
    free(aux);
}

void code_free(struct code *code)
{
    free(code->instructions);
    free(code->notes);
    *code = (struct code){0};
}
