#include "os/queue.h"

#include "base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

int queue_open(struct queue *queue, size_t capacity, struct error *error)
{
    int ready_fd = eventfd(0, EFD_CLOEXEC);

    if (ready_fd < 0)
        return fail(error, ERROR_FAILED, "cannot make a queue: %s; raise the limit on open files",
                    strerror(errno));
    *queue = (struct queue){
        .items = allocate(capacity, sizeof(*queue->items)),
        .capacity = capacity,
        .most_bytes = QUEUE_BYTES,
        .ready_fd = ready_fd,
    };
    return 0;
}

void queue_close(struct queue *queue)
{
    close(queue->ready_fd);
    free(queue->items);
}

bool queue_add(struct queue *queue, void *item, size_t bytes)
{
    size_t added = atomic_load(&queue->added), held = added - atomic_load(&queue->taken);

    if (held == queue->capacity || (held && queue->bytes + bytes > queue->most_bytes))
        return false;
    queue->items[added % queue->capacity] = (struct queued){item, bytes};
    queue->bytes += bytes;
    atomic_store(&queue->added, added + 1);
    queue_wake(queue);
    return true;
}

void *queue_take(struct queue *queue)
{
    size_t taken = atomic_load(&queue->taken);

    if (taken == atomic_load(&queue->added))
        return NULL;
    struct queued next = queue->items[taken % queue->capacity];
    queue->bytes -= next.bytes;
    atomic_store(&queue->taken, taken + 1);
    return next.item;
}

void queue_wake(struct queue *queue)
{
    /* An eventfd write blocks only when the counter would overflow, after 2^64 unread wakes. */
    eventfd_write(queue->ready_fd, 1);
}

void queue_await(struct queue *queue)
{
    eventfd_t wakes;

    eventfd_read(queue->ready_fd, &wakes);
}
