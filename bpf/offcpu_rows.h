/* Adds a finished wait to its row. If a map is full the time goes to a coarser row. */
#pragma once

#include "bpf/offcpu_stacks.h"

MAP(rows, MAP_HASH, uint64_t, struct wait_row, 1, 0);
/* When `rows` is full: rows without stacks, and after that one for each state. */
MAP(bare_rows, MAP_HASH, uint64_t, struct wait_row, 2048, 0);
MAP(last_rows, MAP_ARRAY, uint32_t, struct wait_row, 2 * STATE_IGNORED, 0);
MAP(short_rows, MAP_PERCPU_ARRAY, uint32_t, struct wait_row, 2 * STATE_IGNORED, 0);
MAP(row_threads, MAP_HASH, struct row_thread, uint8_t, 1, 0);

/* Without branches, each of which would double the verifier's work. */
INLINE uint64_t duration_bucket(uint64_t ns)
{
    uint64_t rest = ns >> DURATION_SHIFT, bucket = 0;

#pragma unroll
    for (int step = 4; step >= 0; step--) {
        uint64_t is_above = -(rest >> (1 << step));

        OPAQUE(is_above);
        is_above = is_above >> 63 << step;
        rest >>= is_above;
        bucket += is_above;
    }
    OPAQUE(bucket);
    return bucket % DURATION_BUCKETS;
}

INLINE void add_duration(struct durations *durations, uint64_t ns)
{
    __sync_fetch_and_add(&durations->total_ns, ns);
    __sync_fetch_and_add(&durations->counts[duration_bucket(ns)], 1);
    if (ns > durations->longest_ns)
        durations->longest_ns = ns;
    if (ns <= durations->shortest_ns - 1)
        durations->shortest_ns = ns;
}

INLINE uint64_t hash_ids(uint64_t hash, const struct thread_snapshot *snapshot)
{
    hash = mix(hash, (uint64_t)snapshot->pid << 32 | snapshot->tid);
    return mix(mix(hash, snapshot->comm_words[0]), snapshot->comm_words[1]);
}

INLINE uint64_t hash_stacks(uint64_t hash, const struct thread_snapshot *snapshot)
{
    return mix(mix(hash, snapshot->kernel_stack), snapshot->user_stack);
}

INLINE struct wait_row *add_row(const struct hook_call *call, void *map, const uint64_t *id)
{
    map_update(map, id, &call->scratch->blank_row, ONLY_IF_NEW);
    return map_lookup(map, id);
}

INLINE struct wait_row *row_of_state(void *map, const struct offcpu_wait *wait)
{
    return array_at(map, 2 * wait->state + (wait->flags & WAIT_IS_CERTAIN));
}

INLINE struct wait_row *find_row(const struct hook_call *call, const struct offcpu_wait *wait,
                                 uint64_t *id)
{
    uint64_t bare_id = hash_ids(mix(wait->state, (uint64_t)wait->flags << 32), &wait->waiter);
    struct offcpu_wait *blank = &call->scratch->blank_row.wait;

    *id = hash_stacks(bare_id, &wait->waiter);
    if (CONSTANT(offcpu_wakers) != 0)
        *id = hash_stacks(hash_ids(*id, &wait->waker), &wait->waker);

    struct wait_row *row = map_lookup(&rows, id);

    if (likely(row))
        return row;
    *blank = *wait;
    if ((row = add_row(call, &rows, id)))
        return row;
    count_shortage(SHORT_OF_ROWS);
    blank->waiter.kernel_stack = STACK_NONE;
    blank->waiter.user_stack = STACK_NO_ROOM;
    blank->waker = (struct thread_snapshot){0};
    row = add_row(call, &bare_rows, &bare_id);
    return row ? row : row_of_state(&last_rows, wait);
}

INLINE void count_thread(struct wait_row *row, struct row_thread key)
{
    uint8_t unused = 0;

    if (likely(row->last_thread == key.thread))
        return;
    row->last_thread = key.thread;
    if (!map_lookup(&row_threads, &key))
        map_update(&row_threads, &key, &unused, ONLY_IF_NEW);
}

INLINE void count_wait(const struct hook_call *call, const struct offcpu_thread *thread,
                       uint64_t task, uint64_t ns)
{
    struct copy_used used = {{call->now_ns, RECORD_COPY_USED, 0, task}, 0, ns, 0};
    bool is_short = ns < CONSTANT(offcpu_least_ns) && thread->wait.state < STATE_ONCPU;
    struct wait_row *row = is_short ? row_of_state(&short_rows, &thread->wait)
                                    : find_row(call, &thread->wait, &used.row);

    if (row)
        add_duration(&row->durations, ns);
    if (row && used.row)
        count_thread(row, (struct row_thread){used.row, thread->id});
    used.weight = thread->copy_weight;
    if (call->copies_stacks && used.weight && used.row)
        send(call, &used, sizeof(used));
}
