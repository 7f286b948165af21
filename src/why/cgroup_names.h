/* Names for the cgroup numbers in records, from the capture's own events. Pure. */
#pragma once

#include "output/format.h"
#include "why/episode.h"

/* All zeroes is an empty table. */
struct cgroup_names {
    struct index cgroups;
};

void cgroup_names_put(struct cgroup_names *names, const struct why_cgroup *cgroup);
void cgroup_names_free(struct cgroup_names *names);

/* The strings last until the table or the exec_context changes. They are not escaped. */
struct exec_owner {
    const char *name; /* the workload; for a task in none, its process */
    const char *cgroup;
    enum party_kind kind;
    const struct identity *workload; /* or NULL */
};

struct exec_owner exec_owner(const struct cgroup_names *names, const struct exec_context *exec);
/* "shop/checkout/app (java, thread 8175 GC)", "softirq NET_RX", "idle". The caller frees it. */
char *describe_exec(const struct cgroup_names *names, const struct exec_context *exec);
/* The cgroup of the cfs_rq that lies `level` above a group's own. The caller frees it. */
char *cfs_rq_path(const struct cgroup_names *names, uint32_t group, unsigned level, unsigned depth);

/* "irq 41 virtio3-rx", "softirq NET_RX", "timer interrupt" */
struct figure interrupt_name(const struct why_interrupt *interrupt);
/* "SCHED_FIFO" */
const char *policy_name(unsigned policy);

/* The id that the user knows, or the host's for a thread outside our PID namespace. */
static inline uint32_t shown_tid(const struct why_task *task)
{
    return task->tid ? task->tid : task->host_tid;
}
