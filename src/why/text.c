#include "why/text.h"

#include "base/memory.h"
#include "base/units.h"
#include "output/escape.h"
#include "output/table.h"

#include <inttypes.h>
#include <stdlib.h>

#define RUNNERS_SHOWN 5
#define SLOWEST_SHOWN 5
#define PHASES_SHOWN 8
/* Where the last column of the running table starts. */
#define BEHIND_COLUMN 54

/* Seconds into the capture: "2.031". */
static struct figure format_offset(const struct capture_info *info, uint64_t time_ns)
{
    uint64_t ms = (time_ns - min_u64(info->start.time_ns, time_ns)) / NS_PER_MS;
    struct figure figure;

    snprintf(figure.text, sizeof(figure.text), "%" PRIu64 ".%03" PRIu64, ms / 1000, ms % 1000);
    return figure;
}

static struct figure format_main_cause(const uint64_t *causes_ns, uint64_t total_ns, bool is_known)
{
    enum cause cause = main_cause(causes_ns);
    struct figure figure = {"not explained"};

    if (is_known)
        snprintf(figure.text, sizeof(figure.text), "%.4s %s",
                 format_share(causes_ns[cause], total_ns).text, cause_label(cause));
    return figure;
}

/* Whose limit it was, or who ran longest for the main cause. The caller frees it. */
static char *main_obstacle(const struct capture_info *info, const uint64_t *causes_ns,
                           const struct runners *runners, const struct why_snapshot *limit)
{
    enum cause cause = main_cause(causes_ns);
    const struct exec_context *who = runners_behind(runners, cause);

    if (cause == CAUSE_THROTTLED && limit->flags & SNAP_FOUND)
        return cfs_rq_path(&info->names, limit->group, limit->level, limit->depth);
    if (!who)
        return copy_string("");
    return copy_string(who->kind == EXEC_INTERRUPT ? interrupt_name(&who->interrupt).text
                                                   : exec_owner(&info->names, who).name);
}

static char *episode_obstacle(const struct capture_info *info, const struct episode *episode)
{
    return main_obstacle(info, episode->causes_ns, &episode->runners,
                         &episode->proofs[CAUSE_THROTTLED].snap);
}

void why_print_heading(const struct page *page, const struct capture_info *info)
{
    page_paragraph(page, 0, STYLE_DIM, "%s  %s  following %s", info->start.host,
                   format_time(info->start.wall_ns).text, info->start.target);
}

static void print_row(const struct page *page, const char *const cells[4], const char *cause,
                      const char *behind)
{
    char *safe = terminal_text(behind);

    fprintf(page->out, "%7s %7s %7s %7s  %-*s", cells[0], cells[1], cells[2], cells[3],
            *safe ? BEHIND_COLUMN - 33 : 0, cause);
    if (*safe) {
        putc(' ', page->out);
        write_shortened(page->out, safe, max_u64(page->width, 70) - BEHIND_COLUMN - 2);
    }
    putc('\n', page->out);
    free(safe);
}

static void print_titles(const struct page *page, const char *const titles[4])
{
    putc('\n', page->out);
    page_style(page, STYLE_DIM);
    print_row(page, titles, "MOSTLY", "BEHIND");
    page_style(page, STYLE_PLAIN);
}

void why_print_second(const struct page *page, const struct capture_info *info,
                      const struct totals *second, uint64_t end_ns, bool with_titles)
{
    bool is_known = second->tainted_ns <= second->total_ns / 2;
    char *behind = main_obstacle(info, second->causes_ns, &second->runners, &second->limit);

    if (with_titles)
        print_titles(page, (const char *const[]){"SECOND", "WAITS", "WAITED", "LONGEST"});
    print_row(page,
              (const char *const[]){
                  format_offset(info, end_ns).text, format_count(second->count).text,
                  format_duration(second->total_ns).text, format_duration(second->longest_ns).text},
              format_main_cause(second->causes_ns, second->total_ns, is_known).text,
              is_known ? behind : "");
    free(behind);
}

void why_print_episode(const struct page *page, const struct capture_info *info,
                       const struct episode *episode, bool with_titles)
{
    uint64_t total_ns = episode_total_ns(episode);
    char *behind = episode_obstacle(info, episode);
    char tid[12], cpu[12];

    snprintf(tid, sizeof(tid), "%" PRIu32, shown_tid(&episode->thread));
    snprintf(cpu, sizeof(cpu), "%" PRIu32, episode->cpu);
    if (with_titles)
        print_titles(page, (const char *const[]){"AT", "THREAD", "CPU", "WAITED"});
    print_row(page,
              (const char *const[]){format_offset(info, episode->wake_ns).text, tid, cpu,
                                    format_duration(total_ns).text},
              format_main_cause(episode->causes_ns, total_ns, !episode->tainted).text, behind);
    free(behind);
}

static void print_timeline(const struct page *page, const struct capture_info *info,
                           const struct episode *episode)
{
    static const struct column columns[] = {{"AFTER", COLUMN_FIGURE, 0},
                                            {"FOR", COLUMN_FIGURE, 0},
                                            {"CPU", COLUMN_FIGURE, 0},
                                            {"CAUSE", COLUMN_WORD, 0},
                                            {"RAN", COLUMN_NAME, 0}};
    struct table *table = table_new(columns, COUNT_OF(columns));
    size_t shown = 0;

    for (size_t i = 0; i < episode->phase_count && shown < PHASES_SHOWN; i++) {
        const struct phase *phase = &episode->timeline[i];
        uint64_t ns = phase->end_ns - phase->start_ns;
        size_t longer = 0;

        for (size_t j = 0; j < episode->phase_count && longer < PHASES_SHOWN; j++)
            longer += episode->timeline[j].end_ns - episode->timeline[j].start_ns > ns;
        if (longer == PHASES_SHOWN)
            continue;

        char *who = describe_exec(&info->names, &phase->ran);
        table_text(table, format_duration(phase->start_ns - episode->wake_ns).text);
        table_text(table, format_duration(ns).text);
        table_cell(table, "%" PRIu32, phase->cpu);
        table_text(table, cause_label(rule_cause(phase->rule)));
        table_text(table, who);
        free(who);
        shown++;
    }
    putc('\n', page->out);
    table_print(table, page, 2);
    if (shown < episode->phase_count)
        page_paragraph(page, 2, STYLE_DIM, "The %zu longest of %zu phases.%s", shown,
                       episode->phase_count,
                       episode->joined_count ? " Short ones are joined; totals are exact." : "");
}

static void print_levels(const struct page *page, const struct capture_info *info,
                         const struct episode *episode)
{
    static const struct column columns[] = {{"LEVEL", COLUMN_FIGURE, 0},
                                            {"ON THE QUEUE OF", COLUMN_NAME, 0},
                                            {"LOST", COLUMN_FIGURE, 0},
                                            {"DECISIONS", COLUMN_FIGURE, 0}};
    int worst = episode_lost_level(episode);

    if (worst < 0)
        return;
    struct table *table = table_new(columns, COUNT_OF(columns));
    for (unsigned i = 0; i <= episode->depth && i < WHY_LEVELS; i++) {
        const struct level_loss *level = &episode->levels[i];
        char *queue = cfs_rq_path(&info->names, episode->group, i, episode->depth);

        table_cell(table, "%u", i);
        table_text(table, queue);
        table_style(table, (int)i == worst ? STYLE_BOLD : STYLE_PLAIN);
        table_text(table, format_duration(level->lost_ns).text);
        table_cell(table, "%" PRIu32, level->ineligible + level->later_deadline + level->other);
        free(queue);
    }
    putc('\n', page->out);
    table_print(table, page, 2);
}

static void print_proof(const struct page *page, const struct capture_info *info,
                        const struct episode *episode, enum cause cause)
{
    const struct proof *proof = &episode->proofs[cause];

    putc('\n', page->out);
    page_paragraph(page, 2, STYLE_BOLD, "%s: %s (%s)", cause_label(cause),
                   format_duration(episode->causes_ns[cause]).text,
                   evidence_key(rule_evidence(proof->phase.rule, &proof->snap)));
    for (enum proof_step step = 0; step < STEP_COUNT; step++) {
        char *text = describe_step(info, episode, cause, step);
        page_paragraph(page, 4, STYLE_PLAIN, "%s: %s", step_key(step), text);
        free(text);
    }
}

void why_print_explanation(const struct page *page, const struct capture_info *info,
                           const struct episode *episode)
{
    struct exec_context thread = exec_of_task(&episode->thread);
    char *who = describe_exec(&info->names, &thread);
    char *beginning = describe_beginning(info, episode);
    uint64_t total_ns = episode_total_ns(episode);
    enum cause ranked[CAUSE_COUNT];
    size_t count = rank_causes(episode->causes_ns, ranked);

    putc('\n', page->out);
    page_paragraph(page, 0, STYLE_BOLD, "At %s s, %s waited %s%s: %s.",
                   format_offset(info, episode->wake_ns).text, who, format_duration(total_ns).text,
                   episode->unfinished ? " and had not run by the end" : "", beginning);
    free(beginning);
    free(who);
    if (episode->tainted) {
        page_paragraph(page, 2, STYLE_YELLOW, "A boundary was lost, so it is not explained.");
        return;
    }
    print_timeline(page, info, episode);
    print_levels(page, info, episode);
    /* The timer tick is in every long wait, and explains none. */
    for (size_t i = 0; i < count && episode->causes_ns[ranked[i]] >= total_ns / 20; i++)
        print_proof(page, info, episode, ranked[i]);

    struct memstream sum;
    memstream_begin(&sum);
    for (size_t i = 0; i < count; i++)
        fprintf(sum.out, "%s%" PRIu64 " %s", i ? " + " : " = ", episode->causes_ns[ranked[i]],
                cause_label(ranked[i]));
    putc('\n', page->out);
    page_paragraph(page, 2, STYLE_DIM, "%" PRIu64 " ns%s", total_ns, memstream_end(&sum));
    free(sum.bytes);
    if (episode->has_run_delay && episode->run_delay_ns < total_ns / 2)
        page_paragraph(page, 2, STYLE_DIM,
                       "The kernel's run_delay counted only %" PRIu64 " ns of it.",
                       episode->run_delay_ns);
}

static void print_causes(const struct page *page, const struct totals *totals)
{
    static const struct column columns[] = {{"CAUSE", COLUMN_WORD, 0},
                                            {"TIME", COLUMN_FIGURE, 0},
                                            {"SHARE", COLUMN_FIGURE, 0},
                                            {"WAITS LED", COLUMN_FIGURE, 0}};
    struct table *table = table_new(columns, COUNT_OF(columns));
    enum cause ranked[CAUSE_COUNT];
    size_t count = rank_causes(totals->causes_ns, ranked);

    for (size_t i = 0; i < count + (totals->tainted_count > 0); i++) {
        uint64_t ns = i < count ? totals->causes_ns[ranked[i]] : totals->tainted_ns;

        table_text(table, i < count ? cause_label(ranked[i]) : "not explained");
        table_text(table, format_duration(ns).text);
        table_text(table, format_share(ns, totals->total_ns).text);
        table_text(
            table,
            format_count(i < count ? totals->led_count[ranked[i]] : totals->tainted_count).text);
    }
    putc('\n', page->out);
    table_print(table, page, 2);
}

static void print_runners(const struct page *page, const struct capture_info *info)
{
    static const struct column columns[] = {{"DELAYED BY", COLUMN_NAME, 0},
                                            {"PROCESS", COLUMN_NAME, 0},
                                            {"TIME", COLUMN_FIGURE, 0},
                                            {"SHARE", COLUMN_FIGURE, 0}};
    const struct runners *runners = &info->totals.runners;
    uint64_t rest_ns = 0;

    if (!runners->count)
        return;
    struct table *table = table_new(columns, COUNT_OF(columns));
    for (size_t i = 0; i < runners->count && i < RUNNERS_SHOWN; i++) {
        const struct exec_context *who = &runners->items[i].who;

        table_text(table, who->kind == EXEC_INTERRUPT ? interrupt_name(&who->interrupt).text
                                                      : exec_owner(&info->names, who).name);
        table_text(table, who->kind == EXEC_TASK ? who->task.process : "");
        table_text(table, format_duration(runners->items[i].ns).text);
        table_text(table, format_share(runners->items[i].ns, info->totals.total_ns).text);
    }
    for (size_t i = RUNNERS_SHOWN; i < runners->count; i++)
        rest_ns += runners->items[i].ns;
    if (rest_ns) {
        table_cell(table, "%zu other%s", runners->count - RUNNERS_SHOWN,
                   plural(runners->count - RUNNERS_SHOWN));
        table_text(table, "");
        table_text(table, format_duration(rest_ns).text);
        table_text(table, format_share(rest_ns, info->totals.total_ns).text);
    }
    putc('\n', page->out);
    table_print(table, page, 2);
}

static void print_slowest(const struct page *page, const struct capture_info *info)
{
    static const struct column columns[] = {{"SLOWEST", COLUMN_FIGURE, 0},
                                            {"AT", COLUMN_FIGURE, 1},
                                            {"THREAD", COLUMN_NAME, 0},
                                            {"MOSTLY", COLUMN_WORD, 0},
                                            {"BEHIND", COLUMN_NAME, 0}};
    struct table *table = table_new(columns, COUNT_OF(columns));

    for (size_t i = 0; i < info->totals.slowest_count && i < SLOWEST_SHOWN; i++) {
        const struct episode *episode = &info->totals.slowest[i];
        uint64_t total_ns = episode_total_ns(episode);
        char *behind = episode_obstacle(info, episode);

        table_cell(table, "%s%s", episode->unfinished ? ">" : "", format_duration(total_ns).text);
        table_text(table, format_offset(info, episode->wake_ns).text);
        table_cell(table, "%" PRIu32 " %s", shown_tid(&episode->thread), episode->thread.comm);
        table_text(table, format_main_cause(episode->causes_ns, total_ns, !episode->tainted).text);
        table_text(table, behind);
        free(behind);
    }
    putc('\n', page->out);
    table_print(table, page, 2);
}

static void print_notes(const struct page *page, const struct capture_info *info, bool explained)
{
    const struct why_health *health = &info->health;
    uint64_t unfinished = info->totals.unfinished_count;
    char *losses = describe_losses(info), *left_out = describe_left_out(info);

    putc('\n', page->out);
    if (unfinished)
        page_paragraph(page, 0, STYLE_PLAIN, "%" PRIu64 " thread%s still waiting at the end.",
                       unfinished, unfinished == 1 ? " was" : "s were");
    if (left_out)
        page_paragraph(page, 0, STYLE_PLAIN, "%s", left_out);
    if (health->verdicts_compared)
        page_paragraph(page, 0, STYLE_PLAIN,
                       "Reconstructed eligibility matched the kernel's own in %" PRIu64
                       " of %" PRIu64 " decisions.",
                       health->verdicts_agreed, health->verdicts_compared);
    page_paragraph(page, 0, losses ? STYLE_YELLOW : STYLE_DIM, "%s%s",
                   losses ? losses : "Nothing lost.",
                   explained || !info->totals.count ? "" : " Add --explain for the proof.");
    free(left_out);
    free(losses);
}

void why_print_summary(const struct page *page, const struct capture_info *info, bool explained)
{
    const struct totals *totals = &info->totals;
    struct figure span = format_duration(info->end_ns - info->start.time_ns);

    putc('\n', page->out);
    if (!totals->count) {
        page_paragraph(page, 0, STYLE_BOLD, "In %s, no wait of %s was seen.", span.text,
                       info->start.target);
        page_paragraph(page, 0, STYLE_PLAIN, "%s", describe_no_waits(info));
        print_notes(page, info, explained);
        return;
    }
    page_paragraph(page, 0, STYLE_BOLD, "In %s, %s waited %" PRIu64 " time%s, for %s in all.",
                   span.text, info->start.target, totals->count, plural(totals->count),
                   format_duration(totals->total_ns).text);
    page_paragraph(page, 0, STYLE_PLAIN, "p50 %s, p90 %s, p99 %s, longest %s",
                   format_duration(totals_percentile_ns(totals, 50)).text,
                   format_duration(totals_percentile_ns(totals, 90)).text,
                   format_duration(totals_percentile_ns(totals, 99)).text,
                   format_duration(totals->longest_ns).text);
    print_causes(page, totals);
    print_runners(page, info);
    print_slowest(page, info);
    print_notes(page, info, explained);
}
