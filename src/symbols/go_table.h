/* .gopclntab, the table of functions that Go 1.18 and later keep even when stripped. Pure. */
#pragma once

#include "symbols/cfi.h"
#include "symbols/symbol_table.h"

struct go_table {
    struct file_region region; /* empty if it is not a Go program */
    uint64_t text_start;
};

/* Gives an empty region for a section that is absent. */
typedef struct file_region section_reader(void *context, const char *name);

struct go_table go_table_find(section_reader *read_section, void *context);
void go_table_add_symbols(const struct go_table *go, struct symbol_table *table);
