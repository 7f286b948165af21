#include "recording/recorder.h"

#include "base/memory.h"
#include "os/clock.h"
#include "os/host_name.h"
#include "recording/reader.h"
#include "recording/recording_dir.h"
#include "recording/seconds.h"
#include "recording/summary.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

/* A file ends early at this fraction of max_bytes, or after this many parties have gone. */
#define FILES_IN_BUDGET 8
#define SPARE_PARTIES 1024
/* Bounds on what waits in memory while writes fail. */
#define MOST_HELD_INCIDENTS 1024
#define MOST_HELD_NOTES 16
/* After a large step forward the clock may be wrong, so max_age_ns is ignored for this long. */
#define AGE_LIMIT_PAUSE_NS (NS_PER_S * 24 * 3600)
#define LONGEST_RESTART_MS (10 * MINUTE_MS)

struct held_incident {
    struct incident *incident;
    bool written; /* an ongoing incident is kept, to be repeated in the next file */
};

/* What a write completes. Each value includes those before it. */
enum closing {
    CLOSING_NOTHING,
    CLOSING_BLOCK,
    CLOSING_MINUTE,
    CLOSING_FILE,
};

struct recorder {
    struct recording_dir dir;
    struct recorder_health health;
    struct origin origin;
    struct token_bucket seconds_tokens, minutes_tokens;

    struct window file_times; /* the interval middles it may hold; zeroes if no file is open */
    bool origin_repeated;
    struct name_table names;
    struct block block;
    struct summary minute, total;

    int64_t last_middle_ms, last_end_ms; /* 0 before the first interval */
    uint64_t age_pause_ns;

    struct held_incident *incidents;
    size_t incident_count, incident_capacity;
    struct recorder_note notes[MOST_HELD_NOTES];
    size_t note_count;
    struct recorder_note failure; /* the intervals lost since the last write that worked */
};

/* machine-id and boot_id are hashed because they are private, and recordings get shared. */
static uint64_t hash_of_id(const char *root, const char *name)
{
    char id[64], *path = format_string("%s%s", root ? root : "", name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, id, sizeof(id));

    free(path);
    if (file >= 0)
        close(file);
    return size > 0 ? hash_bytes(0, id, (size_t)size) : 0;
}

static int64_t clock_offset_ms(void)
{
    return ms_of(clock_wall_ns() - (int64_t)clock_monotonic_ns());
}

struct recorder *recorder_open(const char *directory, const struct recording_budget *budget,
                               const char *root, struct error *error)
{
    struct recorder *recorder = allocate(1, sizeof(*recorder));
    struct origin *origin = &recorder->origin;

    if (recording_dir_open(&recorder->dir, directory, error) < 0) {
        free(recorder);
        return NULL;
    }
    origin->machine = hash_of_id(root, "/etc/machine-id");
    host_name(root, origin->host);
    origin->boot = hash_of_id(NULL, "/proc/sys/kernel/random/boot_id");
    if (getrandom(&origin->run, sizeof(origin->run), GRND_NONBLOCK) < 0)
        origin->run = hash_bytes(origin->boot, &(int64_t){clock_wall_ns()}, sizeof(int64_t));
    recorder->seconds_tokens = SECONDS_BUCKET;
    recorder->minutes_tokens = MINUTES_BUCKET;
    recorder_set_budget(recorder, budget);
    return recorder;
}

/* They may be out of date, and would read as a change when the incident is recorded again. */
static void drop_settings(const struct identity **place)
{
    const struct identity *old = *place;

    if (!old || !old->level_count)
        return;
    *place = identity_with_levels(old, NULL, 0);
    identity_release(old);
}

void recorder_hand_over(struct recorder *recorder,
                        void (*take)(void *context, struct incident *incident, bool is_recent),
                        void *context)
{
    const struct origin *own = &recorder->origin;
    char *path = recording_dir_newest(&recorder->dir);
    struct file_reader *reader = NULL;
    struct file_info info;
    struct error unread; /* a report says what is wrong with the file */
    struct index latest = {0};
    struct incident *incident;

    if (path && file_info_read(&info, path, &unread) == 0 && !strcmp(info.origin.host, own->host))
        reader = reader_open(path, false, &unread);
    for (size_t at = 0; reader && (incident = reader_next_incident(reader, &at, LAST_TIME_MS));) {
        memcpy(incident->host, own->host, sizeof(own->host));

        struct index_cell *cell = index_put(&latest, incident_id(incident));
        incident_free(cell->pointer);
        cell->pointer = incident;
    }
    INDEX_FOR_EACH (cell, &latest) {
        int64_t stopped_ms =
            (int64_t)max_u64(reader_facts(reader)->middles.until_ms, info.times.since_ms);

        incident = cell->pointer;
        drop_settings(&incident->victim);
        drop_settings(&incident->held_by);
        for (size_t i = 0; i < incident->culprit_count; i++)
            drop_settings(&incident->culprits[i].identity);
        if (incident->ongoing || incident->cut_short)
            take(context, incident,
                 info.origin.boot == own->boot &&
                     ms_of(clock_wall_ns()) - stopped_ms < LONGEST_RESTART_MS);
        else
            incident_free(incident);
    }
    index_free(&latest);
    reader_close(reader);
    free(path);
}

static void note_storage(struct recorder *recorder)
{
    recorder->health.stored_bytes = recorder->dir.stored_bytes;
    recorder->health.crowded_out = recorder->dir.crowded_out;
}

static void prune(struct recorder *recorder, int64_t now_ms)
{
    recording_dir_prune(&recorder->dir, recorder->age_pause_ns ? 0 : now_ms, 0);
    note_storage(recorder);
}

void recorder_set_budget(struct recorder *recorder, const struct recording_budget *budget)
{
    recorder->dir.budget = *budget;
    prune(recorder, recorder->last_middle_ms);
}

const struct recorder_health *recorder_health(const struct recorder *recorder)
{
    return &recorder->health;
}

static bool has_file(const struct recorder *recorder)
{
    return recorder->file_times.until_ms != 0;
}

static void begin_file(struct recorder *recorder, const char *host, int64_t start_ms)
{
    struct origin *origin = &recorder->origin;

    memmove(origin->host, host, sizeof(origin->host) - 1);
    origin->sequence++;
    origin->clock_offset_ms = clock_offset_ms();
    recorder->file_times = (struct window){start_ms, start_ms - start_ms % HOUR_MS + HOUR_MS};
    recording_dir_begin_file(&recorder->dir, origin, start_ms);
    prune(recorder, start_ms);
}

static int64_t now_in_file_ms(const struct recorder *recorder)
{
    return (int64_t)max_u64(recorder->file_times.since_ms, recorder->last_middle_ms);
}

static uint32_t number_of(void *context, const struct identity *identity)
{
    struct recorder *recorder = context;

    return party_number(&recorder->names, identity, now_in_file_ms(recorder));
}

static void put_note(struct encoder *file, const struct recorder_note *note,
                     struct encoder *payload)
{
    encode_number(payload, note->kind);
    encode_signed(payload, note->amount);
    put_record(file, RECORD_NOTE, (struct window){note->time_ms, note->time_ms}, payload);
}

static void put_events(struct recorder *recorder, struct encoder *file)
{
    struct encoder payload = {0};

    for (size_t i = 0; i < recorder->note_count; i++)
        put_note(file, &recorder->notes[i], &payload);
    if (recorder->failure.amount)
        put_note(file, &recorder->failure, &payload);
    for (size_t i = 0; i < recorder->incident_count; i++) {
        const struct incident *incident = recorder->incidents[i].incident;
        struct window times = {ms_of(incident->start_wall_ns), ms_of(incident->end_wall_ns)};

        if (!recorder->incidents[i].written) {
            incident_encode(&payload, incident, number_of, recorder);
            put_record(file, RECORD_INCIDENT, times, &payload);
        }
    }
    encoder_free(&payload);
}

static void forget_written_events(struct recorder *recorder)
{
    size_t kept = 0;

    for (size_t i = 0; i < recorder->incident_count; i++) {
        struct incident *incident = recorder->incidents[i].incident;

        if (incident->ongoing)
            recorder->incidents[kept++] = (struct held_incident){incident, true};
        else
            incident_free(incident);
    }
    recorder->incident_count = kept;
    recorder->note_count = 0;
    recorder->failure.amount = 0;
}

static void put_origin(const struct recorder *recorder, struct encoder *file)
{
    struct encoder payload = {0};

    origin_encode(&payload, &recorder->origin);
    put_record(file, RECORD_ORIGIN, recorder->file_times, &payload);
    encoder_free(&payload);
}

/* Each file must be readable alone, so names and open incidents are written again. */
static void put_preamble(struct recorder *recorder, struct encoder *file)
{
    container_put_header(file, CONTENT_INTERVALS, RECORDING_VERSION);
    put_origin(recorder, file);
    recorder->origin_repeated = false;
    for (size_t i = 0; i < recorder->names.count; i++)
        recorder->names.parties[i].copies = 0;
    for (size_t i = 0; i < recorder->incident_count; i++)
        recorder->incidents[i].written = false;
}

static void put_body(struct recorder *recorder, enum closing closing, struct encoder *body)
{
    if (closing >= CLOSING_BLOCK && recorder->block.count)
        block_put(&recorder->block, &recorder->names, &recorder->seconds_tokens, body);
    put_events(recorder, body);
    if (closing >= CLOSING_MINUTE && recorder->minute.rollup)
        summary_put_minute(&recorder->minute, &recorder->total, &recorder->names,
                           &recorder->minutes_tokens, body);
    if (closing == CLOSING_FILE && recorder->total.rollup)
        summary_put_total(&recorder->total, &recorder->names, body);
}

static void count_failure(struct recorder *recorder, size_t lost_intervals, int64_t first_ms)
{
    if (!recorder->failure.amount)
        recorder->failure = (struct recorder_note){.kind = NOTE_WRITES_FAILED, .time_ms = first_ms};
    recorder->failure.amount += (int64_t)lost_intervals;
    recorder->health.lost_intervals += lost_intervals;
}

/* The deleted file may have been copied first, so later sums must not count its seconds again. */
static void replace_deleted_file(struct recorder *recorder)
{
    summary_clear(&recorder->minute);
    summary_clear(&recorder->total);
    begin_file(recorder, recorder->origin.host,
               recorder->block.count ? block_times(&recorder->block).since_ms
                                     : now_in_file_ms(recorder));
}

/* All that is due goes out in one write, so that a failure leaves the file as it was. */
static int write_pending(struct recorder *recorder, enum closing closing, struct error *error)
{
    if (recording_dir_file_is_gone(&recorder->dir)) {
        replace_deleted_file(recorder);
        closing = closing ? closing : CLOSING_BLOCK;
    }

    struct encoder file = {0}, body = {0};
    size_t intervals = closing >= CLOSING_BLOCK ? recorder->block.count : 0;
    int64_t now_ms = now_in_file_ms(recorder);
    int64_t first_ms =
        intervals ? interval_window(&recorder->block.intervals[0].header).since_ms : now_ms;
    bool repeating = closing >= CLOSING_MINUTE;

    if (!recorder->dir.file_bytes)
        put_preamble(recorder, &file);
    put_body(recorder, closing, &body);
    name_table_put(&recorder->names, 1, now_ms, &file);
    encode_bytes(&file, body.bytes, body.size);
    if (repeating && !recorder->origin_repeated)
        put_origin(recorder, &file);
    if (repeating)
        name_table_put(&recorder->names, 2, now_ms, &file);

    int result = file.size ? recording_dir_append(&recorder->dir, &file, error) : 0;
    if (result < 0) {
        count_failure(recorder, intervals, first_ms);
    } else {
        name_table_written(&recorder->names, repeating ? 2 : 1);
        forget_written_events(recorder);
        recorder->origin_repeated |= repeating;
        recorder->health.written_bytes += file.size;
        if (repeating)
            recording_dir_sync(&recorder->dir);
    }
    recorder->health.failing = result < 0;
    note_storage(recorder);
    encoder_free(&file);
    encoder_free(&body);
    if (closing == CLOSING_FILE) {
        name_table_free(&recorder->names);
        recorder->file_times = (struct window){0};
    }
    return result;
}

/* A gap may be just dropped intervals. It is a step only if wall minus monotonic time moved. */
static int64_t clock_step_ms(const struct recorder *recorder, struct window times, int64_t middle)
{
    int64_t jump_ms = times.since_ms - recorder->last_end_ms;

    if (!recorder->last_end_ms)
        return 0;
    if (jump_ms <= -SHORTEST_GAP_MS || (jump_ms < 0 && middle <= recorder->last_middle_ms))
        return jump_ms;
    if (jump_ms < SHORTEST_GAP_MS)
        return 0;

    int64_t step_ms = clock_offset_ms() - recorder->origin.clock_offset_ms;
    return step_ms >= SHORTEST_GAP_MS ? step_ms : 0;
}

static void note_clock_step(struct recorder *recorder, int64_t step_ms, int64_t now_ms)
{
    if (step_ms > HOUR_MS)
        recorder->age_pause_ns = AGE_LIMIT_PAUSE_NS;
    if (recorder->note_count < MOST_HELD_NOTES)
        recorder->notes[recorder->note_count++] =
            (struct recorder_note){NOTE_CLOCK_STEP, now_ms, step_ms};
}

/* Whether a block or a minute ends between the last interval and one with this middle. */
static enum closing closing_before(const struct recorder *recorder, int64_t middle)
{
    if (recorder->minute.rollup && middle / MINUTE_MS != recorder->last_middle_ms / MINUTE_MS)
        return CLOSING_MINUTE;
    if (recorder->block.count == MOST_INTERVALS_IN_BLOCK ||
        (recorder->block.count && middle / BLOCK_MS != recorder->last_middle_ms / BLOCK_MS))
        return CLOSING_BLOCK;
    return CLOSING_NOTHING;
}

static bool file_can_take(const struct recorder *recorder, const struct interval *interval,
                          int64_t middle)
{
    const struct recording_dir *dir = &recorder->dir;

    return middle >= recorder->file_times.since_ms && middle < recorder->file_times.until_ms &&
           middle > recorder->last_middle_ms &&
           strncmp(interval->host, recorder->origin.host, sizeof(interval->host) - 1) == 0 &&
           (!dir->budget.max_bytes || dir->file_bytes < dir->budget.max_bytes / FILES_IN_BUDGET) &&
           recorder->names.count < SPARE_PARTIES + 2 * interval->party_count;
}

static bool is_datable(int64_t start_wall_ns, int64_t end_wall_ns)
{
    return start_wall_ns >= 0 && end_wall_ns < ns_of(LAST_TIME_MS - HOUR_MS);
}

static int refuse_date(struct error *error)
{
    return fail(error, ERROR_FAILED,
                "cannot record a time before 1970 or after 2247; set the clock");
}

int recorder_add_interval(struct recorder *recorder, const struct interval *interval,
                          struct error *error)
{
    struct window times = interval_window(interval);
    int64_t middle = middle_ms(interval);
    int64_t step_ms = clock_step_ms(recorder, times, middle);
    enum closing closing = closing_before(recorder, middle);
    int result = 0;

    if (!is_datable(interval->end_wall_ns - (int64_t)interval->duration_ns, interval->end_wall_ns))
        return refuse_date(error);
    if (has_file(recorder) && (step_ms || !file_can_take(recorder, interval, middle)))
        closing = CLOSING_FILE;
    if (closing)
        result = write_pending(recorder, closing, error);
    if (step_ms)
        note_clock_step(recorder, step_ms, middle);
    if (!has_file(recorder))
        begin_file(recorder, interval->host, middle);
    recorder->last_middle_ms = middle;
    recorder->last_end_ms = times.until_ms;
    recorder->age_pause_ns -= min_u64(recorder->age_pause_ns, interval->duration_ns);

    name_table_update(&recorder->names, interval, middle);
    const struct stored_interval *stored = block_add(&recorder->block, &recorder->names, interval);
    tokens_earn(&recorder->seconds_tokens, stored);
    tokens_earn(&recorder->minutes_tokens, stored);
    summary_add(&recorder->minute, interval);

    /* If the next interval would start a new block, write this block now. */
    closing = closing_before(recorder, middle + times.until_ms - times.since_ms);
    return closing && write_pending(recorder, closing, error) < 0 ? -1 : result;
}

static bool same_incident(const struct incident *a, const struct incident *b)
{
    return a->start_wall_ns == b->start_wall_ns && incident_id(a) == incident_id(b);
}

int recorder_add_incident(struct recorder *recorder, const struct incident *incident,
                          struct error *error)
{
    size_t at = 0;

    if (!is_datable(incident->start_wall_ns, incident->end_wall_ns))
        return refuse_date(error);
    while (at < recorder->incident_count &&
           !same_incident(recorder->incidents[at].incident, incident))
        at++;
    if (at < recorder->incident_count)
        incident_free(recorder->incidents[at].incident);
    else if (at < MOST_HELD_INCIDENTS || !recorder->health.failing)
        (void)APPEND(recorder->incidents, recorder->incident_count, recorder->incident_capacity);
    else
        return fail(error, ERROR_FAILED, "cannot write to %s: an incident was not recorded",
                    recorder->dir.path);
    recorder->incidents[at] = (struct held_incident){incident_copy(incident), false};
    if (!has_file(recorder))
        begin_file(recorder, incident->host, ms_of(incident->start_wall_ns));
    return write_pending(recorder, CLOSING_NOTHING, error);
}

int recorder_add_capture(struct recorder *recorder, const struct capture_source *capture,
                         struct error *error)
{
    /* That finds the directory again if it is gone. */
    int result = has_file(recorder) ? write_pending(recorder, CLOSING_NOTHING, error) : 0;

    if (result == 0)
        result = recording_dir_put_capture(&recorder->dir, capture, error);
    note_storage(recorder);
    return result;
}

int recorder_close(struct recorder *recorder, struct error *error)
{
    int result = has_file(recorder) ? write_pending(recorder, CLOSING_FILE, error) : 0;

    for (size_t i = 0; i < recorder->incident_count; i++)
        incident_free(recorder->incidents[i].incident);
    free(recorder->incidents);
    recording_dir_close(&recorder->dir);
    free(recorder);
    return result;
}
