#include "report/text.h"

#include "answer/detail.h"
#include "output/table.h"
#include "report/when.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LISTED 10
#define PLAIN_IN_A_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_#"

static size_t shown_of(size_t count, bool everything)
{
    return everything ? count : listed_count(count, LISTED);
}

static void finish_table(struct table *table, const struct page *page, size_t shown, size_t count)
{
    putc('\n', page->out);
    table_print(table, page, 2);
    if (shown < count)
        page_paragraph(page, 2, STYLE_DIM, "%zu more (see -a)", count - shown);
}

void text_print_window(const struct page *page, const struct fleet *fleet)
{
    char hosts[32] = "";

    if (fleet->host_count > 1)
        snprintf(hosts, sizeof(hosts), ", %zu hosts", fleet->host_count);
    page_paragraph(page, 0, STYLE_PLAIN, "%s (%s)%s", format_window(fleet->window).text,
                   format_duration(window_ns(fleet->window)).text, hosts);
}

static char *fleet_sentence(const struct fleet *fleet)
{
    const struct ranking *ranking = &fleet->ranking;
    size_t victims = ranking->victims.count, seen = fleet->host_count - fleet->silent_hosts;
    const struct party_sum *worst = ranking->offenders.count ? ranking->offenders.items[0] : NULL;
    char where[64] = "";
    struct memstream text;
    FILE *out = memstream_begin(&text);

    if (fleet->host_count > 1 && victims)
        snprintf(where, sizeof(where), " on %zu of %zu hosts", fleet->victim_hosts, seen);
    if (victims)
        fprintf(out, "%zu workload%s short of CPU%s.", victims, victims == 1 ? " was" : "s were",
                where);
    else
        fprintf(out, "No victim was seen in what %zu host%s recorded.", seen, plural(seen));
    if (worst)
        fprintf(out, " The worst offender, %s, took %s.", worst->name,
                format_duration(worst->taken_ns).text);
    else if (victims)
        fputs(" No single neighbour is to blame.", out);
    return memstream_end(&text);
}

static void print_offenders(const struct page *page, const struct ranking *ranking, bool everything)
{
    static const struct column columns[] = {
        {"OFFENDER", COLUMN_NAME, 0},  {"TOOK", COLUMN_FIGURE, 0},    {"HOSTS", COLUMN_FIGURE, 0},
        {"VICTIMS", COLUMN_FIGURE, 1}, {"MOST FROM", COLUMN_NAME, 0},
    };
    size_t shown = shown_of(ranking->offenders.count, everything);
    struct table *table = table_new(columns, COUNT_OF(columns));

    for (size_t i = 0; i < shown; i++) {
        const struct party_sum *offender = ranking->offenders.items[i];

        table_cell(table, "%s%s", offender->name, offender->realtime ? " (real-time)" : "");
        table_text(table, format_duration(offender->taken_ns).text);
        table_cell(table, "%zu", offender->offender_hosts);
        table_cell(table, "%zu", offender->victim_count);
        table_text(table, offender->chief_victim ? offender->chief_victim->name : "");
    }
    finish_table(table, page, shown, ranking->offenders.count);
}

const char *ranking_cause(const struct ranking *ranking, const struct party_sum *victim)
{
    const struct party_sum *culprit = chief_culprit(ranking, &victim->harm_by);

    /* A culprit that led on only one host of many explains too little to be named. */
    if (pair_ns(&victim->harm_by, culprit) < victim->suffered_ns / 10)
        culprit = NULL;
    switch (sum_verdict(victim)) {
    case VERDICT_THROTTLED:
        return "its limit";
    case VERDICT_SELF:
        return "its own threads";
    case VERDICT_HOST:
        return culprit && culprit->kind >= KIND_KERNEL ? culprit->name : "the host";
    case VERDICT_NEIGHBORS:
        if (victim->beyond_share_ns > victim->suffered_ns / 2)
            return "its weight";
        return culprit ? culprit->name : "many neighbours";
    default:
        return "not known";
    }
}

static void print_victims(const struct page *page, const struct ranking *ranking, bool everything)
{
    static const struct column columns[] = {
        {"VICTIM", COLUMN_NAME, 0},        {"LOST", COLUMN_FIGURE, 0},
        {"HOSTS", COLUMN_FIGURE, 0},       {"INCIDENTS", COLUMN_FIGURE, 2},
        {"LARGEST CAUSE", COLUMN_NAME, 0}, {"WORST ON", COLUMN_NAME, 1},
    };
    size_t shown = shown_of(ranking->victims.count, everything);
    struct table *table = table_new(columns, COUNT_OF(columns));

    for (size_t i = 0; i < shown; i++) {
        const struct party_sum *victim = ranking->victims.items[i];

        table_text(table, victim->name);
        table_text(table, format_duration(victim->suffered_ns).text);
        table_cell(table, "%zu/%zu", victim->victim_hosts, victim->hosts);
        table_text(table, victim->incident_count ? format_count(victim->incident_count).text : "");
        table_text(table, ranking_cause(ranking, victim));
        table_text(table, victim->worst_host ? victim->worst_host : "");
    }
    finish_table(table, page, shown, ranking->victims.count);
}

void text_print_rankings(const struct page *page, const struct fleet *fleet, bool everything)
{
    const struct ranking *ranking = &fleet->ranking;
    char *sentence = fleet_sentence(fleet);
    size_t unjudged = 0;

    putc('\n', page->out);
    page_paragraph(page, 0, STYLE_BOLD, "%s", sentence);
    free(sentence);
    if (ranking->offenders.count)
        print_offenders(page, ranking, everything);
    if (ranking->victims.count)
        print_victims(page, ranking, everything);
    for (size_t i = 0; i < ranking->all.count; i++)
        unjudged += ranking->all.items[i]->blind_hosts != 0;
    if (unjudged) {
        putc('\n', page->out);
        page_paragraph(page, 0, STYLE_PLAIN,
                       "%zu workload%s could not be judged on some host; --csv says where and why.",
                       unjudged, plural(unjudged));
    }
}

/* Leaves out the date and the zone when they are those of the report's first line. */
static struct figure time_within(struct window window, int64_t time_ms)
{
    bool one_zone = local_times_match(time_ms, window.until_ms, "%z");
    bool one_day = local_times_match(time_ms, window.until_ms - 1, "%F") &&
                   window_ns(window) <= 24 * 3600 * NS_PER_S;

    return format_local_as(time_ms, !one_zone ? "%m-%d %T %Z" : one_day ? "%T" : "%m-%d %T");
}

static void add_incident_row(struct table *table, const struct fleet *fleet,
                             const struct incident *incident)
{
    const struct incident_culprit *culprit = incident->culprit_count ? incident->culprits : NULL;
    char *cause = incident_cause_words(incident);

    table_text(table, time_within(fleet->window, ms_of(incident->start_wall_ns)).text);
    table_cell(table, "%s%s", format_duration(incident_duration_ns(incident)).text,
               incident->ongoing || incident->cut_short ? "+" : "");
    table_text(table, fleet->host_count > 1 ? incident->host : "");
    table_text(table, incident->victim->labels[LABEL_NAME]);
    table_text(table, format_share(incident_harm_ns(incident), incident_demand_ns(incident)).text);
    table_text(table,
               incident->longest_wait_ns ? format_duration(incident->longest_wait_ns).text : "");
    table_text(table, cause);
    table_text(
        table,
        culprit ? format_share(incident_culprit_harm_ns(culprit), incident_harm_ns(incident)).text
                : "");
    free(cause);
}

/* The flags that show the worst incident alone. Never wrapped, so that they can be copied. */
static void print_closer_look(const struct page *page, const struct fleet *fleet)
{
    const struct incident *worst = fleet->incidents.items[0];
    uint64_t seconds = max_u64((incident_duration_ns(worst) + NS_PER_S / 2) / NS_PER_S, 1);
    bool plain_host = !worst->host[strspn(worst->host, PLAIN_IN_A_SHELL)];

    if (2 * seconds * NS_PER_S > window_ns(fleet->window))
        return;
    fprintf(page->out, "\nTo see %s alone: --at %s -d %" PRIu64 "s",
            fleet->incident_count > 1 ? "the worst" : "it",
            format_local_as(ms_of(worst->start_wall_ns) + MS_PER_S / 2, "%FT%T%z").text, seconds);
    if (fleet->host_count > 1 && plain_host)
        fprintf(page->out, " --host %s", worst->host);
    putc('\n', page->out);
}

void text_print_incidents(const struct page *page, const struct fleet *fleet, bool everything)
{
    struct figure start = format_local_as(fleet->window.until_ms, "START %Z");
    const struct column columns[] = {
        {start.text, COLUMN_FIGURE, 0}, {"LASTED", COLUMN_FIGURE, 0}, {"HOST", COLUMN_NAME, 0},
        {"VICTIM", COLUMN_NAME, 0},     {"LOST", COLUMN_FIGURE, 0},   {"LONGEST", COLUMN_FIGURE, 1},
        {"MOST TO", COLUMN_NAME, 0},    {"SHARE", COLUMN_FIGURE, 2},
    };
    size_t shown = shown_of(fleet->incidents.count, everything);

    if (!shown)
        return;

    struct incident **listed = allocate(shown, sizeof(*listed));
    struct table *table = table_new(columns, COUNT_OF(columns));
    memcpy(listed, fleet->incidents.items, shown * sizeof(*listed));
    qsort(listed, shown, sizeof(*listed), incident_order);
    for (size_t i = 0; i < shown; i++)
        add_incident_row(table, fleet, listed[i]);
    putc('\n', page->out);
    page_paragraph(page, 0, STYLE_BOLD, "%zu incident%s%s:", fleet->incident_count,
                   plural(fleet->incident_count),
                   shown < fleet->incident_count ? "; the worst" : "");
    finish_table(table, page, shown, fleet->incident_count);
    print_closer_look(page, fleet);
    free(listed);
    for (size_t i = 0; i < fleet->incidents.count; i++) {
        if (*fleet->incidents.items[i]->capture) {
            page_paragraph(page, 0, STYLE_DIM, "--stalls shows the threads that stalled, and why.");
            break;
        }
    }
}

void text_print_setting_changes(const struct page *page, const struct fleet *fleet, bool everything)
{
    struct figure time = format_local_as(fleet->window.until_ms, "SEEN %Z");
    const struct column columns[] = {
        {time.text, COLUMN_FIGURE, 0},
        {"HOST", COLUMN_NAME, 0},
        {"SET ON", COLUMN_NAME, 0},
        {"CHANGE", COLUMN_NAME, 0},
    };
    const struct setting_changes *changes = &fleet->changes;
    size_t shown = shown_of(changes->count, everything);

    if (!shown)
        return;

    struct table *table = table_new(columns, COUNT_OF(columns));
    for (size_t i = changes->count - shown; i < changes->count; i++) {
        char *words = setting_change_words(&changes->items[i]);

        table_text(table, time_within(fleet->window, changes->items[i].time_ms).text);
        table_text(table, fleet->host_count > 1 ? changes->items[i].host : "");
        table_text(table, changes->items[i].name);
        table_text(table, words);
        free(words);
    }
    putc('\n', page->out);
    page_paragraph(page, 0, STYLE_BOLD, "%zu change%s of CPU settings%s:", fleet->change_count,
                   plural(fleet->change_count), shown < fleet->change_count ? "; the latest" : "");
    finish_table(table, page, shown, fleet->change_count);
}

static void add_change_row(struct table *table, const struct change *change)
{
    const struct party_sum *now = change->now, *before = change->before;

    table_text(table, now->name);
    table_text(table, before ? format_share(before->harm_ns, sum_demand_ns(before)).text : "-");
    table_text(table, format_share(now->harm_ns, sum_demand_ns(now)).text);
    table_cell(table, "%s%s",
               change->excess_ns < 0 ? "-"
               : change->excess_ns   ? "+"
                                     : "",
               format_duration((uint64_t)llabs(change->excess_ns)).text);
    table_style(table, !change->notable        ? STYLE_DIM
                       : change->excess_ns > 0 ? STYLE_RED
                                               : STYLE_GREEN);
    table_text(table, change->notable ? change_cause(change) : "");
}

void text_print_changes(const struct page *page, const struct changes *changes, bool everything)
{
    static const struct column columns[] = {
        {"WORKLOAD", COLUMN_NAME, 0}, {"LOST THEN", COLUMN_FIGURE, 0}, {"NOW", COLUMN_FIGURE, 0},
        {"CHANGE", COLUMN_FIGURE, 0}, {"BECAUSE OF", COLUMN_NAME, 0},
    };
    const struct fleet *before = changes->before;
    size_t count = everything ? changes->count : changes->notable_count, worse = 0;
    size_t shown = shown_of(count, everything);

    for (size_t i = 0; i < changes->notable_count; i++)
        worse += changes->items[i].excess_ns > 0;
    putc('\n', page->out);
    page_paragraph(page, 0, STYLE_BOLD,
                   "Beside the baseline, %s: %zu worse, %zu better, %zu much the same.",
                   format_window(before->window).text, worse, changes->notable_count - worse,
                   changes->count - changes->notable_count);
    if (before->gap_count || before->silent_hosts)
        page_paragraph(page, 0, STYLE_PLAIN, "The baseline has gaps: %s of it was recorded.",
                       format_share(before->ranking.recorded_ns / before->host_count,
                                    window_ns(before->window))
                           .text);
    if (!shown)
        return;

    struct table *table = table_new(columns, COUNT_OF(columns));
    for (size_t i = 0; i < shown; i++)
        add_change_row(table, &changes->items[i]);
    finish_table(table, page, shown, count);
}

void text_print_caveats(const struct page *page, const struct fleet *fleet, size_t unreadable_files)
{
    struct string_list caveats = fleet_caveats(fleet, unreadable_files);

    if (caveats.count || fleet->abridged)
        putc('\n', page->out);
    for (size_t i = 0; i < caveats.count; i++) {
        page_paragraph(page, 0, STYLE_YELLOW, "%s", caveats.items[i]);
        free((char *)caveats.items[i]);
    }
    if (fleet->abridged)
        page_paragraph(page, 0, STYLE_DIM,
                       "Stored in short: figures are rounded, and small culprits added together.");
    free(caveats.items);
}
