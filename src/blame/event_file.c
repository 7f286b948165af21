#include "blame/event_file.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/cpus.h"
#include "recording/schema.h"

#include <stdlib.h>
#include <string.h>

#define RECORD_EVENTS 1
#define RECORD_BYTES (256 << 10)
/* The kernel addresses come last. */
#define STORED_THREAD_SIZE offsetof(struct thread_record, task)
#define MOST_NAMES (16 * EVENT_FILE_NAMES_KEPT)

/* These are stored as they lie in memory. A change to one needs a new EVENT_FILE_VERSION. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "captures are little-endian");
_Static_assert(sizeof(struct batch_header) == 64 && sizeof(struct log_entry) == 32 &&
                   BATCH_ENTRIES == 512,
               "the stored log");
_Static_assert(sizeof(struct scanned_rq) == 104 && sizeof(struct scanned_task) == 48,
               "the stored scan");
_Static_assert(STORED_THREAD_SIZE == 64 && offsetof(struct cgroup_record, name) == 16,
               "the stored records");

/* Encodes to `out`, or if that is NULL decodes from `in`, so each layout is written only once. */
struct event_codec {
    struct encoder *out;
    struct decoder in;
    struct event_reader *reader;
};

static uint64_t code_number(struct event_codec *codec, uint64_t number, uint64_t most)
{
    if (!codec->out)
        return decode_at_most(&codec->in, most);
    encode_number(codec->out, number);
    return number;
}

#define CODE_UP_TO(field, most) \
    ((field) = (__typeof__(field))code_number(codec, (uint64_t)(field), most))
#define CODE(field) CODE_UP_TO(field, UINT64_MAX >> (64 - 8 * sizeof(field)))
#define CODE_CPU(field) CODE_UP_TO(field, codec->out ? 0 : codec->reader->cpu_count - 1)

/* While encoding, `bytes` is only read. */
static void code_bytes(struct event_codec *codec, const void *bytes, size_t size)
{
    if (codec->out) {
        encode_bytes(codec->out, bytes, size);
        return;
    }
    const uint8_t *stored = decode_bytes(&codec->in, size);
    if (stored && size)
        memcpy((void *)bytes, stored, size);
}

static void code_text(struct event_codec *codec, const char **text)
{
    if (codec->out) {
        encode_text(codec->out, *text);
        return;
    }
    decode_text(&codec->in, codec->reader->text, sizeof(codec->reader->text));
    *text = codec->reader->text;
}

static void code_sample(struct event_codec *codec, double *sample)
{
    if (codec->out) {
        encode_real(codec->out, *sample);
        return;
    }
    *sample = decode_real(&codec->in);
    if (*sample <= 0 || *sample > 1)
        decoder_fail(&codec->in);
}

/* It runs to the end of its event. */
static void code_identity(struct event_codec *codec, const struct identity **identity)
{
    if (codec->out) {
        encode_number(codec->out, (*identity)->key);
        identity_encode(codec->out, *identity);
        return;
    }
    uint64_t key = decode_number(&codec->in);
    const struct identity *stored = identity_decode(&codec->in);

    if (stored && key) {
        struct identity draft = {key, stored->kind, .levels = stored->levels,
                                 .level_count = stored->level_count};

        memcpy(draft.labels, stored->labels, sizeof(draft.labels));
        *identity = codec->reader->identity = identity_new(&draft);
    } else {
        decoder_fail(&codec->in);
    }
    identity_release(stored);
}

/*
 * Copies what the reducer reads of a ring's record, and returns its size. The rest can hold kernel
 * addresses, as the ring's padding can. A malformed record becomes an empty one.
 */
static size_t copy_record(union stored_record *copy, const void *bytes, size_t size)
{
    const size_t name_at = offsetof(struct cgroup_record, name);

    memset(copy, 0, sizeof(*copy));
    memcpy(copy, bytes, min_u64(size, sizeof(*copy)));
    switch (size < sizeof(uint32_t) ? 0 : copy->cgroup.kind) {
    case RECORD_THREAD:
        return size < sizeof(copy->thread) ? 0 : STORED_THREAD_SIZE;
    case RECORD_CGROUP_MADE:
    case RECORD_CGROUP_REMOVED:
    case RECORD_CGROUP_RENAMED: {
        size_t needed = name_at + strnlen(copy->cgroup.name, CGROUP_NAME_SIZE) + 1;
        return needed <= min_u64(size, sizeof(copy->cgroup)) ? needed : 0;
    }
    default:
        return 0;
    }
}

static void code_record(struct event_codec *codec, struct blame_event *event)
{
    union stored_record copy, *record = codec->out ? &copy : &codec->reader->record;
    size_t size = codec->out ? copy_record(&copy, event->record.bytes, event->record.size) : 0;

    CODE_UP_TO(size, sizeof(*record));
    if (!codec->out)
        memset(record, 0, sizeof(*record));
    code_bytes(codec, record, size);
    if (codec->out)
        return;
    event->record.bytes = record;
    event->record.size = record->thread.kind == RECORD_THREAD && size == STORED_THREAD_SIZE
                             ? sizeof(record->thread)
                             : size;
}

/* Only the header, and the entries that are new. */
static void code_batch(struct event_codec *codec, struct blame_event *event)
{
    const union batch *batch = codec->out ? event->batch.batch : &codec->reader->batch;

    event->batch.batch = batch;
    CODE_CPU(event->batch.cpu);
    CODE_UP_TO(event->batch.from, BATCH_ENTRIES);
    CODE_UP_TO(event->batch.end, BATCH_ENTRIES);
    code_bytes(codec, &batch->header, sizeof(batch->header));

    size_t from = max_u64(event->batch.from, BATCH_HEADER_ENTRIES);
    size_t end = event->batch.end == BATCH_ENTRIES ? batch->header.end : event->batch.end;
    if (from < end && end <= BATCH_ENTRIES)
        code_bytes(codec, &batch->entries[from], (end - from) * sizeof(struct log_entry));
}

static void code_scan(struct event_codec *codec, struct blame_event *event)
{
    struct rq_scan *scan = codec->out ? event->scan.scan : &codec->reader->scan;

    event->scan.scan = scan;
    CODE_CPU(event->scan.cpu);
    CODE(event->scan.now_ns);
    CODE(scan->was_read);
    CODE(scan->has_runner);
    if (!scan->has_runner)
        return;
    CODE(scan->is_whole);
    CODE(scan->has_queue);
    CODE(scan->softirq_ns);
    CODE(scan->stolen_ns);
    code_bytes(codec, &scan->cpu, sizeof(scan->cpu));
    code_bytes(codec, &scan->runner, sizeof(scan->runner));
    CODE_UP_TO(scan->queued_count, decoder_left(&codec->in) / sizeof(*scan->queued));
    if (!codec->out)
        scan->queued = reserve(scan->queued, &scan->queued_capacity, scan->queued_count + 1,
                               sizeof(*scan->queued));
    code_bytes(codec, scan->queued, scan->queued_count * sizeof(*scan->queued));
}

static void code_event(struct event_codec *codec, struct blame_event *event)
{
    switch (event->kind) {
    case BLAME_SHAPE:
        CODE_UP_TO(event->shape.cpu_count, CPU_LIST_MAX);
        CODE_UP_TO(event->shape.max_pairs, 1 << 19);
        CODE(event->shape.cpu_hierarchy);
        CODE(event->shape.unit_hierarchy);
        CODE(event->shape.throttles_tasks);
        break;
    case BLAME_SET_ASIDE:
        CODE_CPU(event->set_aside.cpu);
        CODE(event->set_aside.is_isolated);
        CODE(event->set_aside.is_tickless);
        break;
    case BLAME_WALK_BEGIN:
    case BLAME_WALK_END:
        CODE(event->walk.of_units);
        break;
    case BLAME_WALK_CGROUP:
        CODE(event->walk.of_units);
        CODE(event->walk.id);
        CODE(event->walk.parent_id);
        code_text(codec, &event->walk.name);
        break;
    case BLAME_RECORD:
        code_record(codec, event);
        break;
    case BLAME_BATCH:
        code_batch(codec, event);
        break;
    case BLAME_SCAN:
        code_scan(codec, event);
        break;
    case BLAME_LOSS:
        CODE_UP_TO(event->loss.kind, LOSS_COUNT - 1);
        CODE(event->loss.amount);
        break;
    case BLAME_CUT:
        CODE(event->cut.wall_ns);
        CODE(event->cut.knowledge);
        code_sample(codec, &event->cut.sample);
        code_text(codec, &event->cut.host);
        break;
    case BLAME_ARGUMENTS:
        CODE(event->arguments.interval_ns);
        CODE(event->arguments.duration_ns);
        code_sample(codec, &event->arguments.sample);
        CODE(event->arguments.max_groups);
        break;
    case BLAME_INTERVAL:
        CODE(event->interval.ends_answer);
        break;
    case BLAME_TASK_WORKLOAD:
        CODE(event->workload.id);
        CODE(event->workload.is_process);
        code_identity(codec, &event->workload.identity);
        break;
    case BLAME_PROCESS_WORKLOAD:
        code_text(codec, &event->workload.process);
        code_identity(codec, &event->workload.identity);
        break;
    case BLAME_IDENTITY:
    case BLAME_EXISTING:
        code_identity(codec, &event->workload.identity);
        break;
    case BLAME_FROZEN:
        CODE(event->frozen.path_hash);
        CODE(event->frozen.is_frozen);
        break;
    default:
        break;
    }
}

static void forget_names(struct index *named)
{
    INDEX_FOR_EACH (cell, named)
        identity_release(cell->pointer);
    index_free(named);
}

static void remember_name(struct index *named, const struct identity *identity)
{
    struct index_cell *cell = index_put(named, identity->key);

    identity_release(cell->pointer);
    cell->pointer = (void *)identity_hold(identity);
}

void event_encode_fields(struct encoder *fields, struct blame_event event)
{
    fields->size = 0;
    code_event(&(struct event_codec){.out = fields}, &event);
}

void event_writer_put_fields(struct event_writer *writer, enum blame_event_kind kind,
                             const void *fields, size_t size)
{
    struct encoder *events = &writer->events;

    if (!events->size)
        encode_number(events, writer->record_count);
    encode_number(events, kind);
    encode_number(events, size);
    encode_bytes(events, fields, size);
    if (events->size < RECORD_BYTES && kind != BLAME_INTERVAL && kind != BLAME_END)
        return;
    if (!writer->record_count++)
        container_put_header(&writer->file, CONTENT_BLAME, EVENT_FILE_VERSION);
    container_put_record(
        &writer->file,
        &(struct record){.type = RECORD_EVENTS, .payload = events->bytes, .size = events->size});
    events->size = 0;
}

static void put_event(struct event_writer *writer, struct blame_event event)
{
    event_encode_fields(&writer->fields, event);
    event_writer_put_fields(writer, event.kind, writer->fields.bytes, writer->fields.size);
}

/* Only cgroups have more to their identity than the reducer knows. */
static void put_names(struct event_writer *writer, const struct interval *interval)
{
    if (writer->named.count > EVENT_FILE_NAMES_KEPT) {
        forget_names(&writer->named);
        put_event(writer, (struct blame_event){.kind = BLAME_FORGET_NAMES});
    }
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct identity *identity = interval->parties[i].identity;

        if (!identity->labels[LABEL_CGROUP] ||
            index_pointer(&writer->named, identity->key) == identity)
            continue;
        remember_name(&writer->named, identity);
        put_event(writer, (struct blame_event){BLAME_IDENTITY, .workload.identity = identity});
    }
}

void event_writer_put(struct event_writer *writer, const struct blame_event *event)
{
    if (event->kind == BLAME_INTERVAL)
        put_names(writer, event->interval.interval);
    put_event(writer, *event);
}

void event_writer_free(struct event_writer *writer)
{
    encoder_free(&writer->file);
    encoder_free(&writer->events);
    encoder_free(&writer->fields);
    forget_names(&writer->named);
}

int event_reader_open(struct event_reader *reader, const void *bytes, size_t size,
                      struct error *error)
{
    memset(reader, 0, sizeof(*reader));
    return container_open(&reader->container, bytes, size, CONTENT_BLAME, EVENT_FILE_VERSION,
                          error);
}

void event_reader_close(struct event_reader *reader)
{
    identity_release(reader->identity);
    forget_names(&reader->named);
    free(reader->scan.queued);
}

int event_reader_fail(const struct event_reader *reader, struct error *error)
{
    return fail(error, ERROR_BAD_INPUT, "damaged at byte %zu, and of no use from there on",
                reader->record_offset);
}

/* Records are numbered, so that one which is missing whole is noticed. */
static int next_record(struct event_reader *reader, struct error *error)
{
    struct container *container = &reader->container;
    struct record record;

    if (container->damaged_places)
        return event_reader_fail(reader, error);
    reader->record_offset = container->offset;
    bool is_found = container_next(container, &record);
    if (container->damaged_places && (is_found || !container->torn))
        return event_reader_fail(reader, error);
    if (!is_found) {
        reader->is_cut_short = true;
        return 0;
    }
    if (record.type != RECORD_EVENTS)
        return 1;
    reader->events = decoder_of(record.payload, record.size);
    if (decode_number(&reader->events) != reader->record_count++)
        return event_reader_fail(reader, error);
    return 1;
}

/* False if it is malformed, or out of place. */
static bool read_event(struct event_reader *reader, struct blame_event *event)
{
    uint64_t kind = decode_number(&reader->events);
    size_t size = decode_count(&reader->events);
    struct event_codec codec = {.in = decoder_of(decode_bytes(&reader->events, size), size),
                                .reader = reader};

    identity_release(reader->identity);
    reader->identity = NULL;
    memset(event, 0, sizeof(*event));
    event->kind = kind < BLAME_KIND_COUNT ? (enum blame_event_kind)kind : 0;
    code_event(&codec, event);
    if (reader->events.failed || codec.in.failed)
        return false;
    if (kind == BLAME_SHAPE)
        return !reader->cpu_count && (reader->cpu_count = event->shape.cpu_count);
    if (kind == BLAME_FORGET_NAMES)
        forget_names(&reader->named);
    if (kind == BLAME_IDENTITY)
        remember_name(&reader->named, event->workload.identity);
    if (kind == BLAME_FROZEN && !event->frozen.path_hash)
        return false;
    return (reader->cpu_count || !kind || kind > BLAME_WATCH) && reader->named.count <= MOST_NAMES;
}

int event_reader_next(struct event_reader *reader, struct blame_event *event, struct error *error)
{
    while (!decoder_left(&reader->events)) {
        int status = next_record(reader, error);
        if (status <= 0)
            return status;
    }
    if (!read_event(reader, event))
        return event_reader_fail(reader, error);
    if (event->kind != BLAME_END)
        return 1;
    reader->record_offset = reader->container.offset;
    return reader->container.offset < reader->container.size ? event_reader_fail(reader, error) : 0;
}

void event_reader_name(const struct event_reader *reader, struct interval *interval)
{
    for (size_t i = 0; i < interval->party_count; i++) {
        const struct identity **bare = &interval->parties[i].identity;
        const struct identity *full = index_pointer(&reader->named, (*bare)->key);

        if (full && (*bare)->labels[LABEL_CGROUP]) {
            identity_release(*bare);
            *bare = identity_hold(full);
        }
    }
}
