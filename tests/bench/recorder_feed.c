/*
 * recorder-feed WORKLOADS CULPRITS SECONDS [RECORD'S FLAGS...]
 *
 * Stands in for the collector of a host larger than this one: it gives the real monitor an interval
 * a second, in which each container waited behind CULPRITS others, and a hog hits ten of them every
 * half minute. It says "measuring" on stderr once the baselines are full, and at the end how much
 * CPU time the monitor's threads have used since.
 */
#include "base/units.h"
#include "commands/command.h"
#include "monitor/monitor.h"
#include "os/clock.h"
#include "output/message.h"

#include <poll.h>
#include <stdlib.h>
#include <time.h>

#define HOG_VICTIMS 10

struct host {
    const struct identity **identities;
    unsigned workloads, culprits, second;
    int64_t start_wall_ns;
};

static uint64_t vary(uint64_t ns)
{
    return ns / 2 + (uint64_t)random() % ns;
}

static const struct identity *make_container(unsigned number)
{
    uint64_t id = hash_bytes(0, &number, sizeof(number));
    char *workload = format_string("team-%u/service-%u", number % 7, number);
    char *space = format_string("team-%u", number % 7);
    char *pod = format_string("service-%u-7d9f6b5c4d-x2kq7", number);
    char *name = format_string("%s/%s/app", space, pod);
    char *uid = format_string("%08x-8e1b-4f94-a063-77a119e5ee4e", (unsigned)id);
    char *cgroup = format_string("/kubepods/burstable/pod%s/%064llx", uid, (unsigned long long)id);
    const struct identity *identity =
        identity_new(&(struct identity){.key = id,
                                        .labels = {[LABEL_NAME] = name,
                                                   [LABEL_CGROUP] = cgroup,
                                                   [LABEL_CONTAINER] = "app",
                                                   [LABEL_POD] = pod,
                                                   [LABEL_POD_UID] = uid,
                                                   [LABEL_NAMESPACE] = space,
                                                   [LABEL_QOS] = "burstable",
                                                   [LABEL_WORKLOAD] = workload}});

    free(workload), free(space), free(pod), free(name), free(uid), free(cgroup);
    return identity;
}

/* It loses about a tenth of its demand, so nearly every row is one that the recording keeps. */
static void fill_row(const struct host *host, struct row *row, uint32_t party)
{
    bool hit = party < HOG_VICTIMS && host->second % 30 < 3;

    *row = (struct row){.party = party,
                        .throttled_by = NO_PARTY,
                        .run_ns = 200 * NS_PER_MS + vary(20 * NS_PER_MS),
                        .internal_ns = vary(NS_PER_MS),
                        .idle_wake_ns = vary(NS_PER_MS),
                        .culprits = allocate(host->culprits, sizeof(*row->culprits)),
                        .culprit_count = host->culprits};
    for (uint32_t i = 0; i < host->culprits; i++) {
        uint64_t ns = hit && !i ? 300 * NS_PER_MS : vary(5 * NS_PER_MS / (i + 1));
        row->culprits[i] = (struct culprit){.party = (party + 1 + i) % host->workloads, .ns = ns};
        row->external_ns += ns;
    }
    row_rank_culprits(row);
}

static struct interval *next_interval(struct host *host)
{
    struct interval *interval = allocate(1, sizeof(*interval));

    *interval = (struct interval){
        .host = "bench",
        .end_wall_ns = host->start_wall_ns + (int64_t)(++host->second * NS_PER_S),
        .duration_ns = NS_PER_S,
        .sample = 1,
        .knowledge = KNOWS_CULPRITS,
        .cpu_count = 256,
        .parties = allocate(host->workloads, sizeof(*interval->parties)),
        .party_count = host->workloads,
        .rows = allocate(host->workloads, sizeof(*interval->rows)),
        .row_count = host->workloads,
    };
    for (uint32_t i = 0; i < host->workloads; i++) {
        fill_row(host, &interval->rows[i], i);
        interval->parties[i].identity = identity_hold(host->identities[i]);
        interval->parties[i].run_ns = interval->rows[i].run_ns;
    }
    return interval;
}

static uint64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static uint64_t other_threads_cpu_ns(void)
{
    uint64_t own_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);

    return read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - own_ns;
}

/* Faster than real time, but never ahead of the monitor: a backlog would count as its memory. */
static void fill_baselines(struct host *host, struct monitor *monitor)
{
    while (host->second < BASELINE_SAMPLES) {
        monitor_add(monitor, next_interval(host));
        for (uint64_t before_ns = 0; other_threads_cpu_ns() > before_ns + 100 * NS_PER_US;) {
            before_ns = other_threads_cpu_ns();
            poll(NULL, 0, 10);
        }
    }
}

int main(int argc, char **argv)
{
    struct record_settings *settings;
    struct error error;

    if (argc < 4 ||
        record_settings_parse(&record_command, argc - 3, argv + 3, &settings) != OPTIONS_PARSED)
        return EXIT_USAGE;
    struct monitor *monitor = monitor_open(settings, &error);
    if (!monitor)
        return print_error(&error);

    unsigned seconds = (unsigned)strtoul(argv[3], NULL, 10);
    struct host host = {.workloads = (unsigned)strtoul(argv[1], NULL, 10),
                        .culprits = (unsigned)strtoul(argv[2], NULL, 10),
                        .start_wall_ns = clock_wall_ns() - (int64_t)(BASELINE_SAMPLES * NS_PER_S)};
    host.identities = allocate(host.workloads, sizeof(*host.identities));
    for (unsigned i = 0; i < host.workloads; i++)
        host.identities[i] = make_container(i);
    fill_baselines(&host, monitor);

    fputs("measuring\n", stderr);
    uint64_t before_ns = other_threads_cpu_ns();
    for (unsigned i = 0; i < seconds; i++) {
        monitor_add(monitor, next_interval(&host));
        poll(NULL, 0, 1000);
    }
    fprintf(stderr, "cpu_ns %llu\n", (unsigned long long)(other_threads_cpu_ns() - before_ns));
    free(host.identities);
    return monitor_close(monitor, false) ? EXIT_DONE : EXIT_FAILED;
}
