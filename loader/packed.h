/*
 * The form in which objects are embedded; btf/pack.c writes it. Unrolled code repeats itself, so
 * plain LZ77 suffices. Numbers are LEB128. After the magic come the unpacked size and sequences of
 *
 *     literal count, the literals, match length, match distance
 *
 * until the size is reached, which may be before a sequence's match. Last come the number of
 * relocation tables, and the offset and row count of each. In those tables the first 32 bits of a
 * row are the difference from the row before: the offsets there only rise, and would never repeat.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PACKED_MAGIC "\177LZ1"
#define PACKED_MAGIC_SIZE 4
#define PACKED_ROW_BYTES 16
#define MAX_OBJECT_BYTES (16 << 20)

bool is_packed(const void *bytes, size_t size);
/* Returns memory for the caller to free, or NULL if the bytes are truncated or corrupt. */
void *unpack(const void *packed, size_t packed_size, size_t *size);
