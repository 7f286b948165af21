#include "blame/tracer.h"

#include "base/memory.h"
#include "base/units.h"

extern const struct embedded embedded_blame_418, embedded_blame_510;

/* A hierarchy id that matches none. */
#define ABSENT_HIERARCHY UINT32_MAX

enum attach_stage {
    STAGE_CGROUPS,
    STAGE_CPUS,
    STAGE_SOFTIRQS, /* where the kernel counts them as interrupts, or has no preempt_count */
};

/* In the order of attaching: whatever ends something comes before whatever starts it. */
static const struct blame_program {
    const char *name, *hook; /* hook is NULL if it is that of the program before */
    enum attach_stage stage;
} programs[] = {
    {"on_cgroup_rename", "cgroup_rename", STAGE_CGROUPS},
    {"on_mkdir", "cgroup_mkdir", STAGE_CGROUPS},
    {"on_rmdir", "cgroup_rmdir", STAGE_CGROUPS},
    {"on_rename", "task_rename", STAGE_CPUS},
    {"on_scan", "itimer_state", STAGE_CPUS},
    {"on_moved_threads", NULL, STAGE_CPUS},
    {"on_other_threads", NULL, STAGE_CPUS},
    {"on_timer", "hrtimer_expire_entry", STAGE_CPUS},
    {"on_device", "irq_handler_entry", STAGE_CPUS},
    {"on_switch", "sched_switch", STAGE_CPUS},
    {"on_migrate", "sched_migrate_task", STAGE_CPUS},
    {"on_cgroup_move", "cgroup_attach_task", STAGE_CPUS},
    {"on_raise", "softirq_raise", STAGE_CPUS},
    {"on_wakeup", "sched_wakeup", STAGE_CPUS},
    {"on_waking", "sched_waking", STAGE_CPUS},
    {"on_new_task", "sched_wakeup_new", STAGE_CPUS},
    {"on_softirq_end", "softirq_exit", STAGE_SOFTIRQS},
    {"on_softirq", "softirq_entry", STAGE_SOFTIRQS},
};
_Static_assert(COUNT_OF(programs) <= MAX_HOOKS, "each may name a hook");

static uint32_t hierarchy_number(const struct hierarchy *hierarchy)
{
    return hierarchy->present ? (uint32_t)hierarchy->id : ABSENT_HIERARCHY;
}

static void learn_facts(struct blame_tracer *tracer, const struct kernel *kernel)
{
    struct collector_facts *facts = &tracer->facts;

    *facts = (struct collector_facts){.object = kernel->object,
                                      .types_origin = kernel->types_origin,
                                      .knowledge = KNOWS_CULPRITS,
                                      .throttle_clock = "task",
                                      .hooks = tracer->hooks};
    if (kernel_has_field(kernel, "sched_info", "last_queued"))
        facts->knowledge |= KNOWS_SINGLE_WAITS;
    if (kernel_has_field(kernel, "cfs_rq", "throttled_clock_self"))
        facts->throttle_clock = "rq";
    else if (kernel_has_field(kernel, "cfs_rq", "throttled_clock_pelt"))
        facts->throttle_clock = "pelt";
    tracer->shape.throttles_tasks = kernel_has_field(kernel, "cfs_rq", "throttled_limbo_list");
}

static int shape_object(void *context, struct object *object, const struct kernel *kernel,
                        struct error *error)
{
    const struct blame_tracer *tracer = context;
    const struct log_shape *log = &tracer->log;
    unsigned max_groups = tracer->options->max_groups;
    const struct constant_value constants[] = {
        {"online_cpus", log->online_cpus},
        {"online_batches", log->online_batches},
        {"max_groups", max_groups ? min_u64(max_groups, MAX_GROUPS) : MAX_GROUPS},
        {"cpu_hierarchy", tracer->shape.cpu_hierarchy},
        {"unit_hierarchy", tracer->shape.unit_hierarchy},
        {"cgroup_hooks_have_path", tracepoint_arity("cgroup_attach_task") > 3},
        {"has_exchange", kernel->has_exchange},
        {"has_softirq_hooks", tracer->has_softirq_hooks},
    };
    struct log_place past_end = log_place_of(log->cpu_count, log->online_cpus, log->online_batches);

    if (object_set_constants(object, constants, COUNT_OF(constants), error) ||
        tracer_place_per_cpu(object, kernel, error) ||
        object_resize_map(object, "cpus", log->cpu_count, error) ||
        object_resize_map(object, "lists", log->cpu_count, error))
        return -1;
    return object_resize_map(object, "batches", past_end.first, error);
}

int blame_tracer_load(struct blame_tracer *tracer, const struct trace_options *options,
                      const struct cgroup_layout *layout, struct error *error)
{
    struct kernel kernel;
    struct cpu_list online, present;
    int possible = cpus_possible(error);

    if (possible < 0 || cpus_read("online", &online, error) ||
        cpus_read("present", &present, error) || kernel_open(&kernel, options, error))
        return -1;
    tracer->log = log_shape_for(options->buffer_kib, &online, &present, (uint32_t)possible);
    tracer->options = options;
    tracer->has_softirq_hooks =
        kernel_has_field(&kernel, "rq", "prev_irq_time") || !kernel_has_preempt_count(&kernel);
    tracer->shape = (struct reducer_shape){.cpu_count = tracer->log.cpu_count,
                                           .max_pairs = options->max_pairs,
                                           .cpu_hierarchy = hierarchy_number(&layout->cpu),
                                           .unit_hierarchy = hierarchy_number(&layout->units)};
    tracer->object =
        tracer_load(&kernel, &embedded_blame_418, &embedded_blame_510, shape_object, tracer, error);
    learn_facts(tracer, &kernel);
    kernel_close(&kernel);
    return tracer->object ? 0 : -1;
}

static int attach(struct blame_tracer *tracer, enum attach_stage stage, struct error *error)
{
    for (const struct blame_program *program = programs; program < programs + COUNT_OF(programs);
         program++) {
        if (program->stage != stage)
            continue;
        if (object_attach(tracer->object, program->name, error))
            return -1;
        if (program->hook)
            tracer->hooks[tracer->facts.hook_count++] = program->hook;
    }
    return 0;
}

int blame_tracer_watch_cgroups(struct blame_tracer *tracer, struct error *error)
{
    return attach(tracer, STAGE_CGROUPS, error);
}

int blame_tracer_watch_cpus(struct blame_tracer *tracer, struct error *error)
{
    if (attach(tracer, STAGE_CPUS, error))
        return -1;
    if (tracer->has_softirq_hooks)
        return attach(tracer, STAGE_SOFTIRQS, error);
    print_debug("hook: those of softirqs, left out: no CONFIG_IRQ_TIME_ACCOUNTING to correct");
    return 0;
}

bool blame_tracer_configure(struct blame_tracer *tracer, const struct blame_settings *settings)
{
    return map_update(object_map(tracer->object, "settings"), &(uint32_t){0}, settings) == 0;
}

bool blame_tracer_start_epoch(struct blame_tracer *tracer)
{
    const struct map *marks = object_map(tracer->object, "described");
    const struct thread_marks cleared = {0};

    for (uint32_t page = 0; page < MARK_PAGES; page++)
        if (map_update(marks, &page, &cleared))
            return false;
    return true;
}

uint64_t blame_tracer_take_skipped(struct blame_tracer *tracer)
{
    uint64_t before = tracer->skipped_runs, skipped = 0;

    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        struct program_statistics statistics;
        struct error ignored;
        if (object_program_statistics(tracer->object, programs[i].name, &statistics, &ignored) == 0)
            skipped += statistics.recursion_misses;
    }
    tracer->skipped_runs = max_u64(skipped, before);
    return tracer->skipped_runs - before;
}
