/* Turns the tracer's rows into a profile's entries: scaled, symbolized, and merged if equal. */
#pragma once

#include "offcpu/symbolizer.h"

/* Start with `symbolizer` set up, its profile's options filled in, and zeroes. */
struct profile_builder {
    struct symbolizer symbolizer;
    struct index entries;
    struct index threads_by_row; /* each is an index */
    size_t entry_room;
    struct wait_row *runs;
    size_t run_count, run_room;
};

/* Before the rows. */
void profile_builder_add_thread(struct profile_builder *builder, struct row_thread pair);
/* `id` is the row's key in the tracer's map, or 0. */
void profile_builder_add_row(struct profile_builder *builder, uint64_t id,
                             const struct wait_row *row);
/* Adds a state that had lasted `ns` and was still going on when the window closed. */
void profile_builder_add_unfinished(struct profile_builder *builder, uint64_t task,
                                    const struct offcpu_thread *thread, uint64_t ns);
/* Completes the profile, and frees what the builder holds. */
void profile_builder_finish(struct profile_builder *builder);
