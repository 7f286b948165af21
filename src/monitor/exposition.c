#include "monitor/exposition.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "model/verdict.h"
#include "output/page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The metric being written. Its HELP and TYPE lines are written with its first sample. */
struct metric_writer {
    FILE *out;
    const char *name;
    const char *help;
    const char *type;
};

static void begin(struct metric_writer *writer, const char *name, const char *help)
{
    writer->name = name;
    writer->help = help;
    writer->type = text_ends_with(name, "_total") ? "counter" : "gauge";
}

static void write_name(struct metric_writer *writer)
{
    if (writer->help)
        fprintf(writer->out, "# HELP schedblame_%s %s\n# TYPE schedblame_%s %s\n", writer->name,
                writer->help, writer->name, writer->type);
    writer->help = NULL;
    fputs("schedblame_", writer->out);
    fputs(writer->name, writer->out);
}

/* `labels` may be NULL. */
static FILE *sample(struct metric_writer *writer, const char *labels)
{
    write_name(writer);
    if (labels)
        fprintf(writer->out, "{%s}", labels);
    return writer->out;
}

static void write_seconds(FILE *out, uint64_t ns)
{
    fprintf(out, "%" PRIu64 ".%09" PRIu64, ns / NS_PER_S, ns % NS_PER_S);
}

static void end_seconds(FILE *out, uint64_t ns)
{
    putc(' ', out);
    write_seconds(out, ns);
    putc('\n', out);
}

static void end_count(FILE *out, uint64_t count)
{
    fprintf(out, " %" PRIu64 "\n", count);
}

static void end_share(FILE *out, uint64_t part, uint64_t whole)
{
    fprintf(out, " %.6g\n", whole ? (double)part / (double)whole : 0);
}

/* A metric with one sample and no labels. */
static FILE *single(struct metric_writer *writer, const char *name, const char *help)
{
    begin(writer, name, help);
    return sample(writer, NULL);
}

static void write_terms(struct metric_writer *writer, const struct metrics *metrics)
{
    static const char *const terms[][2] = {
        [TERM_RUN] = {"run_seconds_total", "CPU time that the workload ran."},
        [TERM_INTERNAL] = {"internal_seconds_total", "CPU time that it waited behind itself."},
        [TERM_EXTERNAL] = {"external_seconds_total", "CPU time that it waited behind others."},
        [TERM_THROTTLED] = {"throttled_seconds_total",
                            "CPU time that a CPU limit or a real-time budget stopped it."},
        [TERM_IDLE_WAKE] = {"idle_wake_seconds_total",
                            "CPU time that it waited for an idle CPU to wake."},
        [TERM_HANDOFF] = {"handoff_seconds_total",
                          "The part of its wait behind others that was hand-offs, and no harm."},
    };

    for (size_t term = 0; term < COUNT_OF(terms); term++) {
        begin(writer, terms[term][0], terms[term][1]);
        for (size_t i = 0; i < metrics->workloads.count; i++) {
            const struct series *series = metrics->workloads.all[i];
            end_seconds(sample(writer, series->labels), series->values[term]);
        }
        end_seconds(sample(writer, OTHER_VICTIM), metrics->other.values[term]);
    }
}

static void write_histogram(struct metric_writer *writer, const char *labels,
                            const struct series *series)
{
    uint64_t count = 0;

    for (unsigned bucket = 0; bucket < WAIT_BUCKETS; bucket++) {
        uint64_t end_ns = wait_bucket_end_ns(bucket);

        write_name(writer);
        fprintf(writer->out, "_bucket{%s,le=\"", labels);
        if (end_ns == UINT64_MAX)
            fputs("+Inf", writer->out);
        else
            write_seconds(writer->out, end_ns);
        fputs("\"}", writer->out);
        end_count(writer->out, count += series->values[TERM_WAITS + bucket]);
    }
    write_name(writer);
    fprintf(writer->out, "_sum{%s}", labels);
    end_seconds(writer->out, series->values[TERM_WAITS_NS]);
    write_name(writer);
    fprintf(writer->out, "_count{%s}", labels);
    end_count(writer->out, count);
}

static void write_waits(struct metric_writer *writer, const struct metrics *metrics)
{
    if (!(metrics->host.knowledge & KNOWS_SINGLE_WAITS))
        return;
    begin(writer, "wait_seconds", "The lengths of its threads' waits for a CPU.");
    writer->type = "histogram";
    for (size_t i = 0; i < metrics->workloads.count; i++)
        write_histogram(writer, metrics->workloads.all[i]->labels, metrics->workloads.all[i]);
    write_histogram(writer, OTHER_VICTIM, &metrics->other);
}

/* Both values have the same series, so that one can be subtracted from the other. */
static void write_unpaired(struct metric_writer *writer, const char *labels,
                           const struct series *victim, enum pair_value value)
{
    if (!victim->values[TERM_UNPAIRED + PAIR_BLAME])
        return;
    write_name(writer);
    fprintf(writer->out, "{%s," OTHER_CULPRIT "}", labels);
    end_seconds(writer->out, victim->values[TERM_UNPAIRED + value]);
}

static void write_blame(struct metric_writer *writer, const struct metrics *metrics)
{
    static const char *const values[PAIR_VALUES][2] = {
        [PAIR_BLAME] = {"blame_seconds_total",
                        "CPU time that the culprit ran while the workload waited."},
        [PAIR_HANDOFF] = {"blame_handoff_seconds_total",
                          "The part of the blame that was hand-offs, and no harm."},
    };

    for (enum pair_value value = 0; value < PAIR_VALUES; value++) {
        begin(writer, values[value][0], values[value][1]);
        for (size_t i = 0; i < metrics->pairs.count; i++) {
            const struct series *pair = metrics->pairs.all[i];
            end_seconds(sample(writer, pair->labels), pair->values[value]);
        }
        for (size_t i = 0; i < metrics->workloads.count; i++) {
            const struct series *series = metrics->workloads.all[i];
            write_unpaired(writer, series->labels, series, value);
        }
        write_unpaired(writer, OTHER_VICTIM, &metrics->other, value);
    }
}

static void write_descriptions(struct metric_writer *writer, const struct series_table *workloads)
{
    begin(writer, "workload_info", "The cgroup, pod and image that the workload now is. Always 1.");
    for (size_t i = 0; i < workloads->count; i++) {
        write_name(writer);
        fprintf(writer->out, "{%s", workloads->all[i]->labels);
        labels_write_instance(writer->out, workloads->all[i]->identity);
        fputs("} 1\n", writer->out);
    }
    begin(writer, "workload_blind", "1 for a workload that may wait more than its counters say.");
    for (size_t i = 0; i < workloads->count; i++) {
        const struct series *series = workloads->all[i];
        if (!series->blind_spots)
            continue;
        write_name(writer);
        fprintf(writer->out, "{%s,reason=\"%s\"} 1\n", series->labels,
                reason_name(blind_spot_reason(series->blind_spots)));
    }
}

static void write_each_seconds(struct metric_writer *writer, const struct series_table *table,
                               enum incident_value value)
{
    for (size_t i = 0; i < table->count; i++)
        end_seconds(sample(writer, table->all[i]->labels), table->all[i]->values[value]);
}

static void write_each_share(struct metric_writer *writer, const struct series_table *table,
                             enum incident_value part, enum incident_value whole)
{
    for (size_t i = 0; i < table->count; i++)
        end_share(sample(writer, table->all[i]->labels), table->all[i]->values[part],
                  table->all[i]->values[whole]);
}

static void write_incidents(struct metric_writer *writer, const struct series_table *incidents)
{
    if (!incidents->count)
        return;
    begin(writer, "incident_lost_ratio", "The share of its demand lost in its latest incident.");
    write_each_share(writer, incidents, INCIDENT_LOST_NS, INCIDENT_DEMAND_NS);
    begin(writer, "incident_longest_wait_seconds", "Its longest single wait then.");
    write_each_seconds(writer, incidents, INCIDENT_LONGEST_NS);
    begin(writer, "incident_end_timestamp_seconds", "When that incident last did harm.");
    write_each_seconds(writer, incidents, INCIDENT_END_NS);
}

static void write_contentions(struct metric_writer *writer, const struct series_table *incidents)
{
    if (!incidents->count)
        return;
    begin(writer, "incident_ongoing",
          "1 while it waits behind others far more than usual, then 0.");
    for (size_t i = 0; i < incidents->count; i++)
        end_count(sample(writer, incidents->all[i]->labels),
                  incidents->all[i]->values[INCIDENT_ONGOING]);
    begin(writer, "incident_start_timestamp_seconds", "When that incident began.");
    write_each_seconds(writer, incidents, INCIDENT_START_NS);
    begin(writer, "incident_external_seconds", "Its wait behind others then, less hand-offs.");
    write_each_seconds(writer, incidents, INCIDENT_LOST_NS);
    begin(writer, "incident_contention_ratio", "That wait as a share of the workload's demand.");
    write_each_share(writer, incidents, INCIDENT_LOST_NS, INCIDENT_DEMAND_NS);
    begin(writer, "incident_culprit_ratio", "The largest culprit's share of that wait.");
    write_each_share(writer, incidents, INCIDENT_CULPRIT_NS, INCIDENT_LOST_NS);
}

/* The labels are the JSON keys, without "_ns". `times` picks the losses that are durations. */
static void write_losses(struct metric_writer *writer, const struct host_totals *host, bool times)
{
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
        const char *key = loss_name(loss);

        if (text_ends_with(key, "_ns") != times)
            continue;
        write_name(writer);
        fprintf(writer->out, "{loss=\"%.*s\"}", (int)(strlen(key) - (times ? 3 : 0)), key);
        (times ? end_seconds : end_count)(writer->out, host->losses[loss]);
    }
}

static void write_host(struct metric_writer *writer, const struct host_totals *host)
{
    end_count(single(writer, "incidents_total", "Incidents opened."), host->incidents);
    end_seconds(single(writer, "measured_seconds_total", "Time that the counters cover."),
                host->measured_ns);
    end_seconds(single(writer, "blind_seconds_total", "Time with too much lost to judge anyone."),
                host->blind_ns);
    end_seconds(single(writer, "host_busy_seconds_total", "Time that CPUs were not idle."),
                host->busy_ns);
    begin(writer, "loss_events_total", "Records, names and hook runs that were lost or late.");
    write_losses(writer, host, false);
    begin(writer, "loss_seconds_total", "CPU time that went unseen, or could not be placed.");
    write_losses(writer, host, true);
    /* 0 before the first interval, so that a recorder stuck at start looks stale, not absent. */
    end_seconds(single(writer, "last_update_timestamp_seconds", "The end of the latest interval."),
                (uint64_t)host->end_wall_ns);
    if (!host->measured_ns)
        return;
    if (host->knowledge & KNOWS_IRQ_TIME)
        end_seconds(single(writer, "host_irq_seconds_total", "CPU time that interrupts took."),
                    host->interrupted_ns);
    if (host->knowledge & KNOWS_STEAL_TIME)
        end_seconds(single(writer, "host_stolen_seconds_total", "CPU time the hypervisor took."),
                    host->stolen_ns);
    end_count(single(writer, "host_cpus", "CPUs online."), host->cpu_count);
    end_count(single(writer, "unmeasured_workloads", "Workloads past what can be followed."),
              host->unmeasured_workloads);
    fprintf(single(writer, "sample_ratio", "The probability that a slice is kept."), " %.6g\n",
            host->sample);
}

static void write_outcome(struct metric_writer *writer, const char *output, const char *outcome,
                          uint64_t count)
{
    write_name(writer);
    fprintf(writer->out, "{output=\"%s\",outcome=\"%s\"}", output, outcome);
    end_count(writer->out, count);
}

static void write_outcomes(struct metric_writer *writer, const struct monitor_health *health)
{
    begin(writer, "output_items_total", "Intervals, incidents and pages given to each output.");
    for (enum output output = 0; output < OUTPUT_COUNT; output++) {
        const char *name = health->outputs[output].name;
        const struct sink_counts *counts = &health->outputs[output].counts;

        write_outcome(writer, name, "delivered", counts->delivered);
        write_outcome(writer, name, "failed", counts->failed);
        write_outcome(writer, name, "dropped", counts->dropped);
    }
}

static void write_health(struct metric_writer *writer, const struct metrics *metrics,
                         const struct monitor_health *health)
{
    begin(writer, "build_info", "The version of schedblame. Always 1.");
    end_count(sample(writer, "version=\"" VERSION "\""), 1);
    end_seconds(single(writer, "start_timestamp_seconds", "When the recorder started."),
                (uint64_t)health->start_wall_ns);
    end_seconds(single(writer, "process_cpu_seconds_total", "CPU time of the recorder's threads."),
                health->cpu_ns);
    end_count(single(writer, "recording_bytes", "The size of all recordings in the directory."),
              health->recording_bytes);
    end_count(single(writer, "dropped_intervals_total", "Intervals that reached no output."),
              health->dropped_intervals);
    end_count(single(writer, "config_last_reload_successful", "0 after a refused configuration."),
              !health->reload_failed);
    begin(writer, "series", "Workloads and pairs that have a series of their own.");
    end_count(sample(writer, "table=\"workloads\""), metrics->workloads.count);
    end_count(sample(writer, "table=\"pairs\""), metrics->pairs.count);
    write_outcomes(writer, health);
}

struct exposition *exposition_new(const struct metrics *metrics,
                                  const struct monitor_health *health)
{
    struct exposition *exposition = allocate(1, sizeof(*exposition));
    struct memstream text;
    struct metric_writer writer = {.out = memstream_begin(&text)};

    /* Lock the stream once, rather than in each of many thousand calls. */
    flockfile(writer.out);
    write_terms(&writer, metrics);
    write_waits(&writer, metrics);
    write_blame(&writer, metrics);
    write_descriptions(&writer, &metrics->workloads);
    write_incidents(&writer, &metrics->incidents);
    write_contentions(&writer, &metrics->contentions);
    write_host(&writer, &metrics->host);
    write_health(&writer, metrics, health);
    funlockfile(writer.out);
    exposition->bytes = memstream_end(&text);
    exposition->size = text.size;
    exposition->references = 1;
    return exposition;
}

struct exposition *exposition_hold(struct exposition *exposition)
{
    atomic_fetch_add(&exposition->references, 1);
    return exposition;
}

void exposition_release(struct exposition *exposition)
{
    if (!exposition || atomic_fetch_sub(&exposition->references, 1) != 1)
        return;
    free(exposition->bytes);
    free(exposition);
}
