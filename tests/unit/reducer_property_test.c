#include "reducer_fixture.h"

#include <math.h>

enum {
    GROUPS = 5,
};

static const char *const group_names[GROUPS] = {"/g0", "/g1", "/g2", "/g3", "/g4"};
static const char *const mixed_names[GROUPS] = {"/g0", "g1.service", "g2.service", "g3.service",
                                                "g4.service"};
static const char *const *names = group_names;

/* One workload with a CPU group, two in the root group, and two in slices. */
static void begin_mixed(uint64_t seed)
{
    finish();
    reducer = simulated_reducer(1, 1);
    cpu = simulated_cpu_new(reducer, 0, GROUPS, seed);
    for (int i = 1; i < GROUPS; i++)
        simulated_unit(reducer, i,
                       cpu->groups[i].placement = i < 3 ? IN_ROOT_GROUP : IN_SHARED_GROUP);
    names = mixed_names;
}

static uint64_t measured_behind(int victim, int culprit)
{
    return victim == culprit ? row_of(names[victim])->internal_ns
                             : blame(names[victim], names[culprit]);
}

static void check_against_truth(void)
{
    uint64_t busy_ns = 0;

    for (int i = 0; i < GROUPS; i++) {
        const struct row *row = row_of(names[i]);
        uint64_t external_ns = 0;
        CHECK_EQUAL(row->run_ns, cpu->truth[i].run_ns);
        CHECK_EQUAL(row->throttled_ns, cpu->truth[i].throttled_ns);
        CHECK_EQUAL(row->idle_wake_ns, cpu->truth[i].idle_wake_ns);
        for (int j = 0; j < GROUPS; j++) {
            CHECK_EQUAL(measured_behind(i, j), cpu->truth[i].behind_ns[j]);
            external_ns += i == j ? 0 : cpu->truth[i].behind_ns[j];
        }
        CHECK_EQUAL(row->external_ns, external_ns);
        busy_ns += row->run_ns;
    }
    CHECK_EQUAL(interval->busy_ns, busy_ns);
    for (int loss = 0; loss < LOSS_COUNT; loss++)
        CHECK_EQUAL(interval->losses[loss], 0);
}

static void forget_truth(void)
{
    memset(cpu->truth, 0, sizeof(cpu->truth));
}

static void run_steps(uint64_t steps, bool may_throttle)
{
    while (steps--)
        simulated_step(cpu, may_throttle);
}

TEST(every_interval_of_a_random_schedule_is_exact)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        uint64_t lengths = seed;
        begin(GROUPS, seed);
        if (seed > 100)
            begin_mixed(seed);
        for (int i = 0; i < 20; i++) {
            run_steps(test_random(&lengths) % 300, true);
            /* However the reads fall, and if one is repeated. */
            simulated_deliver(cpu, reducer, 0);
            simulated_deliver(cpu, reducer, 0);
            run_steps(test_random(&lengths) % 300, true);
            simulated_pass(cpu, MS);
            cut();
            check_against_truth();
            forget_truth();
        }
    }
    names = group_names;
    finish();
}

TEST(a_lost_batch_costs_its_own_time_and_nothing_after_it)
{
    for (uint64_t seed = 1; seed <= 50; seed++) {
        begin(GROUPS, seed);
        run_steps(3000, false);
        uint64_t span_ns = cpu->batches[3].header.opened_ns - cpu->batches[2].header.opened_ns;
        simulated_deliver(cpu, reducer, 3);
        cut();

        uint64_t lost_ns = interval->losses[LOSS_NS];
        CHECK_EQUAL(interval->losses[LOSS_RECORDS], 1);
        /* With it goes the run that was open when it began. */
        CHECK(lost_ns >= span_ns && lost_ns < span_ns + 20 * MS);
        for (int i = 0; i < GROUPS; i++) {
            uint64_t missed_ns = cpu->truth[i].run_ns - row_of(names[i])->run_ns;
            CHECK(missed_ns <= lost_ns);
            uint64_t missed_waits_ns = 0;
            for (int j = 0; j < GROUPS; j++) {
                CHECK(measured_behind(i, j) <= cpu->truth[i].behind_ns[j]);
                missed_waits_ns += cpu->truth[i].behind_ns[j] - measured_behind(i, j);
            }
            CHECK(missed_waits_ns <= lost_ns);
        }
        forget_truth();
        run_steps(1000, true);
        cut();
        check_against_truth();
    }
    finish();
}

static void cut_sampled(struct log_reader *reader)
{
    interval_free(interval);
    log_reader_feed(reader, 0, simulated_publish(cpu, reader), &(struct rq_scan){0});
    simulated_scan(cpu, reducer);
    interval = reducer_cut(reducer);
}

TEST(sampled_sums_are_unbiased_and_throttled_time_is_exact)
{
    enum {
        TRIALS = 60,
        TERMS = 2 * GROUPS
    };
    double sums[TERMS] = {0}, squares[TERMS] = {0};

    for (uint64_t seed = 1; seed <= TRIALS; seed++) {
        begin_mixed(seed);
        cpu->groups[3].placement = IN_ROOT_GROUP;
        struct log_reader *reader = simulated_reader(reducer, 64, 0.3);
        reader->sampler.random = seed;
        for (int part = 0; part < 20; part++) {
            run_steps(200, part % 10 == 0);
            simulated_pass(cpu, MS);
            if (cpu->groups[0].is_throttled)
                simulated_release(cpu, 0);
            run_steps(800, false);
            log_reader_feed(reader, 0, simulated_publish(cpu, reader), NULL);
        }
        cut_sampled(reader);
        CHECK_EQUAL(row_of("/g0")->throttled_ns, cpu->truth[0].throttled_ns);
        CHECK_EQUAL(interval->losses[LOSS_NS] + interval->losses[LOSS_UNPLACED_NS], 0);
        for (int i = 0; i < TERMS; i++) {
            int victim = i / 2, culprit = (victim + 1) % GROUPS;
            double error =
                i % 2 ? (double)row_of(names[victim])->run_ns / (double)cpu->truth[victim].run_ns
                      : (double)measured_behind(victim, culprit) /
                            (double)cpu->truth[victim].behind_ns[culprit];
            sums[i] += error - 1;
            squares[i] += (error - 1) * (error - 1);
        }
        simulated_reader_free(reader);
    }
    for (int i = 0; i < TERMS; i++) {
        CHECK(sqrt(squares[i] / TRIALS) > 0.01);
        CHECK(fabs(sums[i] / TRIALS) < 3 * sqrt(squares[i] / TRIALS / TRIALS));
    }
    names = group_names;
    finish();
}

/* Groups 1 and 2 pass the CPU to and fro, which fills a batch every 2 ms. */
static void ping_pong(struct log_reader *reader, uint64_t ns)
{
    for (uint64_t end_ns = cpu->now_ns + ns; cpu->now_ns < end_ns;) {
        simulated_switch(cpu, false, cpu->runner == 1 ? 2 : 1);
        simulated_pass(cpu, MS / 256);
        if (cpu->batch_count > 4)
            log_reader_feed(reader, 0, simulated_publish(cpu, reader), NULL);
    }
}

TEST(a_long_wait_is_never_sampled_away)
{
    for (uint64_t seed = 1; seed <= 10; seed++) {
        const char *victim = seed % 2 ? "/g0" : "g0.service";

        begin(3, seed);
        if (seed % 2 == 0)
            simulated_unit(reducer, 0, cpu->groups[0].placement = IN_ROOT_GROUP);
        struct log_reader *reader = simulated_reader(reducer, 128, 0.01);
        reader->sampler.random = seed;
        simulated_wake(cpu, 1);
        simulated_wake(cpu, 2);
        ping_pong(reader, 100 * MS);
        simulated_wake(cpu, 0);
        ping_pong(reader, 30 * MS);
        simulated_switch(cpu, false, 0);
        if (seed % 2) {
            union batch *batch = &cpu->batches[cpu->batch_count - 1];
            batch->entries[cpu->end - 1].wait = (30 * MS >> WAIT_UNIT_SHIFT) + 1;
            batch->header.exact_from_ns = cpu->now_ns - 30 * MS;
        }
        simulated_switch(cpu, true, 1);
        ping_pong(reader, 100 * MS);
        cut_sampled(reader);
        CHECK_EQUAL(row_of(victim)->external_ns, 30 * MS);
        CHECK_EQUAL(row_of(victim)->longest_wait_ns, 30 * MS);
        CHECK(row_of("/g1")->run_ns != cpu->truth[1].run_ns);
        simulated_reader_free(reader);
    }
    finish();
}

TEST(the_spans_of_a_timeline_add_up_to_its_interval)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        uint64_t sums[GROUPS][SPAN_LOST + 1] = {0}, wakeups = 0;

        begin_mixed(seed);
        reducer->matrix.timeline = calloc(1, sizeof(struct timeline));
        run_steps(500, true);
        cut();
        forget_truth();
        run_steps(2000, true);
        cut();
        check_against_truth();
        const struct timeline *timeline = interval->timeline;
        for (const struct span *span = timeline->spans;
             span < timeline->spans + timeline->span_count; span++) {
            CHECK(timeline->began_ns <= span->from_ns && span->from_ns <= span->to_ns &&
                  span->to_ns <= timeline->ended_ns);
            for (int i = 0; i < GROUPS; i++)
                sums[i][span->kind] += strcmp(name_of(span->party), names[i]) ? 0 : span->ns;
            wakeups += span->kind == SPAN_WAKEUP;
        }
        for (int i = 0; i < GROUPS; i++) {
            const struct row *row = row_of(names[i]);
            CHECK_EQUAL(sums[i][SPAN_RUN], row->run_ns);
            CHECK_EQUAL(sums[i][SPAN_THROTTLE], row->throttled_ns);
            CHECK_EQUAL(sums[i][SPAN_BLAME],
                        row->internal_ns + row->external_ns + row->idle_wake_ns);
        }
        CHECK(wakeups > 100 && timeline->thread_count > GROUPS);
    }
    names = group_names;
    finish();
}

TEST(a_reversed_time_is_counted_and_makes_no_wait)
{
    begin(2, 1);
    simulated_wake(cpu, 0);
    simulated_switch(cpu, false, 0);
    simulated_pass(cpu, 10 * MS);
    simulated_wake(cpu, 0);
    cpu->now_ns -= 5 * MS;
    simulated_wake(cpu, 1);
    cpu->now_ns += 5 * MS;
    simulated_pass(cpu, 2 * MS);
    cut();
    CHECK_EQUAL(interval->losses[LOSS_MALFORMED], 1);
    CHECK_EQUAL(blame("/g1", "/g0"), 2 * MS);
    finish();
}

TEST(corrupt_batches_are_survived)
{
    uint64_t malformed = 0;

    for (uint64_t seed = 1; seed <= 300; seed++) {
        uint64_t random = seed;
        begin(GROUPS, seed);
        for (int round = 0; round < 3; round++) {
            run_steps(1200, true);
            uint8_t *bytes = (uint8_t *)cpu->batches;
            for (int i = 0; i < 40; i++)
                bytes[test_random(&random) % (cpu->batch_count * sizeof(union batch))] ^=
                    (uint8_t)(1 << test_random(&random) % 8);
            cut();
            malformed += interval->losses[LOSS_MALFORMED];
        }
    }
    CHECK(malformed > 0);
    finish();
}

TEST(fifty_thousand_cgroups_leave_nothing_behind)
{
    begin(1, 1);
    for (uint32_t inode = 1000; inode < 51000; inode++) {
        struct cgroup_record removal = {
            .kind = RECORD_CGROUP_REMOVED, .id = inode, .parent_id = ROOT_INODE, .name = "brief"};
        simulated_mkdir(reducer, inode, ROOT_INODE, "brief");
        cpu->groups[0].inode = inode;
        simulated_wake(cpu, 0);
        simulated_switch(cpu, false, 0);
        simulated_pass(cpu, MS);
        simulated_switch(cpu, true, NOBODY);
        task_map_take_record(&reducer->tasks, &removal, sizeof(removal));
        if (inode % 500 == 499) {
            cut();
            CHECK_EQUAL(interval->row_count, 500);
            CHECK(reducer->matrix.builder.count < 2000);
        }
    }
    for (int i = 0; i < 4; i++)
        cut();
    CHECK_EQUAL(reducer->tasks.cpu_tree.nodes.count, 2);
    CHECK_EQUAL(reducer->tasks.groups.count, 1);
    CHECK_EQUAL(reducer->matrix.builder.count, 6);
    CHECK_EQUAL(reducer->matrix.retired_count, 50000);
    finish();
}
