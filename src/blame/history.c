/* Charging a wait, or taking a charge back, after the runs that it spanned have ended. */
#include "blame/runqueue.h"

void history_restart(struct runqueue *rq)
{
    /* No run has this culprit, so the first is not merged into it. */
    rq->runs = 0;
    rq->history[0] = (struct past_run){.end_ns = rq->run_began_ns, .culprit = 1};
    rq->opened_ns = rq->run_began_ns;
}

static const struct past_run *run_at(const struct runqueue *rq, uint64_t number)
{
    return &rq->history[number % HISTORY_RUNS];
}

/* The oldest whose end is still known. It only marks the start of the next. */
static uint64_t oldest_run(const struct runqueue *rq)
{
    return rq->runs - min_u64(rq->runs, HISTORY_RUNS - 1);
}

uint64_t history_wait_ns(const struct runqueue *rq, const struct claim *claim)
{
    uint64_t number = rq->runs;

    while (number > oldest_run(rq) &&
           culprit_account(run_at(rq, number)->culprit) != claim->account)
        number--;
    uint64_t from_ns = max_u64(run_at(rq, number)->end_ns, claim->wanting_ns);
    return rq->now_ns - min_u64(from_ns, rq->now_ns);
}

static void charge_unplaced(struct runqueue *rq, struct account *victim, uint64_t ns)
{
    account_charge(victim, culprit_of(rq->ledger->unknown, false), ns);
    rq->ledger->losses[LOSS_UNPLACED_NS] += ns;
}

/* An ordinary task runs ahead of a real-time one only when that one's own budget has run out. */
static bool can_delay_realtime(culprit_key culprit)
{
    return culprit == CULPRIT_IDLE || culprit_is_realtime(culprit) ||
           culprit_account(culprit)->identity->kind == KIND_IRQ ||
           culprit_account(culprit)->identity->key == KEY_FORCED_IDLE;
}

static void charge_runs(struct runqueue *rq, struct account *victim, uint64_t from_ns,
                        uint64_t to_ns, bool is_realtime)
{
    from_ns = max_u64(from_ns, rq->opened_ns);
    for (uint64_t number = rq->runs; number > oldest_run(rq) && from_ns < to_ns; number--) {
        uint64_t began_ns = max_u64(run_at(rq, number - 1)->end_ns, from_ns);
        culprit_key culprit = run_at(rq, number)->culprit;
        if (began_ns >= to_ns)
            continue;
        if (is_realtime && !can_delay_realtime(culprit))
            charge_unplaced(rq, victim, to_ns - began_ns);
        else
            account_charge(victim, culprit, to_ns - began_ns);
        to_ns = began_ns;
    }
    if (from_ns < to_ns)
        charge_unplaced(rq, victim, to_ns - from_ns);
}

void history_charge(struct runqueue *rq, struct claim *claim, uint64_t from_ns, uint64_t to_ns)
{
    charge_runs(rq, claim->account, from_ns, to_ns, false);
}

/* What the open run would be charged for the time since `from_ns`, if it is another's. */
static uint64_t withdraw_owed(const struct runqueue *rq, struct claim *claim, uint64_t from_ns)
{
    if (rq->runner.flags & TASK_IDLE ||
        (rq->runner_presence && rq->runner_presence->claim == claim))
        return 0;
    uint64_t ns = min_u64(claim->owed_ns, claim->since_ns - min_u64(from_ns, claim->since_ns));

    claim->owed_ns -= ns;
    return ns;
}

static uint64_t withdraw_runs(struct runqueue *rq, struct claim *claim, uint64_t from_ns)
{
    from_ns = max_u64(from_ns, max_u64(claim->wanting_ns, claim->released_ns));
    uint64_t withdrawn_ns = withdraw_owed(rq, claim, from_ns);

    for (uint64_t number = rq->runs; number > oldest_run(rq); number--) {
        const struct past_run *run = run_at(rq, number);
        if (run->end_ns <= from_ns)
            break;
        if (run->culprit == CULPRIT_IDLE || culprit_account(run->culprit) == rq->ledger->unknown)
            continue;
        uint64_t began_ns = max_u64(run_at(rq, number - 1)->end_ns, from_ns);
        /* Which runs a sample kept is not remembered, so each is taken back as if it was. */
        uint64_t charged_ns = scale_u64(run->end_ns - began_ns, rq->sample_weight, WEIGHT_ONE);
        withdrawn_ns += account_withdraw(claim->account, run->culprit, charged_ns);
    }
    return withdrawn_ns;
}

void history_doubt(struct runqueue *rq, struct claim *claim, uint64_t from_ns)
{
    uint64_t doubted_ns = withdraw_runs(rq, claim, from_ns);

    if (doubted_ns)
        charge_unplaced(rq, claim->account, doubted_ns);
}

void history_withdraw(struct runqueue *rq, struct claim *claim, uint64_t from_ns)
{
    /* From a sample, too much may be taken back, and that must not look like no wait at all. */
    if (rq->sample_weight == WEIGHT_ONE)
        withdraw_runs(rq, claim, from_ns);
    else
        history_doubt(rq, claim, from_ns);
}

/* A CPU does not go idle on a waiting task. If it did, the kernel's note outlived a sleep. */
static uint64_t believable_start_ns(const struct runqueue *rq, uint64_t from_ns)
{
    for (uint64_t number = rq->runs; number > oldest_run(rq); number--) {
        if (run_at(rq, number - 1)->end_ns <= from_ns)
            break;
        if (run_at(rq, number)->culprit == CULPRIT_IDLE)
            return run_at(rq, number)->end_ns;
    }
    return from_ns;
}

/* What its CPU group spent throttled was nobody's doing. Returns where the rest of it starts. */
static uint64_t book_host_stall(struct claim *claim, const struct claim *host, uint64_t from_ns,
                                uint64_t to_ns)
{
    uint64_t released_ns = host->want == WANT_QUOTA ? to_ns : min_u64(host->released_ns, to_ns);

    if (released_ns <= from_ns)
        return from_ns;
    claim->limiter = host->limiter;
    claim->since_ns = from_ns;
    claim->stalled_ns = min_u64(max_u64(from_ns, host->stalled_ns), released_ns);
    stall_book(claim, released_ns);
    return released_ns;
}

void history_charge_task(struct runqueue *rq, struct account *account, const struct claim *host,
                         uint64_t from_ns, bool is_realtime)
{
    struct claim *claim = claim_find(rq, account);
    uint64_t to_ns = rq->run_began_ns;

    /* One unit for each CPU, however many of its tasks were queued there. */
    from_ns = max_u64(max_u64(from_ns, claim->since_ns), rq->opened_ns);
    if (claim->want || from_ns >= to_ns)
        return;
    if (host && host != claim)
        from_ns = book_host_stall(claim, host, from_ns, to_ns);
    charge_runs(rq, account, believable_start_ns(rq, from_ns), to_ns, is_realtime);
    claim->since_ns = to_ns;
    claim->has_waited = true;
}
