/* The kernel fields that offcpu needs, beyond kernel_types.h. */
#pragma once

#include "bpf/kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct signal_struct___offcpu {
    struct list_head thread_head;
};

struct sched_entity___offcpu {
    uint64_t sum_exec_runtime;
};

struct task_struct___offcpu {
    struct sched_entity___offcpu se;
    int on_cpu;
    struct mm_struct *mm;
    struct list_head thread_node;
    struct signal_struct___offcpu *signal;
};

#pragma clang attribute pop
