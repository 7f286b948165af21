#include "monitor/metrics.h"

#include "base/memory.h"
#include "base/units.h"
#include "model/verdict.h"

#include <stdlib.h>

_Static_assert(TERM_COUNT <= SERIES_VALUES, "a series holds every term");

/* Nearly every two workloads delay each other a little, which is not worth a series. */
#define LEAST_PAIR_NS NS_PER_MS
/* A short-lived cgroup gets a series only if its demand in one interval reaches this. */
#define LEAST_SHORT_LIVED_NS (10 * NS_PER_MS)
/* Long enough for any usual scrape interval to see an incident of one second. */
#define INCIDENT_SHOWN_NS (300 * NS_PER_S)
#define INCIDENTS_SHOWN 1024

const struct metrics_limits default_metrics_limits = {
    .workloads = 1024,
    .pairs = 1024,
    .expiry_ns = 600 * NS_PER_S,
};

static char *pair_labels(const char *victim, const struct party_labels *culprit, bool realtime)
{
    return format_string("%s,%s%s", victim, culprit->as_culprit,
                         realtime ? ",culprit_realtime=\"true\"" : "");
}

static void add_host(struct host_totals *host, const struct interval *interval)
{
    host->measured_ns += interval->duration_ns;
    host->blind_ns += interval_lost_too_much(interval) ? interval->duration_ns : 0;
    host->busy_ns += interval->busy_ns;
    host->interrupted_ns += interval->interrupted_ns;
    host->stolen_ns += interval->stolen_ns;
    for (size_t i = 0; i < LOSS_COUNT; i++)
        host->losses[i] += interval->losses[i];
    host->end_wall_ns = interval->end_wall_ns;
    host->sample = interval->sample;
    host->knowledge = interval->knowledge;
    host->cpu_count = interval->cpu_count;
    host->unmeasured_workloads = 0;
    for (size_t i = 0; i < interval->row_count; i++)
        host->unmeasured_workloads += (interval->rows[i].blind_spots & BLIND_CAPACITY) != 0;
}

/* While two containers share a name, the series goes on describing the one that came first. */
static void describe(struct metrics *metrics, struct series *series,
                     const struct identity *identity, const struct row *row)
{
    const struct identity *old = series->identity;

    if (old && old->key != identity->key && label_cache_is_current(&metrics->labels, old))
        return;
    series->identity = identity_hold(identity);
    series->blind_spots = row->blind_spots;
    if (old)
        identity_release(old);
}

static void add_waits(struct series *series, const struct histogram *waits)
{
    for (unsigned i = 0, bucket = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (!waits->counts[i])
            continue;
        uint64_t ns = histogram_middle_ns(i);

        while (ns > wait_bucket_end_ns(bucket))
            bucket++;
        series->values[TERM_WAITS + bucket] += waits->counts[i];
        series->values[TERM_WAITS_NS] += waits->counts[i] * ns;
    }
}

static struct series *add_terms(struct metrics *metrics, const struct identity *identity,
                                const struct row *row)
{
    const struct party_labels *labels = label_cache_get(&metrics->labels, identity);
    bool lasts = labels->age >= LABELS_LASTING_AGE;
    uint64_t demand_ns = row_demand_ns(row);
    struct series *series = series_touch(&metrics->workloads, labels->key, demand_ns,
                                         lasts || demand_ns >= LEAST_SHORT_LIVED_NS);

    if (series && !series->labels)
        series->labels = copy_string(labels->as_victim);
    if (series)
        describe(metrics, series, identity, row);
    else
        series = &metrics->other;
    series->values[TERM_RUN] += row->run_ns;
    series->values[TERM_INTERNAL] += row->internal_ns;
    series->values[TERM_EXTERNAL] += row->external_ns;
    series->values[TERM_THROTTLED] += row->throttled_ns;
    series->values[TERM_IDLE_WAKE] += row->idle_wake_ns;
    series->values[TERM_HANDOFF] += row->handoff_ns;
    add_waits(series, &row->waits);
    return series;
}

static void add_blame(struct metrics *metrics, struct series *victim,
                      const struct interval *interval, const struct row *row)
{
    uint64_t unpaired_ns = row->external_ns, unpaired_handoff_ns = row->handoff_ns;

    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct culprit *culprit = &row->culprits[i];
        if (interval->parties[culprit->party].identity->key == KEY_SMALL_NEIGHBORS)
            continue;
        const struct party_labels *labels =
            label_cache_get(&metrics->labels, interval->parties[culprit->party].identity);
        uint64_t key = hash_bytes(victim->key + culprit->realtime, &labels->key, sizeof(key));
        struct series *pair = series_touch(&metrics->pairs, key, culprit_harm_ns(culprit),
                                           culprit->ns >= LEAST_PAIR_NS);
        if (!pair)
            continue;
        if (!pair->labels)
            pair->labels = pair_labels(victim->labels ? victim->labels : OTHER_VICTIM, labels,
                                       culprit->realtime);
        pair->values[PAIR_BLAME] += culprit->ns;
        pair->values[PAIR_HANDOFF] += culprit->handoff_ns;
        unpaired_handoff_ns -= culprit->handoff_ns;
        unpaired_ns -= min_u64(unpaired_ns, culprit->ns);
    }
    victim->values[TERM_UNPAIRED + PAIR_BLAME] += unpaired_ns;
    victim->values[TERM_UNPAIRED + PAIR_HANDOFF] += unpaired_handoff_ns;
}

void metrics_add(struct metrics *metrics, const struct interval *interval,
                 const struct metrics_limits *limits, const struct selector *selector)
{
    metrics->workloads.limits = (struct series_limits){limits->workloads, limits->expiry_ns};
    metrics->pairs.limits = (struct series_limits){limits->pairs, limits->expiry_ns};
    metrics->incidents.limits = (struct series_limits){INCIDENTS_SHOWN, INCIDENT_SHOWN_NS};
    metrics->contentions.limits = metrics->incidents.limits;
    series_age(&metrics->workloads, interval->duration_ns);
    series_age(&metrics->pairs, interval->duration_ns);
    series_age(&metrics->incidents, interval->duration_ns);
    series_age(&metrics->contentions, interval->duration_ns);
    label_cache_age(&metrics->labels);

    add_host(&metrics->host, interval);
    for (size_t i = 0; i < interval->row_count; i++) {
        const struct row *row = &interval->rows[i];
        const struct identity *identity = interval->parties[row->party].identity;
        if (selector_matches(selector, identity))
            add_blame(metrics, add_terms(metrics, identity, row), interval, row);
    }
}

static void set_incident_values(struct series *series, const struct incident *incident)
{
    series->values[INCIDENT_ONGOING] = incident->ongoing;
    series->values[INCIDENT_START_NS] = (uint64_t)incident->start_wall_ns;
    series->values[INCIDENT_END_NS] = (uint64_t)incident->end_wall_ns;
    series->values[INCIDENT_DEMAND_NS] = incident_demand_ns(incident);
    series->values[INCIDENT_LOST_NS] = incident_harm_ns(incident);
    series->values[INCIDENT_CULPRIT_NS] = incident->culprit_count
                                              ? incident_culprit_harm_ns(incident->culprits)
                                              : incident_harm_ns(incident);
    series->values[INCIDENT_LONGEST_NS] = incident->longest_wait_ns;
}

/* Users alert on these as "a neighbour took far more than usual", so they hold no other kind. */
static void show_contention(struct metrics *metrics, const struct incident *incident)
{
    const struct party_labels *victim = label_cache_get(&metrics->labels, incident->victim);
    struct series *series =
        series_touch(&metrics->contentions, victim->key, incident_harm_ns(incident), true);

    if (!series)
        return;
    const struct incident_culprit *top = incident->culprits;
    free(series->labels);
    series->labels =
        incident->culprit_count
            ? pair_labels(victim->as_victim, label_cache_get(&metrics->labels, top->identity),
                          top->realtime)
            : format_string("%s," OTHER_CULPRIT, victim->as_victim);
    set_incident_values(series, incident);
}

void metrics_show_incident(struct metrics *metrics, const struct incident *incident, bool is_new)
{
    const struct party_labels *victim = label_cache_get(&metrics->labels, incident->victim);
    char *labels = format_string("%s,cause=\"%s\",unusual=\"%s\"", victim->as_victim,
                                 verdict_name(incident_cause(incident)),
                                 incident->is_usual ? "false" : "true");
    struct series *series = series_touch(&metrics->incidents, hash_string(victim->key, labels),
                                         incident_harm_ns(incident), true);

    metrics->host.incidents += is_new;
    if (series) {
        free(series->labels);
        series->labels = labels;
        set_incident_values(series, incident);
    } else {
        free(labels);
    }
    if (incident->kind == HARM_OTHERS && !incident->is_usual)
        show_contention(metrics, incident);
}

void metrics_free(struct metrics *metrics)
{
    series_free(&metrics->workloads);
    series_free(&metrics->pairs);
    series_free(&metrics->incidents);
    series_free(&metrics->contentions);
    label_cache_free(&metrics->labels);
}
