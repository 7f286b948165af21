/* Turns one of our tracers into a loaded object: which build of it, against whose types. */
#pragma once

#include "base/embed.h"
#include "loader/loader.h"
#include "trace/options.h"

/* What every tracer loads against. It holds megabytes of types: close it once they are loaded. */
struct kernel {
    struct btf *types;
    const char *types_origin;  /* "kernel", "file" or "embedded" */
    enum object_choice object; /* never OBJECT_PROBED */
    const char *why_object;
    bool is_probed;    /* nobody asked for that object */
    bool has_exchange; /* asked only where bpf/fence.h needs it */
    bool has_jit;
};

/* Checks privilege, finds the types, proves foreign ones on the live kernel, probes features. */
int kernel_open(struct kernel *kernel, const struct trace_options *options, struct error *error);
void kernel_close(struct kernel *kernel);

/*
 * Whether a struct has a member, looking through anonymous ones: ("rq", "clock_pelt"). Reduced BTF
 * holds only the structs that some BPF program reads.
 */
bool kernel_has_field(const struct kernel *kernel, const char *type, const char *field);

/* Opens the build that suits this kernel, ready for its constants, sizes and object_load(). */
struct object *tracer_open(const struct kernel *kernel, const struct embedded *for_4_18,
                           const struct embedded *for_5_10, struct error *error);

/* Sets an open object's constants and sizes. It may be called again, with the other build. */
typedef int tracer_preparer(void *context, struct object *object, const struct kernel *kernel,
                            struct error *error);
/*
 * Opens, prepares and loads. If the verifier refuses a 5.10 build that nobody asked for, it says
 * so, changes kernel->object and loads the 4.18 build.
 */
struct object *tracer_load(struct kernel *kernel, const struct embedded *for_4_18,
                           const struct embedded *for_5_10, tracer_preparer *prepare, void *context,
                           struct error *error);

/* As has_preempt_count() of bpf/preempt_count.h will say. */
bool kernel_has_preempt_count(const struct kernel *kernel);
/* Sets the constants that lead from a CPU's `struct rq` to its other variables. */
int tracer_place_per_cpu(struct object *object, const struct kernel *kernel, struct error *error);

/* Runs this process's POKED programs (bpf/poke.h), on this thread. False if it is not allowed. */
bool tracer_poke(uint32_t argument);
