/* Rust's two schemes: "_ZN...17h<hash>E" with $ escapes, and "_R...", known as v0. */
#include "base/memory.h"
#include "symbols/demangle.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_STEPS 50000
#define HASH_LENGTH 17

/* After a failure the input reads as ended. */
struct rust_parser {
    const char *start, *at, *end;
    bool failed;
    bool is_brief;  /* generic arguments are left out */
    unsigned muted; /* above 0, input is read but not printed */
    unsigned depth, steps;
    size_t length;
    char text[DEMANGLE_MAX_OUTPUT + 1];
};

struct rust_span {
    const char *bytes;
    size_t size;
};

static void give_up(struct rust_parser *parser)
{
    parser->failed = true;
}

static int peek(const struct rust_parser *parser)
{
    return parser->failed || parser->at >= parser->end ? 0 : (unsigned char)*parser->at;
}

static int next(struct rust_parser *parser)
{
    int c = peek(parser);

    if (c)
        parser->at++;
    else
        give_up(parser);
    return c;
}

static bool take(struct rust_parser *parser, char wanted)
{
    return peek(parser) == wanted && next(parser);
}

static void put_span(struct rust_parser *parser, struct rust_span span)
{
    if (parser->muted)
        return;
    if (span.size > DEMANGLE_MAX_OUTPUT - parser->length) {
        give_up(parser);
        return;
    }
    memcpy(parser->text + parser->length, span.bytes, span.size);
    parser->length += span.size;
}

static void put(struct rust_parser *parser, const char *text)
{
    put_span(parser, (struct rust_span){text, strlen(text)});
}

static void put_number(struct rust_parser *parser, uint64_t number)
{
    char digits[24];

    snprintf(digits, sizeof(digits), "%" PRIu64, number);
    put(parser, digits);
}

static char *finish(struct rust_parser *parser)
{
    parser->text[parser->length] = '\0';
    return parser->failed || !parser->length ? NULL : copy_string(parser->text);
}

static struct rust_span counted_span(struct rust_parser *parser, bool has_separator)
{
    size_t size = 0;

    if (!isdigit(peek(parser)))
        give_up(parser);
    if (!take(parser, '0')) {
        while (isdigit(peek(parser)) && size <= DEMANGLE_MAX_INPUT)
            size = size * 10 + (size_t)(next(parser) - '0');
    }
    if (has_separator)
        take(parser, '_');
    if (size > (size_t)(parser->end - parser->at)) {
        give_up(parser);
        size = 0;
    }
    parser->at += size;
    return (struct rust_span){parser->at - size, size};
}

/* The character that "$LT$" or "$u20$" at the start of `rest` stands for, else 0. */
static char legacy_escape(struct rust_span rest, size_t *length)
{
    static const char escapes[][6] = {"@$SP$", "*$BP$", "&$RF$", "<$LT$",
                                      ">$GT$", "($LP$", ")$RP$", ",$C$"};

    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        *length = strlen(escapes[i] + 1);
        if (*length <= rest.size && memcmp(rest.bytes, escapes[i] + 1, *length) == 0)
            return escapes[i][0];
    }
    *length = 5;
    if (rest.size < 5 || memcmp(rest.bytes, "$u", 2) != 0 || rest.bytes[4] != '$')
        return '\0';
    return (char)strtol((char[]){rest.bytes[2], rest.bytes[3], '\0'}, NULL, 16);
}

static void put_legacy_component(struct rust_parser *parser, struct rust_span rest)
{
    size_t length = rest.size >= 2 && memcmp(rest.bytes, "_$", 2) == 0;

    while (rest.bytes += length, rest.size -= length) {
        char escaped = legacy_escape(rest, &length);

        if (escaped) {
            put_span(parser, (struct rust_span){&escaped, 1});
        } else if (rest.size >= 2 && memcmp(rest.bytes, "..", 2) == 0) {
            put(parser, "::");
            length = 2;
        } else {
            put_span(parser, (struct rust_span){rest.bytes, 1});
            length = 1;
        }
    }
}

static bool is_hash(struct rust_span span)
{
    size_t digits = 1;

    while (digits < span.size && isxdigit((unsigned char)span.bytes[digits]))
        digits++;
    return span.size == HASH_LENGTH && digits == HASH_LENGTH && span.bytes[0] == 'h';
}

char *demangle_rust_legacy(const char *symbol, size_t size)
{
    struct rust_parser parser = {.at = symbol, .end = symbol + size};

    if (!take(&parser, '_') || !take(&parser, 'Z') || !take(&parser, 'N'))
        return NULL;
    while (!parser.failed) {
        struct rust_span component = counted_span(&parser, false);

        if (take(&parser, 'E'))
            return is_hash(component) ? finish(&parser) : NULL;
        if (parser.length)
            put(&parser, "::");
        put_legacy_component(&parser, component);
    }
    return NULL;
}

static uint64_t base62(struct rust_parser *parser)
{
    uint64_t value = 0;

    if (take(parser, '_'))
        return 0;
    while (!parser->failed && !take(parser, '_')) {
        int c = next(parser);

        if (!isalnum(c))
            give_up(parser);
        value = value * 62 + (uint64_t)(c <= '9'   ? c - '0'
                                        : c >= 'a' ? c - 'a' + 10
                                                   : c - 'A' + 36);
    }
    return value + 1;
}

static uint64_t tagged_number(struct rust_parser *parser, char tag)
{
    return take(parser, tag) ? base62(parser) + 1 : 0;
}

/* A name outside ASCII stays in Punycode. */
static struct rust_span identifier(struct rust_parser *parser)
{
    take(parser, 'u');
    return counted_span(parser, true);
}

typedef void rule(struct rust_parser *parser);

static rule path, type, constant;

static void descend(struct rust_parser *parser, rule *inner)
{
    if (parser->failed || parser->depth >= DEMANGLE_MAX_DEPTH || ++parser->steps > MAX_STEPS) {
        give_up(parser);
        return;
    }
    parser->depth++;
    inner(parser);
    parser->depth--;
}

/* Reads an earlier part of the symbol again. */
static void back_reference(struct rust_parser *parser, rule *inner)
{
    uint64_t limit = (uint64_t)(parser->at - 1 - parser->start), offset = base62(parser);
    const char *resume = parser->at;

    if (offset >= limit) {
        give_up(parser);
    } else if (!parser->muted) {
        parser->at = parser->start + offset;
        descend(parser, inner);
        parser->at = resume;
    }
}

static size_t list(struct rust_parser *parser, rule *item, const char *separator)
{
    size_t count = 0;

    for (; !parser->failed && !take(parser, 'E'); count++) {
        put(parser, count ? separator : "");
        descend(parser, item);
    }
    return count;
}

static void generic_argument(struct rust_parser *parser)
{
    if (take(parser, 'L')) {
        base62(parser);
        put(parser, "'_");
    } else {
        descend(parser, take(parser, 'K') ? constant : type);
    }
}

static void nested_path(struct rust_parser *parser)
{
    char space = (char)next(parser);

    descend(parser, path);

    uint64_t disambiguator = tagged_number(parser, 's');
    struct rust_span name = identifier(parser);

    if (!isupper((unsigned char)space)) {
        put(parser, name.size ? "::" : "");
        put_span(parser, name);
        return;
    }
    put(parser, "::{");
    put(parser, space == 'C' ? "closure" : space == 'S' ? "shim" : (char[]){space, '\0'});
    put(parser, name.size ? ":" : "");
    put_span(parser, name);
    put(parser, "#");
    put_number(parser, disambiguator);
    put(parser, "}");
}

static void impl_path(struct rust_parser *parser, int tag)
{
    if (tag != 'Y') {
        tagged_number(parser, 's');
        parser->muted++;
        descend(parser, path);
        parser->muted--;
    }
    put(parser, "<");
    descend(parser, type);
    if (tag != 'M') {
        put(parser, " as ");
        descend(parser, path);
    }
    put(parser, ">");
}

static void path(struct rust_parser *parser)
{
    int tag = next(parser);

    if (tag == 'C') {
        tagged_number(parser, 's');
        put_span(parser, identifier(parser));
    } else if (tag == 'N') {
        nested_path(parser);
    } else if (tag == 'M' || tag == 'X' || tag == 'Y') {
        impl_path(parser, tag);
    } else if (tag == 'I') {
        descend(parser, path);
        put(parser, parser->is_brief ? "<..." : "<");
        parser->muted += parser->is_brief;
        list(parser, generic_argument, ", ");
        parser->muted -= parser->is_brief;
        put(parser, ">");
    } else if (tag == 'B') {
        back_reference(parser, path);
    } else {
        give_up(parser);
    }
}

static void put_character(struct rust_parser *parser, uint64_t code)
{
    static const char escaped[] = "\t\n\r'\\", letters[] = "tnr'\\";
    const char *escape = code && code < 0x80 ? strchr(escaped, (int)code) : NULL;
    char text[32];

    if (escape)
        snprintf(text, sizeof(text), "'\\%c'", letters[escape - escaped]);
    else if (code >= ' ' && code <= '~')
        snprintf(text, sizeof(text), "'%c'", (int)code);
    else
        snprintf(text, sizeof(text), "'\\u{%" PRIx64 "}'", code);
    put(parser, text);
}

static void constant(struct rust_parser *parser)
{
    int tag = next(parser);
    uint64_t value = 0;

    if (tag == 'B') {
        back_reference(parser, constant);
        return;
    }
    if (tag == 'p') {
        put(parser, "_");
        return;
    }
    put(parser, take(parser, 'n') ? "-" : "");

    struct rust_span digits = {parser->at, 0};

    for (int c; isxdigit(c = peek(parser)); next(parser), digits.size++)
        value = value * 16 + (uint64_t)(c <= '9' ? c - '0' : tolower(c) - 'a' + 10);
    if (!islower(tag) || !take(parser, '_'))
        give_up(parser);
    if (digits.size > 2 * sizeof(value)) {
        put(parser, "0x");
        put_span(parser, digits);
    } else if (tag == 'b') {
        put(parser, value ? "true" : "false");
    } else if (tag == 'c') {
        put_character(parser, value);
    } else {
        put_number(parser, value);
    }
}

static void function_type(struct rust_parser *parser)
{
    tagged_number(parser, 'G');
    put(parser, take(parser, 'U') ? "unsafe " : "");
    if (take(parser, 'K')) {
        put(parser, "extern \"");
        put_span(parser, take(parser, 'C') ? (struct rust_span){"C", 1} : identifier(parser));
        put(parser, "\" ");
    }
    put(parser, "fn(");
    list(parser, type, ", ");
    put(parser, ")");
    if (!take(parser, 'u')) {
        put(parser, " -> ");
        descend(parser, type);
    }
}

static void trait_bound(struct rust_parser *parser)
{
    descend(parser, path);
    while (take(parser, 'p')) {
        /* An associated type joins the arguments that the trait already has. */
        bool reopens = !parser->muted && parser->length && parser->text[parser->length - 1] == '>';

        parser->length -= reopens;
        put(parser, reopens ? ", " : "<");
        put_span(parser, identifier(parser));
        put(parser, " = ");
        descend(parser, type);
        put(parser, ">");
    }
}

static void pointer_type(struct rust_parser *parser, int tag)
{
    put(parser, tag == 'R' ? "&" : tag == 'Q' ? "&mut " : tag == 'P' ? "*const " : "*mut ");
    tagged_number(parser, 'L');
    descend(parser, type);
}

static void array_type(struct rust_parser *parser, bool has_size)
{
    put(parser, "[");
    descend(parser, type);
    if (has_size) {
        put(parser, "; ");
        descend(parser, constant);
    }
    put(parser, "]");
}

static void type(struct rust_parser *parser)
{
    static const char basic[26][6] = {
        "i8",    "bool", "char", "f64", "str",  "f32",  "",    "u8", "isize",
        "usize", "",     "i32",  "u32", "i128", "u128", "_",   "",   "",
        "i16",   "u16",  "()",   "...", "",     "i64",  "u64", "!",
    };
    int tag = peek(parser);

    if (tag >= 'a' && tag <= 'z' && *basic[tag - 'a']) {
        put(parser, basic[next(parser) - 'a']);
    } else if (tag && strchr("RQPO", tag)) {
        pointer_type(parser, next(parser));
    } else if (take(parser, 'A') || take(parser, 'S')) {
        array_type(parser, tag == 'A');
    } else if (take(parser, 'T')) {
        put(parser, "(");
        put(parser, list(parser, type, ", ") == 1 ? ",)" : ")");
    } else if (take(parser, 'F')) {
        function_type(parser);
    } else if (take(parser, 'D')) {
        put(parser, "dyn ");
        tagged_number(parser, 'G');
        list(parser, trait_bound, " + ");
        tagged_number(parser, 'L');
    } else if (take(parser, 'B')) {
        back_reference(parser, type);
    } else {
        path(parser);
    }
}

char *demangle_rust_v0(const char *symbol, size_t size)
{
    char *name = NULL;

    if (size < 2 || memcmp(symbol, "_R", 2) != 0)
        return NULL;
    for (int is_brief = 0; is_brief < 2 && !name; is_brief++) {
        struct rust_parser parser = {
            .start = symbol + 2, .at = symbol + 2, .end = symbol + size, .is_brief = is_brief};

        path(&parser);
        name = finish(&parser);
    }
    return name;
}
