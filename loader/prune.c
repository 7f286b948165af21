/*
 * Linux 4.18 rejects unreachable instructions, yet follows both sides of most branches on a known
 * value. So the loader decides those branches itself, and the verifier sees only live code.
 */
#include "loader/prune.h"

#include "base/memory.h"
#include "loader/values.h"

#include <stdlib.h>

struct place {
    struct values *entry; /* at a jump's target: what holds on every way there found so far */
    bool is_target;
    bool is_pending;
    bool is_kept;
    enum branch branch;
    uint16_t needed; /* a bit for each register whose value, on arriving here, is used later */
    uint32_t new_index;
};

static bool is_well_formed(const struct bpf_insn *code, size_t count, size_t at)
{
    const struct bpf_insn *instruction = &code[at];
    size_t target = jump_target(code, at);

    if (instruction->dst_reg >= MAX_BPF_REG || instruction->src_reg >= MAX_BPF_REG)
        return false;
    if (falls_through(instruction) && at + places_of(instruction) >= count)
        return false;
    if (is_wide(instruction))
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
    for (size_t at = 0; at < count; at += places_of(&instructions[at])) {
        if (is_call(&instructions[at]) && instructions[at].src_reg)
            return fail(error, ERROR_BAD_INPUT,
                        "instruction %zu calls a function; make that function always inline", at);
        if (!is_well_formed(instructions, count, at))
            return fail(error, ERROR_BAD_INPUT, "instruction %zu is corrupt", at);
    }
    return 0;
}

static void arrive(struct place *place, const struct values *values)
{
    if (place->entry) {
        place->is_pending |= values_merge(place->entry, values);
        return;
    }
    place->entry = allocate(1, sizeof(*values));
    *place->entry = *values;
    place->is_pending = true;
}

/* Runs from one jump target to the next. Later runs know less, so the last one's verdicts stand. */
static void follow(const struct code *code, struct place *places, size_t at)
{
    struct values values = *places[at].entry;

    places[at].is_pending = false;
    do {
        const struct bpf_insn *instruction = &code->instructions[at];
        places[at].is_kept = true;
        if (is_exit(instruction))
            return;
        if (is_jump(instruction)) {
            places[at].branch = values_decide(&values, instruction);
            if (places[at].branch != BRANCH_NEVER)
                arrive(&places[jump_target(code->instructions, at)], &values);
            if (places[at].branch == BRANCH_ALWAYS)
                return;
        } else {
            values_step(&values, instruction, code->notes[at].is_opaque);
        }
        at += places_of(instruction);
    } while (!places[at].is_target);
    arrive(&places[at], &values);
}

static void find_reachable(const struct code *code, struct place *places)
{
    struct values start;

    for (size_t at = 0; at < code->count; at++)
        if (is_jump(&code->instructions[at]))
            places[jump_target(code->instructions, at)].is_target = true;
    values_start(&start);
    arrive(&places[0], &start);
    for (bool again = true; again;) {
        again = false;
        for (size_t at = 0; at < code->count; at++) {
            if (places[at].is_pending) {
                follow(code, places, at);
                again = true;
            }
        }
    }
    for (size_t at = 0; at < code->count; at++)
        free(places[at].entry);
}

static void settle_branches(struct code *code, struct place *places)
{
    for (size_t at = 0; at < code->count; at++) {
        struct bpf_insn *jump = &code->instructions[at];
        if (places[at].branch == BRANCH_NEVER)
            places[at].is_kept = false;
        if (places[at].branch == BRANCH_ALWAYS)
            *jump = (struct bpf_insn){.code = BPF_JMP | BPF_JA, .off = jump->off};
    }
}

/* Whether its only effect is on its destination register. */
static bool is_pure(const struct bpf_insn *instruction)
{
    return is_arithmetic(instruction) || is_wide(instruction) ||
           BPF_CLASS(instruction->code) == BPF_LDX;
}

static unsigned needed_before(const struct bpf_insn *instruction, unsigned after)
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
    if (is_wide(instruction))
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

static unsigned needed_after(const struct code *code, const struct place *places, size_t at)
{
    const struct bpf_insn *instruction = &code->instructions[at];
    unsigned needed = 0;

    if (falls_through(instruction))
        needed |= places[at + places_of(instruction)].needed;
    if (is_jump(instruction))
        needed |= places[jump_target(code->instructions, at)].needed;
    return needed;
}

/* The compiler may compute a field's offset ahead of the test for whether the field exists. */
static void drop_unused_results(const struct code *code, struct place *places)
{
    for (bool again = true; again;) {
        again = false;
        for (size_t at = code->count; at--;) {
            unsigned needed = places[at + 1].needed;
            if (places[at].is_kept)
                needed = needed_before(&code->instructions[at], needed_after(code, places, at));
            again |= needed != places[at].needed;
            places[at].needed = needed;
        }
    }
    for (size_t at = 0; at < code->count; at++)
        if (places[at].is_kept && is_pure(&code->instructions[at]))
            places[at].is_kept =
                needed_after(code, places, at) >> code->instructions[at].dst_reg & 1;
}

static void drop_empty_jumps(const struct code *code, struct place *places)
{
    size_t next_kept = code->count;

    for (size_t at = code->count; at--;) {
        size_t target = jump_target(code->instructions, at);
        if (is_jump(&code->instructions[at]) && target > at && target <= next_kept)
            places[at].is_kept = false;
        if (places[at].is_kept)
            next_kept = at;
    }
}

static void compact(struct code *code, struct place *places)
{
    size_t count = 0;

    for (size_t at = 0; at < code->count; at++) {
        if (places[at].is_kept && is_wide(&code->instructions[at]))
            places[at + 1].is_kept = true;
        places[at].new_index = count;
        count += places[at].is_kept;
    }
    for (size_t at = 0; at < code->count; at++) {
        struct bpf_insn instruction = code->instructions[at];
        uint32_t to = places[at].new_index;
        if (!places[at].is_kept)
            continue;
        if (is_jump(&instruction))
            instruction.off = (int16_t)(places[at + 1 + instruction.off].new_index - to - 1);
        code->instructions[to] = instruction;
        code->notes[to] = code->notes[at];
    }
    code->count = count;
}

void code_prune(struct code *code)
{
    struct place *places = allocate(code->count + 1, sizeof(*places));

    find_reachable(code, places);
    settle_branches(code, places);
    drop_empty_jumps(code, places);
    drop_unused_results(code, places);
    drop_empty_jumps(code, places);
    compact(code, places);
    free(places);
}

void code_free(struct code *code)
{
    free(code->instructions);
    free(code->notes);
    *code = (struct code){0};
}
