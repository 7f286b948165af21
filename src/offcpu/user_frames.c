#include "offcpu/user_frames.h"

#include "base/text.h"
#include "bpf/offcpu.h"

enum located {
    LOCATED_ALL,
    LOCATED_SOME,
    LOCATED_TO_SCHEDULER,
};

void trace_add_label(struct trace_buffer *buffer, enum stack_label label)
{
    buffer->frames[buffer->count++] = (struct code_location){IN_LABEL, label};
}

static struct module *module_at(const struct user_walk *walk, struct code_location location)
{
    return walk->processes->modules.all[location.module];
}

static bool is_in_go(const struct user_walk *walk, struct code_location location, const char *name)
{
    struct module *module = module_at(walk, location);

    return module_is_go(module) &&
           module_is_in(&walk->processes->modules, module, location.offset, name);
}

/*
 * A thread enters Go's scheduler at its start, or by leaving a goroutine. The frame pointer may
 * still lead to that one, which has nothing to do with the wait unless the thread is locked to it.
 */
static bool enters_scheduler(const struct user_walk *walk, struct code_location location)
{
    if (is_in_go(walk, location, "runtime.mstart"))
        return true;
    if (!is_in_go(walk, location, "runtime.mcall") &&
        !is_in_go(walk, location, "runtime.morestack"))
        return false;
    for (size_t i = 0; i < walk->buffer.count; i++) {
        if (is_in_go(walk, walk->buffer.frames[i], "runtime.stoplockedm"))
            return false;
    }
    return true;
}

/* Stops at the first address outside mapped code, since the frames after it are garbage. */
static enum located locate(struct user_walk *walk, const uint64_t *addresses, size_t *count)
{
    struct trace_buffer *buffer = &walk->buffer;
    enum located result = LOCATED_ALL;
    struct code_location location;
    size_t done = 0;

    if (buffer->count && buffer->frames[buffer->count - 1].module == IN_LABEL)
        buffer->count--;
    while (done < *count && result == LOCATED_ALL) {
        if (buffer->count == UNWIND_MAX_FRAMES ||
            !processes_locate(walk->processes, walk->pid, addresses[done], &location)) {
            result = LOCATED_SOME;
            break;
        }
        if (enters_scheduler(walk, location))
            result = LOCATED_TO_SCHEDULER;
        buffer->frames[buffer->count++] = location;
        done++;
    }
    *count = done;
    return result;
}

void user_walk_chain(struct user_walk *walk, const uint64_t *words, size_t count)
{
    uint64_t addresses[USER_FRAMES];
    size_t located = count;

    /* A return address may already lie in the next function. */
    for (size_t i = 0; i < count; i++)
        addresses[i] = words[i] - (i > 0);

    enum located result = locate(walk, addresses, &located);

    if (!located)
        trace_add_label(&walk->buffer, STACK_LABEL_UNKNOWN);
    else if (located == USER_FRAMES)
        trace_add_label(&walk->buffer, STACK_LABEL_TRUNCATED);
    else if (result == LOCATED_SOME && words[located] == FRAME_PAGED_OUT)
        trace_add_label(&walk->buffer, STACK_LABEL_PAGED_OUT);
}

static const struct cfi *find_tables(void *context, uint64_t *address)
{
    struct user_walk *walk = context;
    struct code_location location;

    if (!walk->use_tables || !processes_locate(walk->processes, walk->pid, *address, &location))
        return NULL;

    struct module *module = module_at(walk, location);

    if (module->is_jit && walk->is_in_python)
        return &python_trampoline;
    walk->is_in_python =
        text_after(module->name, "python") || text_after(module->name, "libpython");
    return module->image && image_address(module->image, location.offset, address)
               ? image_cfi(module->image)
               : NULL;
}

void user_walk_copy(struct user_walk *walk, const struct stack_copy *stack)
{
    struct call_chain *chain = &walk->chain;
    struct trace_buffer *buffer = &walk->buffer;

    unwind(stack, find_tables, walk, chain);

    size_t first = stack->is_outer && chain->count, count = chain->count - first;
    enum located result = locate(walk, chain->addresses + first, &count);

    chain->count = first + count;
    if (result != LOCATED_ALL) {
        chain->is_complete = result == LOCATED_TO_SCHEDULER;
        chain->is_paged_out = false;
    }

    const struct module *last =
        result == LOCATED_ALL && count ? module_at(walk, buffer->frames[buffer->count - 1]) : NULL;

    if (!last || !module_is_go(last))
        chain->link = 0;
    /* In a file that could not be read, an empty frame pointer does not mark the first frame. */
    if (last && !last->is_jit && !last->image)
        chain->is_complete = false;
    if (!buffer->count)
        trace_add_label(buffer, STACK_LABEL_UNKNOWN);
    else if (!stack->size)
        trace_add_label(buffer, STACK_LABEL_UNREADABLE);
    else if (walk->use_tables && !chain->is_complete)
        trace_add_label(buffer,
                        chain->is_paged_out ? STACK_LABEL_PAGED_OUT : STACK_LABEL_TRUNCATED);
}

void user_walk_memory(struct user_walk *walk, const uint64_t *saved)
{
    uint64_t link = walk->chain.link;
    uint64_t outer[SAVED_WORDS] = {[SAVED_IP] = 1, [SAVED_SP] = link, [SAVED_FP] = link};
    uint8_t bytes[USER_COPY_BYTES];
    struct stack_copy stack = {saved ? saved : outer, bytes, .is_outer = !saved};

    stack.size =
        processes_read(walk->processes, walk->pid, stack.saved[SAVED_SP], bytes, sizeof(bytes));
    user_walk_copy(walk, &stack);
}
