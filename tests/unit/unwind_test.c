/* Unwind tables written by hand, for one function at 0x1000, and an ELF file damaged at random. */
#include "base/memory.h"
#include "check.h"
#include "loader/elf.h"
#include "offcpu/stack_signature.h"
#include "os/file_bytes.h"
#include "symbols/image.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FUNCTION 0x1000
#define TOP 0x7000
#define PROGRAM(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})

enum {
    DEF_CFA = 0x0c,
    DEF_CFA_OFFSET = 0x0e,
    DEF_CFA_EXPRESSION,
    REMEMBER = 0x0a,
    RESTORE,
    ADVANCE = 0x40,
    SAME_VALUE = 0x08,
};

static uint64_t saved[SAVED_WORDS], words[64];
static const struct stack_copy stack = {saved, (const uint8_t *)words, sizeof(words)};
static struct call_chain chain;
static uint64_t spent_bytes;

static const struct cfi *only_table(void *context, uint64_t *address)
{
    (void)address;
    return context;
}

static void put_fixed(struct encoder *out, size_t size, uint64_t number)
{
    encode_bytes(out, &number, size);
}

/* At first the return address is on top of the stack. */
static void unwind_with(const uint8_t *program, size_t size, uint64_t address)
{
    const uint8_t common[] = {
        0, 0, 0, 0, 1, 0, 1, 0x78, DWARF_IP, DEF_CFA, DWARF_SP, 8, 0x80 | DWARF_IP, 1};
    struct encoder table = {0};
    struct cfi cfi;

    put_fixed(&table, 4, sizeof(common));
    encode_bytes(&table, common, sizeof(common));
    put_fixed(&table, 4, 20 + size);
    put_fixed(&table, 4, table.size);
    put_fixed(&table, 8, FUNCTION);
    put_fixed(&table, 8, 0x100);
    encode_bytes(&table, program, size);
    cfi_open(&cfi, (struct file_region){table.bytes, table.size, 0}, (struct file_region){0});
    saved[SAVED_IP] = address;
    saved[SAVED_SP] = TOP;
    unwind(&stack, only_table, &cfi, &chain);
    cfi_close(&cfi);
    encoder_free(&table);
}

TEST(the_rule_is_that_of_the_instruction)
{
    static const uint8_t program[] = {ADVANCE | 4, DEF_CFA_OFFSET, 24,
                                      ADVANCE | 4, REMEMBER,       DEF_CFA_OFFSET,
                                      16,          ADVANCE | 4,    RESTORE};
    static const unsigned slots[] = {0, 2, 1, 2};

    words[0] = 0x5001, words[1] = 0x5101, words[2] = 0x5201;
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        unwind_with(program, sizeof(program), FUNCTION + 4 * i + 3);
        CHECK_EQUAL(chain.count, 2);
        CHECK_EQUAL(chain.addresses[1], words[slots[i]] - 1);
        CHECK_EQUAL(chain.slots[1], TOP + 8 * slots[i]);
    }
}

TEST(a_signature_has_each_return_address)
{
    struct stack_signature signature;

    words[1] = FUNCTION + 1, words[3] = 0x5001;
    unwind_with(PROGRAM(DEF_CFA_OFFSET, 16), FUNCTION);
    CHECK(signature_of_user_stack(&stack, &chain, &signature));
    CHECK_EQUAL(signature.count, 2);
    CHECK_EQUAL(signature.offsets[1], 24);
    CHECK_EQUAL(signature.words[1], 0x5001);

    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = FUNCTION + 1;
    unwind_with(PROGRAM(0), FUNCTION);
    CHECK_EQUAL(chain.count, COUNT_OF(words) + 1);
    CHECK(!signature_of_user_stack(&stack, &chain, &signature));
}

static void check_stuck(const uint8_t *program, size_t size)
{
    words[0] = 0x5001;
    unwind_with(program, size, FUNCTION);
    CHECK_EQUAL(chain.count, 1);
    CHECK(!chain.is_complete);
}

TEST(hostile_tables_cost_only_the_callers)
{
    check_stuck(PROGRAM(DEF_CFA_EXPRESSION, 3, 0x2f, 0xfd, 0xff));       /* jumps to itself */
    check_stuck(PROGRAM(DEF_CFA_EXPRESSION, 4, 0x30, 0x2f, 0xfc, 0xff)); /* pushes for ever */
    check_stuck(PROGRAM(DEF_CFA_EXPRESSION, 100, 0x30));                 /* is cut short */
    check_stuck(PROGRAM(DEF_CFA_EXPRESSION, 2, 0x30, 0x06));             /* reads address 0 */
    check_stuck(PROGRAM(DEF_CFA_OFFSET, 0, SAME_VALUE, DWARF_IP));       /* is its own caller */
    check_stuck(PROGRAM(DEF_CFA_OFFSET, 0xff, 0xff, 0x7f));              /* lies beyond the copy */
    check_stuck(PROGRAM(DEF_CFA, 99, 8));
    check_stuck(PROGRAM(RESTORE));

    uint8_t *huge = allocate(2 * UNWIND_BUDGET, 1);

    check_stuck(huge, 2 * UNWIND_BUDGET);
    memset(huge, REMEMBER, 100);
    check_stuck(huge, 100);
    free(huge);
}

static struct image *image_of(const void *bytes, size_t size, int *fd)
{
    spent_bytes = 0;
    *fd = memfd_create("image", 0);
    CHECK_EQUAL(write(*fd, bytes, size), size);
    return image_open(dup(*fd), &spent_bytes);
}

/* Reads all that can be read, unwinds from every function, and counts those named "main". */
static int use_up(struct image *image)
{
    struct symbol_table table = {0};
    int mains = 0;

    image_add_symbols(image, &table, &spent_bytes);
    symbols_sort(&table);
    for (size_t i = 0; i < table.count; i++) {
        char *name = symbol_name(&table.symbols[i]);

        mains += strcmp(name, "main") == 0;
        free(name);
        saved[SAVED_IP] = table.symbols[i].start + table.symbols[i].size / 2;
        unwind(&stack, only_table, (void *)image_cfi(image), &chain);
    }
    image_cfi(image);
    symbols_free(&table);
    image_close(image);
    return mains;
}

TEST(a_damaged_file_is_never_read_out_of_bounds)
{
    struct file_bytes file;
    uint64_t seed = 1;
    int fd;

    CHECK_EQUAL(file_bytes_open(&file, BUILD_DIR "/tenant"), 0);
    CHECK_EQUAL(use_up(image_of(file.bytes, file.size, &fd)), 1);

    uint8_t *bytes = allocate(file.size, 1);

    for (int round = 0; round < 2000; round++) {
        memcpy(bytes, file.bytes, file.size);
        for (uint64_t changes = test_random(&seed) % 200; changes; changes--) {
            size_t at = test_random(&seed) % file.size;

            /* Most of the file is padding. */
            while (at + 1 < file.size && !bytes[at] && changes % 4)
                at++;
            bytes[at] = (uint8_t)test_random(&seed);
        }

        struct image *image =
            image_of(bytes, round % 8 ? file.size : test_random(&seed) % file.size, &fd);

        if (image)
            use_up(image);
        close(fd);
    }
    free(bytes);
    file_bytes_close(&file);
}

TEST(a_huge_table_is_not_read)
{
    static const uint64_t sizes[][3] = {
        /* of the names, spent already, whether they are read */
        {2 * IMAGE_LARGE_TABLE_BYTES, 0, true},
        {2 * IMAGE_LARGE_TABLE_BYTES, IMAGE_READ_BUDGET_BYTES / 2, false},
        {IMAGE_LARGE_TABLE_BYTES, IMAGE_READ_BUDGET_BYTES / 2, true},
        {IMAGE_LARGE_TABLE_BYTES, IMAGE_READ_BUDGET_BYTES - IMAGE_LARGE_TABLE_BYTES, false},
        {IMAGE_MAX_TABLE_BYTES + 1, 0, false},
    };
    struct file_bytes file;
    struct elf elf;
    struct elf_section names;
    struct error error;

    CHECK_EQUAL(file_bytes_open(&file, BUILD_DIR "/tenant"), 0);
    CHECK(elf_open(&elf, file.bytes, file.size, &error) == 0 &&
          elf_section_named(&elf, ".strtab", &names));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int fd = memfd_create("image", 0);

        names.header.sh_size = sizes[i][0];
        spent_bytes = sizes[i][1];
        CHECK(write(fd, file.bytes, file.size) > 0 &&
              ftruncate(fd, 2 * IMAGE_MAX_TABLE_BYTES) == 0);
        CHECK(pwrite(fd, &names.header, sizeof(names.header),
                     (off_t)(elf.header.e_shoff + names.index * sizeof(names.header))) > 0);
        CHECK_EQUAL(use_up(image_open(fd, &spent_bytes)), sizes[i][2]);
    }
    file_bytes_close(&file);
}

TEST(a_file_that_is_emptied_later_keeps_its_symbols)
{
    struct file_bytes file;
    int fd;

    CHECK_EQUAL(file_bytes_open(&file, BUILD_DIR "/tenant"), 0);

    struct image *image = image_of(file.bytes, file.size, &fd);

    CHECK_EQUAL(ftruncate(fd, 0), 0);
    CHECK_EQUAL(use_up(image), 1);
    close(fd);
    file_bytes_close(&file);
}
