/*
 * A spinner is always runnable, so the right answer is known however busy the host is: its wait is
 * its run_delay, and another spinner on the same CPU is to blame for all the time that it ran.
 */
#include "check/checks.h"

#include "check/spinners.h"
#include "confine/confine.h"
#include "model/rollup.h"
#include "model/verdict.h"
#include "os/clock.h"
#include "os/signals.h"
#include "output/format.h"

#include <string.h>

#define TIMEOUT_NS (15 * NS_PER_S)
#define TOLERANCE_PERCENT 5
/* The spinners do not start and stop at the same instant. */
#define START_SKEW_NS (10 * NS_PER_MS)

struct self_test {
    struct spinners spinners;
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

static int watch_spinners(struct spinners *spinners, struct collector *collector,
                          struct rollup *rollup, struct error *error)
{
    uint64_t start_ns = clock_monotonic_ns();

    if (spinners_start(spinners, error))
        return -1;
    for (enum spinner_role role = 0; role < SPINNER_COUNT;) {
        struct pollfd watched[] = {spinners_pollfd(spinners, role), signals_watch()};

        if (collector_wait(collector, clock_monotonic_ns() + NS_PER_S, watched, 2, error) < 0 ||
            add_cut(collector, rollup, error))
            return -1;
        while (signals_next())
            continue;
        if (signals_stop_requested())
            return fail(error, ERROR_FAILED, "interrupted");
        if (watched[0].revents && spinners_collect(spinners, role++, error))
            return -1;
        if (clock_monotonic_ns() > start_ns + TIMEOUT_NS)
            return fail(error, ERROR_FAILED,
                        "its loads got no CPU time; run `schedblame` to see who has it all");
    }
    return 0;
}

static int measure(struct self_test *test, const struct trace_options *options, struct error *error)
{
    struct spinners *spinners = &test->spinners;
    struct collector *collector = collector_open(options, error);

    if (!collector)
        return -1;
    confine_end(UNTIL_ATTACHED);
    struct rollup *rollup = rollup_new(0);
    int status = watch_spinners(spinners, collector, rollup, error);
    test->interval = rollup_take(rollup);
    test->throttled_ns =
        cgroup_throttled_ns(spinners->hierarchy, spinners->each[SPINNER_LIMITED].cgroup);
    rollup_free(rollup);
    collector_close(collector);
    return status;
}

static bool is_spinner(const struct self_test *test, uint32_t party, enum spinner_role role)
{
    const char *cgroup =
        party == NO_PARTY ? NULL : test->interval->parties[party].identity->labels[LABEL_CGROUP];

    return cgroup && !strcmp(cgroup, test->spinners.each[role].cgroup);
}

static const struct row *row_of(const struct self_test *test, enum spinner_role role)
{
    for (size_t i = 0; i < test->interval->row_count; i++) {
        if (is_spinner(test, test->interval->rows[i].party, role))
            return &test->interval->rows[i];
    }
    return NULL;
}

static uint64_t blame_ns(const struct self_test *test, const struct row *row,
                         enum spinner_role role)
{
    uint64_t ns = 0;

    for (size_t i = 0; i < row->culprit_count; i++)
        ns += is_spinner(test, row->culprits[i].party, role) ? row->culprits[i].ns : 0;
    return ns;
}

/* Steal and IRQ time widen the margin, because kernels differ in which task they charge them to. */
static bool agrees(const struct self_test *test, uint64_t measured_ns, uint64_t true_ns)
{
    const struct row *victim = row_of(test, SPINNER_VICTIM);
    const struct row *culprit = row_of(test, SPINNER_CULPRIT);
    uint64_t margin_ns = true_ns * TOLERANCE_PERCENT / 100 + START_SKEW_NS + victim->stolen_ns +
                         victim->interrupted_ns + culprit->stolen_ns + culprit->interrupted_ns;

    return measured_ns <= true_ns + margin_ns && true_ns <= measured_ns + margin_ns;
}

/* The equivalent of the kernel's run_delay. */
static uint64_t waited_ns(const struct row *row)
{
    return row_lost_ns(row) + row->idle_wake_ns;
}

#define MISMEASURED "do not act on its answers on this kernel, and report this output as a bug"

/* Fails the line just added, unless `passed`. */
static void require(struct checklist *list, bool passed)
{
    if (passed)
        return;
    list->lines[list->count - 1].status = STATUS_FAILED;
    checklist_cure(list, MISMEASURED);
}

static void judge_victim(struct checklist *list, const struct self_test *test)
{
    const struct row *row = row_of(test, SPINNER_VICTIM);
    uint64_t true_ns = test->spinners.each[SPINNER_VICTIM].times.waited_ns;
    enum verdict_kind verdict = verdict_of(test->interval, row, &DEFAULT_THRESHOLDS).kind;

    checklist_add(list, "victim", STATUS_OK, "waited %s, the kernel counts %s; verdict %s",
                  format_duration(waited_ns(row)).text, format_duration(true_ns).text,
                  verdict_name(verdict));
    /* On a busy host, kernel threads or interrupts may take more time than the culprit spinner. */
    require(list, agrees(test, waited_ns(row), true_ns) &&
                      (verdict == VERDICT_NEIGHBORS || verdict == VERDICT_HOST));
}

static void judge_culprit(struct checklist *list, const struct self_test *test)
{
    const struct spinner *culprit = &test->spinners.each[SPINNER_CULPRIT];
    uint64_t blamed_ns = blame_ns(test, row_of(test, SPINNER_VICTIM), SPINNER_CULPRIT);

    checklist_add(list, "culprit", STATUS_OK, "blamed for %s, ran %s on the victim's CPU",
                  format_duration(blamed_ns).text, format_duration(culprit->times.run_ns).text);
    require(list, blamed_ns && agrees(test, blamed_ns, culprit->times.run_ns));
}

static void judge_bystander(struct checklist *list, const struct self_test *test)
{
    const struct spinner *each = test->spinners.each;
    uint64_t blamed_ns = blame_ns(test, row_of(test, SPINNER_VICTIM), SPINNER_LIMITED);

    if (each[SPINNER_LIMITED].cpu == each[SPINNER_VICTIM].cpu) {
        checklist_add(list, "bystander", STATUS_SKIPPED, "needs a second CPU");
        return;
    }
    checklist_add(list, "bystander", STATUS_OK, "blamed for %s, ran %s on another CPU",
                  format_duration(blamed_ns).text,
                  format_duration(each[SPINNER_LIMITED].times.run_ns).text);
    require(list, !blamed_ns);
}

static void judge_limit(struct checklist *list, const struct self_test *test)
{
    const struct row *row = row_of(test, SPINNER_LIMITED);
    uint64_t true_ns = test->spinners.each[SPINNER_LIMITED].times.waited_ns;

    if (!test->spinners.has_quota) {
        checklist_add(list, "limit", STATUS_SKIPPED, "this kernel has no CPU limits");
        return;
    }
    checklist_add(
        list, "limit", STATUS_OK,
        "waited %s, the kernel counts %s; throttled for %s, the kernel counts at least %s",
        format_duration(waited_ns(row)).text, format_duration(true_ns).text,
        format_duration(row->throttled_ns).text, format_duration(test->throttled_ns).text);
    /* A kernel that throttles by task starts counting only once the task has been picked again. */
    uint64_t bounded_ns = min_u64(row->throttled_ns, test->throttled_ns);
    require(list, agrees(test, waited_ns(row), true_ns) &&
                      agrees(test, bounded_ns, test->throttled_ns) &&
                      (!row->throttled_ns || is_spinner(test, row->throttled_by, SPINNER_LIMITED)));
}

static int judge(struct checklist *list, const struct self_test *test, struct error *error)
{
    for (enum spinner_role role = 0; role < SPINNER_COUNT; role++) {
        const struct row *row = row_of(test, role);

        if (row && (row->blind_spots & BLIND_CAPACITY))
            return fail(
                error, ERROR_FAILED,
                "there are more CPU groups than can be followed; raise --max-groups if you set it");
        if (!row)
            return fail(error, ERROR_FAILED, "the load in %s was not seen; " MISMEASURED,
                        test->spinners.each[role].cgroup);
    }
    if (interval_lost_too_much(test->interval))
        return fail(error, ERROR_FAILED, "too many records were lost to judge; raise --buffer");
    judge_victim(list, test);
    judge_culprit(list, test);
    judge_bystander(list, test);
    judge_limit(list, test);
    return 0;
}

void check_self_test(struct checklist *list, const struct trace_options *options)
{
    struct self_test test = {0};
    struct cgroup_layout layout;
    struct error error;

    if (!checklist_passed(list)) {
        checklist_add(list, "self-test", STATUS_SKIPPED, "not tried");
        return;
    }
    if (signals_open(&error) || cgroup_layout_read(&layout, options->root, &error)) {
        checklist_fail(list, "self-test", &error);
        return;
    }
    if (spinners_prepare(&test.spinners, &layout.cpu, &error) || measure(&test, options, &error) ||
        judge(list, &test, &error))
        checklist_fail(list, "self-test", &error);
    if (spinners_remove(&test.spinners, &error))
        checklist_fail(list, "clean-up", &error);
    interval_free(test.interval);
}
