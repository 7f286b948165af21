/*
 * The file format of recordings and captures: a header, then sized records with a CRC each. This
 * layer does not interpret payloads, and makes no system calls. See docs/recording-format.md.
 */
#pragma once

#include "base/codec.h"
#include "base/error.h"

#define CONTAINER_HEADER_SIZE 20
#define RECORD_HEADER_SIZE 28
#define RECORD_MAX_SIZE (64u << 20)

/* Each content numbers its own record types and versions, from 1. */
enum content {
    CONTENT_INTERVALS = 1, /* schedblame record */
    CONTENT_WHY = 2,       /* schedblame why --record */
    CONTENT_BLAME = 3,     /* schedblame --record */
};

struct record {
    uint8_t type; /* readers skip unknown types, and extra bytes at the end of a payload */
    /* The time that the payload covers; 0 for a record without one. */
    int64_t time_ms;
    uint32_t span_ms;
    const uint8_t *payload;
    size_t size;
};

/* Raise `version` only for a change that older readers would misread. */
void container_put_header(struct encoder *file, enum content content, uint16_t version);
/* The payload is at most RECORD_MAX_SIZE. Small items are best gathered into one record. */
void container_put_record(struct encoder *file, const struct record *record);

struct container {
    const uint8_t *bytes;
    size_t size;
    size_t offset;
    uint16_t version;
    /* Skips payload CRCs for speed. The caller then uses record_is_intact(). */
    bool lazy;

    size_t damaged_places;
    size_t damaged_bytes;
    bool torn; /* the last record is cut short, which counts as one of the damaged places */
    size_t bad_crc_bytes;
};

/*
 * Fails for a foreign file, another content, or a version above `newest_version`, with a text that
 * reads well after "FILE: ". A damaged header is only counted, if a sound record follows.
 */
int container_open(struct container *container, const void *bytes, size_t size,
                   enum content content, uint16_t newest_version, struct error *error);

/* Gives the next sound record, passing over damage and counting it. False at the end. */
bool container_next(struct container *container, struct record *record);

/* Checks the payload's CRC, which a lazy container has not done. */
bool record_is_intact(const struct record *record);
