/*
 * Reading a process's memory, mappings or files blocks while its memory map is locked or a mount is
 * hung. Such a call runs on a thread of its own, and is left behind if it makes no progress.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STUCK_CALLS_MAX 64

/* All zeroes is a fresh one. */
struct timed_calls {
    struct timed_call *stuck[STUCK_CALLS_MAX];
    size_t stuck_count;
    unsigned given_up;
};

/*
 * Runs `run` on a copy of `job`, and copies that back. False if it was left behind, so `job` must
 * not point to the caller's memory. False at once while a call with the same `key` is still stuck.
 */
bool timed_call(struct timed_calls *calls, uint64_t key, void (*run)(void *job), void *job,
                size_t size);
