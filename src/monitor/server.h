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

/* Returns a new reference to the current page. */
typedef struct exposition *exposition_source(void *context);

struct server *server_open(const struct http_endpoint *endpoint, exposition_source *source,
                           void *context, struct error *error);
/* NULL is allowed. */
void server_close(struct server *server);

/* As bound, so with the port that the kernel chose for 0: "127.0.0.1:9464". */
const char *server_address(const struct server *server);

/* Fills all SERVER_WATCHED entries, for poll(). */
void server_pollfds(const struct server *server, struct pollfd *watched);
/* Acts on what poll() found there, and drops clients whose time is up. */
void server_serve(struct server *server, const struct pollfd *watched, uint64_t now_ns);
