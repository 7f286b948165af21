/*
 * A capture must be able to begin with any second. So each is preceded by all that a new reducer
 * needs: the cgroups and threads that are known, and the scans of the cut before.
 */
#include "monitor/flight_log.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/cpus.h"

#include <stdlib.h>

/* A CPU that switches 2,000 times a second logs 128 KiB. */
#define BYTES_PER_CPU (384 << 10)
#define LEAST_BYTES (6 << 20)
#define MOST_BYTES (48 << 20)
#define NOT_HELD UINT64_MAX

struct stored_event {
    uint32_t kind, size;
};

struct flight_log {
    uint8_t *ring;
    uint64_t size;
    _Atomic uint64_t written_to; /* nothing is written past this */
    _Atomic uint64_t held_from;
    atomic_bool is_on;
    atomic_uint references;

    /* The collector's. */
    struct flight_second open;
    struct encoder fields;
    struct encoder constants, scans;
    /* A cut is named a moment after it is made. The next second's events wait here meanwhile. */
    struct encoder next;
    size_t next_body;
    bool is_between_seconds;
};

static uint64_t default_bytes(void)
{
    struct cpu_list online = {0};
    struct error unread;

    cpus_read("online", &online, &unread);
    return min_u64(max_u64((uint64_t)online.count * BYTES_PER_CPU, LEAST_BYTES), MOST_BYTES);
}

struct flight_log *flight_log_new(uint64_t bytes)
{
    struct flight_log *log = allocate(1, sizeof(*log));

    log->size = bytes && bytes != FLIGHT_BYTES_BY_CPUS ? bytes : default_bytes();
    log->held_from = NOT_HELD;
    log->references = 1;
    return log;
}

void flight_log_release(struct flight_log *log)
{
    if (atomic_fetch_sub(&log->references, 1) != 1)
        return;
    encoder_free(&log->fields);
    encoder_free(&log->constants);
    encoder_free(&log->scans);
    encoder_free(&log->next);
    free(log->ring);
    free(log);
}

void flight_log_switch(struct flight_log *log, bool is_on)
{
    if (is_on && !log->ring)
        log->ring = reallocate(NULL, log->size, 1);
    log->is_on = is_on;
}

/* Each side stores its own position and then loads the other's, so one of them sees a clash. */
static void write_to_ring(struct flight_log *log, const void *bytes, size_t size)
{
    struct flight_second *open = &log->open;
    size_t at = open->end % log->size, first = min_u64(size, log->size - at);

    if (!open->is_whole || !size)
        return;
    log->written_to = open->end + size;
    open->is_whole = open->end + size - min_u64(log->held_from, open->start) <= log->size;
    if (!open->is_whole) {
        log->written_to = open->end;
        return;
    }
    memcpy(log->ring + at, bytes, first);
    memcpy(log->ring, (const uint8_t *)bytes + first, size - first);
    open->end += size;
}

bool flight_log_has(const struct flight_log *log, uint64_t position)
{
    return log->written_to - position <= log->size;
}

/* To the ring if `list` is NULL. */
static void put_event(struct flight_log *log, struct encoder *list, struct blame_event event)
{
    event_encode_fields(&log->fields, event);

    struct stored_event head = {event.kind, (uint32_t)log->fields.size};
    /* With very many threads, what begins a second would leave no room for the second itself. */
    if (list == &log->next && list->size > log->size / 4)
        return;
    if (list) {
        encode_bytes(list, &head, sizeof(head));
        encode_bytes(list, log->fields.bytes, head.size);
    } else {
        write_to_ring(log, &head, sizeof(head));
        write_to_ring(log, log->fields.bytes, head.size);
    }
}

static void put_in_next(void *context, const struct blame_event *event)
{
    struct flight_log *log = context;

    put_event(log, &log->next, *event);
}

static void prepare_next(struct flight_log *log, const struct blame_event *cut)
{
    encode_bytes(&log->next, log->constants.bytes, log->constants.size);
    blame_events_describe(cut->cut.tasks, &(struct blame_listener){put_in_next, log});
    encode_bytes(&log->next, log->scans.bytes, log->scans.size);
    put_in_next(log, cut);
    put_in_next(log, &(struct blame_event){.kind = BLAME_WATCH});
    log->next_body = log->next.size;
    log->is_between_seconds = true;
}

static void begin_second(struct flight_log *log)
{
    uint64_t start = log->open.end;

    log->open = (struct flight_second){start, start + log->next_body, start,
                                       log->next.size > 0 && log->next.size <= log->size / 4};
    write_to_ring(log, log->next.bytes, log->next.size);
    log->next.size = log->scans.size = 0;
    log->is_between_seconds = false;
}

void flight_log_on_event(void *context, const struct blame_event *event)
{
    struct flight_log *log = context;

    if (event->kind == BLAME_SHAPE || event->kind == BLAME_SET_ASIDE)
        put_event(log, &log->constants, *event);
    else if (event->kind == BLAME_WATCH)
        begin_second(log);
    else if (log->is_between_seconds)
        put_in_next(log, event);
    else if (log->open.is_whole)
        put_event(log, NULL, *event);
    if (event->kind == BLAME_SCAN)
        put_event(log, &log->scans, *event);
    if (event->kind == BLAME_CUT && log->is_on)
        prepare_next(log, event);
}

struct flight_second flight_log_end_second(struct flight_log *log, const struct interval *interval)
{
    for (size_t i = 0; log->open.is_whole && i < interval->party_count; i++)
        if (interval->parties[i].identity->labels[LABEL_CGROUP])
            put_event(log, NULL,
                      (struct blame_event){BLAME_IDENTITY,
                                           .workload.identity = interval->parties[i].identity});
    put_event(log, NULL, (struct blame_event){.kind = BLAME_INTERVAL});

    struct flight_second second = log->open;
    begin_second(log);
    return second;
}

struct flight_hold *flight_hold_new(struct flight_log *log, const struct flight_second *seconds,
                                    size_t count)
{
    if (!atomic_compare_exchange_strong(&log->held_from, &(uint64_t){NOT_HELD}, seconds->start))
        return NULL;
    if (!flight_log_has(log, seconds->start)) {
        log->held_from = NOT_HELD;
        return NULL;
    }

    struct flight_hold *hold = allocate(1, sizeof(*hold));
    *hold = (struct flight_hold){log, .count = count, .position = seconds->start};
    memcpy(hold->seconds, seconds, count * sizeof(*seconds));
    log->references++;
    return hold;
}

static void read_from_ring(struct flight_hold *hold, size_t size)
{
    const struct flight_log *log = hold->log;
    size_t at = hold->position % log->size, first = min_u64(size, log->size - at);

    hold->writer.fields.size = 0;
    encode_bytes(&hold->writer.fields, log->ring + at, first);
    encode_bytes(&hold->writer.fields, log->ring, size - first);
    hold->position += size;
}

const struct encoder *flight_hold_read(void *context)
{
    struct flight_hold *hold = context;
    struct event_writer *writer = &hold->writer;
    struct stored_event head;

    for (writer->file.size = 0; !writer->file.size && hold->next < hold->count;) {
        if (hold->position < hold->seconds[hold->next].end) {
            read_from_ring(hold, sizeof(head));
            memcpy(&head, writer->fields.bytes, sizeof(head));
            read_from_ring(hold, head.size);
            event_writer_put_fields(writer, head.kind, writer->fields.bytes, head.size);
        } else if (++hold->next < hold->count) {
            hold->position = hold->seconds[hold->next].body;
        } else {
            event_writer_put(writer, &(struct blame_event){.kind = BLAME_END});
        }
    }
    hold->log->held_from = hold->position;
    return writer->file.size ? &writer->file : NULL;
}

void flight_hold_release(struct flight_hold *hold)
{
    if (!hold)
        return;
    hold->log->held_from = NOT_HELD;
    flight_log_release(hold->log);
    event_writer_free(&hold->writer);
    free(hold);
}
