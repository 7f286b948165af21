#include "monitor/incident_sums.h"

#include "base/memory.h"
#include "model/entitlement.h"
#include "model/select.h"

#include <stdlib.h>

#define MOST_CULPRITS 32

struct incident *sums_begin(enum harm_kind kind, const struct interval *interval)
{
    struct incident *sums = allocate(1, sizeof(*sums));

    sums->start_wall_ns = sums->end_wall_ns =
        interval->end_wall_ns - (int64_t)interval->duration_ns;
    sums->ongoing = true;
    sums->kind = kind;
    sums->culprits = allocate(kind ? 0 : MOST_CULPRITS, sizeof(*sums->culprits));
    memcpy(sums->host, interval->host, sizeof(sums->host));
    return sums;
}

struct incident *sums_continue(const struct incident *incident)
{
    struct incident shortened = *incident;

    shortened.culprit_count = min_u64(incident->culprit_count, MOST_CULPRITS);

    struct incident *sums = incident_copy(&shortened);
    sums->culprits = reallocate(sums->culprits, MOST_CULPRITS, sizeof(*sums->culprits));
    memset(sums->culprits + sums->culprit_count, 0,
           (MOST_CULPRITS - sums->culprit_count) * sizeof(*sums->culprits));
    sums->ongoing = true;
    sums->cut_short = false;
    return sums;
}

static void replace_identity(const struct identity **place, const struct identity *identity)
{
    identity_hold(identity);
    identity_release(*place);
    *place = identity;
}

static int largest_first(const void *left, const void *right)
{
    uint64_t a_ns = incident_culprit_harm_ns(left), b_ns = incident_culprit_harm_ns(right);

    return (a_ns < b_ns) - (a_ns > b_ns);
}

/* One that was read back from a recording has another key. */
static bool is_same_party(const struct identity *a, const struct identity *b)
{
    return a->key == b->key || (a->kind == b->kind && is_same_workload(a, b));
}

/* When the list is full, a larger new culprit replaces the smallest. Blame is never overstated. */
static void add_culprit(struct incident *sums, const struct incident_culprit *more)
{
    struct incident_culprit *place = NULL, *smallest = sums->culprits;

    for (size_t i = 0; i < sums->culprit_count && !place; i++) {
        struct incident_culprit *known = &sums->culprits[i];
        if (is_same_party(known->identity, more->identity) && known->realtime == more->realtime)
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

static void add_culprits(struct incident *sums, const struct interval *interval,
                         const struct row *row)
{
    /* In a crowd, the rest are too small to get a place. */
    for (size_t i = 0; i < min_u64(row->culprit_count, 2 * MOST_CULPRITS); i++) {
        const struct culprit *culprit = &row->culprits[i];
        add_culprit(sums, &(struct incident_culprit){interval->parties[culprit->party].identity,
                                                     culprit->realtime, culprit->ns,
                                                     culprit->handoff_ns});
    }
    qsort(sums->culprits, sums->culprit_count, sizeof(*sums->culprits), largest_first);
}

static void add_limit(struct incident *sums, const struct identity *owner)
{
    double cpus = identity_own_limit_cpus(owner);

    /* In its last second, the limit that was read may be the one that ended it. */
    if (sums->limit_cpus > 0 && (cpus <= 0 || cpus > sums->limit_cpus))
        return;
    replace_identity(&sums->held_by, owner);
    sums->limit_cpus = cpus;
}

void sums_add(struct incident *sums, const struct interval *interval, const struct row *row,
              uint64_t lost_ns)
{
    double ratio = (double)lost_ns / (double)row_demand_ns(row);

    /* If the clock was set back, its time could be before the start. */
    sums->end_wall_ns += (int64_t)interval->duration_ns;
    if (interval->end_wall_ns > sums->end_wall_ns)
        sums->end_wall_ns = interval->end_wall_ns;
    replace_identity(&sums->victim, interval->parties[row->party].identity);
    sums->run_ns += row->run_ns;
    sums->internal_ns += row->internal_ns;
    sums->external_ns += row->external_ns;
    sums->handoff_ns += row->handoff_ns;
    sums->throttled_ns += row->throttled_ns;
    if (ratio > sums->peak_ratio)
        sums->peak_ratio = ratio;
    if (sums->kind == HARM_OTHERS)
        add_culprits(sums, interval, row);
    else
        sums->lost_ns += lost_ns;
    if (sums->kind == HARM_LIMIT && row->throttled_by != NO_PARTY)
        add_limit(sums, interval->parties[row->throttled_by].identity);
    if (sums->kind == HARM_HOST && !sums->held_by)
        sums->held_by = special_identity(row->stolen_ns > row->interrupted_ns ? KEY_HYPERVISOR
                                                                              : KEY_INTERRUPTS);
}
