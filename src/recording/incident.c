#include "recording/incident.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"
#include "output/escape.h"
#include "output/format.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define CULPRITS_IN_TEXT 3

struct incident *incident_copy(const struct incident *draft)
{
    struct incident *incident = allocate(1, sizeof(*incident));

    *incident = *draft;
    identity_hold(incident->victim);
    if (incident->held_by)
        identity_hold(incident->held_by);
    incident->culprits = allocate(draft->culprit_count, sizeof(*draft->culprits));
    for (size_t i = 0; i < draft->culprit_count; i++) {
        incident->culprits[i] = draft->culprits[i];
        identity_hold(draft->culprits[i].identity);
    }
    return incident;
}

void incident_free(struct incident *incident)
{
    if (!incident)
        return;
    for (size_t i = 0; i < incident->culprit_count; i++)
        identity_release(incident->culprits[i].identity);
    identity_release(incident->victim);
    identity_release(incident->held_by);
    free(incident->culprits);
    free(incident);
}

uint64_t incident_demand_ns(const struct incident *incident)
{
    return incident->run_ns + incident->internal_ns + incident->external_ns +
           incident->throttled_ns;
}

double incident_ratio(const struct incident *incident)
{
    uint64_t demand_ns = incident_demand_ns(incident);

    return demand_ns ? (double)incident_harm_ns(incident) / (double)demand_ns : 0;
}

enum verdict_kind incident_cause(const struct incident *incident)
{
    uint64_t by_kind_ns[KIND_UNKNOWN + 1] = {0};

    if (incident->kind != HARM_OTHERS)
        return incident->kind == HARM_LIMIT    ? VERDICT_THROTTLED
               : incident->kind == HARM_ITSELF ? VERDICT_SELF
                                               : VERDICT_HOST;
    for (size_t i = 0; i < incident->culprit_count; i++)
        by_kind_ns[incident->culprits[i].identity->kind] +=
            incident_culprit_harm_ns(&incident->culprits[i]);

    uint64_t neighbors_ns = by_kind_ns[KIND_WORKLOAD] + by_kind_ns[KIND_HOST];
    uint64_t host_ns = by_kind_ns[KIND_KERNEL] + by_kind_ns[KIND_IRQ];
    if (by_kind_ns[KIND_UNKNOWN] >= max_u64(neighbors_ns, host_ns))
        return VERDICT_UNKNOWN;
    return host_ns >= neighbors_ns ? VERDICT_HOST : VERDICT_NEIGHBORS;
}

const char *incident_cause_name(const struct incident *incident)
{
    enum verdict_kind cause = incident_cause(incident);

    return cause == VERDICT_UNKNOWN ? NULL : verdict_name(cause);
}

static char *limit_words(const struct incident *incident)
{
    const struct identity *owner = incident->held_by;
    char size[64] = "";

    if (incident->limit_cpus > 0)
        snprintf(size, sizeof(size), " of %s CPU%s", format_limit(incident->limit_cpus).text,
                 incident->limit_cpus == 1 ? "" : "s");
    if (!owner)
        return copy_string("a limit");
    if (owner->key == KEY_REALTIME_LIMIT)
        return copy_string("the real-time budget");
    if (same_string(owner->labels[LABEL_CGROUP], incident->victim->labels[LABEL_CGROUP]))
        return format_string("its limit%s", size);
    return format_string("the limit%s on %s", size, owner->labels[LABEL_NAME]);
}

char *incident_cause_words(const struct incident *incident)
{
    const struct identity *who =
        incident->culprit_count ? incident->culprits->identity : incident->held_by;

    if (incident->kind == HARM_LIMIT)
        return limit_words(incident);
    if (incident->kind == HARM_ITSELF)
        return copy_string("its own threads");
    return copy_string(who ? who->labels[LABEL_NAME] : "unknown");
}

uint64_t incident_duration_ns(const struct incident *incident)
{
    return incident->end_wall_ns > incident->start_wall_ns
               ? (uint64_t)incident->end_wall_ns - (uint64_t)incident->start_wall_ns
               : 0;
}

uint64_t incident_id(const struct incident *incident)
{
    const char *const *labels = incident->victim->labels;
    uint64_t id = hash_string((uint64_t)incident->start_wall_ns + incident->kind, incident->host);

    /* The path, unlike the name, is known from the first second on. */
    return hash_string(id, labels[LABEL_CGROUP] ? labels[LABEL_CGROUP] : labels[LABEL_NAME]);
}

static void write_who(struct json *json, const struct identity *identity)
{
    json_string(json, "name", identity->labels[LABEL_NAME]);
    json_string(json, "cgroup", identity->labels[LABEL_CGROUP]);
}

static void write_limit(struct json *json, const struct incident *incident)
{
    if (incident->kind != HARM_LIMIT || !incident->held_by) {
        json_null(json, "throttled_by");
        return;
    }
    json_begin_object(json, "throttled_by");
    write_who(json, incident->held_by);
    json_double(json, "limit_cpus", incident->limit_cpus > 0 ? incident->limit_cpus : NAN);
    json_end_object(json);
}

static void write_culprits(struct json *json, const struct incident *incident)
{
    uint64_t others_ns = incident->external_ns;

    json_begin_array(json, "culprits");
    for (size_t i = 0; i < incident->culprit_count; i++) {
        const struct incident_culprit *culprit = &incident->culprits[i];
        json_begin_object(json, NULL);
        write_who(json, culprit->identity);
        json_string(json, "kind", party_kind_name(culprit->identity->kind));
        if (culprit->realtime)
            json_bool(json, "realtime", true);
        json_uint(json, "ns", culprit->ns);
        json_uint_or_null(json, "handoff_ns", culprit->handoff_ns, !incident->lacks_handoffs);
        json_end_object(json);
        others_ns -= min_u64(others_ns, culprit->ns);
    }
    json_end_array(json);
    json_uint(json, "other_culprits_ns", others_ns);
}

void incident_write_members(struct json *json, const struct incident *incident)
{
    static const char *const rules[INCIDENT_RULES] = {"baseline", "share", "long_wait"};
    bool has_baseline = incident->rule == BY_BASELINE;
    char id[17];

    snprintf(id, sizeof(id), "%016" PRIx64, incident_id(incident));
    json_string(json, "id", id);
    json_string(json, "host", incident->host);
    json_time(json, "start", incident->start_wall_ns);
    json_time(json, "end", incident->end_wall_ns);
    json_uint(json, "duration_ns", incident_duration_ns(incident));
    json_bool(json, "ongoing", incident->ongoing);
    json_bool(json, "cut_short", incident->cut_short);
    write_who(json, incident->victim);
    json_string(json, "cause", incident_cause_name(incident));
    json_string(json, "rule", rules[incident->rule]);
    json_bool(json, "unusual", !incident->is_usual);
    json_uint(json, "lost_ns", incident_harm_ns(incident));
    json_uint_or_null(json, "longest_wait_ns", incident->longest_wait_ns,
                      incident->longest_wait_ns);
    json_string(json, "capture", *incident->capture ? incident->capture : NULL);
    json_uint(json, "run_ns", incident->run_ns);
    json_uint(json, "internal_ns", incident->internal_ns);
    json_uint(json, "external_ns", incident->external_ns);
    json_uint_or_null(json, "handoff_ns", incident->handoff_ns, !incident->lacks_handoffs);
    json_uint(json, "throttled_ns", incident->throttled_ns);
    json_double(json, "ratio", incident_ratio(incident));
    json_double(json, "peak_ratio", incident->peak_ratio);
    json_double(json, "baseline", has_baseline ? incident->baseline : NAN);
    json_double(json, "threshold", has_baseline ? incident->threshold : NAN);
    write_limit(json, incident);
    write_culprits(json, incident);
}

void incident_print_json(FILE *out, const struct incident *incident)
{
    struct json json = {.out = out};

    json_begin_line(&json, "incident");
    incident_write_members(&json, incident);
    json_end_line(&json);
}

void incident_print_text(FILE *out, const struct incident *incident)
{
    char *cause = incident->kind ? incident_cause_words(incident) : copy_string("others");

    fprintf(out, "%s ", format_time(incident->start_wall_ns).text);
    escape_terminal(out, incident->victim->labels[LABEL_NAME]);
    fprintf(out, " %s %s of its demand to ", incident->ongoing ? "has lost" : "lost",
            format_share(incident_harm_ns(incident), incident_demand_ns(incident)).text);
    escape_terminal(out, cause);
    free(cause);
    fprintf(out, " over %s%s (%.0f%% in the worst second, longest wait %s)",
            format_duration(incident_duration_ns(incident)).text,
            incident->ongoing     ? " so far"
            : incident->cut_short ? ", until the recorder stopped"
                                  : "",
            100 * incident->peak_ratio, format_duration(incident->longest_wait_ns).text);
    for (size_t i = 0; i < min_u64(incident->culprit_count, CULPRITS_IN_TEXT); i++) {
        const struct incident_culprit *culprit = &incident->culprits[i];
        uint64_t ns = incident_culprit_harm_ns(culprit);

        if (!ns)
            break;
        fputs(i ? ", " : ": ", out);
        escape_terminal(out, culprit->identity->labels[LABEL_NAME]);
        fprintf(out, " %s%s", format_share(ns, incident_harm_ns(incident)).text,
                culprit->realtime ? " (real-time)" : "");
    }
    putc('\n', out);
}
