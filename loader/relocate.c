#include "loader/relocate.h"

#include "loader/instruction.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One member or array element in an access such as task->se.cfs_rq. */
struct core_accessor {
    const char *member; /* NULL for a subscript */
    uint32_t subscript;
    uint32_t type; /* the local type of the member or element */
};

/* A parsed relocation: a local type, and the way from it to a field or an enumerator. */
struct core_spec {
    uint32_t root_id;
    const struct btf_type *root;
    const char *root_name;
    uint32_t root_subscript;
    struct core_accessor accessors[BTF_MAX_DEPTH];
    size_t accessor_count;
    bool is_bitfield;
    const char *enumerator;
};

static bool is_field_based(uint32_t kind)
{
    return kind <= BPF_CORE_FIELD_RSHIFT_U64;
}

static bool is_enumval_based(uint32_t kind)
{
    return kind == BPF_CORE_ENUMVAL_EXISTS || kind == BPF_CORE_ENUMVAL_VALUE;
}

static bool is_type_based(uint32_t kind)
{
    return kind == BPF_CORE_TYPE_EXISTS || kind == BPF_CORE_TYPE_SIZE;
}

static bool is_existence_test(uint32_t kind)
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

static bool parse_accessors(const struct btf *local, uint32_t id, const char *access,
                            struct core_spec *spec)
{
    bool ends_in_name = false;

    while (*access) {
        const struct btf_type *type = btf_resolve(local, id);
        struct core_accessor accessor = {0};
        uint32_t index;
        if (!take_index(&access, &index) || spec->accessor_count == BTF_MAX_DEPTH)
            return false;
        if (btf_has_members(type) && index < btf_count_of(type)) {
            accessor.member = btf_string(local, btf_members_of(type)[index].name_off);
            id = btf_members_of(type)[index].type;
            spec->is_bitfield = btf_field_at(local, type, index).bit_size;
        } else if (btf_kind_of(type) == BTF_KIND_ARRAY) {
            accessor.subscript = index;
            id = btf_array_of(type)->type;
        } else {
            return false;
        }
        accessor.type = id;
        ends_in_name = !accessor.member || accessor.member[0];
        if (ends_in_name)
            spec->accessors[spec->accessor_count++] = accessor;
    }
    return ends_in_name || !spec->accessor_count;
}

static bool parse(const struct btf *local, const struct core_relo *relo, struct core_spec *spec)
{
    const char *access = btf_string(local, relo->access);
    const struct btf_type *resolved = btf_resolve(local, relo->type);
    uint64_t value;

    *spec = (struct core_spec){.root_id = relo->type, .root = btf_type_at(local, relo->type)};
    spec->root_name = btf_string(local, spec->root->name_off);
    if (!spec->root_name[0] || !take_index(&access, &spec->root_subscript))
        return false;
    if (is_field_based(relo->kind))
        return parse_accessors(local, relo->type, access, spec);
    if (!is_enumval_based(relo->kind))
        return is_type_based(relo->kind);
    if (!btf_has_enumerators(resolved) || spec->root_subscript >= btf_count_of(resolved))
        return false;
    spec->enumerator = btf_enumerator_at(local, resolved, spec->root_subscript, &value);
    return true;
}

/* Integers may differ in width and sign, and a struct may have become a union. */
static bool fields_are_compatible(const struct btf *local, uint32_t local_id,
                                  const struct btf *kernel, uint32_t id)
{
    for (int depth = 0; depth < BTF_MAX_DEPTH; depth++) {
        const struct btf_type *ours = btf_resolve(local, local_id),
                              *theirs = btf_resolve(kernel, id);
        if (btf_has_members(ours))
            return btf_has_members(theirs);
        if (btf_has_enumerators(ours))
            return btf_has_enumerators(theirs);
        if (btf_kind_of(ours) != btf_kind_of(theirs))
            return false;
        if (btf_kind_of(ours) != BTF_KIND_ARRAY)
            return btf_kind_of(ours) != BTF_KIND_UNKN;
        local_id = btf_array_of(ours)->type;
        id = btf_array_of(theirs)->type;
    }
    return false;
}

/* For type-based relocations. Pointers and prototypes are compared recursively. */
static bool types_are_compatible(const struct btf *local, uint32_t local_id,
                                 const struct btf *kernel, uint32_t id, int *budget)
{
    const struct btf_type *ours = btf_resolve(local, local_id), *theirs = btf_resolve(kernel, id);
    unsigned kind = btf_kind_of(ours);

    if (btf_has_enumerators(ours))
        return btf_has_enumerators(theirs);
    if (kind != btf_kind_of(theirs) || --*budget < 0)
        return false;
    if (kind == BTF_KIND_ARRAY)
        return types_are_compatible(local, btf_array_of(ours)->type, kernel,
                                    btf_array_of(theirs)->type, budget);
    if (kind == BTF_KIND_FUNC_PROTO) {
        const struct btf_param *mine = (const void *)(ours + 1),
                               *other = (const void *)(theirs + 1);
        if (btf_count_of(ours) != btf_count_of(theirs))
            return false;
        for (unsigned i = 0; i < btf_count_of(ours); i++)
            if (!types_are_compatible(local, mine[i].type, kernel, other[i].type, budget))
                return false;
    }
    return (kind != BTF_KIND_PTR && kind != BTF_KIND_FUNC_PROTO) ||
           types_are_compatible(local, ours->type, kernel, theirs->type, budget);
}

static bool skip_elements(const struct btf *kernel, uint32_t count, struct btf_field *field)
{
    int64_t size = btf_size_of(kernel, field->type);

    if (size < 0 || (uint64_t)size * count > UINT32_MAX)
        return false;
    field->bit_offset += (uint64_t)size * count * 8;
    return true;
}

static bool match_accessor(const struct btf *kernel, const struct core_accessor *accessor,
                           struct btf_field *field)
{
    if (accessor->member) {
        uint64_t base = field->bit_offset;
        if (!btf_find_field(kernel, field->type, accessor->member, field))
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
    return (is_flexible || accessor->subscript < array->nelems) &&
           skip_elements(kernel, accessor->subscript, field);
}

static bool match(const struct btf *local, const struct core_spec *spec, const struct btf *kernel,
                  uint32_t candidate, struct btf_field *field)
{
    *field = (struct btf_field){.type = candidate};
    if (!skip_elements(kernel, spec->root_subscript, field))
        return false;
    for (size_t i = 0; i < spec->accessor_count; i++)
        if (!match_accessor(kernel, &spec->accessors[i], field) ||
            !fields_are_compatible(local, spec->accessors[i].type, kernel, field->type))
            return false;
    return true;
}

static bool is_signed(const struct btf_type *type)
{
    if (btf_has_enumerators(type))
        return BTF_INFO_KFLAG(type->info);
    return btf_kind_of(type) == BTF_KIND_INT && BTF_INT_ENCODING(btf_int_of(type)) & BTF_INT_SIGNED;
}

/* The bytes to read. For a bitfield: the smallest aligned load, from its type's size up. */
static bool find_load(const struct btf *kernel, const struct btf_field *field, uint64_t *offset,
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

static struct core_result compute_field(const struct btf *local, const struct core_spec *spec,
                                        uint32_t kind, const struct btf *kernel,
                                        const struct btf_field *field)
{
    const struct btf_type *type = btf_resolve(kernel, field->type);
    uint64_t offset, size;

    if (kind == BPF_CORE_FIELD_EXISTS)
        return (struct core_result){.value = 1};
    if (!find_load(kernel, field, &offset, &size))
        return (struct core_result){.status = RELO_UNREADABLE};
    uint64_t bits = field->bit_size ? field->bit_size : size * 8;
    switch (kind) {
    case BPF_CORE_FIELD_BYTE_SIZE:
        return (struct core_result){.value = size};
    case BPF_CORE_FIELD_SIGNED:
        return (struct core_result){.value = is_signed(type)};
    case BPF_CORE_FIELD_LSHIFT_U64:
        return (struct core_result){.value = 64 - (field->bit_offset - offset * 8 + bits)};
    case BPF_CORE_FIELD_RSHIFT_U64:
        return (struct core_result){.value = 64 - bits};
    default:
        break;
    }
    struct core_result result = {.value = offset};
    if (spec->accessor_count && !spec->is_bitfield) {
        uint32_t local_type = spec->accessors[spec->accessor_count - 1].type;
        bool is_scalar = !btf_has_members(type) && btf_kind_of(type) != BTF_KIND_ARRAY;
        result.scalar_size = is_scalar ? size : 0;
        result.needs_sign = is_signed(type) && is_signed(btf_resolve(local, local_type));
        result.became_bitfield = field->bit_size;
    }
    return result;
}

static struct core_result compute_enumerator(const struct core_spec *spec, uint32_t kind,
                                             const struct btf *kernel, const struct btf_type *type)
{
    for (unsigned i = 0; btf_has_enumerators(type) && i < btf_count_of(type); i++) {
        uint64_t value;
        if (btf_same_name(spec->enumerator, btf_enumerator_at(kernel, type, i, &value)))
            return (struct core_result){.value = is_existence_test(kind) ? 1 : value};
    }
    return (struct core_result){.status = RELO_MISSING};
}

static struct core_result compute(const struct btf *local, const struct core_spec *spec,
                                  uint32_t kind, const struct btf *kernel, uint32_t candidate)
{
    struct btf_field field;

    if (is_enumval_based(kind))
        return compute_enumerator(spec, kind, kernel, btf_resolve(kernel, candidate));
    if (is_type_based(kind) &&
        !types_are_compatible(local, spec->root_id, kernel, candidate, &(int){BTF_MAX_DEPTH}))
        return (struct core_result){.status = RELO_MISSING};
    if (kind == BPF_CORE_TYPE_EXISTS)
        return (struct core_result){.value = 1};
    if (kind == BPF_CORE_TYPE_SIZE && btf_size_of(kernel, candidate) >= 0)
        return (struct core_result){.value = btf_size_of(kernel, candidate)};
    if (is_field_based(kind) && match(local, spec, kernel, candidate, &field))
        return compute_field(local, spec, kind, kernel, &field);
    return (struct core_result){.status = RELO_MISSING};
}

/*
 * CO-RE (compile once, run everywhere). A program is compiled against its own small declarations of
 * kernel types, the local types. For each use of one, clang records a relocation. A candidate is a
 * kernel type with the local type's kind and name, any ___suffix apart; a kernel can have several.
 * A relocation goes through four stages:
 *
 * 1. Parse. Turn the access string, whose indices mean something only in the local types, into a
 *    spec of member names and array subscripts. Anonymous members are left out, since kernels add
 *    and remove them.
 * 2. Match. Follow the spec through each candidate. Skip a candidate that lacks a member, or whose
 *    member has an incompatible type.
 * 3. Compute. Work out the offset, size or other value in each candidate that matched. They must
 *    all agree. core_relo_check_candidates() then compares the relocations with each other.
 * 4. Patch. core_relo_patch() writes the value into each instruction that uses it, and narrows a
 *    load if the kernel's field is narrower than ours.
 *
 * A relocation that cannot be resolved is no error yet. Its instruction is poisoned, and
 * program_link() fails only if that instruction is left after dead code has been removed.
 */
int core_relo_resolve(const struct btf *local, const struct btf *kernel,
                      const struct core_relo *relo, struct core_result *result, struct error *error)
{
    struct core_spec spec;
    uint32_t candidate = 0;
    uint64_t candidates = 0, bit = UINT64_C(1) << 63;

    if (!parse(local, relo, &spec))
        return fail(error, ERROR_BAD_INPUT, "a relocation of kind %u is corrupt or not supported",
                    relo->kind);
    *result = (struct core_result){.status = RELO_MISSING};
    while ((candidate = btf_find(kernel, btf_kind_of(spec.root), spec.root_name, candidate))) {
        struct core_result one = compute(local, &spec, relo->kind, kernel, candidate);
        bit = bit << 1 | bit >> 63;
        if (one.status == RELO_MISSING)
            continue;
        candidates |= bit;
        if (result->status == RELO_MISSING) {
            *result = one;
        } else if (one.status != result->status || one.value != result->value ||
                   one.scalar_size != result->scalar_size) {
            result->status = RELO_AMBIGUOUS;
            break;
        }
    }
    if (result->status == RELO_MISSING && is_existence_test(relo->kind))
        *result = (struct core_result){.value = 0};
    result->candidates = is_field_based(relo->kind) ? candidates : 0;
    return 0;
}

void core_relo_check_candidates(const struct core_relo *relos, struct core_result *results,
                                size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t common = results[i].candidates;

        for (size_t j = 0; j < count; j++)
            if (relos[j].type == relos[i].type && results[j].candidates)
                common &= results[j].candidates;
        if (results[i].candidates && !common)
            results[i].status = RELO_AMBIGUOUS;
    }
}

/*
 * A load is never widened. The compiler counts on the upper bits being clear, and the low bytes of
 * a wider field are what C's conversion to the declared type would give.
 */
static enum relo_status patch_access(struct bpf_insn *instruction, const struct core_result *result)
{
    static const uint8_t size_codes[] = {[1] = BPF_B, [2] = BPF_H, [4] = BPF_W};
    uint32_t size = result->scalar_size;

    if (result->value > INT16_MAX || result->became_bitfield)
        return RELO_UNREADABLE;
    if (size && size < access_bytes(instruction)) {
        if (result->needs_sign || (size & (size - 1)))
            return RELO_UNREADABLE;
        instruction->code = BPF_CLASS(instruction->code) | BPF_MEM | size_codes[size];
    }
    instruction->off = (int16_t)result->value;
    return RELO_RESOLVED;
}

enum relo_status core_relo_patch(struct bpf_insn *instruction, size_t left,
                                 const struct core_result *result)
{
    if (result->status != RELO_RESOLVED)
        return result->status;
    if (is_ld_imm64(instruction) && left >= 2) {
        set_imm64_value(instruction, result->value);
        return RELO_RESOLVED;
    }
    if (is_arithmetic(instruction) && BPF_SRC(instruction->code) == BPF_K &&
        (int64_t)result->value == (int32_t)result->value) {
        instruction->imm = (int32_t)result->value;
        return RELO_RESOLVED;
    }
    if (is_memory_access(instruction))
        return patch_access(instruction, result);
    return RELO_UNREADABLE;
}

void core_relo_describe(const struct btf *local, const struct core_relo *relo, char *text,
                        size_t size)
{
    struct core_spec spec;

    parse(local, relo, &spec);
    snprintf(text, size, "%.*s", (int)btf_name_length(spec.root_name), spec.root_name);
    for (size_t i = 0; i < spec.accessor_count; i++) {
        size_t used = strlen(text);
        if (spec.accessors[i].member)
            snprintf(text + used, size - used, ".%s", spec.accessors[i].member);
        else
            snprintf(text + used, size - used, "[%u]", spec.accessors[i].subscript);
    }
    if (spec.enumerator)
        snprintf(text, size, "%.*s", (int)btf_name_length(spec.enumerator), spec.enumerator);
}
