#include "monitor/outputs.h"

#include "base/units.h"
#include "monitor/alertmanager.h"
#include "monitor/journal.h"
#include "monitor/webhook.h"
#include "os/clock.h"
#include "os/output_files.h"
#include "output/format.h"
#include "output/page.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One hog can open an incident for every workload in the same second. */
#define QUEUED_INCIDENTS 1024
#define QUEUED_INTERVALS 32
#define QUEUED_EXPOSITIONS 2
/* node_exporter is rarely root. */
#define TEXTFILE_MODE 0644

/* One second's additions travel as one item, so that many incidents cannot crowd intervals out. */
struct recording_batch {
    struct interval *interval;
    struct incident **incidents;
    size_t incident_count, incident_capacity;
    struct recording_budget budget;
    struct capture_source capture; /* its context is a flight_hold, or NULL */
};

struct recording_output {
    struct recorder *recorder;
    struct recording_budget budget;
    struct error last_error;
    bool told_of_crowding;
};

static int record_batch(void *state, void *item, struct error *error)
{
    struct recording_output *recording = state;
    const struct recording_batch *batch = item;
    struct recorder *recorder = recording->recorder;
    bool failed = false;

    if (memcmp(&recording->budget, &batch->budget, sizeof(batch->budget)) != 0)
        recorder_set_budget(recorder, &batch->budget);
    recording->budget = batch->budget;
    if (batch->interval)
        failed = recorder_add_interval(recorder, batch->interval, &recording->last_error) < 0;
    for (size_t i = 0; i < batch->incident_count; i++)
        failed |= recorder_add_incident(recorder, batch->incidents[i], &recording->last_error) < 0;
    if (batch->capture.context)
        failed |= recorder_add_capture(recorder, &batch->capture, &recording->last_error) < 0;
    if (recorder_health(recorder)->crowded_out && !recording->told_of_crowding) {
        notify("--max-size is removing recordings that are younger than --max-age; raise it to "
               "keep them for %s",
               format_duration(batch->budget.max_age_ns).text);
        recording->told_of_crowding = true;
    }

    /* Most calls write nothing, and their success is no sign that the disk has room again. */
    if (!failed && !recorder_health(recorder)->failing)
        return 0;
    *error = recording->last_error;
    return -1;
}

static uint64_t recorded_bytes(const void *state)
{
    return recorder_health(((const struct recording_output *)state)->recorder)->stored_bytes;
}

static int finish_recording(void *state, struct error *error)
{
    int result = recorder_close(((struct recording_output *)state)->recorder, error);

    free(state);
    return result;
}

static void release_batch(void *item)
{
    struct recording_batch *batch = item;

    interval_free(batch->interval);
    flight_hold_release(batch->capture.context);
    for (size_t i = 0; i < batch->incident_count; i++)
        incident_free(batch->incidents[i]);
    free(batch->incidents);
    free(batch);
}

static size_t batch_bytes(const void *item)
{
    const struct recording_batch *batch = item;

    return batch->interval ? interval_bytes(batch->interval) : 0;
}

/* Avoids stdout's FILE: a blocked write would hold its lock, and exit() would hang on that. */
static int print_incident(void *json, void *incident, struct error *error)
{
    struct memstream line;
    int result = 0;

    (*(bool *)json ? incident_print_json : incident_print_text)(memstream_begin(&line), incident);
    memstream_end(&line);
    if (write_fully(STDOUT_FILENO, line.bytes, line.size) < line.size)
        result =
            fail(error, ERROR_FAILED, "cannot write an incident to stdout: %s", strerror(errno));
    free(line.bytes);
    return result;
}

static int log_incident(void *root, void *incident, struct error *error)
{
    return journal_send(root, incident, error);
}

static int post_incident(void *webhook, void *incident, struct error *error)
{
    struct memstream body;

    incident_print_json(memstream_begin(&body), incident);
    int result = webhook_post(webhook, memstream_end(&body), error);
    free(body.bytes);
    return result;
}

static int post_alert(void *webhook, void *incident, struct error *error)
{
    return alertmanager_post(webhook, incident, error);
}

static void release_incident(void *incident)
{
    incident_free(incident);
}

static int write_exposition(void *path, void *item, struct error *error)
{
    const struct exposition *exposition = item;

    return output_file_replace(path, exposition->bytes, exposition->size, TEXTFILE_MODE, error);
}

static void release_exposition(void *exposition)
{
    exposition_release(exposition);
}

static const struct sink_type types[OUTPUT_COUNT] = {
    [OUTPUT_RECORDING] = {"recording", QUEUED_INTERVALS, record_batch, recorded_bytes,
                          finish_recording, release_batch, batch_bytes},
    [OUTPUT_STDOUT] = {"stdout", QUEUED_INCIDENTS, print_incident, .release = release_incident},
    [OUTPUT_JOURNAL] = {"journal", QUEUED_INCIDENTS, log_incident, .release = release_incident},
    [OUTPUT_WEBHOOK] = {"webhook", QUEUED_INCIDENTS, post_incident, .release = release_incident},
    [OUTPUT_ALERTMANAGER] = {"alertmanager", QUEUED_INCIDENTS, post_alert,
                             .release = release_incident},
    [OUTPUT_TEXTFILE] = {"textfile", QUEUED_EXPOSITIONS, write_exposition,
                         .release = release_exposition},
};

/* A string that changes whenever the output must be reopened. NULL if the output is off. */
static const char *destination(const struct record_settings *settings, enum output output)
{
    if (!settings)
        return NULL;
    const char *const destinations[OUTPUT_COUNT] = {
        [OUTPUT_RECORDING] = settings->directory,
        [OUTPUT_STDOUT] = settings->json ? "json" : (settings->journal ? NULL : "text"),
        [OUTPUT_JOURNAL] = settings->journal ? JOURNAL_SOCKET : NULL,
        [OUTPUT_WEBHOOK] = settings->webhook,
        [OUTPUT_ALERTMANAGER] = settings->alertmanager,
        [OUTPUT_TEXTFILE] = settings->textfile,
    };
    return destinations[output];
}

static void resume(void *detector, struct incident *incident, bool is_recent)
{
    detector_resume(detector, incident, is_recent);
}

static struct sink *open_recording(const struct record_settings *settings, struct detector *heir,
                                   struct error *error)
{
    struct recorder *recorder =
        recorder_open(settings->directory, &settings->budget, settings->trace.root, error);

    if (!recorder)
        return NULL;
    if (heir)
        recorder_hand_over(recorder, resume, heir);
    struct recording_output *recording = allocate(1, sizeof(*recording));
    recording->recorder = recorder;
    recording->budget = settings->budget;
    fail(&recording->last_error, ERROR_FAILED, "cannot write to %s", settings->directory);
    return sink_start(&types[OUTPUT_RECORDING], recording, error);
}

static struct sink *open_webhook(enum output output, const char *url, struct error *error)
{
    struct webhook webhook = {types[output].name, .timeout_ns = 5 * NS_PER_S, .pause_ns = NS_PER_S};

    if (http_parse_url(url, &webhook.url, error) < 0)
        return NULL;
    if (output == OUTPUT_ALERTMANAGER)
        alertmanager_complete_url(&webhook.url);
    return sink_start(&types[output],
                      memcpy(allocate(1, sizeof(webhook)), &webhook, sizeof(webhook)), error);
}

/* Tries the output at once where possible, so that a wrong path fails the start or the reload. */
static struct sink *open_output(enum output output, const struct record_settings *settings,
                                const struct exposition *exposition, struct detector *heir,
                                struct error *error)
{
    const struct sink_type *type = &types[output];

    switch (output) {
    case OUTPUT_RECORDING:
        return open_recording(settings, heir, error);
    case OUTPUT_WEBHOOK:
    case OUTPUT_ALERTMANAGER:
        return open_webhook(output, destination(settings, output), error);
    case OUTPUT_JOURNAL:
        if (journal_check(settings->trace.root, error) < 0)
            return NULL;
        return sink_start(type, copy_string(settings->trace.root), error);
    case OUTPUT_TEXTFILE:
        if (output_file_replace(settings->textfile, exposition->bytes, exposition->size,
                                TEXTFILE_MODE, error))
            return NULL;
        return sink_start(type, copy_string(settings->textfile), error);
    default:
        return sink_start(type, memcpy(allocate(1, sizeof(bool)), &settings->json, sizeof(bool)),
                          error);
    }
}

/* Files get a longer timeout than receivers: the recording's last write holds exact totals. */
static uint64_t stop_deadline_ns(enum output output)
{
    bool is_file = output == OUTPUT_RECORDING || output == OUTPUT_TEXTFILE;

    return clock_monotonic_ns() + (is_file ? 10 : 2) * NS_PER_S;
}

bool outputs_stop(struct outputs *outputs, enum output output)
{
    struct sink *sink = outputs->sinks[output];

    outputs->sinks[output] = NULL;
    return sink_stop(sink, stop_deadline_ns(output), &outputs->stopped_counts[output]);
}

/* If the old textfile stayed beside the new one, node_exporter would see every series twice. */
static void remove_textfile(const char *path)
{
    struct error error;
    const char *name;
    int directory = output_parent_open(path, &name, &error);

    if (directory < 0)
        return;
    unlinkat(directory, name, 0);
    close(directory);
}

int outputs_change(struct outputs *outputs, const struct record_settings *old,
                   const struct record_settings *wanted, const struct exposition *exposition,
                   struct detector *heir, struct error *error)
{
    struct outputs opened = {0};
    bool differs[OUTPUT_COUNT], failed = false;

    for (enum output output = 0; output < OUTPUT_COUNT; output++) {
        differs[output] = !same_string(destination(old, output), destination(wanted, output));
        if (!failed && differs[output] && destination(wanted, output)) {
            opened.sinks[output] = open_output(output, wanted, exposition, heir, error);
            failed = !opened.sinks[output];
        }
    }
    for (enum output output = 0; output < OUTPUT_COUNT; output++) {
        if (failed) {
            outputs_stop(&opened, output);
        } else if (differs[output]) {
            outputs_stop(outputs, output);
            outputs->sinks[output] = opened.sinks[output];
        }
    }
    if (!failed && differs[OUTPUT_TEXTFILE] && destination(old, OUTPUT_TEXTFILE))
        remove_textfile(old->textfile);
    return failed ? -1 : 0;
}

static struct recording_batch *current_batch(struct outputs *outputs)
{
    if (!outputs->batch)
        outputs->batch = allocate(1, sizeof(*outputs->batch));
    return outputs->batch;
}

void outputs_send_incident(struct outputs *outputs, const struct incident *incident)
{
    for (enum output output = OUTPUT_STDOUT; output <= OUTPUT_WEBHOOK; output++)
        if (outputs->sinks[output])
            sink_send(outputs->sinks[output], incident_copy(incident));
    outputs_record_incident(outputs, incident);
}

void outputs_send_alert(struct outputs *outputs, const struct incident *incident)
{
    if (outputs->sinks[OUTPUT_ALERTMANAGER])
        sink_send(outputs->sinks[OUTPUT_ALERTMANAGER], incident_copy(incident));
}

void outputs_send_capture(struct outputs *outputs, const char *name, struct flight_hold *hold)
{
    struct capture_source *capture = &current_batch(outputs)->capture;

    *capture = (struct capture_source){
        .size = hold->seconds[hold->count - 1].end - hold->position, flight_hold_read, hold};
    memcpy(capture->name, name, CAPTURE_NAME_SIZE);
}

void outputs_record_incident(struct outputs *outputs, const struct incident *incident)
{
    if (outputs->sinks[OUTPUT_RECORDING]) {
        struct recording_batch *batch = current_batch(outputs);
        *APPEND(batch->incidents, batch->incident_count, batch->incident_capacity) =
            incident_copy(incident);
    }
}

void outputs_send_interval(struct outputs *outputs, struct interval *interval,
                           const struct recording_budget *budget)
{
    if (!outputs->sinks[OUTPUT_RECORDING] || (!interval && !outputs->batch)) {
        interval_free(interval);
        return;
    }
    current_batch(outputs)->interval = interval;
    outputs->batch->budget = *budget;
    sink_send(outputs->sinks[OUTPUT_RECORDING], outputs->batch);
    outputs->batch = NULL;
}

void outputs_send_exposition(struct outputs *outputs, struct exposition *exposition)
{
    sink_send(outputs->sinks[OUTPUT_TEXTFILE], exposition);
}

void outputs_count(const struct outputs *outputs, struct monitor_health *health)
{
    health->recording_bytes = sink_stored_bytes(outputs->sinks[OUTPUT_RECORDING]);
    for (enum output output = 0; output < OUTPUT_COUNT; output++) {
        health->outputs[output].name = types[output].name;
        health->outputs[output].counts = outputs->stopped_counts[output];
        sink_count(outputs->sinks[output], &health->outputs[output].counts);
    }
}
