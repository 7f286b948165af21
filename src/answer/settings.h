/* A change as writes to cgroup files, and as commands in the terms of whoever owns the cgroup. */
#pragma once

#include "base/list.h"
#include "model/remedies.h"

#include <stdio.h>

struct file_setting {
    const char *cgroup; /* its first `length` bytes */
    size_t length;
    const char *file;
    char value[48];
};

/* In the order in which to write them. Free it with free(items). */
struct file_settings {
    struct file_setting *items;
    size_t count, capacity;
};

/* Adds none for a recording that does not say which version of cgroups the host had. */
void settings_add(struct file_settings *settings, const struct change *change);

/*
 * Lines of printable ASCII that are safe to paste into a root shell, whatever the names are. Those
 * that could not be made so are left out.
 */
void commands_write(FILE *out, const struct change *change);

/* The CPU request, in thousandths of a CPU, that gives a pod that weight; 0 if it is no pod's. */
unsigned change_request(const struct change *change, const struct cpu_settings *settings);

/* The length of the path of the cgroup that it changes. */
size_t change_path_length(const struct change *change);
