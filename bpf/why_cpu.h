/* Who waits on each CPU, and how a record about them is made and sent. */
#pragma once

#include "bpf/spill.h"
#include "bpf/targets.h"
#include "bpf/why_look.h"

/* The 4.18 verifier has room for no more. With more waiters than looks, they take turns. */
#define LOOKS (OBJECT == 510 ? WHY_LOOKS : 2)
#define SEATS 64
#define NO_SEAT SEATS

struct handling {
    uint64_t start_ns;
    struct irqaction___why *action;
    uint32_t kind, number;
};

struct cpu {
    struct why_counts sent;
    uint64_t search_steps;
    struct rq *rq;
    /* Atomic, because a migration adds to it without this CPU's lock. */
    uint64_t waiting;
    /*
     * The first waiters have a seat, where they can be looked at. An arrival from another CPU can
     * race for one, which costs some looks until the CPU next has no waiter.
     */
    uint64_t taken_seats;
    uint64_t next_seat;
    uint64_t looked_ns;
    struct task_struct *seats[SEATS];

    /* Only this CPU touches the rest. */
    struct handling hard, soft;
    uint64_t in_bare_timer;
    struct list_head *searched;
    uint64_t piece_count;
    struct why_interruptions pending;
} __attribute__((aligned(64)));
_Static_assert(sizeof(struct cpu) <= WHY_CPU_STATE_SIZE, "the reader's copy is too small");
_Static_assert(offsetof(struct cpu, rq) == offsetof(struct why_cpu_head, rq),
               "the reader knows how it begins");

struct waiter {
    uint64_t since_ns, run_delay_ns;
    uint32_t cpu, seat;
};

MAP(cpus, MAP_ARRAY, uint32_t, struct cpu, 1, 0);
MAP(waiters, MAP_HASH, uint32_t, struct waiter, WHY_WAITERS, 0);
MAP(wakers, MAP_HASH, uint32_t, struct why_waker, 4096, 0);
MAP(drafts, MAP_PERCPU_ARRAY, uint32_t, union why_record, 1, 0);
MAP(spilled, MAP_HASH, uint64_t, union why_record, 1024, 0);
MAP(records, MAP_PERF_RINGS, uint32_t, uint32_t, 0, 0);

INLINE struct cpu *cpu_state(uint32_t cpu)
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

/* The length of its run dates a switch that fired no tracepoint, as some kernels' do not. */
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
INLINE void stamp(struct why_head *head, enum why_type type, struct cpu *state, uint32_t cpu)
{
    head->type = type;
    head->count = 0;
    head->cpu = cpu;
    head->locked_before = state->sent.locked;
    head->local_before = state->sent.local;
    head->time_ns = monotonic_ns();
}

INLINE struct why_boundary *begin(enum why_type type, struct cpu *state, uint32_t cpu)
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
    uint64_t size = offsetof(struct why_boundary, looks) +
                    record->head.count * sizeof(struct why_look) + tail_size;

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

INLINE uint64_t seat_bit(uint64_t seat)
{
    return (uint64_t)(seat < SEATS) << (seat % SEATS);
}

INLINE uint32_t take_seat(struct cpu *state, struct task_struct *task)
{
    uint64_t seat = lowest_bit(~state->taken_seats);

    __sync_fetch_and_add(&state->waiting, 1);
    OPAQUE(seat);
    if (seat >= SEATS)
        return NO_SEAT;
    state->seats[seat] = task;
    state->taken_seats |= UINT64_C(1) << seat;
    return seat;
}

INLINE void leave_seat(const struct waiter *waiter)
{
    struct cpu *state = cpu_state(waiter->cpu);

    if (!state)
        return;
    __sync_fetch_and_add(&state->waiting, -1);
    state->taken_seats = state->waiting ? state->taken_seats & ~seat_bit(waiter->seat) : 0;
}

/* Returns its seat's bit. If the map is full, the wait is reported as unseen when it ends. */
INLINE uint64_t start_waiting(struct why_boundary *record, struct cpu *state,
                              struct task_struct *task, uint32_t flag)
{
    uint32_t host_tid = record->task.host_tid;
    struct waiter waiter = {
        .since_ns = record->head.time_ns,
        .run_delay_ns = task_run_delay_ns(task),
        .cpu = record->head.cpu,
        .seat = take_seat(state, task),
    };

    if (map_update(&waiters, &host_tid, &waiter, 0) != 0) {
        leave_seat(&waiter);
        record->flags |= WHY_ALREADY_WAITING;
        return 0;
    }
    record->flags |= flag;
    return seat_bit(waiter.seat);
}

/* Returns whether it was waiting. */
INLINE bool stop_waiting(uint32_t host_tid)
{
    struct waiter *waiter = map_lookup(&waiters, &host_tid);

    if (!waiter)
        return false;
    leave_seat(waiter);
    map_delete(&waiters, &host_tid);
    return true;
}

/* Looks at the `urgent` seats, then at the others in turn. */
INLINE void look_around(struct why_boundary *record, struct cpu *state, uint64_t urgent)
{
    uint64_t others = state->taken_seats & ~urgent;

    state->looked_ns = record->head.time_ns;
    UNROLL_FOR_4_18
    for (int i = 0; i < LOOKS; i++) {
        uint64_t seat = lowest_bit(urgent);

        if (!urgent) {
            uint64_t ahead = others & UINT64_MAX << (state->next_seat % SEATS);
            seat = lowest_bit(ahead ? ahead : others);
            state->next_seat = seat + 1;
        }
        OPAQUE(seat);
        if (seat >= SEATS)
            return;
        urgent &= urgent - 1;
        others &= ~(UINT64_C(1) << seat);
        record->head.count = i + 1;
        look_at(&record->looks[i], state->seats[seat], record->head.cpu);
    }
}
