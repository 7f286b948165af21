/* What names a workload: runtimes' files, cgroup paths and the list of mounts. */
#include "fuzz.h"

#include "base/memory.h"
#include "output/escape.h"
#include "workloads/cgroups.h"
#include "workloads/formats.h"
#include "workloads/json_scan.h"
#include "workloads/mounts.h"

#include <stdlib.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "11111111-2222-3333-4444-555555555555"
#define POD_SLICE "/kubepods.slice/kubepods-pod11111111_2222_3333_4444_555555555555.slice"

static void check_identity(const char *path, const struct found_names *found)
{
    const struct found_names layers[MAX_LAYERS] = {*found, *found, *found, *found};
    const struct identity *bare = identity_from_path(9, KIND_WORKLOAD, path);
    const struct identity *named = identity_with_names(bare, layers);
    struct memstream capture;

    HOLDS(bare->labels[LABEL_NAME][0] && named->labels[LABEL_NAME][0]);
    HOLDS(strcmp(named->labels[LABEL_CGROUP], path) == 0);
    escape_terminal(memstream_begin(&capture), named->labels[LABEL_NAME]);
    expect_plain_text(&capture);
    escape_json(memstream_begin(&capture), named->labels[LABEL_NAME]);
    putc('\n', capture.out);
    expect_json_lines(&capture);
    identity_release(named);
    identity_release(bare);
}

static void check_found(const struct found_names *found)
{
    const char *const fields[] = {found->container, found->pod, found->namespace, found->image,
                                  found->service};
    bool any = false;

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        HOLDS(memchr(fields[i], 0, NAME_SIZE));
        any |= fields[i][0];
    }
    if (any) {
        check_identity(POD_SLICE "/crio-" ID ".scope", found);
        check_identity("/docker/" ID, found);
    }
}

static void check_listed(void *context, const char *id, const struct found_names *found)
{
    (void)context;
    HOLDS(strlen(id) < NAME_SIZE);
    check_found(found);
}

static void sow_files(void)
{
    seed_texts((const char *[]){
        "{\"process\":{\"env\":[\"A=b\",-1.5e+3,null,true]},\"annotations\":{"
        "\"io.kubernetes.cri.container-name\":\"app\",\"io.kubernetes.cri.sandbox-name\":"
        "\"checkout-7d9f8b6c5-x2k4p\",\"io.kubernetes.cri.sandbox-namespace\":\"shop\","
        "\"io.kubernetes.cri.container-type\":\"sandbox\",\"nerdctl/name\":\"n\"}}",
        "{\"annotations\":{\"io.kubernetes.container.name\":\"\\u00e9\\ud83d\\ude00\\n\","
        "\"io.kubernetes.pod.name\":\"db-0\",\"io.kubernetes.pod.namespace\":\"shop\"}}",
        "{\"Name\":\"/web\",\"Config\":{\"Image\":\"nginx\",\"Labels\":{"
        "\"com.docker.compose.project\":\"p\",\"com.docker.compose.service\":\"s\","
        "\"io.kubernetes.pod.name\":\"job-28391040-x2k4p\"}}}",
        "[{\"id\":\"" ID "\",\"names\":[\"web\"],\"metadata\":\"{\\\"image-name\\\":\\\"i\\\"}\"}]",
        "name: vm\nhostname: ct\n[snapshot]\nname: old\n", "root = \"/data\"\r\n",
        "web-0_shop_app-" ID ".log", "shop_web-0_" UID, NULL});
}

TARGET(runtime_files, sow_files)
{
    static names_parser *const parsers[] = {parse_containerd_bundle, parse_crio_bundle,
                                            parse_docker_config, parse_docker_pod_config,
                                            parse_proxmox_config};
    const char *bytes = (const char *)input.bytes;
    char *text = text_copy_of(input), id[NAME_SIZE], value[8];
    struct found_names found;

    for (size_t i = 0; i < COUNT_OF(parsers); i++)
        if (parsers[i](bytes, input.size, &found))
            check_found(&found);
    parse_container_list(bytes, input.size, check_listed, NULL);
    if (parse_container_log_name(text, &found, id))
        check_listed(NULL, id, &found);
    if (parse_pod_log_name(text, &found, id))
        check_listed(NULL, id, &found);
    parse_setting_line(bytes, input.size, "root", value, sizeof(value));
    HOLDS(memchr(value, 0, sizeof(value)));
    free(text);
}

static void sow_paths(void)
{
    seed_texts((const char *[]){
        "/kubepods/burstable/pod" UID "/" ID "/x", POD_SLICE "/crio-conmon-" ID ".scope",
        POD_SLICE ":cri-containerd:" ID, "/docker/" ID "/system.slice/docker-" ID ".scope",
        "/user.slice/user-7.slice/user@7.service/user.slice/libpod-" ID ".scope/container",
        "/machine.slice/machine-libpod_pod_" ID ".slice/libpod-conmon-" ID ".scope",
        "/machine.slice/machine-qemu\\x2d1\\x2dvm.scope/libvirt/vcpu0", "/lxc.payload.c/a.service",
        "/qemu.slice/100.scope", "/slurm/uid_7/job_9/step_0", "/ecs/" UID "/" ID,
        "/nomad.slice/" UID ".web.scope", "/hadoop-yarn/container_1_2_3_4",
        "3:cpu,cpuacct:/a\n1:name=systemd:/b.service\n0::/c (deleted)\n",
        "30 2 0:9 / /sys/fs/cgroup/a\\040b rw shared:4 - cgroup cgroup rw,cpu,name=systemd\n"
        "31 2 0:8 / /sys/fs/cgroup rw - cgroup2 none rw\n",
        NULL});
}

/* Folding a path into its workload twice changes nothing, or a workload would have two rows. */
static void check_path(char *path)
{
    size_t length = workload_path_length(path);
    struct lineage lineage;

    HOLDS(length >= 1 && length <= strlen(path));
    lineage_from_path(&lineage, path);
    for (size_t i = 0; i < lineage.count; i++) {
        HOLDS(lineage.layers[i].length <= strlen(path));
        HOLDS(layer_user(&lineage.layers[i]) >= -1);
    }
    cgroup_is_shared(path);
    path[length] = '\0';
    HOLDS(workload_path_length(path) == length);
    check_identity(path, &(struct found_names){0});
}

/* Paths, /proc/PID/cgroup and mountinfo. */
TARGET(cgroups, sow_paths)
{
    char *text = text_copy_of(input), *copy = copy_string(text), listed[PATH_MAX];
    struct cgroup_mount mount;

    if (copy[0] == '/')
        check_path(copy);
    if (cgroup_listed_path(text, v1_hierarchy_id(text, "cpu"), listed))
        HOLDS(strstr(text, listed));
    for (char *rest = text; rest;)
        if (cgroup_mount_parse(strsep(&rest, "\n"), &mount))
            HOLDS(strlen(mount.point) < input.size);
    free(copy);
    free(text);
}
