/* What goes to stderr. Text is escaped, so it may quote names and rejected values. */
#pragma once

#include "base/error.h"

#include <stdio.h>

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

/* One line: "schedblame: ...". */
void print_message(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same, but a line that it has printed before is left out. */
void print_message_once(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints the error and returns its exit status: 2 for wrong usage, else 1. */
int print_error(const struct error *error);

/* The exit status for a write's errno, which is 0 on success. EPIPE counts as success. */
int write_status(int errno_value);
/* Flushes, and returns write_status() for everything written so far. */
int finish_output(FILE *out);
