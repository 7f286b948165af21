/* What `schedblame record` was asked to do: its defaults, then its file, then its command line. */
#pragma once

#include "cli/options.h"
#include "model/select.h"
#include "monitor/baseline.h"
#include "monitor/metrics.h"
#include "recording/recorder.h"
#include "trace/options.h"

/* An output whose path or address is NULL is off. */
struct record_settings {
    const char *directory;
    struct recording_budget budget;
    uint64_t flight_bytes; /* 0 for no captures */
    const char *textfile;
    uint64_t textfile_interval_ns;
    const char *listen;
    const char *webhook;
    const char *alertmanager;
    bool journal;
    bool json;

    struct selector selector;
    struct anomaly_rule rule;
    struct metrics_limits limits;
    struct trace_options trace;
    uint64_t duration_ns;

    /* The sources of the settings, which the strings above point into. */
    const struct command *command;
    int argc;
    char **argv;
    const char *config_path;
    char *config_text;
};

/* Returns OPTIONS_PARSED, or the status to exit with once it has printed why. */
int record_settings_parse(const struct command *command, int argc, char **argv,
                          struct record_settings **settings);
/* New settings, from the same command line and the file as it is now. */
struct record_settings *record_settings_reread(const struct record_settings *old,
                                               struct error *error);
void record_settings_free(struct record_settings *settings);

/* A flag that differs between the two and is read only at the start, or NULL. */
const char *record_settings_need_restart(const struct record_settings *a,
                                         const struct record_settings *b);
