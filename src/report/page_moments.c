#include "report/page_moments.h"

#include "answer/advice.h"
#include "answer/detail.h"
#include "report/stall_output.h"
#include "report/when.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_INCIDENTS 500
#define MOST_ANSWERS 100
#define MOST_STALLS 20
#define MOST_PLAIN_VICTIMS 25
#define MOST_PHASES 400
#define LISTED 5
#define COLUMNS 80
/* Of a lasting incident, the answer is about this much on each side of its worst second. */
#define AROUND_WORST_MS (30 * MS_PER_S)

struct moment_writer {
    struct json *json;
    struct host_scan *scan;
    const struct page_timeline *timeline;
    struct index explained; /* the names of workloads that have an answer */
    size_t answers, stalls;
    const char *name; /* of the victim in hand */
};

static void write_answer(struct json *json, const struct findings *findings,
                         const struct finding *finding)
{
    struct memstream text;
    struct page page = {memstream_begin(&text), COLUMNS, false};

    detail_print(&page, findings, finding, LISTED);
    if (finding->verdict.victim && finding->verdict.kind != VERDICT_UNKNOWN) {
        putc('\n', page.out);
        advice_print(&page, findings, finding, LISTED);
    }
    json_string(json, "answer", memstream_end(&text));
    free(text.bytes);
}

static bool answer_for_victim(void *context, struct host_window *host,
                              const struct findings *findings)
{
    const struct moment_writer *writer = context;

    for (size_t i = 0; findings && i < findings->chosen_count; i++) {
        if (strcmp(findings->chosen[i].identity->labels[LABEL_NAME], writer->name) == 0) {
            json_string(writer->json, "answer_of", format_window(host->window).text);
            write_answer(writer->json, findings, &findings->chosen[i]);
            break;
        }
    }
    return false;
}

static void write_recorded_answer(struct moment_writer *writer, const char *host,
                                  struct window window, enum grouping by)
{
    struct query query = *writer->scan->query;
    struct host_scan scan = {writer->scan->set, &query, .is_for_people = true};

    query.by = by;
    host_scan_run(&scan, &(struct scan_pass){window, 0, WITH_CHANGES, answer_for_victim, writer,
                                             file_set_host(scan.set, host)});
    host_scan_free(&scan);
}

/* Phases too short to see are drawn as the longest among them. */
static void write_phases(struct json *json, const struct stall *stall)
{
    const struct stall_phase *end = stall->phases.items + stall->phases.count;
    uint64_t least_ns = stall->phases.count > MOST_PHASES ? stall->ns / MOST_PHASES : 0;

    json_begin_array(json, "phases");
    for (const struct stall_phase *first = stall->phases.items, *next; first < end; first = next) {
        const struct stall_phase *longest = first;

        for (next = first + 1; next < end && next->to_ns - first->from_ns < least_ns; next++)
            if (next->to_ns - next->from_ns > longest->to_ns - longest->from_ns)
                longest = next;
        json_begin_object(json, NULL);
        json_uint(json, "from_ns", first->from_ns);
        json_uint(json, "to_ns", next[-1].to_ns);
        json_uint(json, "cpu", longest->cpu);
        json_string(json, "label", longest->cause->label);
        json_string(json, "kind", verdict_name(longest->cause->verdict));
        json_string(json, "ran", thread_words(&longest->cause->ran).text);
        json_end_object(json);
    }
    json_end_array(json);
}

static bool write_stall(struct moment_writer *writer, const struct incident *incident)
{
    struct json *json = writer->json;
    struct error unread; /* the recording still has an answer */
    struct stall *stall =
        stall_read(writer->scan->set, incident, &writer->scan->query->thresholds, &unread);

    if (!stall)
        return false;

    char *sentence = stall_sentence(stall);
    json_begin_object(json, "stall");
    json_string(json, "sentence", sentence);
    json_string(json, "when", format_local(ms_of(stall->start_wall_ns)).text);
    json_uint(json, "ns", stall->ns);
    write_phases(json, stall);
    json_end_object(json);

    int64_t end_ms = ms_of(stall->interval->end_wall_ns);
    struct window captured = {end_ms - (int64_t)(stall->interval->duration_ns / NS_PER_MS), end_ms};
    json_string(json, "answer_of", format_window(captured).text);
    write_answer(json, stall->findings, stall->findings->chosen);
    free(sentence);
    stall_free(stall);
    return true;
}

static void write_place(struct json *json, const char *workload, const char *host,
                        struct window window)
{
    json_string(json, "workload", workload);
    json_string(json, "host", host);
    json_int(json, "since_ms", window.since_ms);
    json_int(json, "until_ms", window.until_ms);
    json_string(json, "when", format_local(window.since_ms).text);
}

static void explain(struct moment_writer *writer, const struct incident *incident,
                    struct window during, bool is_worst)
{
    int64_t worst_ms = incident->worst_wall_ns ? ms_of(incident->worst_wall_ns) : during.since_ms;

    /* Each workload's worst has an answer, however many others come before it. */
    if (writer->answers++ >= MOST_ANSWERS * (1 + (size_t)is_worst))
        return;
    if (*incident->capture && writer->stalls < MOST_STALLS * (1 + (size_t)is_worst) &&
        write_stall(writer, incident)) {
        writer->stalls++;
        return;
    }
    writer->name = incident->victim->labels[LABEL_NAME];
    write_recorded_answer(
        writer, incident->host,
        (struct window){(int64_t)max_u64(during.since_ms, worst_ms - AROUND_WORST_MS),
                        (int64_t)min_u64(during.until_ms, worst_ms + AROUND_WORST_MS)},
        BY_CONTAINER);
}

static void write_incident(struct moment_writer *writer, const struct incident *incident)
{
    struct json *json = writer->json;
    const struct identity *workload = identity_group(incident->victim, writer->scan->query->by);
    const char *name = workload->labels[LABEL_NAME];
    struct window during = {ms_of(incident->start_wall_ns), ms_of(incident->end_wall_ns)};
    char *cause = incident_cause_words(incident), id[17];

    snprintf(id, sizeof(id), "%016" PRIx64, incident_id(incident));
    json_begin_object(json, NULL);
    json_string(json, "id", id);
    write_place(json, name, incident->host, during);
    json_begin_object(json, "incident");
    json_string(json, "name", incident->victim->labels[LABEL_NAME]);
    json_string(json, "kind", verdict_name(incident_cause(incident)));
    json_string(json, "cause", cause);
    json_uint(json, "cause_ns",
              incident->culprit_count ? incident_culprit_harm_ns(incident->culprits)
                                      : incident_harm_ns(incident));
    json_uint(json, "lost_ns", incident_harm_ns(incident));
    json_uint(json, "demand_ns", incident_demand_ns(incident));
    json_uint(json, "longest_wait_ns", incident->longest_wait_ns);
    json_bool(json, "unusual", !incident->is_usual);
    json_bool(json, "goes_on", incident->ongoing || incident->cut_short);
    json_string(json, "capture", incident->capture);
    json_end_object(json);
    explain(writer, incident, during,
            !index_put(&writer->explained, hash_string(0, name))->number++);
    json_end_object(json);
    identity_release(workload);
    free(cause);
}

static void write_worst_step(struct moment_writer *writer, const struct party_sum *victim)
{
    const struct page_timeline *timeline = writer->timeline;
    const struct page_step *worst_step = NULL;
    const struct party_sum *worst = NULL;

    for (const struct page_step *step = timeline->steps; step < timeline->steps + timeline->count;
         step++) {
        const struct party_sum *sum = ranking_find(&step->ranking, victim->kind, victim->name);

        if (sum && sum->worst_host_ns > (worst ? worst->worst_host_ns : 0)) {
            worst = sum;
            worst_step = step;
        }
    }
    if (!worst)
        return;
    writer->name = victim->name;
    json_begin_object(writer->json, NULL);
    json_string(writer->json, "id", victim->name);
    write_place(writer->json, victim->name, worst->worst_host, worst_step->window);
    write_recorded_answer(writer, worst->worst_host, worst_step->window, writer->scan->query->by);
    json_end_object(writer->json);
}

void page_moments_write(struct json *json, struct host_scan *scan,
                        const struct page_timeline *timeline)
{
    const struct fleet *fleet = timeline->fleet;
    const struct sum_list *victims = &fleet->ranking.victims;
    struct moment_writer writer = {json, scan, .timeline = timeline};

    json_begin_array(json, "moments");
    for (size_t i = 0; i < min_u64(fleet->incidents.count, MOST_INCIDENTS); i++)
        write_incident(&writer, fleet->incidents.items[i]);
    for (size_t i = 0; i < min_u64(victims->count, MOST_PLAIN_VICTIMS); i++)
        if (!index_find(&writer.explained, hash_string(0, victims->items[i]->name)))
            write_worst_step(&writer, victims->items[i]);
    json_end_array(json);
    index_free(&writer.explained);
}
