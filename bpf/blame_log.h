/* A CPU's log and its list of groups. Only for hooks that hold that CPU's runqueue lock. */
#pragma once

#include "bpf/blame.h"
#include "bpf/fence.h"
#include "bpf/kernel.h"

/* Positions count from 1, and the rest keeps the list to whole cache lines. */
#define LIST_SIZE (MAX_GROUPS + 8)

#define DOORBELLS_PER_RING 4
#define MEMO_BITS 4
#define WINDOW_BYTES 1024

/* For 4.18: which group a cfs_rq was, a moment ago. */
struct memo {
    struct cfs_rq *queue;
    uint64_t who;
    uint64_t expires_ns;
    uint64_t unused;
};

/* When a task really woke, if its sched_info.last_queued is from before that. */
struct late_wakeup {
    struct task_struct *task;
    uint64_t woke_ns;
};

/* When the backstop last read a group as unchanged, which is not worth an entry of its own. */
struct confirmation {
    uint64_t seen;
    uint64_t time_ns;
};

/* For 4.18: what was read of the task that was woken last, which often runs next. */
struct woken_task {
    struct task_struct *task;
    struct cfs_rq *queue;
    uint64_t woke_ns;
    uint32_t tid, is_realtime;
};

/* The groups that want a CPU. Position 0 means absent. */
struct group_list {
    struct memo memos[1 << MEMO_BITS];
    _Alignas(64) struct woken_task woken;
    _Alignas(64) char window[WINDOW_BYTES];
    uint32_t doorbell[WAKE_BYTES / sizeof(uint32_t)];
    struct late_wakeup late_wakeups[1 << MEMO_BITS];
    struct confirmation confirmations[1 << MEMO_BITS];
    uint64_t samples[LIST_SIZE];
    struct cfs_rq *queues[LIST_SIZE];
    uint16_t positions[MAX_SLOTS];
};

/* The loader sizes the first three by the number of CPUs. */
MAP(cpus, MAP_ARRAY, uint32_t, struct cpu_state, 1, MAP_MMAPABLE);
MAP(lists, MAP_ARRAY, uint32_t, struct group_list, 1, 0);
MAP(batches, MAP_ARRAY, uint32_t, union batch, 1, MAP_MMAPABLE);
MAP(settings, MAP_ARRAY, uint32_t, struct blame_settings, 1, 0);
MAP(records, MAP_PERF_RINGS, uint32_t, uint32_t, 0, 0);

struct log {
    void *context;
    uint32_t cpu;
    struct cpu_state *state;
    struct group_list *list;
    union batch *batch;
};

/* A sample travels in one register. */
#define SLOT_SHIFT 32
#define TASKS_SHIFT 48
#define FLAG(flag) ((uint64_t)(flag) << 56)
#define WHO_MASK ((1ULL << TASKS_SHIFT) - 1)
#define WANTS_CPU_MASK (0xffULL << TASKS_SHIFT | FLAG(SEEN_LIMBO))

#define BOUNDED(index, size)       \
    ({                             \
        uint64_t index_ = (index); \
        OPAQUE(index_);            \
        index_ &((size)-1);        \
    })

/*
 * An element of an array whose length is a power of two. The address is made at once: spilled to
 * the stack, it keeps its bounds on 4.18, which an index does not.
 */
#define AT(array, index)                                                  \
    ({                                                                    \
        typeof(&(array)[0]) element_ =                                    \
            &(array)[BOUNDED(index, sizeof(array) / sizeof((array)[0]))]; \
        OPAQUE(element_);                                                 \
        element_;                                                         \
    })

INLINE void *array_at(void *map, uint32_t index)
{
    return map_lookup(map, &index);
}

/* With interrupts off. */
INLINE void ring_doorbell(void *context, struct group_list *list)
{
    list->doorbell[0] = RECORD_DOORBELL;
    ring_output(context, &records, THIS_CPU_RING, list->doorbell, sizeof(list->doorbell));
}

INLINE bool log_start_batch(struct log *log)
{
    struct cpu_state *state = log->state;
    uint64_t sequence = state->cursor / BATCH_ENTRIES + 1;
    struct log_place place =
        log_place_of(log->cpu, CONSTANT(online_cpus), CONSTANT(online_batches));
    uint32_t key = place.first + (sequence & (place.count - 1));

    state->earlier_opened_ns = state->cursor ? log->batch->header.opened_ns : 0;
    /* The cursor must have warned the reader before the oldest batch is overwritten. */
    fence(log->cpu);
    if (state->cursor)
        log->batch->header.end = state->cursor % BATCH_ENTRIES;
    log->batch = array_at(&batches, key);
    if (!log->batch)
        return false;

    struct batch_header *header = &log->batch->header;
    uint64_t listed = state->listed;
    uint64_t listed_bytes = listed * sizeof(uint64_t);
    OPAQUE(listed_bytes);
    if (listed_bytes > MAX_GROUPS * sizeof(uint64_t))
        return false;
    header->magic = BLAME_MAGIC;
    header->cpu = log->cpu;
    header->sequence = sequence;
    header->opened_ns = state->logged_ns;
    header->packed_runner = state->runner;
    header->runner_tid = state->running_tid;
    header->exact_from_ns = UINT64_MAX;
    header->listed = listed;
    header->end = 0;
    read_kernel(header + 1, listed_bytes, &log->list->samples[1]);
    state->batch_key = key;
    fence(log->cpu);
    state->cursor = sequence * BATCH_ENTRIES + batch_first_entry(listed);

    if ((sequence & (place.count - 1) / DOORBELLS_PER_RING) == 0)
        ring_doorbell(log->context, log->list);
    return true;
}

/* Makes room for all that this hook may write. */
INLINE bool log_open(struct log *log, void *context, uint32_t cpu, enum trust how,
                     struct task_struct *task)
{
    log->context = context;
    log->cpu = cpu;
    log->state = array_at(&cpus, cpu);
    if (!log->state)
        return false;
    log->list = array_at(&lists, cpu);
    if (!log->list)
        return false;
    log->batch = array_at(&batches, log->state->batch_key);
    if (!log->batch)
        return false;

    /* The subtraction sends a cursor of 0, before the first batch, the slow way too. */
    if (likely((log->state->cursor - 1) % BATCH_ENTRIES < BATCH_ENTRIES - HOOK_ENTRIES))
        return true;
    if (!log->state->cursor) {
        struct cfs_rq *queue = GET(how, task->se.cfs_rq);
        struct rq *rq = PEEK(queue->rq);
        if ((uint32_t)PEEK(rq->cpu) != cpu)
            return false;
        log->state->rq = (uint64_t)rq;
        log->state->idle_task = (uint64_t)PEEK(rq->idle);
    }
    return log_start_batch(log);
}

INLINE struct log_entry *log_next(struct log *log)
{
    return AT(log->batch->entries, log->state->cursor);
}

INLINE void log_keep_exact(struct log *log, uint64_t from_ns)
{
    if (from_ns < log->batch->header.exact_from_ns)
        log->batch->header.exact_from_ns = from_ns;
}

/* Userspace reads up to the cursor at any moment, so it moves last. */
INLINE void log_commit(struct log *log)
{
    fence(log->cpu);
    log->state->cursor++;
}

INLINE void log_change(struct log *log, uint32_t tag, uint32_t wait, uint64_t time_ns,
                       uint64_t first, uint64_t second)
{
    struct log_entry *entry = log_next(log);

    entry->tag = tag;
    entry->wait = wait;
    entry->time_ns = time_ns;
    entry->packed[0] = first;
    entry->packed[1] = second;
    log->state->logged_ns = time_ns;
    log_commit(log);
}

/* Tasks are hashed by pid: the 6.12 verifier refuses to multiply a trusted pointer. */
INLINE uint64_t memo_index(uint64_t key)
{
    return key * 0x9e3779b97f4a7c15 >> (64 - MEMO_BITS);
}

/* Migrating a sched_delayed task sets its last_queued, although the task is still asleep. */
INLINE void note_late_wakeup(struct log *log, struct task_struct *task, uint64_t now_ns)
{
    if (FIELD_EXISTS(task->se.sched_delayed) && task_queued_ns(TRUSTED, task) - 1 < now_ns - 1)
        *AT(log->list->late_wakeups, memo_index(READ(task->pid))) =
            (struct late_wakeup){task, now_ns};
}

INLINE uint64_t really_queued_ns(struct group_list *list, struct task_struct *task,
                                 uint64_t queued_ns)
{
    if (!FIELD_EXISTS(task->se.sched_delayed))
        return queued_ns;
    struct late_wakeup *late = AT(list->late_wakeups, memo_index(PEEK(task->pid)));
    return late->task == task && late->woke_ns > queued_ns ? late->woke_ns : queued_ns;
}

INLINE uint16_t *list_position(struct group_list *list, uint64_t seen)
{
    return AT(list->positions, seen >> SLOT_SHIFT);
}

/* The mask is only for the 4.18 verifier, to which anything within the whole struct will do. */
INLINE uint64_t *list_sample(struct group_list *list, uint64_t position)
{
    return AT(*(uint64_t(*)[2048])list->samples, position);
}

/* The two arrays are apart, so that a batch's header can take the samples in one copy. */
INLINE struct cfs_rq **queue_beside(uint64_t *sample)
{
    return (struct cfs_rq **)(sample + LIST_SIZE);
}

INLINE void list_put(struct group_list *list, uint64_t at, uint64_t seen, struct cfs_rq *queue)
{
    uint64_t *sample = list_sample(list, at);

    *sample = seen;
    *queue_beside(sample) = queue;
}

/* Enters a sample in the list, and returns the one that it replaces, or 0. */
INLINE uint64_t list_update(struct log *log, uint64_t *seen, struct cfs_rq *queue)
{
    struct group_list *list = log->list;
    uint16_t *position = list_position(list, *seen);
    uint64_t at = *position;
    uint64_t before = *list_sample(list, at);

    if (*seen & WANTS_CPU_MASK) {
        if (!at) {
            at = log->state->listed + 1;
            if (unlikely(at > CONSTANT(max_groups))) {
                *seen |= FLAG(SEEN_UNLISTED);
                return 0;
            }
            log->state->listed = at;
            *position = at;
        }
        list_put(list, at, *seen, queue);
    } else if (at) {
        uint64_t *last = list_sample(list, log->state->listed--), moved = *last;
        list_put(list, at, moved, *queue_beside(last));
        *list_position(list, moved) = at;
        *position = 0;
    }
    return before;
}
