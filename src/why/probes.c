#include "why/probes.h"

#include "os/cpus.h"
#include "why/event.h"

#include <stdio.h>
#include <string.h>

extern const struct embedded embedded_why_418, embedded_why_510;

static const char *const eligibility_programs[] = {"vruntime_eligible", "entity_eligible"};

static unsigned find_abilities(const struct kernel *kernel)
{
    static const char *const average[][2] = {{"sum_w_vruntime", "avg_vruntime"},
                                             {"sum_weight", "avg_load"},
                                             {"zero_vruntime", "min_vruntime"}};
    bool is_eevdf = kernel_has_field(kernel, "sched_entity", "deadline");
    /* With h_curr, one tree serves every level, and a group's queue decides nothing. */
    bool readable = !kernel_has_field(kernel, "cfs_rq", "h_curr");

    for (size_t i = 0; is_eevdf && i < COUNT_OF(average); i++)
        readable &= kernel_has_field(kernel, "cfs_rq", average[i][0]) ||
                    kernel_has_field(kernel, "cfs_rq", average[i][1]);
    return (is_eevdf ? WHY_IS_EEVDF : 0) | (readable ? WHY_READS_PICK_STATE : 0) |
           (kernel_has_field(kernel, "sched_info", "run_delay") ? WHY_READS_RUN_DELAY : 0);
}

struct probe_options {
    struct targets *targets;
    bool direct_evidence;
};

static int prepare(void *context, struct object *object, const struct kernel *kernel,
                   struct error *error)
{
    const struct probe_options *options = context;
    bool direct_evidence = options->direct_evidence;
    bool skip_direct = !direct_evidence && kernel->object == OBJECT_5_10;
    int cpu_count = cpus_possible(error);

    for (size_t i = 0; skip_direct && i < COUNT_OF(eligibility_programs); i++)
        if (object_skip_program(object, eligibility_programs[i], error) < 0)
            return -1;
    if (cpu_count < 0 || object_resize_map(object, "cpus", cpu_count, error) < 0 ||
        object_set_constant(object, "direct_evidence", direct_evidence, error) < 0 ||
        targets_prepare(options->targets, kernel, object, error) < 0)
        return -1;
    return tracer_place_per_cpu(object, kernel, error);
}

struct object *probes_load(const struct trace_options *options, struct targets *targets,
                           bool direct_evidence, unsigned *abilities, struct error *error)
{
    struct kernel kernel;

    if (kernel_open(&kernel, options, error) < 0)
        return NULL;
    *abilities = find_abilities(&kernel);

    struct object *object = tracer_load(&kernel, &embedded_why_418, &embedded_why_510, prepare,
                                        &(struct probe_options){targets, direct_evidence}, error);
    if (object && targets_attach(targets, object, error) < 0) {
        object_close(object);
        object = NULL;
    }
    kernel_close(&kernel);
    return object;
}

/* The exit first, so that no interrupt is seen to begin and never to end. */
static int attach_pair(struct object *object, const char *name, struct error *error)
{
    char program[48];

    snprintf(program, sizeof(program), "%s_exit", name);
    if (object_attach(object, program, error) < 0)
        return -1;
    snprintf(program, sizeof(program), "%s_entry", name);
    return object_attach(object, program, error);
}

int probes_attach(struct object *object, bool direct_evidence, unsigned *abilities,
                  struct error *error)
{
    static const char *const everywhere[] = {"irq_handler", "softirq", "hrtimer_expire"};
    static const char *const x86_vectors[] = {"local_timer", "call_function",
                                              "call_function_single", "irq_work"};
    /* Whatever ends or moves a wait is watched before anything that begins one. */
    static const char *const boundaries[] = {"on_migration",  "on_switch", "on_waking",
                                             "on_new_thread", "on_wakeup", "find_earlier_waiters"};
    struct error absent;

    for (size_t i = 0; i < COUNT_OF(x86_vectors); i++)
        if (attach_pair(object, x86_vectors[i], error) < 0 && error->kind != ERROR_UNSUPPORTED)
            return -1;
    for (size_t i = 0; i < COUNT_OF(everywhere); i++)
        if (attach_pair(object, everywhere[i], error) < 0)
            return -1;
    /* The second only calls the first, unless the compiler has inlined that. */
    for (size_t i = 0; direct_evidence && i < COUNT_OF(eligibility_programs); i++)
        if (object_attach(object, eligibility_programs[i], &absent) == 0)
            *abilities |= WHY_HOOKS_ELIGIBILITY;
    for (size_t i = 0; i < COUNT_OF(boundaries); i++)
        if (object_attach(object, boundaries[i], error) < 0)
            return -1;
    return 0;
}
