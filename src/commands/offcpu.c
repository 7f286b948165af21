/* Where threads block, wait and run, by stack. */
#include "base/units.h"
#include "commands/command.h"
#include "confine/confine.h"
#include "model/flags.h"
#include "offcpu/outputs.h"
#include "offcpu/profiler.h"
#include "offcpu/workloads.h"
#include "os/output_files.h"
#include "os/signals.h"
#include "output/message.h"
#include "output/terminal.h"

#include <string.h>

#define HOST_FREQUENCY_HZ 99
#define CHOSEN_FREQUENCY_HZ 499
#define MAX_FREQUENCY_HZ 10000
#define MAX_STACKS (1 << 22)

struct profile_file {
    const char *path;
    void (*print)(FILE *out, const struct profile *profile);
    FILE *stream;
};

struct offcpu_settings {
    struct trace_options trace;
    struct selector selector;
    struct profile_options profile;
    uint64_t duration_ns;
    unsigned top;
    bool json, folded, idle;
    struct profile_file files[2];
};

static int parse_states(const char *text, void *field, struct error *error)
{
    static const char *const words[] = {"blocked", "preempted",     "runqueue",        "oncpu",
                                        "all",     "interruptible", "uninterruptible", NULL};
    static const unsigned bits[] = {BLOCKED_STATES,
                                    STATE_BIT(STATE_PREEMPTED),
                                    STATE_BIT(STATE_RUNQUEUE),
                                    STATE_BIT(STATE_ONCPU),
                                    ALL_STATES,
                                    STATE_BIT(STATE_INTERRUPTIBLE),
                                    STATE_BIT(STATE_UNINTERRUPTIBLE)};

    for (size_t length;; text += length + 1) {
        char word[32];

        length = strcspn(text, ",");
        snprintf(word, sizeof(word), "%.*s", (int)length, text);

        int position = parse_word(word, words, error);

        if (position < 0)
            return -1;
        *(unsigned *)field |= bits[position];
        if (!text[length])
            return 0;
    }
}

static int parse_unwind(const char *text, void *field, struct error *error)
{
    int position = parse_word(text, (const char *const[]){"fp", "dwarf", NULL}, error);

    *(enum unwind_method *)field = position ? UNWIND_DWARF : UNWIND_FP;
    return position < 0 ? -1 : 0;
}

#define AT(member) offsetof(struct offcpu_settings, member)

static const struct flag own_flags[] = {
    {"state", 0, "STATE,...", "blocked (default), preempted, runqueue, oncpu, all", parse_states,
     AT(profile.states)},
    {"min", 0, "TIME", "leave out shorter waits, and say how many", parse_duration_or_zero,
     AT(profile.least_ns)},
    {"wakers", 'w', NULL, "add the stack of whoever woke the thread", parse_switch,
     AT(profile.wakers)},
    {"threads", 0, NULL, "keep threads of one name apart", parse_switch, AT(profile.by_thread)},
    {"kernel-threads", 0, NULL, "include them in a profile of the whole host", parse_switch,
     AT(profile.kernel_threads)},
    {"unwind", 0, "fp|dwarf", "default: dwarf, but fp for the whole host", parse_unwind,
     AT(profile.unwind)},
    {"sample", 0, "P", "keep each wait with this probability (default 1)", parse_probability,
     AT(profile.sample)},
    {"frequency", 'F', "HZ", "on-CPU samples a second (default 499; host: 99)", parse_count,
     AT(profile.frequency_hz)},
    {"copies", 0, "N", "stack copies a second for dwarf (default 2000)", parse_count,
     AT(profile.copies_per_s)},
    {"max-stacks", 0, "N", "rows that the kernel can hold (default 32768)", parse_count,
     AT(profile.max_stacks)},
    {"debug-dir", 0, "DIR", "also look for debug files in DIR/.build-id", parse_text,
     AT(profile.debug_directory)},
    {"top", 0, "N", "show this many stacks (default 5)", parse_count, AT(top)},
    {"idle", 0, NULL, "rank waiting for work with the other stacks", parse_switch, AT(idle)},
    {"folded", 0, NULL, "print stacks as flamegraph.pl reads them", parse_switch, AT(folded)},
    {"html", 0, "FILE", "write a flame graph that works offline", parse_text, AT(files[0].path)},
    {"pprof", 0, "FILE", "write a profile for pprof", parse_text, AT(files[1].path)},
    {0},
};

static void apply_defaults(struct offcpu_settings *settings)
{
    struct profile_options *profile = &settings->profile;
    bool is_whole_host = selector_is_empty(&settings->selector);

    if (!profile->states)
        profile->states = BLOCKED_STATES;
    if (profile->unwind == UNWIND_DEFAULT)
        profile->unwind = is_whole_host ? UNWIND_FP : UNWIND_DWARF;
    if (!profile->frequency_hz)
        profile->frequency_hz = is_whole_host ? HOST_FREQUENCY_HZ : CHOSEN_FREQUENCY_HZ;
    profile->kernel_threads |= !is_whole_host;
}

static int read_settings(struct offcpu_settings *settings, int argc, char **argv)
{
    const struct command *command = &offcpu_command;
    const struct profile_options *profile = &settings->profile;
    const struct flag_group groups[] = {
        {duration_flags, &settings->duration_ns},
        {process_flags, &settings->selector},
        {selector_flags, &settings->selector},
        {own_flags, settings},
        {json_flags, &settings->json},
        {host_flags, &settings->trace},
        {0},
    };
    int status = options_parse(command, groups, argc, argv, &settings->selector.names);

    if (status != OPTIONS_PARSED)
        return status;
    apply_defaults(settings);
    if (settings->json && settings->folded)
        return usage_error(command, "--json and --folded both need stdout; choose one");
    if (is_same_file(settings->files[0].path, settings->files[1].path))
        return usage_error(command, "--html and --pprof need different files");
    if (profile->wakers && !(profile->states & (BLOCKED_STATES | STATE_BIT(STATE_RUNQUEUE))))
        return usage_error(command, "--wakers needs the state blocked or runqueue");
    if (profile->frequency_hz > MAX_FREQUENCY_HZ)
        return usage_error(command, "--frequency can be %d at most", MAX_FREQUENCY_HZ);
    if (profile->max_stacks > MAX_STACKS)
        return usage_error(command, "--max-stacks can be %d at most", MAX_STACKS);
    return OPTIONS_PARSED;
}

/* After attaching, so a failed start truncates no file; before the run, to report a bad path. */
static int open_files(struct offcpu_settings *settings, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(settings->files); i++) {
        struct profile_file *file = &settings->files[i];

        if (file->path && !(file->stream = output_stream_open(file->path, error)))
            return -1;
    }
    return 0;
}

static int print_outputs(const struct offcpu_settings *settings, const struct profile *profile)
{
    struct page page = terminal_page(stdout);
    struct error error;
    int status = EXIT_DONE;

    for (size_t i = 0; i < COUNT_OF(settings->files); i++) {
        const struct profile_file *file = &settings->files[i];

        if (!file->stream)
            continue;
        file->print(file->stream, profile);
        if (output_stream_close(file->stream, file->path, &error) < 0)
            status = print_error(&error);
    }
    if (settings->json) {
        profile_print_json(stdout, profile);
    } else if (settings->folded) {
        profile_print_folded(stdout, profile);
        for (size_t i = 0; i < profile->note_count; i++)
            print_message("%s", profile->notes[i]);
    } else {
        profile_print_summary(&page, profile, settings->top, settings->idle);
    }
    return finish_output(stdout) ? EXIT_FAILED : status;
}

static int profile_targets(struct offcpu_settings *settings, struct targets *targets)
{
    struct error error;
    struct profile profile;
    struct profiler *profiler =
        profiler_start(&settings->profile, &settings->trace, targets, &error);

    if (!profiler)
        return print_error(&error);
    if (open_files(settings, &error) < 0) {
        profiler_close(profiler);
        return print_error(&error);
    }
    /* The task scan parses untrusted binaries, so the seccomp filter is tightened first. */
    confine_end(UNTIL_ATTACHED);
    profiler_open_window(profiler);
    confine_end(UNTIL_STACKS_READ);

    int status =
        profiler_run(profiler, settings->duration_ns, &error) < 0 ? print_error(&error) : 0;

    bool is_whole = profiler_finish(profiler, &profile, &error) == 0;

    profiler_close(profiler);
    profile_find_workloads(&profile, targets_names(targets));
    status |= is_whole ? print_outputs(settings, &profile) : print_error(&error);
    profile_free(&profile);
    return status;
}

static int run_with(struct offcpu_settings *settings)
{
    struct error error;
    unsigned files = settings->files[0].path || settings->files[1].path ? MAY(CREATE) : 0;

    trace_start(&settings->trace, &settings->selector, POLICY_OFFCPU, files);

    struct targets *targets = signals_open(&error) < 0
                                  ? NULL
                                  : targets_open(&settings->selector, &settings->trace, &error);
    int status = targets ? profile_targets(settings, targets) : print_error(&error);

    targets_close(targets);
    return status;
}

static int run(int argc, char **argv)
{
    struct offcpu_settings settings = {
        .profile = {.sample = 1, .copies_per_s = 2000, .max_stacks = 32768},
        .duration_ns = 10 * NS_PER_S,
        .top = 5,
        .files = {{.print = profile_print_html}, {.print = profile_print_pprof}},
    };
    int status = read_settings(&settings, argc, argv);

    if (status == OPTIONS_PARSED)
        status = run_with(&settings);
    selector_free(&settings.selector);
    return status;
}

const struct command offcpu_command = {
    "offcpu",
    "[-p PID | -t TID | NAME...]",
    "where threads block, wait and run, by stack",
    run,
    "It watches for 10 s, or until Ctrl-C or the end of the chosen processes.\n"
    "With --state all, each thread's time adds up to the time on the wall.\n",
};
