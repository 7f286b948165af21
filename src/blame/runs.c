/* Follows a CPU's log from entry to entry. This is the path that every context switch takes. */
#include "blame/runqueue.h"

#define OUT_OF_LINE static __attribute__((noinline))
#define UNEXPLAINED_WAIT_NS (50 * NS_PER_MS)
/* Leaving out one run this long could hide a victim, and keeping it could invent one. */
#define NEVER_SAMPLED_NS (25 * NS_PER_MS)
#define UNUSUAL_SIGHTING (SEEN_THROTTLED | SEEN_UNLISTED | SEEN_ARRIVED)

/* NULL for the root group. */
ALWAYS_INLINE struct presence *presence_of(struct runqueue *rq, struct sighting seen)
{
    if (!seen.group)
        return NULL;
    struct presence *presence = seen.slot < rq->slot_count ? rq->by_slot[seen.slot] : NULL;
    if (UNLIKELY(!presence || presence->inode != seen.group))
        return presence_find(rq, seen);
    return presence;
}

ALWAYS_INLINE void observe(struct runqueue *rq, struct presence *presence, struct sighting seen,
                           enum evidence_kind kind)
{
    if (UNLIKELY((seen.flags & UNUSUAL_SIGHTING) | presence->flags |
                 presence->group->has_children)) {
        presence_observe(rq, presence, seen, kind, rq->now_ns);
        return;
    }
    presence->sighted_ns = rq->now_ns;
    presence->tasks = seen.tasks;
    presence_settle(rq, presence, rq->now_ns);
}

struct run {
    culprit_key culprit;
    const struct claim *host; /* of the shared group that it ran in, which does not wait for it */
    uint64_t length_ns;
    uint64_t interrupted_ns, stolen_ns;
    uint64_t weight;
};

/* The kernel says how much was taken, not when: it is taken to be spread evenly over the run. */
OUT_OF_LINE void lay_interruptions(struct runqueue *rq, struct run *run, struct account *runner)
{
    struct ledger *ledger = rq->ledger;
    uint64_t stolen_ns = min_u64(rq->interruptions.stolen_due_ns, run->length_ns);
    uint64_t interrupted_ns = min_u64(rq->interruptions.due_ns, run->length_ns - stolen_ns);

    rq->interruptions.stolen_due_ns -= stolen_ns;
    rq->interruptions.due_ns -= interrupted_ns;
    ledger->stolen_ns += stolen_ns;
    ledger->interrupted_ns += interrupted_ns;
    if (runner) {
        runner->row.stolen_ns += stolen_ns;
        runner->row.interrupted_ns += interrupted_ns;
    } else if (interrupted_ns + stolen_ns <= run->length_ns / 4) {
        return; /* an idle CPU is woken by an interrupt, which is no culprit for that */
    }
    run->stolen_ns = stolen_ns;
    run->interrupted_ns = interrupted_ns;
    if (interrupted_ns + stolen_ns > run->length_ns / 16) {
        if (stolen_ns)
            history_add(rq, culprit_of(ledger->hypervisor, false), rq->run_began_ns + stolen_ns);
        if (interrupted_ns)
            history_add(rq, culprit_of(ledger->interrupts, false),
                        rq->run_began_ns + stolen_ns + interrupted_ns);
    }
}

OUT_OF_LINE void charge_unusual(struct runqueue *rq, const struct claim *claim,
                                const struct run *run, uint64_t ns)
{
    if (claim == run->host)
        return;
    ns = (uint64_t)((__uint128_t)ns * run->weight >> WEIGHT_SHIFT);
    uint64_t stolen_ns = scale_u64(ns, run->stolen_ns, run->length_ns);
    uint64_t interrupted_ns = scale_u64(ns, run->interrupted_ns, run->length_ns);

    if (stolen_ns)
        account_charge(claim->account, culprit_of(rq->ledger->hypervisor, false), stolen_ns);
    if (interrupted_ns)
        account_charge(claim->account, culprit_of(rq->ledger->interrupts, false), interrupted_ns);
    if (ns)
        account_charge(claim->account, run->culprit, ns - stolen_ns - interrupted_ns);
}

ALWAYS_INLINE void charge_waiters(struct runqueue *rq, const struct run *run)
{
    bool is_unusual =
        run->weight != WEIGHT_ONE || run->host || run->interrupted_ns + run->stolen_ns;

    for (size_t i = rq->waiter_count; i-- > 0;) {
        struct claim *claim = rq->waiters[i];
        uint64_t ns = claim->owed_ns;

        claim->owed_ns = 0;
        if (UNLIKELY(claim->want != WANT_TURN))
            waiters_remove(rq, claim);
        else
            ns += claim_take_wait(rq, claim, rq->now_ns);
        if (UNLIKELY(is_unusual))
            charge_unusual(rq, claim, run, ns);
        else
            account_charge(claim->account, run->culprit, ns);
    }
}

OUT_OF_LINE void charge_unheralded_wait(struct runqueue *rq)
{
    struct claim *claim = rq->runner_presence->claim;

    history_charge(rq, claim, rq->run_began_ns - rq->unheralded_ns, rq->run_began_ns);
    account_note_wait(claim->account, rq->unheralded_ns);
    claim->has_waited = true;
    rq->unheralded_ns = 0;
}

ALWAYS_INLINE void finish_run(struct runqueue *rq, const struct run *run)
{
    if (UNLIKELY(rq->unheralded_ns))
        charge_unheralded_wait(rq);
    charge_waiters(rq, run);
    history_add(rq, run->culprit, rq->now_ns);
    rq->run_began_ns = rq->now_ns;
    rq->runner_waited_ns = 0;
}

/* A task that no counter follows: one in the root group or a shared one, or a real-time task. */
OUT_OF_LINE struct account *name_uncounted(struct runqueue *rq, const struct presence *presence,
                                           uint32_t tgid, struct run *run)
{
    const struct claim *host = presence ? presence->claim : NULL;
    struct account *account;

    if (host && !presence->group->is_shared) {
        account = host->account;
        account->row.blind_spots |= BLIND_REALTIME;
    } else {
        account = directory_process(rq->directory, tgid);
        account->uncounted_ns += run->length_ns + rq->runner_waited_ns;
        if (account->is_victim)
            claim_find(rq, account)->run_ns += run->length_ns;
        run->host = host;
    }
    if (run->host) {
        host->account->row.run_ns += run->length_ns;
        account_note_guest(host->account, account);
    }
    if (rq->runner_waited_ns && account->is_victim) {
        account->is_pinned |= (rq->runner.flags & TASK_PINNED) != 0;
        account_note_wait(account, rq->runner_waited_ns);
        history_charge_task(rq, account, host, rq->run_began_ns - rq->runner_waited_ns,
                            rq->runner.flags & TASK_REALTIME);
    }
    return account;
}

ALWAYS_INLINE void end_run(struct runqueue *rq, const struct presence *presence, uint8_t flags,
                           uint32_t tgid, uint64_t weight)
{
    struct run run = {.length_ns = rq->now_ns - rq->run_began_ns, .weight = weight};
    struct account *account = NULL;

    if (UNLIKELY(flags & TASK_FORCED_IDLE)) {
        run.culprit = culprit_of(rq->ledger->forced_idle, false);
    } else if (flags & TASK_IDLE) {
        rq->idle_ns += run.length_ns;
    } else {
        if (UNLIKELY(!presence || flags & TASK_REALTIME || presence->group->is_shared)) {
            account = name_uncounted(rq, presence, tgid, &run);
        } else {
            account = presence->claim->account;
            presence->claim->run_ns += run.length_ns;
        }
        run.culprit = culprit_of(account, flags & TASK_REALTIME);
        account->run_ns += run.length_ns;
        rq->busy_ns += run.length_ns;
        if (UNLIKELY(account->recent_tgid != tgid) && rq->waiter_count)
            account_set_recent(account, tgid);
        account->recent_ns += rq->waiter_count ? run.length_ns : 0;
    }
    if (UNLIKELY(rq->interruptions.due_ns | rq->interruptions.stolen_due_ns))
        lay_interruptions(rq, &run, account);
    finish_run(rq, &run);
}

void runqueue_split_run(struct runqueue *rq, uint32_t tgid)
{
    end_run(rq, rq->runner_presence, rq->runner.flags, tgid, WEIGHT_ONE);
}

static inline void start_run(struct runqueue *rq, struct sighting runner, struct presence *presence)
{
    rq->runner = runner;
    rq->runner_presence = presence;
    rq->counts_runner = runner.flags & TASK_REALTIME ? NULL : presence;
}

/* The running task has left its group, or its class, and nothing has read that group since. */
OUT_OF_LINE void take_runner_out(struct runqueue *rq, struct presence *old)
{
    old->tasks -= old->tasks > 0;
    presence_settle(rq, old, rq->now_ns);
}

void runqueue_set_runner(struct runqueue *rq, struct sighting runner)
{
    struct presence *presence = presence_of(rq, runner), *old = rq->counts_runner;

    rq->unheralded_ns = 0;
    start_run(rq, runner, presence);
    if (old && old != rq->counts_runner)
        take_runner_out(rq, old);
    if (presence)
        observe(rq, presence, runner, THROUGH_TASK);
}

/* A CPU does not idle on a waiting task. One that goes offline may shed its tasks with no hook. */
static void dismiss_waiters(struct runqueue *rq)
{
    for (size_t i = 0; i < rq->presence_count; i++) {
        struct presence *presence = rq->presences[i];
        if (presence->want == WANT_TURN && presence->claim->wanting_ns <= rq->now_ns)
            presence_clear(rq, presence, rq->now_ns);
    }
}

void runqueue_take_missed(struct runqueue *rq, struct sighting runner, uint64_t arrived_ns)
{
    uint64_t now_ns = rq->now_ns;
    struct run run = {.culprit = culprit_of(rq->ledger->unknown, false), .weight = WEIGHT_ONE};
    struct presence *presence = presence_of(rq, runner), *old = rq->counts_runner;

    rq->now_ns = min_u64(max_u64(arrived_ns, rq->run_began_ns), now_ns);
    run.length_ns = rq->now_ns - rq->run_began_ns;
    rq->ledger->losses[LOSS_HOOK_RUNS] += run.length_ns > 0;
    rq->ledger->unknown->run_ns += run.length_ns;
    rq->busy_ns += run.length_ns;
    finish_run(rq, &run);

    /* The kernel's note of this wait is gone, but a lone task's is its group's. */
    if (presence && presence->want == WANT_TURN && presence->tasks == 1 &&
        !presence->group->is_shared && !(runner.flags & TASK_REALTIME))
        account_note_wait(presence->claim->account, history_wait_ns(rq, presence->claim));
    /* Its counters are of now, not of then, and the entry that follows has them. */
    start_run(rq, runner, presence);
    if (old && old != presence)
        take_runner_out(rq, old);
    if (presence)
        presence_settle(rq, presence, rq->now_ns);
    if (runner.flags & TASK_IDLE)
        dismiss_waiters(rq);
    rq->now_ns = now_ns;
}

/*
 * The hook of its wakeup was skipped, or it waited in another group and the move's tracepoint is
 * still to fire, so the charge is held until the run ends. A long wait may have been anything.
 */
OUT_OF_LINE uint64_t hold_unheralded_wait(struct runqueue *rq, const struct claim *claim,
                                          uint64_t wait_ns)
{
    if (wait_ns <= UNEXPLAINED_WAIT_NS && !(claim->account->row.blind_spots & BLIND_CAPACITY))
        rq->unheralded_ns = min_u64(wait_ns, rq->now_ns - min_u64(claim->since_ns, rq->now_ns));
    return rq->unheralded_ns;
}

ALWAYS_INLINE void note_wait(struct runqueue *rq, const struct presence *presence,
                             const struct entry *entry)
{
    uint64_t wait_ns = (uint64_t)(entry->wait - 1) << WAIT_UNIT_SHIFT;
    uint8_t flags = entry->seen[1].flags;

    wait_ns = min_u64(wait_ns, rq->now_ns - rq->watched_ns);
    if (UNLIKELY(!presence || flags & TASK_REALTIME || presence->group->is_shared)) {
        rq->runner_waited_ns = wait_ns;
        return;
    }
    /* The kernel's note survives a move between cgroups. */
    struct claim *claim = presence->claim;
    bool was_wanting = claim->want || claim->since_ns == rq->now_ns;
    uint64_t seen_ns = was_wanting ? rq->now_ns - claim->wanting_ns : 0;

    if (UNLIKELY(!was_wanting) && wait_ns && entry->seen[1].tasks &&
        !((flags | presence->flags) & UNUSUAL_SIGHTING))
        seen_ns = hold_unheralded_wait(rq, claim, wait_ns);
    /* Another scheduler class has it, as under sched_ext, or its arrival was missed. */
    if (UNLIKELY(!entry->seen[1].tasks || wait_ns > seen_ns + UNEXPLAINED_WAIT_NS))
        claim->account->row.blind_spots |= BLIND_UNCOUNTED;
    if (!rq->unheralded_ns)
        account_note_wait(claim->account, min_u64(wait_ns, seen_ns));
    claim->account->is_pinned |= (flags & TASK_PINNED) != 0;
}

static inline void take_switch(struct runqueue *rq, const struct entry *entry)
{
    struct sighting ran = entry->seen[0], runs = entry->seen[1];
    struct presence *prev = presence_of(rq, ran), *next = presence_of(rq, runs);
    struct presence *counted = rq->counts_runner;
    uint64_t weight = entry->tag & TAG_NOT_SAMPLED ? 0 : rq->sample_weight;

    end_run(rq, prev, ran.flags, entry->tag >> TAG_SUBJECT_SHIFT,
            rq->now_ns - rq->run_began_ns < NEVER_SAMPLED_NS ? weight : WEIGHT_ONE);
    start_run(rq, runs, next);
    rq->switched_ns = entry->time_ns;
    rq->switches++;
    if (entry->wait)
        note_wait(rq, next, entry);

    if (UNLIKELY(counted && counted != prev))
        take_runner_out(rq, counted);
    /* A parent's own tasks are what its descendants leave over, so they are read first. */
    if (UNLIKELY(prev && prev->group->has_children) && next &&
        next->group->depth > prev->group->depth)
        observe(rq, next, runs, THROUGH_TASK);
    if (prev && prev != next)
        observe(rq, prev, ran, THROUGH_TASK);
    if (next)
        observe(rq, next, runs, THROUGH_TASK);
}

/* The claim was charged for runs that ended after its waiter had left. */
static void take_back_charges(struct runqueue *rq, const struct entry *entry,
                              const struct presence *presence, uint64_t sighted_ns)
{
    bool has_moved = entry->cause == REREAD_SWEEP && entry->moved_ns > sighted_ns;
    /* The entry that says so may be the next. */
    bool may_be_a_childs_sleep = entry->reread.tasks && presence->group->has_children;

    if (entry->cause == REREAD_BACKSTOP)
        sighted_ns = max_u64(sighted_ns, entry->confirmed_ns);
    if (has_moved && may_be_a_childs_sleep)
        history_doubt(rq, presence->claim, entry->moved_ns);
    else if (has_moved)
        history_withdraw(rq, presence->claim, entry->moved_ns);
    else if (!may_be_a_childs_sleep)
        history_doubt(rq, presence->claim, sighted_ns);
}

/*
 * Whether this same hook gives the CPU to a task that has waited since then, in a group that was
 * not waiting. It has been moved there, and the move's tracepoint is still to fire.
 */
static bool runs_in_a_new_group(struct runqueue *rq, const struct entry *entry,
                                const struct entry *end, uint64_t since_ns)
{
    while (entry < end && (entry->tag & TAG_KIND_MASK) != ENTRY_SWITCH)
        entry++;
    if (entry == end || entry->time_ns != rq->now_ns || !entry->seen[1].group)
        return false;
    return !presence_of(rq, entry->seen[1])->claim->want &&
           (uint64_t)entry->wait << WAIT_UNIT_SHIFT >= rq->now_ns - since_ns;
}

/* A cgroup move empties a group with no hook, and the rereading may come some hooks later. */
static void take_rereading(struct runqueue *rq, const struct entry *entry, const struct entry *end)
{
    struct sighting seen = entry->reread;
    struct presence *presence = presence_of(rq, seen);
    bool was_wanting = presence->claim->want != WANT_NOTHING;
    uint64_t sighted_ns = presence->sighted_ns;

    if (!seen.tasks && !seen.flags && presence->want == WANT_TURN &&
        entry->cause != REREAD_BACKSTOP && presence->arrivals != rq->arrivals &&
        rq->arrived_ns >= sighted_ns)
        presence_clear(rq, presence, rq->arrived_ns);
    observe(rq, presence, seen, THROUGH_LIST);
    if (was_wanting && presence->claim->want == WANT_NOTHING && entry->cause != REREAD_AT_HAND &&
        !(entry->cause == REREAD_BACKSTOP && runs_in_a_new_group(rq, entry, end, sighted_ns)))
        take_back_charges(rq, entry, presence, sighted_ns);
}

OUT_OF_LINE void take_rare_entry(struct runqueue *rq, const struct entry *entry,
                                 const struct entry *end)
{
    switch (entry->tag & TAG_KIND_MASK) {
    case ENTRY_REREAD:
        if (entry->reread.group)
            take_rereading(rq, entry, end);
        break;
    case ENTRY_REGROUP:
        /* It was moved before it got the CPU, so its wait was the old group's. */
        if (entry->seen[0].group == rq->runner.group)
            rq->unheralded_ns = 0;
        runqueue_split_run(rq, entry->tag >> TAG_SUBJECT_SHIFT);
        runqueue_note_arrival(rq, rq->now_ns);
        runqueue_set_runner(rq, entry->seen[0]);
        break;
    case ENTRY_MISSED:
        runqueue_take_missed(rq, entry->arrived, entry->arrived_ns);
        break;
    case ENTRY_INTERRUPTED:
        runqueue_take_interruptions(rq, entry->interrupted_ns, entry->stolen_ns,
                                    entry->own_softirq);
        break;
    case ENTRY_PAUSED:
        runqueue_take_pauses(rq, entry->paused_ns);
        break;
    default:
        rq->ledger->losses[LOSS_MALFORMED]++;
    }
}

void runqueue_take_entries(struct runqueue *rq, const struct entry *entries, size_t count)
{
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        uint32_t kind = entry->tag & TAG_KIND_MASK;

        /* This one comes ahead of entries that may be dated earlier. */
        if (UNLIKELY(kind == ENTRY_THROTTLE)) {
            stall_keep_evidence(rq, (struct stall_evidence){
                                        .reading = entry->throttle,
                                        .read_ns = entry->time_ns,
                                        .limiter = entry->limiter,
                                        .slot = (uint16_t)(entry->tag >> TAG_SUBJECT_SHIFT),
                                    });
            continue;
        }
        /* A reversed time is counted and not believed. The counters that came with it are good. */
        rq->ledger->losses[LOSS_MALFORMED] += entry->time_ns < rq->logged_ns;
        rq->logged_ns = entry->time_ns;
        rq->now_ns = max_u64(rq->now_ns, entry->time_ns);

        if (kind == ENTRY_SWITCH)
            take_switch(rq, entry);
        else if (UNLIKELY(kind != ENTRY_SEEN))
            take_rare_entry(rq, entry, entries + count);
        else if (entry->seen[0].group)
            observe(rq, presence_of(rq, entry->seen[0]), entry->seen[0], THROUGH_TASK);
    }
}
