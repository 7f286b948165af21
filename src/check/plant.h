/*
 * The self-test's loads: three forked spinners, each in a new cgroup. They end by themselves, and
 * their cgroups are removed however this process ends, by SIGKILL too.
 */
#pragma once

#include "os/thread_times.h"
#include "workloads/cgroups.h"

#include <poll.h>
#include <sys/types.h>

enum role {
    ROLE_VICTIM,
    ROLE_CULPRIT, /* on the victim's CPU */
    ROLE_LIMITED, /* on another, if there is one, and under a quota */
    ROLE_COUNT,
};

struct spinner {
    char cgroup[64]; /* from the root of the cpu hierarchy */
    int cpu;
    pid_t pid;
    int socket;
    struct thread_times times; /* the kernel's account of its spin, from plant_collect() */
};

struct plant {
    const struct hierarchy *hierarchy;
    struct spinner spinners[ROLE_COUNT];
    bool has_quota; /* false on a kernel without bandwidth control */
    pid_t sweeper;
    int lifeline;
};

/* The spinners are in place and asleep when it returns. Call plant_remove() even if it fails. */
int plant_prepare(struct plant *plant, const struct hierarchy *hierarchy, struct error *error);
/* They spin for two seconds. */
int plant_start(struct plant *plant, struct error *error);

/* Ready once that spinner has finished. */
struct pollfd plant_watch(const struct plant *plant, enum role role);
int plant_collect(struct plant *plant, enum role role, struct error *error);

/* Fails if a cgroup is left behind. */
int plant_remove(struct plant *plant, struct error *error);
