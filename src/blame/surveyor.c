#include "blame/surveyor.h"

#include "base/memory.h"
#include "base/units.h"
#include "bpf/poke.h"
#include "os/clock.h"
#include "os/cpus.h"
#include "trace/tracer.h"

enum {
    MAX_QUEUED_TASKS = 8192,
    MAX_WALKS = 3,
    /* More than one, because a pick can send a walk over the same tasks again. */
    FRUITLESS_LAPS = 2,
    MAX_PROCESSES_SEARCHED = 1 << 20,
    MAX_MOVE_STEPS = 1 << 12,
    TRIES = 8,
};

/* Reading all the runners takes far less, unless we lose the CPU meanwhile. */
#define ONE_MOMENT_NS (2 * NS_PER_MS)
#define ONE_MOMENT_PER_CPU_NS (20 * NS_PER_US)

static const uint32_t only_key = 0;

static bool step(struct surveyor *surveyor)
{
    if (!tracer_poke(POKE_SURVEY))
        return false;
    if (!surveyor->mapped)
        return map_lookup(surveyor->map, &only_key, &surveyor->state) == 0;
    surveyor->state = *surveyor->mapped;
    return true;
}

static bool ask(struct surveyor *surveyor, struct survey_state question)
{
    surveyor->state = question;
    return map_update(surveyor->map, &only_key, &surveyor->state) == 0;
}

static int find_runqueues(struct surveyor *surveyor, struct error *error)
{
    struct cpu_list missing;

    if (cpus_read("online", &missing, error))
        return -1;
    bool goes_on = ask(surveyor, (struct survey_state){.step = SURVEY_FIND_CPUS});
    for (int i = 0; goes_on && missing.count && i < MAX_PROCESSES_SEARCHED; i++) {
        const struct survey_state *state = &surveyor->state;

        goes_on = step(surveyor);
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

int surveyor_open(struct surveyor *surveyor, const struct object *object, struct error *error)
{
    *surveyor = (struct surveyor){.map = object_map(object, "survey")};
    surveyor->mapped = map_memory(surveyor->map);
    /* Any step that runs leaves another kind behind. */
    if (!ask(surveyor, (struct survey_state){.step = SURVEY_RUNNER}) || !step(surveyor) ||
        surveyor->state.step == SURVEY_RUNNER)
        return fail(error, ERROR_REFUSED,
                    "the tracer does not answer; it needs setitimer(2) and to read kernel "
                    "memory, so check seccomp and lockdown");
    return find_runqueues(surveyor, error);
}

void surveyor_close(struct surveyor *surveyor)
{
    index_free(&surveyor->met);
}

/* Walks after the first go round the list, whose order as a ring the load balancer keeps. */
static bool begin_walk(struct surveyor *surveyor, uint32_t cpu, unsigned earlier_walks)
{
    struct survey_state question = {
        .step = SURVEY_RUNNER,
        .cpu = cpu,
        .backwards = earlier_walks % 2,
        .goes_round = earlier_walks > 0,
    };

    return ask(surveyor, question) && step(surveyor) && surveyor->state.has_task;
}

/* One that queued after the visit began is the log's to report: we would date it too early. */
static bool was_queued_at_visit(const struct survey_result *result,
                                const struct survey_state *state)
{
    uint64_t queued_ns = state->found_task.queued_ns;

    return queued_ns ? queued_ns <= result->cpu.clock_ns : !state->goes_round;
}

/* Adds the tasks that were not met before, until the queue ends or its laps show no more. */
static void walk_queue(struct surveyor *surveyor, struct survey_result *result)
{
    const struct survey_state *state = &surveyor->state;
    size_t fruitless_steps = 0;

    for (int i = 0; state->step == SURVEY_QUEUED && i < MAX_QUEUED_TASKS; i++) {
        uint64_t node = state->node;
        if (state->goes_round && fruitless_steps > FRUITLESS_LAPS * surveyor->met.count)
            return;
        if (!node || !step(surveyor))
            return;
        fruitless_steps++;
        bool was_met = index_put(&surveyor->met, node)->number++;
        if (was_met || !state->has_task || !was_queued_at_visit(result, state))
            continue;
        *APPEND(result->queued, result->queued_count, result->queued_capacity) = state->found_task;
        fruitless_steps = 0;
    }
}

static void read_runner(struct surveyor *surveyor, uint32_t cpu, struct survey_result *result)
{
    const struct survey_state *state = &surveyor->state;
    int tries = 0;

    do
        result->has_runner = begin_walk(surveyor, cpu, 0);
    while (result->has_runner && state->found_cpu.is_torn && ++tries < TRIES);
    if (!result->has_runner)
        return;
    result->was_read = true;
    result->has_queue = state->step != SURVEY_FINISHED;
    result->cpu = state->found_cpu;
    result->runner = state->found_task;
}

/* An idle CPU's clock stands still, but ours is running, so the latest of them is the present. */
uint64_t surveyor_read_runners(struct surveyor *surveyor, struct survey_result *results,
                               uint32_t cpu_count, int64_t *wall_ns)
{
    for (int tries = 1;; tries++) {
        uint64_t began_ns = clock_monotonic_ns(), latest_ns = 0;

        *wall_ns = clock_wall_ns();
        for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
            read_runner(surveyor, cpu, &results[cpu]);
            latest_ns = max_u64(latest_ns, results[cpu].cpu.clock_ns);
        }
        if (tries == TRIES ||
            clock_monotonic_ns() - began_ns < ONE_MOMENT_NS + cpu_count * ONE_MOMENT_PER_CPU_NS)
            return latest_ns;
    }
}

void surveyor_read_queue(struct surveyor *surveyor, const struct log_reader *log, uint32_t cpu,
                         struct survey_result *result)
{
    const struct survey_state *state = &surveyor->state;

    result->queued_count = 0;
    result->is_whole = !result->has_queue;
    if (!result->has_runner || !result->has_queue || !begin_walk(surveyor, cpu, 0))
        return;
    index_clear(&surveyor->met);
    walk_queue(surveyor, result);
    result->is_whole =
        state->step == SURVEY_FINISHED && log_reader_cursor(log, cpu) == result->cpu.cursor;
    for (unsigned walks = 1; state->step == SURVEY_ASTRAY && walks < MAX_WALKS; walks++)
        if (begin_walk(surveyor, cpu, walks))
            walk_queue(surveyor, result);
}

void surveyor_find_parked(struct surveyor *surveyor, struct survey_result *results,
                          uint32_t cpu_count)
{
    const struct survey_state *state = &surveyor->state;
    bool goes_on = ask(surveyor, (struct survey_state){.step = SURVEY_FIND_PARKED});

    for (int i = 0; goes_on && i < MAX_PROCESSES_SEARCHED; i++) {
        goes_on = step(surveyor) && state->step == SURVEY_FIND_PARKED;
        if (goes_on && state->has_task && state->cpu < cpu_count) {
            struct survey_result *result = &results[state->cpu];
            *APPEND(result->queued, result->queued_count, result->queued_capacity) =
                state->found_task;
        }
    }
}

void surveyor_finish_move(struct surveyor *surveyor, const struct thread_walk *rest)
{
    bool goes_on = ask(surveyor, (struct survey_state){.step = SURVEY_MOVED, .move = *rest});

    for (int i = 0; goes_on && i < MAX_MOVE_STEPS; i++)
        goes_on = step(surveyor) && surveyor->state.move.node;
}
