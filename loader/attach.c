#include "base/memory.h"
#include "loader/object.h"
#include "loader/system.h"
#include "os/cpus.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MAX_TRACEPOINT_ARGUMENTS = 12
};

static void hold(struct object *object, int fd)
{
    *APPEND(object->attachments, object->attachment_count, object->attachment_capacity) = fd;
}

static struct object_program *find_attachable(const struct object *object, const char *name,
                                              bool for_clock, struct error *error)
{
    struct object_program *program = object_find_program(object, name, error);

    if (!program)
        return NULL;
    if (program->load_error)
        fail(error, ERROR_UNSUPPORTED, "%s", program->load_error);
    else if (program->fd < 0 || program->is_attached)
        fail(error, ERROR_USAGE, "program %s is not loaded, or is attached already", name);
    else if ((program->hook_kind == HOOK_CLOCK) != for_clock)
        fail(error, ERROR_USAGE, "program %s was written for another kind of hook", name);
    else
        return program;
    return NULL;
}

/* `tracepoint` is NULL for a BPF_PROG_TYPE_TRACING program, whose hook was fixed at load. */
static int open_hook(int program_fd, const char *tracepoint)
{
    union bpf_attr attributes;

    bpf_clear(&attributes)->raw_tracepoint.prog_fd = program_fd;
    attributes.raw_tracepoint.name = (uintptr_t)tracepoint;
    return bpf_call(BPF_RAW_TRACEPOINT_OPEN, &attributes);
}

static int attach_program(struct object *object, const char *name, struct error *error)
{
    static const char *const kinds[] = {"raw_tp", "tp_btf", "fentry", "fexit"};
    struct object_program *program = find_attachable(object, name, false, error);

    if (!program)
        return -1;
    bool is_raw = program->hook_kind == HOOK_RAW_TRACEPOINT;
    int fd = open_hook(program->fd, is_raw ? program->hook : NULL);
    if (fd == -ENOENT && is_raw)
        return fail(error, ERROR_UNSUPPORTED, "this kernel has no tracepoint %s", program->hook);
    if (fd == -EINVAL && is_raw)
        return fail(error, ERROR_UNSUPPORTED,
                    "tracepoint %s has fewer arguments here than program %s reads", program->hook,
                    name);
    if (fd < 0 && program->is_optional)
        return fail(error, ERROR_UNSUPPORTED, "this kernel cannot attach to %s: %s", program->hook,
                    strerror(-fd));
    if (fd < 0)
        return fail_request(error, REQUEST_BPF, -fd, "attach to", program->hook);
    hold(object, fd);
    program->is_attached = true;
    print_debug("hook: %s, attached to %s %s", name, kinds[program->hook_kind], program->hook);
    return 0;
}

int object_attach(struct object *object, const char *name, struct error *error)
{
    int status = attach_program(object, name, error);

    if (status)
        print_debug("hook: %s, left out: %s", name, error->text);
    return status;
}

static int attach_to_cpu_clock(struct object *object, const struct object_program *program, int cpu,
                               uint64_t period_ns)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .disabled = 1,
    };
    int fd = perf_open_on_cpu(&attributes, cpu);

    if (fd < 0)
        return fd == -ENODEV ? 0 : fd; /* it has just gone offline */
    hold(object, fd);
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program->fd) || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
        return -errno;
    return 0;
}

static void detach_down_to(struct object *object, size_t count)
{
    while (object->attachment_count > count)
        close(object->attachments[--object->attachment_count]);
}

int object_attach_clock(struct object *object, const char *name, uint64_t period_ns,
                        struct error *error)
{
    struct object_program *program = find_attachable(object, name, true, error);
    size_t count_before = object->attachment_count;
    struct cpu_list online;

    if (!program || cpus_read("online", &online, error))
        return -1;
    if (!period_ns)
        return fail(error, ERROR_USAGE, "program %s needs a period above 0", name);
    for (int cpu = 0; cpu < online.limit; cpu++) {
        int status = online.has[cpu] ? attach_to_cpu_clock(object, program, cpu, period_ns) : 0;
        if (status) {
            detach_down_to(object, count_before);
            return fail_request(error, REQUEST_PERF, -status, "open a CPU clock for", name);
        }
    }
    program->is_attached = true;
    print_debug("hook: %s, attached to each CPU's clock event", name);
    return 0;
}

void object_detach_all(struct object *object)
{
    detach_down_to(object, 0);
    for (size_t i = 0; i < object->program_count; i++)
        object->programs[i].is_attached = false;
}

/* Attaches, for a moment, a program that reads the last of `count` arguments. */
static int try_arguments(const char *tracepoint, int count)
{
    const struct bpf_insn code[] = {
        {.code = BPF_LDX | BPF_MEM | BPF_DW, .src_reg = BPF_REG_1, .off = (int16_t)(8 * count - 8)},
        {.code = BPF_ALU64 | BPF_MOV},
        {.code = BPF_JMP | BPF_EXIT},
    };
    union bpf_attr attributes;

    bpf_clear(&attributes)->prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    attributes.license = (uintptr_t) "Dual MIT/GPL";
    attributes.insns = (uintptr_t)code;
    attributes.insn_cnt = COUNT_OF(code);
    int program = bpf_load_program(&attributes);
    if (program < 0)
        return -EPERM;
    int attachment = open_hook(program, tracepoint);
    if (attachment >= 0)
        close(attachment);
    close(program);
    return attachment < 0 ? attachment : 0;
}

/* Counts down, because a failed attach is quick and a successful one patches the kernel's text. */
int tracepoint_arity(const char *name)
{
    raise_limits();
    for (int count = MAX_TRACEPOINT_ARGUMENTS; count > 0; count--) {
        int status = try_arguments(name, count);
        if (status != -EINVAL)
            return status ? -1 : count;
    }
    return -1;
}
