/* Reads a time window from one host's recordings. */
#pragma once

#include "model/select.h"
#include "report/file_set.h"
#include "report/record_sum.h"
#include "report/setting_changes.h"

struct incident_list {
    struct incident **items;
    size_t count, capacity;
};

void incident_list_free(struct incident_list *list);
/* For qsort() of its items: the earliest first. */
int incident_order(const void *left, const void *right);

struct identity_list {
    const struct identity **items;
    size_t count, capacity;
};

void identity_list_free(struct identity_list *list);

/* Why some time may be missing, or counted twice. */
struct recording_faults {
    size_t damaged_files, damaged_bytes;
    size_t unfinished_files; /* killed, or still being written */
    size_t clock_steps;
    struct recorder_note last_step;
    uint64_t unwritten_intervals;
    uint64_t repeated_ms; /* by which the intervals add up to more than the time that they cover */
};

struct host_window {
    const char *name;
    struct window window;
    struct interval *interval; /* NULL if nothing was recorded in the window */
    bool exact;
    struct time_ranges gaps;
    struct recording_faults faults;
    struct incident_list incidents; /* by their start; each whole, even if it outlasts the window */
    struct setting_changes changes;
    struct identity_list existing; /* workloads named in the files and matched by the selector */
};

void host_window_free(struct host_window *host);

struct host_cursor {
    struct host_files *host;
    struct record_sum *sum;          /* borrowed; empty between calls */
    const struct selector *selector; /* of the incidents' victims */
    bool thorough;                   /* as for reader_open() */
    /* The last file read stays open, for the next window is likely to be in it too. */
    const struct listed_file *open_file;
    struct file_reader *reader;
    /* Incidents as they ended, by id, so that later files are searched once for each. */
    struct index finished;
};

enum window_detail {
    ONLY_SUMS,
    WITH_CHANGES,
    WITH_INCIDENTS /* and changes */
};

/* Damage is reported on stderr as well, once for each file. */
struct host_window host_window_read(struct host_cursor *cursor, struct window window,
                                    enum window_detail detail);
void host_cursor_close(struct host_cursor *cursor);
