/*
 * Turns the current task's stacks into ids. What an id means goes through the ring once.
 *
 * Walking the kernel's stack, or copying the user's, costs several times all the rest. So userspace
 * answers a stack with a shortcut: the slots in which its return addresses lay. A function's return
 * address fixes the size of its caller's frame, and so the place of the next slot. If every slot
 * still holds its word, it is therefore the same stack, for the price of a few reads.
 */
#pragma once

#include "bpf/offcpu.h"
#include "bpf/offcpu_types.h"
#include "bpf/targets.h"

#define CHUNK_BYTES 4096 /* no page is smaller */
#define LARGEST_FRAME_BYTES (8 << 20)
#define LOWEST_STACK 65536
#define SITES 8192
#define SHORTCUT_LEVELS (OBJECT == 510 ? 3 : 1) /* 4.18 has no room for more */
#define HOT_STACK_WALKS 16
#define RELEARN_WALKS 4096
#define STACK_OF_USER (1U << 8)
#define ONLY_IF_NEW 1

#if OBJECT == 510
HELPER(112, long, read_user, void *to, uint32_t size, const void *from);
#else
HELPER(4, long, read_user, void *to, uint32_t size, const void *from);
#endif

/* Every program that uses it runs with interrupts off, so they cannot nest. */
struct scratch {
    struct wait_row blank_row;
    uint64_t laundry;
    struct stack_record record;
    /* The verifier cannot tell that the first and last chunks of a copy add up to one. */
    uint64_t words[(USER_COPY_BYTES + CHUNK_BYTES) / 8];
};

/* Updated without a lock: a lost count changes a probability, and the weight follows it. */
struct rate {
    uint32_t period, count, previous_count, tag;
};

enum {
    RATE_OF_ALL = SITES,
    RATE_OF_NEW_SITES,
    RATES,
};

MAP(control, MAP_ARRAY, uint32_t, struct control, 1, 0);
MAP(shortages, MAP_ARRAY, uint32_t, uint64_t, SHORTAGES, 0);
MAP(scratches, MAP_PERCPU_ARRAY, uint32_t, struct scratch, 1, 0);
MAP(records, MAP_PERF_RINGS, uint32_t, uint32_t, 0, 0);
MAP(stack_walks, MAP_HASH, uint64_t, uint64_t, 1, 0);
MAP(shortcuts, MAP_HASH, uint64_t, struct shortcut, SHORTCUTS_MAX, 0);
MAP(last_stacks, MAP_ARRAY, uint32_t, uint64_t, SITES, 0);
MAP(rates, MAP_ARRAY, uint32_t, struct rate, RATES, 0);

/* What one run of a program carries around. */
struct event {
    void *context;
    struct control *control;
    struct scratch *scratch;
    uint64_t now_ns;
    bool copies_stacks; /* --unwind dwarf */
};

INLINE void *array_at(void *map, uint32_t index)
{
    return map_lookup(map, &index);
}

INLINE void count_shortage(enum shortage kind)
{
    uint64_t *count = array_at(&shortages, kind);

    if (count)
        __sync_fetch_and_add(count, 1);
}

/* Makes a plain number of a pointer, or of a value about which the verifier knows too much. */
INLINE uint64_t launder(const struct event *event, uint64_t value)
{
    volatile uint64_t *laundry = &event->scratch->laundry;

    *laundry = value;
    return *laundry;
}

/* A tracepoint's arguments lie on the stack that it runs on, at a fixed depth in the tracer. */
INLINE uint64_t stack_anchor(const struct event *event)
{
    return launder(event, (uint64_t)event->context);
}

INLINE uint64_t registers_address(enum trust how, const struct event *event,
                                  struct task_struct *task)
{
    struct task_struct___offcpu *more = (void *)task;

    return launder(event, (uint64_t)GET(how, more->stack)) + event->control->registers_offset;
}

INLINE bool send(const struct event *event, void *record, uint64_t size)
{
    if (ring_output(event->context, &records, THIS_CPU_RING, record, size) == 0)
        return true;
    count_shortage(SHORT_OF_RING);
    return false;
}

INLINE bool send_stack(const struct event *event, enum record_kind kind, uint64_t id, uint64_t size)
{
    struct stack_record *record = &event->scratch->record;

    record->head.kind = kind;
    record->head.time_ns = event->now_ns;
    record->id = id;
    size = launder(event, size);
    if (size > USER_COPY_BYTES)
        return false;
    OPAQUE(size);
    return send(event, record, sizeof(*record) + size);
}

/* The helper has zeroed what follows the chain. */
INLINE uint64_t hash_chain(const uint64_t *words, int frames, uint64_t hash)
{
    uint64_t factor = STACK_HASH_FACTOR;

    OPAQUE(factor);
#pragma unroll
    for (int i = 0; i < frames; i++) {
        if (i % 8 == 0 && !words[i])
            break;
        hash = (hash + words[i]) * factor;
    }
    return mix(hash, 0);
}

/* Sends the chain in the scratch space for the first time. */
INLINE uint64_t introduce(const struct event *event, enum record_kind kind, uint64_t id)
{
    uint64_t walks = kind == RECORD_KERNEL_CHAIN;

    if (map_update(&stack_walks, &id, &walks, 0) != 0) {
        count_shortage(SHORT_OF_STACKS);
        return STACK_NO_ROOM;
    }
    event->scratch->record.size = 0;
    if (!send_stack(event, kind, id, event->scratch->record.frames * sizeof(uint64_t)))
        map_delete(&stack_walks, &id);
    return id;
}

/* On a mismatch, `found` is the word that was there instead. */
INLINE bool shortcut_holds(const struct shortcut *shortcut, uint64_t base, bool is_user,
                           uint64_t *found)
{
    const volatile struct shortcut *probes = shortcut;

#pragma unroll
    for (uint64_t i = 0; i < (is_user ? SHORTCUT_PROBES : KERNEL_SHORTCUT_PROBES); i++) {
        if (probes->count == i)
            break;
        (is_user ? read_user : read_kernel)(found, 8, (void *)(base + probes->offsets[i]));
        if (*found != probes->words[i])
            return false;
    }
    return true;
}

INLINE void ask_for_shortcut(const struct event *event, uint64_t id, uint64_t registers)
{
    uint64_t anchor = stack_anchor(event), size = registers - anchor;

    if (size >= KERNEL_COPY_BYTES)
        return;
    OPAQUE(size);
    size %=
        KERNEL_COPY_BYTES; /* RHEL 8's verifier forgets a range in a 32-bit move, but not a mask */
    event->scratch->record.size = size;
    if (read_kernel(&event->scratch->words[KERNEL_FRAMES], size, (void *)anchor) == 0)
        send_stack(event, RECORD_KERNEL_CHAIN, id,
                   KERNEL_FRAMES * sizeof(uint64_t) + event->scratch->record.size);
}

/* `registers` is where the stack ends, or 0 if no shortcut is wanted. */
INLINE uint64_t walk_kernel_stack(const struct event *event, uint64_t registers)
{
    struct scratch *scratch = event->scratch;
    long size = stack_copy(event->context, scratch->words, KERNEL_FRAMES * sizeof(uint64_t), 0);

    if (size <= 0)
        return size ? STACK_UNREADABLE : STACK_EMPTY;
    scratch->record.frames = (uint64_t)size / sizeof(uint64_t);

    uint64_t id = hash_chain(scratch->words, KERNEL_FRAMES, 0);
    uint64_t *walks = map_lookup(&stack_walks, &id);

    if (!walks)
        return introduce(event, RECORD_KERNEL_CHAIN, id);
    if (registers) {
        uint64_t count = ++*walks;

        if (count >= HOT_STACK_WALKS && (count & (count - 1) & (RELEARN_WALKS - 1)) == 0)
            ask_for_shortcut(event, id, registers);
    }
    return id;
}

/* Tries the stack that was last reached from the same place in userspace. */
INLINE uint64_t recall_kernel_stack(const struct event *event, uint64_t registers)
{
    const uint64_t *saved = event->scratch->record.saved;
    uint64_t *last =
        array_at(&last_stacks, mix(registers + saved[SAVED_IP], saved[SAVED_SP]) % SITES);

    if (!last)
        return STACK_UNREADABLE;

    uint64_t id = *last, found;
    const struct shortcut *shortcut = map_lookup(&shortcuts, &id);

    /* The key is checked last, in case the element was replaced and reused meanwhile. */
    if (shortcut && shortcut_holds(shortcut, stack_anchor(event), false, &found) &&
        shortcut->key == id)
        return id;
    id = walk_kernel_stack(event, registers);
    *last = id;
    return id;
}

/* Code without frame pointers leaves anything in the register, and a fault costs a microsecond. */
INLINE bool has_frame_pointer(const uint64_t *saved)
{
    return saved[SAVED_FP] % 8 == 0 && saved[SAVED_FP] - saved[SAVED_SP] < LARGEST_FRAME_BYTES;
}

#if OBJECT == 510
INLINE uint64_t hash_user_chain(const struct event *event, uint64_t hash)
{
    struct scratch *scratch = event->scratch;
    uint64_t frame[2] = {scratch->record.saved[SAVED_FP]};

    scratch->words[0] = scratch->record.saved[SAVED_IP];
    scratch->record.frames = 1;
    hash = mix(hash, scratch->words[0]);
    if (!has_frame_pointer(scratch->record.saved))
        return hash;
#pragma nounroll
    for (uint64_t i = 1; i < USER_FRAMES; i++) {
        uint64_t address = frame[0];

        if (read_user(frame, sizeof(frame), (void *)address) != 0)
            break;
        scratch->words[i] = frame[1] & CODE_ADDRESS_MASK;
        scratch->record.frames = i + 1;
        hash = mix(hash, frame[1] & CODE_ADDRESS_MASK);
        /* The next may be on another stack, as in Go or under a signal handler. */
        if (frame[0] % 8 || frame[0] < LOWEST_STACK || frame[0] == address)
            break;
    }
    return hash;
}
#else
/* With no loops, the kernel has to do the walking. */
INLINE uint64_t hash_user_chain(const struct event *event, uint64_t hash)
{
    struct scratch *scratch = event->scratch;
    const uint64_t *saved = scratch->record.saved;

    if (has_frame_pointer(saved)) {
        long size = stack_copy(event->context, scratch->words, USER_FRAMES * sizeof(uint64_t),
                               STACK_OF_USER);

        if (size > 0) {
            scratch->record.frames = (uint64_t)size / sizeof(uint64_t);
            return hash_chain(scratch->words, USER_FRAMES, hash);
        }
    }
    scratch->words[0] = saved[SAVED_IP];
    scratch->record.frames = 1;
    return mix(hash, saved[SAVED_IP]);
}
#endif

INLINE uint64_t walk_user_stack(const struct event *event, uint64_t process)
{
    uint64_t id = launder(event, hash_user_chain(event, process));

    return map_lookup(&stack_walks, &id) ? id : introduce(event, RECORD_USER_CHAIN, id);
}

/* Counts an event, and says of how many like it one can be kept within `quota` for each period. */
INLINE uint64_t one_in(const struct event *event, uint32_t index, uint32_t quota)
{
    struct rate *rate = array_at(&rates, index);
    uint32_t period = event->now_ns >> COPY_PERIOD_SHIFT;

    if (!rate)
        return 1;
    if (rate->period != period) {
        rate->previous_count = rate->period + 1 == period ? rate->count : 0;
        rate->period = period;
        rate->count = 0;
    }

    uint32_t count = rate->count++, previous = rate->previous_count;

    return launder(event, 1 + (count > previous ? count : previous) / quota);
}

/*
 * 0 to pass over this stack, else the inverse of the probability with which it was chosen. A busy
 * site is thinned out first, and a new one goes ahead, so that a rare wait keeps its stack.
 */
INLINE uint64_t draw_copy(const struct event *event, uint64_t site)
{
    uint32_t quota = CONSTANT(offcpu_copy_quota), tag = site >> 32;
    struct rate *rate = array_at(&rates, site % SITES);

    if (rate && rate->tag != tag && one_in(event, RATE_OF_NEW_SITES, quota) == 1) {
        rate->tag = tag;
        return 1;
    }

    uint64_t of_site = one_in(event, site % SITES, quota / 2 + 1);

    if (random_u32() % of_site)
        return 0;

    uint64_t of_all = one_in(event, RATE_OF_ALL, quota);

    return random_u32() % of_all ? 0 : of_site * of_all;
}

/* By pages, since a read fails whole, and a stack has an end and pages never touched. */
INLINE bool send_user_copy(const struct event *event, uint64_t site)
{
    struct scratch *scratch = event->scratch;
    volatile uint32_t *size = &scratch->record.size;
    uint64_t top = scratch->record.saved[SAVED_SP], first = -top;

    OPAQUE(first);
    first &= CHUNK_BYTES - 1;
    read_user(scratch->words, first, (void *)top);
    *size = first;
#pragma unroll
    for (uint64_t chunk = 0; chunk < USER_COPY_BYTES; chunk += CHUNK_BYTES) {
        first = -*(volatile uint64_t *)&scratch->record.saved[SAVED_SP] & (CHUNK_BYTES - 1);
        if (read_user((char *)scratch->words + chunk + first, CHUNK_BYTES,
                      (void *)(top + chunk + first)) == 0)
            *size = chunk + CHUNK_BYTES < USER_COPY_BYTES ? chunk + first + CHUNK_BYTES
                                                          : USER_COPY_BYTES;
    }
    return send_stack(event, RECORD_USER_COPY, site, *size);
}

/*
 * Time is added up exactly by site, which is a stack pointer and the system call made there.
 * Copies tell which stacks a site stands for. Where a shortcut fails, the word that differs is
 * another caller's return address, and makes a narrower site.
 */
INLINE uint64_t find_user_site(const struct event *event, uint64_t process, bool has_call_site,
                               uint64_t *copy_weight)
{
    struct stack_record *record = &event->scratch->record;
    uint64_t site = mix(process, record->saved[SAVED_SP]), found = 0;

    record->wants_shortcut = false;
    if (has_call_site && IS_IN_SYSCALL(record->saved)) {
        site = mix(site, record->saved[SAVED_IP] +
                             ((uint64_t)(uint16_t)record->saved[SAVED_SYSCALL] << 48));
        site = mix(site, record->saved[SAVED_LINK]);
#pragma unroll
        for (int level = 0; level < SHORTCUT_LEVELS; level++) {
            const struct shortcut *shortcut = map_lookup(&shortcuts, &site);

            if (!shortcut) {
                record->wants_shortcut = true;
                break;
            }
            if (shortcut_holds(shortcut, record->saved[SAVED_SP], true, &found))
                return PROVEN_STACK(site);
            site = mix(site, found);
        }
    }
    *copy_weight = launder(event, draw_copy(event, site));
    if (*copy_weight && !send_user_copy(event, site))
        *copy_weight = 0;
    return site;
}

INLINE void load_registers(const struct event *event, uint64_t registers)
{
    read_kernel(event->scratch->record.saved, sizeof(event->scratch->record.saved),
                (void *)registers);
}

/* Of the current task, after load_registers(). */
INLINE uint64_t take_user_stack(const struct event *event, bool has_call_site,
                                uint64_t *copy_weight)
{
    struct task_struct___offcpu *current = (void *)current_task();
    uint64_t memory = (uint64_t)PEEK(current->mm);

    /* Kernel threads and io_uring's workers have never been in userspace. */
    if (!memory || !event->scratch->record.saved[SAVED_IP])
        return STACK_NONE;

    uint64_t process = mix(memory, current_pid_tgid() >> 32);

    if (event->copies_stacks)
        return find_user_site(event, process, has_call_site, copy_weight);
    return walk_user_stack(event, process);
}
