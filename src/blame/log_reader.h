/* Copies each CPU's log out of the kernel, which may be overwriting it. */
#pragma once

#include "blame/reducer.h"
#include "loader/loader.h"
#include "os/cpus.h"

/* How many CPUs have a log, and how large. */
struct log_shape {
    uint32_t cpu_count, online_cpus, online_batches; /* see log_place_of() */
};

struct log_reader {
    struct map *cpus, *batches;
    const struct cpu_state *mapped_cpus; /* NULL where the kernel cannot map them */
    const union batch *mapped_batches;
    struct log_shape shape;
    union batch copy;
};

/* `buffer_kib` is each online CPU's share; 0 chooses by their number. Others get the least. */
struct log_shape log_shape_for(unsigned buffer_kib, const struct cpu_list *online,
                               const struct cpu_list *present, uint32_t possible);

void log_reader_open(struct log_reader *reader, const struct object *object,
                     struct log_shape shape);
/* How far the CPU has written. */
uint64_t log_reader_cursor(const struct log_reader *reader, uint32_t cpu);
/* Gives the reducer all that it has not had and that is still there, up to the cursor. */
void log_reader_feed(struct log_reader *reader, struct reducer *reducer, uint32_t cpu,
                     uint64_t cursor);
