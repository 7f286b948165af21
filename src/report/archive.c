#include "report/archive.h"

#include "base/memory.h"
#include "output/message.h"
#include "report/when.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE 512
/* A header's size has eleven octal digits. */
#define MOST_GIB 7

/* POSIX's "ustar". Its numbers are octal text. */
struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type;
    char link[100], magic[6], version[2], owners_and_device[80], directory[167];
};

struct archive {
    FILE *out;
    const struct host_files *host;
    struct index captures; /* hashes of the host's that have been written */
    size_t written, left_out;
};

static void write_header(struct archive *archive, const char *name, uint64_t size, int64_t time_ms)
{
    struct tar_header header = {.mode = "0000600",
                                .uid = "0",
                                .gid = "0",
                                .type = '0',
                                .magic = "ustar",
                                .version = {'0', '0'}};
    const char *host = archive->host->name;
    unsigned sum = 0;

    memcpy(header.name, name, strlen(name));
    /* A recording from elsewhere chooses its host's name, which must not lead out of a directory.
     */
    for (size_t i = 0; host[i]; i++)
        header.directory[i] =
            (char)(isalnum((unsigned char)host[i]) || (i && strchr("-.#", host[i])) ? host[i]
                                                                                    : '_');
    snprintf(header.size, sizeof(header.size), "%011" PRIo64, size & 077777777777);
    snprintf(header.mtime, sizeof(header.mtime), "%011" PRIo64,
             (uint64_t)(time_ms / MS_PER_S) & 077777777777);
    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof(header.checksum), "%06o", sum & 0777777);
    fwrite(&header, sizeof(header), 1, archive->out);
}

static void leave_out(struct archive *archive, const char *path, const char *reason)
{
    print_message("%s: %s", path, reason);
    archive->left_out++;
}

/* A file that still grows is cut at some point, as by a crash, which readers allow for. */
static void add_member(struct archive *archive, const char *path, int64_t time_ms)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    struct mapped_file file;
    struct error error;

    if (strlen(name) > sizeof(((struct tar_header *)NULL)->name)) {
        leave_out(archive, path, "its name is longer than 100 bytes");
        return;
    }
    if (file_map(&file, path, MOST_GIB, &error) < 0) {
        leave_out(archive, path, error.text);
        return;
    }
    write_header(archive, name, file.size, time_ms);
    for (size_t at = 0; at < file.size; at += BLOCK_SIZE) {
        char block[BLOCK_SIZE] = {0};

        memcpy(block, (const char *)file.bytes + at, min_u64(BLOCK_SIZE, file.size - at));
        fwrite(block, BLOCK_SIZE, 1, archive->out);
    }
    archive->written++;
    file_unmap(&file);
}

/* One that the size budget has removed is no failure: `report --stalls` says that it is gone. */
static void add_captures(struct archive *archive, const char *recording, struct window window)
{
    struct error told_already;
    struct file_reader *reader = reader_open(recording, false, &told_already);
    struct incident *incident;

    for (size_t at = 0; reader && (incident = reader_next_incident(reader, &at, LAST_TIME_MS));) {
        if (*incident->capture && ms_of(incident->end_wall_ns) >= window.since_ms &&
            ms_of(incident->start_wall_ns) < window.until_ms &&
            !index_put(&archive->captures, hash_string(0, incident->capture))->number++) {
            char *path = host_find_capture(archive->host, incident->capture);

            if (path)
                add_member(archive, path, ms_of(incident->worst_wall_ns));
            free(path);
        }
        incident_free(incident);
    }
    reader_close(reader);
}

int archive_write(FILE *out, const struct file_set *set, struct window window, struct error *error)
{
    struct archive archive = {out, .left_out = set->unreadable_count};

    for (archive.host = set->hosts; archive.host < set->hosts + set->host_count; archive.host++) {
        for (size_t i = 0; i < archive.host->file_count && !ferror(out); i++) {
            const struct listed_file *file = &archive.host->files[i];

            if (!windows_overlap(file->info.times, window))
                continue;
            add_member(&archive, file->path, file->info.times.since_ms);
            add_captures(&archive, file->path, window);
        }
        index_free(&archive.captures);
    }
    if (!archive.written && !archive.left_out)
        return fail(error, ERROR_FAILED, "nothing was recorded in %s; the recordings span %s",
                    format_window(window).text, format_window(file_set_extent(set)).text);
    for (int i = 0; i < 2; i++)
        fwrite((char[BLOCK_SIZE]){0}, BLOCK_SIZE, 1, out);
    if (archive.left_out)
        return fail(error, ERROR_FAILED, "the archive lacks what could not be read");
    return 0;
}
