#include "loader/values.h"

#include "base/memory.h"

static const struct value unknown = {.kind = VALUE_UNKNOWN};
static const struct value maybe_stack = {.kind = VALUE_MAYBE_STACK};

static struct value constant(uint64_t number)
{
    return (struct value){.number = number, .kind = VALUE_CONSTANT};
}

static bool reaches_stack(struct value value)
{
    return value.kind == VALUE_STACK || value.kind == VALUE_MAYBE_STACK;
}

static struct value forgotten(struct value value)
{
    return reaches_stack(value) ? maybe_stack : unknown;
}

static struct value operand(const struct values *values, const struct bpf_insn *instruction)
{
    if (BPF_SRC(instruction->code) == BPF_X)
        return values->registers[instruction->src_reg];
    return constant((uint64_t)(int64_t)instruction->imm);
}

/* Operands of 32 bits arrive zero-extended, and the caller truncates the result. */
static struct value calculate(unsigned operation, uint64_t a, uint64_t b, unsigned bits)
{
    switch (operation) {
    case BPF_MOV:
        return constant(b);
    case BPF_ADD:
        return constant(a + b);
    case BPF_SUB:
        return constant(a - b);
    case BPF_MUL:
        return constant(a * b);
    case BPF_DIV:
        return b ? constant(a / b) : unknown;
    case BPF_MOD:
        return b ? constant(a % b) : unknown;
    case BPF_OR:
        return constant(a | b);
    case BPF_AND:
        return constant(a & b);
    case BPF_XOR:
        return constant(a ^ b);
    case BPF_NEG:
        return constant(-a);
    case BPF_LSH:
        return b < bits ? constant(a << b) : unknown;
    case BPF_RSH:
        return b < bits ? constant(a >> b) : unknown;
    case BPF_ARSH:
        return b < bits ? constant((bits == 32 ? (int32_t)a : (int64_t)a) >> b) : unknown;
    default:
        return unknown;
    }
}

static struct value arithmetic(const struct bpf_insn *instruction, struct value a, struct value b)
{
    unsigned operation = BPF_OP(instruction->code);
    bool is_64 = BPF_CLASS(instruction->code) == BPF_ALU64;
    uint64_t mask = is_64 ? UINT64_MAX : UINT32_MAX;
    /* Newer instruction sets mark their signed variants with an offset. */
    bool is_plain = !instruction->off;

    if (operation == BPF_MOV && is_64 && is_plain)
        return b;
    if (operation == BPF_MOV)
        a = constant(0);
    if (operation == BPF_ADD && is_64 && a.kind == VALUE_STACK && b.kind == VALUE_CONSTANT)
        return (struct value){.number = a.number + b.number, .kind = VALUE_STACK};
    if (reaches_stack(a) || reaches_stack(b))
        return maybe_stack;
    if (a.kind != VALUE_CONSTANT || b.kind != VALUE_CONSTANT || !is_plain)
        return unknown;
    struct value result = calculate(operation, a.number & mask, b.number & mask, is_64 ? 64 : 32);
    result.number &= mask;
    return result;
}

/* Bytes from the bottom of the stack, or -1 if the access could be anywhere in it. */
static int64_t stack_position(struct value base, int offset, unsigned bytes)
{
    uint64_t position = base.number + offset + STACK_BYTES;

    return base.kind == VALUE_STACK && position <= STACK_BYTES - bytes ? (int64_t)position : -1;
}

static void forget_stack(struct values *values, size_t from, size_t to)
{
    size_t first = from / SLOT_BYTES;

    if (first && values->slots[first - 1].stored_bytes > SLOT_BYTES)
        first--;
    for (size_t i = first; i * SLOT_BYTES < to; i++)
        values->slots[i] = forgotten(values->slots[i]);
}

static void store(struct values *values, const struct bpf_insn *instruction, struct value value)
{
    struct value base = values->registers[instruction->dst_reg];
    unsigned bytes = access_bytes(instruction);
    int64_t position = stack_position(base, instruction->off, bytes);

    if (!reaches_stack(base))
        return;
    if (position < 0) {
        for (size_t i = 0; i < COUNT_OF(values->slots); i++)
            values->slots[i] = reaches_stack(value) ? maybe_stack : forgotten(values->slots[i]);
        return;
    }
    forget_stack(values, position, position + bytes);
    if (bytes < SLOT_BYTES || position % bytes || (bytes < 8 && value.kind != VALUE_CONSTANT))
        return;
    value.number &= bytes == 8 ? UINT64_MAX : UINT32_MAX;
    value.stored_bytes = value.kind == VALUE_CONSTANT || value.kind == VALUE_STACK ? bytes : 0;
    values->slots[position / SLOT_BYTES] = value;
}

static struct value load(const struct values *values, const struct bpf_insn *instruction)
{
    struct value base = values->registers[instruction->src_reg];
    unsigned bytes = access_bytes(instruction);
    int64_t position = stack_position(base, instruction->off, bytes);

    if (!reaches_stack(base))
        return unknown;
    if (position < 0 || position % bytes || bytes < SLOT_BYTES)
        return bytes == 8 ? maybe_stack : unknown;
    struct value value = values->slots[position / SLOT_BYTES];
    if (value.stored_bytes != bytes || !is_memory_access(instruction))
        return bytes == 8 ? forgotten(value) : unknown;
    value.stored_bytes = 0;
    return value;
}

/* A helper may write anywhere above a stack address passed to it. clang's spills lie below. */
static void call(struct values *values)
{
    for (int i = BPF_REG_1; i <= BPF_REG_5; i++) {
        int64_t position = stack_position(values->registers[i], 0, 1);
        if (reaches_stack(values->registers[i]))
            forget_stack(values, position < 0 ? 0 : position, STACK_BYTES);
        values->registers[i] = unknown;
    }
    values->registers[BPF_REG_0] = unknown;
}

void values_start(struct values *values)
{
    *values = (struct values){.registers[BPF_REG_10].kind = VALUE_STACK};
}

void values_step(struct values *values, const struct bpf_insn *instruction, bool is_opaque)
{
    struct value *destination = &values->registers[instruction->dst_reg];
    struct value *source = &values->registers[instruction->src_reg];
    unsigned class = BPF_CLASS(instruction->code);

    if (is_call(instruction)) {
        call(values);
    } else if (is_ld_imm64(instruction)) {
        *destination = is_opaque ? unknown : constant(imm64_value(instruction));
    } else if (is_arithmetic(instruction)) {
        *destination = arithmetic(instruction, *destination,
                                  is_opaque ? unknown : operand(values, instruction));
    } else if (class == BPF_LDX) {
        *destination = load(values, instruction);
    } else if (is_memory_access(instruction)) {
        store(values, instruction, class == BPF_ST ? constant(instruction->imm) : *source);
    } else if (class == BPF_STX) {
        store(values, instruction, unknown);
        /* An atomic operation that fetches leaves its result in one of these two. */
        if (instruction->imm & BPF_FETCH) {
            *source = forgotten(*source);
            values->registers[BPF_REG_0] = forgotten(values->registers[BPF_REG_0]);
        }
    }
}

static enum branch compare(unsigned operation, uint64_t a, uint64_t b)
{
    bool holds;

    if (operation == BPF_JSGT || operation == BPF_JSGE || operation == BPF_JSLT ||
        operation == BPF_JSLE) {
        a ^= 1ULL << 63;
        b ^= 1ULL << 63;
    }
    if (operation == BPF_JEQ || operation == BPF_JNE)
        holds = (a == b) == (operation == BPF_JEQ);
    else if (operation == BPF_JGT || operation == BPF_JSGT)
        holds = a > b;
    else if (operation == BPF_JGE || operation == BPF_JSGE)
        holds = a >= b;
    else if (operation == BPF_JLT || operation == BPF_JSLT)
        holds = a < b;
    else if (operation == BPF_JLE || operation == BPF_JSLE)
        holds = a <= b;
    else if (operation == BPF_JSET)
        holds = a & b;
    else
        return BRANCH_EITHER;
    return holds ? BRANCH_ALWAYS : BRANCH_NEVER;
}

enum branch values_decide(const struct values *values, const struct bpf_insn *jump)
{
    struct value a = values->registers[jump->dst_reg], b = operand(values, jump);
    /*
     * Shifted into the high half, 32-bit operands compare correctly as 64-bit ones, signed or not.
     */
    unsigned shift = BPF_CLASS(jump->code) == BPF_JMP32 ? 32 : 0;

    if (is_goto(jump))
        return BRANCH_ALWAYS;
    if (a.kind != VALUE_CONSTANT || b.kind != VALUE_CONSTANT)
        return BRANCH_EITHER;
    return compare(BPF_OP(jump->code), a.number << shift, b.number << shift);
}

static bool merge(struct value *values, const struct value *others, size_t count)
{
    bool changed = false;

    for (size_t i = 0; i < count; i++) {
        struct value value = values[i], other = others[i];
        if (value.kind == other.kind && value.number == other.number &&
            value.stored_bytes == other.stored_bytes)
            continue;
        values[i] = reaches_stack(other) ? maybe_stack : forgotten(value);
        changed |= values[i].kind != value.kind;
    }
    return changed;
}

bool values_merge(struct values *values, const struct values *other)
{
    bool registers_changed = merge(values->registers, other->registers, MAX_BPF_REG);

    return merge(values->slots, other->slots, COUNT_OF(values->slots)) || registers_changed;
}
