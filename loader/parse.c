/* Finds an ELF object's maps and programs, and what each instruction refers to. */
#include "base/memory.h"
#include "loader/elf.h"
#include "loader/object.h"
#include "loader/packed.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_SYMBOLS = 256, /* of each kind: maps, programs, constants */
    MAX_CORE_RELOS = 4096,
};

struct object_parser {
    struct object *object;
    struct elf elf;
    struct elf_symbols symbols;
    size_t maps_section;
    struct error *error;
};

static int corrupt(const struct object_parser *parser, const char *what)
{
    return fail(parser->error, ERROR_BAD_INPUT, "%s is truncated or corrupt", what);
}

static bool lies_within(const Elf64_Sym *symbol, const struct elf_section *section)
{
    return symbol->st_size && symbol->st_value <= section->size &&
           symbol->st_size <= section->size - symbol->st_value;
}

static int add_map(struct object_parser *parser, const struct elf_symbol *symbol,
                   const struct elf_section *section)
{
    struct object *object = parser->object;
    struct map map = {.name = symbol->name, .section_offset = symbol->entry.st_value, .fd = -1};

    if (!lies_within(&symbol->entry, section) || symbol->entry.st_size != sizeof(map.def) ||
        object->map_count == MAX_SYMBOLS)
        return corrupt(parser, "a map's definition");
    memcpy(&map.def, section->data + map.section_offset, sizeof(map.def));
    *APPEND(object->maps, object->map_count, object->map_capacity) = map;
    parser->maps_section = section->index;
    return 0;
}

static bool read_hook(const char *section, struct object_program *program)
{
    static const char *const prefixes[] = {
        [HOOK_RAW_TRACEPOINT] = "raw_tp/", [HOOK_BTF_TRACEPOINT] = "tp_btf/",
        [HOOK_FUNCTION_ENTRY] = "fentry/", [HOOK_FUNCTION_EXIT] = "fexit/",
        [HOOK_CLOCK] = "perf_event",
    };

    for (size_t kind = 0; kind < COUNT_OF(prefixes); kind++) {
        if (strncmp(section, prefixes[kind], strlen(prefixes[kind])) == 0) {
            program->hook_kind = kind;
            program->hook = section + strlen(prefixes[kind]);
            return true;
        }
    }
    return false;
}

static int check_code(const struct object_program *program, struct error *error)
{
    size_t size = program->compiled_count * sizeof(struct bpf_insn);
    struct bpf_insn *aligned = memcpy(allocate(size, 1), program->compiled, size);
    int status = code_check(aligned, program->compiled_count, error);

    free(aligned);
    return status ? fail(error, error->kind, "program %s: %s", program->name, error->text) : 0;
}

static int add_program(struct object_parser *parser, const struct elf_symbol *symbol,
                       const struct elf_section *section)
{
    struct object *object = parser->object;
    struct object_program program = {
        .name = symbol->name,
        .section = section->index,
        .section_offset = symbol->entry.st_value,
        .compiled_count = symbol->entry.st_size / sizeof(struct bpf_insn),
        .fd = -1,
    };

    if (strcmp(section->name, ".text") == 0)
        return fail(parser->error, ERROR_BAD_INPUT,
                    "%s is a function of its own; make it always inline", symbol->name);
    if (!read_hook(section->name, &program))
        return fail(parser->error, ERROR_BAD_INPUT, "program %s is in unknown section %s",
                    symbol->name, section->name);
    if (!lies_within(&symbol->entry, section) || object->program_count == MAX_SYMBOLS)
        return corrupt(parser, "a program");
    program.compiled = section->data + program.section_offset;
    if (check_code(&program, parser->error))
        return -1;
    program.is_optional =
        program.hook_kind == HOOK_FUNCTION_ENTRY || program.hook_kind == HOOK_FUNCTION_EXIT;
    *APPEND(object->programs, object->program_count, object->program_capacity) = program;
    return 0;
}

static int read_symbols(struct object_parser *parser)
{
    struct elf_symbol symbol;
    struct elf_section section;

    if (!elf_symbols_open(&parser->elf, SHT_SYMTAB, &parser->symbols))
        return corrupt(parser, "the symbol table");
    for (size_t i = 1; elf_symbol_at(&parser->symbols, i, &symbol); i++) {
        unsigned type = ELF64_ST_TYPE(symbol.entry.st_info);
        if (type != STT_FUNC && type != STT_OBJECT)
            continue;
        if (!elf_section_at(&parser->elf, symbol.entry.st_shndx, &section))
            return corrupt(parser, "a symbol's section");
        if (type == STT_FUNC && add_program(parser, &symbol, &section))
            return -1;
        if (type == STT_OBJECT && strcmp(section.name, "maps") == 0 &&
            add_map(parser, &symbol, &section))
            return -1;
    }
    return 0;
}

/* Adds a reference to the program that holds that byte of a section. NULL if none does. */
static struct reference *add_reference(struct object *object, size_t section, uint64_t offset,
                                       struct bpf_insn *instruction)
{
    for (size_t i = 0; i < object->program_count; i++) {
        struct object_program *program = &object->programs[i];
        uint64_t inside = offset - program->section_offset;
        if (program->section != section || inside % sizeof(*instruction) ||
            inside / sizeof(*instruction) >= program->compiled_count)
            continue;
        memcpy(instruction, program->compiled + inside, sizeof(*instruction));
        struct reference *reference =
            APPEND(program->references, program->reference_count, program->reference_capacity);
        *reference = (struct reference){.instruction = inside / sizeof(*instruction)};
        return reference;
    }
    return NULL;
}

static int refer_to_constant(struct object_parser *parser, struct reference *reference,
                             const char *name)
{
    struct object *object = parser->object;
    size_t i = 0;

    while (i < object->constant_count && strcmp(object->constants[i].name, name) != 0)
        i++;
    if (i == MAX_SYMBOLS)
        return corrupt(parser, "the list of constants");
    if (i == object->constant_count)
        *APPEND(object->constants, object->constant_count, object->constant_capacity) =
            (struct constant){.name = name};
    reference->kind = REFERENCE_CONSTANT;
    reference->index = i;
    return 0;
}

static int read_elf_relocation(struct object_parser *parser, size_t section,
                               const Elf64_Rel *relocation)
{
    struct object *object = parser->object;
    struct bpf_insn instruction;
    struct elf_symbol symbol;
    struct elf_section defined_in;
    struct reference *reference =
        add_reference(object, section, relocation->r_offset, &instruction);

    if (!reference || !(is_ld_imm64(&instruction) || is_call(&instruction)) ||
        !elf_symbol_at(&parser->symbols, ELF64_R_SYM(relocation->r_info), &symbol) ||
        !elf_section_at(&parser->elf, symbol.entry.st_shndx, &defined_in))
        return corrupt(parser, "a relocation");
    if (defined_in.index == SHN_UNDEF)
        return refer_to_constant(parser, reference, symbol.name);
    if (is_call(&instruction))
        return fail(parser->error, ERROR_BAD_INPUT,
                    "instruction %u calls a function; make that function always inline",
                    reference->instruction);
    if (defined_in.index != parser->maps_section)
        return fail(parser->error, ERROR_BAD_INPUT,
                    "a program uses global data (%s in %s), which Linux 4.18 lacks; use a map",
                    symbol.name[0] ? symbol.name : "unnamed", defined_in.name);
    reference->kind = REFERENCE_MAP;
    for (; reference->index < object->map_count; reference->index++)
        if (object->maps[reference->index].section_offset ==
            symbol.entry.st_value + instruction.imm)
            return 0;
    return corrupt(parser, "a reference to a map");
}

static int read_elf_relocations(struct object_parser *parser)
{
    struct elf_section table, target;
    Elf64_Rel relocation;

    for (size_t i = 1; i < parser->elf.section_count; i++) {
        if (!elf_section_at(&parser->elf, i, &table))
            return corrupt(parser, "a section");
        if (table.header.sh_type != SHT_REL)
            continue;
        if (!elf_section_at(&parser->elf, table.header.sh_info, &target))
            return corrupt(parser, "a table of relocations");
        if (!(target.header.sh_flags & SHF_EXECINSTR))
            continue;
        for (size_t at = 0; at + sizeof(relocation) <= table.size; at += sizeof(relocation)) {
            memcpy(&relocation, table.data + at, sizeof(relocation));
            if (read_elf_relocation(parser, target.index, &relocation))
                return -1;
        }
    }
    return 0;
}

static int add_core_relo(struct object_parser *parser, size_t section,
                         const struct bpf_core_relo *record)
{
    struct object *object = parser->object;
    struct core_relo relo = {record->type_id, record->access_str_off, record->kind};
    struct bpf_insn instruction;
    struct reference *reference = add_reference(object, section, record->insn_off, &instruction);
    size_t i = 0;

    while (i < object->relo_count && memcmp(&object->relos[i], &relo, sizeof(relo)) != 0)
        i++;
    if (!reference || i == MAX_CORE_RELOS)
        return corrupt(parser, "a field relocation");
    if (i == object->relo_count)
        *APPEND(object->relos, object->relo_count, object->relo_capacity) = relo;
    reference->kind = REFERENCE_CORE_RELO;
    reference->index = i;
    return 0;
}

/* The size of a record, then for each section its name, a count and that many records. */
static int read_core_relo_table(struct object_parser *parser, const uint8_t *bytes, size_t size)
{
    struct {
        uint32_t section_name, count;
    } group;
    struct bpf_core_relo record;
    struct elf_section section;
    uint32_t record_size = 0;

    if (size >= sizeof(record_size))
        memcpy(&record_size, bytes, sizeof(record_size));
    if (record_size < sizeof(record))
        return corrupt(parser, ".BTF.ext");
    for (size_t at = sizeof(record_size); at < size;) {
        if (size - at < sizeof(group))
            return corrupt(parser, ".BTF.ext");
        memcpy(&group, bytes + at, sizeof(group));
        at += sizeof(group);
        const char *name = btf_string(parser->object->types, group.section_name);
        if (group.count > (size - at) / record_size ||
            !elf_section_named(&parser->elf, name, &section))
            return corrupt(parser, ".BTF.ext");
        for (uint32_t i = 0; i < group.count; i++, at += record_size) {
            memcpy(&record, bytes + at, sizeof(record));
            if (add_core_relo(parser, section.index, &record))
                return -1;
        }
    }
    return 0;
}

static int read_core_relos(struct object_parser *parser)
{
    struct btf_ext_header header;
    struct elf_section section;

    /* Without its CO-RE relocations a program would read every field at the wrong offset. */
    if (!elf_section_named(&parser->elf, ".BTF.ext", &section))
        return fail(parser->error, ERROR_BAD_INPUT, "it has no .BTF.ext; compile it with -g");
    if (section.size < sizeof(header))
        return corrupt(parser, ".BTF.ext");
    memcpy(&header, section.data, sizeof(header));
    if (header.magic != BTF_MAGIC || header.size < sizeof(header) ||
        (uint64_t)header.size + header.core_relo_off + header.core_relo_len > section.size)
        return corrupt(parser, ".BTF.ext");
    if (!header.core_relo_len)
        return 0;
    parser->object->types = btf_parse(parser->elf.bytes, parser->elf.size, parser->error);
    if (!parser->object->types)
        return -1;
    return read_core_relo_table(parser, section.data + header.size + header.core_relo_off,
                                header.core_relo_len);
}

static int read_license(struct object_parser *parser)
{
    struct elf_section section;

    if (!elf_section_named(&parser->elf, "license", &section) || !section.size ||
        section.data[section.size - 1])
        return fail(parser->error, ERROR_BAD_INPUT, "it declares no licence");
    parser->object->license = (const char *)section.data;
    return 0;
}

static int parse(struct object_parser *parser, const void *elf, size_t size)
{
    if (is_packed(elf, size) && !(elf = parser->object->unpacked = unpack(elf, size, &size)))
        return corrupt(parser, "its packed form");
    if (elf_open(&parser->elf, elf, size, parser->error))
        return -1;
    if (parser->elf.header.e_machine != EM_BPF || parser->elf.header.e_type != ET_REL)
        return fail(parser->error, ERROR_BAD_INPUT, "it was not compiled for BPF");
    if (size > MAX_OBJECT_BYTES)
        return fail(parser->error, ERROR_BAD_INPUT, "it exceeds %d MiB", MAX_OBJECT_BYTES >> 20);
    if (read_symbols(parser) || read_elf_relocations(parser) || read_core_relos(parser))
        return -1;
    return read_license(parser);
}

struct object *object_open(const void *elf, size_t size, struct error *error)
{
    struct object_parser parser = {.object = allocate(1, sizeof(struct object)), .error = error};

    if (parse(&parser, elf, size) == 0)
        return parser.object;
    object_close(parser.object);
    fail(error, error->kind, "bad BPF object: %s", error->text);
    return NULL;
}
