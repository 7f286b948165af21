/* A planted load: what the command line asked for, and the kinds of work. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_CGROUPS = 4,
    MAX_THREADS = 2048,
};

struct plan {
    uint64_t delay_ns, duration_ns;
    uint64_t run_ns, sleep_ns, period_ns;
    uint64_t hop_ns, move_ns;
    uint64_t deadline_runtime_ns;
    uint64_t interrupt_ns, mergeable_bytes;
    uint64_t seed; /* 0: no jitter */
    uint64_t count;
    int threads, idle_threads, nice, fifo_priority;
    bool pinned, new_session, idle_leader, ping_pong, fork_storm, loopback, renames, has_cookie;
    cpu_set_t cpus;
    const char *name, *churn, *spread, *move_to, *gate;
    const char *cgroups[MAX_CGROUPS];
    int cgroup_count;
};

/* One thread's work, and its account of it. */
struct worker {
    const struct plan *plan;
    uint64_t end_ns, accounted_ns, seed, loops;
    int tid, receive_fd, send_fd;
    bool serves;
    uint64_t run_ns, run_delay_ns, timeslices;
};

void plan_parse(struct plan *plan, int argc, char **argv);
void work(struct worker *worker);
/* Starts the work that the plan asks of the kernel itself; it lasts until the process ends. */
void burden_kernel(const struct plan *plan);

/* Set by SIGTERM and SIGINT. */
extern atomic_bool stopping;

_Noreturn void die(const char *what);
uint64_t now_ns(void);
void sleep_until(uint64_t when_ns);
void join_cgroup(const char *directory);
