/*
 * A blocked thread is waiting for whoever wakes it. Over that stretch the waker ran, waited for a
 * CPU, or was blocked in turn, and then the walk goes on. It stops at an interrupt, at a workload
 * that is already on the path, and at CHAIN_DEPTH.
 *
 * An event loop's last sleep says little, so two rules go by messages instead:
 *
 *  - A wakeup that answers one by the sleeper's workload was awaited since that one.
 *  - A peer that serves others meanwhile is not waiting for them.
 */
#include "model/chain_walk.h"

#include "base/list.h"
#include "base/sort.h"
#include "base/units.h"

#include <stdlib.h>

/* Takes over the reference. */
static struct chain_node *put_node(struct chain_walk *walk, const struct identity *identity)
{
    struct chain_node *node =
        index_put_zeroed(&walk->nodes, max_u64(identity->key, KEY_UNKNOWN), sizeof(*node));

    identity_release(node->identity);
    node->identity = identity;
    return node;
}

static bool is_workload(const struct chain_node *node)
{
    return node->identity->kind <= KIND_HOST;
}

/* A thread at one moment. */
struct thread_place {
    const struct span_array *spans; /* NULL if the thread was not seen */
    size_t before;                  /* so many of them have begun */
    struct chain_node *node;
};

static struct thread_place waker_of(const struct chain_walk *walk, const struct span *wakeup)
{
    struct thread_place place = {.spans = wait_graph_thread(walk->graph, span_waker_tid(wakeup))};

    if (place.spans) {
        place.before = spans_before(place.spans, wakeup->from_ns);
        place.node = chain_node_of(walk, place.spans->items[max_u64(place.before, 1) - 1].party);
    }
    return place;
}

static const struct span *last_wakeup(struct thread_place place)
{
    const struct span *last = place.before ? &place.spans->items[place.before - 1] : NULL;

    if (!last || last->kind == SPAN_WAKEUP)
        return last;
    return last->other ? &place.spans->items[last->other - 1] : NULL;
}

static enum wait_end end_of(const struct span *wakeup)
{
    return wakeup->waker == WOKEN_BY_INTERRUPT && wakeup->other < END_COUNT ? wakeup->other
                                                                            : END_UNKNOWN;
}

/* When `asker` began the wakeups that lead up to this place. After a timer, nobody has asked. */
static uint64_t asked_ns(const struct chain_walk *walk, struct thread_place place,
                         const struct chain_node *asker)
{
    const struct span *wakeup;

    for (int step = 0; step < CHAIN_DEPTH && (wakeup = last_wakeup(place)); step++) {
        struct thread_place waker = waker_of(walk, wakeup);

        if (waker.node == asker)
            return wakeup->from_ns;
        if (waker.node && is_workload(waker.node))
            place = waker;
        else if (waker.node || end_of(wakeup) > END_TIMER)
            place.before = (size_t)(wakeup - place.spans->items);
        else
            break;
    }
    return UINT64_MAX;
}

/* Whether the woken thread had woken its waker back by that time. */
static bool is_answered(const struct span *wakeup, struct thread_place waker, uint64_t by_ns)
{
    const struct span *next = waker.spans->items + waker.before;

    for (size_t left = min_u64(waker.spans->count - waker.before, CHAIN_DEPTH);
         left && next->from_ns <= by_ns; left--, next++)
        if (next->kind == SPAN_WAKEUP)
            return span_waker_tid(next) == wakeup->tid;
    return false;
}

/* The gap before a thread's span. */
static struct stretch gap_before(const struct chain_walk *walk, const struct span_array *spans,
                                 const struct span *span)
{
    return (struct stretch){span == spans->items ? walk->graph->began_ns : span[-1].to_ns,
                            span->from_ns};
}

static struct stretch within(struct stretch stretch, struct stretch bounds)
{
    return (struct stretch){max_u64(stretch.from_ns, bounds.from_ns),
                            min_u64(stretch.to_ns, bounds.to_ns)};
}

static void add_on_cpu(struct index *cpus, const struct span *span, struct stretch stretch)
{
    if (stretch.from_ns < stretch.to_ns)
        stretches_add(index_put_zeroed(cpus, span->cpu + 1, sizeof(struct stretches)),
                      stretch.from_ns, stretch.to_ns);
}

static void note_runnable(const struct chain_walk *walk, const struct span *span,
                          struct stretch gap, struct stretch bounds)
{
    struct chain_node *node = chain_node_of(walk, span->party);
    struct stretch wait = within(gap, bounds);

    if (span->kind == SPAN_RUN)
        add_on_cpu(&node->ran, span, within((struct stretch){span->from_ns, span->to_ns}, bounds));
    add_on_cpu(&node->runnable, span, within((struct stretch){gap.from_ns, span->to_ns}, bounds));
    if (wait.from_ns < wait.to_ns)
        node->longest_wait_ns = max_u64(node->longest_wait_ns, wait.to_ns - wait.from_ns);
}

static uint64_t follow_wakeup(struct chain_walk *walk, struct chain_node *sleeper,
                              const struct span *wakeup, struct thread_place waker,
                              struct stretch sleep);

/*
 * From the latest span to the earliest. `ends_in_reply` says that the thread woke its waiter at the
 * end of `bounds`, and so had what it needed from its own last wakeup.
 */
// NOLINTNEXTLINE(misc-no-recursion): at most CHAIN_DEPTH deep
static void follow_thread(struct chain_walk *walk, struct chain_node *node,
                          const struct span_array *spans, struct stretch bounds, bool ends_in_reply)
{
    const struct chain_node *needed = NULL;
    uint64_t explained_ns = UINT64_MAX, slept_ns = bounds.to_ns;

    for (size_t i = min_u64(spans_before(spans, bounds.to_ns) + 1, spans->count); i-- > 0;) {
        const struct span *span = &spans->items[i];
        struct stretch gap = gap_before(walk, spans, span), sleep = within(gap, bounds);

        if (!span_ends_sleep(spans, span)) {
            note_runnable(walk, span, gap, bounds);
        } else if (span->from_ns < explained_ns && sleep.from_ns <= sleep.to_ns) {
            struct thread_place waker = waker_of(walk, span);
            bool is_other = waker.node && waker.node != node && is_workload(waker.node);
            /* A kernel thread works for everyone, so who else woke it says nothing. */
            bool is_served =
                is_other &&
                (!is_workload(chain_node_of(walk, span->party)) ||
                 (!ends_in_reply && waker.node != needed && is_answered(span, waker, slept_ns)));

            if (!is_served) {
                explained_ns = follow_wakeup(walk, node, span, waker, sleep);
                needed = is_other ? waker.node : needed;
            }
            ends_in_reply = false;
        }
        slept_ns = span->kind == SPAN_WAKEUP ? gap.from_ns : slept_ns;
        if (gap.from_ns <= bounds.from_ns)
            break;
    }
}

/* Many threads may wait for one at once. Each moment of it is followed once. */
// NOLINTNEXTLINE(misc-no-recursion): at most CHAIN_DEPTH deep
static void follow_anew(struct chain_walk *walk, struct chain_node *node,
                        const struct span_array *spans, struct stretch bounds, bool ends_in_reply)
{
    struct stretches added =
        stretches_cover(index_put_zeroed(&walk->visited, spans->items->tid, sizeof(added)), bounds);

    for (size_t i = added.count; i-- > 0;)
        follow_thread(walk, node, spans, added.items[i],
                      ends_in_reply && added.items[i].to_ns == bounds.to_ns);
    free(added.items);
}

/* Returns since when the waker was awaited. */
// NOLINTNEXTLINE(misc-no-recursion): at most CHAIN_DEPTH deep
static uint64_t follow_wakeup(struct chain_walk *walk, struct chain_node *sleeper,
                              const struct span *wakeup, struct thread_place waker,
                              struct stretch sleep)
{
    if (!waker.node || walk->depth == CHAIN_DEPTH) {
        stretches_add(&sleeper->ends[end_of(wakeup)], sleep.from_ns, sleep.to_ns);
        return sleep.from_ns;
    }
    /* What a kernel thread waits for, such as a disk, counts as the sleeper's own. */
    struct chain_node *node = is_workload(waker.node) ? waker.node : sleeper;
    bool is_whole = sleep.to_ns == wakeup->from_ns;

    /* Each of the subject's own threads is followed anyway. */
    if (waker.node == walk->subject || (node != sleeper && node->is_on_path))
        return sleep.from_ns;
    if (node != sleeper) {
        sleep.from_ns =
            is_whole ? min_u64(sleep.from_ns, asked_ns(walk, waker, sleeper)) : sleep.from_ns;
        stretches_add(&node->awaited, sleep.from_ns, sleep.to_ns);
        index_put(&node->awaited_by, max_u64(sleeper->identity->key, KEY_UNKNOWN))->number +=
            sleep.to_ns - sleep.from_ns;
    }
    node->is_on_path = true;
    walk->depth++;
    follow_anew(walk, node, waker.spans, sleep, is_whole);
    walk->depth--;
    node->is_on_path = node == sleeper;
    return sleep.from_ns;
}

struct subject_sleep {
    struct stretch stretch;
    const struct span *wakeup;
};

static int earliest_end_first(const void *left, const void *right)
{
    const struct subject_sleep *a = left, *b = right;

    return (a->stretch.to_ns > b->stretch.to_ns) - (a->stretch.to_ns < b->stretch.to_ns);
}

void chain_walk_run(struct chain_walk *walk, const struct identity *subject)
{
    const struct wait_graph *graph = walk->graph;
    struct subject_sleep *sleeps = NULL;
    size_t count = 0, capacity = 0;

    walk->subject = put_node(walk, identity_hold(subject));
    walk->by_party = allocate(graph->party_count, sizeof(*walk->by_party));
    for (uint32_t party = 0; party < graph->party_count; party++) {
        walk->by_party[party] =
            put_node(walk, identity_group(graph->parties[party].identity, walk->by));
        if (walk->by_party[party] != walk->subject)
            continue;
        INDEX_FOR_EACH (cell, &graph->parties[party].tids) {
            const struct span_array *spans = wait_graph_thread(graph, (uint32_t)cell->key);

            for (const struct span *span = spans->items; span < spans->items + spans->count; span++)
                if (span->party == party && span_ends_sleep(spans, span) &&
                    !(span->flags & SPAN_FORKED))
                    *APPEND(sleeps, count, capacity) =
                        (struct subject_sleep){gap_before(walk, spans, span), span};
        }
    }
    sort_runs(sleeps, count, sizeof(*sleeps), earliest_end_first);
    for (const struct subject_sleep *sleep = sleeps; count--; sleep++)
        if (sleep->stretch.from_ns <= sleep->stretch.to_ns)
            follow_wakeup(walk, walk->subject, sleep->wakeup, waker_of(walk, sleep->wakeup),
                          sleep->stretch);
    free(sleeps);
}

static void free_sets(struct index *sets)
{
    INDEX_FOR_EACH (cell, sets)
        free(((struct stretches *)cell->pointer)->items);
    index_free_all(sets);
}

void chain_walk_free(struct chain_walk *walk)
{
    INDEX_FOR_EACH (cell, &walk->nodes) {
        struct chain_node *node = cell->pointer;

        identity_release(node->identity);
        free(node->awaited.items);
        for (int end = 0; end < END_COUNT; end++)
            free(node->ends[end].items);
        free_sets(&node->ran);
        free_sets(&node->runnable);
        index_free(&node->awaited_by);
    }
    index_free_all(&walk->nodes);
    free_sets(&walk->visited);
    free(walk->by_party);
}
