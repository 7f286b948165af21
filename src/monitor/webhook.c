#include "monitor/webhook.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/files.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define ATTEMPTS 3

/* The functions on a connection return -1 with errno set. */
static int await(int fd, short events, uint64_t deadline_ns)
{
    for (uint64_t now_ns; (now_ns = clock_monotonic_ns()) < deadline_ns;) {
        struct pollfd watched = {.fd = fd, .events = events};
        int ready = poll(&watched, 1, (int)((deadline_ns - now_ns) / NS_PER_MS + 1));
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return -1;
    }
    errno = ETIMEDOUT;
    return -1;
}

/* A failed non-blocking connect() shows here, as the error of the first send(). */
static int send_all(int fd, const char *bytes, uint64_t deadline_ns)
{
    for (size_t left = strlen(bytes); left;) {
        if (await(fd, POLLOUT, deadline_ns) < 0)
            return -1;
        ssize_t sent = send(fd, bytes, left, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return -1;
        if (sent > 0) {
            bytes += sent;
            left -= (size_t)sent;
        }
    }
    return 0;
}

static int receive_status(int fd, uint64_t deadline_ns)
{
    char head[HTTP_HEAD_LIMIT];
    size_t size = 0;
    int status = 0;

    while (!status) {
        if (await(fd, POLLIN, deadline_ns) < 0)
            return -1;
        ssize_t got = recv(fd, head + size, sizeof(head) - size, 0);
        if (got < 0 && errno != EAGAIN)
            return -1;
        if (got >= 0) {
            size += (size_t)got;
            status = got ? http_parse_status(head, size) : -1;
        }
    }
    if (status < 0)
        errno = EPROTO;
    return status;
}

static int exchange(const struct addrinfo *address, const char *request, uint64_t timeout_ns)
{
    uint64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
    int status = -1;
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    if ((connect(fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS) &&
        send_all(fd, request, deadline_ns) == 0)
        status = receive_status(fd, deadline_ns);
    close_keeping_errno(fd);
    return status;
}

/* Returns the receiver's status, or -1 with the reason why there is none. */
static int attempt(const struct webhook *webhook, const char *request, const char **reason)
{
    const struct http_endpoint *endpoint = &webhook->url.endpoint;
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int status = -1;
    int cause = getaddrinfo(endpoint->host, endpoint->port, &wanted, &found);

    if (cause) {
        *reason = gai_strerror(cause);
        return -1;
    }
    for (const struct addrinfo *address = found; address && status < 0; address = address->ai_next)
        status = exchange(address, request, webhook->timeout_ns);
    *reason = errno == EPROTO ? "no HTTP answer" : strerror(errno);
    freeaddrinfo(found);
    return status;
}

static bool is_retryable(int status)
{
    return status < 0 || status == 408 || status == 429 || status >= 500;
}

int webhook_post(const struct webhook *webhook, const char *body, struct error *error)
{
    const struct http_url *url = &webhook->url;
    char *request = format_string("POST %s HTTP/1.1\r\n"
                                  "Host: %s\r\n"
                                  "User-Agent: schedblame/" VERSION "\r\n"
                                  "Content-Type: application/json\r\n"
                                  "Content-Length: %zu\r\n"
                                  "Connection: close\r\n\r\n%s",
                                  url->target, url->authority, strlen(body), body);
    const char *reason;
    int status = attempt(webhook, request, &reason);

    for (unsigned made = 1; made < ATTEMPTS && is_retryable(status); made++) {
        poll(NULL, 0, (int)(made * webhook->pause_ns / NS_PER_MS));
        status = attempt(webhook, request, &reason);
    }
    free(request);
    if (status < 0)
        return fail(error, ERROR_FAILED, "cannot post to the %s at %s: %s; check the receiver",
                    webhook->name, url->authority, reason);
    if (status >= 300)
        return fail(error, ERROR_FAILED, "the %s at %s answered %d; check the URL%s", webhook->name,
                    url->authority, status, status < 400 ? ", as redirects are not followed" : "");
    return 0;
}
