#include "offcpu/ordered_events.h"

#include "base/memory.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

/* The first two are for all CPUs together. The rest are the most for one CPU. */
#define STACK_RINGS_BYTES (64U << 20)
#define PROCESS_RINGS_BYTES (16U << 20)
#define CHAIN_RING_BYTES (512U << 10)
#define COPY_RING_BYTES (2U << 20)
#define PROCESS_RING_BYTES (256U << 10)

struct queued_event {
    uint64_t time_ns, sequence;
    bool is_of_process;
    size_t size;
    void *bytes;
};

struct ordered_events *ordered_events_open(struct object *object, struct stacks *stacks,
                                           bool has_copies, struct error *error)
{
    struct ordered_events *events = allocate(1, sizeof(*events));
    unsigned bytes =
        rings_share_bytes(STACK_RINGS_BYTES, has_copies ? COPY_RING_BYTES : CHAIN_RING_BYTES);
    unsigned process_bytes = rings_share_bytes(PROCESS_RINGS_BYTES, PROCESS_RING_BYTES);

    events->stacks = stacks;
    events->signatures = object_map(object, "signatures");
    events->records = rings_open(object_map(object, "records"), bytes, bytes / 4, error);
    if (events->records)
        events->process_events = rings_open_process_events(process_bytes, process_bytes / 4, error);
    if (events->process_events)
        return events;
    ordered_events_close(events);
    return NULL;
}

void ordered_events_close(struct ordered_events *events)
{
    if (!events)
        return;
    rings_close(events->records);
    rings_close(events->process_events);
    for (size_t i = 0; i < events->count; i++)
        free(events->queue[i].bytes);
    free(events->queue);
    free(events);
}

uint64_t ordered_events_now_ns(const struct ordered_events *events)
{
    return clock_monotonic_ns() + events->clock_offset_ns;
}

void ordered_events_pollfds(const struct ordered_events *events,
                            struct pollfd pollfds[ORDERED_EVENTS_POLLFDS])
{
    pollfds[0] = (struct pollfd){.fd = rings_fd(events->records), .events = POLLIN};
    pollfds[1] = (struct pollfd){.fd = rings_fd(events->process_events), .events = POLLIN};
}

static void enqueue(struct ordered_events *events, const void *record, size_t size,
                    bool is_of_process)
{
    struct queued_event event = {0, events->sequence++, is_of_process, size, NULL};

    if (size < sizeof(event.time_ns))
        return;
    memcpy(&event.time_ns, (const char *)record + (is_of_process ? size - 8 : 0), 8);
    event.bytes = memcpy(reallocate(NULL, size, 1), record, size);
    *APPEND(events->queue, events->count, events->room) = event;
}

static void enqueue_record(void *context, int cpu, const void *record, size_t size)
{
    (void)cpu;
    enqueue(context, record, size, false);
}

static void enqueue_process_event(void *context, int cpu, const void *record, size_t size)
{
    (void)cpu;
    enqueue(context, record, size, true);
}

static int oldest_first(const void *left, const void *right)
{
    const struct queued_event *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return a->time_ns > b->time_ns ? 1 : -1;
    return a->sequence > b->sequence ? 1 : -1;
}

static void deliver(struct ordered_events *events, const struct queued_event *event)
{
    struct stack_signature signature;

    if (event->is_of_process)
        stacks_take_process_event(events->stacks, event->bytes, event->size);
    else if (stacks_take_record(events->stacks, event->bytes, event->size, &signature))
        map_update(events->signatures, &signature.key, &signature);
    free(event->bytes);
}

/* Events newer than this call wait for the next: an mmap that they need may not be read yet. */
void ordered_events_flush(struct ordered_events *events)
{
    uint64_t began_ns = ordered_events_now_ns(events);
    uint64_t lost = rings_drain(events->process_events, enqueue_process_event, events);
    size_t done = 0;

    rings_drain(events->records, enqueue_record, events); /* the tracer counts its own losses */
    if (!events->count)
        return;
    qsort(events->queue, events->count, sizeof(*events->queue), oldest_first);
    while (done < events->count && events->queue[done].time_ns <= began_ns)
        deliver(events, &events->queue[done++]);
    events->count -= done;
    memmove(events->queue, events->queue + done, events->count * sizeof(*events->queue));
    events->lost_process_events += lost;
    if (lost)
        processes_forget_all(&events->stacks->processes);
}

int ordered_events_follow_hotplug(struct ordered_events *events, struct error *error)
{
    if (rings_follow_hotplug(events->records, error) < 0)
        return -1;
    return rings_follow_hotplug(events->process_events, error);
}
