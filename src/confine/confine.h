/*
 * Confines this process in steps, each of which only removes rights.
 *
 * A seccomp filter can be put on all threads at once, but a thread can drop only its own
 * capabilities, and a thread blocked on a hung mount never would. So every worker (any other thread
 * or child process) starts with just the capabilities that it will ever need, and only the main
 * thread has more to drop later.
 *
 * A step that the kernel refuses is reported once on stderr. Any other failure ends the program.
 */
#pragma once

#include "confine/policies.h"

/* Call before any other thread starts. `asked` is the set of grants that the flags call for. */
void confine_start(enum policy_id policy, unsigned asked);

/* These drop grants. Call them on the main thread. They do nothing before confine_start(). */
void confine_end(enum grant_lifetime lifetime);
void confine_give_up(unsigned set);

/* Every worker calls this first. */
void confine_worker(void);

/* What is missing from the confinement, or NULL. */
const char *confine_shortfall(void);

/* `undo` runs before a forbidden call is reported. It must be async-signal-safe. */
void confine_before_dying(void (*undo)(void));

/* The grants needed to read this file, which may be below /proc/PID/root. */
unsigned input_file_grants(const char *path);
