#include "sketch.h"

#include "check.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_PARTIES 2048

struct interval *sketch_new(void)
{
    struct interval *interval = allocate(1, sizeof(*interval));

    *interval = (struct interval){
        .host = "node-17",
        .end_wall_ns = 1773111731 * (int64_t)NS_PER_S,
        .duration_ns = 5 * NS_PER_S,
        .sample = 1,
        .knowledge = KNOWS_CULPRITS | KNOWS_IRQ_TIME | KNOWS_STEAL_TIME | KNOWS_SINGLE_WAITS |
                     KNOWS_EVERY_TASK | KNOWS_HANDOFFS,
        .cpu_count = 4,
        .busy_ns = 18 * NS_PER_S,
        .parties = allocate(MOST_PARTIES, sizeof(struct party)),
        .rows = allocate(MOST_PARTIES, sizeof(struct row)),
    };
    return interval;
}

static uint32_t add_party(struct interval *interval, struct identity *draft)
{
    CHECK(interval->party_count < MOST_PARTIES);
    if (!draft->key)
        draft->key = hash_string(0, draft->labels[LABEL_NAME]);
    interval->parties[interval->party_count].identity = identity_new(draft);
    return (uint32_t)interval->party_count++;
}

uint32_t sketch_workload(struct interval *interval, const char *name, uint32_t weight)
{
    char *path = format_string("/%s", name);
    struct identity draft = {.labels = {[LABEL_NAME] = name, [LABEL_CGROUP] = path},
                             .levels = &(struct cpu_settings){.weight = weight},
                             .level_count = 1};
    uint32_t party = add_party(interval, &draft);

    free(path);
    return party;
}

uint32_t sketch_container(struct interval *interval, const char *namespace, const char *pod,
                          const char *name)
{
    static const struct cpu_settings levels[] = {{.weight = 100}, {.weight = 100}, {.weight = 100}};
    char full[256], path[256], workload[256], id[65];

    snprintf(full, sizeof(full), "%s/%s/%s", namespace, pod, name);
    snprintf(path, sizeof(path), "/kubepods/pod%s/%s", pod, name);
    snprintf(workload, sizeof(workload), "%s/%.*s", namespace, (int)strcspn(pod, "-"), pod);
    snprintf(id, sizeof(id), "%016llx%048d", (unsigned long long)hash_string(0, full), 0);
    return add_party(interval, &(struct identity){.labels = {[LABEL_NAME] = full,
                                                             [LABEL_CGROUP] = path,
                                                             [LABEL_CONTAINER_ID] = id,
                                                             [LABEL_CONTAINER] = name,
                                                             [LABEL_POD] = pod,
                                                             [LABEL_POD_UID] = pod,
                                                             [LABEL_NAMESPACE] = namespace,
                                                             [LABEL_QOS] = "burstable",
                                                             [LABEL_WORKLOAD] = workload},
                                                  .levels = levels,
                                                  .level_count = COUNT_OF(levels)});
}

uint32_t sketch_pod_limit(struct interval *interval, const char *pod, double cpus)
{
    const struct cpu_settings levels[] = {{.weight = 100}, {100, 100000, (uint64_t)(cpus * 1e5)}};
    char path[256];

    snprintf(path, sizeof(path), "/kubepods/pod%s", pod);
    return add_party(
        interval, &(struct identity){
                      .labels = {[LABEL_NAME] = path, [LABEL_CGROUP] = path, [LABEL_POD_UID] = pod},
                      .levels = levels,
                      .level_count = COUNT_OF(levels)});
}

uint32_t sketch_unit(struct interval *interval, const char *name, uint32_t slice_weight)
{
    const struct cpu_settings levels[] = {{.weight = slice_weight}, {0}};
    char path[256];

    snprintf(path, sizeof(path), "/system.slice/%s", name);
    return add_party(interval,
                     &(struct identity){.kind = KIND_HOST,
                                        .labels = {[LABEL_NAME] = name, [LABEL_CGROUP] = path},
                                        .levels = levels,
                                        .level_count = COUNT_OF(levels)});
}

uint32_t sketch_other(struct interval *interval, const char *name, enum party_kind kind,
                      uint64_t key)
{
    return add_party(interval,
                     &(struct identity){.key = key, .kind = kind, .labels[LABEL_NAME] = name});
}

struct row *sketch_row(struct interval *interval, uint32_t party, double run_ms)
{
    struct row *row = &interval->rows[interval->row_count++];

    *row = (struct row){.party = party, .throttled_by = NO_PARTY, .run_ns = MS(run_ms)};
    interval->parties[party].run_ns = row->run_ns;
    return row;
}

void sketch_blame(struct row *row, uint32_t culprit, double ms)
{
    row->culprits = reallocate(row->culprits, row->culprit_count + 1, sizeof(*row->culprits));
    row->culprits[row->culprit_count++] = (struct culprit){.party = culprit, .ns = MS(ms)};
    row->external_ns += MS(ms);
    row_rank_culprits(row);
}

const struct row *sketch_find(const struct interval *interval, const char *name)
{
    for (size_t i = 0; i < interval->row_count; i++)
        if (!strcmp(interval->parties[interval->rows[i].party].identity->labels[LABEL_NAME], name))
            return &interval->rows[i];
    return NULL;
}

/* Nothing, a trifle or a lot. */
static double some_ms(uint64_t *seed)
{
    static const unsigned most[] = {1, 1, 20, 4000};
    unsigned bound = most[test_random(seed) % COUNT_OF(most)];

    return (double)(test_random(seed) % bound);
}

struct interval *sketch_crowd(uint64_t *seed, unsigned workloads)
{
    struct interval *interval = sketch_new();
    char pod[64], name[64];

    for (unsigned i = 0; i < workloads; i++) {
        snprintf(pod, sizeof(pod), "service%u-7d9f8c6b54-%05u", i / 6, i / 2);
        snprintf(name, sizeof(name), i % 5 ? "app%u" : "\033[2J\n\xff$(id)%u", i);
        sketch_container(interval, i / 6 % 2 ? "shop" : "batch-processing", pod, name);
        snprintf(interval->parties[i].busiest, COMM_SIZE, "VM \033Periodic %u", i % 10);
    }
    sketch_other(interval, "kworker", KIND_KERNEL, 0);
    sketch_other(interval, "(unknown)", KIND_UNKNOWN, KEY_UNKNOWN);

    uint32_t runners = (uint32_t)interval->party_count;
    uint32_t limit = sketch_pod_limit(interval, "service0-7d9f8c6b54-00000", 0.5);
    for (uint32_t i = 0; i < workloads; i++) {
        struct row *row = sketch_row(interval, i, some_ms(seed));

        row->internal_ns = MS(some_ms(seed));
        row->throttled_ns = MS(some_ms(seed));
        row->throttled_by = !row->throttled_ns ? NO_PARTY : i < 2 ? limit : i;
        row->pinned_ns = MS(some_ms(seed));
        row->stolen_ns = min_u64(row->run_ns, MS(some_ms(seed)));
        row->longest_wait_ns = MS(some_ms(seed) / 20);
        row->longest_throttle_ns = row->throttled_ns / 50;
        row->waits.counts[histogram_bucket(row->longest_wait_ns)] = 12345;
        row->blind_spots = test_random(seed) % 8 ? 0 : 1U << test_random(seed) % 3;
        for (uint32_t other = 0; other < runners; other++)
            if (other != i && test_random(seed) % runners < 6)
                sketch_blame(row, other, 1 + some_ms(seed) / 4);
    }
    return interval;
}
