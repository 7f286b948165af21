/* Whether a hook runs in a task, a softirq or a hard interrupt. See tracer_place_per_cpu(). */
#pragma once

#include "bpf/kernel.h"

#define SERVING_SOFTIRQ 0x100
#define SOFTIRQS_DISABLED 0xff00          /* as they also are while one is served */
#define IN_HARDIRQ CONSTANT(hardirq_mask) /* or an NMI */

/* aarch64 keeps it in the task. On x86 it is a per-CPU variable, which not all BTF places. */
INLINE bool has_preempt_count(void)
{
    return FIELD_EXISTS(((struct task_struct *)0)->thread_info.preempt_count) ||
           CONSTANT(runqueue_to_preempt_count) != 0;
}

/* From 6.2. The verifier removes the call, and lets the program load through the result. */
extern uint32_t *bpf_rdonly_cast(uint64_t address, uint32_t type_id);

/* This runs for every wakeup and packet, and bpf_probe_read() would be half of its hook. */
INLINE uint32_t read_per_cpu(struct rq *rq, uint64_t distance)
{
    uint32_t value;

    if (OBJECT == 510 && CONSTANT(bpf_rdonly_cast))
        return *bpf_rdonly_cast((uint64_t)rq + distance, CONSTANT(word_type_id));
    read_kernel(&value, sizeof(value), (char *)rq + distance);
    return value;
}

/* `rq` is this CPU's. */
INLINE uint32_t preempt_count(struct rq *rq)
{
    if (FIELD_EXISTS(((struct task_struct *)0)->thread_info.preempt_count))
        return PEEK(((struct task_struct *)current_task())->thread_info.preempt_count);
    return read_per_cpu(rq, CONSTANT(runqueue_to_preempt_count));
}
