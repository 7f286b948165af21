/* Compresses a BPF object as loader/packed.h describes. The caller frees the result. */
#pragma once

#include "base/error.h"

#include <stddef.h>

void *pack_bytes(const void *bytes, size_t size, size_t *packed_size);
/* Also leaves out the source lines, and checks that the loader sees the same object as before. */
void *pack_object(const void *elf, size_t size, size_t *packed_size, struct error *error);
