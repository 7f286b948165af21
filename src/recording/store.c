#include "recording/store.h"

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

/* A name is its start, the run and the sequence, then the host: so names sort by time. */
#define STAMP_FORMAT "%Y%m%dT%H%M%SZ"
#define NAME_PATTERN "########T######Z-########-"
#define STAMP_LENGTH 16

int store_open(struct store *store, const char *path, struct error *error)
{
    *store = (struct store){.file = -1, .directory = output_directory_open(path, error)};
    if (store->directory < 0)
        return -1;
    /* The kernel drops this lock with its holder, so even kill -9 leaves nothing to clear away. */
    if (flock(store->directory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        fail(error, ERROR_FAILED,
             "another schedblame is recording in %s; stop it, or choose another directory", path);
    else if (faccessat(store->directory, ".", W_OK, 0) < 0 && (errno == EACCES || errno == EROFS))
        fail(error, ERROR_FAILED, "cannot write to %s: %s", path, strerror(errno));
    else
        store->path = copy_string(path);
    if (!store->path)
        close(store->directory);
    return store->path ? 0 : -1;
}

static void end_file(struct store *store)
{
    if (store->file >= 0) {
        if (!store->file_bytes)
            unlinkat(store->directory, store->name, 0);
        close(store->file);
    }
    store->file = -1;
    store->file_bytes = 0;
}

void store_close(struct store *store)
{
    end_file(store);
    close(store->directory);
    free(store->path);
}

static size_t write_stamp(char *text, int64_t time_ms)
{
    time_t seconds = time_ms / MS_PER_S;
    struct tm parts;

    return strftime(text, STAMP_LENGTH + 1, STAMP_FORMAT, gmtime_r(&seconds, &parts));
}

void store_begin_file(struct store *store, const struct origin *origin, int64_t start_ms)
{
    char host[sizeof(origin->host)];

    end_file(store);
    memcpy(host, origin->host, sizeof(host));
    for (char *at = host; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-' && *at != '.')
            *at = '_';
    size_t length = write_stamp(store->name, start_ms);
    snprintf(store->name + length, sizeof(store->name) - length,
             "-%08" PRIx32 "-%04" PRIu64 "-%s" RECORDING_SUFFIX, (uint32_t)origin->run,
             origin->sequence, host);
}

bool store_file_is_gone(const struct store *store)
{
    struct stat status;

    return store->file >= 0 && fstat(store->file, &status) == 0 && !status.st_nlink;
}

static int cannot_append(const struct store *store, int reason, struct error *error)
{
    return fail(error, ERROR_FAILED, "cannot write to %s/%s: %s", store->path, store->name,
                strerror(reason));
}

int store_append(struct store *store, const struct encoder *bytes, struct error *error)
{
    if (store->budget.max_bytes && store->stored_bytes + bytes->size > store->budget.max_bytes)
        store_prune(store, 0, bytes->size);
    /* O_EXCL refuses whatever may have been planted under the name, links and FIFOs included. */
    if (store->file < 0)
        store->file = openat(store->directory, store->name,
                             O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (store->file < 0)
        return cannot_append(store, errno, error);

    size_t written = write_fully(store->file, bytes->bytes, bytes->size);
    int reason = errno;
    /* If even this fails, readers pass over the stump. */
    if (written < bytes->size && ftruncate(store->file, (off_t)store->file_bytes) == 0)
        written = 0;
    store->file_bytes += written;
    store->stored_bytes += written;
    return written == bytes->size ? 0 : cannot_append(store, reason, error);
}

void store_sync(const struct store *store)
{
    if (store->file >= 0)
        fdatasync(store->file);
}

struct stored_file {
    char *name;
    uint64_t size;
};

/* Nothing else is ever deleted: renaming a recording keeps it. */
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

static struct stored_file *list_files(int directory, size_t *count)
{
    int descriptor = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    struct stored_file *files = NULL;
    size_t capacity = 0;
    struct stat status;

    *count = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (is_our_name(entry->d_name) &&
            fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode))
            *APPEND(files, *count, capacity) =
                (struct stored_file){copy_string(entry->d_name), (uint64_t)status.st_size};
    if (listing)
        closedir(listing);
    else if (descriptor >= 0)
        close(descriptor);
    if (files)
        qsort(files, *count, sizeof(*files), oldest_first);
    return files;
}

void store_prune(struct store *store, int64_t now_ms, uint64_t coming_bytes)
{
    const struct recording_budget *budget = &store->budget;
    int64_t oldest_ms = now_ms - (int64_t)(budget->max_age_ns / NS_PER_MS);
    char first_kept[STAMP_LENGTH + 1] = "";
    size_t count;
    struct stored_file *files = list_files(store->directory, &count);

    /* A file goes once the whole of its hour is too old. */
    if (budget->max_age_ns && oldest_ms > 0)
        write_stamp(first_kept, oldest_ms - oldest_ms % HOUR_MS);
    store->stored_bytes = 0;
    for (size_t i = 0; i < count; i++)
        store->stored_bytes += files[i].size;
    for (size_t i = 0; i < count; i++) {
        bool crowded = budget->max_bytes && store->stored_bytes + coming_bytes > budget->max_bytes;

        if ((crowded || strcmp(files[i].name, first_kept) < 0) &&
            strcmp(files[i].name, store->name) != 0 &&
            unlinkat(store->directory, files[i].name, 0) == 0)
            store->stored_bytes -= files[i].size;
        free(files[i].name);
    }
    free(files);
}
