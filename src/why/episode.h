/* One wait of one thread, with every nanosecond given to one cause. Outputs only read it. */
#pragma once

#include "base/index.h"
#include "why/rule.h"

#define TIMELINE_MAX 4096

enum exec_kind {
    EXEC_UNKNOWN,
    EXEC_IDLE,
    EXEC_TASK,
    EXEC_INTERRUPT,
};

/* What a CPU was executing: while the thread waited, or when it woke the thread. */
struct exec_context {
    enum exec_kind kind;
    union {
        struct why_task task;
        struct why_interrupt interrupt;
    };
};

struct phase {
    uint64_t start_ns, end_ns;
    uint32_t cpu;
    enum sched_rule rule;
    struct exec_context ran;
};

/* The phase that best shows a cause, and the state that was read for it. */
struct proof {
    struct phase phase;
    struct why_snapshot snap; /* its host_tid is 0 if there is none */
    uint32_t from_cpu;        /* of a migration */
};

struct runner {
    struct exec_context who;
    uint64_t ns, causes_ns[CAUSE_COUNT];
};

/* What ran during a wait, and for how long. All zeroes is an empty list. */
struct runners {
    struct runner *items;
    size_t count, capacity;
    struct index positions;
};

/* Runners with the same key become one, which keeps the first's details. */
void runners_add(struct runners *runners, uint64_t key, const struct runner *more);
/* Who ran longest for that cause; NULL if nobody did. */
const struct exec_context *runners_behind(const struct runners *runners, enum cause cause);
/* Largest first. Nothing can be added afterwards. */
void runners_rank(struct runners *runners);
void runners_free(struct runners *runners);

/* The time and the picks that the thread, or its group, lost on one cfs_rq of the hierarchy. */
struct level_loss {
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
    struct exec_context waker;
    uint64_t waking_ns; /* when the waker began, before the thread was queued; 0 if not seen */
    uint64_t wake_ns, run_ns;
    /* From sched_info. It can be less: rq->clock stands still from a wakeup to its preemption. */
    uint64_t run_delay_ns;
    bool has_run_delay;
    uint32_t cpu; /* the last one */
    uint32_t repeated_wakeups, migrations;
    bool unfinished; /* the capture ended first, at `run_ns` */
    bool tainted;    /* records were lost: all is CAUSE_FAIR, and nothing below is set */

    uint64_t causes_ns[CAUSE_COUNT];
    struct proof proofs[CAUSE_COUNT];

    uint32_t group; /* the CPU group, and how many queues lie above its own */
    unsigned depth;
    struct level_loss levels[WHY_LEVELS];

    uint64_t cause_levels_ns[CAUSE_COUNT][WHY_LEVELS];

    size_t joined_count; /* so many of the first phases stand for several short ones each */
    struct phase *timeline;
    size_t phase_count, phase_capacity;

    /* Complete, even if phases were joined. Throttled time is charged to no runner. */
    struct runners runners;
};

static inline uint64_t episode_total_ns(const struct episode *episode)
{
    return episode->run_ns - episode->wake_ns;
}

/* Empties the episode for another wait, and keeps its memory. */
void episode_reset(struct episode *episode);
/* Phases come in order of time. `snap` is the state behind the rule, or NULL. */
void episode_add(struct episode *episode, const struct phase *phase,
                 const struct why_snapshot *snap, uint32_t from_cpu);
/* Returns false, and taints the episode, unless the causes add up to the total. */
bool episode_close(struct episode *episode, uint64_t run_ns);
void episode_copy(struct episode *copy, const struct episode *episode);
void episode_free(struct episode *episode);

/* Fills `ranked` with the causes that took any time, largest first, and returns how many. */
size_t rank_causes(const uint64_t causes_ns[CAUSE_COUNT], enum cause ranked[CAUSE_COUNT]);
enum cause main_cause(const uint64_t causes_ns[CAUSE_COUNT]);
/* The level that cost most, or -1. */
int episode_lost_level(const struct episode *episode);

struct exec_context exec_of_task(const struct why_task *task);
/* Equal for the same thread under the same name and class, or the same interrupt. */
uint64_t exec_key(const struct exec_context *exec);
