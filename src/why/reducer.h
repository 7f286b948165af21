/* Turns the tracer's records into episodes. It makes no system call and reads no clock. */
#pragma once

#include "why/waiter.h"

/* Losses, and how often reconstructed eligibility agreed with the kernel's. */
struct why_health {
    uint64_t lost_records;
    uint64_t malformed_records; /* or so late that their time had passed */
    uint64_t lost_episodes;     /* their end was lost, so even their length is unknown */
    uint64_t silent_switches;   /* they fired no tracepoint, and were dated afterwards */
    uint64_t failed_sums;
    uint64_t earlier_episodes, earlier_ns; /* began before the capture, and ended undiscovered */
    uint64_t verdicts_compared, verdicts_agreed;
};

struct why_reducer_options {
    unsigned abilities;
    uint64_t start_ns;
    /* The episode is borrowed for the call. */
    void (*on_episode)(void *context, const struct episode *episode);
    void *context;
};

struct why_reducer;

struct why_reducer *why_reducer_new(const struct why_reducer_options *options);
void why_reducer_free(struct why_reducer *reducer);

/* In order of time. Any bytes are safe. */
void why_reducer_take(struct why_reducer *reducer, const union why_record *record);
/* Ends the open waits as unfinished episodes. */
void why_reducer_finish(struct why_reducer *reducer, uint64_t end_ns);

const struct why_health *why_reducer_health(const struct why_reducer *reducer);
