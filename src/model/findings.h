/* An interval as someone asked about it: rolled up, chosen, judged and ranked. Pure. */
#pragma once

#include "model/entitlement.h"
#include "model/rollup.h"
#include "model/select.h"
#include "model/verdict.h"

/* Start from {.thresholds = DEFAULT_THRESHOLDS}. */
struct query {
    struct selector selector;
    struct thresholds thresholds;
    enum grouping by;
    /* Workloads known to exist, if any. Those chosen that have no row did not run. Borrowed. */
    const struct identity *const *existing;
    size_t existing_count;
    const struct index *frozen; /* the hashes of cgroup paths, or NULL. Borrowed */
};

struct finding {
    const struct identity *identity;
    const struct row *row;
    struct verdict verdict;
    bool over_fair_share; /* it ran more than its weight promises */
};

static inline bool wants_more_than_its_share(const struct finding *finding)
{
    return finding->verdict.kind == VERDICT_NEIGHBORS && !finding->verdict.reason &&
           finding->over_fair_share;
}

struct findings {
    const struct query *query;
    const struct interval *measured;
    const struct interval *interval; /* after the roll-up; rows and parties refer to this one */
    struct weights weights;

    struct finding *chosen; /* victims first, the greedy last of them; then by time lost */
    size_t chosen_count, victim_count;
    /* Victims as measured, whose group is chosen and is no victim. */
    size_t hidden_count;
    const struct identity *worst_hidden;
    /* Chosen by a selector, and without a row: parties that ran all the same, and the rest. */
    uint32_t *runners;
    size_t runner_count;
    const struct identity **idle;
    size_t idle_count;
};

/* The interval and the question must outlive the findings. */
struct findings *findings_new(const struct interval *interval, const struct query *query);
void findings_free(struct findings *findings);

/* Someone's part in something. Lists of these come largest first, and the caller frees them. */
struct portion {
    const struct identity *identity;
    uint64_t ns;
    const struct row *row; /* of one who was delayed */
};

/* Who ran under the limit that stopped this row, itself included, and for how long. */
struct portion *findings_spenders(const struct findings *findings, const struct row *row,
                                  size_t *count);
/* The reverse question: who waited while this party ran. */
struct portion *findings_delayed_by(const struct findings *findings, uint32_t party, size_t *count);

/* Whether a chosen workload without a row can be trusted not to have waited unseen. */
bool findings_sure_of_idle(const struct findings *findings, const struct identity *identity);

bool findings_is_frozen(const struct findings *findings, const struct identity *identity);

/* Rows left out for lack of room. */
size_t interval_unmeasured_count(const struct interval *interval);
/* Whether the tracer ran, and nothing and nobody was dropped. */
bool interval_is_whole(const struct interval *interval);
