#include "bpf_machine.h"

#include "base/memory.h"
#include "check.h"
#include "os/file_bytes.h"

#include <stdlib.h>

static int64_t as_signed(uint64_t value, bool is_64)
{
    return is_64 ? (int64_t)value : (int32_t)value;
}

static uint64_t calculate(unsigned operation, uint64_t a, uint64_t b, bool is_64)
{
    unsigned shift = b & (is_64 ? 63 : 31);
    const uint64_t results[] = {
        [BPF_ADD >> 4] = a + b,
        [BPF_SUB >> 4] = a - b,
        [BPF_MUL >> 4] = a * b,
        [BPF_DIV >> 4] = b ? a / b : 0,
        [BPF_OR >> 4] = a | b,
        [BPF_AND >> 4] = a & b,
        [BPF_LSH >> 4] = a << shift,
        [BPF_RSH >> 4] = a >> shift,
        [BPF_NEG >> 4] = -a,
        [BPF_MOD >> 4] = b ? a % b : a,
        [BPF_XOR >> 4] = a ^ b,
        [BPF_MOV >> 4] = b,
        [BPF_ARSH >> 4] = as_signed(a, is_64) >> shift,
    };

    return results[operation >> 4];
}

static bool holds(unsigned operation, uint64_t a, uint64_t b, bool is_64)
{
    int64_t x = as_signed(a, is_64), y = as_signed(b, is_64);
    const bool results[] = {
        [BPF_JA >> 4] = true,    [BPF_JEQ >> 4] = a == b,  [BPF_JNE >> 4] = a != b,
        [BPF_JGT >> 4] = a > b,  [BPF_JGE >> 4] = a >= b,  [BPF_JLT >> 4] = b > a,
        [BPF_JLE >> 4] = b >= a, [BPF_JSGT >> 4] = x > y,  [BPF_JSGE >> 4] = x >= y,
        [BPF_JSLT >> 4] = y > x, [BPF_JSLE >> 4] = y >= x, [BPF_JSET >> 4] = a & b,
    };

    return results[operation >> 4];
}

/* Returns how far it jumps. */
static int execute(const struct bpf_insn *instruction, uint64_t *registers)
{
    unsigned class = BPF_CLASS(instruction->code), operation = BPF_OP(instruction->code);
    bool is_64 = class == BPF_ALU64 || class == BPF_JMP;
    uint64_t *destination = &registers[instruction->dst_reg],
             source = registers[instruction->src_reg];
    uint64_t immediate = (int64_t)instruction->imm, mask = is_64 ? UINT64_MAX : UINT32_MAX;
    uint64_t a = *destination & mask, b = (BPF_SRC(instruction->code) ? source : immediate) & mask;

    if (is_jump(instruction))
        return holds(operation, a, b, is_64) ? instruction->off : 0;
    if (is_call(instruction)) {
        CHECK(registers[1] && registers[3]);
        memcpy((void *)registers[1], (void *)registers[3], registers[2]);
        registers[0] = 0;
    } else if (is_ld_imm64(instruction)) {
        *destination = imm64_value(instruction);
    } else if (is_arithmetic(instruction)) {
        *destination = calculate(operation, a, b, is_64) & mask;
    } else if (class == BPF_LDX) {
        *destination = 0;
        memcpy(destination, (char *)source + instruction->off, access_bytes(instruction));
    } else {
        CHECK(is_memory_access(instruction));
        memcpy((char *)*destination + instruction->off, class == BPF_ST ? &immediate : &source,
               access_bytes(instruction));
    }
    return 0;
}

uint64_t machine_run(const struct code *code, const void *context)
{
    uint64_t stack[64] = {0};
    uint64_t registers[MAX_BPF_REG] = {[1] = (uintptr_t)context, [10] = (uintptr_t)(stack + 64)};

    for (size_t at = 0; at < code->count;) {
        const struct bpf_insn *instruction = &code->instructions[at];
        if (is_exit(instruction))
            return registers[0];
        at += length_of(instruction) + execute(instruction, registers);
    }
    FAIL("the program ran past its end");
}

struct fixture fixture_copy(const void *bytes, size_t size)
{
    return (struct fixture){memcpy(allocate(size, 1), bytes, size), size};
}

struct fixture fixture_read(const char *name)
{
    char *path = format_string(BUILD_DIR "/fixtures/%s.o", name);
    struct file_bytes file;

    if (file_bytes_open(&file, path))
        FAIL("cannot read %s", path);
    struct fixture fixture = fixture_copy(file.bytes, file.size);
    file_bytes_close(&file);
    free(path);
    return fixture;
}

struct fixture fixture_damage(struct fixture original, uint64_t *seed)
{
    static const uint32_t edges[] = {
        0, 1, 2, 7, 0xffff, INT32_MAX, 1U << 31, UINT32_MAX - 7, UINT32_MAX};
    struct fixture copy = fixture_copy(original.bytes, original.size);

    for (uint64_t left = 1 + test_random(seed) % 6; left; left--) {
        size_t at = test_random(seed) % (copy.size - sizeof(uint32_t));
        uint64_t choice = test_random(seed);
        if (choice & 1)
            copy.bytes[at] ^= 1 << (choice >> 8) % 8;
        else
            memcpy(copy.bytes + at / 4 * 4, &edges[(choice >> 8) % COUNT_OF(edges)],
                   sizeof(uint32_t));
    }
    return copy;
}
