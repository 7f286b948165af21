#include "output/escape.h"

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define NOT_UTF8 UINT32_MAX

struct character {
    uint32_t code;
    unsigned size;
};

/* Overlong forms, surrogates and cut sequences are each one byte of NOT_UTF8. */
static struct character decode(const char *text)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const struct character bad = {NOT_UTF8, 1};
    const unsigned char *bytes = (const unsigned char *)text;

    if (bytes[0] < 0x80)
        return (struct character){bytes[0], 1};
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return bad;
    unsigned size = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> size);
    for (unsigned i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return bad;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < lowest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return bad;
    return (struct character){code, size};
}

static bool is_printable_ascii(uint32_t code)
{
    return code >= 0x20 && code < 0x7f;
}

/* Leaves out controls, and characters that hide, break the line or reorder their neighbours. */
static bool is_visible(uint32_t code)
{
    if (code < 0xa0)
        return is_printable_ascii(code);
    return code != NOT_UTF8 && code != 0x61c && code != 0xfeff && (code & 0xfffe) != 0xfffe &&
           !(code >= 0x200b && code <= 0x200f) && !(code >= 0x2028 && code <= 0x202e) &&
           !(code >= 0x2060 && code <= 0x206f);
}

/* Copies visible text, except the ASCII characters that `replace` has something else for. */
static void write_visible(FILE *out, const char *text, const char *(*replace)(uint32_t code))
{
    const char *backslash = replace('\\') ? replace('\\') : "\\";

    while (*text) {
        struct character next = decode(text);
        const char *replacement = replace(next.code);

        if (replacement)
            fputs(replacement, out);
        else if (is_visible(next.code))
            fwrite(text, 1, next.size, out);
        else
            for (unsigned i = 0; i < next.size; i++)
                fprintf(out, "%sx%02x", backslash, (unsigned char)text[i]);
        text += next.size;
    }
}

char *terminal_text(const char *text)
{
    char *safe = allocate(strlen(text) + 1, 4), *end = safe;

    for (; *text; text++) {
        if (is_printable_ascii((unsigned char)*text))
            *end++ = *text;
        else
            end += sprintf(end, "\\x%02x", (unsigned char)*text);
    }
    return safe;
}

void escape_terminal(FILE *out, const char *text)
{
    char *safe = terminal_text(text);

    fputs(safe, out);
    free(safe);
}

static bool is_plain_json(char c)
{
    return is_printable_ascii((unsigned char)c) && c != '"' && c != '\\' && c != '<' && c != '>' &&
           c != '&';
}

static void write_json_character(FILE *out, uint32_t code, unsigned char first_byte)
{
    if (code == NOT_UTF8)
        fprintf(out, "\\\\x%02x", first_byte);
    else if (code == '"' || code == '\\')
        fprintf(out, "\\%c", first_byte);
    else if (code < 0x10000)
        fprintf(out, "\\u%04x", code);
    else
        fprintf(out, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
}

void escape_json(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    while (*text) {
        while (is_plain_json(*text))
            putc_unlocked(*text++, out);
        if (*text) {
            struct character next = decode(text);

            write_json_character(out, next.code, (unsigned char)*text);
            text += next.size;
        }
    }
    putc_unlocked('"', out);
}

static const char *html_entity(uint32_t code)
{
    switch (code) {
    case '&':
        return "&amp;";
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '"':
        return "&quot;";
    case '\'':
        return "&#39;";
    default:
        return NULL;
    }
}

void escape_html(FILE *out, const char *text)
{
    write_visible(out, text, html_entity);
}

static const char *csv_quote(uint32_t code)
{
    return code == '"' ? "\"\"" : NULL;
}

void escape_csv(FILE *out, const char *text)
{
    const char *quote = strpbrk(text, ",;\"") ? "\"" : "";
    char first = text[strspn(text, " ")];

    fputs(quote, out);
    if (first && strchr("=+-@", first))
        putc('\'', out);
    write_visible(out, text, csv_quote);
    fputs(quote, out);
}

static const char *label_escape(uint32_t code)
{
    return code == '"' ? "\\\"" : code == '\\' ? "\\\\" : code == '\n' ? "\\n" : NULL;
}

void escape_label(FILE *out, const char *text)
{
    write_visible(out, text, label_escape);
}
