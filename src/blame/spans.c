/* Keeps the timeline of the interval under way. Until the cut, a span's parties are accounts. */
#include "blame/runqueue.h"

#include <stdlib.h>
#include <string.h>

void timeline_add(struct runqueue *rq, struct span span)
{
    struct matrix *matrix = rq->matrix;

    span.cpu = rq->cpu;
    if (span.kind != SPAN_BLAME || matrix->timeline->span_count < MOST_SPANS_WITH_BLAME)
        *APPEND(matrix->timeline->spans, matrix->timeline->span_count, matrix->span_capacity) =
            span;
}

void timeline_add_wait(struct runqueue *rq, const struct waiter *waiter, unsigned flags)
{
    const struct account *account = builder_find(&rq->matrix->builder, waiter->key);
    uint64_t queued_ns = min_u64(max_u64(waiter->queued_ns, rq->watched_ns), rq->now_ns);

    timeline_add(rq,
                 (struct span){min_u64(max_u64(queued_ns, rq->scanned_ns), rq->now_ns), rq->now_ns,
                               rq->now_ns - queued_ns, .party = account ? account->number : 0,
                               .tid = waiter->tid, .kind = SPAN_WAIT,
                               .flags = flags | (waiter->is_realtime ? SPAN_REALTIME : 0)});
}

void timeline_add_wakeup(struct runqueue *rq, const struct log_entry *entry,
                         const struct waiter *waiter)
{
    const struct account *account = builder_find(&rq->matrix->builder, waiter->key);

    _Static_assert((int)WOKEN_BY_INTERRUPT == WAKER_INTERRUPT, "the same four, in one order");
    _Static_assert((int)END_DEVICE == SOURCE_DEVICE, "the same five, in one order");
    timeline_add(rq, (struct span){rq->now_ns, rq->now_ns, .party = account ? account->number : 0,
                                   .other = entry->waker >> WAKER_SHIFT, .tid = waiter->tid,
                                   .kind = SPAN_WAKEUP,
                                   .flags = entry->tag & TAG_FORKED ? SPAN_FORKED : 0,
                                   .waker = entry->waker & ((1 << WAKER_SHIFT) - 1)});
}

static void add_thread(struct timeline *timeline, size_t *capacity, struct index *added,
                       const struct task_map *tasks, uint32_t tid)
{
    struct timeline_thread thread;

    if (tid && !index_put(added, tid)->number++ && task_map_describe(tasks, tid, &thread))
        *APPEND(timeline->threads, timeline->thread_count, *capacity) = thread;
}

uint64_t *timeline_finish_accounts(struct task_map *tasks)
{
    const struct builder *builder = &tasks->matrix->builder;
    struct timeline *timeline = tasks->matrix->timeline;
    struct index added = {0};
    size_t capacity = 0;

    for (size_t i = 0; i < timeline->span_count; i++) {
        struct span *span = &timeline->spans[i];

        add_thread(timeline, &capacity, &added, tasks, span->tid);
        if (span->kind == SPAN_WAKEUP)
            add_thread(timeline, &capacity, &added, tasks, span_waker_tid(span));
        if (span->kind == SPAN_THROTTLE) {
            const struct account *limiter =
                span->other ? task_map_limiter(tasks, span->other) : NULL;
            span->other = limiter ? limiter->number : 0;
        }
    }
    index_free(&added);

    uint64_t *keys = allocate(builder->count + 1, sizeof(*keys));
    keys[0] = builder->count;
    for (size_t i = 0; i < builder->count; i++)
        keys[i + 1] = builder->accounts[i]->identity->key;
    return keys;
}

void timeline_hand_over(struct matrix *matrix, uint64_t *keys, struct interval *interval)
{
    struct timeline *timeline = interval->timeline = matrix->timeline;
    struct index parties = {0};

    for (size_t i = 0; i < interval->party_count; i++)
        index_put(&parties, interval->parties[i].identity->key)->number = i + 1;
    for (uint64_t number = keys[0]; number > 0; number--)
        keys[number] = index_number(&parties, keys[number]) - 1;
    keys[0] = NO_PARTY;
    for (size_t i = 0; i < timeline->span_count; i++) {
        struct span *span = &timeline->spans[i];

        span->party = (uint32_t)keys[span->party];
        if (span->kind != SPAN_WAKEUP)
            span->other = (uint32_t)keys[span->other];
    }
    index_free(&parties);
    free(keys);
    matrix->timeline = allocate(1, sizeof(*matrix->timeline));
    matrix->span_capacity = 0;
}
