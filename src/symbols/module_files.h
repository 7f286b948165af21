/* Finds and reads a module's files. These can hang, so each is the job of a timed_call(). */
#pragma once

#include "symbols/image.h"
#include "symbols/mappings.h"

#include <limits.h>

#define PERF_MAP_MAX_BYTES (UINT64_C(128) << 20)

struct image_job {
    char path[PATH_MAX];
    uint64_t inode;
    struct mapping mapping;
    uint32_t pid, parent_pid;
    int host_root, debug_directory;
    uint64_t *spent_bytes;
    bool skips_map_files; /* which wait for the memory map's lock */
    /* The results. */
    bool is_found;
    struct image *image, *debug;
};

/*
 * Tries /proc/PID/map_files, which works for a deleted file, and then the path under the root of
 * the process, of its parent and of the host. A pid of 0 is skipped.
 */
void read_images(void *image_job);

struct perf_map_job {
    int process_fd; /* /proc/PID */
    int earlier_fd; /* read if the map can no longer be found; or -1 */
    bool wants_text;
    uint64_t *spent_bytes;
    /* The results, for the caller to close and free. */
    int fd;
    char *text;
    size_t size;
};

void read_perf_map(void *perf_map_job);
