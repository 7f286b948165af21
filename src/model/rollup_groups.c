/* The identity of the pod, namespace or workload that a container belongs to. */
#include "model/rollup.h"

#include "base/index.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static struct identity group_draft(const struct identity *member, enum grouping by,
                                   const char *name)
{
    struct identity draft = {.kind = member->kind};

    draft.key = hash_string(hash_bytes(by, &member->kind, sizeof(member->kind)), name);
    draft.labels[LABEL_NAME] = name;
    draft.labels[LABEL_NAMESPACE] = member->labels[LABEL_NAMESPACE];
    draft.labels[LABEL_WORKLOAD] = by == BY_NAMESPACE ? NULL : member->labels[LABEL_WORKLOAD];
    return draft;
}

/* The pod's own cgroup is the member's or its parent, unless the runtime's driver is mismatched. */
static char *pod_cgroup(const struct identity *member, size_t *levels_above)
{
    const char *uid = member->labels[LABEL_POD_UID];
    char *path = copy_string(member->labels[LABEL_CGROUP]);
    char *slash = path ? strrchr(path, '/') : NULL;

    *levels_above = member->labels[LABEL_CONTAINER_ID] != NULL;
    if (slash && *levels_above) {
        *slash = '\0';
        slash = strrchr(path, '/');
    }
    /* Only the first part of a uid is spelled alike under every driver. */
    if (slash && uid && memmem(slash, strlen(slash), uid, strcspn(uid, "-")))
        return path;
    free(path);
    return NULL;
}

/* A prefix of its containers' names, so that the pod's name works as a NAME operand. */
static char *pod_name(const char *const *labels)
{
    if (labels[LABEL_POD] && labels[LABEL_NAMESPACE])
        return format_string("%s/%s", labels[LABEL_NAMESPACE], labels[LABEL_POD]);
    if (labels[LABEL_POD])
        return copy_string(labels[LABEL_POD]);
    return copy_string(labels[labels[LABEL_WORKLOAD] ? LABEL_WORKLOAD : LABEL_NAME]);
}

static const struct identity *pod_of(const struct identity *member)
{
    const char *const *labels = member->labels;
    const char *uid = labels[LABEL_POD_UID];
    size_t levels_above;
    char *cgroup = pod_cgroup(member, &levels_above);
    char *name = pod_name(labels);
    struct identity draft = group_draft(member, BY_POD, name);

    /* By uid, so that a container whose name is still unread joins its siblings. */
    if (uid)
        draft.key = hash_string(BY_POD, uid);
    draft.labels[LABEL_CGROUP] = cgroup;
    draft.labels[LABEL_POD] = labels[LABEL_POD];
    draft.labels[LABEL_POD_UID] = uid;
    draft.labels[LABEL_QOS] = labels[LABEL_QOS];
    if (cgroup && member->level_count > levels_above) {
        draft.levels = member->levels;
        draft.level_count = member->level_count - levels_above;
    }

    const struct identity *pod = identity_new(&draft);
    free(name);
    free(cgroup);
    return pod;
}

const struct identity *identity_group(const struct identity *member, enum grouping by)
{
    const char *name = by == BY_NAMESPACE  ? member->labels[LABEL_NAMESPACE]
                       : by == BY_WORKLOAD ? member->labels[LABEL_WORKLOAD]
                                           : NULL;

    if (by == BY_POD && (member->labels[LABEL_POD] || member->labels[LABEL_POD_UID]))
        return pod_of(member);
    if (!name)
        return identity_hold(member);
    struct identity draft = group_draft(member, by, name);
    return identity_new(&draft);
}
