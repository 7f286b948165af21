/* Timelines as the tracks of a trace: one for each CPU, and one for each chosen thread. */
#pragma once

#include "model/select.h"
#include "output/trace_events.h"

enum chosen_threads {
    CHOSEN_NONE,
    CHOSEN_BY_ID, /* those that -p and -t name */
    CHOSEN_ALL,
};

/* For each of the interval's parties. The caller frees the result. */
enum chosen_threads *tracks_choose(const struct interval *interval,
                                   const struct selector *selector);

struct tracks;

/* Of the selector it reads only `pids` and `tids`, which must outlive it. */
struct tracks *tracks_new(struct trace_events *events, const struct selector *selector);
void tracks_free(struct tracks *tracks);

/* Cuts come in order of time, and some may be left out. This sorts the interval's spans. */
void tracks_draw(struct tracks *tracks, struct interval *interval,
                 const enum chosen_threads *chosen);
