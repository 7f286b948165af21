#include "offcpu/builder.h"

#include "base/memory.h"
#include "base/units.h"
#include "offcpu/durations.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_HOOK_FRAMES 4

static uint64_t hash_identity(uint64_t seed, const struct actor *actor)
{
    return hash_string(mix(mix(seed, actor->pid), actor->tid), actor->comm);
}

static uint64_t hash_actor(uint64_t seed, const struct actor *actor)
{
    return hash_bytes(hash_identity(seed, actor), actor->frames,
                      actor->depth * sizeof(*actor->frames));
}

static struct actor actor_at(const struct place *place)
{
    struct actor actor = {.pid = place->pid, .tid = place->tid};

    memcpy(actor.comm, place->comm, strnlen(place->comm, sizeof(place->comm)));
    return actor;
}

static const struct trace *user_trace(const struct builder *builder, const struct place *place)
{
    bool is_copied = builder->naming.profile->options.unwind == UNWIND_DWARF;

    return stacks_find(builder->naming.stacks, place->user_stack,
                       is_copied ? STACK_LABEL_NOT_COPIED : STACK_LABEL_RING_FULL);
}

/* A clock sample starts where it struck. A hook's walk must get past the tracer's own frames. */
static const struct trace *kernel_trace(const struct builder *builder, const struct place *place,
                                        bool is_of_hook)
{
    struct stacks *stacks = builder->naming.stacks;
    const struct trace *trace = stacks_find(stacks, place->kernel_stack, STACK_LABEL_RING_FULL);
    bool is_stuck = place->kernel_stack == STACK_EMPTY ||
                    (trace && trace->count && trace->count < LEAST_HOOK_FRAMES &&
                     trace->frames[0].module == IN_KERNEL);

    if (!is_of_hook || !is_stuck)
        return trace;
    builder->naming.profile->health.has_no_kernel_unwinder = true;
    return stacks_label(stacks, STACK_LABEL_NO_KERNEL_UNWINDER);
}

static void add_waker(struct builder *builder, const struct wait *wait, struct entry *entry)
{
    bool is_interrupt = wait->flags & WAIT_WOKEN_BY_INTERRUPT;

    if (entry->state > STATE_RUNQUEUE || (!is_interrupt && !wait->waker.comm[0]))
        return;
    entry->waker_kind = is_interrupt ? WAKER_INTERRUPT : WAKER_THREAD;
    entry->waker = actor_at(&wait->waker);
    name_frames(&builder->naming, user_trace(builder, &wait->waker),
                kernel_trace(builder, &wait->waker, true), is_interrupt, &entry->waker);
}

static struct entry *entry_for(struct builder *builder, const struct wait *wait,
                               const struct trace *user)
{
    struct profile *profile = builder->naming.profile;
    struct entry entry = {.state = wait->state, .thread = actor_at(&wait->place)};

    name_frames(&builder->naming, user,
                kernel_trace(builder, &wait->place, wait->state != STATE_ONCPU), false,
                &entry.thread);
    add_waker(builder, wait, &entry);
    entry.has_exited = index_find(&builder->naming.stacks->processes.exited, wait->place.pid);

    uint64_t key =
        hash_actor(hash_actor(entry.state << 8 | entry.waker_kind, &entry.thread), &entry.waker);
    struct index_cell *cell = index_put(&builder->entries, key);

    if (cell->number) {
        free(entry.thread.frames);
        free(entry.waker.frames);
    } else {
        *APPEND(profile->entries, profile->entry_count, builder->entry_room) = entry;
        cell->number = profile->entry_count;
    }
    return &profile->entries[cell->number - 1];
}

static double sample_factor(const struct builder *builder, const struct wait *wait)
{
    return wait->flags & WAIT_IS_CERTAIN ? 1 : 1 / builder->naming.profile->options.sample;
}

/* The row's time is exact. Its copies only say how to divide it. */
static void add_shares(struct builder *builder, const struct wait_row *row,
                       const struct share *shares)
{
    double factor = sample_factor(builder, &row->wait), weighed_ns = 0, weighed_waits = 0;

    for (const struct share *share = shares; share; share = share->next) {
        weighed_ns += (double)share->durations.total_ns;
        weighed_waits += (double)durations_waits(&share->durations);
    }
    for (const struct share *share = shares; share; share = share->next)
        durations_add(&entry_for(builder, &row->wait, share->trace)->durations, &share->durations,
                      factor * (double)row->durations.total_ns / weighed_ns,
                      factor * (double)durations_waits(&row->durations) / weighed_waits);
}

/* Returns the entry, if it went into one. `user` is NULL if the row's id is to tell. */
static struct entry *add_whole(struct builder *builder, const struct wait_row *row,
                               const struct trace *user)
{
    const struct wait *wait = &row->wait;
    double factor = sample_factor(builder, wait);

    if (wait->state == STATE_RUNNING) {
        *APPEND(builder->runs, builder->run_count, builder->run_room) = *row;
        return NULL;
    }
    if (wait->flags & WAIT_TOO_SHORT) {
        durations_add(&builder->naming.profile->left_out[wait->state], &row->durations, factor,
                      factor);
        return NULL;
    }

    struct entry *entry = entry_for(builder, wait, user ? user : user_trace(builder, &wait->place));

    durations_add(&entry->durations, &row->durations, factor, factor);
    return entry;
}

void builder_add_row(struct builder *builder, uint64_t id, const struct wait_row *row)
{
    const struct share *shares = stacks_shares(builder->naming.stacks, id);

    if (!row->durations.total_ns || row->wait.state > STATE_RUNNING)
        return;
    if (shares && shares->next && row->wait.state != STATE_RUNNING)
        add_shares(builder, row, shares);
    else
        add_whole(builder, row, shares ? shares->trace : NULL);
}

void builder_add_unfinished(struct builder *builder, uint64_t task, const struct thread *thread,
                            uint64_t ns)
{
    struct wait_row row = {.wait = thread->wait};

    if (row.wait.state > STATE_RUNNING)
        return;
    durations_count(&row.durations, ns, 1);
    if (ns < builder->naming.profile->options.least_ns)
        row.wait.flags |= WAIT_TOO_SHORT;

    struct entry *entry = add_whole(
        builder, &row, thread->copy_weight ? stacks_last_copy(builder->naming.stacks, task) : NULL);

    if (entry)
        entry->unfinished++;
}

/* The switches tell exactly how long each thread ran, and its samples where. */
static void fit_samples_to_runs(struct builder *builder)
{
    struct profile *profile = builder->naming.profile;
    struct index sampled_ns = {0}, run_ns = {0};
    size_t sampled_entries = profile->entry_count;

    for (size_t i = 0; i < sampled_entries; i++) {
        const struct entry *entry = &profile->entries[i];

        if (entry->state == STATE_ONCPU)
            index_put(&sampled_ns, hash_identity(0, &entry->thread))->number +=
                entry->durations.total_ns;
    }
    for (size_t i = 0; i < builder->run_count; i++) {
        const struct wait_row *run = &builder->runs[i];
        struct actor actor = actor_at(&run->wait.place);
        struct wait wait = {.place = run->wait.place, .state = STATE_ONCPU};
        uint64_t key = hash_identity(0, &actor);

        if (index_find(&sampled_ns, key))
            index_put(&run_ns, key)->number += run->durations.total_ns;
        else
            entry_for(builder, &wait,
                      stacks_label(builder->naming.stacks, STACK_LABEL_BETWEEN_SAMPLES))
                ->durations.total_ns += run->durations.total_ns;
    }
    for (size_t i = 0; i < sampled_entries; i++) {
        struct entry *entry = &profile->entries[i];
        uint64_t key = hash_identity(0, &entry->thread);
        const struct index_cell *run = index_find(&run_ns, key);

        if (entry->state == STATE_ONCPU && run)
            entry->durations.total_ns = scale_u64(entry->durations.total_ns, run->number,
                                                  index_find(&sampled_ns, key)->number);
    }
    index_free(&sampled_ns);
    index_free(&run_ns);
}

void builder_finish(struct builder *builder)
{
    fit_samples_to_runs(builder);
    profile_conclude(builder->naming.profile);
    naming_free(&builder->naming);
    index_free(&builder->entries);
    free(builder->runs);
}
