#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void (*debug_printer)(const char *format, ...);

int fail(struct error *error, enum error_kind kind, const char *format, ...)
{
    /* A separate buffer, so that an argument may be the error's own earlier text. */
    char text[sizeof(error->text)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(error->text, text, strlen(text) + 1);
    error->kind = kind;
    return -1;
}
