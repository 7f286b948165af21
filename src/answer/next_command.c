#include "answer/next_command.h"

#include "model/root_cause.h"

#include <stdlib.h>
#include <string.h>

/* What is left of a line of 80 columns after "Next: schedblame offcpu ". */
#define LONGEST_ARGUMENT 56

/* A tenant chooses its name, and an operator pastes our advice into a root shell. */
bool is_plain_word(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789-_./@:+";

    return text && *text && *text != '-' && !text[strspn(text, plain)];
}

static bool is_plain_argument(const char *text)
{
    return is_plain_word(text) && strlen(text) <= LONGEST_ARGUMENT;
}

static char *argument_for(const struct findings *findings, const struct identity *identity,
                          bool is_peer)
{
    const struct selector *selector = &findings->query->selector;
    const char *id = identity->labels[LABEL_CONTAINER_ID];
    bool as_asked = findings->chosen_count <= 1 && !is_peer &&
                    !selector_process_of(selector, identity) &&
                    selector->names.count + selector->pids.count + selector->tids.count == 1;

    if (as_asked && selector->pids.count)
        return format_string("-p %d", selector->pids.items[0]);
    if (as_asked && selector->tids.count)
        return format_string("-t %d", selector->tids.items[0]);
    /* The other commands know cgroups by name, but not processes. */
    if (!identity->labels[LABEL_CGROUP] && !identity->labels[LABEL_NAMESPACE])
        return copy_string("-p PID");
    if (as_asked && is_plain_argument(selector->names.items[0]))
        return copy_string(selector->names.items[0]);
    if (is_plain_argument(identity->labels[LABEL_NAME]))
        return copy_string(identity->labels[LABEL_NAME]);

    char *prefix = id ? format_string("%.12s", id) : NULL;
    if (is_plain_argument(prefix))
        return prefix;
    free(prefix);
    return copy_string("-p PID");
}

char *next_command(const struct findings *findings, const struct finding *subject)
{
    const struct finding *finding = finding_cause(subject, 0) ?: subject;

    if (!(findings->interval->knowledge & KNOWS_CULPRITS))
        return copy_string("schedblame check");
    if (finding->verdict.reason == REASON_LOSS)
        return NULL;

    char *argument = argument_for(findings, finding->identity, finding != subject);
    char *command = format_string(
        "schedblame %s %s", finding->verdict.kind == VERDICT_HEALTHY ? "offcpu" : "why", argument);
    free(argument);
    return command;
}
