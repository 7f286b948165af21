/* One CPU, as its log tells it. Private to the reducer, whose invariants are in reducer.c. */
#pragma once

#include "base/memory.h"
#include "base/units.h"
#include "blame/reducer.h"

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

/* A workload on this CPU, through all its CPU groups and waiters. */
struct workload_rq {
    struct account *account;
    uint64_t since_ns;            /* its time before this is charged, or held in rq->waits */
    uint64_t found_ns;            /* when the run began in which its wait came to light */
    uint64_t ran_ns;              /* the end of its last run that others waited behind */
    uint64_t delayed_ns;          /* when it last left NOT_WAITING */
    uint16_t groups[STATE_COUNT]; /* how many groups and waiters are in each state */
    uint8_t state;
    uint8_t links : 7, is_linked : 1; /* how many end here; a mark that handoffs.c sets */
    uint32_t limiter;
    uint64_t throttled_at_ns; /* of its latest throttle */
};

/* One of these two workloads woke a thread of the other here. They may be the same. */
struct wakeup_link {
    struct workload_rq *ends[2];
    uint64_t time_ns;
};

#define MAX_LINKS 16

/* A CPU group on this CPU: what is known of its cfs_rq. */
struct group_rq {
    uint32_t inode;
    uint8_t tasks; /* runnable: its own, not its descendants', and the running one too */
    uint8_t flags; /* SEEN_THROTTLED and SEEN_LIMBO */
    uint8_t state;
    bool is_shared; /* then its tasks are waiters, and its workload is `unknown`, never waiting */
    struct cpu_group *cpu_group;
    struct workload_rq *workload;
    uint64_t sampled_ns;

    uint32_t limiter;
    uint16_t slot;
    bool has_reading, is_scanned;
    uint8_t arrivals;     /* rq->arrivals, when it was last sampled */
    uint64_t read_ns;     /* when it was last known to be throttled */
    uint64_t released_ns; /* of a shared one */
    struct throttle_reading reading;
};

/* What a real-time task was seen to run out of. */
enum realtime_budget {
    BUDGET_UNKNOWN, /* it was already waiting when another did */
    BUDGET_GROUP,   /* its group's cpu.rt_runtime_us, or the host's */
    BUDGET_OWN,     /* a deadline task's runtime */
};

/* A thread that waits on this CPU. See waiters.c. */
struct waiter {
    struct workload_rq *workload; /* NULL if it is here only for the timeline */
    uint64_t queued_ns, confirmed_ns;
    uint64_t key; /* its party's */
    uint32_t tid, group;
    uint8_t state, budget;
    bool is_realtime, is_scanned;
};

/* From one switch to the next. */
struct run {
    culprit_key culprit;
    uint64_t length_ns, interrupted_ns, stolen_ns;
};

/* Each interval starts at the ring's beginning, so a quiet CPU never touches most of it. */
#define HISTORY_RUNS 8192

struct past_run {
    uint32_t culprit : 22, weight : 10; /* the runs that it stands for, under --sample */
    uint32_t length_ns, interrupted_ns, stolen_ns;
};

/* A stretch of waiting that has ended, and is held until the run that it ended in has too. */
struct held_wait {
    struct workload_rq *workload;
    uint64_t from_ns, to_ns;
    bool is_doubted; /* the waiter may already have left, so no neighbour is named */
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

    /* The open run. */
    uint64_t run_began_ns;
    uint64_t unannounced_ns; /* the runner's wait, if its group was not known to be waiting */
    struct cfs_rq_sample runner;
    uint32_t runner_tid;
    uint32_t weight;                /* of the batch in hand: 1, or under --sample 0 or more */
    struct group_rq *runner_group;  /* NULL if idle or in the root group */
    struct group_rq *counts_runner; /* the same, but NULL for a real-time task too */

    struct group_rq **by_slot;
    size_t slot_count;
    size_t waiting_count; /* of workloads */
    uint64_t waited_ns;   /* the latest end of a wait */
    struct held_wait *waits;
    size_t wait_count, wait_capacity;

    const struct account *turn; /* the workload of the last run, which has had the CPU since: */
    uint64_t turn_began_ns;
    uint64_t switch_delay_ns; /* as last timed */
    size_t link_count;
    struct wakeup_link links[MAX_LINKS];

    struct waiter *waiters;
    size_t waiter_count, waiter_capacity, realtime_waiters;
    struct index waiter_positions; /* plus 1, by thread id */

    struct past_run *history; /* a ring of the runs that ended in this interval */
    uint64_t runs;            /* the newest is at (runs - 1) % HISTORY_RUNS */
    uint64_t settled_runs,
        settled_ns; /* how many may be overwritten, and when the last of them ended */
    uint64_t idle_ns, busy_ns, lost_ns, switches;

    struct interruptions interruptions;
    struct throttle_evidence evidence[3];
    uint64_t throttle_read_ns; /* of the latest ENTRY_THROTTLE */

    const struct log_entry *entries; /* those being taken, to look ahead in */
    size_t entry_count;

    struct matrix *matrix;
    struct task_map *tasks;
    struct spare_nodes *spares;
    struct group_rq **groups;
    size_t group_count, group_capacity, prune_at;
    struct index workloads; /* by the account's serial number */

    uint64_t watched_ns; /* nothing before this was seen */
    uint64_t opened_ns;  /* nothing before this belongs to the interval */
    uint64_t arrived_ns; /* of the latest of `arrivals` */
    uint64_t cursor;
    uint64_t scanned_ns;
    uint32_t sharings; /* the task map's, when the groups were last brought up to date */
    uint16_t cpu;
    uint32_t arrivals_lost;
    uint8_t arrivals; /* of tasks by migration or a cgroup move; wraps */
    bool is_online, is_isolated, is_tickless;
    bool throttles_tasks; /* the kernel throttles by task, not by group */
};

enum sample_source {
    THROUGH_TASK, /* the hook had a task of this very group */
    THROUGH_LIST, /* the tracer's list of waiting groups */
};

/* runs.c */
void runqueue_take_entries(struct runqueue *rq, const struct log_entry *entries, size_t count);
/* Ends the open run at rq->now_ns, and starts another of the same task. */
void runqueue_split_run(struct runqueue *rq);
/* The running task, which its group's counter was taken to hold, is found to be real-time. */
void runqueue_take_promotion(struct runqueue *rq, struct cfs_rq_sample runner);
/* The running task turns out to be, or becomes, this one. */
void runqueue_set_runner(struct runqueue *rq, struct cfs_rq_sample runner, uint32_t tid);
/* This task got the CPU at that time with no hook. The run before it goes to `unknown`. */
void runqueue_take_missed(struct runqueue *rq, struct cfs_rq_sample runner, uint32_t tid,
                          uint64_t arrived_ns);

/* interruptions.c */
void runqueue_take_interruptions(struct runqueue *rq, uint64_t all_ns, uint64_t stolen_ns,
                                 uint32_t own_softirq);
void runqueue_take_pauses(struct runqueue *rq, uint64_t paused_ns);
void runqueue_scan_interruptions(struct runqueue *rq, const struct rq_scan *scan);
/* At a cut: adds to the row of each workload that ran here what interrupts may have taken. */
void runqueue_report_guesses(struct runqueue *rq, unsigned knowledge);

/* group_rq.c */
struct group_rq *group_rq_find(struct runqueue *rq, struct cfs_rq_sample seen);
void group_rq_observe(struct runqueue *rq, struct group_rq *group, struct cfs_rq_sample seen,
                      enum sample_source source, uint64_t time_ns);
void group_rq_clear(struct runqueue *rq, struct group_rq *group, uint64_t time_ns);
struct workload_rq *workload_rq_find(struct runqueue *rq, struct account *account);
/*
 * Frees the idle groups that were not sampled after that time, or all if there are many. Moves
 * each of the others to the account that its cgroup has now.
 */
void runqueue_prune(struct runqueue *rq, uint64_t idle_since_ns);
void runqueue_free(struct runqueue *rq);
void spare_nodes_free(struct spare_nodes *spares);

/* throttle.c */
void throttle_keep_evidence(struct runqueue *rq, struct throttle_evidence evidence);
void throttle_observe(struct runqueue *rq, struct group_rq *group, bool is_throttled,
                      uint64_t time_ns);
/* Charges the workload's time up to `end_ns` to its limiter. */
void throttle_charge(struct runqueue *rq, struct workload_rq *workload, uint64_t end_ns);

/* history.c */
/* The open run ends at rq->now_ns. Charges the waits that have ended. */
void history_add(struct runqueue *rq, const struct run *run);
/* Charges the held waits up to the open run, and those that are still open up to `time_ns`. */
void history_settle(struct runqueue *rq, uint64_t time_ns);
/* Settles all but the open run, and forgets the runs before it. */
void history_restart(struct runqueue *rq);
/* Charges a wait that only a task's last_queued showed, from `from_ns` up to the open run. */
void history_charge(struct runqueue *rq, struct workload_rq *workload, uint64_t from_ns);
/*
 * The workload has just stopped waiting, but the waiter may have left at any time since `from_ns`.
 * If `is_sure`, it left then, and the rest is dropped. Otherwise the rest is in doubt.
 */
void history_shorten_wait(struct runqueue *rq, struct workload_rq *workload, uint64_t from_ns,
                          bool is_sure);
/* A CPU does not go idle on a waiting task, so a wait until now began no earlier than this. */
uint64_t history_earliest_wait_ns(const struct runqueue *rq, uint64_t from_ns);
/* Shares out, among the runners' rows, time that was lost in their runs since opened_ns. */
void history_share_unaccounted(const struct runqueue *rq, uint64_t ns);
/* How long a workload has been delayed without once getting the CPU, as far as the history goes. */
uint64_t history_wait_ns(const struct runqueue *rq, const struct workload_rq *workload);

/* handoffs.c */
/* The thread, of that group or the root, was woken by another and queued here. */
void handoffs_link(struct runqueue *rq, const struct group_rq *group, uint32_t tid,
                   uint32_t waker_tid);
/* The open run, of a task in that group, ends at rq->now_ns. Call it before history_add(). */
void handoffs_end_run(struct runqueue *rq, const struct group_rq *group, culprit_key runner);
void handoffs_expire(struct runqueue *rq);

/* waiters.c */
/* The thread is queued here. Returns NULL if nothing is kept of it. `flags` are its sample's. */
struct waiter *waiters_add(struct runqueue *rq, uint32_t tid, const struct group_rq *group,
                           uint8_t flags, uint64_t since_ns);
void waiters_remove(struct runqueue *rq, uint32_t tid, unsigned span_flags);
/* A limit on real-time tasks holds it, says the entry with this tag. */
void waiters_pass_over(struct runqueue *rq, struct waiter *waiter, uint32_t tag);
/* Once the entry's groups are observed and its run has started, but before runner_tid changes. */
void waiters_take_switch(struct runqueue *rq, const struct log_entry *entry,
                         const struct group_rq *prev);
/* Sets a shared group's state. Its tasks are throttled along with it. */
void waiters_follow_group(struct runqueue *rq, struct group_rq *group, enum rq_state state,
                          uint64_t time_ns);
/* Before a gap in the log. Real-time ones are kept, not waiting, for the scan to ask about. */
void waiters_forget(struct runqueue *rq);
void waiters_visit_unscanned(struct runqueue *rq, const struct rq_scan *scan, thread_visitor *visit,
                             void *context);
void waiters_take_scan(struct runqueue *rq, const struct rq_scan *scan);

/* spans.c, for a matrix that has a timeline */
void timeline_add(struct runqueue *rq, struct span span);
void timeline_add_wait(struct runqueue *rq, const struct waiter *waiter, unsigned flags);
void timeline_add_wakeup(struct runqueue *rq, const struct log_entry *entry,
                         const struct waiter *waiter);
/* Just before the matrix is cut. What it returns goes to the call just after. */
uint64_t *timeline_finish_accounts(struct task_map *tasks);
void timeline_hand_over(struct matrix *matrix, uint64_t *keys, struct interval *interval);

/* reconcile.c */
/* Gives up the open run, and all that was waited in it. Watching starts at rq->now_ns. */
void runqueue_start_afresh(struct runqueue *rq);
/* `follows` says that no batch was lost since the last one. */
void runqueue_begin_batch(struct runqueue *rq, const union batch *batch, bool follows);
void runqueue_take_scan(struct runqueue *rq, struct rq_scan *scan, uint64_t now_ns);

static inline struct throttle_evidence evidence_of(const struct log_entry *entry)
{
    return (struct throttle_evidence){.reading = entry->throttle,
                                      .read_ns = entry->time_ns,
                                      .limiter = entry->limiter,
                                      .slot = (uint16_t)(entry->tag >> TAG_SUBJECT_SHIFT)};
}

static inline void runqueue_lose(struct runqueue *rq, uint64_t ns)
{
    if (rq->matrix->timeline && ns)
        timeline_add(rq, (struct span){rq->now_ns - ns, rq->now_ns, ns, .kind = SPAN_LOST});
    rq->lost_ns += ns;
    matrix_count_loss(rq->matrix, LOSS_NS, ns);
}

ALWAYS_INLINE void runqueue_note_use(const struct runqueue *rq, struct account *account,
                                     enum cpu_use use)
{
    live_of(account)->cpu_uses[rq->cpu] |= (uint8_t)use;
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

ALWAYS_INLINE void runqueue_note_wait(const struct runqueue *rq, struct account *account,
                                      uint64_t wait_ns)
{
    wait_ns = wait_ns ? wait_ns : rq->switch_delay_ns;
    account->row.waits.counts[histogram_bucket(wait_ns)] += rq->weight;
    account_note_open_wait(account, wait_ns);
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
        runqueue_hold(rq, (struct held_wait){workload, workload->since_ns, end_ns, false});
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
        throttle_charge(rq, workload, time_ns);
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
        runqueue_note_use(rq, workload->account, USE_WAITED);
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

/* One of the workload's groups or waiters, whose state is at `*member`, takes another. */
ALWAYS_INLINE void workload_rq_move(struct runqueue *rq, struct workload_rq *workload,
                                    uint8_t *member, enum rq_state state, uint64_t time_ns)
{
    if (state == *member)
        return;
    workload->groups[*member]--;
    workload->groups[state]++;
    *member = (uint8_t)state;
    if (workload_rq_state(workload) != workload->state)
        workload_rq_change(rq, workload, workload_rq_state(workload), time_ns);
}

/* The group's counters, or the runner, changed then: updates its state and its workload's. */
ALWAYS_INLINE void group_rq_settle(struct runqueue *rq, struct group_rq *group, uint64_t time_ns)
{
    enum rq_state state = group_rq_state(rq, group);

    if (UNLIKELY(group->is_shared)) {
        waiters_follow_group(rq, group, state, time_ns);
        return;
    }
    if (UNLIKELY(state == THROTTLED))
        group->workload->limiter = group->limiter;
    workload_rq_move(rq, group->workload, &group->state, state, time_ns);
}
