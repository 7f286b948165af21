/*
 * The self-test's loads: three forked spinners, each in a new cgroup. They end by themselves, and
 * their cgroups are removed however this process ends, by SIGKILL too.
 */
#pragma once

#include "os/thread_times.h"
#include "workloads/cgroups.h"

#include <poll.h>
#include <sys/types.h>

enum spinner_role {
    SPINNER_VICTIM,
    SPINNER_CULPRIT, /* on the victim's CPU */
    SPINNER_LIMITED, /* on another, if there is one, and under a quota */
    SPINNER_COUNT,
};

struct spinner {
    char cgroup[64]; /* from the root of the cpu hierarchy */
    int cpu;
    pid_t pid;
    int socket;
    struct thread_times times; /* as the kernel counted them; see spinners_collect() */
};

struct spinners {
    const struct hierarchy *hierarchy;
    struct spinner each[SPINNER_COUNT];
    bool has_quota; /* false on a kernel without bandwidth control */
    pid_t cleaner;
    int cleaner_pipe;
};

/* Leaves the spinners asleep in their cgroups. Call spinners_remove() even if it fails. */
int spinners_prepare(struct spinners *spinners, const struct hierarchy *hierarchy,
                     struct error *error);
/* They spin for two seconds. */
int spinners_start(struct spinners *spinners, struct error *error);

/* Ready once that spinner has finished. */
struct pollfd spinners_pollfd(const struct spinners *spinners, enum spinner_role role);
int spinners_collect(struct spinners *spinners, enum spinner_role role, struct error *error);

/* Fails if a cgroup is left behind. */
int spinners_remove(struct spinners *spinners, struct error *error);
