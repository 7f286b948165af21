/* Runs a capture's events through a reducer, and gives the cuts that the live run had. Pure. */
#pragma once

#include "blame/event_file.h"

struct replayer {
    /* The caller sets these two, and zeroes the rest. The listener gets each event once applied. */
    struct blame_listener listener;
    bool keeps_timeline;

    struct event_reader reader;
    struct reducer *reducer;
    struct interval *cut;
    bool ends_answer; /* the live run printed one after this cut */
    bool is_named;
    size_t scan_count, listed_count;
};

/* Errors read well after "FILE: ". Close the replayer even if this fails. */
int replayer_open(struct replayer *replayer, const void *bytes, size_t size, struct error *error);
void replayer_close(struct replayer *replayer);

/* Returns 1 with the next whole cut in `cut`, until the next call; 0 at the end; -1 at damage. */
int replayer_next(struct replayer *replayer, struct error *error);
