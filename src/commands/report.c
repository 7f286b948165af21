/* Answers from recordings, of one host or of thousands. */
#include "commands/command.h"
#include "confine/confine.h"
#include "model/flags.h"
#include "os/clock.h"
#include "output/message.h"
#include "report/archive.h"
#include "report/views.h"
#include "report/when.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_STEPS 10000000
#define BY_NOT_GIVEN ((enum grouping)(BY_WORKLOAD + 1))

struct report_settings {
    struct string_list paths, hosts;
    struct query query;
    struct window_request window;
    const char *baseline, *zone;
    uint64_t every_ns;
    bool each_host, fleet, incidents, stalls, pairs, tar;
    struct presentation presentation;
};

#define FIELD(name) offsetof(struct report_settings, name)

static const struct flag window_flags[] = {
    {"since", 0, "WHEN", "from then on (default: the first recorded)", parse_text,
     FIELD(window.since)},
    {"until", 0, "WHEN", "up to then (default: the last recorded)", parse_text,
     FIELD(window.until)},
    {"at", 0, "WHEN", "that minute; or that second or day, as typed", parse_text, FIELD(window.at)},
    {"duration", 'd', "TIME", "how long a window; alone, the last recorded", parse_duration,
     FIELD(window.duration_ns)},
    {"tz", 0, "ZONE", "read and show times in UTC, Asia/Tokyo...", parse_text, FIELD(zone)},
    {"baseline", 0, "WHEN", "compare with a window: -1d, 02:00, 02:00..02:30", parse_text,
     FIELD(baseline)},
    {"every", 0, "TIME", "one result for each part of the window", parse_duration, FIELD(every_ns)},
    {"host", 0, "NAME", "only this host; * and ? match", parse_text_list, FIELD(hosts)},
    {"name", 0, "NAME", "a NAME, even if a file is called the same", parse_text_list,
     FIELD(query.selector.names)},
    {0},
};

static const struct flag view_flags[] = {
    {"all", 'a', NULL, "list everything, not just a screenful", parse_switch,
     FIELD(presentation.everything)},
    {"incidents", 0, NULL, "list the incidents, and nothing else", parse_switch, FIELD(incidents)},
    {"stalls", 0, NULL, "each captured stall: the thread, its phases, who ran", parse_switch,
     FIELD(stalls)},
    {"fleet", 0, NULL, "rank offenders and victims over all hosts", parse_switch, FIELD(fleet)},
    {"each-host", 0, NULL, "answer host by host, as JSON and CSV do", parse_switch,
     FIELD(each_host)},
    {"csv", 0, NULL, "print a table for a spreadsheet", parse_switch, FIELD(presentation.csv)},
    {"pairs", 0, NULL, "with --csv: a row for each victim and culprit", parse_switch, FIELD(pairs)},
    {"html", 0, "FILE", "write one page that loads nothing", parse_text,
     FIELD(presentation.html_path)},
    {"tar", 0, NULL, "print the window's files as a tar archive", parse_switch, FIELD(tar)},
    {0},
};

/* An operand that looks like a path is one, so a mistyped path is not taken for a workload. */
static bool is_path(const char *operand)
{
    struct stat status;

    return stat(operand, &status) == 0 || errno == EACCES || strstr(operand, RECORDING_SUFFIX) ||
           operand[0] == '.' || operand[0] == '~' ||
           (operand[0] == '/' && !strstr(operand, ".slice") &&
            strncmp(operand, "/kubepods", 9) != 0);
}

static int sort_operands(struct report_settings *settings, const struct string_list *operands)
{
    for (size_t i = 0; i < operands->count; i++) {
        if (!*operands->items[i])
            return usage_error(&report_command, "a FILE, DIR or NAME cannot be empty");
        if (is_path(operands->items[i]))
            LIST_ADD(&settings->paths, operands->items[i]);
        else
            LIST_ADD(&settings->query.selector.names, operands->items[i]);
    }
    if (!operands->count)
        return usage_error(&report_command, "name the recordings: files, or directories of them");
    /* With no path among them, the first was meant as one. */
    if (!settings->paths.count)
        LIST_ADD(&settings->paths, operands->items[0]);
    return OPTIONS_PARSED;
}

static int choose_view(struct report_settings *settings)
{
    struct presentation *wanted = &settings->presentation;
    bool by_host = settings->each_host || settings->pairs || settings->every_ns;

    if (wanted->json + wanted->csv + (wanted->html_path != NULL) + settings->tar > 1)
        return usage_error(&report_command, "give only one of --json, --csv, --html and --tar");
    if (settings->each_host + settings->fleet + settings->incidents + settings->stalls +
            settings->pairs >
        1)
        return usage_error(
            &report_command,
            "give only one of --incidents, --stalls, --fleet, --each-host and --pairs");
    if (settings->stalls &&
        (wanted->csv || wanted->html_path || settings->baseline || settings->every_ns))
        return usage_error(&report_command,
                           "--stalls goes with none of --csv, --html, --baseline and --every");
    if (settings->pairs && !wanted->csv)
        return usage_error(&report_command, "--pairs needs --csv");
    if ((by_host || settings->incidents) && (wanted->html_path || settings->baseline))
        return usage_error(&report_command,
                           "--html and --baseline take the window and its hosts as a whole");
    if (settings->every_ns && (settings->fleet || settings->incidents))
        return usage_error(&report_command, "--every goes with neither --fleet nor --incidents");
    if (settings->every_ns % NS_PER_S)
        return usage_error(&report_command, "--every takes whole seconds, as recordings do");
    wanted->step_ms = (int64_t)(settings->every_ns / NS_PER_MS);
    wanted->view = settings->incidents   ? VIEW_INCIDENTS
                   : settings->stalls    ? VIEW_STALLS
                   : settings->fleet     ? VIEW_FLEET
                   : settings->pairs     ? VIEW_PAIRS
                   : settings->each_host ? VIEW_HOSTS
                                         : VIEW_DEFAULT;
    if (settings->tar && (wanted->view != VIEW_DEFAULT || settings->every_ns ||
                          settings->baseline || !selector_is_empty(&settings->query.selector)))
        return usage_error(&report_command,
                           "--tar copies whole files, so it takes only a window and --host");
    if (settings->tar && isatty(STDOUT_FILENO))
        return usage_error(&report_command,
                           "--tar needs a pipe or a file; leave out the -t of kubectl exec");
    return OPTIONS_PARSED;
}

static int read_settings(struct report_settings *settings, int argc, char **argv)
{
    struct query *query = &settings->query;
    const struct flag_group groups[] = {
        {window_flags, settings},
        {selector_flags, &query->selector},
        {grouping_flags, &query->by},
        {view_flags, settings},
        {json_flags, &settings->presentation.json},
        {threshold_flags, &query->thresholds},
        {0},
    };
    struct string_list operands = {0};
    int status = options_parse(&report_command, groups, argc, argv, &operands);

    if (status == OPTIONS_PARSED)
        status = sort_operands(settings, &operands);
    free(operands.items);
    return status == OPTIONS_PARSED ? choose_view(settings) : status;
}

static int choose_windows(struct report_settings *settings, const struct file_set *set,
                          struct error *error)
{
    struct presentation *wanted = &settings->presentation;
    struct window extent = file_set_extent(set);
    int64_t now_ms = ms_of(clock_wall_ns());

    if (window_resolve(&settings->window, extent, now_ms, &wanted->window, error) < 0)
        return -1;
    if (wanted->step_ms &&
        (wanted->window.until_ms - wanted->window.since_ms) / wanted->step_ms > MOST_STEPS)
        return fail(error, ERROR_USAGE, "--every is too short for %s",
                    format_window(wanted->window).text);
    if (!settings->baseline)
        return 0;
    if (!settings->window.since && !settings->window.at && !settings->window.duration_ns)
        return fail(error, ERROR_USAGE,
                    "--baseline needs a window to compare: give --at, --since or -d");
    return baseline_resolve(settings->baseline, wanted->window, extent, now_ms, &wanted->baseline,
                            error);
}

static void confine(const struct report_settings *settings)
{
    unsigned asked = settings->presentation.html_path ? MAY(CREATE) : 0;

    for (size_t i = 0; i < settings->paths.count; i++)
        asked |= input_file_grants(settings->paths.items[i]);
    confine_start(POLICY_REPORT, asked);
}

static int report(struct report_settings *settings, struct file_set *set, struct error *error)
{
    struct host_scan scan = {.set = set,
                             .query = &settings->query,
                             .is_for_people =
                                 !settings->presentation.json && !settings->presentation.csv};

    confine(settings);
    zone_from_environment();
    if ((settings->zone && zone_choose(settings->zone, error) < 0) ||
        file_set_load(set, &settings->paths, &settings->hosts, error) < 0 ||
        choose_windows(settings, set, error) < 0)
        return -1;
    if (settings->tar)
        return archive_write(stdout, set, settings->presentation.window, error);
    if (settings->query.by == BY_NOT_GIVEN)
        settings->query.by = presentation_merges_hosts(&settings->presentation, set->host_count)
                                 ? BY_WORKLOAD
                                 : BY_CONTAINER;

    int result = present(&scan, &settings->presentation, error);
    host_scan_free(&scan);
    return result;
}

static int run(int argc, char **argv)
{
    struct report_settings settings = {
        .query = {.thresholds = DEFAULT_THRESHOLDS, .by = BY_NOT_GIVEN}};
    struct file_set set = {0};
    struct error error;
    int status = read_settings(&settings, argc, argv);

    signal(SIGPIPE, SIG_IGN);
    if (status == OPTIONS_PARSED)
        status = report(&settings, &set, &error) < 0 ? print_error(&error) : finish_output(stdout);
    file_set_free(&set);
    selector_free(&settings.query.selector);
    free(settings.paths.items);
    free(settings.hosts.items);
    return status;
}

const struct command report_command = {
    .name = "report",
    .arguments = "FILE|DIR... [NAME...]",
    .summary = "answer from recordings of one host or thousands; needs no root",
    .run = run,
    .details = "WHEN is 03:02, '2026-03-10 03:02', 2026-03-10T03:02:11Z, 'yesterday 22:00' or\n"
               "-2h, in the local zone unless it names one.\n\n"
               "  schedblame report DIR checkout --at 03:02        who hurt it then?\n"
               "  schedblame report DIR --at 03:02 --baseline -1d  and a day earlier?\n"
               "  schedblame report DIR --stalls --since -12h      what stalled last night?\n"
               "  schedblame report nodes/ --since -1h             who does it everywhere?\n"
               "  schedblame report DIR --html ticket.html\n",
};
