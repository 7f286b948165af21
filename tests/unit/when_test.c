#include "check.h"

#include "base/memory.h"
#include "report/when.h"

#include <stdlib.h>
#include <time.h>

/* 2026-03-10 03:00:00 UTC */
#define THREE_O_CLOCK_MS (INT64_C(1773111600) * MS_PER_S)
#define NOW_MS (THREE_O_CLOCK_MS + 6 * HOUR_MS)

static const struct window recorded = {THREE_O_CLOCK_MS - 30 * HOUR_MS, THREE_O_CLOCK_MS + HOUR_MS};
static struct error error;

/* Central Europe, spelled out so that no zone file is needed. */
static void move_to_berlin(void)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
}

static struct figure utc_of(const char *text)
{
    struct moment moment;

    move_to_berlin();
    if (moment_parse(text, &(struct time_context){NOW_MS, .likely = recorded}, &moment, &error) < 0)
        return (struct figure){"refused"};
    return format_timestamp(ns_of(moment.time_ms));
}

TEST(times_are_read_as_people_type_them)
{
    static const char *const cases[][2] = {
        {"04:02", "2026-03-10T03:02:00.000Z"},
        {" 4:02:11\r", "2026-03-10T03:02:11.000Z"},
        {"23:50", "2026-03-09T22:50:00.000Z"},
        {"11:50 PM", "2026-03-09T22:50:00.000Z"},
        {"12:05am", "2026-03-09T23:05:00.000Z"},
        {"03:02 UTC", "2026-03-10T03:02:00.000Z"},
        {"2026-03-10 04:02", "2026-03-10T03:02:00.000Z"},
        {"2026/3/10 04:02 cet", "2026-03-10T03:02:00.000Z"},
        {"2026-07-10 04:02", "2026-07-10T02:02:00.000Z"},
        {"2026-03-10", "2026-03-09T23:00:00.000Z"},
        {"2026-03-10T03:02:11Z", "2026-03-10T03:02:11.000Z"},
        {"2026-03-10t03:02:11.123456789z", "2026-03-10T03:02:11.123Z"},
        {"2026-03-10T08:32:11+05:30", "2026-03-10T03:02:11.000Z"},
        {"2026-03-09 19:02:11 -0800", "2026-03-10T03:02:11.000Z"},
        {"2026-03-10 03:02:11 UTC", "2026-03-10T03:02:11.000Z"},
        {"2026-10-25 02:30 CEST", "2026-10-25T00:30:00.000Z"},
        {"2026-10-25 02:30+0100", "2026-10-25T01:30:00.000Z"},
        {"2028-02-29 01:00", "2028-02-29T00:00:00.000Z"},
        {"yesterday 22:00", "2026-03-09T21:00:00.000Z"},
        {"today", "2026-03-09T23:00:00.000Z"},
        {"now", "2026-03-10T09:00:00.000Z"},
        {"-2h", "2026-03-10T07:00:00.000Z"},
        {"-1h30m", "2026-03-10T07:30:00.000Z"},
        {"90 min ago", "2026-03-10T07:30:00.000Z"},
        {"2 hours ago", "2026-03-10T07:00:00.000Z"},
        {"1 day 5 minutes ago", "2026-03-09T08:55:00.000Z"},
        {"3am", "2026-03-10T02:00:00.000Z"},
        {"yesterday 11 pm", "2026-03-09T22:00:00.000Z"},
        {"@1773111731.5", "2026-03-10T03:02:11.500Z"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CHECK_TEXT(utc_of(cases[i][0]).text, cases[i][1]);
}

TEST(a_time_that_is_not_one_instant_is_refused_with_the_cure)
{
    static const char *const cases[][2] = {
        {"2026-10-25 02:30", "'2026-10-25 02:30:00+0200' or '2026-10-25 02:30:00+0100'"},
        {"2026-03-29 02:30", "never came"},
        {"03/10/2026 03:02", "put the year first"},
        {"10.03.2026", "put the year first"},
        {"2h", "write -2h"},
        {"2026-03-10 03:02 IST", "give an offset"},
        {"2026-03-10 03:02 CEST", "the zone here was CET"},
        {"2026-02-30 01:00", "not a time"},
        {"25:00", "not a time"},
        {"13:00 pm", "not a time"},
        {"3:2", "not a time"},
        {"0302", "not a time"},
        {"3", "not a time"},
        {"2 months ago", "not a time"},
        {"1773111731", "write @1773111731"},
        {"-2", "not a time"},
        {"-", "not a time"},
        {"", "not a time"},
        {"03:02+25:00", "not a time"},
        {"1960-01-01", "before 1970"},
        {"-50000d", "before 1970"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_TEXT(utc_of(cases[i][0]).text, "refused");
        CHECK_CONTAINS(error.text, cases[i][1]);
    }
}

TEST(windows_are_made_of_any_two_of_start_end_and_length)
{
    static const struct {
        struct window_request request;
        const char *shown;
    } cases[] = {
        {{0}, "2026-03-08 22:00:00 to 2026-03-10 05:00:00 CET"},
        {{.at = "12:02"}, "2026-03-09 12:02:00 to 12:03:00 CET"},
        {{.at = "1pm"}, "2026-03-09 13:00:00 to 14:00:00 CET"},
        {{.at = "12:02:11"}, "2026-03-09 12:02:11 to 12:02:12 CET"},
        {{.at = "12:02", .duration_ns = 90 * NS_PER_S}, "2026-03-09 12:02:00 to 12:03:30 CET"},
        {{.at = "2026-03-29"}, "2026-03-29 00:00:00 CET to 2026-03-30 00:00:00 CEST"},
        {{.since = "2026-03-09 23:50", .until = "00:10"},
         "2026-03-09 23:50:00 to 2026-03-10 00:10:00 CET"},
        {{.since = "12:00", .until = "12:10"}, "2026-03-09 12:00:00 to 12:10:00 CET"},
        {{.since = "2026-03-10 04:30"}, "2026-03-10 04:30:00 to 05:00:00 CET"},
        {{.since = "-7h"}, "2026-03-10 03:00:00 to 10:00:00 CET"},
        {{.until = "12:00", .duration_ns = 60 * NS_PER_S}, "2026-03-09 11:59:00 to 12:00:00 CET"},
        {{.duration_ns = 300 * NS_PER_S}, "2026-03-10 04:55:00 to 05:00:00 CET"},
    };
    struct window window;

    move_to_berlin();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_EQUAL(window_resolve(&cases[i].request, recorded, NOW_MS, &window, &error), 0);
        CHECK_TEXT(format_window(window).text, cases[i].shown);
    }
    CHECK_EQUAL(window_resolve(&(struct window_request){"-1h", .until = "-2h"}, recorded, NOW_MS,
                               &window, &error),
                -1);
    CHECK_CONTAINS(error.text, "not after its start");
}

TEST(a_baseline_looks_back_from_the_window)
{
    static const char *const cases[][2] = {
        {"-1d", "2026-03-09 04:00:00 to 04:01:00 CET"},
        {"03:30", "2026-03-10 03:30:00 to 03:31:00 CET"},
        {"04:00", "2026-03-09 04:00:00 to 04:01:00 CET"},
        {"02:00..02:30", "2026-03-10 02:00:00 to 02:30:00 CET"},
        {"-2h..-1h", "2026-03-10 02:00:00 to 03:00:00 CET"},
    };
    struct window window = {THREE_O_CLOCK_MS, THREE_O_CLOCK_MS + MINUTE_MS}, baseline;

    move_to_berlin();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_EQUAL(baseline_resolve(cases[i][0], window, recorded, NOW_MS, &baseline, &error), 0);
        CHECK_TEXT(format_window(baseline).text, cases[i][1]);
    }
}
