#include "symbols/image.h"

#include "base/memory.h"
#include "base/units.h"
#include "loader/elf.h"
#include "symbols/elf_functions.h"
#include "symbols/go_table.h"
#include "symbols/xz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_BYTES (UINT64_C(16) << 30)
#define MAX_HEADER_BYTES (UINT64_C(4) << 20)
#define MAX_SEGMENTS 64
#define MAX_NOTE_BYTES 4096
#define SLACK_BYTES 1 /* ends any string, even if the file changes between two reads */

struct image {
    int fd;                /* while it is read; -1 for one in memory */
    uint64_t *spent_bytes; /* while it is read */
    uint8_t *bytes;        /* as long as the file, and zero wherever nothing has been read */
    size_t size;
    bool is_mapped;
    struct elf elf;
    struct file_region frames, frames_header, debug_data;
    struct elf_functions functions[2];
    struct go_table go;
    struct encoder unpacked;
    struct cfi cfi;
    bool has_cfi;
    char build_id[2 * BUILD_ID_MAX_BYTES + 1];
};

bool read_budget_take(uint64_t *spent_bytes, uint64_t size)
{
    uint64_t most = IMAGE_READ_BUDGET_BYTES / (size > IMAGE_LARGE_TABLE_BYTES ? 2 : 1);

    if (*spent_bytes + size > most)
        return false;
    __atomic_fetch_add(spent_bytes, size, __ATOMIC_RELAXED);
    return true;
}

static bool fetch(struct image *image, uint64_t offset, uint64_t size, uint64_t most)
{
    if (offset > image->size || size > image->size - offset || size > most)
        return false;
    if (image->fd >= 0 && !read_budget_take(image->spent_bytes, size))
        return false;
    while (image->fd >= 0 && size) {
        ssize_t count = pread(image->fd, image->bytes + offset, size, (off_t)offset);

        if (count <= 0)
            return false;
        offset += (uint64_t)count;
        size -= (uint64_t)count;
    }
    return true;
}

static struct file_region fetch_section(struct image *image, const struct elf_section *section)
{
    if (!section->data ||
        !fetch(image, section->header.sh_offset, section->size, IMAGE_MAX_TABLE_BYTES))
        return (struct file_region){0};
    return (struct file_region){section->data, section->size, section->header.sh_addr};
}

static struct file_region fetch_named(void *context, const char *name)
{
    struct image *image = context;
    struct elf_section section;

    return elf_section_named(&image->elf, name, &section) ? fetch_section(image, &section)
                                                          : (struct file_region){0};
}

static struct file_region fetch_segment(struct image *image, const struct elf_segment *segment)
{
    if (!segment->data ||
        !fetch(image, segment->header.p_offset, segment->size, IMAGE_MAX_TABLE_BYTES))
        return (struct file_region){0};
    return (struct file_region){segment->data, segment->size, segment->header.p_vaddr};
}

/* A file with missing or broken section headers can still run, so its segments are still used. */
static bool read_headers(struct image *image)
{
    Elf64_Ehdr header;
    Elf64_Shdr names;
    struct error error;

    if (!fetch(image, 0, sizeof(header), sizeof(header)))
        return false;
    memcpy(&header, image->bytes, sizeof(header));
    fetch(image, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr), MAX_HEADER_BYTES);
    if (fetch(image, header.e_shoff, header.e_shnum * sizeof(names), MAX_HEADER_BYTES) &&
        header.e_shstrndx < header.e_shnum) {
        memcpy(&names, image->bytes + header.e_shoff + header.e_shstrndx * sizeof(names),
               sizeof(names));
        fetch(image, names.sh_offset, names.sh_size, MAX_HEADER_BYTES);
        if (elf_open(&image->elf, image->bytes, image->size, &error) == 0)
            return true;
    }
    if (image->fd < 0)
        return false;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    memcpy(image->bytes, &header, sizeof(header));
    return elf_open(&image->elf, image->bytes, image->size, &error) == 0;
}

static bool next_segment(const struct image *image, uint32_t type, size_t *index,
                         struct elf_segment *segment)
{
    while (*index < min_u64(image->elf.segment_count, MAX_SEGMENTS)) {
        if (elf_segment_at(&image->elf, (*index)++, segment) && segment->header.p_type == type)
            return true;
    }
    return false;
}

static void read_build_id(struct image *image)
{
    struct elf_segment notes;

    for (size_t index = 0; next_segment(image, PT_NOTE, &index, &notes);) {
        if (!notes.data || !fetch(image, notes.header.p_offset, notes.size, MAX_NOTE_BYTES))
            continue;
        for (struct decoder in = decoder_of(notes.data, notes.size); decoder_left(&in);) {
            uint64_t name_size = dwarf_fixed(&in, 4), size = dwarf_fixed(&in, 4);
            uint64_t type = dwarf_fixed(&in, 4);
            const uint8_t *name = decode_bytes(&in, (name_size + 3) / 4 * 4);
            const uint8_t *id = decode_bytes(&in, (size + 3) / 4 * 4);

            if (in.failed || type != NT_GNU_BUILD_ID || name_size != 4 ||
                memcmp(name, "GNU", 4) != 0 || size < 2 || size > BUILD_ID_MAX_BYTES)
                continue;
            for (size_t i = 0; i < size; i++)
                snprintf(image->build_id + 2 * i, 3, "%02x", id[i]);
        }
    }
}

static void read_unwind_tables(struct image *image)
{
    struct elf_segment segment;
    size_t index = 0;

    if (next_segment(image, PT_GNU_EH_FRAME, &index, &segment))
        image->frames_header = fetch_segment(image, &segment);
    image->frames = fetch_named(image, ".eh_frame");
    /* Without sections, .eh_frame is somewhere in the segment that holds its header. */
    for (index = 0; image->frames_header.size && next_segment(image, PT_LOAD, &index, &segment);) {
        if (!image->frames.size &&
            image->frames_header.address - segment.header.p_vaddr < segment.size)
            image->frames = fetch_segment(image, &segment);
    }
}

static struct elf_functions read_functions(struct image *image, const char *name)
{
    struct elf_section entries, names;

    if (!elf_section_named(&image->elf, name, &entries) ||
        !elf_section_at(&image->elf, entries.header.sh_link, &names))
        return (struct elf_functions){0};
    return (struct elf_functions){fetch_section(image, &entries), fetch_section(image, &names)};
}

static struct image *read_tables(struct image *image)
{
    if (!image->bytes || !read_headers(image)) {
        image_close(image);
        return NULL;
    }
    read_build_id(image);
    read_unwind_tables(image);
    image->functions[0] = read_functions(image, ".symtab");
    image->functions[1] = read_functions(image, ".dynsym");
    image->debug_data = fetch_named(image, ".gnu_debugdata");
    image->go = go_table_find(fetch_named, image);
    return image;
}

struct image *image_open(int fd, uint64_t *spent_bytes)
{
    struct stat status;

    if (fd < 0)
        return NULL;

    struct image *image = allocate(1, sizeof(*image));

    image->fd = fd;
    image->spent_bytes = spent_bytes;
    if (fstat(fd, &status) == 0 && (uint64_t)status.st_size <= MAX_FILE_BYTES) {
        image->size = (size_t)status.st_size;

        void *bytes = mmap(NULL, image->size + SLACK_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        image->is_mapped = bytes != MAP_FAILED;
        image->bytes = image->is_mapped ? bytes : NULL;
        if (image->is_mapped)
            madvise(bytes, image->size, MADV_NOHUGEPAGE);
    }
    image = read_tables(image);
    close(fd);
    return image;
}

static struct image *image_in_memory(void *bytes, size_t size)
{
    struct image *image = allocate(1, sizeof(*image));

    *image = (struct image){.fd = -1, .bytes = bytes, .size = size};
    return read_tables(image);
}

struct image *image_of_vdso(void)
{
    Elf64_Ehdr *header = (void *)getauxval(AT_SYSINFO_EHDR);

    return image_in_memory(header,
                           header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0);
}

void image_close(struct image *image)
{
    if (!image)
        return;
    cfi_close(&image->cfi);
    encoder_free(&image->unpacked);
    if (image->is_mapped)
        munmap(image->bytes, image->size + SLACK_BYTES);
    free(image);
}

const char *image_build_id(const struct image *image)
{
    return image->build_id;
}

bool image_address(const struct image *image, uint64_t offset, uint64_t *address)
{
    struct elf_segment segment;

    for (size_t index = 0; next_segment(image, PT_LOAD, &index, &segment);) {
        if (offset - segment.header.p_offset < segment.header.p_filesz) {
            *address = offset - segment.header.p_offset + segment.header.p_vaddr;
            return true;
        }
    }
    return false;
}

const struct cfi *image_cfi(struct image *image)
{
    if (!image->has_cfi)
        cfi_open(&image->cfi, image->frames, image->frames_header);
    image->has_cfi = true;
    return &image->cfi;
}

bool image_is_go(const struct image *image)
{
    return image->go.region.size;
}

/* .gnu_debugdata is a packed ELF file, whose .symtab has the functions that .dynsym lacks. */
static void add_packed_symbols(struct image *image, struct symbol_table *table,
                               uint64_t *spent_bytes)
{
    if (!image->debug_data.size || *spent_bytes > IMAGE_READ_BUDGET_BYTES / 2)
        return;

    bool is_whole = xz_unpack(image->debug_data.bytes, image->debug_data.size,
                              IMAGE_MAX_UNPACKED_BYTES, &image->unpacked);
    struct image *inner =
        is_whole ? image_in_memory(image->unpacked.bytes, image->unpacked.size) : NULL;

    *spent_bytes += image->unpacked.size;
    if (inner)
        elf_functions_add(&inner->functions[0], table);
    image_close(inner);
}

void image_add_symbols(struct image *image, struct symbol_table *table, uint64_t *spent_bytes)
{
    for (size_t i = 0; i < COUNT_OF(image->functions); i++)
        elf_functions_add(&image->functions[i], table);
    go_table_add_symbols(&image->go, table);
    add_packed_symbols(image, table, spent_bytes);
}
