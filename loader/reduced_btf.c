#include "loader/reduced_btf.h"

#include <string.h>

const void *reduced_btf_find(const void *bundle, size_t bundle_size, const char *release,
                             size_t *size)
{
    struct reduced_btf entry;

    for (size_t at = 0; at + sizeof(entry) <= bundle_size; at += ((size_t)entry.size + 7) / 8 * 8) {
        memcpy(&entry, (const char *)bundle + at, sizeof(entry));
        at += sizeof(entry);
        if (entry.size > bundle_size - at)
            break;
        if (strncmp(entry.release, release, sizeof(entry.release)) == 0) {
            *size = entry.size;
            return (const char *)bundle + at;
        }
    }
    return NULL;
}
