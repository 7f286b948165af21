#include "blame/log_reader.h"

#include "base/units.h"

#include <string.h>

enum {
    MIN_BATCHES = 2,
    MIN_KIB_PER_CPU = 128,
    MAX_KIB_PER_CPU = 2048,
    KIB_IN_ALL = 24576,
    /* A CPU that is plugged in gets the lowest free number. */
    SPARE_CPUS = 8,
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

void log_reader_open(struct log_reader *reader, const struct object *object, struct log_shape shape)
{
    reader->cpus = object_map(object, "cpus");
    reader->batches = object_map(object, "batches");
    reader->mapped_cpus = map_memory(reader->cpus);
    reader->mapped_batches = map_memory(reader->batches);
    reader->shape = shape;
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

void log_reader_feed(struct log_reader *reader, struct reducer *reducer, uint32_t cpu,
                     uint64_t cursor)
{
    uint64_t last = cursor / BATCH_ENTRIES, read = reducer_cursor(reducer, cpu);
    uint64_t oldest = last - min_u64(last, place_of(reader, cpu).count - 1);
    uint64_t sequence = max_u64(max_u64(read / BATCH_ENTRIES, oldest), 1);

    for (; read < cursor && sequence <= last; sequence++) {
        uint64_t from = sequence == read / BATCH_ENTRIES ? read % BATCH_ENTRIES : 0;
        uint32_t end = sequence == last ? cursor % BATCH_ENTRIES : BATCH_ENTRIES;

        if (copy_batch(reader, cpu, sequence, from, end) && is_intact(reader, cpu, sequence))
            reducer_take_batch(reducer, cpu, &reader->copy, end);
    }
}
