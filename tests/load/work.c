#include "load.h"

#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

atomic_bool stopping;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

uint64_t now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void sleep_until(uint64_t when_ns)
{
    struct timespec time = {(time_t)(when_ns / 1000000000), (long)(when_ns % 1000000000)};

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static uint64_t capped(const struct worker *worker, uint64_t when_ns)
{
    return when_ns < worker->end_ns ? when_ns : worker->end_ns;
}

static bool has_time(const struct worker *worker)
{
    return !stopping && now_ns() < worker->end_ns;
}

static void spin_for(const struct worker *worker, uint64_t wall_ns)
{
    uint64_t until_ns = capped(worker, now_ns() + wall_ns);

    while (!stopping && now_ns() < until_ns)
        continue;
}

/* The CPU clock is a system call that also prods the scheduler, so it is read seldom. */
static void use_cpu(const struct worker *worker, uint64_t cpu_ns)
{
    uint64_t start_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);

    for (uint64_t used_ns = 0; used_ns < cpu_ns && has_time(worker);
         used_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - start_ns)
        spin_for(worker, cpu_ns - used_ns);
}

static uint64_t varied(struct worker *worker, uint64_t ns)
{
    if (!worker->plan->seed)
        return ns;
    worker->seed = worker->seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return ns / 2 + ns * (worker->seed >> 54) / 1024;
}

static void rest(struct worker *worker)
{
    const struct plan *plan = worker->plan;
    uint64_t start_ns = worker->end_ns - plan->duration_ns, time_ns = now_ns();

    if (plan->period_ns)
        sleep_until(
            capped(worker, time_ns + plan->period_ns - (time_ns - start_ns) % plan->period_ns));
    else if (plan->sleep_ns)
        sleep_until(capped(worker, time_ns + varied(worker, plan->sleep_ns)));
}

static void hop(const struct worker *worker)
{
    int cpu = sched_getcpu();
    cpu_set_t next;

    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, &worker->plan->cpus));
    CPU_ZERO(&next);
    CPU_SET(cpu, &next);
    if (sched_setaffinity(0, sizeof(next), &next))
        die("--hop-us");
}

static void run_child(struct worker *worker, const char *cgroup)
{
    uint64_t cpu_ns = varied(worker, worker->plan->run_ns);
    pid_t child = fork();

    if (child < 0)
        die("fork");
    if (child == 0) {
        if (cgroup)
            join_cgroup(cgroup);
        use_cpu(worker, cpu_ns);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

static void churn(struct worker *worker)
{
    static atomic_uint serial;
    char directory[PATH_MAX];

    snprintf(directory, sizeof(directory), "%s/churn-%u", worker->plan->churn, serial++);
    if (mkdir(directory, 0755))
        die(directory);
    if (worker->plan->run_ns)
        run_child(worker, directory);
    /* A child that has been reaped can keep its cgroup busy a moment longer. */
    for (int tries = 0; rmdir(directory); tries++) {
        if (tries == 1000)
            die(directory);
        sleep_until(now_ns() + 1000000);
    }
}

/* False once the other end has finished. */
static bool exchange(struct worker *worker)
{
    char ball = 0;

    if (worker->serves && write(worker->send_fd, &ball, 1) != 1)
        return false;
    if (read(worker->receive_fd, &ball, 1) != 1)
        return false;
    if (worker->plan->run_ns)
        use_cpu(worker, varied(worker, worker->plan->run_ns));
    return worker->serves || write(worker->send_fd, &ball, 1) == 1;
}

static void talk_to_itself(struct worker *worker)
{
    struct sockaddr_in own = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&own;
    socklen_t size = sizeof(own);
    char ball = 0;

    if (!worker->loops) {
        worker->send_fd = socket(AF_INET, SOCK_DGRAM, 0);
        if (bind(worker->send_fd, address, size) || getsockname(worker->send_fd, address, &size) ||
            connect(worker->send_fd, address, size))
            die("--loopback");
    }
    if (write(worker->send_fd, &ball, 1) == 1 && read(worker->send_fd, &ball, 1) != 1 && !stopping)
        die("--loopback");
}

static bool step(struct worker *worker)
{
    const struct plan *plan = worker->plan;

    if (plan->renames)
        prctl(PR_SET_NAME, worker->loops % 2 ? "odd" : "even");
    if (plan->ping_pong) {
        if (!exchange(worker))
            return false;
    } else if (plan->loopback) {
        talk_to_itself(worker);
    } else if (plan->hop_ns) {
        spin_for(worker, varied(worker, plan->hop_ns));
        hop(worker);
    } else if (plan->move_ns) {
        spin_for(worker, varied(worker, plan->move_ns));
        join_cgroup(worker->loops % 2 ? plan->cgroups[0] : plan->move_to);
    } else if (plan->churn) {
        churn(worker);
    } else if (plan->fork_storm) {
        run_child(worker, NULL);
    } else if (plan->run_ns) {
        use_cpu(worker, varied(worker, plan->run_ns));
    } else {
        spin_for(worker, plan->duration_ns);
    }
    return true;
}

void work(struct worker *worker)
{
    uint64_t limit =
        worker->plan->count && !worker->plan->spread ? worker->plan->count : UINT64_MAX;

    while (worker->loops < limit && has_time(worker) && step(worker)) {
        worker->loops++;
        rest(worker);
    }
    if (worker->plan->ping_pong)
        close(worker->send_fd);
}
