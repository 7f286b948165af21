#include "os/clock.h"

#include "base/units.h"
#include "os/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * (int64_t)NS_PER_S + now.tv_nsec;
}

uint64_t clock_monotonic_ns(void)
{
    return (uint64_t)read_clock_ns(CLOCK_MONOTONIC);
}

uint64_t clock_thread_ns(void)
{
    return (uint64_t)read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static uint64_t read_namespace_offset_ns(void)
{
    char text[256];

    if (!file_read_small(AT_FDCWD, "/proc/self/timens_offsets", text, sizeof(text)))
        return 0;
    /* The first line is the monotonic clock's: its name, seconds and nanoseconds. */
    char *numbers = text + strcspn(text, " ");
    uint64_t seconds = (uint64_t)strtoll(numbers, &numbers, 10);
    return seconds * NS_PER_S + strtoull(numbers, NULL, 10);
}

uint64_t clock_kernel_ns(void)
{
    static _Thread_local uint64_t offset_ns;
    static _Thread_local bool is_read;

    if (!is_read)
        offset_ns = read_namespace_offset_ns();
    is_read = true;
    return clock_monotonic_ns() - offset_ns;
}

int64_t clock_wall_ns(void)
{
    return read_clock_ns(CLOCK_REALTIME);
}
