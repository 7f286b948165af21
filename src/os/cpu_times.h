/* CPU times from /proc/stat. Most kernels sample them at the tick. */
#pragma once

#include <stdint.h>

/* Since boot, to a hundredth of a second. */
struct cpu_times {
    uint64_t busy_ns, softirq_ns, stolen_ns;
};

/*
 * Fills in the sum, and `each[cpu]` for the online CPUs below `capacity`. Returns how many are
 * online, which is 0 if the file cannot be read.
 */
uint32_t cpu_times_read(const char *proc, struct cpu_times *sum, struct cpu_times *each,
                        uint32_t capacity);
