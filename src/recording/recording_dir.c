#include "recording/recording_dir.h"

#include "base/memory.h"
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

/* File names are START-RUN-SEQUENCE-HOST, so they sort by time. */
#define STAMP_FORMAT "%Y%m%dT%H%M%SZ"
#define NAME_PATTERN "########T######Z-########-"
#define STAMP_LENGTH 16

int recording_dir_open(struct recording_dir *dir, const char *path, struct error *error)
{
    *dir = (struct recording_dir){.file = -1, .fd = output_directory_open(path, error)};
    if (dir->fd < 0)
        return -1;
    /* The kernel drops a flock when its holder exits, so kill -9 leaves no stale lock. */
    if (flock(dir->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        fail(error, ERROR_FAILED,
             "another schedblame is recording in %s; stop it, or choose another directory", path);
    else if (faccessat(dir->fd, ".", W_OK, 0) < 0 && (errno == EACCES || errno == EROFS))
        fail(error, ERROR_FAILED, "cannot write to %s: %s", path, strerror(errno));
    else
        dir->path = copy_string(path);
    if (!dir->path)
        close(dir->fd);
    return dir->path ? 0 : -1;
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

bool recording_dir_file_is_gone(const struct recording_dir *dir)
{
    struct stat status;

    return dir->file >= 0 && fstat(dir->file, &status) == 0 && !status.st_nlink;
}

static int cannot_append(const struct recording_dir *dir, int reason, struct error *error)
{
    return fail(error, ERROR_FAILED, "cannot write to %s/%s: %s", dir->path, dir->name,
                strerror(reason));
}

int recording_dir_append(struct recording_dir *dir, const struct encoder *bytes,
                         struct error *error)
{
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
    size_t length = strlen(name), suffix = strlen(RECORDING_SUFFIX);

    for (size_t i = 0; NAME_PATTERN[i]; i++)
        if (NAME_PATTERN[i] == '#' ? !isxdigit((unsigned char)name[i]) : name[i] != NAME_PATTERN[i])
            return false;
    return strcmp(name + length - suffix, RECORDING_SUFFIX) == 0;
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

        if ((crowded || strcmp(files[i].name, first_kept) < 0) &&
            strcmp(files[i].name, dir->name) != 0 && unlinkat(dir->fd, files[i].name, 0) == 0)
            dir->stored_bytes -= files[i].size;
        free(files[i].name);
    }
    free(files);
}
