/*
 * Throttling. Its end fires no hook, but the kernel adds each finished episode to a total, so the
 * next reading of a group's throttle clock says when it was released.
 */
#include "blame/runqueue.h"

#include "base/memory.h"

void stall_keep_evidence(struct runqueue *rq, struct stall_evidence evidence)
{
    struct stall_evidence *place = &rq->evidence[0];

    for (size_t i = 0; i < COUNT_OF(rq->evidence); i++) {
        struct stall_evidence *kept = &rq->evidence[i];
        if (kept->slot == evidence.slot) {
            place = kept;
            if (!evidence.limiter && kept->read_ns == evidence.read_ns)
                evidence.limiter = kept->limiter;
            break;
        }
        if (kept->read_ns < place->read_ns)
            place = kept;
    }
    *place = evidence;
}

static struct stall_evidence take_evidence(struct runqueue *rq, uint16_t slot)
{
    struct stall_evidence taken = {0};

    for (size_t i = 0; i < COUNT_OF(rq->evidence); i++) {
        if (rq->evidence[i].slot == slot) {
            taken = rq->evidence[i];
            rq->evidence[i] = (struct stall_evidence){0};
        }
    }
    return taken;
}

void stall_book(struct claim *claim, uint64_t end_ns)
{
    struct account *account = claim->account;
    uint64_t ns = end_ns - claim->since_ns;

    account->row.throttled_ns += ns;
    if (claim->limiter && ns)
        index_put(&account->limits, claim->limiter)->number += ns;
    account->row.longest_throttle_ns =
        max_u64(account->row.longest_throttle_ns, end_ns - claim->stalled_ns);
    claim->since_ns = end_ns;
}

/* Some kernels time throttling on a clock that runs slow, at a rate that two readings give. */
static uint64_t to_wall_ns(const struct presence *presence, const struct stall_evidence *later,
                           uint64_t units)
{
    uint32_t passed = later->reading.clock - presence->reading.clock;

    return scale_u64(later->read_ns - presence->read_ns, min_u64(units, passed), passed);
}

static uint64_t release_time_ns(const struct presence *presence, const struct stall_evidence *later)
{
    uint64_t units = (later->reading.total_ns - presence->reading.total_ns) >> THROTTLE_UNIT_SHIFT;

    units -= min_u64(units, presence->reading.elapsed);
    return presence->read_ns + to_wall_ns(presence, later, units);
}

static void release_one(struct runqueue *rq, struct presence *presence, uint64_t time_ns)
{
    if (presence->flags & SEEN_PARKED && presence->tasks < UINT8_MAX)
        presence->tasks++;
    presence->flags = 0;
    presence->has_reading = false;
    /* From its release until it got the CPU, the runner waited like any other. */
    if (rq->counts_runner == presence && time_ns < rq->run_began_ns) {
        rq->counts_runner = NULL;
        presence_settle(rq, presence, time_ns);
        rq->counts_runner = presence;
        time_ns = rq->run_began_ns;
    }
    presence_settle(rq, presence, time_ns);
}

static void hold_one(struct runqueue *rq, struct presence *presence, uint32_t limiter,
                     uint64_t time_ns)
{
    presence->flags = SEEN_THROTTLED;
    presence->limiter = limiter;
    presence->has_reading = false;
    presence->read_ns = time_ns;
    presence_settle(rq, presence, time_ns);
}

/* One quota stops and releases every group below it at once, and only one of them is seen to. */
static bool limit_is_shared(const struct presence *presence)
{
    return presence->limiter &&
           (presence->limiter != presence->inode || presence->group->has_children);
}

static void release(struct runqueue *rq, struct presence *presence, uint64_t time_ns)
{
    release_one(rq, presence, time_ns);
    for (size_t i = 0; limit_is_shared(presence) && i < rq->presence_count; i++) {
        struct presence *other = rq->presences[i];
        if (other->flags && other->limiter == presence->limiter && other->read_ns <= time_ns)
            release_one(rq, other, time_ns);
    }
}

static void hold_siblings(struct runqueue *rq, const struct presence *presence, uint64_t time_ns)
{
    for (size_t i = 0; limit_is_shared(presence) && i < rq->presence_count; i++) {
        struct presence *other = rq->presences[i];
        if (!other->flags && other->tasks && group_is_within(other->group, presence->limiter))
            hold_one(rq, other, presence->limiter, time_ns);
        else if (other->flags && !other->limiter &&
                 group_is_within(other->group, presence->limiter))
            other->claim->limiter = other->limiter = presence->limiter;
    }
}

void stall_observe(struct runqueue *rq, struct presence *presence, bool is_throttled,
                   uint64_t time_ns)
{
    struct stall_evidence evidence = take_evidence(rq, presence->slot);
    bool episode_ended = evidence.slot && presence->flags && presence->has_reading &&
                         evidence.read_ns >= presence->read_ns &&
                         evidence.reading.total_ns > presence->reading.total_ns;
    uint64_t began_ns = time_ns;

    if (episode_ended) {
        uint64_t released_ns = min_u64(release_time_ns(presence, &evidence), rq->now_ns);
        uint64_t elapsed_ns = to_wall_ns(presence, &evidence, evidence.reading.elapsed);
        began_ns = min_u64(max_u64(released_ns, evidence.read_ns - elapsed_ns), rq->now_ns);
        release(rq, presence, released_ns);
    } else if (presence->flags && !is_throttled) {
        /* With no telling when it ended, none of it is laid on a neighbour. */
        release_one(rq, presence, rq->now_ns);
    }
    if (!is_throttled)
        return;

    if (evidence.limiter)
        presence->limiter = evidence.limiter;
    if (!presence->flags || evidence.limiter) {
        if (!presence->flags)
            hold_one(rq, presence, presence->limiter, began_ns);
        hold_siblings(rq, presence, began_ns);
    }
    if (evidence.slot && (!presence->has_reading || evidence.read_ns >= presence->read_ns)) {
        presence->has_reading = true;
        presence->reading = evidence.reading;
        presence->read_ns = evidence.read_ns;
    }
}
