/*
 * The work stays as it was seen. Waits behind others are scaled, as under processor sharing, and
 * then the bursts are replayed against the limit. What scheduling cannot tell is tried both ways,
 * which gives the range: whether its load is an open loop, and whether a culprit's is.
 */
#include "model/what_if.h"

#include "model/entitlement.h"
#include "model/select.h"
#include "model/verdict.h"

#include <math.h>
#include <stdlib.h>

/* For what the model leaves out: time slices, ticks, and the slices in which a quota is given. */
#define MARGIN 0.04

int deciding_level(const struct identity *victim, const struct identity *culprit, bool is_realtime)
{
    size_t level = identity_shared_levels(victim, culprit);

    return !is_realtime && culprit->kind <= KIND_KERNEL && culprit->key != KEY_FORCED_IDLE &&
                   level < victim->level_count && settings_are_a_groups(&victim->levels[level])
               ? (int)level
               : -1;
}

const struct identity *row_limited_cgroup(const struct interval *interval, const struct row *row)
{
    bool has_limiter = row->throttled_ns && row->throttled_by != NO_PARTY &&
                       !row_has_realtime_limit(interval, row);

    return interval->parties[has_limiter ? row->throttled_by : row->party].identity;
}

static bool is_changed(const struct what_if *change, const struct party *party)
{
    if (change->culprit_name)
        return name_matches(change->culprit_name, party->identity) ||
               process_matches(change->culprit_name, party->busiest);
    return change->culprit && change->culprit->key == party->identity->key;
}

/* The part of the time in which it wanted a CPU. */
static double eagerness(const struct interval *interval, uint32_t party)
{
    uint64_t ns = interval->parties[party].run_ns;

    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count; row++)
        ns += row->party == party ? row->external_ns : 0;
    return fmin(1, (double)ns / (double)interval->duration_ns);
}

/* Whether another in the same cgroup, as the victim sees it, would take over a culprit's turns. */
static double taken_over(const struct demand *demand, const struct what_if *change,
                         const struct culprit *gone)
{
    const struct party *parties = demand->interval->parties;
    size_t level = identity_shared_levels(demand->identity, parties[gone->party].identity);
    double part = 0;

    for (size_t i = 0; i < min_u64(demand->row->culprit_count, 8); i++) {
        uint32_t other = demand->row->culprits[i].party;

        if (!is_changed(change, &parties[other]) &&
            identity_shared_levels(parties[other].identity, parties[gone->party].identity) > level)
            part += pow(eagerness(demand->interval, other), 4);
    }
    return fmin(1, part);
}

/* With `ratio` of waiting to running, after the victim's weight is divided by `factor`. */
static double scaled_ratio(double ratio, double factor, double eager)
{
    /* A culprit that sleeps between its bursts takes much the same at any weight but the highest.
     */
    double slack = fmin((1 - eager) * (1 + 1 / ratio), 0.9 / ratio);

    return 1 / (slack + (1 / ratio - slack) / factor);
}

/* The wait behind the culprits at one level, where all that lies within it took `inner_ns`. */
static void scale_level(const struct demand *demand, const struct what_if *change, int level,
                        bool heeds_sleep, double inner_ns[2])
{
    const struct row *row = demand->row;
    double ns = 0, kept_ns = 0, eager = 0;
    unsigned listed = 0;

    for (const struct culprit *culprit = row->culprits;
         culprit < row->culprits + row->culprit_count; culprit++) {
        const struct party *party = &demand->interval->parties[culprit->party];
        double harm_ns = (double)culprit_harm_ns(culprit), keeps = change->culprit_keeps;

        if (deciding_level(demand->identity, party->identity, culprit->realtime) != level)
            continue;
        ns += harm_ns;
        if (listed++ < 8)
            eager += eagerness(demand->interval, culprit->party);
        /* Under a limit it takes a part of the victim's time, not of the victim's work. */
        if (is_changed(change, party))
            harm_ns *= fmax(keeps * inner_ns[0] / (inner_ns[0] + (1 - keeps) * harm_ns),
                            taken_over(demand, change, culprit));
        kept_ns += harm_ns;
    }
    double ratio = kept_ns / inner_ns[0];

    if (ratio > 0 && change->weight && level == (int)change->weight_level)
        ratio =
            scaled_ratio(ratio, fmax(demand->identity->levels[level].weight, 0.3) / change->weight,
                         heeds_sleep ? fmin(eager, 1) : 1);
    inner_ns[0] += ns;
    inner_ns[1] += ratio * inner_ns[1];
}

static double behind_others_ns(const struct demand *demand, const struct what_if *change,
                               bool heeds_sleep)
{
    double run_ns = (double)demand->row->run_ns, inner_ns[2] = {run_ns, run_ns};

    for (int level = (int)min_u64(demand->identity->level_count, 32); level-- > -1;)
        scale_level(demand, change, level, heeds_sleep, inner_ns);
    return inner_ns[1] - run_ns;
}

static double lost_share(const struct demand *demand, const struct what_if *change, bool is_open,
                         bool heeds_sleep)
{
    const struct row *row = demand->row;
    const struct burst *seen = &demand->sum;
    double others_ns = behind_others_ns(demand, change, heeds_sleep);
    double handoff_ns = (double)row->handoff_ns, run_ns = (double)row->run_ns;
    struct replay_terms terms = {
        change->limit.quota_us ? change->limit : identity_tightest_limit(demand->limited),
        (others_ns + handoff_ns + 1) / ((double)row->external_ns + 1), change->threads, is_open};
    struct burst after = demand_replay(demand, &terms);
    double awake_ns = after.active_ns + after.throttled_ns;
    /* How many of its CPUs a throttle holds up: as seen, or else as many as it used. */
    double cpus = seen->throttled_ns > seen->active_ns / 20
                      ? (double)row->throttled_ns / seen->throttled_ns * seen->run_ns / run_ns
                      : (seen->run_ns + seen->wait_ns) / seen->active_ns;

    if (demand->limited != demand->identity && seen->throttled_ns > 0)
        cpus = (double)row->throttled_ns / seen->throttled_ns * seen->run_ns / run_ns;
    double throttled_ns = cpus * after.throttled_ns * run_ns / seen->run_ns;
    /* Its threads queue less once it keeps up, unless there are always too many. */
    double own_ns = change->threads ? 0
                    : is_open
                        ? (double)row_behind_itself_ns(row) *
                              fmin(1, awake_ns / (awake_ns + after.idle_ns) *
                                          (seen->active_ns + seen->throttled_ns + seen->idle_ns) /
                                          (seen->active_ns + seen->throttled_ns))
                        : (double)row_behind_itself_ns(row);

    if (row_has_realtime_limit(demand->interval, row))
        throttled_ns = (double)row->throttled_ns;
    return (others_ns + own_ns + throttled_ns + (double)(row->interrupted_ns + row->stolen_ns)) /
           (others_ns + own_ns + throttled_ns + run_ns + handoff_ns +
            (double)row->internal_handoff_ns);
}

struct prediction predict(const struct demand *demand, const struct what_if *change)
{
    struct prediction result = {0, 1, 0};

    if (!demand->row->run_ns || demand->sum.run_ns <= 0 || demand->sum.active_ns <= 0 ||
        !(demand->interval->knowledge & KNOWS_CULPRITS) ||
        demand->row->blind_spots & BLIND_CAPACITY)
        return (struct prediction){NAN, NAN, NAN};
    for (int way = 0; way < 4; way++) {
        double share = fmin(1, lost_share(demand, change, way & 1, way & 2));

        result.share += share / 4;
        result.low = fmin(result.low, fmax(0, share - MARGIN));
        result.high = fmax(result.high, fmin(1, share + MARGIN));
    }
    return result;
}

struct prediction predict_own(const struct interval *interval, const struct row *row,
                              struct what_if change)
{
    const struct identity *own = interval->parties[row->party].identity;
    const struct identity *limited = row_limited_cgroup(interval, row);
    /* A pod's limit is the sum of its containers', and follows. */
    bool is_held_above = !own->labels[LABEL_POD_UID] && limited->level_count < own->level_count;
    struct prediction result = {NAN, NAN, NAN};
    struct demand demand;

    if ((change.weight || change.limit.quota_us) && !identity_weight(own))
        return result;
    change.weight_level = own->level_count - 1;
    if (change.limit.quota_us) {
        double cpus = settings_limit_cpus(&change.limit);

        for (size_t i = 0; i + 1 < own->level_count && !own->labels[LABEL_POD_UID]; i++)
            cpus =
                own->levels[i].quota_us ? fmin(cpus, settings_limit_cpus(&own->levels[i])) : cpus;
        /* A limit of its own changes nothing while one above holds it to less. */
        if (is_held_above && cpus * (double)interval->duration_ns >= (double)row->run_ns)
            change.limit.quota_us = 0;
        else
            change.limit = settings_with_limit(own->levels[own->level_count - 1], cpus);
        limited = change.limit.quota_us ? own : limited;
    }
    demand_read(&demand, interval, row, limited);
    result = predict(&demand, &change);
    free(demand.items);
    return result;
}
