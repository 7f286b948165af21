/* Text for a person: where it goes, how wide it may be, and whether it has colour. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* terminal_page() in output/terminal.h makes a page for a stream. */
struct page {
    FILE *out;
    unsigned width;
    bool colour;
};

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_INVERSE,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_MAGENTA,
    STYLE_CYAN,
};

/* Does nothing on a page without colour. */
void page_style(const struct page *page, enum style style);

/* Escapes the text, wraps it at spaces and ends the line. A word wider than the page is cut. */
void page_paragraph(const struct page *page, unsigned indent, enum style style, const char *format,
                    ...) __attribute__((format(printf, 4, 5)));

/* A plain paragraph beside a label: the caller has already written its first `indent` columns. */
void page_hanging(const struct page *page, unsigned indent, const char *text);

/* Writes ASCII `text` in at most `width` columns, with ".." for its middle. Returns how many. */
size_t write_shortened(FILE *out, const char *text, size_t width);

size_t count_lines(const char *text);

/* A stream into memory. After memstream_end(), `bytes` is a string that the caller frees. */
struct memstream {
    FILE *out;
    char *bytes;
    size_t size, capacity;
    bool out_of_memory;
};

FILE *memstream_begin(struct memstream *stream);
char *memstream_end(struct memstream *stream);
