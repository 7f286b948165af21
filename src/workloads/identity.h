/* A party's key, labels and CPU settings. It is immutable: a late name or limit makes a new one. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define COMM_SIZE 16 /* the kernel's TASK_COMM_LEN */

/* These values, and those of `enum label`, are stored in recordings: only add at the end. */
enum party_kind {
    KIND_WORKLOAD,
    KIND_HOST, /* a unit or process with no CPU group of its own */
    KIND_KERNEL,
    KIND_IRQ,
    KIND_UNKNOWN,
};

enum label {
    LABEL_NAME,   /* the only one never NULL: "shop/checkout-7d9f-x2k/app", "kworker", a path */
    LABEL_CGROUP, /* from the root of its hierarchy */
    LABEL_RUNTIME,
    LABEL_CONTAINER_ID,
    LABEL_CONTAINER,
    LABEL_POD,
    LABEL_POD_UID,
    LABEL_NAMESPACE,
    LABEL_QOS,
    LABEL_WORKLOAD, /* what replicas share: "shop/checkout" */
    LABEL_IMAGE,
    LABEL_COUNT,
};

/* Stored in recordings: only add at the end. */
enum setting_flag {
    SETTING_IDLE = 1 << 0, /* cpu.idle is set */
    SETTING_V1 = 1 << 1,
    SETTING_V2 = 1 << 2,
    SETTING_HAS_IDLE = 1 << 3, /* the kernel has that file */
    SETTING_HAS_BURST = 1 << 4,
};

/* The CPU settings of one cgroup. Zero: not known, or no limit. */
struct cpu_settings {
    uint32_t weight; /* as its file gives it: cpu.weight, or cpu.shares on cgroup v1 */
    uint32_t period_us;
    uint64_t quota_us;
    uint32_t burst_us;
    uint32_t flags;
};

struct identity {
    /* Equal for the same cgroup, unit or process name throughout a run, and for nobody else. */
    uint64_t key;
    enum party_kind kind;
    /* Raw bytes that a tenant may have chosen; outputs escape them. */
    const char *labels[LABEL_COUNT];
    /* One for each component of the cgroup's path, outermost first; none if they were not read. */
    const struct cpu_settings *levels;
    size_t level_count;
    atomic_uint references;
};

/* The keys of the parties that are nobody in particular. */
enum {
    KEY_UNKNOWN = 1,
    KEY_INTERRUPTS,
    KEY_HYPERVISOR,
    KEY_FORCED_IDLE,
    KEY_OTHERS,              /* the parties that a roll-up had no room for */
    KEY_SMALL_NEIGHBORS = 9, /* the culprits that there was no room to name */
    KEY_REALTIME_LIMIT,      /* the limiter of a real-time task that the kernel passed over */
};

#define SMALL_NEIGHBORS_NAME "(many small neighbours)"

/* Copies the draft, with its strings and levels. References may be held by any thread. */
const struct identity *identity_new(const struct identity *draft);
/* A new identity like that one, but with these settings. */
const struct identity *identity_with_levels(const struct identity *identity,
                                            const struct cpu_settings *levels, size_t count);
/* A new identity for one of the KEY_ constants. */
const struct identity *special_identity(uint64_t key);
const struct identity *identity_hold(const struct identity *identity);
void identity_release(const struct identity *identity);

const char *party_kind_name(enum party_kind kind);
