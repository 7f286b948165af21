#include "offcpu/profiler.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "offcpu/ordered_events.h"
#include "offcpu/profile_builder.h"
#include "offcpu/task_scan.h"
#include "os/clock.h"
#include "os/cpus.h"
#include "os/file_bytes.h"
#include "os/host_name.h"
#include "os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Often enough to open a short-lived process's files while it can still be reached. */
#define READ_EVERY_MS 20
#define LEAST_THREADS 16384

extern const struct embedded embedded_offcpu_418, embedded_offcpu_510;

static const uint32_t only_key = 0;

struct unfinished_wait {
    uint64_t task, ns;
    struct offcpu_thread thread;
};

struct profiler {
    char host[HOST_NAME_SIZE];
    struct profile_options options;
    struct targets *targets;
    struct object *object;
    struct offcpu_control control;
    struct stacks stacks;
    struct ordered_events *events;
    struct unfinished_wait *unfinished;
    size_t unfinished_count, unfinished_room;
    bool missed_sleepers;
};

/* With --sample most switches are skipped, so run time comes from the clock samples alone. */
static bool times_runs(const struct profile_options *options)
{
    return (options->states & STATE_BIT(STATE_ONCPU)) && options->sample == 1;
}

/* A run-queue wait takes the stack of the sleep before it. */
static unsigned states_with_stacks(const struct profile_options *options)
{
    return options->states | (options->states & STATE_BIT(STATE_RUNQUEUE) ? BLOCKED_STATES : 0);
}

static unsigned counted_states(const struct profile_options *options)
{
    return options->states | (times_runs(options) ? STATE_BIT(STATE_RUNNING) : 0);
}

static int set_constants(struct object *object, const struct profile_options *options,
                         struct error *error)
{
    uint64_t quota = scale_u64(options->copies_per_s, UINT64_C(1) << COPY_EPOCH_SHIFT, NS_PER_S);
    const struct constant_value constants[] = {
        {"offcpu_self", (uint64_t)getpid()},
        {"offcpu_counted", counted_states(options)},
        {"offcpu_with_stacks", states_with_stacks(options)},
        {"offcpu_followed", times_runs(options) ? ALL_STATES : states_with_stacks(options)},
        {"offcpu_follows_runqueue",
         times_runs(options) || (options->states & STATE_BIT(STATE_RUNQUEUE))},
        {"offcpu_times_runs", times_runs(options)},
        {"offcpu_sample_below",
         options->sample < 1 ? max_u64(1, (uint64_t)(options->sample * 0x1p32)) : 0},
        {"offcpu_copy_quota", options->unwind == UNWIND_DWARF ? max_u64(1, quota) : 0},
        {"offcpu_least_ns", options->least_ns},
        {"offcpu_clock_ns", NS_PER_S / options->frequency_hz},
        {"offcpu_wakers", options->wakers},
        {"offcpu_by_thread", options->by_thread},
        {"offcpu_kernel_threads", options->kernel_threads},
    };

    return object_set_constants(object, constants, COUNT_OF(constants), error);
}

static int size_maps(struct object *object, const struct profile_options *options,
                     struct error *error)
{
    char load[128] = "";

    file_read_setting("/proc/loadavg", load, sizeof(load));

    const char *slash = strchr(load, '/');
    uint64_t threads = LEAST_THREADS + (slash ? 2 * strtoull(slash + 1, NULL, 10) : 0);

    if (object_resize_map(object, "threads", (uint32_t)threads, error) < 0 ||
        object_resize_map(object, "rows", options->max_stacks, error) < 0 ||
        object_resize_map(object, "row_threads", (uint32_t)threads + options->max_stacks, error) <
            0)
        return -1;
    return object_resize_map(object, "stack_walks", 2 * options->max_stacks, error);
}

/* In the order of attaching: a hook that ends a state comes before the hook that begins it. */
static const char *const programs[] = {
    "offcpu_delivered", "offcpu_deliver",      "offcpu_send",  "offcpu_waking",   "offcpu_wakeup",
    "offcpu_switch_fp", "offcpu_switch_dwarf", "offcpu_clock", "offcpu_new_task", "offcpu_scan"};

static bool is_needed(const struct profile_options *options, const char *program)
{
    if (strcmp(program, "offcpu_switch_fp") == 0)
        return options->unwind == UNWIND_FP;
    if (strcmp(program, "offcpu_switch_dwarf") == 0)
        return options->unwind == UNWIND_DWARF;
    if (strcmp(program, "offcpu_waking") == 0 || strcmp(program, "offcpu_send") == 0 ||
        text_after(program, "offcpu_deliver"))
        return options->wakers;
    if (strcmp(program, "offcpu_clock") == 0)
        return options->states & STATE_BIT(STATE_ONCPU);
    if (strcmp(program, "offcpu_new_task") == 0)
        return options->states & (STATE_BIT(STATE_RUNQUEUE) | STATE_BIT(STATE_ONCPU));
    return true;
}

static int configure_object(void *context, struct object *object, const struct kernel *kernel,
                            struct error *error)
{
    const struct profiler *profiler = context;

    if (set_constants(object, &profiler->options, error) < 0 ||
        size_maps(object, &profiler->options, error) < 0 ||
        targets_prepare(profiler->targets, kernel, object, error) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (!is_needed(&profiler->options, programs[i]) &&
            object_skip_program(object, programs[i], error) < 0)
            return -1;
    }
    return 0;
}

static int attach(struct profiler *profiler, struct error *error)
{
    const struct profile_options *options = &profiler->options;
    struct object *object = profiler->object;

    if (targets_attach(profiler->targets, object, error) < 0 ||
        object_attach(object, "offcpu_scan", error) < 0 ||
        task_scan_find_registers(object, &profiler->control, error) < 0)
        return -1;
    for (size_t i = 0; strcmp(programs[i], "offcpu_scan") != 0; i++) {
        if (!is_needed(options, programs[i])) {
            print_debug("hook: %s, left out: these options do not need it", programs[i]);
            continue;
        }
        if (strcmp(programs[i], "offcpu_clock") == 0
                ? object_attach_clock(object, programs[i], NS_PER_S / options->frequency_hz, error)
                : object_attach(object, programs[i], error))
            return -1;
    }
    return 0;
}

static int open_directories(struct profiler *profiler, const char *root, struct error *error)
{
    struct processes *processes = &profiler->stacks.processes;
    const char *debug = profiler->options.debug_directory;
    char self[24] = "";

    processes->has_no_proc =
        readlink("/proc/self", self, sizeof(self) - 1) < 0 || strtol(self, NULL, 10) != getpid();
    processes->modules.host_root = open(root ? root : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    processes->modules.debug_directory = debug ? open(debug, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (debug && processes->modules.debug_directory < 0)
        return fail(error, ERROR_FAILED, "cannot open the directory %s: %s", debug,
                    strerror(errno));
    return 0;
}

static bool is_still_waiting(const void *threads, uint64_t task, uint64_t since_ns)
{
    struct offcpu_thread thread;

    return map_lookup(threads, &task, &thread) == 0 && thread.since_ns == since_ns &&
           thread.wait.state < STATE_ONCPU;
}

static int prepare(struct profiler *profiler, const struct trace_options *tracer,
                   struct error *error)
{
    struct kernel kernel;

    if (kernel_open(&kernel, tracer, error) < 0)
        return -1;
    profiler->object = tracer_load(&kernel, &embedded_offcpu_418, &embedded_offcpu_510,
                                   configure_object, profiler, error);
    kernel_close(&kernel);
    if (!profiler->object)
        return -1;
    profiler->stacks.is_still_waiting = is_still_waiting;
    profiler->stacks.checker_context = object_map(profiler->object, "threads");
    profiler->events = ordered_events_open(profiler->object, &profiler->stacks,
                                           profiler->options.unwind == UNWIND_DWARF, error);
    return profiler->events ? attach(profiler, error) : -1;
}

struct profiler *profiler_start(const struct profile_options *options,
                                const struct trace_options *tracer, struct targets *targets,
                                struct error *error)
{
    struct profiler *profiler = allocate(1, sizeof(*profiler));

    profiler->options = *options;
    profiler->targets = targets;
    host_name(tracer->root, profiler->host);
    if (open_directories(profiler, tracer->root, error) < 0 ||
        prepare(profiler, tracer, error) < 0) {
        profiler_close(profiler);
        return NULL;
    }
    return profiler;
}

void profiler_open_window(struct profiler *profiler)
{
    profiler->events->clock_offset_ns = task_scan_clock_offset_ns(profiler->object);
    profiler->missed_sleepers =
        !task_scan_run(profiler->object, profiler->events, &profiler->stacks,
                       profiler->options.unwind == UNWIND_DWARF);
    profiler->control.start_ns = ordered_events_now_ns(profiler->events);
    map_update(object_map(profiler->object, "control"), &only_key, &profiler->control);
}

void profiler_close(struct profiler *profiler)
{
    ordered_events_close(profiler->events);
    object_close(profiler->object);
    stacks_free(&profiler->stacks);
    free(profiler->unfinished);
    free(profiler);
}

int profiler_run(struct profiler *profiler, uint64_t ns, struct error *error)
{
    uint64_t end_ns = profiler->control.start_ns + ns, tidied_ns = profiler->control.start_ns;
    uint64_t now_ns, looked_ns = tidied_ns;
    struct pollfd pollfds[ORDERED_EVENTS_POLLFDS + 1] = {[ORDERED_EVENTS_POLLFDS] =
                                                             signals_watch()};

    ordered_events_pollfds(profiler->events, pollfds);
    while ((now_ns = ordered_events_now_ns(profiler->events)) < end_ns &&
           !signals_stop_requested()) {
        struct timespec pause = {0, (long)min_u64(end_ns - now_ns, READ_EVERY_MS * NS_PER_MS)};

        ordered_events_flush(profiler->events);
        if (now_ns - looked_ns >= NS_PER_S / 10) {
            looked_ns = now_ns;
            if (targets_have_ended(profiler->targets))
                break;
        }
        if (now_ns - tidied_ns >= NS_PER_S) {
            tidied_ns = now_ns;
            processes_sweep(&profiler->stacks.processes);
            if (targets_refresh(profiler->targets, error) < 0 ||
                ordered_events_follow_hotplug(profiler->events, error) < 0)
                return -1;
        }
        ppoll(pollfds, COUNT_OF(pollfds), &pause, NULL);
        while (signals_next())
            continue;
    }
    return 0;
}

static void read_row_threads(const struct map *map, struct profile_builder *builder)
{
    struct row_thread key;

    for (int status = map_next_key(map, NULL, &key); status == 0;
         status = map_next_key(map, &key, &key))
        profile_builder_add_thread(builder, key);
}

static uint64_t read_rows(const struct map *map, bool has_ids, struct profile_builder *builder)
{
    uint64_t id, count = 0;
    struct wait_row row;

    for (int status = map_next_key(map, NULL, &id); status == 0;
         status = map_next_key(map, &id, &id), count++) {
        if (map_lookup(map, &id, &row) == 0)
            profile_builder_add_row(builder, has_ids ? id : 0, &row);
    }
    return count;
}

/* Reads a map whose key is only a state and WAIT_IS_CERTAIN. A key has `copies` values. */
static void read_state_rows(const struct map *map, size_t copies, uint32_t flags,
                            struct profile_builder *builder)
{
    struct wait_row *rows = allocate(copies, sizeof(*rows));

    for (uint32_t key = 0; map_lookup(map, &key, rows) == 0; key++) {
        for (size_t i = 0; i < copies; i++) {
            rows[i].wait =
                (struct offcpu_wait){.waiter = {.user_stack = STACK_NO_ROOM, .comm = "[others]"},
                                     .state = key / 2,
                                     .flags = flags | (key & WAIT_IS_CERTAIN)};
            profile_builder_add_row(builder, 0, &rows[i]);
        }
    }
    free(rows);
}

/* How long a task that seems to wait ran within the window, its switch-in being unreported. */
static uint64_t unseen_run_ns(const struct profiler *profiler, uint64_t task,
                              const struct offcpu_thread *thread, uint64_t end_ns)
{
    uint64_t ran_ns = task_scan_ran_ns(profiler->object, task);
    uint64_t explained_ns = thread->ran_ns + (ordered_events_now_ns(profiler->events) - end_ns);

    return ran_ns > explained_ns ? ran_ns - explained_ns : 0;
}

static void read_unfinished(struct profiler *profiler, uint64_t end_ns)
{
    const struct map *map = object_map(profiler->object, "threads");
    struct unfinished_wait wait;

    for (int status = map_next_key(map, NULL, &wait.task); status == 0;
         status = map_next_key(map, &wait.task, &wait.task)) {
        if (map_lookup(map, &wait.task, &wait.thread) < 0 ||
            !(counted_states(&profiler->options) & STATE_BIT(wait.thread.wait.state)))
            continue;

        uint64_t from_ns = max_u64(wait.thread.since_ns, profiler->control.start_ns);

        if (wait.thread.wait.state == STATE_RUNQUEUE || wait.thread.wait.state == STATE_PREEMPTED)
            from_ns += unseen_run_ns(profiler, wait.task, &wait.thread, end_ns);
        wait.ns = end_ns - from_ns;
        if (from_ns < end_ns)
            *APPEND(profiler->unfinished, profiler->unfinished_count, profiler->unfinished_room) =
                wait;
    }
}

/* Counts the kernel stack walks at sched_switch, which signatures are meant to avoid. */
static uint64_t count_kernel_walks(const struct map *map)
{
    uint64_t id, walks, sum = 0;

    for (int status = map_next_key(map, NULL, &id); status == 0;
         status = map_next_key(map, &id, &id))
        sum += map_lookup(map, &id, &walks) == 0 ? walks : 0;
    return sum;
}

static void read_health(const struct profiler *profiler, struct profile_health *health)
{
    for (uint32_t kind = 0; kind < SHORTAGES; kind++)
        map_lookup(object_map(profiler->object, "shortages"), &kind, &health->shortages[kind]);
    health->lost_process_events = profiler->events->lost_process_events;
    health->kernel_walks = count_kernel_walks(object_map(profiler->object, "stack_walks"));
    health->copies = profiler->stacks.copies;
    health->missed_sleepers = profiler->missed_sleepers;
    health->has_no_proc = profiler->stacks.processes.has_no_proc;
}

static void build(struct profiler *profiler, struct profile *profile)
{
    struct object *object = profiler->object;
    struct symbol_table kernel_symbols = {0};
    struct profile_builder builder = {.symbolizer = {.profile = profile,
                                                     .stacks = &profiler->stacks,
                                                     .kernel_symbols = &kernel_symbols}};
    struct file_bytes kallsyms = {0};
    struct error error;

    if (file_bytes_open(&kallsyms, "/proc/kallsyms") == 0)
        symbols_parse_kallsyms(&kernel_symbols, kallsyms.bytes, kallsyms.size);
    builder.symbolizer.scheduler_start = symbols_start_of(&kernel_symbols, "__sched_text_start");
    builder.symbolizer.scheduler_end = symbols_start_of(&kernel_symbols, "__sched_text_end");
    profile->health.has_no_kernel_symbols = !kernel_symbols.count;
    read_row_threads(object_map(object, "row_threads"), &builder);
    profile->health.rows = read_rows(object_map(object, "rows"), true, &builder);
    read_rows(object_map(object, "bare_rows"), false, &builder);
    read_state_rows(object_map(object, "last_rows"), 1, 0, &builder);
    read_state_rows(object_map(object, "short_rows"), (size_t)max_u64(1, cpus_possible(&error)),
                    WAIT_TOO_SHORT, &builder);
    for (size_t i = 0; i < profiler->unfinished_count; i++) {
        const struct unfinished_wait *wait = &profiler->unfinished[i];

        profile_builder_add_unfinished(&builder, wait->task, &wait->thread, wait->ns);
    }
    profile_builder_finish(&builder);
    symbols_free(&kernel_symbols);
    file_bytes_close(&kallsyms);
}

int profiler_finish(struct profiler *profiler, struct profile *profile, struct error *error)
{
    uint64_t end_ns = ordered_events_now_ns(profiler->events);

    profiler->control.is_over = true;
    map_update(object_map(profiler->object, "control"), &only_key, &profiler->control);
    *profile = (struct profile){.subject = copy_string(targets_description(profiler->targets)),
                                .end_wall_ns = clock_wall_ns(),
                                .window_ns = end_ns - profiler->control.start_ns,
                                .options = profiler->options};
    memcpy(profile->host, profiler->host, sizeof(profiler->host));
    read_unfinished(profiler, end_ns);
    object_detach_all(profiler->object);
    ordered_events_flush(profiler->events);
    read_health(profiler, &profile->health);
    build(profiler, profile);
    return object_check_maps(profiler->object, error);
}
