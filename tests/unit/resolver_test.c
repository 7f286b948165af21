#include "check.h"
#include "file_tree.h"
#include "workloads/resolver.h"

#include <stdio.h>

#define UNIT "/system.slice/a.service"

/* "KIND NAME" */
static const char *described(const struct identity *identity)
{
    static char text[256];
    const char *cgroup = identity->labels[LABEL_CGROUP];

    snprintf(text, sizeof(text), "%s %s", party_kind_name(identity->kind),
             cgroup ? cgroup : identity->labels[LABEL_NAME]);
    identity_release(identity);
    return text;
}

static const char *resolved(const char *cpu, const char *unit, const char *process, bool is_kernel)
{
    return described(resolve_task(
        &(struct task_place){cgroup_role_of(cpu), cgroup_role_of(unit), process, is_kernel}));
}

TEST(each_step_of_the_rule_yields_to_those_before_it)
{
    CHECK_TEXT(resolved("/jobs/7", UNIT, "vhost/1", true), "workload /jobs/7");
    CHECK_TEXT(resolved("/", UNIT, "kworker/3:1", true), "kernel kworker");
    CHECK_TEXT(resolved("/system.slice", UNIT "/child", "a", false), "host " UNIT);
    CHECK_TEXT(resolved(NULL, "/system.slice", "a/b", false), "host a/b");
}

TEST(a_cgroup_of_no_known_layout_is_shared_by_the_containers_below_it)
{
    CHECK_TEXT(resolved("/lxc", "/lxc/web", "a", false), "host /lxc/web");
    CHECK_TEXT(resolved("/lx", "/lxc/web", "a", false), "workload /lx");
    CHECK_TEXT(resolved(UNIT, UNIT "/b.scope", "a", false), "workload " UNIT);
}

TEST(proc_gives_the_same_answers_and_a_thread_goes_by_its_process)
{
    static struct cgroup_layout layout = {.cpu = {true, .id = 3}, .units = {true, .id = 1}};
    struct task_cgroups cgroups;
    struct error error;

    file_tree_write("/proc/8/comm", "server\n");
    file_tree_write("/proc/9/comm", "worker\n");
    file_tree_write("/proc/9/status", "Name:\tworker\nTgid:\t8\n");
    file_tree_write("/proc/9/cgroup", "3:cpu:/\n1:name=systemd:/\n");
    snprintf(layout.proc, sizeof(layout.proc), "%s", file_tree_path("/proc"));
    CHECK_TEXT(described(resolve_thread(&layout, 9, &cgroups, &error)), "host server");
    file_tree_write("/proc/9/cgroup", "3:cpu:/lxc\n1:name=systemd:/lxc/web\n");
    CHECK_TEXT(described(resolve_thread(&layout, 9, &cgroups, &error)), "host /lxc/web");
    CHECK(!resolve_thread(&layout, 10, &cgroups, &error));
}
