/* --record FILE: events go to a file through a thread, so that the disk never stalls a tracer. */
#pragma once

#include "blame/event_file.h"

/* Start from {path}. Events that come before the file is opened are kept for it. */
struct capture_output {
    const char *path;
    struct event_writer writer;
    struct spool *spool;
    int fd;
    bool has_stopped;
};

int capture_output_open(struct capture_output *output, struct error *error);
/* On a full or slow disk the capture stops, still readable, and says so at once. */
void capture_output_on_event(void *output, const struct blame_event *event);
/* Waits until all is written. False if the capture is not whole, which has then been said. */
bool capture_output_close(struct capture_output *output);
