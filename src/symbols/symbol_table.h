/* Names by address, from kallsyms, a JIT's map file or an ELF file. Pure. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SYMBOLS_MAX (1 << 22)
#define SYMBOL_MAX_NAME 4096

struct symbol {
    uint64_t start;
    uint64_t size; /* 0: it extends to the next symbol */
    const char *name;
    uint32_t name_room; /* it ends at a NUL, or after this many bytes */
    uint32_t rank;      /* of several symbols at one address, the highest rank wins */
};

/* All zeroes is an empty one. Names point into their source, which must outlive the table. */
struct symbol_table {
    struct symbol *symbols;
    size_t count, room;
};

void symbols_add(struct symbol_table *table, struct symbol symbol);
/* Needed between adding and finding. */
void symbols_sort(struct symbol_table *table);
const struct symbol *symbols_find(const struct symbol_table *table, uint64_t address);
/* 0 if there is none. It searches the whole table. */
uint64_t symbols_start_of(const struct symbol_table *table, const char *name);
void symbols_free(struct symbol_table *table);

/* A new string, demangled. */
char *symbol_name(const struct symbol *symbol);

/* Both fill an empty table. They skip malformed lines, and addresses that kptr_restrict zeroed. */
void symbols_parse_kallsyms(struct symbol_table *table, const char *text, size_t size);
/* Lines of "START SIZE name", as JITs write for perf. The last that covers an address names it. */
void symbols_parse_perf_map(struct symbol_table *table, const char *text, size_t size);
