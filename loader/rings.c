/* Perf rings: one for each CPU, written by BPF programs and read here. */
#include "base/memory.h"
#include "loader/loader.h"
#include "loader/system.h"
#include "os/cpus.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LEAST_RING_BYTES (16 << 10)

struct ring {
    int cpu;
    int fd;
    uint64_t incarnation;
    /* A perf event stays off when its CPU comes back online. Its ring is drained, then closed. */
    bool is_replaced;
    struct perf_event_mmap_page *control; /* the data starts one page later */
};

struct rings {
    struct map *map; /* NULL if the kernel itself writes them */
    size_t page_bytes, data_bytes;
    unsigned wake_bytes;
    int epoll_fd;
    struct ring *all; /* a CPU's older ring comes before its newer one */
    size_t count, capacity;
    uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

static void close_ring(const struct rings *rings, const struct ring *ring)
{
    /* The map may still hold the event's file, so close() alone need not remove it from epoll. */
    epoll_ctl(rings->epoll_fd, EPOLL_CTL_DEL, ring->fd, NULL);
    if (ring->control)
        munmap(ring->control, rings->page_bytes + rings->data_bytes);
    close(ring->fd);
}

static int connect_ring(const struct rings *rings, struct ring *ring, struct error *error)
{
    void *memory = mmap(NULL, rings->page_bytes + rings->data_bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED, ring->fd, 0);

    if (memory == MAP_FAILED)
        return fail_request(error, REQUEST_PERF_MEMORY, errno, "map", "a perf ring");
    ring->control = memory;
    if (epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, ring->fd,
                  &(struct epoll_event){.events = EPOLLIN}))
        return fail_request(error, REQUEST_PERF, errno, "watch", "a perf ring");
    int status = rings->map ? map_update(rings->map, &ring->cpu, &ring->fd) : 0;
    return status ? fail_request(error, REQUEST_BPF, -status, "register", "a perf ring") : 0;
}

static void ask_for_process_events(struct perf_event_attr *attributes)
{
    attributes->config = PERF_COUNT_SW_DUMMY;
    attributes->sample_type = PERF_SAMPLE_TIME;
    attributes->sample_id_all = attributes->use_clockid = 1;
    attributes->clockid = CLOCK_MONOTONIC;
    attributes->mmap = attributes->mmap2 = attributes->task = 1;
    attributes->comm = attributes->comm_exec = 1;
}

static int add_ring(struct rings *rings, int cpu, uint64_t incarnation, struct error *error)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_type = PERF_SAMPLE_RAW,
        .sample_period = 1,
        .watermark = rings->wake_bytes != 0,
        .wakeup_watermark = rings->wake_bytes ? rings->wake_bytes : 1, /* else a count of records */
    };
    struct ring ring = {.cpu = cpu, .incarnation = incarnation};

    if (!rings->map)
        ask_for_process_events(&attributes);
    ring.fd = perf_open_on_cpu(&attributes, cpu);
    if (ring.fd == -ENODEV)
        return 0; /* it has just gone offline */
    if (ring.fd < 0)
        return fail_request(error, REQUEST_PERF, -ring.fd, "open", "a perf ring");
    if (connect_ring(rings, &ring, error)) {
        close_ring(rings, &ring);
        return -1;
    }
    *APPEND(rings->all, rings->count, rings->capacity) = ring;
    return 0;
}

int rings_follow_hotplug(struct rings *rings, struct error *error)
{
    struct cpu_list unserved;

    if (cpus_read("online", &unserved, error))
        return -1;
    for (size_t i = 0; i < rings->count; i++) {
        struct ring *ring = &rings->all[i];
        if (ring->is_replaced)
            continue;
        if (unserved.has[ring->cpu] && ring->incarnation == cpu_incarnation(ring->cpu))
            unserved.has[ring->cpu] = false;
        else
            ring->is_replaced = true;
    }
    for (int cpu = 0; cpu < unserved.limit; cpu++)
        if (unserved.has[cpu] && add_ring(rings, cpu, cpu_incarnation(cpu), error))
            return -1;
    return 0;
}

size_t rings_share_bytes(size_t total, size_t most)
{
    size_t bytes = most;

    for (size_t cpus = (size_t)cpus_online_count();
         bytes > LEAST_RING_BYTES && bytes * cpus > total;)
        bytes /= 2;
    return bytes;
}

static struct rings *open_rings(struct map *map, size_t bytes, unsigned wake_bytes,
                                struct error *error)
{
    struct rings *rings = allocate(1, sizeof(*rings));

    rings->map = map;
    rings->data_bytes = rings->page_bytes = sysconf(_SC_PAGESIZE);
    while (rings->data_bytes <= bytes / 2)
        rings->data_bytes *= 2;
    rings->wake_bytes = wake_bytes;
    rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (rings->epoll_fd < 0)
        fail_request(error, REQUEST_PERF, errno, "watch", "perf rings");
    else if (rings_follow_hotplug(rings, error) == 0)
        return rings;
    rings_close(rings);
    return NULL;
}

struct rings *rings_open(struct map *map, size_t bytes, unsigned wake_bytes, struct error *error)
{
    if (map)
        return open_rings(map, bytes, wake_bytes, error);
    fail(error, ERROR_USAGE, "perf rings need a map");
    return NULL;
}

struct rings *rings_open_process_events(size_t bytes, unsigned wake_bytes, struct error *error)
{
    return open_rings(NULL, bytes, wake_bytes, error);
}

void rings_close(struct rings *rings)
{
    if (!rings)
        return;
    for (size_t i = 0; i < rings->count; i++)
        close_ring(rings, &rings->all[i]);
    if (rings->epoll_fd >= 0)
        close(rings->epoll_fd);
    free(rings->all);
    free(rings);
}

int rings_fd(const struct rings *rings)
{
    return rings->epoll_fd;
}

static void copy_out(const struct rings *rings, const struct ring *ring, uint64_t position,
                     void *to, size_t size)
{
    const uint8_t *data = (const uint8_t *)ring->control + rings->page_bytes;
    size_t start = position & (rings->data_bytes - 1);
    size_t before_wrap = size < rings->data_bytes - start ? size : rings->data_bytes - start;

    memcpy(to, data + start, before_wrap);
    memcpy((uint8_t *)to + before_wrap, data, size - before_wrap);
}

/* Stops at what was there on entry, so that a busy CPU cannot hold the reader for ever. */
static uint64_t drain_ring(struct rings *rings, const struct ring *ring, rings_reader *reader,
                           void *context)
{
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = ring->control->data_tail, dropped = 0;

    while (tail != head) {
        struct perf_event_header header;
        /* A sample has its 32-bit size first; a loss has an id, then the count. */
        const size_t sample_at = sizeof(header) + sizeof(uint32_t);
        const size_t count_at = sizeof(header) + sizeof(uint64_t);
        copy_out(rings, ring, tail, &header, sizeof(header));
        if (header.size < sample_at || header.size > head - tail) {
            __atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
            return dropped + 1;
        }
        if (header.type == PERF_RECORD_SAMPLE) {
            copy_out(rings, ring, tail + sample_at, rings->record, header.size - sample_at);
        } else if (header.type == PERF_RECORD_LOST) {
            copy_out(rings, ring, tail + count_at, rings->record, sizeof(uint64_t));
            dropped += rings->record[0];
        } else if (!rings->map) {
            copy_out(rings, ring, tail, rings->record, header.size);
        }
        tail += header.size;
        __atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
        if (header.type == PERF_RECORD_SAMPLE)
            reader(context, ring->cpu, rings->record, header.size - sample_at);
        else if (header.type != PERF_RECORD_LOST && !rings->map)
            reader(context, ring->cpu, rings->record, header.size);
    }
    return dropped;
}

uint64_t rings_drain(struct rings *rings, rings_reader *reader, void *context)
{
    uint64_t dropped = 0;
    size_t kept = 0;

    for (size_t i = 0; i < rings->count; i++) {
        dropped += drain_ring(rings, &rings->all[i], reader, context);
        if (rings->all[i].is_replaced)
            close_ring(rings, &rings->all[i]);
        else
            rings->all[kept++] = rings->all[i];
    }
    rings->count = kept;
    return dropped;
}
