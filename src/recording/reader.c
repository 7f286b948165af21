#include "recording/reader.h"

#include "base/index.h"
#include "base/memory.h"
#include "recording/seconds.h"
#include "recording/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_GIB 4
/* Records and descriptions of parties: each takes more memory than it takes of the file. */
#define MOST_ITEMS (1u << 21)

enum soundness {
    UNCHECKED,
    SOUND,
    DAMAGED,
};

struct piece {
    struct record record;
    enum soundness soundness;
};

struct description {
    const struct identity *identity;
    int64_t since_ms;
    struct description *earlier;
};

struct reader {
    struct mapped_file file;
    struct reader_facts facts;
    struct piece *pieces;
    size_t piece_count, piece_capacity;
    struct description **descriptions; /* by number, the latest first */
    size_t party_count, party_capacity, description_count;
    const struct identity *stand_ins[FIRST_NAMED_NUMBER];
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

static void widen(struct window *window, struct window more)
{
    if (!window->until_ms || more.since_ms < window->since_ms)
        window->since_ms = more.since_ms;
    if (more.until_ms > window->until_ms)
        window->until_ms = more.until_ms;
}

/* With both copies of its origin lost, a file is known by its name and its first bytes. */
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

int file_card_read(struct file_card *card, const char *path, struct error *error)
{
    struct mapped_file file;
    struct container container;
    struct record record;
    bool found = false;

    if (open_container(&file, &container, path, error) < 0)
        return -1;
    *card = (struct file_card){.size = file.size};
    while (!found && container_next(&container, &record)) {
        struct decoder in = decoder_of(record.payload, record.size);

        if (!record_is_datable(&record))
            continue;
        if (record.type == RECORD_ORIGIN) {
            origin_decode(&in, &card->origin);
            found = !in.failed;
        }
        if (found || holds_intervals(&record))
            widen(&card->times, record_window(&record));
    }
    if (!found)
        guess_origin(&card->origin, path, &file);
    file_unmap(&file);
    return card->times.until_ms ? 0 : fail(error, ERROR_BAD_INPUT, "no whole record is left in it");
}

static void condemn(struct reader *reader, struct piece *piece)
{
    piece->soundness = DAMAGED;
    reader->facts.damaged_places++;
    reader->facts.damaged_bytes += RECORD_HEADER_SIZE + piece->record.size;
}

static bool is_sound(struct reader *reader, struct piece *piece)
{
    if (piece->soundness == UNCHECKED && record_is_intact(&piece->record))
        piece->soundness = SOUND;
    else if (piece->soundness == UNCHECKED)
        condemn(reader, piece);
    return piece->soundness == SOUND;
}

static void add_description(struct reader *reader, size_t number, int64_t since_ms,
                            struct decoder in)
{
    while (reader->party_count <= number)
        *APPEND(reader->descriptions, reader->party_count, reader->party_capacity) = NULL;

    /* They come in order of time, so one that is no later is the second copy. */
    struct description *latest = reader->descriptions[number];
    const struct identity *identity =
        latest && latest->since_ms >= since_ms ? NULL : identity_decode(&in);
    if (identity) {
        reader->description_count++;
        reader->descriptions[number] = allocate(1, sizeof(*latest));
        *reader->descriptions[number] = (struct description){identity, since_ms, latest};
    }
}

static bool is_overfull(const struct reader *reader)
{
    return reader->piece_count + reader->description_count > MOST_ITEMS;
}

static bool read_names(struct reader *reader, const struct record *record)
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

static void add_piece(struct reader *reader, const struct record *record, bool checked)
{
    struct piece *piece = APPEND(reader->pieces, reader->piece_count, reader->piece_capacity);

    *piece = (struct piece){*record, checked ? SOUND : UNCHECKED};
    if (!record_is_datable(record) ||
        (record->type == RECORD_NAMES && is_sound(reader, piece) && !read_names(reader, record))) {
        condemn(reader, piece);
    } else if (holds_intervals(record)) {
        widen(&reader->facts.middles, record_window(record));
        reader->facts.finished |= record->type == RECORD_TOTAL;
    }
}

struct reader *reader_open(const char *path, bool thorough, struct error *error)
{
    struct reader *reader = allocate(1, sizeof(*reader));
    struct container container;
    struct record record;

    if (open_container(&reader->file, &container, path, error) < 0) {
        free(reader);
        return NULL;
    }
    container.lazy = !thorough;
    while (!is_overfull(reader) && container_next(&container, &record))
        add_piece(reader, &record, thorough);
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
        reader->stand_ins[number] = stand_in_identity(number);
    return reader;
}

void reader_close(struct reader *reader)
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
        identity_release(reader->stand_ins[number]);
    free(reader->descriptions);
    free(reader->pieces);
    file_unmap(&reader->file);
    free(reader);
}

const struct reader_facts *reader_facts(const struct reader *reader)
{
    return &reader->facts;
}

/*
 * A sum follows what it adds up. So from the end backwards, the largest piece that fits comes
 * first, and whatever reaches past the start of the last piece taken has been counted.
 */
void reader_visit(struct reader *reader, struct window window, struct visitor *visitor)
{
    int64_t counted_from_ms = LAST_TIME_MS;

    for (size_t i = reader->piece_count; i-- > 0;) {
        struct piece *piece = &reader->pieces[i];
        const struct record *record = &piece->record;

        if (piece->soundness == DAMAGED || !holds_intervals(record))
            continue;
        struct window times = record_window(record);
        bool fits = record->type == RECORD_SECONDS
                        ? windows_overlap(times, window)
                        : times.since_ms >= window.since_ms && times.until_ms <= window.until_ms;
        if (!fits || times.until_ms > counted_from_ms || !is_sound(reader, piece))
            continue;
        counted_from_ms = times.since_ms;
        if (!(record->type == RECORD_SECONDS ? seconds_read(record, window, visitor)
                                             : summary_read(record, visitor)))
            condemn(reader, piece);
    }
}

uint32_t reader_party_count(const struct reader *reader)
{
    return (uint32_t)reader->party_count;
}

const struct identity *reader_identity(struct reader *reader, uint64_t number, int64_t until_ms)
{
    if (number < FIRST_NAMED_NUMBER)
        return reader->stand_ins[number];

    const struct description *at =
        number < reader->party_count ? reader->descriptions[number] : NULL;
    while (at && at->earlier && at->since_ms >= until_ms)
        at = at->earlier;
    return at ? at->identity : reader->stand_ins[0];
}

static struct piece *next_piece(struct reader *reader, size_t *at, enum record_type type,
                                int64_t until_ms)
{
    while (*at < reader->piece_count) {
        struct piece *piece = &reader->pieces[(*at)++];

        if (piece->record.type == type && piece->record.time_ms < until_ms &&
            is_sound(reader, piece))
            return piece;
    }
    return NULL;
}

static const struct identity *latest_identity(void *reader, uint64_t number)
{
    return reader_identity(reader, number, LAST_TIME_MS);
}

struct incident *reader_next_incident(struct reader *reader, size_t *at, int64_t until_ms)
{
    for (struct piece *piece; (piece = next_piece(reader, at, RECORD_INCIDENT, until_ms));) {
        struct incident *incident = incident_decode(&piece->record, latest_identity, reader);

        if (incident)
            return incident;
        condemn(reader, piece);
    }
    return NULL;
}

bool reader_next_note(struct reader *reader, size_t *at, int64_t until_ms, struct note *note)
{
    const struct piece *piece = next_piece(reader, at, RECORD_NOTE, until_ms);

    if (!piece)
        return false;

    struct decoder in = decoder_of(piece->record.payload, piece->record.size);
    note->time_ms = piece->record.time_ms;
    note->kind = (unsigned)decode_number(&in);
    note->amount = decode_signed(&in) % LAST_TIME_MS;
    return true;
}
