#include "os/files.h"

#include "os/file_bytes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)
#define STEP_FLAGS (O_PATH | O_CLOEXEC | O_NOFOLLOW | O_DIRECTORY)
#define MAX_LINKS 16

void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

void close_keeping_errno(int descriptor)
{
    int cause = errno;

    close(descriptor);
    errno = cause;
}

bool file_read_small(int directory, const char *path, char *text, size_t capacity)
{
    int file = openat(directory, path, READ_FLAGS);

    text[0] = '\0';
    if (file < 0)
        return false;
    ssize_t size = read(file, text, capacity - 1);
    close_keeping_errno(file);
    if (size < 0)
        return false;
    text[size] = '\0';
    return true;
}

static bool is_acceptable(const struct stat *status, size_t limit)
{
    errno = S_ISREG(status->st_mode) ? EFBIG : EINVAL;
    return S_ISREG(status->st_mode) && (size_t)status->st_size <= limit;
}

char *file_read_all(int directory, const char *path, size_t limit, size_t *size)
{
    struct stat status;
    size_t unwanted;
    char *text = NULL;

    /* Check the type before opening, since opening a device can have side effects. */
    if (fstatat(directory, path, &status, AT_SYMLINK_NOFOLLOW) || !is_acceptable(&status, limit))
        return NULL;
    int file = openat(directory, path, READ_FLAGS);
    if (file < 0)
        return NULL;
    if (!fstat(file, &status) && is_acceptable(&status, limit))
        text = file_read_to_end(file, (size_t)status.st_size, limit, size ? size : &unwanted);
    close_keeping_errno(file);
    return text;
}

/* Removes empty components and ".", and resolves ".." against the component before it. */
static void simplify(char *path)
{
    char *out = path;

    for (const char *in = path + strspn(path, "/"); *in; in += strspn(in, "/")) {
        size_t length = strcspn(in, "/");

        if (length == 2 && !memcmp(in, "..", 2)) {
            while (out > path && *--out != '/')
                continue;
        } else if (length != 1 || *in != '.') {
            *out++ = '/';
            out = (char *)memmove(out, in, length) + length;
        }
        in += length;
    }
    *out = '\0';
}

/* Replaces the component at `start` with the link's target, and sets ELOOP to ask for a retry. */
static void splice_link(int parent, const char *name, char *path, size_t start)
{
    char target[PATH_MAX], joined[PATH_MAX];
    ssize_t length = readlinkat(parent, name, target, sizeof(target));

    if (length <= 0) {
        errno = ENOTDIR;
        return;
    }
    int size = snprintf(joined, sizeof(joined), "%.*s/%.*s%s", target[0] == '/' ? 0 : (int)start,
                        path, (int)length, target, path + start + 1 + strlen(name));
    errno = size < PATH_MAX ? ELOOP : ENAMETOOLONG;
    memcpy(path, joined, strlen(joined) + 1);
}

/* One component at a time, because 4.18 has no openat2(RESOLVE_IN_ROOT). */
static int descend(int root, char *path)
{
    int current = openat(root, ".", STEP_FLAGS);

    for (size_t at = 0; current >= 0 && path[at];) {
        char name[NAME_MAX + 2];
        size_t length = strcspn(path + at + 1, "/");

        snprintf(name, sizeof(name), "%.*s", (int)length, path + at + 1);
        int next = openat(current, name, STEP_FLAGS);
        if (next < 0 && (errno == ENOTDIR || errno == ELOOP))
            splice_link(current, name, path, at);
        close_keeping_errno(current);
        current = next;
        at += length + 1;
    }
    return current;
}

int directory_open_in(int root, const char *path)
{
    char resolved[PATH_MAX];

    errno = ENAMETOOLONG;
    if (snprintf(resolved, sizeof(resolved), "/%s", path) >= PATH_MAX)
        return -1;
    for (int links = 0; links < MAX_LINKS; links++) {
        simplify(resolved);
        int directory = descend(root, resolved);
        if (directory >= 0 || errno != ELOOP)
            return directory;
    }
    return -1;
}

bool directory_list(int directory, entry_visitor *visit, void *context)
{
    if (directory < 0)
        return false;
    int readable = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    close_keeping_errno(directory);
    if (readable < 0)
        return false;
    DIR *listing = fdopendir(readable);
    if (!listing) {
        close_keeping_errno(readable);
        return false;
    }
    const struct dirent *entry;
    while ((errno = 0, entry = readdir(listing))) {
        bool is_dots = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");

        if (!is_dots && !visit(context, readable, entry->d_name))
            break;
    }
    int cause = entry ? 0 : errno;
    closedir(listing);
    errno = cause;
    return !cause;
}
