#include "os/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *volatile latest_loss;

/* The read that failed is tried again on return, or ends the process if this cannot help. */
static void read_as_zeroes(int number, siginfo_t *info, void *context)
{
    uintptr_t size = getauxval(AT_PAGESZ);
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % size;

    (void)context;
    latest_loss = info->si_addr;
    if (info->si_code != BUS_ADRERR ||
        mmap(page, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        signal(number, SIG_DFL);
}

bool file_has_shrunk(const struct mapped_file *file)
{
    return (uintptr_t)latest_loss - (uintptr_t)file->bytes < file->size;
}

static int map_descriptor(struct mapped_file *file, int descriptor, unsigned most_gib,
                          struct error *error)
{
    struct stat status;

    if (fstat(descriptor, &status) < 0)
        return fail(error, ERROR_FAILED, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(error, ERROR_BAD_INPUT, "not a regular file");
    if (status.st_size > (off_t)most_gib << 30)
        return fail(error, ERROR_BAD_INPUT,
                    "over the limit of %u GiB; `head -c %uG` keeps its start", most_gib, most_gib);
    if (status.st_size == 0)
        return 0;

    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return fail(error, ERROR_FAILED, "cannot map it: %s", strerror(errno));
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = read_as_zeroes, .sa_flags = SA_SIGINFO},
              NULL);
    *file = (struct mapped_file){.bytes = bytes, .size = (size_t)status.st_size};
    return 0;
}

int file_map(struct mapped_file *file, const char *path, unsigned most_gib, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    *file = (struct mapped_file){.bytes = ""};
    if (descriptor < 0 && errno == EACCES)
        return fail(error, ERROR_REFUSED,
                    "permission denied; recordings are private to their owner, so use sudo or "
                    "ask for a copy");
    if (descriptor < 0)
        return fail(error, ERROR_FAILED, "%s", strerror(errno));
    int result = map_descriptor(file, descriptor, most_gib, error);
    close(descriptor);
    return result;
}

void file_unmap(struct mapped_file *file)
{
    if (file_has_shrunk(file))
        latest_loss = NULL;
    if (file->size)
        munmap((void *)file->bytes, file->size);
    *file = (struct mapped_file){0};
}
