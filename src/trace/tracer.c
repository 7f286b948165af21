#include "trace/tracer.h"

#include "base/index.h"
#include "bpf/poke.h"
#include "bpf/selfcheck.h"
#include "loader/btf.h"
#include "loader/reduced_btf.h"
#include "loader/system.h"
#include "os/clock.h"
#include "output/message.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <unistd.h>

extern const struct embedded embedded_selfcheck_418, embedded_selfcheck_510;
/* Empty unless built with `make EMBED_BTF=...`. */
extern const struct embedded embedded_reduced_btf;

#define HOW_TO_GET_BTF "BTFHub has one, or make it with pahole from the kernel's debuginfo"

static int open_embedded_types(struct kernel *kernel, struct error *error)
{
    const struct embedded *bundle = &embedded_reduced_btf;
    struct utsname system = {0};
    size_t size = 0;

    uname(&system);
    const void *bytes = reduced_btf_find(bundle->bytes, bundle->size, system.release, &size);
    if (!bytes && access("/sys/kernel", F_OK) != 0)
        return fail(error, ERROR_UNSUPPORTED,
                    "the kernel's BTF is out of reach without sysfs; mount -t sysfs sysfs /sys");
    if (!bytes)
        return fail(error, ERROR_UNSUPPORTED,
                    "kernel %s has no BTF at " BTF_KERNEL_PATH
                    "; pass --btf FILE for this exact release (" HOW_TO_GET_BTF ")",
                    system.release);
    kernel->types = btf_parse(bytes, size, error);
    kernel->types_origin = "embedded";
    print_debug("btf: the copy embedded for %s, since " BTF_KERNEL_PATH " is absent",
                system.release);
    return kernel->types ? 0 : -1;
}

static int open_types(struct kernel *kernel, const char *path, struct error *error)
{
    kernel->types = path ? btf_open_file(path, error) : btf_open_kernel(error);
    kernel->types_origin = path ? "file" : "kernel";
    if (kernel->types) {
        print_debug("btf: %s, %s", path ? path : BTF_KERNEL_PATH,
                    path ? "as --btf asked" : "since the kernel has its own");
        return 0;
    }
    if (path)
        return fail(error, ERROR_BAD_INPUT,
                    "%s; --btf takes this kernel's raw BTF, or its vmlinux, uncompressed",
                    error->text);
    if (error->kind == ERROR_UNSUPPORTED)
        return open_embedded_types(kernel, error);
    return fail(error, error->kind, "%s; pass --btf FILE instead", error->text);
}

/*
 * Only from the second time does the thread already bear the name. The further times are for a
 * fact that another CPU changed between two reads.
 */
static int take_name_repeatedly(const char *name)
{
    enum {
        TIMES = 4
    };
    char own_name[SELFCHECK_NAME_SIZE] = "";

    if (prctl(PR_GET_NAME, own_name))
        return -errno;
    for (int i = 0; i <= TIMES; i++)
        if (prctl(PR_SET_NAME, i < TIMES ? name : own_name))
            return -errno;
    return 0;
}

static int run_selfcheck(struct object *object, struct selfcheck *check, struct error *error)
{
    const uint32_t first = 0;
    struct map *map = object_map(object, "selfcheck");
    char name[SELFCHECK_NAME_SIZE] = "";

    snprintf(name, sizeof(name), "check-%09llx",
             (unsigned long long)(clock_monotonic_ns() ^ (uint64_t)getpid() << 20) &
                 0xfffffffffULL);
    *check = (struct selfcheck){0};
    memcpy(check->name, name, sizeof(name));
    if (object_attach(object, "check_self", error))
        return -1;
    int status = map_update(map, &first, check);
    if (!status)
        status = take_name_repeatedly(name);
    if (!status)
        status = map_lookup(map, &first, check);
    if (status)
        return fail(error, ERROR_FAILED, "cannot run the live check: %s", strerror(-status));
    /* Some kernels in lockdown load the program, and fail each read as it runs. */
    return check->runs ? 0 : fail_lockdown(error);
}

static int judge_selfcheck(const struct selfcheck *check, struct error *error)
{
    static const char *const facts[FACT_COUNT] = {
        [FACT_PID] = "pid",
        [FACT_NAME] = "name",
        [FACT_CGROUP] = "cgroup",
        [FACT_TASK_STATE] = "scheduling state",
        [FACT_RUNQUEUE] = "run queue",
        [FACT_TASK_GROUP] = "CPU group",
        [FACT_COUNTERS] = "run queue's counters",
    };

    for (int fact = 0; fact < FACT_COUNT; fact++)
        if (!check->held[fact])
            return fail(error, ERROR_BAD_INPUT,
                        "it describes another kernel, since it misreads this process's %s; use "
                        "the BTF of exactly this release and architecture",
                        facts[fact]);
    return 0;
}

static int check_live(const struct kernel *kernel, const char *path, struct error *error)
{
    bool is_foreign = !btf_is_kernels_own(kernel->types);
    struct selfcheck check;
    struct object *object =
        object_open(embedded_selfcheck_418.bytes, embedded_selfcheck_418.size, error);
    bool failed = !object || object_set_constant(object, "proves_types", is_foreign, error) ||
                  object_load(object, kernel->types, error) ||
                  run_selfcheck(object, &check, error) ||
                  (is_foreign && judge_selfcheck(&check, error));

    object_close(object);
    if (failed && is_foreign &&
        (error->kind == ERROR_BAD_INPUT || error->kind == ERROR_UNSUPPORTED))
        fail(error, error->kind, "%s: %s", path ? path : "the embedded BTF", error->text);
    return failed ? -1 : 0;
}

static bool can_run_5_10(struct kernel *kernel)
{
    struct program_statistics probe = {0}, exchange = {0};
    struct error ignored;
    struct object *object =
        object_open(embedded_selfcheck_510.bytes, embedded_selfcheck_510.size, &ignored);

    if (!object)
        return false;
    bool asks_exchange = object_optional_program(object, "probe_exchange", &ignored) == 0;
    if (object_skip_program(object, "check_self", &ignored) == 0 &&
        object_load(object, kernel->types, &ignored) == 0) {
        object_program_statistics(object, "probe_features", &probe, &ignored);
        if (asks_exchange)
            object_program_statistics(object, "probe_exchange", &exchange, &ignored);
    }
    object_close(object);
    /* Up to 5.17 arm64's compiler gives up on it, and whole hooks would be interpreted. */
    kernel->has_exchange = exchange.is_jited;
    kernel->has_jit = probe.is_jited;
    return probe.is_loaded;
}

static int choose_object(struct kernel *kernel, enum object_choice wanted, struct error *error)
{
    /* Whoever brings types has a kernel whose own are missing, or not to be relied on. */
    bool may_run_5_10 =
        wanted == OBJECT_5_10 || (wanted == OBJECT_PROBED && btf_is_kernels_own(kernel->types));

    kernel->object = may_run_5_10 && can_run_5_10(kernel) ? OBJECT_5_10 : OBJECT_4_18;
    if (wanted != OBJECT_PROBED)
        kernel->why_object = "as --object asked";
    else if (!may_run_5_10)
        kernel->why_object = "since the 5.10 one needs the kernel's own BTF";
    else if (kernel->object == OBJECT_5_10)
        kernel->why_object = "since a probe with BTF tracepoints and bounded loops loads";
    else
        kernel->why_object = "since a probe with BTF tracepoints and bounded loops does not load";
    if (wanted == OBJECT_5_10 && kernel->object != OBJECT_5_10)
        return fail(error, ERROR_UNSUPPORTED,
                    "this kernel does not load the 5.10 object, which needs its own BTF, BTF "
                    "tracepoints and bounded loops; leave out --object");
    return 0;
}

int kernel_open(struct kernel *kernel, const struct trace_options *options, struct error *error)
{
    *kernel = (struct kernel){.is_probed = options->object == OBJECT_PROBED};
    if (loader_check_allowed(error) || open_types(kernel, options->btf_path, error) ||
        check_live(kernel, options->btf_path, error) ||
        choose_object(kernel, options->object, error)) {
        kernel_close(kernel);
        return -1;
    }
    return 0;
}

void kernel_close(struct kernel *kernel)
{
    btf_close(kernel->types);
    kernel->types = NULL;
}

bool kernel_has_field(const struct kernel *kernel, const char *type, const char *field)
{
    struct btf_field found;

    for (uint32_t id = 0; (id = btf_find(kernel->types, BTF_KIND_STRUCT, type, id));)
        if (btf_find_field(kernel->types, id, field, &found))
            return true;
    return false;
}

struct object *tracer_open(const struct kernel *kernel, const struct embedded *for_4_18,
                           const struct embedded *for_5_10, struct error *error)
{
    const struct embedded *build = kernel->object == OBJECT_5_10 ? for_5_10 : for_4_18;

    return object_open(build->bytes, build->size, error);
}

static uint64_t poke_token(void)
{
    return hash_bytes(POKE_RQ_SCAN, (const void *)getauxval(AT_RANDOM), 16) >>
           (POKE_ARGUMENT_BITS + 1);
}

bool tracer_poke(uint32_t argument)
{
    const struct itimerval never = {.it_interval.tv_sec =
                                        (time_t)(poke_token() << POKE_ARGUMENT_BITS | argument)};

    return setitimer(ITIMER_VIRTUAL, &never, NULL) == 0;
}

struct object *tracer_load(struct kernel *kernel, const struct embedded *for_4_18,
                           const struct embedded *for_5_10, tracer_preparer *prepare, void *context,
                           struct error *error)
{
    for (;; kernel->object = OBJECT_4_18) {
        struct object *object = tracer_open(kernel, for_4_18, for_5_10, error);

        if (object && object_set_constant(object, "poke_token", poke_token(), error) == 0 &&
            prepare(context, object, kernel, error) == 0 &&
            object_load(object, kernel->types, error) == 0) {
            print_debug("object: %s, %s", kernel->object == OBJECT_5_10 ? "5.10" : "4.18",
                        kernel->why_object);
            return object;
        }
        object_close(object);
        if (error->kind != ERROR_VERIFIER || !kernel->is_probed || kernel->object == OBJECT_4_18)
            return NULL;
        print_message("the kernel's verifier refused the 5.10 object, so the 4.18 one is used; "
                      "--object 5.10 shows why");
        kernel->why_object = "since the verifier refused the 5.10 one";
    }
}

static const struct btf_var_secinfo *find_per_cpu(const struct btf *types, const char *name)
{
    const struct btf_type *section =
        btf_type_at(types, btf_find(types, BTF_KIND_DATASEC, ".data..percpu", 0));
    const struct btf_var_secinfo *variables = (const void *)(section + 1);

    for (unsigned i = 0; i < btf_count_of(section); i++)
        if (strcmp(btf_string(types, btf_type_at(types, variables[i].type)->name_off), name) == 0)
            return &variables[i];
    return NULL;
}

/* From a CPU's run queue to another of its variables, or a field of it; 0 where BTF does not say.
 */
static uint64_t per_cpu_distance(const struct btf *types, const char *name, const char *member)
{
    const struct btf_var_secinfo *queue = find_per_cpu(types, "runqueues");
    const struct btf_var_secinfo *other = find_per_cpu(types, name);
    struct btf_field field = {0};

    if (!queue || !other || !btf_is_kernels_own(types) ||
        (member &&
         !btf_find_field(types, btf_resolve_id(types, btf_type_at(types, other->type)->type),
                         member, &field)))
        return 0;
    return (uint64_t)other->offset + field.bit_offset / 8 - queue->offset;
}

static uint64_t preempt_count_distance(const struct btf *types)
{
    uint64_t distance = per_cpu_distance(types, "__preempt_count", NULL);

    return distance ? distance : per_cpu_distance(types, "pcpu_hot", "preempt_count");
}

/* x86 moved it out of irq_stat into pcpu_hot, and later into a variable of its own. */
static uint64_t pending_softirqs_distance(const struct btf *types)
{
    uint64_t distance = per_cpu_distance(types, "irq_stat", "__softirq_pending");

    distance = distance ? distance : per_cpu_distance(types, "pcpu_hot", "softirq_pending");
    return distance ? distance : per_cpu_distance(types, "__softirq_pending", NULL);
}

bool kernel_has_preempt_count(const struct kernel *kernel)
{
    return kernel_has_field(kernel, "thread_info", "preempt_count") ||
           preempt_count_distance(kernel->types);
}

int tracer_place_per_cpu(struct object *object, const struct kernel *kernel, struct error *error)
{
    /* Newer kernels count local_interrupt_disable() in bits 16 to 23, and interrupts above them. */
    bool counts_disables = find_per_cpu(kernel->types, "local_interrupt_disable_state");
    /* The interpreter cannot call a kernel function. */
    uint32_t cast =
        kernel->has_jit ? btf_find(kernel->types, BTF_KIND_FUNC, "bpf_rdonly_cast", 0) : 0;
    const struct constant_value constants[] = {
        {"runqueue_to_preempt_count", preempt_count_distance(kernel->types)},
        {"runqueue_to_pending_softirqs", pending_softirqs_distance(kernel->types)},
        {"runqueue_to_received_rps",
         per_cpu_distance(kernel->types, "softnet_data", "received_rps")},
        {"hardirq_mask", counts_disables ? 0x7f000000 : 0x7fff0000},
        {"bpf_rdonly_cast", cast},
        {"word_type_id", btf_find(kernel->types, BTF_KIND_STRUCT, "refcount_struct", 0)},
    };

    return object_set_constants(object, constants, COUNT_OF(constants), error);
}
