/* The little of HTTP/1.1 that a metrics page and a webhook need. No system calls. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

#define HTTP_HEAD_LIMIT 8192
#define HTTP_URL_LIMIT 2048

struct http_endpoint {
    char host[256]; /* without the brackets of an IPv6 address */
    char port[6];
};

struct http_url {
    struct http_endpoint endpoint;
    char authority[272]; /* for the Host header, and for messages: the path may hold a secret */
    char target[HTTP_URL_LIMIT + 1];
};

bool http_is_ip_address(const char *host);

/* On failure, the error of these two says what was expected, as a value_parser's does. */
/* "9464", ":9464", "10.0.0.5:9464" or "[::]:9464". The default address is 127.0.0.1. */
int http_parse_listen(const char *text, struct http_endpoint *endpoint, struct error *error);
int http_parse_url(const char *text, struct http_url *url, struct error *error);

enum http_request {
    REQUEST_INCOMPLETE,
    REQUEST_METRICS,
    REQUEST_INDEX,
    REQUEST_NOT_FOUND,
    REQUEST_BAD_METHOD,
    REQUEST_MALFORMED,
    REQUEST_TOO_LARGE, /* no end of the head within HTTP_HEAD_LIMIT */
};

/* What the bytes received so far ask for. */
enum http_request http_parse_request(const char *bytes, size_t size, bool *head_only);

/* The final status in the bytes received so far: 0 if more are needed, -1 if this is not HTTP. */
int http_parse_status(const char *bytes, size_t size);
