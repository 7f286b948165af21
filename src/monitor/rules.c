#include "monitor/rules.h"

#include "model/entitlement.h"

#include <math.h>

/*
 * The shares that are harm whatever is usual. Two busy workloads that split a CPU fairly lose a
 * half each, and one whose own threads always queue loses no more than a half to them.
 */
static const double harmful_shares[HARM_KINDS] = {
    [HARM_OTHERS] = 0.65, [HARM_LIMIT] = 0.2, [HARM_ITSELF] = 0.35, [HARM_HOST] = 0.25};
#define HARMFUL_SHARE_AT_START 0.45
#define HARMFUL_SHARE_OF_A_STRANGER 0.3
#define HARMFUL_SHARE_IN_ALL 0.8
/* At exactly that share. A larger one takes fewer. */
#define SECONDS_NEEDED 5
/* An incident lasts down to this part of the share that opens it, so that it does not flap. */
#define HYSTERESIS 0.75

#define MEAN_SECONDS 300
#define LEAST_SECONDS_FOR_A_MEAN 5

/* Incidents are usual once they have come this often, over its life or these last hours. */
#define RECURRING_SECONDS 600
#define LEAST_RECURRENCES 2.5
#define REMEMBERED_SECONDS 21600
#define SEVERITY_SECONDS 30
/* A workload that usually loses a little has an outage when it is slowed this much more. */
#define OUTAGE_FACTOR 8
/* A capture holds no more of a wait. */
#define LONGEST_RANKED_WAIT_NS (3 * NS_PER_S)

/* A stranger is a culprit that takes this many times what it usually does from the workload. */
#define STRANGER_FACTOR 40
#define LEAST_STRANGERS_SHARE 0.05
#define LEAST_KNOWN_SHARE 0.01
#define CULPRITS_LOOKED_AT 4

/* More traffic makes a service run more, but not five times as much. */
#define WAKING_FACTOR 5
#define SURGE_FACTOR 1.5

uint64_t severity_of(uint64_t longest_wait_ns, uint64_t lost_ns)
{
    return min_u64(longest_wait_ns, LONGEST_RANKED_WAIT_NS) + lost_ns;
}

void row_harms(const struct row *row, uint64_t lost_ns[HARM_KINDS])
{
    lost_ns[HARM_OTHERS] = row_behind_others_ns(row);
    lost_ns[HARM_LIMIT] = row->throttled_ns;
    lost_ns[HARM_ITSELF] = row_behind_itself_ns(row);
    lost_ns[HARM_HOST] = row->interrupted_ns + row->stolen_ns;
}

static const struct identity *identity_at(const struct judged_second *second, uint32_t party)
{
    return second->interval->parties[party].identity;
}

/* A replica that replaces another is the same neighbour. */
static uint32_t neighbor_key(const struct judged_second *second, size_t rank)
{
    const struct identity *culprit = identity_at(second, second->row->culprits[rank].party);
    const char *workload = culprit->labels[LABEL_WORKLOAD];

    return (uint32_t)(workload ? hash_string(0, workload) : culprit->key);
}

/* 0 past the last one that is looked at. */
static double culprits_share(const struct judged_second *second, size_t rank)
{
    const struct row *row = second->row;

    if (rank >= min_u64(row->culprit_count, CULPRITS_LOOKED_AT) || !row_behind_others_ns(row))
        return 0;
    return second->harms[HARM_OTHERS].share * (double)culprit_harm_ns(&row->culprits[rank]) /
           (double)row_behind_others_ns(row);
}

/* Its place, or else that of the neighbour that matters least. */
static size_t place_of(const struct usual_losses *usual, uint32_t key)
{
    size_t least = 0;

    for (size_t i = 0; i < KNOWN_NEIGHBORS; i++) {
        if (usual->neighbors[i].key == key)
            return i;
        least = usual->neighbors[i].share < usual->neighbors[least].share ? i : least;
    }
    return least;
}

/* Of what its usual neighbours left it. Their noise can hide a hog in the sum, but not here. */
static double strangers_share(const struct judged_second *second, const struct usual_losses *usual)
{
    double all = second->harms[HARM_OTHERS].share, sum = 0, share;

    if (usual->seconds < LEAST_SECONDS_FOR_A_MEAN || all <= usual->shares[HARM_OTHERS])
        return 0;
    for (size_t rank = 0; (share = culprits_share(second, rank)) >= LEAST_STRANGERS_SHARE; rank++) {
        uint32_t key = neighbor_key(second, rank);
        const struct known_neighbor *known = &usual->neighbors[place_of(usual, key)];

        sum += known->key != key || share > STRANGER_FACTOR * known->share ? share : 0;
    }
    return sum ? sum / (1 - all + sum) : 0;
}

/* A job that wakes on a busy CPU waits too, and its incident would accuse its own victims. */
static bool woke_up(const struct judged_second *second, const struct cpu_usage *usage)
{
    const struct row *row = second->row;

    return row->culprit_count && usage_surged(usage, second->interval, row->party, WAKING_FACTOR) &&
           identity_at(second, row->culprits->party)->key != KEY_SMALL_NEIGHBORS &&
           !usage_surged(usage, second->interval, row->culprits->party, SURGE_FACTOR);
}

static void apply_baselines(struct judged_second *second, const struct usual_losses *usual,
                            const struct anomaly_rule *rule)
{
    struct judged_harm *harm = &second->harms[HARM_OTHERS];
    struct anomaly_score all = baseline_score(&usual->to_others, rule, harm->share);
    struct anomaly_score strangers =
        baseline_score(&usual->to_strangers, rule, second->strangers_share);
    const struct anomaly_score *score = all.anomalous ? &all : &strangers;

    if (!score->anomalous)
        return;
    harm->evidence[BY_BASELINE] =
        fmax(all.anomalous ? all.evidence : 0, strangers.anomalous ? strangers.evidence : 0);
    harm->baseline = score->baseline;
    harm->threshold = score->threshold;
    harm->lasts_above =
        all.anomalous ? all.threshold : (usual->shares[HARM_OTHERS] + harm->share) / 2;
}

static double evidence_of_share(double share, double harmful, const struct anomaly_rule *rule)
{
    return share >= harmful && share > rule->min_ratio
               ? slowdown(share) / slowdown(harmful) / SECONDS_NEEDED
               : 0;
}

static void apply_share(struct judged_second *second, enum harm_kind kind,
                        const struct usual_losses *usual, const struct anomaly_rule *rule)
{
    struct judged_harm *harm = &second->harms[kind];
    double harmful = harmful_shares[kind], all = 0;

    for (enum harm_kind each = 0; each < HARM_KINDS; each++)
        all += second->harms[each].share;
    if (kind == HARM_OTHERS && usual->was_there_first && !baseline_is_warm(&usual->to_others, rule))
        harmful = HARMFUL_SHARE_AT_START;
    harm->evidence[BY_SHARE] = fmax(evidence_of_share(harm->share, harmful, rule),
                                    evidence_of_share(all, HARMFUL_SHARE_IN_ALL, rule));
    if (kind == HARM_OTHERS && usual->strangers_share < HARMFUL_SHARE_OF_A_STRANGER / 2)
        harm->evidence[BY_SHARE] =
            fmax(harm->evidence[BY_SHARE],
                 evidence_of_share(second->strangers_share, HARMFUL_SHARE_OF_A_STRANGER, rule));
}

/*
 * A row does not say what its longest wait was for, so that goes to the kind of loss that rose
 * most. The losses must bear the wait out, since it can include the waking of an idle CPU.
 */
static void apply_long_wait(struct judged_second *second, const struct usual_losses *usual,
                            const struct anomaly_rule *rule)
{
    const struct row *row = second->row;
    uint64_t longest_ns = row_longest_ns(row), lost_ns[HARM_KINDS];
    double rise_ns[HARM_KINDS], all_ns = 0;

    if (longest_ns < rule->long_wait_ns)
        return;
    row_harms(row, lost_ns);
    for (enum harm_kind kind = 0; kind < HARM_HOST; kind++) {
        rise_ns[kind] = (double)lost_ns[kind] - usual->shares[kind] * (double)row_demand_ns(row);
        all_ns += rise_ns[kind];
    }
    second->began_earlier = second->earlier_ns && all_ns < (double)longest_ns;
    for (enum harm_kind kind = 0; second->began_earlier && kind < HARM_HOST; kind++) {
        lost_ns[kind] += second->earlier_ns[kind];
        rise_ns[kind] +=
            (double)second->earlier_ns[kind] - usual->shares[kind] * (double)row_demand_ns(row);
    }

    enum harm_kind kind = rise_ns[HARM_ITSELF] >= rise_ns[HARM_OTHERS] ? HARM_ITSELF : HARM_OTHERS;
    /* Under a small limit, one wait can span the throttles of several periods. */
    if (row->longest_throttle_ns >= longest_ns / 2 ||
        (lost_ns[HARM_LIMIT] >= longest_ns / 2 && lost_ns[kind] < longest_ns / 2))
        kind = HARM_LIMIT;
    else if (lost_ns[kind] < rule->long_wait_ns / 2)
        kind = kind == HARM_ITSELF ? HARM_OTHERS : HARM_ITSELF;
    second->harms[kind].evidence[BY_LONG_WAIT] = lost_ns[kind] >= rule->long_wait_ns / 2;
}

/* Whether too little is known of it to say that it has fared better. A job starts gently. */
static bool is_new(const struct usual_losses *usual, enum harm_kind kind,
                   const struct anomaly_rule *rule)
{
    return usual->seconds < LEAST_SECONDS_FOR_A_MEAN ||
           ((kind == HARM_LIMIT || kind == HARM_ITSELF) && !usual->was_there_first &&
            usual->seconds < rule->warm_up);
}

static bool recurs(const struct usual_losses *usual, enum harm_kind kind)
{
    double seconds = fmin(usual->seconds, REMEMBERED_SECONDS);

    return usual->incidents[kind].count > fmax(LEAST_RECURRENCES, seconds / RECURRING_SECONDS);
}

static void compare_with_usual(struct judged_second *second, enum harm_kind kind,
                               const struct usual_losses *usual, const struct anomaly_rule *rule)
{
    struct judged_harm *harm = &second->harms[kind];
    double harmful = harmful_shares[kind], mean = usual->shares[kind];
    bool by_share = harm->evidence[BY_SHARE] > 0, is_accustomed = mean >= harmful / 2;
    bool yields =
        kind == HARM_OTHERS &&
        (second->woke_up || identity_is_idle_class(identity_at(second, second->row->party)));
    bool is_outage =
        !by_share || (mean < 0.5 && slowdown(harm->share) > OUTAGE_FACTOR * slowdown(mean));

    if (harm->evidence[BY_BASELINE])
        return;
    harm->is_worse = (double)severity_of(harm->longest_wait_ns, harm->lost_ns) >
                     2 * usual->incidents[kind].severity_ns;
    harm->is_usual =
        yields || is_new(usual, kind, rule) ||
        (harm->is_worse ? is_accustomed && !is_outage : is_accustomed || recurs(usual, kind));
    harm->lasts_above = HYSTERESIS * harmful;
    if (is_accustomed && !(harm->is_usual && by_share))
        harm->lasts_above = fmax(harm->lasts_above, mean + (1 - mean) / 4);
    else if (by_share)
        harm->lasts_above =
            fmin(harm->lasts_above, ((harm->is_usual ? 0 : mean) + harm->share) / 2);
}

void rules_judge(struct judged_second *second, const struct usual_losses *usual,
                 const struct anomaly_rule *rule, const struct cpu_usage *usage)
{
    const struct interval *interval = second->interval;
    const struct row *row = second->row;
    uint64_t lost_ns[HARM_KINDS];
    enum harm_kind largest = HARM_OTHERS;

    row_harms(row, lost_ns);
    /* Running sooner would only have stopped it sooner. */
    if (row_used_its_limit(interval, row)) {
        lost_ns[HARM_LIMIT] += lost_ns[HARM_OTHERS];
        lost_ns[HARM_OTHERS] = 0;
    }
    for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++) {
        second->harms[kind].lost_ns = lost_ns[kind];
        /* A longer wait may be another kind's. */
        second->harms[kind].longest_wait_ns = min_u64(row_longest_ns(row), lost_ns[kind]);
        second->harms[kind].share =
            anomaly_ratio(rule, lost_ns[kind], row_demand_ns(row), interval->duration_ns);
        largest = lost_ns[kind] >= lost_ns[largest] ? kind : largest;
    }
    if (second->harms[largest].share <= rule->min_ratio && row_longest_ns(row) < rule->long_wait_ns)
        return;

    second->woke_up = woke_up(second, usage);
    if (!second->woke_up) {
        second->strangers_share = strangers_share(second, usual);
        apply_baselines(second, usual, rule);
    }
    /* The kernel's own threads are no workload, and stall whenever one does. */
    if (identity_at(second, row->party)->kind <= KIND_HOST) {
        apply_share(second, largest, usual, rule);
        apply_long_wait(second, usual, rule);
    }
    for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++) {
        struct judged_harm *harm = &second->harms[kind];

        harm->evidence[BY_BASELINE] *= (double)interval->duration_ns / NS_PER_S;
        harm->evidence[BY_SHARE] *= (double)interval->duration_ns / NS_PER_S;
        if (harm->evidence[BY_LONG_WAIT])
            harm->longest_wait_ns = row_longest_ns(row);
        compare_with_usual(second, kind, usual, rule);
    }
}

static void add_neighbors(struct usual_losses *usual, const struct judged_second *second,
                          double weight)
{
    double share;

    for (size_t i = 0; i < KNOWN_NEIGHBORS; i++)
        usual->neighbors[i].share *= (float)(1 - weight);
    for (size_t rank = 0; (share = culprits_share(second, rank)) >= LEAST_KNOWN_SHARE; rank++) {
        uint32_t key = neighbor_key(second, rank);
        struct known_neighbor *known = &usual->neighbors[place_of(usual, key)];

        *known = (struct known_neighbor){
            key, (float)((known->key == key ? known->share : 0) + weight * share)};
    }
}

static void move_mean(float *mean, double value, double weight)
{
    *mean += (float)(weight * (value - *mean));
}

void usual_add(struct usual_losses *usual, const struct judged_second *second,
               enum learning learning)
{
    double weight = 1.0 / (double)min_u64(++usual->seconds, MEAN_SECONDS);
    /* What it lost while nearly idle says nothing of what it loses awake. */
    double others_weight = second->woke_up ? 1 : weight;

    for (enum harm_kind kind = HARM_OTHERS + 1; kind < HARM_KINDS; kind++)
        move_mean(&usual->shares[kind], second->harms[kind].share, weight);
    for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++)
        move_mean(&usual->incidents[kind].count, 0, 1.0 / REMEMBERED_SECONDS);
    if (learning == LEARN_NO_BASELINE)
        return;
    move_mean(&usual->shares[HARM_OTHERS], second->harms[HARM_OTHERS].share, others_weight);
    move_mean(&usual->strangers_share, second->strangers_share, weight);
    baseline_add(&usual->to_others, second->harms[HARM_OTHERS].share, learning);
    baseline_add(&usual->to_strangers, second->strangers_share, learning);
    if (learning == LEARN_ALL)
        add_neighbors(usual, second, others_weight);
}

void usual_add_harm(struct usual_losses *usual, enum harm_kind kind, uint64_t severity_ns,
                    bool opens)
{
    struct past_incidents *past = &usual->incidents[kind];

    past->count += (float)opens;
    move_mean(&past->severity_ns, (double)severity_ns,
              1.0 / (double)min_u64(++past->seconds, SEVERITY_SECONDS));
}

void usual_free(struct usual_losses *usual)
{
    baseline_free(&usual->to_others);
    baseline_free(&usual->to_strangers);
    *usual = (struct usual_losses){0};
}
