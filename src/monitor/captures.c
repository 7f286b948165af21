#include "monitor/captures.h"

#include "recording/recording_dir.h"

#include <stdlib.h>

#define SECONDS_BEFORE 2
#define GROWS_FOR_NS (3500 * NS_PER_MS)

/* So many captures at once, and then one in each such time. */
#define WORKLOAD_BURST 3
#define WORKLOAD_PAUSE_NS (600 * NS_PER_S)
#define HOST_BURST 30
#define HOST_PAUSE_NS (30 * NS_PER_S)

struct capture_rate {
    uint64_t due_ns; /* when its whole burst is available again */
    uint64_t worst_ns;
};

void captures_free(struct captures *captures)
{
    index_free_all(&captures->rates);
    flight_log_release(captures->log);
}

static bool keep_if_limited(void *now_ns, struct index_cell *cell)
{
    bool is_limited = ((struct capture_rate *)cell->pointer)->due_ns > *(uint64_t *)now_ns;

    if (!is_limited)
        free(cell->pointer);
    return is_limited;
}

void captures_add_second(struct captures *captures, const struct interval *interval,
                         struct flight_second second, uint64_t disk_bytes)
{
    struct flight_second *seconds = captures->seconds;

    captures->now_ns += interval->duration_ns;
    captures->wall_ns = interval->end_wall_ns - (int64_t)interval->duration_ns;
    captures->most_bytes = disk_bytes / (2 * CAPTURES_SHARE_DIVISOR);
    index_filter(&captures->rates, keep_if_limited, &captures->now_ns);
    if (captures->count == MOST_FLIGHT_SECONDS)
        memmove(seconds, seconds + 1, --captures->count * sizeof(*seconds));
    if (!second.is_whole || (captures->count && seconds[captures->count - 1].end != second.start))
        captures->count = 0;
    if (second.is_whole)
        seconds[captures->count++] = second;
}

static bool can_begin_at(const struct captures *captures, size_t first)
{
    uint64_t start = captures->seconds[first].start;

    return flight_log_has(captures->log, start) &&
           captures->seconds[captures->count - 1].end - start <= captures->most_bytes;
}

static bool hold_from(struct captures *captures, size_t first)
{
    if (can_begin_at(captures, first))
        captures->due =
            flight_hold_new(captures->log, captures->seconds + first, captures->count - first);
    return captures->due;
}

/* One hog has many victims, and one wait can outlast its second. They all share a file. */
static bool grow_latest(struct captures *captures)
{
    for (size_t i = 0; !captures->due && i < captures->count; i++)
        if (captures->now_ns < captures->grows_until_ns &&
            captures->seconds[i].start == captures->start)
            hold_from(captures, i);
    return captures->due;
}

static bool is_within_rate(uint64_t due_ns, uint64_t now_ns, unsigned burst, uint64_t pause_ns)
{
    return due_ns <= now_ns + (burst - 1) * pause_ns;
}

static bool begin_capture(struct captures *captures, const struct incident *incident,
                          uint64_t severity_ns)
{
    const struct identity *victim = incident->victim;
    /* Jobs that are always at their limits must leave room for an outage. */
    unsigned host_burst = incident->is_usual ? HOST_BURST / 3 : HOST_BURST;
    /* A crash loop has a new container each time, but it is one workload. */
    uint64_t key = hash_string(0, victim->labels[LABEL_WORKLOAD] ?: victim->labels[LABEL_NAME]);
    struct capture_rate *rate = index_put_zeroed(&captures->rates, key, sizeof(*rate));
    uint64_t now_ns = captures->now_ns;
    size_t first = captures->count - min_u64(captures->count, SECONDS_BEFORE + 1);

    /* Small stalls must not use up the turn of a large one. */
    if (!is_within_rate(captures->host_due_ns, now_ns, host_burst, HOST_PAUSE_NS) ||
        (!is_within_rate(rate->due_ns, now_ns, WORKLOAD_BURST, WORKLOAD_PAUSE_NS) &&
         severity_ns <= 2 * rate->worst_ns))
        return false;
    while (first < captures->count && !hold_from(captures, first))
        first++;
    if (!captures->due) {
        captures->lacked_room |= !captures->count || !can_begin_at(captures, captures->count - 1);
        return false;
    }
    rate->due_ns = max_u64(rate->due_ns, now_ns) + WORKLOAD_PAUSE_NS;
    rate->worst_ns = max_u64(rate->worst_ns, severity_ns);
    captures->host_due_ns = max_u64(captures->host_due_ns, now_ns) + HOST_PAUSE_NS;
    captures->start = captures->seconds[first].start;
    captures->grows_until_ns = now_ns + GROWS_FOR_NS;
    capture_name(captures->name, ms_of(captures->wall_ns), (uint32_t)key, captures->sequence++);
    return true;
}

void captures_consider(struct captures *captures, struct incident *incident,
                       struct incident_severity *severity)
{
    uint64_t latest_ns = severity->latest_ns, captured_ns = severity->captured_ns;
    bool needs_one =
        *incident->capture ? latest_ns > 2 * captured_ns : latest_ns >= severity->worst_ns / 2;
    bool may_grow = *incident->capture && !strcmp(incident->capture, captures->name) &&
                    (latest_ns > captured_ns + captured_ns / 8 ||
                     incident->longest_wait_ns > severity->captured_wait_ns);

    if (!captures->most_bytes || !(needs_one || may_grow))
        return;
    if (grow_latest(captures) || (needs_one && begin_capture(captures, incident, latest_ns))) {
        memcpy(incident->capture, captures->name, CAPTURE_NAME_SIZE);
        severity->captured_ns = max_u64(captured_ns, latest_ns);
        severity->captured_wait_ns = incident->longest_wait_ns;
    }
}
