/* The few string tests that reading paths and names needs. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* What follows `prefix`, or NULL if the text does not start with it. */
static inline const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) ? NULL : text + length;
}

static inline bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);

    return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

static inline bool text_remove_suffix(char *text, const char *suffix)
{
    if (!text_ends_with(text, suffix))
        return false;
    text[strlen(text) - strlen(suffix)] = '\0';
    return true;
}

/* Whether there is at least one character, and all are from the alphabet. */
static inline bool text_is_all(const char *text, const char *alphabet)
{
    return text[0] && !text[strspn(text, alphabet)];
}

/* Copies at most `length` bytes, cut to fit. The two may overlap. */
static inline void text_copy_part(char *to, size_t capacity, const char *from, size_t length)
{
    length = strnlen(from, length < capacity ? length : capacity - 1);
    memmove(to, from, length);
    to[length] = '\0';
}

static inline void text_copy(char *to, size_t capacity, const char *from)
{
    text_copy_part(to, capacity, from, capacity);
}
