/* A capture's events as a recording, and back. Pure; docs/recording-format.md gives the format. */
#pragma once

#include "recording/container.h"
#include "why/event.h"

#define TAPE_VERSION 1
#define TAPE_MAX_GIB 64

/* All zeroes is a new one. The caller writes out `file`, and sets its size to 0. */
struct tape {
    struct encoder file;
    struct encoder batch, item;
};

void tape_put(struct tape *tape, const struct why_event *event);
void tape_free(struct tape *tape);

struct tape_damage {
    size_t places;
    bool lacks_end; /* the capture was killed, or the file cut */
};

/* The events always begin with EVENT_START and finish with EVENT_END, unless it fails. */
int tape_play(const void *bytes, size_t size, why_listener *listener, void *context,
              struct tape_damage *damage, struct error *error);
