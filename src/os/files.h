/* Bounded reading of files that someone else wrote. Failures leave the cause in errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* One read() of a /proc, /sys or cgroup file, cut to fit `capacity` with its NUL. */
bool file_read_small(int directory, const char *path, char *text, size_t capacity);

/*
 * The whole of a regular file, with a NUL after it; the caller frees it. A link, a FIFO or a device
 * is EINVAL and is never read, and more than `limit` bytes is EFBIG. `size` may be NULL.
 */
char *file_read_all(int directory, const char *path, size_t limit, size_t *size);

void close_keeping_errno(int descriptor);
void close_if_open(int descriptor);

/* Opens a directory as if `root` were "/": no link and no ".." leads outside it. */
int directory_open_in(int root, const char *path);

/* Return false to stop. "." and ".." are left out. */
typedef bool entry_visitor(void *context, int directory, const char *name);
/* Closes `directory`, which may be -1. False if it could not be listed. */
bool directory_list(int directory, entry_visitor *visit, void *context);
