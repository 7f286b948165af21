#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A whole file in memory: mapped where it can be, so that a vmlinux costs only what is read. */
struct file_bytes {
    void *bytes;
    size_t size;
    bool is_mapped;
};

/* The limit for a file that cannot be mapped, such as a pipe. */
#define FILE_MAX_COPIED_MIB 256

/* Returns 0 or a negative errno. */
int file_bytes_open(struct file_bytes *file, const char *path);
void file_bytes_close(struct file_bytes *file);

/* Adds a NUL, and the caller frees it. NULL sets errno: EFBIG past `limit`. `hint` may be 0. */
char *file_read_to_end(int file, size_t hint, size_t limit, size_t *size);

/* Reads a small file of /proc or /sys as a string. False, with errno set, if it does not fit. */
bool file_read_setting(const char *path, char *text, size_t size);
