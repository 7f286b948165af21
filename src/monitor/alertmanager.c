/* The alerts are those of release/prometheus/schedblame.alerts.yml, with the same waits. */
#include "monitor/alertmanager.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "output/page.h"

#include <stdlib.h>

#define API_PATH "/api/v2/alerts"
#define MINUTE_NS (60 * NS_PER_S)
/* An alert that ended with a short incident would be over before its group's wait, and never sent.
 */
#define LINGER_NS (5 * MINUTE_NS)
#define STARVED_RATIO 0.65

struct alert {
    const char *name; /* NULL for none */
    const char *severity;
};

static struct alert alert_for(const struct incident *incident)
{
    static const char *const unusual[HARM_KINDS] = {
        [HARM_OTHERS] = "SchedblameContention",
        [HARM_LIMIT] = "SchedblameThrottled",
        [HARM_ITSELF] = "SchedblameSelfContention",
        [HARM_HOST] = "SchedblameHostInterference",
    };
    bool is_its_own = incident->kind == HARM_LIMIT || incident->kind == HARM_ITSELF;
    uint64_t duration_ns = incident_duration_ns(incident);

    if (!incident->is_usual)
        return (struct alert){unusual[incident->kind], "warning"};
    if (is_its_own && duration_ns >= 15 * MINUTE_NS)
        return (struct alert){"SchedblameAlwaysShortOfCPU", "info"};
    if (!is_its_own && duration_ns >= 2 * MINUTE_NS && incident_ratio(incident) > STARVED_RATIO)
        return (struct alert){"SchedblameStarved", "warning"};
    return (struct alert){0};
}

void alertmanager_complete_url(struct http_url *url)
{
    text_remove_suffix(url->target, "/");
    text_remove_suffix(url->target, API_PATH);
    size_t length = strlen(url->target);
    text_copy(url->target + length, sizeof(url->target) - length, API_PATH);
}

bool alert_is_due(const struct incident *incident, int64_t *alerted_wall_ns)
{
    if (!alert_for(incident).name)
        return false;
    if (!alerted_wall_ns)
        return true;
    /* Unsigned, so that it is due after the clock has stepped back too. */
    if ((uint64_t)(incident->end_wall_ns - *alerted_wall_ns) < MINUTE_NS)
        return false;
    *alerted_wall_ns = incident->end_wall_ns;
    return true;
}

static void write_if_known(struct json *json, const char *key, const char *text)
{
    if (text)
        json_string(json, key, text);
}

/* The largest of many small culprits, or the kernel, is nobody to evict. Nor is a newcomer's. */
static const char *culprit_to_name(const struct incident *incident)
{
    const struct incident_culprit *top = incident->culprits;

    if (incident->is_usual || !incident->culprit_count || top->identity->kind > KIND_HOST ||
        top->identity->key == KEY_SMALL_NEIGHBORS ||
        2 * incident_culprit_harm_ns(top) <= incident_harm_ns(incident))
        return NULL;
    return top->identity->labels[LABEL_NAME];
}

static void write_annotations(struct json *json, const struct incident *incident)
{
    const char *culprit = culprit_to_name(incident);
    char *cause = incident->kind ? incident_cause_words(incident) : NULL;
    char *summary =
        format_string("%s lost %.0f%% of its demand to %s", incident->victim->labels[LABEL_NAME],
                      100 * incident_ratio(incident), cause ?: culprit ?: "others");
    struct memstream line;

    json_string(json, "summary", summary);
    write_if_known(json, "culprit", culprit);
    incident_print_text(memstream_begin(&line), incident);
    text_remove_suffix(memstream_end(&line), "\n");
    json_string(json, "description", line.bytes);
    free(line.bytes);
    free(summary);
    free(cause);
}

/* Labels tell alerts apart. A culprit is none, or the first would stay accused beside the next. */
static void write_labels(struct json *json, const struct incident *incident)
{
    const char *const *labels = incident->victim->labels;
    struct alert alert = alert_for(incident);

    json_string(json, "alertname", alert.name);
    json_string(json, "severity", alert.severity);
    json_string(json, "instance", incident->host);
    json_string(json, "name", labels[LABEL_NAME]);
    json_string(json, "workload", labels[LABEL_WORKLOAD] ?: labels[LABEL_NAME]);
    write_if_known(json, "namespace", labels[LABEL_NAMESPACE]);
    write_if_known(json, "pod", labels[LABEL_POD]);
    write_if_known(json, "container", labels[LABEL_CONTAINER]);
}

int alertmanager_post(const struct webhook *webhook, const struct incident *incident,
                      struct error *error)
{
    struct memstream body;
    struct json json = {.out = memstream_begin(&body)};

    json_begin_array(&json, NULL);
    json_begin_object(&json, NULL);
    json_begin_object(&json, "labels");
    write_labels(&json, incident);
    json_end_object(&json);
    json_begin_object(&json, "annotations");
    write_annotations(&json, incident);
    json_end_object(&json);
    json_time(&json, "startsAt", incident->start_wall_ns);
    json_time(&json, "endsAt", incident->end_wall_ns + (int64_t)LINGER_NS);
    json_end_object(&json);
    json_end_array(&json);

    int result = webhook_post(webhook, memstream_end(&body), error);
    free(body.bytes);
    return result;
}
