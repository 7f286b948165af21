/* The intervals that a capture holds, for any query and any length of interval. Pure. */
#pragma once

#include "cli/interval_timer.h"
#include "model/findings.h"
#include "trace/options.h"

struct replay;

struct replay_request {
    const void *bytes;
    size_t size;
    struct query *query;         /* its workloads are kept up to date, as a watch does */
    struct interval_timer timer; /* with no interval and no duration, there is one answer */
    const struct trace_options *options;
    /* If set, it gets each cut that an answer is made from, with its timeline. */
    void (*on_cut)(void *context, const struct interval *cut);
    void *context;
};

/* Fails if the query matches nobody. Errors read well after "FILE: ". */
struct replay *replay_open(const struct replay_request *request, struct error *error);
void replay_close(struct replay *replay);

/* The next interval, which the caller frees; NULL after the last. */
struct interval *replay_take(struct replay *replay);

/* After the last: the damage that ended the replay early, or NULL. */
const struct error *replay_damage(const struct replay *replay);
/* Whether the replay came to the end of the file, and that was not the end of the capture. */
bool replay_was_cut_short(const struct replay *replay);
