#include "report/survey.h"

#include "output/page.h"
#include "report/when.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_KEPT 1000
#define GAPS_IN_A_SENTENCE 3

static int worst_first(const void *left, const void *right)
{
    const struct incident *a = *(struct incident *const *)left,
                          *b = *(struct incident *const *)right;

    if (a->external_ns != b->external_ns)
        return a->external_ns > b->external_ns ? -1 : 1;
    return incident_order(left, right);
}

static int longest_first(const void *left, const void *right)
{
    struct window a = ((const struct host_gap *)left)->window;
    struct window b = ((const struct host_gap *)right)->window;

    if (window_ns(a) != window_ns(b))
        return window_ns(a) > window_ns(b) ? -1 : 1;
    return (a.since_ms > b.since_ms) - (a.since_ms < b.since_ms);
}

static void keep_worst_incidents(struct survey *survey)
{
    struct incident_list *list = &survey->incidents;

    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), worst_first);
    while (!survey->every_incident && list->count > MOST_KEPT)
        incident_free(list->items[--list->count]);
}

static void keep_longest_gaps(struct survey *survey)
{
    if (survey->kept_gaps)
        qsort(survey->gaps, survey->kept_gaps, sizeof(*survey->gaps), longest_first);
    survey->kept_gaps = min_u64(survey->kept_gaps, MOST_KEPT);
}

static void add_mishaps(struct mishaps *sum, const struct mishaps *more)
{
    sum->damaged_files += more->damaged_files;
    sum->damaged_bytes += more->damaged_bytes;
    sum->unfinished_files += more->unfinished_files;
    sum->clock_steps += more->clock_steps;
    sum->last_step = more->clock_steps ? more->last_step : sum->last_step;
    sum->unwritten_intervals += more->unwritten_intervals;
    sum->repeated_ms += more->repeated_ms;
}

static void add_gaps(struct survey *survey, const struct host_window *account)
{
    survey->gapped_hosts += account->gaps.count != 0;
    survey->gap_count += account->gaps.count;
    for (size_t i = 0; i < account->gaps.count; i++) {
        *APPEND(survey->gaps, survey->kept_gaps, survey->gap_capacity) =
            (struct host_gap){account->host, account->gaps.items[i]};
        survey->missing_ms += window_ns(account->gaps.items[i]) / NS_PER_MS;
    }
    if (survey->kept_gaps > (size_t)2 * MOST_KEPT)
        keep_longest_gaps(survey);
}

bool survey_add(void *context, struct host_window *account, const struct findings *findings)
{
    struct survey *survey = context;

    if (!survey->host_count++)
        survey->first_host = account->host;
    add_mishaps(&survey->mishaps, &account->mishaps);
    if (!findings) {
        if (!survey->silent_hosts++)
            survey->first_silent_host = account->host;
        return true;
    }

    const struct interval *interval = findings->measured;
    if ((!(interval->knowledge & KNOWS_CULPRITS) || interval_lost_too_much(interval) ||
         interval_unmeasured_count(interval)) &&
        !survey->blinded_hosts++)
        survey->first_blinded_host = account->host;
    survey->hidden_victims += findings->hidden_count;
    survey->victim_hosts += findings->victim_count || account->incidents.count;
    survey->hidden_incidents += findings->victim_count ? 0 : account->incidents.count;
    survey->abridged |= !account->exact;
    add_gaps(survey, account);
    standings_add(&survey->standings, findings, account);
    survey->incident_count += account->incidents.count;
    while (account->incidents.count)
        LIST_ADD(&survey->incidents, account->incidents.items[--account->incidents.count]);
    if (!survey->every_incident && survey->incidents.count > (size_t)2 * MOST_KEPT)
        keep_worst_incidents(survey);
    return true;
}

void survey_finish(struct survey *survey)
{
    keep_worst_incidents(survey);
    keep_longest_gaps(survey);
    standings_rank(&survey->standings);
}

void survey_free(struct survey *survey)
{
    standings_free(&survey->standings);
    incident_list_free(&survey->incidents);
    free(survey->gaps);
}

static char *gaps_sentence(const struct survey *survey)
{
    size_t named = min_u64(survey->kept_gaps, GAPS_IN_A_SENTENCE);
    struct memstream text;
    FILE *out = memstream_begin(&text);

    fprintf(out, "Not recorded: %s in %zu gap%s",
            format_duration(survey->missing_ms * NS_PER_MS).text, survey->gap_count,
            plural(survey->gap_count));
    if (survey->host_count > 1)
        fprintf(out, " on %zu host%s", survey->gapped_hosts, plural(survey->gapped_hosts));
    fputs(named < survey->gap_count ? ", the longest " : ", ", out);
    for (size_t i = 0; i < named; i++) {
        fprintf(out, "%s%s", i ? "; " : "", format_window(survey->gaps[i].window).text);
        if (survey->host_count > 1)
            fprintf(out, " (%s)", survey->gaps[i].host);
    }
    fputs(". Nothing is known of that time.", out);
    return memstream_end(&text);
}

static void add_mishap_sentences(struct string_list *sentences, const struct survey *survey)
{
    const struct mishaps *mishaps = &survey->mishaps;
    int64_t step_ms = mishaps->last_step.amount;

    if (mishaps->unwritten_intervals)
        LIST_ADD(sentences,
                 format_string("The recorder could not write the detail of %" PRIu64
                               " second%s, as happens when the disk is full.",
                               mishaps->unwritten_intervals, plural(mishaps->unwritten_intervals)));
    if (mishaps->unfinished_files)
        LIST_ADD(
            sentences,
            format_string("%zu file%s not closed: the recorder is still running, or was killed "
                          "and lost up to 10 s.",
                          mishaps->unfinished_files,
                          mishaps->unfinished_files == 1 ? " was" : "s were"));
    if (mishaps->damaged_files)
        LIST_ADD(sentences, format_string("Skipped %zu damaged byte%s in %zu file%s.",
                                          mishaps->damaged_bytes, plural(mishaps->damaged_bytes),
                                          mishaps->damaged_files, plural(mishaps->damaged_files)));
    if (mishaps->clock_steps)
        LIST_ADD(sentences,
                 format_string("The clock stepped %s by %s, to %s%s.",
                               step_ms < 0 ? "back" : "forward",
                               format_duration((uint64_t)llabs(step_ms) * NS_PER_MS).text,
                               format_local(mishaps->last_step.time_ms).text,
                               mishaps->clock_steps > 1 ? ", and not for the first time" : ""));
    if (mishaps->repeated_ms)
        LIST_ADD(sentences,
                 format_string("The clock showed %s of this window twice, and both times count.",
                               format_duration(mishaps->repeated_ms * NS_PER_MS).text));
}

struct string_list survey_caveats(const struct survey *survey, size_t unreadable_files)
{
    struct string_list sentences = {0};

    if (survey->silent_hosts)
        LIST_ADD(&sentences, format_string("%zu host%s recorded nothing in this window%s %s.",
                                           survey->silent_hosts, plural(survey->silent_hosts),
                                           survey->silent_hosts > 1 ? ", such as" : ":",
                                           survey->first_silent_host));
    if (survey->gap_count)
        LIST_ADD(&sentences, gaps_sentence(survey));
    if (survey->blinded_hosts && survey->host_count == 1)
        LIST_ADD(&sentences, copy_string("The recorder lost records or left workloads out, so "
                                         "there may have been victims unseen."));
    else if (survey->blinded_hosts)
        LIST_ADD(&sentences,
                 format_string("%zu host%s lost records or left workloads out, and may have had "
                               "victims unseen; --host %s shows one.",
                               survey->blinded_hosts, plural(survey->blinded_hosts),
                               survey->first_blinded_host));
    /* One host's answer says so itself. */
    if (survey->hidden_victims && survey->host_count > 1)
        LIST_ADD(&sentences,
                 format_string("Rolling up hides %zu victim%s in the sum of a larger group. See "
                               "--by container.",
                               survey->hidden_victims, plural(survey->hidden_victims)));
    add_mishap_sentences(&sentences, survey);
    if (unreadable_files)
        LIST_ADD(&sentences, format_string("%zu file%s could not be read.", unreadable_files,
                                           plural(unreadable_files)));
    return sentences;
}
