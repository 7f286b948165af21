#include "workloads/labels.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

/* Kubernetes makes its random suffixes from these, and template hashes from the second set. */
#define RANDOM_ALPHABET "bcdfghjklmnpqrstvwxz2456789"
#define HASH_ALPHABET DIGITS "bcdf"
#define RANDOM_LENGTH 5
#define GENERATED_NAME_LIMIT 63

/* A prefix keeps a container called "sshd.service" or "kworker" from passing as the host's. */
static const struct {
    const char *label;
    const char *prefix;
    bool is_monitor;
} runtimes[RUNTIME_COUNT] = {
    [RUNTIME_SYSTEMD] = {"systemd", "", false},
    [RUNTIME_POD] = {"k8s-pod", "pod", false},
    [RUNTIME_CRI] = {"cri-unknown", "container", false},
    [RUNTIME_CONTAINERD] = {"containerd", "containerd", false},
    [RUNTIME_CRIO] = {"cri-o", "cri-o", false},
    [RUNTIME_CRIO_MONITOR] = {"cri-o-conmon", "cri-o", true},
    [RUNTIME_DOCKER] = {"docker", "docker", false},
    [RUNTIME_ECS] = {"ecs", "ecs", false},
    [RUNTIME_PODMAN] = {"podman", "podman", false},
    [RUNTIME_PODMAN_MONITOR] = {"podman-conmon", "podman", true},
    [RUNTIME_LXC] = {"lxc", "lxc", false},
    [RUNTIME_LXC_MONITOR] = {"lxc-monitor", "lxc", true},
    [RUNTIME_LIBVIRT] = {"libvirt-qemu", "vm", false},
    [RUNTIME_PROXMOX] = {"proxmox-qemu", "vm", false},
    [RUNTIME_NOMAD] = {"nomad", "nomad", false},
    [RUNTIME_SLURM] = {"slurm", "slurm", false},
    [RUNTIME_YARN] = {"yarn", "yarn", false},
};

static bool is_template_hash(const char *text)
{
    size_t length = strlen(text);

    if (length > 10)
        return false;
    if (length >= 8)
        return text_is_all(text, RANDOM_ALPHABET DIGITS) && strpbrk(text, DIGITS);
    return length >= 4 && text_is_all(text, HASH_ALPHABET) &&
           (length >= 6 || (strpbrk(text, DIGITS) && strpbrk(text, "bcdf")));
}

/* Where the last word's dash is, or NULL if there is only one word. */
static char *last_dash(char *name)
{
    char *dash = strrchr(name, '-');

    return dash == name ? NULL : dash;
}

/* An Indexed Job's index or a DeploymentConfig's revision. A year is more likely part of a name. */
static bool is_serial(const char *text)
{
    size_t length = strlen(text);

    return text_is_all(text, DIGITS) && length <= 5 && (length == 1 || *text != '0') &&
           !(length == 4 && text_after(text, "20"));
}

/* The minute for which a CronJob made its Job. */
static bool is_scheduled_time(const char *text)
{
    return text_is_all(text, DIGITS) && strlen(text) == 8;
}

static bool cut_last_word_if(char *name, bool (*fits)(const char *word))
{
    char *dash = last_dash(name);

    if (!dash || !fits(dash + 1))
        return false;
    *dash = '\0';
    return true;
}

void pod_name_to_controller(char *name)
{
    size_t length = strlen(name);
    char *suffix = last_dash(name);

    /* A long name is cut to make room for the random part, at a cost to its hash and dash. */
    if (length == GENERATED_NAME_LIMIT && name[length - RANDOM_LENGTH - 1] != '-' &&
        text_is_all(name + length - RANDOM_LENGTH, RANDOM_ALPHABET)) {
        name[length - RANDOM_LENGTH] = '\0';
        if (suffix && text_is_all(suffix + 1, HASH_ALPHABET))
            *suffix = '\0';
        return;
    }
    if (!suffix)
        return;
    *suffix++ = '\0';
    bool is_random = text_is_all(suffix, RANDOM_ALPHABET) && strlen(suffix) <= RANDOM_LENGTH;
    bool is_ordinal = text_is_all(suffix, DIGITS);
    bool is_whole = is_random && strlen(suffix) == RANDOM_LENGTH;
    if (is_random && (is_whole || !is_ordinal) && cut_last_word_if(name, is_template_hash))
        return;
    if (is_whole && cut_last_word_if(name, is_serial))
        cut_last_word_if(name, is_scheduled_time);
    else if (!is_whole && !is_ordinal)
        suffix[-1] = '-';
}

/* One layer, with everything known of it. */
struct named_layer {
    const char *path;
    const struct layer *layer;
    const struct found_names *found;
    enum runtime runtime;
};

static struct named_layer named_layer_at(const char *path, const struct lineage *lineage,
                                         const struct found_names *found, size_t index)
{
    static const struct found_names nothing;
    const struct layer *layer = &lineage->layers[index];
    struct named_layer named = {path, layer, found ? &found[index] : &nothing, layer->runtime};

    if ((layer->runtime == RUNTIME_UNLISTED || layer->runtime == RUNTIME_CRI) &&
        named.found->runtime != RUNTIME_UNKNOWN)
        named.runtime = named.found->runtime;
    return named;
}

static bool is_in_pod(const struct named_layer *named)
{
    return named->layer->pod_uid[0] || named->found->pod[0];
}

static char *name_in_pod(const struct named_layer *named, const char *own, const char *suffix)
{
    const char *slash = own[0] ? "/" : "";

    if (named->found->pod[0])
        return format_string("%s/%s%s%s%s", named->found->namespace, named->found->pod, slash, own,
                             suffix);
    return format_string("pod:%.8s%s%s%s", named->layer->pod_uid, slash, own, suffix);
}

static char *own_name(const struct named_layer *named)
{
    const struct layer *layer = named->layer;
    const char *prefix = runtimes[named->runtime].prefix, *suffix = "";
    char own[NAME_SIZE];

    if (runtimes[named->runtime].is_monitor)
        suffix = named->runtime == RUNTIME_LXC_MONITOR ? ":monitor" : ":conmon";
    if (named->found->container[0])
        text_copy(own, sizeof(own), named->found->container);
    else
        text_copy(own, layer_has_container_id(layer) ? SHORT_ID_LENGTH + 1 : NAME_SIZE, layer->id);

    if (is_in_pod(named))
        return name_in_pod(named, own, suffix);
    if (!prefix)
        return format_string("%.*s", (int)layer->length, named->path);
    if (named->runtime == RUNTIME_SYSTEMD)
        return copy_string(own);
    if (named->runtime == RUNTIME_NOMAD)
        return format_string("nomad:%.8s/%s", own, own + 37);
    return format_string("%s:%s%s", prefix, own, suffix);
}

/* YARN's "container_[eEPOCH_]CLUSTER_APPLICATION_ATTEMPT_NUMBER" belongs to an application. */
static char *yarn_application(const char *id)
{
    const char *start = id + strlen("container_");

    if (*start == 'e')
        start += strcspn(start, "_") + 1;
    size_t length = strcspn(start, "_") + 1;
    length += strcspn(start + length, "_");
    return format_string("yarn:application_%.*s", (int)length, start);
}

/* The name that replicas share, or NULL if there are no replicas. */
static char *shared_name(const struct named_layer *named)
{
    const struct found_names *found = named->found;
    const char *id = named->layer->id, *instance = strchr(id, '@');
    char controller[NAME_SIZE];

    if (found->pod[0]) {
        text_copy(controller, sizeof(controller), found->service[0] ? found->service : found->pod);
        if (!found->service[0])
            pod_name_to_controller(controller);
        return format_string("%s/%s", found->namespace, controller);
    }
    if (named->layer->pod_uid[0])
        return name_in_pod(named, "", "");
    if (found->service[0] && runtimes[named->runtime].prefix)
        return format_string("%s:%s", runtimes[named->runtime].prefix, found->service);
    if (named->runtime == RUNTIME_YARN)
        return yarn_application(id);
    if (named->runtime == RUNTIME_SYSTEMD && instance && layer_user(named->layer) < 0)
        return format_string("%.*s@%s", (int)(instance - id), id, strrchr(id, '.'));
    return NULL;
}

/* "OUTER>INNER>" for the layers before `index`. */
static char *owners_of(const char *path, const struct lineage *lineage,
                       const struct found_names *found, size_t index)
{
    char *owners = copy_string("");

    for (size_t i = 0; i < index; i++) {
        struct named_layer named = named_layer_at(path, lineage, found, i);
        char *name = own_name(&named), *shorter = owners;

        if (layer_user(named.layer) >= 0)
            text_remove_suffix(name, ".service");
        owners = format_string("%s%s%c", shorter, name, NESTING_MARK);
        free(shorter);
        free(name);
    }
    return owners;
}

static char *copy_unless_empty(const char *text)
{
    return text && text[0] ? copy_string(text) : NULL;
}

static void label_container(char **labels, const struct named_layer *named, const char *owners)
{
    const struct layer *layer = named->layer;
    char *name = own_name(named);

    /* The rest of the path is there only for a cgroup inside a workload, such as a limiting one. */
    labels[LABEL_NAME] = format_string("%s%s%s", owners, name, named->path + layer->length);
    free(name);
    labels[LABEL_RUNTIME] = copy_string(runtimes[named->runtime].label);
    labels[LABEL_CONTAINER] = copy_unless_empty(named->found->container);
    labels[LABEL_IMAGE] = copy_unless_empty(named->found->image);
    if (layer_is_container(layer))
        labels[LABEL_CONTAINER_ID] = copy_unless_empty(layer->id);
    if (!labels[LABEL_CONTAINER] && layer->runtime >= RUNTIME_LXC &&
        layer->runtime <= RUNTIME_LIBVIRT)
        labels[LABEL_CONTAINER] = copy_string(layer->id);
}

/* Labels that rows are grouped by include the owner, so that no tenant can join another's group. */
static void label_groups(char **labels, const struct named_layer *named, const char *owners)
{
    const struct layer *layer = named->layer;
    char *shared = shared_name(named);

    labels[LABEL_WORKLOAD] =
        shared ? format_string("%s%s", owners, shared) : copy_string(labels[LABEL_NAME]);
    free(shared);
    labels[LABEL_QOS] = copy_string(layer->qos);
    if (layer->pod_uid[0])
        labels[LABEL_POD_UID] = format_string("%s%s", owners, layer->pod_uid);
    if (named->found->pod[0]) {
        labels[LABEL_POD] = copy_string(named->found->pod);
        labels[LABEL_NAMESPACE] = format_string("%s%s", owners, named->found->namespace);
    } else if (layer->podman_pod[0]) {
        labels[LABEL_POD] = format_string("%spodman:%s", owners, layer->podman_pod);
    }
}

static void label_all(char **labels, const char *path, const struct found_names *found)
{
    struct lineage lineage;
    size_t group = 0;

    lineage_from_path(&lineage, path);
    if (!lineage.count) {
        labels[LABEL_NAME] = copy_string(path);
        labels[LABEL_WORKLOAD] = copy_string(path);
        return;
    }
    size_t last = lineage.count - 1;
    struct named_layer named = named_layer_at(path, &lineage, found, last);
    char *owners = owners_of(path, &lineage, found, last);
    label_container(labels, &named, owners);
    free(owners);

    /* Containers that a pod starts for itself count towards that pod. */
    while (group < last && !lineage.layers[group].pod_uid[0])
        group++;
    named = named_layer_at(path, &lineage, found, group);
    owners = owners_of(path, &lineage, found, group);
    label_groups(labels, &named, owners);
    free(owners);
}

const struct identity *identity_with_names(const struct identity *bare,
                                           const struct found_names *found)
{
    struct identity draft = {.key = bare->key,
                             .kind = bare->kind,
                             .levels = bare->levels,
                             .level_count = bare->level_count};
    char *labels[LABEL_COUNT] = {0};

    label_all(labels, bare->labels[LABEL_CGROUP], found);
    for (int i = 0; i < LABEL_COUNT; i++)
        draft.labels[i] = labels[i];
    draft.labels[LABEL_CGROUP] = bare->labels[LABEL_CGROUP];
    const struct identity *identity = identity_new(&draft);
    for (int i = 0; i < LABEL_COUNT; i++)
        free(labels[i]);
    return identity;
}

const struct identity *identity_from_path(uint64_t key, enum party_kind kind, const char *path)
{
    const struct identity bare = {.key = key, .kind = kind, .labels[LABEL_CGROUP] = path};

    return identity_with_names(&bare, NULL);
}
