/* A query applied to an interval: rolled up, selected, judged and ranked. Pure. */
#pragma once

#include "model/entitlement.h"
#include "model/fair_share.h"
#include "model/rollup.h"
#include "model/select.h"
#include "model/verdict.h"
#include "model/what_if.h"

/* Start from {.thresholds = DEFAULT_THRESHOLDS}. */
struct query {
    struct selector selector;
    struct thresholds thresholds;
    enum grouping by;
    /* Workloads known to exist, if any, so that chosen ones with no row show as idle. Borrowed. */
    const struct identity *const *existing;
    size_t existing_count;
    const struct what_if *what_if; /* or NULL. Borrowed */
    const struct index *frozen;    /* the hashes of cgroup paths, or NULL. Borrowed */
};

struct finding {
    const struct identity *identity;
    const struct row *row;
    struct verdict verdict;
    bool wants_more; /* than its weight promises */
    bool runs_schedblame;
    struct blocked_on *blocked_on; /* see root_cause.h; NULL if that was not followed */
};

static inline bool wants_more_than_its_share(const struct finding *finding)
{
    return finding->verdict.kind == VERDICT_NEIGHBORS && !finding->verdict.reason &&
           finding->wants_more;
}

struct findings {
    const struct query *query;
    const struct interval *measured;
    const struct interval *interval; /* after the roll-up; rows and parties refer to this one */
    struct weights weights;

    /* Victims, those that asked for it last; then those that waited for one; each by time lost. */
    struct finding *chosen;
    size_t chosen_count, victim_count, held_up_count;
    /* Victims before the roll-up whose group is chosen but is not a victim. */
    size_t hidden_count;
    const struct identity *worst_hidden;
    /* Selected parties without a row: those that ran (indexes into parties), and the rest. */
    uint32_t *runners;
    size_t runner_count;
    const struct identity **idle;
    size_t idle_count;
};

/* The interval and the query must outlive the findings. */
struct findings *findings_new(const struct interval *interval, const struct query *query);
void findings_free(struct findings *findings);
/* Of any row of findings->interval, chosen or not. */
struct finding findings_judge(const struct findings *findings, const struct row *row);

/* A large workload that wants more than its share waits for small ones, which are no offenders. */
bool findings_excuse(const struct findings *findings, const struct finding *victim,
                     const struct identity *culprit, uint64_t culprits_run_ns);

/* A party's share of some time. Lists come largest first, and the caller frees them. */
struct party_time {
    const struct identity *identity;
    uint64_t ns;
    uint64_t handoff_ns; /* these two are set only by findings_delayed_by() */
    const struct row *row;
};

/* Who used the quota that throttled this row, itself included, and for how long. */
struct party_time *findings_quota_users(const struct findings *findings, const struct row *row,
                                        size_t *count);
/* Who waited while this party ran. */
struct party_time *findings_delayed_by(const struct findings *findings, uint32_t party,
                                       size_t *count);

/* Whether a chosen workload without a row can be trusted not to have waited unseen. */
bool findings_sure_of_idle(const struct findings *findings, const struct identity *identity);

bool findings_is_frozen(const struct findings *findings, const struct identity *identity);

/* Rows with BLIND_CAPACITY. */
size_t interval_unmeasured_count(const struct interval *interval);
/* Whether the tracer ran, lost no records and left no workload out. */
bool interval_is_whole(const struct interval *interval);
