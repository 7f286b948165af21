#include "monitor/sink.h"

#include "base/memory.h"
#include "base/units.h"
#include "confine/thread.h"
#include "os/clock.h"
#include "os/queue.h"
#include "output/message.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct sink {
    const struct sink_type *type;
    struct queue queue;
    pthread_t thread;

    /* Used only by the sending thread. */
    uint64_t sent;
    uint64_t dropped;
    bool dropping;

    /* Used only by the sink's thread, until it is joined. */
    void *state;
    bool failing;
    bool finished;

    _Atomic uint64_t delivered;
    _Atomic uint64_t failed;
    _Atomic uint64_t stored_bytes;
    atomic_bool stopping;
    atomic_bool abandoned;
    atomic_uint references; /* one for each of the two threads */
};

void notify(const char *format, ...)
{
    struct pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
    char text[sizeof(((struct error *)NULL)->text)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (poll(&room, 1, 0) != 0)
        print_message("%s", text);
}

static void release_sink(struct sink *sink)
{
    if (atomic_fetch_sub(&sink->references, 1) != 1)
        return;
    queue_close(&sink->queue);
    free(sink);
}

static void deliver(struct sink *sink, void *item)
{
    struct error error;
    bool failed = sink->type->deliver(sink->state, item, &error) < 0;

    if (failed && !sink->failing)
        notify("%s", error.text);
    if (!failed && sink->failing)
        notify("the %s output works again", sink->type->name);
    sink->failing = failed;
    if (sink->type->stored_bytes)
        sink->stored_bytes = sink->type->stored_bytes(sink->state);
    atomic_fetch_add(failed ? &sink->failed : &sink->delivered, 1);
}

static bool finish(const struct sink *sink)
{
    struct error error;

    if (!sink->type->finish) {
        free(sink->state);
    } else if (sink->type->finish(sink->state, &error) < 0) {
        notify("%s", error.text);
        return false;
    }
    return true;
}

static void *run(void *argument)
{
    struct sink *sink = argument;

    for (bool last = false; !last;) {
        queue_await(&sink->queue);
        last = sink->stopping;
        for (void *item; (item = queue_take(&sink->queue));) {
            if (!sink->abandoned)
                deliver(sink, item);
            sink->type->release(item);
        }
    }
    sink->finished = finish(sink);
    release_sink(sink);
    return NULL;
}

struct sink *sink_start(const struct sink_type *type, void *state, struct error *error)
{
    struct sink *sink = allocate(1, sizeof(*sink));

    *sink = (struct sink){.type = type, .state = state, .references = 2};
    if (queue_open(&sink->queue, type->capacity, error) == 0) {
        if (thread_start(&sink->thread, run, sink, error) == 0)
            return sink;
        queue_close(&sink->queue);
    }
    finish(sink);
    free(sink);
    return NULL;
}

void sink_send(struct sink *sink, void *item)
{
    if (sink->delivered + sink->failed == sink->sent)
        sink->dropping = false;
    if (queue_add(&sink->queue, item, sink->type->bytes ? sink->type->bytes(item) : 0)) {
        sink->sent++;
        return;
    }
    if (!sink->dropping)
        notify("the %s output is too slow; what does not fit its queue is dropped and counted",
               sink->type->name);
    sink->dropping = true;
    sink->dropped++;
    sink->type->release(item);
}

void sink_count(const struct sink *sink, struct sink_counts *counts)
{
    if (!sink)
        return;
    counts->delivered += sink->delivered;
    counts->failed += sink->failed;
    counts->dropped += sink->dropped;
}

uint64_t sink_stored_bytes(const struct sink *sink)
{
    return sink ? sink->stored_bytes : 0;
}

static bool join_by(pthread_t thread, uint64_t deadline_ns)
{
    uint64_t now_ns = clock_monotonic_ns();
    uint64_t wall_ns = (uint64_t)clock_wall_ns() + max_u64(deadline_ns, now_ns) - now_ns;
    struct timespec until = {(time_t)(wall_ns / NS_PER_S), (long)(wall_ns % NS_PER_S)};

    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

bool sink_stop(struct sink *sink, uint64_t deadline_ns, struct sink_counts *counts)
{
    if (!sink)
        return true;
    sink->stopping = true;
    queue_wake(&sink->queue);
    bool ended = join_by(sink->thread, deadline_ns), finished = ended && sink->finished;
    sink->abandoned = true;

    uint64_t delivered = sink->delivered, failed = sink->failed;
    uint64_t left = sink->sent - delivered - failed;
    counts->delivered += delivered;
    counts->failed += failed;
    counts->dropped += sink->dropped + left;
    if (!ended) {
        notify("gave up waiting for the %s output, with %llu still queued", sink->type->name,
               (unsigned long long)left);
        pthread_detach(sink->thread);
    }
    release_sink(sink);
    return finished;
}
