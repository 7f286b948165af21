#include "workloads/formats.h"

#include "base/memory.h"
#include "base/text.h"
#include "workloads/json_scan.h"

#include <stdio.h>

#define FIELD(field, ...)                   \
    {                                       \
        {__VA_ARGS__}, field, sizeof(field) \
    }
#define ANNOTATION(field, key) FIELD(field, "annotations", key)
#define DOCKER_LABEL(field, key) FIELD(field, "Config", "Labels", key)
#define METADATA_SIZE 8192

static void set(char field[NAME_SIZE], const char *text)
{
    text_copy(field, NAME_SIZE, text);
}

/* Splits a copy of `text` at each "_", and returns how many parts there are, or `most`. */
static size_t split(const char *text, char parts[][NAME_SIZE], size_t most)
{
    for (size_t count = 0; count < most; text++) {
        size_t length = strcspn(text, "_");

        text_copy_part(parts[count++], NAME_SIZE, text, length);
        text += length;
        if (!*text)
            return count;
    }
    return most;
}

/* "k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT": the runtime makes it, so a pod's author cannot. */
static void take_kubernetes_name(const char *name, struct found_names *found)
{
    char parts[6][NAME_SIZE];

    if (split(name, parts, 6) == 6 && !strcmp(parts[0], "k8s")) {
        set(found->container, parts[1]);
        set(found->pod, parts[2]);
        set(found->namespace, parts[3]);
    }
}

bool parse_containerd_bundle(const char *bytes, size_t size, struct found_names *found)
{
    char type[16], plain_name[NAME_SIZE];
    const struct json_field fields[] = {
        ANNOTATION(found->pod, "io.kubernetes.cri.sandbox-name"),
        ANNOTATION(found->namespace, "io.kubernetes.cri.sandbox-namespace"),
        ANNOTATION(found->container, "io.kubernetes.cri.container-name"),
        ANNOTATION(found->image, "io.kubernetes.cri.image-name"),
        ANNOTATION(type, "io.kubernetes.cri.container-type"),
        ANNOTATION(plain_name, "nerdctl/name"),
    };

    *found = (struct found_names){.runtime = RUNTIME_CONTAINERD};
    if (!json_pick(bytes, size, fields, COUNT_OF(fields)))
        return false;
    if (!strcmp(type, "sandbox"))
        set(found->container, SANDBOX_NAME);
    if (!found->container[0] && !found->pod[0])
        set(found->container, plain_name);
    return true;
}

bool parse_crio_bundle(const char *bytes, size_t size, struct found_names *found)
{
    char type[16], name[4 * NAME_SIZE], image[NAME_SIZE];
    const struct json_field fields[] = {
        ANNOTATION(found->pod, "io.kubernetes.pod.name"),
        ANNOTATION(found->namespace, "io.kubernetes.pod.namespace"),
        ANNOTATION(found->container, "io.kubernetes.container.name"),
        ANNOTATION(found->image, "io.kubernetes.cri-o.ImageName"),
        ANNOTATION(image, "io.kubernetes.cri-o.Image"),
        ANNOTATION(type, "io.kubernetes.cri-o.ContainerType"),
        ANNOTATION(name, "io.kubernetes.cri-o.Name"),
    };

    *found = (struct found_names){0};
    if (!json_pick(bytes, size, fields, COUNT_OF(fields)))
        return false;
    take_kubernetes_name(name, found);
    if (!strcmp(type, "sandbox"))
        set(found->container, SANDBOX_NAME);
    if (!found->image[0])
        set(found->image, image);
    /* Podman keeps bundles in the same place. */
    if (found->pod[0])
        found->runtime = RUNTIME_CRIO;
    return true;
}

static void join_if_both(char field[NAME_SIZE], const char *first, const char *second)
{
    if (first[0] && second[0])
        snprintf(field, NAME_SIZE, "%.120s/%.120s", first, second);
}

bool parse_docker_config(const char *bytes, size_t size, struct found_names *found)
{
    char name[NAME_SIZE], project[NAME_SIZE], service[NAME_SIZE], job[NAME_SIZE], task[NAME_SIZE];
    char family[NAME_SIZE], member[NAME_SIZE], arn[NAME_SIZE];
    const struct json_field fields[] = {
        FIELD(name, "Name"),
        FIELD(found->image, "Config", "Image"),
        DOCKER_LABEL(found->service, "com.docker.swarm.service.name"),
        DOCKER_LABEL(project, "com.docker.compose.project"),
        DOCKER_LABEL(service, "com.docker.compose.service"),
        DOCKER_LABEL(job, "com.hashicorp.nomad.job_name"),
        DOCKER_LABEL(task, "com.hashicorp.nomad.task_name"),
        DOCKER_LABEL(family, "com.amazonaws.ecs.task-definition-family"),
        DOCKER_LABEL(member, "com.amazonaws.ecs.container-name"),
        DOCKER_LABEL(arn, "com.amazonaws.ecs.task-arn"),
    };

    *found = (struct found_names){.runtime = RUNTIME_DOCKER};
    if (!json_pick(bytes, size, fields, COUNT_OF(fields)))
        return false;
    set(found->container, name + (name[0] == '/'));
    join_if_both(found->service, project, service);
    join_if_both(found->service, job, task);
    join_if_both(found->service, family, member);
    /* The agent's own name for it is long and random. Tasks of one family differ by their id. */
    if (family[0] && member[0] && strchr(arn, '/'))
        snprintf(found->container, NAME_SIZE, "%.120s/%.8s/%.120s", family, strrchr(arn, '/') + 1,
                 member);
    return true;
}

bool parse_docker_pod_config(const char *bytes, size_t size, struct found_names *found)
{
    char name[4 * NAME_SIZE];
    const struct json_field fields[] = {
        FIELD(name, "Name"),
        FIELD(found->image, "Config", "Image"),
        DOCKER_LABEL(found->pod, "io.kubernetes.pod.name"),
        DOCKER_LABEL(found->namespace, "io.kubernetes.pod.namespace"),
        DOCKER_LABEL(found->container, "io.kubernetes.container.name"),
    };

    *found = (struct found_names){.runtime = RUNTIME_DOCKER};
    if (!json_pick(bytes, size, fields, COUNT_OF(fields)))
        return false;
    if (!found->container[0])
        set(found->container, name + (name[0] == '/'));
    take_kubernetes_name(name + (name[0] == '/'), found);
    return true;
}

void parse_setting_line(const char *bytes, size_t size, const char *key, char *value, size_t room)
{
    value[0] = '\0';
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *newline = memchr(bytes + at, '\n', size - at);
        char line[1024];

        length = newline ? (size_t)(newline - bytes) - at : size - at;
        text_copy_part(line, sizeof(line), bytes + at, length);
        const char *rest = text_after(line, "\xef\xbb\xbf") ? line + 3 : line;
        rest = text_after(rest + strspn(rest, " \t"), key);
        if (!rest)
            continue;
        rest += strspn(rest, " \t");
        if (*rest != '=' && *rest != ':')
            continue;
        rest += 1 + strspn(rest + 1, " \t");
        bool is_quoted = *rest == '"' || *rest == '\'';
        const char quote[] = {*rest, '\0'};
        rest += is_quoted;
        text_copy_part(value, room, rest, strcspn(rest, is_quoted ? quote : " \t\r#"));
        return;
    }
}

bool parse_proxmox_config(const char *bytes, size_t size, struct found_names *found)
{
    /* Each later section is a snapshot, with the name that it had then. */
    const char *snapshots = memmem(bytes, size, "\n[", 2);

    size = snapshots ? (size_t)(snapshots - bytes) : size;
    *found = (struct found_names){0};
    parse_setting_line(bytes, size, "name", found->container, NAME_SIZE);
    if (!found->container[0])
        parse_setting_line(bytes, size, "hostname", found->container, NAME_SIZE);
    return true;
}

struct list_reader {
    size_t position;
    char id[NAME_SIZE];
    struct found_names found;
    listed_container_visitor *visit;
    void *context;
};

static void finish_listed(struct list_reader *reader)
{
    if (reader->id[0] && reader->found.container[0])
        reader->visit(reader->context, reader->id, &reader->found);
    reader->id[0] = '\0';
    reader->found = (struct found_names){.runtime = RUNTIME_PODMAN};
}

static void read_listed(void *context, const struct json_item *item)
{
    struct list_reader *reader = context;

    if (item->depth < 2)
        return;
    if (item->positions[0] != reader->position)
        finish_listed(reader);
    reader->position = item->positions[0];
    if (item->depth == 2 && !strcmp(item->keys[1], "id")) {
        json_item_text(item, reader->id, NAME_SIZE);
    } else if (item->depth == 3 && !strcmp(item->keys[1], "names") && !item->positions[2]) {
        json_item_text(item, reader->found.container, NAME_SIZE);
    } else if (item->depth == 2 && !strcmp(item->keys[1], "metadata")) {
        const struct json_field image = FIELD(reader->found.image, "image-name");
        char metadata[METADATA_SIZE];

        json_item_text(item, metadata, sizeof(metadata));
        json_pick(metadata, strlen(metadata), &image, 1);
    }
}

bool parse_container_list(const char *bytes, size_t size, listed_container_visitor *visit,
                          void *context)
{
    struct list_reader reader = {.position = SIZE_MAX, .visit = visit, .context = context};

    /* Checked first, so that nothing is taken from a list that turns out to be corrupt. */
    if (!json_pick(bytes, size, NULL, 0))
        return false;
    json_scan(bytes, size, read_listed, &reader);
    finish_listed(&reader);
    return true;
}

bool parse_container_log_name(const char *name, struct found_names *found, char id[NAME_SIZE])
{
    char parts[4][NAME_SIZE];

    *found = (struct found_names){0};
    if (split(name, parts, 4) != 3 || !text_remove_suffix(parts[2], ".log"))
        return false;
    char *dash = strrchr(parts[2], '-');
    if (!dash || !text_is_all(dash + 1, HEX_DIGITS))
        return false;
    *dash = '\0';
    set(id, dash + 1);
    set(found->pod, parts[0]);
    set(found->namespace, parts[1]);
    set(found->container, parts[2]);
    return true;
}

bool parse_pod_log_name(const char *name, struct found_names *found, char uid[NAME_SIZE])
{
    char parts[4][NAME_SIZE];

    *found = (struct found_names){0};
    if (split(name, parts, 4) != 3)
        return false;
    set(found->namespace, parts[0]);
    set(found->pod, parts[1]);
    set(uid, parts[2]);
    return true;
}
