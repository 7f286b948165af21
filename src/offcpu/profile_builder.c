#include "offcpu/profile_builder.h"

#include "base/memory.h"
#include "base/units.h"
#include "offcpu/durations.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_HOOK_FRAMES 4

static uint64_t hash_ids(uint64_t seed, const struct profile_thread *thread)
{
    return hash_string(mix(mix(seed, thread->pid), thread->tid), thread->comm);
}

static uint64_t hash_thread(uint64_t seed, const struct profile_thread *thread)
{
    return hash_frames(hash_ids(seed, thread), thread);
}

static uint64_t hash_entry(const struct profile_entry *entry)
{
    return hash_thread(hash_thread(entry->state << 8 | entry->waker_kind, &entry->thread),
                       &entry->waker);
}

static struct profile_thread thread_of(const struct profile_builder *builder,
                                       const struct thread_snapshot *snapshot)
{
    struct profile_thread thread = {
        .pid = snapshot->pid,
        .tid = snapshot->tid,
        .has_exited = index_find(&builder->symbolizer.stacks->processes.exited, snapshot->pid)};

    memcpy(thread.comm, snapshot->comm, strnlen(snapshot->comm, sizeof(snapshot->comm)));
    return thread;
}

static const struct stack_trace *user_trace(const struct profile_builder *builder,
                                            const struct thread_snapshot *snapshot)
{
    bool is_copied = builder->symbolizer.profile->options.unwind == UNWIND_DWARF;

    return stacks_find(builder->symbolizer.stacks, snapshot->user_stack,
                       is_copied ? STACK_LABEL_NOT_COPIED : STACK_LABEL_RING_FULL);
}

/* Some kernels cannot unwind past a tracepoint's BPF frame. Clock samples start outside it. */
static const struct stack_trace *kernel_trace(const struct profile_builder *builder,
                                              const struct thread_snapshot *snapshot,
                                              bool is_of_hook)
{
    struct stacks *stacks = builder->symbolizer.stacks;
    const struct stack_trace *trace =
        stacks_find(stacks, snapshot->kernel_stack, STACK_LABEL_RING_FULL);
    bool is_stuck = snapshot->kernel_stack == STACK_EMPTY ||
                    (trace && trace->count && trace->count < LEAST_HOOK_FRAMES &&
                     trace->frames[0].module == IN_KERNEL);

    if (!is_of_hook || !is_stuck)
        return trace;
    builder->symbolizer.profile->health.has_no_kernel_unwinder = true;
    return stacks_label(stacks, STACK_LABEL_NO_KERNEL_UNWINDER);
}

static void add_waker(struct profile_builder *builder, const struct offcpu_wait *wait,
                      struct profile_entry *entry)
{
    bool is_interrupt = wait->flags & WAIT_WOKEN_BY_INTERRUPT;

    if (entry->state > STATE_RUNQUEUE || (!is_interrupt && !wait->waker.comm[0]))
        return;

    const struct stack_trace *kernel = kernel_trace(builder, &wait->waker, true);

    if (wait->flags & WAIT_WOKEN_BY_PACKET)
        is_interrupt = !is_own_softirq(&builder->symbolizer, kernel);
    entry->waker_kind = is_interrupt ? WAKER_INTERRUPT : WAKER_THREAD;
    if (!is_interrupt)
        entry->waker = thread_of(builder, &wait->waker);
    symbolize(&builder->symbolizer, is_interrupt ? NULL : user_trace(builder, &wait->waker), kernel,
              is_interrupt, &entry->waker);
}

/* Takes over the entry, and returns the one that now holds its figures. */
static struct profile_entry *add_entry(struct profile_builder *builder, struct profile_entry entry)
{
    struct profile *profile = builder->symbolizer.profile;
    struct index_cell *cell = index_put(&builder->entries, hash_entry(&entry));

    if (!cell->number) {
        *APPEND(profile->entries, profile->entry_count, builder->entry_room) = entry;
        cell->number = profile->entry_count;
        return &profile->entries[cell->number - 1];
    }

    struct profile_entry *equal = &profile->entries[cell->number - 1];

    durations_add(&equal->durations, &entry.durations, 1, 1);
    equal->unfinished += entry.unfinished;
    index_put_keys(&equal->threads, &entry.threads);
    index_free(&entry.threads);
    free(entry.thread.frames);
    free(entry.waker.frames);
    return equal;
}

static struct profile_entry *entry_for(struct profile_builder *builder, uint64_t row,
                                       const struct offcpu_wait *wait,
                                       const struct stack_trace *user)
{
    const struct stack_trace *kernel =
        kernel_trace(builder, &wait->waiter, wait->state != STATE_ONCPU);
    const struct index *threads = index_pointer(&builder->threads_by_row, row);
    struct profile_entry entry = {.state = wait->state,
                                  .thread = thread_of(builder, &wait->waiter),
                                  .lacks_scheduler_frames =
                                      kernel && kernel->count &&
                                      kernel->frames[0].module == IN_KERNEL_NAMED};

    symbolize(&builder->symbolizer, user, kernel, false, &entry.thread);
    add_waker(builder, wait, &entry);
    if (threads)
        index_put_keys(&entry.threads, threads);
    return add_entry(builder, entry);
}

void profile_builder_add_thread(struct profile_builder *builder, struct row_thread pair)
{
    if (pair.row && pair.thread)
        index_put(index_put_zeroed(&builder->threads_by_row, pair.row, sizeof(struct index)),
                  pair.thread);
}

static double sample_factor(const struct profile_builder *builder, const struct offcpu_wait *wait)
{
    return wait->flags & WAIT_IS_CERTAIN ? 1 : 1 / builder->symbolizer.profile->options.sample;
}

/* The row's total is exact. The stack copies only decide how it is divided among stacks. */
static void add_shares(struct profile_builder *builder, uint64_t id, const struct wait_row *row,
                       const struct stack_share *shares)
{
    double factor = sample_factor(builder, &row->wait), weighed_ns = 0, weighed_waits = 0;

    for (const struct stack_share *share = shares; share; share = share->next) {
        weighed_ns += (double)share->durations.total_ns;
        weighed_waits += (double)durations_waits(&share->durations);
    }
    for (const struct stack_share *share = shares; share; share = share->next)
        durations_add(&entry_for(builder, id, &row->wait, share->trace)->durations,
                      &share->durations, factor * (double)row->durations.total_ns / weighed_ns,
                      factor * (double)durations_waits(&row->durations) / weighed_waits);
}

/* Returns the entry that took the row, if any. If `user` is NULL, the row's stack id is used. */
static struct profile_entry *add_whole(struct profile_builder *builder, uint64_t id,
                                       const struct wait_row *row, const struct stack_trace *user)
{
    const struct offcpu_wait *wait = &row->wait;
    double factor = sample_factor(builder, wait);

    if (wait->state == STATE_RUNNING) {
        *APPEND(builder->runs, builder->run_count, builder->run_room) = *row;
        return NULL;
    }
    if (wait->flags & WAIT_TOO_SHORT) {
        durations_add(&builder->symbolizer.profile->left_out[wait->state], &row->durations, factor,
                      factor);
        return NULL;
    }

    struct profile_entry *entry =
        entry_for(builder, id, wait, user ? user : user_trace(builder, &wait->waiter));

    durations_add(&entry->durations, &row->durations, factor, factor);
    return entry;
}

void profile_builder_add_row(struct profile_builder *builder, uint64_t id,
                             const struct wait_row *row)
{
    const struct stack_share *shares = stacks_shares(builder->symbolizer.stacks, id);

    if (!row->durations.total_ns || row->wait.state > STATE_RUNNING)
        return;
    if (shares && shares->next && row->wait.state != STATE_RUNNING)
        add_shares(builder, id, row, shares);
    else
        add_whole(builder, id, row, shares ? shares->trace : NULL);
}

void profile_builder_add_unfinished(struct profile_builder *builder, uint64_t task,
                                    const struct offcpu_thread *thread, uint64_t ns)
{
    struct wait_row row = {.wait = thread->wait};

    if (row.wait.state > STATE_RUNNING)
        return;
    durations_count(&row.durations, ns, 1);
    if (ns < builder->symbolizer.profile->options.least_ns)
        row.wait.flags |= WAIT_TOO_SHORT;

    struct profile_entry *entry =
        add_whole(builder, 0, &row,
                  thread->copy_weight ? stacks_last_copy(builder->symbolizer.stacks, task) : NULL);

    if (entry)
        entry->unfinished++;
    if (entry && thread->id)
        index_put(&entry->threads, thread->id);
}

/* sched_switch gives each thread's exact run time. Scales its clock samples to add up to that. */
static void fit_samples_to_runs(struct profile_builder *builder)
{
    struct profile *profile = builder->symbolizer.profile;
    struct index sampled_ns = {0}, run_ns = {0};
    size_t sampled_entries = profile->entry_count;

    for (size_t i = 0; i < sampled_entries; i++) {
        const struct profile_entry *entry = &profile->entries[i];

        if (entry->state == STATE_ONCPU)
            index_put(&sampled_ns, hash_ids(0, &entry->thread))->number +=
                entry->durations.total_ns;
    }
    for (size_t i = 0; i < builder->run_count; i++) {
        const struct wait_row *run = &builder->runs[i];
        struct profile_thread thread = thread_of(builder, &run->wait.waiter);
        struct offcpu_wait wait = {.waiter = run->wait.waiter, .state = STATE_ONCPU};
        uint64_t key = hash_ids(0, &thread);

        if (index_find(&sampled_ns, key))
            index_put(&run_ns, key)->number += run->durations.total_ns;
        else
            entry_for(builder, 0, &wait,
                      stacks_label(builder->symbolizer.stacks, STACK_LABEL_BETWEEN_SAMPLES))
                ->durations.total_ns += run->durations.total_ns;
    }
    for (size_t i = 0; i < sampled_entries; i++) {
        struct profile_entry *entry = &profile->entries[i];
        uint64_t key = hash_ids(0, &entry->thread);
        const struct index_cell *run = index_find(&run_ns, key);

        if (entry->state == STATE_ONCPU && run)
            entry->durations.total_ns = scale_u64(entry->durations.total_ns, run->number,
                                                  index_find(&sampled_ns, key)->number);
    }
    index_free(&sampled_ns);
    index_free(&run_ns);
}

static uint64_t hash_without_scheduler(const struct profile *profile,
                                       const struct profile_thread *thread)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < thread->depth; i++) {
        if (!profile->functions[thread->frames[i]].is_scheduler)
            hash = mix(hash, thread->frames[i] + UINT64_C(1));
    }
    return hash | 1;
}

/* A wait that was open at the start takes the whole stack of later ones, if only one fits. */
static void complete_first_waits(struct profile_builder *builder)
{
    struct profile *profile = builder->symbolizer.profile;
    size_t count = profile->entry_count;
    struct index whole = {0}, ambiguous = {0};

    for (size_t i = 0; i < count; i++) {
        struct profile_thread *thread = &profile->entries[i].thread;
        uint64_t key = hash_without_scheduler(profile, thread);
        const struct profile_thread *known = index_pointer(&whole, key);

        if (profile->entries[i].lacks_scheduler_frames ||
            profile->entries[i].state > STATE_RUNQUEUE)
            continue;
        if (known && hash_frames(0, known) != hash_frames(0, thread))
            index_put(&ambiguous, key);
        index_put(&whole, key)->pointer = thread;
    }
    for (size_t i = 0; i < count; i++) {
        struct profile_thread *thread = &profile->entries[i].thread;
        uint64_t key = hash_without_scheduler(profile, thread);
        const struct profile_thread *known = index_pointer(&whole, key);

        if (!profile->entries[i].lacks_scheduler_frames || !known || index_find(&ambiguous, key))
            continue;
        thread->depth = known->depth;
        thread->frames = reallocate(thread->frames, known->depth + 1, sizeof(*thread->frames));
        memcpy(thread->frames, known->frames, known->depth * sizeof(*thread->frames));
    }
    index_free(&whole);
    index_free(&ambiguous);
    index_clear(&builder->entries);
    profile->entry_count = 0;
    for (size_t i = 0; i < count; i++)
        add_entry(builder, profile->entries[i]);
}

void profile_builder_finish(struct profile_builder *builder)
{
    struct profile *profile = builder->symbolizer.profile;

    fit_samples_to_runs(builder);
    complete_first_waits(builder);
    profile->health.hung_reads = builder->symbolizer.stacks->processes.modules.calls.given_up;
    profile_conclude(profile);
    symbolizer_free(&builder->symbolizer);
    INDEX_FOR_EACH (cell, &builder->threads_by_row)
        index_free(cell->pointer);
    index_free_all(&builder->threads_by_row);
    index_free(&builder->entries);
    free(builder->runs);
}
