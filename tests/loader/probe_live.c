/* The commands that run fixtures/live.bpf.c. Each prints JSON, an object a line. */
#include "tests/loader/probe.h"

#include "os/clock.h"
#include "os/cpus.h"
#include "tests/loader/fixtures/live.h"

#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    SALT = 0x5a17,
    GREETINGS = 50, /* from a CPU: they fit a ring of one page, and twice as many do not */
    FLOOD = 500,
};

struct heard {
    int intact, damaged;
};

static union {
    char text[16];
    uint64_t key;
} name;

static struct object *start(const struct kernel *kernel, const char *path)
{
    struct object *object = open_object_file(path);

    snprintf(name.text, sizeof(name.text), "%08x", (unsigned)clock_monotonic_ns());
    require(!object_set_constant(object, "salt", (uint64_t)SALT << 32, &failure) &&
            !object_set_constant(object, "used_by_nothing", 1, &failure) &&
            !object_resize_map(object, "chosen", 2, &failure) &&
            !object_load(object, kernel->types, &failure) &&
            !object_attach(object, "greet", &failure));
    map_update(object_map(object, "chosen"), &name.key, &(uint32_t){0});
    return object;
}

static void hear(void *context, int cpu, const void *record, size_t size)
{
    const struct greeting *greeting = record;
    struct heard *heard = context;

    if (size >= sizeof(*greeting) && greeting->cpu == (uint32_t)cpu &&
        greeting->salted == (greeting->serial ^ SALT))
        heard->intact++;
    else
        heard->damaged++;
}

static void greet_from(int cpu, int times)
{
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof(only), &only))
        return;
    while (times--)
        prctl(PR_SET_NAME, name.text);
}

void probe_rings(const struct kernel *kernel, char **words)
{
    struct object *object = start(kernel, words[0]);
    struct rings *rings = rings_open(object_map(object, "rings"), 1, 0, &failure);
    struct cpu_list online;

    require(rings);
    while (*++words) {
        struct heard heard = {0};
        if (system(*words))
            require(!fail(&failure, ERROR_FAILED, "%s failed", *words));
        require(!rings_follow_hotplug(rings, &failure) && !cpus_read("online", &online, &failure));
        printf("{\"possible\": %d, \"heard\": {", cpus_possible(&failure));
        for (int cpu = 0; cpu < online.limit; cpu++) {
            if (!online.has[cpu])
                continue;
            heard.intact = 0;
            greet_from(cpu, GREETINGS);
            rings_drain(rings, hear, &heard);
            printf("\"%d\": %d%s", cpu, heard.intact, cpu + 1 < online.limit ? ", " : "");
        }
        printf("}, \"damaged\": %d}\n", heard.damaged);
    }
}

/* The kernel reports a loss with the next record that fits. */
static void print_flood(struct object *object)
{
    struct rings *rings = rings_open(object_map(object, "rings"), 1, 0, &failure);
    struct heard heard = {0};
    int cpu = sched_getcpu();

    require(rings);
    struct pollfd readable = {.fd = rings_fd(rings), .events = POLLIN};
    printf("\"ready_before\": %d, ", poll(&readable, 1, 0));
    greet_from(cpu, FLOOD - 1);
    printf("\"ready_after\": %d, ", poll(&readable, 1, 5000));
    uint64_t dropped = rings_drain(rings, hear, &heard);
    greet_from(cpu, 1);
    dropped += rings_drain(rings, hear, &heard);
    printf("\"heard\": %d, \"damaged\": %d, \"dropped\": %" PRIu64 ", ", heard.intact,
           heard.damaged, dropped);
    rings_close(rings);
}

static uint64_t counted(struct object *object, uint32_t counter)
{
    uint64_t value = 0;

    map_lookup(object_map(object, "counters"), &counter, &value);
    return value;
}

static void print_absence(struct object *object, const char *program)
{
    bool is_absent = object_attach(object, program, &failure) && failure.kind == ERROR_UNSUPPORTED;

    printf("\"%s\": \"%s\", ", program, is_absent ? failure.text : "");
}

void probe_features(const struct kernel *kernel, char **words)
{
    const uint64_t tick_ns = 10000000;
    struct object *object = start(kernel, words[0]);
    const uint64_t *mapped = map_memory(object_map(object, "counters"));

    printf("{");
    print_flood(object);
    print_absence(object, "on_absent_tracepoint");
    print_absence(object, "on_absent_function");
    require(!object_attach_clock(object, "tick", tick_ns, &failure));
    uint64_t give_up_ns = clock_monotonic_ns() + 500 * tick_ns;
    while (!counted(object, COUNTER_TICKS) && clock_monotonic_ns() < give_up_ns)
        continue;
    object_detach_all(object);
    greet_from(sched_getcpu(), 1);
    if (mapped)
        printf("\"mapped\": %" PRIu64 ", ", mapped[COUNTER_GREETINGS]);
    printf("\"sent\": %" PRIu64 ", \"ticks\": %" PRIu64 ", \"arities\": [%d, %d]}\n",
           counted(object, COUNTER_GREETINGS), counted(object, COUNTER_TICKS),
           tracepoint_arity("sched_migrate_task"), tracepoint_arity("no_such_tracepoint"));
}

void probe_hold(const struct kernel *kernel, char **words)
{
    struct object *object = start(kernel, words[0]);

    require(rings_open(object_map(object, "rings"), 1, 0, &failure) &&
            !object_attach_clock(object, "tick", 1000000000, &failure));
    map_memory(object_map(object, "counters"));
    puts("{}");
    fflush(stdout);
    sleep(60);
}
