/*
 * Who woke a thread. sched_waking runs in the waker, but holds no runqueue's lock and so cannot
 * log. sched_wakeup holds the lock, but may run on another CPU. A table leads from one to the
 * other.
 */
#pragma once

#include "bpf/blame_log.h"
#include "bpf/preempt_count.h"

#define WAKER_BITS 15
/* Of x86-64, where the user's registers end the stack. */
#define TASK_STACK_BYTES 16384
#define ORIG_AX_FROM_TOP 48
#define TIMER_SOFTIRQ 1
#define NET_RX_SOFTIRQ 3
#define BLOCK_SOFTIRQ 4
#define STEERED_FOR_NS 5000000000

enum softirq {
    SOFTIRQ_NONE,
    SOFTIRQ_OWN,
    SOFTIRQ_FOREIGN,
};

/* The woken thread's key above its waker. A collision loses the waker, and never names another. */
MAP(wakers, MAP_ARRAY, uint32_t, uint64_t, 1 << WAKER_BITS, 0);

/* On 4.18 an id costs a helper call, and the 6.12 verifier refuses to multiply a pointer. */
INLINE uint32_t waker_key(struct task_struct *task)
{
    return OBJECT == 510 ? (uint32_t)READ(task->pid) : (uint32_t)((uint64_t)task >> 6);
}

INLINE uint64_t *waker_cell(uint32_t key)
{
    return array_at(&wakers, key * 0x9e3779b1U >> (32 - WAKER_BITS));
}

INLINE uint32_t take_waker(struct task_struct *task)
{
    uint32_t key = waker_key(task);
    uint64_t *cell = waker_cell(key);

    if (!cell)
        return WAKER_UNKNOWN;
    uint64_t word = *cell;
    if (word >> 32 != key)
        return WAKER_UNKNOWN;
    *cell = 0;
    return word;
}

/* Where the current task's stack ends, if this hook runs on it; else NULL. */
INLINE char *task_stack_top(void *context, struct cpu_state *state)
{
    volatile uint64_t *address = &state->scratch; /* the verifier takes it back as a number */
    char *stack = PEEK(((struct task_struct *)current_task())->stack);

    *address = (uint64_t)context;
    return *address - (uint64_t)stack < TASK_STACK_BYTES ? stack + TASK_STACK_BYTES : NULL;
}

/* Without preempt_count, the softirq hooks are attached, and interrupts show by their stack. */
INLINE uint32_t hook_context(void *context, struct cpu_state *state)
{
    if (has_preempt_count())
        return preempt_count((struct rq *)state->rq);
    if (state->softirq != SOFTIRQ_NONE)
        return SERVING_SOFTIRQ;
    char *top = task_stack_top(context, state);
    int64_t system_call = top ? 0 : -1;

    /* Then one that came in user mode cannot be told from a page fault, and both count. */
    if (top && state->has_irqs_on_task_stack)
        read_kernel(&system_call, sizeof(system_call), top - ORIG_AX_FROM_TOP);
    return system_call < 0 ? IN_HARDIRQ : 0;
}

/* From the hook of a timer or a device. */
INLINE void note_hardirq(void *context, struct cpu_state *state, enum interrupt_source source)
{
    state->hard_source = source;
    if (has_preempt_count())
        return;
    state->raiser = 0;
    /* From 5.8, an interrupt that comes in user mode runs on the task's stack. */
    if (state->softirq == SOFTIRQ_NONE && task_stack_top(context, state))
        state->has_irqs_on_task_stack = true;
}

/* RPS adds other CPUs' packets to a backlog that is being delivered, and raises nothing for them.
 */
INLINE bool gets_steered_packets(struct cpu_state *state)
{
    if (!CONSTANT(runqueue_to_received_rps))
        return false;
    uint32_t count = read_per_cpu((struct rq *)state->rq, CONSTANT(runqueue_to_received_rps));
    if (state->steerings && state->steerings != count + 1)
        state->steered_until_ns = state->logged_ns + STEERED_FOR_NS;
    state->steerings = count + 1;
    return state->logged_ns < state->steered_until_ns;
}

/*
 * softirq_raise fires before its own bit is set. The mask is 16 bits wide on x86. Where BTF does
 * not place it, one that could not run at once counts as pending, though it may have run since.
 */
INLINE bool has_pending_softirq(struct cpu_state *state)
{
    if (!CONSTANT(runqueue_to_pending_softirqs))
        return state->has_deferred_softirq;
    return (uint16_t)read_per_cpu((struct rq *)state->rq, CONSTANT(runqueue_to_pending_softirqs));
}

/* Only the woken task can say that it waited for a disk: a driver may wake it from anywhere. */
INLINE uint32_t interrupt_waker(struct cpu_state *state, uint32_t count, struct task_struct *woken)
{
    uint32_t source = count & IN_HARDIRQ ? state->hard_source : state->soft_source;

    return (PEEK_BITS(woken, in_iowait) ? SOURCE_DISK : source) << WAKER_SHIFT | WAKER_INTERRUPT;
}

INLINE uint32_t current_waker(void *context, uint32_t tid, struct task_struct *woken)
{
    struct cpu_state *state = array_at(&cpus, this_cpu());

    if (!state)
        return WAKER_UNKNOWN;
    uint32_t count = hook_context(context, state);
    if (likely(!(count & (IN_HARDIRQ | SERVING_SOFTIRQ)))) {
        if (likely(tid))
            return tid << WAKER_SHIFT | WAKER_TASK;
        count = IN_HARDIRQ; /* the idle task wakes nobody, and may run one on its own stack */
    }
    if (!(count & IN_HARDIRQ) && tid && state->raiser == tid && !gets_steered_packets(state))
        return tid << WAKER_SHIFT | WAKER_OWN_SOFTIRQ;
    return interrupt_waker(state, count, woken);
}

TRACEPOINT(sched_waking) int on_waking(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    uint32_t key = waker_key(task);
    uint32_t waker = current_waker(arguments, current_pid_tgid(), task);
    uint64_t *cell = waker_cell(key);

    if (cell)
        *cell = (uint64_t)key << 32 | waker;
    return 0;
}

/*
 * Loopback and veth deliver in a softirq that the sender raises, and runs when it enables softirqs
 * again. Any other softirq on top of that task was raised by a hard interrupt since.
 */
RAW_TRACEPOINT(softirq_raise) int on_raise(uint64_t *arguments)
{
    struct cpu_state *state = array_at(&cpus, this_cpu());

    if (!state)
        return 0;
    uint32_t count = hook_context(arguments, state), raiser = 0, vector = arguments[0];
    if (vector == NET_RX_SOFTIRQ)
        state->soft_source = SOURCE_NETWORK;
    else if (vector == TIMER_SOFTIRQ || vector == BLOCK_SOFTIRQ)
        state->soft_source = vector == TIMER_SOFTIRQ ? SOURCE_TIMER : SOURCE_DISK;
    if (count & IN_HARDIRQ) {
        state->has_deferred_softirq = (count & SOFTIRQS_DISABLED) != 0;
        if (!state->steerings)
            gets_steered_packets(state); /* so that the first steered packet shows as a change */
    } else if (count & SERVING_SOFTIRQ) {
        return 0;
    } else {
        raiser = current_pid_tgid();
        /* It will also run whatever somebody else has left pending. */
        if (raiser != state->raiser && has_pending_softirq(state))
            raiser = 0;
        state->has_deferred_softirq = false;
    }
    state->raiser = raiser;
    if (CONSTANT(has_softirq_hooks) && vector == NET_RX_SOFTIRQ) {
        state->sender = count & IN_HARDIRQ ? 0 : current_pid_tgid();
        state->sent_ns = monotonic_ns();
    }
    return 0;
}
