#pragma once

enum error_kind {
    ERROR_NONE,
    ERROR_FAILED,
    ERROR_USAGE,       /* the caller asked for something that makes no sense */
    ERROR_BAD_INPUT,   /* a truncated, corrupt or foreign file */
    ERROR_UNSUPPORTED, /* this kernel lacks a field, a hook or a feature */
    ERROR_REFUSED,     /* privilege, lockdown, seccomp or locked memory */
    ERROR_VERIFIER,    /* the only kind whose text has more lines: the end of the log */
};

/* A failure as the user will read it: one line with the cause and the cure. */
struct error {
    enum error_kind kind;
    char text[2048];
};

/* Returns -1, so that a function can `return fail(...)`. */
int fail(struct error *error, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Set by --debug, before any thread starts. A line says what was chosen, and why. */
extern void (*debug_printer)(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define print_debug(...) (debug_printer ? debug_printer("debug: " __VA_ARGS__) : (void)0)
