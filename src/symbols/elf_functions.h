/* The functions in a .symtab or a .dynsym. Pure. */
#pragma once

#include "symbols/cfi.h"
#include "symbols/symbol_table.h"

struct elf_functions {
    struct file_region entries, names;
};

void elf_functions_add(const struct elf_functions *functions, struct symbol_table *table);
