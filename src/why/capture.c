#include "why/capture.h"

#include "base/codec.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/host_name.h"
#include "why/cgroup_finder.h"
#include "why/probes.h"
#include "why/tickless.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define ALL_RINGS_BYTES (64U << 20)
#define LARGEST_RING_BYTES (4U << 20)
/* A record is stamped a moment before it reaches its ring; longer if its vCPU is descheduled. */
#define CAPTURE_DELAY_NS (50 * NS_PER_MS)

struct backlog_item {
    uint64_t time_ns;
    size_t offset, size;
};

/* Records taken from the rings and held until every CPU's are in, to be sorted by time. */
struct backlog {
    struct encoder bytes;
    struct backlog_item *records;
    size_t count, capacity;
};

struct why_capture {
    struct why_capture_options options;
    struct targets *targets;
    struct object *object;
    struct rings *rings;
    struct cgroup_finder *finder;
    struct backlog backlog, spare;
    struct cpu_list tickless;
    unsigned abilities;
    uint64_t next_second_ns;
};

static void hold(struct backlog *backlog, const void *bytes, size_t size, uint64_t time_ns)
{
    *APPEND(backlog->records, backlog->count, backlog->capacity) =
        (struct backlog_item){time_ns, backlog->bytes.size, size};
    encode_bytes(&backlog->bytes, bytes, size);
}

static void take_from_ring(void *context, int cpu, const void *record, size_t size)
{
    const struct why_head *head = record;

    (void)cpu;
    if (size >= sizeof(*head) && why_head_is_sound(head))
        hold(context, record, min_u64(size, sizeof(union why_record)), head->time_ns);
}

/* With a coarse clock, records of one ring keep their order. */
static int by_time(const void *a, const void *b)
{
    const struct backlog_item *first = a, *second = b;

    if (first->time_ns != second->time_ns)
        return first->time_ns < second->time_ns ? -1 : 1;
    return first->offset < second->offset ? -1 : 1;
}

static void emit(const struct why_capture *capture, struct why_event event)
{
    capture->options.listener(capture->options.context, &event);
}

static void emit_until(struct why_capture *capture, uint64_t until_ns)
{
    struct backlog all = capture->backlog, rest = capture->spare;
    union why_record record;

    memset(&record, 0, sizeof(record));
    if (all.count > 1)
        qsort(all.records, all.count, sizeof(*all.records), by_time);
    rest.count = rest.bytes.size = 0;
    for (size_t i = 0; i < all.count; i++) {
        const struct backlog_item *held = &all.records[i];

        if (held->time_ns > until_ns) {
            hold(&rest, all.bytes.bytes + held->offset, held->size, held->time_ns);
            continue;
        }
        memcpy(&record, all.bytes.bytes + held->offset, held->size);
        cgroup_finder_take(capture->finder, &record);
        emit(capture, (struct why_event){EVENT_RECORD, .record = &record});
    }
    capture->backlog = rest;
    capture->spare = all;
}

static void drain(struct why_capture *capture)
{
    /* PERF_RECORD_LOST is ignored: it comes late, and the records' numbers show gaps exactly. */
    rings_drain(capture->rings, take_from_ring, &capture->backlog);
    map_drain(object_map(capture->object, "spilled"), take_from_ring, &capture->backlog);
}

static bool lacks_a_ring(const struct why_capture *capture)
{
    return map_next_key(object_map(capture->object, "spilled"), NULL, &(uint64_t){0}) == 0;
}

int why_capture_read(struct why_capture *capture, struct error *error)
{
    uint64_t until_ns = clock_kernel_ns() - CAPTURE_DELAY_NS;

    tickless_poll(&capture->tickless);
    /* Open rings first: while `spilled` is being drained, a hook on this CPU cannot add to it. */
    if (lacks_a_ring(capture) && rings_follow_hotplug(capture->rings, error) < 0)
        return -1;
    drain(capture);
    bool ends_a_second = capture->next_second_ns <= until_ns;
    for (; capture->next_second_ns <= until_ns; capture->next_second_ns += NS_PER_S) {
        emit_until(capture, capture->next_second_ns);
        emit(capture, (struct why_event){EVENT_SECOND, .time_ns = capture->next_second_ns});
    }
    emit_until(capture, until_ns);
    if (!ends_a_second)
        return 0;
    cgroup_finder_refresh(capture->finder);
    if (rings_follow_hotplug(capture->rings, error) < 0)
        return -1;
    return targets_refresh(capture->targets, error);
}

/* A loss shows only in a later record of the same CPU, so each CPU gets a last one. */
void why_capture_stop(struct why_capture *capture)
{
    const struct map *cpus = object_map(capture->object, "cpus");
    uint32_t cpu_count = (uint32_t)min_u64(map_entries(cpus), WHY_MAX_CPUS);
    struct why_counts *counts = allocate(cpu_count, sizeof(*counts));
    uint64_t state[WHY_CPU_STATE_SIZE / sizeof(uint64_t)];

    tickless_poll(&capture->tickless);
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
        if (map_lookup(cpus, &cpu, state) == 0)
            memcpy(&counts[cpu], state, sizeof(*counts));

    uint64_t end_ns = clock_kernel_ns();
    object_detach_all(capture->object);
    drain(capture);
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
        const struct why_head last = {end_ns, WHY_STOP,           0,
                                      cpu,    counts[cpu].locked, counts[cpu].local};
        if (last.locked_before || last.local_before)
            hold(&capture->backlog, &last, sizeof(last), end_ns);
    }
    free(counts);
    emit_until(capture, end_ns);
    emit(capture, (struct why_event){EVENT_END, .time_ns = end_ns});
}

static int open_rings(struct why_capture *capture, struct error *error)
{
    uint64_t bytes = min_u64((uint64_t)capture->options.trace->buffer_kib << 10, UINT32_MAX);

    if (!bytes)
        bytes = rings_share_bytes(ALL_RINGS_BYTES, LARGEST_RING_BYTES);
    capture->rings =
        rings_open(object_map(capture->object, "records"), bytes, (unsigned)(bytes / 4), error);
    return capture->rings ? 0 : -1;
}

static int load(struct why_capture *capture, struct error *error)
{
    const struct why_capture_options *options = &capture->options;

    capture->targets = targets_open(options->selector, options->trace, error);
    if (!capture->targets)
        return -1;
    capture->object = probes_load(options->trace, capture->targets, options->direct_evidence,
                                  &capture->abilities, error);
    if (!capture->object || open_rings(capture, error) < 0)
        return -1;
    capture->finder =
        cgroup_finder_open(targets_names(capture->targets), options->listener, options->context);
    return 0;
}

int why_capture_start(struct why_capture *capture, struct error *error)
{
    const struct why_capture_options *options = &capture->options;
    struct utsname system = {0};
    char host[HOST_NAME_SIZE];
    struct why_start start = {host, system.release, .abilities = capture->abilities};

    if (probes_attach(capture->object, options->direct_evidence, &start.abilities, error) < 0 ||
        tickless_start(&capture->tickless, capture->object, error) < 0)
        return -1;

    uname(&system);
    host_name(options->trace->root, host);
    start.target = targets_description(capture->targets);
    start.time_ns = clock_kernel_ns();
    start.wall_ns = clock_wall_ns();
    capture->next_second_ns = start.time_ns + NS_PER_S;
    emit(capture, (struct why_event){EVENT_START, .start = &start});
    return 0;
}

struct why_capture *why_capture_open(const struct why_capture_options *options, struct error *error)
{
    struct why_capture *capture = allocate(1, sizeof(*capture));

    capture->options = *options;
    if (load(capture, error) == 0)
        return capture;
    why_capture_close(capture);
    return NULL;
}

static void free_backlog(struct backlog *backlog)
{
    encoder_free(&backlog->bytes);
    free(backlog->records);
}

void why_capture_close(struct why_capture *capture)
{
    if (!capture)
        return;
    rings_close(capture->rings);
    object_close(capture->object);
    cgroup_finder_close(capture->finder);
    targets_close(capture->targets);
    free_backlog(&capture->backlog);
    free_backlog(&capture->spare);
    free(capture);
}

struct pollfd why_capture_watch(const struct why_capture *capture)
{
    return (struct pollfd){.fd = rings_fd(capture->rings), .events = POLLIN};
}

bool why_capture_is_over(const struct why_capture *capture)
{
    return targets_have_ended(capture->targets);
}
