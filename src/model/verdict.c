#include "model/verdict.h"

#include "model/entitlement.h"

/* The time that others took from a workload, by kind of culprit. */
struct time_taken {
    uint64_t neighbors_ns, realtime_ns; /* the second is part of the first */
    uint64_t kernel_ns, irq_ns, stolen_ns, forced_idle_ns;
    uint64_t unknown_ns;
};

static struct time_taken time_taken_from(const struct interval *interval, const struct row *row)
{
    struct time_taken taken = {.irq_ns = row->interrupted_ns, .stolen_ns = row->stolen_ns};
    uint64_t named_ns = 0;

    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct culprit *culprit = &row->culprits[i];
        const struct identity *who = interval->parties[culprit->party].identity;
        uint64_t ns = culprit_harm_ns(culprit);

        if (who->key == KEY_HYPERVISOR) {
            taken.stolen_ns += ns;
        } else if (who->key == KEY_FORCED_IDLE) {
            taken.forced_idle_ns += ns;
        } else if (who->kind == KIND_IRQ) {
            taken.irq_ns += ns;
        } else if (who->kind == KIND_KERNEL) {
            taken.kernel_ns += ns;
        } else if (who->kind == KIND_WORKLOAD || who->kind == KIND_HOST) {
            taken.neighbors_ns += ns;
            taken.realtime_ns += culprit->realtime ? ns : 0;
        } else {
            continue;
        }
        named_ns += ns;
    }
    taken.unknown_ns = row_behind_others_ns(row) - min_u64(named_ns, row_behind_others_ns(row));
    return taken;
}

static uint64_t queued_harm_ns(const struct row *row)
{
    return row_behind_others_ns(row) + row_behind_itself_ns(row);
}

uint64_t row_harm_ns(const struct row *row)
{
    return queued_harm_ns(row) + row->throttled_ns + row->interrupted_ns + row->stolen_ns;
}

uint64_t row_longest_ns(const struct row *row)
{
    return max_u64(row->longest_wait_ns, row->longest_throttle_ns);
}

bool row_has_realtime_limit(const struct interval *interval, const struct row *row)
{
    return row->throttled_by != NO_PARTY &&
           interval->parties[row->throttled_by].identity->key == KEY_REALTIME_LIMIT;
}

/* All the lost time may have been one workload's wait, and 10 ms a second makes a victim. */
static bool hides_a_victim(const struct interval *interval, uint64_t lost_ns)
{
    return lost_ns > interval->duration_ns / 100;
}

bool interval_lost_too_much(const struct interval *interval)
{
    return hides_a_victim(interval, interval->losses[LOSS_NS]);
}

static uint64_t unseen_ns(const struct interval *interval, const struct row *row)
{
    return interval->knowledge & KNOWS_WHOSE_LOSS
               ? min_u64(row->unseen_ns, interval->losses[LOSS_NS])
               : interval->losses[LOSS_NS];
}

/*
 * True if lost records cover over a tenth of the interval on the workload's CPUs, and either as
 * much on the average CPU, or more time than the workload was seen to lose.
 */
static bool lost_too_much_to_accuse(const struct interval *interval, const struct row *row)
{
    uint64_t mean_ns = interval->losses[LOSS_NS] / max_u64(interval->cpu_count, 1);
    uint64_t own_ns = unseen_ns(interval, row), tenth_ns = interval->duration_ns / 10;

    return own_ns > tenth_ns && (mean_ns > tenth_ns || row->unseen_ns > row_harm_ns(row));
}

/* Watching must not tip the scales against others. Where it takes enough alone, it is named. */
static bool is_steady_loss(const struct interval *interval, const struct row *row, uint64_t harm_ns,
                           const struct thresholds *thresholds)
{
    uint64_t least_ns = scale_u64(thresholds->lost_ns_per_s, interval->duration_ns, NS_PER_S);
    uint64_t watching_ns = 0;

    for (size_t i = 0; harm_ns >= least_ns && i < row->culprit_count; i++)
        if (party_runs_schedblame(&interval->parties[row->culprits[i].party]))
            watching_ns += culprit_harm_ns(&row->culprits[i]);
    return harm_ns && (double)harm_ns >= thresholds->share * (double)row_demand_ns(row) &&
           max_u64(harm_ns - watching_ns, watching_ns) >= least_ns;
}

/*
 * A single wait can include throttling, the waking of an idle CPU and time before this interval.
 * It counts against others only as far as the queueing terms bear it out.
 */
static bool queued_long(const struct row *row, const struct thresholds *thresholds)
{
    uint64_t queued_ns =
        row->longest_wait_ns - min_u64(row->longest_wait_ns, row->longest_throttle_ns);

    return min_u64(queued_ns, queued_harm_ns(row)) > thresholds->long_wait_ns;
}

static bool throttled_long(const struct row *row, const struct thresholds *thresholds)
{
    uint64_t throttle_ns = row->longest_throttle_ns;

    /* A throttle and the queueing after it are one wait, counted as whichever part is larger. */
    if (row->longest_wait_ns > throttle_ns && row->longest_wait_ns - throttle_ns < throttle_ns)
        throttle_ns = row->longest_wait_ns;
    return row->throttled_ns && min_u64(throttle_ns, row_lost_ns(row)) > thresholds->long_wait_ns;
}

static struct verdict because(enum verdict_kind kind, enum reason reason)
{
    return (struct verdict){.kind = kind, .reason = reason};
}

/* On a full host, other CPUs' odd idle moments are no room to move into. */
static enum reason pinned_or_none(const struct interval *interval, const struct row *row)
{
    uint64_t capacity_ns = interval->duration_ns * interval->cpu_count;

    return row->pinned_ns > (row->internal_ns + row->external_ns) / 2 &&
                   interval->busy_ns < capacity_ns - capacity_ns / 20
               ? REASON_PINNED
               : REASON_NONE;
}

static struct verdict throttled_verdict(const struct interval *interval, const struct row *row)
{
    return because(VERDICT_THROTTLED,
                   row_has_realtime_limit(interval, row) ? REASON_REALTIME : REASON_NONE);
}

static enum reason host_reason(const struct time_taken *taken)
{
    if (taken->forced_idle_ns > max_u64(taken->stolen_ns, max_u64(taken->irq_ns, taken->kernel_ns)))
        return REASON_FORCED_IDLE;
    if (taken->stolen_ns >= max_u64(taken->irq_ns, taken->kernel_ns))
        return REASON_STOLEN;
    return taken->irq_ns >= taken->kernel_ns ? REASON_IRQ : REASON_KERNEL;
}

bool row_used_its_limit(const struct interval *interval, const struct row *row)
{
    double cpus = identity_limit_cpus(interval->parties[row->party].identity);

    return row->throttled_ns && row->throttled_by != NO_PARTY && cpus > 0 &&
           !row_has_realtime_limit(interval, row) &&
           limit_is_used_up(cpus, (double)row->run_ns, interval->duration_ns);
}

/* Ties go against accusing a neighbour. */
static struct verdict largest_term(const struct interval *interval, const struct row *row,
                                   uint64_t throttled_ns)
{
    struct time_taken taken = time_taken_from(interval, row);
    uint64_t host_ns = taken.kernel_ns + taken.irq_ns + taken.stolen_ns + taken.forced_idle_ns;
    uint64_t outside_ns = max_u64(row_behind_others_ns(row), host_ns);

    if (throttled_ns >= max_u64(outside_ns, row_behind_itself_ns(row)))
        return throttled_verdict(interval, row);
    if (!(interval->knowledge & KNOWS_CULPRITS) || (row->blind_spots & BLIND_NO_TRACER))
        return because(VERDICT_UNKNOWN, REASON_NO_TRACER);
    /* In a group that is not followed, time under a limit looks like any other wait. */
    if (row->blind_spots & BLIND_CAPACITY)
        return because(VERDICT_UNKNOWN, REASON_CAPACITY);
    if (row_behind_itself_ns(row) >= outside_ns)
        return because(VERDICT_SELF, pinned_or_none(interval, row));
    if (throttled_ns && row_used_its_limit(interval, row))
        return (struct verdict){.kind = VERDICT_THROTTLED, .used_its_limit = true};
    if (taken.unknown_ns >= max_u64(taken.neighbors_ns, host_ns))
        return because(VERDICT_UNKNOWN, REASON_UNATTRIBUTED);
    if (host_ns >= taken.neighbors_ns)
        return because(VERDICT_HOST, host_reason(&taken));
    return because(VERDICT_NEIGHBORS, taken.realtime_ns > taken.neighbors_ns / 2
                                          ? REASON_REALTIME
                                          : pinned_or_none(interval, row));
}

enum reason blind_spot_reason(unsigned blind_spots)
{
    if (blind_spots & BLIND_NO_TRACER)
        return REASON_NO_TRACER;
    if (blind_spots & BLIND_CAPACITY)
        return REASON_CAPACITY;
    if (blind_spots & BLIND_NO_CPU_GROUP)
        return REASON_NO_CPU_GROUP;
    if (blind_spots & BLIND_REALTIME)
        return REASON_REALTIME;
    /* Also for a blind spot from a later release's recording, which has no word here. */
    return blind_spots ? REASON_UNCOUNTED : REASON_NONE;
}

static enum reason blindness(const struct interval *interval, const struct row *row)
{
    enum reason own = blind_spot_reason(row->blind_spots);

    if (!(interval->knowledge & KNOWS_CULPRITS))
        return REASON_NO_TRACER;
    /* Lost records leave tasks uncounted too. */
    return hides_a_victim(interval, unseen_ns(interval, row)) && (!own || own == REASON_UNCOUNTED)
               ? REASON_LOSS
               : own;
}

struct verdict verdict_of(const struct interval *interval, const struct row *row,
                          const struct thresholds *thresholds)
{
    bool steady = is_steady_loss(interval, row, row_harm_ns(row), thresholds),
         queued = queued_long(row, thresholds);
    bool throttled = throttled_long(row, thresholds), victim = steady || queued || throttled;
    enum reason blind = blindness(interval, row);
    struct verdict verdict;

    if (!victim && !blind &&
        is_steady_loss(interval, row, row_harm_ns(row) + row->unaccounted_ns, thresholds))
        blind = REASON_UNACCOUNTED;
    if (interval->parties[row->party].identity->kind == KIND_UNKNOWN)
        verdict = because(VERDICT_UNKNOWN, REASON_UNATTRIBUTED);
    else if (!victim && blind)
        verdict = because(VERDICT_UNKNOWN, blind);
    else if (!victim)
        verdict = because(VERDICT_HEALTHY, row_demand_ns(row) ? REASON_NONE : REASON_IDLE);
    else if (lost_too_much_to_accuse(interval, row))
        verdict = because(VERDICT_UNKNOWN, REASON_LOSS);
    else if (!steady && !queued)
        verdict = throttled_verdict(interval, row);
    else
        verdict = largest_term(interval, row, steady || throttled ? row->throttled_ns : 0);
    if (verdict.reason == REASON_UNATTRIBUTED && blind && blind != REASON_UNCOUNTED)
        verdict.reason = blind;
    verdict.victim = victim;
    verdict.spike = victim && !steady;
    verdict.diluted = verdict.spike && row_longest_ns(row) < row_harm_ns(row) / 2;
    verdict.lower_bound = blind != REASON_NONE;
    return verdict;
}

const char *verdict_name(enum verdict_kind kind)
{
    static const char *const names[VERDICT_COUNT] = {
        [VERDICT_HEALTHY] = "healthy", [VERDICT_NEIGHBORS] = "neighbors",
        [VERDICT_SELF] = "self",       [VERDICT_THROTTLED] = "throttled",
        [VERDICT_HOST] = "host",       [VERDICT_UNKNOWN] = "unknown",
    };

    return names[kind];
}

const char *reason_name(enum reason reason)
{
    static const char *const names[REASON_COUNT] = {
        [REASON_IDLE] = "idle",
        [REASON_PINNED] = "pinned",
        [REASON_REALTIME] = "realtime",
        [REASON_KERNEL] = "kernel",
        [REASON_IRQ] = "irq",
        [REASON_STOLEN] = "stolen",
        [REASON_LOSS] = "loss",
        [REASON_UNATTRIBUTED] = "unattributed",
        [REASON_NO_CPU_GROUP] = "no_cpu_group",
        [REASON_CAPACITY] = "capacity",
        [REASON_NO_TRACER] = "no_tracer",
        [REASON_UNCOUNTED] = "uncounted",
        [REASON_FORCED_IDLE] = "forced_idle",
        [REASON_UNACCOUNTED] = "unaccounted",
    };

    return names[reason];
}
