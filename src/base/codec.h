/* Numbers and strings as bytes. Reading never passes the end: it sets `failed` and yields zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A growing buffer. All zeroes is an empty one; set `size` to 0 to use it again. */
struct encoder {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
};

void encode_bytes(struct encoder *encoder, const void *bytes, size_t size);
/* LEB128: seven bits to a byte, the lowest first. */
void encode_number(struct encoder *encoder, uint64_t number);
/* Zigzag, so that small magnitudes are short. */
void encode_signed(struct encoder *encoder, int64_t number);
/* The eight bytes of IEEE 754, little-endian. An infinity or a NaN is stored as 0. */
void encode_real(struct encoder *encoder, double number);
/* Its length, then its bytes. */
void encode_text(struct encoder *encoder, const char *text);
void encoder_free(struct encoder *encoder);

struct decoder {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct decoder decoder_of(const void *bytes, size_t size)
{
    return (struct decoder){.at = bytes, .end = size ? (const uint8_t *)bytes + size : bytes};
}

static inline size_t decoder_left(const struct decoder *decoder)
{
    return (size_t)(decoder->end - decoder->at);
}

/* Marks the input as bad, and ends it. Returns 0. */
static inline uint64_t decoder_fail(struct decoder *decoder)
{
    decoder->failed = true;
    decoder->at = decoder->end;
    return 0;
}

/* Inline, because a report on many hosts decodes hundreds of millions of numbers. */
static inline uint64_t decode_number(struct decoder *decoder)
{
    uint64_t number = 0;

    for (unsigned shift = 0; shift < 64 && decoder->at != decoder->end; shift += 7) {
        uint8_t byte = *decoder->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    return decoder_fail(decoder);
}

/* Fails on a number above `most`. */
static inline uint64_t decode_at_most(struct decoder *decoder, uint64_t most)
{
    uint64_t number = decode_number(decoder);

    return number <= most ? number : decoder_fail(decoder);
}

/* The length of a list. It cannot exceed the bytes left, so it is safe to allocate by. */
static inline size_t decode_count(struct decoder *decoder)
{
    uint64_t count = decode_number(decoder);

    return count <= decoder_left(decoder) ? count : decoder_fail(decoder);
}

int64_t decode_signed(struct decoder *decoder);
/* Fails on an infinity or a NaN. */
double decode_real(struct decoder *decoder);
/* Points into the input; NULL if there are not that many. */
const uint8_t *decode_bytes(struct decoder *decoder, size_t size);
/* Always leaves a string in `text`. Fails if it does not fit, or holds a NUL. */
void decode_text(struct decoder *decoder, char *text, size_t capacity);

/* Little-endian, of 1 to 8 bytes. */
void store_fixed(uint8_t *bytes, size_t size, uint64_t number);

static inline uint64_t load_fixed(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;

#pragma GCC unroll 8
    for (size_t i = 0; i < size; i++)
        number |= (uint64_t)bytes[i] << (8 * i);
    return number;
}
