#include "cli/options.h"

#include "output/message.h"
#include "output/page.h"

#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#define HELP_COLUMN 26

struct flag_match {
    const struct flag *flag;
    void *settings;
};

struct option_parser {
    const struct flag_group *groups;
    char **next, **end;
    struct error error;
};

/* By `letter`, or if that is 0, by the first `length` bytes of `name`. */
static struct flag_match find(const struct flag_group *groups, char letter, const char *name,
                              size_t length)
{
    for (; groups->flags; groups++)
        for (const struct flag *flag = groups->flags; flag->name; flag++)
            if (letter ? flag->letter == letter
                       : strlen(flag->name) == length && !strncmp(flag->name, name, length))
                return (struct flag_match){flag, groups->settings};
    return (struct flag_match){0};
}

static int store(struct flag_match found, const char *spelling, const char *value,
                 struct error *error)
{
    if (found.flag->parse(value, (char *)found.settings + found.flag->offset, error) == 0)
        return 0;
    return fail(error, ERROR_USAGE, "%s takes %s, not '%.200s'", spelling, error->text, value);
}

int options_set(const struct flag_group *groups, const char *name, const char *value,
                struct error *error)
{
    struct flag_match found = find(groups, 0, name, strlen(name));

    if (!found.flag)
        return fail(error, ERROR_USAGE, "there is no setting '%.200s'", name);
    return store(found, name, value, error);
}

/* `attached` is what followed the flag in the same argument, or NULL. */
static int take_value(struct option_parser *parser, struct flag_match found, const char *spelling,
                      const char *attached)
{
    if (attached || !found.flag->value)
        return store(found, spelling, attached ? attached : "true", &parser->error);
    if (parser->next == parser->end)
        return fail(&parser->error, ERROR_USAGE, "%s needs its %s", spelling, found.flag->value);
    return store(found, spelling, *parser->next++, &parser->error);
}

static int parse_long(struct option_parser *parser, const char *argument)
{
    size_t length = strcspn(argument, "=");
    struct flag_match found = find(parser->groups, 0, argument + 2, length - 2);
    char spelling[64];

    snprintf(spelling, sizeof(spelling), "%.*s", (int)length, argument);
    if (!found.flag)
        return fail(&parser->error, ERROR_USAGE, "there is no option '%s'", spelling);
    return take_value(parser, found, spelling, argument[length] ? argument + length + 1 : NULL);
}

static int parse_letters(struct option_parser *parser, const char *argument)
{
    for (const char *letter = argument + 1; *letter; letter++) {
        struct flag_match found = find(parser->groups, *letter, NULL, 0);
        const char spelling[] = {'-', *letter, '\0'};

        if (!found.flag)
            return fail(&parser->error, ERROR_USAGE, "there is no option '%s'", spelling);
        if (found.flag->value)
            return take_value(parser, found, spelling, letter[1] ? letter + 1 : NULL);
        if (take_value(parser, found, spelling, NULL) < 0)
            return -1;
    }
    return 0;
}

static void print_flag_help(const struct flag *flag)
{
    int used = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");

    used += printf("--%s%s%s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    if (used > HELP_COLUMN - 2) {
        putchar('\n');
        used = 0;
    }
    printf("%*s", HELP_COLUMN - used, "");
    page_hanging(&(struct page){.out = stdout, .width = 80}, HELP_COLUMN, flag->help);
}

static int print_help(const struct command *command, const struct flag_group *groups)
{
    const char *arguments = command->arguments ? command->arguments : "";

    printf("Usage: schedblame %s [OPTION...]%s%s\n", command->name, *arguments ? " " : "",
           arguments);
    page_paragraph(&(struct page){.out = stdout, .width = 80}, 2, STYLE_PLAIN, "%s",
                   command->summary);
    if (command->details)
        printf("\n%s", command->details);
    puts("\nOptions:");
    for (; groups->flags; groups++)
        for (const struct flag *flag = groups->flags; flag->name; flag++)
            print_flag_help(flag);
    print_flag_help(&(struct flag){.name = "help", .letter = 'h', .help = "print this"});
    print_flag_help(&(struct flag){.name = "version", .letter = 'V', .help = "print the version"});
    return finish_output(stdout);
}

int usage_error(const struct command *command, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    print_message("%s; see 'schedblame %s --help'", text, command->name);
    return EXIT_USAGE;
}

int options_parse(const struct command *command, const struct flag_group *groups, int argc,
                  char **argv, struct string_list *operands)
{
    struct option_parser parser = {.groups = groups, .next = argv + (argc > 0), .end = argv + argc};
    bool flags_ended = false;

    while (parser.next < parser.end) {
        const char *argument = *parser.next++;

        if (flags_ended || argument[0] != '-' || !argument[1]) {
            if (!operands)
                return usage_error(command, "unexpected argument '%.200s'", argument);
            LIST_ADD(operands, argument);
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            return print_help(command, groups);
        } else if (strcmp(argument, "--version") == 0 || strcmp(argument, "-V") == 0) {
            puts("schedblame " VERSION);
            return finish_output(stdout);
        } else if ((argument[1] == '-' ? parse_long : parse_letters)(&parser, argument) < 0) {
            return usage_error(command, "%s", parser.error.text);
        }
    }
    return OPTIONS_PARSED;
}
