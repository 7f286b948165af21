#include "base/memory.h"
#include "base/units.h"
#include "check.h"
#include "output/escape.h"
#include "output/format.h"
#include "output/table.h"
#include "trace/spool.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static struct memstream text;

static FILE *fresh(void)
{
    free(text.bytes);
    return memstream_begin(&text);
}

static const char *escaped(void (*escape)(FILE *, const char *), const char *raw)
{
    escape(fresh(), raw);
    return memstream_end(&text);
}

TEST(each_output_has_its_own_dangers)
{
    CHECK_TEXT(escaped(escape_terminal, "a\033[2J\n\xc2\x9b"), "a\\x1b[2J\\x0a\\xc2\\x9b");
    CHECK_TEXT(escaped(escape_json, "</script>\"\\\n"), "\"\\u003c/script\\u003e\\\"\\\\\\u000a\"");
    CHECK_TEXT(escaped(escape_json, "\xc3\xa9\xf0\x9f\x98\x80"), "\"\\u00e9\\ud83d\\ude00\"");
    CHECK_TEXT(escaped(escape_json, "\xed\xa0\x80\xe2"), "\"\\\\xed\\\\xa0\\\\x80\\\\xe2\"");
    CHECK_TEXT(escaped(escape_html, "<a b='\"&\xe2\x80\x8b"),
               "&lt;a b=&#39;&quot;&amp;\\xe2\\x80\\x8b");
    CHECK_TEXT(escaped(escape_csv, " =1,\"2\"\n"), "\"' =1,\"\"2\"\"\\x0a\"");
    CHECK_TEXT(escaped(escape_label, "a\"\\\n\xff"), "a\\\"\\\\\\n\\\\xff");
}

TEST(figures_round_without_lying)
{
    CHECK_TEXT(format_duration(999).text, "999 ns");
    CHECK_TEXT(format_duration(999600).text, "1.0 ms");
    CHECK_TEXT(format_duration(9960 * NS_PER_MS).text, "10 s");
    CHECK_TEXT(format_duration(3 * 3600 * NS_PER_S).text, "3.0 h");
    CHECK_TEXT(format_share(1, 1000).text, "<1%");
    CHECK_TEXT(format_share(999, 1000).text, ">99%");
    CHECK_TEXT(format_share(0, 0).text, "-");
    CHECK_TEXT(format_cpus(1, 1000).text, "<0.01");
    CHECK_TEXT(format_limit(0.125).text, "0.125");
    CHECK_TEXT(format_count(12345).text, "12k");
    CHECK_TEXT(format_timestamp(-1).text, "1969-12-31T23:59:59.999Z");
}

static const char *table_in(unsigned width)
{
    static const struct column columns[] = {{"NAME", COLUMN_NAME, 0},
                                            {"EMPTY", COLUMN_WORD, 0},
                                            {"N", COLUMN_FIGURE, 0},
                                            {"MORE", COLUMN_WORD, 1}};
    struct table *table = table_new(columns, COUNT_OF(columns));

    table_text(table, "namespace/deployment-7d9f/container");
    table_text(table, "");
    table_cell(table, "%d", 42);
    table_text(table, "\t");
    table_print(table, &(struct page){fresh(), width, false}, 0);
    return memstream_end(&text);
}

TEST(a_table_shortens_names_in_the_middle_and_then_drops_columns)
{
    CHECK_CONTAINS(table_in(80), "\nnamespace/deployment-7d9f/container  42  \\x09\n");
    CHECK_CONTAINS(table_in(36), "\nnamespace/de..9f/container  42  \\x09\n");
    CHECK_TEXT(table_in(20), "NAME               N\nnamespa..ntainer  42\n");
}

TEST(a_paragraph_keeps_a_figure_with_its_unit)
{
    page_paragraph(&(struct page){fresh(), 14, false}, 1, STYLE_RED, "it waited 3.1 ms in all");
    CHECK_TEXT(memstream_end(&text), " it waited\n 3.1 ms in all\n");
}

TEST(a_spool_takes_more_than_a_pipe_holds_and_reports_its_closing)
{
    static char bytes[1 << 20];
    struct error error;
    int ends[2];

    signal(SIGPIPE, SIG_IGN);
    CHECK(pipe(ends) == 0);

    struct spool *spool = spool_open(ends[1], &error);
    spool_write(spool, bytes, sizeof(bytes));
    CHECK_EQUAL(spool_backlog(spool), sizeof(bytes));
    close(ends[0]);
    CHECK_EQUAL(spool_close(spool), EPIPE);
    close(ends[1]);
}
