#include "workloads/stores.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"
#include "os/files.h"
#include "os/host_name.h"
#include "workloads/formats.h"
#include "workloads/json_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CONFIG_LIMIT (4 << 20)
#define LIST_LIMIT (16 << 20)
#define MAX_DIRECTORIES 16
#define MAX_LISTED 65536
/* The kubelet cuts a log link's name to this length, which can leave too few digits of the id. */
#define CUT_LINK_LENGTH 255
#define MIN_ID_PREFIX 8

struct source_dirs {
    bool discovered, denied;
    int directories[MAX_DIRECTORIES];
    size_t directory_count, entries_seen;
    struct index listed; /* hash of an id or a uid -> its text, packed */
};

struct stores {
    int root;
    enum stores_owner owner;
    char node[NAME_SIZE];
    struct source_dirs of[SOURCE_COUNT];
};

struct stores *stores_open(int root, enum stores_owner owner)
{
    struct stores *stores = allocate(1, sizeof(*stores));

    stores->root = root;
    stores->owner = owner;
    return stores;
}

void stores_close(struct stores *stores)
{
    if (!stores)
        return;
    for (struct source_dirs *dirs = stores->of; dirs < stores->of + SOURCE_COUNT; dirs++) {
        for (size_t i = 0; i < dirs->directory_count; i++)
            close(dirs->directories[i]);
        index_free_all(&dirs->listed);
    }
    if (stores->root >= 0)
        close(stores->root);
    free(stores);
}

static char *read_in(int root, const char *folder, const char *file, size_t limit, size_t *size)
{
    int directory = directory_open_in(root, folder);

    if (directory < 0)
        return NULL;
    char *text = file_read_all(directory, file, limit, size);
    close(directory);
    return text;
}

/* What is freed here held other people's passwords, and must not reach a core dump. */
static void wipe(char *text, size_t size)
{
    explicit_bzero(text, size);
    free(text);
}

/* Not access(2), which ignores the capabilities of a user who is not root. */
static bool is_forbidden(int directory)
{
    int listing = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (listing < 0)
        return errno == EACCES;
    close(listing);
    return false;
}

static int open_noting_denial(struct source_dirs *dirs, int root, const char *path)
{
    int directory = directory_open_in(root, path);

    if (directory >= 0 && is_forbidden(directory)) {
        close(directory);
        directory = -1;
        errno = EACCES;
    }
    dirs->denied |= directory < 0 && errno == EACCES;
    return directory;
}

static int add_directory(struct source_dirs *dirs, int root, const char *path)
{
    if (dirs->directory_count == MAX_DIRECTORIES)
        return -1;
    int directory = open_noting_denial(dirs, root, path);
    if (directory >= 0)
        dirs->directories[dirs->directory_count++] = directory;
    return directory;
}

static bool has_room(struct source_dirs *dirs)
{
    return ++dirs->entries_seen < MAX_LISTED;
}

/* A truncated id that is listed twice is ambiguous, so its names are blanked. */
static void add_listed(void *context, const char *id, const struct found_names *found)
{
    struct source_dirs *dirs = context;

    if (dirs->listed.count >= MAX_LISTED)
        return;
    struct index_cell *cell = index_put(&dirs->listed, hash_string(0, id));
    if (cell->pointer && strlen(id) < CONTAINER_ID_LENGTH / 2)
        memset(cell->pointer, 0, 4);
    else if (!cell->pointer)
        cell->pointer = format_string("%s%c%s%c%s%c%s", found->container, 0, found->pod, 0,
                                      found->namespace, 0, found->image);
}

static bool find_listed(const struct source_dirs *dirs, const char *id, struct found_names *found)
{
    const struct index_cell *cell = index_find(&dirs->listed, hash_string(0, id));
    char *fields[] = {found->container, found->pod, found->namespace, found->image};

    if (!cell)
        return false;
    const char *text = cell->pointer;
    for (size_t i = 0; i < COUNT_OF(fields); i++, text += strlen(text) + 1)
        text_copy(fields[i], NAME_SIZE, text);
    return true;
}

static bool note_pod_log(void *dirs, int directory, const char *name)
{
    struct found_names found;
    char uid[NAME_SIZE];

    (void)directory;
    if (parse_pod_log_name(name, &found, uid))
        add_listed(dirs, uid, &found);
    return has_room(dirs);
}

/* It leads to .../NAMESPACE_POD_UID/CONTAINER/0.log, so the logs themselves need not be in sight.
 */
static void note_link_target(struct source_dirs *dirs, int directory, const char *name)
{
    char target[PATH_MAX] = "", *slash = NULL;

    if (readlinkat(directory, name, target, sizeof(target) - 1) < 0)
        return;
    for (int level = 0; level < 3 && (slash = strrchr(target, '/')); level++)
        *slash = '\0';
    if (slash)
        note_pod_log(dirs, directory, slash + 1);
}

static bool note_container_log(void *dirs, int directory, const char *name)
{
    struct found_names found;
    char id[NAME_SIZE];

    if (parse_container_log_name(name, &found, id) &&
        (strlen(id) == CONTAINER_ID_LENGTH || strlen(name) == CUT_LINK_LENGTH))
        add_listed(dirs, id, &found);
    note_link_target(dirs, directory, name);
    return has_room(dirs);
}

static void discover_kubelet(struct stores *stores, struct source_dirs *dirs)
{
    static const char *const folders[] = {"/var/log/containers", "/var/log/pods"};
    static entry_visitor *const visitors[] = {note_container_log, note_pod_log};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        int directory = add_directory(dirs, stores->root, folders[i]);

        if (directory >= 0)
            directory_list(directory_open_in(directory, "."), visitors[i], dirs);
    }
    char *node = read_in(stores->root, "/etc", "hostname", NAME_SIZE, NULL);
    const char *name = stores->owner == STORES_OF_HOST ? given_host_name() ?: node : node;
    if (name)
        text_copy_part(stores->node, NAME_SIZE, name, strcspn(name, ". \r\n"));
    free(node);
}

/* The kubelet calls a static pod NAME-NODE, so its replicas are those on other nodes. */
static void name_static_pod(const struct stores *stores, struct found_names *found)
{
    char suffix[NAME_SIZE + 1];

    snprintf(suffix, sizeof(suffix), "-%s", stores->node);
    text_copy(found->service, NAME_SIZE, found->pod);
    char *node = stores->node[0] ? strstr(found->service, suffix) : NULL;
    if (node && node > found->service && strchr(".", node[strlen(suffix)]))
        *node = '\0';
}

static bool look_in_kubelet(struct stores *stores, struct source_dirs *dirs,
                            const struct layer *layer, struct found_names *found)
{
    char id[NAME_SIZE];
    size_t length = layer_has_container_id(layer) ? CONTAINER_ID_LENGTH : 0;

    for (; dirs->listed.count && length >= MIN_ID_PREFIX; length--) {
        text_copy_part(id, sizeof(id), layer->id, length);
        if (length != 32 && find_listed(dirs, id, found)) /* 32 digits are a static pod's uid */
            break;
    }
    if (!found->pod[0] && !find_listed(dirs, layer->pod_uid, found))
        return false;
    if (strlen(layer->pod_uid) == 32)
        name_static_pod(stores, found);
    return true;
}

/* Docker's containers pass through containerd too, but are named only in Docker's files. */
static bool add_containerd_namespace(void *dirs, int directory, const char *name)
{
    if (!text_after(name, "moby"))
        add_directory(dirs, directory, name);
    return has_room(dirs);
}

static void discover_containerd(struct stores *stores, struct source_dirs *dirs)
{
    static const char *const states[] = {"/run/containerd", "/run/k3s/containerd",
                                         "/run/k0s/containerd",
                                         "/var/snap/microk8s/common/run/containerd"};
    static const char *const shims[] = {"v2.task", "v1.linux"};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(states) * COUNT_OF(shims); i++) {
        snprintf(path, sizeof(path), "%s/io.containerd.runtime.%s", states[i / COUNT_OF(shims)],
                 shims[i % COUNT_OF(shims)]);
        directory_list(open_noting_denial(dirs, stores->root, path), add_containerd_namespace,
                       dirs);
    }
}

static bool add_storage_driver(void *dirs, int directory, const char *name)
{
    if (text_ends_with(name, "-containers"))
        add_directory(dirs, directory, name);
    return has_room(dirs);
}

/* CRI-O and Podman share one storage library. */
static void discover_storage(struct stores *stores, struct source_dirs *dirs)
{
    static const char *const keys[] = {"runroot", "graphroot"};
    static const char *const usual[] = {"/run/containers/storage", "/var/lib/containers/storage"};
    char moved[PATH_MAX];
    size_t size = 0;

    if (stores->owner == STORES_OF_USER) {
        directory_list(open_noting_denial(dirs, stores->root, ".local/share/containers/storage"),
                       add_storage_driver, dirs);
        return;
    }
    char *config = read_in(stores->root, "/etc/containers", "storage.conf", CONFIG_LIMIT, &size);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        parse_setting_line(config, config ? size : 0, keys[i], moved, sizeof(moved));
        if (moved[0] && strcmp(moved, usual[i]) != 0)
            directory_list(open_noting_denial(dirs, stores->root, moved), add_storage_driver, dirs);
        directory_list(open_noting_denial(dirs, stores->root, usual[i]), add_storage_driver, dirs);
    }
    free(config);
}

static void discover_podman(struct stores *stores, struct source_dirs *dirs)
{
    static const char *const lists[] = {"containers.json", "volatile-containers.json"};

    discover_storage(stores, dirs);
    for (size_t i = 0; i < dirs->directory_count * COUNT_OF(lists); i++) {
        size_t size;
        char *list = file_read_all(dirs->directories[i / COUNT_OF(lists)],
                                   lists[i % COUNT_OF(lists)], LIST_LIMIT, &size);

        if (list) {
            parse_container_list(list, size, add_listed, dirs);
            wipe(list, size);
        }
    }
}

/* With user namespaces, Docker keeps everything one level down, in "UID.GID". */
static bool add_docker_containers(void *dirs, int directory, const char *name)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/containers", name);
    if (text_is_all(name, DIGITS "."))
        add_directory(dirs, directory, path);
    return has_room(dirs);
}

static void add_docker_root(struct stores *stores, struct source_dirs *dirs, const char *path)
{
    char *containers = format_string("%s/containers", path);

    add_directory(dirs, stores->root, containers);
    free(containers);
    directory_list(directory_open_in(stores->root, path), add_docker_containers, dirs);
}

static void discover_docker(struct stores *stores, struct source_dirs *dirs)
{
    char moved[PATH_MAX] = "", old_key[PATH_MAX] = "";
    const struct json_field fields[] = {{{"data-root"}, moved, sizeof(moved)},
                                        {{"graph"}, old_key, sizeof(old_key)}};
    size_t size;

    if (stores->owner == STORES_OF_USER) {
        add_docker_root(stores, dirs, ".local/share/docker");
        return;
    }
    char *config = read_in(stores->root, "/etc/docker", "daemon.json", CONFIG_LIMIT, &size);
    if (config) {
        json_pick(config, size, fields, COUNT_OF(fields));
        wipe(config, size);
    }
    if (moved[0] || old_key[0])
        add_docker_root(stores, dirs, moved[0] ? moved : old_key);
    add_docker_root(stores, dirs, "/var/lib/docker");
    add_docker_root(stores, dirs, "/var/snap/docker/common/var-lib-docker");
}

static void discover_proxmox(struct stores *stores, struct source_dirs *dirs)
{
    add_directory(dirs, stores->root, "/etc/pve/qemu-server");
    add_directory(dirs, stores->root, "/etc/pve/lxc");
}

static bool parse_first(const struct source_dirs *dirs, const char *folder, const char *file,
                        names_parser *parse, struct found_names *found)
{
    for (size_t i = 0; i < dirs->directory_count; i++) {
        size_t size;
        char *text = read_in(dirs->directories[i], folder, file, CONFIG_LIMIT, &size);

        if (!text)
            continue;
        bool parsed = parse(text, size, found);
        wipe(text, size);
        if (parsed)
            return true;
    }
    return false;
}

static struct source_dirs *discover(struct stores *stores, enum name_source source)
{
    static void (*const discoverers[SOURCE_COUNT])(struct stores *, struct source_dirs *) = {
        discover_kubelet, discover_containerd, discover_storage,
        discover_docker,  discover_podman,     discover_proxmox,
    };
    struct source_dirs *dirs = &stores->of[source];
    bool has_rootless_form = source == SOURCE_DOCKER || source == SOURCE_PODMAN;

    if (!dirs->discovered && stores->root >= 0 &&
        (stores->owner != STORES_OF_USER || has_rootless_form))
        discoverers[source](stores, dirs);
    dirs->discovered = true;
    return dirs;
}

static bool read_source(struct stores *stores, enum name_source source, const struct layer *layer,
                        struct found_names *found)
{
    struct source_dirs *dirs = discover(stores, source);
    char path[NAME_SIZE + 16];

    switch (source) {
    case SOURCE_KUBELET:
        return look_in_kubelet(stores, dirs, layer, found);
    case SOURCE_CONTAINERD:
        return parse_first(dirs, layer->id, "config.json", parse_containerd_bundle, found);
    case SOURCE_CRIO:
        snprintf(path, sizeof(path), "%s/userdata", layer->id);
        return parse_first(dirs, path, "config.json", parse_crio_bundle, found);
    case SOURCE_DOCKER:
        /* Anyone can give a container a pod's labels, so only its cgroup makes it part of one. */
        return parse_first(dirs, layer->id, "config.v2.json",
                           layer->pod_uid[0] ? parse_docker_pod_config : parse_docker_config,
                           found);
    case SOURCE_PODMAN:
        found->runtime = RUNTIME_PODMAN;
        return find_listed(dirs, layer->id, found);
    default:
        snprintf(path, sizeof(path), "%s.conf", layer->id);
        return parse_first(dirs, ".", path, parse_proxmox_config, found);
    }
}

static void fill(char field[NAME_SIZE], const char *text)
{
    if (!field[0])
        text_copy(field, NAME_SIZE, text);
}

void stores_look_up(struct stores *stores, enum name_source source, const struct layer *layer,
                    struct found_names *found)
{
    struct found_names more = {0};

    if (!read_source(stores, source, layer, &more))
        return;
    fill(found->container, more.container);
    fill(found->pod, more.pod);
    fill(found->namespace, more.namespace);
    fill(found->image, more.image);
    fill(found->service, more.service);
    if (found->runtime == RUNTIME_UNKNOWN)
        found->runtime = more.runtime;
}

bool source_applies(enum name_source source, const struct layer *layer)
{
    enum runtime runtime = layer->runtime;
    bool is_crio = runtime == RUNTIME_CRIO || runtime == RUNTIME_CRIO_MONITOR;
    bool is_anyones = runtime == RUNTIME_UNLISTED || runtime == RUNTIME_CRI;

    if (source == SOURCE_KUBELET)
        return layer->pod_uid[0] || is_crio;
    if (source == SOURCE_PROXMOX)
        return (runtime == RUNTIME_PROXMOX || runtime == RUNTIME_LXC) &&
               text_is_all(layer->id, DIGITS);
    if (!layer_has_container_id(layer))
        return false;
    if (source == SOURCE_CONTAINERD)
        return is_anyones || runtime == RUNTIME_CONTAINERD;
    if (source == SOURCE_CRIO)
        return is_crio || runtime == RUNTIME_CRI;
    if (source == SOURCE_DOCKER)
        return is_anyones || runtime == RUNTIME_DOCKER || runtime == RUNTIME_ECS;
    return runtime == RUNTIME_UNLISTED || runtime == RUNTIME_PODMAN ||
           runtime == RUNTIME_PODMAN_MONITOR;
}

const char *source_name(enum name_source source)
{
    static const char *const names[SOURCE_COUNT] = {"kubelet", "containerd", "cri-o",
                                                    "docker",  "podman",     "proxmox"};

    return names[source];
}

size_t stores_probe(struct stores *stores, enum name_source source, bool *denied)
{
    const struct source_dirs *dirs = discover(stores, source);

    *denied = dirs->denied;
    return dirs->directory_count;
}

int stores_open_home(const struct stores *stores, long uid)
{
    char *users =
        stores->root < 0 ? NULL : read_in(stores->root, "/etc", "passwd", LIST_LIMIT, NULL);
    int home = -1;

    for (char *rest = users; rest && home < 0;) {
        char *line = strsep(&rest, "\n"), *fields[6];

        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&line, ":");
        if (fields[5] && text_is_all(fields[2], DIGITS) && strtol(fields[2], NULL, 10) == uid)
            home = directory_open_in(stores->root, fields[5]);
    }
    free(users);
    return home;
}
