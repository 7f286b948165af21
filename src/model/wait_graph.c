#include "model/wait_graph.h"

#include "base/list.h"
#include "base/sort.h"
#include "base/units.h"

#include <stdlib.h>

/* The identity that comes last wins, as in a roll-up. */
static uint32_t number_of(struct wait_graph *graph, const struct identity *identity)
{
    struct index_cell *cell = index_put(&graph->numbers, max_u64(identity->key, KEY_UNKNOWN));

    if (!cell->number) {
        *APPEND(graph->parties, graph->party_count, graph->party_capacity) =
            (struct graph_party){0};
        cell->number = graph->party_count;
    }
    struct graph_party *party = &graph->parties[cell->number - 1];

    identity_hold(identity);
    identity_release(party->identity);
    party->identity = identity;
    return (uint32_t)cell->number - 1;
}

/* False if nothing is left of it. */
static bool clip(struct span *span, uint64_t from_ns, uint64_t to_ns)
{
    if (span->from_ns >= from_ns && span->to_ns < to_ns)
        return true;
    from_ns = max_u64(from_ns, span->from_ns);
    to_ns = min_u64(to_ns, span->to_ns);
    if (from_ns >= to_ns)
        return false;
    span->ns = span_part_ns(span, to_ns - from_ns);
    span->from_ns = from_ns;
    span->to_ns = to_ns;
    return true;
}

static void add_to_thread(struct wait_graph *graph, const struct span *span)
{
    struct graph_thread *thread = index_put_zeroed(&graph->threads, span->tid, sizeof(*thread));
    struct span_array *spans = &thread->spans;

    if (!spans->count || spans->items[spans->count - 1].party != span->party)
        index_put(&graph->parties[span->party].tids, span->tid);
    LIST_ADD(spans, *span);
    thread->is_sorted = false;
}

void wait_graph_add(struct wait_graph *graph, const struct interval *cut, uint64_t from_ns,
                    uint64_t to_ns)
{
    const struct timeline *timeline = cut->timeline;
    uint32_t *numbers = allocate(cut->party_count, sizeof(*numbers));

    graph->began_ns = graph->ended_ns ? graph->began_ns : timeline->began_ns + from_ns;
    graph->ended_ns = timeline->began_ns + to_ns;
    graph->lacks_blame |= timeline->span_count >= MOST_SPANS_WITH_BLAME;
    /* As in a slice, the first and the last part have no outer bound. */
    from_ns = from_ns ? timeline->began_ns + from_ns : 0;
    to_ns = to_ns < cut->duration_ns ? graph->ended_ns : UINT64_MAX;
    for (size_t i = 0; i < cut->party_count; i++)
        numbers[i] = number_of(graph, cut->parties[i].identity);
    for (size_t i = 0; i < timeline->span_count; i++) {
        struct span span = timeline->spans[i];
        bool is_loss =
            span.kind == SPAN_BLAME || span.kind == SPAN_HANDOFF || span.kind == SPAN_THROTTLE;

        if (span.party == NO_PARTY || !(is_loss || span.tid) ||
            (span.kind == SPAN_WAIT && !(span.flags & (SPAN_GOES_ON | SPAN_MIGRATED))) ||
            !clip(&span, from_ns, to_ns))
            continue;
        span.party = numbers[span.party];
        graph->span_count++;
        if (is_loss) {
            span.other = span.other == NO_PARTY ? NO_PARTY : numbers[span.other];
            LIST_ADD(&graph->parties[span.party].losses, span);
        } else {
            add_to_thread(graph, &span);
        }
    }
    free(numbers);
}

void wait_graph_clear(struct wait_graph *graph)
{
    for (size_t i = 0; i < graph->party_count; i++) {
        identity_release(graph->parties[i].identity);
        free(graph->parties[i].losses.items);
        index_free(&graph->parties[i].tids);
    }
    INDEX_FOR_EACH (cell, &graph->threads) {
        free(((struct graph_thread *)cell->pointer)->spans.items);
        free(cell->pointer);
    }
    free(graph->parties);
    index_free(&graph->numbers);
    index_free(&graph->threads);
    *graph = (struct wait_graph){0};
}

/* A wakeup has no length, and so comes before the run that begins with it. */
static int earliest_first(const void *left, const void *right)
{
    const struct span *a = left, *b = right;

    if (a->from_ns != b->from_ns)
        return a->from_ns < b->from_ns ? -1 : 1;
    return (a->to_ns > b->to_ns) - (a->to_ns < b->to_ns);
}

/* Most threads are in no chain, so each is sorted only when it is asked for. */
const struct span_array *wait_graph_thread(const struct wait_graph *graph, uint32_t tid)
{
    struct graph_thread *thread = index_pointer(&graph->threads, tid);

    if (!thread)
        return NULL;
    struct span_array *spans = &thread->spans;

    if (thread->is_sorted)
        return spans;
    thread->is_sorted = true;
    sort_runs(spans->items, spans->count, sizeof(*spans->items), earliest_first);
    for (uint32_t i = 0, last_wakeup = 0; i < spans->count; i++) {
        if (spans->items[i].kind == SPAN_WAKEUP)
            last_wakeup = i + 1;
        else
            spans->items[i].other = last_wakeup;
    }
    return spans;
}

size_t spans_before(const struct span_array *spans, uint64_t time_ns)
{
    size_t count = 0;

    for (size_t end = spans->count; count < end;) {
        size_t middle = (count + end) / 2;

        if (spans->items[middle].from_ns < time_ns)
            count = middle + 1;
        else
            end = middle;
    }
    return count;
}
