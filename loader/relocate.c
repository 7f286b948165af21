/*
 * A program is compiled against its own small declarations of kernel types. For each use of one
 * the compiler records a question, and four stages answer it:
 *
 * parse    Turn the indices, which mean something only in our declarations, into member names and
 *          array subscripts. Anonymous members drop out, since kernels add and remove them.
 * match    Follow those steps from every kernel type of the same name. One that lacks a step, or
 *          has something of another sort there, is passed over.
 * compute  Work out the fact asked for. All the types that matched must agree on it, and one of
 *          them must have every field that the object found in any.
 * patch    Write it into the instruction, narrowing a load whose field is narrower here.
 *
 * A question without an answer is no error yet: the instruction may prove to be dead code.
 */
#include "loader/relocate.h"

#include "loader/instruction.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct step {
    const char *member; /* NULL for a subscript */
    uint32_t subscript;
    uint32_t type; /* of what the step arrives at */
};

struct path {
    uint32_t root_id;
    const struct btf_type *root;
    const char *root_name;
    uint32_t root_subscript;
    struct step steps[BTF_MAX_DEPTH];
    size_t step_count;
    bool is_bitfield;
    const char *enumerator;
};

static bool asks_about_field(uint32_t kind)
{
    return kind <= BPF_CORE_FIELD_RSHIFT_U64;
}

static bool asks_about_enumerator(uint32_t kind)
{
    return kind == BPF_CORE_ENUMVAL_EXISTS || kind == BPF_CORE_ENUMVAL_VALUE;
}

static bool asks_about_type(uint32_t kind)
{
    return kind == BPF_CORE_TYPE_EXISTS || kind == BPF_CORE_TYPE_SIZE;
}

static bool asks_existence(uint32_t kind)
{
    return kind == BPF_CORE_FIELD_EXISTS || kind == BPF_CORE_TYPE_EXISTS ||
           kind == BPF_CORE_ENUMVAL_EXISTS;
}

static bool take_index(const char **text, uint32_t *index)
{
    char *end;

    if (**text < '0' || **text > '9')
        return false;
    unsigned long value = strtoul(*text, &end, 10);
    *index = value;
    *text = end + (*end == ':');
    return value <= INT32_MAX;
}

static bool parse_steps(const struct btf *own, uint32_t id, const char *access, struct path *path)
{
    bool ends_in_name = false;

    while (*access) {
        const struct btf_type *type = btf_resolve(own, id);
        struct step step = {0};
        uint32_t index;
        if (!take_index(&access, &index) || path->step_count == BTF_MAX_DEPTH)
            return false;
        if (btf_has_members(type) && index < btf_count_of(type)) {
            step.member = btf_string(own, btf_members_of(type)[index].name_off);
            id = btf_members_of(type)[index].type;
            path->is_bitfield = btf_field_at(own, type, index).bit_size;
        } else if (btf_kind_of(type) == BTF_KIND_ARRAY) {
            step.subscript = index;
            id = btf_array_of(type)->type;
        } else {
            return false;
        }
        step.type = id;
        ends_in_name = !step.member || step.member[0];
        if (ends_in_name)
            path->steps[path->step_count++] = step;
    }
    return ends_in_name || !path->step_count;
}

static bool parse(const struct btf *own, const struct question *question, struct path *path)
{
    const char *access = btf_string(own, question->access);
    const struct btf_type *resolved = btf_resolve(own, question->type);
    uint64_t value;

    *path = (struct path){.root_id = question->type, .root = btf_type_at(own, question->type)};
    path->root_name = btf_string(own, path->root->name_off);
    if (!path->root_name[0] || !take_index(&access, &path->root_subscript))
        return false;
    if (asks_about_field(question->kind))
        return parse_steps(own, question->type, access, path);
    if (!asks_about_enumerator(question->kind))
        return asks_about_type(question->kind);
    if (!btf_has_enumerators(resolved) || path->root_subscript >= btf_count_of(resolved))
        return false;
    path->enumerator = btf_enumerator_at(own, resolved, path->root_subscript, &value);
    return true;
}

/* Widths and signs may differ, and a struct may be a union; an integer is never either. */
static bool are_alike(const struct btf *own, uint32_t own_id, const struct btf *kernel, uint32_t id)
{
    for (int depth = 0; depth < BTF_MAX_DEPTH; depth++) {
        const struct btf_type *ours = btf_resolve(own, own_id), *theirs = btf_resolve(kernel, id);
        if (btf_has_members(ours))
            return btf_has_members(theirs);
        if (btf_has_enumerators(ours))
            return btf_has_enumerators(theirs);
        if (btf_kind_of(ours) != btf_kind_of(theirs))
            return false;
        if (btf_kind_of(ours) != BTF_KIND_ARRAY)
            return btf_kind_of(ours) != BTF_KIND_UNKN;
        own_id = btf_array_of(ours)->type;
        id = btf_array_of(theirs)->type;
    }
    return false;
}

/* For a question about a whole type. Pointers and functions must be alike all the way down. */
static bool are_compatible(const struct btf *own, uint32_t own_id, const struct btf *kernel,
                           uint32_t id, int *budget)
{
    const struct btf_type *ours = btf_resolve(own, own_id), *theirs = btf_resolve(kernel, id);
    unsigned kind = btf_kind_of(ours);

    if (btf_has_enumerators(ours))
        return btf_has_enumerators(theirs);
    if (kind != btf_kind_of(theirs) || --*budget < 0)
        return false;
    if (kind == BTF_KIND_ARRAY)
        return are_compatible(own, btf_array_of(ours)->type, kernel, btf_array_of(theirs)->type,
                              budget);
    if (kind == BTF_KIND_FUNC_PROTO) {
        const struct btf_param *mine = (const void *)(ours + 1),
                               *other = (const void *)(theirs + 1);
        if (btf_count_of(ours) != btf_count_of(theirs))
            return false;
        for (unsigned i = 0; i < btf_count_of(ours); i++)
            if (!are_compatible(own, mine[i].type, kernel, other[i].type, budget))
                return false;
    }
    return (kind != BTF_KIND_PTR && kind != BTF_KIND_FUNC_PROTO) ||
           are_compatible(own, ours->type, kernel, theirs->type, budget);
}

static bool skip_elements(const struct btf *kernel, uint32_t count, struct btf_field *field)
{
    int64_t size = btf_size_of(kernel, field->type);

    if (size < 0 || (uint64_t)size * count > UINT32_MAX)
        return false;
    field->bit_offset += (uint64_t)size * count * 8;
    return true;
}

static bool take_step(const struct btf *kernel, const struct step *step, struct btf_field *field)
{
    if (step->member) {
        uint64_t base = field->bit_offset;
        if (!btf_find_field(kernel, field->type, step->member, field))
            return false;
        field->bit_offset += base;
        return true;
    }
    const struct btf_type *type = btf_resolve(kernel, field->type);
    if (btf_kind_of(type) != BTF_KIND_ARRAY)
        return false;
    const struct btf_array *array = btf_array_of(type);
    bool is_flexible = !array->nelems && field->is_last;
    field->type = array->type;
    field->is_last = false;
    return (is_flexible || step->subscript < array->nelems) &&
           skip_elements(kernel, step->subscript, field);
}

static bool match(const struct btf *own, const struct path *path, const struct btf *kernel,
                  uint32_t root, struct btf_field *field)
{
    *field = (struct btf_field){.type = root};
    if (!skip_elements(kernel, path->root_subscript, field))
        return false;
    for (size_t i = 0; i < path->step_count; i++)
        if (!take_step(kernel, &path->steps[i], field) ||
            !are_alike(own, path->steps[i].type, kernel, field->type))
            return false;
    return true;
}

static bool is_signed(const struct btf_type *type)
{
    if (btf_has_enumerators(type))
        return BTF_INFO_KFLAG(type->info);
    return btf_kind_of(type) == BTF_KIND_INT && BTF_INT_ENCODING(btf_int_of(type)) & BTF_INT_SIGNED;
}

/* The bytes to read: for a bitfield, the smallest aligned load of its type or wider that has it. */
static bool find_window(const struct btf *kernel, const struct btf_field *field, uint64_t *offset,
                        uint64_t *size)
{
    int64_t type_size = btf_size_of(kernel, field->type);

    *offset = field->bit_offset / 8;
    *size = type_size;
    if (!field->bit_size || type_size <= 0)
        return type_size >= 0 && !field->bit_size;
    for (; *size <= sizeof(uint64_t); *size *= 2) {
        *offset = field->bit_offset / 8 / *size * *size;
        if (field->bit_offset + field->bit_size <= (*offset + *size) * 8)
            return true;
    }
    return false;
}

static struct answer compute_field(const struct btf *own, const struct path *path, uint32_t kind,
                                   const struct btf *kernel, const struct btf_field *field)
{
    const struct btf_type *type = btf_resolve(kernel, field->type);
    uint64_t offset, size;

    if (kind == BPF_CORE_FIELD_EXISTS)
        return (struct answer){.value = 1};
    if (!find_window(kernel, field, &offset, &size))
        return (struct answer){.outcome = OUTCOME_UNREADABLE};
    uint64_t bits = field->bit_size ? field->bit_size : size * 8;
    switch (kind) {
    case BPF_CORE_FIELD_BYTE_SIZE:
        return (struct answer){.value = size};
    case BPF_CORE_FIELD_SIGNED:
        return (struct answer){.value = is_signed(type)};
    case BPF_CORE_FIELD_LSHIFT_U64:
        return (struct answer){.value = 64 - (field->bit_offset - offset * 8 + bits)};
    case BPF_CORE_FIELD_RSHIFT_U64:
        return (struct answer){.value = 64 - bits};
    default:
        break;
    }
    struct answer answer = {.value = offset};
    if (path->step_count && !path->is_bitfield) {
        uint32_t own_type = path->steps[path->step_count - 1].type;
        bool is_scalar = !btf_has_members(type) && btf_kind_of(type) != BTF_KIND_ARRAY;
        answer.scalar_size = is_scalar ? size : 0;
        answer.needs_sign = is_signed(type) && is_signed(btf_resolve(own, own_type));
        answer.became_bitfield = field->bit_size;
    }
    return answer;
}

static struct answer compute_enumerator(const struct path *path, uint32_t kind,
                                        const struct btf *kernel, const struct btf_type *type)
{
    for (unsigned i = 0; btf_has_enumerators(type) && i < btf_count_of(type); i++) {
        uint64_t value;
        if (btf_same_name(path->enumerator, btf_enumerator_at(kernel, type, i, &value)))
            return (struct answer){.value = asks_existence(kind) ? 1 : value};
    }
    return (struct answer){.outcome = OUTCOME_MISSING};
}

static struct answer compute(const struct btf *own, const struct path *path, uint32_t kind,
                             const struct btf *kernel, uint32_t root)
{
    struct btf_field field;

    if (asks_about_enumerator(kind))
        return compute_enumerator(path, kind, kernel, btf_resolve(kernel, root));
    if (asks_about_type(kind) &&
        !are_compatible(own, path->root_id, kernel, root, &(int){BTF_MAX_DEPTH}))
        return (struct answer){.outcome = OUTCOME_MISSING};
    if (kind == BPF_CORE_TYPE_EXISTS)
        return (struct answer){.value = 1};
    if (kind == BPF_CORE_TYPE_SIZE && btf_size_of(kernel, root) >= 0)
        return (struct answer){.value = btf_size_of(kernel, root)};
    if (asks_about_field(kind) && match(own, path, kernel, root, &field))
        return compute_field(own, path, kind, kernel, &field);
    return (struct answer){.outcome = OUTCOME_MISSING};
}

int relocation_answer(const struct btf *own, const struct btf *kernel,
                      const struct question *question, struct answer *answer, struct error *error)
{
    struct path path;
    uint32_t root = 0;
    uint64_t namesakes = 0, bit = UINT64_C(1) << 63;

    if (!parse(own, question, &path))
        return fail(error, ERROR_BAD_INPUT, "a relocation of kind %u is corrupt or not supported",
                    question->kind);
    *answer = (struct answer){.outcome = OUTCOME_MISSING};
    while ((root = btf_find(kernel, btf_kind_of(path.root), path.root_name, root))) {
        struct answer one = compute(own, &path, question->kind, kernel, root);
        bit = bit << 1 | bit >> 63;
        if (one.outcome == OUTCOME_MISSING)
            continue;
        namesakes |= bit;
        if (answer->outcome == OUTCOME_MISSING) {
            *answer = one;
        } else if (one.outcome != answer->outcome || one.value != answer->value ||
                   one.scalar_size != answer->scalar_size) {
            answer->outcome = OUTCOME_AMBIGUOUS;
            break;
        }
    }
    if (answer->outcome == OUTCOME_MISSING && asks_existence(question->kind))
        *answer = (struct answer){.value = 0};
    answer->namesakes = asks_about_field(question->kind) ? namesakes : 0;
    return 0;
}

void relocation_reconcile(const struct question *questions, struct answer *answers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t common = answers[i].namesakes;

        for (size_t j = 0; j < count; j++)
            if (questions[j].type == questions[i].type && answers[j].namesakes)
                common &= answers[j].namesakes;
        if (answers[i].namesakes && !common)
            answers[i].outcome = OUTCOME_AMBIGUOUS;
    }
}

/*
 * A load is never widened. The compiler counts on the upper bits being clear, and the low bytes of
 * a wider field are what C's conversion to the declared type would give.
 */
static enum outcome patch_access(struct bpf_insn *instruction, const struct answer *answer)
{
    static const uint8_t size_codes[] = {[1] = BPF_B, [2] = BPF_H, [4] = BPF_W};
    uint32_t size = answer->scalar_size;

    if (answer->value > INT16_MAX || answer->became_bitfield)
        return OUTCOME_UNREADABLE;
    if (size && size < access_bytes(instruction)) {
        if (answer->needs_sign || (size & (size - 1)))
            return OUTCOME_UNREADABLE;
        instruction->code = BPF_CLASS(instruction->code) | BPF_MEM | size_codes[size];
    }
    instruction->off = (int16_t)answer->value;
    return OUTCOME_KNOWN;
}

enum outcome relocation_patch(struct bpf_insn *instruction, size_t left,
                              const struct answer *answer)
{
    if (answer->outcome != OUTCOME_KNOWN)
        return answer->outcome;
    if (is_wide(instruction) && left >= 2) {
        set_wide_value(instruction, answer->value);
        return OUTCOME_KNOWN;
    }
    if (is_arithmetic(instruction) && BPF_SRC(instruction->code) == BPF_K &&
        (int64_t)answer->value == (int32_t)answer->value) {
        instruction->imm = (int32_t)answer->value;
        return OUTCOME_KNOWN;
    }
    if (is_memory_access(instruction))
        return patch_access(instruction, answer);
    return OUTCOME_UNREADABLE;
}

void relocation_describe(const struct btf *own, const struct question *question, char *text,
                         size_t size)
{
    struct path path;

    parse(own, question, &path);
    snprintf(text, size, "%.*s", (int)btf_name_length(path.root_name), path.root_name);
    for (size_t i = 0; i < path.step_count; i++) {
        size_t used = strlen(text);
        if (path.steps[i].member)
            snprintf(text + used, size - used, ".%s", path.steps[i].member);
        else
            snprintf(text + used, size - used, "[%u]", path.steps[i].subscript);
    }
    if (path.enumerator)
        snprintf(text, size, "%.*s", (int)btf_name_length(path.enumerator), path.enumerator);
}
