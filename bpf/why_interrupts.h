/* Which interrupt each CPU is handling, and how long each took while a chosen thread waited. */
#pragma once

#include "bpf/why_cpu.h"

INLINE void name_interrupt(struct why_interrupt *interrupt, const struct active_irq *active)
{
    struct irqaction___why *action = active->action;

    *interrupt = (struct why_interrupt){.kind = active->kind, .number = active->number};
    if (action)
        read_kernel_string(interrupt->handler, sizeof(interrupt->handler), PEEK(action->name));
}

/* If softirqs alone fill the batch, the rest of their time stays with the task they interrupted. */
INLINE void end_irq_span(struct why_cpu *state, struct active_irq *active, uint64_t now_ns)
{
    uint64_t at = state->irq_count;

    OPAQUE(at);
    if (!active->kind || at >= WHY_INTERRUPTS)
        return;
    struct why_irq_span *irq = &state->pending.irqs[at];
    irq->start_ns = active->start_ns;
    irq->end_ns = now_ns;
    name_interrupt(&irq->interrupt, active);
    state->irq_count = at + 1;
    active->start_ns = now_ns;
}

/* Returns the number of records sent: 0 or 1. */
INLINE uint32_t send_stamped_irqs(void *context, struct why_cpu *state)
{
    uint64_t count = state->irq_count;
    uint64_t size = offsetof(struct why_interruptions, irqs) + count * sizeof(struct why_irq_span);

    if (!count)
        return 0;
    state->pending.head.type = WHY_INTERRUPTED;
    state->pending.head.count = count;
    OPAQUE(size);
    if (size <= sizeof(state->pending))
        output_or_spill(context, &records, &spilled, &state->pending, size);
    state->irq_count = 0;
    state->sent.local++;
    return 1;
}

INLINE void send_irqs(void *context, struct why_cpu *state, uint32_t cpu)
{
    stamp(&state->pending.head, WHY_INTERRUPTED, state, cpu);
    send_stamped_irqs(context, state);
}

/* Tracked on every CPU, so that a wakeup from an interrupt is not credited to the current task. */
INLINE int enter_hard(enum why_interrupt_kind kind, uint32_t number, void *action)
{
    struct why_cpu *state = cpu_state(this_cpu());

    if (!state)
        return 0;
    uint64_t now_ns = state->waiting ? monotonic_ns() : 0;
    if (now_ns)
        end_irq_span(state, state->hard.kind ? &state->hard : &state->soft, now_ns);
    state->hard = (struct active_irq){now_ns, action, kind, number};
    return 0;
}

INLINE int leave_hard(void *context)
{
    uint32_t cpu = this_cpu();
    struct why_cpu *state = cpu_state(cpu);

    if (!state)
        return 0;
    uint64_t now_ns = state->waiting ? monotonic_ns() : 0;
    if (now_ns) {
        end_irq_span(state, &state->hard, now_ns);
        if (state->irq_count >= WHY_INTERRUPTS / 2)
            send_irqs(context, state, cpu);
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
    struct why_cpu *state = cpu_state(this_cpu());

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
    struct why_cpu *state = cpu_state(this_cpu());

    if (!state)
        return 0;
    if (state->waiting)
        end_irq_span(state, &state->soft, monotonic_ns());
    state->soft.kind = WHY_NO_INTERRUPT;
    return 0;
}

/* A very late hrtimer means that the vCPU was paused: the current task was not running. */
INLINE void note_pause(struct why_cpu *state, uint64_t *arguments)
{
    uint64_t now_ns = monotonic_ns();
    uint64_t pause_ns = timer_pause_ns(arguments, now_ns - state->snapshot_ns);

    if (pause_ns)
        end_irq_span(state, &(struct active_irq){now_ns - pause_ns, .kind = WHY_PAUSE}, now_ns);
}

/* Some hypervisors deliver the timer on a vector that has no tracepoint. */
RAW_TRACEPOINT(hrtimer_expire_entry) int hrtimer_expire_entry(uint64_t *arguments)
{
    struct why_cpu *state = cpu_state(this_cpu());

    if (!state)
        return 0;
    if (state->waiting)
        note_pause(state, arguments);
    /* The hrtimer that woke the first waiter is done, so time the next ones separately. */
    if (state->waiting && !state->hard.start_ns)
        end_irq_span(state, &state->hard, monotonic_ns());
    if (state->hard.kind || state->soft.kind)
        return 0;
    state->in_bare_timer = true;
    return enter_hard(WHY_TIMER, 0, NULL);
}
