#include "answer/sentences.h"

#include "model/root_cause.h"
#include "output/format.h"
#include "output/page.h"

#include <stdlib.h>
#include <string.h>

#define DEMAND "of the time it wanted a CPU"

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
    struct party_time largest[2];
    size_t count;
    uint64_t all_ns;
};

static struct verdict_culprits culprits_of(const struct findings *findings,
                                           const struct finding *finding)
{
    struct verdict_culprits culprits = {0};

    for (size_t i = 0; i < finding->row->culprit_count; i++) {
        const struct culprit *culprit = &finding->row->culprits[i];
        const struct identity *identity = identity_at(findings, culprit->party);
        uint64_t ns = culprit_harm_ns(culprit);

        if (!ns || !fits_verdict(findings, finding, culprit))
            continue;
        culprits.all_ns += ns;
        if (culprits.count < COUNT_OF(culprits.largest) && identity->key != KEY_SMALL_NEIGHBORS)
            culprits.largest[culprits.count++] = (struct party_time){identity, .ns = ns};
    }
    return culprits;
}

/* Names a pod or a workload whose containers together caused over half of the wait. */
static bool say_group(FILE *out, const struct findings *findings, const struct finding *finding,
                      enum grouping by, uint64_t all_ns)
{
    struct index sums = {0};
    bool is_said = false;

    for (size_t i = 0; !is_said && i < finding->row->culprit_count; i++) {
        const struct culprit *culprit = &finding->row->culprits[i];
        const struct identity *group = identity_group(identity_at(findings, culprit->party), by);
        uint64_t *ns = &index_put(&sums, max_u64(group->key, KEY_UNKNOWN))->number;

        *ns += fits_verdict(findings, finding, culprit) ? culprit_harm_ns(culprit) : 0;
        is_said = *ns > all_ns / 2 && *ns > culprit_harm_ns(culprit);
        if (is_said)
            fprintf(out, ", mostly several containers of %s", name_of(group).text);
        identity_release(group);
    }
    index_free(&sums);
    return is_said;
}

static uint64_t say_behind(FILE *out, const struct findings *findings,
                           const struct finding *finding)
{
    struct verdict_culprits culprits = culprits_of(findings, finding);
    const struct party_time *largest = culprits.largest;
    const char *whom = finding->verdict.kind == VERDICT_HOST        ? "kernel threads"
                       : finding->verdict.reason == REASON_REALTIME ? "real-time tasks"
                                                                    : NULL;
    uint64_t all_ns = row_behind_others_ns(finding->row), ns = whom ? culprits.all_ns : all_ns;

    fprintf(out, "waiting behind %s", whom ? whom : "others");
    if (culprits.count && largest->ns > ns / 2) {
        fprintf(out, ", mostly %s", name_of(largest->identity).text);
        return ns;
    }
    if (say_group(out, findings, finding, BY_POD, ns) ||
        say_group(out, findings, finding, BY_WORKLOAD, ns))
        return ns;
    for (size_t i = 0; i < culprits.count && largest[i].ns > largest->ns / 2; i++)
        fprintf(out, "%s %s (%s)", i ? " and" : ", such as", name_of(largest[i].identity).text,
                format_share(largest[i].ns, all_ns).text);
    return ns;
}

static uint64_t behind_special_ns(const struct findings *findings, const struct row *row,
                                  uint64_t key)
{
    uint64_t ns = 0;

    for (size_t i = 0; i < row->culprit_count; i++)
        if (identity_at(findings, row->culprits[i].party)->key == key)
            ns += culprit_harm_ns(&row->culprits[i]);
    return ns;
}

/* Interrupts and the hypervisor take time from a workload both while it runs and while it waits. */
static uint64_t say_taken(FILE *out, const struct findings *findings, const struct finding *finding)
{
    const struct row *row = finding->row;

    switch (finding->verdict.reason) {
    case REASON_IRQ:
        fputs("held up by interrupts", out);
        return row->interrupted_ns + behind_special_ns(findings, row, KEY_INTERRUPTS);
    case REASON_STOLEN:
        fputs(findings->interval->knowledge & KNOWS_STEAL_TIME
                  ? "held up by the hypervisor, which ran something outside this machine"
                  : "on a CPU that stood still: paused by a hypervisor or by firmware, or with "
                    "interrupts off",
              out);
        return row->stolen_ns + behind_special_ns(findings, row, KEY_HYPERVISOR);
    case REASON_FORCED_IDLE:
        fputs("in forced idle: core scheduling would not run it beside the task on the core's "
              "other hardware thread",
              out);
        return behind_special_ns(findings, row, KEY_FORCED_IDLE);
    default:
        return say_behind(out, findings, finding);
    }
}

/* The verdict goes by all that others took. A part that is not the largest term says so. */
static struct cause_words words_for_others(const struct findings *findings,
                                           const struct finding *finding)
{
    const struct row *row = finding->row;
    uint64_t all_ns = row_behind_others_ns(row) + row->interrupted_ns + row->stolen_ns;
    struct memstream text;
    uint64_t ns = say_taken(memstream_begin(&text), findings, finding);
    char *part = memstream_end(&text);

    if (finding->verdict.spike ||
        ns >= max_u64(all_ns - ns, max_u64(row_behind_itself_ns(row), row->throttled_ns)) ||
        ns == row_behind_others_ns(row))
        return (struct cause_words){part, ns};

    char *whole =
        format_string("held up by others, %s of that %s", format_share(ns, all_ns).text, part);
    free(part);
    return (struct cause_words){whole, all_ns};
}

static bool is_own_limit(const struct findings *findings, const struct row *row)
{
    const char *path = identity_at(findings, row->throttled_by)->labels[LABEL_CGROUP];

    return row->throttled_by == row->party ||
           (path && same_string(path, identity_at(findings, row->party)->labels[LABEL_CGROUP]));
}

static char *limit_owner(const struct findings *findings, const struct row *row)
{
    const struct identity *own = identity_at(findings, row->party);
    const struct identity *limiter = identity_at(findings, row->throttled_by);
    const char *uid = limiter->labels[LABEL_POD_UID], *own_uid = own->labels[LABEL_POD_UID];

    if (is_own_limit(findings, row))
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

static char *words_for_limit(const struct findings *findings, const struct row *row,
                             const char *verb)
{
    if (row->throttled_by == NO_PARTY)
        return copy_string("stopped by a CPU limit");
    if (row_has_realtime_limit(findings->interval, row))
        return copy_string("stopped by the kernel's limits on real-time tasks");

    const struct identity *limiter = identity_at(findings, row->throttled_by);
    double cpus = identity_own_limit_cpus(limiter);
    char *owner = limit_owner(findings, row);
    struct memstream text;
    FILE *out = memstream_begin(&text);

    fprintf(out,
            is_own_limit(findings, row) ? "%s by its own CPU limit" : "%s by the CPU limit of %s",
            verb, owner);
    if (cpus > 0)
        fprintf(out, " (%s CPU%s)", format_limit(cpus).text, cpus == 1 ? "" : "s");
    free(owner);
    return memstream_end(&text);
}

static void say_spender(FILE *out, const struct findings *findings, const struct finding *finding)
{
    size_t count;
    struct party_time *spenders = findings_quota_users(findings, finding->row, &count);
    uint64_t spent_ns = 0;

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
}

/* Only then is it known that nobody's lost CPU time held it up. */
static bool has_clear_chain(const struct finding *finding)
{
    const struct blocked_on *blocked_on = finding->blocked_on;

    if (!blocked_on || blocked_on->chain->is_partial || finding_is_stuck(finding))
        return false;
    uint64_t blocked_ns = blocked_on->chain->blocked_ns;
    uint64_t unseen_ns = blocked_on->subject->ends_ns[END_UNKNOWN];

    for (size_t i = 0; i < blocked_on->count; i++) {
        if (blocked_on->peers[i].finding.verdict.lower_bound)
            return false;
        unseen_ns += blocked_on->peers[i].member->ends_ns[END_UNKNOWN];
    }
    /* One that only ticks may have other threads, which were stuck before the interval began. */
    return unseen_ns <= blocked_ns / 10 &&
           (blocked_on->count || blocked_on->chain->running_ns > blocked_ns / 200);
}

static void say_healthy(FILE *out, const struct findings *findings, const struct finding *finding)
{
    const struct row *row = finding->row;
    struct figure span = format_duration(findings->interval->duration_ns);
    struct short_name name = name_of(finding->identity);
    uint64_t harm_ns = row_harm_ns(row), demand_ns = row_demand_ns(row);

    if (finding->verdict.reason == REASON_IDLE) {
        fprintf(out, "%s did not run: in %s it never wanted a CPU.", name.text, span.text);
        return;
    }
    fprintf(out,
            findings->hidden_count     ? "As a whole, %s was not short of CPU."
            : has_clear_chain(finding) ? "This is not a CPU queueing problem for %s."
                                       : "%s was not short of CPU itself.",
            name.text);
    if (!harm_ns)
        fprintf(out, " It lost nothing in %s.", span.text);
    else if ((double)harm_ns < findings->query->thresholds.share * (double)demand_ns)
        fprintf(out, " It lost %s " DEMAND ".", format_share(harm_ns, demand_ns).text);
    else
        fprintf(out, " It barely ran (%s in %s).", format_duration(row->run_ns).text, span.text);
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

struct cause_words cause_words_of(const struct findings *findings, const struct finding *finding)
{
    const struct row *row = finding->row;

    switch (finding->verdict.kind) {
    case VERDICT_SELF:
        return (struct cause_words){copy_string("waiting behind its own threads"),
                                    row_behind_itself_ns(row)};
    case VERDICT_THROTTLED:
        if (finding->verdict.used_its_limit)
            return (struct cause_words){words_for_limit(findings, row, "held back"),
                                        row->throttled_ns + row_behind_others_ns(row)};
        return (struct cause_words){words_for_limit(findings, row, "stopped"), row->throttled_ns};
    case VERDICT_NEIGHBORS:
    case VERDICT_HOST:
        return words_for_others(findings, finding);
    default:
        return (struct cause_words){copy_string("waiting for a CPU"), row_harm_ns(row)};
    }
}

bool yields_to_everyone(const struct finding *finding)
{
    return finding->verdict.kind == VERDICT_NEIGHBORS &&
           finding->verdict.reason != REASON_REALTIME && identity_is_idle_class(finding->identity);
}

void say_circumstances(FILE *out, const struct findings *findings, const struct finding *finding)
{
    const struct row *row = finding->row;
    double fair_cpus = fair_share_cpus(&findings->weights, finding->identity);

    if (finding->verdict.kind == VERDICT_UNKNOWN)
        fprintf(out, " Who ran is not known: %s.", why_unknown(finding->verdict.reason));
    if (finding->verdict.used_its_limit)
        fputs(" Most of that shows as waiting behind others, but it used all of its limit even so.",
              out);
    if (finding->verdict.kind == VERDICT_THROTTLED)
        say_spender(out, findings, finding);
    if (finding->verdict.reason == REASON_PINNED)
        fputs(" CPUs that it may not use were idle.", out);
    if (yields_to_everyone(finding))
        fputs(" With cpu.idle set, it gets only what others leave.", out);
    else if (finding->verdict.kind == VERDICT_NEIGHBORS &&
             identity_is_best_effort(finding->identity))
        fputs(" As a BestEffort pod it asked for no CPU.", out);
    else if (wants_more_than_its_share(finding))
        fprintf(out, " Its weight promises it %s CPUs, but it wanted %s.",
                format_cpus((uint64_t)(fair_cpus * NS_PER_S), NS_PER_S).text,
                format_cpus(row_demand_ns(row), findings->interval->duration_ns).text);
    if (finding->runs_schedblame)
        fputs(" Its busiest process was schedblame itself.", out);
}

static void say_victim(FILE *out, const struct findings *findings, const struct finding *finding)
{
    const struct row *row = finding->row;
    struct cause_words cause = cause_words_of(findings, finding);
    struct short_name name = name_of(finding->identity);
    struct figure longest = format_duration(row_longest_ns(row));

    if (finding->verdict.diluted)
        fprintf(
            out,
            "%s once waited %s for a CPU. That wait may have had a cause of its own, but in all "
            "it spent %s %s.",
            name.text, longest.text, format_duration(cause.ns).text, cause.text);
    else if (finding->verdict.spike)
        fprintf(out, "%s once waited %s for a CPU, and in all spent %s %s.", name.text,
                longest.text, format_duration(cause.ns).text, cause.text);
    else
        fprintf(out, "%s spent %s%s " DEMAND " %s.", name.text,
                finding->verdict.lower_bound ? "about " : "",
                format_share(cause.ns, row_demand_ns(row)).text, cause.text);
    say_circumstances(out, findings, finding);
    free(cause.text);
}

void say_verdict(FILE *out, const struct findings *findings, const struct finding *finding)
{
    if (finding->verdict.victim)
        say_victim(out, findings, finding);
    else if (finding->verdict.kind == VERDICT_HEALTHY)
        say_healthy(out, findings, finding);
    else
        fprintf(out, "Cannot tell whether %s is short of CPU: %s.", name_of(finding->identity).text,
                why_unknown(finding->verdict.reason));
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

    if (!verdict.victim && finding_cause(finding, 0))
        return format_string("blocked on %s", name_of(finding_cause(finding, 0)->identity).text);
    if (verdict.kind == VERDICT_NEIGHBORS || verdict.reason == REASON_KERNEL) {
        struct verdict_culprits culprits = culprits_of(findings, finding);

        return copy_string(culprits.count ? name_of(culprits.largest->identity).text : "");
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

/* The most that any workload waited behind a runner that was not seen. */
static uint64_t unexplained_ns(const struct interval *interval)
{
    uint64_t ns = 0;

    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count; row++)
        for (size_t i = 0; i < row->culprit_count; i++)
            if (interval->parties[row->culprits[i].party].identity->key == KEY_UNKNOWN)
                ns = max_u64(ns, row->culprits[i].ns);
    return ns;
}

char *health_sentence(const struct interval *interval)
{
    const uint64_t *losses = interval->losses;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    if (!(interval->knowledge & KNOWS_CULPRITS))
        fputs(" Culprits are unknown without the tracer.", out);
    else if (losses[LOSS_NS])
        fprintf(out, " %s of CPU time could not be measured; --buffer makes more room.",
                format_duration(losses[LOSS_NS]).text);
    else if (losses[LOSS_RECORDS])
        fputs(" Some records were lost; --buffer makes more room.", out);
    else if (unexplained_ns(interval) > interval->duration_ns / 100)
        fprintf(out, " Who ran could not be measured for %s.",
                format_duration(unexplained_ns(interval)).text);
    say_left_out(out, interval);

    char *sentence = copy_string(*memstream_end(&text) ? text.bytes + 1 : "");
    free(text.bytes);
    return sentence;
}
