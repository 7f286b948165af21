/*
 * What each process has mapped: from /proc/PID/maps if it was there before us, otherwise from
 * perf's fork, exec and mmap records. Pass events and addresses in the order in which they
 * happened.
 */
#pragma once

#include "symbols/modules.h"

/* An address that keeps its meaning after its process has gone. */
struct code_location {
    uint32_t module;
    uint64_t offset; /* in the file; for a JIT, the address */
};

/* Start with `modules` set up and zeroes. Ids are those of /proc. */
struct processes {
    struct modules modules;
    struct index by_pid;
    struct index exited; /* every id whose process has been seen to end */
    uint64_t generation;
    bool has_no_proc; /* /proc belongs to another PID namespace */
};

void processes_free(struct processes *processes);

void processes_map(struct processes *processes, uint32_t pid, const struct mapped_code *code);
void processes_fork(struct processes *processes, uint32_t pid, uint32_t parent_pid);
void processes_exec(struct processes *processes, uint32_t pid);
/* The thread group leader has exited. The process is forgotten at the second sweep from now. */
void processes_exit(struct processes *processes, uint32_t pid);
void processes_sweep(struct processes *processes);
/* For when events were lost: every process's mappings will be read from /proc again. */
void processes_forget_all(struct processes *processes);

/* False if no code is mapped there. It opens the module's files on first use. */
bool processes_locate(struct processes *processes, uint32_t pid, uint64_t address,
                      struct code_location *location);
/* Copies the process's memory, and returns how much. The end of a mapping cuts it short. */
size_t processes_read(struct processes *processes, uint32_t pid, uint64_t address, void *bytes,
                      size_t size);
