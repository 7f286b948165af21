#include "base/codec.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_NUMBER 10

static uint8_t *reserve_bytes(struct encoder *encoder, size_t size)
{
    if (!encoder->bytes || encoder->capacity - encoder->size < size)
        encoder->bytes = reserve(encoder->bytes, &encoder->capacity, encoder->size + size, 1);
    return encoder->bytes + encoder->size;
}

void encode_bytes(struct encoder *encoder, const void *bytes, size_t size)
{
    if (size)
        memcpy(reserve_bytes(encoder, size), bytes, size);
    encoder->size += size;
}

void encode_number(struct encoder *encoder, uint64_t number)
{
    uint8_t *at = reserve_bytes(encoder, LONGEST_NUMBER);

    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    encoder->size = (size_t)(at - encoder->bytes);
}

void encode_signed(struct encoder *encoder, int64_t number)
{
    encode_number(encoder, number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1);
}

void encode_real(struct encoder *encoder, double number)
{
    uint64_t bits;

    number = isfinite(number) ? number : 0;
    memcpy(&bits, &number, sizeof(bits));
    store_fixed(reserve_bytes(encoder, sizeof(bits)), sizeof(bits), bits);
    encoder->size += sizeof(bits);
}

void encode_text(struct encoder *encoder, const char *text)
{
    size_t length = strlen(text);

    encode_number(encoder, length);
    encode_bytes(encoder, text, length);
}

void encoder_free(struct encoder *encoder)
{
    free(encoder->bytes);
    *encoder = (struct encoder){0};
}

int64_t decode_signed(struct decoder *decoder)
{
    uint64_t code = decode_number(decoder);

    return (int64_t)(code & 1 ? ~(code >> 1) : code >> 1);
}

double decode_real(struct decoder *decoder)
{
    const uint8_t *bytes = decode_bytes(decoder, sizeof(double));
    uint64_t bits = bytes ? load_fixed(bytes, sizeof(bits)) : 0;
    double number;

    memcpy(&number, &bits, sizeof(number));
    return isfinite(number) ? number : (double)decoder_fail(decoder);
}

const uint8_t *decode_bytes(struct decoder *decoder, size_t size)
{
    const uint8_t *bytes = decoder->at;

    if (size > decoder_left(decoder)) {
        decoder_fail(decoder);
        return NULL;
    }
    if (size)
        decoder->at += size;
    return bytes;
}

void decode_text(struct decoder *decoder, char *text, size_t capacity)
{
    size_t length = decode_at_most(decoder, capacity - 1);
    const uint8_t *bytes = decode_bytes(decoder, length);

    if (!bytes || memchr(bytes, 0, length))
        length = decoder_fail(decoder);
    else
        memcpy(text, bytes, length);
    text[length] = '\0';
}

void store_fixed(uint8_t *bytes, size_t size, uint64_t number)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(number >> (8 * i));
}
