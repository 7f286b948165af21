#include "why/episode.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

struct exec_context exec_of_task(const struct why_task *task)
{
    if (!task->host_tid)
        return (struct exec_context){.kind = EXEC_IDLE};
    return (struct exec_context){.kind = EXEC_TASK, .task = *task};
}

uint64_t exec_key(const struct exec_context *exec)
{
    if (exec->kind == EXEC_TASK)
        return hash_bytes(EXEC_TASK, &exec->task, sizeof(exec->task));
    if (exec->kind == EXEC_INTERRUPT)
        return hash_bytes(EXEC_INTERRUPT, &exec->interrupt, sizeof(exec->interrupt));
    return exec->kind + 1;
}

static void forget_explanation(struct episode *episode)
{
    memset(episode->causes_ns, 0, sizeof(episode->causes_ns));
    memset(episode->proofs, 0, sizeof(episode->proofs));
    memset(episode->levels, 0, sizeof(episode->levels));
    episode->phase_count = episode->joined_count = episode->runners.count = 0;
}

void episode_reset(struct episode *episode)
{
    index_clear(&episode->runners.positions);
    episode->runners.count = 0;
    *episode = (struct episode){
        .timeline = episode->timeline,
        .phase_capacity = episode->phase_capacity,
        .runners = episode->runners,
    };
}

static uint64_t phase_ns(const struct phase *phase)
{
    return phase->end_ns - phase->start_ns;
}

/* Frees at least half of the timeline. Each joined phase is called after its longest part. */
static void join_short_phases(struct episode *episode)
{
    struct phase *end = episode->timeline + episode->phase_count;
    uint64_t most_ns = (end[-1].end_ns - episode->timeline->start_ns) / (TIMELINE_MAX / 4) + 1;

    episode->phase_count = 0;
    for (struct phase *first = episode->timeline, *next; first < end; first = next) {
        struct phase joined = *first;

        for (next = first + 1; next < end && next->end_ns - first->start_ns <= most_ns; next++)
            joined = phase_ns(next) > phase_ns(&joined) ? *next : joined;
        joined.start_ns = first->start_ns;
        joined.end_ns = next[-1].end_ns;
        episode->timeline[episode->phase_count++] = joined;
    }
    episode->joined_count = episode->phase_count;
}

/* A phase that only continues the one before becomes part of it. Returns the last phase. */
static const struct phase *extend_timeline(struct episode *episode, const struct phase *phase,
                                           uint64_t key)
{
    struct phase *last = episode->phase_count ? &episode->timeline[episode->phase_count - 1] : NULL;

    if (last && last->rule == phase->rule && last->cpu == phase->cpu &&
        exec_key(&last->ran) == key) {
        last->end_ns = phase->end_ns;
        return last;
    }
    if (last && episode->phase_count == TIMELINE_MAX)
        join_short_phases(episode);
    last = APPEND(episode->timeline, episode->phase_count, episode->phase_capacity);
    *last = *phase;
    return last;
}

void runners_add(struct runners *runners, uint64_t key, const struct runner *more)
{
    struct index_cell *position = index_put(&runners->positions, key);

    if (!position->number) {
        *APPEND(runners->items, runners->count, runners->capacity) =
            (struct runner){.who = more->who};
        position->number = runners->count;
    }
    struct runner *runner = &runners->items[position->number - 1];
    runner->ns += more->ns;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        runner->causes_ns[cause] += more->causes_ns[cause];
}

const struct exec_context *runners_behind(const struct runners *runners, enum cause cause)
{
    const struct runner *longest = NULL;

    for (size_t i = 0; i < runners->count; i++)
        if (runners->items[i].causes_ns[cause] > (longest ? longest->causes_ns[cause] : 0))
            longest = &runners->items[i];
    return longest ? &longest->who : NULL;
}

static bool has_level(const struct why_snapshot *snap)
{
    return snap && has_pick_state(snap) && snap->level < WHY_LEVELS;
}

/* The level that cost most comes first, then direct evidence, and then the longer phase. */
static bool is_better_proof(const struct proof *best, const struct phase *phase,
                            const struct why_snapshot *snap, const uint64_t *levels_ns)
{
    uint64_t best_ns = phase_ns(&best->phase);
    bool is_direct = snap && rule_evidence(phase->rule, snap) == EVIDENCE_DIRECT;

    if (has_level(snap) && has_level(&best->snap) && snap->level != best->snap.level)
        return levels_ns[snap->level] > levels_ns[best->snap.level];
    if (best_ns && is_direct != (rule_evidence(best->phase.rule, &best->snap) == EVIDENCE_DIRECT))
        return is_direct;
    return phase_ns(phase) > best_ns;
}

void episode_add(struct episode *episode, const struct phase *phase,
                 const struct why_snapshot *snap, uint32_t from_cpu)
{
    enum cause cause = rule_cause(phase->rule);
    uint64_t ns = phase->end_ns - phase->start_ns, key = exec_key(&phase->ran);
    const struct phase *whole = extend_timeline(episode, phase, key);

    episode->causes_ns[cause] += ns;
    if (cause != CAUSE_THROTTLED && cause != CAUSE_IDLE_WAKE && phase->ran.kind != EXEC_IDLE) {
        struct runner runner = {phase->ran, .ns = ns};

        runner.causes_ns[cause] = ns;
        runners_add(&episode->runners, key, &runner);
    }
    if (has_level(snap)) {
        episode->levels[snap->level].lost_ns += ns;
        episode->cause_levels_ns[cause][snap->level] += ns;
    }
    if (is_better_proof(&episode->proofs[cause], whole, snap, episode->cause_levels_ns[cause]))
        episode->proofs[cause] = (struct proof){
            .phase = *whole, .snap = snap ? *snap : (struct why_snapshot){0}, .from_cpu = from_cpu};
}

/* Ties are broken, so that the order does not depend on the C library. */
static int by_time(const void *a, const void *b)
{
    const struct runner *first = a, *second = b;

    if (first->ns != second->ns)
        return first->ns < second->ns ? 1 : -1;
    return exec_key(&first->who) < exec_key(&second->who) ? 1 : -1;
}

void runners_rank(struct runners *runners)
{
    if (runners->count > 1)
        qsort(runners->items, runners->count, sizeof(struct runner), by_time);
}

void runners_free(struct runners *runners)
{
    free(runners->items);
    index_free(&runners->positions);
}

/* An interrupt storm is many short phases, so the longest single one may be another handler's. */
static void prove_by_main_runner(struct episode *episode, enum cause cause)
{
    const struct exec_context *runner = runners_behind(&episode->runners, cause);
    struct phase *proof = &episode->proofs[cause].phase;
    uint64_t longest_ns = 0;

    if (!runner || exec_key(runner) == exec_key(&proof->ran))
        return;
    for (size_t i = episode->joined_count; i < episode->phase_count; i++) {
        const struct phase *phase = &episode->timeline[i];

        if (rule_cause(phase->rule) == cause && phase->end_ns - phase->start_ns > longest_ns &&
            exec_key(&phase->ran) == exec_key(runner)) {
            longest_ns = phase->end_ns - phase->start_ns;
            *proof = *phase;
        }
    }
}

bool episode_close(struct episode *episode, uint64_t run_ns)
{
    uint64_t sum_ns = 0;

    episode->run_ns = run_ns;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        sum_ns += episode->causes_ns[cause];

    bool adds_up = episode->tainted || sum_ns == episode_total_ns(episode);
    if (episode->tainted || !adds_up) {
        forget_explanation(episode);
        episode->tainted = true;
        episode->causes_ns[CAUSE_FAIR] = episode_total_ns(episode);
    }
    runners_rank(&episode->runners);
    prove_by_main_runner(episode, CAUSE_IRQ);
    prove_by_main_runner(episode, CAUSE_REALTIME);
    return adds_up;
}

static void *duplicate(const void *items, size_t count, size_t size)
{
    return count ? memcpy(allocate(count, size), items, count * size) : NULL;
}

void episode_copy(struct episode *copy, const struct episode *episode)
{
    episode_free(copy);
    *copy = *episode;
    copy->timeline = duplicate(episode->timeline, episode->phase_count, sizeof(struct phase));
    copy->phase_capacity = copy->phase_count;
    copy->runners = (struct runners){
        .items = duplicate(episode->runners.items, episode->runners.count, sizeof(struct runner)),
        .count = episode->runners.count,
        .capacity = episode->runners.count,
    };
}

void episode_free(struct episode *episode)
{
    free(episode->timeline);
    runners_free(&episode->runners);
    *episode = (struct episode){0};
}

size_t rank_causes(const uint64_t causes_ns[CAUSE_COUNT], enum cause ranked[CAUSE_COUNT])
{
    size_t count = 0;

    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        if (!causes_ns[cause])
            continue;
        size_t at = count++;
        for (; at && causes_ns[ranked[at - 1]] < causes_ns[cause]; at--)
            ranked[at] = ranked[at - 1];
        ranked[at] = cause;
    }
    return count;
}

enum cause main_cause(const uint64_t causes_ns[CAUSE_COUNT])
{
    enum cause ranked[CAUSE_COUNT];

    return rank_causes(causes_ns, ranked) ? ranked[0] : CAUSE_FAIR;
}

int episode_lost_level(const struct episode *episode)
{
    int worst = 0;

    for (int level = 1; level < WHY_LEVELS; level++)
        if (episode->levels[level].lost_ns > episode->levels[worst].lost_ns)
            worst = level;
    return episode->levels[worst].lost_ns ? worst : -1;
}
