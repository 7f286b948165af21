#include "monitor/http.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct byte_span {
    const char *bytes;
    size_t size;
};

static bool span_is(struct byte_span span, const char *text)
{
    return span.size == strlen(text) && memcmp(span.bytes, text, span.size) == 0;
}

static bool span_starts(struct byte_span span, const char *text)
{
    return span.size >= strlen(text) && memcmp(span.bytes, text, strlen(text)) == 0;
}

/* Returns what comes before the first `separator`, and leaves in `rest` what comes after it. */
static struct byte_span span_cut(struct byte_span *rest, char separator)
{
    const char *found = memchr(rest->bytes, separator, rest->size);
    struct byte_span first = {rest->bytes, found ? (size_t)(found - rest->bytes) : rest->size};
    size_t used = first.size + (found != NULL);

    *rest = (struct byte_span){rest->bytes + used, rest->size - used};
    return first;
}

/* -1 unless it is one to five digits. */
static int span_number(struct byte_span span)
{
    int number = 0;

    if (span.size < 1 || span.size > 5)
        return -1;
    for (size_t i = 0; i < span.size; i++) {
        if (!isdigit((unsigned char)span.bytes[i]))
            return -1;
        number = number * 10 + (span.bytes[i] - '0');
    }
    return number;
}

/* HOST[:PORT] or [IPV6][:PORT]. Returns the port, or -1. */
static int parse_authority(struct byte_span rest, int default_port, struct http_endpoint *endpoint)
{
    struct byte_span host;

    if (span_starts(rest, "[")) {
        if (!memchr(rest.bytes, ']', rest.size))
            return -1;
        span_cut(&rest, '[');
        host = span_cut(&rest, ']');
        if (span_cut(&rest, ':').size)
            return -1;
    } else {
        host = span_cut(&rest, ':');
    }
    int port = rest.size ? span_number(rest) : default_port;
    if (port < 0 || port > 65535 || host.size >= sizeof(endpoint->host))
        return -1;
    snprintf(endpoint->host, sizeof(endpoint->host), "%.*s", (int)host.size, host.bytes);
    snprintf(endpoint->port, sizeof(endpoint->port), "%d", port);
    return port;
}

bool http_is_ip_address(const char *host)
{
    struct in6_addr address;

    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

int http_parse_listen(const char *text, struct http_endpoint *endpoint, struct error *error)
{
    struct byte_span span = {text, strlen(text)};
    int bare_port = span_number(span);

    if (bare_port >= 0)
        span.size = 0;
    int port = parse_authority(span, bare_port, endpoint);
    if (port >= 0 && (!endpoint->host[0] || strcmp(endpoint->host, "localhost") == 0))
        snprintf(endpoint->host, sizeof(endpoint->host), "127.0.0.1");
    if (port < 0 || !http_is_ip_address(endpoint->host))
        return fail(error, ERROR_USAGE,
                    "a port, or an IP address and a port, such as 9464, 0.0.0.0:9464 or [::]:9464");
    return 0;
}

int http_parse_url(const char *text, struct http_url *url, struct error *error)
{
    static const char scheme[] = "http://";

    if (strncasecmp(text, scheme, strlen(scheme)) != 0)
        return fail(error, ERROR_USAGE,
                    "an http:// URL (for https, that of a proxy that adds TLS)");
    if (strlen(text) > HTTP_URL_LIMIT)
        return fail(error, ERROR_USAGE, "a URL of at most %d bytes", HTTP_URL_LIMIT);
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ' || (unsigned char)*at > '~')
            return fail(error, ERROR_USAGE, "a URL of printable ASCII, with %%20 for a space");

    struct byte_span authority = {text + strlen(scheme), strcspn(text + strlen(scheme), "/?#")};
    if (memchr(authority.bytes, '@', authority.size))
        return fail(error, ERROR_USAGE, "a URL with no user name or password before its host");
    if (parse_authority(authority, 80, &url->endpoint) <= 0 || !url->endpoint.host[0])
        return fail(error, ERROR_USAGE, "a URL with a host, such as http://host:8080/path");

    const char *target = authority.bytes + authority.size;
    snprintf(url->authority, sizeof(url->authority), "%.*s", (int)authority.size, authority.bytes);
    snprintf(url->target, sizeof(url->target), "%s%.*s", *target == '/' ? "" : "/",
             (int)strcspn(target, "#"), target);
    return 0;
}

/* Moves `rest` past the empty line that ends a head; false if there is none yet. */
static bool skip_head(struct byte_span *rest)
{
    while (memchr(rest->bytes, '\n', rest->size)) {
        struct byte_span line = span_cut(rest, '\n');
        if (span_is(line, "") || span_is(line, "\r"))
            return true;
    }
    return false;
}

enum http_request http_parse_request(const char *bytes, size_t size, bool *head_only)
{
    struct byte_span rest = {bytes, size}, head = rest;

    *head_only = false;
    /* Reject at once a TLS ClientHello or the like, which would never end in an empty line. */
    if (size && !isalpha((unsigned char)bytes[0]))
        return REQUEST_MALFORMED;
    if (!skip_head(&head))
        return size < HTTP_HEAD_LIMIT ? REQUEST_INCOMPLETE : REQUEST_TOO_LARGE;

    struct byte_span line = span_cut(&rest, '\n');
    struct byte_span method = span_cut(&line, ' ');
    struct byte_span target = span_cut(&line, ' ');
    struct byte_span path = span_cut(&target, '?');
    if (!span_starts(line, "HTTP/1."))
        return REQUEST_MALFORMED;
    *head_only = span_is(method, "HEAD");
    if (!*head_only && !span_is(method, "GET"))
        return REQUEST_BAD_METHOD;
    if (span_is(path, "/metrics"))
        return REQUEST_METRICS;
    return span_is(path, "/") ? REQUEST_INDEX : REQUEST_NOT_FOUND;
}

int http_parse_status(const char *bytes, size_t size)
{
    struct byte_span rest = {bytes, size};

    while (memchr(rest.bytes, '\n', rest.size)) {
        struct byte_span line = span_cut(&rest, '\n');
        line = span_cut(&line, '\r');
        struct byte_span version = span_cut(&line, ' ');
        int status = span_number(span_cut(&line, ' '));
        if (!span_starts(version, "HTTP/1.") || status < 100 || status > 599)
            return -1;
        if (status >= 200)
            return status;
        if (!skip_head(&rest))
            break;
    }
    return size < HTTP_HEAD_LIMIT ? 0 : -1;
}
