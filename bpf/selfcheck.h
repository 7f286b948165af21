/* Shared by bpf/selfcheck.bpf.c and the userspace that runs it. */
#pragma once

#include <stdint.h>

#define SELFCHECK_NAME_SIZE 16

/* Each is read through the BTF under test, and compared with a value known without it. */
enum selfcheck_fact {
    FACT_PID,
    FACT_NAME,
    FACT_CGROUP,
    FACT_TASK_STATE,
    FACT_RUNQUEUE,
    FACT_TASK_GROUP,
    FACT_COUNTERS,
    FACT_COUNT,
};

struct selfcheck {
    uint64_t name[SELFCHECK_NAME_SIZE / 8]; /* the checking thread takes this name */
    uint32_t runs;
    uint32_t held[FACT_COUNT]; /* in how many of the runs each fact was right */
};
