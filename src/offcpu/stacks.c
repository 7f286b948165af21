#include "offcpu/stacks.h"

#include "base/memory.h"
#include "offcpu/durations.h"
#include "offcpu/stack_signature.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

static void put_pointer(struct index *index, uint64_t key, const void *pointer)
{
    if (key)
        index_put(index, key)->pointer = (void *)pointer;
}

void stacks_free(struct stacks *stacks)
{
    INDEX_FOR_EACH (cell, &stacks->traces)
        free(cell->pointer);
    INDEX_FOR_EACH (cell, &stacks->shares_by_row) {
        for (struct stack_share *share = cell->pointer, *next; share; share = next) {
            next = share->next;
            free(share);
        }
    }
    for (size_t i = 0; i < stacks->kernel_name_count; i++)
        free(stacks->kernel_names[i]);
    free(stacks->kernel_names);
    index_free(&stacks->kernel_name_positions);
    index_free(&stacks->traces);
    index_free(&stacks->by_id);
    index_free(&stacks->last_copies);
    index_free(&stacks->shares_by_row);
    processes_free(&stacks->processes);
}

static const struct stack_trace *intern(struct stacks *stacks, const struct code_location *frames,
                                        size_t count)
{
    uint64_t key = 0;

    for (size_t i = 0; i < count; i++)
        key = mix(mix(key, frames[i].module + UINT64_C(1)), frames[i].offset);

    struct stack_trace *trace = index_pointer(&stacks->traces, key | 1);

    if (trace)
        return trace;
    if (stacks->traces.count >= TRACES_MAX && !(count == 1 && frames->module == IN_LABEL))
        return stacks_label(stacks, STACK_LABEL_NO_ROOM);
    trace = allocate(1, sizeof(*trace) + count * sizeof(*frames));
    trace->count = count;
    memcpy(trace->frames, frames, count * sizeof(*frames));
    put_pointer(&stacks->traces, key | 1, trace);
    return trace;
}

const struct stack_trace *stacks_label(struct stacks *stacks, enum stack_label label)
{
    return intern(stacks, &(struct code_location){IN_LABEL, label}, 1);
}

static const struct stack_trace *intern_buffer(struct stacks *stacks,
                                               const struct trace_buffer *buffer)
{
    return intern(stacks, buffer->frames, buffer->count);
}

static void take_chain(struct stacks *stacks, const struct stack_record *record,
                       const uint64_t *words)
{
    struct user_walk walk = {.processes = &stacks->processes, .pid = record->head.pid};
    struct trace_buffer *buffer = &walk.buffer;

    if (record->head.kind == RECORD_USER_CHAIN) {
        user_walk_chain(&walk, words, record->frames);
    } else {
        /* A return address may already lie in the next function. */
        for (size_t i = 0; i < record->frames; i++)
            buffer->frames[buffer->count++] = (struct code_location){IN_KERNEL, words[i] - (i > 0)};
        if (buffer->count == KERNEL_FRAMES)
            trace_add_label(buffer, STACK_LABEL_TRUNCATED);
    }
    put_pointer(&stacks->by_id, record->id, intern_buffer(stacks, buffer));
}

/* The innermost frames that two traces share. A wait whose stack was not copied gets these. */
static const struct stack_trace *in_common(struct stacks *stacks, const struct stack_trace *known,
                                           const struct stack_trace *seen)
{
    struct trace_buffer buffer = {.count = 0};

    if (!known || known == seen)
        return seen;
    for (size_t i = 0; i < known->count && i < seen->count; i++) {
        const struct code_location *frame = &known->frames[i];

        if (frame->module == IN_LABEL || frame->module != seen->frames[i].module ||
            frame->offset != seen->frames[i].offset)
            break;
        buffer.frames[buffer.count++] = *frame;
    }
    trace_add_label(&buffer, STACK_LABEL_NOT_COPIED);
    return intern_buffer(stacks, &buffer);
}

/* The tracer follows a link once it has a signature. Until then, a long wait can be read here. */
static const struct stack_trace *past_link(struct stacks *stacks, struct user_walk walk,
                                           const struct stack_record_head *head)
{
    if (!stacks->is_still_waiting ||
        !stacks->is_still_waiting(stacks->checker_context, head->task, head->time_ns))
        return NULL;
    user_walk_memory(&walk, NULL);
    return stacks->is_still_waiting(stacks->checker_context, head->task, head->time_ns)
               ? intern_buffer(stacks, &walk.buffer)
               : NULL;
}

static bool take_copy(struct stacks *stacks, const struct stack_record *record,
                      struct stack_signature *signature)
{
    const struct stack_trace *inner = index_pointer(&stacks->by_id, record->inner_stack);
    struct stack_copy stack = {record->saved, (const uint8_t *)(record + 1), record->size, inner};
    struct user_walk walk = {&stacks->processes, record->head.pid, .use_tables = true};
    uint64_t site = record->id;

    if (inner) {
        walk.buffer.count = inner->count;
        memcpy(walk.buffer.frames, inner->frames, inner->count * sizeof(*inner->frames));
    }
    user_walk_copy(&walk, &stack);

    const struct stack_trace *copied = intern_buffer(stacks, &walk.buffer);
    const struct stack_trace *longer =
        walk.chain.link ? past_link(stacks, walk, &record->head) : NULL;
    const struct stack_trace *trace = longer ? longer : copied;

    stacks->copies++;
    put_pointer(&stacks->last_copies, record->head.task, trace);
    if (stacks->by_id.count >= 2 * TRACES_MAX)
        return false;

    const struct stack_trace *known = index_pointer(&stacks->by_id, site);

    put_pointer(&stacks->by_id, site, in_common(stacks, known, trace));
    /* Keeps short-lived processes from filling the signature map with sites that are seen once. */
    if (!known && stacks->signatures >= SIGNATURES_MAX / 4)
        return false;
    /* A page that is out now may be back for the next wait. */
    if (!record->wants_signature || !walk.chain.count || walk.chain.is_paged_out ||
        index_pointer(&stacks->by_id, PROVEN_STACK(site)) ||
        !signature_of_user_stack(&stack, &walk.chain, signature))
        return false;
    put_pointer(&stacks->by_id, PROVEN_STACK(site), copied);
    stacks->signatures++;
    signature->key = site;
    return true;
}

static void take_use(struct stacks *stacks, const struct copy_used *used)
{
    const struct stack_trace *trace = stacks_last_copy(stacks, used->head.task);
    struct stack_share *first = index_pointer(&stacks->shares_by_row, used->row), *share = first;

    if (!trace || !used->row)
        return;
    for (int tries = 0; tries < 2; tries++) {
        for (share = first; share && share->trace != trace;)
            share = share->next;
        if (share || stacks->share_count < SHARES_MAX)
            break;
        trace = stacks_label(stacks, STACK_LABEL_NO_ROOM);
    }
    if (!share) {
        share = allocate(1, sizeof(*share));
        *share = (struct stack_share){.trace = trace, .next = first};
        put_pointer(&stacks->shares_by_row, used->row, share);
        stacks->share_count++;
    }
    durations_count(&share->durations, used->duration_ns, used->weight);
}

bool stacks_take_record(struct stacks *stacks, const void *bytes, size_t size,
                        struct stack_signature *signature)
{
    const struct stack_record *record = bytes;
    const uint64_t *words = (const uint64_t *)(record + 1);

    if (size >= sizeof(struct copy_used) && record->head.kind == RECORD_COPY_USED) {
        take_use(stacks, bytes);
        return false;
    }
    if (size < sizeof(*record))
        return false;
    size -= sizeof(*record);
    if (record->head.kind == RECORD_USER_COPY)
        return record->size <= size && take_copy(stacks, record, signature);
    if (record->frames > USER_FRAMES || record->frames * sizeof(*words) > size)
        return false;
    take_chain(stacks, record, words);
    if (!record->size || KERNEL_FRAMES * sizeof(*words) + record->size > size ||
        !signature_of_kernel_stack(words, record->frames, words + KERNEL_FRAMES,
                                   record->size / sizeof(*words), IS_IN_SYSCALL(record->saved),
                                   signature))
        return false;
    signature->key = record->id;
    return true;
}

void stacks_take_process_event(struct stacks *stacks, const void *record, size_t size)
{
    const struct {
        struct perf_event_header header;
        uint32_t pid, parent_pid, tid;
    } *task = record;
    const struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        uint64_t start, size, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
        char path[];
    } *map = record;

    /* perf gives pid 0 for a process outside our PID namespace. */
    if (size < sizeof(*task) || !task->pid)
        return;
    if (task->header.type == PERF_RECORD_FORK && task->pid != task->parent_pid)
        processes_fork(&stacks->processes, task->pid, task->parent_pid);
    else if (task->header.type == PERF_RECORD_EXIT && task->pid == task->tid)
        processes_exit(&stacks->processes, task->pid);
    else if (task->header.type == PERF_RECORD_COMM &&
             task->header.misc & PERF_RECORD_MISC_COMM_EXEC)
        processes_exec(&stacks->processes, task->pid);
    else if (task->header.type == PERF_RECORD_MMAP2 && size > sizeof(*map) &&
             memchr(map->path, 0, size - sizeof(*map)))
        processes_map(&stacks->processes, map->pid,
                      &(struct mapped_code){map->start, map->start + map->size, map->offset,
                                            (uint64_t)map->major << 32 | map->minor, map->inode,
                                            map->path});
}

void stacks_add_sleeper(struct stacks *stacks, uint64_t id, uint32_t pid, const uint64_t *saved,
                        bool use_tables)
{
    struct user_walk walk = {&stacks->processes, pid, .use_tables = use_tables};

    user_walk_memory(&walk, saved);
    if (walk.chain.link)
        user_walk_memory(&walk, NULL);
    put_pointer(&stacks->by_id, id, intern_buffer(stacks, &walk.buffer));
}

/* Its lines read "[<0>] do_nanosleep+0x6e/0x160". */
void stacks_add_kernel_text(struct stacks *stacks, uint64_t id, const char *text)
{
    struct trace_buffer buffer = {.count = 0};

    while (buffer.count < KERNEL_FRAMES && (text = strstr(text, ">] "))) {
        text += 3;

        size_t length = strcspn(text, "+\n");

        if (text[length] != '+')
            continue;

        struct index_cell *cell =
            index_put(&stacks->kernel_name_positions, hash_bytes(0, text, length));

        if (!cell->number) {
            *APPEND(stacks->kernel_names, stacks->kernel_name_count, stacks->kernel_name_room) =
                format_string("%.*s", (int)length, text);
            cell->number = stacks->kernel_name_count;
        }
        buffer.frames[buffer.count++] = (struct code_location){IN_KERNEL_NAMED, cell->number - 1};
    }
    put_pointer(&stacks->by_id, id, intern_buffer(stacks, &buffer));
}

const struct stack_trace *stacks_find(struct stacks *stacks, uint64_t id,
                                      enum stack_label otherwise)
{
    static const enum stack_label labels[] = {
        [STACK_UNREADABLE] = STACK_LABEL_UNREADABLE,
        [STACK_NO_ROOM] = STACK_LABEL_NO_ROOM,
        [STACK_NOT_STARTED] = STACK_LABEL_NOT_STARTED,
    };

    if (id < STACK_FIRST_HASH)
        return id == STACK_NONE || id == STACK_EMPTY ? NULL : stacks_label(stacks, labels[id]);

    const struct stack_trace *trace = index_pointer(&stacks->by_id, id);

    return trace ? trace : stacks_label(stacks, otherwise);
}

const struct stack_trace *stacks_last_copy(const struct stacks *stacks, uint64_t task)
{
    return index_pointer(&stacks->last_copies, task);
}

const struct stack_share *stacks_shares(const struct stacks *stacks, uint64_t row)
{
    return index_pointer(&stacks->shares_by_row, row);
}
