/* Puts a proof into words: the state that was seen, the rule, the decision and its effect. */
#pragma once

#include "why/cgroup_names.h"
#include "why/reducer.h"
#include "why/totals.h"

/* All that outputs know of a capture. The last three members are complete only at its end. */
struct capture_info {
    struct why_start start;
    struct cgroup_names names;
    uint64_t end_ns;
    struct totals totals;
    struct why_health health;
};

enum proof_step {
    STEP_OBSERVED,
    STEP_RULE,
    STEP_DECISION,
    STEP_EFFECT,
    STEP_COUNT,
};

const char *step_key(enum proof_step step);

/* The caller frees each of these. They are not escaped. */
char *describe_step(const struct capture_info *info, const struct episode *episode,
                    enum cause cause, enum proof_step step);
/* "woken by softirq NET_RX" */
char *describe_beginning(const struct capture_info *info, const struct episode *episode);
/* The sched_entity on the cfs_rq at `level`: "the thread", or the group that holds it. */
char *describe_entity(const struct capture_info *info, uint32_t group, unsigned level,
                      unsigned depth);
/* What the capture missed, in a few sentences; NULL if nothing. */
char *describe_losses(const struct capture_info *info);
/* The waits that began before the capture and were not found; NULL if none. */
char *describe_left_out(const struct capture_info *info);

/* What a capture without a single wait does and does not show. */
const char *describe_no_waits(const struct capture_info *info);

/* On the scale of cpu.shares, where an ordinary thread has 1024. */
static inline uint64_t shown_weight(const struct why_entity *entity)
{
    return entity->weight >> 10;
}

/* As chrt shows it. */
static inline int realtime_priority(const struct why_task *task)
{
    return task->prio < 0 || task->prio > 99 ? 0 : 99 - task->prio;
}
