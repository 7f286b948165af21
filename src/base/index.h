/* A hash table from a 64-bit key to a number or a pointer. All zeroes is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A key of 0 marks a free cell, and cannot be stored. */
struct index_cell {
    uint64_t key;
    union {
        uint64_t number;
        void *pointer;
    };
};

struct index {
    struct index_cell *cells;
    size_t capacity;
    size_t count;
};

/* The index must not change during the loop. */
#define INDEX_FOR_EACH(cell, index)                                    \
    for (struct index_cell * (cell) = index_next(index, NULL); (cell); \
         (cell) = index_next(index, cell))

static inline struct index_cell *index_next(const struct index *index,
                                            const struct index_cell *last)
{
    for (size_t at = last ? (size_t)(last - index->cells) + 1 : 0; at < index->capacity; at++)
        if (index->cells[at].key)
            return &index->cells[at];
    return NULL;
}

static inline size_t index_first_slot(const struct index *index, uint64_t key)
{
    return (size_t)(((key ^ (key >> 29)) * 0x9e3779b97f4a7c15ULL) >> 32) & (index->capacity - 1);
}

/* NULL if absent. Inline, because reducers call it for every record. */
static inline struct index_cell *index_find(const struct index *index, uint64_t key)
{
    if (!index->count)
        return NULL;
    for (size_t at = index_first_slot(index, key);; at = (at + 1) & (index->capacity - 1)) {
        if (!index->cells[at].key)
            return NULL;
        if (index->cells[at].key == key)
            return &index->cells[at];
    }
}

/* The value, which is 0 or NULL if the key is absent. */
static inline uint64_t index_number(const struct index *index, uint64_t key)
{
    const struct index_cell *cell = index_find(index, key);

    return cell ? cell->number : 0;
}

static inline void *index_pointer(const struct index *index, uint64_t key)
{
    return (void *)(uintptr_t)index_number(index, key);
}

/* Finds the cell, or adds it with a zero value. It is valid until the next change. */
struct index_cell *index_put(struct index *index, uint64_t key);
/* The same for a pointer, which for a new key is to `size` zeroed bytes that the caller frees. */
void *index_put_zeroed(struct index *index, uint64_t key, size_t size);
/* Grows the table once, to hold `count` keys in all. */
void index_reserve(struct index *index, size_t count);
/* Adds the keys of `other`, without their values. */
void index_put_keys(struct index *index, const struct index *other);
void index_remove(struct index *index, uint64_t key);
/* Calls `keep` for each cell, and removes it on false. `keep` must not use the index. */
void index_filter(struct index *index, bool (*keep)(void *context, struct index_cell *cell),
                  void *context);
void index_clear(struct index *index);
void index_free(struct index *index);
/* The same for one of pointers, which it frees too. */
void index_free_all(struct index *index);
/* The key with the largest number, or 0 if it is empty. */
uint64_t index_largest(const struct index *index);

/* A key for bytes; never 0. Pass one key as the `seed` of the next to combine them. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
uint64_t hash_string(uint64_t seed, const char *text);
