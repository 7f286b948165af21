/*
 * One CPU, as its log tells it. Private to the reducer.
 *
 * A presence holds a CPU group's counters on this CPU. A claim is what a workload, through all its
 * groups, wants of this CPU: nothing more than it has, a turn, or an end to its throttling. A run
 * lasts from one switch to the next, and when it ends each claim that waited in it is charged to
 * the runner. A wait that comes to light late is charged from the history of runs.
 */
#pragma once

#include "base/units.h"
#include "blame/directory.h"
#include "blame/survey_result.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* When a workload's groups differ, the last of these wins: a limit is never a neighbour's fault. */
enum want {
    WANT_NOTHING,
    WANT_TURN,
    WANT_QUOTA,
    WANT_COUNT,
};

struct claim {
    struct account *account;
    uint64_t since_ns;   /* what it wanted before this is accounted for */
    uint64_t owed_ns;    /* waits that have ended within the open run */
    uint64_t wanting_ns; /* when it last began to want anything */
    uint64_t run_ns;     /* here, in this interval */
    uint32_t position;   /* among the waiters, plus 1; 0 if it is not one */
    uint16_t groups[WANT_COUNT];
    uint8_t want;
    bool has_waited, has_run;
    uint32_t limiter;
    uint64_t stalled_ns;  /* when the current stall began */
    uint64_t released_ns; /* when the last one ended */
};

struct presence {
    uint32_t inode;
    uint8_t tasks; /* its own, the running one included */
    uint8_t flags; /* SEEN_THROTTLED and SEEN_PARKED */
    uint8_t want;
    bool is_surveyed;
    struct group *group;
    struct claim *claim;
    uint64_t sighted_ns;

    uint32_t limiter;
    uint16_t slot;
    bool has_reading;
    uint8_t arrivals; /* the CPU's, when it was last sighted */
    uint64_t read_ns; /* when it was last known to be throttled */
    struct throttle_reading reading;
};

/* Each interval starts at the ring's beginning, so a quiet CPU never touches most of it. */
#define HISTORY_RUNS 8192

struct past_run {
    uint64_t end_ns;
    culprit_key culprit;
};

/* A throttle clock whose sighting has not come yet. */
struct stall_evidence {
    struct throttle_reading reading;
    uint64_t read_ns;
    uint32_t limiter;
    uint16_t slot; /* 0 if unused */
};

/* The time that a CPU gave to no task. */
struct interruptions {
    uint64_t due_ns, stolen_due_ns; /* not laid on a run yet */

    /* The kernel's and the tracer's totals, as last seen. */
    uint64_t all_ns, stolen_ns, irq_ns, paused_ns;
    uint32_t own_softirq;
    uint64_t early_pause_ns, early_stolen_ns; /* a pause, charged before it shows in those */
    uint64_t own_credit_ns; /* of that, what has not shown in the kernel's total yet */

    /* As of the last survey. Then, by interval, guesses for a kernel that does not account. */
    struct interrupt_counts counts;
    uint64_t switches, proc_softirq_ns, proc_stolen_ns;
    uint64_t guessed_irq_ns, guessed_stolen_ns;
    bool has_counts;
};

struct runqueue {
    uint64_t now_ns;
    uint64_t logged_ns;   /* the latest time in the log, which a cut may be ahead of */
    uint64_t switched_ns; /* the log's latest switch */

    uint64_t run_began_ns;
    uint64_t runner_waited_ns; /* a wait that can be charged only once the runner is named */
    uint64_t unheralded_ns;    /* the runner's wait, if its group was not known to want the CPU */
    struct sighting runner;
    struct presence *runner_presence; /* NULL if idle or in the root group */
    struct presence *counts_runner;   /* the same, but NULL for a real-time task too */
    uint64_t sample_weight;           /* 1/p in units of WEIGHT_ONE */

    struct presence **by_slot;
    size_t slot_count;
    struct claim **waiters;
    size_t waiter_count, waiter_capacity;

    struct past_run *history; /* a ring, whose newest is at runs % HISTORY_RUNS */
    uint64_t runs;
    uint64_t idle_ns, busy_ns, lost_ns, switches;

    struct interruptions interruptions;
    struct stall_evidence evidence[3];

    struct ledger *ledger;
    struct directory *directory;
    struct presence **presences;
    size_t presence_count, presence_capacity, sweep_at;
    struct index claims; /* by account */

    uint64_t watched_ns; /* nothing before this was seen */
    uint64_t opened_ns;  /* nothing before this belongs to the interval */
    uint64_t arrived_ns; /* of the latest of `arrivals` */
    uint64_t cursor;
    uint32_t drop_below;
    uint32_t notes_lost;
    uint8_t arrivals; /* of tasks by migration or a cgroup move; wraps */
    bool is_online, is_isolated, is_tickless;
    bool parks_tasks; /* the kernel throttles by task, not by group */
};

#define WEIGHT_SHIFT 16
#define WEIGHT_ONE (UINT64_C(1) << WEIGHT_SHIFT)

enum evidence_kind {
    THROUGH_TASK, /* a task of this very group was at hand */
    THROUGH_LIST,
};

/* runs.c */
void runqueue_take_entries(struct runqueue *rq, const struct entry *entries, size_t count);
/* Ends the open run at rq->now_ns, unsampled, and starts another of the same task. */
void runqueue_split_run(struct runqueue *rq, uint32_t tgid);
/* The running task turns out to be, or becomes, this one. */
void runqueue_set_runner(struct runqueue *rq, struct sighting runner);

/* This task got the CPU unseen, at that time. Who had it since the last switch is not known. */
void runqueue_take_missed(struct runqueue *rq, struct sighting runner, uint64_t arrived_ns);

/* interruptions.c */
void runqueue_take_interruptions(struct runqueue *rq, uint64_t all_ns, uint64_t stolen_ns,
                                 uint32_t own_softirq);
void runqueue_take_pauses(struct runqueue *rq, uint64_t paused_ns);
void runqueue_survey_interruptions(struct runqueue *rq, const struct survey_result *survey);
/* At a cut: tells each workload that used this CPU what could not be seen here. */
void runqueue_pass_on_doubts(struct runqueue *rq, unsigned knowledge);

/* presences.c */
struct presence *presence_find(struct runqueue *rq, struct sighting seen);
void presence_observe(struct runqueue *rq, struct presence *presence, struct sighting seen,
                      enum evidence_kind kind, uint64_t time_ns);
void presence_clear(struct runqueue *rq, struct presence *presence, uint64_t time_ns);
struct claim *claim_find(struct runqueue *rq, struct account *account);
/* Frees what wants nothing, and follows groups to the accounts that they have now. */
void runqueue_sweep(struct runqueue *rq);
void runqueue_free(struct runqueue *rq);

/* stalls.c */
void stall_keep_evidence(struct runqueue *rq, struct stall_evidence evidence);
void stall_observe(struct runqueue *rq, struct presence *presence, bool is_throttled,
                   uint64_t time_ns);
/* Books a throttled claim's time up to `end_ns`. */
void stall_book(struct claim *claim, uint64_t end_ns);

/* history.c */
void history_charge(struct runqueue *rq, struct claim *claim, uint64_t from_ns, uint64_t to_ns);
/*
 * A wait, up to the open run, of a task that no counter follows. `host` is the claim of its CPU
 * group, or NULL.
 */
void history_charge_task(struct runqueue *rq, struct account *account, const struct claim *host,
                         uint64_t from_ns, bool is_realtime);
/* The claim has just stopped waiting, but really did so at `from_ns`. */
void history_withdraw(struct runqueue *rq, struct claim *claim, uint64_t from_ns);
/*
 * The claim has just stopped waiting, but may have done so at any time since `from_ns`. Whoever was
 * charged for that time is cleared, and it goes to `unknown`.
 */
void history_doubt(struct runqueue *rq, struct claim *claim, uint64_t from_ns);
/* How long a claim has wanted the CPU without once getting it, as far as the history goes. */
uint64_t history_wait_ns(const struct runqueue *rq, const struct claim *claim);
void history_restart(struct runqueue *rq);

/* reconcile.c */
void runqueue_resume(struct runqueue *rq, const struct batch_header *header,
                     const struct sighting *listed);
void runqueue_take_survey(struct runqueue *rq, struct survey_result *survey, uint64_t now_ns);

static inline void runqueue_lose(struct runqueue *rq, uint64_t ns)
{
    rq->lost_ns += ns;
    rq->ledger->losses[LOSS_NS] += ns;
}

static inline void claim_note_loss(const struct runqueue *rq, const struct claim *claim)
{
    claim->account->row.unseen_ns = max_u64(claim->account->row.unseen_ns, rq->lost_ns);
}

/* The idle time that a workload with a wider affinity could have had. */
static inline uint64_t runqueue_spare_ns(const struct runqueue *rq)
{
    return rq->is_online && !rq->is_isolated && !rq->is_tickless ? rq->idle_ns : 0;
}

static inline void runqueue_note_arrival(struct runqueue *rq, uint64_t time_ns)
{
    rq->arrivals++;
    rq->arrived_ns = time_ns;
}

static inline void history_add(struct runqueue *rq, culprit_key culprit, uint64_t end_ns)
{
    rq->runs += rq->history[rq->runs % HISTORY_RUNS].culprit != culprit;
    rq->history[rq->runs % HISTORY_RUNS] = (struct past_run){end_ns, culprit};
}

static inline void waiters_remove(struct runqueue *rq, struct claim *claim)
{
    struct claim *last = rq->waiters[--rq->waiter_count];

    rq->waiters[claim->position - 1] = last;
    last->position = claim->position;
    claim->position = 0;
}

/* Charges what it waited before the open run, and returns what it waited in it, up to `end_ns`. */
ALWAYS_INLINE uint64_t claim_take_wait(struct runqueue *rq, struct claim *claim, uint64_t end_ns)
{
    uint64_t from_ns = claim->since_ns;

    end_ns = max_u64(end_ns, from_ns);
    if (UNLIKELY(from_ns < rq->run_began_ns)) {
        uint64_t late_ns = min_u64(end_ns, rq->run_began_ns);
        history_charge(rq, claim, from_ns, late_ns);
        from_ns = late_ns;
    }
    claim->since_ns = end_ns;
    return end_ns - from_ns;
}

ALWAYS_INLINE void claim_change(struct runqueue *rq, struct claim *claim, enum want want,
                                uint64_t time_ns)
{
    time_ns = max_u64(time_ns, claim->since_ns);
    if (claim->want == WANT_TURN) {
        claim->owed_ns += claim_take_wait(rq, claim, time_ns);
        if (!claim->owed_ns)
            waiters_remove(rq, claim);
    } else if (UNLIKELY(claim->want == WANT_QUOTA)) {
        stall_book(claim, time_ns);
        claim->released_ns = time_ns;
    } else if (time_ns != claim->since_ns) {
        claim->wanting_ns = time_ns;
    }
    claim->want = (uint8_t)want;
    claim->since_ns = time_ns;
    if (UNLIKELY(want == WANT_QUOTA)) {
        claim->stalled_ns = time_ns;
    } else if (want == WANT_TURN && !claim->position) {
        rq->waiters[rq->waiter_count++] = claim;
        claim->position = (uint32_t)rq->waiter_count;
        claim->has_waited = true;
    }
}

/* Brings the claim in line with the presence, whose counters or runner changed at this time. */
ALWAYS_INLINE void presence_settle(struct runqueue *rq, struct presence *presence, uint64_t time_ns)
{
    struct claim *claim = presence->claim;
    enum want want = presence->tasks > (rq->counts_runner == presence) ? WANT_TURN : WANT_NOTHING;

    if (UNLIKELY(presence->flags) && (want || presence->flags & SEEN_PARKED)) {
        want = WANT_QUOTA;
        claim->limiter = presence->limiter;
    }
    if (want == presence->want)
        return;
    claim->groups[presence->want]--;
    claim->groups[want]++;
    presence->want = (uint8_t)want;
    want = claim->groups[WANT_QUOTA] ? WANT_QUOTA : claim->groups[WANT_TURN] != 0;
    if (want != claim->want)
        claim_change(rq, claim, want, time_ns);
}
