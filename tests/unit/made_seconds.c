#include "made_seconds.h"

#include "base/memory.h"

#include <stdio.h>

struct interval *second_new(unsigned number)
{
    struct interval *interval = allocate(1, sizeof(*interval));

    *interval = (struct interval){
        .host = "node-17",
        .end_wall_ns = SECONDS_EPOCH_NS + (int64_t)(number * NS_PER_S),
        .duration_ns = NS_PER_S,
        .sample = 1,
        .knowledge = KNOWS_CULPRITS | KNOWS_SINGLE_WAITS,
        .cpu_count = 2,
    };
    return interval;
}

uint32_t second_add_identity(struct interval *interval, const struct identity *identity)
{
    interval->parties =
        reallocate(interval->parties, interval->party_count + 1, sizeof(*interval->parties));
    interval->parties[interval->party_count] = (struct party){.identity = identity_hold(identity)};
    return (uint32_t)interval->party_count++;
}

uint32_t second_add_party(struct interval *interval, uint64_t key, const char *name)
{
    char cgroup[24];

    snprintf(cgroup, sizeof(cgroup), "/%llu", (unsigned long long)key);
    const struct identity *identity = identity_new(
        &(struct identity){.key = key, .labels = {[LABEL_NAME] = name, [LABEL_CGROUP] = cgroup}});
    uint32_t party = second_add_identity(interval, identity);
    identity_release(identity);
    return party;
}

struct row *second_add_row(struct interval *interval, uint32_t party, uint64_t run_ns)
{
    interval->rows = reallocate(interval->rows, interval->row_count + 1, sizeof(*interval->rows));
    interval->rows[interval->row_count] =
        (struct row){.party = party, .throttled_by = NO_PARTY, .run_ns = run_ns};
    interval->parties[party].run_ns = run_ns;
    return &interval->rows[interval->row_count++];
}

void second_blame(struct row *row, uint32_t culprit, uint64_t ns)
{
    if (!ns)
        return;
    row->culprits = reallocate(row->culprits, row->culprit_count + 1, sizeof(*row->culprits));
    row->culprits[row->culprit_count++] = (struct culprit){.party = culprit, .ns = ns};
    row->external_ns += ns;
    row_rank_culprits(row);
}

struct interval *second_of_contention(unsigned number, unsigned waited_ms)
{
    struct interval *interval = second_new(number);
    uint32_t victim = second_add_party(interval, 10, "victim");
    uint32_t hog = second_add_party(interval, 11, "hog");

    second_blame(second_add_row(interval, victim, (1000 - waited_ms) * NS_PER_MS), hog,
                 waited_ms * NS_PER_MS);
    interval->parties[hog].run_ns = waited_ms * NS_PER_MS;
    return interval;
}
