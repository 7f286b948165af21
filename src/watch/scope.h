/* Resolves a query on this host: the workloads of its -p and -t, and all workloads that exist. */
#pragma once

#include "blame/event.h"
#include "model/findings.h"
#include "trace/options.h"

struct query_scope;

/*
 * Fails if a process or thread does not exist. The query must outlive the result. A listener is
 * told all that is found, and then the scope also finds what any other query would need.
 */
struct query_scope *scope_open(struct query *query, const struct trace_options *options,
                               struct blame_listener listener, struct error *error);
/* Call it once measuring has begun: on a busy host, reading names earlier would hold that up. */
void scope_request_names(struct query_scope *scope);
void scope_close(struct query_scope *scope);

/*
 * Follows the chosen threads into other workloads. The first call fails if the query matches
 * neither a cgroup nor a party of the interval, which also has processes and kernel threads.
 */
int scope_update(struct query_scope *scope, const struct interval *interval, struct error *error);
/* Brings query->frozen up to date for the chosen workloads. */
void scope_find_frozen(struct query_scope *scope);
