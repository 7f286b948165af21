#include "report/namesakes.h"

#include <stdlib.h>

#define ID_LENGTH 12

static uint64_t name_key(const struct identity *identity)
{
    return hash_string(0, identity->labels[LABEL_NAME]);
}

static void rename_if_shared(const struct identity **place, const struct index *shared)
{
    const struct identity *old = *place;
    const char *path = old ? old->labels[LABEL_CGROUP] : NULL;

    if (!path || !index_find(shared, name_key(old)))
        return;

    const char *end = path + strlen(path) - min_u64(strlen(path), ID_LENGTH);
    char *name = format_string("%s (%.*s)", old->labels[LABEL_NAME], ID_LENGTH,
                               old->labels[LABEL_CONTAINER_ID] ?: end);
    struct identity draft = {old->key, old->kind, .levels = old->levels,
                             .level_count = old->level_count};

    memcpy(draft.labels, old->labels, sizeof(draft.labels));
    draft.labels[LABEL_NAME] = name;
    *place = identity_new(&draft);
    identity_release(old);
    free(name);
}

void tell_namesakes_apart(struct host_window *host, struct index *shared)
{
    const struct interval *interval = host->interval;
    struct index seen = {0};

    for (size_t i = 0; i < interval->party_count; i++) {
        const struct identity *identity = interval->parties[i].identity;

        if (identity->labels[LABEL_CGROUP] && index_put(&seen, name_key(identity))->number++)
            index_put(shared, name_key(identity));
    }
    index_free(&seen);
    for (size_t i = 0; shared->count && i < interval->party_count; i++)
        rename_if_shared(&interval->parties[i].identity, shared);
    for (size_t i = 0; shared->count && i < host->incidents.count; i++) {
        struct incident *incident = host->incidents.items[i];

        rename_if_shared(&incident->victim, shared);
        for (size_t j = 0; j < incident->culprit_count; j++)
            rename_if_shared(&incident->culprits[j].identity, shared);
    }
}
