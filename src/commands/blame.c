/* The default command: watch for a while, and say who waited for whom. */
#include "answer/answer.h"
#include "answer/interval_json.h"
#include "cli/interval_timer.h"
#include "commands/command.h"
#include "confine/confine.h"
#include "confine/thread.h"
#include "model/flags.h"
#include "os/clock.h"
#include "os/signals.h"
#include "output/message.h"
#include "output/terminal.h"
#include "trace/spool.h"
#include "watch/watch.h"

#include <unistd.h>

#define DEFAULT_DURATION_NS (5 * NS_PER_S)
/* While a slow reader leaves this much unread, intervals merge instead of piling up. */
#define LONGEST_BACKLOG (1 << 20)

struct blame_command_settings {
    struct trace_options trace;
    struct query query;
    struct answer_options answer;
    bool json;
    struct interval_timer timer;
};

static const struct flag own_flags[] = {
    {"all", 'a', NULL, "list every workload and culprit, not just a screenful", parse_switch,
     offsetof(struct blame_command_settings, answer.everyone)},
    {0},
};

static int read_settings(struct blame_command_settings *settings, int argc, char **argv)
{
    struct query *query = &settings->query;
    const struct flag_group groups[] = {
        {duration_flags, &settings->timer.duration_ns},
        {process_flags, &query->selector},
        {selector_flags, &query->selector},
        {grouping_flags, &query->by},
        {own_flags, settings},
        {json_flags, &settings->json},
        {threshold_flags, &query->thresholds},
        {host_flags, &settings->trace},
        {collector_flags, &settings->trace},
        {0},
    };
    int status = options_parse(&blame_command, groups, argc, argv, &query->selector.names);

    if (status == OPTIONS_PARSED)
        status = interval_timer_take(&settings->timer, &blame_command, &query->selector.names);
    if (!settings->timer.interval_ns) {
        if (!settings->timer.duration_ns)
            settings->timer.duration_ns = DEFAULT_DURATION_NS;
        settings->timer.interval_ns = settings->timer.duration_ns;
    }
    return status;
}

static void queue_answer(struct spool *spool, const struct blame_command_settings *settings,
                         const struct interval *interval, bool first)
{
    struct findings *findings = findings_new(interval, &settings->query);
    struct page page = terminal_page(stdout);

    page.out = spool_stream(spool);
    if (settings->json) {
        interval_write_json(page.out, findings);
    } else {
        if (!first && !answer_is_one_line(findings, &settings->answer))
            putc('\n', page.out);
        answer_print(&page, findings, &settings->answer);
    }
    fflush(page.out);
    findings_free(findings);
}

static int answer_each_interval(struct blame_command_settings *settings, struct watch *watch,
                                struct spool *spool, struct error *error)
{
    struct interval_timer *timer = &settings->timer;
    bool first = true, last = false;

    interval_timer_start(timer, clock_monotonic_ns());
    while (!last && !spool_failure(spool)) {
        struct pollfd watched[] = {signals_watch(), closed_stdout_watch()};

        if (watch_wait(watch, timer->deadline_ns, watched, COUNT_OF(watched), error) < 0)
            return -1;
        if (watched[1].revents)
            break;
        last = !interval_timer_advance(timer, clock_monotonic_ns()) || signals_stop_requested();
        if (!last && spool_backlog(spool) > LONGEST_BACKLOG)
            continue;

        struct interval *interval = watch_take(watch, error);
        if (!interval)
            return -1;
        queue_answer(spool, settings, interval, first);
        interval_free(interval);
        first = false;
    }
    return 0;
}

static int watch_and_answer(struct blame_command_settings *settings, struct spool *spool)
{
    struct error error;
    struct watch *watch = watch_open(&settings->trace, &settings->query, &error);

    if (!watch)
        return print_error(&error);

    int status = watch_refusal(watch) ? print_error(watch_refusal(watch)) : EXIT_DONE;
    if (answer_each_interval(settings, watch, spool, &error) < 0)
        status = print_error(&error);
    watch_close(watch);
    return status;
}

static int run_with(struct blame_command_settings *settings)
{
    struct error error;

    trace_start(&settings->trace, &settings->query.selector, POLICY_BLAME, MAY(FALLBACK));
    thread_raise_priority();

    struct spool *spool = signals_open(&error) < 0 ? NULL : spool_open(STDOUT_FILENO, &error);
    if (!spool)
        return print_error(&error);

    int status = watch_and_answer(settings, spool);
    int written = write_status(spool_close(spool));
    return status ? status : written;
}

static int run(int argc, char **argv)
{
    struct blame_command_settings settings = {.query.thresholds = DEFAULT_THRESHOLDS};
    int status = read_settings(&settings, argc, argv);

    if (status == OPTIONS_PARSED)
        status = run_with(&settings);
    selector_free(&settings.query.selector);
    return status;
}

const struct command blame_command = {
    .name = "blame",
    .arguments = "[NAME...] [interval [count]]",
    .summary = "who waited for a CPU, and for whom; watches 5 s unless told otherwise",
    .run = run,
    .details = "NAME is part of a workload's name or cgroup path, or the start of a container's\n"
               "id. It chooses victims, and never hides culprits.\n\n"
               "  schedblame                   the worst victims on this host\n"
               "  schedblame checkout          is it short of CPU, and whom does it delay?\n"
               "  schedblame -n shop --by pod  the pods of one namespace\n"
               "  schedblame --json 1 60       once a second for a minute, for a program\n",
};
