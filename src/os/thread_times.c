#include "os/thread_times.h"

#include "os/files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PF_KTHREAD 0x00200000

/* As proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_FLAGS = 9,
    FIELD_PROCESSOR = 39
};

bool thread_times_read(int directory, const char *path, struct thread_times *times)
{
    char text[96], *rest = text;

    file_read_small(directory, path, text, sizeof(text));
    times->run_ns = strtoull(rest, &rest, 10);
    times->waited_ns = strtoull(rest, &rest, 10);
    return strtoull(rest, NULL, 10) > 0;
}

bool thread_stat_parse(const char *text, struct thread_stat *state)
{
    /* The comm field may contain spaces and brackets, so start after the last ')'. */
    const char *at = strrchr(text, ')');

    for (int field = FIELD_STATE; at && (at = strchr(at, ' ')); field++) {
        at++;
        if (field == FIELD_STATE)
            state->is_runnable = *at == 'R';
        if (field == FIELD_FLAGS)
            state->is_kernel = strtoul(at, NULL, 10) & PF_KTHREAD;
        if (field == FIELD_PROCESSOR) {
            state->last_cpu = (unsigned)strtoul(at, NULL, 10);
            return true;
        }
    }
    return false;
}

bool thread_is_runnable(int stat_file)
{
    struct thread_stat state;
    char text[1024] = "";

    return pread(stat_file, text, sizeof(text) - 1, 0) > 0 && thread_stat_parse(text, &state) &&
           state.is_runnable;
}
