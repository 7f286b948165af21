#include "offcpu/symbolizer.h"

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
/* In a static binary, library functions can be recognised only by name. */
static const char runtime_functions[] =
    "__* _IO_* _start pthread_* futex* sem_* std::* core::* runtime.* syscall* clone* start_thread "
    "read readv write writev pread* pwrite* open open64 close fsync fdatasync ioctl accept accept4 "
    "connect recv recvfrom recvmsg send sendto sendmsg poll ppoll select pselect epoll_* sleep "
    "usleep nanosleep clock_* pause sigsuspend sigtimedwait wait4 waitpid vfork sched_yield ";
static const char tracer_functions[] = "*bpf_prog_* bpf_trace_run* __bpf_trace_* __traceiter_* ";
/* The frames outside one of these belong to the interrupted task, not to the waker. */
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

void symbolizer_free(struct symbolizer *symbolizer)
{
    index_free(&symbolizer->by_location);
    index_free(&symbolizer->by_name);
}

static struct profile_function describe(const struct symbolizer *symbolizer,
                                        struct code_location location)
{
    struct profile_function function = {.kind = FUNCTION_KERNEL};
    const char *path = "";

    if (location.module == IN_LABEL) {
        function = (struct profile_function){
            .name = copy_string(labels[location.offset].name),
            .kind = location.offset == STACK_LABEL_NO_KERNEL_UNWINDER ? FUNCTION_KERNEL
                                                                      : FUNCTION_LABEL,
            .means_loss = labels[location.offset].means_loss,
            .means_truncation = location.offset == STACK_LABEL_TRUNCATED};
    } else if (location.module == IN_KERNEL_NAMED) {
        function.name = copy_string(symbolizer->stacks->kernel_names[location.offset]);
    } else if (location.module == IN_KERNEL) {
        const struct symbol *symbol = symbols_find(symbolizer->kernel_symbols, location.offset);

        function.name = symbol ? symbol_name(symbol) : copy_string("[kernel]");
        function.is_tracer = is_among(function.name, tracer_functions);
        function.enters_interrupt = is_among(function.name, interrupt_entries);
    } else {
        struct module *module = symbolizer->stacks->processes.modules.all[location.module];

        function.name =
            module_function(&symbolizer->stacks->processes.modules, module, location.offset);
        function.kind =
            is_among(module->name, runtime_modules) || is_among(function.name, runtime_functions)
                ? FUNCTION_RUNTIME
                : FUNCTION_APPLICATION;
        path = module->path;
    }
    function.module = copy_string(path);
    return function;
}

static uint32_t function_at(struct symbolizer *symbolizer, struct code_location location)
{
    struct profile *profile = symbolizer->profile;
    uint64_t key = mix(mix(1, location.module), location.offset) | 1;
    struct index_cell *cell = index_find(&symbolizer->by_location, key);

    if (cell)
        return (uint32_t)cell->number;

    struct profile_function function = describe(symbolizer, location);

    cell = index_put(&symbolizer->by_name,
                     hash_string(hash_string(function.kind, function.module), function.name));
    if (cell->number) {
        free(function.name);
        free(function.module);
    } else {
        *APPEND(profile->functions, profile->function_count, symbolizer->function_room) = function;
        cell->number = profile->function_count;
    }
    index_put(&symbolizer->by_location, key)->number = cell->number - 1;
    return (uint32_t)cell->number - 1;
}

static const struct profile_function *frame_at(struct symbolizer *symbolizer,
                                               const struct stack_trace *trace, size_t i)
{
    uint32_t position = function_at(symbolizer, trace->frames[i]);

    return &symbolizer->profile->functions[position];
}

static void add_frames(struct symbolizer *symbolizer, const struct stack_trace *trace, size_t first,
                       size_t end, struct profile_thread *thread)
{
    for (size_t i = end; i > first; i--) {
        uint32_t position = function_at(symbolizer, trace->frames[i - 1]);
        bool is_repeated = thread->depth && thread->frames[thread->depth - 1] == position;

        if (!is_repeated || symbolizer->profile->functions[position].name[0] != '[')
            thread->frames[thread->depth++] = position;
    }
}

static void add_kernel_frames(struct symbolizer *symbolizer, const struct stack_trace *trace,
                              bool is_interrupt, struct profile_thread *thread)
{
    size_t first = 0, end = trace->count;

    for (size_t i = 0; i < end && i < TRACER_FRAMES; i++) {
        if (frame_at(symbolizer, trace, i)->is_tracer)
            first = i + 1;
    }
    for (size_t i = first; is_interrupt && i < end; i++) {
        if (frame_at(symbolizer, trace, i)->enters_interrupt)
            end = i + 1;
    }
    add_frames(symbolizer, trace, first, end, thread);
}

void symbolize(struct symbolizer *symbolizer, const struct stack_trace *user,
               const struct stack_trace *kernel, bool is_interrupt, struct profile_thread *thread)
{
    size_t room = (user ? user->count : 0) + (kernel ? kernel->count : 0);

    thread->frames = allocate(room + 1, sizeof(*thread->frames));
    thread->depth = 0;
    if (user)
        add_frames(symbolizer, user, 0, user->count, thread);
    if (kernel)
        add_kernel_frames(symbolizer, kernel, is_interrupt, thread);
}
