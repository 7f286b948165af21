/* The types embedded for kernels that ship none. btf/main.c writes this format. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* One after another, each followed by its raw BTF, padded to 8 bytes. */
struct reduced_btf {
    char release[68]; /* as `uname -r` prints it */
    uint32_t size;
};

/* NULL if the bundle has nothing for that release. */
const void *reduced_btf_find(const void *bundle, size_t bundle_size, const char *release,
                             size_t *size);
