/*
 * Loads BPF objects over raw bpf(2) and perf_event_open(2). A function that takes an error returns
 * -1 or NULL and fills it. Everything is held by close-on-exec descriptors and nothing is pinned,
 * so the kernel unloads it all however the process ends.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct btf;
struct map;
struct object;
struct rings;

/* Fails if privilege, lockdown or seccomp rules out tracing, before anything is tried. */
int loader_check_allowed(struct error *error);
/* Checks only the capabilities and the user namespace. */
int loader_check_privilege(struct error *error);
/* Call before installing our seccomp filter, so that a later EPERM is not blamed on that filter. */
void loader_note_inherited_filter(void);

/* Takes an ELF file, plain or packed. The bytes must outlive the object. */
struct object *object_open(const void *elf, size_t size, struct error *error);
void object_close(struct object *object);

/* Between open and load. Programs are named by their C function, maps by their variable. */
int object_set_constant(struct object *object, const char *name, uint64_t value,
                        struct error *error);
struct constant_value {
    const char *name;
    uint64_t value;
};
int object_set_constants(struct object *object, const struct constant_value *constants,
                         size_t count, struct error *error);
int object_resize_map(struct object *object, const char *name, uint32_t entries,
                      struct error *error);
int object_skip_program(struct object *object, const char *name, struct error *error);
/*
 * If this program cannot be loaded, object_load() goes on without it and object_attach() gives the
 * reason as ERROR_UNSUPPORTED. fentry and fexit programs are always optional.
 */
int object_optional_program(struct object *object, const char *name, struct error *error);
/* Reads verifier_steps from the log, for kernels before 5.16. This slows the load. */
void object_count_verifier_steps(struct object *object);

/* Creates the maps, applies CO-RE relocations against `types`, and loads the programs. */
int object_load(struct object *object, const struct btf *types, struct error *error);

/* Attaches a program to the hook in its section's name. ERROR_UNSUPPORTED: no such hook. */
int object_attach(struct object *object, const char *program, struct error *error);
/* Runs a "perf_event" program every `period_ns` on each CPU that is online now. */
int object_attach_clock(struct object *object, const char *program, uint64_t period_ns,
                        struct error *error);
void object_detach_all(struct object *object);
/* How many arguments a raw tracepoint passes, or -1 if BPF cannot attach to it here. */
int tracepoint_arity(const char *name);

/* All zero for a program that is not loaded. A figure that this kernel does not keep is 0. */
struct program_statistics {
    bool is_loaded;
    bool is_jited; /* by the JIT; otherwise the kernel interprets it */
    uint32_t instructions, verifier_steps;
    uint64_t runs, run_ns;     /* counted only while BPF statistics are enabled */
    uint64_t recursion_misses; /* events missed because it was already running on that CPU */
};

/* NULL past the last program. `kind` becomes "tracepoint", "fentry", "fexit" or "perf event". */
const char *object_program_hook(const struct object *object, size_t index, const char **kind);
int object_program_statistics(const struct object *object, const char *program,
                              struct program_statistics *statistics, struct error *error);
/* Has the kernel time every BPF program on the host, until the returned descriptor is closed. */
int loader_start_timing(struct error *error);

/* NULL if the object has no such map. The element calls return 0 or a negative errno. */
struct map *object_map(const struct object *object, const char *name);
int map_lookup(const struct map *map, const void *key, void *value);
int map_update(const struct map *map, const void *key, const void *value);
int map_delete(const struct map *map, const void *key);
int map_next_key(const struct map *map, const void *key, void *next);
/* Fails if an element call has ever failed, other than for an absent key or a full map. */
int object_check_maps(const struct object *object, struct error *error);
uint32_t map_entries(const struct map *map);
/* The values of a MAP_MMAPABLE array, read-only; NULL where the kernel cannot map them. */
const void *map_memory(struct map *map);

/* Each online CPU's part of `total`: a power of two, no more than `most`, and at least 16 KiB. */
size_t rings_share_bytes(size_t total, size_t most);
/*
 * A perf ring for each online CPU, whose reader wakes after `wake_bytes` (0: always). `bytes` is
 * rounded down to a power of two of pages, but a ring has at least one.
 */
struct rings *rings_open(struct map *map, size_t bytes, unsigned wake_bytes, struct error *error);
/*
 * Like rings_open(), for perf's records of every fork, exec, exit and executable mmap. The reader
 * gets a whole record, from its perf_event_header to the CLOCK_MONOTONIC time at its end.
 */
struct rings *rings_open_process_events(size_t bytes, unsigned wake_bytes, struct error *error);
void rings_close(struct rings *rings);
/* Gives a ring to each CPU that has come online, or come back, since the last call. */
int rings_follow_hotplug(struct rings *rings, struct error *error);
/* Becomes readable when a ring wakes its reader. */
int rings_fd(const struct rings *rings);
/* `record` is aligned to 8 bytes, and `size` may include up to 7 bytes of padding. */
typedef void rings_reader(void *context, int cpu, const void *record, size_t size);
/* Reads what every ring holds, and returns how many records the kernel reported as dropped. */
uint64_t rings_drain(struct rings *rings, rings_reader *reader, void *context);
/* Empties a hash map into the reader, by rising 64-bit key, with `cpu` -1. True if it was full. */
bool map_drain(const struct map *map, rings_reader *reader, void *context);
