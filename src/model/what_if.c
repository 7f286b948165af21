/*
 * The work stays as it was seen. Waits behind others are scaled, as under processor sharing, and
 * then the bursts are replayed against the limit. What scheduling cannot tell is tried both ways,
 * which gives the range: whether its load is an open loop, and how far the model is to be trusted
 * over what was seen.
 */
#include "model/what_if.h"

#include "model/entitlement.h"
#include "model/select.h"
#include "model/verdict.h"

#include <math.h>

/* For what the model leaves out: time slices, ticks, and the slices in which a quota is given. */
#define MARGIN 0.05
#define WIDEST_RANGE 0.2
#define MOST_RIVALS 16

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

bool what_if_finds_its_culprit(const struct interval *interval, const struct what_if *change)
{
    for (size_t i = 0; i < interval->party_count; i++)
        if (is_changed(change, &interval->parties[i]))
            return true;
    return !change->culprit_name;
}

/* The culprits that the victim sees as one at some level: a sibling cgroup, or a task. */
struct rival {
    const struct identity *first;
    double harm_ns;
    double weight; /* over the victim's */
    /* As it is, and after the change: */
    double cpus[2], asleep[2]; /* what it uses, and the part of the time that it wants none */
    double ratio[2];           /* of the victim's wait behind it to the victim's work */
};

static double weight_at(const struct identity *identity, int level, const struct identity *victim)
{
    double usual = level < 0 ? 1 : settings_usual_weight(&victim->levels[level]);

    if (level < 0 || (size_t)level >= identity->level_count)
        return usual;
    return identity->levels[level].flags & SETTING_IDLE ? 0.003 * usual
                                                        : identity->levels[level].weight ?: usual;
}

static void join_rival(struct rival *rival, const struct demand *demand,
                       const struct what_if *change, const struct culprit *culprit)
{
    const struct interval *interval = demand->interval;
    const struct party *party = &interval->parties[culprit->party];
    double cpus = (double)party->run_ns / (double)interval->duration_ns;
    double awake = cpus + (double)demand->waited_ns[culprit->party] / (double)interval->duration_ns;

    rival->harm_ns += (double)culprit_harm_ns(culprit);
    /* One that did little of the harm runs elsewhere, and would not take over another's turns. */
    double near = fmin(1, 4 * (double)culprit_harm_ns(culprit) / rival->harm_ns);

    for (int after = 0; after < 2; after++) {
        if (after && is_changed(change, party))
            awake = cpus *= change->culprit_keeps;
        rival->cpus[after] += near * cpus;
        rival->asleep[after] *= 1 - near * fmin(1, awake);
    }
}

/*
 * A rival that never sleeps takes its weight's worth. One that does sleeps no less for having
 * waited, and whatever the weights, gets about one turn each time that either of the two wakes.
 */
static void share_out(struct rival *rivals, size_t count, int after, double factor, double burst_ns)
{
    double sum = 0;

    for (int round = 0; round < 4; round++)
        for (struct rival *rival = rivals; rival < rivals + count; rival++) {
            double asleep = rival->asleep[after], cpus = fmax(rival->cpus[after], 1e-9);

            sum -= rival->ratio[after];
            rival->ratio[after] = hypot(1 / (factor / rival->weight + asleep / cpus / (1 + sum)),
                                        asleep * cpus * fmin(1, 3 * USUAL_TICK_NS / burst_ns));
            sum += rival->ratio[after];
        }
}

/* Adds the wait at one level to the time of all that lies within it, as it is and afterwards. */
static void scale_level(const struct demand *demand, const struct what_if *change, int level,
                        bool trusts_model, double inner_ns[2])
{
    const struct identity *victim = demand->identity;
    const struct row *row = demand->row;
    struct rival rivals[MOST_RIVALS];
    double weight = weight_at(victim, level, victim), ns = 0, ratio = 0;
    double burst_ns = demand->sum.run_ns / (double)demand->count;
    size_t count = 0;

    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct culprit *culprit = &row->culprits[i];
        const struct identity *who = demand->interval->parties[culprit->party].identity;
        size_t at = 0;

        if (!culprit_harm_ns(culprit) || deciding_level(victim, who, culprit->realtime) != level)
            continue;
        while (at < count &&
               (level < 0 || identity_shared_levels(rivals[at].first, who) <= (size_t)level))
            at++;
        if (at == count && count < MOST_RIVALS)
            rivals[count++] = (struct rival){who, .weight = weight_at(who, level, victim) / weight,
                                             .asleep = {1, 1}};
        join_rival(&rivals[min_u64(at, MOST_RIVALS - 1)], demand, change, culprit);
    }
    bool is_reweighted = change->weight && level == (int)change->weight_level;

    share_out(rivals, count, 0, 1, burst_ns);
    share_out(rivals, count, 1, is_reweighted ? change->weight / weight : 1, burst_ns);
    for (const struct rival *rival = rivals; rival < rivals + count; rival++) {
        double seen = rival->harm_ns / inner_ns[0], model = rival->ratio[0];
        double distance = 1 - fmin(model, rival->ratio[1]) / fmax(model, rival->ratio[1]);
        /* A small wait says little about a large one, and a sleeper little about another weight. */
        double doubt = trusts_model * distance * (rival->ratio[1] > model ? MARGIN : 0);
        double seen_over_model = (seen + doubt) / (model + doubt);

        seen_over_model /= pow(fmin(fmax(seen_over_model, 0.5), 2),
                               trusts_model * fmin(1, 2 * distance * sqrt(rival->asleep[0])));
        double after = rival->ratio[1] * seen_over_model;

        /* Under a limit it can take no more than its part of the victim's time. */
        if (rival->cpus[1] < rival->cpus[0]) {
            double keeps = fmax(rival->cpus[1] / rival->cpus[0], 1 - rival->asleep[1]);

            after = fmin(after, keeps * seen / (1 + (1 - keeps) * seen));
        }
        ns += rival->harm_ns;
        ratio += after;
    }
    inner_ns[0] += ns;
    inner_ns[1] += ratio * inner_ns[1];
}

static double behind_others_ns(const struct demand *demand, const struct what_if *change,
                               bool trusts_model)
{
    double run_ns = (double)demand->row->run_ns, inner_ns[2] = {run_ns, run_ns};

    for (int level = (int)min_u64(demand->identity->level_count, 32); level-- > -1;)
        scale_level(demand, change, level, trusts_model, inner_ns);
    return inner_ns[1] - run_ns;
}

static double lost_share(const struct demand *demand, const struct what_if *change, bool is_open,
                         bool trusts_model)
{
    const struct row *row = demand->row;
    const struct burst *seen = &demand->sum;
    double others_ns = behind_others_ns(demand, change, trusts_model);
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
    /* The bursts may cover only the end of the interval. */
    double covered = (seen->active_ns + seen->throttled_ns + seen->idle_ns) /
                     (double)demand->interval->duration_ns;

    if (change->threads)
        throttled_ns = fmin(throttled_ns, change->threads * after.throttled_ns / covered);
    /* As in any queue, the chance that a second thread waits goes with the time that one is in. */
    double busier = awake_ns / (awake_ns + after.idle_ns) *
                    (1 + seen->idle_ns / (seen->active_ns + seen->throttled_ns));
    double own_ns = (double)row_behind_itself_ns(row);

    own_ns = change->threads ? 0 : fmin(own_ns * busier, fmax(own_ns, own_ns / 2 + run_ns / 2));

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
    /* An open loop that wants more than its limit never catches up, and so hides what it wants. */
    bool may_be_open = !row_used_its_limit(demand->interval, demand->row);

    for (int way = 0; way < 4; way++) {
        bool is_open = way & 1;
        double share = fmin(1, lost_share(demand, change, is_open && may_be_open, way & 2));

        /* Most loads wait for their answers sooner or later. */
        result.share += share * (is_open ? 0.1 : 0.4);
        result.low = fmin(result.low, share - MARGIN);
        result.high = fmax(result.high, share + MARGIN);
    }
    double shrink = fmin(1, WIDEST_RANGE / (result.high - result.low));

    result.low = fmax(0, result.share - shrink * (result.share - result.low));
    result.high = fmin(1, result.share + shrink * (result.high - result.share));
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
    demand_read(&demand, interval, row, limited, change.culprit_name);
    result = predict(&demand, &change);
    demand_free(&demand);
    return result;
}
