#include "os/output_files.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MOST_LINKS 40

/* A path is opened one component at a time, so that none can be swapped between check and use. */
struct path_walk {
    const char *whole_path;
    bool create;
    int links_left;
    struct error *error;
};

static int descend(struct path_walk *walk, int from, const char *path, bool follow_last);

static int refuse(const char *path, const char *reason, struct error *error)
{
    return fail(error, ERROR_FAILED, "will not write to %s: %s; choose another path", path, reason);
}

static int cannot_write(const char *path, struct error *error)
{
    return fail(error, ERROR_FAILED, "cannot write to %s: %s", path, strerror(errno));
}

static int follow_link(struct path_walk *walk, int directory, int link, uid_t owner)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof(target) - 1);

    if (owner != 0 && owner != geteuid())
        return refuse(walk->whole_path, "it leads through another user's symbolic link",
                      walk->error);
    if (length < 0 || walk->links_left-- == 0) {
        errno = length < 0 ? errno : ELOOP;
        return cannot_write(walk->whole_path, walk->error);
    }
    target[length] = '\0';
    return descend(walk, directory, target, true);
}

static int enter(struct path_walk *walk, int directory, const char *name, bool follow)
{
    struct stat status;
    int entry = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int result;

    if (entry < 0 && errno == ENOENT && walk->create &&
        (mkdirat(directory, name, 0700) == 0 || errno == EEXIST))
        entry = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (entry < 0)
        return cannot_write(walk->whole_path, walk->error);
    if (fstat(entry, &status) < 0)
        result = cannot_write(walk->whole_path, walk->error);
    else if (S_ISDIR(status.st_mode))
        return entry;
    else if (!S_ISLNK(status.st_mode))
        result = refuse(walk->whole_path, "a directory is needed where a file is", walk->error);
    else if (follow)
        result = follow_link(walk, directory, entry, status.st_uid);
    else
        result = refuse(walk->whole_path, "it is a symbolic link", walk->error);
    close(entry);
    return result;
}

static int descend(struct path_walk *walk, int from, const char *path, bool follow_last)
{
    char *names = copy_string(path), *rest = NULL;
    int directory = enter(walk, from, path[0] == '/' ? "/" : ".", false);

    for (char *name = strtok_r(names, "/", &rest), *next; name && directory >= 0; name = next) {
        next = strtok_r(NULL, "/", &rest);
        int inner = enter(walk, directory, name, next || follow_last);
        close(directory);
        directory = inner;
    }
    free(names);
    return directory;
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

int output_parent_open(const char *path, const char **name, struct error *error)
{
    struct path_walk walk = {.whole_path = path, .links_left = MOST_LINKS, .error = error};

    *name = last_name(path);
    if (!**name)
        return refuse(path, "it names no file", error);

    char *parent = format_string("%.*s", (int)(*name - path), path);
    int directory = descend(&walk, AT_FDCWD, parent, true);
    free(parent);
    return directory;
}

int output_directory_open(const char *path, struct error *error)
{
    struct path_walk walk = {
        .whole_path = path, .create = true, .links_left = MOST_LINKS, .error = error};
    int found = *path ? descend(&walk, AT_FDCWD, path, false)
                      : fail(error, ERROR_USAGE, "the directory's name is empty");

    if (found < 0)
        return -1;
    int directory = openat(found, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        cannot_write(path, error);
    close(found);
    return directory;
}

static const char *reason_to_refuse(const struct stat *status)
{
    if (S_ISLNK(status->st_mode))
        return "it is a symbolic link";
    if (S_ISFIFO(status->st_mode))
        return "it is a FIFO";
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    if (status->st_nlink > 1)
        return "the file has other hard links";
    return status->st_uid == geteuid() ? NULL : "the file belongs to another user";
}

static int open_within(int directory, const char *name, const char *path, struct error *error)
{
    struct stat status;

    /* Opening a device or a FIFO has side effects, so check the type before, and again after. */
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && reason_to_refuse(&status))
        return refuse(path, reason_to_refuse(&status), error);

    int flags = O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int file = openat(directory, name, flags | O_CREAT | O_EXCL, 0600);
    if (file >= 0)
        return file;
    if (errno == EEXIST)
        file = openat(directory, name, flags);
    if (file < 0)
        return cannot_write(path, error);
    if (fstat(file, &status) == 0 && reason_to_refuse(&status))
        refuse(path, reason_to_refuse(&status), error);
    else if (fchmod(file, 0600) < 0 || ftruncate(file, 0) < 0)
        cannot_write(path, error);
    else
        return file;
    close(file);
    return -1;
}

int output_file_open(const char *path, struct error *error)
{
    const char *name;
    int directory = output_parent_open(path, &name, error);

    if (directory < 0)
        return -1;
    int file = open_within(directory, name, path, error);
    close(directory);
    return file;
}

/* Held while a temporary file exists. */
static pthread_mutex_t replacing = PTHREAD_MUTEX_INITIALIZER;

/* Another thread may call exit() when out of memory. Wait up to 1 s, to leave no temporary file. */
__attribute__((destructor)) static void await_replacement(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    pthread_mutex_timedlock(&replacing, &deadline);
}

static int replace_within(int directory, const char *name, const char *temporary, const void *bytes,
                          size_t size, unsigned mode)
{
    /* A temporary file left by a killed process would make O_EXCL fail for ever. */
    unlinkat(directory, temporary, 0);
    int file = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0)
        return -1;
    bool written = write_fully(file, bytes, size) == size && fchmod(file, mode) == 0;
    if (close(file) == 0 && written && renameat(directory, temporary, directory, name) == 0)
        return 0;

    int reason = errno;
    unlinkat(directory, temporary, 0);
    errno = reason;
    return -1;
}

int output_file_replace(const char *path, const void *bytes, size_t size, unsigned mode,
                        struct error *error)
{
    const char *name;
    struct stat status;
    int directory = output_parent_open(path, &name, error), result = 0;

    if (directory < 0)
        return -1;
    char *temporary = format_string(".%s.new", name);
    pthread_mutex_lock(&replacing);
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && reason_to_refuse(&status))
        result = refuse(path, reason_to_refuse(&status), error);
    else if (replace_within(directory, name, temporary, bytes, size, mode))
        result = cannot_write(path, error);
    pthread_mutex_unlock(&replacing);
    free(temporary);
    close(directory);
    return result;
}

FILE *output_stream_open(const char *path, struct error *error)
{
    int file = output_file_open(path, error);
    FILE *stream = file < 0 ? NULL : fdopen(file, "w");

    if (file >= 0 && !stream) {
        cannot_write(path, error);
        close(file);
    }
    return stream;
}

int output_stream_close(FILE *stream, const char *path, struct error *error)
{
    bool failed = ferror(stream);

    return fclose(stream) != 0 || failed ? cannot_write(path, error) : 0;
}

static bool is_same_inode(const char *first, const char *second)
{
    struct stat a, b;

    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static char *parent_of(const char *path)
{
    return format_string("%.*s.", (int)(last_name(path) - path), path);
}

bool is_same_file(const char *first, const char *second)
{
    if (!first || !second)
        return false;

    char *first_parent = parent_of(first), *second_parent = parent_of(second);
    bool is_same_entry = strcmp(last_name(first), last_name(second)) == 0 &&
                         is_same_inode(first_parent, second_parent);

    free(first_parent);
    free(second_parent);
    return is_same_entry || is_same_inode(first, second);
}

size_t write_fully(int descriptor, const void *bytes, size_t size)
{
    size_t done = 0;

    while (done < size) {
        ssize_t written = write(descriptor, (const char *)bytes + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            break;
    }
    return done;
}
