/* Stands in for the verifier of Linux 4.18, which no Debian kernel has any longer. */
#include "tests/loader/probe.h"

#include "base/memory.h"
#include "loader/object.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LENGTH 3500 /* the kernel's limit is 4096 */

/* Those that both raw tracepoint and perf event programs may call (kernel/trace/bpf_trace.c). */
static bool is_old_helper(int32_t number)
{
    static const int32_t helpers[] = {
        BPF_FUNC_map_lookup_elem,       BPF_FUNC_map_update_elem,
        BPF_FUNC_map_delete_elem,       BPF_FUNC_probe_read,
        BPF_FUNC_probe_read_str,        BPF_FUNC_ktime_get_ns,
        BPF_FUNC_get_prandom_u32,       BPF_FUNC_get_smp_processor_id,
        BPF_FUNC_get_numa_node_id,      BPF_FUNC_tail_call,
        BPF_FUNC_get_current_pid_tgid,  BPF_FUNC_get_current_uid_gid,
        BPF_FUNC_get_current_comm,      BPF_FUNC_get_current_task,
        BPF_FUNC_get_current_cgroup_id, BPF_FUNC_current_task_under_cgroup,
        BPF_FUNC_perf_event_read,       BPF_FUNC_perf_event_output,
        BPF_FUNC_get_stackid,           BPF_FUNC_get_stack,
    };

    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        if (helpers[i] == number)
            return true;
    return false;
}

static const char *novelty_of(const struct bpf_insn *instruction)
{
    unsigned class = BPF_CLASS(instruction->code), operation = BPF_OP(instruction->code);

    if (is_call(instruction))
        return is_old_helper(instruction->imm) ? NULL : "a newer helper";
    if (class == BPF_JMP32)
        return "a 32-bit jump";
    if (class == BPF_JMP)
        return operation > BPF_JSLE ? "a newer jump" : NULL;
    if (class == BPF_ALU && operation == BPF_ARSH)
        return "a 32-bit arithmetic shift";
    if (is_arithmetic(instruction))
        return instruction->off || (class == BPF_ALU64 && operation == BPF_END) ? "newer arithmetic"
                                                                                : NULL;
    if (is_ld_imm64(instruction) || is_memory_access(instruction))
        return NULL;
    bool only_adds =
        class == BPF_STX && BPF_MODE(instruction->code) == BPF_XADD && !instruction->imm;
    return only_adds ? NULL : "a newer load or atomic operation";
}

enum visit {
    UNSEEN,
    ON_THE_WAY,
    DONE,
};

static bool finds_cycle(const struct code *code, uint8_t *visits, size_t at)
{
    const struct bpf_insn *instruction = &code->instructions[at];

    if (visits[at] != UNSEEN)
        return visits[at] == ON_THE_WAY;
    visits[at] = ON_THE_WAY;
    bool found =
        falls_through(instruction) && finds_cycle(code, visits, at + length_of(instruction));
    if (is_jump(instruction))
        found |= finds_cycle(code, visits, jump_target(code->instructions, at));
    visits[at] = DONE;
    return found;
}

static void check_code(const char *path, const char *name, const struct code *code)
{
    uint8_t *visits = allocate(code->count, 1);

    if (code->count > MAX_LENGTH)
        printf("%s: %s: %zu instructions\n", path, name, code->count);
    if (finds_cycle(code, visits, 0))
        printf("%s: %s: a cycle\n", path, name);
    for (size_t at = 0; at < code->count; at += length_of(&code->instructions[at])) {
        const char *fault = visits[at] ? novelty_of(&code->instructions[at]) : "unreachable code";
        if (fault)
            printf("%s: %s: %s at instruction %u\n", path, name, fault, code->notes[at].origin);
    }
    size_t use = find_forgotten_bound(code);
    if (use < code->count)
        printf("%s: %s: an index or size spilled since it was bounded, at instruction %u\n", path,
               name, code->notes[use].origin);
    free(visits);
}

/* They load on no kernel that needs the 4.18 object, and the tracers go on without them. */
static bool is_exempt(const struct object_program *program)
{
    return program->hook_kind == HOOK_FUNCTION_ENTRY || program->hook_kind == HOOK_FUNCTION_EXIT;
}

/* With its constants unset, a program keeps all the code that any setting of them would. */
static void check_program(const char *path, const struct object *object,
                          struct object_program *program)
{
    struct code code;

    if (program->hook_kind == HOOK_BTF_TRACEPOINT)
        printf("%s: %s: a BTF tracepoint\n", path, program->name);
    program_patch(object, program, &code);
    code_prune(&code);
    check_code(path, program->name, &code);
    code_free(&code);
}

void probe_rules(const struct kernel *kernel, char **words)
{
    const uint32_t known_flags = BPF_F_STACK_BUILD_ID * 2 - 1, dropped_flags = BPF_F_MMAPABLE;

    for (; *words; words++) {
        struct object *object = open_object_file(*words);
        require(!object_resolve_relos(object, kernel->types, &failure));
        for (struct map *map = object->maps; map < object->maps + object->map_count; map++)
            if (map->def.type > BPF_MAP_TYPE_SOCKHASH ||
                map->def.flags & ~(known_flags | dropped_flags))
                printf("%s: %s: a newer kind of map\n", *words, map->name);
        for (size_t i = 0; i < object->program_count; i++)
            if (!is_exempt(&object->programs[i]))
                check_program(*words, object, &object->programs[i]);
        object_close(object);
    }
}

static size_t linked_length(const struct object *object, struct object_program *program)
{
    struct code code;
    struct error ignored;
    size_t length = program_link(object, program, &code, &ignored) ? 0 : code.count;

    code_free(&code);
    return length;
}

/* The verifier must see numbers. One constant after another takes whichever keeps most code. */
static void choose_heaviest_constants(struct object *object, struct object_program *program)
{
    static const uint64_t candidates[] = {1, 0, 2, 4};

    for (size_t i = 0; i < object->constant_count; i++)
        object_set_constant(object, object->constants[i].name, candidates[0], &failure);
    size_t longest = linked_length(object, program);
    for (size_t i = 0; i < object->constant_count; i++) {
        struct constant *constant = &object->constants[i];
        uint64_t best = constant->value;
        bool is_used = false;
        for (size_t j = 0; j < program->reference_count; j++)
            is_used |= program->references[j].kind == REFERENCE_CONSTANT &&
                       program->references[j].index == i;
        for (size_t j = 1; is_used && j < COUNT_OF(candidates); j++) {
            constant->value = candidates[j];
            size_t length = linked_length(object, program);
            best = length > longest ? candidates[j] : best;
            longest = length > longest ? length : longest;
        }
        /* No number but its BTF id stands for a kernel function. */
        constant->value = strncmp(constant->name, "bpf_", strlen("bpf_")) ? best : 0;
    }
}

/* Returns false past the last program. */
static bool print_steps(const struct kernel *kernel, const char *path, size_t index)
{
    struct object *object = open_object_file(path);
    struct program_statistics statistics;
    bool exists = index < object->program_count;

    if (exists && !is_exempt(&object->programs[index])) {
        const char *name = object->programs[index].name;
        for (size_t i = 0; i < object->program_count; i++)
            object->programs[i].is_skipped = i != index;
        /* Size costs time here, and the verifier does not look at it. */
        for (size_t i = 0; i < object->map_count; i++)
            if (object->maps[i].def.type != BPF_MAP_TYPE_PERF_EVENT_ARRAY)
                object->maps[i].def.entries = 2;
        require(!object_resolve_relos(object, kernel->types, &failure));
        choose_heaviest_constants(object, &object->programs[index]);
        object_count_verifier_steps(object);
        require(!object_load(object, kernel->types, &failure) &&
                !object_program_statistics(object, name, &statistics, &failure));
        printf("{\"object\": \"%s\", \"program\": \"%s\", \"instructions\": %u, \"steps\": %u}\n",
               path, name, statistics.instructions, statistics.verifier_steps);
    }
    object_close(object);
    return exists;
}

void probe_steps(const struct kernel *kernel, char **words)
{
    for (; *words; words++)
        for (size_t index = 0; print_steps(kernel, *words, index);)
            index++;
}
