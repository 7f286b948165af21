#include "recording/incident.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"
#include "output/escape.h"
#include "output/format.h"

#include <inttypes.h>
#include <stdlib.h>

#define CULPRITS_IN_TEXT 3

struct incident *incident_copy(const struct incident *draft)
{
    struct incident *incident = allocate(1, sizeof(*incident));

    *incident = *draft;
    identity_hold(incident->victim);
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
    free(incident->culprits);
    free(incident);
}

static uint64_t demand_ns(const struct incident *incident)
{
    return incident->run_ns + incident->internal_ns + incident->external_ns +
           incident->throttled_ns;
}

double incident_ratio(const struct incident *incident)
{
    return demand_ns(incident) ? (double)incident_harm_ns(incident) / (double)demand_ns(incident)
                               : 0;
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
    uint64_t id = hash_string((uint64_t)incident->start_wall_ns, incident->host);

    /* The path, unlike the name, is known from the first second on. */
    return hash_string(id, labels[LABEL_CGROUP] ? labels[LABEL_CGROUP] : labels[LABEL_NAME]);
}

static void write_who(struct json *json, const struct identity *identity)
{
    json_string(json, "name", identity->labels[LABEL_NAME]);
    json_string(json, "cgroup", identity->labels[LABEL_CGROUP]);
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
    char id[17];

    snprintf(id, sizeof(id), "%016" PRIx64, incident_id(incident));
    json_string(json, "id", id);
    json_string(json, "host", incident->host);
    json_time(json, "start", incident->start_wall_ns);
    json_time(json, "end", incident->end_wall_ns);
    json_uint(json, "duration_ns", incident_duration_ns(incident));
    json_bool(json, "ongoing", incident->ongoing);
    write_who(json, incident->victim);
    json_uint(json, "run_ns", incident->run_ns);
    json_uint(json, "internal_ns", incident->internal_ns);
    json_uint(json, "external_ns", incident->external_ns);
    json_uint_or_null(json, "handoff_ns", incident->handoff_ns, !incident->lacks_handoffs);
    json_uint(json, "throttled_ns", incident->throttled_ns);
    json_double(json, "ratio", incident_ratio(incident));
    json_double(json, "peak_ratio", incident->peak_ratio);
    json_double(json, "baseline", incident->baseline);
    json_double(json, "threshold", incident->threshold);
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
    fprintf(out, "%s ", format_time(incident->start_wall_ns).text);
    escape_terminal(out, incident->victim->labels[LABEL_NAME]);
    fprintf(out, " %s %s of its demand to others over %s%s (%.0f%% in the worst second)",
            incident->ongoing ? "has lost" : "lost",
            format_share(incident_harm_ns(incident), demand_ns(incident)).text,
            format_duration(incident_duration_ns(incident)).text,
            incident->ongoing ? " so far" : "", 100 * incident->peak_ratio);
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
