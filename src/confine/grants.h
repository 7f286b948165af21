/*
 * All that a command may do, in named parts. The filter and the capability sets are made from
 * these tables, and `check --explain` prints them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum grant_id {
    GRANT_BASE,
    GRANT_LOAD,
    GRANT_PRIORITY,
    GRANT_HOST,
    GRANT_TRACE,
    GRANT_FALLBACK,
    GRANT_NAMES,
    GRANT_HOMES,
    GRANT_PROCESSES,
    GRANT_PROCESS_NAMES,
    GRANT_TERMINAL,
    GRANT_PROC_STACKS,
    GRANT_STACKS,
    GRANT_REPLAY,
    GRANT_CREATE,
    GRANT_STORE,
    GRANT_BIND,
    GRANT_SERVE,
    GRANT_WEBHOOK,
    GRANT_RESOLVE,
    GRANT_JOURNAL,
    GRANT_RELOAD,
    GRANT_SELF_TEST,
    GRANT_COUNT
};

/* A set of grants is a mask of these. */
#define MAY(name) (1U << GRANT_##name)

#define CALL_TESTS 3
/* As a test's value, it stands for the id of this process. */
#define OWN_PID 0xfffffffeU

/* Passes if (word & mask) == value. Argument N is the 32-bit words 2N (low) and 2N + 1 (high). */
struct argument_test {
    uint32_t word, mask, value;
};

/* A call is allowed if it passes every test of any one rule. */
struct call_rule {
    const char *name;
    const char *only; /* the tests in words, or NULL */
    uint32_t number;
    struct argument_test tests[CALL_TESTS];
};

struct capability_rule {
    const char *name;
    unsigned number;
    const char *purpose;
    bool (*is_needed)(void); /* NULL: on every kernel */
};

/* A star matches anything, and a word in capitals is what the user named. */
struct path_rule {
    const char *pattern;
    const char *access;
};

/* Each list ends with {0}, or is NULL. */
struct grant {
    const char *name;
    const char *purpose;
    bool is_for_workers; /* every thread keeps its capabilities, not just the main one */
    const struct capability_rule *capabilities;
    const struct call_rule *calls;
    const struct path_rule *paths;
};

extern const struct grant grants[GRANT_COUNT];
