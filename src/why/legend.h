/* Names for the cgroup numbers in records, from the capture's own events. Pure. */
#pragma once

#include "output/format.h"
#include "why/episode.h"
#include "workloads/resolver.h"

/* All zeroes is an empty one. */
struct legend {
    struct index cgroups;
};

void legend_put(struct legend *legend, const struct why_cgroup *cgroup);
void legend_free(struct legend *legend);

/* Its strings last until the legend or the occupant changes. They are not escaped. */
struct who {
    const char *name; /* the workload; for a task in none, its process */
    const char *cgroup;
    enum party_kind kind;
    const struct identity *workload; /* or NULL */
};

struct who legend_who(const struct legend *legend, const struct occupant *occupant);
/* "shop/checkout/app (java, thread 8175 GC)", "softirq NET_RX", "idle". The caller frees it. */
char *legend_describe(const struct legend *legend, const struct occupant *occupant);
/* The cgroup of the queue that lies `level` above a group's own. The caller frees it. */
char *legend_queue(const struct legend *legend, uint32_t group, unsigned level, unsigned depth);

/* "irq 41 virtio3-rx", "softirq NET_RX", "timer interrupt" */
struct figure interrupt_name(const struct why_interrupt *interrupt);
/* "SCHED_FIFO" */
const char *policy_name(unsigned policy);

/* The id that the user knows, or the host's for a thread outside our PID namespace. */
static inline uint32_t shown_tid(const struct why_task *task)
{
    return task->tid ? task->tid : task->host_tid;
}
