#include "symbols/module_files.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Opening a device can have side effects and a FIFO can block, so O_PATH checks the type first. */
static int open_regular(int directory, const char *path, int flags, uint64_t inode)
{
    int handle = openat(directory, path, O_PATH | O_CLOEXEC | flags), fd = -1;
    struct stat status;
    char name[40];

    if (handle >= 0 && fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
        (!inode || status.st_ino == inode)) {
        snprintf(name, sizeof(name), "/proc/self/fd/%d", handle);
        fd = open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    close_if_open(handle);
    return fd;
}

/* Resolves symbolic links as if `root` were "/", so that none leads outside it. */
static int open_below(int root, const char *path, uint64_t inode)
{
    char current[2 * PATH_MAX], target[PATH_MAX];

    snprintf(current, sizeof(current), "/%s", path);
    for (int links = 0; root >= 0 && links < 4; links++) {
        char *slash = strrchr(current, '/');

        *slash = '\0';

        int directory = directory_open_in(root, current);

        if (directory < 0)
            break;

        ssize_t length = readlinkat(directory, slash + 1, target, sizeof(target) - 1);
        int fd = length < 0 ? open_regular(directory, slash + 1, O_NOFOLLOW, inode) : -1;

        close(directory);
        if (length <= 0)
            return fd;
        target[length] = '\0';
        slash = target[0] == '/' ? current : slash;
        snprintf(slash, sizeof(current) - (size_t)(slash - current), "/%s", target);
    }
    return -1;
}

static int open_root(uint32_t pid)
{
    char path[40];

    snprintf(path, sizeof(path), "/proc/%u/root", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void try_debug_file(struct image_job *job, int root, const char *directory)
{
    const char *id = job->image ? image_build_id(job->image) : "";
    char path[160];

    if (job->debug || !id[0])
        return;
    snprintf(path, sizeof(path), "%s/.build-id/%.2s/%s.debug", directory, id, id + 2);
    job->debug = image_open(open_below(root, path, 0), job->spent_bytes);
    if (job->debug && strcmp(image_build_id(job->debug), id) != 0) {
        image_close(job->debug);
        job->debug = NULL;
    }
}

void read_images(void *image_job)
{
    struct image_job *job = image_job;
    char path[96] = "";

    if (!job->skips_map_files)
        snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, job->pid,
                 job->mapping.start, job->mapping.end);

    int roots[] = {open_root(job->pid), open_root(job->parent_pid), dup(job->host_root)};
    int fd = open_regular(AT_FDCWD, path, 0, job->inode);

    for (size_t i = 0; i < COUNT_OF(roots) && fd < 0; i++)
        fd = open_below(roots[i], job->path, job->inode);
    /* On overlayfs the inode numbers may differ, so accept the link if its path matches. */
    if (fd < 0) {
        char target[PATH_MAX] = "";

        if (readlink(path, target, sizeof(target) - 1) > 0 &&
            strncmp(target, job->path, strlen(job->path)) == 0)
            fd = open_regular(AT_FDCWD, path, 0, 0);
    }
    job->is_found = fd >= 0;
    job->image = image_open(fd, job->spent_bytes);
    try_debug_file(job, job->debug_directory, "");
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        try_debug_file(job, roots[i], "usr/lib/debug");
        close_if_open(roots[i]);
    }
}

/* The last number on a line of /proc/PID/status. */
static bool last_of_line(const char *status, const char *title, unsigned long *number)
{
    const char *line = strstr(status, title);

    if (line)
        *number = strtoul(memrchr(line, '\t', 1 + strcspn(line + 1, "\n")), NULL, 10);
    return line;
}

/* /tmp/perf-PID.map, by the JIT's own pid. Anyone can write there, so the owner is checked. */
static int open_perf_map(int process_fd)
{
    char path[64], text[8192];
    unsigned long pid, uid;
    struct stat status;

    if (!file_read_small(process_fd, "status", text, sizeof(text)) ||
        !(last_of_line(text, "\nNSpid:\t", &pid) || last_of_line(text, "\nPid:\t", &pid)) ||
        !last_of_line(text, "\nUid:\t", &uid))
        return -1;
    snprintf(path, sizeof(path), "tmp/perf-%lu.map", pid);

    int root = openat(process_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = open_below(root, path, 0);

    close_if_open(root);
    if (fd >= 0 && fstat(fd, &status) == 0 && (status.st_uid == 0 || status.st_uid == uid))
        return fd;
    close_if_open(fd);
    return -1;
}

/* Of a map past the limit it reads the end, whose lines override the rest. */
void read_perf_map(void *perf_map_job)
{
    struct perf_map_job *job = perf_map_job;
    struct stat status;

    job->fd = open_perf_map(job->process_fd);

    int fd = job->fd >= 0 ? job->fd : job->earlier_fd;

    if (!job->wants_text || fstat(fd, &status) != 0)
        return;

    size_t room = min_u64((uint64_t)status.st_size, PERF_MAP_MAX_BYTES);
    off_t start = status.st_size - (off_t)room;

    /* Charged twice, since the symbol table takes memory as well as the text. */
    if (!read_budget_take(job->spent_bytes, 2 * room))
        return;
    job->text = allocate(room + 1, 1);

    ssize_t size = pread(fd, job->text, room, start);

    job->size = size > 0 ? (size_t)size : 0;
    if (start)
        job->text[0] = '#'; /* spoils the line that was cut */
}
