/* A set of moments, so that one which is added many times counts once. All zeroes is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct stretch {
    uint64_t from_ns, to_ns;
};

/* Free it with free(items). */
struct stretches {
    struct stretch *items;
    size_t count, capacity;
};

void stretches_add(struct stretches *set, uint64_t from_ns, uint64_t to_ns);
/* Puts them in order with none overlapping, and returns their length. */
uint64_t stretches_merge(struct stretches *set);
/* Its position in a merged set, or the count. */
size_t stretches_first_ending_after(const struct stretches *set, uint64_t time_ns);
/* Adds to a merged set, which stays so. Returns the parts that were new, in order. */
struct stretches stretches_cover(struct stretches *set, struct stretch more);
/* How much of that time is in a merged set. */
uint64_t stretches_overlap_ns(const struct stretches *set, uint64_t from_ns, uint64_t to_ns);
