#include "loader/packed.h"

#include "base/codec.h"
#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static bool take_sequences(struct decoder *in, uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size && !in->failed;) {
        size_t count = decode_at_most(in, size - at);
        const uint8_t *literals = decode_bytes(in, count);
        if (!literals)
            return false;
        memcpy(bytes + at, literals, count);
        at += count;
        if (at == size)
            break;
        count = decode_at_most(in, size - at);
        /* Byte by byte, since a match may overlap its own output. */
        for (size_t distance = decode_at_most(in, at); count; count--, at++)
            bytes[at] = bytes[at - distance];
    }
    return !in->failed;
}

static bool take_tables(struct decoder *in, uint8_t *bytes, size_t size)
{
    for (size_t tables = decode_at_most(in, size); tables && !in->failed; tables--) {
        size_t at = decode_at_most(in, size);
        size_t rows = decode_at_most(in, (size - at) / PACKED_ROW_BYTES);
        for (uint32_t sum = 0, delta; rows; rows--, at += PACKED_ROW_BYTES) {
            memcpy(&delta, bytes + at, sizeof(delta));
            sum += delta;
            memcpy(bytes + at, &sum, sizeof(sum));
        }
    }
    return !in->failed && !decoder_left(in);
}

bool is_packed(const void *bytes, size_t size)
{
    return size >= PACKED_MAGIC_SIZE && memcmp(bytes, PACKED_MAGIC, PACKED_MAGIC_SIZE) == 0;
}

void *unpack(const void *packed, size_t packed_size, size_t *size)
{
    if (!is_packed(packed, packed_size))
        return NULL;
    struct decoder in = decoder_of(packed, packed_size);
    decode_bytes(&in, PACKED_MAGIC_SIZE);
    *size = decode_at_most(&in, MAX_OBJECT_BYTES);
    uint8_t *bytes = allocate(*size, 1);
    if (take_sequences(&in, bytes, *size) && take_tables(&in, bytes, *size))
        return bytes;
    free(bytes);
    return NULL;
}
