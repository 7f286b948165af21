/* Chooses the seconds of the flight log that are saved for incidents. No system calls. */
#pragma once

#include "monitor/detector.h"
#include "monitor/flight_log.h"

/* Start from {log}. */
struct captures {
    struct flight_log *log;
    struct flight_second seconds[MOST_FLIGHT_SECONDS]; /* whole and consecutive; the newest last */
    size_t count;
    uint64_t most_bytes; /* of one capture; 0 for none at all */
    uint64_t now_ns;
    int64_t wall_ns;

    struct index rates; /* a capture_rate for each workload that had a capture lately */
    uint64_t host_due_ns;

    /* The latest capture. For a moment it can be written again, with more seconds. */
    char name[CAPTURE_NAME_SIZE];
    uint64_t start, grows_until_ns;
    unsigned sequence;
    struct flight_hold *due; /* to be written now; the caller takes it */
    bool lacked_room;        /* an incident's second was too large for the log, or for --max-size */
};

void captures_free(struct captures *captures);

/* Before the detector gets the interval. `disk_bytes` is --max-size, or 0 with no directory. */
void captures_add_second(struct captures *captures, const struct interval *interval,
                         struct flight_second second, uint64_t disk_bytes);
/* Gives the incident a capture of this second, if that is bad enough and the rate allows. */
void captures_consider(struct captures *captures, struct incident *incident,
                       struct incident_severity *severity);
