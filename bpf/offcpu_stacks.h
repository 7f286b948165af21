/*
 * Turns the current task's stacks into ids. An id's addresses go through the ring only once.
 *
 * Walking the kernel stack, or copying the user stack, costs several times as much as all the rest.
 * So for each stack that it sees, userspace stores a signature: the slots that held its return
 * addresses, and their values. A return address fixes the size of the caller's frame, and so the
 * position of the next slot. If every slot still holds its value, the stack is the same, and a few
 * reads have shown it.
 */
#pragma once

#include "bpf/offcpu.h"
#include "bpf/offcpu_types.h"
#include "bpf/targets.h"

#define CHUNK_BYTES 4096 /* no page is smaller */
#define LARGEST_FRAME_BYTES (8 << 20)
#define NEAR_STACK_BYTES 65536
#define LOWEST_STACK 65536
#define SITES 8192
#define SIGNATURE_LEVELS (OBJECT == 510 ? 3 : 1) /* 4.18 has no room for more */
#define HOT_STACK_WALKS 16
#define RELEARN_WALKS 4096
#define STACK_OF_USER (1U << 8)
#define ONLY_IF_NEW 1

#if OBJECT == 510
HELPER(112, long, read_user, void *to, uint32_t size, const void *from);
#else
HELPER(4, long, read_user, void *to, uint32_t size, const void *from);
#endif

/* Per CPU. Every program that uses it runs with interrupts off, so uses cannot nest. */
struct offcpu_scratch {
    struct wait_row blank_row;
    uint64_t laundered;
    struct stack_record record;
    /* The verifier cannot tell that the first and last chunks of a copy add up to one. */
    uint64_t words[(USER_COPY_BYTES + CHUNK_BYTES) / 8];
};

/* Updated without a lock. A lost count changes the sampling rate, and the weight with it. */
struct copy_rate {
    uint32_t epoch, count, previous_count, tag;
};

enum {
    RATE_OF_ALL = SITES,
    RATE_OF_NEW_SITES,
    RATES,
};

MAP(control, MAP_ARRAY, uint32_t, struct offcpu_control, 1, 0);
MAP(shortages, MAP_ARRAY, uint32_t, uint64_t, SHORTAGES, 0);
MAP(scratches, MAP_PERCPU_ARRAY, uint32_t, struct offcpu_scratch, 1, 0);
MAP(records, MAP_PERF_RINGS, uint32_t, uint32_t, 0, 0);
MAP(stack_walks, MAP_HASH, uint64_t, uint64_t, 1, 0);
MAP(signatures, MAP_HASH, uint64_t, struct stack_signature, SIGNATURES_MAX, 0);
MAP(last_stacks, MAP_ARRAY, uint32_t, uint64_t, SITES, 0);
MAP(rates, MAP_ARRAY, uint32_t, struct copy_rate, RATES, 0);

/* State for one invocation of a program. */
struct hook_call {
    void *context;
    struct offcpu_control *control;
    struct offcpu_scratch *scratch;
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

/* A round trip through map memory: the verifier then sees an unknown scalar, even for a pointer. */
INLINE uint64_t launder(const struct hook_call *call, uint64_t value)
{
    volatile uint64_t *laundered = &call->scratch->laundered;

    *laundered = value;
    return *laundered;
}

/* A fixed point in the current kernel stack: the address of the tracepoint's arguments. */
INLINE uint64_t stack_anchor(const struct hook_call *call)
{
    return launder(call, (uint64_t)call->context);
}

INLINE uint64_t registers_address(enum trust how, const struct hook_call *call,
                                  struct task_struct *task)
{
    return launder(call, (uint64_t)GET(how, task->stack)) + call->control->registers_offset;
}

INLINE bool send(const struct hook_call *call, void *record, uint64_t size)
{
    if (ring_output(call->context, &records, THIS_CPU_RING, record, size) == 0)
        return true;
    count_shortage(SHORT_OF_RING);
    return false;
}

INLINE bool send_stack(const struct hook_call *call, enum stack_record_kind kind, uint64_t id,
                       uint64_t size)
{
    struct stack_record *record = &call->scratch->record;

    record->head.kind = kind;
    record->head.time_ns = call->now_ns;
    record->id = id;
    size = launder(call, size);
    if (size > USER_COPY_BYTES)
        return false;
    OPAQUE(size);
    return send(call, record, sizeof(*record) + size);
}

/* bpf_get_stack() has zeroed the words after the chain. */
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

/* Registers a new stack id, and sends its chain from the scratch space to userspace. */
INLINE uint64_t send_new_stack(const struct hook_call *call, enum stack_record_kind kind,
                               uint64_t id)
{
    uint64_t walks = kind == RECORD_KERNEL_CHAIN;

    if (map_update(&stack_walks, &id, &walks, 0) != 0) {
        count_shortage(SHORT_OF_STACKS);
        return STACK_NO_ROOM;
    }
    call->scratch->record.size = 0;
    if (!send_stack(call, kind, id, call->scratch->record.frames * sizeof(uint64_t)))
        map_delete(&stack_walks, &id);
    return id;
}

/* On a mismatch, `found` is the word that was there instead. */
INLINE bool signature_matches(const struct stack_signature *signature, uint64_t base, bool is_user,
                              uint64_t *found)
{
    const volatile struct stack_signature *slots = signature;

#pragma unroll
    for (uint64_t i = 0; i < (is_user ? SIGNATURE_SLOTS : KERNEL_SIGNATURE_SLOTS); i++) {
        if (slots->count == i)
            break;
        (is_user ? read_user : read_kernel)(found, 8, (void *)(base + slots->offsets[i]));
        if (*found != slots->words[i])
            return false;
    }
    return true;
}

INLINE void request_signature(const struct hook_call *call, uint64_t id, uint64_t registers)
{
    uint64_t anchor = stack_anchor(call), size = registers - anchor;

    if (size >= KERNEL_COPY_BYTES)
        return;
    OPAQUE(size);
    /* RHEL 8's verifier forgets a range in a 32-bit move, but not a mask. */
    size %= KERNEL_COPY_BYTES;
    call->scratch->record.size = size;
    if (read_kernel(&call->scratch->words[KERNEL_FRAMES], size, (void *)anchor) == 0)
        send_stack(call, RECORD_KERNEL_CHAIN, id,
                   KERNEL_FRAMES * sizeof(uint64_t) + call->scratch->record.size);
}

/* `registers` is the address of pt_regs, where the stack ends, or 0 if no signature is wanted. */
INLINE uint64_t walk_kernel_stack(const struct hook_call *call, uint64_t registers)
{
    struct offcpu_scratch *scratch = call->scratch;
    long size = stack_copy(call->context, scratch->words, KERNEL_FRAMES * sizeof(uint64_t), 0);

    if (size <= 0)
        return size ? STACK_UNREADABLE : STACK_EMPTY;
    scratch->record.frames = (uint64_t)size / sizeof(uint64_t);

    uint64_t id = hash_chain(scratch->words, KERNEL_FRAMES, 0);
    uint64_t *walks = map_lookup(&stack_walks, &id);

    if (!walks)
        return send_new_stack(call, RECORD_KERNEL_CHAIN, id);
    if (registers) {
        uint64_t count = ++*walks;

        if (count >= HOT_STACK_WALKS && (count & (count - 1) & (RELEARN_WALKS - 1)) == 0)
            request_signature(call, id, registers);
    }
    return id;
}

/* First tries the signature of the stack that was last seen with this user IP and SP. */
INLINE uint64_t find_kernel_stack(const struct hook_call *call, uint64_t registers)
{
    const uint64_t *saved = call->scratch->record.saved;
    uint64_t *last =
        array_at(&last_stacks, mix(registers + saved[SAVED_IP], saved[SAVED_SP]) % SITES);

    if (!last)
        return STACK_UNREADABLE;

    uint64_t id = *last, found;
    const struct stack_signature *signature = map_lookup(&signatures, &id);

    /* The key is checked last, in case the element was replaced and reused meanwhile. */
    if (signature && signature_matches(signature, stack_anchor(call), false, &found) &&
        signature->key == id)
        return id;
    id = walk_kernel_stack(call, registers);
    *last = id;
    return id;
}

/* Without frame pointers the register holds anything, and a faulting read costs a microsecond. */
INLINE bool has_frame_pointer(const uint64_t *saved)
{
    return saved[SAVED_FP] % 8 == 0 && saved[SAVED_FP] - saved[SAVED_SP] < LARGEST_FRAME_BYTES;
}

#if OBJECT == 510
INLINE uint64_t hash_user_chain(const struct hook_call *call, uint64_t hash)
{
    struct offcpu_scratch *scratch = call->scratch;
    uint64_t frame[2] = {scratch->record.saved[SAVED_FP]};

    scratch->words[0] = scratch->record.saved[SAVED_IP];
    scratch->record.frames = 1;
    hash = mix(hash, scratch->words[0]);
    if (!has_frame_pointer(scratch->record.saved))
        return hash;
#pragma nounroll
    for (uint64_t i = 1; i < USER_FRAMES; i++) {
        uint64_t address = frame[0];

        if (read_user(frame, sizeof(frame), (void *)address) != 0) {
            /* Far from the stack, it was no frame pointer. */
            if (address - scratch->record.saved[SAVED_SP] >= NEAR_STACK_BYTES)
                break;
            frame[0] = 0;
            frame[1] = FRAME_PAGED_OUT;
        }
        scratch->words[i] = frame[1] & CODE_ADDRESS_MASK;
        scratch->record.frames = i + 1;
        hash = mix(hash, frame[1] & CODE_ADDRESS_MASK);
        /* The next frame may be on another stack, as in Go or under a signal handler. */
        if (frame[0] % 8 || frame[0] < LOWEST_STACK || frame[0] == address)
            break;
    }
    return hash;
}
#else
/* 4.18 has no loops, so bpf_get_stack() walks the frame pointers. */
INLINE uint64_t hash_user_chain(const struct hook_call *call, uint64_t hash)
{
    struct offcpu_scratch *scratch = call->scratch;
    const uint64_t *saved = scratch->record.saved;

    if (has_frame_pointer(saved)) {
        long size = stack_copy(call->context, scratch->words, USER_FRAMES * sizeof(uint64_t),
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

INLINE uint64_t walk_user_stack(const struct hook_call *call, uint64_t process)
{
    uint64_t id = launder(call, hash_user_chain(call, process));

    return map_lookup(&stack_walks, &id) ? id : send_new_stack(call, RECORD_USER_CHAIN, id);
}

/* Counts an event, and returns N such that keeping 1 in N stays within `quota` an epoch. */
INLINE uint64_t one_in(const struct hook_call *call, uint32_t index, uint32_t quota)
{
    struct copy_rate *rate = array_at(&rates, index);
    uint32_t epoch = call->now_ns >> COPY_EPOCH_SHIFT;

    if (!rate)
        return 1;
    if (rate->epoch != epoch) {
        rate->previous_count = rate->epoch + 1 == epoch ? rate->count : 0;
        rate->epoch = epoch;
        rate->count = 0;
    }

    uint32_t count = rate->count++, previous = rate->previous_count;

    return launder(call, 1 + (count > previous ? count : previous) / quota);
}

/*
 * Returns 0 to skip this copy, or else its weight: the inverse of its probability. Busy sites are
 * sampled least and a new site is always copied, within the quota, so that rare waits get a stack.
 */
INLINE uint64_t sample_copy(const struct hook_call *call, uint64_t site)
{
    uint32_t quota = CONSTANT(offcpu_copy_quota), tag = site >> 32;
    struct copy_rate *rate = array_at(&rates, site % SITES);

    if (rate && rate->tag != tag && one_in(call, RATE_OF_NEW_SITES, quota) == 1) {
        rate->tag = tag;
        return 1;
    }

    uint64_t of_site = one_in(call, site % SITES, quota / 2 + 1);

    if (random_u32() % of_site)
        return 0;

    uint64_t of_all = one_in(call, RATE_OF_ALL, quota);

    return random_u32() % of_all ? 0 : of_site * of_all;
}

/* Reads page by page: a read fails whole if any page is past the stack's end or not present. */
INLINE bool send_user_copy(const struct hook_call *call, uint64_t site)
{
    struct offcpu_scratch *scratch = call->scratch;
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
    return send_stack(call, RECORD_USER_COPY, site, *size);
}

/* Moves the stack pointer to the frame record that goes on from this stack, as a goroutine's. */
INLINE uint64_t follow_link(struct stack_record *record, uint64_t link, uint64_t site)
{
    uint64_t *saved = record->saved;

    if (link != LINK_IN_REGISTER)
        read_user(&saved[SAVED_FP], 8, (void *)(saved[SAVED_SP] + link - LINK_AT(0)));
    saved[SAVED_SP] = saved[SAVED_FP];
    record->inner_stack = PROVEN_STACK(site);
    return mix(site, 2);
}

/*
 * Time is added up exactly by site: a user stack pointer and the system call made there. Copies
 * tell which stacks a site stands for. If a signature does not match, the word that differs is
 * another caller's return address, and is hashed in to make a more specific site.
 */
INLINE uint64_t find_user_site(const struct hook_call *call, uint64_t process, bool has_call_site,
                               uint64_t *copy_weight)
{
    struct stack_record *record = &call->scratch->record;
    uint64_t site = mix(process, record->saved[SAVED_SP]), found = 0;

    record->wants_signature = false;
    record->inner_stack = STACK_NONE;
    if (has_call_site && IS_IN_SYSCALL(record->saved)) {
        site = mix(site, record->saved[SAVED_IP] +
                             ((uint64_t)(uint16_t)record->saved[SAVED_SYSCALL] << 48));
        site = mix(site, record->saved[SAVED_LINK]);
#pragma unroll
        for (int level = 0; level < SIGNATURE_LEVELS; level++) {
            const struct stack_signature *signature = map_lookup(&signatures, &site);

            if (!signature) {
                record->wants_signature = true;
                break;
            }
            if (!signature_matches(signature, record->saved[SAVED_SP], true, &found))
                site = mix(site, found);
            else if (likely(signature->link == LINK_NONE))
                return PROVEN_STACK(site);
            else
                site = follow_link(record, signature->link, site);
        }
    }
    *copy_weight = launder(call, sample_copy(call, site));
    if (*copy_weight && !send_user_copy(call, site))
        *copy_weight = 0;
    return site;
}

INLINE void load_registers(const struct hook_call *call, uint64_t registers)
{
    read_kernel(call->scratch->record.saved, sizeof(call->scratch->record.saved),
                (void *)registers);
}

/* Of the current task, after load_registers(). */
INLINE uint64_t take_user_stack(const struct hook_call *call, bool has_call_site,
                                uint64_t *copy_weight)
{
    struct task_struct___offcpu *current = (void *)current_task();
    uint64_t memory = (uint64_t)PEEK(current->mm);

    /* Kernel threads and io_uring's workers have never been in userspace. */
    if (!memory || !call->scratch->record.saved[SAVED_IP])
        return STACK_NONE;

    uint64_t process = mix(memory, current_pid_tgid() >> 32);

    if (call->copies_stacks)
        return find_user_site(call, process, has_call_site, copy_weight);
    return walk_user_stack(call, process);
}
