#include "fuzz.h"

#include "base/codec.h"
#include "base/memory.h"
#include "base/units.h"
#include "os/file_bytes.h"
#include "workloads/json_scan.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

/* Of CPU time. libFuzzer's own limit is on the wall clock, which a busy machine would pass. */
#define INPUT_LIMIT_S 10

static struct target {
    const char *name;
    void (*body)(struct input);
    void (*sow)(void);
} targets[32], *chosen;
static size_t target_count;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

void target_register(const char *name, void (*body)(struct input), void (*sow)(void))
{
    HOLDS(target_count < COUNT_OF(targets));
    targets[target_count++] = (struct target){name, body, sow};
}

void broken(const char *file, int line, const char *property)
{
    dprintf(STDERR_FILENO, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

static void give_up(int number)
{
    static const char text[] = "one input took too long\n";

    (void)number;
    write(STDERR_FILENO, text, sizeof(text) - 1);
    abort();
}

/* With no target it lists them, and with FUZZ_SEEDS it writes the seeds into that directory. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = getenv("FUZZ_TARGET");

    (void)argc, (void)argv;
    for (size_t i = 0; i < target_count; i++) {
        if (!name)
            puts(targets[i].name);
        else if (strcmp(name, targets[i].name) == 0)
            chosen = &targets[i];
    }
    if (!chosen)
        exit(name != NULL);
    if (getenv("FUZZ_SEEDS")) {
        chosen->sow();
        exit(0);
    }
    signal(SIGPROF, give_up);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = INPUT_LIMIT_S}, NULL);
    chosen->body((struct input){bytes, size});
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    return 0;
}

void seed(const void *bytes, size_t size)
{
    static unsigned count;
    char *path = format_string("%s/seed-%03u", getenv("FUZZ_SEEDS"), count++);
    FILE *file = fopen(path, "we");

    HOLDS(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    free(path);
}

void seed_texts(const char *const *texts)
{
    for (; *texts; texts++)
        seed(*texts, strlen(*texts));
}

void seed_file(const char *path)
{
    struct file_bytes file;

    HOLDS(file_bytes_open(&file, path) == 0);
    seed(file.bytes, file.size);
    file_bytes_close(&file);
}

void put_piece(struct encoder *out, const void *bytes, size_t size)
{
    HOLDS(size <= UINT16_MAX);
    encode_bytes(out, &(uint16_t){(uint16_t)size}, sizeof(uint16_t));
    encode_bytes(out, bytes, size);
}

void put_step(struct encoder *out, uint8_t step, const void *bytes, size_t size)
{
    encode_bytes(out, &step, sizeof(step));
    put_piece(out, bytes, size);
}

static struct input take_bytes(struct input *input, size_t size)
{
    struct input taken = {input->bytes, min_u64(size, input->size)};

    input->bytes += taken.size;
    input->size -= taken.size;
    return taken;
}

void take(struct input *input, void *value, size_t size)
{
    struct input taken = take_bytes(input, size);

    memcpy(value, taken.bytes, taken.size);
    memset((char *)value + taken.size, 0, size - taken.size);
}

uint8_t take_byte(struct input *input)
{
    uint8_t byte;

    take(input, &byte, sizeof(byte));
    return byte;
}

struct input take_piece(struct input *input)
{
    uint16_t size;

    take(input, &size, sizeof(size));
    return take_bytes(input, size);
}

void *exact_copy(struct input input)
{
    return memcpy(allocate(input.size, 1), input.bytes, input.size);
}

char *text_copy_of(struct input input)
{
    size_t length = strnlen((const char *)input.bytes, input.size);

    return memcpy(allocate(length + 1, 1), input.bytes, length);
}

const char *file_of(struct input input)
{
    static char path[32];
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    HOLDS(pwrite(fd, input.bytes, input.size, 0) == (ssize_t)input.size);
    HOLDS(ftruncate(fd, (off_t)input.size) == 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}

/* The sanitizer cannot see a read past the end of a mapping, so mappings come from the heap. */
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __wrap_munmap(void *address, size_t size);

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    (void)address, (void)protection;
    if (!size)
        return MAP_FAILED;
    void *bytes = allocate(size, 1);
    HOLDS(flags & MAP_ANONYMOUS || pread(fd, bytes, size, offset) == (ssize_t)size);
    return bytes;
}

int __wrap_munmap(void *address, size_t size)
{
    (void)size;
    free(address);
    return 0;
}

void expect_plain_text(struct memstream *capture)
{
    char *text = memstream_end(capture);

    for (size_t i = 0; i < capture->size; i++)
        HOLDS(text[i] == '\n' || (text[i] >= ' ' && text[i] <= '~'));
    free(text);
}

void expect_json_lines(struct memstream *capture)
{
    char *text = memstream_end(capture);

    for (const char *line = text, *end; line < text + capture->size; line = end + 1) {
        HOLDS(end = strchr(line, '\n'));
        HOLDS(json_pick(line, (size_t)(end - line), NULL, 0));
    }
    free(text);
}

void expect_anything(struct memstream *capture)
{
    free(memstream_end(capture));
}
