#include "os/file_bytes.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_COPIED_BYTES = FILE_MAX_COPIED_MIB << 20
};

char *file_read_to_end(int file, size_t hint, size_t limit, size_t *size)
{
    size_t capacity = hint + 4096;
    char *text = reallocate(NULL, capacity, 1);

    for (*size = 0; *size <= limit;) {
        text = reserve(text, &capacity, *size + 2048, 1);
        ssize_t more = read(file, text + *size, capacity - *size - 1);
        if (more == 0) {
            text[*size] = '\0';
            return text;
        }
        if (more < 0 && errno != EINTR)
            break;
        *size += more > 0 ? (size_t)more : 0;
    }
    int cause = *size > limit ? EFBIG : errno;
    free(text);
    errno = cause;
    return NULL;
}

static int map_or_copy(struct file_bytes *file, int fd)
{
    struct stat status;

    if (fstat(fd, &status))
        return -errno;
    void *mapped = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapped != MAP_FAILED) {
        *file = (struct file_bytes){.bytes = mapped, .size = status.st_size, .is_mapped = true};
        return 0;
    }
    if (status.st_size > MAX_COPIED_BYTES)
        return -EFBIG;
    file->bytes = file_read_to_end(fd, status.st_size, MAX_COPIED_BYTES, &file->size);
    return file->bytes ? 0 : -errno;
}

int file_bytes_open(struct file_bytes *file, const char *path)
{
    *file = (struct file_bytes){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return -errno;
    int status = map_or_copy(file, fd);
    close(fd);
    if (status)
        file_bytes_close(file);
    return status;
}

void file_bytes_close(struct file_bytes *file)
{
    if (file->is_mapped)
        munmap(file->bytes, file->size);
    else
        free(file->bytes);
    *file = (struct file_bytes){0};
}

bool file_read_setting(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    text[0] = '\0';
    if (fd < 0)
        return false;
    ssize_t got = read(fd, text, size);
    int cause = got < 0 ? errno : EFBIG;
    close(fd);
    bool fits = got >= 0 && (size_t)got < size;
    text[fits ? got : 0] = '\0';
    if (!fits)
        errno = cause;
    return fits;
}
