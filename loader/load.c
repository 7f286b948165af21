#include "base/memory.h"
#include "loader/object.h"
#include "loader/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LOG_BYTES = (1 << 24) - 1, /* the most that 4.18 takes; only what is written costs memory */
    LOG_TRACE = 1,
    LOG_TOTALS = 4,
    LOG_TAIL_BYTES = 1500,
};

struct loading {
    struct object *object;
    const struct btf *types;
    struct btf *kernels_own; /* opened for attach_btf_id when `types` came from elsewhere */
    struct error *error;
};

static int find_hook(struct loading *loading, const struct object_program *program, uint32_t *id)
{
    const struct btf *types = loading->types;
    bool is_tracepoint = program->hook_kind == HOOK_BTF_TRACEPOINT;
    char name[256];

    if (!btf_is_kernels_own(types)) {
        if (!loading->kernels_own)
            loading->kernels_own = btf_open_kernel(loading->error);
        types = loading->kernels_own;
    }
    if (!types)
        return fail(loading->error, ERROR_UNSUPPORTED,
                    "attaching to %s needs the kernel's own BTF, and it has none", program->hook);
    snprintf(name, sizeof(name), "%s%s", is_tracepoint ? "btf_trace_" : "", program->hook);
    *id = btf_find(types, is_tracepoint ? BTF_KIND_TYPEDEF : BTF_KIND_FUNC, name, 0);
    if (!*id)
        return fail(loading->error, ERROR_UNSUPPORTED, "this kernel has no %s %s",
                    is_tracepoint ? "tracepoint" : "function", program->hook);
    return 0;
}

static int describe_hook(struct loading *loading, const struct object_program *program,
                         union bpf_attr *attributes)
{
    switch (program->hook_kind) {
    case HOOK_RAW_TRACEPOINT:
        attributes->prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
        return 0;
    case HOOK_CLOCK:
        attributes->prog_type = BPF_PROG_TYPE_PERF_EVENT;
        return 0;
    case HOOK_BTF_TRACEPOINT:
        attributes->expected_attach_type = BPF_TRACE_RAW_TP;
        break;
    case HOOK_FUNCTION_ENTRY:
        attributes->expected_attach_type = BPF_TRACE_FENTRY;
        break;
    case HOOK_FUNCTION_EXIT:
        attributes->expected_attach_type = BPF_TRACE_FEXIT;
        break;
    }
    attributes->prog_type = BPF_PROG_TYPE_TRACING;
    return find_hook(loading, program, &attributes->attach_btf_id);
}

static int verify(union bpf_attr *attributes, unsigned log_level, char *log, size_t log_size)
{
    attributes->log_level = log_level;
    attributes->log_buf = (uintptr_t)log;
    attributes->log_size = log_size;
    return bpf_load_program(attributes);
}

static uint32_t steps_in(const char *log)
{
    static const char label[] = "processed ";
    const char *found = strstr(log, label);

    return found ? strtoul(found + strlen(label), NULL, 10) : 0;
}

/* Old kernels print the total only after a trace of every step. */
static int verify_counting(union bpf_attr *attributes, uint32_t *steps)
{
    char *log = allocate(LOG_BYTES, 1);
    int fd = verify(attributes, LOG_TOTALS, log, 1024);

    if (fd < 0)
        fd = verify(attributes, LOG_TRACE, log, LOG_BYTES);
    *steps = steps_in(log);
    free(log);
    return fd;
}

static const char *tail_of(char *log)
{
    size_t length = strlen(log);

    while (length && log[length - 1] == '\n')
        log[--length] = '\0';
    if (length <= LOG_TAIL_BYTES)
        return log;
    const char *line = strchr(log + length - LOG_TAIL_BYTES, '\n');
    return line ? line + 1 : log + length - LOG_TAIL_BYTES;
}

static int explain_rejection(const struct object_program *program, union bpf_attr *attributes,
                             int code, struct error *error)
{
    char *log = allocate(LOG_BYTES, 1);
    int fd = verify(attributes, LOG_TRACE, log, LOG_BYTES);

    if (fd >= 0)
        close(fd);
    const char *tail = tail_of(log);
    /* Before Linux 6.4 a log that overflows keeps its start, and so lacks the closing total. */
    bool is_cut_short = fd == -ENOSPC && !steps_in(tail);
    /* Under lockdown the verifier knows bpf_probe_read by name but does not offer it. */
    if (strstr(tail, "unknown func bpf_probe_read") || strstr(tail, "use helper bpf_probe_read"))
        fail_lockdown(error);
    else if (tail[0] && code != ENOMEM && code != EMFILE && code != EPERM)
        fail(error, ERROR_VERIFIER,
             "the kernel's verifier rejected program %s (%s); please report this, with %s:\n%s",
             program->name, strerror(code),
             is_cut_short ? "its log, which overflowed before the reason" : "the end of its log",
             tail);
    else if (code == EINVAL)
        fail(error, ERROR_UNSUPPORTED,
             "this kernel cannot run BPF programs of the kind of %s; it needs Linux 4.18 or later, "
             "built with CONFIG_BPF_EVENTS",
             program->name);
    else if (code == EPERM && program->is_optional)
        fail(error, ERROR_REFUSED, "this kernel does not permit program %s", program->name);
    else
        fail_request(error, REQUEST_BPF_MEMORY, code, "load BPF program", program->name);
    free(log);
    return -1;
}

static int submit(const struct object *object, struct object_program *program,
                  const struct code *code, union bpf_attr *attributes, struct error *error)
{
    int fd = -1;

    bpf_copy_name(attributes->prog_name, program->name);
    attributes->license = (uintptr_t)object->license;
    attributes->insns = (uintptr_t)code->instructions;
    attributes->insn_cnt = code->count;
    if (object->counts_verifier_steps)
        fd = verify_counting(attributes, &program->verifier_steps);
    if (fd < 0)
        fd = verify(attributes, 0, NULL, 0);
    if (fd < 0)
        return explain_rejection(program, attributes, -fd, error);
    program->fd = fd;
    program->loaded_count = code->count;
    return 0;
}

/* If the hook is missing or an optional program fails, object_attach() reports it later. */
static int load_program(struct loading *loading, struct object_program *program)
{
    union bpf_attr attributes;
    struct code code = {0};
    bool has_hook = describe_hook(loading, program, bpf_clear(&attributes)) == 0;
    bool failed = !has_hook || program_link(loading->object, program, &code, loading->error) ||
                  submit(loading->object, program, &code, &attributes, loading->error);

    code_free(&code);
    if (!failed)
        return 0;
    if (has_hook && (!program->is_optional || loading->error->kind == ERROR_USAGE))
        return -1;
    program->load_error = copy_string(loading->error->text);
    return 0;
}

int object_load(struct object *object, const struct btf *types, struct error *error)
{
    struct loading loading = {.object = object, .types = types, .error = error};

    if (object->is_loaded)
        return fail(error, ERROR_USAGE, "a BPF object can be loaded only once");
    object->is_loaded = true;
    raise_limits();
    int status = object_resolve_relos(object, types, error);
    for (size_t i = 0; !status && i < object->map_count; i++)
        status = map_create(&object->maps[i], error);
    for (size_t i = 0; !status && i < object->program_count; i++)
        if (!object->programs[i].is_skipped)
            status = load_program(&loading, &object->programs[i]);
    btf_close(loading.kernels_own);
    return status;
}

int object_program_statistics(const struct object *object, const char *name,
                              struct program_statistics *statistics, struct error *error)
{
    const struct object_program *program = object_find_program(object, name, error);
    struct bpf_prog_info info;
    union bpf_attr attributes;

    *statistics = (struct program_statistics){0};
    if (!program)
        return -1;
    if (program->fd < 0)
        return 0;
    memset(&info, 0, sizeof(info));
    bpf_clear(&attributes)->info.bpf_fd = program->fd;
    attributes.info.info_len = sizeof(info);
    attributes.info.info = (uintptr_t)&info;
    int status = bpf_call(BPF_OBJ_GET_INFO_BY_FD, &attributes);
    if (status < 0)
        return fail_request(error, REQUEST_BPF, -status, "read the statistics of program", name);
    *statistics = (struct program_statistics){
        .is_loaded = true,
        .is_jited = info.jited_prog_len != 0,
        .instructions = program->loaded_count,
        .verifier_steps = info.verified_insns ? info.verified_insns : program->verifier_steps,
        .runs = info.run_cnt,
        .run_ns = info.run_time_ns,
        .recursion_misses = info.recursion_misses,
    };
    return 0;
}

int loader_start_timing(struct error *error)
{
    union bpf_attr attributes;

    bpf_clear(&attributes)->enable_stats.type = BPF_STATS_RUN_TIME;
    int fd = bpf_call(BPF_ENABLE_STATS, &attributes);
    if (fd == -EINVAL)
        return fail(error, ERROR_UNSUPPORTED,
                    "this kernel cannot time BPF programs on request; try sysctl "
                    "kernel.bpf_stats_enabled=1");
    return fd < 0 ? fail_request(error, REQUEST_BPF, -fd, "time", "BPF programs") : fd;
}
