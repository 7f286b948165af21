/* Which incidents become alerts, and when. live.test_record_fleet posts to the real one. */
#include "check.h"

#include "base/units.h"
#include "monitor/alertmanager.h"
#include "os/files.h"

#include <fcntl.h>
#include <stdlib.h>

/* How many times it is sent while it lasts that long, losing that share. */
static unsigned times_sent(enum harm_kind kind, bool is_usual, unsigned seconds, unsigned percent)
{
    struct incident incident = {.kind = kind,
                                .is_usual = is_usual,
                                .start_wall_ns = 1L << 60,
                                .run_ns = 100 - percent,
                                .external_ns = percent,
                                .lost_ns = percent};
    int64_t alerted_wall_ns = 0;
    unsigned sent = 0;

    for (unsigned second = 1; second <= seconds; second++) {
        incident.end_wall_ns = incident.start_wall_ns + (int64_t)(second * NS_PER_S);
        sent += alert_is_due(&incident, &alerted_wall_ns);
    }
    return sent + alert_is_due(&incident, NULL);
}

TEST(an_unusual_incident_is_sent_at_once_then_each_minute_and_at_its_end)
{
    CHECK_EQUAL(times_sent(HARM_OTHERS, false, 2, 20), 2);
    CHECK_EQUAL(times_sent(HARM_LIMIT, false, 600, 20), 11);
}

/* The number after `words` in that alert's rule. */
static double in_rule(const char *alert, const char *words)
{
    char *rules = file_read_all(AT_FDCWD, "release/prometheus/schedblame.alerts.yml", 65536, NULL);
    const char *rule = rules ? strstr(rules, alert) : NULL, *at = rule ? strstr(rule, words) : NULL;
    double number = at ? strtod(at + strlen(words), NULL) : 0;

    free(rules);
    CHECK(number > 0);
    return number;
}

TEST(a_usual_one_must_last_as_the_rules_ask)
{
    unsigned starved_s = 60 * (unsigned)in_rule("alert: SchedblameStarved", "for: ");
    unsigned percent = (unsigned)(100 * in_rule("alert: SchedblameStarved", "} > ") + 0.5);
    unsigned short_s = 60 * (unsigned)in_rule("alert: SchedblameAlwaysShortOfCPU", "for: ");

    CHECK_EQUAL(times_sent(HARM_OTHERS, true, starved_s - 1, 90), 0);
    CHECK_EQUAL(times_sent(HARM_OTHERS, true, starved_s, percent + 1), 2);
    CHECK_EQUAL(times_sent(HARM_OTHERS, true, 3600, percent - 1), 0);
    CHECK_EQUAL(times_sent(HARM_LIMIT, true, short_s - 1, 90), 0);
    CHECK_EQUAL(times_sent(HARM_ITSELF, true, short_s, 40), 2);
}

TEST(the_url_may_have_a_prefix_a_slash_or_the_whole_path)
{
    static const char *const cases[][2] = {
        {"http://am:9093", "/api/v2/alerts"},
        {"http://am:9093/api/v2/alerts/", "/api/v2/alerts"},
        {"http://am/behind/proxy/", "/behind/proxy/api/v2/alerts"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct http_url url;
        struct error error;

        CHECK(http_parse_url(cases[i][0], &url, &error) == 0);
        alertmanager_complete_url(&url);
        CHECK_TEXT(url.target, cases[i][1]);
    }
}
