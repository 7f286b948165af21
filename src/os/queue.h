/* A bounded single-producer, single-consumer queue. Adding takes no lock and never blocks. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* The first limit on the items' total size. An empty queue accepts an item of any size. */
#define QUEUE_BYTES (16 << 20)

struct queue {
    struct queued {
        void *item;
        size_t bytes;
    } * items;
    size_t capacity, most_bytes;
    atomic_size_t bytes;
    atomic_size_t added;
    atomic_size_t taken;
    int ready_fd; /* readable when there may be something to take */
};

int queue_open(struct queue *queue, size_t capacity, struct error *error);
/* Does not free the items, so take them out first. */
void queue_close(struct queue *queue);

/* False if it is full; the item is then still the caller's. */
bool queue_add(struct queue *queue, void *item, size_t bytes);
/* NULL if it is empty. */
void *queue_take(struct queue *queue);

/* Makes ready_fd readable with nothing added. */
void queue_wake(struct queue *queue);
/* Waits until ready_fd is readable and resets it. Then take until the queue is empty. */
void queue_await(struct queue *queue);
