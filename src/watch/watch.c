#include "watch/watch.h"

#include "blame/collector.h"
#include "confine/confine.h"
#include "model/chain.h"
#include "os/clock.h"
#include "watch/fallback.h"
#include "watch/scope.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define CUT_EVERY_NS NS_PER_S

struct watch {
    struct watch_outputs outputs;
    struct query_scope *scope;
    struct collector *collector;
    struct fallback *fallback; /* instead of the collector */
    struct error refusal;
    struct rollup *sum;
    const struct query *query;
    struct chains *chains;
    uint64_t cut_ns;
};

/* Someone who names a BTF file or an object wants to know whether that one works. */
static bool deserves_fallback(const struct trace_options *options, enum error_kind kind)
{
    bool probed = !options->btf_path && options->object == OBJECT_PROBED;

    return kind == ERROR_REFUSED ||
           (probed && (kind == ERROR_UNSUPPORTED || kind == ERROR_VERIFIER));
}

static int open_source(struct watch *watch, const struct trace_options *options,
                       struct error *error)
{
    const struct watch_outputs *outputs = &watch->outputs;

    watch->collector = collector_open_with(options, outputs->listener,
                                           outputs->on_cut || outputs->has_chains, error);
    if (watch->collector)
        return 0;
    if (!outputs->listener.on_event && !outputs->on_cut && deserves_fallback(options, error->kind))
        watch->fallback = fallback_open(options, &watch->refusal);
    watch->refusal = *error;
    return watch->fallback ? 0 : -1;
}

struct watch *watch_open(const struct trace_options *options, struct query *query,
                         const struct watch_outputs *outputs, struct error *error)
{
    struct watch *watch = allocate(1, sizeof(*watch));

    watch->outputs = *outputs;
    watch->outputs.has_chains |= !selector_is_empty(&query->selector);
    watch->query = query;
    watch->sum = rollup_new(0);
    watch->scope = scope_open(query, options, outputs->listener, error);
    if (!watch->scope || open_source(watch, options, error) < 0 ||
        (outputs->on_attached && outputs->on_attached(outputs->context, error) < 0)) {
        watch_close(watch);
        return NULL;
    }
    confine_give_up(watch->collector ? MAY(FALLBACK) : MAY(TRACE));
    confine_end(UNTIL_ATTACHED);
    scope_request_names(watch->scope);
    watch->cut_ns = clock_monotonic_ns();
    return watch;
}

void watch_close(struct watch *watch)
{
    if (watch->collector)
        collector_close(watch->collector);
    fallback_close(watch->fallback);
    scope_close(watch->scope);
    rollup_free(watch->sum);
    chains_free(watch->chains);
    free(watch);
}

const struct error *watch_refusal(const struct watch *watch)
{
    return watch->fallback ? &watch->refusal : NULL;
}

static int cut_and_add(struct watch *watch, bool ends_answer, struct error *error)
{
    const struct watch_outputs *outputs = &watch->outputs;
    uint64_t name_timeout_ns = ends_answer ? CUT_NAMES_TIMEOUT_NS : 0;

    watch->cut_ns = clock_monotonic_ns();

    struct interval *cut = watch->collector
                               ? collector_cut(watch->collector, name_timeout_ns, error)
                               : fallback_cut(watch->fallback, name_timeout_ns, error);
    if (!cut)
        return -1;
    int status = scope_update(watch->scope, cut, error);
    if (ends_answer)
        scope_find_frozen(watch->scope);
    blame_event_send(&outputs->listener,
                     &(struct blame_event){BLAME_INTERVAL, .interval = {cut, ends_answer}});
    if (outputs->on_cut)
        outputs->on_cut(outputs->context, cut);
    rollup_add(watch->sum, cut);
    if (outputs->has_chains)
        chains_add(&watch->chains, cut, 0, cut->duration_ns, &watch->query->selector,
                   watch->query->by);
    interval_free(cut);
    return status;
}

static int sleep_until(uint64_t deadline_ns, struct pollfd *watched, size_t watched_count,
                       struct error *error)
{
    for (;;) {
        uint64_t left_ns = deadline_ns - min_u64(deadline_ns, clock_monotonic_ns());
        struct timespec left = {(time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S)};
        int ready = ppoll(watched, watched_count, &left, NULL);

        if (ready >= 0)
            return ready > 0;
        if (errno != EINTR)
            return fail(error, ERROR_FAILED, "cannot wait: %s", strerror(errno));
    }
}

int watch_wait(struct watch *watch, uint64_t deadline_ns, struct pollfd *watched,
               size_t watched_count, struct error *error)
{
    for (;;) {
        /* Skip a periodic cut that would come just before the caller's own at the deadline. */
        bool last = deadline_ns < watch->cut_ns + CUT_EVERY_NS + CUT_EVERY_NS / 20;
        uint64_t until_ns = last ? deadline_ns : watch->cut_ns + CUT_EVERY_NS;
        int ready = watch->collector
                        ? collector_wait(watch->collector, until_ns, watched, watched_count, error)
                        : sleep_until(until_ns, watched, watched_count, error);

        if (ready || last)
            return ready;
        if (cut_and_add(watch, false, error) < 0)
            return -1;
    }
}

struct interval *watch_take(struct watch *watch, struct error *error)
{
    if (cut_and_add(watch, true, error) < 0)
        return NULL;
    struct interval *answer = rollup_take(watch->sum);

    answer->chains = watch->chains;
    watch->chains = NULL;
    return answer;
}
