#include "offcpu/naming.h"

#include "base/memory.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRACER_FRAMES 8

static const struct {
    const char *name;
    bool means_loss;
} labels[STACK_LABELS] = {
    [STACK_LABEL_UNKNOWN] = {"[unknown code]", true},
    [STACK_LABEL_TRUNCATED] = {"[callers out of reach]", false},
    [STACK_LABEL_NOT_COPIED] = {"[stack not copied]", true},
    [STACK_LABEL_UNREADABLE] = {"[stack lost: unreadable]", true},
    [STACK_LABEL_NO_KERNEL_UNWINDER] = {"[kernel stack unavailable]", false},
    [STACK_LABEL_NO_ROOM] = {"[stack lost: table full]", true},
    [STACK_LABEL_RING_FULL] = {"[stack lost: buffer full]", true},
    [STACK_LABEL_NOT_STARTED] = {"[new thread]", false},
    [STACK_LABEL_BETWEEN_SAMPLES] = {"[between samples]", false},
};

/* Lists of shell patterns, each with a space after it. */
static const char runtime_modules[] = "libc.so* libc-* libpthread* librt* ld-* libstdc++* libc++* "
                                      "libgcc_s* libjemalloc* libtcmalloc* ?vdso? ";
/* In a static binary only its name tells that a function is the library's. */
static const char runtime_functions[] =
    "__* _IO_* _start pthread_* futex* sem_* std::* core::* runtime.* syscall* clone* start_thread "
    "read readv write writev pread* pwrite* open open64 close fsync fdatasync ioctl accept accept4 "
    "connect recv recvfrom recvmsg send sendto sendmsg poll ppoll select pselect epoll_* sleep "
    "usleep nanosleep clock_* pause sigsuspend sigtimedwait wait4 waitpid vfork sched_yield ";
static const char tracer_functions[] = "*bpf_prog_* bpf_trace_run* __bpf_trace_* __traceiter_* ";
/* Whatever lies beyond one of these was merely interrupted. */
static const char interrupt_entries[] =
    "asm_* *_interrupt ret_from_intr do_IRQ do_softirq* __do_softirq handle_softirqs "
    "el1h_64_irq* el0t_64_irq* el1_irq el0_irq* ";

static bool is_among(const char *name, const char *patterns)
{
    char pattern[32];

    for (size_t length; (length = strcspn(patterns, " ")); patterns += length + 1) {
        snprintf(pattern, sizeof(pattern), "%.*s", (int)length, patterns);
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

void naming_free(struct naming *naming)
{
    index_free(&naming->by_location);
    index_free(&naming->by_name);
}

static struct function describe(const struct naming *naming, struct code_location location)
{
    struct function function = {.kind = FUNCTION_KERNEL};
    const char *path = "";

    if (location.module == IN_LABEL) {
        function = (struct function){.name = copy_string(labels[location.offset].name),
                                     .kind = location.offset == STACK_LABEL_NO_KERNEL_UNWINDER
                                                 ? FUNCTION_KERNEL
                                                 : FUNCTION_LABEL,
                                     .means_loss = labels[location.offset].means_loss,
                                     .means_truncation = location.offset == STACK_LABEL_TRUNCATED};
    } else if (location.module == IN_KERNEL_NAMED) {
        function.name = copy_string(naming->stacks->kernel_names[location.offset]);
    } else if (location.module == IN_KERNEL) {
        const struct symbol *symbol = symbols_find(naming->kernel_symbols, location.offset);

        function.name = symbol ? symbol_name(symbol) : copy_string("[kernel]");
        function.is_tracer = is_among(function.name, tracer_functions);
        function.enters_interrupt = is_among(function.name, interrupt_entries);
    } else {
        struct module *module = naming->stacks->processes.modules.all[location.module];

        function.name =
            module_function(&naming->stacks->processes.modules, module, location.offset);
        function.kind =
            is_among(module->name, runtime_modules) || is_among(function.name, runtime_functions)
                ? FUNCTION_RUNTIME
                : FUNCTION_APPLICATION;
        path = module->path;
    }
    function.module = copy_string(path);
    return function;
}

static uint32_t function_at(struct naming *naming, struct code_location location)
{
    struct profile *profile = naming->profile;
    uint64_t key = mix(mix(1, location.module), location.offset) | 1;
    struct index_cell *cell = index_find(&naming->by_location, key);

    if (cell)
        return (uint32_t)cell->number;

    struct function function = describe(naming, location);

    cell = index_put(&naming->by_name,
                     hash_string(hash_string(function.kind, function.module), function.name));
    if (cell->number) {
        free(function.name);
        free(function.module);
    } else {
        *APPEND(profile->functions, profile->function_count, naming->function_room) = function;
        cell->number = profile->function_count;
    }
    index_put(&naming->by_location, key)->number = cell->number - 1;
    return (uint32_t)cell->number - 1;
}

static const struct function *frame_at(struct naming *naming, const struct trace *trace, size_t i)
{
    uint32_t position = function_at(naming, trace->frames[i]);

    return &naming->profile->functions[position];
}

static void add_frames(struct naming *naming, const struct trace *trace, size_t first, size_t end,
                       struct actor *actor)
{
    for (size_t i = end; i > first; i--) {
        uint32_t position = function_at(naming, trace->frames[i - 1]);
        bool is_repeated = actor->depth && actor->frames[actor->depth - 1] == position;

        if (!is_repeated || naming->profile->functions[position].name[0] != '[')
            actor->frames[actor->depth++] = position;
    }
}

static void add_kernel_frames(struct naming *naming, const struct trace *trace, bool is_interrupt,
                              struct actor *actor)
{
    size_t first = 0, end = trace->count;

    for (size_t i = 0; i < end && i < TRACER_FRAMES; i++) {
        if (frame_at(naming, trace, i)->is_tracer)
            first = i + 1;
    }
    for (size_t i = first; is_interrupt && i < end; i++) {
        if (frame_at(naming, trace, i)->enters_interrupt)
            end = i + 1;
    }
    add_frames(naming, trace, first, end, actor);
}

void name_frames(struct naming *naming, const struct trace *user, const struct trace *kernel,
                 bool is_interrupt, struct actor *actor)
{
    size_t room = (user ? user->count : 0) + (kernel ? kernel->count : 0);

    actor->frames = allocate(room + 1, sizeof(*actor->frames));
    actor->depth = 0;
    if (user)
        add_frames(naming, user, 0, user->count, actor);
    if (kernel)
        add_kernel_frames(naming, kernel, is_interrupt, actor);
}
