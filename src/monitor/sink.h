/* An output that may block, on a thread of its own behind a bounded queue that drops and counts. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sink;

struct sink_type {
    const char *name; /* in messages and metrics */
    size_t capacity;
    /* These run on the sink's thread. */
    int (*deliver)(void *state, void *item, struct error *error);
    uint64_t (*stored_bytes)(const void *state);     /* may be NULL */
    int (*finish)(void *state, struct error *error); /* frees the state; NULL if free() does */
    /* Frees an item, delivered or not, on either thread. */
    void (*release)(void *item);
    size_t (*bytes)(const void *item); /* NULL if items are small */
};

struct sink_counts {
    uint64_t delivered;
    uint64_t failed;
    uint64_t dropped;
};

/*
 * Takes ownership of the state, even on failure. The first of a run of failures or drops is
 * reported on stderr, and so is the recovery.
 */
struct sink *sink_start(const struct sink_type *type, void *state, struct error *error);

/* Takes ownership of the item. Never blocks. */
void sink_send(struct sink *sink, void *item);

/* Adds the sink's counts to `counts`. Here and below, a NULL sink is allowed. */
void sink_count(const struct sink *sink, struct sink_counts *counts);
uint64_t sink_stored_bytes(const struct sink *sink);

/*
 * Lets the sink deliver its queue until the monotonic deadline, and adds its final counts to
 * `counts`. If its thread is still blocked then, it is detached, and the rest counts as dropped.
 * False if it was blocked or could not finish.
 */
bool sink_stop(struct sink *sink, uint64_t deadline_ns, struct sink_counts *counts);

/* print_message(), but dropped if stderr is full: a slow reader must not block an output. */
void notify(const char *format, ...) __attribute__((format(printf, 1, 2)));
