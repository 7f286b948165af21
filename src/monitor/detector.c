/*
 * A streak is a run of anomalous seconds. Noise makes many short, low streaks, so a streak becomes
 * an incident only when the evidence of its seconds adds up to 1: at once for heavy contention,
 * after some seconds for mild. An incident continues over a gap of up to LONGEST_GAP_NS, and covers
 * everything from its first anomalous second to its last.
 */
#include "monitor/detector.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"
#include "model/verdict.h"
#include "monitor/usage.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_GAP_NS (2500 * NS_PER_MS)
#define MOST_CULPRITS 32
/* A baseline outlives its workload's last sample by a minute for each sample, up to a day. */
#define KEPT_NS_PER_SAMPLE (60 * NS_PER_S)
#define KEPT_NS_WHEN_FULL (86400 * NS_PER_S)

struct streak {
    struct incident sums; /* up to now, gaps included; holds references to its identities */
    struct incident_culprit culprits[MOST_CULPRITS];
    struct incident *incident; /* up to the last anomalous second; NULL until opened */
    uint64_t began_ns;
    uint64_t last_anomalous_ns;
    unsigned samples;
    double evidence;
};

struct watched_workload {
    struct baseline baseline;
    uint64_t seen_ns;
    struct streak *streak;
};

struct detector {
    incident_listener *listener;
    void *context;
    struct cpu_usage usage;
    struct index workloads; /* by the workload's key */
    uint64_t now_ns;        /* the sum of the intervals */
    unsigned expiry_shift;  /* shortens the life of unused baselines when there are too many */
};

struct detector *detector_new(incident_listener *listener, void *context)
{
    struct detector *detector = allocate(1, sizeof(*detector));

    *detector = (struct detector){.listener = listener, .context = context};
    return detector;
}

static void replace_identity(const struct identity **place, const struct identity *identity)
{
    identity_hold(identity);
    if (*place)
        identity_release(*place);
    *place = identity;
}

static int largest_first(const void *left, const void *right)
{
    uint64_t a_ns = incident_culprit_harm_ns(left), b_ns = incident_culprit_harm_ns(right);

    return (a_ns < b_ns) - (a_ns > b_ns);
}

/* When the list is full, a larger new culprit replaces the smallest. Blame is never overstated. */
static void add_culprit(struct incident *sums, const struct incident_culprit *more)
{
    struct incident_culprit *place = NULL, *smallest = sums->culprits;

    for (size_t i = 0; i < sums->culprit_count && !place; i++) {
        struct incident_culprit *known = &sums->culprits[i];
        if (known->identity->key == more->identity->key && known->realtime == more->realtime)
            place = known;
        if (largest_first(known, smallest) > 0)
            smallest = known;
    }
    if (!place) {
        place =
            sums->culprit_count < MOST_CULPRITS ? &sums->culprits[sums->culprit_count++] : smallest;
        if (largest_first(place, more) <= 0 && place->identity)
            return;
        place->ns = place->handoff_ns = 0;
    }
    replace_identity(&place->identity, more->identity);
    place->realtime = more->realtime;
    place->ns += more->ns;
    place->handoff_ns += more->handoff_ns;
}

static void add_row(struct incident *sums, const struct interval *interval, const struct row *row)
{
    replace_identity(&sums->victim, interval->parties[row->party].identity);
    sums->run_ns += row->run_ns;
    sums->internal_ns += row->internal_ns;
    sums->external_ns += row->external_ns;
    sums->handoff_ns += row->handoff_ns;
    sums->throttled_ns += row->throttled_ns;
    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct culprit *culprit = &row->culprits[i];
        add_culprit(sums, &(struct incident_culprit){interval->parties[culprit->party].identity,
                                                     culprit->realtime, culprit->ns,
                                                     culprit->handoff_ns});
    }
    qsort(sums->culprits, sums->culprit_count, sizeof(*sums->culprits), largest_first);
}

static struct streak *begin_streak(const struct detector *detector, const struct interval *interval,
                                   const struct anomaly_score *score)
{
    struct streak *streak = allocate(1, sizeof(*streak));

    streak->began_ns = detector->now_ns - interval->duration_ns;
    streak->sums = (struct incident){
        .start_wall_ns = interval->end_wall_ns - (int64_t)interval->duration_ns,
        .ongoing = true,
        .baseline = score->baseline,
        .threshold = score->threshold,
        .culprits = streak->culprits,
    };
    memcpy(streak->sums.host, interval->host, sizeof(streak->sums.host));
    return streak;
}

static void end_streak(const struct detector *detector, struct watched_workload *workload)
{
    struct streak *streak = workload->streak;

    if (!streak)
        return;
    if (streak->incident) {
        streak->incident->ongoing = false;
        detector->listener(detector->context, INCIDENT_ENDED, streak->incident);
        incident_free(streak->incident);
    } else {
        baseline_unmark(&workload->baseline, streak->samples);
    }
    identity_release(streak->sums.victim);
    for (size_t i = 0; i < streak->sums.culprit_count; i++)
        identity_release(streak->culprits[i].identity);
    free(streak);
    workload->streak = NULL;
}

static void report_incident(const struct detector *detector, struct streak *streak,
                            int64_t now_wall_ns)
{
    enum incident_event event = streak->incident ? INCIDENT_GREW : INCIDENT_OPENED;
    int64_t counted_ns =
        streak->sums.start_wall_ns + (int64_t)(detector->now_ns - streak->began_ns);

    /* If the clock was set back, its time could be before the start. */
    streak->sums.end_wall_ns = now_wall_ns > counted_ns ? now_wall_ns : counted_ns;
    if (streak->incident)
        incident_free(streak->incident);
    streak->incident = incident_copy(&streak->sums);
    detector->listener(detector->context, event, streak->incident);
}

/*
 * True if the victim's own CPU use surged and its top culprit's did not, as when a job wakes up on
 * a busy CPU. An incident would then blame the workloads that the job itself is delaying.
 */
static bool victim_caused_it(const struct detector *detector, const struct interval *interval,
                             const struct row *row)
{
    return row->culprit_count && usage_surged(&detector->usage, interval, row->party) &&
           interval->parties[row->culprits[0].party].identity->key != KEY_SMALL_NEIGHBORS &&
           !usage_surged(&detector->usage, interval, row->culprits[0].party);
}

static void judge_row(const struct detector *detector, struct watched_workload *workload,
                      const struct anomaly_rule *rule, const struct interval *interval,
                      const struct row *row)
{
    double ratio =
        anomaly_ratio(rule, row_behind_others_ns(row), row_demand_ns(row), interval->duration_ns);
    struct anomaly_score score = baseline_score(&workload->baseline, rule, ratio);
    bool in_incident = workload->streak && workload->streak->incident;

    if (score.anomalous && !in_incident && victim_caused_it(detector, interval, row))
        score.anomalous = false;
    baseline_add(&workload->baseline, ratio, score.anomalous);
    workload->seen_ns = detector->now_ns;
    if (score.anomalous && !workload->streak)
        workload->streak = begin_streak(detector, interval, &score);
    struct streak *streak = workload->streak;
    if (!streak)
        return;
    streak->samples++;
    add_row(&streak->sums, interval, row);
    if (!score.anomalous)
        return;

    double plain_ratio = (double)row_behind_others_ns(row) / (double)row_demand_ns(row);
    if (plain_ratio > streak->sums.peak_ratio)
        streak->sums.peak_ratio = plain_ratio;
    streak->last_anomalous_ns = detector->now_ns;
    streak->evidence += score.evidence * (double)interval->duration_ns / NS_PER_S;
    if (streak->incident || streak->evidence >= 1)
        report_incident(detector, streak, interval->end_wall_ns);
}

static void free_workload(const struct detector *detector, struct watched_workload *workload)
{
    end_streak(detector, workload);
    baseline_free(&workload->baseline);
    free(workload);
}

/* Ends streaks and expires baselines. judge_row() cannot: a workload that is asleep has no row. */
static bool age_workload(void *context, struct index_cell *cell)
{
    const struct detector *detector = context;
    struct watched_workload *workload = cell->pointer;
    const struct streak *streak = workload->streak;
    unsigned samples = workload->baseline.count;
    uint64_t kept_ns =
        samples < BASELINE_SAMPLES ? samples * KEPT_NS_PER_SAMPLE : KEPT_NS_WHEN_FULL;

    if (streak &&
        detector->now_ns - streak->last_anomalous_ns > (streak->incident ? LONGEST_GAP_NS : 0))
        end_streak(detector, workload);
    if (detector->now_ns - workload->seen_ns <= kept_ns >> detector->expiry_shift)
        return true;
    free_workload(detector, workload);
    return false;
}

/* A row with too much missing must neither open an incident nor enter the baseline. */
static bool can_judge(const struct interval *interval, const struct row *row)
{
    return row_demand_ns(row) && interval->parties[row->party].identity->kind != KIND_UNKNOWN &&
           !(row->blind_spots & BLIND_CAPACITY) &&
           !(interval_lost_too_much(interval) &&
             verdict_of(interval, row, &DEFAULT_THRESHOLDS).reason == REASON_LOSS);
}

void detector_add(struct detector *detector, const struct interval *interval,
                  const struct anomaly_rule *rule, const struct selector *selector)
{
    size_t judged = 0;

    detector->now_ns += interval->duration_ns;
    for (size_t i = 0; i < interval->row_count; i++) {
        const struct row *row = &interval->rows[i];
        const struct identity *identity = interval->parties[row->party].identity;
        if (!can_judge(interval, row) || !selector_matches(selector, identity) ||
            selector_overlooks(selector, identity))
            continue;
        struct index_cell *cell = index_put(&detector->workloads, identity->key);
        if (!cell->pointer)
            cell->pointer = allocate(1, sizeof(struct watched_workload));
        judge_row(detector, cell->pointer, rule, interval, row);
        judged++;
    }
    usage_add(&detector->usage, interval);
    detector->expiry_shift = 0;
    do
        index_filter(&detector->workloads, age_workload, detector);
    while (detector->workloads.count > max_u64(DETECTOR_BASELINES, judged) &&
           ++detector->expiry_shift < 64);
}

size_t detector_baseline_count(const struct detector *detector)
{
    return detector->workloads.count;
}

void detector_free(struct detector *detector)
{
    INDEX_FOR_EACH (cell, &detector->workloads)
        free_workload(detector, cell->pointer);
    index_free(&detector->workloads);
    usage_free(&detector->usage);
    free(detector);
}
