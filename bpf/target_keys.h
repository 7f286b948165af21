/* The keys of the `targets` map, shared by BPF and userspace. */
#pragma once

enum target_kind {
    TARGET_THREAD = 1,
    TARGET_PROCESS,
    TARGET_CPU_GROUP,
    TARGET_UNIT,
};

#define TARGET_KEY(kind, id) ((uint64_t)(kind) << 32 | (uint32_t)(id))
/* A 64-bit filter in a load-time constant rejects most pids and tids without a map lookup. */
#define TARGET_BIT(id) (UINT64_C(1) << ((id)&63))
/* Cgroups can be chosen after loading, so their filter is an array. Its slots are never cleared. */
#define TARGET_HINTS 1024
#define TARGETS_MAX 16384
