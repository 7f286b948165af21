/* Copies each CPU's log out of the kernel, which may be overwriting it. */
#pragma once

#include "blame/sampler.h"
#include "loader/loader.h"
#include "os/cpus.h"

/* How many CPUs have a log, and how large. */
struct log_shape {
    uint32_t cpu_count, online_cpus, online_batches; /* see log_place_of() */
};

/* Must give the batch to the reducer, as reducer_take_batch() takes it. */
typedef void batch_taker(void *context, uint32_t cpu, const union batch *batch, uint32_t end);

struct log_reader {
    const struct reducer *reducer;
    batch_taker *take;
    void *context;
    struct sampler sampler;
    struct stratum *strata;
    struct batch_times *times;
    struct map *cpus, *batches;
    const struct cpu_state *mapped_cpus; /* NULL where the kernel cannot map them */
    const union batch *mapped_batches;
    struct log_shape shape;
    union batch copy;
};

/* `buffer_kib` is each online CPU's share; 0 chooses by their number. Others get the least. */
struct log_shape log_shape_for(unsigned buffer_kib, const struct cpu_list *online,
                               const struct cpu_list *present, uint32_t possible);

/* With no `object`, the caller points the reader at rings in memory. */
void log_reader_open(struct log_reader *reader, const struct object *object, struct log_shape shape,
                     const struct reducer *reducer, batch_taker *take, void *context);
void log_reader_close(struct log_reader *reader);
/* How far the CPU has written. */
uint64_t log_reader_cursor(const struct log_reader *reader, uint32_t cpu);
/*
 * Hands over what the reducer has not had and is still there, up to the cursor. A `scan` is given
 * at a cut. Otherwise --sample holds back the newest batches, which a long wait may yet reach into.
 */
void log_reader_feed(struct log_reader *reader, uint32_t cpu, uint64_t cursor,
                     const struct rq_scan *scan);
