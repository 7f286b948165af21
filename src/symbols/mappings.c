#include "symbols/mappings.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* The position of the first mapping that ends after `address`. */
static size_t first_after(const struct mappings *mappings, uint64_t address)
{
    size_t low = 0, high = mappings->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (mappings->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void mappings_add(struct mappings *mappings, struct mapping mapping)
{
    size_t first = first_after(mappings, mapping.start), last = first, count = 0;
    struct mapping pieces[3];

    while (last < mappings->count && mappings->items[last].start < mapping.end)
        last++;
    if (mapping.start >= mapping.end || (mappings->count >= MAPPINGS_MAX && first == last))
        return;
    if (first < last && mappings->items[first].start < mapping.start) {
        pieces[count] = mappings->items[first];
        pieces[count++].end = mapping.start;
    }
    pieces[count++] = mapping;
    if (first < last && mappings->items[last - 1].end > mapping.end) {
        pieces[count] = mappings->items[last - 1];
        pieces[count].offset += mapping.end - pieces[count].start;
        pieces[count++].start = mapping.end;
    }

    size_t total = mappings->count - (last - first) + count;

    if (total > MAPPINGS_MAX + 2)
        return;
    mappings->items = reserve(mappings->items, &mappings->room, total, sizeof(mapping));
    memmove(mappings->items + first + count, mappings->items + last,
            (mappings->count - last) * sizeof(mapping));
    memcpy(mappings->items + first, pieces, count * sizeof(mapping));
    mappings->count = total;
}

const struct mapping *mappings_find(const struct mappings *mappings, uint64_t address)
{
    size_t at = first_after(mappings, address);

    return at < mappings->count && mappings->items[at].start <= address ? &mappings->items[at]
                                                                        : NULL;
}

/* Takes a number and the character after it. */
static uint64_t take(char **at, int base)
{
    uint64_t number = strtoull(*at, at, base);

    *at += **at != '\0';
    return number;
}

bool mapped_code_parse(char *line, struct mapped_code *code)
{
    line[strcspn(line, "\n")] = '\0';
    code->start = take(&line, 16);
    code->end = take(&line, 16);
    if (strnlen(line, 5) < 5 || line[2] != 'x')
        return false;
    line += 5;
    code->offset = take(&line, 16);
    code->device = take(&line, 16) << 32;
    code->device |= take(&line, 16);
    code->inode = take(&line, 10);
    code->path = line + strspn(line, " ");
    return true;
}
