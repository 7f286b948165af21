/*
 * A path is read from left to right. Each component is tried against every rule, so a layout is
 * found at any depth; one that matches none belongs to the layer before it.
 */
#include "workloads/classify.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

#define ANCESTORS 3

/* A component, and what surrounds it within the current layer. */
struct path_component {
    char name[NAME_SIZE];
    char above[ANCESTORS][NAME_SIZE]; /* the parent first */
    const struct layer *within;       /* NULL at the top */
};

static bool is_hex(const char *text, size_t length)
{
    return strlen(text) == length && text_is_all(text, HEX_DIGITS);
}

static bool starts_with_uuid(const char *text)
{
    static const size_t groups[] = {8, 4, 4, 4, 12};

    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (strspn(text, HEX_DIGITS) != groups[i] || (i < 4 && text[groups[i]] != '-'))
            return false;
        text += groups[i] + 1;
    }
    return true;
}

static bool is_below(const struct path_component *part, const char *prefix)
{
    for (int i = 0; i < ANCESTORS; i++) {
        if (text_after(part->above[i], prefix))
            return true;
    }
    return false;
}

static bool is_within(const struct path_component *part, enum runtime runtime)
{
    return part->within && part->within->runtime == runtime;
}

static bool found(struct layer *layer, enum runtime runtime, const char *id)
{
    layer->runtime = runtime;
    text_copy(layer->id, sizeof(layer->id), id);
    return true;
}

/* A static pod's uid is a hash of its manifest. systemd's names have "_" for "-". */
static bool take_pod_uid(struct layer *layer, const char *text, size_t length)
{
    char uid[sizeof(layer->pod_uid)] = "";

    if (length >= sizeof(uid))
        return false;
    text_copy_part(uid, sizeof(uid), text, length);
    for (char *at = uid; (at = strchr(at, '_'));)
        *at = '-';
    if (!is_hex(uid, 32) && !starts_with_uuid(uid))
        return false;
    memcpy(layer->pod_uid, uid, sizeof(uid));
    return true;
}

static const char *qos_ending(const char *text)
{
    if (text_ends_with(text, "burstable"))
        return "burstable";
    if (text_ends_with(text, "besteffort"))
        return "besteffort";
    return text_ends_with(text, "kubepods") ? "guaranteed" : NULL;
}

/* "[ROOT-]kubepods-[QOS-]podUID.slice"; returns what follows it, or NULL. */
static const char *take_pod_slice(struct layer *layer, const char *name)
{
    const char *start = strstr(name, "kubepods"), *pod = start ? strstr(start, "-pod") : NULL;
    const char *end = pod ? strstr(pod, ".slice") : NULL;
    char parents[NAME_SIZE];

    if (!end || !take_pod_uid(layer, pod + 4, (size_t)(end - pod - 4)))
        return NULL;
    text_copy_part(parents, sizeof(parents), name, (size_t)(pod - name));
    layer->qos = qos_ending(parents);
    return end + strlen(".slice");
}

static bool match_pod(const struct path_component *part, struct layer *layer)
{
    const char *uid = text_after(part->name, "pod");

    if (uid && take_pod_uid(layer, uid, strlen(uid))) {
        layer->qos = qos_ending(part->above[0]);
        return found(layer, RUNTIME_POD, "");
    }
    const char *rest = take_pod_slice(layer, part->name);
    if (!rest)
        return false;
    if (!*rest)
        return found(layer, RUNTIME_POD, "");
    /* A runtime on the cgroupfs driver takes the kubelet's "SLICE:PREFIX:ID" for a name. */
    const char *id = strrchr(rest, ':');
    if (!id || !is_hex(id + 1, CONTAINER_ID_LENGTH))
        return false;
    return found(layer, text_after(rest, ":cri-containerd:") ? RUNTIME_CONTAINERD : RUNTIME_CRI,
                 id + 1);
}

static bool match_prefixed_id(const struct path_component *part, struct layer *layer)
{
    static const struct {
        const char *prefix;
        enum runtime runtime;
    } prefixes[] = {
        {"cri-containerd-", RUNTIME_CONTAINERD},
        {"nerdctl-", RUNTIME_CONTAINERD},
        {"crio-", RUNTIME_CRIO},
        {"crio-conmon-", RUNTIME_CRIO_MONITOR},
        {"docker-", RUNTIME_DOCKER},
        {"libpod-", RUNTIME_PODMAN},
        {"libpod-payload-", RUNTIME_PODMAN},
        {"libpod-conmon-", RUNTIME_PODMAN_MONITOR},
    };
    char name[NAME_SIZE];

    text_copy(name, sizeof(name), part->name);
    text_remove_suffix(name, ".scope");
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const char *id = text_after(name, prefixes[i].prefix);

        if (!id || !is_hex(id, CONTAINER_ID_LENGTH))
            continue;
        const char *pod = strstr(part->above[0], "libpod_pod_");
        if (pod || !strcmp(part->above[1], "libpod_parent"))
            text_copy(layer->podman_pod, sizeof(layer->podman_pod),
                      pod ? pod + strlen("libpod_pod_") : part->above[0]);
        bool is_task = prefixes[i].runtime == RUNTIME_DOCKER && is_below(part, "ecstasks");
        return found(layer, is_task ? RUNTIME_ECS : prefixes[i].runtime, id);
    }
    return false;
}

static bool match_bare_id(const struct path_component *part, struct layer *layer)
{
    /* Sandboxed runtimes name a pod's children as they please. */
    if (is_within(part, RUNTIME_POD))
        return found(layer, RUNTIME_CRI, part->name);
    if (!is_hex(part->name, CONTAINER_ID_LENGTH) || !strcmp(part->above[0], "libpod_parent"))
        return false;
    if (!strcmp(part->above[0], "docker"))
        return found(layer, RUNTIME_DOCKER, part->name);
    if (!strcmp(part->above[1], "ecs") || !strcmp(part->above[2], "ecs"))
        return found(layer, RUNTIME_ECS, part->name);
    if (part->within && part->within->runtime != RUNTIME_SYSTEMD)
        return false;
    return found(layer, RUNTIME_UNLISTED, part->name);
}

static bool match_lxc(const struct path_component *part, struct layer *layer)
{
    const char *payload = text_after(part->name, "lxc.payload.");
    const char *monitor = text_after(part->name, "lxc.monitor.");

    if (!strcmp(part->above[0], "lxc") || !strcmp(part->above[0], "lxc.payload"))
        payload = part->name;
    if (!strcmp(part->above[0], "lxc.monitor"))
        monitor = part->name;
    if (payload && *payload)
        return found(layer, RUNTIME_LXC, payload);
    return monitor && *monitor && found(layer, RUNTIME_LXC_MONITOR, monitor);
}

/* systemd writes "-" as \x2d. */
static void unescape_unit(char *text)
{
    char *out = text;

    for (; *text; out++) {
        if (text_after(text, "\\x") && strspn(text + 2, HEX_DIGITS) >= 2 &&
            !text_after(text, "\\x00")) {
            *out = (char)strtoul((char[]){text[2], text[3], '\0'}, NULL, 16);
            text += 4;
        } else {
            *out = *text++;
        }
    }
    *out = '\0';
}

static bool match_machine(const struct path_component *part, struct layer *layer)
{
    char name[NAME_SIZE];

    text_copy(name, sizeof(name), part->name);
    bool is_scope = text_remove_suffix(name, ".scope");
    if (is_scope && !strcmp(part->above[0], "qemu.slice") && text_is_all(name, DIGITS))
        return found(layer, RUNTIME_PROXMOX, name);
    if (is_scope && text_after(name, "machine-qemu\\x2d")) {
        text_copy(name, sizeof(name), name + strlen("machine-"));
        unescape_unit(name);
    } else if (is_scope || !text_remove_suffix(name, ".libvirt-qemu")) {
        return false;
    }
    /* "qemu-N-NAME", where N changes with every start and old versions have none. */
    const char *machine = text_after(name, "qemu-") ? name + strlen("qemu-") : name;
    size_t digits = machine == name ? 0 : strspn(machine, DIGITS);
    if (digits && machine[digits] == '-')
        machine += digits + 1;
    return *machine && found(layer, RUNTIME_LIBVIRT, machine);
}

static bool match_nomad(const struct path_component *part, struct layer *layer)
{
    if (!is_below(part, "nomad") || !starts_with_uuid(part->name) || part->name[36] != '.')
        return false;
    found(layer, RUNTIME_NOMAD, part->name);
    text_remove_suffix(layer->id, ".scope");
    return strlen(layer->id) > 37;
}

static bool match_slurm(const struct path_component *part, struct layer *layer)
{
    bool in_scope = is_within(part, RUNTIME_SYSTEMD) && !part->above[0][0] &&
                    text_ends_with(part->within->id, "slurmstepd.scope");
    const char *job = text_after(part->name, "job_");

    if (job && text_is_all(job, DIGITS) && (in_scope || is_below(part, "slurm")))
        return found(layer, RUNTIME_SLURM, job);
    return in_scope && part->name[0] == 's' &&
           text_is_all(part->name + 1, DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ") &&
           found(layer, RUNTIME_SLURM, part->name);
}

/* "container_[eEPOCH_]CLUSTER_APPLICATION_ATTEMPT_NUMBER" */
static bool match_yarn(const struct path_component *part, struct layer *layer)
{
    const char *rest = text_after(part->name, "container_");
    int numbers = 0;

    if (!rest)
        return false;
    if (*rest == 'e')
        rest++, numbers--;
    for (size_t digits; (digits = strspn(rest, DIGITS)); numbers++)
        rest += digits + (rest[digits] == '_');
    return numbers == 4 && !*rest && found(layer, RUNTIME_YARN, part->name);
}

/* Only units below user@UID.service count as nested: any other nested systemd is one workload. */
static bool match_unit(const struct path_component *part, struct layer *layer)
{
    static const char *const types[] = {".service", ".scope", ".socket", ".mount", ".swap"};

    if (part->within && layer_user(part->within) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (text_ends_with(part->name, types[i]))
            return found(layer, RUNTIME_SYSTEMD, part->name);
    }
    return false;
}

static bool match(const struct path_component *part, struct layer *layer)
{
    static bool (*const rules[])(const struct path_component *, struct layer *) = {
        match_pod,   match_prefixed_id, match_bare_id, match_lxc,  match_machine,
        match_nomad, match_slurm,       match_yarn,    match_unit,
    };

    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        *layer = (struct layer){0};
        if (rules[i](part, layer))
            return true;
    }
    return false;
}

/* A runtime's own unit can hold its containers, but is not their owner. */
static bool is_runtime_unit(const struct layer *layer)
{
    static const char *const units[] = {
        "containerd.service",  "crio.service",       "docker.service",
        "k3s.service",         "k3s-agent.service",  "kubelet.service",
        "rke2-server.service", "rke2-agent.service", "snap.microk8s.daemon-containerd.service",
    };

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (!strcmp(layer->id, units[i]))
            return true;
    }
    return text_ends_with(layer->id, "slurmstepd.scope");
}

static bool only_slices_before(const char *path, size_t length)
{
    for (size_t at = 1; at < length; at++) {
        if (path[at] == '/' && (at < 6 || memcmp(path + at - 6, ".slice", 6) != 0))
            return false;
    }
    return true;
}

static bool add_layer(struct lineage *lineage, struct layer *layer, const char *path)
{
    struct layer *last = lineage->count ? &lineage->layers[lineage->count - 1] : NULL;

    if (last && last->runtime == RUNTIME_POD && layer->runtime != RUNTIME_POD) {
        memcpy(layer->pod_uid, last->pod_uid, sizeof(layer->pod_uid));
        layer->qos = last->qos;
        lineage->count--;
    } else if (lineage->count == 1 && last->runtime == RUNTIME_SYSTEMD && is_runtime_unit(last)) {
        lineage->count--;
    } else if (!last && layer->runtime == RUNTIME_SYSTEMD &&
               !only_slices_before(path, layer->length)) {
        /* The host's systemd puts units in slices alone, so this tree is someone else's. */
        lineage->layers[lineage->count++] =
            (struct layer){.length = layer->length - strlen(layer->id) - 1};
    }
    if (lineage->count == MAX_LAYERS)
        return false;
    lineage->layers[lineage->count++] = *layer;
    return true;
}

void lineage_from_path(struct lineage *lineage, const char *path)
{
    struct path_component part = {0};
    struct layer layer;

    lineage->count = 0;
    for (size_t at = strspn(path, "/"); path[at]; at += strspn(path + at, "/")) {
        size_t length = strcspn(path + at, "/");

        text_copy_part(part.name, sizeof(part.name), path + at, length);
        at += length;
        if (length < NAME_SIZE && match(&part, &layer)) {
            layer.length = at;
            if (!add_layer(lineage, &layer, path))
                return;
            part.within = &lineage->layers[lineage->count - 1];
            memset(part.above, 0, sizeof(part.above));
        } else {
            memmove(part.above[1], part.above[0], (ANCESTORS - 1) * NAME_SIZE);
            memcpy(part.above[0], part.name, NAME_SIZE);
        }
    }
}

bool layer_has_container_id(const struct layer *layer)
{
    return layer->runtime >= RUNTIME_UNLISTED && layer->runtime <= RUNTIME_PODMAN_MONITOR &&
           is_hex(layer->id, CONTAINER_ID_LENGTH);
}

bool layer_is_container(const struct layer *layer)
{
    return layer->runtime != RUNTIME_UNKNOWN && layer->runtime != RUNTIME_SYSTEMD;
}

long layer_user(const struct layer *layer)
{
    const char *uid = layer->runtime == RUNTIME_SYSTEMD ? text_after(layer->id, "user@") : NULL;
    size_t digits = uid ? strspn(uid, DIGITS) : 0;

    return digits && digits <= 10 && !strcmp(uid + digits, ".service") ? strtol(uid, NULL, 10) : -1;
}

size_t workload_path_length(const char *path)
{
    struct lineage lineage;

    lineage_from_path(&lineage, path);
    return lineage.count ? lineage.layers[lineage.count - 1].length : strlen(path);
}

bool cgroup_is_shared(const char *path)
{
    struct lineage lineage;

    lineage_from_path(&lineage, path);
    if (!lineage.count)
        return !strcmp(path, "/") || text_ends_with(path, ".slice");
    /* A user's manager and its slices hold that user's units. */
    return layer_user(&lineage.layers[lineage.count - 1]) >= 0;
}
