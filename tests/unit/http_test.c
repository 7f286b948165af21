#include "check.h"

#include "base/memory.h"
#include "monitor/http.h"

#include <stdlib.h>

static struct error error;

TEST(listening_is_on_loopback_unless_an_address_is_given)
{
    static const char *const cases[][3] = {
        {"9464", "127.0.0.1", "9464"},     {":9464", "127.0.0.1", "9464"},
        {"localhost:1", "127.0.0.1", "1"}, {"0.0.0.0:80", "0.0.0.0", "80"},
        {"[::1]:65535", "::1", "65535"},
    };
    static const char *const bad[] = {"",     ":",       "65536",   "127.0.0.1", "::1:80",
                                      "[::1", "[::1]80", "node:80", "-1",        "1.2.3.4:80:80"};
    struct http_endpoint endpoint;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_EQUAL(http_parse_listen(cases[i][0], &endpoint, &error), 0);
        CHECK_TEXT(endpoint.host, cases[i][1]);
        CHECK_TEXT(endpoint.port, cases[i][2]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (http_parse_listen(bad[i], &endpoint, &error) == 0)
            FAIL("accepted '%s'", bad[i]);
}

TEST(a_url_is_taken_apart_and_cannot_add_headers)
{
    static const char *const bad[] = {"localhost/a",      "http://",       "http://:80/",
                                      "http://h:0/",      "http://u:p@h/", "http://h/a b",
                                      "http://h/\r\nX: y"};
    struct http_url url;

    CHECK_EQUAL(http_parse_url("HTTP://[::1]:81?a=b#c", &url, &error), 0);
    CHECK_TEXT(url.endpoint.host, "::1");
    CHECK_TEXT(url.authority, "[::1]:81");
    CHECK_TEXT(url.target, "/?a=b");
    CHECK_EQUAL(http_parse_url("http://localhost", &url, &error), 0);
    CHECK_TEXT(url.endpoint.port, "80");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (http_parse_url(bad[i], &url, &error) == 0)
            FAIL("accepted '%s'", bad[i]);
}

TEST(a_request_is_judged_only_once_its_head_is_whole)
{
    static const struct {
        const char *text;
        enum http_request request;
    } cases[] = {
        {"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n", REQUEST_METRICS},
        {"HEAD /metrics?x=1 HTTP/1.0\n\n", REQUEST_METRICS},
        {"GET / HTTP/1.1\r\n\r\n", REQUEST_INDEX},
        {"GET /metricsx HTTP/1.1\r\n\r\n", REQUEST_NOT_FOUND},
        {"POST /metrics HTTP/1.1\r\n\r\n", REQUEST_BAD_METHOD},
        {"GET /metrics\r\n\r\n", REQUEST_MALFORMED},
    };
    bool head_only;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t size = strlen(cases[i].text);
        for (size_t part = 0; part < size; part++)
            CHECK_EQUAL(http_parse_request(cases[i].text, part, &head_only), REQUEST_INCOMPLETE);
        CHECK_EQUAL(http_parse_request(cases[i].text, size, &head_only), cases[i].request);
        CHECK_EQUAL(head_only, i == 1);
    }
    CHECK_EQUAL(http_parse_request("\x16\x03\x01", 3, &head_only), REQUEST_MALFORMED);

    char *endless = memset(allocate(HTTP_HEAD_LIMIT, 1), 'G', HTTP_HEAD_LIMIT);
    CHECK_EQUAL(http_parse_request(endless, HTTP_HEAD_LIMIT, &head_only), REQUEST_TOO_LARGE);
    CHECK_EQUAL(http_parse_status(endless, HTTP_HEAD_LIMIT), -1);
    free(endless);
}

TEST(the_final_status_is_found)
{
    static const struct {
        const char *text;
        int status;
    } cases[] = {
        {"HTTP/1.1 204 No Content\r\n", 204},
        {"HTTP/1.0 500\n", 500},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n", 200},
        {"HTTP/1.1 100 Continue\r\n", 0},
        {"HTTP/1.1 20", 0},
        {"SSH-2.0\r\n", -1},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CHECK_EQUAL(http_parse_status(cases[i].text, strlen(cases[i].text)), cases[i].status);
}
