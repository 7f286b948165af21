#include "symbols/elf_functions.h"

#include "base/units.h"

#include <elf.h>
#include <string.h>

/* Ranks a function's aliases: fewest leading underscores first, then exported, then shortest. */
static uint32_t rank_of(const char *name, size_t room, const Elf64_Sym *entry)
{
    uint32_t length = (uint32_t)strnlen(name, min_u64(room, 255)), underscores = 0;

    while (underscores < min_u64(length, 3) && name[underscores] == '_')
        underscores++;
    return (3 - underscores) << 9 | (ELF64_ST_BIND(entry->st_info) != STB_LOCAL) << 8 |
           (255 - length);
}

void elf_functions_add(const struct elf_functions *functions, struct symbol_table *table)
{
    struct file_region names = functions->names;
    Elf64_Sym entry;

    for (size_t at = 0; at + sizeof(entry) <= functions->entries.size; at += sizeof(entry)) {
        memcpy(&entry, functions->entries.bytes + at, sizeof(entry));

        unsigned type = ELF64_ST_TYPE(entry.st_info);

        /* A symbol without a size would cover every stripped function after it. */
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF ||
            !entry.st_size || entry.st_name >= names.size || !names.bytes[entry.st_name])
            continue;

        const char *name = (const char *)names.bytes + entry.st_name;
        uint32_t room = (uint32_t)min_u64(names.size - entry.st_name, SYMBOL_MAX_NAME);

        symbols_add(table, (struct symbol){entry.st_value, entry.st_size, name, room,
                                           rank_of(name, room, &entry)});
    }
}
