/*
 * The kernel fields that our tracers read. Order and offsets mean nothing: CO-RE relocation finds
 * each by name. NAME___suffix is a flavor of NAME: another definition, for fields that differ.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
    struct list_head *next;
    struct list_head *prev;
};

struct kernfs_node {
    const char *name;
    uint64_t id;
};

union kernfs_node_id {
    uint64_t id;
};

struct kernfs_node___id_union {
    union kernfs_node_id id;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
    int id;
    uint64_t serial_nr;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
};

struct css_set {
    struct cgroup *dfl_cgrp;
    struct list_head cgrp_links;
};

struct task_group {
    struct cgroup_subsys_state css;
};

struct cfs_rq {
    struct rq *rq;
    struct task_group *tg;
    unsigned int h_nr_runnable;
    unsigned int throttled;
    int throttle_count;
    uint64_t throttled_clock_self;
    uint64_t throttled_clock_self_time;
    struct list_head throttled_limbo_list;
};

struct cfs_rq___older {
    unsigned int h_nr_running;
    unsigned int h_nr_delayed;
    uint64_t throttled_clock_pelt;
    uint64_t throttled_clock_pelt_time;
    uint64_t throttled_clock_task;
    uint64_t throttled_clock_task_time;
};

struct rt_rq {
    int rt_throttled;
};

struct rq {
    struct rt_rq rt;
    int cpu;
    int online;
    struct task_struct *curr;
    struct task_struct *idle;
    struct cfs_rq cfs;
    struct list_head cfs_tasks;
    uint64_t clock;
    uint64_t clock_task;
    uint64_t clock_pelt;
    unsigned long lost_idle_time;
    uint64_t prev_irq_time;
    uint64_t prev_steal_time_rq;
    unsigned int nr_running;
    struct rq *core;
    unsigned int core_enabled;
    unsigned int core_forceidle_count;
    unsigned int core_forceidle_seq;
};

struct timerqueue_node {
    int64_t expires;
};

struct hrtimer {
    struct timerqueue_node node;
};

struct sched_entity {
    struct sched_entity *parent;
    struct cfs_rq *cfs_rq;
    struct list_head group_node;
    unsigned char sched_delayed;
};

struct sched_info {
    unsigned long long last_arrival;
    unsigned long long last_queued;
};

struct signal_struct {
    struct list_head thread_head;
};

struct sched_rt_entity {
    struct rt_rq *rt_rq;
};

struct sched_dl_entity {
    unsigned int dl_throttled;
    unsigned int dl_yielded;
};

struct thread_info {
    uint32_t cpu;
    int preempt_count;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int flags;
    int on_rq;
    int prio;
    int nr_cpus_allowed;
    int pid;
    int tgid;
    char comm[16];
    struct sched_entity se;
    struct sched_rt_entity rt;
    struct sched_dl_entity dl;
    struct sched_info sched_info;
    void *stack;
    struct list_head tasks;
    struct list_head thread_node;
    struct signal_struct *signal;
    bool throttled;
    unsigned int in_execve;
    unsigned int in_iowait;
    struct task_struct *group_leader;
    struct css_set *cgroups;
};

struct task_struct___older {
    long state;
    unsigned int cpu;
};

#pragma clang attribute pop
