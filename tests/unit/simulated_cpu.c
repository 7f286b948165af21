#include "simulated_cpu.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_SLOT = 2,
    FIRST_UNIT = 50000,
    THREAD_STEP = 10000,
};

uint32_t simulated_random(struct simulated_cpu *cpu)
{
    cpu->seed = hash_bytes(0, &cpu->seed, sizeof(cpu->seed));
    return cpu->seed >> 32;
}

void simulated_mkdir(struct reducer *reducer, uint32_t inode, uint32_t parent, const char *name)
{
    struct cgroup_record record = {.kind = RECORD_CGROUP_MADE, .id = inode, .parent_id = parent};

    snprintf(record.name, sizeof(record.name), "%s", name);
    task_map_take_record(&reducer->tasks, &record, sizeof(record));
}

void simulated_process(struct reducer *reducer, uint32_t tgid, uint32_t unit, const char *comm,
                       bool is_kernel_thread)
{
    struct thread_record record = {.kind = RECORD_THREAD,
                                   .tid = tgid,
                                   .tgid = tgid,
                                   .unit = unit,
                                   .is_kernel_thread = is_kernel_thread};

    snprintf(record.comm, sizeof(record.comm), "%s", comm);
    snprintf(record.name, sizeof(record.name), "%s", comm);
    task_map_take_record(&reducer->tasks, &record, sizeof(record));
}

static uint32_t tid_of(int group, int thread)
{
    return group == NOBODY ? 0 : FIRST_TGID + group + thread * THREAD_STEP;
}

void simulated_unit(struct reducer *reducer, int group, enum placement placement)
{
    struct thread_record record = {RECORD_THREAD, .tgid = tid_of(group, 0),
                                   .unit = FIRST_UNIT + group, .name = "worker", .comm = "daemon"};
    char name[32];

    snprintf(name, sizeof(name), "g%d.service", group);
    tree_add(&reducer->tasks.cpu_tree, record.unit, ROOT_INODE, name);
    snprintf(name, sizeof(name), "g%d.slice", group);
    if (placement == IN_SHARED_GROUP)
        tree_add(&reducer->tasks.cpu_tree, FIRST_INODE + group, ROOT_INODE, name);
    for (int thread = 0; thread < SIMULATED_THREADS; thread++) {
        record.tid = tid_of(group, thread);
        task_map_take_record(&reducer->tasks, &record, sizeof(record));
    }
}

struct reducer *simulated_reducer(uint32_t cpu_count, int group_count)
{
    struct reducer *reducer = reducer_open(&(struct reducer_shape){.cpu_count = cpu_count});

    tree_add(&reducer->tasks.cpu_tree, ROOT_INODE, 0, "");
    for (int i = 0; i < group_count; i++) {
        char name[COMM_SIZE];
        snprintf(name, sizeof(name), "g%d", i);
        simulated_mkdir(reducer, FIRST_INODE + i, ROOT_INODE, name);
        simulated_process(reducer, FIRST_TGID + i, FIRST_INODE + i, name, false);
    }
    return reducer;
}

struct simulated_cpu *simulated_cpu_new(struct reducer *reducer, uint32_t number, int group_count,
                                        uint64_t seed)
{
    struct simulated_cpu *cpu = allocate(1, sizeof(*cpu));

    cpu->number = number;
    cpu->group_count = group_count;
    cpu->runner = NOBODY;
    cpu->logged_runner.flags = TASK_IDLE;
    cpu->seed = seed;
    cpu->now_ns = UINT64_C(1) << 40;
    for (int i = 0; i < group_count; i++)
        cpu->groups[i].inode = FIRST_INODE + i;
    simulated_scan(cpu, reducer);
    return cpu;
}

void simulated_cpu_free(struct simulated_cpu *cpu)
{
    free(cpu->batches);
    free(cpu);
}

static void make_room(struct simulated_cpu *cpu)
{
    if (cpu->batch_count && cpu->end <= BATCH_ENTRIES - HOOK_ENTRIES)
        return;
    if (cpu->batch_count) {
        cpu->batches[cpu->batch_count - 1].header.end = cpu->end;
        cpu->earlier_opened_ns = cpu->batches[cpu->batch_count - 1].header.opened_ns;
    }
    union batch *batch = APPEND(cpu->batches, cpu->batch_count, cpu->batch_capacity);
    struct cfs_rq_sample *listed = (struct cfs_rq_sample *)&batch->entries[BATCH_HEADER_ENTRIES];

    batch->header = (struct batch_header){.magic = BLAME_MAGIC,
                                          .cpu = cpu->number,
                                          .sequence = ++cpu->sequence,
                                          .opened_ns = cpu->logged_ns,
                                          .runner = cpu->logged_runner,
                                          .runner_tid = cpu->logged_tid,
                                          .exact_from_ns = UINT64_MAX};
    for (int i = 0; i < cpu->group_count; i++)
        if (cpu->groups[i].listed.tasks)
            listed[batch->header.listed++] = cpu->groups[i].listed;
    cpu->end = batch_first_entry(batch->header.listed);
}

static void append(struct simulated_cpu *cpu, struct log_entry entry)
{
    entry.time_ns = entry.time_ns ? entry.time_ns : cpu->now_ns;
    cpu->logged_ns = entry.time_ns;
    union batch *batch = &cpu->batches[cpu->batch_count - 1];
    uint64_t *exact_from_ns = &batch->header.exact_from_ns;

    batch->entries[cpu->end++] = entry;
    if ((entry.tag & TAG_KIND_MASK) == ENTRY_THROTTLE)
        *exact_from_ns = min_u64(*exact_from_ns, entry.time_ns);
    if ((entry.tag & TAG_KIND_MASK) == ENTRY_SEEN && !entry.seen[0].group &&
        (cpu->idled_ns <= batch->header.opened_ns ||
         cpu->idled_ns + EXACT_WAIT_NS <= entry.time_ns))
        *exact_from_ns = min_u64(*exact_from_ns, cpu->idled_ns);
    if ((entry.tag & TAG_KIND_MASK) == ENTRY_SWITCH) {
        uint64_t wait_ns = (uint64_t)entry.wait << WAIT_UNIT_SHIFT;

        if (wait_ns >= EXACT_WAIT_NS ||
            (!entry.seen[1].group && entry.time_ns - wait_ns <= cpu->earlier_opened_ns))
            *exact_from_ns = min_u64(*exact_from_ns, entry.time_ns - wait_ns);
        if (entry.seen[0].flags & TASK_IDLE)
            cpu->idled_ns = entry.time_ns;
        cpu->logged_tid = entry.tag >> TAG_SUBJECT_SHIFT;
        cpu->switched_ns = entry.time_ns;
        cpu->logged_runner = entry.seen[1];
    }
}

void simulated_log(struct simulated_cpu *cpu, struct log_entry entry)
{
    make_room(cpu);
    append(cpu, entry);
}

struct cfs_rq_sample simulated_sample(const struct simulated_cpu *cpu, int group)
{
    if (group == NOBODY)
        return (struct cfs_rq_sample){.flags = TASK_IDLE};
    if (cpu->groups[group].placement == IN_ROOT_GROUP)
        return (struct cfs_rq_sample){0};
    return (struct cfs_rq_sample){.group = cpu->groups[group].inode,
                                  .slot = FIRST_SLOT + group,
                                  .tasks = cpu->groups[group].tasks,
                                  .flags = cpu->groups[group].is_throttled ? SEEN_THROTTLED : 0};
}

static struct throttle_reading read_clock(const struct simulated_cpu *cpu, int group)
{
    const struct simulated_group *state = &cpu->groups[group];

    return (struct throttle_reading){.total_ns = state->throttled_total_ns,
                                     .clock = cpu->now_ns >> THROTTLE_UNIT_SHIFT,
                                     .elapsed = (cpu->now_ns - state->throttled_at_ns) >>
                                                THROTTLE_UNIT_SHIFT};
}

static struct cfs_rq_sample watch(struct simulated_cpu *cpu, int group)
{
    struct cfs_rq_sample seen = simulated_sample(cpu, group);

    if (group == NOBODY)
        return seen;
    if ((seen.flags | cpu->groups[group].listed.flags) & SEEN_THROTTLED)
        append(cpu, (struct log_entry){.tag = ENTRY_THROTTLE | seen.slot << TAG_SUBJECT_SHIFT,
                                       .limiter = seen.flags ? cpu->groups[group].limiter : 0,
                                       .throttle = read_clock(cpu, group)});
    cpu->groups[group].listed = seen.tasks ? seen : (struct cfs_rq_sample){0};
    return seen;
}

static unsigned queued_tasks(const struct simulated_cpu *cpu, int group)
{
    return cpu->groups[group].tasks - (cpu->runner == group);
}

void simulated_pass(struct simulated_cpu *cpu, uint64_t ns)
{
    cpu->now_ns += ns;
    for (int i = 0; i < cpu->group_count && cpu->group_count <= TRUE_GROUPS; i++) {
        struct truth *truth = &cpu->truth[i];
        truth->run_ns += cpu->runner == i ? ns : 0;
        if (!queued_tasks(cpu, i))
            continue;
        if (cpu->groups[i].is_throttled)
            truth->throttled_ns += ns;
        else if (cpu->runner == NOBODY)
            truth->idle_wake_ns += ns;
        else
            truth->behind_ns[cpu->runner] += ns;
    }
}

/* A thread that waits, or one that sleeps. A workload in its own group has just number 0. */
static int pick_thread(struct simulated_cpu *cpu, int group, bool waits)
{
    if (group == NOBODY || !cpu->groups[group].placement)
        return 0;
    for (int thread = (int)(simulated_random(cpu) % SIMULATED_THREADS);;
         thread = (thread + 1) % SIMULATED_THREADS)
        if ((cpu->groups[group].queued_ns[thread] != 0) == waits &&
            (group != cpu->runner || thread != cpu->runner_thread))
            return thread;
}

static void change_tasks(struct simulated_cpu *cpu, int group, bool wakes)
{
    int thread = pick_thread(cpu, group, !wakes);

    cpu->groups[group].tasks += wakes ? 1 : -1;
    cpu->groups[group].queued_ns[thread] = wakes ? cpu->now_ns : 0;
    make_room(cpu);
    append(cpu, (struct log_entry){.tag = (wakes ? ENTRY_WAKEUP : ENTRY_SEEN) |
                                          tid_of(group, thread) << TAG_SUBJECT_SHIFT,
                                   .seen = {watch(cpu, group)}});
}

void simulated_wake(struct simulated_cpu *cpu, int group)
{
    change_tasks(cpu, group, true);
}

void simulated_migrate_away(struct simulated_cpu *cpu, int group)
{
    change_tasks(cpu, group, false);
}

void simulated_switch(struct simulated_cpu *cpu, bool prev_sleeps, int next)
{
    struct log_entry entry = {.tag = ENTRY_SWITCH, .wait = 1 + simulated_random(cpu) % 10000};
    int thread = pick_thread(cpu, next, true);

    make_room(cpu);
    if (cpu->runner != NOBODY) {
        cpu->groups[cpu->runner].tasks -= prev_sleeps;
        cpu->groups[cpu->runner].queued_ns[cpu->runner_thread] = prev_sleeps ? 0 : cpu->now_ns;
        entry.tag |= prev_sleeps ? 0 : TAG_RUNNABLE;
    }
    if (next != NOBODY && cpu->groups[next].placement) {
        entry.wait = 1 + ((cpu->now_ns - cpu->groups[next].queued_ns[thread]) >> WAIT_UNIT_SHIFT);
        cpu->groups[next].queued_ns[thread] = 0;
    }
    entry.tag |= tid_of(next, thread) << TAG_SUBJECT_SHIFT;
    entry.wait *= next != NOBODY;
    entry.seen[0] = watch(cpu, cpu->runner);
    entry.seen[1] = watch(cpu, next);
    cpu->runner = next;
    cpu->runner_thread = thread;
    append(cpu, entry);
}

void simulated_throttle(struct simulated_cpu *cpu, int group, uint32_t limiter)
{
    cpu->groups[group].is_throttled = true;
    cpu->groups[group].limiter = limiter;
    cpu->groups[group].throttled_at_ns = cpu->now_ns;
}

void simulated_release(struct simulated_cpu *cpu, int group)
{
    cpu->groups[group].is_throttled = false;
    cpu->groups[group].throttled_total_ns += cpu->now_ns - cpu->groups[group].throttled_at_ns;
}

int simulated_pick(struct simulated_cpu *cpu)
{
    int start = (int)(simulated_random(cpu) % cpu->group_count);

    for (int i = 0; i < cpu->group_count; i++) {
        int group = (start + i) % cpu->group_count;
        if (queued_tasks(cpu, group) && !cpu->groups[group].is_throttled)
            return group;
    }
    return NOBODY;
}

void simulated_step(struct simulated_cpu *cpu, bool may_throttle)
{
    /* In whole units of the throttle clock, so that the sums can be exact. */
    simulated_pass(cpu, (uint64_t)(1 + simulated_random(cpu) % 600) << THROTTLE_UNIT_SHIFT);
    int group = (int)(simulated_random(cpu) % cpu->group_count);
    unsigned choice = simulated_random(cpu) % 100;

    if (choice < 38) {
        if (cpu->groups[group].tasks < 4)
            simulated_wake(cpu, group);
    } else if (choice < 41) {
        if (queued_tasks(cpu, group))
            simulated_migrate_away(cpu, group);
    } else if (choice < 50 && cpu->groups[group].is_throttled) {
        simulated_release(cpu, group);
    } else if (choice < 44 && may_throttle && cpu->runner != NOBODY &&
               cpu->groups[cpu->runner].placement != IN_ROOT_GROUP) {
        simulated_throttle(cpu, cpu->runner, cpu->groups[cpu->runner].inode);
        simulated_switch(cpu, false, simulated_pick(cpu));
    } else {
        int next = simulated_pick(cpu);
        if (next != NOBODY || cpu->runner != NOBODY)
            simulated_switch(cpu, next == NOBODY || choice >= 54, next);
    }
}

static void keep_open_batch(struct simulated_cpu *cpu)
{
    if (cpu->batch_count > 1) {
        cpu->batches[0] = cpu->batches[cpu->batch_count - 1];
        cpu->batch_count = 1;
    }
}

void simulated_deliver(struct simulated_cpu *cpu, struct reducer *reducer, uint64_t lost)
{
    for (size_t i = 0; i < cpu->batch_count; i++)
        if (cpu->batches[i].header.sequence != lost)
            reducer_take_batch(reducer, cpu->number, &cpu->batches[i],
                               i + 1 < cpu->batch_count ? BATCH_ENTRIES : cpu->end);
    keep_open_batch(cpu);
}

void simulated_scan(struct simulated_cpu *cpu, struct reducer *reducer)
{
    struct rq_scan scan = {
        .has_runner = true,
        .is_whole = true,
        .cpu = {.clock_ns = cpu->now_ns - cpu->silent_ns,
                .switched_ns = cpu->switched_ns,
                .moved_ns = cpu->moved_ns,
                .irq_ns = cpu->irq_ns,
                .counts = cpu->counts,
                .online = 1},
        .runner = {.seen = simulated_sample(cpu, cpu->runner),
                   .tid = cpu->runner == NOBODY ? cpu->logged_tid
                                                : tid_of(cpu->runner, cpu->runner_thread)},
    };

    for (int i = 0; i < cpu->group_count; i++) {
        const struct simulated_group *group = &cpu->groups[i];

        for (int thread = 0; queued_tasks(cpu, i) && thread < SIMULATED_THREADS; thread++)
            if (group->placement ? group->queued_ns[thread] : !thread)
                *APPEND(scan.queued, scan.queued_count, scan.queued_capacity) =
                    (struct scanned_task){.seen = simulated_sample(cpu, i),
                                          .queued_ns = group->placement ? group->queued_ns[thread]
                                                                        : cpu->switched_ns,
                                          .read_ns = cpu->now_ns,
                                          .throttle = read_clock(cpu, i),
                                          .limiter = group->limiter,
                                          .tid = tid_of(i, thread)};
    }
    if (cpu->other.tid)
        *APPEND(scan.queued, scan.queued_count, scan.queued_capacity) = cpu->other;
    if (cpu->runner == NOBODY && cpu->logged_tid)
        scan.runner.seen = cpu->logged_runner;
    reducer_take_scan(reducer, cpu->number, &scan, cpu->now_ns);
    free(scan.queued);
}

static void take_batch(void *reducer, uint32_t cpu, const union batch *batch, uint32_t end)
{
    reducer_take_batch(reducer, cpu, batch, end);
}

struct log_reader *simulated_reader(struct reducer *reducer, uint32_t ring_batches, double sample)
{
    struct log_reader *reader = allocate(1, sizeof(*reader));
    uint32_t cpus = reducer->cpu_count;
    struct cpu_state *states = allocate(cpus, sizeof(*states));

    log_reader_open(reader, NULL, (struct log_shape){cpus, cpus, ring_batches}, reducer, take_batch,
                    reducer);
    reader->mapped_cpus = states;
    reader->mapped_batches = allocate((size_t)cpus * ring_batches, sizeof(union batch));
    reader->sampler = (struct sampler){sample, .random = 1};
    return reader;
}

void simulated_reader_free(struct log_reader *reader)
{
    free((void *)reader->mapped_cpus);
    free((void *)reader->mapped_batches);
    log_reader_close(reader);
    free(reader);
}

uint64_t simulated_publish(struct simulated_cpu *cpu, struct log_reader *reader)
{
    uint32_t count = reader->shape.online_batches;
    union batch *ring = (union batch *)&reader->mapped_batches[(size_t)cpu->number * count];

    for (size_t i = 0; i < cpu->batch_count; i++)
        ring[cpu->batches[i].header.sequence % count] = cpu->batches[i];
    keep_open_batch(cpu);
    return ((struct cpu_state *)reader->mapped_cpus)[cpu->number].cursor =
               cpu->sequence * BATCH_ENTRIES + cpu->end;
}
