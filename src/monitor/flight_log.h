/*
 * The last seconds of the collector's events, in a ring that overwrites its oldest bytes. The
 * collector's thread writes, and never waits. Another may hold a part, and write it out.
 */
#pragma once

#include "blame/event_file.h"

struct flight_log;

/* One interval's place in the log. Positions count every byte ever written. */
struct flight_second {
    uint64_t start; /* of what a capture needs only if it begins with this second */
    uint64_t body, end;
    bool is_whole;
};

#define FLIGHT_BYTES_BY_CPUS UINT64_MAX

/* It is off at first, and takes no memory until it is on. */
struct flight_log *flight_log_new(uint64_t bytes);
/* From any thread. A hold keeps it until that is released too. */
void flight_log_release(struct flight_log *log);
void flight_log_switch(struct flight_log *log, bool is_on);

/* These two are for the collector's thread. Call the second with each cut, once it is named. */
void flight_log_on_event(void *log, const struct blame_event *event);
struct flight_second flight_log_end_second(struct flight_log *log, const struct interval *interval);

/* Whether what was written from there on has not been overwritten yet. */
bool flight_log_has(const struct flight_log *log, uint64_t position);

#define MOST_FLIGHT_SECONDS 6

/* Consecutive whole seconds on their way to a file. */
struct flight_hold {
    struct flight_log *log;
    struct flight_second seconds[MOST_FLIGHT_SECONDS];
    size_t count, next;
    uint64_t position;
    struct event_writer writer;
};

/*
 * Keeps the first of the seconds, and all after it, from being overwritten. The log drops new
 * events instead. NULL if it is too late, or another hold has not been released.
 */
struct flight_hold *flight_hold_new(struct flight_log *log, const struct flight_second *seconds,
                                    size_t count);
/* The next piece of the capture, until the next call; NULL after the last. */
const struct encoder *flight_hold_read(void *hold);
/* NULL is allowed. */
void flight_hold_release(struct flight_hold *hold);
