/* Files that root can safely write in a directory that others can write too. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/*
 * Creates or empties a file of mode 0600, and returns its descriptor or -1. It refuses, without
 * blocking or changing anything: a symbolic link, a FIFO, a device, a file that has other names or
 * another owner, and a path through a directory link that another user could have planted.
 */
int output_file_open(const char *path, struct error *error);
/* The same as a stream. End it with output_stream_close(), which reports any failed write. */
FILE *output_stream_open(const char *path, struct error *error);
int output_stream_close(FILE *stream, const char *path, struct error *error);
/* Replaces a file in one step, so that no reader sees part of it. It refuses the same paths. */
int output_file_replace(const char *path, const void *bytes, size_t size, unsigned mode,
                        struct error *error);

/*
 * Opens a directory for the *at() calls, creating what is missing with mode 0700. The directory
 * itself must not be a symbolic link, and links on the way are checked as for output_file_open().
 */
int output_directory_open(const char *path, struct error *error);
/* Opens the parent of `path`, with the same checks. `name` is set to the last component. */
int output_parent_open(const char *path, const char **name, struct error *error);

/* Whether two paths name one file, even one that does not exist yet. False if either is NULL. */
bool is_same_file(const char *first, const char *second);

/* Returns how many bytes were written; fewer than `size` leaves the reason in errno. */
size_t write_fully(int descriptor, const void *bytes, size_t size);
