#include "symbols/frame_state.h"

enum {
    DW_OP_DEREF = 0x06,
    DW_OP_CONST1U = 0x08,
    DW_OP_CONST8S = 0x0f,
    DW_OP_CONSTU,
    DW_OP_CONSTS,
    DW_OP_DUP,
    DW_OP_DROP,
    DW_OP_OVER,
    DW_OP_PICK,
    DW_OP_SWAP,
    DW_OP_AND = 0x1a,
    DW_OP_MINUS = 0x1c,
    DW_OP_MUL = 0x1e,
    DW_OP_NEG,
    DW_OP_NOT,
    DW_OP_OR,
    DW_OP_PLUS,
    DW_OP_PLUS_UCONST,
    DW_OP_SHL,
    DW_OP_SHR,
    DW_OP_XOR = 0x27,
    DW_OP_BRA,
    DW_OP_EQ,
    DW_OP_GE,
    DW_OP_GT,
    DW_OP_LE,
    DW_OP_LT,
    DW_OP_NE,
    DW_OP_SKIP,
    DW_OP_LIT0,
    DW_OP_LIT31 = 0x4f,
    DW_OP_BREG0 = 0x70,
    DW_OP_BREG31 = 0x8f,
    DW_OP_BREGX = 0x92,
    DW_OP_NOP = 0x96,
};

/* Any fault fails the decoder, which ends the expression. */
struct dwarf_evaluation {
    const struct frame_state *frame;
    const uint8_t *start;
    struct decoder in;
    uint64_t values[EXPRESSION_MAX_DEPTH];
    size_t depth;
};

bool frame_register(const struct frame_state *frame, uint64_t number, uint64_t *value)
{
    if (number >= DWARF_REGISTERS || !(frame->known >> number & 1))
        return false;
    *value = frame->values[number];
    return true;
}

static void push(struct dwarf_evaluation *state, uint64_t value)
{
    if (state->depth == EXPRESSION_MAX_DEPTH)
        decoder_fail(&state->in);
    else
        state->values[state->depth++] = value;
}

static uint64_t pop(struct dwarf_evaluation *state)
{
    return state->depth ? state->values[--state->depth] : decoder_fail(&state->in);
}

static uint64_t pick(struct dwarf_evaluation *state, uint64_t below_top)
{
    if (below_top >= state->depth)
        return decoder_fail(&state->in);
    return state->values[state->depth - 1 - below_top];
}

static void jump(struct dwarf_evaluation *state, bool is_taken)
{
    uint64_t distance = dwarf_fixed_signed(&state->in, 2);
    uint64_t target = (uint64_t)(state->in.at - state->start) + distance;

    if (state->in.failed || target > (uint64_t)(state->in.end - state->start))
        decoder_fail(&state->in);
    else if (is_taken)
        state->in.at = state->start + target;
}

static uint64_t combine(struct dwarf_evaluation *state, unsigned code)
{
    uint64_t right = pop(state), left = pop(state);

    switch (code) {
    case DW_OP_AND:
        return left & right;
    case DW_OP_MINUS:
        return left - right;
    case DW_OP_MUL:
        return left * right;
    case DW_OP_OR:
        return left | right;
    case DW_OP_PLUS:
        return left + right;
    case DW_OP_SHL:
        return right < 64 ? left << right : 0;
    case DW_OP_SHR:
        return right < 64 ? left >> right : 0;
    case DW_OP_XOR:
        return left ^ right;
    case DW_OP_EQ:
    case DW_OP_NE:
        return (left == right) == (code == DW_OP_EQ);
    case DW_OP_GE:
    case DW_OP_LT:
        return ((int64_t)left < (int64_t)right) == (code == DW_OP_LT);
    case DW_OP_GT:
    case DW_OP_LE:
        return ((int64_t)left > (int64_t)right) == (code == DW_OP_GT);
    case DW_OP_SWAP:
        push(state, right);
        return left;
    default:
        return decoder_fail(&state->in);
    }
}

/* The value that an operation leaves on top. */
static uint64_t produce(struct dwarf_evaluation *state, unsigned code)
{
    struct decoder *in = &state->in;
    uint64_t value;

    if (code >= DW_OP_LIT0 && code <= DW_OP_LIT31)
        return code - DW_OP_LIT0;
    if (code >= DW_OP_CONST1U && code <= DW_OP_CONST8S) {
        size_t size = (size_t)1 << (code - DW_OP_CONST1U) / 2;

        return code & 1 ? dwarf_fixed_signed(in, size) : dwarf_fixed(in, size);
    }
    if ((code >= DW_OP_BREG0 && code <= DW_OP_BREG31) || code == DW_OP_BREGX) {
        uint64_t number = code == DW_OP_BREGX ? decode_number(in) : code - DW_OP_BREG0;

        return frame_register(state->frame, number, &value) ? value + dwarf_signed(in)
                                                            : decoder_fail(in);
    }
    switch (code) {
    case DW_OP_DEREF:
        return stack_copy_read(state->frame->stack, pop(state), &value) ? value : decoder_fail(in);
    case DW_OP_CONSTU:
        return decode_number(in);
    case DW_OP_CONSTS:
        return dwarf_signed(in);
    case DW_OP_DUP:
    case DW_OP_OVER:
        return pick(state, code == DW_OP_OVER);
    case DW_OP_PICK:
        return pick(state, dwarf_fixed(in, 1));
    case DW_OP_NEG:
        return -pop(state);
    case DW_OP_NOT:
        return ~pop(state);
    case DW_OP_PLUS_UCONST:
        return pop(state) + decode_number(in);
    default:
        return combine(state, code);
    }
}

bool frame_evaluate(const struct frame_state *frame, const struct file_region *frames,
                    uint64_t offset, const uint64_t *first, uint64_t *result)
{
    if (offset >= frames->size)
        return false;

    struct decoder block = decoder_of(frames->bytes + offset, frames->size - offset);
    size_t size = decode_count(&block);
    struct dwarf_evaluation state = {
        .frame = frame, .start = block.at, .in = decoder_of(block.at, size)};

    if (first)
        push(&state, *first);
    while (decoder_left(&state.in)) {
        unsigned code = (unsigned)dwarf_fixed(&state.in, 1);

        if (!*frame->budget)
            return false;
        --*frame->budget;
        if (code == DW_OP_SKIP || code == DW_OP_BRA)
            jump(&state, code == DW_OP_SKIP || pop(&state));
        else if (code == DW_OP_DROP)
            pop(&state);
        else if (code != DW_OP_NOP)
            push(&state, produce(&state, code));
    }
    *result = pop(&state);
    return !block.failed && !state.in.failed;
}
