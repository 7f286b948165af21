#include "output/page.h"

#include "base/memory.h"
#include "output/escape.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Longer lines are hard to read, however wide the terminal. */
#define WIDEST_PARAGRAPH 100

void page_style(const struct page *page, enum style style)
{
    static const char *const codes[] = {
        [STYLE_PLAIN] = "0",   [STYLE_BOLD] = "1",     [STYLE_DIM] = "2",
        [STYLE_INVERSE] = "7", [STYLE_RED] = "31",     [STYLE_GREEN] = "32",
        [STYLE_YELLOW] = "33", [STYLE_MAGENTA] = "35", [STYLE_CYAN] = "36",
    };

    if (page->colour)
        fprintf(page->out, "\033[%sm", codes[style]);
}

size_t write_shortened(FILE *out, const char *text, size_t width)
{
    size_t length = strlen(text);

    if (length <= width || width < 4) {
        length = length < width ? length : width;
        fwrite(text, 1, length, out);
        return length;
    }
    size_t tail = (width - 2) / 2;
    fprintf(out, "%.*s..%s", (int)(width - 2 - tail), text, text + length - tail);
    return width;
}

/* How much of the text goes on this line: up to a space, and never between "3.1" and its unit. */
static size_t line_length(const char *text, size_t available)
{
    if (strnlen(text, available + 1) <= available)
        return strlen(text);
    for (size_t at = available; at > 0; at--) {
        bool before_unit =
            text[at - 1] >= '0' && text[at - 1] <= '9' && strcspn(text + at + 1, " ,.;:)") <= 2;

        if (text[at] == ' ' && !before_unit)
            return at;
    }
    return strcspn(text, " ");
}

static void wrap(const struct page *page, unsigned first_indent, unsigned indent, enum style style,
                 const char *text)
{
    char *safe = terminal_text(text);
    size_t widest = page->width > indent + 8 ? page->width - indent : 8;

    for (char *line = safe; *line;) {
        char *end = line + line_length(line, widest < WIDEST_PARAGRAPH ? widest : WIDEST_PARAGRAPH);
        char *next = end + strspn(end, " ");

        *end = '\0';
        fprintf(page->out, "%*s", (int)(line == safe ? first_indent : indent), "");
        if (style != STYLE_PLAIN)
            page_style(page, style);
        write_shortened(page->out, line, widest);
        if (style != STYLE_PLAIN)
            page_style(page, STYLE_PLAIN);
        putc('\n', page->out);
        line = next;
    }
    free(safe);
}

void page_paragraph(const struct page *page, unsigned indent, enum style style, const char *format,
                    ...)
{
    struct memstream raw;
    va_list arguments;

    va_start(arguments, format);
    vfprintf(memstream_begin(&raw), format, arguments);
    va_end(arguments);
    wrap(page, indent, indent, style, memstream_end(&raw));
    free(raw.bytes);
}

void page_hanging(const struct page *page, unsigned indent, const char *text)
{
    wrap(page, 0, indent, STYLE_PLAIN, text);
    if (!*text)
        putc('\n', page->out);
}

size_t count_lines(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static ssize_t append(void *context, const char *bytes, size_t size)
{
    struct memstream *stream = context;
    size_t needed = stream->size + size + 1;

    if (needed > stream->capacity && !stream->out_of_memory) {
        char *grown = realloc(stream->bytes, needed + needed / 2);

        stream->out_of_memory = !grown;
        stream->bytes = grown ? grown : stream->bytes;
        stream->capacity = needed + needed / 2;
    }
    if (size && !stream->out_of_memory) {
        memcpy(stream->bytes + stream->size, bytes, size);
        stream->size += size;
    }
    return (ssize_t)size;
}

/* Not open_memstream(): musl's drops what it has no memory for, and reports no error. */
FILE *memstream_begin(struct memstream *stream)
{
    *stream = (struct memstream){0};
    stream->out = fopencookie(stream, "w", (cookie_io_functions_t){.write = append});
    if (!stream->out)
        out_of_memory();
    return stream->out;
}

char *memstream_end(struct memstream *stream)
{
    fclose(stream->out);
    stream->out = NULL;
    append(stream, "", 0);
    if (stream->out_of_memory)
        out_of_memory();
    stream->bytes[stream->size] = '\0';
    return stream->bytes;
}
