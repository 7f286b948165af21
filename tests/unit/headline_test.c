/* Reads generated answers as a person would, and compares the first paragraph with the tables. */
#include "answer/detail.h"
#include "check.h"
#include "sketch.h"

#include <stdio.h>
#include <stdlib.h>

#define SPENT " of the time it wanted a CPU "

static struct memstream text;

#define EXPECT(condition) ((condition) ? (void)0 : FAIL("%s in:\n%s", #condition, text.bytes))

/* The number before the percent sign that ends there: "<1" is 0, and ">99" is 100. */
static int percent_before(const char *sign)
{
    const char *digits = sign;

    while (digits[-1] != ' ' && digits[-1] != '<' && digits[-1] != '>')
        digits--;
    return atoi(digits) + (digits[-1] == '>') - (digits[-1] == '<');
}

static int term(const char *label)
{
    const char *line = strstr(strstr(text.bytes, "\n\n"), label);

    return line ? percent_before(strchr(line, '%')) : 0;
}

static bool says(const char *words)
{
    const char *at = strstr(text.bytes, words);

    return at && at < strstr(text.bytes, "\n\n");
}

/* The cause that is named is the table's largest, and has the table's share. */
static void check_cause(const char *words)
{
    int said = percent_before(words - 1), itself = term("behind itself");
    int limit = term("stopped by a limit"), others = term("behind others");
    int taken = term("but interrupted") + term("but stolen");

    if (says(SPENT "waiting behind its own"))
        EXPECT(said == itself && said >= others);
    else if (says(SPENT "stopped by"))
        EXPECT(said == limit && said >= others);
    else if (says(SPENT "waiting behind others"))
        EXPECT(said == others);
    else /* three figures are rounded, and those under 1% are not shown */
        EXPECT(said <= others + taken + 3 || says(SPENT "waiting for a CPU"));
    EXPECT(said >= itself && said >= limit);
}

static void check_mostly(const struct findings *findings, const struct row *row)
{
    const char *name =
        findings->interval->parties[row->culprits->party].identity->labels[LABEL_NAME];
    const char *table = strstr(text.bytes, "DELAYED BY");

    if (says("several containers"))
        return;
    EXPECT(table && percent_before(strchr(table, '%')) >= 50);
    EXPECT(says(name) || strchr(name, '\033'));
}

static void vary(struct interval *interval, uint64_t *seed)
{
    interval->busy_ns =
        interval->duration_ns * interval->cpu_count / 100 * (90 + test_random(seed) % 11);
    for (struct row *row = interval->rows; row < interval->rows + interval->row_count; row++) {
        for (size_t i = 0; i < row->culprit_count; i++) {
            row->culprits[i].handoff_ns = row->culprits[i].ns / 4 * (test_random(seed) % 5);
            row->handoff_ns += row->culprits[i].handoff_ns;
        }
        row_rank_culprits(row);
    }
}

TEST(the_headline_never_contradicts_its_tables)
{
    struct query query = {.thresholds = DEFAULT_THRESHOLDS};
    unsigned causes = 0, culprits = 0, healthy = 0, pinned = 0;

    for (uint64_t round = 1; round <= 2000; round++) {
        uint64_t seed = round;
        struct interval *interval = sketch_crowd(&seed, 1 + round % 5);

        vary(interval, &seed);
        struct findings *findings = findings_new(interval, &query);

        for (size_t i = 0; i < findings->chosen_count; i++) {
            const struct finding *finding = &findings->chosen[i];

            detail_print(&(struct page){memstream_begin(&text), 1000, false}, findings, finding, 5);
            const char *tables = strstr(memstream_end(&text), "\n\n");

            if (tables) {
                for (char *end = text.bytes; (end = strchr(end, '\n')) < tables;)
                    *end = ' ';
                if (says("It lost ") && says("%") && ++healthy)
                    EXPECT(percent_before(strchr(text.bytes, '%')) <= 5);
                else if (says(SPENT) && ++causes)
                    check_cause(strstr(text.bytes, SPENT));
                if (says("behind others, mostly") && ++culprits)
                    check_mostly(findings, finding->row);
                if (says("were idle") && ++pinned)
                    EXPECT(interval->busy_ns < interval->duration_ns * interval->cpu_count * 0.95);
            }
            free(text.bytes);
        }
        findings_free(findings);
        interval_free(interval);
    }
    CHECK(causes > 1000 && culprits > 100 && healthy > 10 && pinned > 10);
}
