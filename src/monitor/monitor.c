#include "monitor/monitor.h"

#include "base/units.h"
#include "confine/thread.h"
#include "model/verdict.h"
#include "monitor/alertmanager.h"
#include "monitor/captures.h"
#include "monitor/outputs.h"
#include "monitor/server.h"
#include "os/clock.h"
#include "os/queue.h"
#include "output/format.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/resource.h>

/* Enough to cover the time that a reload may spend on a slow disk. */
#define QUEUED_INTERVALS 32
#define LATE_INTERVAL_NS (4 * NS_PER_S)
#define SELECTOR_CHECKS 3
#define WARNING_PAUSE_NS (600 * NS_PER_S)

struct queued_second {
    struct interval *interval;
    struct flight_second logged;
};

struct monitor {
    struct queue intervals;
    struct flight_log *flight_log;
    pthread_t thread;
    _Atomic uint64_t dropped_intervals;
    atomic_int unfinished_intervals;
    _Atomic double sample;
    atomic_bool reload_wanted;
    atomic_bool stopping;

    /* Only the monitor's thread uses the rest, while it runs. */
    struct record_settings *first_settings;
    struct record_settings *settings;
    struct detector *detector;
    struct captures captures;
    bool told_of_no_room;
    struct metrics metrics;
    struct monitor_health health;
    struct outputs outputs;
    struct server *server;
    struct exposition *exposition; /* cached until a metric changes */
    uint64_t textfile_due_ns;
    uint64_t next_warning_ns; /* in measured time */
    unsigned selector_checks_left;
};

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * NS_PER_US;
}

static struct exposition *hold_exposition(void *context)
{
    struct monitor *monitor = context;
    struct monitor_health *health = &monitor->health;
    struct rusage usage = {0};

    if (!monitor->exposition) {
        getrusage(RUSAGE_SELF, &usage);
        health->cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
        health->dropped_intervals = monitor->dropped_intervals;
        outputs_count(&monitor->outputs, health);
        monitor->exposition = exposition_new(&monitor->metrics, health);
    }
    return exposition_hold(monitor->exposition);
}

static void forget_exposition(struct monitor *monitor)
{
    exposition_release(monitor->exposition);
    monitor->exposition = NULL;
}

static void on_incident(void *context, enum incident_event event, struct incident *incident,
                        struct incident_severity *severity)
{
    struct monitor *monitor = context;
    uint64_t captured_ns = severity ? severity->captured_ns : 0;

    if (severity)
        captures_consider(&monitor->captures, incident, severity);
    metrics_show_incident(&monitor->metrics, incident, event == INCIDENT_OPENED);
    if (alert_is_due(incident, severity ? &severity->alerted_wall_ns : NULL))
        outputs_send_alert(&monitor->outputs, incident);
    if (event != INCIDENT_GREW && event != INCIDENT_AGED)
        outputs_send_incident(&monitor->outputs, incident);
    else if (event == INCIDENT_AGED || (severity && severity->captured_ns != captured_ns))
        outputs_record_incident(&monitor->outputs, incident);
}

static void save_capture(struct monitor *monitor)
{
    struct captures *captures = &monitor->captures;

    if (captures->due)
        outputs_send_capture(&monitor->outputs, captures->name, captures->due);
    captures->due = NULL;
    if (captures->lacked_room && !monitor->told_of_no_room)
        notify("an incident has no capture: its second did not fit in --flight-memory, or in a "
               "quarter of --max-size");
    monitor->told_of_no_room = captures->lacked_room;
}

/* Without a warning, the absence of incidents would be taken for a healthy host. */
static void warn_if_blind(struct monitor *monitor, const struct interval *interval)
{
    const struct host_totals *host = &monitor->metrics.host;

    if (host->measured_ns < monitor->next_warning_ns)
        return;
    if (interval_lost_too_much(interval))
        notify("%s of CPU time went unseen, so incidents may be missed; raise --buffer",
               format_duration(interval->losses[LOSS_NS]).text);
    else if (interval->duration_ns > LATE_INTERVAL_NS)
        notify("could not run for %s, so incidents and metrics are late; unless it was stopped or "
               "the machine paused, give the recorder a higher CPU weight or request",
               format_duration(interval->duration_ns - NS_PER_S).text);
    else if (host->unmeasured_workloads)
        notify("no room to follow %u workload%s, which can have no incidents; see --max-groups",
               host->unmeasured_workloads, plural(host->unmeasured_workloads));
    else
        return;
    monitor->next_warning_ns = host->measured_ns + WARNING_PAUSE_NS;
}

/* Warns of a NAME that matches nothing. That is not an error: the workload may start later. */
static void check_selector(struct monitor *monitor, const struct interval *interval)
{
    struct error error;

    if (!monitor->selector_checks_left)
        return;
    const struct identity **seen = allocate(interval->party_count, sizeof(*seen));
    for (size_t i = 0; i < interval->party_count; i++)
        seen[i] = interval->parties[i].identity;
    if (selector_check(&monitor->settings->selector, seen, interval->party_count, &error) == 0)
        monitor->selector_checks_left = 0;
    else if (--monitor->selector_checks_left == 0)
        notify("going on, but of those that have run, %s", error.text);
    free(seen);
}

static bool wants_captures(const struct record_settings *settings)
{
    return settings->directory && settings->flight_bytes;
}

static void take_second(struct monitor *monitor, const struct queued_second *second)
{
    const struct record_settings *settings = monitor->settings;
    struct interval *interval = second->interval;

    metrics_add(&monitor->metrics, interval, &settings->limits, &settings->selector);
    warn_if_blind(monitor, interval);
    check_selector(monitor, interval);
    captures_add_second(&monitor->captures, interval, second->logged,
                        wants_captures(settings) ? settings->budget.max_bytes ?: UINT64_MAX : 0);
    detector_add(monitor->detector, interval, &settings->rule, &settings->selector);
    save_capture(monitor);
    outputs_send_interval(&monitor->outputs, interval, &settings->budget);
    forget_exposition(monitor);
}

static void update_textfile(struct monitor *monitor)
{
    uint64_t now_ns = clock_monotonic_ns();

    if (!monitor->settings->textfile || now_ns < monitor->textfile_due_ns)
        return;
    outputs_send_exposition(&monitor->outputs, hold_exposition(monitor));
    /* The file is written when an interval arrives, which may be slightly before it is due. */
    monitor->textfile_due_ns = now_ns + monitor->settings->textfile_interval_ns - NS_PER_S / 2;
}

/* The old socket closes first, because the new one may want its port on a wider address. */
static int move_server(struct monitor *monitor, const char *listen, struct error *error)
{
    struct http_endpoint endpoint;

    server_close(monitor->server);
    monitor->server = NULL;
    if (!listen)
        return 0;
    if (http_parse_listen(listen, &endpoint, error) == 0)
        monitor->server = server_open(&endpoint, hold_exposition, monitor, error);
    return monitor->server ? 0 : -1;
}

/* All or nothing. The caller keeps the settings if it fails. */
static int apply(struct monitor *monitor, struct record_settings *wanted, struct error *error)
{
    struct record_settings *old = monitor->settings;
    bool moves = !monitor->server || !same_string(old->listen, wanted->listen);
    char *old_address = monitor->server ? copy_string(server_address(monitor->server)) : NULL;
    struct exposition *exposition = hold_exposition(monitor);
    struct error undo_error;
    bool failed = (moves && move_server(monitor, wanted->listen, error) < 0) ||
                  outputs_change(&monitor->outputs, old, wanted, exposition,
                                 old ? NULL : monitor->detector, error) < 0;

    if (failed && moves && move_server(monitor, old_address, &undo_error) < 0)
        notify("%s", undo_error.text);
    exposition_release(exposition);
    free(old_address);
    if (failed)
        return -1;
    if (moves && monitor->server)
        notify("serving http://%s/metrics", server_address(monitor->server));
    flight_log_switch(monitor->flight_log, wants_captures(wanted));
    monitor->sample = wanted->trace.sample;
    monitor->settings = wanted;
    monitor->selector_checks_left = SELECTOR_CHECKS;
    if (old != monitor->first_settings)
        record_settings_free(old);
    return 0;
}

static void reload(struct monitor *monitor)
{
    struct error error;

    if (!monitor->settings->config_path) {
        notify("SIGHUP changes nothing, as there is no --config file to read again");
        return;
    }
    struct record_settings *wanted = record_settings_reread(monitor->settings, &error);
    monitor->health.reload_failed = !wanted || apply(monitor, wanted, &error) < 0;
    monitor->textfile_due_ns = 0;
    forget_exposition(monitor);
    if (monitor->health.reload_failed) {
        record_settings_free(wanted);
        notify("the old settings stay: %s", error.text);
        return;
    }
    const char *fixed = record_settings_need_restart(monitor->first_settings, wanted);
    if (fixed)
        notify("reloaded %s, but '%s' changes only with a restart", wanted->config_path, fixed);
    else
        notify("reloaded %s", wanted->config_path);
}

/* Returns false when the thread should exit. */
static bool take_queued(struct monitor *monitor)
{
    queue_await(&monitor->intervals);
    bool last = monitor->stopping;

    for (struct queued_second *second; (second = queue_take(&monitor->intervals));) {
        take_second(monitor, second);
        free(second);
        monitor->unfinished_intervals--;
    }
    if (atomic_exchange(&monitor->reload_wanted, false))
        reload(monitor);
    if (!last)
        update_textfile(monitor);
    return !last;
}

static void *run(void *argument)
{
    struct monitor *monitor = argument;
    struct pollfd watched[1 + SERVER_POLLFDS];

    for (;;) {
        if (monitor->server) {
            watched[0] = (struct pollfd){.fd = monitor->intervals.ready_fd, .events = POLLIN};
            server_pollfds(monitor->server, watched + 1);
            if (poll(watched, COUNT_OF(watched), -1) > 0)
                server_serve(monitor->server, watched + 1, clock_monotonic_ns());
            if (!watched[0].revents)
                continue;
        }
        if (!take_queued(monitor))
            return NULL;
    }
}

static bool finish(struct monitor *monitor, bool may_restart)
{
    struct outputs *outputs = &monitor->outputs;

    server_close(monitor->server);
    detector_free(monitor->detector, may_restart && outputs->sinks[OUTPUT_RECORDING]);
    outputs_send_interval(outputs, NULL, monitor->settings ? &monitor->settings->budget : NULL);
    bool finished = outputs_stop(outputs, OUTPUT_RECORDING);
    for (enum output output = OUTPUT_STDOUT; output < OUTPUT_TEXTFILE; output++)
        outputs_stop(outputs, output);

    /* The textfile stops last, so that it holds the final counts of the other outputs. */
    forget_exposition(monitor);
    if (outputs->sinks[OUTPUT_TEXTFILE])
        outputs_send_exposition(outputs, hold_exposition(monitor));
    finished &= outputs_stop(outputs, OUTPUT_TEXTFILE);

    forget_exposition(monitor);
    metrics_free(&monitor->metrics);
    captures_free(&monitor->captures);
    if (monitor->settings != monitor->first_settings)
        record_settings_free(monitor->settings);
    record_settings_free(monitor->first_settings);
    free(monitor);
    return finished;
}

static int start_thread(struct monitor *monitor, struct error *error)
{
    if (queue_open(&monitor->intervals, QUEUED_INTERVALS, error) < 0)
        return -1;
    if (thread_start(&monitor->thread, run, monitor, error) == 0)
        return 0;
    queue_close(&monitor->intervals);
    return -1;
}

struct monitor *monitor_open(struct record_settings *settings, struct error *error)
{
    struct monitor *monitor = allocate(1, sizeof(*monitor));

    monitor->first_settings = settings;
    monitor->detector = detector_new(on_incident, monitor);
    monitor->captures.log = monitor->flight_log = flight_log_new(settings->flight_bytes);
    monitor->health.start_wall_ns = clock_wall_ns();
    /* Unlike getrandom(), this cannot wait early in a boot. */
    monitor->metrics.labels.seed = hash_bytes(0, (const void *)getauxval(AT_RANDOM), 16);
    if (apply(monitor, settings, error) == 0 && start_thread(monitor, error) == 0)
        return monitor;
    finish(monitor, true);
    return NULL;
}

struct blame_listener monitor_listener(const struct monitor *monitor)
{
    return (struct blame_listener){flight_log_on_event, monitor->flight_log};
}

void monitor_add(struct monitor *monitor, struct interval *interval)
{
    struct queued_second *second = allocate(1, sizeof(*second));

    *second =
        (struct queued_second){interval, flight_log_end_second(monitor->flight_log, interval)};
    if (queue_add(&monitor->intervals, second, interval_bytes(interval))) {
        monitor->unfinished_intervals++;
        return;
    }
    monitor->dropped_intervals++;
    interval_free(interval);
    free(second);
}

bool monitor_is_behind(const struct monitor *monitor)
{
    return monitor->unfinished_intervals > 0;
}

void monitor_reload(struct monitor *monitor)
{
    monitor->reload_wanted = true;
    queue_wake(&monitor->intervals);
}

double monitor_sample(const struct monitor *monitor)
{
    return monitor->sample;
}

bool monitor_close(struct monitor *monitor, bool may_restart)
{
    monitor->stopping = true;
    queue_wake(&monitor->intervals);
    pthread_join(monitor->thread, NULL);
    queue_close(&monitor->intervals);
    return finish(monitor, may_restart);
}
