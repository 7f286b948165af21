#include "monitor/settings.h"

#include "base/units.h"
#include "model/flags.h"
#include "monitor/config.h"
#include "monitor/flight_log.h"
#include "monitor/http.h"
#include "output/message.h"

#include <stdlib.h>
#include <string.h>

#define FIELD(name) offsetof(struct record_settings, name)

static int parse_listen(const char *text, void *field, struct error *error)
{
    struct http_endpoint endpoint;

    return http_parse_listen(text, &endpoint, error) < 0 ? -1 : parse_text(text, field, error);
}

static int parse_url(const char *text, void *field, struct error *error)
{
    struct http_url url;

    return http_parse_url(text, &url, error) < 0 ? -1 : parse_text(text, field, error);
}

static int parse_budget(const char *text, void *field, struct error *error)
{
    uint64_t bytes = 0;

    if (parse_size(text, &bytes, error) < 0 || (bytes && bytes < RECORDING_MIN_BYTES))
        return fail(error, ERROR_USAGE, "a size from 1M up, such as 500M or 2G, or 0 for no limit");
    *(uint64_t *)field = bytes;
    return 0;
}

static int parse_flight_memory(const char *text, void *field, struct error *error)
{
    uint64_t bytes = 0;

    if (parse_size(text, &bytes, error) < 0 || (bytes && bytes < 1 << 20) || bytes > 1 << 30)
        return fail(error, ERROR_USAGE, "a size from 1M to 1G, such as 32M, or 0 for no captures");
    *(uint64_t *)field = bytes;
    return 0;
}

static int parse_factor(const char *text, void *field, struct error *error)
{
    char *end;
    double factor = strtod(text, &end);

    if (*end || text[strspn(text, "0123456789.")] || factor < 1 || factor > 100)
        return fail(error, ERROR_USAGE, "a number from 1 to 100, such as 1.5");
    *(double *)field = factor;
    return 0;
}

static int parse_warm_up(const char *text, void *field, struct error *error)
{
    uint64_t ns = 0;

    if (parse_duration_or_zero(text, &ns, error) < 0 || ns > BASELINE_SAMPLES * NS_PER_S)
        return fail(error, ERROR_USAGE, "a time from 0 to 10m");
    *(unsigned *)field = (unsigned)((ns + NS_PER_S - 1) / NS_PER_S);
    return 0;
}

/* A separate table, because a configuration file may not set this. */
static const struct flag config_flags[] = {
    {"config", 'c', "FILE", "read 'flag = value' lines, and again on SIGHUP", parse_text,
     FIELD(config_path)},
    {0},
};

static const struct flag own_flags[] = {
    {"dir", 0, "DIR", "write recordings here, for 'schedblame report'", parse_text,
     FIELD(directory)},
    {"max-size", 0, "SIZE", "keep at most this much of them (default 1G)", parse_budget,
     FIELD(budget.max_bytes)},
    {"max-age", 0, "TIME", "and none older than this (default 14d)", parse_duration_or_zero,
     FIELD(budget.max_age_ns)},
    {"flight-memory", 0, "SIZE", "for captures of stalls; 0 for none (default 6M to 48M)",
     parse_flight_memory, FIELD(flight_bytes)},
    {"textfile", 0, "FILE", "write metrics to this .prom file, for node_exporter", parse_text,
     FIELD(textfile)},
    {"textfile-interval", 0, "TIME", "how often (default 15s)", parse_duration,
     FIELD(textfile_interval_ns)},
    {"listen", 0, "[ADDR:]PORT", "serve /metrics, on 127.0.0.1 unless ADDR is given", parse_listen,
     FIELD(listen)},
    {"max-workloads", 0, "N", "workloads with series of their own (default 1024)", parse_number,
     FIELD(limits.workloads)},
    {"max-pairs", 0, "N", "victim-culprit pairs with one (default 1024)", parse_number,
     FIELD(limits.pairs)},
    {"series-expiry", 0, "TIME", "drop a series idle for this long (default 10m)", parse_duration,
     FIELD(limits.expiry_ns)},
    {"webhook", 0, "URL", "post incidents as JSON to this http:// URL", parse_url, FIELD(webhook)},
    {"alertmanager", 0, "URL", "raise them as alerts at this http:// Alertmanager", parse_url,
     FIELD(alertmanager)},
    {"journal", 0, NULL, "send incidents to the systemd journal, not to stdout", parse_switch,
     FIELD(journal)},
    {"factor", 0, "K", "an anomaly passes K times the usual p99 (default 1.3)", parse_factor,
     FIELD(rule.factor)},
    {"min-share", 0, "PERCENT", "and this much of the demand (default 5)", parse_percent,
     FIELD(rule.min_ratio)},
    {"min-lost", 0, "TIME", "and this much time a second (default 10ms)", parse_duration_or_zero,
     FIELD(rule.min_wait_ns_per_s)},
    {"warm-up", 0, "TIME", "learn what is usual this long first (default 60s)", parse_warm_up,
     FIELD(rule.warm_up)},
    {"long-wait", 0, "TIME", "one wait this long is an incident too (default 90ms)", parse_duration,
     FIELD(rule.long_wait_ns)},
    {"match", 0, "NAME", "the same as a NAME argument", parse_text_list, FIELD(selector.names)},
    {0},
};

/* clang-format off */
#define ALL_GROUPS(settings) {                                                     \
    {config_flags, settings}, {own_flags, settings},                               \
    {selector_flags, &(settings)->selector}, {json_flags, &(settings)->json},      \
    {duration_flags, &(settings)->duration_ns},                                    \
    {host_flags, &(settings)->trace}, {collector_flags, &(settings)->trace}, {0}}
/* clang-format on */

static struct record_settings *defaults(const struct command *command, int argc, char **argv)
{
    struct record_settings *settings = allocate(1, sizeof(*settings));

    *settings = (struct record_settings){
        .budget = {.max_bytes = UINT64_C(1) << 30, .max_age_ns = 14 * NS_PER_S * 86400},
        .flight_bytes = FLIGHT_BYTES_BY_CPUS,
        .textfile_interval_ns = 15 * NS_PER_S,
        .rule = default_anomaly_rule,
        .limits = default_metrics_limits,
        .trace.sample = 1,
        .command = command,
        .argc = argc,
        .argv = argv,
    };
    return settings;
}

static int read_command_line(struct record_settings *settings)
{
    const struct flag_group groups[] = ALL_GROUPS(settings);

    return options_parse(settings->command, groups, settings->argc, settings->argv,
                         &settings->selector.names);
}

struct record_settings *record_settings_reread(const struct record_settings *old,
                                               struct error *error)
{
    struct record_settings *settings = defaults(old->command, old->argc, old->argv);
    const struct flag_group groups[] = ALL_GROUPS(settings);

    settings->config_text = config_read(old->config_path, groups + 1, error);
    if (!settings->config_text) {
        record_settings_free(settings);
        return NULL;
    }
    /* Flags override the file. They were parsed once already, so this cannot fail. */
    read_command_line(settings);
    return settings;
}

int record_settings_parse(const struct command *command, int argc, char **argv,
                          struct record_settings **settings)
{
    struct record_settings *flags = defaults(command, argc, argv);
    struct error error;
    int status = read_command_line(flags);

    *settings = NULL;
    if (status == OPTIONS_PARSED && !flags->config_path) {
        *settings = flags;
        return status;
    }
    if (status == OPTIONS_PARSED) {
        *settings = record_settings_reread(flags, &error);
        status = *settings ? status : print_error(&error);
    }
    record_settings_free(flags);
    return status;
}

void record_settings_free(struct record_settings *settings)
{
    if (!settings)
        return;
    selector_free(&settings->selector);
    free(settings->config_text);
    free(settings);
}

const char *record_settings_need_restart(const struct record_settings *a,
                                         const struct record_settings *b)
{
    const struct trace_options *x = &a->trace, *y = &b->trace;
    const struct {
        const char *flag;
        bool same;
    } fixed[] = {
        {"btf", same_string(x->btf_path, y->btf_path)},
        {"object", x->object == y->object},
        {"root", same_string(x->root, y->root)},
        {"names", x->names == y->names},
        {"debug", x->debug == y->debug},
        {"buffer", x->buffer_kib == y->buffer_kib},
        {"max-groups", x->max_groups == y->max_groups},
        {"flight-memory", a->flight_bytes == b->flight_bytes},
        {"duration", a->duration_ns == b->duration_ns},
    };

    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (!fixed[i].same)
            return fixed[i].flag;
    return NULL;
}
