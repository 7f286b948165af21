#include "check.h"

#include "base/memory.h"
#include "workloads/labels.h"

#include <stdio.h>
#include <stdlib.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define ID2 "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"
#define UID "11111111-2222-3333-4444-555555555555"
#define SLICE_UID "11111111_2222_3333_4444_555555555555"
#define POD_SLICE "/kubepods.slice/kubepods-pod" SLICE_UID ".slice"
#define USER "/user.slice/user-7.slice/user@7.service"

static const char *or_dash(const char *text)
{
    return text && text[0] ? text : "-";
}

/* `below` must fold into `workload`, which must have this name. */
static void check_name(const char *workload, const char *below, const char *name)
{
    char *path = format_string("%s%s", workload, below);
    const struct identity *identity = identity_from_path(9, KIND_WORKLOAD, workload);

    path[workload_path_length(path)] = '\0';
    CHECK_TEXT(path, workload);
    CHECK_TEXT(identity->labels[LABEL_NAME], name);
    CHECK_TEXT(identity->labels[LABEL_CGROUP], workload);
    identity_release(identity);
    free(path);
}

static void check_label(const char *path, enum label label, const char *expected)
{
    const struct identity *identity = identity_from_path(9, KIND_WORKLOAD, path);

    CHECK_TEXT(or_dash(identity->labels[label]), expected);
    identity_release(identity);
}

TEST(pods_under_either_driver_and_any_root)
{
    check_name("/kubepods/burstable/pod" UID "/" ID, "", "pod:11111111/0123456789ab");
    check_name("/a/b/kubepods/pod" UID "/" ID, "/x", "pod:11111111/0123456789ab");
    check_name(POD_SLICE "/docker-" ID ".scope", "", "pod:11111111/0123456789ab");
    check_name(POD_SLICE, "", "pod:11111111");
    check_name("/kubepods/pod" UID "/kata_sandbox", "", "pod:11111111/kata_sandbox");
    check_name("/system.slice/k3s.service/kubepods-pod" SLICE_UID ".slice:cri-containerd:" ID, "",
               "pod:11111111/0123456789ab");
    check_label(POD_SLICE, LABEL_POD_UID, UID);
    check_label(POD_SLICE, LABEL_QOS, "guaranteed");
    check_label("/kubepods/besteffort/pod" UID "/" ID, LABEL_QOS, "besteffort");
}

TEST(crio_is_one_row_however_it_is_laid_out_and_conmon_is_another)
{
    check_name(POD_SLICE "/crio-" ID ".scope", "/container", "pod:11111111/0123456789ab");
    check_name("/kubepods/pod" UID "/crio-" ID, "/container", "pod:11111111/0123456789ab");
    check_name("/kubepods/pod" UID "/crio-" ID, "", "pod:11111111/0123456789ab");
    check_name(POD_SLICE "/crio-conmon-" ID ".scope", "", "pod:11111111/0123456789ab:conmon");
    check_name("/system.slice/crio-conmon-" ID ".scope", "", "cri-o:0123456789ab:conmon");
}

TEST(other_runtimes)
{
    check_name("/docker/" ID, "", "docker:0123456789ab");
    check_name("/ecstasks.slice/ecstasks-ab.slice/docker-" ID ".scope", "", "ecs:0123456789ab");
    check_name("/libpod_parent/" ID2 "/libpod-" ID, "", "podman:0123456789ab");
    check_label("/libpod_parent/" ID2 "/libpod-" ID, LABEL_POD, "podman:fedcba987654");
    check_name("/lxc.payload.shop_db-1", "/system.slice/cron.service", "lxc:shop_db-1");
    check_name("/lxc.monitor/db", "", "lxc:db:monitor");
    check_name("/machine.slice/machine-qemu\\x2d3\\x2da\\x2db.scope", "/libvirt/vcpu1", "vm:a-b");
    check_name("/qemu.slice/104.scope", "", "vm:104");
    check_name("/nomad.slice/" UID ".api.scope", "", "nomad:11111111/api");
    check_name("/slurm_n1/uid_5/job_77", "/step_0/task_1", "slurm:77");
    check_name("/system.slice/n1_slurmstepd.scope/job_77", "/step_0", "slurm:77");
    check_name("/system.slice/slurmstepd.scope", "/system", "slurmstepd.scope");
    check_name("/y/container_e07_17_0042_01_9", "/" ID, "yarn:container_e07_17_0042_01_9");
    check_label("/y/container_e07_17_0042_01_9", LABEL_WORKLOAD, "yarn:application_17_0042");
    check_label("/system.slice/system-a.slice/a@1.service", LABEL_WORKLOAD, "a@.service");
}

TEST(an_unknown_layout_keeps_its_path)
{
    check_name("/", "", "/");
    check_name("/team/night/batch", "", "/team/night/batch");
    check_name("/custom.slice/inner.slice", "", "/custom.slice/inner.slice");
    check_name("/docker/not-an-id", "", "/docker/not-an-id");
    check_name("/jobs/" ID, "/child", "/jobs/" ID);
}

TEST(nothing_nested_passes_as_the_hosts)
{
    check_name("/system.slice/sshd.service", "", "sshd.service");
    check_name("/docker/" ID, "/system.slice/sshd.service", "docker:0123456789ab");
    check_name("/system.slice/ci.service", "/sshd.service", "ci.service");
    check_name(USER "/app.slice/sshd.service", "", "user@7>sshd.service");
    check_name("/team/system.slice/sshd.service", "", "/team/system.slice>sshd.service");
    check_name("/lxc/sshd.service", "", "lxc:sshd.service");
    check_name("/lxc/a/docker/" ID, "", "lxc:a>docker:0123456789ab");
    check_name(USER "/docker.service/docker/" ID, "", "user@7>docker.service>docker:0123456789ab");
    check_name("/lxc/a/lxc/b/lxc/c/lxc/d", "/lxc/e", "lxc:a>lxc:b>lxc:c>lxc:d");
}

TEST(a_tenant_cannot_join_another_tenants_pod)
{
    check_label("/lxc/a/kubepods/pod" UID "/" ID, LABEL_POD_UID, "lxc:a>" UID);
    check_label(POD_SLICE "/crio-" ID "/kubepods/pod99999999-2222-3333-4444-555555555555/" ID2,
                LABEL_POD_UID, UID);
}

TEST(only_the_root_and_slices_are_shared)
{
    CHECK(cgroup_is_shared("/"));
    CHECK(cgroup_is_shared("/system.slice"));
    CHECK(cgroup_is_shared(USER "/app.slice"));
    CHECK(!cgroup_is_shared(POD_SLICE));
    CHECK(!cgroup_is_shared("/docker/" ID "/system.slice"));
    CHECK(!cgroup_is_shared("/system.slice/a.service"));
    CHECK(!cgroup_is_shared("/team"));
}

TEST(replicas_share_their_controllers_name)
{
    static const char *const cases[][2] = {
        {"checkout-7d9f8b6c54-x2k4p", "checkout"},
        {"checkout-7d9f-x2k", "checkout"},
        {"node-local-dns-x2k4p", "node-local-dns"},
        {"report-28391234-zq7vb", "report"},
        {"db-2024-zq7vb", "db-2024"},
        {"render-0-zq7vb", "render"},
        {"render-10345-zq7vb", "render"},
        {"render-28391234-7-zq7vb", "render"},
        {"shard-2-17-zq7vb", "shard-2"},
        {"shard-2-7d9f8b6c54-x2k4p", "shard-2"},
        {"shard-2-1", "shard-2"},
        {"agent-007-zq7vb", "agent-007"},
        {"kafka-12", "kafka"},
        {"cache-5b7f-2", "cache-5b7f"},
        {"node-local-dns", "node-local-dns"},
        {"debug-shell", "debug-shell"},
        {"-1", "-1"},
        {"", ""},
        {"a-very-long-deployment-name-that-leaves-little-room-7d9f8bx2k4p",
         "a-very-long-deployment-name-that-leaves-little-room"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[NAME_SIZE];

        snprintf(name, sizeof(name), "%s", cases[i][0]);
        pod_name_to_controller(name);
        CHECK_TEXT(name, cases[i][1]);
    }
}

TEST(any_mix_of_components_gives_a_name_and_a_stable_prefix)
{
    static const char *const parts[] = {
        "/",      "/",   "/",     "/",        "docker",     "lxc",
        ID,       UID,   "pod",   "kubepods", "-pod",       ".slice",
        ".scope", ":",   "nomad", ".",        "container_", "e",
        "1_",     "\\x", "crio-", "user@7",   ".service",   "machine-qemu\\x2d",
    };
    uint64_t seed = 1;

    for (int round = 0; round < 20000; round++) {
        char path[2048] = "/", *end = path + 1;

        for (uint64_t left = test_random(&seed) % 20; left; left--)
            end = stpcpy(end, parts[test_random(&seed) % COUNT_OF(parts)]);
        size_t length = workload_path_length(path);
        path[length] = '\0';
        CHECK_EQUAL(workload_path_length(path), length);
        const struct identity *identity = identity_from_path(9, KIND_WORKLOAD, path);
        CHECK(identity->labels[LABEL_NAME][0]);
        identity_release(identity);
    }
}

static void check_reference_row(char *row)
{
    const char *path = strsep(&row, "\t"), *runtime = strsep(&row, "\t");
    struct lineage lineage = {0};
    char *workload = copy_string(path);

    lineage_from_path(&lineage, path);
    const struct layer *layer = &lineage.layers[lineage.count ? lineage.count - 1 : 0];
    CHECK_TEXT(or_dash(layer->id), strsep(&row, "\t"));
    CHECK_TEXT(or_dash(layer->pod_uid), strsep(&row, "\t"));
    CHECK_TEXT(or_dash(layer->qos), strsep(&row, "\t"));
    workload[workload_path_length(path)] = '\0';
    CHECK_TEXT(workload, strsep(&row, "\n"));
    bool has_none = !strcmp(runtime, "host") || !strcmp(runtime, "unknown");
    check_label(workload, LABEL_RUNTIME, has_none ? "-" : runtime);
    free(workload);
}

TEST(every_path_of_the_reference_table)
{
    FILE *table = fopen("../shared/cgroup-paths.tsv", "r");
    char row[2048];
    int rows = 0;

    if (!table)
        test_skip("the reference table of cgroup paths is not beside the repository");
    while (fgets(row, sizeof(row), table)) {
        if (row[0] != '#') {
            check_reference_row(row);
            rows++;
        }
    }
    fclose(table);
    CHECK(rows > 30);
}
