#include "offcpu/task_scan.h"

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

/* Runs the program once: signal_generate fires even for an ignored signal such as SIGURG. */
static void step(const struct map *map, struct task_scan *scan)
{
    syscall(SYS_kill, getpid(), SIGURG, MARK);
    map_lookup(map, &only_key, scan);
}

/* A `task` of 0 means the calling thread. */
static void visit(const struct map *map, uint64_t task, struct task_scan *scan)
{
    *scan = (struct task_scan){.next = task};
    map_update(map, &only_key, scan);
    step(map, scan);
}

static bool shows_our_call(const struct task_scan *scan)
{
    static const uint8_t positions[DWARF_REGISTERS] = SAVED_BY_DWARF_NUMBER;

    return (int32_t)scan->saved[SAVED_SYSCALL] == SYS_kill &&
           scan->saved[positions[DWARF_THIRD_ARGUMENT]] == MARK;
}

int task_scan_find_registers(struct object *object, struct offcpu_control *control,
                             struct error *error)
{
    struct task_scan scan;

    for (size_t size = SMALLEST_KERNEL_STACK; size <= LARGEST_KERNEL_STACK; size *= 2) {
        for (size_t above = 0; above <= MOST_ABOVE_REGISTERS; above += sizeof(uint64_t)) {
            control->registers_offset = size - above - sizeof(scan.saved);
            map_update(object_map(object, "control"), &only_key, control);
            visit(object_map(object, "task_scan"), 0, &scan);
            if (shows_our_call(&scan))
                return 0;
        }
    }
    return fail(error, ERROR_UNSUPPORTED,
                "cannot find a thread's registers on this kernel's stack; if you gave --btf, check "
                "that the file is this kernel's");
}

uint64_t task_scan_clock_offset_ns(struct object *object)
{
    struct task_scan scan;
    uint64_t before_ns = clock_monotonic_ns();

    visit(object_map(object, "task_scan"), 0, &scan);

    uint64_t after_ns = clock_monotonic_ns();

    return scan.now_ns >= before_ns && scan.now_ns <= after_ns ? 0 : scan.now_ns - before_ns;
}

uint64_t task_scan_ran_ns(struct object *object, uint64_t task)
{
    struct task_scan scan;

    visit(object_map(object, "task_scan"), task, &scan);
    return scan.ran_ns;
}

struct kernel_stack_job {
    uint32_t tid;
    char text[8192];
};

/* This waits for any exec() that the process is in. */
static void read_kernel_stack(void *kernel_stack_job)
{
    struct kernel_stack_job *job = kernel_stack_job;
    char path[40];

    snprintf(path, sizeof(path), "/proc/%u/stack", job->tid);
    if (!file_read_small(AT_FDCWD, path, job->text, sizeof(job->text)))
        job->text[0] = '\0';
}

/* If the thread runs meanwhile these stacks are wrong, but its next wait gets new stack ids. */
static void read_stacks(const struct task_scan *scan, struct stacks *stacks, bool use_tables)
{
    const struct thread_snapshot *snapshot = &scan->snapshot;
    struct kernel_stack_job job = {.tid = snapshot->tid};

    if (!stacks->processes.has_no_proc)
        timed_call(&stacks->processes.modules.calls, ~(uint64_t)snapshot->pid, read_kernel_stack,
                   &job, sizeof(job));
    stacks_add_kernel_text(stacks, snapshot->kernel_stack, job.text);
    if (snapshot->user_stack != STACK_NONE)
        stacks_add_sleeper(stacks, snapshot->user_stack, snapshot->pid, scan->saved, use_tables);
}

/* False if the scan did not get back to us, because it followed the links of an exited task. */
static bool scan_once(const struct map *map, struct ordered_events *events, struct stacks *stacks,
                      bool use_tables)
{
    struct index visited = {0};
    struct task_scan scan;

    visit(map, 0, &scan);

    uint64_t ourselves = scan.task;

    while (scan.next & KERNEL_ADDRESS_BIT && scan.next != ourselves && visited.count < MAX_TASKS &&
           !index_put(&visited, scan.next)->number++) {
        step(map, &scan);
        if (scan.is_waiting)
            read_stacks(&scan, stacks, use_tables);
        if (visited.count % 256 == 0)
            ordered_events_flush(events);
    }
    index_free(&visited);
    return scan.next == ourselves;
}

/* The list is read without tasklist_lock or RCU, so the scan repeats until two passes complete. */
bool task_scan_run(struct object *object, struct ordered_events *events, struct stacks *stacks,
                   bool use_tables)
{
    int whole = 0;

    for (int pass = 0; pass < MAX_PASSES && whole < 2; pass++)
        whole += scan_once(object_map(object, "task_scan"), events, stacks, use_tables);
    return whole > 0;
}
