/* What a BPF program needs from the kernel's BPF runtime and from our loader. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline, unused))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define LICENSE char program_license[] SECTION("license") = "Dual MIT/GPL"

/* Hides a value from the optimiser, so that the check after it stays where the verifier looks. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))
/* A compiler barrier. To order accesses as other CPUs see them, use fence.h. */
#define BARRIER() asm volatile("" ::: "memory")

/* A full barrier, which a plain atomic add is not. The aarch64 JIT supports it from 5.18. */
INLINE void ordered_exchange(void)
{
    uint64_t cell = 0, *address = &cell;

    OPAQUE(address);
    __sync_lock_test_and_set(address, 0);
}

/* 4.18 has no global data, so the loader writes object_set_constant()'s value into the code. */
#define CONSTANT(name)                             \
    ({                                             \
        uint64_t value_;                           \
        asm("%0 = " #name " ll" : "=r"(value_)::); \
        value_;                                    \
    })

enum {
    MAP_HASH = 1,
    MAP_ARRAY = 2,
    MAP_PERF_RINGS = 4, /* with 0 entries, the loader makes one for each possible CPU */
    MAP_PERCPU_ARRAY = 6,
};

/* The loader drops this flag where the kernel does not know it. */
#define MAP_MMAPABLE (1U << 10)

struct map_definition {
    uint32_t type, key_size, value_size, entries, flags;
};

#define MAP(name, type, key, value, entries, flags) \
    struct map_definition name SECTION("maps") = {type, sizeof(key), sizeof(value), entries, flags}

#if OBJECT == 510
#define TRACEPOINT(name) SECTION("tp_btf/" #name)
#define UNROLL_FOR_4_18 _Pragma("nounroll")
#define HELPER_READ_KERNEL 113
#define HELPER_READ_KERNEL_STRING 115
#else
#define TRACEPOINT(name) SECTION("raw_tp/" #name)
#define UNROLL_FOR_4_18 _Pragma("unroll")
#define HELPER_READ_KERNEL 4
#define HELPER_READ_KERNEL_STRING 45
#endif
/* Untyped arguments in both builds, for a tracepoint whose arguments differ between kernels. */
#define RAW_TRACEPOINT(name) SECTION("raw_tp/" #name)

#define THIS_CPU_RING 0xffffffffULL

#define HELPER(number, result, name, ...) \
    static result (*const name)(__VA_ARGS__) __attribute__((unused)) = (void *)(number)

HELPER(1, void *, map_lookup, void *map, const void *key);
HELPER(2, long, map_update, void *map, const void *key, const void *value, uint64_t flags);
HELPER(3, long, map_delete, void *map, const void *key);
HELPER(5, uint64_t, monotonic_ns, void);
HELPER(7, uint32_t, random_u32, void);
HELPER(8, uint32_t, this_cpu, void);
HELPER(14, uint64_t, current_pid_tgid, void);
/* Call it only with interrupts off: before RHEL 8.2, a nested call can crash the kernel. */
HELPER(25, long, ring_output, void *context, void *map, uint64_t flags, void *data, uint64_t size);
HELPER(35, uint64_t, current_task, void);
HELPER(67, long, stack_copy, void *context, void *buffer, uint32_t size, uint64_t flags);
HELPER(HELPER_READ_KERNEL, long, read_kernel, void *to, uint32_t size, const void *from);
HELPER(HELPER_READ_KERNEL_STRING, long, read_kernel_string, void *to, uint32_t size,
       const void *from);

/* CO-RE relocations, which the loader fills in: FIELD_EXISTS(task->on_rq). */
#define FIELD_OFFSET(field) __builtin_preserve_field_info(field, 0)
#define FIELD_SIZE(field) __builtin_preserve_field_info(field, 1)
#define FIELD_EXISTS(field) __builtin_preserve_field_info(field, 2)

#define POINTER_CLASS 5

/* bpf_probe_read() of an integer or pointer, at its width in this kernel; 0 on a fault. */
#define PEEK(field)                                                      \
    ({                                                                   \
        uint64_t value_;                                                 \
        if (__builtin_classify_type(field) != POINTER_CLASS)             \
            value_ = 0;                                                  \
        read_kernel(&value_, FIELD_SIZE(field), (const void *)&(field)); \
        (typeof(field))value_;                                           \
    })

/* Reads directly into `to`, which must be as wide as the field. Shorter code than PEEK. */
#define COPY(to, field) read_kernel(&(to), sizeof(to), (const void *)&(field))

/* Reads an unsigned field that is a bitfield on some kernels. */
#define PEEK_BITS(pointer, field)                                              \
    ({                                                                         \
        uint64_t bits_ = 0;                                                    \
        read_kernel(&bits_, FIELD_SIZE((pointer)->field),                      \
                    (const char *)(pointer) + FIELD_OFFSET((pointer)->field)); \
        bits_ <<= __builtin_preserve_field_info((pointer)->field, 4);          \
        bits_ >> __builtin_preserve_field_info((pointer)->field, 5);           \
    })

/* Like PEEK, but only through pointers that came from a TRACEPOINT's arguments: a plain load. */
#if OBJECT == 510
#define READ(field) (field)
#else
#define READ(field) PEEK(field)
#endif
