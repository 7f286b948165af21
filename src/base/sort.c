#include "base/sort.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

typedef int comparison(const void *, const void *);

static char *end_of_run(char *at, const char *end, size_t size, comparison *compare)
{
    while (at < end && (at += size) < end && compare(at - size, at) <= 0)
        continue;
    return at;
}

/* The first run is copied to `spare`, so the output never overtakes the second. */
static void merge(char *out, char *second, const char *end, size_t size, comparison *compare,
                  char *spare)
{
    char *first = memcpy(spare, out, (size_t)(second - out)), *first_end = spare + (second - out);

    for (; first < first_end; out += size) {
        char **least = second < end && compare(second, first) < 0 ? &second : &first;

        memcpy(out, *least, size);
        *least += size;
    }
}

void sort_runs(void *items, size_t count, size_t size, comparison *compare)
{
    char *end = count ? (char *)items + count * size : items, *spare = NULL;

    while (end_of_run(items, end, size, compare) != end) {
        spare = spare ? spare : allocate(count, size);
        for (char *at = items, *next; at < end; at = next) {
            char *second = end_of_run(at, end, size, compare);

            next = end_of_run(second, end, size, compare);
            merge(at, second, next, size, compare, spare);
        }
    }
    free(spare);
}
