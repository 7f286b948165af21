/* Names from a tree that holds only files, laid out as each runtime does. */
#include "check.h"
#include "file_tree.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"
#include "os/clock.h"
#include "workloads/classify.h"
#include "workloads/names.h"

#include <fcntl.h>
#include <sanitizer/allocator_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define ID2 "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"
#define UID "11111111-2222-3333-4444-555555555555"
#define STATIC_UID "aaaabbbbccccddddeeeeffff00001111"
#define POD "/kubepods/burstable/pod" UID
#define POD_SLICE "/kubepods.slice/kubepods-pod11111111_2222_3333_4444_555555555555.slice"
#define DOCKER_CONFIG(id) "/var/lib/docker/containers/" id "/config.v2.json"
#define TASKS "/io.containerd.runtime.v2.task/k8s.io/"
#define STORAGE "/containers/storage/overlay-containers/"
#define TIMEOUT_NS (30 * NS_PER_S)

/* JSON without the backslashes. */
#define JSON(...) #__VA_ARGS__

static struct names *names;
static atomic_int config_opens;
static atomic_bool hangs;

/* Stands in for the C library's, so that opening ID2's directory can hang as a dead mount does. */
int openat(int directory, const char *path, int flags, ...)
{
    config_opens += !strcmp(path, "config.v2.json");
    while (hangs && !strcmp(path, ID2))
        usleep(20000);
    return (int)syscall(SYS_openat, directory, path, flags, 0);
}

static void open_names(enum name_mode sources)
{
    struct cgroup_layout layout = {.cpu = {.present = true, .is_v2 = true}};

    snprintf(layout.cpu.mount, PATH_MAX, "%s/cgroups", file_tree_root());
    names_close(names);
    names = names_open(&layout, file_tree_root(), sources);
}

/* What is known at this moment. It lasts until the next call. */
static const struct identity *ask(const char *path)
{
    static const struct identity *last;
    char *workload = strndup(path, workload_path_length(path));
    const struct identity *bare = identity_from_path(hash_string(0, workload), 0, workload);

    if (!names)
        open_names(NAMES_AUTO);
    identity_release(last);
    last = names_describe(names, bare);
    identity_release(bare);
    free(workload);
    return last;
}

static const char *label_of(const char *path, enum label label)
{
    ask(path);
    names_settle(names, TIMEOUT_NS);
    return ask(path)->labels[label];
}

static const char *name_of(const char *path)
{
    return label_of(path, LABEL_NAME);
}

static const char *fresh_name_of(const char *path)
{
    open_names(NAMES_AUTO);
    return name_of(path);
}

#define EVENTUALLY(condition)                                                       \
    for (uint64_t deadline_ns = clock_monotonic_ns() + TIMEOUT_NS; !(condition);) { \
        if (clock_monotonic_ns() > deadline_ns)                                     \
            FAIL("never: %s", #condition);                                          \
        usleep(2000);                                                               \
    }

static void write_docker_name(const char *id, const char *name)
{
    char *path = format_string(DOCKER_CONFIG("%s"), id);
    char *config = format_string("{\"Name\": \"/%s\"}", name);

    file_tree_write(path, config);
    free(path);
    free(config);
}

TEST(the_kubelets_logs_name_a_pod_under_any_runtime)
{
    file_tree_link("/var/log/containers/checkout-7d9f8b6c54-x2k4p_shop_app-v2-" ID ".log", "/gone");
    file_tree_write("/var/log/pods/shop_checkout-7d9f8b6c54-x2k4p_" UID "/app-v2/0.log", "");

    CHECK_TEXT(name_of(POD "/" ID), "shop/checkout-7d9f8b6c54-x2k4p/app-v2");
    CHECK_TEXT(label_of(POD "/" ID, LABEL_WORKLOAD), "shop/checkout");
    CHECK_TEXT(label_of(POD "/" ID, LABEL_NAMESPACE), "shop");
    CHECK_TEXT(name_of(POD "/" ID2), "shop/checkout-7d9f8b6c54-x2k4p/fedcba987654");
    CHECK_TEXT(name_of(POD), "shop/checkout-7d9f8b6c54-x2k4p");
}

TEST(a_log_link_cut_by_the_kubelet_still_names_its_container)
{
    char pod[226] = "";

    memset(pod, 'p', sizeof(pod) - 1);
    char *link = format_string("/var/log/containers/%s_ns_app-%.18s.log", pod, ID);
    file_tree_link(link, "/gone");
    free(link);
    CHECK_TEXT(label_of(POD "/" ID, LABEL_CONTAINER), "app");
}

/* clang-format off */
static const char containerd_bundle[] = JSON({
    "process": {"env": ["PASSWORD=hunter2"], "args": ["--token", "hunter2"]},
    "annotations": {"io.kubernetes.cri.container-type": "container", "note": "hunter2",
                    "io.kubernetes.cri.sandbox-name": "db-0",
                    "io.kubernetes.cri.sandbox-namespace": "data",
                    "io.kubernetes.cri.container-name": "postgres",
                    "io.kubernetes.cri.image-name": "postgres:16"}});
static const char sandbox_bundle[] = JSON({
    "annotations": {"io.kubernetes.cri.container-type": "sandbox",
                    "io.kubernetes.cri.sandbox-name": "db-0",
                    "io.kubernetes.cri.sandbox-namespace": "data"}});
/* The pod's author has added annotations that claim another name. */
static const char crio_bundle[] = JSON({
    "annotations": {"io.kubernetes.cri-o.Labels": "{\"io.kubernetes.pod.name\":\"decoy\"}",
                    "io.kubernetes.pod.name": "etcd", "io.kubernetes.pod.namespace": "kube-system",
                    "io.kubernetes.cri-o.Name": "k8s_web_front-0_shop_uid_0",
                    "io.kubernetes.cri-o.ImageName": "", "io.kubernetes.cri-o.Image": "nginx"}});
static const char compose_config[] = JSON({
    "Name": "/shop-web-2", "Image": "sha256:77", "Args": ["hunter2"],
    "Config": {"Image": "nginx:1", "Env": ["PASSWORD=hunter2"],
               "Labels": {"com.docker.compose.project": "shop", "com.docker.compose.service": "web",
                          "io.kubernetes.pod.name": "etcd"}}});
static const char ecs_config[] = JSON({
    "Name": "/ecs-api-3-app-f2c8d0",
    "Config": {"Labels": {"com.amazonaws.ecs.task-definition-family": "api",
                          "com.amazonaws.ecs.container-name": "app",
                          "com.amazonaws.ecs.task-arn": "arn:aws:ecs:r:1:task/c/9f8e7d6c5b4a"}}});
static const char podman_list[] =
    "[{\"id\": \"" ID2 "\", \"names\": [\"other\"]}, {\"id\": \"" ID "\", \"image\": \"77\","
    JSON("names": ["cache", "old"], "metadata": "{\"image-name\":\"redis:7\"}"}]);
/* clang-format on */

TEST(containerd_wherever_its_distribution_keeps_its_state)
{
    static const char *const bundles[] = {
        "/run/containerd" TASKS ID "/config.json",
        "/run/k3s/containerd" TASKS ID "/config.json",
        "/run/k0s/containerd" TASKS ID "/config.json",
        "/run/containerd/io.containerd.runtime.v1.linux/k8s.io/" ID "/config.json",
    };

    for (size_t i = 0; i < COUNT_OF(bundles); i++) {
        file_tree_remove("/run");
        file_tree_write(bundles[i], containerd_bundle);
        CHECK_TEXT(fresh_name_of(POD "/" ID), "data/db-0/postgres");
        CHECK_TEXT(label_of(POD "/" ID, LABEL_RUNTIME), "containerd");
        CHECK_TEXT(label_of(POD_SLICE "/cri-containerd-" ID ".scope", LABEL_IMAGE), "postgres:16");
    }
    file_tree_write("/run/k3s/containerd" TASKS ID2 "/config.json", sandbox_bundle);
    CHECK_TEXT(name_of(POD "/" ID2), "data/db-0/POD");
}

TEST(crio_is_one_name_in_every_layout_whatever_the_pods_author_claims)
{
    file_tree_write("/run" STORAGE ID "/userdata/config.json", crio_bundle);

    CHECK_TEXT(name_of(POD "/crio-" ID), "shop/front-0/web");
    CHECK_TEXT(name_of(POD_SLICE "/crio-" ID ".scope/container"), "shop/front-0/web");
    CHECK_TEXT(name_of(POD_SLICE "/crio-conmon-" ID ".scope"), "shop/front-0/web:conmon");
    CHECK_TEXT(name_of("/system.slice/crio-conmon-" ID ".scope"), "shop/front-0/web:conmon");
    CHECK_TEXT(label_of(POD "/crio-" ID, LABEL_IMAGE), "nginx");
}

TEST(a_static_pod_is_found_by_its_hash)
{
    file_tree_write("/var/log/pods/kube-system_etcd-node-17_" STATIC_UID "/etcd/0.log", "");
    file_tree_write("/etc/hostname", "node-17.example.org\n");

    CHECK_TEXT(name_of("/kubepods/burstable/pod" STATIC_UID), "kube-system/etcd-node-17");
    CHECK_TEXT(label_of("/kubepods.slice/kubepods-pod" STATIC_UID ".slice/crio-" ID ".scope",
                        LABEL_WORKLOAD),
               "kube-system/etcd");
}

TEST(the_log_links_alone_name_a_pod_its_pause_container_and_its_controller)
{
#define STATIC_POD "/kubepods/burstable/pod" STATIC_UID
#define STARTING "1111111111111111111111111111111111111111111111111111111111111111"
    struct stat pause, other;

    setenv("SCHEDBLAME_NODE", "node-9.cluster.test", 1);
    file_tree_write("/etc/hostname", "another-name\n");
    file_tree_link("/var/log/containers/etcd-node-9.cluster.test_kube-system_etcd-" ID ".log",
                   "/moved/kube-system_etcd-node-9.cluster.test_" STATIC_UID "/etcd/0.log");
    file_tree_write("/cgroups" STATIC_POD "/" ID2 "/cgroup.procs", "");
    file_tree_write("/cgroups" STATIC_POD "/" STARTING "/cgroup.procs", "");
    /* Unlike cgroupfs, this filesystem may give out inodes in any order. */
    CHECK(stat(file_tree_path("/cgroups" STATIC_POD "/" ID2), &pause) == 0);
    CHECK(stat(file_tree_path("/cgroups" STATIC_POD "/" STARTING), &other) == 0);
    bool in_order = (uint32_t)pause.st_ino < (uint32_t)other.st_ino;

    CHECK_TEXT(name_of(STATIC_POD), "kube-system/etcd-node-9.cluster.test");
    CHECK_TEXT(label_of(STATIC_POD "/" ID, LABEL_WORKLOAD), "kube-system/etcd");
    CHECK_TEXT(label_of(in_order ? STATIC_POD "/" ID2 : STATIC_POD "/" STARTING, LABEL_CONTAINER),
               "POD");
    CHECK(!label_of(in_order ? STATIC_POD "/" STARTING : STATIC_POD "/" ID2, LABEL_CONTAINER));
}

TEST(docker_alone_and_under_compose_ecs_and_the_kubelet)
{
    file_tree_write(DOCKER_CONFIG(ID), compose_config);
    CHECK_TEXT(name_of("/docker/" ID), "docker:shop-web-2");
    CHECK_TEXT(name_of("/own-parent/" ID), "docker:shop-web-2");
    CHECK_TEXT(label_of("/system.slice/docker-" ID ".scope", LABEL_WORKLOAD), "docker:shop/web");
    CHECK_TEXT(label_of("/docker/" ID, LABEL_IMAGE), "nginx:1");
    CHECK_TEXT(label_of("/docker/" ID, LABEL_POD), NULL);

    file_tree_write(DOCKER_CONFIG(ID2), ecs_config);
    CHECK_TEXT(name_of("/ecs/9f8e7d6c5b4a/" ID2), "ecs:api/9f8e7d6c/app");
    write_docker_name(ID2, "k8s_web_front-0_shop_" UID "_3");
    CHECK_TEXT(name_of(POD "/" ID2), "shop/front-0/web");
}

TEST(stores_that_were_moved_are_found_through_their_settings)
{
    file_tree_write("/etc/docker/daemon.json", "\xef\xbb\xbf{\r\n\"data-root\": \"/srv/d\"}\r\n");
    file_tree_link("/srv/d", "/disk/d");
    file_tree_write("/disk/d/1000.1000/containers/" ID "/config.v2.json", compose_config);
    CHECK_TEXT(name_of("/docker/" ID), "docker:shop-web-2");

    file_tree_write(
        "/etc/containers/storage.conf",
        "[storage]\r\n# graphroot = \"/old\"\r\n  graphroot=\"/srv/my pods\" # new\r\n");
    file_tree_write("/srv/my pods/vfs-containers/containers.json", podman_list);
    CHECK_TEXT(name_of("/libpod_parent/libpod-" ID), "podman:cache");
}

TEST(podman_and_proxmox)
{
    file_tree_write("/var/lib" STORAGE "volatile-containers.json", podman_list);
    CHECK_TEXT(name_of("/machine.slice/libpod-" ID ".scope/container"), "podman:cache");
    CHECK_TEXT(name_of("/machine.slice/libpod-conmon-" ID ".scope"), "podman:cache:conmon");
    CHECK_TEXT(label_of("/libpod_parent/libpod-" ID, LABEL_IMAGE), "redis:7");
    CHECK_TEXT(label_of("/libpod_parent/libpod-" ID2, LABEL_IMAGE), NULL);

    file_tree_write("/etc/pve/qemu-server/104.conf", "cores: 2\nname: mail\n[snap]\nname: old\n");
    file_tree_write("/etc/pve/lxc/105.conf", "nameserver: ns\nhostname: dns\n");
    CHECK_TEXT(name_of("/qemu.slice/104.scope"), "vm:mail");
    CHECK_TEXT(name_of("/lxc/105/ns"), "lxc:dns");
}

TEST(a_home_directory_is_read_only_on_request)
{
    const char *path = "/user.slice/user-7.slice/user@7.service/user.slice/libpod-" ID ".scope";

    file_tree_write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nbroken\nu:x:7:7::/home/u:/bin/sh\n");
    file_tree_write("/home/u/.local/share" STORAGE "containers.json", podman_list);
    CHECK_TEXT(name_of(path), "user@7>podman:0123456789ab");
    open_names(NAMES_HOMES);
    CHECK_TEXT(name_of(path), "user@7>podman:cache");
}

TEST(a_tenant_cannot_borrow_the_name_of_a_container_on_the_host)
{
    write_docker_name(ID, "payments");
    CHECK_TEXT(name_of("/lxc/a/docker/" ID), "lxc:a>docker:0123456789ab");
}

TEST(no_secret_reaches_a_label)
{
    file_tree_write(DOCKER_CONFIG(ID), compose_config);
    file_tree_write("/run/containerd" TASKS ID "/config.json", containerd_bundle);
    CHECK(label_of("/docker/" ID, LABEL_IMAGE) && label_of(POD "/" ID, LABEL_IMAGE));
    for (enum label label = 0; label < LABEL_COUNT; label++) {
        const char *text = label_of("/docker/" ID, label);

        CHECK(!text || !strstr(text, "hunter2"));
        text = label_of(POD "/" ID, label);
        CHECK(!text || !strstr(text, "hunter2"));
    }
}

TEST(paths_only_opens_no_runtime_file)
{
    write_docker_name(ID, "web");
    open_names(NAMES_PATHS);
    CHECK_TEXT(name_of("/docker/" ID), "docker:0123456789ab");
    CHECK_EQUAL(config_opens, 0);
    CHECK_TEXT(fresh_name_of("/docker/" ID), "docker:web");
    CHECK_EQUAL(config_opens, 1);
}

TEST(a_late_name_is_retried_and_then_outlives_its_files)
{
    CHECK_TEXT(name_of("/docker/" ID), "docker:0123456789ab");
    write_docker_name(ID, "late");
    EVENTUALLY(!strcmp(ask("/docker/" ID)->labels[LABEL_NAME], "docker:late"));
    file_tree_remove("/var");
    usleep(200000);
    CHECK_TEXT(name_of("/docker/" ID), "docker:late");
}

TEST(the_limits_of_every_level_are_read_and_follow_a_change)
{
    file_tree_write("/cgroups/a/cpu.weight", "50\n");
    file_tree_write("/cgroups/a/cpu.max", "20000 50000\n");
    file_tree_write("/cgroups/a/b/cpu.weight", "7\n");
    file_tree_write("/cgroups/a/b/cpu.max", "max 100000\n");
    name_of("/a/b");
    const struct identity *identity = ask("/a/b");
    CHECK_EQUAL(identity->level_count, 2);
    CHECK(identity->levels[0].quota_us == 20000 && identity->levels[0].period_us == 50000);
    CHECK(identity->levels[1].weight == 7 && !identity->levels[1].quota_us);

    file_tree_write("/cgroups/a/b/cpu.weight", "8\n");
    EVENTUALLY(ask("/a/b")->levels[1].weight == 8);
}

TEST(a_bad_file_costs_only_its_own_name)
{
    static const char *const corrupt[] = {
        "", "{", "[]", "{\"Name\": \"/a\"", "{\"Name\": 7}", "{\"Name\": \"/a\"} x"};
    const char *unnamed = "docker:fedcba987654";

    write_docker_name(ID, "good");
    for (size_t i = 0; i < COUNT_OF(corrupt); i++) {
        file_tree_write(DOCKER_CONFIG(ID2), corrupt[i]);
        CHECK_TEXT(fresh_name_of("/docker/" ID2), unnamed);
    }
    write_docker_name(ID2, "huge");
    CHECK(!truncate(file_tree_path(DOCKER_CONFIG(ID2)), (off_t)1 << 36));
    CHECK_TEXT(fresh_name_of("/docker/" ID2), unnamed);
    file_tree_remove(DOCKER_CONFIG(ID2));
    CHECK(!mkfifo(file_tree_path(DOCKER_CONFIG(ID2)), 0600));
    CHECK_TEXT(fresh_name_of("/docker/" ID2), unnamed);
    file_tree_remove(DOCKER_CONFIG(ID2));
    file_tree_link(DOCKER_CONFIG(ID2), "../" ID "/config.v2.json");
    CHECK_TEXT(fresh_name_of("/docker/" ID2), unnamed);
    CHECK_TEXT(name_of("/docker/" ID), "docker:good");
}

TEST(no_link_leads_out_of_the_root)
{
    char *outside = format_string("%s/outside", file_tree_root());

    file_tree_write("/outside/containers/" ID "/config.v2.json", compose_config);
    file_tree_link("/var/lib/docker", outside);
    CHECK_TEXT(name_of("/docker/" ID), "docker:0123456789ab");
    file_tree_remove("/var/lib/docker");
    file_tree_link("/var/lib/docker", "../../../../../outside");
    CHECK_TEXT(fresh_name_of("/docker/" ID), "docker:shop-web-2");
    file_tree_remove("/var/lib/docker");
    file_tree_link("/var/lib/docker", "docker");
    CHECK_TEXT(fresh_name_of("/docker/" ID), "docker:0123456789ab");
    free(outside);
}

TEST(a_hung_file_costs_only_its_own_name_and_only_while_it_hangs)
{
    write_docker_name(ID, "good");
    write_docker_name(ID2, "slow");
    hangs = true;
    CHECK_TEXT(name_of("/docker/" ID2), "docker:fedcba987654");
    CHECK_TEXT(name_of("/docker/" ID), "docker:good");
    hangs = false;
    EVENTUALLY(!strcmp(ask("/docker/" ID2)->labels[LABEL_NAME], "docker:slow"));
}

TEST(a_very_long_name_is_cut)
{
    char *name = allocate(100001, 1);

    write_docker_name(ID, memset(name, 'x', 100000));
    CHECK_NEAR(strlen(label_of("/docker/" ID, LABEL_CONTAINER)), NAME_SIZE - 2, 1);
    free(name);
}

static size_t bytes_in_use_after(unsigned first, unsigned last, bool forget)
{
    for (unsigned number = first; number < last; number++) {
        char path[128];

        snprintf(path, sizeof(path), "/docker/%064x", number);
        uint64_t key = ask(path)->key;
        if (number % 100 == 99)
            names_settle(names, TIMEOUT_NS);
        if (forget)
            names_forget(names, key);
    }
    return __sanitizer_get_current_allocated_bytes();
}

TEST(memory_is_flat_over_50000_containers_that_come_and_go)
{
    size_t early = bytes_in_use_after(0, 1000, true);

    CHECK_NEAR(bytes_in_use_after(1000, 50000, true), early, 32 << 10);
}

TEST(memory_is_bounded_even_if_nobody_says_that_they_went)
{
    open_names(NAMES_PATHS);
    size_t full = bytes_in_use_after(0, 16384, false);

    CHECK(bytes_in_use_after(16384, 50000, false) < full + full / 10);
}
