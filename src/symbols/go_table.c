#include "symbols/go_table.h"

#include "base/memory.h"
#include "base/units.h"

#include <elf.h>
#include <string.h>

#define MAGIC_OF_1_18 0xfffffff0
#define MAGIC_OF_1_20 0xfffffff1
#define TEXT_IN_MODULE_DATA 176

struct go_header {
    uint32_t magic;
    uint16_t padding;
    uint8_t instruction_size, pointer_size;
    uint64_t function_count, file_count, text_start;
    uint64_t names, units, files, values, functions; /* offsets from the header */
};

/* 0 past the end. */
static uint64_t number_at(struct file_region region, uint64_t offset, size_t size)
{
    bool fits = offset <= region.size && size <= region.size - offset;

    return fits ? load_fixed(region.bytes + offset, size) : 0;
}

static bool read_header(struct file_region region, struct go_header *header)
{
    if (region.size < sizeof(*header))
        return false;
    memcpy(header, region.bytes, sizeof(*header));
    return (header->magic == MAGIC_OF_1_18 || header->magic == MAGIC_OF_1_20) && !header->padding &&
           header->pointer_size == sizeof(uint64_t) && header->names < header->functions &&
           header->functions < region.size &&
           header->function_count < (region.size - header->functions) / 8;
}

/* A C linker merges the table of a position-independent program into other data. */
static struct file_region find_header(struct file_region region)
{
    struct go_header header;

    for (; region.size >= sizeof(header);
         region.bytes += 8, region.size -= 8, region.address += 8) {
        if (read_header(region, &header))
            return region;
    }
    return (struct file_region){0};
}

/* Some linkers leave a pointer's value only in its relocation. */
static uint64_t pointer_in(struct file_region region, uint64_t offset, section_reader *read_section,
                           void *context)
{
    uint64_t value = number_at(region, offset, 8);

    if (value || !region.size)
        return value;

    struct file_region relocations = read_section(context, ".rela.dyn");

    for (size_t at = 0; at < relocations.size; at += sizeof(Elf64_Rela)) {
        if (number_at(relocations, at, 8) == region.address + offset)
            return number_at(relocations, at + offsetof(Elf64_Rela, r_addend), 8);
    }
    return 0;
}

struct go_table go_table_find(section_reader *read_section, void *context)
{
    struct go_table go = {find_header(read_section(context, ".gopclntab")), 0};

    if (!go.region.size)
        go.region = find_header(read_section(context, ".data.rel.ro.gopclntab"));
    if (!go.region.size && read_section(context, ".go.buildinfo").size)
        go.region = find_header(read_section(context, ".data.rel.ro"));
    go.text_start =
        pointer_in(go.region, offsetof(struct go_header, text_start), read_section, context);
    /* From 1.26 only runtime.firstmoduledata has it. */
    if (!go.text_start)
        go.text_start = pointer_in(read_section(context, ".go.module"), TEXT_IN_MODULE_DATA,
                                   read_section, context);
    return go.text_start ? go : (struct go_table){0};
}

/* The list holds pairs of a function's start and the place of its record, and then the last end. */
void go_table_add_symbols(const struct go_table *go, struct symbol_table *table)
{
    struct file_region region = go->region;
    struct go_header header;

    if (!read_header(region, &header))
        return;
    for (uint64_t i = 0; i < header.function_count; i++) {
        uint64_t pair = header.functions + 8 * i;
        uint64_t start = number_at(region, pair, 4), end = number_at(region, pair + 8, 4);
        uint64_t record = header.functions + number_at(region, pair + 4, 4);
        uint64_t name = header.names + number_at(region, record + 4, 4);

        /* It outranks .symtab, whose names have suffixes such as ".abi0". */
        if (start < end && number_at(region, name, 1))
            symbols_add(table,
                        (struct symbol){
                            go->text_start + start, end - start, (const char *)region.bytes + name,
                            (uint32_t)min_u64(region.size - name, SYMBOL_MAX_NAME), UINT32_MAX});
    }
}
