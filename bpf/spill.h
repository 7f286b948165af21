/* A perf ring is dead from CPU hotplug until it is replaced. Records wait in a hash map instead. */
#pragma once

#include "bpf/runtime.h"

#define ENOSPC 28

/* A whole value of the map must be readable at `record`. */
INLINE void spill(void *map, const void *record)
{
    /* Keys sort by time. The random bits keep them apart on a coarse clock. */
    uint64_t key = monotonic_ns() << 16 | (uint16_t)random_u32();

    map_update(map, &key, record, 0);
}

/* Call with interrupts off. A full ring does not spill: perf reports that as PERF_RECORD_LOST. */
INLINE void output_or_spill(void *context, void *rings, void *map, void *record, uint64_t size)
{
    long status = ring_output(context, rings, THIS_CPU_RING, record, size);

    if (unlikely(status && (int)status != -ENOSPC))
        spill(map, record);
}
