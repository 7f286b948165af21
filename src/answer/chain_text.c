#include "answer/chain_text.h"

#include "answer/sentences.h"
#include "model/root_cause.h"
#include "os/cpus.h"
#include "output/format.h"
#include "output/table.h"

#include <stdlib.h>

#define MOST_CPU_RANGES 4

static const char *const end_words[END_COUNT] = {[END_UNKNOWN] = "something unseen",
                                                 [END_TIMER] = "a timer",
                                                 [END_DISK] = "a disk",
                                                 [END_NETWORK] = "the network",
                                                 [END_DEVICE] = "a device"};

static void say_via(FILE *out, const struct peer *peer)
{
    for (size_t i = 0; i < peer->via_count; i++)
        fprintf(out, "%s%s",
                !i                        ? ""
                : i + 1 < peer->via_count ? ", "
                                          : " and ",
                name_of(peer->via[i]).text);
}

static void say_cause(FILE *out, const struct findings *findings, const struct finding *finding,
                      const struct finding *cause, bool is_further)
{
    struct cause_words words = cause_words_of(findings, cause);
    uint64_t awaited_ns = cause == finding ? 0 : peer_of(cause)->member->awaited_ns;

    fprintf(out, is_further ? " %s also " : "%s ", name_of(finding->identity).text);
    if (cause != finding)
        fprintf(out, "waited %s for %s, which ", format_duration(awaited_ns).text,
                name_of(cause->identity).text);
    if (cause != finding && words.ns > awaited_ns / 2)
        fprintf(out, "was %s.", words.text);
    else
        fprintf(out, "spent %s%s %s.", format_duration(words.ns).text,
                cause == finding ? "" : " of that", words.text);
    free(words.text);
}

static enum wait_end longest_end(const struct chain_member *member, enum wait_end first)
{
    enum wait_end longest = first;

    for (enum wait_end end = first; end < END_COUNT; end++)
        longest = member->ends_ns[end] > member->ends_ns[longest] ? end : longest;
    return longest;
}

/* With no root cause: where the chain ended most. */
static void say_longest_end(FILE *out, const struct findings *findings,
                            const struct blocked_on *blocked_on)
{
    const struct chain_member *subject = blocked_on->subject, *last = subject;
    enum wait_end end = longest_end(subject, END_DISK);
    uint64_t ns = subject->ends_ns[end], least_ns = findings->interval->duration_ns / 10;

    for (const struct peer *peer = blocked_on->peers; peer < blocked_on->peers + blocked_on->count;
         peer++) {
        enum wait_end its_end = longest_end(peer->member, END_TIMER);
        uint64_t end_ns = peer->member->ends_ns[its_end];
        uint64_t run_ns = min_u64(peer->row.run_ns, peer->member->awaited_ns);

        if (max_u64(end_ns, run_ns) > ns) {
            ns = max_u64(end_ns, run_ns);
            end = run_ns >= end_ns ? END_COUNT : its_end;
            last = peer->member;
        }
    }
    /* Nearly every service has a thread that only ticks, so its own timers come last. */
    if (ns < least_ns) {
        last = subject;
        end = END_TIMER;
        ns = subject->ends_ns[end];
    }
    if (ns < least_ns || blocked_on->chain->blocked_ns < least_ns)
        return;
    fprintf(out, " It waited %s for ", format_duration(ns).text);
    if (last != subject)
        fprintf(out, "%s, which was %s", name_of(last->identity).text,
                end == END_COUNT ? "busy with its own work" : "waiting for ");
    fprintf(out, "%s.", end == END_COUNT ? "" : end_words[end]);
}

/* Evicting a culprit is no cure if it was working for its victim. */
static void say_if_its_own_backend(FILE *out, const struct finding *finding)
{
    for (size_t i = 0; finding->blocked_on && i < finding->blocked_on->count; i++) {
        const struct peer *peer = &finding->blocked_on->peers[i];
        uint64_t ns = min_u64(peer->row.run_ns, peer->member->awaited_ns);

        if (peer->row.party == finding->row->culprits->party && ns / 10 > row_harm_ns(finding->row))
            fprintf(out, " But it waited far longer, %s, for the work of %s to finish.",
                    format_duration(ns).text, name_of(peer->finding.identity).text);
    }
}

char *headline_of(const struct findings *findings, const struct finding *finding)
{
    const struct finding *cause = finding_cause(finding, 0),
                         *second = finding_second_cause(finding);
    struct short_name name = name_of(finding->identity);
    struct memstream text;
    FILE *out = memstream_begin(&text);

    if (findings_is_frozen(findings, finding->identity))
        fprintf(out, "%s is frozen. Before that: ", name.text);
    if (!cause || cause == finding) {
        say_verdict(out, findings, finding);
    } else {
        say_cause(out, findings, finding, cause, false);
        say_circumstances(out, findings, cause);
        if (peer_of(cause)->via_count) {
            fputs(" The wait went through ", out);
            say_via(out, peer_of(cause));
            fputs(".", out);
        }
        if (finding->verdict.kind == VERDICT_HEALTHY)
            fprintf(out, " %s was not short of CPU itself.", name.text);
    }
    /* Its own loss is certain, while a peer may be only a client. */
    if (finding->verdict.victim && cause != finding)
        say_cause(out, findings, finding, finding, true);
    if (second && second != finding)
        say_cause(out, findings, finding, second, true);
    if (!cause && finding_is_stuck(finding))
        fprintf(out, " It was blocked for the last %s, and on whom shows only when it is woken.",
                format_duration(finding->blocked_on->chain->unended_ns).text);
    else if (!cause && finding->blocked_on)
        say_longest_end(out, findings, finding->blocked_on);
    else if (cause == finding && finding->verdict.kind == VERDICT_NEIGHBORS)
        say_if_its_own_backend(out, finding);
    return memstream_end(&text);
}

/* As the kernel lists them: "0-3,8". Too many ranges are only counted. */
static void say_cpus(FILE *out, const struct index *cpus)
{
    size_t ranges = 0;

    INDEX_FOR_EACH (cell, cpus)
        ranges += !index_find(cpus, cell->key + 1);
    if (ranges > MOST_CPU_RANGES) {
        fprintf(out, ", spread over %zu", cpus->count);
        return;
    }
    for (unsigned cpu = 0, said = 0; said < ranges && cpu < CPU_LIST_MAX; cpu++) {
        unsigned first = cpu;

        if (!index_find(cpus, cpu + 1))
            continue;
        while (index_find(cpus, cpu + 2))
            cpu++;
        fprintf(out, "%s%u", said++ ? "," : cpus->count > 1 ? ", on CPUs " : ", on CPU ", first);
        if (cpu > first)
            fprintf(out, "-%u", cpu);
    }
}

void chain_print_usage(const struct page *page, const struct findings *findings,
                       const struct finding *finding, unsigned indent)
{
    const struct chain *chain = finding->blocked_on ? finding->blocked_on->chain : NULL;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    fprintf(out, "used %s CPUs",
            format_cpus(finding->row->run_ns, findings->interval->duration_ns).text);
    if (chain)
        say_cpus(out, &chain->cpus);
    page_paragraph(page, indent, STYLE_DIM, "%s", memstream_end(&text));
    free(text.bytes);
    if (chain)
        page_paragraph(
            page, indent, STYLE_DIM, "wall clock: running %s, waiting for a CPU %s, blocked %s",
            format_duration(chain->running_ns).text, format_duration(chain->waiting_ns).text,
            format_duration(chain->blocked_ns).text);
}

static void add_peer(struct table *table, const struct peer *peer, uint64_t least_ns)
{
    enum wait_end end = longest_end(peer->member, END_UNKNOWN);
    struct memstream via;

    table_text(table, peer->finding.identity->labels[LABEL_NAME]);
    table_text(table, format_duration(peer->member->awaited_ns).text);
    table_text(table, format_duration(peer->row.run_ns).text);
    table_text(table, format_duration(row_harm_ns(&peer->row)).text);
    if (peer->member->ends_ns[end] >= least_ns)
        table_cell(table, "%s, %s", end_words[end],
                   format_duration(peer->member->ends_ns[end]).text);
    else
        table_text(table, "");
    say_via(memstream_begin(&via), peer);
    table_text(table, memstream_end(&via));
    free(via.bytes);
}

void chain_print_table(const struct page *page, const struct findings *findings,
                       const struct finding *finding, unsigned indent, size_t most)
{
    static const struct column columns[] = {
        {"BLOCKED ON", COLUMN_NAME, 0},    {"TIME", COLUMN_FIGURE, 0},
        {"IT RAN", COLUMN_FIGURE, 0},      {"IT LOST", COLUMN_FIGURE, 0},
        {"IT WAITED FOR", COLUMN_WORD, 1}, {"THROUGH", COLUMN_NAME, 2},
    };
    const struct blocked_on *blocked_on = finding->blocked_on;
    uint64_t least_ns = max_u64(findings->interval->duration_ns / 100, 1);
    struct table *table = NULL;
    size_t count = 0;

    for (size_t i = 0; blocked_on && i < blocked_on->count + END_COUNT; i++) {
        const struct peer *peer = i < blocked_on->count ? &blocked_on->peers[i] : NULL;
        size_t end = i - blocked_on->count;
        uint64_t ns = peer ? peer->member->awaited_ns : blocked_on->subject->ends_ns[end];

        if ((ns < least_ns && !(peer && peer->finding.verdict.victim)) || (peer && count++ >= most))
            continue;
        table = table ? table : table_new(columns, COUNT_OF(columns));
        if (peer) {
            add_peer(table, peer, least_ns);
        } else {
            table_cell(table, "(%s)", end_words[end]);
            table_text(table, format_duration(ns).text);
            table_end_row(table);
        }
    }
    if (!table)
        return;
    if (count > most) {
        table_cell(table, "%zu more (see -a)", count - most);
        table_style(table, STYLE_DIM);
    }
    putc('\n', page->out);
    table_print(table, page, indent);
}
