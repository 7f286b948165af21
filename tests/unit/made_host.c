#include "made_host.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"
#include "model/rollup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CULPRITS_IN_A_SECOND 24
#define CULPRITS_OF_AN_INCIDENT 8
#define CPUS 64

static const struct {
    enum party_kind kind;
    const char *name;
} host_parties[] = {
    {KIND_HOST, "kubelet.service"}, {KIND_HOST, "containerd.service"}, {KIND_HOST, "sshd.service"},
    {KIND_KERNEL, "kworker"},       {KIND_KERNEL, "ksoftirqd"},        {KIND_KERNEL, "rcu_sched"},
    {KIND_KERNEL, "migration"},     {KIND_IRQ, "interrupts"},
};

static uint64_t next(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

/* From half of it to one and a half. */
static uint64_t about(uint64_t value, uint64_t *seed)
{
    return value / 2 + next(seed) % (value + 1);
}

static void name_workload(const struct made_host *host, unsigned i, const char **space,
                          char deployment[64])
{
    static const char *const spaces[] = {"shop", "batch", "search", "payments", "observability"};
    static const char *const plain[] = {"checkout", "reindex", "thumbnails"};
    static const char *const odd[] = {"</script><img src=x onerror=alert(1)>\"&",
                                      "=cmd|' /C calc'!A0,\n\033[2J\xff", "thumbnails"};

    *space = host->odd_names && i == MADE_REINDEX ? "=1+1" : spaces[i % COUNT_OF(spaces)];
    if (i < MADE_FIRST_PLAIN)
        snprintf(deployment, 64, "%s", host->odd_names ? odd[i] : plain[i]);
    else
        snprintf(deployment, 64, "service-%03u", i);
}

/* With `pod_only`, the cgroup of the pod, which holds a limit. */
static const struct identity *workload_identity(const struct made_host *host, unsigned i,
                                                bool pod_only)
{
    uint64_t seed = hash_string(i, host->name), a = next(&seed), b = next(&seed);
    char deployment[64], pod[96], name[160], workload[96], uid[40], id[65], path[256], image[128];
    const char *space, *container = i == MADE_REINDEX ? "worker" : "app";
    struct cpu_settings levels[] = {{2500, 100000, 0, 0, 0},
                                    {1200, 100000, 0, 0, 0},
                                    {79, 100000, i == MADE_LIMITED ? 50000 : 0, 0, 0},
                                    {i == MADE_REINDEX ? 157 : 79, 100000, 0, 0, 0}};

    name_workload(host, i, &space, deployment);
    snprintf(pod, sizeof(pod), "%s-7d9f8-%05x", deployment, (unsigned)(a & 0xfffff));
    snprintf(name, sizeof(name), "%s/%s/%s", space, pod, container);
    snprintf(workload, sizeof(workload), "%s/%s", space, deployment);
    snprintf(uid, sizeof(uid), "%08x-1a2b-4c3d-8e4f-%012" PRIx64, (unsigned)(a >> 32), b >> 16);
    snprintf(id, sizeof(id), "%016" PRIx64 "%016" PRIx64 "%016" PRIx64 "%016" PRIx64, b, a, ~b, ~a);
    snprintf(image, sizeof(image), "registry.example.com/%s:1.42.0", workload);
    snprintf(path, sizeof(path),
             "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod%s.slice", uid);
    if (pod_only)
        return identity_new(&(struct identity){
            .key = 99, .labels = {path, path}, .levels = levels, .level_count = 3});
    snprintf(path + strlen(path), sizeof(path) - strlen(path), "/cri-containerd-%s.scope", id);
    return identity_new(&(struct identity){.key = 100 + i,
                                           .labels = {name, path, "containerd", id, container, pod,
                                                      uid, space, "burstable", workload, image},
                                           .levels = levels,
                                           .level_count = COUNT_OF(levels)});
}

/* The workloads, the host's own parties, then the pod with a limit. */
static unsigned party_count(const struct made_host *host)
{
    return host->workloads + COUNT_OF(host_parties) + 1;
}

static void make_identities(struct made_host *host)
{
    host->identities = allocate(party_count(host), sizeof(*host->identities));
    for (unsigned i = 0; i < host->workloads; i++)
        host->identities[i] = workload_identity(host, i, false);
    for (unsigned i = 0; i < COUNT_OF(host_parties); i++)
        host->identities[host->workloads + i] = identity_new(
            &(struct identity){.key = host_parties[i].kind == KIND_IRQ ? KEY_INTERRUPTS : 50 + i,
                               .kind = host_parties[i].kind,
                               .labels[LABEL_NAME] = host_parties[i].name});
    host->identities[party_count(host) - 1] = workload_identity(host, MADE_LIMITED, true);
}

void made_host_free(struct made_host *host)
{
    for (unsigned i = 0; host->identities && i < party_count(host); i++)
        identity_release(host->identities[i]);
    free(host->identities);
    host->identities = NULL;
}

static void blame(struct row *row, uint32_t party, uint64_t ns)
{
    size_t at = 0;

    while (at < row->culprit_count && row->culprits[at].party != party)
        at++;
    row->culprit_count += at == row->culprit_count;
    row->culprits[at].party = party;
    row->culprits[at].ns += ns;
    row->external_ns += ns;
}

static void make_row(const struct made_host *host, struct row *row, bool bursting, uint64_t *seed)
{
    unsigned i = row->party, runners = party_count(host) - 1;
    bool victim = i >= host->workloads - host->victims;
    uint64_t usual_ns = (victim ? 200 : 4) * NS_PER_MS << i * 7 % (victim ? 4 : 9);

    if (i < MADE_FIRST_PLAIN)
        usual_ns = i == MADE_REINDEX && bursting ? 9 * NS_PER_S : 400 * NS_PER_MS;
    row->run_ns = about(usual_ns, seed);
    row->internal_ns = about(row->run_ns / 400, seed);
    row->idle_wake_ns = about(row->run_ns / 200, seed);
    row->interrupted_ns = about(row->run_ns / 300, seed);
    row->culprits = allocate(CULPRITS_IN_A_SECOND + 2, sizeof(*row->culprits));
    /* Each passes work to one other. */
    row->handoff_ns = row->culprits->handoff_ns = row->run_ns / 100;
    blame(row, (i + 2) % runners, row->handoff_ns);
    for (unsigned rank = 1; rank <= CULPRITS_IN_A_SECOND; rank++)
        blame(row, (i + 1 + next(seed) % (runners - 1)) % runners,
              1 + about(row->run_ns / (victim ? 8 : 300) / rank, seed));
    if (bursting && i == MADE_CHECKOUT)
        blame(row, MADE_REINDEX, about(row->run_ns * 3 / 4, seed));
    if (bursting && i == MADE_LIMITED) {
        row->throttled_ns = about(row->run_ns / 2, seed);
        row->throttled_by = party_count(host) - 1;
        row->longest_throttle_ns = about(30 * NS_PER_MS, seed);
    }
    row->internal_handoff_ns = row->internal_ns / 3;
    row_rank_culprits(row);
    row->longest_wait_ns = min_u64(row->culprits[0].ns, about(8 * NS_PER_MS, seed));
    for (unsigned bucket = 4; bucket <= histogram_bucket(row->longest_wait_ns); bucket++)
        row->waits.counts[bucket] = (uint32_t)(next(seed) % (1 + 400 / bucket));
}

/* As on a real host, intervals start a little after the second, with jitter. */
static int64_t start_ns_of(const struct made_host *host, unsigned second)
{
    uint64_t seed = second;

    return (int64_t)((host->start_s + second) * NS_PER_S + 200 * NS_PER_MS +
                     next(&seed) % NS_PER_MS);
}

struct interval *made_host_second(struct made_host *host, unsigned second)
{
    struct interval *interval = allocate(1, sizeof(*interval));
    uint64_t seed = hash_string(second, host->name);

    if (!host->identities)
        make_identities(host);
    *interval = (struct interval){
        .end_wall_ns = start_ns_of(host, second + 1),
        .duration_ns = (uint64_t)(start_ns_of(host, second + 1) - start_ns_of(host, second)),
        .sample = 1,
        .knowledge = KNOWS_CULPRITS | KNOWS_IRQ_TIME | KNOWS_STEAL_TIME | KNOWS_SINGLE_WAITS |
                     KNOWS_HANDOFFS,
        .cpu_count = host->workloads > 20 ? CPUS : CPUS / 4,
        .parties = allocate(party_count(host), sizeof(struct party)),
        .party_count = party_count(host),
        .rows = allocate(host->workloads, sizeof(struct row)),
        .row_count = host->workloads,
    };
    snprintf(interval->host, sizeof(interval->host), "%s", host->name);
    for (uint32_t i = 0; i < interval->party_count; i++) {
        struct party *party = &interval->parties[i];

        party->identity = identity_hold(host->identities[i]);
        if (i == interval->party_count - 1)
            break;
        party->run_ns = about(20 * NS_PER_MS, &seed);
        if (i < host->workloads) {
            interval->rows[i] = (struct row){.party = i, .throttled_by = NO_PARTY};
            make_row(host, &interval->rows[i], second - host->burst_at < host->burst_seconds,
                     &seed);
            party->run_ns = interval->rows[i].run_ns;
            interval->interrupted_ns += interval->rows[i].interrupted_ns;
        }
        snprintf(party->busiest, COMM_SIZE, "%s", i == MADE_REINDEX ? "java" : "server");
        party->busiest_ns = party->run_ns / 3;
        interval->busy_ns += party->run_ns;
    }
    return interval;
}

struct interval *made_host_sum(struct made_host *host, unsigned from, unsigned to)
{
    struct rollup *rollup = rollup_new(0);

    for (unsigned second = from; second < to; second++) {
        struct interval *interval = made_host_second(host, second);

        rollup_add(rollup, interval);
        interval_free(interval);
    }

    struct interval *sum = rollup_take(rollup);
    rollup_free(rollup);
    return sum;
}

/* Records the burst's incident, from its start to the end of that second. */
static int record_incident(struct made_host *host, unsigned second, bool ongoing,
                           struct recorder *recorder, struct error *error)
{
    struct incident_culprit culprits[CULPRITS_OF_AN_INCIDENT];
    struct interval *sum = made_host_sum(host, host->burst_at, second + 1);
    const struct row *row = &sum->rows[MADE_CHECKOUT];
    struct incident incident = {.victim = host->identities[MADE_CHECKOUT],
                                .start_wall_ns = start_ns_of(host, host->burst_at),
                                .end_wall_ns = sum->end_wall_ns,
                                .ongoing = ongoing,
                                .run_ns = row->run_ns,
                                .internal_ns = row->internal_ns,
                                .external_ns = row->external_ns,
                                .handoff_ns = row->handoff_ns,
                                .baseline = 0.0125,
                                .threshold = 0.05,
                                .peak_ratio = 0.5,
                                .culprits = culprits,
                                .culprit_count = min_u64(row->culprit_count, COUNT_OF(culprits))};
    memcpy(incident.host, sum->host, sizeof(incident.host));
    for (size_t i = 0; i < incident.culprit_count; i++)
        culprits[i] =
            (struct incident_culprit){.identity = sum->parties[row->culprits[i].party].identity,
                                      .ns = row->culprits[i].ns,
                                      .handoff_ns = row->culprits[i].handoff_ns};

    int result = recorder_add_incident(recorder, &incident, error);
    interval_free(sum);
    return result;
}

int made_host_record(struct made_host *host, unsigned second, struct recorder *recorder,
                     struct error *error)
{
    struct interval *interval = made_host_second(host, second);
    int result = recorder_add_interval(recorder, interval, error);
    bool ends = second + 1 == host->burst_at + host->burst_seconds;

    interval_free(interval);
    if (host->burst_seconds && (second == host->burst_at || ends) &&
        record_incident(host, second, !ends, recorder, error) < 0)
        return -1;
    return result;
}
