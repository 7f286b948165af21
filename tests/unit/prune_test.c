#include "base/memory.h"
#include "bpf_machine.h"
#include "check.h"

#define CODE(code, destination, source, offset, immediate) \
    ((struct bpf_insn){code, destination, source, (int16_t)(offset), (int32_t)(immediate)})
#define SET(destination, immediate) CODE(BPF_ALU64 | BPF_MOV, destination, 0, 0, immediate)
#define COPY(destination, source) CODE(BPF_ALU64 | BPF_MOV | BPF_X, destination, source, 0, 0)
#define ADD(destination, immediate) CODE(BPF_ALU64, destination, 0, 0, immediate)
#define EXIT CODE(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)
#define PICK(array) (array)[test_random(seed) % COUNT_OF(array)]

/* Registers 0 to 5 hold numbers, and these hold what their names say. */
enum {
    NUMBERS = 6,
    IN_STACK = 6,
    INPUT = 7,
    LAPS = 9,
    FRAME = 10
};
enum {
    MOVES = 40,
    SPILL_AT = -64
};

static void emit(struct code *code, struct bpf_insn instruction)
{
    code->instructions[code->count++] = instruction;
}

static struct code new_code(void)
{
    enum {
        ROOM = 1024
    };

    return (struct code){allocate(ROOM, sizeof(struct bpf_insn)), 0,
                         allocate(ROOM, sizeof(struct instruction_note))};
}

static void emit_pointer_move(struct code *code, uint64_t *seed)
{
    const unsigned number = test_random(seed) % NUMBERS, choice = test_random(seed) % 5;

    if (choice == 0) {
        emit(code, CODE(BPF_STX | BPF_MEM | BPF_DW, FRAME, IN_STACK, SPILL_AT, 0));
    } else if (choice == 1) {
        emit(code, CODE(BPF_LDX | BPF_MEM | BPF_DW, IN_STACK, FRAME, SPILL_AT, 0));
    } else if (choice == 2) {
        emit(code, COPY(1, IN_STACK));
        emit(code, SET(2, 1 + test_random(seed) % 12));
        emit(code, COPY(3, INPUT));
        emit(code, CODE(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_probe_read));
        for (unsigned i = 1; i < NUMBERS; i++)
            emit(code, SET(i, i));
    } else {
        emit(code, COPY(IN_STACK, FRAME));
        emit(code, ADD(IN_STACK, test_random(seed) & 1 ? -32 : -24));
        if (choice == 3)
            return;
        emit(code, CODE(BPF_ALU64 | BPF_AND, number, 0, 0, 8));
        emit(code, CODE(BPF_ALU64 | BPF_X, IN_STACK, number, 0, 0));
    }
}

/* A jump's offset counts moves, until random_program() knows where they start. */
static void emit_move(struct code *code, uint64_t *seed)
{
    static const int32_t numbers[] = {0, 1, 2, 8, 31, 32, 63, 64, -1, -8, INT32_MIN, INT32_MAX};
    static const uint8_t sizes[] = {BPF_B, BPF_H, BPF_W, BPF_DW, BPF_DW};
    static const uint8_t tests[] = {BPF_JEQ,  BPF_JNE,  BPF_JGT,  BPF_JGE,  BPF_JLT, BPF_JLE,
                                    BPF_JSET, BPF_JSGT, BPF_JSGE, BPF_JSLT, BPF_JSLE};
    const uint64_t coins = test_random(seed);
    const unsigned a = test_random(seed) % NUMBERS, b = test_random(seed) % NUMBERS;
    const unsigned source = coins & 1 ? BPF_X : BPF_K, access = BPF_MEM | PICK(sizes);
    const unsigned base = coins & 2 ? FRAME : IN_STACK, operation = test_random(seed) % 13 << 4;
    const int offset = (int)(coins >> 8 & (coins & 4 ? 8 : 7)) - (base == FRAME ? 32 : 0);
    const int32_t number = PICK(numbers);

    switch (test_random(seed) % 12) {
    case 0:
        emit(code, CODE(BPF_LD | BPF_DW, a, 0, 0, number));
        emit(code, CODE(0, 0, 0, 0, PICK(numbers)));
        break;
    case 1:
        emit(code, CODE(BPF_LDX | access, a, INPUT, coins & 8, 0));
        break;
    case 2:
    case 3:
        emit(code,
             CODE((source ? BPF_STX : BPF_ST) | access, base, source ? a : 0, offset, number));
        break;
    case 4:
    case 5:
        emit(code, CODE(BPF_LDX | access, a, base, offset, 0));
        break;
    case 6:
        emit_pointer_move(code, seed);
        break;
    case 7:
    case 8:
    case 9:
        emit(code, CODE((coins & 16 ? BPF_JMP : BPF_JMP32) | PICK(tests) | source, a, b,
                        test_random(seed) % 4, number));
        break;
    default:
        emit(code, CODE((coins & 16 ? BPF_ALU64 : BPF_ALU) | operation | source, a, b, 0, number));
    }
}

static struct code random_program(uint64_t *seed)
{
    struct code code = new_code();
    size_t starts[MOVES + 1];

    emit(&code, COPY(INPUT, 1));
    emit(&code, COPY(IN_STACK, FRAME));
    emit(&code, ADD(IN_STACK, -32));
    emit(&code, CODE(BPF_STX | BPF_MEM | BPF_DW, FRAME, IN_STACK, SPILL_AT, 0));
    emit(&code, SET(LAPS, 1 + test_random(seed) % 2));
    for (unsigned i = 0; i < NUMBERS; i++)
        emit(&code, SET(i, i));
    for (size_t i = 0; i < MOVES; i++) {
        starts[i] = code.count;
        emit_move(&code, seed);
    }
    starts[MOVES] = code.count;
    for (size_t i = 0; i < MOVES; i++) {
        struct bpf_insn *jump = &code.instructions[starts[i]];
        size_t target = i + 1 + jump->off;
        if (is_jump(jump))
            jump->off = (int16_t)(starts[target < MOVES ? target : MOVES] - starts[i] - 1);
    }
    emit(&code, ADD(LAPS, -1));
    emit(&code, CODE(BPF_JMP | BPF_JNE, LAPS, 0, starts[0] - code.count - 1, 0));
    for (unsigned i = 1; i < NUMBERS; i++) {
        emit(&code, CODE(BPF_ALU64 | BPF_MUL, 0, 0, 0, 1000003));
        emit(&code, CODE(BPF_ALU64 | BPF_X, 0, i, 0, 0));
    }
    emit(&code, EXIT);
    return code;
}

TEST(random_programs_compute_the_same_after_pruning)
{
    static const uint64_t inputs[][2] = {
        {0, 0}, {1, 8}, {UINT64_MAX, 2}, {0x123456789abcdef, 1U << 31}};
    size_t before = 0, after = 0;
    struct error error;

    for (uint64_t round = 0; round < 2500; round++) {
        uint64_t seed = round, results[COUNT_OF(inputs)];
        struct code code = random_program(&seed);
        CHECK(code_check(code.instructions, code.count, &error) == 0);
        for (size_t i = 0; i < COUNT_OF(inputs); i++)
            results[i] = machine_run(&code, inputs[i]);
        before += code.count;
        code_prune(&code);
        after += code.count;
        CHECK(code_check(code.instructions, code.count, &error) == 0);
        for (size_t i = 0; i < COUNT_OF(inputs); i++)
            if (machine_run(&code, inputs[i]) != results[i])
                FAIL("seed %d, input %zu", (int)round, i);
        code_free(&code);
    }
    CHECK(after < before * 3 / 4);
}

static size_t length_after_pruning(bool is_opaque)
{
    struct code code = new_code();

    emit(&code, SET(2, 1));
    emit(&code, CODE(BPF_STX | BPF_MEM | BPF_DW, FRAME, 2, -8, 0));
    emit(&code, CODE(BPF_LDX | BPF_MEM | BPF_DW, 3, FRAME, -8, 0));
    emit(&code, SET(0, 5));
    emit(&code, CODE(BPF_JMP | BPF_JGT, 3, 0, 1, 0));
    emit(&code, SET(0, 6));
    emit(&code, EXIT);
    code.notes[0].is_opaque = is_opaque;
    code_prune(&code);
    size_t length = code.count;
    code_free(&code);
    return length;
}

TEST(a_spilled_constant_decides_a_branch_unless_it_is_opaque)
{
    CHECK_EQUAL(length_after_pruning(false), 4);
    CHECK_EQUAL(length_after_pruning(true), 7);
}

TEST(a_store_through_either_of_two_addresses_forgets_both_slots)
{
    struct code code = new_code();

    emit(&code, CODE(BPF_ST | BPF_MEM | BPF_DW, FRAME, 0, -8, 0));
    emit(&code, CODE(BPF_LDX | BPF_MEM | BPF_DW, 2, 1, 0, 0));
    emit(&code, COPY(IN_STACK, FRAME));
    emit(&code, CODE(BPF_JMP | BPF_JEQ, 2, 0, 1, 0));
    emit(&code, ADD(IN_STACK, -8));
    emit(&code, CODE(BPF_ST | BPF_MEM | BPF_DW, IN_STACK, 0, -8, 1));
    emit(&code, CODE(BPF_LDX | BPF_MEM | BPF_DW, 0, FRAME, -8, 0));
    emit(&code, CODE(BPF_JMP | BPF_JEQ, 0, 0, 1, 0));
    emit(&code, SET(0, 7));
    emit(&code, EXIT);
    code_prune(&code);
    CHECK_EQUAL(machine_run(&code, &(uint64_t){0}), 7);
    CHECK_EQUAL(machine_run(&code, &(uint64_t){1}), 0);
    code_free(&code);
}

TEST(code_that_leaves_the_program_is_refused)
{
    const struct bpf_insn faulty[][3] = {
        {SET(0, 0), SET(0, 0), SET(0, 0)},
        {CODE(BPF_JMP | BPF_JA, 0, 0, 2, 0), SET(0, 0), EXIT},
        {CODE(BPF_JMP | BPF_JA, 0, 0, -2, 0), SET(0, 0), EXIT},
        {SET(0, 0), CODE(BPF_LD | BPF_DW, 0, 0, 0, 0), EXIT},
        {SET(11, 0), SET(0, 0), EXIT},
    };
    struct error error;

    for (size_t i = 0; i < COUNT_OF(faulty); i++)
        CHECK(code_check(faulty[i], 3, &error) == -1 && error.kind == ERROR_BAD_INPUT);
}
