/* Drives the loader against the running kernel, for the live and guest tests. */
#pragma once

#include "trace/tracer.h"

struct code;

extern struct error failure;

/* Prints the failure as schedblame would, and exits. */
_Noreturn void give_up(void);

static inline void require(bool succeeded)
{
    if (!succeeded)
        give_up();
}

struct object *open_object_file(const char *path);

/* Commands. `words` ends with NULL. */
void probe_rings(const struct kernel *kernel, char **words);
void probe_features(const struct kernel *kernel, char **words);
void probe_hold(const struct kernel *kernel, char **words);
void probe_steps(const struct kernel *kernel, char **words);
/* Prints a line for each way in which an object's programs break the rules of Linux 4.18. */
void probe_rules(const struct kernel *kernel, char **words);
/* The first use of a spilled number as an index or a size, or the length of the code. */
size_t find_forgotten_bound(const struct code *code);
