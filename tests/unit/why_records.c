#include "why_records.h"

#include "check.h"

#include <stdio.h>

#define TASKS 10
#define WEIGHT (UINT64_C(1024) << 10)

struct why_task made_task(uint32_t tid)
{
    struct why_task task = {tid, tid, tid, tid, .group = tid, .prio = 120};

    snprintf(task.comm, sizeof(task.comm), "task%u", tid);
    memcpy(task.process, task.comm, sizeof(task.comm));
    return task;
}

union why_record made_record(enum why_type type, uint64_t time_ns, uint32_t cpu, uint32_t tid)
{
    union why_record record;

    memset(&record, 0, sizeof(record));
    record.head = (struct why_head){time_ns, type, .cpu = cpu};
    if (type != WHY_INTERRUPTED)
        record.boundary.task = made_task(tid);
    return record;
}

void made_add_snapshot(union why_record *record, struct why_snapshot snap)
{
    record->boundary.snaps[record->head.count++] = snap;
}

void made_send(struct made_stream *stream, union why_record record)
{
    struct why_counts *sent = &stream->sent[record.head.cpu];
    enum why_type type = record.head.type;

    record.head.locked_before = sent->locked;
    record.head.local_before = sent->local;
    if (type == WHY_WAKEUP || type == WHY_SWITCH || type == WHY_MIGRATION)
        sent->locked++;
    else if (type != WHY_STOP)
        sent->local++;
    if (!stream->lose_next)
        stream->listener(stream->context, &(struct why_event){EVENT_RECORD, .record = &record});
    stream->lose_next = false;
}

/* The vruntimes lie around the point where 64 bits wrap, as a new queue's do. */
struct why_snapshot made_pick_state(uint32_t tid, int64_t lead_ns, int64_t deadline_gap_ns)
{
    const uint64_t curr = UINT64_MAX - 5, deadline = curr + 3000;

    return (struct why_snapshot){
        tid,
        tid,
        SNAP_FOUND | SNAP_CURR_ON_RQ,
        .depth = 1,
        .own = {curr + lead_ns, deadline + deadline_gap_ns, WEIGHT},
        .pick = {.se = {curr + lead_ns, deadline + deadline_gap_ns, WEIGHT},
                 .curr = {curr, deadline, WEIGHT},
                 .sum = lead_ns * 1024,
                 .sum_weight = 1024,
                 .zero_vruntime = curr,
                 .weight_shift = 10}};
}

struct why_snapshot made_throttle(uint32_t tid, uint64_t for_ns, uint64_t total_ns)
{
    return (struct why_snapshot){tid,
                                 tid,
                                 SNAP_QUOTA | SNAP_FOUND,
                                 .depth = 1,
                                 .throttled_total_ns = total_ns,
                                 .limit = {10000, 100000, -5, for_ns}};
}

struct random_scheduler {
    struct made_stream *stream;
    uint64_t seed, now_ns, waited_ns;
    unsigned loss_odds;
    uint32_t running[MADE_CPUS];
    uint64_t arrived_ns[MADE_CPUS], quiet_since_ns[MADE_CPUS];
    struct {
        bool is_queued;
        uint32_t cpu;
        uint64_t since_ns;
    } tasks[TASKS + 1];
};

static uint32_t below(struct random_scheduler *sim, uint64_t limit)
{
    return (uint32_t)(test_random(&sim->seed) % limit);
}

static bool is_chosen(uint32_t tid)
{
    return tid && tid <= MADE_CHOSEN;
}

static bool waits_on(const struct random_scheduler *sim, uint32_t tid, uint32_t cpu)
{
    return is_chosen(tid) && sim->tasks[tid].is_queued && sim->tasks[tid].cpu == cpu;
}

static void send(struct random_scheduler *sim, union why_record record)
{
    bool takes_snaps = record.head.type != WHY_INTERRUPTED && record.head.type != WHY_MIGRATION;
    unsigned room = record.head.type == WHY_WAKEUP ? 1 : WHY_SNAPSHOTS;

    for (uint32_t tid = 1; takes_snaps && tid <= MADE_CHOSEN && record.head.count < room; tid++) {
        if (!waits_on(sim, tid, record.head.cpu) || !below(sim, 3))
            continue;
        struct why_snapshot snap = below(sim, 4)
                                       ? made_pick_state(tid, (int64_t)below(sim, 200) - 100,
                                                         (int64_t)below(sim, 200) - 100)
                                       : made_throttle(tid, below(sim, 3000), 0);
        snap.throttled_total_ns = below(sim, 2) * (uint64_t)below(sim, 5000);
        made_add_snapshot(&record, snap);
    }
    sim->stream->lose_next = sim->loss_odds && !below(sim, sim->loss_odds);
    made_send(sim->stream, record);
}

static union why_record about_running(struct random_scheduler *sim, enum why_type type,
                                      uint32_t cpu)
{
    union why_record record = made_record(type, sim->now_ns, cpu, sim->running[cpu]);

    record.boundary.running_ns = sim->now_ns - sim->arrived_ns[cpu];
    if (sim->running[cpu] == TASKS)
        record.boundary.task.prio = 50;
    return record;
}

static void enqueue(struct random_scheduler *sim, uint32_t tid, uint32_t cpu)
{
    sim->tasks[tid].is_queued = true;
    sim->tasks[tid].cpu = cpu;
    sim->tasks[tid].since_ns = sim->now_ns;
}

static void simulate_wakeup(struct random_scheduler *sim, uint32_t tid, uint32_t cpu)
{
    bool was_queued = sim->tasks[tid].is_queued;

    for (int i = 0; i < MADE_CPUS; i++)
        if (sim->running[i] == tid)
            return;
    if (!was_queued)
        enqueue(sim, tid, cpu);

    union why_record record = made_record(WHY_WAKEUP, sim->now_ns, sim->tasks[tid].cpu, tid);
    record.boundary.flags = was_queued ? WHY_ALREADY_WAITING : 0;
    record.boundary.host_tid = sim->running[record.head.cpu];
    if (is_chosen(tid))
        send(sim, record);
}

static void simulate_switch(struct random_scheduler *sim, uint32_t next, uint32_t cpu)
{
    union why_record record = about_running(sim, WHY_SWITCH, cpu);
    uint32_t prev = sim->running[cpu];

    if (prev && below(sim, 2)) {
        enqueue(sim, prev, cpu);
        record.boundary.flags |= is_chosen(prev) ? WHY_PREV_WAITS : 0;
    }
    if (is_chosen(next)) {
        record.boundary.flags |= WHY_NEXT_WAITED;
        record.boundary.since_ns = sim->tasks[next].since_ns;
        sim->waited_ns += sim->now_ns - record.boundary.since_ns;
    }
    record.boundary.host_tid = record.boundary.tid = next;
    send(sim, record);
    sim->tasks[next].is_queued = false;
    sim->running[cpu] = next;
    sim->arrived_ns[cpu] = sim->quiet_since_ns[cpu] = sim->now_ns;
}

static void simulate_migration(struct random_scheduler *sim, uint32_t tid, uint32_t destination)
{
    union why_record record = about_running(sim, WHY_MIGRATION, sim->tasks[tid].cpu);

    if (!sim->tasks[tid].is_queued || destination == record.head.cpu)
        return;
    record.boundary.host_tid = tid;
    record.boundary.destination = destination;
    record.boundary.since_ns = sim->tasks[tid].since_ns;
    sim->tasks[tid].cpu = destination;
    if (is_chosen(tid))
        send(sim, record);
}

static void simulate_interrupts(struct random_scheduler *sim, uint32_t cpu)
{
    union why_record record = made_record(WHY_INTERRUPTED, sim->now_ns, cpu, 0);
    uint64_t *at_ns = &sim->quiet_since_ns[cpu];

    for (unsigned left = below(sim, WHY_INTERRUPTS); left--;) {
        struct why_irq_span *irq = &record.interruptions.irqs[record.head.count++];

        irq->start_ns = *at_ns += below(sim, (sim->now_ns - *at_ns) / 8 + 1);
        irq->end_ns = *at_ns += below(sim, (sim->now_ns - *at_ns) / 8 + 1);
        irq->interrupt = (struct why_interrupt){1 + below(sim, 5), below(sim, 12), "eth0"};
    }
    send(sim, record);
}

uint64_t made_simulate(struct made_stream *stream, uint64_t seed, unsigned steps,
                       unsigned loss_odds, uint64_t *end_ns)
{
    struct random_scheduler sim = {stream, seed, .now_ns = 1, .loss_odds = loss_odds};

    while (steps--) {
        uint32_t tid = 1 + below(&sim, TASKS), cpu = below(&sim, MADE_CPUS);
        uint32_t kind = below(&sim, 10);

        sim.now_ns += 1 + below(&sim, 1000);
        if (kind < 3)
            simulate_wakeup(&sim, tid, cpu);
        else if (kind < 5 && sim.tasks[tid].is_queued)
            simulate_switch(&sim, tid, sim.tasks[tid].cpu);
        else if (kind == 5 && sim.running[cpu])
            simulate_switch(&sim, 0, cpu);
        else if (kind == 6)
            simulate_migration(&sim, tid, cpu);
        else if (kind == 7)
            simulate_interrupts(&sim, cpu);
        else
            send(&sim, about_running(&sim, WHY_TICK, cpu));
    }
    for (uint32_t tid = 1; tid <= MADE_CHOSEN; tid++)
        if (sim.tasks[tid].is_queued)
            sim.waited_ns += sim.now_ns - sim.tasks[tid].since_ns;
    for (uint32_t cpu = 0; cpu < MADE_CPUS; cpu++)
        made_send(stream, made_record(WHY_STOP, sim.now_ns, cpu, 0));
    *end_ns = sim.now_ns;
    return sim.waited_ns;
}
