#include "load.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: load [OPTION...]   plants CPU load, then prints its own account as JSON\n"
    "  --seconds S       how long (default 1, at most 600); SIGTERM ends it early\n"
    "  --gate FIFO       wait, already placed, until someone holds it open for writing\n"
    "  --delay S         sleep first, already placed\n"
    "  --cgroup DIR      join it; may be repeated for several hierarchies\n"
    "  --cpus LIST       such as 0 or 0,1\n"
    "  --threads N  --name COMM  --nice N  --setsid\n"
    "  --idle-leader     the process's first thread sleeps while the others work\n"
    "  --idle-threads N  so many sleepers come before the workers in the list of threads\n"
    "  --rename          each thread takes another name at each loop\n"
    "  --core-cookie     under core scheduling, it shares a core with nobody\n"
    "  --fifo PRIORITY   real-time; outside guests it must run under half the time\n"
    "  --deadline-us N   SCHED_DEADLINE with this runtime, under half of --period-us\n"
    "By default each thread spins. Instead:\n"
    "  --run-us N --sleep-us N    use N us of CPU, sleep, repeat\n"
    "  --run-us N --period-us N   use N us of CPU at the start of each period\n"
    "  --seed N          vary each run and sleep between half and one and a half times\n"
    "  --hop-us N        spin, moving to the next of --cpus this often\n"
    "  --move-us N --move-to DIR  spin, moving between --cgroup and DIR this often\n"
    "  --ping-pong       pairs of threads pass a byte through pipes\n"
    "  --loopback        each thread sends itself UDP packets\n"
    "  --fork-storm      fork children that use --run-us and exit, --sleep-us apart\n"
    "  --churn DIR       make and remove DIR/churn-N; with --run-us a child runs in each\n"
    "  --spread DIR      a process in each of DIR/0 to DIR/(count-1) does the work\n"
    "  --count N         stop after N loops, or spread over N cgroups\n"
    "For guests, work that the kernel does:\n"
    "  --interrupt-us N  a timer interrupt this often on the CPU where it starts\n"
    "  --mergeable-mib N memory for ksmd to scan\n";

static _Noreturn void refuse(const char *what, const char *word)
{
    fprintf(stderr, "load: %s%s\n", what, word);
    exit(2);
}

static double number(const char *text)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end)
        refuse("not a number: ", text);
    return value;
}

static void parse_cpus(struct plan *plan, char *list)
{
    plan->pinned = true;
    for (char *cpu = strtok(list, ","); cpu; cpu = strtok(NULL, ","))
        CPU_SET((int)number(cpu), &plan->cpus);
}

static bool parse_flag(struct plan *plan, const char *option)
{
    if (!strcmp(option, "--help")) {
        fputs(usage, stdout);
        exit(0);
    }
    bool *flag = !strcmp(option, "--setsid")        ? &plan->new_session
                 : !strcmp(option, "--idle-leader") ? &plan->idle_leader
                 : !strcmp(option, "--ping-pong")   ? &plan->ping_pong
                 : !strcmp(option, "--fork-storm")  ? &plan->fork_storm
                 : !strcmp(option, "--loopback")    ? &plan->loopback
                 : !strcmp(option, "--rename")      ? &plan->renames
                 : !strcmp(option, "--core-cookie") ? &plan->has_cookie
                                                    : NULL;
    if (flag)
        *flag = true;
    return flag;
}

static void parse_value(struct plan *plan, const char *option, char *value)
{
    const struct {
        const char *option;
        uint64_t *scaled;
        double scale;
        int *integer;
        const char **text;
    } options[] = {
        {"--seconds", .scaled = &plan->duration_ns, 1e9},
        {"--delay", .scaled = &plan->delay_ns, 1e9},
        {"--run-us", .scaled = &plan->run_ns, 1e3},
        {"--sleep-us", .scaled = &plan->sleep_ns, 1e3},
        {"--period-us", .scaled = &plan->period_ns, 1e3},
        {"--deadline-us", .scaled = &plan->deadline_runtime_ns, 1e3},
        {"--hop-us", .scaled = &plan->hop_ns, 1e3},
        {"--move-us", .scaled = &plan->move_ns, 1e3},
        {"--interrupt-us", .scaled = &plan->interrupt_ns, 1e3},
        {"--mergeable-mib", .scaled = &plan->mergeable_bytes, 1 << 20},
        {"--seed", .scaled = &plan->seed, 1},
        {"--count", .scaled = &plan->count, 1},
        {"--threads", .integer = &plan->threads},
        {"--idle-threads", .integer = &plan->idle_threads},
        {"--nice", .integer = &plan->nice},
        {"--fifo", .integer = &plan->fifo_priority},
        {"--name", .text = &plan->name},
        {"--gate", .text = &plan->gate},
        {"--churn", .text = &plan->churn},
        {"--spread", .text = &plan->spread},
        {"--move-to", .text = &plan->move_to},
    };

    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++) {
        if (strcmp(option, options[i].option) != 0)
            continue;
        if (options[i].scaled)
            *options[i].scaled = (uint64_t)(number(value) * options[i].scale);
        else if (options[i].integer)
            *options[i].integer = (int)number(value);
        else
            *options[i].text = value;
        return;
    }
    if (!strcmp(option, "--cpus"))
        parse_cpus(plan, value);
    else if (!strcmp(option, "--cgroup") && plan->cgroup_count < MAX_CGROUPS)
        plan->cgroups[plan->cgroup_count++] = value;
    else
        refuse("unknown option ", option);
}

/* A real-time spinner would take a CPU from everything else on the machine. */
static bool leaves_half_the_time(const struct plan *plan)
{
    uint64_t cycle_ns = plan->period_ns ? plan->period_ns : plan->run_ns + plan->sleep_ns;
    uint64_t busy_ns = plan->deadline_runtime_ns ? plan->deadline_runtime_ns : plan->run_ns;

    return busy_ns && 2 * busy_ns * plan->threads < cycle_ns;
}

/* The harness puts these in every guest. */
static bool is_in_guest(void)
{
    return access("/library.sh", F_OK) == 0 && access("/bin/outbox", X_OK) == 0;
}

void plan_parse(struct plan *plan, int argc, char **argv)
{
    *plan = (struct plan){.duration_ns = 1000000000, .threads = 1};
    for (int i = 1; i < argc; i++) {
        if (parse_flag(plan, argv[i]))
            continue;
        if (i + 1 == argc)
            refuse("no value for ", argv[i]);
        parse_value(plan, argv[i], argv[i + 1]);
        i++;
    }
    if (plan->ping_pong)
        plan->threads += plan->threads % 2;
    if (plan->threads < 1 || plan->threads > MAX_THREADS)
        refuse("--threads is out of range", "");
    if (plan->duration_ns + plan->delay_ns > 600000000000)
        refuse("a load lasts 600 seconds at most", "");
    if ((plan->fifo_priority || plan->deadline_runtime_ns) && !leaves_half_the_time(plan) &&
        !is_in_guest())
        refuse("a real-time load must run less than half the time", "");
    if ((plan->hop_ns && !plan->pinned) || (plan->move_ns && !(plan->move_to && *plan->cgroups)))
        refuse("--hop-us needs --cpus, and --move-us needs --cgroup and --move-to", "");
}
