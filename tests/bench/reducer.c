/* Userspace's cost at a size that this machine does not have: the real reducer, on made-up logs. */
#include "base/memory.h"
#include "base/units.h"
#include "blame/log_reader.h"
#include "monitor/flight_log.h"
#include "tests/unit/simulated_cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    SECONDS = 21,
    SWITCHES_PER_SECOND = 2000,
    RING_BATCHES = 16,
    CACHE_BYTES = 64 << 20,
};

static uint64_t cpu_time_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static uint64_t resident_kib(void)
{
    char line[256];
    uint64_t kib = 0;
    FILE *status = fopen("/proc/self/status", "r");

    while (status && fgets(line, sizeof(line), status))
        if (!strncmp(line, "RssAnon:", strlen("RssAnon:")))
            kib = strtoull(line + strlen("RssAnon:"), NULL, 10);
    if (status)
        fclose(status);
    return kib;
}

struct host {
    uint32_t cpus;
    int workloads;
    int neighbours;   /* how many of them share any one CPU */
    int busy_percent; /* a queue with random arrivals: 50 means half a waiter, 80 three */
    double sample;
    enum placement placement;
    unsigned flight_mib; /* as `record --dir` has on so many CPUs */
};

static struct flight_log *flight_log;

static void log_and_take(void *reducer, uint32_t cpu, const union batch *batch, uint32_t end)
{
    struct blame_event event = blame_batch_event(reducer, cpu, batch, end);

    flight_log_on_event(flight_log, &event);
    blame_event_apply(reducer, &event);
}

static void simulate_second(struct simulated_cpu *cpu, const struct host *host)
{
    int first = (int)cpu->number * host->workloads / (int)host->cpus;

    for (int switches = 0; switches < SWITCHES_PER_SECOND;) {
        simulated_pass(cpu, 1 + simulated_random(cpu) % (600 * NS_PER_US));
        bool arrives = (int)(simulated_random(cpu) % (100 + host->busy_percent)) >= 100;
        int group = (first + (int)(simulated_random(cpu) % host->neighbours)) % host->workloads;
        if (arrives && cpu->groups[group].tasks < SIMULATED_THREADS)
            simulated_wake(cpu, group);
        if (arrives == (cpu->runner == NOBODY)) {
            simulated_switch(cpu, true, simulated_pick(cpu));
            switches++;
        }
    }
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static uint64_t reduce_second(struct reducer *reducer, struct log_reader *reader,
                              struct simulated_cpu **cpus, size_t *pairs)
{
    uint64_t began_ns = cpu_time_ns();

    for (uint32_t i = 0; i < reducer->cpu_count; i++)
        log_reader_feed(reader, i, log_reader_cursor(reader, i), &(struct rq_scan){0});
    uint64_t spent_ns = cpu_time_ns() - began_ns;
    /* Making up the scans is the simulation's work, and taking them is little. */
    for (uint32_t i = 0; i < reducer->cpu_count; i++)
        simulated_scan(cpus[i], reducer);
    began_ns = cpu_time_ns();
    struct interval *interval = reducer_cut(reducer);
    if (flight_log) {
        flight_log_on_event(
            flight_log,
            &(struct blame_event){BLAME_CUT, .cut = {.host = "", .tasks = &reducer->tasks}});
        flight_log_end_second(flight_log, interval);
    }
    *pairs = 0;
    for (size_t i = 0; i < interval->row_count; i++)
        *pairs += interval->rows[i].culprit_count;
    interval_free(interval);
    return spent_ns + cpu_time_ns() - began_ns;
}

static void measure(const struct host *host, char *other_memory)
{
    uint32_t cpu_count = host->cpus;
    int workloads = host->workloads;
    struct reducer *reducer = simulated_reducer(cpu_count, workloads);
    struct simulated_cpu **cpus = allocate(cpu_count, sizeof(struct simulated_cpu *));
    struct log_reader *reader = simulated_reader(reducer, RING_BATCHES, host->sample);
    double percents[SECONDS];
    size_t pairs = 0;

    if (host->flight_mib) {
        flight_log = flight_log_new(host->flight_mib << 20);
        flight_log_switch(flight_log, true);
        reader->take = log_and_take;
    }
    for (uint32_t i = 0; i < cpu_count; i++) {
        cpus[i] = simulated_cpu_new(reducer, i, workloads, i + 1);
        for (int group = 0; group < workloads; group++)
            cpus[i]->groups[group].placement = host->placement;
    }
    for (int group = 0; host->placement && group < workloads; group++)
        simulated_unit(reducer, group, host->placement);
    memset((void *)reader->mapped_batches, 0, sizeof(union batch) * cpu_count * RING_BATCHES);
    uint64_t before_kib = 0;
    for (int second = 0; second < SECONDS; second++) {
        for (uint32_t i = 0; i < cpu_count; i++) {
            simulate_second(cpus[i], host);
            simulated_publish(cpus[i], reader);
        }
        /* After a second's sleep on a busy host, nothing of ours is in the caches. */
        memset(other_memory, second + 1, CACHE_BYTES);
        before_kib = before_kib ? before_kib : resident_kib();
        percents[second] = 100.0 * (double)reduce_second(reducer, reader, cpus, &pairs) / NS_PER_S;
    }
    qsort(percents, SECONDS, sizeof(*percents), ascending);
    double median = percents[SECONDS / 2];
    printf("| %u | %d%s | %d | %d%% | %g | %zu | %.2f%% (%.2f-%.2f) | %.0f | %.1f |\n", cpu_count,
           workloads,
           host->placement ? " in the root group"
           : flight_log    ? ", with the flight log"
                           : "",
           host->neighbours, host->busy_percent, host->sample, pairs, median, percents[SECONDS / 4],
           percents[3 * SECONDS / 4], median * 1e7 / cpu_count / SWITCHES_PER_SECOND,
           ((double)resident_kib() - (double)before_kib) / 1024);
    for (uint32_t i = 0; i < cpu_count; i++)
        simulated_cpu_free(cpus[i]);
    free(cpus);
    simulated_reader_free(reader);
    reducer_close(reducer);
}

int main(int argc, char **argv)
{
    static const struct host hosts[] = {
        {96, 84, 84, 50, 1, IN_OWN_GROUP, 0},      {96, 84, 84, 50, 1, IN_OWN_GROUP, 36},
        {96, 84, 84, 80, 1, IN_OWN_GROUP, 0},      {96, 84, 84, 80, 0.1, IN_OWN_GROUP, 0},
        {96, 84, 84, 50, 1, IN_ROOT_GROUP, 0},     {96, 84, 84, 50, 0.1, IN_ROOT_GROUP, 0},
        {256, 1024, 32, 50, 1, IN_OWN_GROUP, 0},   {256, 1024, 32, 50, 1, IN_OWN_GROUP, 48},
        {256, 1024, 1024, 50, 1, IN_OWN_GROUP, 0},
    };
    size_t only = argc > 1 ? strtoul(argv[1], NULL, 10) : 0; /* a row, to profile */

    puts("| CPUs | workloads | on one CPU | busy | sample | pairs | share of a core | ns a switch "
         "| MiB |\n|---|---|---|---|---|---|---|---|---|");
    /* A process each, so that none reuses the memory of another. */
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        int status = 1;
        if (only && only != i + 1)
            continue;
        fflush(stdout);
        if (fork() == 0) {
            measure(&hosts[i], allocate(CACHE_BYTES, 1));
            exit(0);
        }
        if (wait(&status) < 0 || status)
            return 1;
    }
    return 0;
}
