/* Who waits on each CPU, and how a record about them is made and sent. */
#pragma once

#include "bpf/spill.h"
#include "bpf/targets.h"
#include "bpf/why_snapshot.h"

/* More would exceed 4.18's instruction limit. Waiters that do not fit take turns. */
#define SNAPSHOTS (OBJECT == 510 ? WHY_SNAPSHOTS : 2)
#define SLOTS 64
#define NO_SLOT SLOTS

struct active_irq {
    uint64_t start_ns;
    struct irqaction___why *action;
    uint32_t kind, number;
};

struct why_cpu {
    struct why_counts sent;
    uint64_t search_steps;
    struct rq *rq;
    /* Atomic, because a migration adds to it without this CPU's lock. */
    uint64_t waiting;
    /*
     * Only waiters in `slots` get snapshots. A migration can race with this CPU for a slot; one
     * waiter then misses its snapshots until the CPU next has no waiters.
     */
    uint64_t taken_slots;
    uint64_t next_slot;
    uint64_t snapshot_ns;
    struct task_struct *slots[SLOTS];

    /* Only this CPU touches the rest. */
    struct active_irq hard, soft;
    uint64_t in_bare_timer;
    struct list_head *searched;
    uint64_t irq_count;
    struct why_interruptions pending;
} __attribute__((aligned(64)));
_Static_assert(sizeof(struct why_cpu) <= WHY_CPU_STATE_SIZE, "the reader's copy is too small");
_Static_assert(offsetof(struct why_cpu, rq) == offsetof(struct why_cpu_head, rq),
               "the reader knows how it begins");

struct queued_task {
    uint64_t since_ns, run_delay_ns;
    uint32_t cpu, slot;
};

MAP(cpus, MAP_ARRAY, uint32_t, struct why_cpu, 1, 0);
MAP(waiters, MAP_HASH, uint32_t, struct queued_task, WHY_WAITERS, 0);
MAP(wakers, MAP_HASH, uint32_t, struct why_waker, 4096, 0);
MAP(drafts, MAP_PERCPU_ARRAY, uint32_t, union why_record, 1, 0);
MAP(spilled, MAP_HASH, uint64_t, union why_record, 1024, 0);
MAP(records, MAP_PERF_RINGS, uint32_t, uint32_t, 0, 0);

INLINE struct why_cpu *cpu_state(uint32_t cpu)
{
    return map_lookup(&cpus, &cpu);
}

INLINE struct rq *task_runqueue(enum trust how, struct task_struct *task)
{
    struct cfs_rq *queue = GET(how, task->se.cfs_rq);

    return GET(how, queue->rq);
}

INLINE uint64_t task_run_delay_ns(struct task_struct *task)
{
    struct task_struct___why *fields = (void *)task;

    return FIELD_EXISTS(fields->sched_info.run_delay) ? PEEK(fields->sched_info.run_delay) : 0;
}

INLINE void describe(enum trust how, struct why_task *copy, struct task_struct *task)
{
    struct task_struct *leader = GET(how, task->group_leader);

    COPY(copy->host_tid, task->pid);
    COPY(copy->host_pid, task->tgid);
    copy->tid = task_visible_tid(how, task);
    copy->pid = task_visible_pid(how, task);
    copy->group = task_cpu_group(how, task);
    copy->unit = task_unit(how, task);
    COPY(copy->prio, task->prio);
    copy->policy = GET(how, ((struct task_struct___why *)task)->policy);
    copy->is_kernel = (GET(how, task->flags) & PF_KTHREAD) != 0;
    COPY(copy->comm, task->comm);
    COPY(copy->process, leader->comm);
}

/* `running_ns` lets the reducer date a switch for which the kernel fired no tracepoint. */
INLINE void describe_running(enum trust how, struct why_boundary *record, struct task_struct *task,
                             uint64_t clock_ns)
{
    struct task_struct___why *fields = (void *)task;

    describe(how, &record->task, task);
    record->running_ns = 0;
    if (FIELD_EXISTS(fields->sched_info.last_arrival))
        record->running_ns = clock_ns - PEEK(fields->sched_info.last_arrival);
}

/* The counters are read before the clock, so that every record they count sorts earlier. */
INLINE void stamp(struct why_head *head, enum why_type type, struct why_cpu *state, uint32_t cpu)
{
    head->type = type;
    head->count = 0;
    head->cpu = cpu;
    head->locked_before = state->sent.locked;
    head->local_before = state->sent.local;
    head->time_ns = monotonic_ns();
}

INLINE struct why_boundary *begin(enum why_type type, struct why_cpu *state, uint32_t cpu)
{
    uint32_t zero = 0;
    struct why_boundary *record = map_lookup(&drafts, &zero);

    if (record) {
        stamp(&record->head, type, state, cpu);
        record->flags = 0;
    }
    return record;
}

INLINE void send(void *context, struct why_boundary *record, uint64_t tail_size)
{
    BARRIER();
    uint64_t size = offsetof(struct why_boundary, snaps) +
                    record->head.count * sizeof(struct why_snapshot) + tail_size;

    OPAQUE(size);
    if (size <= sizeof(*record))
        output_or_spill(context, &records, &spilled, record, size);
}

/* The position of the lowest set bit, without a branch; 64 if there is none. */
INLINE uint64_t lowest_bit(uint64_t bits)
{
    uint64_t below = (bits & -bits) - 1;

    OPAQUE(below);
    return (uint64_t)__builtin_popcountll(below);
}

INLINE uint64_t slot_bit(uint64_t slot)
{
    return (uint64_t)(slot < SLOTS) << (slot % SLOTS);
}

INLINE uint32_t take_slot(struct why_cpu *state, struct task_struct *task)
{
    uint64_t slot = lowest_bit(~state->taken_slots);

    __sync_fetch_and_add(&state->waiting, 1);
    OPAQUE(slot);
    if (slot >= SLOTS)
        return NO_SLOT;
    state->slots[slot] = task;
    state->taken_slots |= UINT64_C(1) << slot;
    return slot;
}

INLINE void free_slot(const struct queued_task *waiter)
{
    struct why_cpu *state = cpu_state(waiter->cpu);

    if (!state)
        return;
    __sync_fetch_and_add(&state->waiting, -1);
    state->taken_slots = state->waiting ? state->taken_slots & ~slot_bit(waiter->slot) : 0;
}

/* Returns the task's slot bit. If `waiters` is full, the wait ends as WHY_NEXT_WAITED_UNSEEN. */
INLINE uint64_t start_waiting(struct why_boundary *record, struct why_cpu *state,
                              struct task_struct *task, uint32_t flag)
{
    uint32_t host_tid = record->task.host_tid;
    struct queued_task waiter = {
        .since_ns = record->head.time_ns,
        .run_delay_ns = task_run_delay_ns(task),
        .cpu = record->head.cpu,
        .slot = take_slot(state, task),
    };

    if (map_update(&waiters, &host_tid, &waiter, 0) != 0) {
        free_slot(&waiter);
        record->flags |= WHY_ALREADY_WAITING;
        return 0;
    }
    record->flags |= flag;
    return slot_bit(waiter.slot);
}

/* Returns whether the thread was waiting. */
INLINE bool stop_waiting(uint32_t host_tid)
{
    struct queued_task *waiter = map_lookup(&waiters, &host_tid);

    if (!waiter)
        return false;
    free_slot(waiter);
    map_delete(&waiters, &host_tid);
    return true;
}

/* Snapshots the slots in the `urgent` mask first, then the others round-robin. */
INLINE void take_snapshots(struct why_boundary *record, struct why_cpu *state, uint64_t urgent)
{
    uint64_t others = state->taken_slots & ~urgent;

    state->snapshot_ns = record->head.time_ns;
    UNROLL_FOR_4_18
    for (int i = 0; i < SNAPSHOTS; i++) {
        uint64_t slot = lowest_bit(urgent);

        if (!urgent) {
            uint64_t ahead = others & UINT64_MAX << (state->next_slot % SLOTS);
            slot = lowest_bit(ahead ? ahead : others);
            state->next_slot = slot + 1;
        }
        OPAQUE(slot);
        if (slot >= SLOTS)
            return;
        urgent &= urgent - 1;
        others &= ~(UINT64_C(1) << slot);
        record->head.count = i + 1;
        take_snapshot(&record->snaps[i], state->slots[slot], record->head.cpu);
    }
}
