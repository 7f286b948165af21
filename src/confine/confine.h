/*
 * Confines this process in steps, each of which only takes away.
 *
 * A filter can be put on all threads at once, but only a thread itself can drop its capabilities,
 * and one that hangs on a dead mount never would. So every helper starts with the few that it will
 * ever need, and only the first thread has more to lose.
 *
 * What the kernel will not allow is said once on stderr. Any other failure ends the program.
 */
#pragma once

#include "confine/policies.h"

/* Once the flags are read, and before any other thread starts. `asked` is what they call for. */
void confine_start(enum policy_id policy, unsigned asked);

/* On the first thread. These do nothing before confine_start(). */
void confine_end(enum grant_lifetime lifetime);
void confine_give_up(unsigned set);

/* The first act of any other thread or child process. */
void confine_worker(void);

/* What is missing from the confinement, or NULL. */
const char *confine_shortfall(void);

/* Has `undo`, which must be safe in a signal handler, run before a forbidden call is reported. */
void confine_before_dying(void (*undo)(void));

/* What reading this file needs: it may lie in another process's root. */
unsigned input_file_grants(const char *path);
