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
#include "model/builder.h"
#include "os/clock.h"
#include "os/cpu_times.h"
#include "os/files.h"
#include "os/host_name.h"
#include "os/thread_times.h"
#include "workloads/classify.h"
#include "workloads/names.h"
#include "workloads/resolver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

/* Every counter at one moment. */
struct proc_counters {
    uint64_t at_ns;
    uint32_t cpu_count;
    struct cpu_times host;
    struct index run_ns, waited_ns, runnable; /* by thread id */
    struct index throttled_ns;                /* by cgroup_key(); absent if none */
};

struct fallback {
    const char *root;
    struct names *names;
    struct proc_counters last;
};

/* One scan of /proc and cgroupfs. The first only fills `now`. */
struct proc_scan {
    struct names *names;
    const struct cgroup_layout *layout;
    const struct proc_counters *last;
    struct proc_counters now;

    struct builder *builder;    /* NULL in the first */
    struct index waited_on_cpu; /* by account and CPU */
    struct index limits_seen;   /* by account and cgroup */
};

static void counters_free(struct proc_counters *counters)
{
    index_free(&counters->run_ns);
    index_free(&counters->waited_ns);
    index_free(&counters->runnable);
    index_free(&counters->throttled_ns);
}

/* A counter that went back belongs to a new thread or cgroup with the same id or path. */
static uint64_t growth(uint64_t before, uint64_t after)
{
    return after >= before ? after - before : after;
}

static void note_throttling(void *context, uint32_t id, uint32_t parent_id, const char *path)
{
    struct proc_scan *scan = context;
    uint64_t throttled_ns = cgroup_throttled_ns(&scan->layout->cpu, path);

    (void)id, (void)parent_id;
    if (throttled_ns)
        index_put(&scan->now.throttled_ns, cgroup_key(KIND_WORKLOAD, path))->number = throttled_ns;
}

/* Takes over the reference. */
static struct account *account_of(struct proc_scan *scan, const struct identity *bare)
{
    struct account *account = builder_party(scan->builder, bare);

    names_request(scan->names, bare);
    identity_release(bare);
    return account;
}

/* Adds each limit on the path to the victim, once however many of its threads are below it. */
static void add_limits(struct proc_scan *scan, struct account *victim, char *path)
{
    for (char *slash; (slash = strrchr(path, '/')) && slash[1]; *slash = '\0') {
        uint64_t key = cgroup_key(KIND_WORKLOAD, path);
        uint64_t ns = growth(index_number(&scan->last->throttled_ns, key),
                             index_number(&scan->now.throttled_ns, key));

        if (!ns ||
            index_put(&scan->limits_seen, hash_string(victim->identity->key, path))->number++)
            continue;
        victim->row.throttled_ns += ns;
        account_add_limiter(victim, account_of(scan, identity_from_path(key, KIND_WORKLOAD, path)),
                            ns);
    }
}

/* However many threads queue on a CPU, their workload waits there for at most the whole time. */
static void add_times(struct proc_scan *scan, struct account *victim, unsigned cpu,
                      struct thread_times times)
{
    uint64_t span_ns = scan->builder->totals.duration_ns, run_ns = min_u64(times.run_ns, span_ns);
    struct index_cell *so_far =
        index_put(&scan->waited_on_cpu, (uint64_t)victim->number << 32 | cpu);
    uint64_t waited_ns = min_u64(times.waited_ns, span_ns - max_u64(run_ns, so_far->number));

    so_far->number += waited_ns;
    victim->row.external_ns += waited_ns; /* until split_waiting() */
    victim->row.run_ns += run_ns;
    victim->run_ns += run_ns;
}

static void add_thread(struct proc_scan *scan, int tid, unsigned cpu, struct thread_times times)
{
    struct task_cgroups cgroups;
    struct error ignored;
    const struct identity *bare = resolve_thread(scan->layout, tid, &cgroups, &ignored);
    struct account *victim =
        bare ? account_of(scan, bare) : builder_special(scan->builder, KEY_UNKNOWN);

    victim->has_row = true;
    victim->row.blind_spots = BLIND_NO_TRACER;
    add_times(scan, victim, cpu, times);
    if (bare)
        add_limits(scan, victim, cgroups.cpu);
}

static bool read_thread(int tasks, int tid, struct thread_times *times, struct thread_stat *state)
{
    char path[32], text[1024];

    snprintf(path, sizeof(path), "%d/schedstat", tid);
    if (!thread_times_read(tasks, path, times))
        return false;
    snprintf(path, sizeof(path), "%d/stat", tid);
    return file_read_small(tasks, path, text, sizeof(text)) && thread_stat_parse(text, state);
}

static bool visit_thread(void *context, int tasks, const char *name)
{
    struct proc_scan *scan = context;
    uint64_t tid = strtoul(name, NULL, 10);
    struct thread_times times;
    struct thread_stat state;

    if (!tid || !read_thread(tasks, (int)tid, &times, &state) || state.is_kernel)
        return true;
    index_put(&scan->now.run_ns, tid)->number = times.run_ns;
    index_put(&scan->now.waited_ns, tid)->number = times.waited_ns;
    if (state.is_runnable)
        index_put(&scan->now.runnable, tid);
    if (!scan->builder)
        return true;
    times.run_ns = growth(index_number(&scan->last->run_ns, tid), times.run_ns);
    times.waited_ns = growth(index_number(&scan->last->waited_ns, tid), times.waited_ns);
    /* A starved thread's counters stand still until it runs. */
    if (!times.run_ns && state.is_runnable && index_find(&scan->last->runnable, tid))
        times.waited_ns = scan->builder->totals.duration_ns;
    if (times.run_ns || times.waited_ns)
        add_thread(scan, (int)tid, state.last_cpu, times);
    return true;
}

static bool visit_process(void *scan, int proc, const char *name)
{
    char path[NAME_MAX + sizeof("/task")];

    if (text_is_all(name, DIGITS)) {
        snprintf(path, sizeof(path), "%s/task", name);
        directory_list(openat(proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC), visit_thread, scan);
    }
    return true;
}

/* On success `now` becomes `last`. */
static int run_scan(struct fallback *fallback, struct proc_scan *scan, struct error *error)
{
    const char *proc = scan->layout->proc;
    int status = 0;

    if (scan->layout->cpu.present)
        status = cgroup_walk(&scan->layout->cpu, note_throttling, scan, error);
    if (!status && !directory_list(open(proc, O_PATH | O_CLOEXEC), visit_process, scan))
        status = fail(error, ERROR_FAILED, "cannot list %s: %s", proc, strerror(errno));
    if (!status && !scan->now.run_ns.count)
        status = fail(error, ERROR_UNSUPPORTED,
                      "%s does not say how long threads wait; that needs CONFIG_SCHEDSTATS, or "
                      "delay accounting",
                      proc);
    counters_free(status ? &scan->now : &fallback->last);
    if (!status)
        fallback->last = scan->now;
    index_free(&scan->waited_on_cpu);
    index_free(&scan->limits_seen);
    return status;
}

static struct proc_scan begin_scan(const struct fallback *fallback)
{
    const struct cgroup_layout *layout = names_layout(fallback->names);
    struct proc_scan scan = {
        .names = fallback->names,
        .layout = layout,
        .last = &fallback->last,
        .now = {.at_ns = clock_monotonic_ns()},
    };

    scan.now.cpu_count = cpu_times_read(layout->proc, &scan.now.host, NULL, 0);
    return scan;
}

struct fallback *fallback_open(const struct trace_options *options, struct error *error)
{
    struct names *names = trace_open_names(options, error);

    if (!names)
        return NULL;
    struct fallback *fallback = allocate(1, sizeof(*fallback));
    fallback->names = names;
    fallback->root = options->root;

    struct proc_scan scan = begin_scan(fallback);
    if (!run_scan(fallback, &scan, error))
        return fallback;
    fallback_close(fallback);
    return NULL;
}

static struct interval totals_between(const struct proc_counters *last,
                                      const struct proc_counters *now)
{
    struct interval totals = {
        .end_wall_ns = clock_wall_ns(),
        .duration_ns = now->at_ns - last->at_ns,
        .sample = 1,
        /* The column is 0 where the hypervisor does not tell. */
        .knowledge = now->host.stolen_ns ? KNOWS_STEAL_TIME : 0,
        .cpu_count = now->cpu_count,
        .busy_ns = now->host.busy_ns - min_u64(last->host.busy_ns, now->host.busy_ns),
        .stolen_ns = now->host.stolen_ns - min_u64(last->host.stolen_ns, now->host.stolen_ns),
    };

    return totals;
}

/* Takes out of a victim's waiting what its limits explain, and charges the rest to `unknown`. */
static void split_waiting(struct account *victim, const struct account *unknown)
{
    struct row *row = &victim->row;

    row->throttled_ns = min_u64(row->throttled_ns, row->external_ns);
    if (!row->throttled_ns)
        index_free(&victim->limiters);
    account_blame(victim, culprit_of(unknown, false), row->external_ns - row->throttled_ns);
    row->external_ns = 0;
}

struct interval *fallback_cut(struct fallback *fallback, uint64_t name_timeout_ns,
                              struct error *error)
{
    struct proc_scan scan = begin_scan(fallback);
    struct builder builder = {.totals = totals_between(scan.last, &scan.now)};
    const struct account *unknown = builder_special(&builder, KEY_UNKNOWN);
    struct interval *interval = NULL;

    host_name(fallback->root, builder.totals.host);
    scan.builder = &builder;
    if (run_scan(fallback, &scan, error) == 0) {
        names_settle(fallback->names, name_timeout_ns);
        for (size_t i = 0; i < builder.count; i++) {
            split_waiting(builder.accounts[i], unknown);
            names_complete(fallback->names, &builder.accounts[i]->identity);
        }
        interval = builder_finish(&builder);
    }
    builder_free(&builder);
    return interval;
}

void fallback_close(struct fallback *fallback)
{
    if (!fallback)
        return;
    names_close(fallback->names);
    counters_free(&fallback->last);
    free(fallback);
}
