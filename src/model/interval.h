/* The finished answer for a span of time. Every output reads this and nothing else. */
#pragma once

#include "base/histogram.h"
#include "model/timeline.h"

#include <stdbool.h>
#include <string.h>

#define NO_PARTY UINT32_MAX
#define OWN_NAME "schedblame"

/* Anyone who ran or waited, or a cgroup whose limit stopped someone. */
struct party {
    const struct identity *identity;
    uint64_t run_ns;
    /* Its process that ran longest while anyone waited; "" if there was none. */
    char busiest[COMM_SIZE];
    uint64_t busiest_ns;
};

/* As its busiest process, as a login session may. */
static inline bool party_runs_schedblame(const struct party *party)
{
    return !strcmp(party->busiest, OWN_NAME);
}

/* A party appears twice in a row if it ran both as a real-time task and as an ordinary one. */
struct culprit {
    uint32_t party;
    bool realtime;
    uint64_t ns;
    uint64_t handoff_ns; /* a part of ns */
};

/* Why a row may show less waiting than there was. Stored in recordings: only add at the end. */
enum blind_spot {
    BLIND_NO_CPU_GROUP = 1 << 0, /* these two occur only in recordings without KNOWS_EVERY_TASK */
    BLIND_REALTIME = 1 << 1,
    BLIND_CAPACITY = 1 << 2,  /* past the number of groups that can be followed */
    BLIND_NO_TRACER = 1 << 3, /* figures from /proc and cgroupfs alone */
    BLIND_UNCOUNTED = 1 << 4, /* one of its tasks ran or waited outside its cfs_rq's counter */
};

/* One workload as a victim. Its demand is run + internal + external + throttled. */
struct row {
    uint32_t party;
    uint32_t throttled_by; /* the party whose limit cost it most, or NO_PARTY */
    unsigned blind_spots;

    uint64_t run_ns;
    uint64_t internal_ns;
    uint64_t external_ns;
    uint64_t throttled_ns;
    uint64_t idle_wake_ns;
    /* The parts of external_ns and of internal_ns that were hand-offs, and so are no harm. */
    uint64_t handoff_ns, internal_handoff_ns;

    uint64_t interrupted_ns; /* the part of run_ns that interrupts took */
    uint64_t stolen_ns;      /* the part of run_ns that the hypervisor took */
    uint64_t pinned_ns; /* the part of its waits that idle CPUs, closed to it, could have run */
    uint64_t unseen_ns; /* the most time that lost records covered on any of its CPUs */
    /* A guess at what interrupts or a hypervisor took of run_ns, where the kernel does not say. */
    uint64_t unaccounted_ns;

    struct histogram waits;       /* waits that ended in this interval */
    bool waits_not_kept;          /* a recording had no room for them, or for some of them */
    uint64_t longest_wait_ns;     /* one still open counts */
    uint64_t longest_throttle_ns; /* the longest time throttled on one CPU; one still open counts */

    /* The most harmful first, adding up to external_ns and to handoff_ns. */
    struct culprit *culprits;
    size_t culprit_count;
};

/* Every kind of loss. Stored in recordings: only add at the end. */
enum loss {
    LOSS_RECORDS,     /* batches overwritten before they were read, and dropped cgroup records */
    LOSS_NS,          /* the CPU time that those batches covered */
    LOSS_MALFORMED,   /* records that failed a check, such as time running backwards */
    LOSS_ARRIVALS,    /* arrivals of a task that its CPU was told of late */
    LOSS_IDENTITIES,  /* runners that could not be named */
    LOSS_HOOK_RUNS,   /* hook runs that the kernel skipped */
    LOSS_UNPLACED_NS, /* waiting, or possible waiting, that was charged to `unknown` */
    LOSS_COUNT,
};

/* What this kernel can tell. A figure that it cannot give is shown as null, never as 0. */
enum knowledge {
    KNOWS_CULPRITS = 1 << 0,
    KNOWS_IRQ_TIME = 1 << 1,
    KNOWS_STEAL_TIME = 1 << 2,
    KNOWS_SINGLE_WAITS = 1 << 3,
    KNOWS_WHOSE_LOSS = 1 << 4, /* else any row may have met all of LOSS_NS */
    KNOWS_EVERY_TASK = 1 << 5, /* else tasks outside a cfs_rq of their own could wait unseen */
    KNOWS_HANDOFFS = 1 << 6,   /* else they count as harm */
};

struct interval {
    char host[65];
    int64_t end_wall_ns; /* since the Unix epoch */
    uint64_t duration_ns;
    double sample; /* the lowest keep probability in force */
    unsigned knowledge;

    uint32_t cpu_count; /* online */
    uint64_t busy_ns;   /* these three are sums over CPUs */
    uint64_t interrupted_ns;
    uint64_t stolen_ns;
    uint64_t losses[LOSS_COUNT];

    struct party *parties;
    size_t party_count;
    /* Every workload that had any demand, and each one left out, in no particular order. */
    struct row *rows;
    size_t row_count;
    struct timeline *timeline; /* NULL unless it was asked for; roll-ups have none */
    struct chains *chains;     /* of an answer whose cuts had timelines; else NULL */
};

/* Frees the interval, its arrays and each row's culprits, and releases the identities. */
void interval_free(struct interval *interval);

/* About how much memory it holds, without the identities, which it shares. */
size_t interval_bytes(const struct interval *interval);

/* The key that JSON and metrics give a kind of loss, such as "lost_records". */
const char *loss_name(enum loss loss);

static inline uint64_t row_lost_ns(const struct row *row)
{
    return row->internal_ns + row->external_ns + row->throttled_ns;
}

static inline uint64_t row_demand_ns(const struct row *row)
{
    return row->run_ns + row_lost_ns(row);
}

/* These three leave hand-offs out. Verdicts, rankings and advice go by them. */
static inline uint64_t row_behind_others_ns(const struct row *row)
{
    return row->external_ns - row->handoff_ns;
}

static inline uint64_t row_behind_itself_ns(const struct row *row)
{
    return row->internal_ns - row->internal_handoff_ns;
}

static inline uint64_t culprit_harm_ns(const struct culprit *culprit)
{
    return culprit->ns - culprit->handoff_ns;
}

/* Sorts a row's culprits, the most harmful first. */
void row_rank_culprits(struct row *row);
