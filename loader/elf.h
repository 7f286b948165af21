/*
 * Reads a little-endian ELF64 file from a range of bytes, at any alignment. It allocates nothing
 * and trusts nothing: whatever it returns lies inside the range, and every name ends there.
 */
#pragma once

#include "base/error.h"

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct elf {
    const uint8_t *bytes;
    size_t size;
    Elf64_Ehdr header;
    size_t section_count;
    size_t segment_count;
    const char *section_names;
    size_t section_names_size;
};

struct elf_section {
    size_t index;
    const char *name; /* "" if it has none */
    Elf64_Shdr header;
    const uint8_t *data; /* NULL, with size 0, if the section takes no room in the file */
    size_t size;
};

struct elf_segment {
    Elf64_Phdr header;
    const uint8_t *data; /* NULL, with size 0, if the file does not hold all of it */
    size_t size;
};

struct elf_symbols {
    size_t count;
    const uint8_t *entries;
    const char *names;
    size_t names_size;
};

struct elf_symbol {
    const char *name; /* "" if it has none */
    Elf64_Sym entry;
};

bool elf_has_magic(const void *bytes, size_t size);
/* Fails with ERROR_BAD_INPUT. The bytes must outlive `elf` and all that is read from it. */
int elf_open(struct elf *elf, const void *bytes, size_t size, struct error *error);

/* The rest return false for what is absent, out of range or corrupt. */
bool elf_section_at(const struct elf *elf, size_t index, struct elf_section *section);
bool elf_section_named(const struct elf *elf, const char *name, struct elf_section *section);
bool elf_segment_at(const struct elf *elf, size_t index, struct elf_segment *segment);
/* `type` is SHT_SYMTAB or SHT_DYNSYM. */
bool elf_symbols_open(const struct elf *elf, uint32_t type, struct elf_symbols *symbols);
bool elf_symbol_at(const struct elf_symbols *symbols, size_t index, struct elf_symbol *symbol);
