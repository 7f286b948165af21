/* The code that one process has mapped. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAPPINGS_MAX 16384

struct mapping {
    uint64_t start, end, offset;
    uint32_t module;
};

/* Sorted and disjoint. All zeroes is an empty list. The owner frees `items`. */
struct mappings {
    struct mapping *items;
    size_t count, room;
};

/* Replaces whatever it overlaps. */
void mappings_add(struct mappings *mappings, struct mapping mapping);
const struct mapping *mappings_find(const struct mappings *mappings, uint64_t address);

/* An executable mapping as the kernel reports it. `path` is "" or "//anon" for a JIT's memory. */
struct mapped_code {
    uint64_t start, end, offset, device, inode;
    const char *path;
};

/* Reads a line of /proc/PID/maps, in place. False unless it is executable. */
bool mapped_code_parse(char *line, struct mapped_code *code);
