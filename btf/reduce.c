/*
 * A struct that an object declares keeps all its members, so that a field which is absent from the
 * result is absent from the kernel. Any other struct keeps only its size, and every pointer points
 * to void. That leaves no cycles, so each type is written after its parts and equal types are
 * written once, which also folds the hundreds of copies that early encoders made.
 */
#include "btf/reduce.h"

#include "base/memory.h"
#include "loader/object.h"

#include <stdlib.h>
#include <string.h>

struct btf_reduction {
    const struct btf *kernel;
    /* By the kernel's ids. */
    bool *is_wanted, *is_visited;
    uint32_t *new_ids;
    /* The result. */
    struct type_record {
        uint32_t *words;
        size_t count, capacity;
    } * records;
    size_t record_count, record_capacity;
    char *strings;
    size_t strings_size, strings_capacity;
};

static uint32_t innermost(const struct btf *btf, uint32_t id)
{
    for (int depth = 0; depth < BTF_MAX_DEPTH; depth++) {
        if (btf_kind_of(btf_resolve(btf, id)) != BTF_KIND_ARRAY)
            break;
        id = btf_array_of(btf_resolve(btf, id))->type;
    }
    return btf_resolve_id(btf, id);
}

/* Members are followed as well, since the kernel may have another name for a member's type. */
static void want(struct btf_reduction *reduction, const struct btf *local, uint32_t local_id,
                 uint32_t id, int depth)
{
    const struct btf_type *ours = btf_type_at(local, innermost(local, local_id));
    struct btf_field field;

    id = innermost(reduction->kernel, id);
    if (!btf_has_members(ours) && !btf_has_enumerators(ours))
        return;
    reduction->is_wanted[id] = true;
    for (unsigned i = 0; btf_has_members(ours) && depth && i < btf_count_of(ours); i++) {
        const struct btf_member *member = &btf_members_of(ours)[i];
        const char *name = btf_string(local, member->name_off);
        if (!name[0])
            want(reduction, local, member->type, id, depth - 1);
        else if (btf_find_field(reduction->kernel, id, name, &field))
            want(reduction, local, member->type, field.type, depth - 1);
    }
}

static void want_candidates(struct btf_reduction *reduction, const struct btf *local,
                            uint32_t local_id)
{
    const struct btf_type *ours = btf_type_at(local, local_id);
    const char *name = btf_string(local, ours->name_off);

    for (uint32_t id = 0;
         name[0] && (id = btf_find(reduction->kernel, btf_kind_of(ours), name, id));) {
        reduction->is_wanted[id] = true;
        want(reduction, local, local_id, id, BTF_MAX_DEPTH);
    }
}

static void want_all_of(struct btf_reduction *reduction, const struct object *object)
{
    for (uint32_t id = 1; object->types && id < btf_id_limit(object->types); id++) {
        bool is_needed = btf_has_members(btf_type_at(object->types, id));
        for (size_t i = 0; i < object->relo_count; i++)
            is_needed |= object->relos[i].type == id;
        if (is_needed)
            want_candidates(reduction, object->types, id);
    }
}

static uint32_t add_string(struct btf_reduction *reduction, const char *text)
{
    size_t size = strlen(text) + 1, at = reduction->strings_size;
    const char *found = at ? memmem(reduction->strings, at, text, size) : NULL;

    if (found)
        return found - reduction->strings;
    reduction->strings = reserve(reduction->strings, &reduction->strings_capacity, at + size, 1);
    memcpy(reduction->strings + at, text, size);
    reduction->strings_size += size;
    return at;
}

static void put(struct type_record *record, uint32_t word)
{
    *APPEND(record->words, record->count, record->capacity) = word;
}

/* Drops the number from RHEL 8.1's __UNIQUE_ID_ members, or equal structs would not be merged. */
static void put_name(struct btf_reduction *reduction, struct type_record *record,
                     uint32_t kernels_offset)
{
    static const char numbered[] = "__UNIQUE_ID_";
    const char *name = btf_string(reduction->kernel, kernels_offset);

    put(record, add_string(reduction, strncmp(name, numbered, strlen(numbered)) ? name : numbered));
}

static uint32_t add_record(struct btf_reduction *reduction, struct type_record *record)
{
    for (size_t i = 0; i < reduction->record_count; i++) {
        const struct type_record *other = &reduction->records[i];
        if (other->count == record->count &&
            memcmp(other->words, record->words, record->count * sizeof(uint32_t)) == 0) {
            free(record->words);
            return i + 1;
        }
    }
    *APPEND(reduction->records, reduction->record_count, reduction->record_capacity) = *record;
    return reduction->record_count;
}

static uint32_t copy_type(struct btf_reduction *reduction, uint32_t id, int depth);

static uint32_t copy_resolved(struct btf_reduction *reduction, uint32_t id, int depth)
{
    return depth ? copy_type(reduction, btf_resolve_id(reduction->kernel, id), depth - 1) : 0;
}

static void put_members(struct btf_reduction *reduction, struct type_record *record,
                        const struct btf_type *type, int depth)
{
    for (unsigned i = 0; i < btf_count_of(type); i++) {
        struct btf_field field = btf_field_at(reduction->kernel, type, i);
        put_name(reduction, record, btf_members_of(type)[i].name_off);
        put(record, copy_resolved(reduction, field.type, depth));
        put(record, field.bit_size << 24 | field.bit_offset);
    }
}

static void put_enumerators(struct btf_reduction *reduction, struct type_record *record,
                            const struct btf_type *type)
{
    for (unsigned i = 0; i < btf_count_of(type); i++) {
        uint64_t value;
        put(record, add_string(reduction, btf_enumerator_at(reduction->kernel, type, i, &value)));
        put(record, value);
        if (btf_kind_of(type) == BTF_KIND_ENUM64)
            put(record, value >> 32);
    }
}

static uint32_t copy_type(struct btf_reduction *reduction, uint32_t id, int depth)
{
    const uint32_t kind_flag = 1U << 31, count_mask = 0xffff;
    const struct btf_type *type = btf_type_at(reduction->kernel, id);
    unsigned kind = btf_kind_of(type);
    bool is_list = btf_has_members(type) || btf_has_enumerators(type);
    /* An anonymous struct's members belong to the struct around it. */
    bool is_whole = reduction->is_wanted[id] || (btf_has_members(type) && !type->name_off);
    struct type_record record = {0};

    if (reduction->is_visited[id] ||
        (kind != BTF_KIND_TYPEDEF && btf_size_of(reduction->kernel, id) < 0))
        return reduction->new_ids[id];
    reduction->is_visited[id] = true;
    put_name(reduction, &record, is_list && !is_whole ? 0 : type->name_off);
    put(&record,
        (type->info & ~(is_whole ? 0 : count_mask)) | (btf_has_members(type) ? kind_flag : 0));
    if (kind == BTF_KIND_TYPEDEF)
        put(&record, copy_resolved(reduction, id, depth));
    else
        put(&record, kind == BTF_KIND_PTR ? 0 : type->size);
    if (kind == BTF_KIND_INT) {
        put(&record, BTF_INT_ENCODING(btf_int_of(type)) << 24 | type->size * 8);
    } else if (kind == BTF_KIND_ARRAY) {
        put(&record, copy_resolved(reduction, btf_array_of(type)->type, depth));
        put(&record, copy_resolved(reduction, btf_array_of(type)->index_type, depth));
        put(&record, btf_array_of(type)->nelems);
    } else if (is_whole && btf_has_members(type)) {
        put_members(reduction, &record, type, depth);
    } else if (is_whole && btf_has_enumerators(type)) {
        put_enumerators(reduction, &record, type);
    }
    return reduction->new_ids[id] = add_record(reduction, &record);
}

static void *serialize(const struct btf_reduction *reduction, size_t *size)
{
    struct btf_header header = {.magic = BTF_MAGIC, .version = BTF_VERSION};

    header.hdr_len = sizeof(header);
    for (size_t i = 0; i < reduction->record_count; i++)
        header.type_len += reduction->records[i].count * sizeof(uint32_t);
    header.str_off = header.type_len;
    header.str_len = reduction->strings_size;
    *size = sizeof(header) + header.type_len + header.str_len;
    char *bytes = allocate(*size, 1), *end = mempcpy(bytes, &header, sizeof(header));
    for (size_t i = 0; i < reduction->record_count; i++)
        end = mempcpy(end, reduction->records[i].words,
                      reduction->records[i].count * sizeof(uint32_t));
    memcpy(end, reduction->strings, reduction->strings_size);
    return bytes;
}

static bool are_equal(const struct core_result *a, const struct core_result *b)
{
    return a->status == b->status && a->value == b->value && a->scalar_size == b->scalar_size &&
           a->needs_sign == b->needs_sign && a->became_bitfield == b->became_bitfield;
}

static int check_results(const struct object *object, const struct btf *kernel,
                         const struct btf *reduced, struct error *error)
{
    for (size_t i = 0; i < object->relo_count; i++) {
        const struct core_relo *relo = &object->relos[i];
        struct core_result before, after;
        char field[256];
        if (core_relo_resolve(object->types, kernel, relo, &before, error) ||
            core_relo_resolve(object->types, reduced, relo, &after, error))
            return -1;
        if (are_equal(&before, &after))
            continue;
        core_relo_describe(object->types, relo, field, sizeof(field));
        return fail(error, ERROR_BAD_INPUT, "%s would change in reduced BTF; use it whole", field);
    }
    return 0;
}

static void reduction_free(struct btf_reduction *reduction)
{
    for (size_t i = 0; i < reduction->record_count; i++)
        free(reduction->records[i].words);
    free(reduction->records);
    free(reduction->strings);
    free(reduction->is_wanted);
    free(reduction->is_visited);
    free(reduction->new_ids);
}

void *btf_reduce(const struct btf *kernel, struct object *const *objects, size_t object_count,
                 size_t *size, struct error *error)
{
    uint32_t id_limit = btf_id_limit(kernel);
    struct btf_reduction reduction = {
        .kernel = kernel,
        .is_wanted = allocate(id_limit, sizeof(bool)),
        .is_visited = allocate(id_limit, sizeof(bool)),
        .new_ids = allocate(id_limit, sizeof(uint32_t)),
    };

    add_string(&reduction, "");
    for (size_t i = 0; i < object_count; i++)
        want_all_of(&reduction, objects[i]);
    for (uint32_t id = 1; id < id_limit; id++)
        if (reduction.is_wanted[id])
            copy_type(&reduction, id, BTF_MAX_DEPTH);
    void *bytes = serialize(&reduction, size);
    reduction_free(&reduction);

    struct btf *reduced = btf_parse(bytes, *size, error);
    bool failed = !reduced;
    for (size_t i = 0; !failed && i < object_count; i++)
        failed = check_results(objects[i], kernel, reduced, error);
    btf_close(reduced);
    if (!failed)
        return bytes;
    free(bytes);
    return NULL;
}
