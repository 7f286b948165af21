#include "answer/advice.h"

#include "answer/remedy_text.h"
#include "answer/sentences.h"
#include "answer/settings.h"
#include "model/root_cause.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND_INDENT "  "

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

/* Where no cgroup's setting helps. Never a new CPU group: on RHEL 8 that can stop real-time tasks.
 */
static const char *advice_in_words(const struct finding *finding)
{
    enum reason reason = finding->verdict.reason;

    switch (finding->verdict.kind) {
    case VERDICT_HEALTHY:
        return finding_is_stuck(finding)
                   ? "Watch for longer with -d, or look at where it is blocked."
                   : "If it is slow, look at what it blocks on, or at its own code.";
    case VERDICT_NEIGHBORS:
        if (reason == REASON_REALTIME)
            return "No weight or nice value helps against real-time tasks. If it is real-time too, "
                   "raise its priority above theirs.";
        return identity_shares_a_slice(finding->identity)
                   ? "A lower nice value helps it only against those that share its slice."
               : finding->identity->kind == KIND_HOST
                   ? "Lower its nice value (its autogroup's, if it has one)."
                   : "Raise its weight (its CPU request), or limit or move those it waits behind.";
    case VERDICT_SELF:
        return "Give it more CPUs or fewer threads.";
    case VERDICT_THROTTLED:
        return reason == REASON_REALTIME
                   ? "Have it run less, or raise its budget: kernel.sched_rt_runtime_us, its "
                     "cgroup's cpu.rt_runtime_us, or a deadline task's runtime."
                   : "Raise or remove that limit. Moving others off this host does not lift it.";
    case VERDICT_HOST:
        return reason == REASON_FORCED_IDLE
                   ? "Give it whole cores, with both of their hardware threads, in its cpuset."
               : reason == REASON_STOLEN ? "Move this machine, or ask for dedicated CPUs."
               : reason == REASON_IRQ
                   ? "Find the source in /proc/interrupts and /proc/softirqs, and steer it away."
                   : "Find what keeps those kernel threads busy: network, disk or memory reclaim.";
    default:
        return advice_when_unknown(reason);
    }
}

/* The first also ends a second cause, since it would not end the incident otherwise. */
struct advice {
    char *text, *commands;
    struct file_settings settings;
    double lost_share;
    bool is_for_longest; /* wait, and so no alternative to the others */
};

struct advice_list {
    struct advice items[MOST_REMEDIES];
    size_t count;
};

/* A Guaranteed pod's limit and request are one command. */
static void add_commands(struct memstream *commands, const struct change *change)
{
    struct memstream more;

    commands_write(memstream_begin(&more), change);
    fflush(commands->out);
    memstream_end(&more);
    if (commands->size != more.size ||
        (more.size && memcmp(commands->bytes, more.bytes, more.size) != 0))
        fputs(more.bytes, commands->out);
    free(more.bytes);
}

static struct advice advice_of(const struct interval *interval, const struct remedy *remedy,
                               const struct remedy *further)
{
    struct advice advice = {.lost_share = remedy->after.share,
                            .is_for_longest = remedy->longest_ns > 0};
    struct memstream text, commands;

    memstream_begin(&text);
    memstream_begin(&commands);
    for (const struct remedy *each = remedy; each; each = each == remedy ? further : NULL) {
        fputs(each == remedy ? "" : " And for the second cause: ", text.out);
        say_remedy(text.out, interval, each);
        for (size_t i = 0; i < COUNT_OF(each->changes) && each->changes[i].kind; i++) {
            settings_add(&advice.settings, &each->changes[i]);
            add_commands(&commands, &each->changes[i]);
        }
    }
    advice.text = memstream_end(&text);
    advice.commands = memstream_end(&commands);
    return advice;
}

static struct advice_list advise(const struct findings *findings, const struct finding *finding)
{
    const struct finding *cause = finding_cause(finding, 0) ?: finding;
    const struct finding *second = finding_second_cause(finding);
    struct remedies remedies, more = {0};
    struct advice_list list = {0};

    remedies_find(&remedies, findings, cause);
    if (second)
        remedies_find(&more, findings, second);
    /* Two victims of one limit or one hog need one change. */
    if (more.count && remedies.count &&
        more.items->changes->kind == remedies.items->changes->kind &&
        identity_shared_levels(more.items->changes->identity, remedies.items->changes->identity) >
            max_u64(more.items->changes->level, remedies.items->changes->level))
        more.count = 0;
    for (; list.count < remedies.count; list.count++)
        list.items[list.count] = advice_of(findings->measured, &remedies.items[list.count],
                                           more.count && !list.count ? more.items : NULL);
    if (list.count &&
        (list.count == MOST_REMEDIES || cause->verdict.kind != VERDICT_NEIGHBORS ||
         (cause->identity->kind != KIND_HOST && cause->verdict.reason != REASON_REALTIME)))
        return list;
    list.items[list.count++] = (struct advice){
        cause == finding
            ? copy_string(advice_in_words(cause))
            : format_string("For %s: %s", name_of(cause->identity).text, advice_in_words(cause)),
        copy_string(""), .lost_share = NAN};
    return list;
}

static void advice_list_free(struct advice_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].text);
        free(list->items[i].commands);
        free(list->items[i].settings.items);
    }
}

/* A shell joins the lines again: within quotes JSON takes a newline, and elsewhere a \ ends it. */
static void print_command(const struct page *page, const char *command, size_t length)
{
    const char *indent = COMMAND_INDENT;
    bool is_quoted = false;

    while (strlen(indent) + length > page->width && page->width > 20) {
        size_t space = 0, last = 0;
        bool was_quoted = is_quoted, is_quoted_at_space = false;

        for (size_t at = 0; strlen(indent) + at + 3 < page->width; at++) {
            last = is_quoted ? last : at;
            if (command[at] == ' ') {
                space = at;
                is_quoted_at_space = is_quoted;
            }
            is_quoted ^= command[at] == '\'';
            at += command[at] == '\\';
        }
        if (!space && (was_quoted || !last))
            break;
        fprintf(page->out, "%s%.*s%s\n", indent, (int)(space ? space : last), command,
                !space               ? "\\"
                : is_quoted_at_space ? ""
                                     : " \\");
        indent = space ? COMMAND_INDENT COMMAND_INDENT : "";
        is_quoted = is_quoted_at_space;
        length -= space ? space + 1 : last;
        command += space ? space + 1 : last;
    }
    fprintf(page->out, "%s%.*s\n", indent, (int)length, command);
}

void advice_print(const struct page *page, const struct findings *findings,
                  const struct finding *finding, size_t most)
{
    const struct finding *cause = finding_cause(finding, 0);
    struct advice_list list = advise(findings, finding);

    for (size_t i = 0; i < min_u64(list.count, most); i++) {
        const char *text = list.items[i].text;
        bool is_alternative = i && !list.items[i].is_for_longest;

        page_paragraph(page, 0, STYLE_PLAIN, "%s%s", is_alternative ? "Or: " : "", text);
        for (const char *line = list.items[i].commands; *line; line = strchr(line, '\n') + 1)
            print_command(page, line, strcspn(line, "\n"));
    }
    if (cause && cause != finding)
        page_paragraph(page, 0, STYLE_DIM, "If %s is only a client, %s was just waiting for work.",
                       name_of(cause->identity).text, name_of(finding->identity).text);
    advice_list_free(&list);
}

void advice_print_what_if(const struct page *page, const struct findings *findings,
                          const struct finding *finding)
{
    const struct row *row = finding->row;
    struct memstream text;

    if (!findings->query->what_if)
        return;
    struct prediction after = predict_own(findings->measured, row, *findings->query->what_if);
    FILE *out = memstream_begin(&text);

    fprintf(out, "After that change, %s ", name_of(finding->identity).text);
    if (isnan(after.share)) {
        fputs("cannot be foretold: it did not run, has no CPU group, or was not followed.", out);
    } else {
        say_prediction(out, after, (double)row_harm_ns(row) / (double)row_demand_ns(row));
        fprintf(out, " The range is %.0f%% to %.0f%%.", 100 * after.low, 100 * after.high);
    }
    if (!what_if_finds_its_culprit(findings->measured, findings->query->what_if))
        fputs(" But nothing of that name ran.", out);
    putc('\n', page->out);
    page_paragraph(page, 0, STYLE_BOLD, "%s", memstream_end(&text));
    free(text.bytes);
}

static void write_advice(struct json *json, struct advice *advice)
{
    json_begin_object(json, NULL);
    json_string(json, "text", advice->text);
    json_begin_array(json, "settings");
    for (size_t i = 0; i < advice->settings.count; i++) {
        const struct file_setting *setting = &advice->settings.items[i];
        char *cgroup = format_string("%.*s", (int)setting->length, setting->cgroup);

        json_begin_object(json, NULL);
        json_string(json, "cgroup", cgroup);
        json_string(json, "file", setting->file);
        json_string(json, "value", setting->value);
        json_end_object(json);
        free(cgroup);
    }
    json_end_array(json);
    json_begin_array(json, "commands");
    for (char *rest = advice->commands; *rest;)
        json_string(json, NULL, strsep(&rest, "\n"));
    json_end_array(json);
    json_double(json, "lost_share", advice->lost_share);
    json_end_object(json);
}

void advice_write_json(struct json *json, const struct findings *findings,
                       const struct finding *finding)
{
    struct advice_list list = {0};

    if (finding_cause(finding, 0))
        list = advise(findings, finding);
    json_begin_array(json, "advice");
    for (size_t i = 0; i < list.count; i++)
        write_advice(json, &list.items[i]);
    json_end_array(json);
    advice_list_free(&list);
    if (!findings->query->what_if)
        return;
    struct prediction after =
        predict_own(findings->measured, finding->row, *findings->query->what_if);

    json_begin_object(json, "what_if");
    json_double(json, "lost_share", after.share);
    json_double(json, "low", after.low);
    json_double(json, "high", after.high);
    json_end_object(json);
}
