/* Resolves a query in a capture, as scope.h does on a host. Pure. */
#pragma once

#include "blame/replayer.h"
#include "watch/host_workloads.h"

/* Start from {.host.query = query}, and make it the replayer's listener. */
struct replay_scope {
    struct host_workloads host;
    struct blame_arguments live;
    struct index tasks;               /* by task_key(): how each -p and -t was found */
    struct chosen_thread *unresolved; /* described since the last cut */
    size_t unresolved_count, unresolved_capacity;
    struct index places; /* of those */
};

void replay_scope_on_event(void *scope, const struct blame_event *event);
void replay_scope_free(struct replay_scope *scope);

/* After each cut: finds the workloads of the chosen threads and processes that were in it. */
void replay_scope_update(struct replay_scope *scope, const struct replayer *replayer);

/*
 * Replays until every part of the query has matched something, which is usually in the first cut.
 * Fails if that never happens. Afterwards the scope is ready for a replay from the start.
 */
int replay_scope_search(struct replay_scope *scope, struct replayer *replayer, struct error *error);
