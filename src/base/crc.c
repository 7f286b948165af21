#include "base/crc.h"

#include "base/codec.h"

#include <pthread.h>

#define POLYNOMIAL 0xedb88320u
#define STRIDE 16

/* tables[n][b] is what byte b contributes when n more bytes follow it in the stride. */
static uint32_t tables[STRIDE][256];

static void fill_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int following = 0; following < STRIDE; following++) {
            for (int bit = 0; bit < 8; bit++)
                crc = (crc >> 1) ^ (crc & 1 ? POLYNOMIAL : 0);
            tables[following][byte] = crc;
        }
    }
}

uint32_t crc32_of(const void *bytes, size_t size)
{
    static pthread_once_t filled = PTHREAD_ONCE_INIT;
    const uint8_t *at = bytes;
    uint32_t crc = UINT32_MAX;

    pthread_once(&filled, fill_tables);
    for (; size >= STRIDE; at += STRIDE, size -= STRIDE) {
        uint32_t head = crc ^ (uint32_t)load_fixed(at, 4);
        crc = 0;
#pragma GCC unroll 16
        for (int i = STRIDE - 1; i >= 0; i--)
            crc ^= tables[STRIDE - 1 - i][i < 4 ? (uint8_t)(head >> (8 * i)) : at[i]];
    }
    for (; size; at++, size--)
        crc = (crc >> 8) ^ tables[0][(uint8_t)(crc ^ *at)];
    return ~crc;
}
