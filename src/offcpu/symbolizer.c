#include "offcpu/symbolizer.h"

#include "base/memory.h"
#include "offcpu/function_roles.h"

#include <stdlib.h>
#include <string.h>

#define TRACER_FRAMES 8

static const struct {
    const char *name;
    bool means_loss;
} labels[STACK_LABELS] = {
    [STACK_LABEL_UNKNOWN] = {"[unknown code]", true},
    [STACK_LABEL_TRUNCATED] = {"[callers out of reach]", false},
    [STACK_LABEL_PAGED_OUT] = {"[stack lost: page not in memory]", true},
    [STACK_LABEL_NOT_COPIED] = {"[stack not copied]", true},
    [STACK_LABEL_UNREADABLE] = {"[stack lost: unreadable]", true},
    [STACK_LABEL_NO_KERNEL_UNWINDER] = {"[kernel stack unavailable]", false},
    [STACK_LABEL_NO_ROOM] = {"[stack lost: table full]", true},
    [STACK_LABEL_RING_FULL] = {"[stack lost: buffer full]", true},
    [STACK_LABEL_NOT_STARTED] = {"[new thread]", false},
    [STACK_LABEL_BETWEEN_SAMPLES] = {"[between samples]", false},
};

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
    } else {
        struct module *module = symbolizer->stacks->processes.modules.all[location.module];

        function.name =
            module_function(&symbolizer->stacks->processes.modules, module, location.offset);
        function.kind = FUNCTION_APPLICATION;
        function.has_file = module->image;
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
        if (location.module != IN_LABEL)
            function_recognise(&function);
        *APPEND(profile->functions, profile->function_count, symbolizer->function_room) = function;
        cell->number = profile->function_count;
    }
    profile->functions[cell->number - 1].is_scheduler |=
        location.module == IN_KERNEL && location.offset - symbolizer->scheduler_start <
                                            symbolizer->scheduler_end - symbolizer->scheduler_start;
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
        const struct profile_function *function = &symbolizer->profile->functions[position];

        if (!is_repeated || (function->name[0] != '[' && function->role != ROLE_HIDES_CALLERS))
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
        const struct profile_function *function = frame_at(symbolizer, trace, i);

        if (function->enters_softirq || function->enters_interrupt)
            end = i + 1;
    }
    add_frames(symbolizer, trace, first, end, thread);
}

bool is_own_softirq(struct symbolizer *symbolizer, const struct stack_trace *kernel)
{
    bool has_softirq = false;

    for (size_t i = 0; kernel && i < kernel->count; i++) {
        if (frame_at(symbolizer, kernel, i)->enters_interrupt)
            return false;
        has_softirq |= frame_at(symbolizer, kernel, i)->enters_softirq;
    }
    return has_softirq;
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
