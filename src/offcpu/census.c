#include "offcpu/census.h"

#include "os/clock.h"
#include "os/files.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MARK UINT64_C(0x6f66666370752121)
#define SMALLEST_KERNEL_STACK 16384
#define LARGEST_KERNEL_STACK 65536
#define MOST_ABOVE_REGISTERS 128
#define MAX_TASKS (1 << 22)
#define MAX_PASSES 8
#define KERNEL_ADDRESS_BIT (UINT64_C(1) << 63)

static const uint32_t only_key = 0;

/* The tracepoint fires even for a signal that is ignored, as SIGURG is. */
static void step(const struct map *map, struct walk *walk)
{
    syscall(SYS_kill, getpid(), SIGURG, MARK);
    map_lookup(map, &only_key, walk);
}

/* A `task` of 0 stands for ourselves. */
static void visit(const struct map *map, uint64_t task, struct walk *walk)
{
    *walk = (struct walk){.next = task};
    map_update(map, &only_key, walk);
    step(map, walk);
}

static bool shows_our_call(const struct walk *walk)
{
    static const uint8_t positions[DWARF_REGISTERS] = SAVED_BY_DWARF_NUMBER;

    return (int32_t)walk->saved[SAVED_SYSCALL] == SYS_kill &&
           walk->saved[positions[DWARF_THIRD_ARGUMENT]] == MARK;
}

int census_find_registers(struct object *object, struct control *control, struct error *error)
{
    struct walk walk;

    for (size_t size = SMALLEST_KERNEL_STACK; size <= LARGEST_KERNEL_STACK; size *= 2) {
        for (size_t above = 0; above <= MOST_ABOVE_REGISTERS; above += sizeof(uint64_t)) {
            control->registers_offset = size - above - sizeof(walk.saved);
            map_update(object_map(object, "control"), &only_key, control);
            visit(object_map(object, "walk"), 0, &walk);
            if (shows_our_call(&walk))
                return 0;
        }
    }
    return fail(error, ERROR_UNSUPPORTED,
                "cannot find a thread's registers on this kernel's stack; if you gave --btf, check "
                "that the file is this kernel's");
}

uint64_t census_clock_offset_ns(struct object *object)
{
    struct walk walk;
    uint64_t before_ns = clock_monotonic_ns();

    visit(object_map(object, "walk"), 0, &walk);

    uint64_t after_ns = clock_monotonic_ns();

    return walk.now_ns >= before_ns && walk.now_ns <= after_ns ? 0 : walk.now_ns - before_ns;
}

uint64_t census_ran_ns(struct object *object, uint64_t task)
{
    struct walk walk;

    visit(object_map(object, "walk"), task, &walk);
    return walk.ran_ns;
}

/* The end of the stack's mapping cuts the copy short. */
static size_t copy_stack(uint32_t tid, uint64_t top, uint8_t bytes[USER_COPY_BYTES])
{
    char path[40];

    snprintf(path, sizeof(path), "/proc/%u/mem", tid);

    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;

    ssize_t size = pread(fd, bytes, USER_COPY_BYTES, (off_t)top);

    close(fd);
    return size < 0 ? 0 : (size_t)size;
}

/* If the thread runs meanwhile, what is read is wrong, but its next wait has other ids. */
static void read_stacks(const struct walk *walk, struct stacks *stacks, bool use_tables)
{
    const struct place *place = &walk->place;
    char path[40], text[8192];
    uint8_t bytes[USER_COPY_BYTES];

    snprintf(path, sizeof(path), "/proc/%u/stack", place->tid);
    if (stacks->processes.has_no_proc || !file_read_small(AT_FDCWD, path, text, sizeof(text)))
        text[0] = '\0';
    stacks_add_kernel_text(stacks, place->kernel_stack, text);
    if (place->user_stack != STACK_NONE) {
        struct stack_copy stack = {walk->saved, bytes,
                                   stacks->processes.has_no_proc
                                       ? 0
                                       : copy_stack(place->tid, walk->saved[SAVED_SP], bytes)};

        stacks_add_copy(stacks, place->user_stack, place->pid, &stack, use_tables);
    }
}

/* False if a task that had exited led the walk astray. */
static bool walk_once(const struct map *map, struct feed *feed, struct stacks *stacks,
                      bool use_tables)
{
    struct index visited = {0};
    struct walk walk;

    visit(map, 0, &walk);

    uint64_t ourselves = walk.task;

    while (walk.next & KERNEL_ADDRESS_BIT && walk.next != ourselves && visited.count < MAX_TASKS &&
           !index_put(&visited, walk.next)->number++) {
        step(map, &walk);
        if (walk.is_waiting)
            read_stacks(&walk, stacks, use_tables);
        if (visited.count % 256 == 0)
            feed_read(feed);
    }
    index_free(&visited);
    return walk.next == ourselves;
}

/* No lock holds the list still, so it is walked until two passes have come full circle. */
bool census_take(struct object *object, struct feed *feed, struct stacks *stacks, bool use_tables)
{
    int whole = 0;

    for (int pass = 0; pass < MAX_PASSES && whole < 2; pass++)
        whole += walk_once(object_map(object, "walk"), feed, stacks, use_tables);
    return whole > 0;
}
