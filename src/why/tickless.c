#include "why/tickless.h"

#include "bpf/why_records.h"
#include "trace/tracer.h"

#include <string.h>

#define MAX_PROCESSES_SEARCHED (1 << 20)

static void search(const struct map *cpus, uint32_t cpu)
{
    uint64_t state[WHY_CPU_STATE_SIZE / sizeof(uint64_t)];
    struct why_cpu_head head = {0};

    for (int i = 0;
         i < MAX_PROCESSES_SEARCHED && (!head.rq || head.search_steps < WHY_SEARCH_STEPS); i++) {
        if (!tracer_poke(cpu) || map_lookup(cpus, &cpu, state) < 0)
            return;
        memcpy(&head, state, sizeof(head));
    }
}

int tickless_start(struct cpu_list *tickless, struct object *object, struct error *error)
{
    struct cpu_list online;
    struct error none_listed;

    if (cpus_read("nohz_full", tickless, &none_listed) < 0)
        return 0;
    if (cpus_read("online", &online, error) < 0 ||
        object_attach(object, "search_from_afar", error) < 0)
        return -1;
    for (int cpu = 0; cpu < tickless->limit; cpu++)
        if (tickless->has[cpu] && online.has[cpu])
            search(object_map(object, "cpus"), (uint32_t)cpu);
    return object_attach(object, "tick_from_afar", error);
}

void tickless_poll(const struct cpu_list *tickless)
{
    for (int cpu = 0; cpu < tickless->limit; cpu++)
        if (tickless->has[cpu])
            tracer_poke((uint32_t)cpu);
}
