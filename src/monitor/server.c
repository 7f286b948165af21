#include "monitor/server.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/files.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

/* One request per connection: it is read and answered, and then the client closes. */
struct client {
    int fd;
    uint64_t accepted_ns;
    bool responding;
    char head[HTTP_HEAD_LIMIT]; /* of the request, and then of the response */
    size_t head_size;
    struct exposition *body;
    size_t sent;
};

struct server {
    int fd;
    bool accept_paused; /* accept4() ran out of descriptors or memory */
    char address[NI_MAXHOST + NI_MAXSERV + 3];
    exposition_source *source;
    void *context;
    struct client *clients[SERVER_CLIENTS];
};

static int listen_on(const struct addrinfo *address)
{
    int on = 1;
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, 128) == 0)
        return fd;
    close_keeping_errno(fd);
    return -1;
}

static void name_address(struct server *server)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof(bound);
    char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";

    if (getsockname(server->fd, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(server->address, sizeof(server->address),
             bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

struct server *server_open(const struct http_endpoint *endpoint, exposition_source *source,
                           void *context, struct error *error)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM,
                              .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    struct addrinfo *found;
    const char *host = endpoint->host;
    int refusal = getaddrinfo(host, endpoint->port, &wanted, &found);

    if (refusal) {
        fail(error, ERROR_FAILED, "cannot listen on %s: %s", host, gai_strerror(refusal));
        return NULL;
    }
    int fd = listen_on(found);
    int cause = errno;
    freeaddrinfo(found);
    if (fd < 0) {
        fail(error, ERROR_FAILED, "cannot listen on %s port %s: %s; give --listen another", host,
             endpoint->port, strerror(cause));
        return NULL;
    }
    struct server *server = allocate(1, sizeof(*server));
    *server = (struct server){.fd = fd, .source = source, .context = context};
    name_address(server);
    return server;
}

static void drop(struct client **place)
{
    if (!*place)
        return;
    close((*place)->fd);
    exposition_release((*place)->body);
    free(*place);
    *place = NULL;
}

void server_close(struct server *server)
{
    if (!server)
        return;
    for (size_t i = 0; i < SERVER_CLIENTS; i++)
        drop(&server->clients[i]);
    close(server->fd);
    free(server);
}

const char *server_address(const struct server *server)
{
    return server->address;
}

static size_t response_size(const struct client *client)
{
    return client->head_size + (client->body ? client->body->size : 0);
}

static bool is_sending(const struct client *client)
{
    return client->responding && client->sent < response_size(client);
}

void server_pollfds(const struct server *server, struct pollfd *watched)
{
    for (size_t i = 0; i < SERVER_CLIENTS; i++) {
        const struct client *client = server->clients[i];
        watched[i] = (struct pollfd){.fd = client ? client->fd : -1,
                                     .events = client && is_sending(client) ? POLLOUT : POLLIN};
    }
    watched[SERVER_CLIENTS] =
        (struct pollfd){.fd = server->accept_paused ? -1 : server->fd, .events = POLLIN};
}

static void prepare_response(const struct server *server, struct client *client,
                             enum http_request request, bool head_only)
{
    static const struct {
        char status[40];
        char text[64];
    } responses[] = {
        [REQUEST_METRICS] = {"200 OK", ""},
        [REQUEST_INDEX] = {"200 OK", "schedblame " VERSION ": the metrics are at /metrics\n"},
        [REQUEST_NOT_FOUND] = {"404 Not Found", "The metrics are at /metrics\n"},
        [REQUEST_BAD_METHOD] = {"405 Method Not Allowed", "Use GET\n"},
        [REQUEST_MALFORMED] = {"400 Bad Request", "Use plain HTTP/1.1\n"},
        [REQUEST_TOO_LARGE] = {"431 Request Header Fields Too Large", "Send fewer headers\n"},
    };
    struct exposition *exposition =
        request == REQUEST_METRICS ? server->source(server->context) : NULL;
    const char *text = responses[request].text;

    client->head_size = (size_t)snprintf(
        client->head, sizeof(client->head),
        "HTTP/1.1 %s\r\nContent-Type: text/plain; %scharset=utf-8\r\nContent-Length: %zu\r\n"
        "Allow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
        responses[request].status, exposition ? "version=0.0.4; " : "",
        exposition ? exposition->size : strlen(text), head_only ? "" : text);
    client->responding = true;
    if (head_only)
        exposition_release(exposition);
    else
        client->body = exposition;
}

/* These return false when the connection is over. */
static bool send_response(struct client *client)
{
    size_t in_head = min_u64(client->sent, client->head_size);
    size_t in_body = client->sent - in_head;
    struct iovec parts[2] = {{client->head + in_head, client->head_size - in_head}};

    if (client->body)
        parts[1] = (struct iovec){client->body->bytes + in_body, client->body->size - in_body};
    ssize_t sent =
        sendmsg(client->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    client->sent += (size_t)sent;
    /* close() with unread input would send a reset, and the client could lose the response. */
    return is_sending(client) || shutdown(client->fd, SHUT_WR) == 0;
}

static bool discard_input(const struct client *client)
{
    char unread[HTTP_HEAD_LIMIT];
    ssize_t got = recv(client->fd, unread, sizeof(unread), 0);

    return got > 0 || (got < 0 && errno == EAGAIN);
}

static bool read_request(const struct server *server, struct client *client)
{
    ssize_t got = recv(client->fd, client->head + client->head_size,
                       sizeof(client->head) - client->head_size, 0);
    bool head_only;

    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    client->head_size += (size_t)got;
    enum http_request request = http_parse_request(client->head, client->head_size, &head_only);
    if (request == REQUEST_INCOMPLETE)
        return true;
    prepare_response(server, client, request, head_only);
    return send_response(client);
}

static bool advance(const struct server *server, struct client *client)
{
    if (!client->responding)
        return read_request(server, client);
    return is_sending(client) ? send_response(client) : discard_input(client);
}

static bool is_dropped_before(const struct client *a, const struct client *b)
{
    return is_sending(a) != is_sending(b) ? is_sending(b) : a->accepted_ns < b->accepted_ns;
}

/* Drops a client if need be, so that idle connections cannot keep a scraper out. */
static struct client **make_room(struct server *server)
{
    struct client **first_to_go = &server->clients[0];

    for (size_t i = 0; i < SERVER_CLIENTS; i++) {
        if (!server->clients[i])
            return &server->clients[i];
        if (is_dropped_before(server->clients[i], *first_to_go))
            first_to_go = &server->clients[i];
    }
    drop(first_to_go);
    return first_to_go;
}

static void accept_one(struct server *server, uint64_t now_ns)
{
    int fd = accept4(server->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0) {
        server->accept_paused =
            errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
        return;
    }
    struct client *client = allocate(1, sizeof(*client));
    client->fd = fd;
    client->accepted_ns = now_ns;
    *make_room(server) = client;
}

void server_serve(struct server *server, const struct pollfd *watched, uint64_t now_ns)
{
    for (size_t i = 0; i < SERVER_CLIENTS; i++) {
        struct client *client = server->clients[i];
        if (client && ((watched[i].revents && !advance(server, client)) ||
                       now_ns - client->accepted_ns > SERVER_TIMEOUT_S * NS_PER_S))
            drop(&server->clients[i]);
    }
    server->accept_paused = false;
    if (watched[SERVER_CLIENTS].revents)
        accept_one(server, now_ns);
}
