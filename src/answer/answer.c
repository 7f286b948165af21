#include "answer/answer.h"

#include "answer/advice.h"
#include "answer/detail.h"
#include "answer/next_command.h"
#include "answer/sentences.h"
#include "model/root_cause.h"
#include "output/format.h"
#include "output/table.h"

#include <stdlib.h>
#include <string.h>

/* A terminal's 24 lines, less one for the next prompt. */
#define SCREEN_LINES 23
#define NAMED_IN_A_SENTENCE 2

/* How many entries each kind of list may show. */
struct list_limits {
    size_t culprits, workloads, changes;
};

struct answer_context {
    const struct page *page;
    const struct findings *findings;
    const struct answer_options *options;
    bool selective;
    struct list_limits limits;
};

static size_t count_verdicts(const struct findings *findings, enum verdict_kind kind)
{
    size_t count = 0;

    for (size_t i = findings->victim_count; i < findings->chosen_count; i++)
        count += findings->chosen[i].verdict.kind == kind;
    return count;
}

/* Workloads that are unknown for a reason of their own still allow one line. */
bool answer_is_one_line(const struct findings *findings, const struct answer_options *options)
{
    return !options->everyone && !options->recorded && !findings->victim_count &&
           !findings->hidden_count && selector_is_empty(&findings->query->selector) &&
           interval_is_whole(findings->measured);
}

static void print_quiet_line(const struct answer_context *answer)
{
    const struct interval *interval = answer->findings->interval;
    uint64_t capacity_ns = interval->duration_ns * interval->cpu_count;
    size_t unknown = count_verdicts(answer->findings, VERDICT_UNKNOWN);
    size_t healthy = count_verdicts(answer->findings, VERDICT_HEALTHY);
    char *unjudged = unknown ? format_string(", %zu unknown (see -a)", unknown) : NULL;

    page_paragraph(answer->page, 0, STYLE_PLAIN, "%s  %s in %s: %zu healthy%s; %s busy.",
                   format_time(interval->end_wall_ns).text + strlen("2026-03-10 "),
                   unknown > healthy ? "No victim seen" : "No victims",
                   format_duration(interval->duration_ns).text, healthy, unjudged ? unjudged : "",
                   format_share(min_u64(interval->busy_ns, capacity_ns), capacity_ns).text);
    free(unjudged);
}

static void print_no_victim(const struct answer_context *answer)
{
    const struct findings *findings = answer->findings;
    size_t healthy = count_verdicts(findings, VERDICT_HEALTHY);
    size_t unknown = count_verdicts(findings, VERDICT_UNKNOWN);

    if (!(findings->interval->knowledge & KNOWS_CULPRITS))
        page_paragraph(answer->page, 0, STYLE_BOLD,
                       "/proc and cgroupfs show no victim, but they miss short-lived threads and "
                       "waits that have not ended.");
    else if (interval_lost_too_much(findings->interval) && !healthy)
        page_paragraph(answer->page, 0, STYLE_BOLD,
                       "Too many records were lost to say whether anyone is short of CPU.");
    else if (interval_lost_too_much(findings->interval))
        page_paragraph(answer->page, 0, STYLE_BOLD,
                       "Too many records were lost to clear everyone: %zu workload%s healthy, %zu "
                       "unknown.",
                       healthy, plural(healthy), unknown);
    else if (unknown || findings->hidden_count)
        page_paragraph(answer->page, 0, STYLE_BOLD,
                       "No victim was seen: %zu workload%s healthy, %zu unknown.", healthy,
                       plural(healthy), unknown);
    else if (healthy)
        page_paragraph(answer->page, 0, STYLE_BOLD,
                       "%zu workload%s ran, and none was short of CPU itself.", healthy,
                       plural(healthy));
    else
        page_paragraph(answer->page, 0, STYLE_BOLD, "No workload%s wanted a CPU.",
                       answer->selective ? " that was asked about" : "");
}

static void print_workloads(const struct answer_context *answer, size_t first, size_t end)
{
    const struct findings *findings = answer->findings;
    const struct column columns[] = {
        {!first                                              ? "WORKLOAD"
         : answer->selective || end > findings->victim_count ? "OTHER WORKLOADS"
                                                             : "OTHER VICTIMS",
         COLUMN_NAME, 0},
        {"LOST", COLUMN_FIGURE, 0},
        {"SHARE", COLUMN_FIGURE, 0},
        {"LONGEST", COLUMN_FIGURE, 1},
        {"VERDICT", COLUMN_WORD, 0},
        {"LARGEST CAUSE", COLUMN_NAME, 0},
    };

    if (first >= end)
        return;

    struct table *table = table_new(columns, COUNT_OF(columns));
    size_t listed = listed_count(end - first, answer->limits.workloads);
    for (size_t i = first; i < first + listed; i++) {
        const struct finding *finding = &findings->chosen[i];
        const struct row *row = finding->row;
        uint64_t longest_ns = row_longest_ns(row);
        bool measured = row_harm_ns(row) || !finding->verdict.lower_bound;
        char *cause = verdict_cause(findings, finding);

        table_text(table, finding->identity->labels[LABEL_NAME]);
        table_text(table, measured ? format_duration(row_harm_ns(row)).text : "-");
        table_text(table, measured ? format_share(row_harm_ns(row), row_demand_ns(row)).text : "-");
        table_text(table, longest_ns ? format_duration(longest_ns).text : "");
        table_text(table, verdict_name(finding->verdict.kind));
        table_style(table, verdict_style(finding->verdict.kind));
        table_text(table, cause);
        free(cause);
    }
    if (first + listed < end) {
        table_cell(table, "%zu more (see -a)", end - first - listed);
        table_style(table, STYLE_DIM);
    }
    putc('\n', answer->page->out);
    table_print(table, answer->page, 2);
}

static void print_idle(const struct answer_context *answer, bool frozen)
{
    const struct findings *findings = answer->findings;
    size_t count = 0;

    for (size_t i = 0; i < findings->idle_count; i++)
        count += findings_is_frozen(findings, findings->idle[i]) == frozen;
    if (!count)
        return;

    size_t named = listed_count(count, answer->options->everyone ? SIZE_MAX : NAMED_IN_A_SENTENCE);
    bool sure = true, alone = !findings->chosen_count && !findings->runner_count;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    for (size_t i = 0, said = 0; i < findings->idle_count; i++) {
        if (findings_is_frozen(findings, findings->idle[i]) != frozen)
            continue;
        sure = sure && findings_sure_of_idle(findings, findings->idle[i]);
        if (said++ < named)
            fprintf(out, "%s%s",
                    said == 1       ? ""
                    : said == count ? " and "
                                    : ", ",
                    name_of(findings->idle[i]).text);
    }
    if (named < count)
        fprintf(out, " and %zu more", count - named);
    if (frozen)
        fprintf(out, " %s frozen, and did not run.", count == 1 ? "is" : "are");
    else if (!sure)
        fprintf(out, " %s not seen to run. Whether %s waited all along cannot be told from here.",
                count == 1 ? "was" : "were", count == 1 ? "it" : "they");
    else if (alone)
        fprintf(out, " did not run, and did not wait for a CPU: idle, or blocked on something.");
    else
        fprintf(out, " did not run.");
    putc('\n', answer->page->out);
    page_paragraph(answer->page, 0, alone ? STYLE_BOLD : STYLE_PLAIN, "%s", memstream_end(&text));
    free(text.bytes);
}

static void print_runners(const struct answer_context *answer)
{
    const struct findings *findings = answer->findings;
    size_t shown =
        answer->options->everyone ? findings->runner_count : min_u64(findings->runner_count, 2);

    for (size_t i = 0; i < shown; i++) {
        putc('\n', answer->page->out);
        detail_print_runner(answer->page, findings, findings->runners[i], answer->limits.culprits);
    }
    putc('\n', answer->page->out);
    if (shown < findings->runner_count)
        page_paragraph(answer->page, 0, STYLE_PLAIN, "%zu more ran (see -a).",
                       findings->runner_count - shown);
    page_paragraph(answer->page, 0, STYLE_PLAIN, "%s own waits are not counted.",
                   findings->runner_count == 1 ? "Its" : "Their");
}

/* A command is never wrapped, so that it can be copied. */
static void print_ending(const struct answer_context *answer, const struct finding *subject,
                         const struct finding *worst)
{
    const struct page *page = answer->page;
    /* No advice from a roll-up that hides victims, or from a recording without a known cause. */
    bool advises = subject && (subject->verdict.victim || !answer->findings->hidden_count) &&
                   !(answer->options->recorded &&
                     (!subject->verdict.victim || subject->verdict.kind == VERDICT_UNKNOWN));
    char *health = health_sentence(answer->findings->measured);
    bool frozen = subject && findings_is_frozen(answer->findings, subject->identity);
    char *next = advises && !frozen && !answer->options->recorded
                     ? next_command(answer->findings, worst)
                     : NULL;
    bool skips_chains =
        answer->selective && !answer->options->recorded && answer->findings->measured->sample < 1;

    if (frozen || advises || *health || skips_chains)
        putc('\n', page->out);
    if (frozen)
        page_paragraph(page, 0, STYLE_PLAIN,
                       "Thaw it: unpause the container, or use systemctl thaw on the unit.");
    else if (advises && (subject == worst || finding_cause(subject, 0)))
        advice_print(page, answer->findings, subject, answer->limits.changes);
    if (skips_chains)
        page_paragraph(page, 0, STYLE_PLAIN, "Under --sample, what it waits for is not followed.");
    if (*health)
        page_paragraph(page, 0, STYLE_PLAIN, "%s", health);
    if (next)
        fprintf(page->out, "Next: %s\n", next);
    free(next);
    free(health);
}

static void print_process_matches(const struct answer_context *answer)
{
    const struct findings *findings = answer->findings;
    size_t count = 0;

    for (size_t i = 0; i < findings->chosen_count + findings->idle_count; i++) {
        const struct identity *identity = i < findings->chosen_count
                                              ? findings->chosen[i].identity
                                              : findings->idle[i - findings->chosen_count];
        const char *process = selector_process_of(&findings->query->selector, identity);

        if (process && count++ < NAMED_IN_A_SENTENCE)
            page_paragraph(answer->page, 0, STYLE_DIM, "Process %s is in %s", process,
                           name_of(identity).text);
    }
    if (count > NAMED_IN_A_SENTENCE)
        page_paragraph(answer->page, 0, STYLE_DIM, "and in %zu more", count - NAMED_IN_A_SENTENCE);
}

/* How many workloads are shown in detail: each that was named, or else the worst victim. */
static size_t detailed_count(const struct findings *findings)
{
    const struct selector *selector = &findings->query->selector;
    size_t asked = selector->names.count + selector->pids.count + selector->tids.count;

    if (!selector_is_empty(selector) &&
        (findings->chosen_count <= max_u64(asked, 1) || findings->query->what_if))
        return findings->chosen_count;
    /* Show both of two victims: in a pod, the worse may be the sidecar that spent the limit. */
    return min_u64(findings->victim_count + findings->held_up_count,
                   asked && findings->victim_count == 2 ? 2 : 1);
}

/* A finding to base advice on, when nothing selected has a row. */
static struct finding finding_without_row(const struct findings *findings)
{
    if (findings->runner_count)
        return (struct finding){findings->interval->parties[findings->runners[0]].identity,
                                .verdict.kind = VERDICT_UNKNOWN};
    return (struct finding){findings->idle[0],
                            .verdict.kind = findings_sure_of_idle(findings, findings->idle[0])
                                                ? VERDICT_HEALTHY
                                                : VERDICT_UNKNOWN};
}

static void print_whole(const struct answer_context *answer)
{
    const struct findings *findings = answer->findings;
    const struct page *page = answer->page;
    size_t detailed = detailed_count(findings);
    char *heading = interval_heading(findings->interval);
    char *hidden = hidden_victims_sentence(findings);

    page_paragraph(page, 0, STYLE_DIM, "%s", heading);
    print_process_matches(answer);
    if (hidden)
        page_paragraph(page, 0, STYLE_YELLOW, "%s See --by container.", hidden);
    free(hidden);
    free(heading);
    for (size_t i = 0; i < detailed; i++) {
        putc('\n', page->out);
        detail_print(page, findings, &findings->chosen[i], answer->limits.culprits);
        if (answer->selective)
            detail_print_delayed(page, findings, findings->chosen[i].row->party,
                                 answer->limits.culprits);
        advice_print_what_if(page, findings, &findings->chosen[i]);
        /* Each victim that is shown has its own. The last one's comes in the ending. */
        if (i + 1 < detailed && finding_cause(&findings->chosen[i], 0)) {
            putc('\n', page->out);
            advice_print(page, findings, &findings->chosen[i], answer->limits.changes);
        }
    }
    if (!detailed && (findings->chosen_count || !(findings->runner_count + findings->idle_count))) {
        putc('\n', page->out);
        print_no_victim(answer);
    }
    print_workloads(answer, detailed,
                    answer->selective || answer->options->everyone ? findings->chosen_count
                                                                   : findings->victim_count);
    if (findings->runner_count)
        print_runners(answer);
    print_idle(answer, true);
    print_idle(answer, false);
    if (!findings->chosen_count && (findings->runner_count || findings->idle_count)) {
        struct finding subject = finding_without_row(findings);

        print_ending(answer, &subject, &subject);
    } else {
        const struct finding *last = detailed ? &findings->chosen[detailed - 1] : NULL;

        print_ending(answer, last, findings->chosen);
    }
}

static size_t height_of(struct answer_context answer)
{
    struct memstream text;
    struct page page = {memstream_begin(&text), answer.page->width, false};

    answer.page = &page;
    print_whole(&answer);

    size_t height = count_lines(memstream_end(&text));
    free(text.bytes);
    return height;
}

void answer_print(const struct page *page, const struct findings *findings,
                  const struct answer_options *options)
{
    static const struct list_limits tighter[] = {{5, 10, 3}, {5, 10, 1}, {4, 6, 1}, {3, 4, 1},
                                                 {3, 3, 1},  {2, 3, 1},  {2, 2, 1}, {1, 2, 1},
                                                 {1, 1, 1},  {0, 10, 1}, {0, 6, 1}, {0, 2, 1}};
    struct answer_context answer = {page, findings, options,
                                    !selector_is_empty(&findings->query->selector), tighter[0]};

    if (answer_is_one_line(findings, options)) {
        print_quiet_line(&answer);
        return;
    }
    if (options->everyone) {
        answer.limits = (struct list_limits){SIZE_MAX, SIZE_MAX, SIZE_MAX};
    } else if (!answer.selective) {
        for (size_t i = 1; i < COUNT_OF(tighter) && height_of(answer) > SCREEN_LINES; i++)
            answer.limits = tighter[i];
    }
    print_whole(&answer);
}
