/* Which interrupt each CPU is handling, and how long each took while a chosen thread waited. */
#pragma once

#include "bpf/why_cpu.h"

INLINE void name_interrupt(struct why_interrupt *interrupt, const struct handling *handling)
{
    struct irqaction___why *action = handling->action;

    *interrupt = (struct why_interrupt){.kind = handling->kind, .number = handling->number};
    if (action)
        read_kernel_string(interrupt->handler, sizeof(interrupt->handler), PEEK(action->name));
}

/* If softirqs alone fill the batch, the rest of their time stays with the task they interrupted. */
INLINE void end_piece(struct cpu *state, struct handling *handling, uint64_t now_ns)
{
    uint64_t at = state->piece_count;

    OPAQUE(at);
    if (!handling->kind || at >= WHY_INTERRUPTS)
        return;
    struct why_piece *piece = &state->pending.pieces[at];
    piece->start_ns = handling->start_ns;
    piece->end_ns = now_ns;
    name_interrupt(&piece->interrupt, handling);
    state->piece_count = at + 1;
    handling->start_ns = now_ns;
}

/* Returns how many records that made. */
INLINE uint32_t send_stamped_pieces(void *context, struct cpu *state)
{
    uint64_t count = state->piece_count;
    uint64_t size = offsetof(struct why_interruptions, pieces) + count * sizeof(struct why_piece);

    if (!count)
        return 0;
    state->pending.head.type = WHY_INTERRUPTED;
    state->pending.head.count = count;
    OPAQUE(size);
    if (size <= sizeof(state->pending))
        output_or_spill(context, &records, &spilled, &state->pending, size);
    state->piece_count = 0;
    state->sent.local++;
    return 1;
}

INLINE void send_pieces(void *context, struct cpu *state, uint32_t cpu)
{
    stamp(&state->pending.head, WHY_INTERRUPTED, state, cpu);
    send_stamped_pieces(context, state);
}

/* Every CPU notes what it is handling, so that a waker is never the task an interrupt landed on. */
INLINE int enter_hard(enum why_interrupt_kind kind, uint32_t number, void *action)
{
    struct cpu *state = cpu_state(this_cpu());

    if (!state)
        return 0;
    uint64_t now_ns = state->waiting ? monotonic_ns() : 0;
    if (now_ns)
        end_piece(state, state->hard.kind ? &state->hard : &state->soft, now_ns);
    state->hard = (struct handling){now_ns, action, kind, number};
    return 0;
}

INLINE int leave_hard(void *context)
{
    uint32_t cpu = this_cpu();
    struct cpu *state = cpu_state(cpu);

    if (!state)
        return 0;
    uint64_t now_ns = state->waiting ? monotonic_ns() : 0;
    if (now_ns) {
        end_piece(state, &state->hard, now_ns);
        if (state->piece_count >= WHY_INTERRUPTS / 2)
            send_pieces(context, state, cpu);
    }
    state->hard.kind = WHY_NO_INTERRUPT;
    state->soft.start_ns = now_ns;
    return 0;
}

#define HARD_INTERRUPT(name, kind, action)                             \
    RAW_TRACEPOINT(name##_entry) int name##_entry(uint64_t *arguments) \
    {                                                                  \
        return enter_hard(kind, arguments[0], action);                 \
    }                                                                  \
    RAW_TRACEPOINT(name##_exit) int name##_exit(uint64_t *arguments)   \
    {                                                                  \
        return leave_hard(arguments);                                  \
    }

HARD_INTERRUPT(irq_handler, WHY_DEVICE, (void *)arguments[1])
/* On x86 these have vectors of their own, and no handler. */
HARD_INTERRUPT(local_timer, WHY_TIMER, NULL)
HARD_INTERRUPT(call_function, WHY_CROSS_CALL, NULL)
HARD_INTERRUPT(call_function_single, WHY_CROSS_CALL, NULL)
HARD_INTERRUPT(irq_work, WHY_IRQ_WORK, NULL)

RAW_TRACEPOINT(softirq_entry) int softirq_entry(uint64_t *arguments)
{
    struct cpu *state = cpu_state(this_cpu());

    if (!state)
        return 0;
    state->soft.start_ns = state->waiting ? monotonic_ns() : 0;
    state->soft.number = arguments[0];
    BARRIER();
    state->soft.kind = WHY_SOFTIRQ;
    return 0;
}

RAW_TRACEPOINT(softirq_exit) int softirq_exit(void *context __attribute__((unused)))
{
    struct cpu *state = cpu_state(this_cpu());

    if (!state)
        return 0;
    if (state->waiting)
        end_piece(state, &state->soft, monotonic_ns());
    state->soft.kind = WHY_NO_INTERRUPT;
    return 0;
}

/* Whoever was running did not have the CPU then. */
INLINE void note_pause(struct cpu *state, uint64_t *arguments)
{
    uint64_t now_ns = monotonic_ns();
    uint64_t pause_ns = timer_pause_ns(arguments, now_ns - state->looked_ns);

    if (pause_ns)
        end_piece(state, &(struct handling){now_ns - pause_ns, .kind = WHY_PAUSE}, now_ns);
}

/* Some hypervisors deliver the timer on a vector that has no tracepoint. */
RAW_TRACEPOINT(hrtimer_expire_entry) int hrtimer_expire_entry(uint64_t *arguments)
{
    struct cpu *state = cpu_state(this_cpu());

    if (!state)
        return 0;
    if (state->waiting)
        note_pause(state, arguments);
    /* The timer that woke the first waiter has ended: what follows is other work. */
    if (state->waiting && !state->hard.start_ns)
        end_piece(state, &state->hard, monotonic_ns());
    if (state->hard.kind || state->soft.kind)
        return 0;
    state->in_bare_timer = true;
    return enter_hard(WHY_TIMER, 0, NULL);
}
