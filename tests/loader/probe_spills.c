/*
 * The verifier of Linux 4.18 forgets all it knew of a number that the compiler spills to the stack.
 * Newer ones remember, so nothing else would notice such a number being used as an index or a size.
 */
#include "tests/loader/probe.h"

#include "base/memory.h"
#include "loader/prune.h"
#include "loader/values.h"

#include <stdlib.h>

/* What a register or a slot may hold, on some way to an instruction. */
enum {
    POINTER = 1,
    FORGOTTEN = 2,
};

struct state {
    uint8_t registers[MAX_BPF_REG];
    uint8_t slots[STACK_BYTES / 8];
};

struct arrival {
    struct state state;
    bool is_reached, is_pending;
};

static uint8_t *slot_of(struct state *state, unsigned base, const struct bpf_insn *access)
{
    bool is_on_stack = base == BPF_REG_10 && access->off < 0 && access->off >= -STACK_BYTES;

    return is_on_stack ? &state->slots[(access->off + STACK_BYTES) / 8] : NULL;
}

static uint8_t operand_of(const struct state *state, const struct bpf_insn *instruction)
{
    return BPF_SRC(instruction->code) == BPF_X ? state->registers[instruction->src_reg] : 0;
}

static uint8_t after_arithmetic(const struct bpf_insn *instruction, uint8_t left, uint8_t right)
{
    enum {
        SHIFT_LEAVING_16_BITS = 48
    };
    unsigned operation = BPF_OP(instruction->code);

    if (operation == BPF_MOV)
        return right;
    if (operation == BPF_AND)
        return left & right;
    return operation == BPF_RSH && instruction->imm >= SHIFT_LEAVING_16_BITS ? 0 : left | right;
}

static void step(struct state *state, const struct bpf_insn *instruction)
{
    uint8_t *destination = &state->registers[instruction->dst_reg];
    unsigned operation = BPF_OP(instruction->code), bytes = access_bytes(instruction);

    if (is_call(instruction)) {
        state->registers[BPF_REG_0] = instruction->imm == BPF_FUNC_map_lookup_elem ? POINTER : 0;
    } else if (is_arithmetic(instruction)) {
        *destination = after_arithmetic(instruction, *destination, operand_of(state, instruction));
    } else if (is_jump(instruction)) {
        /* Any test of order is taken to bound both sides, on both ways on. */
        if (operation == BPF_JA || operation == BPF_JEQ || operation == BPF_JNE)
            return;
        *destination &= ~FORGOTTEN;
        if (BPF_SRC(instruction->code) == BPF_X)
            state->registers[instruction->src_reg] &= ~FORGOTTEN;
    } else if (is_ld_imm64(instruction)) {
        *destination = 0;
    } else if (BPF_CLASS(instruction->code) == BPF_LDX) {
        const uint8_t *slot = slot_of(state, instruction->src_reg, instruction);
        *destination = slot && bytes == 8 ? *slot : 0;
    } else if (is_memory_access(instruction)) {
        uint8_t *slot = slot_of(state, instruction->dst_reg, instruction);
        if (slot)
            *slot = state->registers[instruction->src_reg] & POINTER ? POINTER : FORGOTTEN;
    }
}

static bool join(uint8_t *into, const uint8_t *from, size_t count)
{
    bool has_grown = false;

    for (size_t i = 0; i < count; i++) {
        has_grown |= (from[i] & ~into[i]) != 0;
        into[i] |= from[i];
    }
    return has_grown;
}

static void arrive(struct arrival *arrival, const struct state *state)
{
    arrival->is_pending |= !arrival->is_reached;
    arrival->is_pending |= join(arrival->state.registers, state->registers, MAX_BPF_REG);
    arrival->is_pending |= join(arrival->state.slots, state->slots, COUNT_OF(state->slots));
    arrival->is_reached = true;
}

static bool misuses(const struct state *state, const struct bpf_insn *instruction)
{
    static const uint8_t size_arguments[] = {
        [BPF_FUNC_probe_read] = BPF_REG_2,
        [BPF_FUNC_probe_read_str] = BPF_REG_2,
        [BPF_FUNC_get_stack] = BPF_REG_3,
        [BPF_FUNC_perf_event_output] = BPF_REG_5,
    };
    uint8_t left = state->registers[instruction->dst_reg], right = operand_of(state, instruction);
    uint32_t helper = instruction->imm;

    if (is_call(instruction))
        return helper < COUNT_OF(size_arguments) && size_arguments[helper] &&
               state->registers[size_arguments[helper]] == FORGOTTEN;
    return is_arithmetic(instruction) && BPF_OP(instruction->code) == BPF_ADD &&
           ((left & POINTER && right == FORGOTTEN) || (right & POINTER && left == FORGOTTEN));
}

size_t find_forgotten_bound(const struct code *code)
{
    struct arrival *arrivals = allocate(code->count, sizeof(*arrivals));
    size_t found = 0;

    arrive(&arrivals[0], &(struct state){.registers[BPF_REG_10] = POINTER});
    for (bool again = true; again;) {
        again = false;
        for (size_t at = 0; at < code->count; at++) {
            const struct bpf_insn *instruction = &code->instructions[at];
            struct state state = arrivals[at].state;
            if (!arrivals[at].is_pending)
                continue;
            arrivals[at].is_pending = false;
            again = true;
            step(&state, instruction);
            if (falls_through(instruction))
                arrive(&arrivals[at + length_of(instruction)], &state);
            if (is_jump(instruction))
                arrive(&arrivals[jump_target(code->instructions, at)], &state);
        }
    }
    while (found < code->count && !misuses(&arrivals[found].state, &code->instructions[found]))
        found++;
    free(arrivals);
    return found;
}
