#include "blame/log_reader.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_BATCHES = 2,
    MIN_KIB_PER_CPU = 128,
    MAX_KIB_PER_CPU = 2048,
    KIB_IN_ALL = 24576,
    /* A CPU that is plugged in gets the lowest free number. */
    SPARE_CPUS = 8,
    HELD_BACK_DIVISOR = 4,
};

struct batch_times {
    uint64_t opened_ns;
    uint64_t exact_from_ns; /* the earliest of this batch and all later ones */
};

struct log_shape log_shape_for(unsigned buffer_kib, const struct cpu_list *online,
                               const struct cpu_list *present, uint32_t possible)
{
    uint64_t share_kib =
        min_u64(MAX_KIB_PER_CPU, max_u64(MIN_KIB_PER_CPU, KIB_IN_ALL / online->limit));
    uint64_t kib = buffer_kib ? buffer_kib : share_kib;
    uint32_t batches = MIN_BATCHES;

    while (2 * (uint64_t)batches * sizeof(union batch) <= kib * 1024)
        batches *= 2;
    return (struct log_shape){(uint32_t)min_u64(possible, present->limit + SPARE_CPUS),
                              (uint32_t)online->limit, batches};
}

static struct log_place place_of(const struct log_reader *reader, uint32_t cpu)
{
    return log_place_of(cpu, reader->shape.online_cpus, reader->shape.online_batches);
}

void log_reader_open(struct log_reader *reader, const struct object *object, struct log_shape shape,
                     const struct reducer *reducer, batch_taker *take, void *context)
{
    reader->reducer = reducer;
    reader->take = take;
    reader->context = context;
    reader->sampler = (struct sampler){.share = 1, .random = clock_monotonic_ns()};
    reader->strata = allocate(shape.cpu_count, sizeof(*reader->strata));
    reader->times = allocate(max_u64(shape.online_batches, SPARE_BATCHES), sizeof(*reader->times));
    reader->shape = shape;
    if (!object)
        return;
    reader->cpus = object_map(object, "cpus");
    reader->batches = object_map(object, "batches");
    reader->mapped_cpus = map_memory(reader->cpus);
    reader->mapped_batches = map_memory(reader->batches);
}

void log_reader_close(struct log_reader *reader)
{
    free(reader->strata);
    free(reader->times);
}

uint64_t log_reader_cursor(const struct log_reader *reader, uint32_t cpu)
{
    struct cpu_state state;

    if (reader->mapped_cpus)
        return __atomic_load_n(&reader->mapped_cpus[cpu].cursor, __ATOMIC_ACQUIRE);
    return map_lookup(reader->cpus, &cpu, &state) == 0 ? state.cursor : 0;
}

static bool copy_batch(struct log_reader *reader, uint32_t cpu, uint64_t sequence, uint64_t from,
                       uint64_t end)
{
    struct log_place place = place_of(reader, cpu);
    uint32_t key = place.first + (sequence & (place.count - 1));

    /* A cursor that came by a system call was read with no barrier. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (!reader->mapped_batches)
        return map_lookup(reader->batches, &key, &reader->copy) == 0;
    const union batch *batch = &reader->mapped_batches[key];
    reader->copy.header = batch->header;
    memcpy(&reader->copy.entries[from], &batch->entries[from],
           (end - from) * sizeof(struct log_entry));
    return true;
}

/*
 * The writer overwrites a batch when it opens the one that comes a whole ring later. It opens that
 * only once fewer than HOOK_ENTRIES are left in the batch before.
 */
static bool is_intact(const struct log_reader *reader, uint32_t cpu, uint64_t sequence)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    uint64_t cursor = log_reader_cursor(reader, cpu);
    uint64_t in_danger = (sequence + place_of(reader, cpu).count) * BATCH_ENTRIES - HOOK_ENTRIES;

    return reader->copy.header.sequence == sequence && cursor <= in_danger;
}

/* With the samples that it lists. */
static bool copy_header(struct log_reader *reader, uint32_t cpu, uint64_t sequence)
{
    const struct batch_header *header = &reader->copy.header;

    if (!copy_batch(reader, cpu, sequence, 0, 0) || header->listed > MAX_GROUPS)
        return false;
    if (reader->mapped_batches)
        copy_batch(reader, cpu, sequence, 0, batch_first_entry(header->listed));
    return header->sequence == sequence && header->listed <= MAX_GROUPS;
}

static void read_times(struct log_reader *reader, uint32_t cpu, uint64_t first, uint64_t last,
                       const struct rq_scan *scan)
{
    const struct batch_header *header = &reader->copy.header;
    uint64_t exact_from_ns = UINT64_MAX;

    for (size_t i = 0; scan && i < scan->queued_count; i++)
        if (scan->queued[i].queued_ns &&
            scan->queued[i].queued_ns + EXACT_WAIT_NS <= scan->cpu.clock_ns)
            exact_from_ns = min_u64(exact_from_ns, scan->queued[i].queued_ns);
    for (uint64_t sequence = last; sequence >= first; sequence--) {
        bool is_there = copy_header(reader, cpu, sequence);

        if (is_there && reducer_finds_shared_waiters(reader->reducer, &reader->copy))
            exact_from_ns = min_u64(exact_from_ns, header->opened_ns);
        exact_from_ns = min_u64(exact_from_ns, is_there ? header->exact_from_ns : 0);
        reader->times[sequence - first] = (struct batch_times){header->opened_ns, exact_from_ns};
    }
}

static void skip(struct log_reader *reader, uint32_t cpu, uint64_t sequence, uint64_t opened_ns)
{
    reader->copy.header = (struct batch_header){.magic = BLAME_MAGIC,
                                                .cpu = cpu,
                                                .sequence = sequence,
                                                .opened_ns = opened_ns,
                                                .end = BATCH_HEADER_ENTRIES,
                                                .others = BATCH_SKIPPED};
    reader->take(reader->context, cpu, &reader->copy, BATCH_ENTRIES);
}

void log_reader_feed(struct log_reader *reader, uint32_t cpu, uint64_t cursor,
                     const struct rq_scan *scan)
{
    uint32_t ring = place_of(reader, cpu).count;
    uint64_t last = cursor / BATCH_ENTRIES, read = reducer_cursor(reader->reducer, cpu);
    uint64_t first = max_u64(max_u64(read / BATCH_ENTRIES, last - min_u64(last, ring - 1)), 1);
    bool is_sampled = reader->sampler.share < 1;
    uint64_t held_back = is_sampled && !scan ? ring / HELD_BACK_DIVISOR + 1 : 0;

    if (read >= cursor || first + held_back > last)
        return;
    if (is_sampled)
        read_times(reader, cpu, first, last, scan);
    for (uint64_t sequence = first; sequence + held_back <= last; sequence++) {
        const struct batch_times *times = &reader->times[sequence - first];
        uint64_t from = sequence == read / BATCH_ENTRIES ? read % BATCH_ENTRIES : 0;
        uint32_t end = sequence == last ? cursor % BATCH_ENTRIES : BATCH_ENTRIES;
        int32_t others = 0;

        if (is_sampled && !from && sequence < last && times->exact_from_ns > times[1].opened_ns &&
            !reducer_needs_next_batch(reader->reducer, cpu))
            others = sampler_draw(&reader->sampler, &reader->strata[cpu],
                                  scan ? last - sequence : UINT64_MAX);
        if (others == BATCH_SKIPPED) {
            skip(reader, cpu, sequence, times->opened_ns);
        } else if (copy_batch(reader, cpu, sequence, from, end) &&
                   is_intact(reader, cpu, sequence)) {
            reader->copy.header.others = others;
            reader->take(reader->context, cpu, &reader->copy, end);
        }
    }
}
