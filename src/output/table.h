/* The terminal table: as wide as its cells, and squeezed when the page is narrower. */
#pragma once

#include "output/page.h"

#define TABLE_MAX_COLUMNS 16

enum column_kind {
    COLUMN_FIGURE, /* right-aligned, never shortened */
    COLUMN_WORD,   /* left-aligned, never shortened */
    COLUMN_NAME,   /* left-aligned, shortened in the middle */
};

struct column {
    const char *title; /* a table whose first title is NULL has no heading */
    enum column_kind kind;
    /* 0: always shown. Otherwise dropped when the page is too narrow, highest number first. */
    unsigned expendable;
};

struct table;

/* The columns must outlive the table. */
struct table *table_new(const struct column *columns, size_t count);

/* Fills the next cell; a full row starts another. The text is escaped. */
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
void table_text(struct table *table, const char *text);
/* Styles the cell just filled. */
void table_style(struct table *table, enum style style);
/* Leaves the rest of the row empty. */
void table_end_row(struct table *table);

/* Prints the table and frees it. A column with no text in any row is left out. */
void table_print(struct table *table, const struct page *page, unsigned indent);
