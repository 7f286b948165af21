/* Time that a CPU gave to no task. These hooks only count: a switch or a scan reports it. */
#pragma once

#include "bpf/blame_wakers.h"

#define INTERRUPT_CHECK_NS 200000
#define INTERRUPT_REPORT_NS 50000
/* From queueing a packet to its softirq. A longer time was not spent on that packet. */
#define LONGEST_SEND_NS 100000
#define LONGEST_WAKE_NS 500000

/*
 * After a wakeup that preempts, the kernel skips the next update of rq->clock, so the wait reads 0.
 * Another clock times it, if the next switch will read that clock anyway.
 */
INLINE void time_wakeup(struct cpu_state *state, uint64_t now_ns)
{
    if (likely(now_ns - state->interrupts_checked_ns < INTERRUPT_CHECK_NS))
        return;
    state->timed_clock_ns = now_ns;
    state->timed_ns = monotonic_ns();
}

/* Where the kernel accounts for interrupts and stolen time, rq->clock_task leaves them out. */
INLINE void check_interruptions(struct log *log, struct rq *rq, uint64_t now_ns)
{
    struct cpu_state *state = log->state;

    if (likely(now_ns - state->interrupts_checked_ns < INTERRUPT_CHECK_NS))
        return;
    state->interrupts_checked_ns = now_ns;
    state->executed_ns = monotonic_ns();
    if (now_ns == state->timed_clock_ns)
        log_change(log, ENTRY_SWITCH_DELAY, 0, now_ns, state->executed_ns - state->timed_ns, 0);
    uint64_t interrupted_ns = now_ns - READ(rq->clock_task);
    if (interrupted_ns - state->interrupted_ns >= INTERRUPT_REPORT_NS) {
        state->interrupted_ns = interrupted_ns;
        log_change(log, ENTRY_INTERRUPTED, state->counts.own_softirq_ns >> WAIT_UNIT_SHIFT, now_ns,
                   interrupted_ns, rq_stolen_ns(rq));
    }
    if (unlikely(state->counts.paused_ns != state->logged_pauses_ns)) {
        state->logged_pauses_ns = state->counts.paused_ns;
        log_keep_exact(log, state->switched_ns);
        log_change(log, ENTRY_PAUSED, 0, now_ns, state->logged_pauses_ns, 0);
    }
}

INLINE void begin_idling(enum trust how, struct cpu_state *state, struct rq *rq)
{
    uint32_t count;

    if (rq_forced_idles(how, rq, &count))
        state->forced_idles = count - (GET(how, rq->nr_running) != 0);
}

/* Whether its core has begun a forced idle since this CPU went idle. */
INLINE bool core_has_forced(enum trust how, struct cpu_state *state, struct rq *rq)
{
    uint32_t count;

    return rq_forced_idles(how, rq, &count) && count != state->forced_idles;
}

/* At a switch from idle. If the next task hardly waited, the sibling was forced idle instead. */
INLINE bool was_forced_idle(struct cpu_state *state, struct rq *rq, uint32_t wait)
{
    return core_has_forced(TRUSTED, state, rq) &&
           (wait > LONGEST_WAKE_NS >> WAIT_UNIT_SHIFT || !rq_core_may_be_forcing(rq));
}

INLINE bool is_forced_idle(struct cpu_state *state)
{
    if (!state->forced_idles)
        begin_idling(UNTRUSTED, state, (struct rq *)state->rq);
    return core_has_forced(UNTRUSTED, state, (struct rq *)state->rq);
}

RAW_TRACEPOINT(hrtimer_expire_entry) int on_timer(uint64_t *arguments)
{
    struct cpu_state *state = array_at(&cpus, this_cpu());
    uint64_t now_ns = monotonic_ns();

    if (!state)
        return 0;
    note_hardirq(arguments, state, SOURCE_TIMER);
    /* An idle CPU has no tick, so its silence proves nothing. */
    if (state->running_task != state->idle_task) {
        state->counts.timers++;
        state->counts.paused_ns += timer_pause_ns(arguments, now_ns - state->executed_ns);
    }
    state->executed_ns = now_ns;
    return 0;
}

RAW_TRACEPOINT(irq_handler_entry) int on_device(void *context)
{
    struct cpu_state *state = array_at(&cpus, this_cpu());

    if (!state)
        return 0;
    state->counts.devices += state->running_task != state->idle_task;
    note_hardirq(context, state, SOURCE_DEVICE);
    return 0;
}

/* The kernel counts the delivery of a packet as interrupt time, even if its sender runs it. */
RAW_TRACEPOINT(softirq_entry) int on_softirq(uint64_t *arguments)
{
    struct cpu_state *state = array_at(&cpus, this_cpu());

    if (!state)
        return 0;
    state->softirq = SOFTIRQ_FOREIGN;
    if ((uint32_t)arguments[0] == NET_RX_SOFTIRQ && state->sender &&
        state->sender == (uint32_t)current_pid_tgid()) {
        uint64_t earliest_ns = monotonic_ns() - LONGEST_SEND_NS;
        state->softirq = SOFTIRQ_OWN;
        if (state->sent_ns < earliest_ns)
            state->sent_ns = earliest_ns;
    }
    return 0;
}

RAW_TRACEPOINT(softirq_exit) int on_softirq_end(void *context __attribute__((unused)))
{
    struct cpu_state *state = array_at(&cpus, this_cpu());

    if (!state)
        return 0;
    if (state->softirq == SOFTIRQ_OWN) {
        uint64_t now_ns = monotonic_ns();
        state->counts.own_softirq_ns += now_ns - state->sent_ns;
        state->sent_ns = now_ns; /* for a reply that it queued */
    }
    state->softirq = SOFTIRQ_NONE;
    return 0;
}
