/*
 * A streak is a run of seconds that break a rule (rules.c), and a workload can have one for each
 * kind of harm. Noise makes many short, low streaks, so a streak becomes an incident only when the
 * evidence of its seconds adds up to 1: at once for heavy harm, after some seconds for mild. An
 * incident continues over a short gap, and covers everything from its first harmful second to its
 * last. What keeps it open is fixed as it opens, so lasting harm never passes for recovery.
 */
#include "monitor/detector.h"

#include "monitor/incident_sums.h"
#include "monitor/rules.h"

#include <stdlib.h>

#define LONGEST_GAP_NS (2500 * NS_PER_MS)
/* A job that is at its limit for some seconds in each minute has one incident, and not a flood. */
#define RECURRING_GAP_NS (60 * NS_PER_S)
#define SHORTEST_RECURRING_NS (5 * NS_PER_S)
#define MOST_SHORT_RECURRENCES 20
/* One long incident must not become its victim's usual, and so hide the next. */
#define MOST_SAMPLES_OF_AN_INCIDENT 60
#define FIRST_AGE_NS (10 * NS_PER_S)
#define LONGEST_AGE_NS (300 * NS_PER_S)
/* A baseline outlives its workload's last sample by a minute for each sample, up to a day. */
#define KEPT_NS_PER_SAMPLE (60 * NS_PER_S)
#define KEPT_NS_WHEN_FULL (86400 * NS_PER_S)

struct streak {
    struct incident *sums;     /* up to now, gaps included */
    struct incident *incident; /* up to the last harmful second; NULL until opened */
    struct incident_severity severity;
    double evidence[INCIDENT_RULES];
    uint64_t harmed_ns, gap_ns, ages_ns;
    unsigned seconds;
    bool is_inherited; /* and its harm has not been seen yet */
};

struct watched_workload {
    struct usual_losses usual;
    uint64_t seen_ns;
    struct streak *streaks[HARM_KINDS];
    uint64_t recurs_until_ns[HARM_KINDS];
    /* The last second, if a long wait may have begun in it. */
    struct incident *earlier[HARM_KINDS];
};

struct detector {
    incident_listener *listener;
    void *context;
    struct cpu_usage usage;
    struct index workloads; /* by the workload's key */
    struct {
        struct incident **items;
        size_t count, capacity;
    } inherited;           /* whose victims have not been seen yet */
    uint64_t now_ns;       /* the sum of the intervals */
    unsigned expiry_shift; /* shortens the life of unused baselines when there are too many */
};

struct detector *detector_new(incident_listener *listener, void *context)
{
    struct detector *detector = allocate(1, sizeof(*detector));

    *detector = (struct detector){.listener = listener, .context = context};
    return detector;
}

/* Frees it. One that an earlier recorder cut short has had its end. */
static void report_end(const struct detector *detector, struct incident *incident,
                       enum incident_event event)
{
    if (incident->ongoing) {
        incident->ongoing = event == INCIDENT_LEFT_OPEN;
        detector->listener(detector->context, event, incident, NULL);
    }
    incident_free(incident);
}

static void end_streak(const struct detector *detector, struct watched_workload *workload,
                       enum harm_kind kind, enum incident_event event)
{
    struct streak *streak = workload->streaks[kind];

    if (!streak)
        return;
    if (streak->incident) {
        if (incident_duration_ns(streak->incident) >= SHORTEST_RECURRING_NS)
            workload->recurs_until_ns[kind] = streak->harmed_ns + RECURRING_GAP_NS;
        report_end(detector, streak->incident, event);
    } else if (kind == HARM_OTHERS) {
        baseline_unmark(&workload->usual.to_others, streak->seconds);
        baseline_unmark(&workload->usual.to_strangers, streak->seconds);
    }
    incident_free(streak->sums);
    free(streak);
    workload->streaks[kind] = NULL;
}

static struct streak *begin_streak(const struct detector *detector,
                                   struct watched_workload *workload, struct incident *sums)
{
    struct streak *streak = workload->streaks[sums->kind] = allocate(1, sizeof(*streak));

    streak->sums = sums;
    streak->harmed_ns = detector->now_ns;
    streak->gap_ns = LONGEST_GAP_NS;
    return streak;
}

/* Until it opens, a streak goes by the first of the rules that it has broken. */
static void take_rule(struct streak *streak, const struct judged_harm *harm)
{
    struct incident *sums = streak->sums;
    enum incident_rule rule = 0;

    while (!harm->evidence[rule])
        rule++;
    if (streak->seconds && rule >= sums->rule)
        return;
    sums->is_usual = harm->is_usual && (sums->is_usual || !streak->seconds);
    sums->rule = rule;
    sums->baseline = harm->baseline;
    sums->threshold = harm->threshold;
    sums->lasts_above = harm->lasts_above;
}

static void rank_second(struct streak *streak, const struct judged_second *second,
                        const struct judged_harm *harm)
{
    struct incident *sums = streak->sums;
    struct incident_severity *severity = &streak->severity;

    sums->longest_wait_ns = max_u64(sums->longest_wait_ns, harm->longest_wait_ns);
    severity->latest_ns = severity_of(harm->longest_wait_ns, harm->lost_ns);
    if (severity->latest_ns > severity->worst_ns) {
        severity->worst_ns = severity->latest_ns;
        sums->worst_wall_ns = sums->end_wall_ns - (int64_t)second->interval->duration_ns;
    }
}

static void report_growth(const struct detector *detector, struct streak *streak)
{
    enum incident_event event = !streak->incident                    ? INCIDENT_OPENED
                                : streak->is_inherited               ? INCIDENT_RESUMED
                                : detector->now_ns < streak->ages_ns ? INCIDENT_GREW
                                                                     : INCIDENT_AGED;
    uint64_t age_ns = max_u64(incident_duration_ns(streak->sums), FIRST_AGE_NS);

    if (event != INCIDENT_GREW)
        streak->ages_ns = detector->now_ns + min_u64(age_ns, LONGEST_AGE_NS);
    streak->is_inherited = false;
    detector->listener(detector->context, event, streak->sums, &streak->severity);
    incident_free(streak->incident);
    streak->incident = incident_copy(streak->sums);
}

static bool breaks_a_rule(const struct judged_harm *harm)
{
    return harm->evidence[BY_BASELINE] || harm->evidence[BY_SHARE] || harm->evidence[BY_LONG_WAIT];
}

/* A burst on top of harm that is usual gets an incident of its own, in place of the lasting one. */
static bool is_superseded(struct streak *streak, const struct judged_harm *harm)
{
    if (!streak || !streak->incident || !streak->sums->is_usual)
        return false;
    if (!harm->evidence[BY_BASELINE])
        streak->evidence[BY_BASELINE] = 0;
    return streak->evidence[BY_BASELINE] + harm->evidence[BY_BASELINE] >= 1 ||
           (!harm->is_usual && harm->is_worse &&
            harm->evidence[BY_SHARE] + harm->evidence[BY_LONG_WAIT] >= 1);
}

static struct streak *streak_for(const struct detector *detector, struct watched_workload *workload,
                                 const struct judged_second *second, enum harm_kind kind)
{
    const struct judged_harm *harm = &second->harms[kind];
    bool supersedes = is_superseded(workload->streaks[kind], harm);

    if (supersedes)
        end_streak(detector, workload, kind, INCIDENT_ENDED);
    if (workload->streaks[kind] || !breaks_a_rule(harm))
        return workload->streaks[kind];

    bool began_earlier = harm->evidence[BY_LONG_WAIT] && second->began_earlier && !supersedes;
    struct streak *streak = begin_streak(detector, workload,
                                         began_earlier ? sums_continue(workload->earlier[kind])
                                                       : sums_begin(kind, second->interval));
    streak->evidence[BY_BASELINE] = supersedes;
    if (harm->is_usual &&
        ((harm->evidence[BY_SHARE] && detector->now_ns < workload->recurs_until_ns[kind]) ||
         (kind != HARM_OTHERS && workload->usual.incidents[kind].count > MOST_SHORT_RECURRENCES)))
        streak->gap_ns = RECURRING_GAP_NS;
    return streak;
}

/* An unusual incident is over once the harm is back to the usual, however bad that is. */
static bool goes_on(const struct incident *incident, const struct judged_harm *harm)
{
    return harm->share > incident->lasts_above ||
           (breaks_a_rule(harm) &&
            (incident->is_usual || !harm->is_usual || !harm->evidence[BY_SHARE]));
}

static void judge_harm(const struct detector *detector, struct watched_workload *workload,
                       const struct judged_second *second, enum harm_kind kind)
{
    const struct judged_harm *harm = &second->harms[kind];
    struct streak *streak = streak_for(detector, workload, second, kind);
    bool is_open = streak && streak->incident;

    if (!streak)
        return;
    if (!is_open && breaks_a_rule(harm))
        take_rule(streak, harm);
    streak->seconds++;
    sums_add(streak->sums, second->interval, second->row, harm->lost_ns);
    if (!(is_open ? goes_on(streak->sums, harm) : breaks_a_rule(harm)))
        return;
    streak->harmed_ns = detector->now_ns;
    rank_second(streak, second, harm);
    for (enum incident_rule rule = 0; rule < INCIDENT_RULES; rule++) {
        streak->evidence[rule] += harm->evidence[rule];
        is_open |= streak->evidence[rule] >= 1;
    }
    if (!is_open)
        return;
    usual_add_harm(&workload->usual, kind, streak->severity.latest_ns, !streak->incident);
    report_growth(detector, streak);
}

static void forget_earlier(struct watched_workload *workload)
{
    for (enum harm_kind kind = 0; workload->earlier[HARM_KINDS - 1] && kind < HARM_KINDS; kind++) {
        incident_free(workload->earlier[kind]);
        workload->earlier[kind] = NULL;
    }
}

/* A cut can divide a long wait into two short ones. */
static void keep_as_earlier(struct watched_workload *workload, const struct judged_second *second,
                            const struct anomaly_rule *rule)
{
    uint64_t lost_ns[HARM_KINDS];

    forget_earlier(workload);
    if (row_longest_ns(second->row) < rule->long_wait_ns / 8)
        return;
    row_harms(second->row, lost_ns);
    for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++) {
        workload->earlier[kind] = sums_begin(kind, second->interval);
        sums_add(workload->earlier[kind], second->interval, second->row, lost_ns[kind]);
    }
}

static enum learning learning_of(const struct streak *streak)
{
    if (!streak || streak->sums->is_usual)
        return LEARN_ALL;
    return streak->seconds <= MOST_SAMPLES_OF_AN_INCIDENT ? LEARN_AS_ANOMALY : LEARN_NO_BASELINE;
}

static void judge_row(const struct detector *detector, struct watched_workload *workload,
                      const struct anomaly_rule *rule, const struct interval *interval,
                      const struct row *row)
{
    struct judged_second second = {.interval = interval, .row = row};
    uint64_t earlier_ns[HARM_KINDS];

    if (workload->earlier[0]) {
        for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++)
            earlier_ns[kind] = incident_harm_ns(workload->earlier[kind]);
        second.earlier_ns = earlier_ns;
    }
    rules_judge(&second, &workload->usual, rule, &detector->usage);
    for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++)
        judge_harm(detector, workload, &second, kind);
    usual_add(&workload->usual, &second, learning_of(workload->streaks[HARM_OTHERS]));
    keep_as_earlier(workload, &second, rule);
    workload->seen_ns = detector->now_ns;
}

static void free_workload(const struct detector *detector, struct watched_workload *workload,
                          enum incident_event event)
{
    for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++)
        end_streak(detector, workload, kind, event);
    forget_earlier(workload);
    usual_free(&workload->usual);
    free(workload);
}

static void end_streak_if_over(const struct detector *detector, struct watched_workload *workload,
                               enum harm_kind kind)
{
    const struct streak *streak = workload->streaks[kind];

    if (!streak || detector->now_ns - streak->harmed_ns <= (streak->incident ? streak->gap_ns : 0))
        return;
    /* Most of what it has learnt is the starvation that is now over. */
    bool misleads = kind == HARM_OTHERS && streak->incident && streak->sums->is_usual &&
                    streak->seconds > workload->usual.to_others.count / 2;

    end_streak(detector, workload, kind, INCIDENT_ENDED);
    if (misleads)
        usual_free(&workload->usual);
}

/* Ends streaks and expires baselines. judge_row() cannot: a workload that is asleep has no row. */
static bool age_workload(void *context, struct index_cell *cell)
{
    const struct detector *detector = context;
    struct watched_workload *workload = cell->pointer;
    unsigned samples = workload->usual.seconds;
    uint64_t kept_ns =
        samples < BASELINE_SAMPLES ? (samples + 1) * KEPT_NS_PER_SAMPLE : KEPT_NS_WHEN_FULL;

    for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++)
        end_streak_if_over(detector, workload, kind);
    if (workload->seen_ns != detector->now_ns)
        forget_earlier(workload);
    if (detector->now_ns - workload->seen_ns <= kept_ns >> detector->expiry_shift)
        return true;
    free_workload(detector, workload, INCIDENT_ENDED);
    return false;
}

/*
 * A thread that ran while hooks were skipped seems to wait on, behind `unknown`. Its single waits,
 * which the kernel itself times, then add up to far less.
 */
static bool only_seemed_to_wait(const struct interval *interval, const struct row *row)
{
    return row->culprit_count &&
           interval->parties[row->culprits->party].identity->kind == KIND_UNKNOWN &&
           row->culprits->ns > 2 * (histogram_most_ns(&row->waits) + row->longest_wait_ns);
}

/* A row with too much missing must neither open an incident nor enter the baseline. */
static bool is_blind(const struct interval *interval, const struct row *row)
{
    return row->blind_spots & BLIND_CAPACITY || only_seemed_to_wait(interval, row) ||
           (interval_lost_too_much(interval) &&
            verdict_of(interval, row, &DEFAULT_THRESHOLDS).reason == REASON_LOSS);
}

/* Nor does it show that the harm is over. */
static void keep_open(const struct detector *detector, const struct watched_workload *workload)
{
    for (enum harm_kind kind = 0; workload && kind < HARM_KINDS; kind++)
        if (workload->streaks[kind] && workload->streaks[kind]->incident)
            workload->streaks[kind]->harmed_ns = detector->now_ns;
}

void detector_resume(struct detector *detector, struct incident *incident, bool is_recent)
{
    if (!is_recent)
        incident->lasts_above = 0;
    LIST_ADD(&detector->inherited, incident);
}

static void inherit(struct detector *detector, struct watched_workload *workload,
                    const struct identity *victim)
{
    for (size_t i = detector->inherited.count; i-- > 0;) {
        struct incident *incident = detector->inherited.items[i];

        if (!incident->lasts_above || workload->streaks[incident->kind] ||
            !is_same_workload(incident->victim, victim))
            continue;
        struct streak *streak = begin_streak(detector, workload, sums_continue(incident));
        streak->incident = incident;
        streak->is_inherited = true;
        streak->severity.worst_ns = streak->severity.captured_ns =
            severity_of(incident->longest_wait_ns, scale_u64(incident_harm_ns(incident), NS_PER_S,
                                                             incident_duration_ns(incident) + 1));
        detector->inherited.items[i] = detector->inherited.items[--detector->inherited.count];
    }
}

static void end_inherited(struct detector *detector, enum incident_event event)
{
    while (detector->inherited.count)
        report_end(detector, detector->inherited.items[--detector->inherited.count], event);
}

static struct watched_workload *workload_of(struct detector *detector,
                                            const struct identity *identity, bool is_first_second)
{
    struct index_cell *cell = index_put(&detector->workloads, identity->key);
    struct watched_workload *workload = cell->pointer;

    if (!workload) {
        workload = cell->pointer = allocate(1, sizeof(*workload));
        workload->usual.was_there_first = is_first_second;
        inherit(detector, workload, identity);
    }
    return workload;
}

void detector_add(struct detector *detector, const struct interval *interval,
                  const struct anomaly_rule *rule, const struct selector *selector)
{
    bool is_first = !detector->now_ns;
    size_t judged = 0;

    detector->now_ns += interval->duration_ns;
    for (size_t i = 0; i < interval->row_count; i++) {
        const struct row *row = &interval->rows[i];
        const struct identity *identity = interval->parties[row->party].identity;

        if (identity->kind == KIND_UNKNOWN || !selector_matches(selector, identity) ||
            selector_overlooks(selector, identity))
            continue;
        if (is_blind(interval, row)) {
            keep_open(detector, index_pointer(&detector->workloads, identity->key));
        } else if (row_demand_ns(row)) {
            judge_row(detector, workload_of(detector, identity, is_first), rule, interval, row);
            judged++;
        }
    }
    if (detector->now_ns > LONGEST_GAP_NS)
        end_inherited(detector, INCIDENT_ENDED);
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

void detector_free(struct detector *detector, bool leaves_open)
{
    enum incident_event event = leaves_open ? INCIDENT_LEFT_OPEN : INCIDENT_ENDED;

    INDEX_FOR_EACH (cell, &detector->workloads) {
        struct watched_workload *workload = cell->pointer;

        for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++)
            if (workload->streaks[kind] && workload->streaks[kind]->incident)
                workload->streaks[kind]->incident->cut_short = !leaves_open;
        free_workload(detector, workload, event);
    }
    end_inherited(detector, event);
    free(detector->inherited.items);
    index_free(&detector->workloads);
    usage_free(&detector->usage);
    free(detector);
}
