/* A thread's times and state, from /proc/PID/task/TID/{schedstat,stat}. No privilege needed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* sum_exec_runtime and run_delay. The latter grows when a wait ends, and includes throttling. */
struct thread_times {
    uint64_t run_ns, waited_ns;
};

/* Reads a schedstat file. False if the thread is gone or never ran, or nothing is counted. */
bool thread_times_read(int directory, const char *path, struct thread_times *times);

struct thread_stat {
    bool is_runnable, is_kernel;
    unsigned last_cpu;
};

/* `stat_file` is an open stat file. Each call reads it afresh. */
bool thread_is_runnable(int stat_file);

/* From the text of a stat file. */
bool thread_stat_parse(const char *text, struct thread_stat *state);
