/* A bounded queue from one thread to one other. Adding takes no lock and never waits. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* What its items may hold together, unless there is only one. */
#define QUEUE_BYTES (16 << 20)

struct queue {
    struct queued {
        void *item;
        size_t bytes;
    } * items;
    size_t capacity;
    atomic_size_t bytes;
    atomic_size_t added;
    atomic_size_t taken;
    int ready_fd; /* readable when there may be something to take */
};

int queue_open(struct queue *queue, size_t capacity, struct error *error);
/* Items still in it are the caller's to take first. */
void queue_close(struct queue *queue);

/* False if it is full; the item is then still the caller's. */
bool queue_add(struct queue *queue, void *item, size_t bytes);
/* NULL if it is empty. */
void *queue_take(struct queue *queue);

/* Makes ready_fd readable with nothing added. */
void queue_wake(struct queue *queue);
/* Waits until ready_fd is readable and resets it. Then take until the queue is empty. */
void queue_await(struct queue *queue);
