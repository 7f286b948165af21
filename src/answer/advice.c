#include "answer/advice.h"

#include "answer/sentences.h"
#include "model/root_cause.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* What is left of a line of 80 columns after "Next: schedblame offcpu ". */
#define LONGEST_ARGUMENT 56

static const char *advice_when_unknown(enum reason reason)
{
    switch (reason) {
    case REASON_LOSS:
        return "Run this again with a larger --buffer.";
    case REASON_CAPACITY:
        return "Raise --max-groups if you set it, or follow its threads.";
    case REASON_NO_TRACER:
        return "These figures are from /proc and cgroupfs alone.";
    case REASON_UNACCOUNTED:
        return "Look for the source in /proc/interrupts, and at \"st\" in vmstat.";
    default:
        return "Following its threads one by one can tell more.";
    }
}

/* Never advises a new CPU group: on RHEL 8 that can stop real-time services from starting. */
static const char *advice_against_neighbors(const struct finding *finding)
{
    if (finding->verdict.reason == REASON_REALTIME)
        return "No weight or nice value helps against real-time tasks: keep them on CPUs of their "
               "own. If it is real-time too, raise its priority above theirs.";
    if (identity_shares_a_slice(finding->identity))
        return "Limit or move those it waits behind. A lower nice value helps it only against "
               "those that share its slice.";
    if (finding->identity->kind == KIND_HOST)
        return "Give it other CPUs, limit those it waits behind, or lower its nice value (its "
               "autogroup's, if it has one).";
    return "Raise its weight (its CPU request), or limit or move those it waits behind.";
}

static const char *advice_by_verdict(const struct finding *finding)
{
    enum reason reason = finding->verdict.reason;

    if (reason == REASON_PINNED)
        return "Widen its cpuset or CPU affinity before you move anyone.";
    if (reason == REASON_FORCED_IDLE)
        return "Give it whole cores, with both of their hardware threads, in its cpuset.";
    if (yields_to_everyone(finding))
        return "If it should not yield, set cpu.idle to 0 on its cgroup and those above it.";
    if (wants_more_than_its_share(finding))
        return "If it needs that much, raise its weight (its CPU request) or add CPUs.";
    switch (finding->verdict.kind) {
    case VERDICT_HEALTHY:
        return "If it is slow, look at what it blocks on, or at its own code.";
    case VERDICT_NEIGHBORS:
        return advice_against_neighbors(finding);
    case VERDICT_SELF:
        return "Give it more CPUs or fewer threads. Moving others away would help less.";
    case VERDICT_THROTTLED:
        return reason == REASON_REALTIME
                   ? "Have it run less, or raise its budget: kernel.sched_rt_runtime_us, its "
                     "cgroup's cpu.rt_runtime_us, or a deadline task's runtime."
                   : "Raise or remove that limit. Moving others off this host does not lift it.";
    case VERDICT_HOST:
        return reason == REASON_STOLEN ? "Move this machine, or ask for dedicated CPUs."
               : reason == REASON_IRQ
                   ? "Find the source in /proc/interrupts and /proc/softirqs, and steer it away."
                   : "Find what keeps those kernel threads busy: network, disk or memory reclaim.";
    default:
        return advice_when_unknown(reason);
    }
}

char *advice_for(const struct finding *finding)
{
    const struct finding *cause = finding_cause(finding, 0);

    if (!cause && finding_is_stuck(finding))
        return copy_string("Watch for longer with -d, or look at where it is blocked.");
    if (!cause || cause == finding)
        return copy_string(advice_by_verdict(finding));

    const char *advice = advice_by_verdict(cause);
    struct short_name name = name_of(cause->identity);
    return format_string("For %s: %c%s If it is only a client, %s was just waiting for work.",
                         name.text, tolower(*advice), advice + 1, name_of(finding->identity).text);
}

/* A tenant chooses its name, and an operator pastes our advice into a root shell. */
static bool is_plain_argument(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789-_./@:+";

    return text && *text && *text != '-' && !text[strspn(text, plain)] &&
           strlen(text) <= LONGEST_ARGUMENT;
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

char *advice_next_command(const struct findings *findings, const struct finding *subject)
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
