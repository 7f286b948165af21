#include "loader/elf.h"

#include <string.h>

static bool holds(const struct elf *elf, uint64_t offset, uint64_t count, size_t each)
{
    return offset <= elf->size && count <= (elf->size - offset) / each;
}

static bool read_strings(const struct elf *elf, size_t index, const char **strings, size_t *size)
{
    struct elf_section table;

    if (!elf_section_at(elf, index, &table) || !table.size || table.data[table.size - 1])
        return false;
    *strings = (const char *)table.data;
    *size = table.size;
    return true;
}

static bool open_sections(struct elf *elf)
{
    const Elf64_Ehdr *header = &elf->header;
    Elf64_Shdr first;

    if (!header->e_shoff)
        return true;
    if (header->e_shentsize != sizeof(first) || !holds(elf, header->e_shoff, 1, sizeof(first)))
        return false;
    /* Values too large for e_shnum and e_shstrndx are kept in section header 0. */
    memcpy(&first, elf->bytes + header->e_shoff, sizeof(first));
    elf->section_count = header->e_shnum ? header->e_shnum : first.sh_size;
    size_t names = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;
    return holds(elf, header->e_shoff, elf->section_count, sizeof(first)) &&
           (!names || read_strings(elf, names, &elf->section_names, &elf->section_names_size));
}

static bool open_segments(struct elf *elf)
{
    elf->segment_count = elf->header.e_phnum;
    return !elf->segment_count ||
           (elf->header.e_phentsize == sizeof(Elf64_Phdr) &&
            holds(elf, elf->header.e_phoff, elf->segment_count, sizeof(Elf64_Phdr)));
}

bool elf_has_magic(const void *bytes, size_t size)
{
    return size >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0;
}

int elf_open(struct elf *elf, const void *bytes, size_t size, struct error *error)
{
    *elf = (struct elf){.bytes = bytes, .size = size};
    if (!elf_has_magic(bytes, size))
        return fail(error, ERROR_BAD_INPUT, "not an ELF file");
    if (size < sizeof(elf->header))
        return fail(error, ERROR_BAD_INPUT, "the ELF header is truncated");
    memcpy(&elf->header, bytes, sizeof(elf->header));
    if (elf->header.e_ident[EI_CLASS] != ELFCLASS64 || elf->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return fail(error, ERROR_BAD_INPUT, "not a 64-bit little-endian ELF file");
    if (!open_sections(elf) || !open_segments(elf))
        return fail(error, ERROR_BAD_INPUT, "the ELF file is truncated or corrupt");
    return 0;
}

bool elf_section_at(const struct elf *elf, size_t index, struct elf_section *section)
{
    Elf64_Shdr header;

    if (index >= elf->section_count)
        return false;
    memcpy(&header, elf->bytes + elf->header.e_shoff + index * sizeof(header), sizeof(header));
    *section = (struct elf_section){.index = index, .name = "", .header = header};
    if (header.sh_name < elf->section_names_size)
        section->name = elf->section_names + header.sh_name;
    if (header.sh_type == SHT_NOBITS || header.sh_type == SHT_NULL)
        return true;
    if (!holds(elf, header.sh_offset, header.sh_size, 1))
        return false;
    section->data = elf->bytes + header.sh_offset;
    section->size = header.sh_size;
    return true;
}

bool elf_section_named(const struct elf *elf, const char *name, struct elf_section *section)
{
    for (size_t i = 1; i < elf->section_count; i++)
        if (elf_section_at(elf, i, section) && strcmp(section->name, name) == 0)
            return true;
    return false;
}

bool elf_segment_at(const struct elf *elf, size_t index, struct elf_segment *segment)
{
    Elf64_Phdr header;

    if (index >= elf->segment_count)
        return false;
    memcpy(&header, elf->bytes + elf->header.e_phoff + index * sizeof(header), sizeof(header));
    *segment = (struct elf_segment){.header = header};
    if (holds(elf, header.p_offset, header.p_filesz, 1)) {
        segment->data = elf->bytes + header.p_offset;
        segment->size = header.p_filesz;
    }
    return true;
}

bool elf_symbols_open(const struct elf *elf, uint32_t type, struct elf_symbols *symbols)
{
    struct elf_section table;

    *symbols = (struct elf_symbols){0};
    for (size_t i = 1; i < elf->section_count; i++) {
        if (!elf_section_at(elf, i, &table) || table.header.sh_type != type)
            continue;
        if (table.header.sh_entsize != sizeof(Elf64_Sym) ||
            !read_strings(elf, table.header.sh_link, &symbols->names, &symbols->names_size))
            return false;
        symbols->entries = table.data;
        symbols->count = table.size / sizeof(Elf64_Sym);
        return true;
    }
    return false;
}

bool elf_symbol_at(const struct elf_symbols *symbols, size_t index, struct elf_symbol *symbol)
{
    if (index >= symbols->count)
        return false;
    memcpy(&symbol->entry, symbols->entries + index * sizeof(Elf64_Sym), sizeof(Elf64_Sym));
    uint32_t name = symbol->entry.st_name;
    symbol->name = name < symbols->names_size ? symbols->names + name : "";
    return true;
}
