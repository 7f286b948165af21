#include "check/spinners.h"

#include "base/units.h"
#include "confine/confine.h"
#include "os/clock.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SPIN_NS (2 * NS_PER_S)
/* A short period, because throttled_time omits a throttle until unthrottle_cfs_rq() ends it. */
#define PERIOD_US "40000"
#define QUOTA_US "10000"
#define RMDIR_TRIES 1000
#define RMDIR_PAUSE_US 10000

static const char *const role_names[SPINNER_COUNT] = {"victim", "culprit", "limited"};

struct cgroup_file_path {
    char text[PATH_MAX + 128];
};

static struct cgroup_file_path path_of(const struct spinners *spinners, enum spinner_role role,
                                       const char *file)
{
    struct cgroup_file_path path;

    snprintf(path.text, sizeof(path.text), "%s%s/%s", spinners->hierarchy->mount,
             spinners->each[role].cgroup, file);
    return path;
}

static bool write_setting(const struct spinners *spinners, enum spinner_role role, const char *file,
                          const char *value)
{
    int descriptor = open(path_of(spinners, role, file).text, O_WRONLY | O_CLOEXEC);

    if (descriptor < 0)
        return false;
    bool written = write(descriptor, value, strlen(value)) > 0;
    close_keeping_errno(descriptor);
    return written;
}

/* Ctrl-C goes to the whole process group, and only the parent should act on it. */
static pid_t fork_with_signals_blocked(void)
{
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t child = fork();
    if (child)
        sigprocmask(SIG_SETMASK, &before, NULL);
    else
        confine_worker();
    return child;
}

/* The pipe reaches EOF once the parent and every spinner have closed it, or died. */
static _Noreturn void remove_cgroups_when_done(const struct spinners *spinners, int cleaner_pipe)
{
    int left_behind = 0;
    char byte;

    setsid();
    while (read(cleaner_pipe, &byte, 1) > 0)
        continue;
    for (enum spinner_role role = 0; role < SPINNER_COUNT; role++) {
        const struct cgroup_file_path directory = path_of(spinners, role, "");

        /* A dying process closes its descriptors before it leaves its cgroup. */
        for (int tries = RMDIR_TRIES; rmdir(directory.text) && errno == EBUSY && tries; tries--)
            usleep(RMDIR_PAUSE_US);
        left_behind += !access(directory.text, F_OK);
    }
    _exit(left_behind);
}

static int start_cleaner(struct spinners *spinners, struct error *error)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return fail(error, ERROR_FAILED, "cannot make a pipe: %s", strerror(errno));
    spinners->cleaner_pipe = ends[1];
    spinners->cleaner = fork_with_signals_blocked();
    if (!spinners->cleaner) {
        close(ends[1]);
        remove_cgroups_when_done(spinners, ends[0]);
    }
    close_keeping_errno(ends[0]);
    if (spinners->cleaner < 0)
        return fail(error, ERROR_FAILED, "cannot fork: %s", strerror(errno));
    return 0;
}

/* False if the kernel has no run_delay. Run time is from the clock, as schedstat's can lag. */
static bool read_own_times(struct thread_times *times)
{
    bool counts_waits = thread_times_read(AT_FDCWD, "/proc/self/schedstat", times);

    times->run_ns = clock_thread_ns();
    return counts_waits;
}

/* Returns an errno. Joining a cpuset resets the CPU affinity, so the affinity is set last. */
static int move_into_place(const struct spinners *spinners, enum spinner_role role)
{
    const struct sched_param ordinary = {0};
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(spinners->each[role].cpu, &cpus);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, role_names[role]);
    /* musl's own sched_setscheduler() always fails. */
    bool placed = !syscall(SYS_sched_setscheduler, 0, SCHED_OTHER, &ordinary) &&
                  write_setting(spinners, role, "cgroup.procs", "0") &&
                  !sched_setaffinity(0, sizeof(cpus), &cpus);
    return placed ? 0 : errno;
}

static _Noreturn void spin(const struct spinners *spinners, enum spinner_role role, int socket)
{
    int cause = move_into_place(spinners, role);
    struct thread_times before, times;
    uint64_t start_ns;

    read_own_times(&before);
    if (write(socket, &cause, sizeof(cause)) < 0 || read(socket, &start_ns, sizeof(start_ns)) <= 0)
        _exit(1);
    while (clock_monotonic_ns() < start_ns + SPIN_NS)
        continue;
    bool counts_waits = read_own_times(&times);
    times.run_ns -= before.run_ns;
    times.waited_ns = counts_waits ? times.waited_ns - before.waited_ns
                                   : clock_monotonic_ns() - start_ns - times.run_ns;
    if (write(socket, &times, sizeof(times)) > 0)
        pause();
    _exit(1);
}

static int make_cgroup(struct spinners *spinners, enum spinner_role role, struct error *error)
{
    const struct hierarchy *hierarchy = spinners->hierarchy;

    if (mkdir(path_of(spinners, role, "").text, 0755))
        return fail(error, ERROR_FAILED,
                    "cannot make a cgroup in %s: %s; run as root where cgroupfs is writable",
                    hierarchy->mount, strerror(errno));
    /* Enabling the controller would change the whole host, so that is left to the user. */
    if (hierarchy->is_v2 && access(path_of(spinners, role, "cpu.weight").text, F_OK))
        return fail(error, ERROR_FAILED,
                    "the cpu controller is off; write +cpu to %s/cgroup.subtree_control",
                    hierarchy->mount);
    if (role == SPINNER_LIMITED && hierarchy->is_v2)
        spinners->has_quota = write_setting(spinners, role, "cpu.max", QUOTA_US " " PERIOD_US);
    else if (role == SPINNER_LIMITED)
        spinners->has_quota = write_setting(spinners, role, "cpu.cfs_period_us", PERIOD_US) &&
                              write_setting(spinners, role, "cpu.cfs_quota_us", QUOTA_US);
    return 0;
}

static int start_spinner(struct spinners *spinners, enum spinner_role role, struct error *error)
{
    struct spinner *spinner = &spinners->each[role];
    int ends[2], cause = ECHILD;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return fail(error, ERROR_FAILED, "cannot make a socket pair: %s", strerror(errno));
    spinner->socket = ends[0];
    spinner->pid = fork_with_signals_blocked();
    if (!spinner->pid) {
        close(ends[0]);
        spin(spinners, role, ends[1]);
    }
    if (spinner->pid < 0)
        cause = errno;
    close(ends[1]);
    while (read(spinner->socket, &cause, sizeof(cause)) < 0 && errno == EINTR)
        continue;
    if (cause)
        return fail(error, ERROR_FAILED,
                    "cannot start a process in %s on CPU %d: %s; run as root in the host's cgroup "
                    "namespace",
                    spinner->cgroup, spinner->cpu, strerror(cause));
    return 0;
}

/* Prefers the current CPU: it is known to be allowed, and to have time for an ordinary task. */
static void choose_cpus(struct spinners *spinners)
{
    int here = sched_getcpu(), other = here;
    cpu_set_t allowed;

    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE && other == here; cpu++) {
        if (CPU_ISSET(cpu, &allowed))
            other = cpu;
    }
    spinners->each[SPINNER_VICTIM].cpu = spinners->each[SPINNER_CULPRIT].cpu = here;
    spinners->each[SPINNER_LIMITED].cpu = other;
}

int spinners_prepare(struct spinners *spinners, const struct hierarchy *hierarchy,
                     struct error *error)
{
    /* Process ids repeat across containers; the clock does not. */
    unsigned run = (unsigned)(clock_monotonic_ns() / NS_PER_US);

    *spinners = (struct spinners){.hierarchy = hierarchy, .cleaner_pipe = -1};
    for (enum spinner_role role = 0; role < SPINNER_COUNT; role++) {
        struct spinner *spinner = &spinners->each[role];

        snprintf(spinner->cgroup, sizeof(spinner->cgroup), "/schedblame-%08x-%s", run,
                 role_names[role]);
        spinner->socket = -1;
    }
    if (!hierarchy->present)
        return fail(error, ERROR_FAILED, "no hierarchy has the cpu controller; mount one");
    choose_cpus(spinners);
    if (start_cleaner(spinners, error))
        return -1;
    for (enum spinner_role role = 0; role < SPINNER_COUNT; role++) {
        if (make_cgroup(spinners, role, error) || start_spinner(spinners, role, error))
            return -1;
    }
    return 0;
}

static int fail_killed(enum spinner_role role, struct error *error)
{
    return fail(error, ERROR_FAILED, "the planted %s process was killed; try again",
                role_names[role]);
}

int spinners_start(struct spinners *spinners, struct error *error)
{
    uint64_t start_ns = clock_monotonic_ns();

    for (enum spinner_role role = 0; role < SPINNER_COUNT; role++) {
        if (send(spinners->each[role].socket, &start_ns, sizeof(start_ns), MSG_NOSIGNAL) < 0)
            return fail_killed(role, error);
    }
    return 0;
}

struct pollfd spinners_pollfd(const struct spinners *spinners, enum spinner_role role)
{
    return (struct pollfd){.fd = spinners->each[role].socket, .events = POLLIN};
}

int spinners_collect(struct spinners *spinners, enum spinner_role role, struct error *error)
{
    struct spinner *spinner = &spinners->each[role];
    ssize_t size = read(spinner->socket, &spinner->times, sizeof(spinner->times));

    return size == sizeof(spinner->times) ? 0 : fail_killed(role, error);
}

static int await_exit(pid_t child)
{
    int status = 0;

    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

int spinners_remove(struct spinners *spinners, struct error *error)
{
    for (struct spinner *spinner = spinners->each; spinner < spinners->each + SPINNER_COUNT;
         spinner++) {
        if (spinner->pid > 0 && !kill(spinner->pid, SIGKILL))
            await_exit(spinner->pid);
        if (spinner->socket >= 0)
            close(spinner->socket);
    }
    if (spinners->cleaner_pipe >= 0)
        close(spinners->cleaner_pipe);
    if (spinners->cleaner > 0 && await_exit(spinners->cleaner))
        return fail(error, ERROR_FAILED,
                    "could not remove its cgroups; run `rmdir %s/schedblame-*`",
                    spinners->hierarchy->mount);
    return 0;
}
