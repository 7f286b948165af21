#include "base/units.h"
#include "check.h"
#include "cli/interval_timer.h"

static int64_t parsed(value_parser *parse, const char *text)
{
    struct error error;
    uint64_t value;

    return parse(text, &value, &error) < 0 ? -1 : (int64_t)value;
}

TEST(times_and_sizes_are_exact)
{
    CHECK_EQUAL(parsed(parse_duration, "500ms"), 500 * NS_PER_MS);
    CHECK_EQUAL(parsed(parse_duration, "1.1"), 1100 * NS_PER_MS);
    CHECK_EQUAL(parsed(parse_duration, ".5m"), 30 * NS_PER_S);
    CHECK_EQUAL(parsed(parse_duration, "1h"), 3600 * NS_PER_S);
    CHECK_EQUAL(parsed(parse_size, "1.5M"), 3 << 19);
}

TEST(what_is_not_a_value_is_refused)
{
    static const char *const texts[] = {"",    "0",   "-1",   "+1",  " 1",
                                        "1 ",  "1e3", "nan",  ".",   "1.",
                                        "1sx", "0x1", "1..2", "inf", "99999999999999999999"};
    struct error error;
    union {
        unsigned count;
        double probability;
    } field;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (parsed(parse_duration, texts[i]) >= 0 || parse_count(texts[i], &field, &error) == 0 ||
            parse_probability(texts[i], &field, &error) == 0)
            FAIL("'%s' was accepted", texts[i]);
    CHECK(parse_probability("1.01", &field, &error) < 0);
    CHECK(parse_count("2147483648", &field, &error) < 0);
}

TEST(an_id_of_digits_is_a_name_and_not_an_interval)
{
    const char *words[] = {"482913", "37d", "2h", "3"};
    struct string_list operands = {.items = words, .count = COUNT_OF(words)};
    struct interval_timer timer = {0};

    CHECK_EQUAL(interval_timer_take(&timer, &(struct command){.name = "x"}, &operands),
                OPTIONS_PARSED);
    CHECK_EQUAL(operands.count, 2);
    CHECK_EQUAL(timer.interval_ns, 7200 * NS_PER_S);
    CHECK_EQUAL(timer.count, 3);
}

TEST(the_interval_timer_does_not_drift_or_catch_up)
{
    struct interval_timer timer = {.interval_ns = 100, .duration_ns = 1050};

    interval_timer_start(&timer, 0);
    CHECK(interval_timer_advance(&timer, 107));
    CHECK_EQUAL(timer.deadline_ns, 200);
    CHECK(interval_timer_advance(&timer, 890));
    CHECK_EQUAL(timer.deadline_ns, 990);
    CHECK(interval_timer_advance(&timer, 990));
    CHECK_EQUAL(timer.deadline_ns, 1050);
    CHECK(!interval_timer_advance(&timer, 1050));
}
