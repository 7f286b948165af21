#pragma once

#include <stddef.h>
#include <stdint.h>

/* CRC-32 as in zlib, gzip and PNG, so that any language's library can check a recording. */
uint32_t crc32_of(const void *bytes, size_t size);
