#include "offcpu/ranking.h"

#include "base/memory.h"
#include "base/sort.h"
#include "base/units.h"
#include "offcpu/durations.h"

#include <stdlib.h>
#include <string.h>

/* Processes of one workload share a stack, and so do a pool's threads, whose names differ. */
static uint64_t owner_key(const struct profile_thread *thread)
{
    uint64_t key = mix(0, thread->tid);

    for (const char *at = thread->comm; *at; at++)
        key = *at >= '0' && *at <= '9' ? key : mix(key, (uint8_t)*at);
    return thread->workload ? hash_string(key, thread->workload->labels[LABEL_CGROUP]) : key;
}

static uint64_t place_key(const struct ranked_stack *stack)
{
    uint64_t key = mix(owner_key(&stack->entries[0]->thread), stack->idleness);

    return hash_string(hash_string(key, stack->verb), stack->place);
}

/* The application's innermost named function; or else the call that waits, or an innermost name. */
static void find_place(const struct profile *profile, struct ranked_stack *stack,
                       const struct profile_function *own)
{
    const struct profile_thread *thread = &stack->entries[0]->thread;
    const char *innermost[FUNCTION_LABEL] = {[FUNCTION_KERNEL] = "code without names"};
    const char *wait = NULL;

    for (size_t i = 0; i < thread->depth; i++) {
        const struct profile_function *function = &profile->functions[thread->frames[i]];

        stack->is_stopped |= function->role == ROLE_STOPS;
        if (function->is_unnamed || function->name[0] == '[' || function->is_scheduler)
            continue;
        innermost[function->kind] = function->name;
        if (!wait && (function->role >= ROLE_WAITS_FOR_EVENT || function->role == ROLE_WORKS) &&
            (function->kind != FUNCTION_KERNEL || !innermost[FUNCTION_RUNTIME]))
            wait = function->name;
    }

    const char *outside = innermost[FUNCTION_RUNTIME] ?: innermost[FUNCTION_KERNEL];

    stack->place = innermost[FUNCTION_APPLICATION] ?: wait ?: outside;
    stack->is_below = own && own->is_unnamed && innermost[FUNCTION_APPLICATION];
}

void ranked_stack_add_to(struct thread_time *time, const struct ranked_stack *stack)
{
    for (size_t i = 0; i < stack->entry_count; i++)
        thread_time_add(time, stack->entries[i]);
}

static void add_to_stack(struct stack_ranking *ranking, struct index *positions,
                         const struct profile_entry *entry)
{
    struct index_cell *cell = index_put(
        positions, hash_frames(mix(owner_key(&entry->thread), entry->state), &entry->thread));

    if (!cell->number) {
        ranking->stacks[ranking->stack_count++].idleness = entry->idleness;
        cell->number = ranking->stack_count;
    }

    struct ranked_stack *stack = &ranking->stacks[cell->number - 1];

    *APPEND(stack->entries, stack->entry_count, stack->entry_room) = entry;
    thread_time_add(&stack->time, entry);
    durations_add(&stack->durations, &entry->durations, 1, 1);
    stack->idleness = entry->idleness < stack->idleness ? entry->idleness : stack->idleness;
    stack->unfinished += entry->unfinished;
}

static void weigh(struct stack_ranking *ranking, const struct profile *profile,
                  struct ranked_stack *stack)
{
    const struct profile_entry *first = stack->entries[0];
    const struct profile_function *own = own_function(profile, &first->thread);

    find_place(profile, stack, own);
    stack->verb = first->state == STATE_ONCPU      ? "runs"
                  : first->state >= STATE_RUNQUEUE ? "waits for a CPU"
                                                   : "waits";
    stack->weight_ns = ranking->has_idle_stacks
                           ? stack->time.ns
                           : weight_ns(profile, stack->idleness, &stack->durations);
    if (stack->idleness == WAITS_DURING_WORK)
        ranked_stack_add_to(&ranking->states[first->state], stack);
    if (stack->idleness == WAITS_LIKELY_IDLE)
        ranked_stack_add_to(&ranking->likely_idle, stack);
    if (stack->idleness != WAITS_DURING_WORK && !ranking->has_idle_stacks)
        return;
    ranking->whole_ns += stack->time.ns;
    if (!own)
        return;

    struct ranked_function *function = &ranking->functions[own - profile->functions];

    function->function = own;
    function->state_ns[first->state] += stack->time.ns;
    ranked_stack_add_to(&function->time, stack);
}

static int heaviest_stack_first(const void *left, const void *right)
{
    const struct ranked_stack *a = left, *b = right;

    return (a->weight_ns < b->weight_ns) - (a->weight_ns > b->weight_ns);
}

static int heaviest_function_first(const void *left, const void *right)
{
    const struct ranked_function *a = left, *b = right;

    return (a->time.ns < b->time.ns) - (a->time.ns > b->time.ns);
}

/* One call may wait in several ways, as a sync does, each of them lighter than some other stack. */
static void lead_with_worst_place(struct stack_ranking *ranking)
{
    struct ranked_stack *stacks = ranking->stacks;
    struct index weights = {0};
    size_t first = 0;

    for (size_t i = 0; i < ranking->stack_count; i++)
        index_put(&weights, place_key(&stacks[i]))->number += stacks[i].weight_ns + 1;

    uint64_t worst = index_largest(&weights);

    index_free(&weights);
    for (size_t i = ranking->stack_count; i--;) {
        if (place_key(&stacks[i]) == worst) {
            ranked_stack_add_to(&ranking->worst_place, &stacks[i]);
            first = i;
        }
    }
    if (first) {
        struct ranked_stack leader = stacks[first];

        memmove(stacks + 1, stacks, first * sizeof(*stacks));
        stacks[0] = leader;
    }
}

struct stack_ranking rank_stacks(const struct profile *profile, bool with_idle)
{
    struct stack_ranking ranking = {
        .stacks = allocate(profile->entry_count + 1, sizeof(*ranking.stacks)),
        .functions = allocate(profile->function_count + 1, sizeof(*ranking.functions)),
        .has_idle_stacks = with_idle};
    struct index positions = {0};

    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct profile_entry *entry = &profile->entries[i];

        if (entry->idleness == WAITS_FOR_WORK)
            thread_time_add(&ranking.idle, entry);
        if (entry->idleness != WAITS_FOR_WORK || with_idle)
            add_to_stack(&ranking, &positions, entry);
    }
    index_free(&positions);
    for (size_t i = 0; i < ranking.stack_count; i++)
        weigh(&ranking, profile, &ranking.stacks[i]);
    for (size_t i = 0; i < profile->function_count; i++) {
        if (ranking.functions[i].function)
            ranking.functions[ranking.function_count++] = ranking.functions[i];
    }
    sort_runs(ranking.stacks, ranking.stack_count, sizeof(*ranking.stacks), heaviest_stack_first);
    sort_runs(ranking.functions, ranking.function_count, sizeof(*ranking.functions),
              heaviest_function_first);
    lead_with_worst_place(&ranking);
    return ranking;
}

void stack_ranking_free(struct stack_ranking *ranking)
{
    for (size_t i = 0; i < ranking->stack_count; i++) {
        free(ranking->stacks[i].entries);
        index_free(&ranking->stacks[i].time.threads);
    }
    for (size_t i = 0; i < ranking->function_count; i++)
        index_free(&ranking->functions[i].time.threads);
    for (unsigned state = 0; state < STATES; state++)
        index_free(&ranking->states[state].threads);
    index_free(&ranking->likely_idle.threads);
    index_free(&ranking->idle.threads);
    index_free(&ranking->worst_place.threads);
    free(ranking->stacks);
    free(ranking->functions);
}
