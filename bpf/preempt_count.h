/* Whether a hook runs in a task, a softirq or a hard interrupt. See tracer_place_per_cpu().
 */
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

/* `rq` is this CPU's. */
INLINE uint32_t preempt_count(struct rq *rq)
{
    uint32_t count;

    if (FIELD_EXISTS(((struct task_struct *)0)->thread_info.preempt_count))
        return PEEK(((struct task_struct *)current_task())->thread_info.preempt_count);
    read_kernel(&count, sizeof(count), (char *)rq + CONSTANT(runqueue_to_preempt_count));
    return count;
}
