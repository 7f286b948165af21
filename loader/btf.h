/* Reads BTF, the kernel's description of C types. No id or name offset in it is trusted. */
#pragma once

#include "base/error.h"

#include <linux/btf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BTF_KERNEL_PATH "/sys/kernel/btf/vmlinux"
/* The longest chain of typedefs, arrays or nested members that is followed. */
#define BTF_MAX_DEPTH 32

struct btf;

/* Starts an object's .BTF.ext section. Offsets count from the end of this header. */
struct btf_ext_header {
    uint16_t magic;
    uint8_t version, flags;
    uint32_t size, func_info_off, func_info_len, line_info_off, line_info_len;
    uint32_t core_relo_off, core_relo_len;
};

/* Takes raw BTF, or an ELF file with a .BTF section. The bytes must outlive the result. */
struct btf *btf_parse(const void *bytes, size_t size, struct error *error);
struct btf *btf_open_file(const char *path, struct error *error);
/* The running kernel's own. ERROR_UNSUPPORTED: it has none. */
struct btf *btf_open_kernel(struct error *error);
void btf_close(struct btf *btf);

/* Only the running kernel's own BTF has ids that are valid as attach_btf_id. */
bool btf_is_kernels_own(const struct btf *btf);
/* One more than the highest id. Ids start at 1. */
uint32_t btf_id_limit(const struct btf *btf);
/* Void, of kind 0, for id 0 and for an id out of range. */
const struct btf_type *btf_type_at(const struct btf *btf, uint32_t id);
/* "" for an offset out of range. */
const char *btf_string(const struct btf *btf, uint32_t offset);

/* Looks through typedefs and qualifiers. */
uint32_t btf_resolve_id(const struct btf *btf, uint32_t id);
const struct btf_type *btf_resolve(const struct btf *btf, uint32_t id);
/* In bytes, or -1 for a type without a size. */
int64_t btf_size_of(const struct btf *btf, uint32_t id);

/* Ignores a ___suffix, which marks a CO-RE flavor: an alternative definition of a type. */
bool btf_same_name(const char *a, const char *b);
size_t btf_name_length(const char *name);
/* The next type of a kind and name after id `after` (0 to start), or 0. A kernel can have many. */
uint32_t btf_find(const struct btf *btf, unsigned kind, const char *name, uint32_t after);

struct btf_field {
    uint32_t type;
    uint64_t bit_offset;
    uint32_t bit_size; /* 0 unless it is a bitfield */
    bool is_last;      /* of its struct's members */
};

struct btf_field btf_field_at(const struct btf *btf, const struct btf_type *parent, unsigned index);
/* Finds a member as C does: inside anonymous structs and unions, never inside named ones. */
bool btf_find_field(const struct btf *btf, uint32_t parent, const char *name,
                    struct btf_field *field);
const char *btf_enumerator_at(const struct btf *btf, const struct btf_type *type, unsigned index,
                              uint64_t *value);

static inline unsigned btf_kind_of(const struct btf_type *type)
{
    return BTF_INFO_KIND(type->info);
}

/* How many members, enumerators or parameters follow the type. */
static inline unsigned btf_count_of(const struct btf_type *type)
{
    return BTF_INFO_VLEN(type->info);
}

static inline bool btf_has_members(const struct btf_type *type)
{
    return btf_kind_of(type) == BTF_KIND_STRUCT || btf_kind_of(type) == BTF_KIND_UNION;
}

static inline bool btf_has_enumerators(const struct btf_type *type)
{
    return btf_kind_of(type) == BTF_KIND_ENUM || btf_kind_of(type) == BTF_KIND_ENUM64;
}

static inline const struct btf_member *btf_members_of(const struct btf_type *type)
{
    return (const struct btf_member *)(type + 1);
}

static inline const struct btf_array *btf_array_of(const struct btf_type *type)
{
    return (const struct btf_array *)(type + 1);
}

static inline uint32_t btf_int_of(const struct btf_type *type)
{
    return *(const uint32_t *)(type + 1);
}
