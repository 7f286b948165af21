#include "btf/pack.h"

#include "base/codec.h"
#include "base/memory.h"
#include "loader/elf.h"
#include "loader/object.h"
#include "loader/packed.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_LENGTH = 4,
    HASH_BITS = 16,
    MAX_CANDIDATES = 512,
};

struct packer {
    const uint8_t *bytes;
    size_t size, hashed;
    /* Hash chains of earlier offsets, nearest first. Each is stored plus 1, so that 0 is none. */
    uint32_t *latest, *earlier;
};

struct delta_tables {
    struct delta_table {
        size_t at, rows;
    } * all;
    size_t count, capacity;
};

struct lz_match {
    size_t length, distance;
    long saving;
};

static long size_of_number(size_t number)
{
    return number > 0x7f ? 1 + size_of_number(number >> 7) : 1;
}

static uint32_t *latest_like(const struct packer *packer, size_t at)
{
    uint32_t word;

    memcpy(&word, packer->bytes + at, sizeof(word));
    return &packer->latest[word * 2654435761U >> (32 - HASH_BITS)];
}

static struct lz_match find_match(struct packer *packer, size_t at)
{
    struct lz_match best = {0};

    if (at + MIN_LENGTH > packer->size)
        return best;
    for (; packer->hashed < at; packer->hashed++) {
        uint32_t *latest = latest_like(packer, packer->hashed);
        packer->earlier[packer->hashed] = *latest;
        *latest = packer->hashed + 1;
    }
    uint32_t earlier = *latest_like(packer, at);
    for (int tried = 0; earlier && tried < MAX_CANDIDATES;
         tried++, earlier = packer->earlier[earlier - 1]) {
        struct lz_match match = {.distance = at + 1 - earlier};
        while (at + match.length < packer->size &&
               packer->bytes[earlier - 1 + match.length] == packer->bytes[at + match.length])
            match.length++;
        match.saving =
            (long)match.length - size_of_number(match.length) - size_of_number(match.distance) - 1;
        if (match.saving > best.saving)
            best = match;
    }
    return best;
}

static void *pack(const void *bytes, size_t size, const struct delta_tables *tables,
                  size_t *packed_size)
{
    struct packer packer = {
        .bytes = bytes,
        .size = size,
        .latest = allocate(1 << HASH_BITS, sizeof(uint32_t)),
        .earlier = allocate(size, sizeof(uint32_t)),
    };
    struct encoder out = {0};

    encode_bytes(&out, PACKED_MAGIC, PACKED_MAGIC_SIZE);
    encode_number(&out, size);
    for (size_t at = 0, from = 0; at < size; from = at) {
        struct lz_match match = find_match(&packer, at);
        /* Lazy matching: emit a literal for as long as the next byte starts a better match. */
        for (; at < size; at++) {
            struct lz_match next = find_match(&packer, at + 1);
            if (match.saving && match.saving >= next.saving)
                break;
            match = next;
        }
        encode_number(&out, at - from);
        encode_bytes(&out, packer.bytes + from, at - from);
        if (at == size)
            break;
        encode_number(&out, match.length);
        encode_number(&out, match.distance);
        at += match.length;
    }
    encode_number(&out, tables->count);
    for (size_t i = 0; i < tables->count; i++) {
        encode_number(&out, tables->all[i].at);
        encode_number(&out, tables->all[i].rows);
    }
    free(packer.latest);
    free(packer.earlier);
    *packed_size = out.size;
    return out.bytes;
}

void *pack_bytes(const void *bytes, size_t size, size_t *packed_size)
{
    return pack(bytes, size, &(struct delta_tables){0}, packed_size);
}

static void delta_encode(const struct elf *elf, const uint8_t *row, size_t rows,
                         struct delta_tables *tables)
{
    *APPEND(tables->all, tables->count, tables->capacity) =
        (struct delta_table){row - elf->bytes, rows};
    for (uint32_t before = 0, offset; rows; rows--, row += PACKED_ROW_BYTES, before = offset) {
        memcpy(&offset, row, sizeof(offset));
        memcpy((uint8_t *)row, &(uint32_t){offset - before}, sizeof(offset));
    }
}

/* Finds the ELF and CO-RE relocation tables. object_open() has checked their layout. */
static void find_tables(const struct elf *elf, struct delta_tables *tables)
{
    struct elf_section section;
    struct btf_ext_header header;
    uint32_t row_bytes = 0, group[2]; /* a section's name and its count of rows */

    for (size_t i = 1; elf_section_at(elf, i, &section); i++)
        if (section.header.sh_type == SHT_REL)
            delta_encode(elf, section.data, section.size / PACKED_ROW_BYTES, tables);
    elf_section_named(elf, ".BTF.ext", &section);
    memcpy(&header, section.data, sizeof(header));
    const uint8_t *at = section.data + header.size + header.core_relo_off;
    const uint8_t *end = at + header.core_relo_len;
    if (at < end)
        memcpy(&row_bytes, at, sizeof(row_bytes));
    for (at += sizeof(row_bytes); row_bytes == PACKED_ROW_BYTES && at < end;
         at += sizeof(group) + group[1] * row_bytes) {
        memcpy(group, at, sizeof(group));
        delta_encode(elf, at + sizeof(group), group[1], tables);
    }
}

/* Zeroing takes almost no room once packed, and unlike removal it changes no offset. */
static void blank(const struct elf_section *section, uint64_t at, uint64_t size)
{
    if (at + size <= section->size)
        memset((uint8_t *)section->data + at, 0, size);
}

static void blank_source_lines(const struct elf *elf)
{
    struct elf_section types, extension;
    struct btf_header header;
    struct btf_ext_header extension_header;

    if (!elf_section_named(elf, ".BTF", &types) || types.size < sizeof(header) ||
        !elf_section_named(elf, ".BTF.ext", &extension) ||
        extension.size < sizeof(extension_header))
        return;
    memcpy(&extension_header, extension.data, sizeof(extension_header));
    blank(&extension, (uint64_t)extension_header.size + extension_header.line_info_off,
          extension_header.line_info_len);
    memcpy(&header, types.data, sizeof(header));
    for (size_t at = (size_t)header.hdr_len + header.str_off, length; at < types.size;
         at += length + 1) {
        const char *text = (const char *)types.data + at;
        length = strnlen(text, types.size - at);
        if (at + length < types.size && (text[0] == ' ' || strpbrk(text, "(){};,=")))
            blank(&types, at, length);
    }
}

static bool are_same_relo(const struct object *a, const struct object *b, size_t index)
{
    char a_field[256], b_field[256];

    core_relo_describe(a->types, &a->relos[index], a_field, sizeof(a_field));
    core_relo_describe(b->types, &b->relos[index], b_field, sizeof(b_field));
    return strcmp(a_field, b_field) == 0;
}

static bool are_same(const struct object *a, const struct object *b)
{
    bool same = a->program_count == b->program_count && a->relo_count == b->relo_count;

    for (size_t i = 0; same && i < a->relo_count; i++)
        same = are_same_relo(a, b, i);
    for (size_t i = 0; same && i < a->program_count; i++) {
        const struct object_program *x = &a->programs[i], *y = &b->programs[i];
        same =
            x->reference_count == y->reference_count && x->compiled_count == y->compiled_count &&
            (!x->reference_count || memcmp(x->references, y->references,
                                           x->reference_count * sizeof(struct reference)) == 0) &&
            memcmp(x->compiled, y->compiled, x->compiled_count * sizeof(struct bpf_insn)) == 0;
    }
    return same;
}

void *pack_object(const void *elf, size_t size, size_t *packed_size, struct error *error)
{
    struct object *before = object_open(elf, size, error);
    struct delta_tables tables = {0};
    struct elf copy;

    if (!before)
        return NULL;
    void *bytes = memcpy(allocate(size, 1), elf, size);
    if (elf_open(&copy, bytes, size, error) == 0) {
        blank_source_lines(&copy);
        find_tables(&copy, &tables);
    }
    void *packed = pack(bytes, size, &tables, packed_size);
    free(tables.all);
    struct object *after = object_open(packed, *packed_size, error);
    bool is_same = after && are_same(before, after);
    object_close(before);
    object_close(after);
    free(bytes);
    if (is_same)
        return packed;
    free(packed);
    fail(error, ERROR_FAILED, "packing would change the object");
    return NULL;
}
