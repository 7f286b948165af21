/* Setting a CPU's state from a whole picture of it: a batch's header after a loss, or a survey. */
#include "blame/runqueue.h"

#include <stdlib.h>
#include <string.h>

#define LATE_READING_NS (10 * NS_PER_MS)

enum {
    PASS_MEET, /* which tells who is a parent */
    PASS_LEAVES,
    PASS_PARENTS, /* whose own tasks are what the leaves leave over */
    PASS_COUNT,
};

static bool belongs_to_pass(const struct presence *presence, int pass)
{
    return pass == (presence->group->has_children ? PASS_PARENTS : PASS_LEAVES);
}

void runqueue_resume(struct runqueue *rq, const struct batch_header *header,
                     const struct sighting *listed)
{
    uint64_t resumed_ns = max_u64(header->opened_ns, rq->now_ns);

    /* The open run is lost too: only its end would have said whose it was. */
    for (size_t i = 0; i < rq->presence_count; i++)
        presence_clear(rq, rq->presences[i], rq->now_ns);
    while (rq->waiter_count) {
        rq->waiters[0]->owed_ns = 0;
        waiters_remove(rq, rq->waiters[0]);
    }
    if (rq->watched_ns)
        runqueue_lose(rq, resumed_ns - rq->run_began_ns);

    rq->now_ns = rq->run_began_ns = rq->watched_ns = resumed_ns;
    rq->logged_ns = header->opened_ns;
    rq->runner_waited_ns = 0;
    rq->interruptions = (struct interruptions){.irq_ns = rq->interruptions.irq_ns,
                                               .paused_ns = rq->interruptions.paused_ns};
    rq->runner_presence = rq->counts_runner = NULL;
    memset(rq->evidence, 0, sizeof(rq->evidence));
    history_restart(rq);

    /* The runner's own sighting is as old as its run. */
    struct sighting runner = header->runner;
    runner.tasks = 0;
    runner.flags &= TASK_IDLE | TASK_REALTIME;
    runqueue_set_runner(rq, runner);
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        for (uint32_t i = 0; i < header->listed; i++) {
            struct presence *presence = listed[i].group ? presence_find(rq, listed[i]) : NULL;
            if (presence && belongs_to_pass(presence, pass))
                presence_observe(rq, presence, listed[i], THROUGH_TASK, resumed_ns);
        }
    }
}

static int longest_waiting_first(const void *left, const void *right)
{
    /* A task that the kernel kept no note for goes last. */
    uint64_t a = ((const struct surveyed_task *)left)->queued_ns - 1;
    uint64_t b = ((const struct surveyed_task *)right)->queued_ns - 1;

    return (a > b) - (a < b);
}

static void offer_throttle_clock(struct runqueue *rq, const struct surveyed_task *task)
{
    if (task->seen.slot)
        stall_keep_evidence(rq, (struct stall_evidence){.reading = task->throttle,
                                                        .read_ns = task->read_ns,
                                                        .limiter = task->limiter,
                                                        .slot = task->seen.slot});
}

/* A move between cgroups keeps the kernel's note, but the wait before it was another group's. */
static uint64_t queued_since_ns(const struct runqueue *rq, const struct survey_result *survey,
                                const struct surveyed_task *task)
{
    uint64_t since_ns = max_u64(task->queued_ns, max_u64(survey->cpu.moved_ns, rq->watched_ns));

    return task->queued_ns ? min_u64(since_ns, rq->now_ns) : rq->now_ns;
}

static void observe_queued(struct runqueue *rq, const struct survey_result *survey,
                           const struct surveyed_task *task, int pass)
{
    struct presence *presence = task->seen.group ? presence_find(rq, task->seen) : NULL;

    if (!presence || presence->is_surveyed || !belongs_to_pass(presence, pass))
        return;
    presence->is_surveyed = true;
    /* We were held up, and these counters are from well after the cut. */
    if (presence->want && task->read_ns > rq->now_ns + LATE_READING_NS)
        return;
    /* Counters read at different moments cannot be subtracted. */
    enum evidence_kind kind = survey->is_whole ? THROUGH_TASK : THROUGH_LIST;
    struct sighting seen = task->seen;
    if (seen.tasks && !presence->want && rq->counts_runner != presence)
        seen.flags |= SEEN_ARRIVED;
    offer_throttle_clock(rq, task);
    presence_observe(rq, presence, seen, kind,
                     presence->want ? rq->now_ns : queued_since_ns(rq, survey, task));
}

static void observe_queue(struct runqueue *rq, struct survey_result *survey)
{
    for (size_t i = 0; i < rq->presence_count; i++)
        rq->presences[i]->is_surveyed = false;
    if (survey->queued_count > 1)
        qsort(survey->queued, survey->queued_count, sizeof(*survey->queued), longest_waiting_first);
    for (int pass = 0; pass < PASS_COUNT; pass++)
        for (size_t i = 0; i < survey->queued_count; i++)
            observe_queued(rq, survey, &survey->queued[i], pass);

    /* A group that stopped waiting without a word did so at the last move, if there was one. */
    bool has_moved = survey->cpu.moved_ns >= rq->logged_ns;
    uint64_t left_ns = has_moved ? min_u64(survey->cpu.moved_ns, rq->now_ns) : rq->now_ns;
    /* After a switch that the log lacks, it may simply be running. */
    bool is_unexplained =
        !has_moved && !survey->cpu.missed_ns && survey->cpu.switched_ns == rq->switched_ns;

    for (size_t i = 0; survey->is_whole && i < rq->presence_count; i++) {
        struct presence *presence = rq->presences[i];
        if (presence->is_surveyed || presence->flags & SEEN_PARKED)
            continue;
        bool was_waiting = presence->claim->want == WANT_TURN;
        presence->tasks = rq->counts_runner == presence;
        presence_settle(rq, presence, left_ns);
        if (!is_unexplained || !was_waiting || presence->claim->want != WANT_NOTHING)
            continue;
        if (survey->cpu.moved_ns > presence->sighted_ns)
            history_withdraw(rq, presence->claim, survey->cpu.moved_ns);
        else
            history_doubt(rq, presence->claim, presence->sighted_ns);
    }
}

static void take_open_wait(struct runqueue *rq, const struct survey_result *survey,
                           const struct surveyed_task *task)
{
    struct presence *presence = task->seen.group ? presence_find(rq, task->seen) : NULL;
    uint64_t since_ns = queued_since_ns(rq, survey, task);
    struct account *account;

    if (presence && !presence->group->is_shared) {
        if (!presence->want)
            return;
        account = presence->claim->account;
        since_ns = max_u64(since_ns, presence->claim->wanting_ns);
    } else {
        account = directory_process(rq->directory, task->tgid);
        if (presence)
            account_note_guest(presence->claim->account, account);
        if (!account->is_victim)
            return;
        account->uncounted_ns += rq->now_ns - since_ns;
        history_charge_task(rq, account, presence ? presence->claim : NULL, since_ns, false);
    }
    account->is_pinned |= (task->seen.flags & TASK_PINNED) != 0;
    account_note_open_wait(account, rq->now_ns - since_ns);
}

static void close_interval(struct runqueue *rq)
{
    INDEX_FOR_EACH (cell, &rq->claims) {
        struct claim *claim = cell->pointer;
        if (claim->want == WANT_QUOTA)
            stall_book(claim, rq->now_ns);
        if (claim->has_waited) {
            claim->account->idle_within_reach_ns += runqueue_spare_ns(rq);
            claim->account->is_pinned |= rq->is_isolated;
        }
    }
    rq->interruptions.due_ns = rq->interruptions.stolen_due_ns = 0;
}

void runqueue_take_survey(struct runqueue *rq, struct survey_result *survey, uint64_t now_ns)
{
    struct sighting runner = survey->runner.seen;

    rq->now_ns = max_u64(rq->now_ns, max_u64(now_ns, survey->cpu.clock_ns));
    if (!rq->watched_ns) {
        rq->run_began_ns = rq->watched_ns = rq->now_ns;
        history_restart(rq);
    }
    rq->is_online = survey->cpu.online;
    rq->ledger->losses[LOSS_NOTES] += survey->cpu.notes_lost - rq->notes_lost;
    rq->notes_lost = survey->cpu.notes_lost;
    runqueue_survey_interruptions(rq, survey);

    /* A move since the last switch may explain its wait, and the note of it is not logged yet. */
    if (survey->cpu.moved_ns >= rq->switched_ns)
        rq->unheralded_ns = 0;
    /* If the survey saw another run than the log's last, that one is left to the next interval. */
    bool is_current = survey->cpu.switched_ns == rq->switched_ns || !rq->switched_ns;
    if (is_current && survey->cpu.missed_ns && (survey->is_whole || !(runner.flags & TASK_IDLE)))
        runqueue_take_missed(rq, runner, survey->cpu.missed_ns);
    else if (survey->cpu.missed_ns)
        is_current = false;
    if (runner.group)
        presence_find(rq, runner);
    observe_queue(rq, survey);
    if (is_current) {
        bool has_moved = runner.group != rq->runner.group ||
                         (runner.flags ^ rq->runner.flags) & (TASK_IDLE | TASK_REALTIME);
        /* As at a switch, a run whose task changed sides unseen goes to where it ended. */
        if (has_moved) {
            offer_throttle_clock(rq, &survey->runner);
            runqueue_set_runner(rq, runner);
        }
        rq->runner.flags |= runner.flags & TASK_FORCED_IDLE;
        runqueue_split_run(rq, survey->runner.tgid);
    }
    for (size_t i = 0; i < survey->queued_count; i++)
        take_open_wait(rq, survey, &survey->queued[i]);
    close_interval(rq);
}
