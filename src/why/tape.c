#include "why/tape.h"

#include "base/index.h"
#include "base/memory.h"
#include "base/units.h"

#include <limits.h>
#include <string.h>

#define RECORD_EVENTS 1
#define BATCH_BYTES 32768
#define TEXT_SIZE (PATH_MAX + 64)

/* One description of each layout serves both directions, so they cannot drift apart. */
struct stream {
    struct encoder *out;
    struct decoder in;
};

static uint64_t pass_number(struct stream *stream, uint64_t number, size_t size)
{
    if (!stream->out)
        return decode_at_most(&stream->in, UINT64_MAX >> (64 - 8 * size));
    number &= UINT64_MAX >> (64 - 8 * size);
    encode_number(stream->out, number);
    return number;
}

#define PASS(stream, field) \
    ((field) = (__typeof__(field))pass_number(stream, (uint64_t)(field), sizeof(field)))

/* The kernel can leave bytes after a name's end, and they count in telling threads apart. */
static void pass_name(struct stream *stream, char *name, size_t size)
{
    size_t length = size - 1;

    while (length && !name[length - 1])
        length--;
    PASS(stream, length);
    if (stream->out) {
        encode_bytes(stream->out, name, length);
        return;
    }
    const uint8_t *bytes = length < size ? decode_bytes(&stream->in, length) : NULL;
    if (bytes)
        memcpy(name, bytes, length);
    else if (length)
        decoder_fail(&stream->in);
}

static void pass_task(struct stream *stream, struct why_task *task)
{
    PASS(stream, task->host_tid);
    PASS(stream, task->host_pid);
    PASS(stream, task->tid);
    PASS(stream, task->pid);
    PASS(stream, task->group);
    PASS(stream, task->unit);
    PASS(stream, task->prio);
    PASS(stream, task->policy);
    PASS(stream, task->is_kernel);
    pass_name(stream, task->comm, sizeof(task->comm));
    pass_name(stream, task->process, sizeof(task->process));
}

static void pass_interrupt(struct stream *stream, struct why_interrupt *interrupt)
{
    PASS(stream, interrupt->kind);
    PASS(stream, interrupt->number);
    pass_name(stream, interrupt->handler, sizeof(interrupt->handler));
}

static void pass_entity(struct stream *stream, struct why_entity *entity)
{
    PASS(stream, entity->vruntime);
    PASS(stream, entity->deadline);
    PASS(stream, entity->weight);
}

static void pass_look(struct stream *stream, struct why_look *look)
{
    PASS(stream, look->host_tid);
    PASS(stream, look->group);
    PASS(stream, look->flags);
    PASS(stream, look->level);
    PASS(stream, look->depth);
    PASS(stream, look->throttled_total_ns);
    pass_entity(stream, &look->own);
    if (look->flags & LOOK_QUOTA) {
        PASS(stream, look->limit.quota_ns);
        PASS(stream, look->limit.period_ns);
        PASS(stream, look->limit.remaining_ns);
        PASS(stream, look->limit.throttled_for_ns);
    } else if (look->flags & LOOK_FOUND) {
        pass_entity(stream, &look->contest.mine);
        pass_entity(stream, &look->contest.rival);
        PASS(stream, look->contest.sum);
        PASS(stream, look->contest.sum_weight);
        PASS(stream, look->contest.zero_vruntime);
        PASS(stream, look->contest.weight_shift);
    }
}

static void pass_boundary(struct stream *stream, struct why_boundary *boundary)
{
    enum why_type type = boundary->head.type;

    PASS(stream, boundary->flags);
    pass_task(stream, &boundary->task);
    if (type != WHY_WAKEUP && type != WHY_FOUND)
        PASS(stream, boundary->running_ns);
    if (type != WHY_TICK && type != WHY_FOUND)
        PASS(stream, boundary->host_tid);
    if (type == WHY_SWITCH || type == WHY_MIGRATION)
        PASS(stream, boundary->since_ns);
    if (type == WHY_SWITCH) {
        PASS(stream, boundary->tid);
        PASS(stream, boundary->run_delay_ns);
    }
    if (type == WHY_MIGRATION)
        PASS(stream, boundary->destination);
    for (size_t i = 0; i < boundary->head.count; i++)
        pass_look(stream, &boundary->looks[i]);
    if (type == WHY_WAKEUP) {
        PASS(stream, boundary->wakeup.waker.time_ns);
        pass_interrupt(stream, &boundary->wakeup.waker.interrupt);
        pass_task(stream, &boundary->wakeup.waker.task);
    }
}

static void pass_record(struct stream *stream, union why_record *record)
{
    struct why_head *head = &record->head;

    PASS(stream, head->type);
    PASS(stream, head->time_ns);
    PASS(stream, head->cpu);
    PASS(stream, head->locked_before);
    PASS(stream, head->local_before);
    PASS(stream, head->count);
    if (!why_head_is_sound(head)) {
        decoder_fail(&stream->in);
    } else if (head->type == WHY_INTERRUPTED) {
        for (size_t i = 0; i < head->count; i++) {
            PASS(stream, record->interruptions.pieces[i].start_ns);
            PASS(stream, record->interruptions.pieces[i].end_ns);
            pass_interrupt(stream, &record->interruptions.pieces[i].interrupt);
        }
    } else if (head->type != WHY_STOP) {
        pass_boundary(stream, &record->boundary);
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

        pass_record(&(struct stream){.out = out}, &copy);
    } else {
        encode_number(out, event->time_ns);
    }
}

void tape_put(struct tape *tape, const struct why_event *event)
{
    if (event->kind == EVENT_START)
        container_put_header(&tape->file, CONTENT_WHY, TAPE_VERSION);
    tape->item.size = 0;
    put_event(&tape->item, event);
    encode_number(&tape->batch, event->kind);
    encode_number(&tape->batch, tape->item.size);
    encode_bytes(&tape->batch, tape->item.bytes, tape->item.size);
    if ((event->kind == EVENT_RECORD || event->kind == EVENT_CGROUP) &&
        tape->batch.size < BATCH_BYTES)
        return;
    container_put_record(&tape->file, &(struct record){.type = RECORD_EVENTS,
                                                       .payload = tape->batch.bytes,
                                                       .size = tape->batch.size});
    tape->batch.size = 0;
}

void tape_free(struct tape *tape)
{
    encoder_free(&tape->file);
    encoder_free(&tape->batch);
    encoder_free(&tape->item);
}

struct player {
    why_listener *listener;
    void *context;
    bool has_started, has_ended;
    uint64_t latest_ns;
    char texts[3][TEXT_SIZE];
};

static bool read_texts(struct player *player, struct decoder *in)
{
    for (size_t i = 0; i < COUNT_OF(player->texts); i++)
        decode_text(in, player->texts[i], TEXT_SIZE);
    return !in->failed;
}

static void play_start(struct player *player, struct decoder *in)
{
    struct why_start start = {player->texts[0], player->texts[1], .target = player->texts[2]};

    start.time_ns = decode_at_most(in, INT64_MAX);
    start.wall_ns = decode_signed(in);
    start.abilities = (unsigned)decode_number(in);
    if (!read_texts(player, in))
        return;
    player->has_started = true;
    player->latest_ns = start.time_ns;
    player->listener(player->context, &(struct why_event){EVENT_START, .start = &start});
}

static void play_cgroup(struct player *player, struct decoder *in)
{
    struct why_cgroup cgroup = {.path = player->texts[0]};
    struct identity draft = {
        .labels = {[LABEL_NAME] = player->texts[1], [LABEL_CGROUP] = player->texts[2]}};

    cgroup.hierarchy = (enum why_hierarchy)decode_at_most(in, WHY_HIERARCHY_COUNT - 1);
    cgroup.inode = (uint32_t)decode_at_most(in, UINT32_MAX);
    if (!read_texts(player, in))
        return;
    draft.key = hash_string(0, player->texts[2]);
    cgroup.workload = *player->texts[2] ? identity_new(&draft) : NULL;
    player->listener(player->context, &(struct why_event){EVENT_CGROUP, .cgroup = &cgroup});
    if (cgroup.workload)
        identity_release(cgroup.workload);
}

static void play_timed(struct player *player, enum why_event_kind kind, struct stream *stream)
{
    union why_record record;
    struct why_event event = {kind, .record = &record};
    uint64_t time_ns;

    memset(&record, 0, sizeof(record));
    if (kind == EVENT_RECORD) {
        pass_record(stream, &record);
        time_ns = record.head.time_ns;
    } else {
        time_ns = event.time_ns = decode_at_most(&stream->in, INT64_MAX);
    }
    if (stream->in.failed)
        return;
    player->latest_ns = max_u64(player->latest_ns, time_ns);
    player->has_ended = kind == EVENT_END;
    player->listener(player->context, &event);
}

/* Returns how many of its events could not be read. */
static size_t play_batch(struct player *player, struct decoder batch)
{
    size_t unreadable = 0;

    while (decoder_left(&batch) && !player->has_ended) {
        uint64_t kind = decode_number(&batch);
        size_t size = decode_count(&batch);
        const uint8_t *bytes = decode_bytes(&batch, size);
        struct stream stream = {.in = decoder_of(bytes, size)};

        if (batch.failed)
            return unreadable + 1;
        if (player->has_started == (kind == EVENT_START))
            decoder_fail(&stream.in);
        else if (kind == EVENT_START)
            play_start(player, &stream.in);
        else if (kind == EVENT_CGROUP)
            play_cgroup(player, &stream.in);
        else if (kind >= EVENT_RECORD && kind <= EVENT_END)
            play_timed(player, (enum why_event_kind)kind, &stream);
        unreadable += stream.in.failed;
    }
    return unreadable;
}

int tape_play(const void *bytes, size_t size, why_listener *listener, void *context,
              struct tape_damage *damage, struct error *error)
{
    struct player player = {.listener = listener, .context = context};
    struct container container;
    struct record record;

    *damage = (struct tape_damage){0};
    if (container_open(&container, bytes, size, CONTENT_WHY, TAPE_VERSION, error) < 0)
        return -1;
    while (container_next(&container, &record)) {
        if (player.has_ended)
            damage->places++;
        else if (record.type == RECORD_EVENTS)
            damage->places += play_batch(&player, decoder_of(record.payload, record.size));
    }
    damage->places += container.damaged_places;
    if (!player.has_started)
        return fail(
            error, ERROR_BAD_INPUT,
            "its first record is missing or damaged, and the rest means nothing without it");
    damage->lacks_end = !player.has_ended;
    if (damage->lacks_end)
        listener(context, &(struct why_event){EVENT_END, .time_ns = player.latest_ns});
    return 0;
}
