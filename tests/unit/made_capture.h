/* A capture of one simulated CPU, with the intervals that a live run of it had. */
#pragma once

#include "base/codec.h"
#include "model/interval.h"
#include "simulated_cpu.h"

enum {
    MADE_CUTS = 4,
    MADE_GROUPS = 4,
    MADE_CUTS_PER_ANSWER = 2,
    MADE_CHOSEN_PID = 77, /* the live run's -p, which it found in /g1 */
};

/* What a thread's record has for its kernel addresses, and a ring for padding. */
#define MADE_ADDRESS UINT64_C(0xffff888123456780)

struct made_capture {
    struct encoder file;
    uint64_t cut_ns; /* the length of each */
    struct interval *cuts[MADE_CUTS];
    size_t cut_ends[MADE_CUTS]; /* the size of the file after each */
    struct truth truths[MADE_CUTS][MADE_GROUPS];
    /* A moment inside each cut, from its start, and the truth then. */
    uint64_t middles_ns[MADE_CUTS];
    struct truth middle_truths[MADE_CUTS][MADE_GROUPS];
};

/*
 * The groups /g0, /g1... are named "web-0", "web-1"..., and from the third cut on "web-0-late" and
 * so on. Beside them /idle exists, and is frozen from then on. A cut lasts a millisecond a step.
 */
struct made_capture *made_capture_new(unsigned steps_per_cut, uint64_t seed);
void made_capture_free(struct made_capture *made);
