/* What offcpu reads of a tenant's programs: ELF files, unwind tables, symbols and perf maps. */
#include "fuzz.h"

#include "base/memory.h"
#include "loader/elf.h"
#include "os/file_bytes.h"
#include "symbols/demangle.h"
#include "symbols/go_table.h"
#include "symbols/image.h"
#include "symbols/jit_names.h"
#include "symbols/mappings.h"
#include "symbols/unwind.h"
#include "symbols/xz.h"

#include <fcntl.h>
#include <stdlib.h>

#define PROGRAM BUILD_DIR "/tenant"
#define STACK_AT 0x7000
#define STACK_WORDS 32
#define MOST_UNPACKED (1 << 18)

static void check_symbols(struct symbol_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        uint64_t address = table->symbols[i].start + i % 3;
        const struct symbol *found = symbols_find(table, address);

        HOLDS(!i || table->symbols[i - 1].start <= table->symbols[i].start);
        if (!found)
            continue;
        HOLDS(found->start <= address && (!found->size || address - found->start < found->size));
        char *name = symbol_name(found);
        HOLDS(strlen(name) <= SYMBOL_MAX_NAME);
        jit_name_simplify(name);
        free(name);
    }
    symbols_free(table);
}

static const struct cfi *same_tables(void *cfi, uint64_t *address)
{
    (void)address;
    return cfi;
}

/* The stack holds addresses in the code and in itself, so that an unwinding can go on. */
static void unwind_from(const struct cfi *cfi, uint64_t address)
{
    uint64_t saved[SAVED_WORDS], words[STACK_WORDS];
    struct call_chain chain;

    for (size_t i = 0; i < SAVED_WORDS; i++)
        saved[i] = STACK_AT + 8 * (i % 4);
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = i % 2 ? address + 5 * i : STACK_AT + 8 * (i + 2);
    saved[SAVED_IP] = address;
    saved[SAVED_SP] = STACK_AT;
    unwind(&(struct stack_copy){saved, (const uint8_t *)words, sizeof(words)}, same_tables,
           (void *)cfi, &chain);
    HOLDS(chain.count <= UNWIND_MAX_FRAMES);
    HOLDS(cfi_function_start(cfi, address) <= address);
}

static void sow_programs(void)
{
    seed_file(PROGRAM);
}

TARGET(elf, sow_programs)
{
    uint64_t spent_bytes = 0, address;
    struct image *image = image_open(open(file_of(input), O_RDONLY | O_CLOEXEC), &spent_bytes);
    struct symbol_table table = {0};

    if (!image)
        return;
    HOLDS(!image_build_id(image)[strspn(image_build_id(image), "0123456789abcdef")]);
    image_add_symbols(image, &table, &spent_bytes);
    symbols_sort(&table);
    for (size_t i = 0; i < table.count && i < 8; i++)
        unwind_from(image_cfi(image), table.symbols[i].start + i);
    if (image_address(image, input.size / 4, &address))
        unwind_from(image_cfi(image), address);
    check_symbols(&table);
    image_close(image);
}

/* A stored chunk, and then each way that xz has to start packed ones. */
static void sow_packed(void)
{
    static const char *const commands[] = {
        "head -c 60 /dev/zero | gzip | xz",
        "head -c 3000 " PROGRAM " | xz",
        "head -c 3000 " PROGRAM " | xz --check=none --block-size=1000 --lzma2=lc=0,lp=2,pb=0",
    };
    static uint8_t bytes[4096];

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        FILE *packed = popen(commands[i], "r");

        seed(bytes, fread(bytes, 1, sizeof(bytes), packed));
        HOLDS(pclose(packed) == 0);
    }
}

TARGET(xz, sow_packed)
{
    struct encoder out = {0};

    xz_unpack(input.bytes, input.size, MOST_UNPACKED, &out);
    HOLDS(out.size <= MOST_UNPACKED);
    encoder_free(&out);
}

static const char *const go_sections[] = {".gopclntab", ".go.buildinfo", ".data.rel.ro",
                                          ".go.module", ".rela.dyn"};

static struct file_region go_section(void *regions, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(go_sections); i++) {
        if (strcmp(name, go_sections[i]) == 0)
            return ((struct file_region *)regions)[i];
    }
    return (struct file_region){0};
}

/* A table of one function, with the start of the code in each of the places that it can be. */
static void sow_go_tables(void)
{
    for (size_t kind = 0; kind < 3; kind++) {
        const struct {
            uint32_t magic, sizes;
            uint64_t counts[2], text_start, offsets[5];
            char names[16];
            uint32_t list[5];
        } table = {0xfffffff1,   0x08010000,         {1}, kind ? 0 : 0x1000, {72, [4] = 88},
                   "_main.main", {0, 12, 0x20, 0, 1}};
        const uint64_t module[23] = {[22] = 0x1000}, relocation[] = {24, 8, 0x1000};
        struct encoder out = {0};

        put_piece(&out, &table, kind == 1 ? 0 : sizeof(table));
        put_piece(&out, "Go", 2);
        put_piece(&out, &table, kind == 1 ? sizeof(table) : 0);
        put_piece(&out, module, kind == 2 ? sizeof(module) : 0);
        put_piece(&out, relocation, kind == 1 ? sizeof(relocation) : 0);
        seed(out.bytes, out.size);
        encoder_free(&out);
    }
}

TARGET(gopclntab, sow_go_tables)
{
    struct file_region regions[COUNT_OF(go_sections)];
    struct symbol_table table = {0};

    for (size_t i = 0; i < COUNT_OF(regions); i++) {
        struct input piece = take_piece(&input);

        regions[i] = (struct file_region){exact_copy(piece), piece.size, 0};
    }

    struct go_table go = go_table_find(go_section, regions);

    go_table_add_symbols(&go, &table);
    symbols_sort(&table);
    check_symbols(&table);
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        free((void *)regions[i].bytes);
}

struct table_addresses {
    uint64_t header, frames, code;
};

static void sow_tables(void)
{
    struct file_bytes file;
    struct elf elf;
    struct elf_section header, frames, code;
    struct error error;

    HOLDS(file_bytes_open(&file, PROGRAM) == 0);
    HOLDS(elf_open(&elf, file.bytes, file.size, &error) == 0);
    HOLDS(elf_section_named(&elf, ".eh_frame_hdr", &header));
    HOLDS(elf_section_named(&elf, ".eh_frame", &frames));
    /* The PLT's rules are expressions. */
    for (int i = 0; i < 4; i++) {
        struct encoder out = {0};

        HOLDS(elf_section_named(&elf, i / 2 ? ".plt" : ".text", &code));
        encode_bytes(&out,
                     &(struct table_addresses){header.header.sh_addr, frames.header.sh_addr,
                                               code.header.sh_addr},
                     sizeof(struct table_addresses));
        put_piece(&out, header.data, i % 2 ? header.size : 0);
        encode_bytes(&out, frames.data, frames.size);
        seed(out.bytes, out.size);
        encoder_free(&out);
    }
    file_bytes_close(&file);
}

TARGET(eh_frame, sow_tables)
{
    struct table_addresses at;
    struct cfi cfi;

    take(&input, &at, sizeof(at));
    struct input header = take_piece(&input);
    uint8_t *header_bytes = exact_copy(header), *frame_bytes = exact_copy(input);

    cfi_open(&cfi, (struct file_region){frame_bytes, input.size, at.frames},
             (struct file_region){header_bytes, header.size, at.header});
    for (uint64_t step = 1; step < 32; step += 6)
        unwind_from(&cfi, at.code + step * step);
    cfi_close(&cfi);
    free(frame_bytes);
    free(header_bytes);
}

static void sow_names(void)
{
    seed_texts((const char *[]){
        "_ZNSt6vectorIiSaIiEE9push_backERKi", "_ZN12_GLOBAL__N_16WorkerD2Ev.cold",
        "_ZZ4mainENKUlvE_clEv", "_ZN3fooplERKNS_1AES2_", "_Z4waitILi3EPFviEEvT0_",
        "_ZThn8_N4shop4Cart3addB5cxx11Ev", "_Z1fIJiA3_cM1AFvvEEXplT_Li1EEEDTcl1gfp_EEDpT_",
        "_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE",
        "_RNvNtCs1234_4shop4cart8checkout", "_RINvCs1234_4shop4waitRShEB2_",
        "_RNCNvXs_C4shopINtB4_4CartTlAhj3_EFUKCeEuDNtB4_3AnyEL_ENtB4_4Drop4drop0", NULL});
}

TARGET(demangle, sow_names)
{
    char *name = demangle((const char *)input.bytes, input.size);

    HOLDS(!name || (input.size <= DEMANGLE_MAX_INPUT && strlen(name) <= DEMANGLE_MAX_OUTPUT));
    free(name);
}

static void sow_maps(void)
{
    seed_texts((const char *[]){
        "7f00 20 LazyCompile:*tick app.js:3\n0x7f10 0x40 Ljava/lang/Thread;::run\n7f00 8 again\n",
        "ffffffff81000000 T schedule\nffffffffc0001000 t poll\t[virtio]\n0000000000000000 T hid\n",
        "1000-5000 r-xp 00002000 fe:01 77 /bin/a b\n2000-3000 rwxp 00000000 00:00 0\n"
        "4000-6000 r-xp 00000000 00:01 9   /memfd:jit (deleted)\n",
        NULL});
}

/* Perf maps, kallsyms and /proc/PID/maps. */
TARGET(symbol_maps, sow_maps)
{
    struct symbol_table table = {0};
    struct mappings mappings = {0};
    struct mapped_code code;
    char *text = text_copy_of(input);

    symbols_parse_perf_map(&table, (const char *)input.bytes, input.size);
    check_symbols(&table);
    table = (struct symbol_table){0};
    symbols_parse_kallsyms(&table, (const char *)input.bytes, input.size);
    check_symbols(&table);
    for (char *rest = text; rest;)
        if (mapped_code_parse(strsep(&rest, "\n"), &code))
            mappings_add(&mappings, (struct mapping){code.start, code.end, code.offset, 0});
    for (size_t i = 0; i < mappings.count; i++) {
        HOLDS(mappings_find(&mappings, mappings.items[i].start) == &mappings.items[i]);
        HOLDS(!i || mappings.items[i - 1].end <= mappings.items[i].start);
    }
    free(mappings.items);
    free(text);
}
