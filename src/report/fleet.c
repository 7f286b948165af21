#include "report/fleet.h"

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

    if (a->is_usual != b->is_usual)
        return a->is_usual - b->is_usual;
    if (incident_harm_ns(a) != incident_harm_ns(b))
        return incident_harm_ns(a) > incident_harm_ns(b) ? -1 : 1;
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

static void keep_worst_incidents(struct fleet *fleet)
{
    struct incident_list *list = &fleet->incidents;

    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), worst_first);
    while (!fleet->every_incident && list->count > MOST_KEPT)
        incident_free(list->items[--list->count]);
}

static void keep_longest_gaps(struct fleet *fleet)
{
    if (fleet->kept_gaps)
        qsort(fleet->gaps, fleet->kept_gaps, sizeof(*fleet->gaps), longest_first);
    fleet->kept_gaps = min_u64(fleet->kept_gaps, MOST_KEPT);
}

static void add_faults(struct recording_faults *sum, const struct recording_faults *more)
{
    sum->damaged_files += more->damaged_files;
    sum->damaged_bytes += more->damaged_bytes;
    sum->unfinished_files += more->unfinished_files;
    sum->clock_steps += more->clock_steps;
    sum->last_step = more->clock_steps ? more->last_step : sum->last_step;
    sum->unwritten_intervals += more->unwritten_intervals;
    sum->repeated_ms += more->repeated_ms;
}

static void add_gaps(struct fleet *fleet, const struct host_window *host)
{
    fleet->gapped_hosts += host->gaps.count != 0;
    fleet->gap_count += host->gaps.count;
    for (size_t i = 0; i < host->gaps.count; i++) {
        *APPEND(fleet->gaps, fleet->kept_gaps, fleet->gap_capacity) =
            (struct host_gap){host->name, host->gaps.items[i]};
        fleet->missing_ms += window_ns(host->gaps.items[i]) / NS_PER_MS;
    }
    if (fleet->kept_gaps > (size_t)2 * MOST_KEPT)
        keep_longest_gaps(fleet);
}

static void add_changes(struct fleet *fleet, struct setting_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        struct setting_change *change = &changes->items[i];

        if (!change->matters)
            continue;
        LIST_ADD(&fleet->changes, *change);
        change->cgroup = change->name = NULL;
        fleet->change_count++;
    }
    if (!fleet->every_incident && fleet->changes.count > (size_t)2 * MOST_KEPT)
        setting_changes_keep_latest(&fleet->changes, MOST_KEPT);
}

bool fleet_add(void *context, struct host_window *host, const struct findings *findings)
{
    struct fleet *fleet = context;

    if (!fleet->host_count++)
        fleet->first_host = host->name;
    add_faults(&fleet->faults, &host->faults);
    if (!findings) {
        if (!fleet->silent_hosts++)
            fleet->first_silent_host = host->name;
        return true;
    }

    const struct interval *interval = findings->measured;
    if ((!(interval->knowledge & KNOWS_CULPRITS) || interval_lost_too_much(interval) ||
         interval_unmeasured_count(interval)) &&
        !fleet->blinded_hosts++)
        fleet->first_blinded_host = host->name;
    fleet->hidden_victims += findings->hidden_count;
    fleet->victim_hosts += findings->victim_count || host->incidents.count;
    fleet->hidden_incidents += findings->victim_count ? 0 : host->incidents.count;
    fleet->abridged |= !host->exact;
    add_gaps(fleet, host);
    add_changes(fleet, &host->changes);
    ranking_add(&fleet->ranking, findings, host);
    fleet->incident_count += host->incidents.count;
    while (host->incidents.count)
        LIST_ADD(&fleet->incidents, host->incidents.items[--host->incidents.count]);
    if (!fleet->every_incident && fleet->incidents.count > (size_t)2 * MOST_KEPT)
        keep_worst_incidents(fleet);
    return true;
}

void fleet_finish(struct fleet *fleet)
{
    keep_worst_incidents(fleet);
    keep_longest_gaps(fleet);
    setting_changes_keep_latest(&fleet->changes, SIZE_MAX);
    ranking_sort(&fleet->ranking);
}

void fleet_free(struct fleet *fleet)
{
    ranking_free(&fleet->ranking);
    incident_list_free(&fleet->incidents);
    setting_changes_free(&fleet->changes);
    free(fleet->gaps);
}

static char *gaps_sentence(const struct fleet *fleet)
{
    size_t named = min_u64(fleet->kept_gaps, GAPS_IN_A_SENTENCE);
    struct memstream text;
    FILE *out = memstream_begin(&text);

    fprintf(out, "Not recorded: %s in %zu gap%s",
            format_duration(fleet->missing_ms * NS_PER_MS).text, fleet->gap_count,
            plural(fleet->gap_count));
    if (fleet->host_count > 1)
        fprintf(out, " on %zu host%s", fleet->gapped_hosts, plural(fleet->gapped_hosts));
    fputs(named < fleet->gap_count ? ", the longest " : ", ", out);
    for (size_t i = 0; i < named; i++) {
        fprintf(out, "%s%s", i ? "; " : "", format_window(fleet->gaps[i].window).text);
        if (fleet->host_count > 1)
            fprintf(out, " (%s)", fleet->gaps[i].host);
    }
    fputs(". Nothing is known of that time.", out);
    return memstream_end(&text);
}

static void add_fault_sentences(struct string_list *sentences, const struct fleet *fleet)
{
    const struct recording_faults *faults = &fleet->faults;
    int64_t step_ms = faults->last_step.amount;

    if (faults->unwritten_intervals)
        LIST_ADD(sentences,
                 format_string("The recorder could not write the detail of %" PRIu64
                               " second%s, as happens when the disk is full.",
                               faults->unwritten_intervals, plural(faults->unwritten_intervals)));
    if (faults->unfinished_files)
        LIST_ADD(sentences,
                 format_string(
                     "%zu file%s not closed: the recorder is still running, or was killed "
                     "and lost up to 10 s.",
                     faults->unfinished_files, faults->unfinished_files == 1 ? " was" : "s were"));
    if (faults->damaged_files)
        LIST_ADD(sentences, format_string("Skipped %zu damaged byte%s in %zu file%s.",
                                          faults->damaged_bytes, plural(faults->damaged_bytes),
                                          faults->damaged_files, plural(faults->damaged_files)));
    if (faults->clock_steps)
        LIST_ADD(sentences,
                 format_string("The clock stepped %s by %s, to %s%s.",
                               step_ms < 0 ? "back" : "forward",
                               format_duration((uint64_t)llabs(step_ms) * NS_PER_MS).text,
                               format_local(faults->last_step.time_ms).text,
                               faults->clock_steps > 1 ? ", and not for the first time" : ""));
    if (faults->repeated_ms)
        LIST_ADD(sentences,
                 format_string("The clock showed %s of this window twice, and both times count.",
                               format_duration(faults->repeated_ms * NS_PER_MS).text));
}

struct string_list fleet_caveats(const struct fleet *fleet, size_t unreadable_files)
{
    struct string_list sentences = {0};

    if (fleet->silent_hosts)
        LIST_ADD(&sentences, format_string("%zu host%s recorded nothing in this window%s %s.",
                                           fleet->silent_hosts, plural(fleet->silent_hosts),
                                           fleet->silent_hosts > 1 ? ", such as" : ":",
                                           fleet->first_silent_host));
    if (fleet->gap_count)
        LIST_ADD(&sentences, gaps_sentence(fleet));
    if (fleet->blinded_hosts && fleet->host_count == 1)
        LIST_ADD(&sentences, copy_string("The recorder lost records or left workloads out, so "
                                         "there may have been victims unseen."));
    else if (fleet->blinded_hosts)
        LIST_ADD(&sentences,
                 format_string("%zu host%s lost records or left workloads out, and may have had "
                               "victims unseen; --host %s shows one.",
                               fleet->blinded_hosts, plural(fleet->blinded_hosts),
                               fleet->first_blinded_host));
    /* With one host, answer_print() already says this. */
    if (fleet->hidden_victims && fleet->host_count > 1)
        LIST_ADD(&sentences,
                 format_string("Rolling up hides %zu victim%s in the sum of a larger group. See "
                               "--by container.",
                               fleet->hidden_victims, plural(fleet->hidden_victims)));
    add_fault_sentences(&sentences, fleet);
    if (unreadable_files)
        LIST_ADD(&sentences, format_string("%zu file%s could not be read.", unreadable_files,
                                           plural(unreadable_files)));
    return sentences;
}
