/* What /proc says of a thread's time. It needs no privilege. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Since the thread began. A wait is added only when it ends, and includes time throttled. */
struct thread_times {
    uint64_t run_ns, waited_ns;
};

/* `path` is a schedstat file. False if the thread is gone or has never run, or none is counted. */
bool thread_times_read(int directory, const char *path, struct thread_times *times);

struct thread_state {
    bool is_runnable, is_kernel;
    unsigned last_cpu;
};

/* `stat_file` is an open stat file, which can be asked again and again. */
bool thread_is_runnable(int stat_file);

/* From the text of a stat file. */
bool thread_state_parse(const char *text, struct thread_state *state);
