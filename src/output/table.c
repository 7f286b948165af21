#include "output/table.h"

#include "base/memory.h"
#include "output/escape.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define GAP 2
/* Names shrink to COMFORTABLE_NAME before any column is dropped, and to SHORTEST_NAME after. */
#define COMFORTABLE_NAME 26
#define SHORTEST_NAME 8

struct cell {
    char *text;
    enum style style;
};

struct table {
    const struct column *columns;
    size_t column_count;
    size_t widths[TABLE_MAX_COLUMNS]; /* 0: not shown */
    struct cell *cells;
    size_t cell_count, cell_capacity;
    size_t heading_cells;
};

struct table *table_new(const struct column *columns, size_t count)
{
    struct table *table = allocate(1, sizeof(*table));

    assert(count > 0 && count <= TABLE_MAX_COLUMNS);
    table->columns = columns;
    table->column_count = count;
    for (size_t i = 0; columns[0].title && i < count; i++) {
        table_text(table, columns[i].title ? columns[i].title : "");
        table_style(table, STYLE_DIM);
    }
    table->heading_cells = table->cell_count;
    return table;
}

void table_text(struct table *table, const char *text)
{
    *APPEND(table->cells, table->cell_count, table->cell_capacity) =
        (struct cell){.text = terminal_text(text)};
}

void table_cell(struct table *table, const char *format, ...)
{
    struct memstream raw;
    va_list arguments;

    va_start(arguments, format);
    vfprintf(memstream_begin(&raw), format, arguments);
    va_end(arguments);
    table_text(table, memstream_end(&raw));
    free(raw.bytes);
}

void table_style(struct table *table, enum style style)
{
    if (table->cell_count)
        table->cells[table->cell_count - 1].style = style;
}

void table_end_row(struct table *table)
{
    while (table->cell_count % table->column_count)
        table_text(table, "");
}

static void measure(struct table *table)
{
    bool has_rows = table->cell_count > table->heading_cells;

    /* Backwards, so that the heading comes last and widens only the columns in use. */
    for (size_t i = table->cell_count; i-- > 0;) {
        size_t *width = &table->widths[i % table->column_count];
        size_t length = strlen(table->cells[i].text);

        if (length > *width && (i >= table->heading_cells || *width || !has_rows))
            *width = length;
    }
}

static size_t width_with_names_up_to(const struct table *table, size_t name_width)
{
    size_t total = 0;

    for (size_t i = 0; i < table->column_count; i++) {
        size_t width = table->widths[i];

        if (table->columns[i].kind == COLUMN_NAME && width > name_width)
            width = name_width;
        total += width ? width + GAP : 0;
    }
    return total ? total - GAP : 0;
}

static bool drop_a_column(struct table *table)
{
    size_t chosen = 0;
    unsigned highest = 0;

    for (size_t i = 0; i < table->column_count; i++) {
        if (table->widths[i] && table->columns[i].expendable > highest) {
            highest = table->columns[i].expendable;
            chosen = i;
        }
    }
    if (highest)
        table->widths[chosen] = 0;
    return highest;
}

static void fit(struct table *table, size_t available)
{
    size_t name_width = available;

    while (width_with_names_up_to(table, COMFORTABLE_NAME) > available && drop_a_column(table))
        continue;
    while (name_width > SHORTEST_NAME && width_with_names_up_to(table, name_width) > available)
        name_width--;
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].kind == COLUMN_NAME && table->widths[i] > name_width)
            table->widths[i] = name_width;
}

static void print_row(const struct table *table, const struct cell *cells, const struct page *page,
                      size_t indent)
{
    /* Spaces are written only when text follows them, so that no line ends in blanks. */
    size_t pending_spaces = indent;

    for (size_t i = 0; i < table->column_count; i++) {
        size_t width = table->widths[i], length = strnlen(cells[i].text, width);
        bool right = table->columns[i].kind == COLUMN_FIGURE;

        if (!length) {
            pending_spaces += width ? width + GAP : 0;
            continue;
        }
        fprintf(page->out, "%*s", (int)(pending_spaces + (right ? width - length : 0)), "");
        if (cells[i].style != STYLE_PLAIN)
            page_style(page, cells[i].style);
        write_shortened(page->out, cells[i].text, width);
        if (cells[i].style != STYLE_PLAIN)
            page_style(page, STYLE_PLAIN);
        pending_spaces = GAP + (right ? 0 : width - length);
    }
    putc('\n', page->out);
}

void table_print(struct table *table, const struct page *page, unsigned indent)
{
    table_end_row(table);
    measure(table);
    fit(table, page->width > indent + SHORTEST_NAME ? page->width - indent : SHORTEST_NAME);
    for (size_t i = 0; i < table->cell_count; i += table->column_count)
        print_row(table, &table->cells[i], page, indent);
    for (size_t i = 0; i < table->cell_count; i++)
        free(table->cells[i].text);
    free(table->cells);
    free(table);
}
