/*
 * With the live run's interval, answers end where that run printed them. With another, each is due
 * one interval after the last, on the runqueues' clock. It ends at a cut that is near enough, and
 * otherwise takes a slice of the cut that it is due in.
 */
#include "watch/replay.h"

#include "model/chain.h"
#include "model/slice.h"
#include "watch/replay_scope.h"

#include <stdlib.h>

/* Live cuts come a little early or late. */
#define NEAR_DIVISOR 20
/* The live run was stopped. It gave one answer for that time, not a flood, and so does a replay. */
#define LONGEST_DIVIDED_NS (10 * NS_PER_S)

struct replay {
    struct replay_request request;
    struct replay_scope scope;
    struct replayer replayer;
    struct rollup *sum;
    struct chains *chains;
    struct error damage;
    bool follows_live, is_over;
    /* From the start of the capture: how far answers have come, and the cut in hand. */
    uint64_t now_ns, cut_began_ns, cut_ended_ns;
};

static int check_options(const struct trace_options *options, const struct blame_arguments *live,
                         struct error *error)
{
    if (options->sample && options->sample != live->sample)
        return fail(error, ERROR_USAGE, "it was captured with another --sample; leave that out");
    if (options->max_groups && options->max_groups != live->max_groups)
        return fail(error, ERROR_USAGE,
                    "it was captured with another --max-groups; leave that out");
    return 0;
}

static int start_replayer(struct replay *replay, bool keeps_timeline, struct error *error)
{
    replayer_close(&replay->replayer);
    replay->replayer = (struct replayer){{replay_scope_on_event, &replay->scope},
                                         .keeps_timeline = keeps_timeline};
    return replayer_open(&replay->replayer, replay->request.bytes, replay->request.size, error);
}

/* Returns whether an answer may end inside a cut. */
static bool start_timer(struct replay *replay)
{
    struct interval_timer *timer = &replay->request.timer;
    const struct blame_arguments *live = &replay->scope.live;

    if (!timer->interval_ns)
        *timer = (struct interval_timer){timer->duration_ns, .count = 1};
    if (timer->duration_ns == live->duration_ns)
        timer->duration_ns = 0;
    replay->follows_live = timer->interval_ns && timer->interval_ns == live->interval_ns;
    if (replay->follows_live || !timer->interval_ns)
        timer->interval_ns = INT64_MAX;
    interval_timer_start(timer, 0);
    return timer->deadline_ns < INT64_MAX;
}

struct replay *replay_open(const struct replay_request *request, struct error *error)
{
    struct replay *replay = allocate(1, sizeof(*replay));
    const struct selector *selector = &request->query->selector;

    replay->request = *request;
    replay->scope.host.query = request->query;
    replay->sum = rollup_new(0);
    if (start_replayer(replay, selector->names.count, error) == 0 &&
        replay_scope_search(&replay->scope, &replay->replayer, error) == 0 &&
        check_options(request->options, &replay->scope.live, error) == 0 &&
        start_replayer(replay,
                       start_timer(replay) || request->on_cut || !selector_is_empty(selector),
                       error) == 0)
        return replay;
    replay_close(replay);
    return NULL;
}

void replay_close(struct replay *replay)
{
    if (!replay)
        return;
    replayer_close(&replay->replayer);
    replay_scope_free(&replay->scope);
    rollup_free(replay->sum);
    chains_free(replay->chains);
    free(replay);
}

static bool next_cut(struct replay *replay)
{
    struct replayer *replayer = &replay->replayer;

    if (replayer_next(replayer, &replay->damage) <= 0)
        return false;
    if (replayer->cut->duration_ns >= INT64_MAX - replay->now_ns) {
        event_reader_fail(&replayer->reader, &replay->damage);
        return false;
    }
    replay->cut_began_ns = replay->now_ns;
    replay->cut_ended_ns = replay->now_ns + replayer->cut->duration_ns;
    replay_scope_update(&replay->scope, replayer);
    if (replay->request.on_cut)
        replay->request.on_cut(replay->request.context, replayer->cut);
    return true;
}

static void add_until(struct replay *replay, uint64_t until_ns)
{
    const struct interval *cut = replay->replayer.cut;
    const struct query *query = replay->request.query;
    uint64_t from_ns = replay->now_ns - replay->cut_began_ns;
    uint64_t to_ns = until_ns - replay->cut_began_ns;
    struct interval *slice =
        to_ns - from_ns < cut->duration_ns ? interval_slice(cut, from_ns, to_ns) : NULL;

    rollup_add(replay->sum, slice ? slice : cut);
    interval_free(slice);
    if (!selector_is_empty(&query->selector))
        chains_add(&replay->chains, cut, from_ns, to_ns, &query->selector, query->by);
    replay->now_ns = until_ns;
}

/* Adds the rest of the cut in hand, or as much as is due. Returns whether an answer ends there. */
static bool add_to_answer(struct replay *replay)
{
    struct interval_timer *timer = &replay->request.timer;
    uint64_t cut_ns = replay->replayer.cut->duration_ns, ended_ns = replay->cut_ended_ns;
    uint64_t late_ns = min_u64(timer->interval_ns, NS_PER_S) / NEAR_DIVISOR;
    uint64_t early_ns = min_u64(late_ns, cut_ns / NEAR_DIVISOR);

    if (ended_ns > timer->deadline_ns + late_ns && cut_ns <= LONGEST_DIVIDED_NS)
        add_until(replay, timer->deadline_ns);
    else
        add_until(replay, ended_ns);
    if (replay->now_ns + early_ns < timer->deadline_ns &&
        !(replay->follows_live && replay->replayer.ends_answer))
        return false;
    timer->deadline_ns = replay->now_ns;
    replay->is_over = replay->now_ns + early_ns >= timer->end_ns ||
                      !interval_timer_advance(timer, replay->now_ns);
    /* With no deadline, none must come of adding one up. */
    timer->deadline_ns = min_u64(timer->deadline_ns, INT64_MAX);
    return true;
}

struct interval *replay_take(struct replay *replay)
{
    uint64_t began_ns = replay->now_ns;

    while (!replay->is_over) {
        if (replay->now_ns == replay->cut_ended_ns && !next_cut(replay))
            replay->is_over = true;
        else if (add_to_answer(replay))
            break;
    }
    if (replay->now_ns == began_ns)
        return NULL;
    struct interval *answer = rollup_take(replay->sum);

    answer->chains = replay->chains;
    replay->chains = NULL;
    return answer;
}

const struct error *replay_damage(const struct replay *replay)
{
    return replay->damage.kind ? &replay->damage : NULL;
}

bool replay_was_cut_short(const struct replay *replay)
{
    return replay->replayer.reader.is_cut_short;
}
