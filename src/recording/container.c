#include "recording/container.h"

#include "base/crc.h"
#include "base/units.h"

#include <string.h>

/* As in PNG, the high bit and the line ends reveal a transfer in text mode. */
static const uint8_t signature[12] = {0x89, 'S', 'C', 'H', 'E', 'D', 'B', 'L', '\r', '\n', 0x1a, 0};
/* Names hold no NUL, so a tenant cannot forge a marker for the search after damage to find. */
static const uint8_t marker[3] = {0xf5, 0, 0xb1};

enum {
    HEADER_CONTENT = 12,
    HEADER_VERSION = 14,
    HEADER_CRC = 16
};
enum {
    AT_TYPE = 3,
    AT_SIZE = 4,
    AT_TIME = 8,
    AT_SPAN = 16,
    AT_PAYLOAD_CRC = 20,
    AT_CRC = 24
};

/* How far into a file with no sound header the first record is looked for. */
#define HEADERLESS_SEARCH_BYTES (1u << 20)

static bool crc_follows(const uint8_t *bytes, size_t size)
{
    return load_fixed(bytes + size, 4) == crc32_of(bytes, size);
}

void container_put_header(struct encoder *file, enum content content, uint16_t version)
{
    uint8_t header[CONTAINER_HEADER_SIZE];

    memcpy(header, signature, sizeof(signature));
    store_fixed(header + HEADER_CONTENT, 2, content);
    store_fixed(header + HEADER_VERSION, 2, version);
    store_fixed(header + HEADER_CRC, 4, crc32_of(header, HEADER_CRC));
    encode_bytes(file, header, sizeof(header));
}

void container_put_record(struct encoder *file, const struct record *record)
{
    uint8_t header[RECORD_HEADER_SIZE];

    memcpy(header, marker, sizeof(marker));
    header[AT_TYPE] = record->type;
    store_fixed(header + AT_SIZE, 4, record->size);
    store_fixed(header + AT_TIME, 8, (uint64_t)record->time_ms);
    store_fixed(header + AT_SPAN, 4, record->span_ms);
    store_fixed(header + AT_PAYLOAD_CRC, 4, crc32_of(record->payload, record->size));
    store_fixed(header + AT_CRC, 4, crc32_of(header, AT_CRC));
    encode_bytes(file, header, sizeof(header));
    encode_bytes(file, record->payload, record->size);
}

static bool marker_at(const struct container *container, size_t offset)
{
    return container->size - offset >= RECORD_HEADER_SIZE &&
           memcmp(container->bytes + offset, marker, sizeof(marker)) == 0;
}

static bool record_starts_at(const struct container *container, size_t offset)
{
    return marker_at(container, offset) && crc_follows(container->bytes + offset, AT_CRC) &&
           load_fixed(container->bytes + offset + AT_SIZE, 4) <= RECORD_MAX_SIZE;
}

/* The offset of the first sound record header in [from, limit), or else `limit`. */
static size_t find_record(const struct container *container, size_t from, size_t limit)
{
    while (from < limit) {
        const uint8_t *found = memchr(container->bytes + from, marker[0], limit - from);
        if (!found)
            break;
        from = (size_t)(found - container->bytes);
        if (record_starts_at(container, from))
            return from;
        from++;
    }
    return limit;
}

static int open_headerless(struct container *container, struct error *error)
{
    size_t limit = min_u64(container->size, HEADERLESS_SEARCH_BYTES);

    if (container->size < CONTAINER_HEADER_SIZE)
        return fail(error, ERROR_BAD_INPUT, "%s",
                    container->size ? "too short to be a recording" : "the file is empty");
    if (container->bytes[0] == 0x1f && container->bytes[1] == 0x8b)
        return fail(error, ERROR_BAD_INPUT, "compressed with gzip; unpack it first");
    /* An archive of recordings would read as one damaged file, with all its hosts confused. */
    if (memmem(container->bytes + 1, limit - 1, signature, sizeof(signature)))
        return fail(error, ERROR_BAD_INPUT, "an archive of recordings; unpack it first");
    container->offset = find_record(container, 0, limit);
    if (container->offset == limit)
        return fail(error, ERROR_BAD_INPUT, "not a schedblame recording");
    container->damaged_places = 1;
    container->damaged_bytes = container->offset;
    return 0;
}

static const char *reader_of(uint64_t content)
{
    if (content == CONTENT_INTERVALS)
        return "schedblame report";
    if (content == CONTENT_BLAME)
        return "schedblame --replay";
    return content == CONTENT_WHY ? "schedblame why --replay" : "a newer schedblame";
}

int container_open(struct container *container, const void *bytes, size_t size,
                   enum content content, uint16_t newest_version, struct error *error)
{
    *container = (struct container){.bytes = bytes, .size = size, .version = newest_version};
    if (size < CONTAINER_HEADER_SIZE || memcmp(bytes, signature, sizeof(signature)) != 0 ||
        !crc_follows(bytes, HEADER_CRC))
        return open_headerless(container, error);

    uint64_t found = load_fixed(container->bytes + HEADER_CONTENT, 2);
    if (found != content)
        return fail(error, ERROR_BAD_INPUT, "another kind of recording; read it with %s",
                    reader_of(found));
    container->version = (uint16_t)load_fixed(container->bytes + HEADER_VERSION, 2);
    if (container->version > newest_version)
        return fail(error, ERROR_UNSUPPORTED,
                    "written in format %u, and this schedblame reads up to %u; use a newer one",
                    container->version, newest_version);
    container->offset = CONTAINER_HEADER_SIZE;
    return 0;
}

bool record_is_intact(const struct record *record)
{
    const uint8_t *header = record->payload - RECORD_HEADER_SIZE;

    return load_fixed(header + AT_PAYLOAD_CRC, 4) == crc32_of(record->payload, record->size);
}

/* Reads the record at the offset, or says where the search for the next one should start. */
static bool take_record(struct container *container, struct record *record, size_t *resume)
{
    const uint8_t *header = container->bytes + container->offset;
    size_t start = container->offset + RECORD_HEADER_SIZE;

    *resume = container->offset + 1;
    if (!record_starts_at(container, container->offset)) {
        container->torn = start > container->size;
        return false;
    }
    *record = (struct record){.type = header[AT_TYPE],
                              .time_ms = (int64_t)load_fixed(header + AT_TIME, 8),
                              .span_ms = (uint32_t)load_fixed(header + AT_SPAN, 4),
                              .payload = header + RECORD_HEADER_SIZE,
                              .size = load_fixed(header + AT_SIZE, 4)};
    container->torn = record->size > container->size - start;
    if (container->torn)
        return false;

    /* A record cut short by a full disk has later ones inside its stated size. */
    size_t end = start + record->size;
    if ((container->lazy && marker_at(container, end)) || record_is_intact(record)) {
        container->offset = end;
        return true;
    }
    /* Past a limit, skip a bad record whole: nested headers would take quadratic time. */
    container->bad_crc_bytes += record->size;
    if (container->bad_crc_bytes / 4 > container->size)
        *resume = end;
    return false;
}

bool container_next(struct container *container, struct record *record)
{
    for (bool counted = false; container->offset < container->size; counted = true) {
        size_t resume;
        if (take_record(container, record, &resume))
            return true;
        resume = find_record(container, resume, container->size);
        container->damaged_places += !counted;
        container->damaged_bytes += resume - container->offset;
        container->offset = resume;
    }
    return false;
}
