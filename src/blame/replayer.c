#include "blame/replayer.h"

#include <limits.h>

/* No host has this many cgroups or parties at once, and a forged capture must not fill memory. */
#define MOST_HELD (1 << 18)
#define MOST_SPANS (1 << 25)

int replayer_open(struct replayer *replayer, const void *bytes, size_t size, struct error *error)
{
    return event_reader_open(&replayer->reader, bytes, size, error);
}

void replayer_close(struct replayer *replayer)
{
    interval_free(replayer->cut);
    reducer_close(replayer->reducer);
    event_reader_close(&replayer->reader);
}

static void open_reducer(struct replayer *replayer, struct reducer_shape shape)
{
    shape.keeps_timeline = replayer->keeps_timeline;
    replayer->reducer = reducer_open(&shape);
    replayer->reducer->tasks.cpu_tree.longest_path = PATH_MAX;
    replayer->reducer->tasks.unit_tree.longest_path = PATH_MAX;
}

/* Live, the name tracker takes these. */
static void drop_name_requests(struct matrix *matrix)
{
    while (matrix->appeared_count)
        identity_release(matrix->appeared[--matrix->appeared_count]);
    matrix->retired_count = 0;
}

static bool holds_too_much(const struct replayer *replayer)
{
    const struct reducer *reducer = replayer->reducer;

    return replayer->listed_count > MOST_HELD ||
           (reducer && (reducer->tasks.cpu_tree.nodes.count > MOST_HELD ||
                        reducer->tasks.unit_tree.nodes.count > MOST_HELD ||
                        reducer->matrix.builder.count > MOST_HELD));
}

static size_t span_count(const struct replayer *replayer)
{
    const struct timeline *timeline = replayer->reducer ? replayer->reducer->matrix.timeline : NULL;

    return timeline ? timeline->span_count : 0;
}

/* False if no live run could have sent the event here. */
static bool take_event(struct replayer *replayer, const struct blame_event *event)
{
    switch (event->kind) {
    case BLAME_SHAPE:
        open_reducer(replayer, event->shape);
        return true;
    case BLAME_SCAN:
        replayer->scan_count++;
        break;
    case BLAME_CUT:
        if (replayer->scan_count != replayer->reducer->cpu_count)
            return false;
        replayer->scan_count = 0;
        replayer->is_named = false;
        interval_free(replayer->cut);
        replayer->cut = blame_event_apply(replayer->reducer, event);
        return true;
    case BLAME_INTERVAL:
        if (!replayer->cut || replayer->is_named)
            return false;
        event_reader_name(&replayer->reader, replayer->cut);
        replayer->is_named = true;
        replayer->ends_answer = event->interval.ends_answer;
        return true;
    case BLAME_LISTING:
        replayer->listed_count = 0;
        return true;
    case BLAME_EXISTING:
        replayer->listed_count++;
        return true;
    default:
        break;
    }
    if (replayer->reducer) {
        blame_event_apply(replayer->reducer, event);
        drop_name_requests(&replayer->reducer->matrix);
    }
    return true;
}

int replayer_next(struct replayer *replayer, struct error *error)
{
    struct blame_event event;
    int status;

    while ((status = event_reader_next(&replayer->reader, &event, error)) > 0) {
        if (!take_event(replayer, &event))
            return event_reader_fail(&replayer->reader, error);
        if (holds_too_much(replayer))
            return fail(error, ERROR_BAD_INPUT, "it has more than %d cgroups or workloads at once",
                        MOST_HELD);
        if (span_count(replayer) > MOST_SPANS)
            return fail(error, ERROR_BAD_INPUT,
                        "one of its cuts is too busy to divide or trace; use the live interval");
        blame_event_send(&replayer->listener, &event);
        if (event.kind == BLAME_INTERVAL)
            break;
    }
    return status;
}
