#include "report/csv.h"

#include "output/escape.h"
#include "output/format.h"
#include "report/text.h"

#include <inttypes.h>
#include <stdlib.h>

#define PLACE_COLUMNS "host,since,until,interval_ns,name,cgroup,namespace,pod,container,workload,"
#define TERM_COLUMNS "run_ns,internal_ns,external_ns,throttled_ns,"

/* Each of these writes a comma and then a field. */
static void text_field(FILE *out, const char *text)
{
    putc(',', out);
    if (text)
        escape_csv(out, text);
}

static void known_field(FILE *out, uint64_t number, bool known)
{
    putc(',', out);
    if (known)
        fprintf(out, "%" PRIu64, number);
}

static void number_field(FILE *out, uint64_t number)
{
    known_field(out, number, true);
}

static void share_field(FILE *out, uint64_t part, uint64_t whole)
{
    putc(',', out);
    if (whole)
        fprintf(out, "%.6f", (double)part / (double)whole);
}

static void begin_row(FILE *out, const char *host, int64_t since_ns, int64_t until_ns,
                      uint64_t duration_ns, const struct identity *victim)
{
    static const enum label labels[] = {LABEL_NAME, LABEL_CGROUP,    LABEL_NAMESPACE,
                                        LABEL_POD,  LABEL_CONTAINER, LABEL_WORKLOAD};

    escape_csv(out, host);
    text_field(out, format_timestamp(since_ns).text);
    text_field(out, format_timestamp(until_ns).text);
    number_field(out, duration_ns);
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        text_field(out, victim->labels[labels[i]]);
}

void csv_print_heading(FILE *out, enum report_view view)
{
    fputs(PLACE_COLUMNS, out);
    if (view == VIEW_INCIDENTS)
        fputs("ongoing," TERM_COLUMNS "ratio,peak_ratio,baseline,top_culprit,top_culprit_ns,"
              "handoff_ns,cause,lost_ns,longest_wait_ns,capture\n",
              out);
    else if (view == VIEW_PAIRS)
        fputs("verdict,culprit,culprit_cgroup,culprit_kind,realtime,ns,handoff_ns\n", out);
    else
        fputs("verdict,reason," TERM_COLUMNS "idle_wake_ns,ratio,longest_wait_ns,"
              "throttled_by,top_culprit,top_culprit_ns,handoff_ns\n",
              out);
}

static void begin_finding(FILE *out, const struct host_window *host, const struct finding *finding)
{
    begin_row(out, host->name, ns_of(host->window.since_ms), ns_of(host->window.until_ms),
              host->interval->duration_ns, finding->identity);
    text_field(out, verdict_name(finding->verdict.kind));
}

static void print_workload(FILE *out, const struct host_window *host,
                           const struct interval *interval, const struct finding *finding)
{
    const struct row *row = finding->row;
    const struct party *parties = interval->parties;
    bool traced = interval->knowledge & KNOWS_CULPRITS;
    bool followed = !(row->blind_spots & BLIND_CAPACITY) || row_lost_ns(row);

    begin_finding(out, host, finding);
    text_field(out, reason_name(finding->verdict.reason));
    number_field(out, row->run_ns);
    known_field(out, row->internal_ns, traced && followed);
    known_field(out, row->external_ns, followed);
    known_field(out, row->throttled_ns, followed);
    known_field(out, row->idle_wake_ns, traced);
    share_field(out, row->external_ns, followed ? row_demand_ns(row) : 0);
    known_field(out, row->longest_wait_ns, interval->knowledge & KNOWS_SINGLE_WAITS);
    text_field(out, row->throttled_by == NO_PARTY
                        ? NULL
                        : parties[row->throttled_by].identity->labels[LABEL_CGROUP]);
    text_field(out, row->culprit_count ? parties[row->culprits->party].identity->labels[LABEL_NAME]
                                       : NULL);
    known_field(out, row->culprit_count ? row->culprits->ns : 0, row->culprit_count);
    known_field(out, row->handoff_ns, interval->knowledge & KNOWS_HANDOFFS);
    putc('\n', out);
}

static void print_pairs(FILE *out, const struct host_window *host, const struct interval *interval,
                        const struct finding *finding)
{
    for (size_t i = 0; i < finding->row->culprit_count; i++) {
        const struct culprit *culprit = &finding->row->culprits[i];
        const struct identity *identity = interval->parties[culprit->party].identity;

        begin_finding(out, host, finding);
        text_field(out, identity->labels[LABEL_NAME]);
        text_field(out, identity->labels[LABEL_CGROUP]);
        text_field(out, party_kind_name(identity->kind));
        number_field(out, culprit->realtime);
        number_field(out, culprit->ns);
        known_field(out, culprit->handoff_ns, interval->knowledge & KNOWS_HANDOFFS);
        putc('\n', out);
    }
}

static void print_incident(FILE *out, const struct incident *incident)
{
    const struct incident_culprit *culprit = incident->culprit_count ? incident->culprits : NULL;

    begin_row(out, incident->host, incident->start_wall_ns, incident->end_wall_ns,
              incident_duration_ns(incident), incident->victim);
    number_field(out, incident->ongoing);
    number_field(out, incident->run_ns);
    number_field(out, incident->internal_ns);
    number_field(out, incident->external_ns);
    number_field(out, incident->throttled_ns);
    fprintf(out, ",%.6f,%.6f,", incident_ratio(incident), incident->peak_ratio);
    if (incident->rule == BY_BASELINE)
        fprintf(out, "%.6f", incident->baseline);
    text_field(out, culprit ? culprit->identity->labels[LABEL_NAME] : NULL);
    known_field(out, culprit ? culprit->ns : 0, culprit != NULL);
    known_field(out, incident->handoff_ns, !incident->lacks_handoffs);
    text_field(out, incident_cause_name(incident));
    number_field(out, incident_harm_ns(incident));
    known_field(out, incident->longest_wait_ns, incident->longest_wait_ns);
    text_field(out, incident->capture);
    putc('\n', out);
}

void csv_print_rows(FILE *out, enum report_view view, const struct host_window *host,
                    const struct findings *findings)
{
    for (size_t i = 0; view == VIEW_INCIDENTS && i < host->incidents.count; i++)
        print_incident(out, host->incidents.items[i]);
    for (size_t i = 0; view != VIEW_INCIDENTS && i < findings->chosen_count; i++)
        (view == VIEW_PAIRS ? print_pairs : print_workload)(out, host, findings->interval,
                                                            &findings->chosen[i]);
}

static void print_sum(FILE *out, const struct ranking *ranking, const struct party_sum *sum)
{
    escape_csv(out, sum->name);
    text_field(out, party_kind_name(sum->kind));
    number_field(out, sum->anonymous ? 0 : sum->taken_ns);
    number_field(out, sum->anonymous ? 0 : sum->offender_hosts);
    number_field(out, sum->blamed_ns);
    number_field(out, sum->suffered_ns);
    number_field(out, sum->victim_hosts);
    number_field(out, sum->hosts);
    number_field(out, sum->incident_count);
    text_field(out, sum->hosts ? verdict_name(sum_verdict(sum)) : NULL);
    text_field(out, sum->victim_hosts ? ranking_cause(ranking, sum) : NULL);
    text_field(out, sum->worst_host);
    known_field(out, sum->run_ns, sum->hosts);
    known_field(out, sum->internal_ns, sum->hosts);
    known_field(out, sum->external_ns, sum->hosts);
    known_field(out, sum->throttled_ns, sum->hosts);
    known_field(out, sum->external_ns - sum->behind_others_ns, sum->hosts);
    putc('\n', out);
}

void csv_print_fleet(FILE *out, const struct fleet *fleet)
{
    const struct ranking *ranking = &fleet->ranking;
    struct sum_list listed = {0};

    for (size_t i = 0; i < ranking->all.count; i++)
        if (ranking->all.items[i]->hosts || ranking->all.items[i]->blamed_ns)
            LIST_ADD(&listed, ranking->all.items[i]);
    sum_list_sort(&listed, offsetof(struct party_sum, taken_ns));
    fputs(
        "name,kind,taken_ns,offender_hosts,blamed_ns,lost_ns,victim_hosts,hosts,incidents,verdict,"
        "cause,worst_host,run_ns,internal_ns,external_ns,throttled_ns,handoff_ns\n",
        out);
    for (size_t i = 0; i < listed.count; i++)
        print_sum(out, ranking, listed.items[i]);
    free(listed.items);
}

void csv_print_changes(FILE *out, const struct changes *changes)
{
    fputs("name,baseline_demand_ns,baseline_lost_ns,demand_ns,lost_ns,excess_ns,notable,cause\n",
          out);
    for (const struct change *change = changes->items; change < changes->items + changes->count;
         change++) {
        const struct party_sum *before = change->before;

        escape_csv(out, change->now->name);
        known_field(out, before ? sum_demand_ns(before) : 0, before != NULL);
        known_field(out, before ? before->harm_ns : 0, before != NULL);
        number_field(out, sum_demand_ns(change->now));
        number_field(out, change->now->harm_ns);
        fprintf(out, ",%" PRId64, change->excess_ns);
        number_field(out, change->notable);
        text_field(out, change->notable ? change_cause(change) : NULL);
        putc('\n', out);
    }
}
