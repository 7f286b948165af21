/* Writes a capture's events as a file, and reads them back. Pure; see docs/recording-format.md. */
#pragma once

#include "recording/container.h"
#include "why/event.h"

#define CAPTURE_VERSION 1
#define CAPTURE_MAX_GIB 64

/* All zeroes is a new one. The caller writes out `file`, and sets its size to 0. */
struct capture_writer {
    struct encoder file;
    struct encoder batch, item;
};

void capture_file_put(struct capture_writer *writer, const struct why_event *event);
void capture_writer_free(struct capture_writer *writer);

struct capture_damage {
    size_t places;
    bool lacks_end; /* the capture was killed, or the file cut */
};

/* The events always begin with EVENT_START and finish with EVENT_END, unless it fails. */
int capture_file_read(const void *bytes, size_t size, why_listener *listener, void *context,
                      struct capture_damage *damage, struct error *error);
