/* One CPU, as its log tells it. Private to the reducer, whose invariants are in reducer.c. */
#pragma once

#include "base/memory.h"
#include "base/units.h"
#include "blame/rq_scan.h"
#include "blame/task_map.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* The test and fuzz builds set this. `number` is that of an invariant in reducer.c. */
#ifndef CHECKS_INVARIANTS
#define CHECKS_INVARIANTS 0
#endif
#define INVARIANT(number, condition) \
    (CHECKS_INVARIANTS && !(condition) ? invariant_failed(number, #condition) : (void)0)
_Noreturn void invariant_failed(int number, const char *condition);

/* Where a workload's groups differ, the highest wins: a limit is never a neighbour's fault. */
enum rq_state {
    NOT_WAITING, /* it has no runnable task here, or only the running one */
    WAITING,
    THROTTLED,
    STATE_COUNT,
};

/* A workload on this CPU, through all its CPU groups. */
struct workload_rq {
    struct account *account;
    uint64_t since_ns;            /* its time before this is charged, or held in rq->waits */
    uint64_t found_ns;            /* when the run began in which its wait came to light */
    uint64_t delayed_ns;          /* when it last left NOT_WAITING */
    uint64_t run_ns;              /* here, in this interval */
    uint16_t groups[STATE_COUNT]; /* how many are in each state */
    uint8_t state;
    bool has_waited; /* here, in this interval */
    bool has_run;    /* here, in the last interval */
    uint32_t limiter;
    uint64_t throttled_at_ns, released_ns; /* of its latest throttle */
};

/* A CPU group on this CPU: what is known of its cfs_rq. */
struct group_rq {
    uint32_t inode;
    uint8_t tasks; /* runnable: its own, not its descendants', and the running one too */
    uint8_t flags; /* SEEN_THROTTLED and SEEN_LIMBO */
    uint8_t state;
    bool is_scanned;
    struct cpu_group *cpu_group;
    struct workload_rq *workload;
    uint64_t sampled_ns;

    uint32_t limiter;
    uint16_t slot;
    bool has_reading;
    uint8_t arrivals; /* rq->arrivals, when it was last sampled */
    uint64_t read_ns; /* when it was last known to be throttled */
    struct throttle_reading reading;
};

/* What --sample made of a run. */
enum run_weight {
    RUN_EXACT,
    RUN_KEPT, /* it stands for 1/p runs */
    RUN_DROPPED,
};

/* From one switch to the next. */
struct run {
    culprit_key culprit;
    enum run_weight weight;
    uint64_t length_ns, interrupted_ns, stolen_ns;
};

/* Each interval starts at the ring's beginning, so a quiet CPU never touches most of it. */
#define HISTORY_RUNS 8192

struct past_run {
    uint32_t culprit : 30, weight : 2;
    uint32_t length_ns, interrupted_ns, stolen_ns;
};

enum wait_kind {
    WAIT_ORDINARY,
    WAIT_DOUBTED, /* the waiter may already have left, so no neighbour is named */
    WAIT_REALTIME,
};

/* A stretch of waiting that has ended, and is held until the run that it ended in has too. */
struct held_wait {
    struct workload_rq *workload;
    uint64_t from_ns, to_ns;
    uint64_t found_ns; /* --sample spares the part before this, which came to light late */
    enum wait_kind kind;
};

/* An ENTRY_THROTTLE, kept until the sample of its group, which comes later in the log. */
struct throttle_evidence {
    struct throttle_reading reading;
    uint64_t read_ns;
    uint32_t limiter;
    uint16_t slot; /* 0 if unused */
};

/* The time that a CPU gave to no task. */
struct interruptions {
    uint64_t due_ns, stolen_due_ns; /* not assigned to a run yet */

    /* The kernel's and the tracer's totals, as last seen. */
    uint64_t all_ns, stolen_ns, irq_ns, paused_ns;
    uint32_t own_softirq;
    uint64_t early_pause_ns, early_stolen_ns; /* a pause, charged before it shows in those */
    uint64_t own_credit_ns; /* tasks' own softirq time that the kernel's total does not show yet */

    /* As of the last scan. Then, by interval, guesses for a kernel that does not account. */
    struct interrupt_counts counts;
    uint64_t switches, proc_softirq_ns, proc_stolen_ns;
    uint64_t guessed_irq_ns, guessed_stolen_ns;
    bool has_counts;
};

struct runqueue {
    uint64_t now_ns;
    uint64_t logged_ns;   /* the latest time in the log, which a cut may be ahead of */
    uint64_t switched_ns; /* the log's latest switch */

    /* The open run. Its process is known only when it ends. */
    uint64_t run_began_ns;
    uint64_t runner_waited_ns; /* the runner's wait, if no group's counter follows the runner */
    uint64_t unannounced_ns;   /* the runner's wait, if its group was not known to be waiting */
    struct cfs_rq_sample runner;
    struct group_rq *runner_group;  /* NULL if idle or in the root group */
    struct group_rq *counts_runner; /* the same, but NULL for a real-time task too */

    struct group_rq **by_slot;
    size_t slot_count;
    size_t waiting_count; /* of workloads */
    uint64_t waited_ns;   /* the latest end of a wait */
    struct held_wait *waits;
    size_t wait_count, wait_capacity;

    struct past_run *history; /* a ring of the runs that ended in this interval */
    uint64_t runs;            /* the newest is at (runs - 1) % HISTORY_RUNS */
    uint64_t settled_runs,
        settled_ns;       /* how many may be overwritten, and when the last of them ended */
    uint64_t kept_weight; /* 1/p, shifted left by WEIGHT_SHIFT */
    uint64_t idle_ns, busy_ns, lost_ns, switches;

    struct interruptions interruptions;
    struct throttle_evidence evidence[3];
    uint64_t throttle_read_ns; /* of the latest ENTRY_THROTTLE */

    struct matrix *matrix;
    struct task_map *tasks;
    struct group_rq **groups;
    size_t group_count, group_capacity, prune_at;
    struct index workloads; /* by the account's address */

    uint64_t watched_ns; /* nothing before this was seen */
    uint64_t opened_ns;  /* nothing before this belongs to the interval */
    uint64_t arrived_ns; /* of the latest of `arrivals` */
    uint64_t cursor;
    uint32_t drop_below;
    uint32_t arrivals_lost;
    uint8_t arrivals; /* of tasks by migration or a cgroup move; wraps */
    bool is_online, is_isolated, is_tickless;
    bool throttles_tasks; /* the kernel throttles by task, not by group */
};

#define WEIGHT_SHIFT 16

enum sample_source {
    THROUGH_TASK, /* the hook had a task of this very group */
    THROUGH_LIST, /* the tracer's list of waiting groups */
};

/* runs.c */
void runqueue_take_entries(struct runqueue *rq, const struct log_entry *entries, size_t count);
/* Ends the open run at rq->now_ns, and starts another of the same task. */
void runqueue_split_run(struct runqueue *rq, uint32_t tgid);
/* The running task turns out to be, or becomes, this one. */
void runqueue_set_runner(struct runqueue *rq, struct cfs_rq_sample runner);
/* This task got the CPU at that time with no hook. The run before it goes to `unknown`. */
void runqueue_take_missed(struct runqueue *rq, struct cfs_rq_sample runner, uint64_t arrived_ns);

/* interruptions.c */
void runqueue_take_interruptions(struct runqueue *rq, uint64_t all_ns, uint64_t stolen_ns,
                                 uint32_t own_softirq);
void runqueue_take_pauses(struct runqueue *rq, uint64_t paused_ns);
void runqueue_scan_interruptions(struct runqueue *rq, const struct rq_scan *scan);
/* At a cut: adds to the row of each workload that used this CPU what could not be seen here. */
void runqueue_report_blindness(struct runqueue *rq, unsigned knowledge);

/* group_rq.c */
struct group_rq *group_rq_find(struct runqueue *rq, struct cfs_rq_sample seen);
void group_rq_observe(struct runqueue *rq, struct group_rq *group, struct cfs_rq_sample seen,
                      enum sample_source source, uint64_t time_ns);
void group_rq_clear(struct runqueue *rq, struct group_rq *group, uint64_t time_ns);
struct workload_rq *workload_rq_find(struct runqueue *rq, struct account *account);
/* Frees what is not waiting, and moves each group to the account that its cgroup has now. */
void runqueue_prune(struct runqueue *rq);
void runqueue_free(struct runqueue *rq);

/* throttle.c */
void throttle_keep_evidence(struct runqueue *rq, struct throttle_evidence evidence);
void throttle_observe(struct runqueue *rq, struct group_rq *group, bool is_throttled,
                      uint64_t time_ns);
/* Charges the workload's time up to `end_ns` to its limiter. */
void throttle_charge(struct workload_rq *workload, uint64_t end_ns);

/* history.c */
/* The open run ends at rq->now_ns. Charges the waits that have ended. */
void history_add(struct runqueue *rq, const struct run *run);
/* Charges the held waits up to the open run, and those that are still open up to `time_ns`. */
void history_settle(struct runqueue *rq, uint64_t time_ns);
/* Settles all but the open run, and forgets the runs before it. */
void history_restart(struct runqueue *rq);
/* Charges a wait that only a task's last_queued showed, from `from_ns` up to the open run. */
void history_charge(struct runqueue *rq, struct workload_rq *workload, uint64_t from_ns,
                    enum wait_kind kind);
/*
 * The workload has just stopped waiting, but the waiter may have left at any time since `from_ns`.
 * If `is_sure`, it left then, and the rest is dropped. Otherwise the rest is in doubt.
 */
void history_shorten_wait(struct runqueue *rq, struct workload_rq *workload, uint64_t from_ns,
                          bool is_sure);
/*
 * Charges a wait, up to the open run, of a task that no counter follows. `shared` is the workload
 * of the task's CPU group, or NULL.
 */
void history_charge_task(struct runqueue *rq, struct account *account,
                         const struct workload_rq *shared, uint64_t from_ns, enum wait_kind kind);
/* How long a workload has been delayed without once getting the CPU, as far as the history goes. */
uint64_t history_wait_ns(const struct runqueue *rq, const struct workload_rq *workload);

/* reconcile.c */
/* Gives up the open run, and all that was waited in it. Watching starts at rq->now_ns. */
void runqueue_start_afresh(struct runqueue *rq);
void runqueue_resume(struct runqueue *rq, const struct batch_header *header,
                     const struct cfs_rq_sample *listed);
void runqueue_take_scan(struct runqueue *rq, struct rq_scan *scan, uint64_t now_ns);

static inline void runqueue_lose(struct runqueue *rq, uint64_t ns)
{
    rq->lost_ns += ns;
    matrix_count_loss(rq->matrix, LOSS_NS, ns);
}

static inline void workload_rq_note_loss(const struct runqueue *rq,
                                         const struct workload_rq *workload)
{
    workload->account->row.unseen_ns = max_u64(workload->account->row.unseen_ns, rq->lost_ns);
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

ALWAYS_INLINE void runqueue_hold(struct runqueue *rq, struct held_wait wait)
{
    if (UNLIKELY(rq->wait_count == rq->wait_capacity))
        rq->waits = reserve(rq->waits, &rq->wait_capacity, rq->wait_count + 1, sizeof(wait));
    rq->waits[rq->wait_count++] = wait;
}

/* Holds what a WAITING workload has waited up to `end_ns`. */
ALWAYS_INLINE void workload_rq_hold_wait(struct runqueue *rq, struct workload_rq *workload,
                                         uint64_t end_ns)
{
    INVARIANT(4, workload->state == WAITING && end_ns >= workload->since_ns);
    if (end_ns > workload->since_ns) {
        runqueue_hold(rq, (struct held_wait){workload, workload->since_ns, end_ns,
                                             workload->found_ns, WAIT_ORDINARY});
        rq->waited_ns = max_u64(rq->waited_ns, end_ns);
    }
    workload->since_ns = end_ns;
}

ALWAYS_INLINE void workload_rq_change(struct runqueue *rq, struct workload_rq *workload,
                                      enum rq_state state, uint64_t time_ns)
{
    time_ns = max_u64(time_ns, workload->since_ns);
    if (workload->state == WAITING) {
        /* Only history_shorten_wait() may end a wait before a run that it was seen to outlast. */
        if (workload->found_ns < rq->run_began_ns)
            time_ns = max_u64(time_ns, rq->run_began_ns);
        workload_rq_hold_wait(rq, workload, time_ns);
        rq->waiting_count--;
    } else if (UNLIKELY(workload->state == THROTTLED)) {
        throttle_charge(workload, time_ns);
        workload->released_ns = time_ns;
    } else if (time_ns != workload->since_ns) {
        workload->delayed_ns = time_ns;
    }
    workload->state = (uint8_t)state;
    workload->since_ns = time_ns;
    if (UNLIKELY(state == THROTTLED)) {
        workload->throttled_at_ns = time_ns;
    } else if (state == WAITING) {
        rq->waiting_count++;
        workload->found_ns = rq->run_began_ns;
        workload->has_waited = true;
    }
}

ALWAYS_INLINE enum rq_state group_rq_state(const struct runqueue *rq, const struct group_rq *group)
{
    enum rq_state state = group->tasks > (rq->counts_runner == group) ? WAITING : NOT_WAITING;

    return UNLIKELY(group->flags) && (state || group->flags & SEEN_LIMBO) ? THROTTLED : state;
}

ALWAYS_INLINE enum rq_state workload_rq_state(const struct workload_rq *workload)
{
    return workload->groups[THROTTLED] ? THROTTLED : workload->groups[WAITING] != 0;
}

/* The group's counters, or the runner, changed then: updates its state and its workload's. */
ALWAYS_INLINE void group_rq_settle(struct runqueue *rq, struct group_rq *group, uint64_t time_ns)
{
    struct workload_rq *workload = group->workload;
    enum rq_state state = group_rq_state(rq, group);

    if (UNLIKELY(state == THROTTLED))
        workload->limiter = group->limiter;
    if (state == group->state)
        return;
    workload->groups[group->state]--;
    workload->groups[state]++;
    group->state = (uint8_t)state;
    if (workload_rq_state(workload) != workload->state)
        workload_rq_change(rq, workload, workload_rq_state(workload), time_ns);
}
