/* Turns a compiled program into the code that one kernel will run. */
#include "base/memory.h"
#include "loader/object.h"

#include <stdlib.h>
#include <string.h>

int object_answer_questions(struct object *object, const struct btf *types, struct error *error)
{
    object->answers = reallocate(object->answers, object->question_count, sizeof(struct answer));
    for (size_t i = 0; i < object->question_count; i++)
        if (relocation_answer(object->types, types, &object->questions[i], &object->answers[i],
                              error))
            return -1;
    relocation_reconcile(object->questions, object->answers, object->question_count);
    return 0;
}

static enum outcome complete(const struct object *object, const struct reference *reference,
                             struct code *code)
{
    struct bpf_insn *instruction = &code->instructions[reference->instruction];

    if (reference->kind == REFERENCE_QUESTION)
        return relocation_patch(instruction, code->count - reference->instruction,
                                &object->answers[reference->index]);
    if (reference->kind == REFERENCE_MAP) {
        instruction->src_reg = BPF_PSEUDO_MAP_FD;
        set_wide_value(instruction, (uint32_t)object->maps[reference->index].fd);
        return OUTCOME_KNOWN;
    }
    const struct constant *constant = &object->constants[reference->index];
    set_wide_value(instruction, constant->value);
    return constant->is_set ? OUTCOME_KNOWN : OUTCOME_MISSING;
}

void program_patch(const struct object *object, struct program *program, struct code *code)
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
        reference->outcome = complete(object, reference, code);
        if (reference->outcome != OUTCOME_KNOWN || reference->kind == REFERENCE_MAP)
            code->notes[reference->instruction].is_opaque = true;
    }
}

static int explain(const struct object *object, const struct program *program,
                   const struct reference *reference, struct error *error)
{
    static const char *const troubles[] = {
        [OUTCOME_MISSING] = "is not in the kernel's types",
        [OUTCOME_AMBIGUOUS] = "has conflicting definitions in the kernel's types",
        [OUTCOME_UNREADABLE] = "has a size, sign or place in the kernel that cannot be loaded",
    };
    char field[256];

    if (reference->kind == REFERENCE_CONSTANT)
        return fail(error, ERROR_USAGE, "constant %s was never set (program %s, instruction %u)",
                    object->constants[reference->index].name, program->name,
                    reference->instruction);
    relocation_describe(object->types, &object->questions[reference->index], field, sizeof(field));
    return fail(error, ERROR_UNSUPPORTED,
                "%s %s (program %s, instruction %u); use complete BTF, of a kernel built with it",
                field, troubles[reference->outcome], program->name, reference->instruction);
}

int program_link(const struct object *object, struct program *program, struct code *code,
                 struct error *error)
{
    program_patch(object, program, code);
    code_prune(code);
    for (size_t at = 0; at < code->count; at++) {
        for (size_t i = 0; code->notes[at].is_opaque && i < program->reference_count; i++) {
            const struct reference *reference = &program->references[i];
            if (reference->instruction == code->notes[at].origin &&
                reference->outcome != OUTCOME_KNOWN)
                return explain(object, program, reference, error);
        }
    }
    return 0;
}
