#include "workloads/identity.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

const struct identity *identity_new(const struct identity *draft)
{
    size_t levels_size = draft->level_count * sizeof(*draft->levels);
    size_t size = sizeof(*draft) + levels_size;

    for (int i = 0; i < LABEL_COUNT; i++)
        size += draft->labels[i] ? strlen(draft->labels[i]) + 1 : 0;

    struct identity *identity = allocate(1, size);
    char *tail = (char *)(identity + 1);

    identity->key = draft->key;
    identity->kind = draft->kind;
    identity->level_count = draft->level_count;
    atomic_init(&identity->references, 1);
    if (levels_size)
        identity->levels = memcpy(tail, draft->levels, levels_size);
    tail += levels_size;
    for (int i = 0; i < LABEL_COUNT; i++) {
        if (draft->labels[i]) {
            identity->labels[i] = tail;
            tail = stpcpy(tail, draft->labels[i]) + 1;
        }
    }
    return identity;
}

const struct identity *identity_with_levels(const struct identity *identity,
                                            const struct cpu_settings *levels, size_t count)
{
    struct identity draft = {identity->key, identity->kind, .levels = levels, .level_count = count};

    memcpy(draft.labels, identity->labels, sizeof(draft.labels));
    return identity_new(&draft);
}

const struct identity *special_identity(uint64_t key)
{
    static const struct {
        enum party_kind kind;
        const char *name;
    } parties[] = {
        [KEY_UNKNOWN] = {KIND_UNKNOWN, "unknown"},
        [KEY_INTERRUPTS] = {KIND_IRQ, "interrupts"},
        [KEY_HYPERVISOR] = {KIND_IRQ, "hypervisor"},
        [KEY_FORCED_IDLE] = {KIND_KERNEL, "forced idle"},
        [KEY_OTHERS] = {KIND_UNKNOWN, "(others)"},
        [KEY_SMALL_NEIGHBORS] = {KIND_WORKLOAD, SMALL_NEIGHBORS_NAME},
        [KEY_REALTIME_LIMIT] = {KIND_KERNEL, "real-time budget"},
    };

    return identity_new(&(struct identity){
        .key = key, .kind = parties[key].kind, .labels[LABEL_NAME] = parties[key].name});
}

const struct identity *identity_hold(const struct identity *identity)
{
    atomic_fetch_add(&((struct identity *)identity)->references, 1);
    return identity;
}

void identity_release(const struct identity *identity)
{
    struct identity *owned = (struct identity *)identity;

    if (owned && atomic_fetch_sub(&owned->references, 1) == 1)
        free(owned);
}

const char *party_kind_name(enum party_kind kind)
{
    static const char *const names[] = {"workload", "host", "kernel", "irq", "unknown"};

    return (size_t)kind < COUNT_OF(names) ? names[kind] : "unknown";
}
