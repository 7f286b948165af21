/* Judges a row. Every command and output gets its verdicts here. Pure. */
#pragma once

#include "base/units.h"
#include "model/interval.h"

/* A workload is a victim if it lost `share` and `lost_ns_per_s` both, or had one long wait. */
struct thresholds {
    double share; /* of its demand */
    uint64_t lost_ns_per_s;
    uint64_t long_wait_ns;
};

#define DEFAULT_THRESHOLDS ((struct thresholds){0.05, 10 * NS_PER_MS, 50 * NS_PER_MS})

enum verdict_kind {
    VERDICT_HEALTHY,
    VERDICT_NEIGHBORS,
    VERDICT_SELF,
    VERDICT_THROTTLED,
    VERDICT_HOST,
    VERDICT_UNKNOWN,
    VERDICT_COUNT,
};

enum reason {
    REASON_NONE,
    REASON_IDLE,         /* healthy: it never wanted a CPU */
    REASON_PINNED,       /* neighbors, self: CPUs outside its affinity were idle */
    REASON_REALTIME,     /* neighbors: behind real-time tasks; throttled, unknown: it is one */
    REASON_KERNEL,       /* host */
    REASON_IRQ,          /* host */
    REASON_STOLEN,       /* host */
    REASON_LOSS,         /* unknown: too many records were lost */
    REASON_UNATTRIBUTED, /* unknown: it waited, but who ran is not known */
    REASON_NO_CPU_GROUP, /* unknown */
    REASON_CAPACITY,     /* unknown */
    REASON_NO_TRACER,    /* unknown */
    REASON_UNCOUNTED,    /* unknown: the kernel's counter missed some of its tasks */
    REASON_FORCED_IDLE,  /* host: core scheduling kept its CPU idle */
    REASON_UNACCOUNTED,  /* unknown: interrupts or a hypervisor may have made it a victim */
    REASON_COUNT,
};

struct verdict {
    enum verdict_kind kind;
    enum reason reason;
    bool victim;         /* what was seen passes the thresholds, even if the kind is unknown */
    bool spike;          /* a victim of one long wait, who lost little in all */
    bool diluted;        /* a spike whose wait is the lesser part of what it lost */
    bool used_its_limit; /* throttled, although it waited longer behind others */
    bool lower_bound;    /* it may have waited more than the figures say */
};

struct verdict verdict_of(const struct interval *interval, const struct row *row,
                          const struct thresholds *thresholds);

/* Then running sooner would only stop it sooner, however long it waits behind others. */
bool row_used_its_limit(const struct interval *interval, const struct row *row);

/* Whether the lost records cover enough time to hide a victim. */
bool interval_lost_too_much(const struct interval *interval);

/* What a workload lost: its waits but for hand-offs, and what interrupts and steal took of its run.
 */
uint64_t row_harm_ns(const struct row *row);

/* The row's longest single wait or throttle. */
uint64_t row_longest_ns(const struct row *row);

/* Whether its chief limit is the kernel's on real-time tasks, and not a cgroup's quota. */
bool row_has_realtime_limit(const struct interval *interval, const struct row *row);

/* The gravest of a row's blind spots. */
enum reason blind_spot_reason(unsigned blind_spots);

/* As in JSON. REASON_NONE gives NULL. */
const char *verdict_name(enum verdict_kind kind);
const char *reason_name(enum reason reason);
