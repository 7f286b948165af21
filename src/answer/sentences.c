#include "answer/sentences.h"

#include "output/format.h"
#include "output/page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DEMAND "of the time it wanted a CPU"
/* What is left of a line of 80 columns after "Next: schedblame offcpu ". */
#define LONGEST_ARGUMENT 56

struct short_name name_of(const struct identity *identity)
{
    const char *name = identity->labels[LABEL_NAME];
    struct short_name result;
    size_t length = strlen(name), half = sizeof(result.text) / 2 - 2;

    if (length < sizeof(result.text))
        memcpy(result.text, name, length + 1);
    else
        snprintf(result.text, sizeof(result.text), "%.*s..%s", (int)half, name,
                 name + length - half);
    return result;
}

static const struct identity *identity_at(const struct findings *findings, uint32_t party)
{
    return findings->interval->parties[party].identity;
}

static bool fits_verdict(const struct findings *findings, const struct finding *finding,
                         const struct culprit *culprit)
{
    enum party_kind kind = identity_at(findings, culprit->party)->kind;

    if (finding->verdict.kind == VERDICT_HOST)
        return kind == KIND_KERNEL && identity_at(findings, culprit->party)->key != KEY_FORCED_IDLE;
    return (kind == KIND_WORKLOAD || kind == KIND_HOST) &&
           (culprit->realtime || finding->verdict.reason != REASON_REALTIME);
}

/* The culprits of the kind that the verdict names. The row's largest may not be among them. */
struct verdict_culprits {
    const struct identity *first;
    uint64_t first_ns, all_ns;
};

static struct verdict_culprits culprits_of(const struct findings *findings,
                                           const struct finding *finding)
{
    struct verdict_culprits culprits = {0};

    for (size_t i = 0; i < finding->row->culprit_count; i++) {
        const struct culprit *culprit = &finding->row->culprits[i];

        if (!fits_verdict(findings, finding, culprit))
            continue;
        culprits.all_ns += culprit->ns;
        if (!culprits.first && identity_at(findings, culprit->party)->key != KEY_SMALL_NEIGHBORS) {
            culprits.first = identity_at(findings, culprit->party);
            culprits.first_ns = culprit->ns;
        }
    }
    return culprits;
}

static void say_spent(FILE *out, const struct finding *finding, uint64_t ns, const char *how)
{
    fprintf(out, "%s spent %s%s " DEMAND " %s", name_of(finding->identity).text,
            finding->verdict.lower_bound ? "about " : "",
            format_share(ns, row_demand_ns(finding->row)).text, how);
}

static void say_behind(FILE *out, const struct findings *findings, const struct finding *finding,
                       const char *how)
{
    struct verdict_culprits culprits = culprits_of(findings, finding);
    bool all =
        finding->verdict.kind == VERDICT_NEIGHBORS && finding->verdict.reason != REASON_REALTIME;
    uint64_t waited_ns = all ? finding->row->external_ns : culprits.all_ns;

    say_spent(out, finding, waited_ns, how);
    if (!culprits.first)
        fputs(".", out);
    else if (culprits.first_ns > waited_ns / 2)
        fprintf(out, ", mostly %s.", name_of(culprits.first).text);
    else
        fprintf(out, ". No single one caused most of that; the largest part, %s, was %s.",
                format_share(culprits.first_ns, waited_ns).text, name_of(culprits.first).text);
}

/* Interrupts and the hypervisor take time from a workload both while it runs and while it waits. */
static void say_irq_or_steal(FILE *out, const struct findings *findings,
                             const struct finding *finding)
{
    const struct row *row = finding->row;
    bool stolen = finding->verdict.reason == REASON_STOLEN;
    uint64_t ns = stolen ? row->stolen_ns : row->interrupted_ns;

    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct identity *who = identity_at(findings, row->culprits[i].party);

        if (stolen ? who->key == KEY_HYPERVISOR
                   : who->key != KEY_HYPERVISOR && who->kind == KIND_IRQ)
            ns += row->culprits[i].ns;
    }
    say_spent(out, finding, ns,
              !stolen ? "held up by interrupts."
              : findings->interval->knowledge & KNOWS_STEAL_TIME
                  ? "held up by the hypervisor, which ran something outside this machine."
                  : "on a CPU that stood still: paused by a hypervisor or by firmware, or with "
                    "interrupts off.");
}

static void say_forced_idle(FILE *out, const struct findings *findings,
                            const struct finding *finding)
{
    const struct row *row = finding->row;
    uint64_t ns = 0;

    for (size_t i = 0; i < row->culprit_count; i++)
        if (identity_at(findings, row->culprits[i].party)->key == KEY_FORCED_IDLE)
            ns += row->culprits[i].ns;
    say_spent(out, finding, ns,
              "in forced idle: core scheduling would not run it beside the task on the core's "
              "other hardware thread.");
}

static char *limit_owner(const struct findings *findings, const struct row *row)
{
    const struct identity *own = identity_at(findings, row->party);
    const struct identity *limiter = identity_at(findings, row->throttled_by);
    const char *path = limiter->labels[LABEL_CGROUP], *own_path = own->labels[LABEL_CGROUP];
    const char *uid = limiter->labels[LABEL_POD_UID], *own_uid = own->labels[LABEL_POD_UID];

    if (limiter == own || (path && own_path && strcmp(path, own_path) == 0))
        return copy_string("itself");
    if (uid && own_uid && strcmp(uid, own_uid) == 0 && !limiter->labels[LABEL_CONTAINER_ID])
        return copy_string("its pod");
    return copy_string(name_of(limiter).text);
}

char *limit_phrase(const struct findings *findings, const struct row *row)
{
    if (row->throttled_by == NO_PARTY)
        return NULL;
    if (row_has_realtime_limit(findings->interval, row))
        return copy_string("on real-time tasks");

    double cpus = identity_own_limit_cpus(identity_at(findings, row->throttled_by));
    char *owner = limit_owner(findings, row);
    char *phrase = cpus > 0 ? format_string("%s CPU%s, set on %s", format_limit(cpus).text,
                                            cpus == 1 ? "" : "s", owner)
                            : format_string("set on %s", owner);
    free(owner);
    return phrase;
}

static void say_throttled(FILE *out, const struct findings *findings, const struct finding *finding)
{
    char *limit = limit_phrase(findings, finding->row);
    size_t count;
    struct party_time *spenders = findings_quota_users(findings, finding->row, &count);
    uint64_t spent_ns = 0;

    say_spent(out, finding, finding->row->throttled_ns, "stopped by a CPU limit");
    fprintf(out, limit ? " (%s)." : ".", limit);
    for (size_t i = 0; i < count; i++)
        spent_ns += spenders[i].ns;
    if (count && spenders[0].ns > spent_ns / 2) {
        const struct identity *group = identity_group(spenders[0].identity, findings->query->by);

        if (group->key != finding->identity->key)
            fprintf(out, " %s spent %s of that limit.", name_of(spenders[0].identity).text,
                    format_share(spenders[0].ns, spent_ns).text);
        identity_release(group);
    }
    free(spenders);
    free(limit);
}

static void say_healthy(FILE *out, const struct findings *findings, const struct finding *finding)
{
    const struct row *row = finding->row;
    struct figure span = format_duration(findings->interval->duration_ns);

    if (finding->verdict.reason == REASON_IDLE)
        fprintf(out, "%s did not run: in %s it never wanted a CPU.",
                name_of(finding->identity).text, span.text);
    else if (!row_harm_ns(row))
        fprintf(out, "This is not a CPU queueing problem: in %s, nothing kept %s from a CPU.",
                span.text, name_of(finding->identity).text);
    else
        fprintf(out, "%s in %s, %s lost only %s, %s " DEMAND ".",
                findings->hidden_count ? "As a whole," : "This is not a CPU queueing problem:",
                span.text, name_of(finding->identity).text, format_duration(row_harm_ns(row)).text,
                format_share(row_harm_ns(row), row_demand_ns(row)).text);
}

static const char *why_unknown(enum reason reason)
{
    switch (reason) {
    case REASON_LOSS:
        return "too many records were lost";
    case REASON_NO_CPU_GROUP:
        return "it has no CPU cgroup of its own, and not all of its waits were recorded";
    case REASON_REALTIME:
        return "it has real-time tasks, and not all of their waits were recorded";
    case REASON_CAPACITY:
        return "there was no room to follow it";
    case REASON_NO_TRACER:
        return "the tracer could not be loaded";
    case REASON_UNCOUNTED:
        return "some of its tasks ran or waited unknown to the kernel's counter, as under "
               "sched_ext";
    case REASON_UNACCOUNTED:
        return "interrupts or the hypervisor kept its CPUs busy, and this kernel counts that "
               "time as its own";
    default:
        return "most of its time could not be tied to anyone";
    }
}

static void say_unknown(FILE *out, const struct finding *finding)
{
    if (finding->verdict.victim) {
        say_spent(out, finding, row_harm_ns(finding->row), "waiting. Who ran is not known");
    } else {
        fprintf(out, "Cannot tell whether %s is short of CPU", name_of(finding->identity).text);
    }
    fprintf(out, ": %s.", why_unknown(finding->verdict.reason));
}

static bool yields_to_everyone(const struct finding *finding)
{
    return finding->verdict.kind == VERDICT_NEIGHBORS &&
           finding->verdict.reason != REASON_REALTIME && identity_is_idle_class(finding->identity);
}

char *verdict_sentence(const struct findings *findings, const struct finding *finding)
{
    const struct row *row = finding->row;
    enum reason reason = finding->verdict.reason;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    if (findings_is_frozen(findings, finding->identity))
        fprintf(out, "%s is frozen. Before that: ", name_of(finding->identity).text);
    switch (finding->verdict.kind) {
    case VERDICT_HEALTHY:
        say_healthy(out, findings, finding);
        break;
    case VERDICT_NEIGHBORS:
        say_behind(out, findings, finding,
                   reason == REASON_REALTIME ? "waiting behind real-time tasks"
                                             : "waiting behind others");
        break;
    case VERDICT_SELF:
        say_spent(out, finding, row->internal_ns, "waiting behind its own threads.");
        break;
    case VERDICT_THROTTLED:
        if (reason == REASON_REALTIME)
            say_spent(out, finding, row->throttled_ns,
                      "stopped by the kernel's limits on real-time tasks.");
        else
            say_throttled(out, findings, finding);
        break;
    case VERDICT_HOST:
        if (reason == REASON_KERNEL)
            say_behind(out, findings, finding, "waiting behind kernel threads");
        else if (reason == REASON_FORCED_IDLE)
            say_forced_idle(out, findings, finding);
        else
            say_irq_or_steal(out, findings, finding);
        break;
    default:
        say_unknown(out, finding);
    }
    if (reason == REASON_PINNED)
        fputs(" It waited on pinned CPUs while others were idle.", out);
    if (yields_to_everyone(finding))
        fputs(" With cpu.idle set, it gets only what others leave.", out);
    else if (wants_more_than_its_share(finding))
        fputs(" It got more than its own fair share even so.", out);
    if (finding->verdict.victim && finding->runs_schedblame)
        fputs(" Its busiest process was schedblame itself.", out);
    if (finding->verdict.spike)
        fprintf(out, " It lost little in all, but one wait lasted %s%s.",
                format_duration(row_longest_ns(row)).text,
                finding->verdict.diluted ? ", and that one may have had another cause" : "");
    return memstream_end(&text);
}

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

const char *verdict_advice(const struct finding *finding)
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

/* A tenant chooses its name, and an operator pastes our advice into a root shell. */
static bool is_plain_argument(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789-_./@:+";

    return text && *text && *text != '-' && !text[strspn(text, plain)] &&
           strlen(text) <= LONGEST_ARGUMENT;
}

static char *argument_for(const struct findings *findings, const struct identity *identity)
{
    const struct selector *selector = &findings->query->selector;
    const char *id = identity->labels[LABEL_CONTAINER_ID];
    bool as_asked = findings->chosen_count <= 1 &&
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

char *verdict_next_command(const struct findings *findings, const struct finding *finding)
{
    if (!(findings->interval->knowledge & KNOWS_CULPRITS))
        return copy_string("schedblame check");
    if (finding->verdict.reason == REASON_LOSS)
        return NULL;

    char *argument = argument_for(findings, finding->identity);
    char *command = format_string(
        "schedblame %s %s", finding->verdict.kind == VERDICT_HEALTHY ? "offcpu" : "why", argument);
    free(argument);
    return command;
}

static const char *reason_words(enum reason reason)
{
    static const char *const words[REASON_COUNT] = {
        [REASON_IDLE] = "did not run",
        [REASON_PINNED] = "pinned CPUs",
        [REASON_REALTIME] = "it is real-time",
        [REASON_IRQ] = "interrupts",
        [REASON_STOLEN] = "the hypervisor",
        [REASON_LOSS] = "lost records",
        [REASON_UNATTRIBUTED] = "runner not known",
        [REASON_NO_CPU_GROUP] = "no CPU cgroup",
        [REASON_CAPACITY] = "left out",
        [REASON_NO_TRACER] = "no tracer",
        [REASON_UNCOUNTED] = "uncounted tasks",
        [REASON_FORCED_IDLE] = "core scheduling",
        [REASON_UNACCOUNTED] = "interrupts or steal",
    };

    return words[reason] ? words[reason] : "";
}

char *verdict_cause(const struct findings *findings, const struct finding *finding)
{
    struct verdict verdict = finding->verdict;

    if (verdict.kind == VERDICT_NEIGHBORS || verdict.reason == REASON_KERNEL) {
        struct verdict_culprits culprits = culprits_of(findings, finding);

        return copy_string(culprits.first ? name_of(culprits.first).text : "");
    }
    if (verdict.kind == VERDICT_THROTTLED && verdict.reason == REASON_REALTIME)
        return copy_string("real-time budget");
    if (verdict.kind == VERDICT_THROTTLED && finding->row->throttled_by != NO_PARTY) {
        char *owner = limit_owner(findings, finding->row);
        char *cause = format_string("limit on %s", owner);

        free(owner);
        return cause;
    }
    return copy_string(verdict.kind == VERDICT_SELF && !verdict.reason
                           ? "its own threads"
                           : reason_words(verdict.reason));
}

char *hidden_victims_sentence(const struct findings *findings)
{
    size_t count = findings->hidden_count;

    if (!count)
        return NULL;
    return format_string("Rolling up hides %zu victim%s, %s%s.", count, plural(count),
                         count > 1 ? "the worst " : "", name_of(findings->worst_hidden).text);
}

static void say_left_out(FILE *out, const struct interval *interval)
{
    size_t count = interval_unmeasured_count(interval), named = 0;

    if (!count)
        return;
    fprintf(out, " Left out for lack of room:");
    for (size_t i = 0; i < interval->row_count && named < 2; i++)
        if (interval->rows[i].blind_spots & BLIND_CAPACITY)
            fprintf(out, "%s %s", named++ ? "," : "",
                    name_of(interval->parties[interval->rows[i].party].identity).text);
    fprintf(out, count > named ? " and %zu more." : ".", count - named);
}

char *health_sentence(const struct interval *interval)
{
    const uint64_t *losses = interval->losses;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    if (!(interval->knowledge & KNOWS_CULPRITS))
        fputs("Culprits are unknown without the tracer.", out);
    else if (losses[LOSS_RECORDS] || losses[LOSS_NS])
        fprintf(out, "Lost %" PRIu64 " record%s, with %s of CPU time; --buffer makes more room.",
                losses[LOSS_RECORDS], plural(losses[LOSS_RECORDS]),
                format_duration(losses[LOSS_NS]).text);
    else
        fputs("No records lost.", out);
    if (losses[LOSS_MALFORMED])
        fprintf(out, " Dropped %" PRIu64 " that failed a check.", losses[LOSS_MALFORMED]);
    if (losses[LOSS_HOOK_RUNS])
        fprintf(out, " The kernel skipped our hooks %" PRIu64 " time%s.", losses[LOSS_HOOK_RUNS],
                plural(losses[LOSS_HOOK_RUNS]));
    say_left_out(out, interval);
    return memstream_end(&text);
}
