/* Top's screen: three lines of heading, a pane, and a line of keys. */
#include "answer/advice.h"
#include "answer/chain_text.h"
#include "answer/detail.h"
#include "answer/sentences.h"
#include "model/root_cause.h"
#include "output/escape.h"
#include "output/format.h"
#include "top/view.h"

#include <stdlib.h>
#include <string.h>

#define FRAME_LINES 4
/* Under the list: an empty line, and the current workload's verdict. */
#define SUMMARY_LINES 4
#define BAR_WIDTH 10
#define SHORT_SPARKLINE 8
#define SHORTEST_NAME 12

static const char help[] =
    "Up Down PgUp PgDn Home End, or j k g G   move\n"
    "Enter   open a workload: its culprits, its chain, whom it delays. Esc goes back\n"
    "s       sort by time lost, share lost, longest wait, CPUs used or name\n"
    "/       filter victims by name, cgroup or id. Esc clears it\n"
    "b       roll up by container, pod, namespace or workload\n"
    "c       flip between the victims and those who ran while they waited\n"
    "p q     pause or go on; quit\n"
    "\n"
    "LOST     time spent waiting in the last interval, summed over CPUs\n"
    "SHARE    that time, out of all the time that it wanted a CPU\n"
    "DEMAND   . ran   # behind others   + behind itself   x stopped by a limit\n"
    "         - hand-offs: taking turns with those that it passes work to\n"
    "HISTORY  an interval a character, the newest last: _ healthy, ? unknown,\n"
    "         1 to 9 tenths of its demand lost\n"
    "VERDICT  neighbors  behind other workloads or the host's processes\n"
    "         self       behind its own threads\n"
    "         throttled  stopped by a CPU limit on it or above it, or a real-time one\n"
    "         host       behind kernel threads, interrupts or the hypervisor\n"
    "         healthy    not short of CPU itself; its chain may show who is\n"
    "         unknown    it cannot be measured; Enter says why\n";

/* A column that does not fit has width 0. */
struct column_widths {
    size_t name, bar, sparkline, cause;
};

/* Writes untrusted text, escaped, in exactly `width` columns. */
static void write_padded(FILE *out, const char *text, size_t width)
{
    char *safe = terminal_text(text);

    fprintf(out, "%*s", (int)(width - write_shortened(out, safe, width)), "");
    free(safe);
}

static void write_line(const struct page *page, enum style style, const char *text)
{
    char *safe = terminal_text(text);

    page_style(page, style);
    fprintf(page->out, "%.*s", (int)page->width, safe);
    page_style(page, STYLE_PLAIN);
    putc('\n', page->out);
    free(safe);
}

/* Writes exactly `height` lines of the text, from line `first` on. */
static void write_window(FILE *out, const char *text, size_t first, size_t height)
{
    for (size_t line = 0; line < first + height; line++) {
        size_t length = strcspn(text, "\n");

        if (line >= first)
            fprintf(out, "%.*s\n", (int)length, text);
        text += length + (text[length] != '\0');
    }
}

static struct column_widths victims_layout(size_t width)
{
    const size_t fixed = strlen("> ") + strlen("  999 ms  SHARE") + strlen("  neighbors");
    size_t spare = width - min_u64(width, fixed);
    struct column_widths layout = {
        .bar = width >= 60 ? BAR_WIDTH : 0,
        .sparkline = width >= 130  ? SPARKLINE_STEPS
                     : width >= 76 ? SHORT_SPARKLINE
                                   : 0,
    };

    spare -= (layout.bar ? layout.bar + 2 : 0) + (layout.sparkline ? layout.sparkline + 2 : 0);
    layout.name = max_u64(width >= 110 ? min_u64(spare * 11 / 20, 60) : spare, SHORTEST_NAME);
    layout.cause = width >= 110 ? spare - layout.name - 2 : 0;
    return layout;
}

/* Rounding the running sum keeps the bar's width exact. */
static void write_bar(const struct page *page, const struct row *row, size_t width)
{
    const struct {
        uint64_t ns;
        char mark;
        enum style style;
    } terms[] = {
        {row_behind_others_ns(row), '#', verdict_style(VERDICT_NEIGHBORS)},
        {row_behind_itself_ns(row), '+', verdict_style(VERDICT_SELF)},
        {row->throttled_ns, 'x', verdict_style(VERDICT_THROTTLED)},
        {row->handoff_ns + row->internal_handoff_ns, '-', verdict_style(VERDICT_HEALTHY)},
        {row->run_ns, '.', verdict_style(VERDICT_HEALTHY)},
    };
    uint64_t sum_ns = 0;
    size_t drawn = 0;

    for (size_t i = 0; i < COUNT_OF(terms); i++) {
        sum_ns += terms[i].ns;
        page_style(page, terms[i].style);
        for (; drawn < (scale_u64(sum_ns, 2 * width, row_demand_ns(row)) + 1) / 2; drawn++)
            putc(terms[i].mark, page->out);
    }
    page_style(page, STYLE_PLAIN);
    fprintf(page->out, "%*s", (int)(width - drawn), "");
}

static void write_name(const struct page *page, const struct top_view *view, size_t at,
                       size_t width)
{
    fputs(at == view->cursor ? "> " : "  ", page->out);
    page_style(page, at == view->cursor ? STYLE_INVERSE : STYLE_PLAIN);
    write_padded(page->out, view->entries[at].identity->labels[LABEL_NAME], width);
    page_style(page, STYLE_PLAIN);
}

/* The second figure is the one that the list is sorted by. */
static struct figure second_figure(const struct top_view *view, const struct row *row)
{
    if (view->order == ORDER_LONGEST)
        return format_duration(row_longest_ns(row));
    if (view->order == ORDER_CPUS)
        return format_cpus(row->run_ns, view->interval->duration_ns);
    return format_share(row_harm_ns(row), row_demand_ns(row));
}

static void write_victim(const struct page *page, const struct top_view *view, size_t at)
{
    const struct column_widths layout = victims_layout(page->width);
    const struct finding *finding = view->entries[at].finding;
    uint64_t lost_ns = view->entries[at].ns;
    bool measured = lost_ns || !finding->verdict.lower_bound;
    FILE *out = page->out;

    write_name(page, view, at, layout.name);
    fprintf(out, " %7s %6s  ", measured ? format_duration(lost_ns).text : "-",
            measured || view->order == ORDER_CPUS ? second_figure(view, finding->row).text : "-");
    if (layout.bar) {
        write_bar(page, finding->row, layout.bar);
        fputs("  ", out);
    }
    for (size_t ago = layout.sparkline; ago-- > 0;)
        fprintf(out, ago ? "%c" : "%c  ", sparkline_mark(view, finding->identity, (unsigned)ago));
    page_style(page, verdict_style(finding->verdict.kind));
    fprintf(out, "%-9s", verdict_name(finding->verdict.kind));
    page_style(page, STYLE_PLAIN);
    if (layout.cause) {
        char *cause = verdict_cause(view->findings, finding);

        fputs("  ", out);
        write_padded(out, cause, layout.cause);
        free(cause);
    }
    putc('\n', out);
}

static char *victims_titles(const struct top_view *view, size_t width)
{
    const struct column_widths layout = victims_layout(width);
    const char *second = view->order == ORDER_LONGEST ? "WORST"
                         : view->order == ORDER_CPUS  ? "CPUS"
                                                      : "SHARE";

    return format_string("  %-*s %7s %6s  %-*s%-*s%-9s%s", (int)layout.name, "WORKLOAD", "LOST",
                         second, layout.bar ? (int)layout.bar + 2 : 0, layout.bar ? "DEMAND" : "",
                         layout.sparkline ? (int)layout.sparkline + 2 : 0,
                         layout.sparkline ? "HISTORY" : "", "VERDICT",
                         layout.cause ? "  LARGEST CAUSE" : "");
}

#define CULPRIT_FIGURES " %7s %7s %5s %6s %5s  "

static size_t culprit_name_width(size_t width)
{
    const size_t fixed = strlen("> ") + 37 + COMM_SIZE - 1;

    return min_u64(max_u64(width - min_u64(width, fixed), SHORTEST_NAME), 60);
}

static void write_culprit(const struct page *page, const struct top_view *view, size_t at)
{
    const struct top_entry *entry = &view->entries[at];
    const struct party *party = &view->findings->interval->parties[entry->party];
    uint32_t weight = identity_weight(party->identity);
    char *busiest = format_string("%.*s", COMM_SIZE, party->busiest), weight_text[16];

    snprintf(weight_text, sizeof(weight_text), weight ? "%u" : "-", weight);
    write_name(page, view, at, culprit_name_width(page->width));
    fprintf(page->out, CULPRIT_FIGURES, format_duration(entry->ns).text,
            format_count(entry->delayed_count).text,
            party->run_ns ? format_cpus(party->run_ns, view->interval->duration_ns).text : "-",
            weight_text, format_limit(identity_limit_cpus(party->identity)).text);
    write_padded(page->out, busiest, COMM_SIZE - 1);
    putc('\n', page->out);
    free(busiest);
}

static void write_summary(const struct page *page, const struct top_view *view)
{
    const struct top_entry *entry = view->entry_count ? &view->entries[view->cursor] : NULL;
    struct memstream text;
    struct page part = {memstream_begin(&text), page->width, page->colour};

    putc('\n', part.out);
    if (entry && entry->finding) {
        finding_follow(view->findings, entry->finding);
        char *sentence = headline_of(view->findings, entry->finding);

        page_paragraph(&part, 0, STYLE_PLAIN, "%s", sentence);
        free(sentence);
    } else if (entry) {
        page_paragraph(&part, 0, STYLE_PLAIN, "%s ran while %zu workload%s waited, for %s in all.",
                       name_of(entry->identity).text, entry->delayed_count,
                       plural(entry->delayed_count), format_duration(entry->ns).text);
    }
    write_window(page->out, memstream_end(&text), 0, SUMMARY_LINES);
    free(text.bytes);
}

static void write_list(const struct page *page, struct top_view *view, size_t height)
{
    bool summarised = height >= 3 * SUMMARY_LINES;
    size_t lines = max_u64(height - (summarised ? SUMMARY_LINES : 0), 2) - 1;
    char *titles = view->culprits ? format_string("  %-*s" CULPRIT_FIGURES "BUSIEST",
                                                  (int)culprit_name_width(page->width), "CULPRIT",
                                                  "TIME", "DELAYED", "CPUS", "WEIGHT", "LIMIT")
                                  : victims_titles(view, page->width);

    write_line(page, STYLE_DIM, titles);
    free(titles);
    view->page_lines = lines;
    view->first_shown =
        min_u64(view->first_shown, view->entry_count - min_u64(view->entry_count, lines));
    view->first_shown = min_u64(view->first_shown, view->cursor);
    view->first_shown = max_u64(view->first_shown, view->cursor - min_u64(view->cursor, lines - 1));
    for (size_t at = view->first_shown; at < view->first_shown + lines; at++) {
        if (at < view->entry_count)
            (view->culprits ? write_culprit : write_victim)(page, view, at);
        else
            write_line(page, STYLE_PLAIN,
                       at              ? ""
                       : *view->filter ? "  Nothing matches."
                                       : "  None.");
    }
    if (summarised)
        write_summary(page, view);
}

static void write_detail(const struct page *page, const struct top_view *view)
{
    const struct top_entry *entry = view_current(view);

    if (!entry) {
        page_paragraph(page, 0, STYLE_BOLD, "%s was not seen %s in the last interval.",
                       name_of(view->followed).text,
                       view->culprits ? "delaying anyone" : "wanting a CPU");
    } else if (!entry->finding) {
        detail_print_runner(page, view->findings, entry->party, SIZE_MAX);
    } else {
        finding_follow(view->findings, entry->finding);
        detail_print(page, view->findings, entry->finding, SIZE_MAX);
        detail_print_delayed(page, view->findings, entry->party, SIZE_MAX);
        putc('\n', page->out);
        advice_print(page, view->findings, entry->finding, SIZE_MAX);
    }
}

/* Returns whether more lies below. */
static bool write_scrolled(const struct page *page, struct top_view *view, size_t height)
{
    struct memstream text;
    struct page part = {memstream_begin(&text), page->width, page->colour};

    if (view->pane == PANE_HELP)
        fputs(help, part.out);
    else if (view->findings)
        write_detail(&part, view);
    else
        fputs("Measuring...\n", part.out);

    size_t lines = count_lines(memstream_end(&text)), hidden = lines - min_u64(lines, height);
    view->page_lines = height;
    view->scroll = min_u64(view->scroll, hidden);
    write_window(page->out, text.bytes, view->scroll, height);
    free(text.bytes);
    return view->scroll < hidden;
}

static void write_settings(const struct page *page, const struct top_view *view)
{
    static const char *const orders[ORDER_COUNT] = {"time", "share", "longest wait", "CPUs",
                                                    "name"};
    static const char *const levels[GROUPING_COUNT] = {"container", "pod", "namespace", "workload"};
    struct memstream text;
    FILE *out = memstream_begin(&text);

    fputs(view->paused ? "PAUSED  " : "", out);
    if (view->findings)
        fprintf(out, "%zu victim%s of %zu  ", view->findings->victim_count,
                plural(view->findings->victim_count), view->findings->chosen_count);
    fprintf(out, "by: %s  sort: %s", levels[view->query->by], orders[view->order]);
    if (*view->filter)
        fprintf(out, "  filter: %s", view->filter);
    write_line(page, view->paused ? STYLE_INVERSE : STYLE_PLAIN, memstream_end(&text));
    free(text.bytes);
}

static void write_heading(const struct page *page, const struct top_view *view)
{
    const struct interval *interval = view->interval;
    char *heading = interval ? interval_heading(interval) : copy_string("schedblame top");
    char *warning = NULL;

    if (view->notice)
        warning = format_string("Culprits unknown: %s", view->notice);
    else if (interval && !interval_is_whole(interval))
        warning = health_sentence(interval);
    else if (view->findings)
        warning = hidden_victims_sentence(view->findings);
    write_line(page, STYLE_BOLD, heading);
    write_settings(page, view);
    write_line(page, STYLE_YELLOW, warning ? warning : "");
    free(warning);
    free(heading);
}

void view_draw(struct top_view *view, const struct page *page, unsigned height)
{
    size_t pane_height = max_u64(height, FRAME_LINES + 2) - FRAME_LINES;
    char *keys;

    write_heading(page, view);
    if (view->pane == PANE_LIST && view->findings) {
        write_list(page, view, pane_height);
        keys =
            format_string("Enter open  s sort  / filter  b roll up  c %s  p pause  ? help  q quit",
                          view->culprits ? "victims" : "culprits");
    } else {
        bool more = write_scrolled(page, view, pane_height);

        keys = format_string("%sEsc back  p pause  ? help  q quit", more ? "Down for more  " : "");
    }
    if (view->typing) {
        free(keys);
        keys = format_string("Filter: %s_   (Enter keeps it, Esc clears it)", view->filter);
    }
    write_line(page, view->typing ? STYLE_BOLD : STYLE_DIM, keys);
    free(keys);
}
