/*
 * How often the detector is wrong, on seeded series: 20 steady workloads for each kind of noise,
 * with bursts planted. The noise is three neighbours', and the bursts are a
 * fourth party's, or in a harder trial those neighbours' too. It prints the table of
 * docs/accuracy.md.
 */
#include "check.h"
#include "made_seconds.h"

#include "base/memory.h"
#include "monitor/detector.h"

#include <math.h>
#include <stdio.h>

#define WORKLOADS 20
#define HOURS 6
#define FIRST_KEY 100
#define NEIGHBORS 3
#define HOG (WORKLOADS + NEIGHBORS)

enum noise {
    NORMAL,
    SKEWED,
    EXPONENTIAL,
    WANDERING,
    PERIODIC,
    HICCUPS,
    NOISE_COUNT
};

static const char *const noise_names[NOISE_COUNT] = {"normal",    "log-normal", "exponential",
                                                     "wandering", "periodic",   "hiccups"};
/* Each workload's usual contention ratio, and the CPUs that it wants. */
static const double levels[] = {0, 0.002, 0.01, 0.02, 0.04, 0.07, 0.1, 0.2, 0.3, 0.4};
static const double demands[] = {0.1, 0.5, 1, 4};

enum bursts {
    BY_A_STRANGER,
    BY_THE_NEIGHBORS,
};

struct workload {
    double drift;
    /* The next burst, or the one under way: a hog takes this share of what it would have got. */
    double start_s, end_s, share;
    bool caught;
};

struct tally {
    unsigned planted, caught;
};

struct trial {
    uint64_t seed;
    enum noise noise;
    enum bursts bursts;
    unsigned second;
    struct workload workloads[WORKLOADS];
    unsigned false_incidents;
    struct tally all, mild; /* the second is of workloads that usually lose at most 10% */
};

static double uniform(struct trial *trial)
{
    return ((double)(test_random(&trial->seed) >> 11) + 0.5) / 0x1p53;
}

static double gaussian(struct trial *trial)
{
    double radius = sqrt(-2 * log(uniform(trial)));

    return radius * cos(2 * M_PI * uniform(trial));
}

/* The noise is on time waited for each unit of work, which unlike the ratio has no ceiling. */
static double usual_ratio(struct trial *trial, unsigned number)
{
    double level = levels[number / 2], odds = level / (1 - level);
    double *drift = &trial->workloads[number].drift;

    switch (trial->noise) {
    case NORMAL:
        odds = fmax(0, odds * (1 + 0.25 * gaussian(trial)) + 0.005 * gaussian(trial));
        break;
    case SKEWED:
        odds *= exp(0.5 * gaussian(trial));
        break;
    case EXPONENTIAL:
        odds *= -log(uniform(trial));
        break;
    case WANDERING:
        *drift = 0.9 * *drift + sqrt(1 - 0.9 * 0.9) * gaussian(trial);
        odds *= exp(0.25 * *drift);
        break;
    case PERIODIC:
        odds = odds * exp(0.2 * gaussian(trial)) + ((trial->second + number) % 30 < 2 ? 0.12 : 0);
        break;
    default:
        odds *= exp(0.2 * gaussian(trial));
        odds += uniform(trial) < 0.01 ? -0.03 * log(uniform(trial)) : 0;
    }
    return odds / (1 + odds);
}

static void plan_burst(struct trial *trial, struct workload *workload)
{
    workload->start_s = trial->second + 90 + 420 * uniform(trial);
    workload->end_s = workload->start_s + 1 + 9 * uniform(trial);
    workload->share = 0.4 + 0.4 * uniform(trial);
    workload->caught = false;
}

static void count_burst(struct tally *tally, const struct workload *workload)
{
    tally->planted++;
    tally->caught += workload->caught;
}

static double percent_caught(const struct tally *tally)
{
    return 100.0 * tally->caught / tally->planted;
}

static void judge_incident(void *context, enum incident_event event, struct incident *incident,
                           struct incident_severity *severity)
{
    struct trial *trial = context;
    struct workload *workload = &trial->workloads[incident->victim->key - FIRST_KEY];
    bool in_burst = trial->second > workload->start_s && trial->second < workload->end_s + 2;

    if (event == INCIDENT_OPENED && !in_burst)
        trial->false_incidents++;
    if (severity && in_burst)
        workload->caught = true;
}

/* The neighbours split their part anew each second. */
static void blame(struct trial *trial, struct row *row, double neighbors_ns, double hog_ns)
{
    row->culprit_count = row->external_ns = 0;
    for (uint32_t party = WORKLOADS; party <= HOG; party++) {
        double ns = party == HOG ? hog_ns : neighbors_ns * (party + 1 < HOG ? uniform(trial) : 1);

        neighbors_ns -= ns;
        row->culprits[row->culprit_count++] = (struct culprit){party, .ns = (uint64_t)ns};
        row->external_ns += (uint64_t)ns;
    }
    row_rank_culprits(row);
}

static void next_second(struct trial *trial, struct interval *interval)
{
    trial->second++;
    interval->end_wall_ns += NS_PER_S;
    for (unsigned i = 0; i < WORKLOADS; i++) {
        struct workload *workload = &trial->workloads[i];
        if (trial->second > workload->end_s + 2) {
            count_burst(&trial->all, workload);
            if (levels[i / 2] <= 0.1)
                count_burst(&trial->mild, workload);
            plan_burst(trial, workload);
        }
        double overlap_s =
            fmin(trial->second, workload->end_s) - fmax(trial->second - 1, workload->start_s);
        double ratio = usual_ratio(trial, i), demand_ns = demands[i % 4] * NS_PER_S;
        double burst = (1 - ratio) * workload->share * fmax(overlap_s, 0);
        double by_hog = trial->bursts == BY_A_STRANGER ? burst : 0;
        struct row *row = &interval->rows[i];

        interval->parties[i].run_ns = row->run_ns = (uint64_t)((1 - ratio - burst) * demand_ns);
        blame(trial, row, (ratio + burst - by_hog) * demand_ns, by_hog * demand_ns);
    }
}

static struct trial run_trial(enum noise noise, enum bursts bursts)
{
    struct trial trial = {.seed = 2026 + noise, .noise = noise, .bursts = bursts};
    struct detector *detector = detector_new(judge_incident, &trial);
    struct interval *interval = second_new(0);

    for (unsigned i = 0; i < WORKLOADS; i++) {
        struct workload *workload = &trial.workloads[i];
        second_add_row(interval, second_add_party(interval, FIRST_KEY + i, "steady"), 0);
        interval->rows[i].culprits = allocate(NEIGHBORS + 1, sizeof(struct culprit));
        plan_burst(&trial, workload);
    }
    for (unsigned i = WORKLOADS; i <= HOG; i++)
        second_add_party(interval, FIRST_KEY + i, "other");
    while (trial.second < HOURS * 3600) {
        next_second(&trial, interval);
        detector_add(detector, interval, &default_anomaly_rule, &(struct selector){0});
    }
    detector_free(detector, false);
    interval_free(interval);
    return trial;
}

TEST(at_most_one_false_incident_an_hour_while_95_percent_of_bursts_are_caught)
{
    bool met = true;

    for (enum noise noise = 0; noise < NOISE_COUNT; noise++) {
        struct trial bursty = run_trial(noise, BY_A_STRANGER);
        struct trial hidden = run_trial(noise, BY_THE_NEIGHBORS);
        unsigned most_false = (unsigned)max_u64(bursty.false_incidents, hidden.false_incidents);

        /* With a heavy tail, many bursts by the same neighbours are just what their noise does. */
        bool heavy_tailed = noise == SKEWED || noise == EXPONENTIAL;

        printf("| %s | %.2f | %u | %.1f%% | %.1f%% | %.1f%% |\n", noise_names[noise],
               (double)most_false / HOURS, bursty.all.planted, percent_caught(&bursty.all),
               percent_caught(&hidden.all), percent_caught(&hidden.mild));
        met &= most_false <= HOURS && bursty.all.planted > 1000 &&
               percent_caught(&bursty.all) >= 95 && percent_caught(&hidden.mild) >= 95 &&
               (heavy_tailed || percent_caught(&hidden.all) >= 95);
    }
    CHECK(met);
}
