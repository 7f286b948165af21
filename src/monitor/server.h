/* Serves the metrics page from its caller's poll loop. No call waits for a client. */
#pragma once

#include "monitor/exposition.h"
#include "monitor/http.h"

#include <poll.h>
#include <stdint.h>

#define SERVER_CLIENTS 16
#define SERVER_POLLFDS (SERVER_CLIENTS + 1)
#define SERVER_TIMEOUT_S 10

struct server;

/* Returns a new reference to the current exposition. */
typedef struct exposition *exposition_source(void *context);

struct server *server_open(const struct http_endpoint *endpoint, exposition_source *source,
                           void *context, struct error *error);
/* NULL is allowed. */
void server_close(struct server *server);

/* The bound address, such as "127.0.0.1:9464". For port 0 it has the port that the kernel chose. */
const char *server_address(const struct server *server);

/* Fills in SERVER_POLLFDS entries. */
void server_pollfds(const struct server *server, struct pollfd *watched);
/* Handles those entries after poll(), and drops clients older than SERVER_TIMEOUT_S. */
void server_serve(struct server *server, const struct pollfd *watched, uint64_t now_ns);
