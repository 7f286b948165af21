/* Cuts a kernel's megabytes of BTF down to the kilobytes that some BPF objects need. */
#pragma once

#include "loader/loader.h"

/* Returns raw BTF for the caller to free. Fails if any CO-RE relocation would change. */
void *btf_reduce(const struct btf *kernel, struct object *const *objects, size_t object_count,
                 size_t *size, struct error *error);
