#include "offcpu/profile.h"

#include "base/memory.h"
#include "base/units.h"
#include "offcpu/durations.h"
#include "offcpu/hints.h"
#include "offcpu/idleness.h"
#include "output/format.h"

#include <stdlib.h>
#include <string.h>

#define LIKELY_IDLE_PART 20

static void free_thread(struct profile_thread *thread)
{
    free(thread->frames);
    if (thread->workload)
        identity_release(thread->workload);
}

void profile_free(struct profile *profile)
{
    for (size_t i = 0; i < profile->entry_count; i++) {
        free_thread(&profile->entries[i].thread);
        free_thread(&profile->entries[i].waker);
        index_free(&profile->entries[i].threads);
    }
    for (size_t i = 0; i < profile->function_count; i++) {
        free(profile->functions[i].name);
        free(profile->functions[i].module);
    }
    for (size_t i = 0; i < profile->note_count; i++)
        free(profile->notes[i]);
    free(profile->notes);
    free(profile->entries);
    free(profile->functions);
    free(profile->subject);
}

const char *state_word(enum offcpu_state state)
{
    return (const char *const[]){"interruptible", "uninterruptible", "runqueue", "preempted",
                                 "oncpu"}[state];
}

const char *state_title(enum offcpu_state state)
{
    return (const char *const[]){"blocked", "blocked (uninterruptible)", "run queue", "preempted",
                                 "on CPU"}[state];
}

uint64_t sum_of_states(const uint64_t ns[STATES])
{
    uint64_t sum = 0;

    for (unsigned state = 0; state < STATES; state++)
        sum += ns[state];
    return sum;
}

const char *workload_label(const struct profile_thread *thread, enum label label)
{
    return thread->workload ? thread->workload->labels[label] : NULL;
}

const char *waker_name(const struct profile_entry *entry)
{
    if (entry->waker_kind == WAKER_NONE)
        return NULL;
    return entry->waker_kind == WAKER_INTERRUPT ? "[interrupt]" : entry->waker.comm;
}

uint64_t hash_frames(uint64_t seed, const struct profile_thread *thread)
{
    return hash_bytes(seed, thread->frames, thread->depth * sizeof(*thread->frames));
}

void thread_time_add(struct thread_time *time, const struct profile_entry *entry)
{
    time->ns += entry->durations.total_ns;
    index_put_keys(&time->threads, &entry->threads);
}

uint64_t count_threads(const struct profile *profile, const struct index *threads, uint64_t ns)
{
    return max_u64(max_u64(threads->count, ns != 0), ns / max_u64(profile->window_ns, 1));
}

bool are_long(const struct profile *profile, const struct durations *durations)
{
    return durations->total_ns / max_u64(durations_waits(durations), 1) > profile->window_ns / 2;
}

uint64_t weight_ns(const struct profile *profile, enum idleness idleness,
                   const struct durations *durations)
{
    uint64_t ns = durations->total_ns;
    uint64_t most_ns = profile->window_ns / LIKELY_IDLE_PART / (1 + are_long(profile, durations));

    return idleness == WAITS_LIKELY_IDLE ? scale_u64(most_ns, ns, ns + profile->window_ns + 1) : ns;
}

struct profile_function *own_function(const struct profile *profile,
                                      const struct profile_thread *thread)
{
    struct profile_function *own = NULL;

    for (size_t i = 0; i < thread->depth; i++) {
        struct profile_function *function = &profile->functions[thread->frames[i]];

        if (function->kind == FUNCTION_APPLICATION)
            own = function;
    }
    return own;
}

const char *module_file(const struct profile_function *function)
{
    const char *slash = strrchr(function->module, '/');

    return slash ? slash + 1 : function->module;
}

static int largest_first(const void *left, const void *right)
{
    const struct profile_entry *a = left, *b = right;

    if (a->durations.total_ns != b->durations.total_ns)
        return a->durations.total_ns < b->durations.total_ns ? 1 : -1;
    if (a->thread.pid != b->thread.pid)
        return a->thread.pid > b->thread.pid ? 1 : -1;
    return strcmp(a->thread.comm, b->thread.comm);
}

/* `counted_in` keeps a recursive function from being counted twice for one entry. */
static void add_to_sums(struct profile *profile, const struct profile_entry *entry,
                        const struct profile_entry **counted_in)
{
    uint64_t ns = entry->durations.total_ns;
    struct profile_function *innermost = own_function(profile, &entry->thread);
    bool is_stackless = false, is_truncated = false;

    for (size_t i = 0; i < entry->thread.depth; i++) {
        uint32_t position = entry->thread.frames[i];
        struct profile_function *function = &profile->functions[position];

        if (counted_in[position] != entry)
            function->total_ns[entry->state] += ns;
        counted_in[position] = entry;
        is_stackless |= function->means_loss;
        is_truncated |= function->means_truncation;
    }
    for (size_t i = 0; i < entry->waker.depth; i++)
        is_stackless |= profile->functions[entry->waker.frames[i]].means_loss;
    if (innermost)
        innermost->own_ns[entry->state] += ns;
    profile->health.stackless_ns += is_stackless ? ns : 0;
    profile->health.truncated_ns += is_truncated ? ns : 0;
    profile->state_ns[entry->state] += ns;
    profile->total_ns += ns;
    if (entry->idleness == WAITS_FOR_WORK) {
        profile->idle_ns += ns;
        return;
    }
    profile->stackless_work_ns += is_stackless ? ns : 0;
    profile->truncated_work_ns += is_truncated ? ns : 0;
}

void profile_add_note(struct profile *profile, char *text)
{
    profile->notes = reallocate(profile->notes, profile->note_count + 1, sizeof(text));
    profile->notes[profile->note_count++] = text;
}

static void note_choices(struct profile *profile)
{
    const struct profile_options *options = &profile->options;
    struct durations left_out = {0};

    for (unsigned state = 0; state < STATES; state++)
        durations_add(&left_out, &profile->left_out[state], 1, 1);

    uint64_t waits = durations_waits(&left_out);

    if (options->least_ns)
        profile_add_note(profile,
                         format_string("Left out for being under %s: %s wait%s, %s in all.",
                                       format_duration(options->least_ns).text,
                                       format_count(waits).text, plural(waits),
                                       format_duration(left_out.total_ns).text));
    if (options->sample < 1)
        profile_add_note(
            profile, format_string("Waits were kept with probability %g and scaled up, so a row "
                                   "of few waits is a rough estimate.",
                                   options->sample));
}

static void note_losses(struct profile *profile)
{
    const struct profile_health *health = &profile->health;
    uint64_t missed_wakeups = health->shortages[SHORT_OF_WAKEUPS];
    uint64_t work_ns = profile->total_ns - profile->idle_ns;
    const char *aside = profile->idle_ns ? ", waiting for work aside," : "";
    bool was_full = health->shortages[SHORT_OF_ROWS] || health->shortages[SHORT_OF_STACKS];

    if (health->stackless_ns || was_full)
        profile_add_note(
            profile,
            format_string("%s of the time%s has lost its stack or part of it, and is counted under "
                          "a label in brackets.%s",
                          format_share(profile->stackless_work_ns, work_ns).text, aside,
                          was_full ? " The tables were full: raise --max-stacks." : ""));
    if (profile->truncated_work_ns)
        profile_add_note(
            profile,
            format_string("%s of the time%s is in stacks whose outer callers were out of reach.",
                          format_share(profile->truncated_work_ns, work_ns).text, aside));
    if (health->shortages[SHORT_OF_THREADS])
        profile_add_note(
            profile, format_string("Missing from every figure: %s waits of threads for which the "
                                   "table had no room. Choose fewer threads.",
                                   format_count(health->shortages[SHORT_OF_THREADS]).text));
    if (health->missed_sleepers)
        profile_add_note(
            profile, copy_string("Tasks exited too fast for all threads to be listed at the start, "
                                 "so one that slept throughout may be missing."));
    if (missed_wakeups)
        profile_add_note(
            profile,
            format_string(
                "The kernel did not report %s wakeup%s, whose run-queue time counts as blocked.",
                format_count(missed_wakeups).text, plural(missed_wakeups)));
    if (health->lost_process_events)
        profile_add_note(profile,
                         format_string("%s reports of new processes and mappings were lost, so "
                                       "short-lived processes may have unknown frames.",
                                       format_count(health->lost_process_events).text));
    if (health->hung_reads)
        profile_add_note(
            profile, format_string("Gave up %u read%s of a process's memory or files, so frames "
                                   "may be unknown: its memory map is locked, or a mount is hung.",
                                   health->hung_reads, plural(health->hung_reads)));
    if (health->has_no_kernel_symbols)
        profile_add_note(
            profile, copy_string("Kernel functions have no names: /proc/kallsyms hides its "
                                 "addresses without CAP_SYSLOG, or if kernel.kptr_restrict is 2."));
    if (health->has_no_kernel_unwinder)
        profile_add_note(profile,
                         copy_string("This kernel cannot unwind its stack from a BPF program, so "
                                     "waits have only their user stacks."));
    if (health->has_no_proc)
        profile_add_note(profile,
                         copy_string("/proc is not that of this PID namespace, so older processes "
                                     "have unknown frames. Mount one that is."));
}

void profile_conclude(struct profile *profile)
{
    const struct profile_entry **counted_in =
        allocate(profile->function_count + 1, sizeof(*counted_in));

    if (profile->entry_count)
        qsort(profile->entries, profile->entry_count, sizeof(*profile->entries), largest_first);
    profile_find_idleness(profile);
    for (size_t i = 0; i < profile->entry_count; i++)
        add_to_sums(profile, &profile->entries[i], counted_in);
    free(counted_in);
    note_choices(profile);
    note_losses(profile);
    profile_add_hints(profile);
}
