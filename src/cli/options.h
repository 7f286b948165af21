/*
 * Command lines, --help and configuration keys, all from the same tables. A command fills its
 * settings with their defaults, then lists its own table and the shared ones that it takes:
 *
 *     static const struct flag own_flags[] = {
 *         {"duration", 'd', "TIME", "how long", parse_duration, offsetof(struct mine, span_ns)},
 *         {0},
 *     };
 *     struct flag_group groups[] = {{own_flags, &mine}, {json_flags, &mine.json}, {0}};
 *     int status = options_parse(&my_command, groups, argc, argv, &operands);
 *     if (status != OPTIONS_PARSED)
 *         return status;
 */
#pragma once

#include "base/error.h"
#include "base/list.h"

#include <stddef.h>

struct command {
    const char *name;
    const char *arguments; /* for the usage line: "FILE|DIR..." */
    const char *summary;
    /* argv[0] is the command's name. It prints its own --help, and returns an exit status. */
    int (*run)(int argc, char **argv);
    const char *details; /* optional lines for --help, printed as they are */
};

/* Stores `text` in `field`, or fails with what it expected: "a time such as 10s". */
typedef int value_parser(const char *text, void *field, struct error *error);

struct flag {
    const char *name;  /* without its dashes; NULL ends the table */
    char letter;       /* or 0 */
    const char *value; /* for --help, "FILE"; NULL if it takes none */
    const char *help;
    value_parser *parse;
    size_t offset; /* of its field in the group's settings */
};

/* A list of groups ends with {0}. */
struct flag_group {
    const struct flag *flags;
    void *settings;
};

#define OPTIONS_PARSED (-1)

/*
 * Returns OPTIONS_PARSED, or the status to exit with once --help, --version or an error has been
 * printed. Flags and operands may mix, and "--" ends the flags. `operands` is NULL if there can be
 * none. Text is never copied: it points into argv.
 */
int options_parse(const struct command *command, const struct flag_group *groups, int argc,
                  char **argv, struct string_list *operands);

/* Sets one flag by its name, as a configuration file does. `value` must outlive the settings. */
int options_set(const struct flag_group *groups, const char *name, const char *value,
                struct error *error);

/* Prints one line that points to the command's --help, and returns EXIT_USAGE. */
int usage_error(const struct command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The field's type is beside each. */
value_parser parse_switch;           /* bool; a flag with no value gives "true" */
value_parser parse_text;             /* const char *, not empty */
value_parser parse_text_list;        /* struct string_list, one more each time */
value_parser parse_count;            /* unsigned, at least 1 */
value_parser parse_number;           /* unsigned, 0 too */
value_parser parse_duration;         /* uint64_t ns, more than 0: 500ms, 1.5s, 2m, 1h, 7d, 10 */
value_parser parse_duration_or_zero; /* uint64_t ns */
value_parser parse_size;             /* uint64_t bytes: 4096, 64K, 1.5M, 2GiB */
value_parser parse_percent;          /* double from 0 to 1: "5" and "5%" give 0.05 */
value_parser parse_cpus;             /* double, from 0.01: 0.5, 500m, 50% */
value_parser parse_probability;      /* double, 0 < P <= 1 */

/* The position of `text` in `words`, which NULL ends; else -1, with the choices in `error`. */
int parse_word(const char *text, const char *const *words, struct error *error);

/* Flags that mean the same in every command, with the settings that each table fills. */
extern const struct flag json_flags[];     /* bool: --json */
extern const struct flag duration_flags[]; /* uint64_t: -d */
