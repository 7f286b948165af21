/* Unpacks xz as .gnu_debugdata holds it: one stream, with LZMA2 as its only filter. Pure. */
#pragma once

#include "base/codec.h"

/* A chunk holds up to 64 KiB of input, and can cost a reset of all probabilities. */
#define XZ_MAX_CHUNKS 4096

/*
 * Appends to `out`, which the caller frees. False if the input is malformed, or gives more than
 * `most` bytes. Checksums are not verified, since whoever wrote the data wrote them too.
 */
bool xz_unpack(const void *bytes, size_t size, size_t most, struct encoder *out);
