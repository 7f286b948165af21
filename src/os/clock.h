#pragma once

#include <stdint.h>

uint64_t clock_monotonic_ns(void);
/* bpf_ktime_get_ns(): CLOCK_MONOTONIC without the offset of a time namespace. */
uint64_t clock_kernel_ns(void);
/* Since the Unix epoch. */
int64_t clock_wall_ns(void);
/* The CPU time that this thread has used. */
uint64_t clock_thread_ns(void);
