#include "recording/reader.h"

#include "base/index.h"
#include "base/memory.h"
#include "recording/seconds.h"
#include "recording/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_GIB 4
/* Bounds records plus identities, since each takes more memory than it takes of the file. */
#define MOST_ITEMS (1u << 21)

enum soundness {
    UNCHECKED,
    SOUND,
    DAMAGED,
};

struct file_record {
    struct record record;
    enum soundness soundness;
};

struct file_reader {
    struct mapped_file file;
    struct reader_facts facts;
    struct file_record *items;
    size_t item_count, item_capacity;
    struct description **descriptions; /* by number, the latest first */
    size_t party_count, party_capacity, description_count;
    const struct identity *placeholders[FIRST_NAMED_NUMBER];
};

static int open_container(struct mapped_file *file, struct container *container, const char *path,
                          struct error *error)
{
    if (file_map(file, path, MOST_GIB, error) < 0)
        return -1;
    if (container_open(container, file->bytes, file->size, CONTENT_INTERVALS, RECORDING_VERSION,
                       error) == 0)
        return 0;
    file_unmap(file);
    return -1;
}

static bool holds_intervals(const struct record *record)
{
    return record->type == RECORD_SECONDS || record->type == RECORD_MINUTE ||
           record->type == RECORD_TOTAL;
}

/* As window_widen(), but `window` starts as all zeroes. */
static void widen(struct window *window, struct window more)
{
    if (!window->until_ms)
        *window = more;
    window_widen(window, more);
}

/* If both origin records are lost, the file's name and first bytes identify it. */
static void guess_origin(struct origin *origin, const char *path, const struct mapped_file *file)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *suffix = strstr(name, RECORDING_SUFFIX);
    int host_at = 0;

    *origin = (struct origin){.run = hash_bytes(0, file->bytes, min_u64(file->size, 4096))};
    if (sscanf(name, "%*[0-9TZ]-%*[0-9a-f]-%*[0-9]-%n", &host_at) == 0 && host_at && suffix)
        snprintf(origin->host, sizeof(origin->host), "%.*s", (int)(suffix - name) - host_at,
                 name + host_at);
    else
        strcpy(origin->host, "(unknown host)");
}

int file_info_read(struct file_info *info, const char *path, struct error *error)
{
    struct mapped_file file;
    struct container container;
    struct record record;
    bool found = false;

    if (open_container(&file, &container, path, error) < 0)
        return -1;
    *info = (struct file_info){.size = file.size};
    while (!found && container_next(&container, &record)) {
        struct decoder in = decoder_of(record.payload, record.size);

        if (!record_is_datable(&record))
            continue;
        if (record.type == RECORD_ORIGIN) {
            origin_decode(&in, &info->origin);
            found = !in.failed;
        }
        if (found || holds_intervals(&record))
            widen(&info->times, record_window(&record));
    }
    if (!found)
        guess_origin(&info->origin, path, &file);
    file_unmap(&file);
    return info->times.until_ms ? 0 : fail(error, ERROR_BAD_INPUT, "no whole record is left in it");
}

static void mark_damaged(struct file_reader *reader, struct file_record *item)
{
    item->soundness = DAMAGED;
    reader->facts.damaged_places++;
    reader->facts.damaged_bytes += RECORD_HEADER_SIZE + item->record.size;
}

static bool is_sound(struct file_reader *reader, struct file_record *item)
{
    if (item->soundness == UNCHECKED && record_is_intact(&item->record))
        item->soundness = SOUND;
    else if (item->soundness == UNCHECKED)
        mark_damaged(reader, item);
    return item->soundness == SOUND;
}

static void add_description(struct file_reader *reader, size_t number, int64_t since_ms,
                            struct decoder in)
{
    while (reader->party_count <= number)
        *APPEND(reader->descriptions, reader->party_count, reader->party_capacity) = NULL;

    /* Identities come in order of time, so a time that is not later marks the backup copy. */
    struct description *latest = reader->descriptions[number];
    const struct identity *identity =
        latest && latest->since_ms >= since_ms ? NULL : identity_decode(&in);
    if (identity) {
        reader->description_count++;
        reader->descriptions[number] = allocate(1, sizeof(*latest));
        *reader->descriptions[number] = (struct description){identity, since_ms, latest};
    }
}

static bool is_overfull(const struct file_reader *reader)
{
    return reader->item_count + reader->description_count > MOST_ITEMS;
}

static bool read_names(struct file_reader *reader, const struct record *record)
{
    struct decoder in = decoder_of(record->payload, record->size);

    while (decoder_left(&in) && !is_overfull(reader)) {
        size_t number = decode_at_most(&in, MOST_PARTIES - 1);
        int64_t since_ms = record->time_ms + decode_signed(&in) % LAST_TIME_MS;
        size_t size = decode_count(&in);
        const uint8_t *bytes = decode_bytes(&in, size);

        if (!in.failed)
            add_description(reader, number, since_ms, decoder_of(bytes, size));
    }
    return !in.failed;
}

static void add_record(struct file_reader *reader, const struct record *record, bool checked)
{
    struct file_record *item = APPEND(reader->items, reader->item_count, reader->item_capacity);

    *item = (struct file_record){*record, checked ? SOUND : UNCHECKED};
    if (!record_is_datable(record) ||
        (record->type == RECORD_NAMES && is_sound(reader, item) && !read_names(reader, record))) {
        mark_damaged(reader, item);
    } else if (holds_intervals(record)) {
        widen(&reader->facts.middles, record_window(record));
        reader->facts.finished |= record->type == RECORD_TOTAL;
    }
}

struct file_reader *reader_open(const char *path, bool thorough, struct error *error)
{
    struct file_reader *reader = allocate(1, sizeof(*reader));
    struct container container;
    struct record record;

    if (open_container(&reader->file, &container, path, error) < 0) {
        free(reader);
        return NULL;
    }
    container.lazy = !thorough;
    while (!is_overfull(reader) && container_next(&container, &record))
        add_record(reader, &record, thorough);
    if (is_overfull(reader)) {
        reader_close(reader);
        fail(error, ERROR_BAD_INPUT, "over the limit of %u records and names; leave it out",
             MOST_ITEMS);
        return NULL;
    }
    reader->facts.damaged_places += container.damaged_places;
    reader->facts.damaged_bytes += container.damaged_bytes;
    reader->facts.torn = container.torn;
    for (uint32_t number = 0; number < FIRST_NAMED_NUMBER; number++)
        reader->placeholders[number] = placeholder_identity(number);
    return reader;
}

void reader_close(struct file_reader *reader)
{
    if (!reader)
        return;
    for (size_t number = 0; number < reader->party_count; number++) {
        for (struct description *at = reader->descriptions[number], *next; at; at = next) {
            next = at->earlier;
            identity_release(at->identity);
            free(at);
        }
    }
    for (size_t number = 0; number < FIRST_NAMED_NUMBER; number++)
        identity_release(reader->placeholders[number]);
    free(reader->descriptions);
    free(reader->items);
    file_unmap(&reader->file);
    free(reader);
}

const struct reader_facts *reader_facts(const struct file_reader *reader)
{
    return &reader->facts;
}

bool reader_has_shrunk(const struct file_reader *reader)
{
    return file_has_shrunk(&reader->file);
}

/*
 * A minute or total is written after the records that it adds up. Walking backwards thus meets the
 * largest record that fits first, and any record that reaches past its start is already counted.
 */
void reader_visit(struct file_reader *reader, struct window window, struct visitor *visitor)
{
    int64_t counted_from_ms = LAST_TIME_MS;

    for (size_t i = reader->item_count; i-- > 0;) {
        struct file_record *item = &reader->items[i];
        const struct record *record = &item->record;

        if (item->soundness == DAMAGED || !holds_intervals(record))
            continue;
        struct window times = record_window(record);
        bool fits = record->type == RECORD_SECONDS
                        ? windows_overlap(times, window)
                        : times.since_ms >= window.since_ms && times.until_ms <= window.until_ms;
        if (!fits || times.until_ms > counted_from_ms || !is_sound(reader, item))
            continue;
        counted_from_ms = times.since_ms;
        if (!(record->type == RECORD_SECONDS ? seconds_read(record, window, visitor)
                                             : summary_read(record, visitor)))
            mark_damaged(reader, item);
    }
}

uint32_t reader_party_count(const struct file_reader *reader)
{
    return (uint32_t)reader->party_count;
}

const struct description *reader_descriptions(const struct file_reader *reader, uint32_t number)
{
    return reader->descriptions[number];
}

const struct identity *reader_identity(struct file_reader *reader, uint64_t number,
                                       int64_t until_ms)
{
    if (number < FIRST_NAMED_NUMBER)
        return reader->placeholders[number];

    const struct description *at =
        number < reader->party_count ? reader->descriptions[number] : NULL;
    while (at && at->earlier && at->since_ms >= until_ms)
        at = at->earlier;
    return at ? at->identity : reader->placeholders[0];
}

static struct file_record *next_record(struct file_reader *reader, size_t *at,
                                       enum record_type type, int64_t until_ms)
{
    while (*at < reader->item_count) {
        struct file_record *item = &reader->items[(*at)++];

        if (item->record.type == type && item->record.time_ms < until_ms && is_sound(reader, item))
            return item;
    }
    return NULL;
}

static const struct identity *latest_identity(void *reader, uint64_t number)
{
    return reader_identity(reader, number, LAST_TIME_MS);
}

struct incident *reader_next_incident(struct file_reader *reader, size_t *at, int64_t until_ms)
{
    for (struct file_record *item; (item = next_record(reader, at, RECORD_INCIDENT, until_ms));) {
        struct incident *incident = incident_decode(&item->record, latest_identity, reader);

        if (incident)
            return incident;
        mark_damaged(reader, item);
    }
    return NULL;
}

bool reader_next_note(struct file_reader *reader, size_t *at, int64_t until_ms,
                      struct recorder_note *note)
{
    const struct file_record *item = next_record(reader, at, RECORD_NOTE, until_ms);

    if (!item)
        return false;

    struct decoder in = decoder_of(item->record.payload, item->record.size);
    note->time_ms = item->record.time_ms;
    note->kind = (unsigned)decode_number(&in);
    note->amount = decode_signed(&in) % LAST_TIME_MS;
    return true;
}
