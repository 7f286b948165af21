/* --json, and the same object as the data of the flame graph's page. */
#include "base/memory.h"
#include "offcpu/durations.h"
#include "offcpu/outputs.h"
#include "output/html.h"
#include "output/json.h"

#include <stdlib.h>

extern const struct embedded embedded_offcpu_flame_css, embedded_offcpu_flame_js;

struct profile_writer {
    struct json json;
    const struct profile *profile;
    bool is_compact; /* a frame is a position in "functions", not a name */
};

static void write_states(struct profile_writer *writer, const char *key, const uint64_t ns[STATES])
{
    json_begin_object(&writer->json, key);
    for (unsigned state = 0; state < STATES; state++)
        json_uint_or_null(&writer->json, state_word(state), ns[state],
                          writer->profile->options.states & STATE_BIT(state));
    json_end_object(&writer->json);
}

static void write_frames(struct profile_writer *writer, const char *key,
                         const struct profile_thread *thread, size_t first, size_t end)
{
    json_begin_array(&writer->json, key);
    for (size_t i = first; i < end; i++) {
        if (writer->is_compact)
            json_uint(&writer->json, NULL, thread->frames[i]);
        else
            json_string(&writer->json, NULL, writer->profile->functions[thread->frames[i]].name);
    }
    json_end_array(&writer->json);
}

static void write_thread(struct profile_writer *writer, const struct profile_thread *thread,
                         const char *comm)
{
    size_t user = 0;

    while (user < thread->depth &&
           writer->profile->functions[thread->frames[user]].kind != FUNCTION_KERNEL)
        user++;
    json_uint_or_null(&writer->json, "pid", thread->pid, thread->pid);
    json_uint_or_null(&writer->json, "tid", thread->tid, thread->tid);
    json_string(&writer->json, "comm", comm);
    write_frames(writer, "user", thread, 0, user);
    write_frames(writer, "kernel", thread, user, thread->depth);
    json_string(&writer->json, "workload", workload_label(thread, LABEL_NAME));
    json_string(&writer->json, "cgroup", workload_label(thread, LABEL_CGROUP));
}

static void write_durations(struct json *json, const struct durations *durations, bool are_waits)
{
    json_uint(json, "total_ns", durations->total_ns);
    json_uint(json, "count", durations_waits(durations));
    json_uint_or_null(json, "mode_ns", durations_mode_ns(durations), are_waits);
    json_uint_or_null(json, "median_ns", durations_percentile_ns(durations, 50), are_waits);
    json_uint_or_null(json, "p99_ns", durations_percentile_ns(durations, 99), are_waits);
    json_uint_or_null(json, "longest_ns", durations->longest_ns, are_waits);
    if (!are_waits) {
        json_null(json, "histogram");
        return;
    }
    json_begin_array(json, "histogram");
    for (unsigned i = 0; i < DURATION_BUCKETS; i++) {
        if (!durations->counts[i])
            continue;
        json_begin_object(json, NULL);
        json_uint(json, "from_ns", bucket_start_ns(i));
        json_uint(json, "count", durations->counts[i]);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_entry(struct profile_writer *writer, const struct profile_entry *entry)
{
    struct json *json = &writer->json;

    json_begin_object(json, NULL);
    json_string(json, "state", state_word(entry->state));
    write_thread(writer, &entry->thread, entry->thread.comm);
    json_bool(json, "idle", entry->idleness == WAITS_FOR_WORK);
    json_bool(json, "perhaps_idle", entry->idleness == WAITS_LIKELY_IDLE);
    json_uint(json, "threads",
              count_threads(writer->profile, &entry->threads, entry->durations.total_ns));
    write_durations(json, &entry->durations, entry->state != STATE_ONCPU);
    json_uint(json, "unfinished", entry->unfinished);
    if (waker_name(entry)) {
        json_begin_object(json, "waker");
        json_string(json, "kind", entry->waker_kind == WAKER_INTERRUPT ? "interrupt" : "thread");
        write_thread(writer, &entry->waker,
                     entry->waker_kind == WAKER_INTERRUPT ? NULL : entry->waker.comm);
        json_end_object(json);
    } else {
        json_null(json, "waker");
    }
    json_end_object(json);
}

static void write_functions(struct profile_writer *writer)
{
    static const char *const kinds[] = {"application", "runtime", "kernel", "label"};
    struct json *json = &writer->json;

    json_begin_array(json, "functions");
    for (size_t i = 0; i < writer->profile->function_count; i++) {
        const struct profile_function *function = &writer->profile->functions[i];
        bool is_counted = function->kind <= FUNCTION_RUNTIME && sum_of_states(function->total_ns);

        if (!is_counted && !writer->is_compact)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "name", function->name);
        json_string(json, "module", function->module);
        json_string(json, "kind", kinds[function->kind]);
        if (!writer->is_compact) {
            write_states(writer, "own_ns", function->own_ns);
            write_states(writer, "total_ns", function->total_ns);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_left_out(struct json *json, const struct profile *profile)
{
    json_begin_object(json, "left_out");
    for (unsigned state = 0; state < STATE_ONCPU; state++) {
        json_begin_object(json, state_word(state));
        json_uint(json, "count", durations_waits(&profile->left_out[state]));
        json_uint(json, "total_ns", profile->left_out[state].total_ns);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_health(struct json *json, const struct profile *profile)
{
    const struct profile_health *health = &profile->health;

    json_begin_object(json, "health");
    json_uint(json, "stackless_ns", health->stackless_ns);
    json_uint(json, "truncated_ns", health->truncated_ns);
    json_uint(json, "rows", health->rows);
    json_uint(json, "max_rows", profile->options.max_stacks);
    json_uint(json, "waits_without_row", health->shortages[SHORT_OF_ROWS]);
    json_uint(json, "stacks_without_room", health->shortages[SHORT_OF_STACKS]);
    json_uint(json, "untracked_waits", health->shortages[SHORT_OF_THREADS]);
    json_uint(json, "lost_records", health->shortages[SHORT_OF_RING]);
    json_uint(json, "lost_process_events", health->lost_process_events);
    json_uint(json, "missed_wakeups", health->shortages[SHORT_OF_WAKEUPS]);
    json_uint(json, "inferred_switches", health->shortages[SHORT_OF_EVENTS]);
    json_uint(json, "hung_reads", health->hung_reads);
    json_uint(json, "stack_copies", health->copies);
    json_uint(json, "kernel_stack_walks", health->kernel_walks);
    json_end_object(json);
}

static void write_profile(FILE *out, const struct profile *profile, bool is_compact)
{
    struct profile_writer writer = {{.out = out}, profile, is_compact};
    struct json *json = &writer.json;

    json_begin_line(json, "profile");
    json_string(json, "host", profile->host);
    json_time(json, "time", profile->end_wall_ns);
    json_uint(json, "interval_ns", profile->window_ns);
    json_string(json, "subject", profile->subject);
    json_string(json, "unwind", profile->options.unwind == UNWIND_DWARF ? "dwarf" : "fp");
    json_double(json, "sample", profile->options.sample);
    json_uint(json, "min_ns", profile->options.least_ns);
    json_uint(json, "total_ns", profile->total_ns);
    json_uint(json, "idle_ns", profile->idle_ns);
    write_states(&writer, "states_ns", profile->state_ns);
    json_begin_array(json, "stacks");
    for (size_t i = 0; i < profile->entry_count; i++)
        write_entry(&writer, &profile->entries[i]);
    json_end_array(json);
    write_functions(&writer);
    write_left_out(json, profile);
    write_health(json, profile);
    json_begin_array(json, "notes");
    for (size_t i = 0; i < profile->note_count; i++)
        json_string(json, NULL, profile->notes[i]);
    json_end_array(json);
    json_end_line(json);
}

void profile_print_json(FILE *out, const struct profile *profile)
{
    write_profile(out, profile, false);
}

static void write_page_data(FILE *out, const void *profile)
{
    write_profile(out, profile, true);
}

void profile_print_html(FILE *out, const struct profile *profile)
{
    char *title = format_string("Where the time went: %s", profile->subject);

    html_print(out, &(struct html_page){title, &embedded_offcpu_flame_css,
                                        &embedded_offcpu_flame_js, write_page_data, profile});
    free(title);
}
