#include "report/objects.h"

#include "answer/interval_json.h"
#include "report/text.h"

static void write_times(struct json *json, struct window window)
{
    json_time(json, "since", ns_of(window.since_ms));
    json_time(json, "until", ns_of(window.until_ms));
}

static void write_window(struct json *json, const char *key, struct window window)
{
    json_begin_object(json, key);
    write_times(json, window);
    json_end_object(json);
}

static void write_faults(struct json *json, const struct recording_faults *faults)
{
    json_begin_object(json, "recording");
    json_uint(json, "damaged_files", faults->damaged_files);
    json_uint(json, "damaged_bytes", faults->damaged_bytes);
    json_uint(json, "unfinished_files", faults->unfinished_files);
    json_uint(json, "unwritten_intervals", faults->unwritten_intervals);
    json_uint(json, "clock_steps", faults->clock_steps);
    json_uint(json, "repeated_ns", faults->repeated_ms * NS_PER_MS);
    json_end_object(json);
}

void objects_print_host(FILE *out, const struct host_window *host, const struct findings *findings)
{
    struct json json = {.out = out};

    json_begin_line(&json, "interval");
    interval_json_members(&json, findings);
    write_window(&json, "window", host->window);
    json_bool(&json, "exact", host->exact);
    json_begin_array(&json, "gaps");
    for (size_t i = 0; i < host->gaps.count; i++)
        write_window(&json, NULL, host->gaps.items[i]);
    json_end_array(&json);
    write_faults(&json, &host->faults);
    json_begin_array(&json, "incidents");
    for (size_t i = 0; i < host->incidents.count; i++) {
        json_begin_object(&json, NULL);
        incident_write_members(&json, host->incidents.items[i]);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_begin_array(&json, "setting_changes");
    for (size_t i = 0; i < host->changes.count; i++) {
        if (!host->changes.items[i].matters)
            continue;
        json_begin_object(&json, NULL);
        setting_change_write_members(&json, &host->changes.items[i]);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_line(&json);
}

void objects_print_gap(FILE *out, const char *host, struct window gap)
{
    struct json json = {.out = out};

    json_begin_line(&json, "gap");
    json_string(&json, "host", host);
    write_times(&json, gap);
    json_end_line(&json);
}

static void begin_sum(struct json *json, const struct party_sum *sum)
{
    json_begin_object(json, NULL);
    json_string(json, "name", sum->name);
    json_string(json, "kind", party_kind_name(sum->kind));
}

static void write_offender(struct json *json, const struct party_sum *offender)
{
    begin_sum(json, offender);
    json_uint(json, "taken_ns", offender->taken_ns);
    json_uint(json, "blamed_ns", offender->blamed_ns);
    json_uint(json, "hosts", offender->offender_hosts);
    json_uint(json, "victims", offender->victim_count);
    json_string(json, "chief_victim", offender->chief_victim ? offender->chief_victim->name : NULL);
    if (offender->realtime)
        json_bool(json, "realtime", true);
    json_end_object(json);
}

static void write_victim(struct json *json, const struct ranking *ranking,
                         const struct party_sum *victim)
{
    begin_sum(json, victim);
    json_uint(json, "lost_ns", victim->suffered_ns);
    json_string(json, "verdict", verdict_name(sum_verdict(victim)));
    json_string(json, "cause", ranking_cause(ranking, victim));
    json_uint(json, "hosts", victim->hosts);
    json_uint(json, "victim_hosts", victim->victim_hosts);
    json_string(json, "worst_host", victim->worst_host);
    json_uint(json, "incidents", victim->incident_count);
    json_uint(json, "run_ns", victim->run_ns);
    json_uint(json, "internal_ns", victim->internal_ns);
    json_uint(json, "external_ns", victim->external_ns);
    json_uint(json, "handoff_ns", victim->external_ns - victim->behind_others_ns);
    json_uint(json, "throttled_ns", victim->throttled_ns);
    json_end_object(json);
}

static void write_rankings(struct json *json, const struct ranking *ranking)
{
    json_begin_array(json, "offenders");
    for (size_t i = 0; i < ranking->offenders.count; i++)
        write_offender(json, ranking->offenders.items[i]);
    json_end_array(json);
    json_begin_array(json, "victims");
    for (size_t i = 0; i < ranking->victims.count; i++)
        write_victim(json, ranking, ranking->victims.items[i]);
    json_end_array(json);
}

static void write_coverage(struct json *json, const char *key, const struct fleet *fleet)
{
    json_begin_object(json, key);
    write_times(json, fleet->window);
    json_uint(json, "hosts", fleet->host_count);
    json_uint(json, "silent_hosts", fleet->silent_hosts);
    json_uint(json, "hosts_with_gaps", fleet->gapped_hosts);
    json_uint(json, "blinded_hosts", fleet->blinded_hosts);
    json_uint(json, "recorded_ns", fleet->ranking.recorded_ns);
    json_end_object(json);
}

void objects_print_fleet(FILE *out, const struct fleet *fleet, size_t unreadable_files)
{
    struct json json = {.out = out};

    json_begin_line(&json, "fleet");
    write_coverage(&json, "window", fleet);
    json_bool(&json, "exact", !fleet->abridged);
    json_uint(&json, "incident_count", fleet->incident_count);
    json_uint(&json, "unreadable_files", unreadable_files);
    write_faults(&json, &fleet->faults);
    write_rankings(&json, &fleet->ranking);
    json_end_line(&json);
}

static void write_side(struct json *json, const char *key, const struct party_sum *sum,
                       const struct change *change, uint64_t culprit_ns)
{
    if (!sum) {
        json_null(json, key);
        return;
    }
    json_begin_object(json, key);
    json_uint(json, "demand_ns", sum_demand_ns(sum));
    json_uint(json, "lost_ns", sum->harm_ns);
    json_uint(json, "internal_ns", sum->internal_ns);
    json_uint(json, "external_ns", sum->external_ns);
    json_uint(json, "handoff_ns", sum->external_ns - sum->behind_others_ns);
    json_uint(json, "throttled_ns", sum->throttled_ns);
    json_uint_or_null(json, "culprit_ns", culprit_ns, change->culprit != NULL);
    json_end_object(json);
}

void objects_write_changes(struct json *json, const struct changes *changes, size_t most)
{
    json_begin_array(json, "changes");
    for (size_t i = 0; i < min_u64(changes->count, most); i++) {
        const struct change *change = &changes->items[i];

        begin_sum(json, change->now);
        json_int(json, "excess_ns", change->excess_ns);
        json_bool(json, "notable", change->notable);
        json_string(json, "cause", change->notable ? change_cause(change) : NULL);
        json_string(json, "culprit", change->culprit ? change->culprit->name : NULL);
        write_side(json, "baseline", change->before, change, change->culprit_before_ns);
        write_side(json, "window", change->now, change, change->culprit_now_ns);
        json_end_object(json);
    }
    json_end_array(json);
}

void objects_print_changes(FILE *out, const struct changes *changes)
{
    struct json json = {.out = out};

    json_begin_line(&json, "comparison");
    write_coverage(&json, "window", changes->now);
    write_coverage(&json, "baseline", changes->before);
    objects_write_changes(&json, changes, SIZE_MAX);
    json_end_line(&json);
}
