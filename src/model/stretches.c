#include "model/stretches.h"

#include "base/list.h"
#include "base/sort.h"
#include "base/units.h"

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

uint64_t stretches_overlap_ns(const struct stretches *set, uint64_t from_ns, uint64_t to_ns)
{
    size_t at = 0;
    uint64_t ns = 0;

    for (size_t end = set->count; at < end;) {
        size_t middle = (at + end) / 2;

        if (set->items[middle].to_ns > from_ns)
            end = middle;
        else
            at = middle + 1;
    }
    for (; at < set->count && set->items[at].from_ns < to_ns; at++)
        ns += min_u64(set->items[at].to_ns, to_ns) - max_u64(set->items[at].from_ns, from_ns);
    return ns;
}
