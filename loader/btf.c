#include "loader/btf.h"

#include "base/memory.h"
#include "loader/elf.h"
#include "os/file_bytes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_TYPES = 1 << 23,
    /* Bounds a search through anonymous members that contain one another. */
    MAX_MEMBERS_SEARCHED = 1 << 17,
    SWAPPED_MAGIC = 0x9feb,
};

struct btf {
    struct file_bytes file;
    void *aligned_copy;
    bool is_kernels_own;
    const uint8_t *types;
    const char *strings;
    uint32_t types_size, strings_size;
    uint32_t id_limit;
    uint32_t *offsets; /* by id, into `types` */
    /* A hash table of names, chained by rising id. */
    uint32_t *buckets, *next;
    uint32_t bucket_mask;
};

/* Since Linux 7.1 the header can point to a table that gives the size of every kind. */
struct kind_layout {
    uint8_t fixed_size, element_size;
    uint16_t flags;
};

struct layouts {
    const struct kind_layout *extra;
    size_t extra_count;
};

static const struct kind_layout known_layouts[] = {
    [BTF_KIND_INT] = {.fixed_size = sizeof(uint32_t)},
    [BTF_KIND_ARRAY] = {.fixed_size = sizeof(struct btf_array)},
    [BTF_KIND_STRUCT] = {.element_size = sizeof(struct btf_member)},
    [BTF_KIND_UNION] = {.element_size = sizeof(struct btf_member)},
    [BTF_KIND_ENUM] = {.element_size = sizeof(struct btf_enum)},
    [BTF_KIND_FUNC_PROTO] = {.element_size = sizeof(struct btf_param)},
    [BTF_KIND_VAR] = {.fixed_size = sizeof(struct btf_var)},
    [BTF_KIND_DATASEC] = {.element_size = sizeof(struct btf_var_secinfo)},
    [BTF_KIND_DECL_TAG] = {.fixed_size = sizeof(struct btf_decl_tag)},
    [BTF_KIND_ENUM64] = {.element_size = sizeof(struct btf_enum64)},
};

static const struct kind_layout *layout_of(const struct layouts *layouts, unsigned kind)
{
    if (kind && kind < COUNT_OF(known_layouts))
        return &known_layouts[kind];
    return kind && kind < layouts->extra_count ? &layouts->extra[kind] : NULL;
}

static int read_header(struct btf *btf, const uint8_t *bytes, size_t size, struct layouts *layouts,
                       struct error *error)
{
    /* struct btf_header, spelled out because an older <linux/btf.h> lacks the last two fields. */
    struct {
        uint16_t magic;
        uint8_t version, flags;
        uint32_t size, types_at, types_size, strings_at, strings_size;
        uint32_t layouts_at, layouts_size;
    } header = {0};
    const size_t oldest_size = sizeof(header) - 2 * sizeof(uint32_t);

    memcpy(&header, bytes, size < sizeof(header) ? size : sizeof(header));
    if (header.magic == SWAPPED_MAGIC)
        return fail(error, ERROR_BAD_INPUT, "the BTF is for a big-endian machine");
    if (header.magic != BTF_MAGIC)
        return fail(error, ERROR_BAD_INPUT, "neither BTF nor an ELF file");
    if (size < oldest_size || header.size > size)
        return fail(error, ERROR_BAD_INPUT, "the BTF header is truncated");
    if (header.version != BTF_VERSION)
        return fail(error, ERROR_BAD_INPUT, "unknown BTF version %u", header.version);
    const uint8_t *body = bytes + header.size;
    size -= header.size;
    if ((uint64_t)header.types_at + header.types_size > size ||
        (uint64_t)header.strings_at + header.strings_size > size)
        return fail(error, ERROR_BAD_INPUT, "the BTF is truncated");
    btf->types = body + header.types_at;
    btf->types_size = header.types_size;
    btf->strings = (const char *)body + header.strings_at;
    btf->strings_size = header.strings_size;
    if (header.size < oldest_size || (uintptr_t)btf->types % 4 || !btf->strings_size ||
        btf->strings[0] || btf->strings[btf->strings_size - 1])
        return fail(error, ERROR_BAD_INPUT, "the BTF is corrupt");
    if (header.size >= sizeof(header) &&
        (uint64_t)header.layouts_at + header.layouts_size <= size &&
        (uintptr_t)(body + header.layouts_at) % 4 == 0) {
        layouts->extra = (const struct kind_layout *)(body + header.layouts_at);
        layouts->extra_count = header.layouts_size / sizeof(struct kind_layout);
    }
    return 0;
}

static int index_types(struct btf *btf, const struct layouts *layouts, struct error *error)
{
    size_t most = btf->types_size / sizeof(struct btf_type);

    /* Sized for the worst case: pages that are never written cost nothing. */
    btf->offsets = reallocate(NULL, (most < MAX_TYPES ? most : MAX_TYPES) + 1, sizeof(uint32_t));
    btf->id_limit = 1;
    for (uint32_t at = 0; at < btf->types_size;) {
        const struct btf_type *type = (const struct btf_type *)(btf->types + at);
        size_t left = btf->types_size - at;
        if (left < sizeof(*type))
            return fail(error, ERROR_BAD_INPUT, "BTF type %u is truncated", btf->id_limit);
        const struct kind_layout *layout = layout_of(layouts, btf_kind_of(type));
        if (!layout)
            return fail(error, ERROR_BAD_INPUT, "BTF type %u is of unknown kind %u", btf->id_limit,
                        btf_kind_of(type));
        size_t size =
            sizeof(*type) + layout->fixed_size + layout->element_size * btf_count_of(type);
        if (size > left || size % 4)
            return fail(error, ERROR_BAD_INPUT, "BTF type %u is truncated", btf->id_limit);
        if (btf->id_limit > MAX_TYPES)
            return fail(error, ERROR_BAD_INPUT, "the BTF has more than %d types", MAX_TYPES);
        btf->offsets[btf->id_limit++] = at;
        at += size;
    }
    return 0;
}

size_t btf_name_length(const char *name)
{
    size_t length = strlen(name);

    for (size_t end = length; end >= 5; end--) {
        const char *mark = name + end - 4;
        if (mark[0] == '_' && mark[1] == '_' && mark[2] == '_' && mark[-1] != '_' && mark[3] != '_')
            return end - 4;
    }
    return length;
}

bool btf_same_name(const char *a, const char *b)
{
    if (a[0] != b[0])
        return false;
    size_t length = btf_name_length(a);
    return strncmp(a, b, length) == 0 && btf_name_length(b) == length;
}

/* Stops at the first three underscores, so that all flavors of a type share a bucket. */
static uint32_t bucket_of(const struct btf *btf, const char *name)
{
    uint32_t hash = 0;

    for (size_t i = 0; i < 64 && name[i]; i++) {
        if (name[i] == '_' && name[i + 1] == '_' && name[i + 2] == '_')
            break;
        hash = hash * 31 + (uint8_t)name[i];
    }
    return hash & btf->bucket_mask;
}

/* Functions are many and seldom looked up, so a linear search costs less than hashing them. */
static bool is_hashed(unsigned kind)
{
    return kind == BTF_KIND_STRUCT || kind == BTF_KIND_UNION || kind == BTF_KIND_ENUM ||
           kind == BTF_KIND_ENUM64;
}

static void index_names(struct btf *btf)
{
    while (btf->bucket_mask < btf->id_limit / 8)
        btf->bucket_mask = btf->bucket_mask * 2 + 1;
    btf->buckets = allocate(btf->bucket_mask + 1, sizeof(uint32_t));
    btf->next = allocate(btf->id_limit, sizeof(uint32_t));
    for (uint32_t id = btf->id_limit - 1; id; id--) {
        const struct btf_type *type = btf_type_at(btf, id);
        if (!type->name_off || !is_hashed(btf_kind_of(type)))
            continue;
        uint32_t *first = &btf->buckets[bucket_of(btf, btf_string(btf, type->name_off))];
        btf->next[id] = *first;
        *first = id;
    }
}

static int parse(struct btf *btf, const void *bytes, size_t size, struct error *error)
{
    struct layouts layouts = {0};

    if (elf_has_magic(bytes, size)) {
        struct elf elf;
        struct elf_section section;
        if (elf_open(&elf, bytes, size, error))
            return -1;
        if (!elf_section_named(&elf, ".BTF", &section))
            return fail(error, ERROR_BAD_INPUT, "the ELF file has no .BTF section");
        bytes = section.data;
        size = section.size;
    }
    if (!size)
        return fail(error, ERROR_BAD_INPUT, "the BTF is empty");
    if ((uintptr_t)bytes % 4)
        bytes = btf->aligned_copy = memcpy(allocate(size, 1), bytes, size);
    if (read_header(btf, bytes, size, &layouts, error) || index_types(btf, &layouts, error))
        return -1;
    index_names(btf);
    return 0;
}

struct btf *btf_parse(const void *bytes, size_t size, struct error *error)
{
    struct btf *btf = allocate(1, sizeof(*btf));

    if (parse(btf, bytes, size, error) == 0)
        return btf;
    btf_close(btf);
    return NULL;
}

static struct btf *parse_file(struct file_bytes *file, const char *path, struct error *error)
{
    struct btf *btf = btf_parse(file->bytes, file->size, error);

    if (btf) {
        btf->file = *file;
        return btf;
    }
    file_bytes_close(file);
    fail(error, error->kind, "%s: %s", path, error->text);
    return NULL;
}

struct btf *btf_open_file(const char *path, struct error *error)
{
    struct file_bytes file;
    int status = file_bytes_open(&file, path);

    if (status == 0)
        return parse_file(&file, path, error);
    if (status == -EFBIG) {
        fail(error, ERROR_BAD_INPUT, "%s holds over %d MiB, so it is no kernel's BTF", path,
             FILE_MAX_COPIED_MIB);
        return NULL;
    }
    fail(error, status == -ENOENT ? ERROR_UNSUPPORTED : ERROR_BAD_INPUT, "cannot read %s: %s", path,
         strerror(-status));
    return NULL;
}

struct btf *btf_open_kernel(struct error *error)
{
    struct btf *btf = btf_open_file(BTF_KERNEL_PATH, error);

    if (btf)
        btf->is_kernels_own = true;
    return btf;
}

void btf_close(struct btf *btf)
{
    if (!btf)
        return;
    file_bytes_close(&btf->file);
    free(btf->aligned_copy);
    free(btf->offsets);
    free(btf->buckets);
    free(btf->next);
    free(btf);
}

bool btf_is_kernels_own(const struct btf *btf)
{
    return btf->is_kernels_own;
}

uint32_t btf_id_limit(const struct btf *btf)
{
    return btf->id_limit;
}

const struct btf_type *btf_type_at(const struct btf *btf, uint32_t id)
{
    static const struct btf_type void_type;

    if (!id || id >= btf->id_limit)
        return &void_type;
    return (const struct btf_type *)(btf->types + btf->offsets[id]);
}

const char *btf_string(const struct btf *btf, uint32_t offset)
{
    return offset < btf->strings_size ? btf->strings + offset : "";
}

uint32_t btf_resolve_id(const struct btf *btf, uint32_t id)
{
    for (int depth = 0; depth < BTF_MAX_DEPTH; depth++) {
        const struct btf_type *type = btf_type_at(btf, id);
        switch (btf_kind_of(type)) {
        case BTF_KIND_TYPEDEF:
        case BTF_KIND_VOLATILE:
        case BTF_KIND_CONST:
        case BTF_KIND_RESTRICT:
        case BTF_KIND_TYPE_TAG:
            id = type->type;
            break;
        case BTF_KIND_UNKN:
            return 0;
        default:
            return id;
        }
    }
    return 0;
}

const struct btf_type *btf_resolve(const struct btf *btf, uint32_t id)
{
    return btf_type_at(btf, btf_resolve_id(btf, id));
}

int64_t btf_size_of(const struct btf *btf, uint32_t id)
{
    uint64_t count = 1;

    for (int depth = 0; depth < BTF_MAX_DEPTH && count <= UINT32_MAX; depth++) {
        const struct btf_type *type = btf_resolve(btf, id);
        unsigned kind = btf_kind_of(type);
        if (kind == BTF_KIND_ARRAY) {
            count *= btf_array_of(type)->nelems;
            id = btf_array_of(type)->type;
            continue;
        }
        if (kind != BTF_KIND_PTR && kind != BTF_KIND_INT && kind != BTF_KIND_FLOAT &&
            !btf_has_members(type) && !btf_has_enumerators(type))
            return -1;
        uint64_t size = count * (kind == BTF_KIND_PTR ? sizeof(uint64_t) : type->size);
        return size <= UINT32_MAX ? (int64_t)size : -1;
    }
    return -1;
}

static bool is_called(const struct btf *btf, uint32_t id, unsigned kind, const char *name)
{
    const struct btf_type *type = btf_type_at(btf, id);
    bool wants_enum = kind == BTF_KIND_ENUM || kind == BTF_KIND_ENUM64;

    if (wants_enum ? !btf_has_enumerators(type) : btf_kind_of(type) != kind)
        return false;
    return btf_same_name(name, btf_string(btf, type->name_off));
}

uint32_t btf_find(const struct btf *btf, unsigned kind, const char *name, uint32_t after)
{
    if (!is_hashed(kind)) {
        for (uint32_t id = after + 1; id < btf->id_limit; id++)
            if (is_called(btf, id, kind, name))
                return id;
        return 0;
    }
    uint32_t id = after ? btf->next[after] : btf->buckets[bucket_of(btf, name)];
    while (id && !is_called(btf, id, kind, name))
        id = btf->next[id];
    return id;
}

struct btf_field btf_field_at(const struct btf *btf, const struct btf_type *parent, unsigned index)
{
    const struct btf_member *member = &btf_members_of(parent)[index];
    struct btf_field field = {.type = member->type,
                              .bit_offset = member->offset,
                              .is_last = index + 1 == btf_count_of(parent)};

    if (BTF_INFO_KFLAG(parent->info)) {
        field.bit_offset = BTF_MEMBER_BIT_OFFSET(member->offset);
        field.bit_size = BTF_MEMBER_BITFIELD_SIZE(member->offset);
        return field;
    }
    /* Without kind_flag, a bitfield's size and offset are in its own BTF_KIND_INT. */
    const struct btf_type *type = btf_resolve(btf, member->type);
    if (btf_kind_of(type) == BTF_KIND_INT && BTF_INT_BITS(btf_int_of(type)) != type->size * 8) {
        field.bit_offset += BTF_INT_OFFSET(btf_int_of(type));
        field.bit_size = BTF_INT_BITS(btf_int_of(type));
    }
    return field;
}

static bool search_members(const struct btf *btf, uint32_t parent, const char *name, int depth,
                           int *budget, struct btf_field *field)
{
    const struct btf_type *type = btf_resolve(btf, parent);

    if (!btf_has_members(type) || depth == BTF_MAX_DEPTH)
        return false;
    for (unsigned i = 0; i < btf_count_of(type) && --*budget > 0; i++) {
        const struct btf_member *member = &btf_members_of(type)[i];
        const char *member_name = btf_string(btf, member->name_off);
        if (!member_name[0]) {
            if (!search_members(btf, member->type, name, depth + 1, budget, field))
                continue;
            field->bit_offset += btf_field_at(btf, type, i).bit_offset;
            return true;
        }
        if (member_name[0] == name[0] && strcmp(member_name, name) == 0) {
            *field = btf_field_at(btf, type, i);
            return true;
        }
    }
    return false;
}

bool btf_find_field(const struct btf *btf, uint32_t parent, const char *name,
                    struct btf_field *field)
{
    int budget = MAX_MEMBERS_SEARCHED;

    return search_members(btf, parent, name, 0, &budget, field);
}

const char *btf_enumerator_at(const struct btf *btf, const struct btf_type *type, unsigned index,
                              uint64_t *value)
{
    if (btf_kind_of(type) == BTF_KIND_ENUM) {
        const struct btf_enum *narrow = (const struct btf_enum *)(type + 1) + index;
        *value = (uint64_t)(int64_t)narrow->val;
        return btf_string(btf, narrow->name_off);
    }
    const struct btf_enum64 *wide = (const struct btf_enum64 *)(type + 1) + index;
    *value = (uint64_t)wide->val_hi32 << 32 | wide->val_lo32;
    return btf_string(btf, wide->name_off);
}
