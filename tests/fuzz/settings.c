/* What an operator types, and what comes over a socket. */
#include "fuzz.h"

#include "commands/command.h"
#include "monitor/http.h"
#include "monitor/settings.h"
#include "os/cpus.h"
#include "report/when.h"

#include <inttypes.h>
#include <stdlib.h>

/* 2026-03-29 00:30 UTC, half an hour before Berlin's clocks change. */
#define NOW_MS INT64_C(1774744200000)

static struct error error;

static void sow_configs(void)
{
    seed_texts((const char *[]){
        "# host\ndir = /var/lib/x\nmax-size = 2G\nmax_age = 7d # week\njournal = yes\n",
        "\xef\xbb\xbflisten = '[::1]:9464'\r\nwebhook = \"http://localhost:1/a#b\"\r\n",
        "factor = 1.5\nmin-share = 5%\nwarm-up = 1m\nsample = .5\nmatch = a*\nqos = burstable\n",
        "--object = 4.18\nnames = off\nbuffer = 128\nmax-groups = 9\ncgroup = /a\nnamespace = b",
        NULL});
}

/* A refusal names the file, and what is accepted is in range. */
TARGET(config, sow_configs)
{
    struct record_settings old = {.command = &record_command,
                                  .argc = 1,
                                  .argv = (char *[]){"record", NULL},
                                  .config_path = file_of(input)};
    struct record_settings *settings = record_settings_reread(&old, &error);

    if (!settings) {
        HOLDS(strncmp(error.text, old.config_path, strlen(old.config_path)) == 0);
        return;
    }
    HOLDS(settings->trace.sample > 0 && settings->trace.sample <= 1);
    HOLDS(settings->rule.factor >= 1 && settings->rule.min_ratio <= 1);
    HOLDS(settings->textfile_interval_ns && !record_settings_need_restart(settings, settings));
    record_settings_free(settings);
}

static void sow_times(void)
{
    seed_texts((const char *[]){"03:02", "2026-03-10 03:02", "2026-03-10T03:02:11.5+01:00",
                                "yesterday 22:00", "-2h", "now", "@1774744200", "02:00..02:30",
                                "2025-10-26 02:30:00 CEST", "1.5s", "500ms", "2GiB", "5%",
                                "0-3,8\n", "-1d\n03:00", NULL});
}

static void check_quantities(const char *text)
{
    struct cpu_list cpus;
    uint64_t value, again;
    double share;

    if (parse_duration(text, &value, &error) == 0) {
        char *written = format_string("%" PRIu64 "ns", value);
        HOLDS(value < UINT64_C(1) << 62);
        HOLDS(parse_duration(written, &again, &error) == 0 && again == value);
        free(written);
    }
    if (parse_size(text, &value, &error) == 0)
        HOLDS(value < UINT64_C(1) << 62);
    if (parse_percent(text, &share, &error) == 0)
        HOLDS(share >= 0 && share <= 1);
    if (cpus_parse(text, &cpus))
        HOLDS(cpus.limit > 0 && cpus.limit <= CPU_LIST_MAX && cpus.has[cpus.limit - 1]);
}

/* What is printed of a time can be typed again, and means the same second. */
static void check_moment(const char *text, struct window extent)
{
    const struct time_context occasion = {NOW_MS, extent};
    struct moment moment, again;

    if (moment_parse(text, &occasion, &moment, &error) < 0)
        return;
    HOLDS(moment.time_ms >= 0 && moment.time_ms <= LAST_TIME_MS && moment.grain_ms > 0);
    HOLDS(moment_parse(format_local(moment.time_ms).text, &occasion, &again, &error) == 0);
    HOLDS(again.time_ms / MS_PER_S == moment.time_ms / MS_PER_S);
}

/* One value, or two on a line each. */
TARGET(times, sow_times)
{
    static bool has_zone;
    const struct window extent = {NOW_MS - 50 * HOUR_MS, NOW_MS + 2 * HOUR_MS};
    char *first = text_copy_of(input), *second = first;
    struct window window, baseline;
    uint64_t duration_ns = 0;

    if (!has_zone)
        HOLDS(has_zone = zone_choose("Europe/Berlin", &error) == 0);
    check_quantities(first);
    strsep(&second, "\n");
    check_moment(first, extent);
    if (second && parse_duration(second, &duration_ns, &error) == 0)
        second = NULL;

    const struct window_request requests[] = {{first, second, NULL, duration_ns},
                                              {second, first, NULL, duration_ns},
                                              {NULL, NULL, first, duration_ns}};
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        if (window_resolve(&requests[i], extent, NOW_MS, &window, &error) == 0)
            HOLDS(window.since_ms < window.until_ms && format_window(window).text[0]);
    if (baseline_resolve(first, extent, extent, NOW_MS, &baseline, &error) == 0)
        HOLDS(baseline.since_ms < baseline.until_ms && format_window(baseline).text[0]);
    free(first);
}

static void sow_http(void)
{
    seed_texts((const char *[]){"GET /metrics?a=b HTTP/1.1\r\nHost: a\r\n\r\n",
                                "HEAD / HTTP/1.0\n\n", "POST /x HTTP/1.1\r\n\r\n",
                                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
                                "http://[::1]:80/a?b#c", "127.0.0.1:9464", NULL});
}

/* However the input is split into reads, the parser's first decision never changes. */
TARGET(http, sow_http)
{
    const char *bytes = (const char *)input.bytes;
    char *text = text_copy_of(input);
    struct http_endpoint endpoint;
    struct http_url url;
    bool head_only;
    enum http_request request = http_parse_request(bytes, input.size, &head_only);
    int status = http_parse_status(bytes, input.size);

    HOLDS(request != REQUEST_INCOMPLETE || input.size < HTTP_HEAD_LIMIT);
    HOLDS(status >= -1 && status <= 999);
    for (size_t size = input.size; size; size = size * 3 / 4) {
        enum http_request early = http_parse_request(bytes, size, &head_only);
        int early_status = http_parse_status(bytes, size);

        HOLDS(early == REQUEST_INCOMPLETE || early == request);
        HOLDS(early_status == 0 || early_status == status);
    }
    /* A URL cannot add a line to the request that is made of it. */
    if (http_parse_url(text, &url, &error) == 0)
        HOLDS(url.target[0] == '/' && !strpbrk(url.target, " \r\n") &&
              !strpbrk(url.authority, " \r\n"));
    if (http_parse_listen(text, &endpoint, &error) == 0)
        HOLDS(strtol(endpoint.port, NULL, 10) <= UINT16_MAX);
    free(text);
}
