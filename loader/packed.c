#include "loader/packed.h"

#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct input {
    const uint8_t *next, *end;
};

static bool take_number(struct input *input, size_t most, size_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 32 && input->next < input->end; shift += 7) {
        *number |= (size_t)(*input->next & 0x7f) << shift;
        if (!(*input->next++ & 0x80))
            return *number <= most;
    }
    return false;
}

static bool take_steps(struct input *input, uint8_t *bytes, size_t size)
{
    for (size_t at = 0, count, distance; at < size;) {
        if (!take_number(input, size - at, &count) || count > (size_t)(input->end - input->next))
            return false;
        memcpy(bytes + at, input->next, count);
        input->next += count;
        at += count;
        if (at == size)
            break;
        if (!take_number(input, size - at, &count) || !take_number(input, at, &distance))
            return false;
        /* Byte by byte, since a copy may overlap what it makes. */
        for (; count; count--, at++)
            bytes[at] = bytes[at - distance];
    }
    return true;
}

static bool take_tables(struct input *input, uint8_t *bytes, size_t size)
{
    size_t tables, at, count;

    if (!take_number(input, size, &tables))
        return false;
    while (tables--) {
        if (!take_number(input, size, &at) ||
            !take_number(input, (size - at) / PACKED_ROW_BYTES, &count))
            return false;
        for (uint32_t sum = 0, rise; count; count--, at += PACKED_ROW_BYTES) {
            memcpy(&rise, bytes + at, sizeof(rise));
            sum += rise;
            memcpy(bytes + at, &sum, sizeof(sum));
        }
    }
    return input->next == input->end;
}

bool is_packed(const void *bytes, size_t size)
{
    return size >= PACKED_MAGIC_SIZE && memcmp(bytes, PACKED_MAGIC, PACKED_MAGIC_SIZE) == 0;
}

void *unpack(const void *packed, size_t packed_size, size_t *size)
{
    if (!is_packed(packed, packed_size))
        return NULL;
    struct input input = {(const uint8_t *)packed + PACKED_MAGIC_SIZE,
                          (const uint8_t *)packed + packed_size};
    if (!take_number(&input, MAX_OBJECT_BYTES, size))
        return NULL;
    uint8_t *bytes = allocate(*size, 1);
    if (take_steps(&input, bytes, *size) && take_tables(&input, bytes, *size))
        return bytes;
    free(bytes);
    return NULL;
}
