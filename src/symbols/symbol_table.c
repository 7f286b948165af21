#include "symbols/symbol_table.h"

#include "base/memory.h"
#include "base/sort.h"
#include "base/units.h"
#include "symbols/demangle.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* How far back a symbol that encloses later ones is looked for. */
#define MAX_OVERLAP 16

void symbols_add(struct symbol_table *table, struct symbol symbol)
{
    if (table->count < SYMBOLS_MAX)
        *APPEND(table->symbols, table->count, table->room) = symbol;
}

static int by_start_then_rank(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;

    if (a->start != b->start)
        return a->start > b->start ? 1 : -1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

void symbols_sort(struct symbol_table *table)
{
    if (table->count)
        sort_runs(table->symbols, table->count, sizeof(*table->symbols), by_start_then_rank);
}

const struct symbol *symbols_find(const struct symbol_table *table, uint64_t address)
{
    size_t low = 0, high = table->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (table->symbols[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= MAX_OVERLAP; back++) {
        const struct symbol *symbol = &table->symbols[low - back];

        if (symbol->size ? address - symbol->start < symbol->size : back == 1)
            return symbol;
    }
    return NULL;
}

uint64_t symbols_start_of(const struct symbol_table *table, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < table->count; i++) {
        const struct symbol *symbol = &table->symbols[i];

        if (symbol->name_room == length && memcmp(symbol->name, name, length) == 0)
            return symbol->start;
    }
    return 0;
}

void symbols_free(struct symbol_table *table)
{
    free(table->symbols);
    *table = (struct symbol_table){0};
}

char *symbol_name(const struct symbol *symbol)
{
    size_t size = strnlen(symbol->name, min_u64(symbol->name_room, SYMBOL_MAX_NAME));
    char *raw = allocate(size + 1, 1);

    memcpy(raw, symbol->name, size);

    /* "read@@GLIBC_2.2.5" */
    char *version = strchr(raw, '@');

    if (version && version != raw && !strchr(raw, ' '))
        *version = '\0';

    char *readable = demangle(raw, strlen(raw));

    if (!readable)
        return raw;
    free(raw);
    return readable;
}

struct text_range {
    const char *at, *end;
};

static bool next_line(struct text_range *rest, struct text_range *line)
{
    if (rest->at == rest->end)
        return false;

    const char *newline = memchr(rest->at, '\n', (size_t)(rest->end - rest->at));

    *line = (struct text_range){rest->at, newline ? newline : rest->end};
    rest->at = newline ? newline + 1 : rest->end;
    if (line->end > line->at && line->end[-1] == '\r')
        line->end--;
    return true;
}

/* A number and the space after it. */
static bool take_hex(struct text_range *line, uint64_t *value)
{
    size_t digits = 0;

    if (line->end - line->at > 2 && memcmp(line->at, "0x", 2) == 0)
        line->at += 2;
    for (*value = 0; line->at < line->end && isxdigit((unsigned char)*line->at); digits++) {
        int c = (unsigned char)*line->at++;

        *value = *value << 4 | (uint64_t)(c <= '9' ? c - '0' : tolower(c) - 'a' + 10);
    }
    return digits && digits <= 16 && line->at < line->end && *line->at++ == ' ';
}

static uint32_t room_of(struct text_range line)
{
    return (uint32_t)min_u64((uint64_t)(line.end - line.at), SYMBOL_MAX_NAME);
}

/* Labels such as __irqentry_text_start share their address with a real function. */
static uint32_t kernel_rank(struct text_range name)
{
    return !memmem(name.at, room_of(name), "_text_", 6);
}

void symbols_parse_kallsyms(struct symbol_table *table, const char *text, size_t size)
{
    struct text_range rest = {text, text + size}, line;
    uint64_t start;

    while (next_line(&rest, &line)) {
        if (!take_hex(&line, &start) || !start || room_of(line) < 3)
            continue;

        int type = tolower((unsigned char)*line.at);
        const char *module = memchr(line.at + 2, '\t', room_of(line) - 2);
        struct text_range name = {line.at + 2, module ? module : line.end};
        bool is_padding = room_of(name) > 6 && memcmp(name.at, "__pfx_", 6) == 0;

        if ((type == 't' || type == 'w') && !is_padding)
            symbols_add(table,
                        (struct symbol){start, 0, name.at, room_of(name), kernel_rank(name)});
    }
    symbols_sort(table);
}

static uint64_t add_part(struct symbol_table *table, struct symbol symbol, uint64_t start,
                         uint64_t end)
{
    symbol.start = start;
    symbol.size = end - start;
    *APPEND(table->symbols, table->count, table->room) = symbol;
    return end;
}

/* Both are sorted and disjoint, and so is the result. */
static struct symbol_table overlay(struct symbol_table below, struct symbol_table above)
{
    struct symbol_table both = {0};
    uint64_t done = 0;

    for (size_t low = 0, high = 0; low < below.count || high < above.count;) {
        uint64_t covered = high < above.count ? above.symbols[high].start : UINT64_MAX;
        uint64_t start = low < below.count ? max_u64(below.symbols[low].start, done) : covered;

        if (high < above.count && start >= covered) {
            done =
                add_part(&both, above.symbols[high], covered, covered + above.symbols[high].size);
            high++;
            continue;
        }

        uint64_t end = below.symbols[low].start + below.symbols[low].size;

        if (start < end)
            done = add_part(&both, below.symbols[low], start, min_u64(end, covered));
        low += end <= covered;
    }
    symbols_free(&below);
    symbols_free(&above);
    return both;
}

static struct symbol_table latest_parts(const struct symbol *lines, size_t count)
{
    struct symbol_table table = {0};

    if (count > 1)
        return overlay(latest_parts(lines, count / 2),
                       latest_parts(lines + count / 2, count - count / 2));
    if (count)
        symbols_add(&table, *lines);
    return table;
}

void symbols_parse_perf_map(struct symbol_table *table, const char *text, size_t size)
{
    struct text_range rest = {text, text + size}, line;
    struct symbol_table lines = {0};
    uint64_t start, length;

    while (next_line(&rest, &line)) {
        /* The oldest go, since an old line without the newer ones would name the wrong code. */
        if (lines.count == SYMBOLS_MAX) {
            lines.count /= 2;
            memcpy(lines.symbols, lines.symbols + lines.count,
                   lines.count * sizeof(*lines.symbols));
        }
        if (take_hex(&line, &start) && take_hex(&line, &length) && length &&
            length < UINT64_MAX - start && room_of(line))
            symbols_add(&lines, (struct symbol){start, length, line.at, room_of(line), 0});
    }
    *table = latest_parts(lines.symbols, lines.count);
    symbols_free(&lines);
}
