/*
 * A spinner wants its CPU all the time, so the truth is known however busy the host is: it waited
 * for as long as the kernel says, and for all the time that a spinner on the same CPU ran.
 */
#include "check/checks.h"

#include "check/plant.h"
#include "confine/confine.h"
#include "model/rollup.h"
#include "model/verdict.h"
#include "os/clock.h"
#include "os/signals.h"
#include "output/format.h"

#include <string.h>

#define GIVE_UP_NS (15 * NS_PER_S)
#define TOLERANCE_PERCENT 5
/* The spinners do not start and stop at the same instant. */
#define EDGES_NS (10 * NS_PER_MS)

struct experiment {
    struct plant plant;
    struct interval *interval;
    uint64_t throttled_ns; /* the kernel's count for the limited spinner */
};

static int add_cut(struct collector *collector, struct rollup *rollup, struct error *error)
{
    struct interval *piece = collector_cut(collector, 0, error);

    if (!piece)
        return -1;
    rollup_add(rollup, piece);
    interval_free(piece);
    return 0;
}

static int watch_spinners(struct plant *plant, struct collector *collector, struct rollup *rollup,
                          struct error *error)
{
    uint64_t start_ns = clock_monotonic_ns();

    if (plant_start(plant, error))
        return -1;
    for (enum role role = 0; role < ROLE_COUNT;) {
        struct pollfd watched[] = {plant_watch(plant, role), signals_watch()};

        if (collector_wait(collector, clock_monotonic_ns() + NS_PER_S, watched, 2, error) < 0 ||
            add_cut(collector, rollup, error))
            return -1;
        while (signals_next())
            continue;
        if (signals_stop_requested())
            return fail(error, ERROR_FAILED, "interrupted");
        if (watched[0].revents && plant_collect(plant, role++, error))
            return -1;
        if (clock_monotonic_ns() > start_ns + GIVE_UP_NS)
            return fail(error, ERROR_FAILED,
                        "its loads got no CPU time; run `schedblame` to see who has it all");
    }
    return 0;
}

static int measure(struct experiment *experiment, const struct trace_options *options,
                   struct error *error)
{
    struct plant *plant = &experiment->plant;
    struct collector *collector = collector_open(options, error);

    if (!collector)
        return -1;
    confine_end(UNTIL_ATTACHED);
    struct rollup *rollup = rollup_new(0);
    int status = watch_spinners(plant, collector, rollup, error);
    experiment->interval = rollup_take(rollup);
    experiment->throttled_ns =
        cgroup_throttled_ns(plant->hierarchy, plant->spinners[ROLE_LIMITED].cgroup);
    rollup_free(rollup);
    collector_close(collector);
    return status;
}

static bool plays(const struct experiment *experiment, uint32_t party, enum role role)
{
    const char *cgroup = party == NO_PARTY
                             ? NULL
                             : experiment->interval->parties[party].identity->labels[LABEL_CGROUP];

    return cgroup && !strcmp(cgroup, experiment->plant.spinners[role].cgroup);
}

static const struct row *row_of(const struct experiment *experiment, enum role role)
{
    for (size_t i = 0; i < experiment->interval->row_count; i++) {
        if (plays(experiment, experiment->interval->rows[i].party, role))
            return &experiment->interval->rows[i];
    }
    return NULL;
}

static uint64_t blame_ns(const struct experiment *experiment, const struct row *row, enum role role)
{
    uint64_t ns = 0;

    for (size_t i = 0; i < row->culprit_count; i++)
        ns += plays(experiment, row->culprits[i].party, role) ? row->culprits[i].ns : 0;
    return ns;
}

/* Kernels differ in whose time they count a stolen or interrupted moment as. */
static bool agrees(const struct experiment *experiment, uint64_t measured_ns, uint64_t true_ns)
{
    const struct row *victim = row_of(experiment, ROLE_VICTIM);
    const struct row *culprit = row_of(experiment, ROLE_CULPRIT);
    uint64_t margin_ns = true_ns * TOLERANCE_PERCENT / 100 + EDGES_NS + victim->stolen_ns +
                         victim->interrupted_ns + culprit->stolen_ns + culprit->interrupted_ns;

    return measured_ns <= true_ns + margin_ns && true_ns <= measured_ns + margin_ns;
}

/* As the kernel counts it. */
static uint64_t waited_ns(const struct row *row)
{
    return row_lost_ns(row) + row->idle_wake_ns;
}

#define MISMEASURED "do not act on its answers on this kernel, and report this output as a bug"

static void judged(struct checklist *list, bool passed)
{
    if (passed)
        return;
    list->lines[list->count - 1].outcome = OUTCOME_FAILED;
    checklist_cure(list, MISMEASURED);
}

static void judge_victim(struct checklist *list, const struct experiment *experiment)
{
    const struct row *row = row_of(experiment, ROLE_VICTIM);
    uint64_t true_ns = experiment->plant.spinners[ROLE_VICTIM].times.waited_ns;
    enum verdict_kind verdict = verdict_of(experiment->interval, row, &DEFAULT_THRESHOLDS).kind;

    checklist_add(list, "victim", OUTCOME_OK, "waited %s, the kernel counts %s; verdict %s",
                  format_duration(waited_ns(row)).text, format_duration(true_ns).text,
                  verdict_name(verdict));
    /* A host that is really short of CPU time may well outdo the planted culprit. */
    judged(list, agrees(experiment, waited_ns(row), true_ns) &&
                     (verdict == VERDICT_NEIGHBORS || verdict == VERDICT_HOST));
}

static void judge_culprit(struct checklist *list, const struct experiment *experiment)
{
    const struct spinner *culprit = &experiment->plant.spinners[ROLE_CULPRIT];
    uint64_t blamed_ns = blame_ns(experiment, row_of(experiment, ROLE_VICTIM), ROLE_CULPRIT);

    checklist_add(list, "culprit", OUTCOME_OK, "blamed for %s, ran %s on the victim's CPU",
                  format_duration(blamed_ns).text, format_duration(culprit->times.run_ns).text);
    judged(list, blamed_ns && agrees(experiment, blamed_ns, culprit->times.run_ns));
}

static void judge_bystander(struct checklist *list, const struct experiment *experiment)
{
    const struct spinner *spinners = experiment->plant.spinners;
    uint64_t blamed_ns = blame_ns(experiment, row_of(experiment, ROLE_VICTIM), ROLE_LIMITED);

    if (spinners[ROLE_LIMITED].cpu == spinners[ROLE_VICTIM].cpu) {
        checklist_add(list, "bystander", OUTCOME_SKIPPED, "needs a second CPU");
        return;
    }
    checklist_add(list, "bystander", OUTCOME_OK, "blamed for %s, ran %s on another CPU",
                  format_duration(blamed_ns).text,
                  format_duration(spinners[ROLE_LIMITED].times.run_ns).text);
    judged(list, !blamed_ns);
}

static void judge_limit(struct checklist *list, const struct experiment *experiment)
{
    const struct row *row = row_of(experiment, ROLE_LIMITED);
    uint64_t true_ns = experiment->plant.spinners[ROLE_LIMITED].times.waited_ns;

    if (!experiment->plant.has_quota) {
        checklist_add(list, "limit", OUTCOME_SKIPPED, "this kernel has no CPU limits");
        return;
    }
    checklist_add(
        list, "limit", OUTCOME_OK,
        "waited %s, the kernel counts %s; throttled for %s, the kernel counts at least %s",
        format_duration(waited_ns(row)).text, format_duration(true_ns).text,
        format_duration(row->throttled_ns).text, format_duration(experiment->throttled_ns).text);
    /* A kernel that throttles by task starts counting only once the task has been picked again. */
    uint64_t bounded_ns = min_u64(row->throttled_ns, experiment->throttled_ns);
    judged(list, agrees(experiment, waited_ns(row), true_ns) &&
                     agrees(experiment, bounded_ns, experiment->throttled_ns) &&
                     (!row->throttled_ns || plays(experiment, row->throttled_by, ROLE_LIMITED)));
}

static int judge(struct checklist *list, const struct experiment *experiment, struct error *error)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct row *row = row_of(experiment, role);

        if (row && (row->blind_spots & BLIND_CAPACITY))
            return fail(
                error, ERROR_FAILED,
                "there are more CPU groups than can be followed; raise --max-groups if you set it");
        if (!row)
            return fail(error, ERROR_FAILED, "the load in %s was not seen; " MISMEASURED,
                        experiment->plant.spinners[role].cgroup);
    }
    if (interval_lost_too_much(experiment->interval))
        return fail(error, ERROR_FAILED, "too many records were lost to judge; raise --buffer");
    judge_victim(list, experiment);
    judge_culprit(list, experiment);
    judge_bystander(list, experiment);
    judge_limit(list, experiment);
    return 0;
}

void check_self_test(struct checklist *list, const struct trace_options *options)
{
    struct experiment experiment = {0};
    struct cgroup_layout layout;
    struct error error;

    if (!checklist_passed(list)) {
        checklist_add(list, "self-test", OUTCOME_SKIPPED, "not tried");
        return;
    }
    if (signals_open(&error) || cgroup_layout_read(&layout, options->root, &error)) {
        checklist_fail(list, "self-test", &error);
        return;
    }
    if (plant_prepare(&experiment.plant, &layout.cpu, &error) ||
        measure(&experiment, options, &error) || judge(list, &experiment, &error))
        checklist_fail(list, "self-test", &error);
    if (plant_remove(&experiment.plant, &error))
        checklist_fail(list, "clean-up", &error);
    interval_free(experiment.interval);
}
