/* What one host's recordings say of any window. */
#pragma once

#include "model/select.h"
#include "report/catalog.h"
#include "report/tally.h"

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
struct mishaps {
    size_t damaged_files, damaged_bytes;
    size_t unfinished_files; /* killed, or still being written */
    size_t clock_steps;
    struct note last_step;
    uint64_t unwritten_intervals;
    uint64_t repeated_ms; /* by which the intervals add up to more than the time that they cover */
};

struct host_window {
    const char *host;
    struct window window;
    struct interval *interval; /* NULL if nothing was recorded in the window */
    bool exact;
    struct stretches gaps;
    struct mishaps mishaps;
    struct incident_list incidents; /* by their start; each whole, even if it outlasts the window */
    struct identity_list existing;  /* those named in the files that the selector chooses */
};

void host_window_free(struct host_window *account);

struct history {
    struct host *host;
    struct tally *tally;             /* borrowed, and left empty */
    const struct selector *selector; /* of the incidents' victims */
    bool thorough;                   /* as for reader_open() */
    /* The last file read stays open, for the next window is likely to be in it too. */
    const struct listed_file *open_file;
    struct reader *reader;
};

/* Damage is reported on stderr as well, once for each file. */
struct host_window history_window(struct history *history, struct window window, bool with_incidents);
void history_close(struct history *history);
