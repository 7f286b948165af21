#include "blame/rq_scanner.h"

#include "base/memory.h"
#include "base/units.h"
#include "bpf/poke.h"
#include "os/clock.h"
#include "os/cpus.h"
#include "trace/tracer.h"

enum {
    MAX_QUEUED_TASKS = 8192,
    MAX_WALKS = 3,
    /* More than one, because pick_next_task() moves a task to the head, sending a walk over the
     * same tasks again. */
    FRUITLESS_LAPS = 2,
    MAX_PROCESSES_SEARCHED = 1 << 20,
    MAX_MOVE_STEPS = 1 << 12,
    TRIES = 8,
};

/* Reading all the runners takes far less, unless we lose the CPU meanwhile. */
#define ONE_MOMENT_NS (2 * NS_PER_MS)
#define ONE_MOMENT_PER_CPU_NS (20 * NS_PER_US)

static const uint32_t only_key = 0;

static bool step(struct rq_scanner *scanner)
{
    if (!tracer_poke(POKE_RQ_SCAN))
        return false;
    if (!scanner->mapped)
        return map_lookup(scanner->map, &only_key, &scanner->state) == 0;
    scanner->state = *scanner->mapped;
    return true;
}

static bool ask(struct rq_scanner *scanner, struct rq_scan_state request)
{
    scanner->state = request;
    return map_update(scanner->map, &only_key, &scanner->state) == 0;
}

static int find_runqueues(struct rq_scanner *scanner, struct error *error)
{
    struct cpu_list missing;

    if (cpus_read("online", &missing, error))
        return -1;
    bool goes_on = ask(scanner, (struct rq_scan_state){.step = SCAN_FIND_CPUS});
    for (int i = 0; goes_on && missing.count && i < MAX_PROCESSES_SEARCHED; i++) {
        const struct rq_scan_state *state = &scanner->state;

        goes_on = step(scanner);
        if (goes_on && state->has_cpu && state->cpu < CPU_LIST_MAX && missing.has[state->cpu]) {
            missing.has[state->cpu] = false;
            missing.count--;
        }
    }
    if (missing.count)
        return fail(
            error, ERROR_FAILED,
            "cannot find the run queues of %d CPUs; if --btf was given, is it this kernel's?",
            missing.count);
    return 0;
}

int rq_scanner_open(struct rq_scanner *scanner, const struct object *object, struct error *error)
{
    *scanner = (struct rq_scanner){.map = object_map(object, "scan")};
    scanner->mapped = map_memory(scanner->map);
    /* If the program ran at all, it has changed `step`. */
    if (!ask(scanner, (struct rq_scan_state){.step = SCAN_RUNNER}) || !step(scanner) ||
        scanner->state.step == SCAN_RUNNER)
        return fail(error, ERROR_REFUSED,
                    "the tracer does not answer; it needs setitimer(2) and to read kernel "
                    "memory, so check seccomp and lockdown");
    return find_runqueues(scanner, error);
}

void rq_scanner_close(struct rq_scanner *scanner)
{
    index_free(&scanner->met);
}

/* Later walks treat cfs_tasks as a ring: the load balancer rotates it, but keeps its order. */
static bool begin_walk(struct rq_scanner *scanner, uint32_t cpu, unsigned earlier_walks)
{
    struct rq_scan_state request = {
        .step = SCAN_RUNNER,
        .cpu = cpu,
        .backwards = earlier_walks % 2,
        .goes_round = earlier_walks > 0,
    };

    return ask(scanner, request) && step(scanner) && scanner->state.has_task;
}

/* A task that queued after the scan began is left to the log: the scan would date it too early. */
static bool was_queued_at_visit(const struct rq_scan *result, const struct rq_scan_state *state)
{
    uint64_t queued_ns = state->found_task.queued_ns;

    return queued_ns ? queued_ns <= result->cpu.clock_ns : !state->goes_round;
}

/* Adds the tasks that were not met before, until the queue ends or its laps show no more. */
static void walk_queue(struct rq_scanner *scanner, struct rq_scan *result)
{
    const struct rq_scan_state *state = &scanner->state;
    size_t fruitless_steps = 0;

    for (int i = 0; state->step == SCAN_QUEUED && i < MAX_QUEUED_TASKS; i++) {
        uint64_t node = state->node;
        if (state->goes_round && fruitless_steps > FRUITLESS_LAPS * scanner->met.count)
            return;
        if (!node || !step(scanner))
            return;
        fruitless_steps++;
        bool was_met = index_put(&scanner->met, node)->number++;
        if (was_met || !state->has_task || !was_queued_at_visit(result, state))
            continue;
        *APPEND(result->queued, result->queued_count, result->queued_capacity) = state->found_task;
        fruitless_steps = 0;
    }
}

static void read_runner(struct rq_scanner *scanner, uint32_t cpu, struct rq_scan *result)
{
    const struct rq_scan_state *state = &scanner->state;
    int tries = 0;

    do
        result->has_runner = begin_walk(scanner, cpu, 0);
    while (result->has_runner && state->found_cpu.is_torn && ++tries < TRIES);
    if (!result->has_runner)
        return;
    result->was_read = true;
    result->has_queue = state->step != SCAN_FINISHED;
    result->cpu = state->found_cpu;
    result->runner = state->found_task;
}

/* An idle CPU's clock stands still, but ours is running, so the latest of them is the present. */
uint64_t rq_scanner_read_runners(struct rq_scanner *scanner, struct rq_scan *results,
                                 uint32_t cpu_count, int64_t *wall_ns)
{
    for (int tries = 1;; tries++) {
        uint64_t began_ns = clock_monotonic_ns(), latest_ns = 0;

        *wall_ns = clock_wall_ns();
        for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
            read_runner(scanner, cpu, &results[cpu]);
            latest_ns = max_u64(latest_ns, results[cpu].cpu.clock_ns);
        }
        if (tries == TRIES ||
            clock_monotonic_ns() - began_ns < ONE_MOMENT_NS + cpu_count * ONE_MOMENT_PER_CPU_NS)
            return latest_ns;
    }
}

void rq_scanner_read_queue(struct rq_scanner *scanner, const struct log_reader *log, uint32_t cpu,
                           struct rq_scan *result)
{
    const struct rq_scan_state *state = &scanner->state;

    result->queued_count = 0;
    result->is_whole = !result->has_queue;
    if (!result->has_runner || !result->has_queue || !begin_walk(scanner, cpu, 0))
        return;
    index_clear(&scanner->met);
    walk_queue(scanner, result);
    result->is_whole =
        state->step == SCAN_FINISHED && log_reader_cursor(log, cpu) == result->cpu.cursor;
    for (unsigned walks = 1; state->step == SCAN_DISTURBED && walks < MAX_WALKS; walks++)
        if (begin_walk(scanner, cpu, walks))
            walk_queue(scanner, result);
}

void rq_scanner_find_others(struct rq_scanner *scanner, struct rq_scan *results, uint32_t cpu_count)
{
    const struct rq_scan_state *state = &scanner->state;
    const struct scanned_task *task = &state->found_task;
    bool goes_on = ask(scanner, (struct rq_scan_state){.step = SCAN_FIND_OTHERS});

    for (int i = 0; goes_on && i < MAX_PROCESSES_SEARCHED; i++) {
        goes_on = step(scanner) && state->step == SCAN_FIND_OTHERS;
        if (!goes_on || !state->has_task || state->cpu >= cpu_count)
            continue;
        struct rq_scan *result = &results[state->cpu];
        if (!(task->seen.flags & TASK_REALTIME) || was_queued_at_visit(result, state))
            *APPEND(result->queued, result->queued_count, result->queued_capacity) = *task;
    }
}

struct confirming {
    struct rq_scanner *scanner;
    struct rq_scan *result;
    uint32_t cpu;
};

static void confirm_waiter(void *context, uint32_t tid, uint64_t address)
{
    const struct confirming *confirming = context;
    struct rq_scanner *scanner = confirming->scanner;
    struct rq_scan *result = confirming->result;
    struct rq_scan_state request = {.step = SCAN_THREAD,
                                    .cpu = confirming->cpu,
                                    .node = address,
                                    .last = result->cpu.clock_ns,
                                    .tid = tid};

    if (!ask(scanner, request) || !step(scanner) || !scanner->state.has_task)
        return;
    scanner->state.found_task.read_ns = 0;
    *APPEND(result->queued, result->queued_count, result->queued_capacity) =
        scanner->state.found_task;
}

void rq_scanner_confirm_waiters(struct rq_scanner *scanner, struct reducer *reducer, uint32_t cpu,
                                struct rq_scan *result)
{
    reducer_visit_unscanned(reducer, cpu, result, confirm_waiter,
                            &(struct confirming){scanner, result, cpu});
}

void rq_scanner_finish_move(struct rq_scanner *scanner, const struct thread_walk *rest)
{
    bool goes_on = ask(scanner, (struct rq_scan_state){.step = SCAN_MOVED, .move = *rest});

    for (int i = 0; goes_on && i < MAX_MOVE_STEPS; i++)
        goes_on = step(scanner) && scanner->state.move.node;
}
