#include "report/stall_output.h"

#include "answer/advice.h"
#include "answer/chain_text.h"
#include "answer/detail.h"
#include "answer/interval_json.h"
#include "answer/next_command.h"
#include "answer/sentences.h"
#include "output/message.h"
#include "output/table.h"
#include "report/when.h"

#include <stdlib.h>

#define STALLS_LISTED 10
#define CAUSES_LISTED 5
#define INDENT 2

struct figure thread_words(const struct timeline_thread *thread)
{
    struct figure words = {""};

    if (thread->tid)
        snprintf(words.text, sizeof(words.text), "%s (%u)", *thread->name ? thread->name : "?",
                 thread->tid);
    return words;
}

/* A workload's threads are one cause here. */
static const char *chief_label(const struct stall *stall, uint64_t *ns)
{
    struct index by_label = {0};
    const char *chief = "";

    *ns = 0;
    for (size_t i = 0; i < stall->causes.count; i++) {
        const struct stall_cause *cause = stall->causes.items[i];
        uint64_t sum_ns = index_put(&by_label, hash_string(0, cause->label))->number += cause->ns;

        chief = sum_ns > *ns ? cause->label : chief;
        *ns = max_u64(*ns, sum_ns);
    }
    index_free(&by_label);
    return chief;
}

char *stall_sentence(const struct stall *stall)
{
    uint64_t chief_ns;
    const char *chief = chief_label(stall, &chief_ns);
    char part[64] = "";

    if (chief_ns < stall->ns - stall->ns / 20)
        snprintf(part, sizeof(part), "%s of it ", format_share(chief_ns, stall->ns).text);
    return format_string("Thread %s of %s stalled for %s%s, %s%s.",
                         thread_words(&stall->thread).text, name_of(stall->incident->victim).text,
                         stall->is_partial ? "at least " : "", format_duration(stall->ns).text,
                         part, chief);
}

static void print_causes(const struct page *page, const struct stall *stall, bool everything)
{
    static const struct column columns[] = {
        {"AFTER", COLUMN_FIGURE, 2}, {"FOR", COLUMN_FIGURE, 0},   {"PHASES", COLUMN_FIGURE, 1},
        {"CAUSE", COLUMN_NAME, 0},   {"WHO RAN", COLUMN_NAME, 0},
    };
    struct table *table = table_new(columns, COUNT_OF(columns));
    size_t shown = listed_count(stall->causes.count, everything ? SIZE_MAX : CAUSES_LISTED);

    for (size_t i = 0; i < shown; i++) {
        const struct stall_cause *cause = stall->causes.items[i];

        table_text(table, format_duration(cause->first_ns).text);
        table_text(table, format_duration(cause->ns).text);
        table_cell(table, "%zu", cause->phase_count);
        table_text(table, cause->label);
        table_text(table, thread_words(&cause->ran).text);
    }
    putc('\n', page->out);
    table_print(table, page, INDENT);
    if (shown < stall->causes.count)
        page_paragraph(page, INDENT, STYLE_DIM, "%zu more (see -a)", stall->causes.count - shown);
}

/* Never wrapped, so that it can be copied. */
static void print_replay(const struct page *page, const struct stall *stall)
{
    const char *const *labels = stall->incident->victim->labels;

    fprintf(page->out, "Next: schedblame --replay %s",
            is_plain_word(stall->path) ? stall->path : stall->incident->capture);
    if (is_plain_word(labels[LABEL_NAME]))
        fprintf(page->out, " %s", labels[LABEL_NAME]);
    else if (is_plain_word(labels[LABEL_CONTAINER_ID]))
        fprintf(page->out, " %.12s", labels[LABEL_CONTAINER_ID]);
    fputs(" --trace stall.json\n", page->out);
}

static void print_stall(const struct page *page, const struct stall *stall, bool everything)
{
    const struct findings *findings = stall->findings;
    int64_t start_ms = ms_of(stall->start_wall_ns);
    char *sentence = stall_sentence(stall), *headline = headline_of(findings, findings->chosen);

    putc('\n', page->out);
    page_paragraph(page, 0, STYLE_DIM, "%s  %s.%03d %s", stall->incident->host,
                   format_local_as(start_ms, "%F %T").text, (int)(start_ms % MS_PER_S),
                   format_local_as(start_ms, "%Z").text);
    page_paragraph(page, 0, STYLE_BOLD, "%s", sentence);
    print_causes(page, stall, everything);
    putc('\n', page->out);
    page_paragraph(page, 0, STYLE_PLAIN, "In the %s around it: %s",
                   format_duration(stall->interval->duration_ns).text, headline);
    chain_print_table(page, findings, findings->chosen, INDENT,
                      everything ? SIZE_MAX : CAUSES_LISTED);
    putc('\n', page->out);
    if (findings->chosen->verdict.victim)
        advice_print(page, findings, findings->chosen, everything ? SIZE_MAX : 1);
    print_replay(page, stall);
    free(sentence);
    free(headline);
}

/* The worst that name a capture, in order of time. They are borrowed, so free only the items. */
static struct incident_list captured_incidents(const struct fleet *fleet, size_t most,
                                               size_t *count)
{
    struct incident_list captured = {0};

    *count = 0;
    for (size_t i = 0; i < fleet->incidents.count; i++)
        if (*fleet->incidents.items[i]->capture && (*count)++ < most)
            LIST_ADD(&captured, fleet->incidents.items[i]);
    if (captured.count)
        qsort(captured.items, captured.count, sizeof(*captured.items), incident_order);
    return captured;
}

static struct stall *read_or_warn(const struct host_scan *scan, const struct incident *incident)
{
    struct error error;
    struct stall *stall = stall_read(scan->set, incident, &scan->query->thresholds, &error);

    if (!stall)
        print_message("%s, of %s: %s", incident->capture, name_of(incident->victim).text,
                      error.text);
    return stall;
}

void stalls_print(const struct page *page, const struct host_scan *scan, const struct fleet *fleet,
                  bool everything)
{
    size_t count;
    struct incident_list listed =
        captured_incidents(fleet, everything ? SIZE_MAX : STALLS_LISTED, &count);
    size_t without = fleet->incident_count - count;

    for (size_t i = 0; i < listed.count && !ferror(page->out); i++) {
        struct stall *stall = read_or_warn(scan, listed.items[i]);

        if (stall)
            print_stall(page, stall, everything);
        stall_free(stall);
    }
    if (listed.count < count || without || !count)
        putc('\n', page->out);
    if (!count)
        page_paragraph(page, 0, STYLE_BOLD, "No stall was captured.");
    if (listed.count < count)
        page_paragraph(page, 0, STYLE_PLAIN, "Those are the worst %zu of %zu (see -a).",
                       listed.count, count);
    if (without)
        page_paragraph(page, 0, STYLE_PLAIN, "%zu incident%s no capture (see --incidents).",
                       without, without == 1 ? " has" : "s have");
    free(listed.items);
}

static void write_thread(struct json *json, const char *key, const struct timeline_thread *thread)
{
    if (!thread->tid) {
        json_null(json, key);
        return;
    }
    json_begin_object(json, key);
    json_uint(json, "tid", thread->tid);
    json_uint_or_null(json, "pid", thread->tgid, thread->tgid);
    json_string(json, "comm", thread->tgid ? thread->name : NULL);
    json_string(json, "process", thread->tgid ? thread->process : NULL);
    json_end_object(json);
}

static void write_stall(FILE *out, const struct stall *stall)
{
    struct json json = {.out = out};

    json_begin_line(&json, "stall");
    json_string(&json, "capture", stall->path);
    write_thread(&json, "thread", &stall->thread);
    json_time(&json, "start", stall->start_wall_ns);
    json_uint(&json, "stall_ns", stall->ns);
    json_bool(&json, "partial", stall->is_partial);
    json_begin_array(&json, "phases");
    for (size_t i = 0; i < stall->phases.count; i++) {
        const struct stall_phase *phase = &stall->phases.items[i];

        json_begin_object(&json, NULL);
        json_uint(&json, "start_ns", phase->from_ns);
        json_uint(&json, "end_ns", phase->to_ns);
        json_uint(&json, "cpu", phase->cpu);
        json_string(&json, "cause",
                    phase->cause->verdict ? verdict_name(phase->cause->verdict) : "idle_wake");
        json_string(&json, "text", phase->cause->label);
        write_thread(&json, "ran", &phase->cause->ran);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_begin_object(&json, "incident");
    incident_write_members(&json, stall->incident);
    json_end_object(&json);
    json_begin_object(&json, "interval");
    interval_json_members(&json, stall->findings);
    json_end_object(&json);
    json_end_line(&json);
}

void stalls_print_json(FILE *out, const struct host_scan *scan, const struct fleet *fleet)
{
    size_t count;
    struct incident_list listed = captured_incidents(fleet, SIZE_MAX, &count);

    for (size_t i = 0; i < listed.count && !ferror(out); i++) {
        struct stall *stall = read_or_warn(scan, listed.items[i]);

        if (stall)
            write_stall(out, stall);
        stall_free(stall);
    }
    free(listed.items);
}
