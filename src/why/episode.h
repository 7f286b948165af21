/* One wait of one thread, with every nanosecond given to one cause. Outputs only read it. */
#pragma once

#include "base/index.h"
#include "why/rule.h"

#define TIMELINE_MAX 1024

enum occupant_kind {
    OCCUPANT_UNKNOWN,
    OCCUPANT_IDLE,
    OCCUPANT_TASK,
    OCCUPANT_INTERRUPT,
};

/* Who had the CPU, or who woke the thread. */
struct occupant {
    enum occupant_kind kind;
    union {
        struct why_task task;
        struct why_interrupt interrupt;
    };
};

struct phase {
    uint64_t start_ns, end_ns;
    uint32_t cpu;
    enum rule rule;
    struct occupant ran;
};

/* The phase that best shows a cause, and the state that was read for it. */
struct proof {
    struct phase phase;
    struct why_look look; /* its host_tid is 0 if there is none */
    uint32_t from_cpu;    /* of a migration */
};

struct runner {
    struct occupant who;
    uint64_t ns, causes_ns[CAUSE_COUNT];
};

/* All zeroes is an empty one. */
struct runners {
    struct runner *items;
    size_t count, capacity;
    struct index places;
};

/* Runners with the same key become one, which keeps the first's details. */
void runners_add(struct runners *runners, uint64_t key, const struct runner *more);
/* Who ran longest for that cause; NULL if nobody did. */
const struct occupant *runners_behind(const struct runners *runners, enum cause cause);
/* Largest first. Nothing can be added afterwards. */
void runners_rank(struct runners *runners);
void runners_free(struct runners *runners);

/* What the thread, or the group that it is in, lost on one queue of the hierarchy. */
struct level {
    uint64_t lost_ns;
    uint32_t ineligible, later_deadline, other; /* decisions */
};

enum beginning {
    BEGAN_BY_WAKEUP,
    BEGAN_AS_NEW_THREAD,
    BEGAN_BY_PREEMPTION, /* or a yield, or running out of quota */
    BEGAN_EARLIER,       /* before the capture: `wake_ns` is when it was found */
    BEGAN_UNSEEN,
};

struct episode {
    struct why_task thread;
    enum beginning beginning;
    struct occupant waker;
    uint64_t waking_ns; /* when the waker began, before the thread was queued; 0 if not seen */
    uint64_t wake_ns, run_ns;
    /* What the kernel counted. It stops its clock between a wakeup and the preemption for it. */
    uint64_t run_delay_ns;
    bool has_run_delay;
    uint32_t cpu; /* the last one */
    uint32_t repeated_wakeups, migrations;
    bool unfinished; /* the capture ended first, at `run_ns` */
    bool tainted;    /* then it is all CAUSE_FAIR, with nothing below filled in */

    uint64_t causes_ns[CAUSE_COUNT];
    struct proof proofs[CAUSE_COUNT];

    uint32_t group; /* the CPU group, and how many queues lie above its own */
    unsigned depth;
    struct level levels[WHY_LEVELS];

    struct phase latest; /* even past the timeline's end */
    bool timeline_truncated;
    struct phase *timeline;
    size_t phase_count, phase_capacity;

    /* Complete, even if the timeline is not. Nobody is listed for time that a limit took. */
    struct runners runners;
};

static inline uint64_t episode_total_ns(const struct episode *episode)
{
    return episode->run_ns - episode->wake_ns;
}

/* Empties it for another wait, and keeps its memory. */
void episode_reset(struct episode *episode);
/* Phases come in order of time. `look` is the state behind the rule, or NULL. */
void episode_add(struct episode *episode, const struct phase *phase, const struct why_look *look,
                 uint32_t from_cpu);
/* Returns false, and taints it, unless the causes add up to the total. */
bool episode_close(struct episode *episode, uint64_t run_ns);
void episode_copy(struct episode *copy, const struct episode *episode);
void episode_free(struct episode *episode);

/* Fills `ranked` with the causes that took any time, largest first, and returns how many. */
size_t rank_causes(const uint64_t causes_ns[CAUSE_COUNT], enum cause ranked[CAUSE_COUNT]);
enum cause main_cause(const uint64_t causes_ns[CAUSE_COUNT]);
/* The level that cost most, or -1. */
int episode_lost_level(const struct episode *episode);

struct occupant task_occupant(const struct why_task *task);
/* Equal for the same thread under the same name and class, or the same interrupt. */
uint64_t occupant_key(const struct occupant *occupant);
