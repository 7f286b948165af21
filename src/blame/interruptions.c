/* What interrupts and the hypervisor took of a CPU, and a guess where the kernel does not say. */
#include "blame/runqueue.h"

#include "bpf/pause.h"

/* A softirq shows in the kernel's total only at the next update of its clock. */
#define MOST_OWN_CREDIT_NS NS_PER_MS

#define SHORTEST_TICK_NS NS_PER_MS
/* On the high side for an interrupt, and for the softirq work that one from a device brings. */
#define GUESSED_IRQ_NS (10 * NS_PER_US)
#define MOST_SOFTIRQ_PER_DEVICE_NS (50 * NS_PER_US)
#define NEGLIGIBLE_GUESS_DIVISOR 50

static uint64_t growth(uint64_t before, uint64_t after)
{
    return after - min_u64(before, after);
}

/* Takes as much of `ns` as it can from the credit, and returns the rest. */
static uint64_t beyond(uint64_t *credit_ns, uint64_t ns)
{
    uint64_t paid_ns = min_u64(*credit_ns, ns);

    *credit_ns -= paid_ns;
    return ns - paid_ns;
}

void runqueue_take_interruptions(struct runqueue *rq, uint64_t all_ns, uint64_t stolen_ns,
                                 uint32_t own_softirq)
{
    struct interruptions *seen = &rq->interruptions;

    /* A scan may already have brought later totals. */
    if (all_ns <= seen->all_ns || all_ns > rq->now_ns)
        return;
    uint64_t more_stolen_ns = min_u64(all_ns - seen->all_ns, growth(seen->stolen_ns, stolen_ns));
    uint64_t more_ns = all_ns - seen->all_ns - more_stolen_ns;
    int32_t more_own = (int32_t)(own_softirq - seen->own_softirq);

    if (seen->all_ns) {
        seen->own_credit_ns += (uint64_t)(more_own > 0 ? more_own : 0) << WAIT_UNIT_SHIFT;
        seen->due_ns += beyond(&seen->own_credit_ns, more_ns);
        seen->own_credit_ns = min_u64(seen->own_credit_ns, MOST_OWN_CREDIT_NS);
        seen->stolen_due_ns += beyond(&seen->early_stolen_ns, more_stolen_ns);
    }
    seen->all_ns = all_ns;
    seen->stolen_ns = stolen_ns;
    seen->own_softirq = own_softirq;
}

/* The pause lies within the open run, and the kernel may have counted it as stolen too. */
static void take_pause(struct runqueue *rq, uint64_t ns)
{
    /* Without a tick, a timer that was set in the past looks the same. */
    if (rq->is_tickless)
        return;
    rq->interruptions.stolen_due_ns =
        max_u64(rq->interruptions.stolen_due_ns, min_u64(ns, rq->now_ns - rq->run_began_ns));
}

void runqueue_take_pauses(struct runqueue *rq, uint64_t paused_ns)
{
    struct interruptions *seen = &rq->interruptions;

    take_pause(rq, beyond(&seen->early_pause_ns, growth(seen->paused_ns, paused_ns)));
    seen->paused_ns = max_u64(seen->paused_ns, paused_ns);
}

/* Only interrupts beyond the ticks, and beyond one for each switch, count as a storm. */
static void guess(struct runqueue *rq, const struct rq_scan *scan)
{
    struct interruptions *seen = &rq->interruptions;
    uint32_t timers = scan->cpu.counts.timers - seen->counts.timers;
    uint32_t devices = scan->cpu.counts.devices - seen->counts.devices;
    bool is_idle = scan->runner.seen.flags & TASK_IDLE;
    uint64_t span_ns = rq->now_ns - rq->opened_ns;
    uint64_t busy_ns = max_u64(1, rq->busy_ns + (is_idle ? 0 : rq->now_ns - rq->run_began_ns));
    uint64_t ordinary = rq->switches - seen->switches + busy_ns / SHORTEST_TICK_NS;
    uint64_t counted_ns = growth(ordinary, (uint64_t)timers + devices) * GUESSED_IRQ_NS;
    uint64_t softirq_ns = min_u64(
        growth(seen->proc_softirq_ns, scan->softirq_ns),
        scale_u64(min_u64(devices * MOST_SOFTIRQ_PER_DEVICE_NS, busy_ns), span_ns, busy_ns));

    /* As if the CPU had been busy throughout. */
    seen->guessed_irq_ns =
        max_u64(scale_u64(min_u64(counted_ns, busy_ns), span_ns, busy_ns), softirq_ns);
    seen->guessed_stolen_ns = growth(seen->proc_stolen_ns, scan->stolen_ns);
}

void runqueue_scan_interruptions(struct runqueue *rq, const struct rq_scan *scan)
{
    struct interruptions *seen = &rq->interruptions;
    const struct scanned_rq *cpu = &scan->cpu;
    uint64_t silent_ns = rq->now_ns - cpu->clock_ns;

    runqueue_take_interruptions(rq, cpu->interrupted_ns, cpu->stolen_ns,
                                (uint32_t)(cpu->counts.own_softirq_ns >> WAIT_UNIT_SHIFT));
    runqueue_take_pauses(rq, cpu->counts.paused_ns);
    /* A busy CPU's tick moves its clock, so this one has not come back from a pause yet. */
    if (silent_ns < LEAST_PAUSE_NS || rq->is_tickless || scan->runner.seen.flags & TASK_IDLE)
        silent_ns = 0;
    take_pause(rq, silent_ns);
    seen->early_pause_ns = seen->early_stolen_ns = silent_ns;
    if (seen->has_counts)
        guess(rq, scan);
    seen->has_counts = true;
    seen->counts = cpu->counts;
    seen->irq_ns = cpu->irq_ns;
    seen->switches = rq->switches;
    seen->proc_softirq_ns = scan->softirq_ns;
    seen->proc_stolen_ns = scan->stolen_ns;
}

void runqueue_report_guesses(struct runqueue *rq, unsigned knowledge)
{
    struct interruptions *seen = &rq->interruptions;
    uint64_t span_ns = rq->now_ns - rq->opened_ns;
    uint64_t guessed_ns = (knowledge & KNOWS_IRQ_TIME ? 0 : seen->guessed_irq_ns) +
                          (knowledge & KNOWS_STEAL_TIME ? 0 : seen->guessed_stolen_ns);

    if (guessed_ns > span_ns / NEGLIGIBLE_GUESS_DIVISOR)
        history_share_unaccounted(rq, min_u64(guessed_ns, span_ns));
    seen->guessed_irq_ns = seen->guessed_stolen_ns = 0;
}
