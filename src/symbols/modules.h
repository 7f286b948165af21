/* The files and JIT regions that code comes from, each opened once for all processes. */
#pragma once

#include "base/index.h"
#include "symbols/image.h"
#include "symbols/mappings.h"
#include "symbols/timed_call.h"

/* A process can map any number of files. Past this size, new ones share the module "[unlisted]". */
#define MODULES_MAX_LISTED_BYTES (64 << 20)

struct module {
    char *path;       /* as its process saw it */
    const char *name; /* the last component of the path */
    uint64_t inode;
    bool is_jit;
    bool is_opened;
    struct image *image, *debug;
    int perf_map_fd;    /* or -1 */
    int jit_process_fd; /* /proc/PID, which is safe from reuse of the pid; or -1 */
    char *perf_map;
    struct symbol_table symbols;
    bool has_symbols;
};

/* Start with the first two fields and zeroes. */
struct modules {
    int host_root;
    int debug_directory; /* or -1 */
    struct module **all;
    size_t count, room;
    struct index by_key;
    size_t listed_bytes;
    struct timed_calls calls;
};

void modules_free(struct modules *modules);

/* Returns the module's index in `all`. JIT code is per process, and `owner` identifies that. */
uint32_t modules_add(struct modules *modules, const struct mapped_code *code, uint64_t owner);

/* Reads the module's files early, before its process can exit. See read_images(). */
void module_open(struct modules *modules, struct module *module, const struct mapping *mapping,
                 uint32_t pid, uint32_t parent_pid);

/* The function at a file offset (a JIT: an address), or "libc.so.6+0x2724a". Free the result. */
char *module_function(struct modules *modules, struct module *module, uint64_t offset);
bool module_is_in(struct modules *modules, struct module *module, uint64_t offset,
                  const char *name);
bool module_is_go(const struct module *module);
