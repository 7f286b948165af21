/* Makes the records that the `why` tracer would send, numbered as it numbers them. */
#pragma once

#include "why/reducer.h"

#define MADE_CPUS 4

struct made_stream {
    why_listener *listener;
    void *context;
    struct why_counts sent[MADE_CPUS];
    bool lose_next;
};

/* An ordinary task, in the CPU group with its own number. 0 is the idle task. */
struct why_task made_task(uint32_t tid);
union why_record made_record(enum why_type type, uint64_t time_ns, uint32_t cpu, uint32_t tid);
void made_add_snapshot(union why_record *record, struct why_snapshot snap);
void made_send(struct made_stream *stream, union why_record record);

/* Two entities of equal weight, alone on level 0 of 1. */
struct why_snapshot made_pick_state(uint32_t tid, int64_t lead_ns, int64_t deadline_gap_ns);
struct why_snapshot made_throttle(uint32_t tid, uint64_t for_ns, uint64_t total_ns);

/*
 * Plays a random scheduler on every CPU, and loses about one record in `loss_odds` (0: none).
 * It returns the time that threads 1 to MADE_CHOSEN really waited, up to `*end_ns`.
 */
#define MADE_CHOSEN 6
uint64_t made_simulate(struct made_stream *stream, uint64_t seed, unsigned steps,
                       unsigned loss_odds, uint64_t *end_ns);
