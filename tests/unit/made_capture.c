#include "made_capture.h"

#include "base/memory.h"
#include "base/units.h"
#include "blame/event_file.h"
#include "workloads/resolver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BEGAN_WALL_NS INT64_C(1800000000000000000)

struct capture_maker {
    struct event_writer writer;
    struct reducer *reducer;
    struct simulated_cpu *cpu;
    const struct identity *named[MADE_GROUPS];
};

static struct interval *emit(struct capture_maker *maker, struct blame_event event)
{
    event_writer_put(&maker->writer, &event);
    return blame_event_apply(maker->reducer, &event);
}

static void emit_workload(struct capture_maker *maker, enum blame_event_kind kind, const char *path)
{
    const struct identity *identity = resolve_cgroup(KIND_WORKLOAD, path);

    emit(maker, (struct blame_event){kind, .workload = {identity, MADE_CHOSEN_PID, true}});
    identity_release(identity);
}

/* The first group is found by a walk, and the others are reported as they are made. */
static void emit_groups(struct capture_maker *maker)
{
    emit(maker, (struct blame_event){.kind = BLAME_WALK_BEGIN});
    emit(maker, (struct blame_event){BLAME_WALK_CGROUP, .walk = {false, ROOT_INODE, 0, ""}});
    emit(maker,
         (struct blame_event){BLAME_WALK_CGROUP, .walk = {false, FIRST_INODE, ROOT_INODE, "g0"}});
    emit(maker, (struct blame_event){.kind = BLAME_WALK_END});
    for (uint32_t i = 0; i < MADE_GROUPS; i++) {
        struct cgroup_record cgroup = {RECORD_CGROUP_MADE, 0, FIRST_INODE + i, ROOT_INODE, ""};
        struct thread_record thread = {
            RECORD_THREAD,    FIRST_TGID + i,       FIRST_TGID + i,
            FIRST_INODE + i,  FIRST_INODE + i,      .name = "worker",
            .comm = "server", .task = MADE_ADDRESS, .leader = MADE_ADDRESS};

        snprintf(cgroup.name, sizeof(cgroup.name), "g%u", i);
        memcpy(cgroup.name + sizeof("g0"), &(uint64_t){MADE_ADDRESS}, sizeof(uint64_t));
        if (i)
            emit(maker, (struct blame_event){BLAME_RECORD, .record = {&cgroup, sizeof(cgroup)}});
        emit(maker, (struct blame_event){BLAME_RECORD, .record = {&thread, sizeof(thread)}});
    }
}

static void emit_batches(struct capture_maker *maker)
{
    struct simulated_cpu *cpu = maker->cpu;

    for (size_t i = 0; i < cpu->batch_count; i++)
        emit(maker, blame_batch_event(maker->reducer, 0, &cpu->batches[i],
                                      i + 1 < cpu->batch_count ? BATCH_ENTRIES : cpu->end));
    if (cpu->batch_count > 1) {
        cpu->batches[0] = cpu->batches[cpu->batch_count - 1];
        cpu->batch_count = 1;
    }
}

static struct rq_scan scan_of(const struct simulated_cpu *cpu)
{
    struct rq_scan scan = {
        .has_runner = true,
        .is_whole = true,
        .cpu = {cpu->now_ns, .switched_ns = cpu->switched_ns, .online = 1},
        .runner = {.seen = simulated_sample(cpu, cpu->runner), .tid = cpu->logged_tid},
    };

    for (int i = 0; i < MADE_GROUPS; i++) {
        const struct simulated_group *group = &cpu->groups[i];

        if (group->tasks > (cpu->runner == i))
            *APPEND(scan.queued, scan.queued_count, scan.queued_capacity) = (struct scanned_task){
                .seen = simulated_sample(cpu, i),
                .queued_ns = cpu->switched_ns,
                .read_ns = cpu->now_ns,
                .throttle = {group->throttled_total_ns, cpu->now_ns >> THROTTLE_UNIT_SHIFT,
                             (cpu->now_ns - group->throttled_at_ns) >> THROTTLE_UNIT_SHIFT},
                .limiter = group->limiter,
                .tid = FIRST_TGID + i};
    }
    return scan;
}

static struct interval *emit_cut(struct capture_maker *maker, int64_t wall_ns)
{
    struct rq_scan scan = scan_of(maker->cpu);

    emit_batches(maker);
    emit(maker, (struct blame_event){BLAME_SCAN, .scan = {0, maker->cpu->now_ns, &scan}});
    free(scan.queued);
    return emit(maker,
                (struct blame_event){
                    BLAME_CUT, .cut = {wall_ns, KNOWS_CULPRITS | KNOWS_SINGLE_WAITS, 1, "made"}});
}

static void name_parties(struct capture_maker *maker, struct interval *cut, bool is_late)
{
    for (size_t i = 0; i < cut->party_count; i++) {
        const struct identity *bare = cut->parties[i].identity;
        const char *path = bare->labels[LABEL_CGROUP];
        char name[32];

        if (!path)
            continue;
        const struct identity **named = &maker->named[path[2] - '0'];
        snprintf(name, sizeof(name), "web-%s%s", path + 2, is_late ? "-late" : "");
        if (!*named || strcmp((*named)->labels[LABEL_NAME], name) != 0) {
            identity_release(*named);
            *named = identity_new(&(struct identity){
                bare->key,
                bare->kind,
                {[LABEL_NAME] = name, [LABEL_CGROUP] = path, [LABEL_NAMESPACE] = "shop"},
                &(struct cpu_settings){200, 100000, 50000, 0},
                .level_count = 1});
        }
        cut->parties[i].identity = identity_hold(*named);
        identity_release(bare);
    }
}

static void run_steps(struct capture_maker *maker, struct made_capture *made, int cut,
                      unsigned steps)
{
    struct simulated_cpu *cpu = maker->cpu;
    uint64_t began_ns = cpu->now_ns;

    for (unsigned step = 0; step < steps; step++) {
        uint64_t due_ns = began_ns + (step + 1) * (made->cut_ns / steps);

        simulated_step(cpu, true);
        simulated_pass(cpu, due_ns - cpu->now_ns);
        if (step != steps / 2)
            continue;
        emit_batches(maker);
        made->middles_ns[cut] = cpu->now_ns - began_ns;
        memcpy(made->middle_truths[cut], cpu->truth, sizeof(made->truths[cut]));
    }
    memcpy(made->truths[cut], cpu->truth, sizeof(made->truths[cut]));
}

struct made_capture *made_capture_new(unsigned steps_per_cut, uint64_t seed)
{
    const struct reducer_shape shape = {.cpu_count = 1};
    struct made_capture *made = allocate(1, sizeof(*made));
    struct reducer *unused = reducer_open(&shape);
    struct capture_maker maker = {.reducer = reducer_open(&shape),
                                  .cpu = simulated_cpu_new(unused, 0, MADE_GROUPS, seed)};

    /* In whole units of the throttle clock, as simulated steps are. */
    made->cut_ns = steps_per_cut * (NS_PER_MS >> THROTTLE_UNIT_SHIFT << THROTTLE_UNIT_SHIFT);
    emit(&maker,
         (struct blame_event){BLAME_ARGUMENTS,
                              .arguments = {MADE_CUTS_PER_ANSWER * made->cut_ns + 1, .sample = 1}});
    emit_workload(&maker, BLAME_TASK_WORKLOAD, "/g1");
    emit(&maker, (struct blame_event){BLAME_SHAPE, .shape = shape});
    emit_groups(&maker);
    interval_free(emit_cut(&maker, BEGAN_WALL_NS));
    emit(&maker, (struct blame_event){.kind = BLAME_WATCH});
    emit(&maker, (struct blame_event){.kind = BLAME_LISTING});
    emit_workload(&maker, BLAME_EXISTING, "/idle");
    for (int i = 0; i < MADE_CUTS; i++) {
        run_steps(&maker, made, i, steps_per_cut);
        emit(&maker, (struct blame_event){BLAME_LOSS, .loss = {LOSS_HOOK_RUNS, i}});
        made->cuts[i] = emit_cut(&maker, BEGAN_WALL_NS + (i + 1) * (int64_t)made->cut_ns);
        name_parties(&maker, made->cuts[i], i >= 2);
        if (i == 2)
            emit(&maker,
                 (struct blame_event){BLAME_FROZEN, .frozen = {hash_string(0, "/idle"), true}});
        emit(&maker,
             (struct blame_event){
                 BLAME_INTERVAL, .interval = {made->cuts[i], (i + 1) % MADE_CUTS_PER_ANSWER == 0}});
        made->cut_ends[i] = maker.writer.file.size;
    }
    emit(&maker, (struct blame_event){.kind = BLAME_END});
    encode_bytes(&made->file, maker.writer.file.bytes, maker.writer.file.size);
    for (int i = 0; i < MADE_GROUPS; i++)
        identity_release(maker.named[i]);
    event_writer_free(&maker.writer);
    simulated_cpu_free(maker.cpu);
    reducer_close(maker.reducer);
    reducer_close(unused);
    return made;
}

void made_capture_free(struct made_capture *made)
{
    for (int i = 0; i < MADE_CUTS; i++)
        interval_free(made->cuts[i]);
    encoder_free(&made->file);
    free(made);
}
