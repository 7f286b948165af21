#include "check/checks.h"
#include "check/explain.h"
#include "commands/command.h"
#include "confine/confine.h"
#include "output/message.h"
#include "output/terminal.h"

#include <signal.h>
#include <stdlib.h>

struct check_settings {
    struct trace_options trace;
    struct string_list commands;
    bool json, self_test, explain;
};

static const struct flag own_flags[] = {
    {"self-test", 0, NULL, "plant a victim and a culprit, and test the answer", parse_switch,
     offsetof(struct check_settings, self_test)},
    {"explain", 0, NULL, "list the hooks, capabilities, calls and paths used", parse_switch,
     offsetof(struct check_settings, explain)},
    {0},
};

static const char *conclusion(bool can_measure, bool passed, bool self_test)
{
    if (!can_measure)
        return "schedblame cannot name culprits here until that is cured.";
    if (!self_test)
        return "schedblame works here. To test its answers: schedblame check --self-test";
    return passed ? "schedblame works here, and its answers agree with the kernel's counters."
                  : "schedblame starts here, but the self-test did not prove its answers.";
}

static void check_confinement(struct checklist *list)
{
    const char *shortfall = confine_shortfall();

    checklist_add(list, "confined", shortfall ? STATUS_NOTE : STATUS_OK, "%s",
                  shortfall ? shortfall : "capabilities dropped, no_new_privs, seccomp filter");
}

static int check(const struct check_settings *settings)
{
    const struct trace_options *options = &settings->trace;
    struct checklist list = {0};
    bool self_test = settings->self_test;

    if (settings->commands.count)
        return usage_error(&check_command, "unexpected argument '%.200s'",
                           settings->commands.items[0]);
    if (self_test && options->sample > 0 && options->sample < 1)
        return usage_error(&check_command, "--self-test compares exact times; leave out --sample");
    trace_start(options, NULL, POLICY_CHECK, self_test ? MAY(SELF_TEST) : 0);
    check_tracing(&list, options, !self_test);
    if (!self_test)
        confine_end(UNTIL_ATTACHED);
    check_workloads(&list, options);
    check_confinement(&list);
    bool can_measure = checklist_passed(&list);
    if (self_test)
        check_self_test(&list, options);
    bool passed = checklist_passed(&list);

    if (settings->json) {
        checklist_print_json(&list, stdout);
    } else {
        const struct page page = terminal_page(stdout);

        checklist_print(&list, &page);
        putchar('\n');
        page_paragraph(&page, 0, STYLE_PLAIN, "%s", conclusion(can_measure, passed, self_test));
    }
    checklist_free(&list);
    return finish_output(stdout) || !passed ? EXIT_FAILED : EXIT_DONE;
}

static int explain(const struct check_settings *settings)
{
    const struct string_list *commands = &settings->commands;
    const struct page page = terminal_page(stdout);
    unsigned chosen = commands->count ? 0 : ~0U;

    if (settings->self_test)
        return usage_error(&check_command, "--explain tries nothing; leave out --self-test");
    for (size_t i = 0; i < commands->count; i++) {
        if (!explain_policies_of(commands->items[i]))
            return usage_error(&check_command, "there is no command '%.200s'", commands->items[i]);
        chosen |= explain_policies_of(commands->items[i]);
    }
    confine_start(POLICY_EXPLAIN, 0);
    if (settings->json)
        explain_print_json(stdout, chosen);
    else
        explain_print(&page, chosen);
    return finish_output(stdout);
}

static int run_check(int argc, char **argv)
{
    struct check_settings settings = {0};
    const struct flag_group groups[] = {{own_flags, &settings},
                                        {json_flags, &settings.json},
                                        {host_flags, &settings.trace},
                                        {collector_flags, &settings.trace},
                                        {0}};
    int status = options_parse(&check_command, groups, argc, argv, &settings.commands);

    signal(SIGPIPE, SIG_IGN);
    if (status == OPTIONS_PARSED)
        status = settings.explain ? explain(&settings) : check(&settings);
    free(settings.commands.items);
    return status;
}

const struct command check_command = {
    .name = "check",
    .arguments = "[--explain [COMMAND...]]",
    .summary = "will it work here, and if not, why",
    .run = run_check,
    .details = "Exits with 1 if a line failed. Only --self-test changes anything: it loads a\n"
               "CPU and a quarter for 2 s from three new cgroups, which it then removes.\n"
               "--explain needs no root. It prints the tables that confine each command.\n",
};
