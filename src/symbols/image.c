#include "symbols/image.h"

#include "base/memory.h"
#include "base/units.h"
#include "loader/elf.h"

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
    int fd;         /* -1 for the vDSO */
    uint8_t *bytes; /* as long as the file, and zero wherever nothing has been read */
    size_t size;
    uint64_t *spent_bytes;
    struct elf elf;
    struct cfi cfi;
    bool has_cfi;
    char build_id[2 * BUILD_ID_MAX_BYTES + 1];
};

bool read_budget_take(uint64_t *spent_bytes, uint64_t size)
{
    uint64_t most = IMAGE_READ_BUDGET_BYTES / (size > IMAGE_LARGE_TABLE_BYTES ? 2 : 1);

    if (*spent_bytes + size > most)
        return false;
    *spent_bytes += size;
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

static bool fetch_section(struct image *image, const struct elf_section *section)
{
    return section->data &&
           fetch(image, section->header.sh_offset, section->size, IMAGE_MAX_TABLE_BYTES);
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

static struct image *finish_opening(struct image *image)
{
    if (image->bytes && read_headers(image)) {
        read_build_id(image);
        return image;
    }
    image_close(image);
    return NULL;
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

        image->bytes = bytes == MAP_FAILED ? NULL : bytes;
        if (image->bytes)
            madvise(bytes, image->size, MADV_NOHUGEPAGE);
    }
    return finish_opening(image);
}

struct image *image_of_vdso(void)
{
    Elf64_Ehdr *header = (void *)getauxval(AT_SYSINFO_EHDR);
    struct image *image = allocate(1, sizeof(*image));

    image->fd = -1;
    image->bytes = (uint8_t *)header;
    image->size = header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0;
    return finish_opening(image);
}

void image_close(struct image *image)
{
    if (!image)
        return;
    cfi_close(&image->cfi);
    if (image->fd >= 0) {
        close(image->fd);
        if (image->bytes)
            munmap(image->bytes, image->size + SLACK_BYTES);
    }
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

/* Without sections, .eh_frame is somewhere in the segment that holds its header. */
static struct file_region frames_around(struct image *image, uint64_t address)
{
    struct elf_segment segment;

    for (size_t index = 0; next_segment(image, PT_LOAD, &index, &segment);) {
        if (address - segment.header.p_vaddr < segment.size &&
            fetch(image, segment.header.p_offset, segment.size, IMAGE_MAX_TABLE_BYTES))
            return (struct file_region){segment.data, segment.size, segment.header.p_vaddr};
    }
    return (struct file_region){0};
}

const struct cfi *image_cfi(struct image *image)
{
    struct file_region frames = {0}, header = {0};
    struct elf_section section;
    struct elf_segment segment;
    size_t index = 0;

    if (image->has_cfi)
        return &image->cfi;
    if (next_segment(image, PT_GNU_EH_FRAME, &index, &segment) && segment.data &&
        fetch(image, segment.header.p_offset, segment.size, IMAGE_MAX_TABLE_BYTES))
        header = (struct file_region){segment.data, segment.size, segment.header.p_vaddr};
    if (elf_section_named(&image->elf, ".eh_frame", &section) && fetch_section(image, &section))
        frames = (struct file_region){section.data, section.size, section.header.sh_addr};
    else if (header.size)
        frames = frames_around(image, header.address);
    cfi_open(&image->cfi, frames, header);
    image->has_cfi = true;
    return &image->cfi;
}

/* Ranks a function's aliases: fewest leading underscores first, then exported, then shortest. */
static uint32_t rank_of(const char *name, size_t room, const Elf64_Sym *entry)
{
    uint32_t length = (uint32_t)strnlen(name, min_u64(room, 255)), underscores = 0;

    while (underscores < min_u64(length, 3) && name[underscores] == '_')
        underscores++;
    return (3 - underscores) << 9 | (ELF64_ST_BIND(entry->st_info) != STB_LOCAL) << 8 |
           (255 - length);
}

static void add_symbols(struct image *image, const struct elf_section *section,
                        struct symbol_table *table)
{
    struct elf_section names;
    Elf64_Sym entry;

    if (!elf_section_at(&image->elf, section->header.sh_link, &names) ||
        !fetch_section(image, section) || !fetch_section(image, &names))
        return;
    for (size_t at = 0; at + sizeof(entry) <= section->size; at += sizeof(entry)) {
        memcpy(&entry, section->data + at, sizeof(entry));

        unsigned type = ELF64_ST_TYPE(entry.st_info);

        /* A symbol without a size would cover every stripped function after it. */
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF ||
            !entry.st_size || entry.st_name >= names.size || !names.data[entry.st_name])
            continue;

        const char *name = (const char *)names.data + entry.st_name;
        uint32_t room = (uint32_t)min_u64(names.size - entry.st_name, SYMBOL_MAX_NAME);

        symbols_add(table, (struct symbol){entry.st_value, entry.st_size, name, room,
                                           rank_of(name, room, &entry)});
    }
}

void image_add_symbols(struct image *image, struct symbol_table *table)
{
    static const char *const names[] = {".symtab", ".dynsym"};
    struct elf_section section;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (elf_section_named(&image->elf, names[i], &section))
            add_symbols(image, &section, table);
    }
}
