#include "cli/options.h"

#include "base/units.h"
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
#include "why/capture.h"
#include "why/capture_file.h"
#include "why/printer.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_EVERY_NS (100 * NS_PER_MS)

struct why_settings {
    struct selector selector;
    struct trace_options trace;
    struct why_print_options print;
    uint64_t duration_ns;
    bool direct;
    const char *html_path, *trace_path, *record_path, *replay_path;
};

struct why_session {
    const struct why_settings *settings;
    struct why_printer printer;
    FILE *html;
    struct capture_writer writer;
    int record_fd, record_errno;
    struct error trace_error; /* why a replay could not open it */
};

static const struct flag own_flags[] = {
    {"explain", 0, NULL, "prove each second's slowest wait, or each of --min", parse_switch,
     offsetof(struct why_settings, print.explain)},
    {"min", 0, "TIME", "list each wait of at least this long; 0 lists all", parse_duration_or_zero,
     offsetof(struct why_settings, print.min_ns)},
    {"summary", 0, NULL, "print only the closing summary", parse_switch,
     offsetof(struct why_settings, print.summary_only)},
    {"html", 0, "FILE", "also write a page that works offline", parse_text,
     offsetof(struct why_settings, html_path)},
    {"trace", 0, "FILE", "also write the timeline, for Perfetto", parse_text,
     offsetof(struct why_settings, trace_path)},
    {"record", 0, "FILE", "also save the capture", parse_text,
     offsetof(struct why_settings, record_path)},
    {"replay", 0, "FILE", "read a saved capture instead; needs no root", parse_text,
     offsetof(struct why_settings, replay_path)},
    {"direct", 0, NULL, "hook EEVDF's own test; slows every pick a little", parse_switch,
     offsetof(struct why_settings, direct)},
    {"buffer", 0, "KIB", "each CPU's buffer; raise it if records are lost", parse_count,
     offsetof(struct why_settings, trace.buffer_kib)},
    {0},
};

/* On a full disk the capture file stops, still readable, and tracing goes on. */
static void save_event(struct why_session *session, const struct why_event *event)
{
    struct encoder *file = &session->writer.file;

    if (session->record_fd < 0 || session->record_errno)
        return;
    capture_file_put(&session->writer, event);
    if (file->size && write_fully(session->record_fd, file->bytes, file->size) < file->size)
        session->record_errno = errno;
    file->size = 0;
}

static int open_trace(struct why_session *session, struct error *error)
{
    const struct why_settings *settings = session->settings;

    if (!settings->trace_path)
        return 0;
    session->printer.trace = why_trace_open(settings->trace_path, !settings->replay_path, error);
    return session->printer.trace ? 0 : -1;
}

/* The files are opened last, so that a capture that cannot start destroys no earlier one. */
static int open_files(struct why_session *session, struct error *error)
{
    const struct why_settings *settings = session->settings;

    if (settings->html_path) {
        session->html = output_stream_open(settings->html_path, error);
        if (!session->html)
            return -1;
    }
    if (settings->record_path) {
        session->record_fd = output_file_open(settings->record_path, error);
        if (session->record_fd < 0)
            return -1;
    }
    return 0;
}

static void on_event(void *context, const struct why_event *event)
{
    struct why_session *session = context;

    /* By now the file is known to be a capture. */
    if (event->kind == EVENT_START && session->settings->replay_path)
        open_trace(session, &session->trace_error);
    /* Before the heading is printed, which may block. */
    if (event->kind == EVENT_START)
        confine_end(UNTIL_ATTACHED);
    if (event->kind == EVENT_START && session->settings->direct &&
        !(event->start->abilities & WHY_HOOKS_ELIGIBILITY))
        print_message(
            "%s; evidence will be reconstructed",
            event->start->abilities & WHY_IS_EEVDF
                ? "--direct needs fexit programs and the 5.10 object, which do not work here"
                : "--direct is for EEVDF, and this kernel has CFS");
    save_event(session, event);
    why_printer_on_event(&session->printer, event);
}

static int read_until_done(struct why_session *session, struct why_capture *capture,
                           struct error *error)
{
    uint64_t duration_ns = session->settings->duration_ns;
    uint64_t end_ns = duration_ns ? session->printer.info.start.time_ns + duration_ns : UINT64_MAX;

    while (!signals_stop_requested() && !why_capture_is_over(capture) && fflush(stdout) == 0) {
        struct pollfd watched[] = {closed_stdout_watch(), signals_watch(),
                                   why_capture_watch(capture)};
        uint64_t now_ns = clock_kernel_ns();

        if (now_ns >= end_ns)
            break;
        poll(watched, COUNT_OF(watched),
             (int)((min_u64(end_ns - now_ns, READ_EVERY_NS) + NS_PER_MS - 1) / NS_PER_MS));
        if (watched[0].revents || clock_kernel_ns() >= end_ns)
            break;
        while (signals_next())
            continue;
        if (why_capture_read(capture, error) < 0)
            return -1;
    }
    return 0;
}

static int trace(struct why_session *session, struct error *error)
{
    const struct why_settings *settings = session->settings;
    const struct why_capture_options options = {&settings->selector, &settings->trace,
                                                settings->direct, on_event, session};
    struct why_capture *capture =
        signals_open(error) < 0 ? NULL : why_capture_open(&options, error);
    int result = -1;

    if (capture && open_files(session, error) == 0 && open_trace(session, error) == 0 &&
        why_capture_start(capture, error) == 0) {
        result = read_until_done(session, capture, error);
        why_capture_stop(capture);
    }
    why_capture_close(capture);
    return result;
}

static int replay(struct why_session *session, struct error *error)
{
    const char *path = session->settings->replay_path;
    struct mapped_file file;
    struct capture_damage damage;

    signal(SIGPIPE, SIG_IGN);
    if (file_map(&file, path, CAPTURE_MAX_GIB, error) < 0)
        return fail(error, error->kind, "%s: %s", path, error->text);
    int result = capture_file_read(file.bytes, file.size, on_event, session, &damage, error);
    file_unmap(&file);
    if (result < 0)
        return fail(error, error->kind, "%s: %s", path, error->text);
    if (damage.places)
        print_message("%s: damaged in %zu place%s; the rest was read", path, damage.places,
                      plural(damage.places));
    if (damage.lacks_end)
        print_message("%s: it stops before the end of its capture", path);
    return open_files(session, error);
}

static int close_files(struct why_session *session)
{
    const struct why_settings *settings = session->settings;
    struct error error;
    int status = EXIT_DONE;

    if (session->html) {
        if (session->printer.reducer)
            why_printer_write_html(&session->printer, session->html);
        if (output_stream_close(session->html, settings->html_path, &error) < 0)
            status = print_error(&error);
    }
    if (session->trace_error.kind)
        status = print_error(&session->trace_error);
    if (why_trace_close(session->printer.trace, &error) < 0)
        status = print_error(&error);
    if (session->record_fd >= 0 && close(session->record_fd) < 0 && !session->record_errno)
        session->record_errno = errno;
    if (session->record_errno) {
        print_message("cannot write all of %s: %s", settings->record_path,
                      strerror(session->record_errno));
        status = EXIT_FAILED;
    }
    return status;
}

static void confine(const struct why_settings *settings)
{
    unsigned files =
        settings->html_path || settings->trace_path || settings->record_path ? MAY(CREATE) : 0;

    if (settings->replay_path) {
        confine_start(POLICY_WHY_REPLAY, files | input_file_grants(settings->replay_path));
        return;
    }
    trace_start(&settings->trace, &settings->selector, POLICY_WHY, files);
    thread_raise_priority();
}

static int run_session(const struct why_settings *settings)
{
    struct why_session session = {.settings = settings, .record_fd = -1};
    struct error error;

    confine(settings);
    session.printer.options = settings->print;
    session.printer.page = terminal_page(stdout);

    int result = settings->replay_path ? replay(&session, &error) : trace(&session, &error);
    int output_status = finish_output(stdout), files_status = close_files(&session);
    char *losses = settings->print.json ? describe_losses(&session.printer.info) : NULL;

    if (losses)
        print_message("%s", losses);
    free(losses);
    capture_writer_free(&session.writer);
    why_printer_free(&session.printer);
    if (result < 0)
        return print_error(&error);
    return output_status ? output_status : files_status;
}

static int check_settings(const struct why_settings *settings)
{
    bool has_target = !selector_is_empty(&settings->selector);

    if (!settings->replay_path && !has_target)
        return usage_error(&why_command, "say whom to follow: -t TID, -p PID or a workload's name");
    if (settings->replay_path &&
        (has_target || settings->record_path || settings->duration_ns || settings->direct))
        return usage_error(&why_command,
                           "--replay reads a whole capture, so it takes no target, -d, --direct "
                           "or --record");
    if (is_same_file(settings->html_path, settings->replay_path) ||
        is_same_file(settings->html_path, settings->record_path))
        return usage_error(&why_command, "--html would overwrite the recording");
    if (is_same_file(settings->trace_path, settings->replay_path) ||
        is_same_file(settings->trace_path, settings->record_path))
        return usage_error(&why_command, "--trace would overwrite the recording");
    if (is_same_file(settings->trace_path, settings->html_path))
        return usage_error(&why_command, "--trace and --html name the same file");
    if (settings->print.summary_only && settings->print.min_ns != NO_MINIMUM)
        return usage_error(&why_command, "--summary lists no waits, so --min would do nothing");
    return OPTIONS_PARSED;
}

static int run_why(int argc, char **argv)
{
    struct why_settings settings = {.print.min_ns = NO_MINIMUM};
    const struct flag_group groups[] = {
        {process_flags, &settings.selector},
        {selector_flags, &settings.selector},
        {duration_flags, &settings.duration_ns},
        {json_flags, &settings.print.json},
        {own_flags, &settings},
        {host_flags, &settings.trace},
        {0},
    };
    int status = options_parse(&why_command, groups, argc, argv, &settings.selector.names);

    if (status == OPTIONS_PARSED)
        status = check_settings(&settings);
    if (status == OPTIONS_PARSED)
        status = run_session(&settings);
    selector_free(&settings.selector);
    return status;
}

const struct command why_command = {
    .name = "why",
    .arguments = "-t TID | -p PID | NAME... | --replay FILE",
    .summary = "explain each of a thread's waits for a CPU",
    .run = run_why,
    .details = "It runs until Ctrl-C, the end of -d, or the exit of what -t or -p chose.\n",
};
