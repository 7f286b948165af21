/* What a capture is made of. The tracer and a capture file give the same events in one order. */
#pragma once

#include "bpf/why_records.h"
#include "workloads/identity.h"

#include <stdbool.h>

/* What the traced kernel let us see. Stored in captures: only add at the end. */
enum why_ability {
    WHY_IS_EEVDF = 1 << 0,
    WHY_READS_PICK_STATE = 1 << 1, /* cfs_rq has the fields that compare_entities() uses */
    WHY_HOOKS_ELIGIBILITY = 1 << 2,
    WHY_READS_RUN_DELAY = 1 << 3,
};

struct why_start {
    const char *host, *release;
    const char *target; /* "thread 8172" */
    uint64_t time_ns;   /* monotonic, like every record's */
    int64_t wall_ns;
    unsigned abilities;
};

enum why_hierarchy {
    WHY_CPU_HIERARCHY,
    WHY_UNIT_HIERARCHY,
    WHY_HIERARCHY_COUNT,
};

/* Sent before the first record that mentions the cgroup, and again if its name arrives late. */
struct why_cgroup {
    enum why_hierarchy hierarchy;
    uint32_t inode;
    const char *path;
    const struct identity *workload; /* NULL if unrelated services share the cgroup */
};

enum why_event_kind {
    EVENT_START = 1,
    EVENT_CGROUP,
    EVENT_RECORD,
    EVENT_SECOND, /* everything up to `time_ns` has come */
    EVENT_END,
};

struct why_event {
    enum why_event_kind kind;
    union {
        const struct why_start *start;
        const struct why_cgroup *cgroup;
        const union why_record *record;
        uint64_t time_ns;
    };
};

/* The event is borrowed for the call. */
typedef void why_listener(void *context, const struct why_event *event);

/* By effective priority, so a task that inherited one counts. Deadline tasks too. */
static inline bool runs_as_realtime(const struct why_task *task)
{
    return task->prio < 100;
}

#define WHY_MAX_CPUS 8192

/* Whether the type is known and the counts are in range. The head may come from a damaged file. */
static inline bool why_head_is_sound(const struct why_head *head)
{
    return head->type < WHY_TYPE_COUNT && head->cpu < WHY_MAX_CPUS && head->time_ns <= INT64_MAX &&
           head->count <= (head->type == WHY_INTERRUPTED ? WHY_INTERRUPTS
                           : head->type == WHY_WAKEUP    ? 1
                                                         : WHY_SNAPSHOTS);
}
