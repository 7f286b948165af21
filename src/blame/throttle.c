/*
 * Throttling. unthrottle_cfs_rq() has no tracepoint, but it adds the finished throttle to a total
 * in the cfs_rq (see cfs_rq_throttle_clock() in bpf/kernel.h). So the next reading of that total
 * says when the group was released.
 */
#include "blame/runqueue.h"

void throttle_keep_evidence(struct runqueue *rq, struct throttle_evidence evidence)
{
    struct throttle_evidence *place = &rq->evidence[0];

    for (size_t i = 0; i < COUNT_OF(rq->evidence); i++) {
        struct throttle_evidence *kept = &rq->evidence[i];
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

static struct throttle_evidence take_evidence(struct runqueue *rq, uint16_t slot)
{
    struct throttle_evidence taken = {0};

    for (size_t i = 0; i < COUNT_OF(rq->evidence); i++) {
        if (rq->evidence[i].slot == slot) {
            taken = rq->evidence[i];
            rq->evidence[i] = (struct throttle_evidence){0};
        }
    }
    return taken;
}

void throttle_charge(struct runqueue *rq, struct workload_rq *workload, uint64_t end_ns)
{
    struct account *account = workload->account;
    uint64_t ns = end_ns - workload->since_ns;

    INVARIANT(4, end_ns >= workload->since_ns);
    ns *= rq->weight;
    account->row.throttled_ns += ns;
    if (workload->limiter && ns)
        index_put(&live_of(account)->limits, workload->limiter)->number += ns;
    if (rq->matrix->timeline && ns)
        timeline_add(rq, (struct span){workload->since_ns, end_ns, ns, account->number,
                                       workload->limiter, .kind = SPAN_THROTTLE});
    account->row.longest_throttle_ns =
        max_u64(account->row.longest_throttle_ns, end_ns - workload->throttled_at_ns);
    workload->since_ns = end_ns;
}

/* Some kernels time throttling on rq->clock_pelt, which runs slow. Two readings give its rate. */
static uint64_t to_wall_ns(const struct group_rq *group, const struct throttle_evidence *later,
                           uint64_t units)
{
    uint32_t passed = later->reading.clock - group->reading.clock;

    return scale_u64(later->read_ns - group->read_ns, min_u64(units, passed), passed);
}

static bool shows_release(const struct group_rq *group, const struct throttle_evidence *later)
{
    return later->slot && group->flags && group->has_reading && later->read_ns >= group->read_ns &&
           later->reading.total_ns > group->reading.total_ns;
}

static uint64_t release_time_ns(const struct group_rq *group, const struct throttle_evidence *later)
{
    uint64_t units = (later->reading.total_ns - group->reading.total_ns) >> THROTTLE_UNIT_SHIFT;

    units -= min_u64(units, group->reading.elapsed);
    return group->read_ns + to_wall_ns(group, later, units);
}

static void release_one(struct runqueue *rq, struct group_rq *group, uint64_t time_ns)
{
    if (group->flags & SEEN_LIMBO && group->tasks < UINT8_MAX)
        group->tasks++;
    group->flags = 0;
    group->has_reading = false;
    /* From its release until it got the CPU, the runner waited like any other. */
    if (rq->counts_runner == group && time_ns < rq->run_began_ns) {
        rq->counts_runner = NULL;
        group_rq_settle(rq, group, time_ns);
        rq->counts_runner = group;
        time_ns = rq->run_began_ns;
    }
    group_rq_settle(rq, group, time_ns);
}

static void throttle_one(struct runqueue *rq, struct group_rq *group, uint32_t limiter,
                         uint64_t time_ns)
{
    group->flags = SEEN_THROTTLED;
    group->limiter = limiter;
    group->has_reading = false;
    group->read_ns = time_ns;
    group_rq_settle(rq, group, time_ns);
}

/* One quota stops and releases every group below it at once, and a hook sees only one of them. */
static bool limit_is_shared(const struct group_rq *group)
{
    return group->limiter && (group->limiter != group->inode || group->cpu_group->has_children);
}

static void release(struct runqueue *rq, struct group_rq *group, uint64_t time_ns)
{
    release_one(rq, group, time_ns);
    for (size_t i = 0; limit_is_shared(group) && i < rq->group_count; i++) {
        struct group_rq *other = rq->groups[i];
        if (other->flags && other->limiter == group->limiter && other->read_ns <= time_ns)
            release_one(rq, other, time_ns);
    }
}

static void throttle_siblings(struct runqueue *rq, const struct group_rq *group, uint64_t time_ns)
{
    for (size_t i = 0; limit_is_shared(group) && i < rq->group_count; i++) {
        struct group_rq *other = rq->groups[i];
        if (!other->flags && other->tasks && group_is_within(other->cpu_group, group->limiter))
            throttle_one(rq, other, group->limiter, time_ns);
        else if (other->flags && !other->limiter &&
                 group_is_within(other->cpu_group, group->limiter))
            other->workload->limiter = other->limiter = group->limiter;
    }
}

/*
 * The group's own clock does not date its release, as when it was stopped unread. The next reading
 * of a sibling may, if that has tasks: an empty group's clock can stand still. Otherwise all of
 * the time counts as throttled.
 */
static uint64_t siblings_release_ns(const struct runqueue *rq, const struct group_rq *group)
{
    for (size_t i = 0; limit_is_shared(group) && i < rq->entry_count; i++) {
        if ((rq->entries[i].tag & TAG_KIND_MASK) != ENTRY_THROTTLE)
            continue;
        struct throttle_evidence later = evidence_of(&rq->entries[i]);
        const struct group_rq *other = later.slot < rq->slot_count ? rq->by_slot[later.slot] : NULL;
        if (!other || other == group || other->limiter != group->limiter ||
            other->state != THROTTLED || !other->has_reading || other->read_ns < group->read_ns ||
            later.read_ns <= other->read_ns)
            continue;
        /* An entry of an earlier hook may have another throttle after it. */
        if (later.read_ns < rq->now_ns || !shows_release(other, &later))
            break;
        return min_u64(release_time_ns(other, &later), rq->now_ns);
    }
    return rq->now_ns;
}

void throttle_observe(struct runqueue *rq, struct group_rq *group, bool is_throttled,
                      uint64_t time_ns)
{
    struct throttle_evidence evidence = take_evidence(rq, group->slot);
    uint64_t began_ns = time_ns;

    if (shows_release(group, &evidence)) {
        uint64_t released_ns = min_u64(release_time_ns(group, &evidence), rq->now_ns);
        uint64_t elapsed_ns = to_wall_ns(group, &evidence, evidence.reading.elapsed);
        began_ns = min_u64(max_u64(released_ns, evidence.read_ns - elapsed_ns), rq->now_ns);
        release(rq, group, released_ns);
    } else if (group->flags && !is_throttled) {
        release_one(rq, group, siblings_release_ns(rq, group));
    }
    if (!is_throttled)
        return;

    if (evidence.limiter)
        group->limiter = evidence.limiter;
    if (!group->flags || evidence.limiter) {
        if (!group->flags)
            throttle_one(rq, group, group->limiter, began_ns);
        throttle_siblings(rq, group, began_ns);
    }
    if (evidence.slot && (!group->has_reading || evidence.read_ns >= group->read_ns)) {
        group->has_reading = true;
        group->reading = evidence.reading;
        group->read_ns = evidence.read_ns;
    }
}
