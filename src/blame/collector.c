#include "blame/collector.h"

#include "base/memory.h"
#include "base/units.h"
#include "blame/name_tracker.h"
#include "blame/rq_scanner.h"
#include "blame/tracer.h"
#include "os/clock.h"
#include "os/cpu_times.h"
#include "os/host_name.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_WATCHED = 8,
    /* For all CPUs together. The rings carry names, at the rate of forks and of new cgroups. */
    RINGS_BYTES = 512 << 10,
    THREADS_PER_EPOCH = 8192,
};

/* The rings wake us no more often than this. */
#define DRAIN_PAUSE_NS (5 * NS_PER_MS)
_Static_assert(DRAIN_PAUSE_NS > CGROUP_DOORBELL_NS, "the second look must find them all");
#define EPOCH_NS (30 * NS_PER_S)
#define HOTPLUG_CHECK_NS (10 * NS_PER_S)
/* Walking cgroupfs for a cgroup that the tracer did not report takes at most 1/1000 of a CPU. */
#define WALK_DUTY_DIVISOR 1000

struct collector {
    const char *root;
    struct blame_tracer tracer;
    struct blame_settings settings, wanted_settings;
    struct cpu_list set_aside; /* by isolcpus or nohz_full */
    struct cpu_times *cpu_times;
    struct rings *rings;
    struct log_reader log;
    struct rq_scanner scanner;
    struct reducer *reducer; /* it gets its inputs through apply() alone */
    struct blame_listener listener;
    struct name_tracker tracker;
    uint64_t *cursors;
    struct rq_scan *scans;

    uint64_t cut_ns, drained_ns, next_walk_ns, next_epoch_ns, next_hotplug_check_ns;
    size_t lasting_threads;
    double sample; /* for the next interval */
    int online_cpus;
    bool has_old_epoch, lacks_a_ring;
    bool may_miss_cgroups; /* that were made just after the last, and rang no doorbell */
};

/* The listener comes first, since the reducer sorts a scan. */
static struct interval *apply(struct collector *collector, struct blame_event event)
{
    blame_event_send(&collector->listener, &event);
    return blame_event_apply(collector->reducer, &event);
}

static void count_loss(struct collector *collector, enum loss loss, uint64_t amount)
{
    if (amount)
        apply(collector, (struct blame_event){BLAME_LOSS, .loss = {loss, amount}});
}

struct hierarchy_walk {
    struct collector *collector;
    bool of_units;
};

static void take_walked(void *context, uint32_t id, uint32_t parent_id, const char *path)
{
    const struct hierarchy_walk *walk = context;

    apply(walk->collector,
          (struct blame_event){BLAME_WALK_CGROUP,
                               .walk = {walk->of_units, id, parent_id, strrchr(path, '/') + 1}});
}

static int walk_hierarchy(struct collector *collector, const struct hierarchy *hierarchy,
                          bool of_units, struct error *error)
{
    apply(collector, (struct blame_event){BLAME_WALK_BEGIN, .walk.of_units = of_units});
    if (cgroup_walk(hierarchy, take_walked, &(struct hierarchy_walk){collector, of_units}, error))
        return -1;
    apply(collector, (struct blame_event){BLAME_WALK_END, .walk.of_units = of_units});
    return 0;
}

static int walk_cgroups(struct collector *collector, struct error *error)
{
    struct task_map *tasks = &collector->reducer->tasks;
    const struct cgroup_layout *layout = names_layout(collector->tracker.names);
    uint64_t used_ns = clock_thread_ns();
    int status = layout->cpu.present ? walk_hierarchy(collector, &layout->cpu, false, error) : 0;

    if (!status && layout->units.present && tasks->unit_hierarchy != tasks->cpu_hierarchy)
        status = walk_hierarchy(collector, &layout->units, true, error);
    tasks->needs_walk = false;
    collector->next_walk_ns =
        clock_monotonic_ns() + (clock_thread_ns() - used_ns) * WALK_DUTY_DIVISOR;
    return status;
}

static void take_record(void *context, int cpu, const void *record, size_t size)
{
    struct collector *collector = context;
    const struct move_record *move = record;
    uint32_t kind = size < sizeof(kind) ? 0 : move->kind;

    (void)cpu;
    collector->may_miss_cgroups |= kind == RECORD_CGROUP_MADE;
    if (size >= sizeof(*move) && kind == RECORD_MOVE)
        rq_scanner_finish_move(&collector->scanner, &move->rest);
    else if (kind != RECORD_DOORBELL)
        apply(collector, (struct blame_event){BLAME_RECORD, .record = {record, size}});
}

static void take_batch(void *context, uint32_t cpu, const union batch *batch, uint32_t end)
{
    struct collector *collector = context;

    apply(collector, blame_batch_event(collector->reducer, cpu, batch, end));
}

/* Call it between reading a cursor and its entries, whose threads and cgroups it names. */
static void drain_rings(struct collector *collector)
{
    struct reducer *reducer = collector->reducer;
    struct error ignored; /* what it does not find stays nameless, and is counted */

    collector->may_miss_cgroups = false;
    uint64_t dropped = rings_drain(collector->rings, take_record, collector);
    dropped += map_drain(object_map(collector->tracer.object, "spilled"), take_record, collector);
    collector->drained_ns = clock_monotonic_ns();
    count_loss(collector, LOSS_RECORDS, dropped);
    reducer->tasks.needs_walk |= dropped > 0;
    if (reducer->tasks.needs_walk && collector->drained_ns >= collector->next_walk_ns)
        walk_cgroups(collector, &ignored);
}

static void read_logs(struct collector *collector)
{
    struct reducer *reducer = collector->reducer;

    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++)
        collector->cursors[cpu] = log_reader_cursor(&collector->log, cpu);
    drain_rings(collector);
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++)
        log_reader_feed(&collector->log, cpu, collector->cursors[cpu], NULL);
}

int collector_wait(struct collector *collector, uint64_t deadline_ns, struct pollfd *watched,
                   size_t watched_count, struct error *error)
{
    struct pollfd all[MAX_WATCHED + 1];
    struct pollfd *rings = &all[watched_count];

    if (watched_count > MAX_WATCHED)
        return fail(error, ERROR_FAILED, "cannot watch %zu descriptors", watched_count);
    for (size_t i = 0; i < watched_count; i++)
        all[i] = watched[i];
    for (;;) {
        uint64_t now_ns = clock_monotonic_ns(), resume_ns = collector->drained_ns + DRAIN_PAUSE_NS;
        name_tracker_follow(&collector->tracker, &collector->reducer->matrix, now_ns);
        uint64_t wake_ns = min_u64(deadline_ns, collector->tracker.retry_ns);
        bool is_paused = now_ns < resume_ns;
        if (is_paused || collector->may_miss_cgroups)
            wake_ns = min_u64(wake_ns, resume_ns);
        wake_ns -= min_u64(wake_ns, now_ns);

        *rings =
            (struct pollfd){.fd = is_paused ? -1 : rings_fd(collector->rings), .events = POLLIN};
        struct timespec timeout = {(time_t)(wake_ns / NS_PER_S), (long)(wake_ns % NS_PER_S)};
        int ready = ppoll(all, watched_count + 1, &timeout, NULL);
        if (ready < 0 && errno != EINTR)
            return fail(error, ERROR_FAILED, "cannot wait for the tracer: %s", strerror(errno));
        bool has_rung = ready > 0 && rings->revents;
        if (has_rung || (!is_paused && collector->may_miss_cgroups))
            read_logs(collector);
        ready -= has_rung;
        for (size_t i = 0; i < watched_count; i++)
            watched[i].revents = (short)(ready > 0 ? all[i].revents : 0);
        if (ready > 0)
            return 1;
        if (clock_monotonic_ns() >= deadline_ns)
            return 0;
    }
}

/* Returns the wall-clock time at which the interval ends. */
static int64_t scan_cpus(struct collector *collector)
{
    struct reducer *reducer = collector->reducer;
    struct rq_scan *scans = collector->scans;
    struct cpu_times sum;
    int64_t wall_ns;
    uint64_t now_ns =
        rq_scanner_read_runners(&collector->scanner, scans, reducer->cpu_count, &wall_ns);

    /* Not even our own CPU could be read. */
    if (now_ns <= reducer->cut_ns)
        now_ns = reducer->cut_ns + (clock_monotonic_ns() - collector->cut_ns);
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++)
        rq_scanner_read_queue(&collector->scanner, &collector->log, cpu, &scans[cpu]);
    if (!collector->cut_ns)
        rq_scanner_find_others(&collector->scanner, scans, reducer->cpu_count);
    drain_rings(collector);
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        log_reader_feed(&collector->log, cpu, scans[cpu].cpu.cursor, &scans[cpu]);
        rq_scanner_confirm_waiters(&collector->scanner, reducer, cpu, &scans[cpu]);
    }
    cpu_times_read(names_layout(collector->tracker.names)->proc, &sum, collector->cpu_times,
                   reducer->cpu_count);
    for (uint32_t cpu = 0; cpu < reducer->cpu_count; cpu++) {
        scans[cpu].softirq_ns = collector->cpu_times[cpu].softirq_ns;
        scans[cpu].stolen_ns = collector->cpu_times[cpu].stolen_ns;
        apply(collector, (struct blame_event){BLAME_SCAN, .scan = {cpu, now_ns, &scans[cpu]}});
    }
    return wall_ns;
}

/*
 * Exits are not hooked. Instead, in each epoch the tracer describes every thread again
 * when it runs. One cut later, when all older entries are read, those not described are forgotten.
 */
static void advance_epoch(struct collector *collector)
{
    struct task_map *tasks = &collector->reducer->tasks;
    bool is_due = collector->cut_ns >= collector->next_epoch_ns ||
                  tasks->threads.count >= collector->lasting_threads + THREADS_PER_EPOCH;

    if (collector->has_old_epoch) {
        apply(collector, (struct blame_event){.kind = BLAME_EXPIRE});
        collector->lasting_threads = tasks->threads.count;
        collector->has_old_epoch = false;
    } else if (is_due && blame_tracer_start_epoch(&collector->tracer)) {
        apply(collector, (struct blame_event){.kind = BLAME_EPOCH});
        collector->next_epoch_ns = collector->cut_ns + EPOCH_NS;
        collector->has_old_epoch = true;
    }
}

/* What fails here for want of memory is tried again at the next cut. */
static int follow_cpus(struct collector *collector, bool suspects_a_ring, struct error *error)
{
    struct blame_settings *wanted = &collector->wanted_settings;
    struct cpu_list online;
    struct error passing;

    if (cpus_read("online", &online, &passing) == 0) {
        if (online.limit > (int)collector->reducer->cpu_count)
            return fail(error, ERROR_FAILED,
                        "CPU %d came online, past those that there is room to follow; start again",
                        online.limit - 1);
        collector->lacks_a_ring |= online.count != collector->online_cpus;
        collector->online_cpus = online.count;
        wanted->shared_cpus = 0;
        for (int cpu = 0; cpu < online.limit; cpu++)
            wanted->shared_cpus += online.has[cpu] && !collector->set_aside.has[cpu];
    }
    if (suspects_a_ring || collector->lacks_a_ring ||
        collector->cut_ns >= collector->next_hotplug_check_ns) {
        collector->next_hotplug_check_ns = collector->cut_ns + HOTPLUG_CHECK_NS;
        collector->lacks_a_ring = rings_follow_hotplug(collector->rings, &passing) != 0;
    }
    if (memcmp(wanted, &collector->settings, sizeof(*wanted)) != 0 &&
        blame_tracer_configure(&collector->tracer, wanted))
        collector->settings = *wanted;
    return 0;
}

/* Waits a little at a time, or a busy CPU's log would be overrun meanwhile. */
static void await_names(struct collector *collector, uint64_t deadline_ns)
{
    for (uint64_t began_ns; (began_ns = clock_monotonic_ns()) < deadline_ns;) {
        names_settle(collector->tracker.names, DRAIN_PAUSE_NS);
        if (clock_monotonic_ns() - began_ns < DRAIN_PAUSE_NS)
            return;
        read_logs(collector);
    }
}

struct interval *collector_cut(struct collector *collector, uint64_t name_timeout_ns,
                               struct error *error)
{
    struct matrix *matrix = &collector->reducer->matrix;
    struct collector_facts *facts = &collector->tracer.facts;
    char host[HOST_NAME_SIZE];
    int64_t end_wall_ns = scan_cpus(collector);

    collector->cut_ns = clock_monotonic_ns();
    count_loss(collector, LOSS_HOOK_RUNS, blame_tracer_take_skipped(&collector->tracer));
    host_name(collector->root, host);

    unsigned knowledge = facts->knowledge & (KNOWS_CULPRITS | KNOWS_SINGLE_WAITS);
    struct interval *interval =
        apply(collector, (struct blame_event){BLAME_CUT, .cut = {end_wall_ns, knowledge,
                                                                 collector->log.sampler.share, host,
                                                                 &collector->reducer->tasks}});
    facts->knowledge = interval->knowledge;
    collector->log.sampler.share = collector->sample;

    name_tracker_follow(&collector->tracker, matrix, collector->cut_ns);
    name_tracker_recheck(&collector->tracker, interval);
    await_names(collector, collector->cut_ns + name_timeout_ns);
    name_tracker_finish(&collector->tracker, matrix, interval);
    advance_epoch(collector);
    /* Losses may mean that a CPU went offline and came back, which kills its perf ring. */
    if (follow_cpus(collector, interval->losses[LOSS_IDENTITIES] || interval->losses[LOSS_RECORDS],
                    error) == 0)
        return interval;
    interval_free(interval);
    return NULL;
}

void collector_set_sample(struct collector *collector, double sample)
{
    collector->sample = sample > 0 && sample < 1 ? sample : 1;
}

static void set_cpus_aside(struct collector *collector)
{
    struct cpu_list isolated, tickless;
    struct error none_listed;

    cpus_read("isolated", &isolated, &none_listed);
    cpus_read("nohz_full", &tickless, &none_listed);
    for (uint32_t cpu = 0; cpu < collector->reducer->cpu_count; cpu++) {
        collector->set_aside.has[cpu] = isolated.has[cpu] || tickless.has[cpu];
        if (collector->set_aside.has[cpu])
            apply(collector,
                  (struct blame_event){BLAME_SET_ASIDE,
                                       .set_aside = {cpu, isolated.has[cpu], tickless.has[cpu]}});
    }
}

static int start(struct collector *collector, const struct trace_options *options,
                 bool keeps_timeline, struct error *error)
{
    struct blame_tracer *tracer = &collector->tracer;

    if (loader_check_allowed(error))
        return -1;
    struct names *names = collector->tracker.names = trace_open_names(options, error);
    if (!names || blame_tracer_load(tracer, options, names_layout(names), error))
        return -1;
    tracer->shape.keeps_timeline = keeps_timeline;
    blame_event_send(&collector->listener,
                     &(struct blame_event){BLAME_SHAPE, .shape = tracer->shape});
    collector->reducer = reducer_open(&tracer->shape);
    collector->cursors = allocate(tracer->shape.cpu_count, sizeof(*collector->cursors));
    collector->scans = allocate(tracer->shape.cpu_count, sizeof(*collector->scans));
    collector->cpu_times = allocate(tracer->shape.cpu_count, sizeof(*collector->cpu_times));
    collector->next_epoch_ns = clock_monotonic_ns() + EPOCH_NS;
    log_reader_open(&collector->log, tracer->object, tracer->log, collector->reducer, take_batch,
                    collector);
    set_cpus_aside(collector);
    collector_set_sample(collector, options->sample);
    collector->rings = rings_open(object_map(tracer->object, "records"),
                                  rings_share_bytes(RINGS_BYTES, RINGS_BYTES), WAKE_BYTES, error);

    if (!collector->rings || follow_cpus(collector, false, error) ||
        blame_tracer_watch_cgroups(tracer, error) || walk_cgroups(collector, error) ||
        blame_tracer_watch_cpus(tracer, error) ||
        rq_scanner_open(&collector->scanner, tracer->object, error))
        return -1;
    /* The first scan finds who was already running and waiting. */
    struct interval *partial = collector_cut(collector, 0, error);
    interval_free(partial);
    if (partial)
        apply(collector, (struct blame_event){.kind = BLAME_WATCH});
    return partial ? 0 : -1;
}

struct collector *collector_open(const struct trace_options *options, struct error *error)
{
    return collector_open_with(options, (struct blame_listener){0}, false, error);
}

struct collector *collector_open_with(const struct trace_options *options,
                                      struct blame_listener listener, bool keeps_timeline,
                                      struct error *error)
{
    struct collector *collector = allocate(1, sizeof(*collector));

    collector->listener = listener;
    collector->root = options->root;
    if (start(collector, options, keeps_timeline, error) == 0)
        return collector;
    collector_close(collector);
    return NULL;
}

void collector_close(struct collector *collector)
{
    if (!collector)
        return;
    rings_close(collector->rings);
    object_close(collector->tracer.object);
    log_reader_close(&collector->log);
    rq_scanner_close(&collector->scanner);
    name_tracker_close(&collector->tracker);
    for (uint32_t cpu = 0; collector->scans && cpu < collector->reducer->cpu_count; cpu++)
        free(collector->scans[cpu].queued);
    free(collector->scans);
    free(collector->cpu_times);
    free(collector->cursors);
    reducer_close(collector->reducer);
    free(collector);
}

const struct collector_facts *collector_facts(const struct collector *collector)
{
    return &collector->tracer.facts;
}
