#include "answer/detail.h"

#include "answer/chain_text.h"
#include "answer/sentences.h"
#include "model/root_cause.h"
#include "output/format.h"
#include "output/table.h"

#include <stdlib.h>
#include <string.h>

#define INDENT 2

enum style verdict_style(enum verdict_kind kind)
{
    static const enum style styles[VERDICT_COUNT] = {
        [VERDICT_HEALTHY] = STYLE_GREEN, [VERDICT_NEIGHBORS] = STYLE_RED,
        [VERDICT_SELF] = STYLE_YELLOW,   [VERDICT_THROTTLED] = STYLE_MAGENTA,
        [VERDICT_HOST] = STYLE_CYAN,     [VERDICT_UNKNOWN] = STYLE_BOLD,
    };

    return styles[kind];
}

char *interval_heading(const struct interval *interval)
{
    uint64_t capacity_ns = interval->duration_ns * interval->cpu_count;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    fprintf(out, "%s  %s  %s  %u CPU%s, %s busy", interval->host,
            format_time(interval->end_wall_ns).text, format_duration(interval->duration_ns).text,
            interval->cpu_count, plural(interval->cpu_count),
            format_share(min_u64(interval->busy_ns, capacity_ns), capacity_ns).text);
    if (interval->knowledge & KNOWS_STEAL_TIME || interval->stolen_ns)
        fprintf(out, ", %s stolen", format_share(interval->stolen_ns, capacity_ns).text);
    if (interval->sample > 0 && interval->sample < 1)
        fprintf(out, ", sampled at %g", interval->sample);
    return memstream_end(&text);
}

static void add_term(struct table *table, const struct row *row, const char *label, uint64_t ns,
                     enum style style)
{
    table_text(table, label);
    table_style(table, style);
    table_text(table, format_duration(ns).text);
    table_text(table, format_share(ns, row_demand_ns(row)).text);
}

static enum style style_if(const struct finding *finding, enum verdict_kind kind)
{
    return finding->verdict.kind == kind ? verdict_style(kind) : STYLE_PLAIN;
}

static void add_part_of_run(struct table *table, const struct row *row, const char *label,
                            uint64_t ns)
{
    if (ns > row_demand_ns(row) / 100) {
        add_term(table, row, label, ns, STYLE_PLAIN);
        table_end_row(table);
    }
}

static void add_own_weight(struct table *table, const struct identity *identity)
{
    double limit_cpus = identity_limit_cpus(identity);

    if (identity_is_idle_class(identity))
        table_cell(table, "(cpu.idle, limit %s)", format_limit(limit_cpus).text);
    else if (identity_is_best_effort(identity))
        table_cell(table, "(BestEffort, limit %s)", format_limit(limit_cpus).text);
    else if (identity_weight(identity))
        table_cell(table, "(weight %u, limit %s)", identity_weight(identity),
                   format_limit(limit_cpus).text);
    else if (identity->kind == KIND_HOST)
        table_text(table, "(no CPU group of its own)");
    table_end_row(table);
}

static void print_terms(const struct page *page, const struct findings *findings,
                        const struct finding *finding)
{
    static const struct column columns[] = {{NULL, COLUMN_WORD, 0},
                                            {NULL, COLUMN_FIGURE, 0},
                                            {NULL, COLUMN_FIGURE, 0},
                                            {NULL, COLUMN_NAME, 1}};
    struct table *table = table_new(columns, COUNT_OF(columns));
    const struct row *row = finding->row;
    bool split = findings->interval->knowledge & KNOWS_CULPRITS;
    char *limit = limit_phrase(findings, row);
    uint64_t handoff_ns = row->handoff_ns + row->internal_handoff_ns;

    add_term(table, row, "ran", row->run_ns, STYLE_PLAIN);
    add_own_weight(table, finding->identity);
    add_part_of_run(table, row, "  but interrupted", row->interrupted_ns);
    add_part_of_run(table, row, "  but stolen", row->stolen_ns);
    add_term(table, row, split ? "behind others" : "seen waiting", row_behind_others_ns(row),
             style_if(finding, VERDICT_NEIGHBORS));
    table_end_row(table);
    if (split) {
        add_term(table, row, "behind itself", row_behind_itself_ns(row),
                 style_if(finding, VERDICT_SELF));
        table_end_row(table);
    }
    add_term(table, row, "stopped by a limit", row->throttled_ns,
             style_if(finding, VERDICT_THROTTLED));
    if (limit && row->throttled_ns && finding->verdict.kind != VERDICT_THROTTLED)
        table_cell(table, "(%s)", limit);
    table_end_row(table);
    if (handoff_ns > row_demand_ns(row) / 200) {
        add_term(table, row, "hand-offs", handoff_ns, STYLE_PLAIN);
        table_text(table, "(taking turns with those it works with)");
    }
    table_print(table, page, INDENT);
    free(limit);
}

static void print_wait_latency(const struct page *page, const struct findings *findings,
                               const struct row *row)
{
    uint64_t count = histogram_count(&row->waits), longest_ns = row->longest_wait_ns;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    if (count && (findings->interval->knowledge & KNOWS_SINGLE_WAITS))
        fprintf(out, "; %s wait%s: p50 %s, p99 %s, longest %s", format_count(count).text,
                plural(count),
                format_duration(histogram_percentile_ns(&row->waits, 50, longest_ns)).text,
                format_duration(histogram_percentile_ns(&row->waits, 99, longest_ns)).text,
                format_duration(longest_ns).text);
    else if (longest_ns)
        fprintf(out, "; longest wait %s", format_duration(longest_ns).text);
    if (row->longest_throttle_ns)
        fprintf(out, "; longest stop by a limit %s",
                format_duration(row->longest_throttle_ns).text);
    if (row->idle_wake_ns > row_demand_ns(row) / 20)
        fprintf(out, "; idle CPUs took %s to wake", format_duration(row->idle_wake_ns).text);
    if (*memstream_end(&text))
        page_paragraph(page, INDENT, STYLE_DIM, "%s", text.bytes + strlen("; "));
    free(text.bytes);
}

static bool took_too_much(const struct findings *findings, const struct party *party)
{
    return exceeds_fair_share(party->run_ns, findings->interval->duration_ns,
                              fair_share_cpus(&findings->weights, party->identity));
}

static struct figure fair_share_of(const struct findings *findings, const struct party *party)
{
    double cpus = fair_share_cpus(&findings->weights, party->identity);

    return cpus < 0 ? (struct figure){""} : format_cpus((uint64_t)(cpus * NS_PER_S), NS_PER_S);
}

/* Fair shares divide the CPUs among CPU groups, and leave none for a victim that is in none. */
static bool shares_apply(const struct findings *findings, const struct row *row)
{
    return findings->interval->parties[row->party].identity->kind != KIND_HOST;
}

static void add_culprit(struct table *table, const struct findings *findings, const struct row *row,
                        const struct culprit *culprit, bool any_marked)
{
    const struct party *party = &findings->interval->parties[culprit->party];
    uint32_t weight = identity_weight(party->identity);
    double limit_cpus = identity_limit_cpus(party->identity);

    table_text(table, party->identity->labels[LABEL_NAME]);
    table_text(table, format_duration(culprit_harm_ns(culprit)).text);
    table_text(table, format_share(culprit_harm_ns(culprit), row_behind_others_ns(row)).text);
    if (party->run_ns)
        table_cell(table, "%s%s", format_cpus(party->run_ns, findings->interval->duration_ns).text,
                   !any_marked                      ? ""
                   : took_too_much(findings, party) ? "*"
                                                    : " ");
    else
        table_text(table, "");
    table_text(table, shares_apply(findings, row) ? fair_share_of(findings, party).text : "");
    if (culprit->realtime)
        table_text(table, "RT");
    else if (identity_is_idle_class(party->identity))
        table_text(table, "idle");
    else if (identity_is_best_effort(party->identity))
        table_text(table, "least");
    else if (weight)
        table_cell(table, "%u", weight);
    else
        table_text(table, "");
    table_text(table, limit_cpus < 0 ? "" : format_limit(limit_cpus).text);
    if (strncmp(party->busiest, party->identity->labels[LABEL_NAME], COMM_SIZE) != 0)
        table_cell(table, "%.*s", COMM_SIZE, party->busiest);
    table_end_row(table);
}

static void add_others(struct table *table, size_t count, uint64_t ns)
{
    table_cell(table, "%zu other%s", count, plural(count));
    table_style(table, STYLE_DIM);
    table_text(table, format_duration(ns).text);
}

/* Those that come after these were only hand-offs. */
static size_t harmful_count(const struct row *row)
{
    size_t count = row->culprit_count;

    while (count && !culprit_harm_ns(&row->culprits[count - 1]))
        count--;
    return count;
}

static void print_culprits(const struct page *page, const struct findings *findings,
                           const struct row *row, size_t most)
{
    static const struct column columns[] = {
        {"DELAYED BY", COLUMN_NAME, 0}, {"TIME", COLUMN_FIGURE, 0},  {"SHARE", COLUMN_FIGURE, 0},
        {"CPUS", COLUMN_FIGURE, 0},     {"FAIR", COLUMN_FIGURE, 1},  {"WEIGHT", COLUMN_FIGURE, 0},
        {"LIMIT", COLUMN_FIGURE, 0},    {"BUSIEST", COLUMN_NAME, 0},
    };
    struct table *table = table_new(columns, COUNT_OF(columns));
    const struct party *parties = findings->interval->parties;
    size_t count = harmful_count(row), listed = listed_count(count, most);
    uint64_t all_ns = row_behind_others_ns(row), rest_ns = all_ns;
    bool any_marked = false;

    while (most != SIZE_MAX && listed > 1 &&
           culprit_harm_ns(&row->culprits[listed - 1]) < all_ns / 100)
        listed--;
    for (size_t i = 0; i < listed && shares_apply(findings, row); i++)
        any_marked |= took_too_much(findings, &parties[row->culprits[i].party]);
    for (size_t i = 0; i < listed; i++) {
        add_culprit(table, findings, row, &row->culprits[i], any_marked);
        rest_ns -= min_u64(rest_ns, culprit_harm_ns(&row->culprits[i]));
    }
    if (listed < count) {
        add_others(table, count - listed, rest_ns);
        table_text(table, format_share(rest_ns, all_ns).text);
    }
    putc('\n', page->out);
    table_print(table, page, INDENT);

    const struct party *first = &parties[row->culprits[0].party];
    bool first_was_fair = shares_apply(findings, row) && *fair_share_of(findings, first).text &&
                          !row->culprits[0].realtime && !took_too_much(findings, first);
    if (any_marked || first_was_fair)
        page_paragraph(page, INDENT, STYLE_DIM, "%s%s",
                       first_was_fair ? "The first kept within its fair share by weight" : "",
                       !any_marked      ? "."
                       : first_was_fair ? "; * marks who did not."
                                        : "* used more CPUs than its fair share by weight");
}

static void print_spenders(const struct page *page, const struct findings *findings,
                           const struct row *row, size_t most)
{
    static const struct column columns[] = {{"SPENT THAT LIMIT", COLUMN_NAME, 0},
                                            {"TIME", COLUMN_FIGURE, 0},
                                            {"SHARE", COLUMN_FIGURE, 0},
                                            {"CPUS", COLUMN_FIGURE, 0}};
    size_t count;
    struct party_time *spenders = findings_quota_users(findings, row, &count);
    size_t listed = listed_count(count, most);
    uint64_t spent_ns = 0;

    for (size_t i = 0; i < count; i++)
        spent_ns += spenders[i].ns;
    if (count > 1 || (count && !row->run_ns)) {
        struct table *table = table_new(columns, COUNT_OF(columns));
        uint64_t rest_ns = spent_ns;

        for (size_t i = 0; i < listed; i++) {
            table_text(table, spenders[i].identity->labels[LABEL_NAME]);
            table_text(table, format_duration(spenders[i].ns).text);
            table_text(table, format_share(spenders[i].ns, spent_ns).text);
            table_text(table, format_cpus(spenders[i].ns, findings->interval->duration_ns).text);
            rest_ns -= spenders[i].ns;
        }
        if (listed < count) {
            add_others(table, count - listed, rest_ns);
            table_text(table, format_share(rest_ns, spent_ns).text);
        }
        putc('\n', page->out);
        table_print(table, page, INDENT);
    }
    free(spenders);
}

/* Listed culprits read as an accusation, so list them only if the wait behind them matters. */
static bool culprits_matter(const struct findings *findings, const struct finding *finding)
{
    const struct row *row = finding->row;
    enum verdict_kind kind = finding->verdict.kind;

    return finding->verdict.victim && finding->verdict.reason != REASON_LOSS &&
           finding->verdict.reason != REASON_CAPACITY &&
           (kind == VERDICT_NEIGHBORS || finding->verdict.reason == REASON_KERNEL ||
            (double)row_behind_others_ns(row) >=
                findings->query->thresholds.share * (double)row_demand_ns(row));
}

static bool names_a_culprit(const struct findings *findings, const struct row *row)
{
    return harmful_count(row) > 1 ||
           (harmful_count(row) &&
            findings->interval->parties[row->culprits[0].party].identity->key != KEY_UNKNOWN);
}

static void print_evidence(const struct page *page, const struct findings *findings,
                           const struct finding *finding, size_t most)
{
    const struct row *row = finding->row;

    if (finding->verdict.kind == VERDICT_THROTTLED)
        print_spenders(page, findings, row, most);
    if (names_a_culprit(findings, row) && (most == SIZE_MAX || culprits_matter(findings, finding)))
        print_culprits(page, findings, row, most);
}

void detail_print(const struct page *page, const struct findings *findings,
                  const struct finding *finding, size_t most)
{
    const struct finding *cause = finding_cause(finding, 0);
    bool is_held_up = cause && cause != finding;
    char *headline = headline_of(findings, finding);
    const struct row *row = finding->row;

    page_paragraph(page, 0, STYLE_BOLD, "%s", headline);
    free(headline);
    if (!most || !row_demand_ns(row) ||
        (finding->verdict.reason == REASON_CAPACITY && !row_lost_ns(row)))
        return;
    putc('\n', page->out);
    if (is_held_up) {
        page_paragraph(page, 0, STYLE_PLAIN,
                       "%s, during those waits:", name_of(cause->identity).text);
        print_terms(page, findings, cause);
        print_evidence(page, findings, cause, most);
        putc('\n', page->out);
        page_paragraph(page, 0, STYLE_PLAIN, "%s itself:", name_of(finding->identity).text);
    }
    print_terms(page, findings, finding);
    chain_print_usage(page, findings, finding, INDENT);
    print_wait_latency(page, findings, row);
    print_evidence(page, findings, finding, most);
    chain_print_table(page, findings, finding, INDENT, most);
}

void detail_print_delayed(const struct page *page, const struct findings *findings, uint32_t party,
                          size_t most)
{
    static const struct column columns[] = {{"IT DELAYED", COLUMN_NAME, 0},
                                            {"TIME", COLUMN_FIGURE, 0},
                                            {"OF ITS DEMAND", COLUMN_FIGURE, 0},
                                            {"ITS VERDICT", COLUMN_WORD, 0}};

    if (!(findings->interval->knowledge & KNOWS_CULPRITS))
        return;

    size_t count;
    struct party_time *delayed = findings_delayed_by(findings, party, &count);

    for (size_t i = 0; i < count; i++)
        delayed[i].ns -= delayed[i].handoff_ns;
    while (count && !delayed[count - 1].ns)
        count--;
    size_t listed = listed_count(count, most);
    uint64_t negligible_ns = most == SIZE_MAX ? 0 : findings->interval->duration_ns / 1000;
    uint64_t rest_ns = 0;

    while (listed && delayed[listed - 1].ns < negligible_ns)
        listed--;
    for (size_t i = listed; i < count; i++)
        rest_ns += delayed[i].ns;
    putc('\n', page->out);
    if (!listed) {
        if (count)
            page_paragraph(page, INDENT, STYLE_PLAIN, "It delayed others by only %s.",
                           format_duration(rest_ns).text);
        else
            page_paragraph(page, INDENT, STYLE_PLAIN, "It was not seen to delay anyone.");
        free(delayed);
        return;
    }

    struct table *table = table_new(columns, COUNT_OF(columns));
    for (size_t i = 0; i < listed; i++) {
        struct verdict verdict =
            verdict_of(findings->interval, delayed[i].row, &findings->query->thresholds);

        table_text(table, delayed[i].identity->labels[LABEL_NAME]);
        table_text(table, format_duration(delayed[i].ns).text);
        table_text(table, format_share(delayed[i].ns, row_demand_ns(delayed[i].row)).text);
        table_text(table, verdict_name(verdict.kind));
        table_style(table, verdict_style(verdict.kind));
    }
    if (listed < count)
        add_others(table, count - listed, rest_ns);
    table_print(table, page, INDENT);
    free(delayed);
}

void detail_print_runner(const struct page *page, const struct findings *findings, uint32_t party,
                         size_t most)
{
    const struct party *runner = &findings->interval->parties[party];
    struct figure fair = fair_share_of(findings, runner);
    struct memstream text;
    FILE *out = memstream_begin(&text);

    fputs(name_of(runner->identity).text, out);
    if (runner->run_ns)
        fprintf(out, " used %s CPUs",
                format_cpus(runner->run_ns, findings->interval->duration_ns).text);
    else
        fputs(" held up others", out);
    if (*fair.text)
        fprintf(out, ", %s its fair share by weight (%s)",
                took_too_much(findings, runner) ? "more than" : "within", fair.text);
    page_paragraph(page, 0, STYLE_BOLD, "%s.", memstream_end(&text));
    free(text.bytes);
    detail_print_delayed(page, findings, party, most);
}
