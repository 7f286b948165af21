#include "recording/recording_dir.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"
#include "os/files.h"
#include "os/output_files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Names are START-RUN-SEQUENCE-HOST, or for a capture START-OWNER-SEQUENCE, and sort by time. */
#define STAMP_FORMAT "%Y%m%dT%H%M%SZ"
#define NAME_PATTERN "########T######Z-########-"
#define STAMP_LENGTH 16
#define UNFINISHED_CAPTURE ".unfinished" CAPTURE_SUFFIX

static int open_and_lock(const char *path, struct error *error)
{
    int fd = output_directory_open(path, error);

    if (fd < 0)
        return -1;
    /* The kernel drops a flock when its holder exits, so kill -9 leaves no stale lock. */
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        fail(error, ERROR_FAILED,
             "another schedblame is recording in %s; stop it, or choose another directory", path);
    else if (faccessat(fd, ".", W_OK, 0) < 0 && (errno == EACCES || errno == EROFS))
        fail(error, ERROR_FAILED, "cannot write to %s: %s", path, strerror(errno));
    else
        return fd;
    close(fd);
    return -1;
}

int recording_dir_open(struct recording_dir *dir, const char *path, struct error *error)
{
    *dir = (struct recording_dir){.file = -1, .fd = open_and_lock(path, error)};
    dir->path = dir->fd < 0 ? NULL : copy_string(path);
    return dir->path ? 0 : -1;
}

/* Whether the path no longer leads to the directory that is open. */
static bool is_misplaced(const struct recording_dir *dir)
{
    struct stat opened, named;

    if (stat(dir->path, &named) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return fstat(dir->fd, &opened) == 0 &&
           (opened.st_dev != named.st_dev || opened.st_ino != named.st_ino);
}

/* Call it only with no file open. */
static int reopen(struct recording_dir *dir, struct error *error)
{
    int fd = open_and_lock(dir->path, error);

    if (fd < 0)
        return -1;
    close(dir->fd);
    dir->fd = fd;
    recording_dir_prune(dir, 0, 0);
    return 0;
}

static void end_file(struct recording_dir *dir)
{
    if (dir->file >= 0) {
        if (!dir->file_bytes)
            unlinkat(dir->fd, dir->name, 0);
        close(dir->file);
    }
    dir->file = -1;
    dir->file_bytes = 0;
}

void recording_dir_close(struct recording_dir *dir)
{
    end_file(dir);
    close(dir->fd);
    free(dir->path);
}

static size_t write_stamp(char *text, int64_t time_ms)
{
    time_t seconds = time_ms / MS_PER_S;
    struct tm parts;

    return strftime(text, STAMP_LENGTH + 1, STAMP_FORMAT, gmtime_r(&seconds, &parts));
}

void recording_dir_begin_file(struct recording_dir *dir, const struct origin *origin,
                              int64_t start_ms)
{
    char host[sizeof(origin->host)];

    end_file(dir);
    memcpy(host, origin->host, sizeof(host));
    for (char *at = host; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-' && *at != '.')
            *at = '_';
    size_t length = write_stamp(dir->name, start_ms);
    snprintf(dir->name + length, sizeof(dir->name) - length,
             "-%08" PRIx32 "-%04" PRIu64 "-%s" RECORDING_SUFFIX, (uint32_t)origin->run,
             origin->sequence, host);
}

void capture_name(char name[CAPTURE_NAME_SIZE], int64_t time_ms, uint32_t owner, unsigned sequence)
{
    size_t length = write_stamp(name, time_ms);

    snprintf(name + length, CAPTURE_NAME_SIZE - length, "-%08" PRIx32 "-%04u" CAPTURE_SUFFIX, owner,
             sequence);
}

bool recording_dir_file_is_gone(const struct recording_dir *dir)
{
    struct stat status;

    return dir->file >= 0 &&
           ((fstat(dir->file, &status) == 0 && !status.st_nlink) || is_misplaced(dir));
}

static int cannot_append(const struct recording_dir *dir, int reason, struct error *error)
{
    return fail(error, ERROR_FAILED, "cannot write to %s/%s: %s", dir->path, dir->name,
                strerror(reason));
}

int recording_dir_append(struct recording_dir *dir, const struct encoder *bytes,
                         struct error *error)
{
    if (dir->file < 0 && is_misplaced(dir) && reopen(dir, error) < 0)
        return -1;
    if (dir->budget.max_bytes && dir->stored_bytes + bytes->size > dir->budget.max_bytes)
        recording_dir_prune(dir, 0, bytes->size);
    /* O_EXCL refuses whatever may have been planted under the name, links and FIFOs included. */
    if (dir->file < 0)
        dir->file =
            openat(dir->fd, dir->name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (dir->file < 0)
        return cannot_append(dir, errno, error);

    size_t written = write_fully(dir->file, bytes->bytes, bytes->size);
    int reason = errno;
    /* If ftruncate() fails too, readers skip the partial record. */
    if (written < bytes->size && ftruncate(dir->file, (off_t)dir->file_bytes) == 0)
        written = 0;
    dir->file_bytes += written;
    dir->stored_bytes += written;
    return written == bytes->size ? 0 : cannot_append(dir, reason, error);
}

void recording_dir_sync(const struct recording_dir *dir)
{
    if (dir->file >= 0)
        fdatasync(dir->file);
}

struct stored_file {
    char *name;
    uint64_t size;
};

/* Only files named this way are deleted, so renaming a recording keeps it. */
static bool is_our_name(const char *name)
{
    for (size_t i = 0; NAME_PATTERN[i]; i++)
        if (NAME_PATTERN[i] == '#' ? !isxdigit((unsigned char)name[i]) : name[i] != NAME_PATTERN[i])
            return false;
    return text_ends_with(name, RECORDING_SUFFIX) || text_ends_with(name, CAPTURE_SUFFIX);
}

static bool is_capture(const struct stored_file *file)
{
    return text_ends_with(file->name, CAPTURE_SUFFIX);
}

static void free_files(struct stored_file *files, size_t count)
{
    while (count)
        free(files[--count].name);
    free(files);
}

static int oldest_first(const void *left, const void *right)
{
    return strcmp(((const struct stored_file *)left)->name,
                  ((const struct stored_file *)right)->name);
}

static struct stored_file *list_files(int fd, size_t *count)
{
    int descriptor = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = descriptor < 0 ? NULL : fdopendir(descriptor);
    struct stored_file *files = NULL;
    size_t capacity = 0;
    struct stat status;

    *count = 0;
    for (const struct dirent *entry; stream && (entry = readdir(stream));)
        if (is_our_name(entry->d_name) &&
            fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode))
            *APPEND(files, *count, capacity) =
                (struct stored_file){copy_string(entry->d_name), (uint64_t)status.st_size};
    if (stream)
        closedir(stream);
    else if (descriptor >= 0)
        close(descriptor);
    if (files)
        qsort(files, *count, sizeof(*files), oldest_first);
    return files;
}

void recording_dir_prune(struct recording_dir *dir, int64_t now_ms, uint64_t coming_bytes)
{
    const struct recording_budget *budget = &dir->budget;
    int64_t oldest_ms = now_ms - (int64_t)(budget->max_age_ns / NS_PER_MS);
    char first_kept[STAMP_LENGTH + 1] = "";
    size_t count;
    struct stored_file *files = list_files(dir->fd, &count);

    /* A file is deleted once the whole of its hour is too old. */
    if (budget->max_age_ns && oldest_ms > 0)
        write_stamp(first_kept, oldest_ms - oldest_ms % HOUR_MS);
    dir->stored_bytes = 0;
    for (size_t i = 0; i < count; i++)
        dir->stored_bytes += files[i].size;
    for (size_t i = 0; i < count; i++) {
        bool crowded = budget->max_bytes && dir->stored_bytes + coming_bytes > budget->max_bytes;
        bool is_old = strcmp(files[i].name, first_kept) < 0;

        if ((crowded || is_old) && strcmp(files[i].name, dir->name) != 0 &&
            unlinkat(dir->fd, files[i].name, 0) == 0) {
            dir->stored_bytes -= files[i].size;
            dir->crowded_out |= !is_old && budget->max_age_ns && !is_capture(&files[i]);
        }
    }
    free_files(files, count);
}

char *recording_dir_newest(const struct recording_dir *dir)
{
    size_t count;
    struct stored_file *files = list_files(dir->fd, &count);
    char *path = NULL;

    for (size_t i = count; !path && i-- > 0;)
        if (!is_capture(&files[i]))
            path = format_string("%s/%s", dir->path, files[i].name);
    free_files(files, count);
    return path;
}

static uint64_t owner_of(const char *name)
{
    return 1 + strtoull(name + STAMP_LENGTH + 1, NULL, 16);
}

/* The workload with the most bytes of captures gives up its oldest, so none pushes the rest out. */
static void make_room_for(const struct recording_dir *dir, const struct capture_source *capture)
{
    size_t count;
    struct stored_file *files = list_files(dir->fd, &count);
    struct index bytes_by_owner = {0};
    uint64_t bytes = capture->size;

    for (size_t i = 0; i < count; i++) {
        if (!is_capture(&files[i]) || !strcmp(files[i].name, capture->name))
            files[i].size = 0;
        else
            index_put(&bytes_by_owner, owner_of(files[i].name))->number += files[i].size;
        bytes += files[i].size;
    }
    while (bytes > max_u64(dir->budget.max_bytes / CAPTURES_SHARE_DIVISOR, capture->size)) {
        uint64_t owner = index_largest(&bytes_by_owner);
        struct stored_file *oldest = files;

        while (!oldest->size || owner_of(oldest->name) != owner)
            oldest++;
        unlinkat(dir->fd, oldest->name, 0);
        index_put(&bytes_by_owner, owner)->number -= oldest->size;
        bytes -= oldest->size;
        oldest->size = 0;
    }
    index_free(&bytes_by_owner);
    free_files(files, count);
}

static bool write_capture(int directory, const struct capture_source *capture)
{
    int file = openat(directory, UNFINISHED_CAPTURE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool is_written = file >= 0;

    for (const struct encoder *piece; is_written && (piece = capture->read(capture->context));)
        is_written = write_fully(file, piece->bytes, piece->size) == piece->size;
    if (file >= 0)
        close_keeping_errno(file);
    return is_written && renameat(directory, UNFINISHED_CAPTURE, directory, capture->name) == 0;
}

int recording_dir_put_capture(struct recording_dir *dir, const struct capture_source *capture,
                              struct error *error)
{
    int result = 0;

    if (dir->budget.max_bytes) {
        make_room_for(dir, capture);
        recording_dir_prune(dir, 0, capture->size);
    }
    /* One left by a killed recorder would make O_EXCL fail for ever. */
    unlinkat(dir->fd, UNFINISHED_CAPTURE, 0);
    if (!write_capture(dir->fd, capture)) {
        result = fail(error, ERROR_FAILED, "cannot write to %s/%s: %s", dir->path, capture->name,
                      strerror(errno));
        unlinkat(dir->fd, UNFINISHED_CAPTURE, 0);
    }
    recording_dir_prune(dir, 0, 0);
    return result;
}
