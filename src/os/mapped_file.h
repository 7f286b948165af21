/* A file that a user named, in memory. If it shrinks meanwhile, what is gone reads as zeroes. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

struct mapped_file {
    const void *bytes;
    size_t size;
};

/* Maps a regular file for reading. The error's text reads well after "FILE: ". */
int file_map(struct mapped_file *file, const char *path, unsigned most_gib, struct error *error);
void file_unmap(struct mapped_file *file);
/* Whether a read has met such zeroes. Ask before reading another file. */
bool file_has_shrunk(const struct mapped_file *file);
