/* Allocation that cannot fail: without memory the program ends with one line and status 1. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

_Noreturn void out_of_memory(void);

/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *copy_string(const char *text);
/* NULL equals only NULL. */
bool same_string(const char *a, const char *b);
char *format_string(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Returns `array`, moved if need be, with room for `needed` elements. New ones are not zeroed. */
void *reserve(void *array, size_t *capacity, size_t needed, size_t size)
    __attribute__((returns_nonnull));

/* Adds an element to a growing array and yields its address: *APPEND(rows, count, size) = row. */
#define APPEND(array, count, capacity) \
    ((array) = reserve(array, &(capacity), (count) + 1, sizeof(*(array))), &(array)[(count)++])
