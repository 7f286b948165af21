/* Hosts as their /proc describes them, seen through --root. */
#include "check.h"
#include "file_tree.h"

#include "os/thread_times.h"
#include "workloads/cgroups.h"
#include "workloads/resolver.h"

static struct cgroup_layout layout;
static struct error error;

static void read_layout(const char *cgroups_of_init, const char *mountinfo)
{
    static const char *const hierarchies[] = {"/cg/cgroup.procs",
                                              "/cg/net/cgroup.procs",
                                              "/cg/cpu,cpuacct/cgroup.procs",
                                              "/cg/cpuset/cgroup.procs",
                                              "/cg/systemd/cgroup.procs",
                                              "/cg/unified/cgroup.procs",
                                              "/cg/all in/cgroup.procs",
                                              NULL};

    for (const char *const *file = hierarchies; *file; file++)
        file_tree_write(*file, "");
    file_tree_write("/proc/1/cgroup", cgroups_of_init);
    file_tree_write("/proc/1/mountinfo", mountinfo);
    if (cgroup_layout_read(&layout, file_tree_root(), &error))
        FAIL("%s", error.text);
    /* The test itself may be in a cgroup namespace, which the made-up host knows nothing of. */
    layout.cpu.namespace_root[0] = layout.units.namespace_root[0] = '\0';
}

static const char *mount_of(const struct hierarchy *hierarchy)
{
    return hierarchy->mount + strlen(file_tree_root());
}

static const char *workload_of(const char *listing)
{
    static const struct identity *found;
    struct task_cgroups cgroups;

    file_tree_write("/proc/9/cgroup", listing);
    identity_release(found);
    found = resolve_thread(&layout, 9, &cgroups, &error);
    return found ? found->labels[LABEL_CGROUP] : NULL;
}

#define V1(point, options) "1 1 0:1 / " point " rw shared:9 - cgroup cgroup rw," options "\n"
#define V2(point) "1 1 0:1 / " point " rw - cgroup2 cgroup2 rw,nsdelegate\n"

TEST(a_stray_v1_hierarchy_leaves_a_host_v2)
{
    read_layout("2:name=systemd:/\n1:net_cls:/\n0::/init.scope\n",
                V1("/cg/net", "net_cls") V1("/cg/systemd", "name=systemd") V2("/cg"));

    CHECK(layout.cpu.is_v2 && layout.units.is_v2);
    CHECK_TEXT(mount_of(&layout.cpu), "/cg");
    CHECK_TEXT(workload_of("1:net_cls:/vpn\n0::/system.slice/a.service/x\n"),
               "/system.slice/a.service");
}

TEST(on_a_hybrid_host_a_service_in_the_root_group_goes_by_its_unit)
{
    read_layout("4:cpuset:/\n3:cpuacct,cpu:/\n1:name=systemd:/\n0::/\n",
                V2("/cg/unified") V1("/cg/cpuset", "cpuset") V1("/cg/cpu,cpuacct", "cpuacct,cpu")
                    V1("/cg/systemd", "xattr,name=systemd"));

    CHECK(!layout.cpu.is_v2);
    CHECK_TEXT(mount_of(&layout.cpu), "/cg/cpu,cpuacct");
    CHECK_TEXT(mount_of(&layout.units), "/cg/systemd");
    CHECK_TEXT(workload_of("3:cpuacct,cpu:/\n1:name=systemd:/system.slice/a.service\n"),
               "/system.slice/a.service");
    CHECK_TEXT(workload_of("3:cpuacct,cpu:/jobs/a:b\n1:name=systemd:/system.slice/a.service\n"),
               "/jobs/a:b");
}

TEST(one_mount_may_hold_every_controller_and_have_a_space_in_its_name)
{
    read_layout("1:cpuset,cpu,cpuacct,memory:/\n",
                "garbage\n - cgroup \n" V1("/cg/all\\040in", "cpuset,cpu,cpuacct,memory"));

    CHECK_TEXT(mount_of(&layout.cpu), "/cg/all in");
}

TEST(paths_inside_a_cgroup_namespace_are_put_back_or_refused)
{
    read_layout("0::/\n", V2("/cg"));

    strcpy(layout.cpu.namespace_root, "/pods/debug");
    layout.units = layout.cpu;
    CHECK_TEXT(workload_of("0::/\n"), "/pods/debug");
    CHECK_TEXT(workload_of("0::/../web\n"), "/pods/web");
    CHECK_TEXT(workload_of("0::/../../jobs/7\n"), "/jobs/7");
    strcpy(layout.cpu.namespace_root, "/pods/\n");
    layout.units = layout.cpu;
    CHECK_TEXT(workload_of("0::/../web\n"), "/pods/web");
    CHECK_TEXT(workload_of("0::/child\n"), NULL);
    CHECK_CONTAINS(error.text, "cgroup namespace");
}

TEST(a_root_that_is_no_directory_is_refused)
{
    file_tree_write("/file", "");
    CHECK(cgroup_layout_read(&layout, file_tree_path("/file"), &error));
    CHECK_CONTAINS(error.text, "not a directory");
    CHECK(cgroup_layout_read(&layout, file_tree_path("/absent"), &error));
    CHECK_CONTAINS(error.text, "No such file");
}

TEST(a_threads_name_cannot_forge_its_state)
{
    struct thread_stat state;

    CHECK(
        thread_stat_parse("9 (a) R 1 (\n) S 1 9 9 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 5 1 1 1 1 "
                          "1 1 0 0 0 0 0 0 0 0 0 17 3 0 0\n",
                          &state));
    CHECK(!state.is_runnable && !state.is_kernel);
    CHECK_EQUAL(state.last_cpu, 3);
    CHECK(!thread_stat_parse("9 (a) R 1 9", &state));
}
