#include "confine/filter.h"

#include "base/memory.h"
#include "confine/grants.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "the filter knows only x86-64 and little-endian aarch64"
#endif

/* x32 shares x86-64's architecture, and marks its calls with this bit. */
#define FIRST_FOREIGN_CALL 0x40000000U
/* A ptracer sets the call's number to -1 to skip the call. */
#define NO_CALL UINT32_MAX

struct seccomp_program {
    struct sock_filter *code;
    size_t count, capacity;
};

static void emit(struct seccomp_program *program, uint16_t operation, uint32_t operand,
                 size_t skip_if_true, size_t skip_if_false)
{
    *APPEND(program->code, program->count, program->capacity) =
        (struct sock_filter){operation, (uint8_t)skip_if_true, (uint8_t)skip_if_false, operand};
}

static void emit_load(struct seccomp_program *program, size_t offset)
{
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void unless_equal_skip(struct seccomp_program *program, uint32_t value, size_t count)
{
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, value, 0, count);
}

static void emit_return(struct seccomp_program *program, uint32_t action)
{
    emit(program, BPF_RET | BPF_K, action, 0, 0);
}

/* Leaves the call's number in the accumulator, where each rule expects it and puts it back. */
static void refuse_other_abis(struct seccomp_program *program)
{
    emit_load(program, offsetof(struct seccomp_data, arch));
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0);
    emit_return(program, SECCOMP_RET_KILL_PROCESS);
    emit_load(program, offsetof(struct seccomp_data, nr));
    unless_equal_skip(program, NO_CALL, 1);
    emit_return(program, SECCOMP_RET_ALLOW);
    emit(program, BPF_JMP | BPF_JGE | BPF_K, FIRST_FOREIGN_CALL, 0, 1);
    emit_return(program, SECCOMP_RET_KILL_PROCESS);
}

static void allow(struct seccomp_program *program, const struct call_rule *rule)
{
    enum {
        TEST_LENGTH = 3
    };
    size_t count = 0;

    while (count < CALL_TESTS && rule->tests[count].mask)
        count++;
    unless_equal_skip(program, rule->number, count ? count * TEST_LENGTH + 2 : 1);
    for (size_t i = 0; i < count; i++) {
        const struct argument_test *test = &rule->tests[i];

        emit_load(program, offsetof(struct seccomp_data, args) + test->word * sizeof(uint32_t));
        emit(program, BPF_ALU | BPF_AND | BPF_K, test->mask, 0, 0);
        unless_equal_skip(program, test->value == OWN_PID ? (uint32_t)getpid() : test->value,
                          (count - 1 - i) * TEST_LENGTH + 1);
    }
    emit_return(program, SECCOMP_RET_ALLOW);
    if (count)
        emit_load(program, offsetof(struct seccomp_data, nr));
}

int filter_install(unsigned set, bool only_logs)
{
    /* Before 5.16 a filter otherwise turns on STIBP, which slows the tenant on the same core. */
    const unsigned long flags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    struct seccomp_program program = {0};

    refuse_other_abis(&program);
    for (enum grant_id id = 0; id < GRANT_COUNT; id++)
        for (const struct call_rule *rule = grants[id].calls; set >> id & 1 && rule && rule->name;
             rule++)
            allow(&program, rule);
    emit_return(&program, only_logs ? SECCOMP_RET_LOG : SECCOMP_RET_TRAP);

    long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
                          &(struct sock_fprog){(unsigned short)program.count, program.code});
    /* A positive result is a thread that could not be given the filter. */
    int cause = result < 0 ? errno : result ? ESRCH : 0;
    free(program.code);
    return cause;
}

bool filter_is_affected_by(unsigned set)
{
    for (enum grant_id id = 0; id < GRANT_COUNT; id++)
        if (set >> id & 1 && grants[id].calls)
            return true;
    return false;
}

const char *filter_call_name(int number)
{
    for (enum grant_id id = 0; id < GRANT_COUNT; id++)
        for (const struct call_rule *rule = grants[id].calls; rule && rule->name; rule++)
            if (rule->number == (uint32_t)number)
                return rule->name;
    return NULL;
}
