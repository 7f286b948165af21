/* `schedblame record`: cuts an interval every second, and hands it to the monitor. */
#include "base/units.h"
#include "blame/collector.h"
#include "cli/interval_timer.h"
#include "commands/command.h"
#include "confine/confine.h"
#include "confine/thread.h"
#include "monitor/http.h"
#include "monitor/monitor.h"
#include "monitor/sink.h"
#include "os/clock.h"
#include "os/signals.h"
#include "output/message.h"

#include <signal.h>
#include <unistd.h>

/* Fewer victim-culprit pairs than `blame` allows, because `record` queues many intervals. */
#define PAIRS_PER_SECOND 65536
#define MOST_CUTS_DEFERRED 2

struct record_run {
    struct collector *collector;
    struct monitor *monitor;
    bool ends_with_stdout;
};

/* Returns 1 if it is time to stop, 0 at the deadline, -1 on failure. */
static int collect_until(const struct record_run *run, uint64_t deadline_ns, struct error *error)
{
    while (!signals_stop_requested()) {
        struct pollfd watched[] = {signals_watch(), closed_stdout_watch()};
        int ready = collector_wait(run->collector, deadline_ns, watched,
                                   run->ends_with_stdout ? 2 : 1, error);

        if (ready <= 0)
            return ready;
        if (watched[1].revents)
            break;
        if (signals_next() == SIGHUP && !signals_stop_requested())
            monitor_reload(run->monitor);
    }
    return 1;
}

static int collect(struct record_run *run, uint64_t duration_ns, struct error *error)
{
    struct interval_timer timer = {.interval_ns = NS_PER_S, .duration_ns = duration_ns};

    interval_timer_start(&timer, clock_monotonic_ns());
    for (int deferred = 0;;) {
        int stop = collect_until(run, timer.deadline_ns, error);

        if (stop < 0)
            return -1;
        /* If the monitor is behind, defer the cut, which would take more CPU time from it. */
        if (!stop && monitor_is_behind(run->monitor) && deferred++ < MOST_CUTS_DEFERRED &&
            interval_timer_advance(&timer, clock_monotonic_ns()))
            continue;
        deferred = 0;
        collector_set_sample(run->collector, monitor_sample(run->monitor));

        struct interval *interval = collector_cut(run->collector, CUT_NAMES_TIMEOUT_NS, error);
        if (!interval)
            return -1;
        monitor_add(run->monitor, interval);
        if (stop || !interval_timer_advance(&timer, clock_monotonic_ns()))
            return 0;
    }
}

static bool only_prints(const struct record_settings *settings)
{
    return !settings->config_path && !settings->directory && !settings->textfile &&
           !settings->listen && !settings->webhook && !settings->alertmanager && !settings->journal;
}

static unsigned grants_to_post(const char *address)
{
    struct http_url url;
    struct error ignored;

    if (!address || http_parse_url(address, &url, &ignored) < 0)
        return 0;
    return MAY(WEBHOOK) | (http_is_ip_address(url.endpoint.host) ? 0 : MAY(RESOLVE));
}

static unsigned asked_for_outputs(const struct record_settings *settings)
{
    /* A filter can never be widened, and a reload may turn on any output. */
    if (settings->config_path)
        return MAY(RELOAD) | MAY(STORE) | MAY(SERVE) | MAY(WEBHOOK) | MAY(RESOLVE) | MAY(JOURNAL);
    return (settings->directory || settings->textfile ? MAY(STORE) : 0) |
           (settings->listen ? MAY(BIND) | MAY(SERVE) : 0) | grants_to_post(settings->webhook) |
           grants_to_post(settings->alertmanager) | (settings->journal ? MAY(JOURNAL) : 0);
}

static int record(int argc, char **argv)
{
    struct record_settings *settings;
    struct error error;
    int status = record_settings_parse(&record_command, argc, argv, &settings);

    if (status != OPTIONS_PARSED)
        return status;
    trace_start(&settings->trace, NULL, POLICY_RECORD, asked_for_outputs(settings));
    thread_raise_priority();
    if (signals_open(&error) < 0) {
        record_settings_free(settings);
        return print_error(&error);
    }
    /* Only from a terminal can SIGHUP mean that the user has left. */
    if (settings->config_path || !isatty(STDERR_FILENO))
        signals_catch(SIGHUP);

    /* The outputs open first: a slow disk would otherwise leave the tracer's log unread. */
    struct record_run run = {.ends_with_stdout = only_prints(settings)};
    run.monitor = monitor_open(settings, &error);
    if (!run.monitor)
        return print_error(&error);
    struct trace_options options = settings->trace;
    options.max_pairs = PAIRS_PER_SECOND;
    run.collector = collector_open_with(&options, monitor_listener(run.monitor), false, &error);
    confine_end(UNTIL_ATTACHED);
    if (run.collector && isatty(STDERR_FILENO))
        notify("measuring");

    bool failed = !run.collector || collect(&run, settings->duration_ns, &error) < 0;
    if (run.collector)
        collector_close(run.collector);
    /* SIGTERM is how a service manager restarts it. */
    bool finished = monitor_close(run.monitor, failed || signals_stop_number() == SIGTERM);
    if (failed)
        return print_error(&error);
    return finished ? EXIT_DONE : EXIT_FAILED;
}

const struct command record_command = {
    .name = "record",
    .arguments = "[NAME...]",
    .summary = "stay on: incidents, recordings and Prometheus metrics",
    .run = record,
    .details = "An incident is a stretch in which a workload waits behind others far more than\n"
               "usual, loses much of its CPU time to any cause, or has one long wait. Each is\n"
               "printed as it opens and as it ends, and with --dir its worst moment is captured.\n"
               "NAME, -n, --qos and --cgroup choose who gets incidents and metrics; recordings\n"
               "hold everyone.\n",
};
