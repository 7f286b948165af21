/*
 * fence() is smp_wmb() and smp_rmb() in one: it orders stores with stores, and loads with loads.
 * x86-64 keeps that order by itself. aarch64 does not, and BPF has no barrier instruction.
 */
#pragma once

#include "bpf/runtime.h"

#ifdef __TARGET_x86_64

INLINE void fence(uint32_t cpu __attribute__((unused)))
{
    BARRIER();
}

#else

/* Always empty. It has many buckets so that CPUs seldom share the cache line of a lock. */
MAP(fence_locks, MAP_HASH, uint32_t, uint32_t, 4096, 0);

INLINE void fence(uint32_t cpu)
{
#if OBJECT == 510
    if (CONSTANT(has_exchange)) {
        ordered_exchange();
        return;
    }
#endif
    /* Each call locks and unlocks a bucket. On Arm, nothing passes a release then an acquire. */
    map_delete(&fence_locks, &cpu);
    map_delete(&fence_locks, &cpu);
}

#endif
