#include "why/capture_file.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"

#include <limits.h>
#include <string.h>

#define RECORD_EVENTS 1
#define BATCH_BYTES 32768
#define TEXT_SIZE (PATH_MAX + 64)

/* Encodes to `out`, or decodes from `in` if that is NULL, so each layout is written only once. */
struct field_codec {
    struct encoder *out;
    struct decoder in;
};

static uint64_t code_number(struct field_codec *codec, uint64_t number, size_t size)
{
    if (!codec->out)
        return decode_at_most(&codec->in, UINT64_MAX >> (64 - 8 * size));
    number &= UINT64_MAX >> (64 - 8 * size);
    encode_number(codec->out, number);
    return number;
}

#define CODE(codec, field) \
    ((field) = (__typeof__(field))code_number(codec, (uint64_t)(field), sizeof(field)))

/* The kernel can leave bytes after a name's NUL. They are kept, because exec_key() hashes them. */
static void code_name(struct field_codec *codec, char *name, size_t size)
{
    size_t length = size - 1;

    while (length && !name[length - 1])
        length--;
    CODE(codec, length);
    if (codec->out) {
        encode_bytes(codec->out, name, length);
        return;
    }
    const uint8_t *bytes = length < size ? decode_bytes(&codec->in, length) : NULL;
    if (bytes)
        memcpy(name, bytes, length);
    else if (length)
        decoder_fail(&codec->in);
}

static void code_task(struct field_codec *codec, struct why_task *task)
{
    CODE(codec, task->host_tid);
    CODE(codec, task->host_pid);
    CODE(codec, task->tid);
    CODE(codec, task->pid);
    CODE(codec, task->group);
    CODE(codec, task->unit);
    CODE(codec, task->prio);
    CODE(codec, task->policy);
    CODE(codec, task->is_kernel);
    code_name(codec, task->comm, sizeof(task->comm));
    code_name(codec, task->process, sizeof(task->process));
}

static void code_interrupt(struct field_codec *codec, struct why_interrupt *interrupt)
{
    CODE(codec, interrupt->kind);
    CODE(codec, interrupt->number);
    code_name(codec, interrupt->handler, sizeof(interrupt->handler));
}

static void code_entity(struct field_codec *codec, struct why_entity *entity)
{
    CODE(codec, entity->vruntime);
    CODE(codec, entity->deadline);
    CODE(codec, entity->weight);
}

static void code_snap(struct field_codec *codec, struct why_snapshot *snap)
{
    CODE(codec, snap->host_tid);
    CODE(codec, snap->group);
    CODE(codec, snap->flags);
    CODE(codec, snap->level);
    CODE(codec, snap->depth);
    CODE(codec, snap->throttled_total_ns);
    code_entity(codec, &snap->own);
    if (snap->flags & SNAP_QUOTA) {
        CODE(codec, snap->limit.quota_ns);
        CODE(codec, snap->limit.period_ns);
        CODE(codec, snap->limit.remaining_ns);
        CODE(codec, snap->limit.throttled_for_ns);
    } else if (snap->flags & SNAP_FOUND) {
        code_entity(codec, &snap->pick.se);
        code_entity(codec, &snap->pick.curr);
        CODE(codec, snap->pick.sum);
        CODE(codec, snap->pick.sum_weight);
        CODE(codec, snap->pick.zero_vruntime);
        CODE(codec, snap->pick.weight_shift);
    }
}

static void code_boundary(struct field_codec *codec, struct why_boundary *boundary)
{
    enum why_type type = boundary->head.type;

    CODE(codec, boundary->flags);
    code_task(codec, &boundary->task);
    if (type != WHY_WAKEUP && type != WHY_FOUND)
        CODE(codec, boundary->running_ns);
    if (type != WHY_TICK && type != WHY_FOUND)
        CODE(codec, boundary->host_tid);
    if (type == WHY_SWITCH || type == WHY_MIGRATION)
        CODE(codec, boundary->since_ns);
    if (type == WHY_SWITCH) {
        CODE(codec, boundary->tid);
        CODE(codec, boundary->run_delay_ns);
    }
    if (type == WHY_MIGRATION)
        CODE(codec, boundary->destination);
    for (size_t i = 0; i < boundary->head.count; i++)
        code_snap(codec, &boundary->snaps[i]);
    if (type == WHY_WAKEUP) {
        CODE(codec, boundary->wakeup.waker.time_ns);
        code_interrupt(codec, &boundary->wakeup.waker.interrupt);
        code_task(codec, &boundary->wakeup.waker.task);
    }
}

static void code_record(struct field_codec *codec, union why_record *record)
{
    struct why_head *head = &record->head;

    CODE(codec, head->type);
    CODE(codec, head->time_ns);
    CODE(codec, head->cpu);
    CODE(codec, head->locked_before);
    CODE(codec, head->local_before);
    CODE(codec, head->count);
    if (!why_head_is_sound(head)) {
        decoder_fail(&codec->in);
    } else if (head->type == WHY_INTERRUPTED) {
        for (size_t i = 0; i < head->count; i++) {
            CODE(codec, record->interruptions.irqs[i].start_ns);
            CODE(codec, record->interruptions.irqs[i].end_ns);
            code_interrupt(codec, &record->interruptions.irqs[i].interrupt);
        }
    } else if (head->type != WHY_STOP) {
        code_boundary(codec, &record->boundary);
    }
}

static void put_event(struct encoder *out, const struct why_event *event)
{
    if (event->kind == EVENT_START) {
        encode_number(out, event->start->time_ns);
        encode_signed(out, event->start->wall_ns);
        encode_number(out, event->start->abilities);
        encode_text(out, event->start->host);
        encode_text(out, event->start->release);
        encode_text(out, event->start->target);
    } else if (event->kind == EVENT_CGROUP) {
        const struct identity *workload = event->cgroup->workload;

        encode_number(out, event->cgroup->hierarchy);
        encode_number(out, event->cgroup->inode);
        encode_text(out, event->cgroup->path);
        encode_text(out, workload ? workload->labels[LABEL_NAME] : "");
        encode_text(out, workload ? workload->labels[LABEL_CGROUP] : "");
    } else if (event->kind == EVENT_RECORD) {
        union why_record copy = *event->record;

        code_record(&(struct field_codec){.out = out}, &copy);
    } else {
        encode_number(out, event->time_ns);
    }
}

void capture_file_put(struct capture_writer *writer, const struct why_event *event)
{
    if (event->kind == EVENT_START)
        container_put_header(&writer->file, CONTENT_WHY, CAPTURE_VERSION);
    writer->item.size = 0;
    put_event(&writer->item, event);
    encode_number(&writer->batch, event->kind);
    encode_number(&writer->batch, writer->item.size);
    encode_bytes(&writer->batch, writer->item.bytes, writer->item.size);
    if ((event->kind == EVENT_RECORD || event->kind == EVENT_CGROUP) &&
        writer->batch.size < BATCH_BYTES)
        return;
    container_put_record(&writer->file, &(struct record){.type = RECORD_EVENTS,
                                                         .payload = writer->batch.bytes,
                                                         .size = writer->batch.size});
    writer->batch.size = 0;
}

void capture_writer_free(struct capture_writer *writer)
{
    encoder_free(&writer->file);
    encoder_free(&writer->batch);
    encoder_free(&writer->item);
}

struct capture_reader {
    why_listener *listener;
    void *context;
    bool has_started, has_ended;
    uint64_t latest_ns;
    char texts[3][TEXT_SIZE];
};

static bool read_texts(struct capture_reader *reader, struct decoder *in)
{
    for (size_t i = 0; i < COUNT_OF(reader->texts); i++)
        decode_text(in, reader->texts[i], TEXT_SIZE);
    return !in->failed;
}

static void read_start(struct capture_reader *reader, struct decoder *in)
{
    struct why_start start = {reader->texts[0], reader->texts[1], .target = reader->texts[2]};

    start.time_ns = decode_at_most(in, INT64_MAX);
    start.wall_ns = decode_signed(in);
    start.abilities = (unsigned)decode_number(in);
    if (!read_texts(reader, in))
        return;
    reader->has_started = true;
    reader->latest_ns = start.time_ns;
    reader->listener(reader->context, &(struct why_event){EVENT_START, .start = &start});
}

static void read_cgroup(struct capture_reader *reader, struct decoder *in)
{
    struct why_cgroup cgroup = {.path = reader->texts[0]};
    struct identity draft = {
        .labels = {[LABEL_NAME] = reader->texts[1], [LABEL_CGROUP] = reader->texts[2]}};

    cgroup.hierarchy = (enum why_hierarchy)decode_at_most(in, WHY_HIERARCHY_COUNT - 1);
    cgroup.inode = (uint32_t)decode_at_most(in, UINT32_MAX);
    if (!read_texts(reader, in))
        return;
    draft.key = hash_string(0, reader->texts[2]);
    cgroup.workload = *reader->texts[2] ? identity_new(&draft) : NULL;
    reader->listener(reader->context, &(struct why_event){EVENT_CGROUP, .cgroup = &cgroup});
    identity_release(cgroup.workload);
}

static void read_timed_event(struct capture_reader *reader, enum why_event_kind kind,
                             struct field_codec *codec)
{
    union why_record record;
    struct why_event event = {kind, .record = &record};
    uint64_t time_ns;

    memset(&record, 0, sizeof(record));
    if (kind == EVENT_RECORD) {
        code_record(codec, &record);
        time_ns = record.head.time_ns;
    } else {
        time_ns = event.time_ns = decode_at_most(&codec->in, INT64_MAX);
    }
    if (codec->in.failed)
        return;
    reader->latest_ns = max_u64(reader->latest_ns, time_ns);
    reader->has_ended = kind == EVENT_END;
    reader->listener(reader->context, &event);
}

/* Returns how many of its events could not be read. */
static size_t read_batch(struct capture_reader *reader, struct decoder batch)
{
    size_t unreadable = 0;

    while (decoder_left(&batch) && !reader->has_ended) {
        uint64_t kind = decode_number(&batch);
        size_t size = decode_count(&batch);
        const uint8_t *bytes = decode_bytes(&batch, size);
        struct field_codec codec = {.in = decoder_of(bytes, size)};

        if (batch.failed)
            return unreadable + 1;
        if (reader->has_started == (kind == EVENT_START))
            decoder_fail(&codec.in);
        else if (kind == EVENT_START)
            read_start(reader, &codec.in);
        else if (kind == EVENT_CGROUP)
            read_cgroup(reader, &codec.in);
        else if (kind >= EVENT_RECORD && kind <= EVENT_END)
            read_timed_event(reader, (enum why_event_kind)kind, &codec);
        unreadable += codec.in.failed;
    }
    return unreadable;
}

int capture_file_read(const void *bytes, size_t size, why_listener *listener, void *context,
                      struct capture_damage *damage, struct error *error)
{
    struct capture_reader reader = {.listener = listener, .context = context};
    struct container container;
    struct record record;

    *damage = (struct capture_damage){0};
    if (container_open(&container, bytes, size, CONTENT_WHY, CAPTURE_VERSION, error) < 0)
        return -1;
    while (container_next(&container, &record)) {
        if (reader.has_ended)
            damage->places++;
        else if (record.type == RECORD_EVENTS)
            damage->places += read_batch(&reader, decoder_of(record.payload, record.size));
    }
    damage->places += container.damaged_places;
    if (!reader.has_started)
        return fail(
            error, ERROR_BAD_INPUT,
            "its first record is missing or damaged, and the rest means nothing without it");
    damage->lacks_end = !reader.has_ended;
    if (damage->lacks_end)
        listener(context, &(struct why_event){EVENT_END, .time_ns = reader.latest_ns});
    return 0;
}
