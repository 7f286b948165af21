/* Places the load, runs its threads, and reports what the kernel says that they waited. */
#include "load.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The kernel's header for these clashes with musl's. */
enum {
    SCHED_CORE = 62,
    SCHED_CORE_CREATE = 1,
    SCHED_CORE_PROCESS = 1,
};

static struct worker workers[MAX_THREADS];

void die(const char *what)
{
    fputs("load: ", stderr);
    perror(what);
    _exit(1);
}

void join_cgroup(const char *directory)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/cgroup.procs", directory);
    int fd = open(path, O_WRONLY);
    if (fd < 0 || write(fd, "0", 1) != 1)
        die(path);
    close(fd);
}

static void pin(const struct plan *plan)
{
    if (plan->pinned && sched_setaffinity(0, sizeof(plan->cpus), &plan->cpus))
        die("--cpus");
}

static void place(const struct plan *plan)
{
    if (plan->name)
        prctl(PR_SET_NAME, plan->name);
    if (plan->new_session && setsid() < 0)
        die("--setsid");
    if (plan->has_cookie && prctl(SCHED_CORE, SCHED_CORE_CREATE, 0, SCHED_CORE_PROCESS, 0))
        die("--core-cookie");
    /* Before, so that its group is never on another CPU; after, as a cpuset may have undone it. */
    pin(plan);
    for (int i = 0; i < plan->cgroup_count; i++)
        join_cgroup(plan->cgroups[i]);
    pin(plan);
    /* Whatever niceness the test itself runs at must not change what is planted. */
    if (setpriority(PRIO_PROCESS, 0, plan->nice) && plan->nice)
        die("--nice");
}

static void await_start(const struct plan *plan)
{
    if (plan->gate && open(plan->gate, O_RDONLY) < 0)
        die(plan->gate);
    if (plan->delay_ns)
        sleep_until(now_ns() + plan->delay_ns);
}

static void set_policy(const struct plan *plan)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {.size = sizeof(attributes), SCHED_FIFO, .priority = plan->fifo_priority};

    if (plan->deadline_runtime_ns) {
        attributes.policy = SCHED_DEADLINE;
        attributes.runtime_ns = plan->deadline_runtime_ns;
        attributes.deadline_ns = attributes.period_ns = plan->period_ns;
    } else if (!plan->fifo_priority) {
        return;
    }
    if (syscall(SYS_sched_setattr, 0, &attributes, 0))
        die("real-time policy");
}

static void read_schedstat(uint64_t *run_delay_ns, uint64_t *timeslices)
{
    char text[128] = "", *next;
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);

    if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
        die("/proc/thread-self/schedstat");
    close(fd);
    strtoull(text, &next, 10);
    *run_delay_ns = strtoull(next, &next, 10);
    *timeslices = strtoull(next, &next, 10);
}

/* Turns a worker's figures into the kernel's present ones less those it held. */
static void take_account(struct worker *worker)
{
    uint64_t run_delay_ns, timeslices, timeslices_before;
    struct timespec used;

    /* No wait may fall between the figures and their time. */
    read_schedstat(&run_delay_ns, &timeslices);
    do {
        timeslices_before = timeslices;
        worker->accounted_ns = now_ns();
        read_schedstat(&run_delay_ns, &timeslices);
    } while (timeslices != timeslices_before);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    worker->run_ns = used.tv_sec * 1000000000ULL + used.tv_nsec - worker->run_ns;
    worker->run_delay_ns = run_delay_ns - worker->run_delay_ns;
    worker->timeslices = timeslices - worker->timeslices;
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;

    worker->tid = gettid();
    set_policy(worker->plan);
    work(worker);
    take_account(worker);
    return NULL;
}

static void *sleep_for_ever(void *nothing)
{
    while (!stopping)
        pause();
    return nothing;
}

static void connect_pair(struct worker *server, struct worker *returner)
{
    int there[2], back[2];

    if (pipe(there) || pipe(back))
        die("pipe");
    server->serves = true;
    server->send_fd = there[1];
    returner->receive_fd = there[0];
    returner->send_fd = back[1];
    server->receive_fd = back[0];
}

static void run_threads(const struct plan *plan, uint64_t start_ns)
{
    static pthread_t threads[MAX_THREADS];
    int first_created = plan->idle_leader ? 0 : 1;

    for (int i = 0; i < plan->threads; i++) {
        workers[i].plan = plan;
        workers[i].end_ns = start_ns + plan->duration_ns;
        workers[i].seed = (plan->seed * MAX_THREADS + i) * 0x9e3779b97f4a7c15ULL;
        if (plan->ping_pong && i % 2)
            connect_pair(&workers[i - 1], &workers[i]);
    }
    for (int i = first_created; i < plan->threads; i++)
        if (pthread_create(&threads[i], NULL, run_worker, &workers[i]))
            die("pthread_create");
    if (!plan->idle_leader)
        run_worker(&workers[0]);
    for (int i = first_created; i < plan->threads; i++)
        pthread_join(threads[i], NULL);
}

/* Each child's time starts when it is in its cgroup. */
static int spread(const struct plan *plan)
{
    int status, failures = 0;

    for (uint64_t i = 0; i < plan->count && !stopping; i++) {
        char directory[PATH_MAX];
        pid_t child = fork();

        if (child < 0)
            die("fork");
        if (child)
            continue;
        snprintf(directory, sizeof(directory), "%s/%" PRIu64, plan->spread, i);
        join_cgroup(directory);
        pin(plan);
        await_start(plan);
        run_threads(plan, now_ns());
        _exit(0);
    }
    while (wait(&status) > 0)
        failures += status != 0;
    return failures != 0;
}

static void print_account(const struct worker *worker)
{
    printf("\"run_ns\": %" PRIu64 ", \"run_delay_ns\": %" PRIu64 ", \"timeslices\": %" PRIu64
           ", \"loops\": %" PRIu64,
           worker->run_ns, worker->run_delay_ns, worker->timeslices, worker->loops);
}

static void report(const struct plan *plan, const struct worker *prelude, uint64_t start_ns,
                   uint64_t end_ns)
{
    struct worker total = {0};

    printf("{\"placed_ns\": %" PRIu64 ", \"prelude_delay_ns\": %" PRIu64 ", ",
           prelude->accounted_ns, prelude->run_delay_ns);
    printf("\"pid\": %d, \"start_ns\": %" PRIu64 ", \"wall_ns\": %" PRIu64 ", \"threads\": [",
           getpid(), start_ns, end_ns - start_ns);
    for (int i = 0; i < plan->threads; i++) {
        printf("%s{\"tid\": %d, \"end_ns\": %" PRIu64 ", ", i ? ", " : "", workers[i].tid,
               workers[i].accounted_ns);
        print_account(&workers[i]);
        putchar('}');
        total.run_ns += workers[i].run_ns;
        total.run_delay_ns += workers[i].run_delay_ns;
        total.timeslices += workers[i].timeslices;
        total.loops += workers[i].loops;
    }
    fputs("], ", stdout);
    print_account(&total);
    puts("}");
}

static void stop(int number)
{
    (void)number;
    stopping = true;
}

int main(int argc, char **argv)
{
    static struct plan plan;
    struct sigaction action = {.sa_handler = stop};

    plan_parse(&plan, argc, argv);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    place(&plan);
    if (plan.spread)
        return spread(&plan);
    struct worker prelude = {0};
    take_account(&prelude);
    for (int i = 0; i < plan.idle_threads; i++)
        if (pthread_create(&(pthread_t){0}, NULL, sleep_for_ever, NULL))
            die("pthread_create");
    await_start(&plan);
    burden_kernel(&plan);

    /* The first thread is older than the load; the others count from their birth. */
    if (!plan.idle_leader)
        take_account(&workers[0]);
    uint64_t start_ns = plan.idle_leader ? now_ns() : workers[0].accounted_ns;
    prelude.run_delay_ns = plan.idle_leader ? 0 : workers[0].run_delay_ns - prelude.run_delay_ns;
    run_threads(&plan, start_ns);
    report(&plan, &prelude, start_ns, now_ns());
    return 0;
}
