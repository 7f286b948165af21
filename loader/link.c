/* Turns a compiled program into the code that one kernel will run. */
#include "base/memory.h"
#include "loader/object.h"

#include <string.h>

int object_resolve_relos(struct object *object, const struct btf *types, struct error *error)
{
    object->results = reallocate(object->results, object->relo_count, sizeof(struct core_result));
    for (size_t i = 0; i < object->relo_count; i++)
        if (core_relo_resolve(object->types, types, &object->relos[i], &object->results[i], error))
            return -1;
    core_relo_check_candidates(object->relos, object->results, object->relo_count);
    return 0;
}

static enum relo_status patch_reference(const struct object *object,
                                        const struct reference *reference, struct code *code)
{
    struct bpf_insn *instruction = &code->instructions[reference->instruction];

    if (reference->kind == REFERENCE_CORE_RELO)
        return core_relo_patch(instruction, code->count - reference->instruction,
                               &object->results[reference->index]);
    if (reference->kind == REFERENCE_MAP) {
        instruction->src_reg = BPF_PSEUDO_MAP_FD;
        set_imm64_value(instruction, (uint32_t)object->maps[reference->index].fd);
        return RELO_RESOLVED;
    }
    const struct constant *constant = &object->constants[reference->index];
    if (is_call(instruction)) {
        instruction->src_reg = BPF_PSEUDO_KFUNC_CALL;
        instruction->imm = (int32_t)constant->value;
    } else {
        set_imm64_value(instruction, constant->value);
    }
    return constant->is_set ? RELO_RESOLVED : RELO_MISSING;
}

void program_patch(const struct object *object, struct object_program *program, struct code *code)
{
    size_t count = program->compiled_count;

    code->count = count;
    code->instructions = allocate(count, sizeof(*code->instructions));
    code->notes = allocate(count, sizeof(*code->notes));
    memcpy(code->instructions, program->compiled, count * sizeof(*code->instructions));
    for (size_t at = 0; at < count; at++)
        code->notes[at].origin = at;
    for (size_t i = 0; i < program->reference_count; i++) {
        struct reference *reference = &program->references[i];
        reference->status = patch_reference(object, reference, code);
        if (reference->status != RELO_RESOLVED || reference->kind == REFERENCE_MAP)
            code->notes[reference->instruction].is_opaque = true;
    }
}

static int fail_unresolved(const struct object *object, const struct object_program *program,
                           const struct reference *reference, struct error *error)
{
    static const char *const reasons[] = {
        [RELO_MISSING] = "is not in the kernel's types",
        [RELO_AMBIGUOUS] = "has conflicting definitions in the kernel's types",
        [RELO_UNREADABLE] = "has a size, sign or place in the kernel that cannot be loaded",
    };
    char field[256];

    if (reference->kind == REFERENCE_CONSTANT)
        return fail(error, ERROR_USAGE, "constant %s was never set (program %s, instruction %u)",
                    object->constants[reference->index].name, program->name,
                    reference->instruction);
    core_relo_describe(object->types, &object->relos[reference->index], field, sizeof(field));
    return fail(error, ERROR_UNSUPPORTED,
                "%s %s (program %s, instruction %u); use complete BTF, of a kernel built with it",
                field, reasons[reference->status], program->name, reference->instruction);
}

int program_link(const struct object *object, struct object_program *program, struct code *code,
                 struct error *error)
{
    program_patch(object, program, code);
    code_prune(code);
    for (size_t at = 0; at < code->count; at++) {
        for (size_t i = 0; code->notes[at].is_opaque && i < program->reference_count; i++) {
            const struct reference *reference = &program->references[i];
            if (reference->instruction == code->notes[at].origin &&
                reference->status != RELO_RESOLVED)
                return fail_unresolved(object, program, reference, error);
        }
    }
    return 0;
}
