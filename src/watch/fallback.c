/*
 * Each thread's schedstat says how long it ran and waited, and each cgroup's cpu.stat how long its
 * limit held it back. A thread's waiting includes its throttling, so what the limits above it
 * explain is taken out, and the rest is charged to nobody.
 */
#include "watch/fallback.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/cpu_times.h"
#include "os/files.h"
#include "os/thread_times.h"
#include "workloads/classify.h"
#include "workloads/names.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A process may be named like a path, and must not share its key. */
#define PROCESS_KEY_SEED 0x636f6d6d

/* Every counter at one moment. */
struct reading {
    uint64_t at_ns;
    uint32_t cpu_count;
    struct cpu_times host;
    struct index run_ns, waited_ns, runnable; /* by thread id */
    struct index throttled_ns;                /* by the hash of a cgroup's path; absent if none */
};

struct fallback {
    struct names *names;
    struct reading last;
};

/* One pass over the host. The first has no interval, and only fills `now`. */
struct pass {
    struct names *names;
    const struct cgroup_layout *layout;
    const struct reading *last;
    struct reading now;

    struct interval *interval;
    size_t party_capacity, row_capacity;
    struct index parties, rows; /* key -> position + 1 */
    struct index waited_on_cpu; /* (row, CPU) -> ns */
    struct index limits_seen;   /* (row, cgroup) */
    struct index worst_limit;   /* row + 1 -> ns */
};

static void reading_free(struct reading *reading)
{
    index_free(&reading->run_ns);
    index_free(&reading->waited_ns);
    index_free(&reading->runnable);
    index_free(&reading->throttled_ns);
}

static uint64_t number_at(const struct index *index, uint64_t key)
{
    const struct index_cell *cell = index_find(index, key);

    return cell ? cell->number : 0;
}

/* A counter that went back belongs to a newcomer with the same id or path. */
static uint64_t growth(uint64_t before, uint64_t after)
{
    return after >= before ? after - before : after;
}

static void note_throttling(void *context, uint32_t id, uint32_t parent_id, const char *path)
{
    struct pass *pass = context;
    uint64_t throttled_ns = cgroup_throttled_ns(&pass->layout->cpu, path);

    (void)id, (void)parent_id;
    if (throttled_ns)
        index_put(&pass->now.throttled_ns, hash_string(0, path))->number = throttled_ns;
}

/* Takes over the reference. */
static uint32_t party_of(struct pass *pass, const struct identity *bare)
{
    struct interval *interval = pass->interval;
    struct index_cell *cell = index_put(&pass->parties, bare->key);

    if (!cell->number) {
        *APPEND(interval->parties, interval->party_count, pass->party_capacity) =
            (struct party){.identity = identity_hold(bare)};
        cell->number = interval->party_count;
        identity_release(names_describe(pass->names, bare));
    }
    identity_release(bare);
    return (uint32_t)cell->number - 1;
}

static uint32_t unknown_party(struct pass *pass)
{
    const struct identity draft = {
        .key = KEY_UNKNOWN, .kind = KIND_UNKNOWN, .labels[LABEL_NAME] = "unknown"};

    return party_of(pass, identity_new(&draft));
}

static uint32_t cgroup_party(struct pass *pass, enum party_kind kind, const char *path)
{
    uint64_t key = hash_string(kind, path);
    uint64_t known = number_at(&pass->parties, key);

    return known ? (uint32_t)known - 1 : party_of(pass, identity_from_path(key, kind, path));
}

static uint32_t process_party(struct pass *pass, int tasks)
{
    char name[COMM_SIZE + 1];

    file_read_small(tasks, "../comm", name, sizeof(name));
    text_remove_suffix(name, "\n");
    const struct identity draft = {
        .key = hash_string(PROCESS_KEY_SEED, name), .kind = KIND_HOST, .labels[LABEL_NAME] = name};
    return name[0] ? party_of(pass, identity_new(&draft)) : unknown_party(pass);
}

static size_t row_of(struct pass *pass, uint32_t party)
{
    struct interval *interval = pass->interval;
    struct index_cell *cell = index_put(&pass->rows, party + UINT64_C(1));

    if (!cell->number) {
        *APPEND(interval->rows, interval->row_count, pass->row_capacity) =
            (struct row){.party = party, .throttled_by = NO_PARTY, .blind_spots = BLIND_NO_TRACER};
        cell->number = interval->row_count;
    }
    return cell->number - 1;
}

/* Adds each limit on the path to the row, once however many of its threads are below it. */
static void add_limits(struct pass *pass, size_t position, char *path)
{
    for (char *slash; (slash = strrchr(path, '/')) && slash[1]; *slash = '\0') {
        uint64_t key = hash_string(0, path);
        uint64_t ns = growth(number_at(&pass->last->throttled_ns, key),
                             number_at(&pass->now.throttled_ns, key));

        if (!ns || index_put(&pass->limits_seen, hash_string(position + 1, path))->number++)
            continue;
        struct row *row = &pass->interval->rows[position];
        row->throttled_ns += ns;
        if (ns > number_at(&pass->worst_limit, position + 1)) {
            index_put(&pass->worst_limit, position + 1)->number = ns;
            row->throttled_by = cgroup_party(pass, KIND_WORKLOAD, path);
        }
    }
}

/* However many threads queue on a CPU, their workload waits there for at most the whole time. */
static void add_times(struct pass *pass, size_t position, unsigned cpu, struct thread_times times)
{
    uint64_t span_ns = pass->interval->duration_ns, run_ns = min_u64(times.run_ns, span_ns);
    struct index_cell *so_far =
        index_put(&pass->waited_on_cpu, (position + UINT64_C(1)) << 32 | cpu);
    uint64_t waited_ns = min_u64(times.waited_ns, span_ns - max_u64(run_ns, so_far->number));
    struct row *row = &pass->interval->rows[position];

    so_far->number += waited_ns;
    row->external_ns += waited_ns;
    row->run_ns += run_ns;
    pass->interval->parties[row->party].run_ns += run_ns;
}

static void add_thread(struct pass *pass, int tasks, int tid, unsigned cpu,
                       struct thread_times times)
{
    struct task_cgroups cgroups;
    struct error ignored;
    uint32_t party;

    bool is_placed = !cgroups_of_task(pass->layout, tid, &cgroups, &ignored);
    if (!is_placed)
        party = unknown_party(pass);
    else if (cgroup_is_shared(cgroups.workload))
        party = process_party(pass, tasks);
    else
        party = cgroup_party(pass, cgroup_is_shared(cgroups.cpu) ? KIND_HOST : KIND_WORKLOAD,
                             cgroups.workload);

    size_t position = row_of(pass, party);
    add_times(pass, position, cpu, times);
    if (is_placed)
        add_limits(pass, position, cgroups.cpu);
}

static bool read_thread(int tasks, int tid, struct thread_times *times, struct thread_state *state)
{
    char path[32], text[1024];

    snprintf(path, sizeof(path), "%d/schedstat", tid);
    if (!thread_times_read(tasks, path, times))
        return false;
    snprintf(path, sizeof(path), "%d/stat", tid);
    return file_read_small(tasks, path, text, sizeof(text)) && thread_state_parse(text, state);
}

static bool visit_thread(void *context, int tasks, const char *name)
{
    struct pass *pass = context;
    uint64_t tid = strtoul(name, NULL, 10);
    struct thread_times times;
    struct thread_state state;

    if (!tid || !read_thread(tasks, (int)tid, &times, &state) || state.is_kernel)
        return true;
    index_put(&pass->now.run_ns, tid)->number = times.run_ns;
    index_put(&pass->now.waited_ns, tid)->number = times.waited_ns;
    if (state.is_runnable)
        index_put(&pass->now.runnable, tid);
    if (!pass->interval)
        return true;
    times.run_ns = growth(number_at(&pass->last->run_ns, tid), times.run_ns);
    times.waited_ns = growth(number_at(&pass->last->waited_ns, tid), times.waited_ns);
    /* A starved thread's counters stand still until it runs. */
    if (!times.run_ns && state.is_runnable && index_find(&pass->last->runnable, tid))
        times.waited_ns = pass->interval->duration_ns;
    if (times.run_ns || times.waited_ns)
        add_thread(pass, tasks, (int)tid, state.last_cpu, times);
    return true;
}

static bool visit_process(void *pass, int proc, const char *name)
{
    char path[NAME_MAX + sizeof("/task")];

    if (text_is_all(name, DIGITS)) {
        snprintf(path, sizeof(path), "%s/task", name);
        directory_list(openat(proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC), visit_thread, pass);
    }
    return true;
}

/* On success the new reading becomes the last. */
static int run_pass(struct fallback *fallback, struct pass *pass, struct error *error)
{
    const char *proc = pass->layout->proc;
    int status = 0;

    if (pass->layout->cpu.present)
        status = cgroup_walk(&pass->layout->cpu, note_throttling, pass, error);
    if (!status && !directory_list(open(proc, O_PATH | O_CLOEXEC), visit_process, pass))
        status = fail(error, ERROR_FAILED, "cannot list %s: %s", proc, strerror(errno));
    if (!status && !pass->now.run_ns.count)
        status = fail(error, ERROR_UNSUPPORTED,
                      "%s does not say how long threads wait; that needs CONFIG_SCHEDSTATS, or "
                      "delay accounting",
                      proc);
    reading_free(status ? &pass->now : &fallback->last);
    if (!status)
        fallback->last = pass->now;
    index_free(&pass->parties);
    index_free(&pass->rows);
    index_free(&pass->waited_on_cpu);
    index_free(&pass->limits_seen);
    index_free(&pass->worst_limit);
    return status;
}

static struct pass begin_pass(const struct fallback *fallback)
{
    const struct cgroup_layout *layout = names_layout(fallback->names);
    struct pass pass = {
        .names = fallback->names,
        .layout = layout,
        .last = &fallback->last,
        .now = {.at_ns = clock_monotonic_ns()},
    };

    pass.now.cpu_count = cpu_times_read(layout->proc, &pass.now.host, NULL, 0);
    return pass;
}

struct fallback *fallback_open(const struct trace_options *options, struct error *error)
{
    struct cgroup_layout layout;

    if (cgroup_layout_read(&layout, options->root, error))
        return NULL;
    struct fallback *fallback = allocate(1, sizeof(*fallback));
    fallback->names = names_open(&layout, options->root, options->names);

    struct pass pass = begin_pass(fallback);
    if (!run_pass(fallback, &pass, error))
        return fallback;
    fallback_close(fallback);
    return NULL;
}

static struct interval *new_interval(const struct reading *last, const struct reading *now)
{
    struct interval *interval = allocate(1, sizeof(*interval));
    struct utsname system = {0};

    uname(&system);
    text_copy(interval->host, sizeof(interval->host), system.nodename);
    interval->end_wall_ns = clock_wall_ns();
    interval->duration_ns = now->at_ns - last->at_ns;
    interval->sample = 1;
    /* The column is 0 where the hypervisor does not tell. */
    interval->knowledge = now->host.stolen_ns ? KNOWS_STEAL_TIME : 0;
    interval->cpu_count = now->cpu_count;
    interval->busy_ns = now->host.busy_ns - min_u64(last->host.busy_ns, now->host.busy_ns);
    interval->stolen_ns = now->host.stolen_ns - min_u64(last->host.stolen_ns, now->host.stolen_ns);
    return interval;
}

/* Until now external_ns has held all of a row's waiting. */
static void split_waiting(struct row *row, uint32_t nobody)
{
    row->throttled_ns = min_u64(row->throttled_ns, row->external_ns);
    row->external_ns -= row->throttled_ns;
    if (!row->throttled_ns)
        row->throttled_by = NO_PARTY;
    if (!row->external_ns)
        return;
    row->culprits = allocate(1, sizeof(*row->culprits));
    row->culprits[row->culprit_count++] = (struct culprit){.party = nobody, .ns = row->external_ns};
}

struct interval *fallback_cut(struct fallback *fallback, uint64_t name_timeout_ns,
                              struct error *error)
{
    struct pass pass = begin_pass(fallback);
    struct interval *interval = pass.interval = new_interval(pass.last, &pass.now);
    uint32_t nobody = unknown_party(&pass);

    if (run_pass(fallback, &pass, error)) {
        interval_free(interval);
        return NULL;
    }
    for (size_t i = 0; i < interval->row_count; i++)
        split_waiting(&interval->rows[i], nobody);
    names_settle(fallback->names, name_timeout_ns);
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct identity *bare = interval->parties[i].identity;

        interval->parties[i].identity = names_describe(fallback->names, bare);
        identity_release(bare);
    }
    return interval;
}

void fallback_close(struct fallback *fallback)
{
    if (!fallback)
        return;
    names_close(fallback->names);
    reading_free(&fallback->last);
    free(fallback);
}
