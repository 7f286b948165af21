/*
 * loader-compare BTF OBJECT...: relocates each object with our loader and with libbpf, and prints
 * every instruction on which they differ, then how many were compared.
 */
#include "base/memory.h"
#include "loader/elf.h"
#include "loader/object.h"
#include "os/file_bytes.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    LIBBPF_POISON = 0xbad2310
}; /* the helper that a poisoned instruction calls */

struct tally {
    unsigned known, unknown, different;
};

static bool is_relocated;

/* libbpf calls this once all programs are relocated, just before it would load the first. */
static int stop_before_loading(struct bpf_program *program, struct bpf_prog_load_opts *options,
                               long cookie)
{
    (void)program, (void)options, (void)cookie;
    is_relocated = true;
    return -ECANCELED;
}

static void take_over_sections(void)
{
    static const char *const sections[] = {"raw_tp+", "tp_btf+", "fentry+", "fexit+", "perf_event"};
    LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = stop_before_loading);

    for (size_t i = 0; i < COUNT_OF(sections); i++)
        libbpf_register_prog_handler(sections[i], BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &options);
    if (!getenv("LIBBPF_LOG"))
        libbpf_set_print(NULL);
}

static void hide_undefined_symbols(const struct elf_section *table)
{
    Elf64_Sym *symbols = (Elf64_Sym *)table->data;

    for (size_t i = 0; i < table->size / sizeof(*symbols); i++)
        if (symbols[i].st_shndx == SHN_UNDEF)
            symbols[i].st_info = ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE);
}

static void hide_kernel_functions(const struct elf_section *section)
{
    struct bpf_insn *code = (struct bpf_insn *)section->data;

    for (size_t i = 0; i < section->size / sizeof(*code); i++)
        if (is_call(&code[i]))
            code[i].src_reg = 0;
}

/* libbpf knows neither our maps nor our constants. The code and its CO-RE relocations stay. */
static void hide_maps_and_constants(uint8_t *bytes, size_t size)
{
    struct elf elf;
    struct elf_section section, target;
    struct error ignored;

    elf_open(&elf, bytes, size, &ignored);
    for (size_t i = 1; elf_section_at(&elf, i, &section); i++) {
        Elf64_Shdr *header = (Elf64_Shdr *)(bytes + elf.header.e_shoff) + i;
        char *name = (char *)section.name;
        if (strcmp(name, ".BTF") == 0 && (name = memmem(section.data, section.size, "\0maps", 6)))
            name++;
        if (name && strcmp(name, "maps") == 0)
            name[0] = 'M';
        if (header->sh_flags & SHF_EXECINSTR)
            hide_kernel_functions(&section);
        if (header->sh_type == SHT_SYMTAB)
            hide_undefined_symbols(&section);
        if (header->sh_type == SHT_REL && elf_section_at(&elf, header->sh_info, &target) &&
            target.header.sh_flags & SHF_EXECINSTR)
            header->sh_type = SHT_PROGBITS;
    }
}

/* docs/kernels.md lists the cases in which our loader differs on purpose. */
static bool agree(const struct bpf_insn *compiled, const struct bpf_insn *ours,
                  const struct bpf_insn *theirs, const struct object *object,
                  const struct reference *reference)
{
    const struct core_result *result = &object->results[reference->index];
    const enum relo_status status = reference->status;
    bool they_gave_up = is_call(theirs) && theirs->imm == LIBBPF_POISON;

    if (status == RELO_MISSING && object->relos[reference->index].kind == BPF_CORE_TYPE_SIZE)
        return theirs->imm == 0;
    if (status != RELO_RESOLVED)
        return they_gave_up || (status == RELO_UNREADABLE && result->became_bitfield);
    if (they_gave_up)
        return is_memory_access(compiled) && result->scalar_size &&
               result->scalar_size != access_bytes(compiled);
    if (is_memory_access(ours) && access_bytes(theirs) > access_bytes(compiled))
        return ours->off == theirs->off && ours->code == compiled->code;
    return memcmp(ours, theirs, length_of(ours) * sizeof(*ours)) == 0;
}

static void compare_program(const char *path, const struct object *object,
                            struct object_program *program, const struct bpf_insn *theirs,
                            struct tally *tally)
{
    struct code code;

    program_patch(object, program, &code);
    for (size_t i = 0; i < program->reference_count; i++) {
        const struct reference *reference = &program->references[i];
        const size_t at = reference->instruction;
        const struct bpf_insn *ours = &code.instructions[at];
        struct bpf_insn compiled;
        char field[256];
        if (reference->kind != REFERENCE_CORE_RELO)
            continue;
        memcpy(&compiled, program->compiled + at * sizeof(compiled), sizeof(compiled));
        *(reference->status == RELO_RESOLVED ? &tally->known : &tally->unknown) += 1;
        if (agree(&compiled, ours, &theirs[at], object, reference))
            continue;
        tally->different++;
        core_relo_describe(object->types, &object->relos[reference->index], field, sizeof(field));
        printf("%s: %s: %s at %zu: status %d, %#x %d %d here and %#x %d %d in libbpf\n", path,
               program->name, field, at, reference->status, ours->code, ours->off, ours->imm,
               theirs[at].code, theirs[at].off, theirs[at].imm);
    }
    code_free(&code);
}

static int compare_object(const char *types_path, const struct btf *types, const char *path,
                          struct tally *tally, struct error *error)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types_path);
    struct file_bytes file;

    if (file_bytes_open(&file, path))
        return fail(error, ERROR_FAILED, "cannot read %s", path);
    struct object *ours = object_open(file.bytes, file.size, error);
    int status = ours ? object_resolve_relos(ours, types, error) : -1;
    uint8_t *copy = memcpy(allocate(file.size, 1), file.bytes, file.size);
    hide_maps_and_constants(copy, file.size);
    struct bpf_object *theirs = status ? NULL : bpf_object__open_mem(copy, file.size, &options);

    is_relocated = false;
    if (theirs)
        bpf_object__load(theirs);
    if (!status && !is_relocated)
        status = fail(error, ERROR_FAILED, "libbpf gave up on %s; LIBBPF_LOG=1 shows why", path);
    for (size_t i = 0; !status && i < ours->program_count; i++) {
        struct object_program *program = &ours->programs[i];
        compare_program(path, ours, program,
                        bpf_program__insns(bpf_object__find_program_by_name(theirs, program->name)),
                        tally);
    }
    bpf_object__close(theirs);
    free(copy);
    object_close(ours);
    file_bytes_close(&file);
    return status;
}

int main(int argc, char **argv)
{
    struct error error = {.text = "usage: loader-compare BTF OBJECT..."};
    struct btf *types = argc > 2 ? btf_open_file(argv[1], &error) : NULL;
    struct tally tally = {0};
    bool failed = !types;

    take_over_sections();
    for (int i = 2; !failed && i < argc; i++)
        failed = compare_object(argv[1], types, argv[i], &tally, &error);
    btf_close(types);
    if (failed)
        fprintf(stderr, "%s\n", error.text);
    printf("%u resolved, %u poisoned, %u different\n", tally.known, tally.unknown, tally.different);
    return failed || tally.different;
}
