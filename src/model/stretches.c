#include "model/stretches.h"

#include "base/list.h"
#include "base/sort.h"
#include "base/units.h"

#include <string.h>

void stretches_add(struct stretches *set, uint64_t from_ns, uint64_t to_ns)
{
    struct stretch *last = set->count ? &set->items[set->count - 1] : NULL;

    if (from_ns >= to_ns)
        return;
    if (last && from_ns <= last->to_ns && to_ns >= last->from_ns)
        *last = (struct stretch){min_u64(from_ns, last->from_ns), max_u64(to_ns, last->to_ns)};
    else
        LIST_ADD(set, ((struct stretch){from_ns, to_ns}));
}

static int earliest_first(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;

    return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

uint64_t stretches_merge(struct stretches *set)
{
    size_t count = set->count;
    uint64_t ns = 0;

    sort_runs(set->items, count, sizeof(*set->items), earliest_first);
    set->count = 0;
    for (size_t i = 0; i < count; i++)
        stretches_add(set, set->items[i].from_ns, set->items[i].to_ns);
    for (size_t i = 0; i < set->count; i++)
        ns += set->items[i].to_ns - set->items[i].from_ns;
    return ns;
}

size_t stretches_first_ending_after(const struct stretches *set, uint64_t time_ns)
{
    size_t at = 0;

    for (size_t end = set->count; at < end;) {
        size_t middle = (at + end) / 2;

        if (set->items[middle].to_ns > time_ns)
            end = middle;
        else
            at = middle + 1;
    }
    return at;
}

struct stretches stretches_cover(struct stretches *set, struct stretch more)
{
    size_t first = stretches_first_ending_after(set, more.from_ns), end = first;
    struct stretches added = {0};
    uint64_t from_ns = more.from_ns;

    if (more.from_ns >= more.to_ns)
        return added;
    for (; end < set->count && set->items[end].from_ns < more.to_ns; end++) {
        stretches_add(&added, from_ns, set->items[end].from_ns);
        from_ns = set->items[end].to_ns;
        more.from_ns = min_u64(more.from_ns, set->items[end].from_ns);
    }
    stretches_add(&added, from_ns, more.to_ns);
    more.to_ns = max_u64(more.to_ns, from_ns);
    set->items = reserve(set->items, &set->capacity, set->count + 1, sizeof(more));
    memmove(set->items + first + 1, set->items + end, (set->count - end) * sizeof(more));
    set->items[first] = more;
    set->count = set->count + 1 - (end - first);
    return added;
}

uint64_t stretches_overlap_ns(const struct stretches *set, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t ns = 0;

    for (size_t at = stretches_first_ending_after(set, from_ns);
         at < set->count && set->items[at].from_ns < to_ns; at++)
        ns += min_u64(set->items[at].to_ns, to_ns) - max_u64(set->items[at].from_ns, from_ns);
    return ns;
}
