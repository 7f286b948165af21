#include "base/index.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_CAPACITY = 16,
};

static struct index_cell *free_cell_for(const struct index *index, uint64_t key)
{
    size_t at = index_first_slot(index, key);

    while (index->cells[at].key)
        at = (at + 1) & (index->capacity - 1);
    return &index->cells[at];
}

static void rebuild(struct index *index, size_t capacity)
{
    struct index old = *index;

    index->capacity = capacity;
    index->cells = allocate(index->capacity, sizeof(*index->cells));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.cells[i].key)
            *free_cell_for(index, old.cells[i].key) = old.cells[i];
    free(old.cells);
}

struct index_cell *index_put(struct index *index, uint64_t key)
{
    struct index_cell *cell = index_find(index, key);

    if (cell)
        return cell;
    if (index->count >= index->capacity / 2)
        rebuild(index, index->capacity ? index->capacity * 2 : MIN_CAPACITY);
    cell = free_cell_for(index, key);
    *cell = (struct index_cell){.key = key};
    index->count++;
    return cell;
}

void *index_put_zeroed(struct index *index, uint64_t key, size_t size)
{
    struct index_cell *cell = index_put(index, key);

    return cell->pointer = cell->pointer ? cell->pointer : allocate(1, size);
}

void index_reserve(struct index *index, size_t count)
{
    size_t capacity = MIN_CAPACITY;

    while (capacity / 2 < count)
        capacity *= 2;
    if (count && capacity > index->capacity)
        rebuild(index, capacity);
}

void index_remove(struct index *index, uint64_t key)
{
    struct index_cell *cell = index_find(index, key);

    if (!cell)
        return;
    /* Backward-shift deletion: later cells of the probe sequence move up, leaving no tombstones. */
    size_t mask = index->capacity - 1;
    size_t hole = (size_t)(cell - index->cells);
    for (size_t at = (hole + 1) & mask; index->cells[at].key; at = (at + 1) & mask) {
        size_t first = index_first_slot(index, index->cells[at].key);
        if (((at - first) & mask) >= ((at - hole) & mask)) {
            index->cells[hole] = index->cells[at];
            hole = at;
        }
    }
    index->cells[hole] = (struct index_cell){0};
    index->count--;
}

void index_filter(struct index *index, bool (*keep)(void *context, struct index_cell *cell),
                  void *context)
{
    size_t before = index->count, capacity = index->capacity;

    for (size_t i = 0; i < capacity; i++) {
        if (index->cells[i].key && !keep(context, &index->cells[i])) {
            index->cells[i] = (struct index_cell){0};
            index->count--;
        }
    }
    if (index->count == before)
        return;
    while (capacity > MIN_CAPACITY && index->count < capacity / 8)
        capacity /= 2;
    rebuild(index, capacity);
}

void index_clear(struct index *index)
{
    if (index->count)
        memset(index->cells, 0, index->capacity * sizeof(*index->cells));
    index->count = 0;
}

void index_free(struct index *index)
{
    free(index->cells);
    *index = (struct index){0};
}

void index_put_keys(struct index *index, const struct index *other)
{
    INDEX_FOR_EACH (cell, other)
        index_put(index, cell->key);
}

void index_free_all(struct index *index)
{
    INDEX_FOR_EACH (cell, index)
        free(cell->pointer);
    index_free(index);
}

uint64_t index_largest(const struct index *index)
{
    const struct index_cell *largest = NULL;

    INDEX_FOR_EACH (cell, index)
        largest = !largest || cell->number > largest->number ? cell : largest;
    return largest ? largest->key : 0;
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    uint64_t hash = seed ^ 0xcbf29ce484222325ULL;

    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 32;
    }
    return hash ? hash : 1;
}

uint64_t hash_string(uint64_t seed, const char *text)
{
    return hash_bytes(seed, text, strlen(text) + 1);
}
