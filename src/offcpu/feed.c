#include "offcpu/feed.h"

#include "base/memory.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

/* For all CPUs together, and then the most for one. */
#define STACK_RINGS_BYTES (64U << 20)
#define PROCESS_RINGS_BYTES (16U << 20)
#define CHAIN_RING_BYTES (512U << 10)
#define COPY_RING_BYTES (2U << 20)
#define PROCESS_RING_BYTES (256U << 10)

struct event {
    uint64_t time_ns, sequence;
    bool is_of_process;
    size_t size;
    void *bytes;
};

struct feed {
    struct stacks *stacks;
    const struct map *shortcuts;
    struct rings *records, *process_events;
    struct event *queue;
    size_t count, room;
    uint64_t sequence, lost_process_events, clock_offset_ns;
};

struct feed *feed_open(struct object *object, struct stacks *stacks, bool has_copies,
                       struct error *error)
{
    struct feed *feed = allocate(1, sizeof(*feed));
    unsigned bytes =
        rings_share_bytes(STACK_RINGS_BYTES, has_copies ? COPY_RING_BYTES : CHAIN_RING_BYTES);
    unsigned process_bytes = rings_share_bytes(PROCESS_RINGS_BYTES, PROCESS_RING_BYTES);

    feed->stacks = stacks;
    feed->shortcuts = object_map(object, "shortcuts");
    feed->records = rings_open(object_map(object, "records"), bytes, bytes / 4, error);
    if (feed->records)
        feed->process_events = rings_open_process_events(process_bytes, process_bytes / 4, error);
    if (feed->process_events)
        return feed;
    feed_close(feed);
    return NULL;
}

void feed_close(struct feed *feed)
{
    if (!feed)
        return;
    rings_close(feed->records);
    rings_close(feed->process_events);
    for (size_t i = 0; i < feed->count; i++)
        free(feed->queue[i].bytes);
    free(feed->queue);
    free(feed);
}

void feed_set_clock_offset(struct feed *feed, uint64_t offset_ns)
{
    feed->clock_offset_ns = offset_ns;
}

uint64_t feed_now_ns(const struct feed *feed)
{
    return clock_monotonic_ns() + feed->clock_offset_ns;
}

void feed_watches(const struct feed *feed, struct pollfd watches[FEED_WATCHES])
{
    watches[0] = (struct pollfd){.fd = rings_fd(feed->records), .events = POLLIN};
    watches[1] = (struct pollfd){.fd = rings_fd(feed->process_events), .events = POLLIN};
}

static void enqueue(struct feed *feed, const void *record, size_t size, bool is_of_process)
{
    struct event event = {0, feed->sequence++, is_of_process, size, NULL};

    if (size < sizeof(event.time_ns))
        return;
    memcpy(&event.time_ns, (const char *)record + (is_of_process ? size - 8 : 0), 8);
    event.bytes = memcpy(reallocate(NULL, size, 1), record, size);
    *APPEND(feed->queue, feed->count, feed->room) = event;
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
    const struct event *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return a->time_ns > b->time_ns ? 1 : -1;
    return a->sequence > b->sequence ? 1 : -1;
}

static void deliver(struct feed *feed, const struct event *event)
{
    struct shortcut shortcut;

    if (event->is_of_process)
        stacks_take_process_event(feed->stacks, event->bytes, event->size);
    else if (stacks_take_record(feed->stacks, event->bytes, event->size, &shortcut))
        map_update(feed->shortcuts, &shortcut.key, &shortcut); /* full: it goes the long way */
    free(event->bytes);
}

/* What is younger than the start of this round waits for the next: its cause may be unread. */
void feed_read(struct feed *feed)
{
    uint64_t began_ns = feed_now_ns(feed);
    uint64_t lost = rings_drain(feed->process_events, enqueue_process_event, feed);
    size_t done = 0;

    rings_drain(feed->records, enqueue_record, feed); /* the tracer counts its own losses */
    if (!feed->count)
        return;
    qsort(feed->queue, feed->count, sizeof(*feed->queue), oldest_first);
    while (done < feed->count && feed->queue[done].time_ns <= began_ns)
        deliver(feed, &feed->queue[done++]);
    feed->count -= done;
    memmove(feed->queue, feed->queue + done, feed->count * sizeof(*feed->queue));
    feed->lost_process_events += lost;
    if (lost)
        processes_forget_all(&feed->stacks->processes);
}

int feed_follow_hotplug(struct feed *feed, struct error *error)
{
    if (rings_follow_hotplug(feed->records, error) < 0)
        return -1;
    return rings_follow_hotplug(feed->process_events, error);
}

uint64_t feed_lost_process_events(const struct feed *feed)
{
    return feed->lost_process_events;
}
