/* Growing lists. All zeroes is an empty list; free it with free(list.items). */
#pragma once

#include "base/memory.h"

/* The strings are borrowed. */
struct string_list {
    const char **items;
    size_t count, capacity;
};

struct id_list {
    int *items;
    size_t count, capacity;
};

#define LIST_ADD(list, item) (*APPEND((list)->items, (list)->count, (list)->capacity) = (item))
