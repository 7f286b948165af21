/* The default command: watch for a while, and say who waited for whom. */
#include "answer/answer.h"
#include "answer/interval_json.h"
#include "answer/trace_file.h"
#include "cli/interval_timer.h"
#include "commands/command.h"
#include "confine/confine.h"
#include "confine/thread.h"
#include "model/flags.h"
#include "os/clock.h"
#include "os/mapped_file.h"
#include "os/output_files.h"
#include "os/signals.h"
#include "output/message.h"
#include "output/terminal.h"
#include "trace/spool.h"
#include "watch/capture_output.h"
#include "watch/replay.h"
#include "watch/watch.h"

#include <signal.h>
#include <unistd.h>

#define DEFAULT_DURATION_NS (5 * NS_PER_S)
/* While a slow reader leaves this much unread, intervals merge instead of piling up. */
#define LONGEST_BACKLOG (1 << 20)

struct blame_command_settings {
    struct trace_options trace;
    struct query query;
    struct answer_options answer;
    struct what_if what_if;
    bool json;
    struct interval_timer timer;
    const char *record_path, *replay_path, *trace_path;
};

struct blame_files {
    const struct blame_command_settings *settings;
    struct capture_output capture;
    struct trace_file *trace;
};

static const struct flag own_flags[] = {
    {"all", 'a', NULL, "list every workload and culprit, not just a screenful", parse_switch,
     offsetof(struct blame_command_settings, answer.everyone)},
    {"what-if", 0, "CHANGE", "predict the loss with limit=CPUS, weight=N or without=NAME",
     parse_what_if, offsetof(struct blame_command_settings, what_if)},
    {"record", 0, "FILE", "also save the capture", parse_text,
     offsetof(struct blame_command_settings, record_path)},
    {"replay", 0, "FILE", "read a saved capture instead; needs no root", parse_text,
     offsetof(struct blame_command_settings, replay_path)},
    {"trace", 0, "FILE", "also write the timeline, for Perfetto", parse_text,
     offsetof(struct blame_command_settings, trace_path)},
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
    if (status != OPTIONS_PARSED)
        return status;
    if (settings->what_if.limit.quota_us || settings->what_if.weight ||
        settings->what_if.culprit_name)
        query->what_if = &settings->what_if;
    if (query->what_if && (selector_is_empty(&query->selector) || query->by != BY_CONTAINER))
        return usage_error(&blame_command, "--what-if needs a NAME or another filter, and no --by");
    if (settings->replay_path && settings->record_path)
        return usage_error(&blame_command, "--replay traces nothing, so it takes no --record");
    if (is_same_file(settings->trace_path, settings->replay_path) ||
        is_same_file(settings->trace_path, settings->record_path))
        return usage_error(&blame_command, "--trace would overwrite the capture");
    return OPTIONS_PARSED;
}

static void print_answer(FILE *out, const struct blame_command_settings *settings,
                         const struct interval *interval, bool first)
{
    struct findings *findings = findings_new(interval, &settings->query);
    struct page page = terminal_page(stdout);

    page.out = out;
    if (settings->json) {
        interval_write_json(out, findings);
    } else {
        if (!first && !answer_is_one_line(findings, &settings->answer))
            putc('\n', out);
        answer_print(&page, findings, &settings->answer);
    }
    findings_free(findings);
}

/* The files are opened last, so that a run that cannot start destroys no earlier one. */
static int open_files(void *context, struct error *error)
{
    struct blame_files *files = context;
    const struct blame_command_settings *settings = files->settings;

    if (settings->trace_path) {
        files->trace = trace_file_open(settings->trace_path,
                                       settings->replay_path ? TRACE_REPLAYED : TRACE_LIVE, error);
        if (!files->trace)
            return -1;
    }
    return settings->record_path ? capture_output_open(&files->capture, error) : 0;
}

static void trace_cut(void *context, const struct interval *cut)
{
    struct blame_files *files = context;

    trace_file_add(files->trace, cut, &files->settings->query);
}

static int close_files(struct blame_files *files)
{
    struct error error;
    int status = trace_file_close(files->trace, &error) < 0 ? print_error(&error) : EXIT_DONE;

    return capture_output_close(&files->capture) ? status : EXIT_FAILED;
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
        print_answer(spool_stream(spool), settings, interval, first);
        fflush(spool_stream(spool));
        interval_free(interval);
        first = false;
    }
    return 0;
}

static int watch_and_answer(struct blame_command_settings *settings, struct blame_files *files,
                            struct spool *spool)
{
    const struct watch_outputs outputs = {
        .listener = {settings->record_path ? capture_output_on_event : NULL, &files->capture},
        .on_attached = open_files,
        .on_cut = settings->trace_path ? trace_cut : NULL,
        .context = files,
    };
    const struct blame_arguments arguments = {
        settings->timer.interval_ns, settings->timer.duration_ns,
        settings->trace.sample ? settings->trace.sample : 1, settings->trace.max_groups};
    struct error error;

    blame_event_send(&outputs.listener,
                     &(struct blame_event){BLAME_ARGUMENTS, .arguments = arguments});
    struct watch *watch = watch_open(&settings->trace, &settings->query, &outputs, &error);
    if (!watch)
        return print_error(&error);

    int status = watch_refusal(watch) ? print_error(watch_refusal(watch)) : EXIT_DONE;
    if (answer_each_interval(settings, watch, spool, &error) < 0)
        status = print_error(&error);
    watch_close(watch);
    return status;
}

static int run_live(struct blame_command_settings *settings, struct blame_files *files)
{
    struct interval_timer *timer = &settings->timer;
    struct error error;

    if (!timer->interval_ns) {
        if (!timer->duration_ns)
            timer->duration_ns = DEFAULT_DURATION_NS;
        timer->interval_ns = timer->duration_ns;
    }
    trace_start(&settings->trace, &settings->query.selector, POLICY_BLAME,
                (settings->record_path || settings->trace_path ? MAY(CREATE) : MAY(FALLBACK)) |
                    (settings->query.selector.names.count ? MAY(PROCESS_NAMES) : 0));
    thread_raise_priority();

    struct spool *spool = signals_open(&error) < 0 ? NULL : spool_open(STDOUT_FILENO, &error);
    if (!spool)
        return print_error(&error);

    int status = watch_and_answer(settings, files, spool);
    int written = write_status(spool_close(spool));
    return status ? status : written;
}

static int print_file_error(const char *path, const struct error *cause)
{
    struct error error;

    fail(&error, cause->kind, "%s: %s", path, cause->text);
    return print_error(&error);
}

static int answer_replay(const struct blame_command_settings *settings, struct replay *replay)
{
    struct interval *interval;

    for (bool first = true; !ferror(stdout) && (interval = replay_take(replay)); first = false) {
        print_answer(stdout, settings, interval, first);
        interval_free(interval);
    }

    int status = finish_output(stdout);
    if (replay_damage(replay))
        return print_file_error(settings->replay_path, replay_damage(replay));
    if (replay_was_cut_short(replay))
        print_message("%s: it stops before the end of its capture", settings->replay_path);
    return status;
}

static int run_replay(struct blame_command_settings *settings, struct blame_files *files)
{
    const char *path = settings->replay_path;
    struct mapped_file file;
    struct error error;

    confine_start(POLICY_BLAME_REPLAY,
                  (settings->trace_path ? MAY(CREATE) : 0) | input_file_grants(path));
    signal(SIGPIPE, SIG_IGN);
    if (file_map(&file, path, EVENT_FILE_MAX_GIB, &error) < 0)
        return print_file_error(path, &error);

    const struct replay_request request = {
        .bytes = file.bytes,
        .size = file.size,
        .query = &settings->query,
        .timer = settings->timer,
        .options = &settings->trace,
        .on_cut = settings->trace_path ? trace_cut : NULL,
        .context = files,
    };
    struct replay *replay = replay_open(&request, &error);
    int status = !replay                         ? print_file_error(path, &error)
                 : open_files(files, &error) < 0 ? print_error(&error)
                                                 : answer_replay(settings, replay);
    replay_close(replay);
    file_unmap(&file);
    return status;
}

static int run(int argc, char **argv)
{
    struct blame_command_settings settings = {.query.thresholds = DEFAULT_THRESHOLDS};
    int status = read_settings(&settings, argc, argv);

    if (status == OPTIONS_PARSED) {
        struct blame_files files = {&settings, .capture.path = settings.record_path};

        status = settings.replay_path ? run_replay(&settings, &files) : run_live(&settings, &files);
        int closed = close_files(&files);
        status = status ? status : closed;
    }
    selector_free(&settings.query.selector);
    return status;
}

const struct command blame_command = {
    .name = "blame",
    .arguments = "[NAME...] [interval [count]]",
    .summary = "who waited for a CPU, and for whom; watches 5 s unless told otherwise",
    .run = run,
    .details = "NAME is part of a workload's name or cgroup path, the name of one of its\n"
               "processes, or the start of a container's id. It chooses victims, never hides\n"
               "culprits, and follows what they were blocked on to whoever lost the CPU.\n\n"
               "  schedblame                   the worst victims on this host\n"
               "  schedblame checkout          what holds it up, and whom does it delay?\n"
               "  schedblame -n shop --by pod  the pods of one namespace\n"
               "  schedblame --json 1 60       once a second for a minute, for a program\n"
               "  schedblame --record f -d 1m  and keep the log, to ask about anyone later:\n"
               "  schedblame --replay f db 1   db, second by second, anywhere\n",
};
