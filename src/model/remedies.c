#include "model/remedies.h"

#include <math.h>

/* The next seconds may bring more, and one that used all of its limit hid a part of its demand. */
#define HEADROOM 1.3
#define STARVED_HEADROOM 1.5
/* A tail suffers from one throttle in a hundred periods. */
#define TOLERATED_THROTTLE 0.002
#define LONGEST_PERIOD_US 1000000
#define MOST_CANDIDATES 8

struct remedy_search {
    const struct findings *findings;
    struct demand demand;
    const struct finding *cause;
    const struct culprit *chief; /* of the neighbours, or NULL */
    struct verdict verdict;
    double good_share;
    struct remedy found[MOST_CANDIDATES]; /* the least drastic first */
    size_t count;
};

static double lost_share(const struct row *row)
{
    return (double)row_harm_ns(row) / (double)max_u64(row_demand_ns(row), 1);
}

static struct remedy *propose(struct remedy_search *search, struct change first,
                              struct change second, const struct what_if *what_if)
{
    struct remedy *remedy = &search->found[min_u64(search->count, MOST_CANDIDATES - 1)];

    *remedy = (struct remedy){search->demand.identity,
                              {first, second},
                              lost_share(search->demand.row),
                              .after = what_if ? predict(&search->demand, what_if)
                                               : (struct prediction){NAN, NAN, NAN}};
    search->count = (size_t)(remedy - search->found) + 1;
    return remedy;
}

/* Up to two digits, the second of them a 0 or a 5 from 20 on. */
static double round_up(double value)
{
    double unit = 0.01;

    while (value > 20 * unit)
        unit *= value > 100 * unit ? 10 : 5;
    return ceil(value / unit - 1e-6) * unit;
}

static bool is_enough(const struct demand *demand, struct cpu_settings limit, double wait_scale)
{
    for (int is_open = 0; is_open < 2; is_open++) {
        struct burst after =
            demand_replay(demand, &(struct replay_terms){limit, wait_scale, 0, is_open});

        if (after.throttled_ns > TOLERATED_THROTTLE * (after.active_ns + after.idle_ns))
            return false;
    }
    return true;
}

static double needed_cpus(const struct demand *demand, struct cpu_settings limit, double wait_scale)
{
    double low = 0.005, high = demand->interval->cpu_count;
    bool is_starved = limit_is_used_up(settings_limit_cpus(&limit), demand->sum.run_ns,
                                       demand->interval->duration_ns);

    while (high > 1.02 * low) {
        double cpus = sqrt(low * high);

        *(is_enough(demand, settings_with_limit(limit, cpus), wait_scale) ? &high : &low) = cpus;
    }
    return round_up((is_starved ? STARVED_HEADROOM : HEADROOM) * low);
}

static const struct culprit *chief_neighbour(const struct demand *demand)
{
    const struct row *row = demand->row;

    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct culprit *culprit = &row->culprits[i];
        const struct identity *who = demand->interval->parties[culprit->party].identity;

        if (who->kind <= KIND_HOST && who->key != KEY_SMALL_NEIGHBORS)
            return culprit_harm_ns(culprit) > row_behind_others_ns(row) / 5 ? culprit : NULL;
    }
    return NULL;
}

/* The level at which it lost most, or -1. */
static int costliest_level(const struct demand *demand)
{
    struct index by_level = {0};

    for (size_t i = 0; i < demand->row->culprit_count; i++) {
        const struct culprit *culprit = &demand->row->culprits[i];
        int level =
            deciding_level(demand->identity, demand->interval->parties[culprit->party].identity,
                           culprit->realtime);

        index_put(&by_level, (uint64_t)level + 2)->number += culprit_harm_ns(culprit);
    }
    int level = by_level.count ? (int)index_largest(&by_level) - 2 : -1;

    index_free(&by_level);
    return level;
}

/* Raises the weight in `what_if` until that is good enough, or can go no higher. */
static struct change size_weight(const struct remedy_search *search, struct what_if *what_if)
{
    const struct demand *demand = &search->demand;
    const struct culprit *chief = search->chief;
    int level = costliest_level(demand);

    if (level < 0)
        return (struct change){0};

    struct change change = {
        CHANGE_WEIGHT, demand->identity, (size_t)level, demand->identity->levels[level],
        .payer = chief ? demand->interval->parties[chief->party].identity : NULL};
    uint32_t most = identity_most_weight(demand->identity, change.level, demand->interval);

    if (change.to.weight >= most)
        return (struct change){0};
    what_if->weight_level = change.level;
    what_if->weight = change.to.weight;
    struct what_if best = *what_if;

    best.weight = most;
    double least_share = predict(demand, &best).share;
    double good_share = fmax(search->good_share, fmin(1.2 * least_share, least_share + 0.1));

    do
        what_if->weight = (uint32_t)fmin(round_up(what_if->weight * 1.5 + 1), most);
    while (what_if->weight < most && predict(demand, what_if).share > good_share);
    change.to.weight = what_if->weight;
    change.to.flags &= ~SETTING_IDLE;
    return change;
}

/* The same CPUs over a longer time may do, if it comes in bursts. */
static void propose_smoothing(struct remedy_search *search, struct change change)
{
    struct cpu_settings now = change.identity->levels[change.level], to = now;

    to.burst_us = (uint32_t)min_u64(now.quota_us, UINT32_MAX);
    change.kind = now.flags & SETTING_HAS_BURST && !now.burst_us ? CHANGE_BURST : CHANGE_PERIOD;
    for (int tries = 0; tries < 5; tries++) {
        if (change.kind == CHANGE_PERIOD) {
            to.period_us = (uint32_t)min_u64(2 * (uint64_t)to.period_us, LONGEST_PERIOD_US);
            to.burst_us = now.burst_us;
            to = settings_with_limit(to, settings_limit_cpus(&now));
        }
        struct cpu_settings tight = settings_with_limit(to, settings_limit_cpus(&to) / HEADROOM);

        tight.burst_us = (uint32_t)(to.burst_us / HEADROOM);
        if (is_enough(&search->demand, tight, 1)) {
            change.to = to;
            propose(search, change, (struct change){0}, &(struct what_if){.limit = to});
            return;
        }
        change.kind = CHANGE_PERIOD;
    }
}

static bool lies_in(const struct identity *inner, const struct identity *outer)
{
    return cgroup_contains(outer->labels[LABEL_CGROUP], inner->labels[LABEL_CGROUP]);
}

/* One that has spent a shared limit would spend a higher one too, so it gets a limit of its own. */
static void propose_sharing(struct remedy_search *search, struct change raise)
{
    const struct demand *demand = &search->demand;
    struct cpu_settings limit = raise.identity->levels[raise.level];
    const struct party *spender = NULL;
    struct demand own;

    for (const struct party *party = demand->interval->parties;
         party < demand->interval->parties + demand->interval->party_count; party++)
        if (party->run_ns > (spender ? spender->run_ns : demand->row->run_ns) &&
            identity_weight(party->identity) && lies_in(party->identity, demand->limited) &&
            !lies_in(demand->identity, party->identity))
            spender = party;
    if (!spender)
        return;
    demand_read(&own, demand->interval, demand->row, demand->identity, NULL);

    size_t level = spender->identity->level_count - 1;
    double cpus = needed_cpus(&own, limit, 1), all = settings_limit_cpus(&limit);
    bool has_room = cpus <= 0.75 * all;
    double rest = has_room ? all - cpus : all;
    struct change change = {CHANGE_CULPRITS_LIMIT, spender->identity, level,
                            settings_with_limit(spender->identity->levels[level], rest),
                            .payer = spender->identity};

    raise.to = settings_with_limit(limit, cpus + rest);
    propose(search, has_room ? change : raise, has_room ? (struct change){0} : change, NULL)
        ->after = predict(&own, &(struct what_if){.limit = settings_with_limit(limit, cpus)});
    demand_free(&own);
}

static void propose_threads(struct remedy_search *search, double cpus)
{
    unsigned threads = (unsigned)fmax(1, ceil(cpus - 0.1));
    unsigned seen = (unsigned)(search->demand.runnable_threads + 0.5);

    if (seen >= 2 * threads && seen > 2)
        propose(search,
                (struct change){CHANGE_THREADS, search->demand.identity, .count = threads,
                                .old_count = seen},
                (struct change){0}, &(struct what_if){.threads = threads});
}

static void propose_for_limit(struct remedy_search *search, bool needs_weight)
{
    const struct demand *demand = &search->demand;
    const struct identity *limited = demand->limited;
    struct cpu_settings now = limited->levels[limited->level_count - 1];
    struct change change = {CHANGE_LIMIT, limited, .level = limited->level_count - 1};
    double cpus = fmax(needed_cpus(demand, now, needs_weight ? 0 : 1),
                       round_up(HEADROOM * settings_limit_cpus(&now)));

    /* More can never be used, and Docker refuses it. */
    cpus = fmin(cpus, fmax(demand->interval->cpu_count, settings_limit_cpus(&now)));
    struct what_if what_if = {.limit = change.to = settings_with_limit(now, cpus)};
    /* Kubernetes has no field for a burst or a period. */
    bool is_pod = limited->labels[LABEL_POD_UID];
    struct change smoothing = change;

    /* A pod's limit is the sum of its containers', so it is raised through one of them. */
    if (is_pod && limited != demand->identity && identity_own_limit_cpus(demand->identity) > 0) {
        change.identity = demand->identity;
        change.level = demand->identity->level_count - 1;
        change.to = settings_with_limit(change.identity->levels[change.level],
                                        identity_own_limit_cpus(change.identity) + cpus -
                                            settings_limit_cpus(&now));
    }
    if (!needs_weight && !is_pod)
        propose_smoothing(search, smoothing);
    if (!needs_weight)
        propose_sharing(search, smoothing);
    struct change weight = needs_weight ? size_weight(search, &what_if) : (struct change){0};

    if (is_pod) {
        weight.new_limit_cpus = settings_limit_cpus(&change.to);
        weight.exceeds_node = change.exceeds_node = !identity_limit_fits_node(
            demand->identity, cpus - settings_limit_cpus(&now), demand->interval);
    }
    propose(search, change, weight, &what_if)->may_need_less =
        demand->sum.idle_ns < demand->sum.active_ns / 2 && cpus > 4 * settings_limit_cpus(&now);
    if (!needs_weight && is_pod)
        propose_smoothing(search, smoothing);
    propose_threads(search, settings_limit_cpus(&now));
}

/* Those in it that did not run just now, such as sshd, matter all the same. */
static bool holds_strangers(const struct identity *identity, size_t level)
{
    const char *const *labels = identity->labels, *path = labels[LABEL_CGROUP];

    if (labels[LABEL_POD_UID])
        return level < identity_pod_level(identity);
    return level + 1 < identity->level_count &&
           (labels[LABEL_CONTAINER_ID] || cgroup_contains("/system.slice", path) ||
            cgroup_contains("/user.slice", path) || cgroup_contains("/machine.slice", path));
}

/* cpu.idle counts only between siblings too, so it goes on all that the victim sees as one. */
static bool can_be_idle(const struct demand *demand, const struct party *culprit, size_t level)
{
    const struct identity *identity = culprit->identity;
    uint64_t others_ns = 0;

    if (level >= identity->level_count || level >= demand->identity->level_count ||
        (identity->levels[level].flags & (SETTING_HAS_IDLE | SETTING_IDLE)) != SETTING_HAS_IDLE ||
        identity_is_idle_class(demand->identity) || holds_strangers(identity, level))
        return false;
    for (const struct party *party = demand->interval->parties;
         party < demand->interval->parties + demand->interval->party_count; party++)
        if (party != culprit && identity_shared_levels(party->identity, identity) > level)
            others_ns += party->run_ns;
    return others_ns <= culprit->run_ns / 100;
}

/* Nobody need move, nor the host grow, while CPUs that are closed to the victim stand idle. */
static struct change or_wider_affinity(const struct remedy_search *search, struct change change)
{
    if (search->verdict.reason != REASON_PINNED)
        return change;
    return (struct change){CHANGE_AFFINITY, search->demand.identity,
                           .count = search->demand.interval->cpu_count};
}

static void propose_for_culprit(struct remedy_search *search, const struct culprit *culprit)
{
    const struct demand *demand = &search->demand;
    const struct party *party = &demand->interval->parties[culprit->party];
    const struct identity *who = party->identity;
    struct change change = {CHANGE_IDLE, who, identity_shared_levels(demand->identity, who),
                            .payer = who};
    struct what_if gone = {.culprit = who}, capped = gone;
    double used_cpus = (double)party->run_ns / (double)demand->interval->duration_ns;
    size_t pod = identity_pod_level(who);
    /* Kubernetes takes no limit below the request. */
    double least_cpus = pod < who->level_count && !identity_is_guaranteed(who)
                            ? 1.1 * settings_shares(&who->levels[pod]) / 1024
                            : 0;

    if (search->count && findings_excuse(search->findings, search->cause, who, party->run_ns))
        return;
    if (!culprit->realtime && can_be_idle(demand, party, change.level)) {
        change.to = who->levels[change.level];
        change.to.flags |= SETTING_IDLE;
        propose(search, change, (struct change){0}, &gone);
    } else if (!culprit->realtime && identity_weight(who) && !lies_in(demand->identity, who) &&
               least_cpus < 0.8 * used_cpus) {
        change.kind = CHANGE_CULPRITS_LIMIT;
        change.level = who->level_count - 1;
        change.to = settings_with_limit(who->levels[change.level],
                                        round_up(fmax(used_cpus / 5, least_cpus)));
        capped.culprit_keeps = fmin(1, settings_limit_cpus(&change.to) / used_cpus);
        propose(search, change, (struct change){0}, &capped);
    }
    propose(search, or_wider_affinity(search, (struct change){CHANGE_MOVE, .identity = who}),
            (struct change){0}, &gone);
}

static void propose_more_cpus(struct remedy_search *search)
{
    const struct interval *interval = search->demand.interval;
    uint64_t waited_ns = 0;

    for (size_t i = 0; i < interval->row_count; i++)
        waited_ns +=
            row_behind_others_ns(&interval->rows[i]) / 2 + row_behind_itself_ns(&interval->rows[i]);
    struct change more = {CHANGE_MORE_CPUS, search->demand.identity,
                          .count = interval->cpu_count + 1 +
                                   (unsigned)(waited_ns / interval->duration_ns),
                          .old_count = interval->cpu_count};

    propose(search, or_wider_affinity(search, more), (struct change){0}, NULL);
}

/*
 * At any weight, a thread that wakes may have to wait out another's turn, which is the whole tail
 * of a service with short requests. Only cpu.idle ends that. But a low weight is a fault to mend.
 */
static bool weight_leaves_a_tail(const struct demand *demand, const struct change *change)
{
    return change->kind == CHANGE_WEIGHT &&
           (double)demand->row->run_ns < (double)demand->wakeups * USUAL_TICK_NS &&
           change->identity->levels[change->level].weight >= settings_usual_weight(&change->to);
}

static void propose_all(struct remedy_search *search)
{
    const struct demand *demand = &search->demand;
    const struct row *row = demand->row;
    const struct culprit *chief = search->chief;
    enum verdict_kind kind = search->verdict.kind;
    uint64_t others_ns = row_behind_others_ns(row);
    bool needs_limit = row->throttled_ns && !row_has_realtime_limit(demand->interval, row) &&
                       identity_own_limit_cpus(demand->limited) > 0 &&
                       (kind == VERDICT_THROTTLED || row->throttled_ns > row_harm_ns(row) / 10 ||
                        row->longest_throttle_ns > row->longest_wait_ns / 2);
    bool needs_weight =
        kind == VERDICT_NEIGHBORS ||
        (others_ns > row->run_ns / 4 && others_ns > demand->interval->duration_ns / 50);

    if (needs_limit) {
        propose_for_limit(search, needs_weight);
    } else if (kind == VERDICT_NEIGHBORS) {
        struct what_if what_if = {0};
        struct change weight = size_weight(search, &what_if);

        /* Where the highest weight would change nothing, the host is simply full. */
        if (weight.kind && chief && predict(demand, &what_if).share > 0.97 * lost_share(row))
            propose_more_cpus(search);
        else if (weight.kind)
            propose(search, weight, (struct change){0}, &what_if);
    }
    if (kind == VERDICT_NEIGHBORS && chief)
        propose_for_culprit(search, chief);
    if (search->count > 1 && weight_leaves_a_tail(demand, search->found[0].changes) &&
        search->found[1].changes->kind == CHANGE_IDLE) {
        struct remedy weight = search->found[0];

        search->found[0] = search->found[1];
        search->found[1] = weight;
    }
    if (kind == VERDICT_SELF || (kind == VERDICT_NEIGHBORS && !chief))
        propose_more_cpus(search);
    if (kind == VERDICT_SELF && !needs_limit)
        propose_threads(search, demand->sum.run_ns / fmax(demand->sum.active_ns, 1));
}

/* Those that work keep their order, and so do those that leave much the same. */
static bool is_far_worse(const struct remedy_search *search, const struct remedy *a,
                         const struct remedy *b)
{
    double shares[2] = {a->after.share, b->after.share};

    for (int i = 0; i < 2; i++)
        shares[i] = isnan(shares[i]) ? 0 : fmax(shares[i], search->good_share);
    return shares[0] > 2 * shares[1] && shares[0] > shares[1] + a->lost_share / 10;
}

static void choose(struct remedies *remedies, struct remedy_search *search)
{
    const struct demand *demand = &search->demand;
    const struct identity *longest = demand->longest_behind;
    const struct culprit *chief = search->chief;

    for (size_t i = 1; i < search->count; i++) {
        struct remedy remedy = search->found[i];
        size_t at = i;

        /* What can be pasted stays ahead of what cannot. */
        for (; at && remedy.changes->kind < CHANGE_THREADS &&
               is_far_worse(search, &search->found[at - 1], &remedy);
             at--)
            search->found[at] = search->found[at - 1];
        search->found[at] = remedy;
    }
    for (size_t i = 0; i < search->count && remedies->count < MOST_REMEDIES; i++)
        if (!i || !(search->found[i].after.share > 0.9 * search->found[i].lost_share))
            remedies->items[remedies->count++] = search->found[i];
    if (longest && longest->kind <= KIND_HOST && longest->key != demand->identity->key &&
        demand->longest_ns > search->findings->query->thresholds.long_wait_ns &&
        (search->verdict.kind != VERDICT_NEIGHBORS || !chief ||
         longest->key != demand->interval->parties[chief->party].identity->key)) {
        struct remedy *remedy = propose(search, (struct change){CHANGE_MOVE, .identity = longest},
                                        (struct change){0}, &(struct what_if){.culprit = longest});

        remedy->longest_ns = demand->longest_ns;
        remedies->count -= remedies->count == MOST_REMEDIES;
        remedies->items[remedies->count++] = *remedy;
    }
}

/* A peer's row covers only the time that it was awaited, and a roll-up's is no cgroup's. */
static const struct row *measured_row(const struct findings *findings, const struct finding *cause)
{
    const struct interval *measured = findings->measured;
    const struct row *worst = NULL;

    for (const struct row *row = measured->rows; row < measured->rows + measured->row_count;
         row++) {
        const struct identity *group =
            identity_group(measured->parties[row->party].identity, findings->query->by);

        if (group->key == cause->identity->key && (!worst || row_harm_ns(row) > row_harm_ns(worst)))
            worst = row;
        identity_release(group);
    }
    return worst;
}

void remedies_find(struct remedies *remedies, const struct findings *findings,
                   const struct finding *cause)
{
    const struct interval *measured = findings->measured;
    const struct row *row = cause->verdict.victim ? measured_row(findings, cause) : NULL;
    struct remedy_search search = {findings, .cause = cause, .verdict = cause->verdict,
                                   .good_share = 0.6 * findings->query->thresholds.share};

    remedies->count = 0;
    if (!row || !measured->duration_ns || !measured->cpu_count)
        return;
    if (findings->interval != measured)
        search.verdict = verdict_of(measured, row, &findings->query->thresholds);
    if (search.verdict.kind == VERDICT_HOST || search.verdict.kind == VERDICT_UNKNOWN)
        return;
    demand_read(&search.demand, measured, row, row_limited_cgroup(measured, row), NULL);
    search.chief = chief_neighbour(&search.demand);
    propose_all(&search);
    choose(remedies, &search);
    demand_free(&search.demand);
}
