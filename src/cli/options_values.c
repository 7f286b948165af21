/* Parsers for the values of flags. */
#include "cli/options.h"

#include "base/units.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#define BILLION UINT64_C(1000000000)

struct suffix {
    const char *text;
    uint64_t scale;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/*
 * Reads "12", "1.5" or ".5" and one of the suffixes, exactly: no sign, exponent or space. Results
 * stay below 2^62, so that adding one to a clock cannot overflow.
 */
static bool read_scaled(const char *text, const struct suffix *suffixes, size_t suffix_count,
                        uint64_t *value)
{
    uint64_t whole = 0, billionths = 0;

    if (!is_digit(text[text[0] == '.']))
        return false;
    for (; is_digit(*text); text++) {
        if (whole >= UINT64_C(1) << 60)
            return false;
        whole = whole * 10 + (uint64_t)(*text - '0');
    }
    if (*text == '.' && is_digit(text[1]))
        for (uint64_t place = BILLION / 10; is_digit(*++text); place /= 10)
            billionths += place * (uint64_t)(*text - '0');
    for (size_t i = 0; i < suffix_count; i++) {
        uint64_t scale = suffixes[i].scale;

        if (strcmp(text, suffixes[i].text) == 0 && whole < (UINT64_C(1) << 62) / scale) {
            *value = whole * scale + scale_u64(billionths, scale, BILLION);
            return true;
        }
    }
    return false;
}

int parse_word(const char *text, const char *const *words, struct error *error)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    fail(error, ERROR_USAGE, "%s", words[0]);
    for (int i = 1; words[i]; i++)
        fail(error, ERROR_USAGE, "%s%s%s", error->text, words[i + 1] ? ", " : " or ", words[i]);
    return -1;
}

int parse_switch(const char *text, void *field, struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int position = parse_word(text, words, error);

    if (position < 0)
        return fail(error, ERROR_USAGE, "true or false");
    *(bool *)field = position % 2;
    return 0;
}

int parse_text(const char *text, void *field, struct error *error)
{
    if (!*text)
        return fail(error, ERROR_USAGE, "some text");
    *(const char **)field = text;
    return 0;
}

int parse_text_list(const char *text, void *field, struct error *error)
{
    const char *item = NULL;

    if (parse_text(text, &item, error) < 0)
        return -1;
    LIST_ADD((struct string_list *)field, item);
    return 0;
}

static int parse_at_least(unsigned lowest, const char *text, unsigned *field, struct error *error)
{
    uint64_t value;

    if (strchr(text, '.') || !read_scaled(text, &(struct suffix){"", 1}, 1, &value) ||
        value < lowest || value > INT_MAX)
        return fail(error, ERROR_USAGE, "a whole number from %u to %d", lowest, INT_MAX);
    *field = (unsigned)value;
    return 0;
}

int parse_count(const char *text, void *field, struct error *error)
{
    return parse_at_least(1, text, field, error);
}

int parse_number(const char *text, void *field, struct error *error)
{
    return parse_at_least(0, text, field, error);
}

int parse_duration_or_zero(const char *text, void *field, struct error *error)
{
    static const struct suffix units[] = {
        {"ns", 1},
        {"us", NS_PER_US},
        {"ms", NS_PER_MS},
        {"s", NS_PER_S},
        {"", NS_PER_S},
        {"m", 60 * NS_PER_S},
        {"min", 60 * NS_PER_S},
        {"h", 3600 * NS_PER_S},
        {"d", 86400 * NS_PER_S},
    };

    if (!read_scaled(text, units, COUNT_OF(units), field))
        return fail(error, ERROR_USAGE, "a time such as 500ms, 1.5s, 2m or 1h");
    return 0;
}

int parse_duration(const char *text, void *field, struct error *error)
{
    uint64_t ns = 0;

    if (parse_duration_or_zero(text, &ns, error) < 0)
        return -1;
    if (!ns)
        return fail(error, ERROR_USAGE, "a time longer than zero");
    *(uint64_t *)field = ns;
    return 0;
}

int parse_size(const char *text, void *field, struct error *error)
{
    static const struct suffix units[] = {
        {"", 1},          {"B", 1},          {"k", 1 << 10},      {"K", 1 << 10},
        {"KiB", 1 << 10}, {"M", 1 << 20},    {"MiB", 1 << 20},    {"G", 1 << 30},
        {"GiB", 1 << 30}, {"T", 1ULL << 40}, {"TiB", 1ULL << 40},
    };

    if (!read_scaled(text, units, COUNT_OF(units), field))
        return fail(error, ERROR_USAGE, "a size such as 4096, 64K, 100M or 2G");
    return 0;
}

int parse_percent(const char *text, void *field, struct error *error)
{
    static const struct suffix units[] = {{"", BILLION / 100}, {"%", BILLION / 100}};
    uint64_t billionths;

    if (!read_scaled(text, units, COUNT_OF(units), &billionths) || billionths > BILLION)
        return fail(error, ERROR_USAGE, "a percentage from 0 to 100");
    *(double *)field = (double)billionths / BILLION;
    return 0;
}

int parse_cpus(const char *text, void *field, struct error *error)
{
    static const struct suffix units[] = {
        {"", BILLION}, {"m", BILLION / 1000}, {"%", BILLION / 100}};
    uint64_t billionths;

    if (!read_scaled(text, units, COUNT_OF(units), &billionths) || billionths < BILLION / 100)
        return fail(error, ERROR_USAGE, "a number of CPUs from 0.01, such as 0.5 or 500m");
    *(double *)field = (double)billionths / BILLION;
    return 0;
}

int parse_probability(const char *text, void *field, struct error *error)
{
    uint64_t billionths;

    if (!read_scaled(text, &(struct suffix){"", BILLION}, 1, &billionths) || !billionths ||
        billionths > BILLION)
        return fail(error, ERROR_USAGE, "a probability above 0 and at most 1");
    *(double *)field = (double)billionths / BILLION;
    return 0;
}

const struct flag json_flags[] = {
    {"json", 0, NULL, "print one JSON object a line", parse_switch, 0},
    {0},
};

const struct flag duration_flags[] = {
    {"duration", 'd', "TIME", "how long to watch: 500ms, 10s, 2m, 1h", parse_duration, 0},
    {0},
};
