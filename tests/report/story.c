/*
 * Puts an invented host through the real recorder, as fast as it will go, and prints what the live
 * command would have said of the same seconds.
 */
#include "answer/interval_json.h"
#include "cli/options.h"
#include "output/message.h"
#include "tests/unit/made_host.h"

#include <signal.h>
#include <stdlib.h>

struct story_settings {
    struct made_host host;
    const char *directory;
    unsigned start_s, seconds, gap_at, gap_seconds, step_at, step_back_s, restart_at, live_at,
        live_seconds;
    struct recording_budget budget;
    bool killed;
};

#define FIELD(name) offsetof(struct story_settings, name)

static const struct flag flags[] = {
    {"dir", 0, "DIR", "where to record", parse_text, FIELD(directory)},
    {"host", 0, "NAME", "its name, which also seeds its noise", parse_text, FIELD(host.name)},
    {"start", 0, "S", "since the Unix epoch", parse_count, FIELD(start_s)},
    {"seconds", 0, "N", "how long", parse_count, FIELD(seconds)},
    {"workloads", 0, "N", "at least 3", parse_count, FIELD(host.workloads)},
    {"victims", 0, "N", "contended throughout", parse_number, FIELD(host.victims)},
    {"burst-at", 0, "N", "the second in which the burst starts", parse_number,
     FIELD(host.burst_at)},
    {"burst", 0, "N", "its seconds", parse_number, FIELD(host.burst_seconds)},
    {"gap-at", 0, "N", "the first second that is dropped", parse_number, FIELD(gap_at)},
    {"gap", 0, "N", "how many are", parse_number, FIELD(gap_seconds)},
    {"step-at", 0, "N", "the second before which the clock steps", parse_number, FIELD(step_at)},
    {"step-back", 0, "S", "by how much", parse_number, FIELD(step_back_s)},
    {"restart-at", 0, "N", "when the victim gets a new container", parse_number, FIELD(restart_at)},
    {"live-at", 0, "N", "the first second of the live answer", parse_number, FIELD(live_at)},
    {"live", 0, "N", "its seconds; 0 prints none", parse_number, FIELD(live_seconds)},
    {"max-size", 0, "SIZE", "of the directory", parse_size, FIELD(budget.max_bytes)},
    {"max-age", 0, "TIME", "of a file", parse_duration, FIELD(budget.max_age_ns)},
    {"odd-names", 0, NULL, "names that try to be code", parse_switch, FIELD(host.odd_names)},
    {"killed", 0, NULL, "end by SIGKILL", parse_switch, FIELD(killed)},
    {0},
};

static bool is_dropped(const struct story_settings *settings, unsigned second)
{
    return second - settings->gap_at < settings->gap_seconds;
}

static void print_live_answer(struct story_settings *settings)
{
    struct rollup *rollup = rollup_new(0);
    struct query query = {.thresholds = DEFAULT_THRESHOLDS};

    for (unsigned second = settings->live_at; second < settings->live_at + settings->live_seconds;
         second++) {
        struct interval *interval = made_host_second(&settings->host, second);

        if (!is_dropped(settings, second))
            rollup_add(rollup, interval);
        interval_free(interval);
    }

    struct interval *sum = rollup_take(rollup);
    struct findings *findings = findings_new(sum, &query);
    interval_write_json(stdout, findings);
    findings_free(findings);
    interval_free(sum);
    rollup_free(rollup);
}

static void restart_victim(struct made_host *host)
{
    const struct identity *old = host->identities[MADE_CHECKOUT];
    struct identity draft = {.key = old->key + 1000000};

    memcpy(draft.labels, old->labels, sizeof(draft.labels));
    draft.labels[LABEL_CGROUP] = "/restarted";
    draft.labels[LABEL_CONTAINER_ID] = "0123456789abcdef";
    host->identities[MADE_CHECKOUT] = identity_new(&draft);
    identity_release(old);
}

static int record(struct story_settings *settings)
{
    struct error error;
    struct recorder *recorder = recorder_open(settings->directory, &settings->budget, NULL, &error);

    if (!recorder)
        return print_error(&error);
    for (unsigned second = 0; second < settings->seconds; second++) {
        if (second == settings->step_at)
            settings->host.start_s -= settings->step_back_s;
        if (second && second == settings->restart_at)
            restart_victim(&settings->host);
        if (!is_dropped(settings, second) &&
            made_host_record(&settings->host, second, recorder, &error) < 0)
            return print_error(&error);
    }
    if (settings->killed)
        raise(SIGKILL);
    return recorder_close(recorder, &error) < 0 ? print_error(&error) : EXIT_DONE;
}

int main(int argc, char **argv)
{
    static const struct command command = {"story", "", "record an invented host", NULL, NULL};
    /* 2026-03-10 03:00:00 UTC */
    struct story_settings settings = {
        .host = {.name = "node-17", .workloads = 5}, .start_s = 1773111600, .seconds = 60};
    int status =
        options_parse(&command, (struct flag_group[]){{flags, &settings}, {0}}, argc, argv, NULL);

    if (status != OPTIONS_PARSED)
        return status;
    if (settings.host.workloads < MADE_FIRST_PLAIN ||
        settings.host.victims > settings.host.workloads)
        return usage_error(&command, "too few workloads");
    settings.host.start_s = settings.start_s;
    if (settings.live_seconds)
        print_live_answer(&settings);
    status = settings.directory ? record(&settings) : EXIT_DONE;
    made_host_free(&settings.host);
    return status;
}
