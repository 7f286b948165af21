#include "reducer_fixture.h"

#include <math.h>

enum {
    GROUPS = 5,
};

static const char *const names[GROUPS] = {"/g0", "/g1", "/g2", "/g3", "/g4"};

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
    for (uint64_t seed = 1; seed <= 100; seed++) {
        uint64_t lengths = seed;
        begin(GROUPS, seed);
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

/* Runs of length d kept with probability p give a variance of (1 - p) / p times the sum of d². */
TEST(sampling_is_unbiased_with_the_derived_variance_and_leaves_run_time_exact)
{
    enum {
        TRIALS = 400,
        RUNS = 500
    };
    double sum = 0, squares = 0, variance = 9.0 * RUNS;

    for (uint64_t seed = 1; seed <= TRIALS; seed++) {
        begin(2, seed);
        cpu->drop_below = (uint32_t)(0.9 * 0x1p32);
        simulated_wake(cpu, 0);
        simulated_wake(cpu, 1);
        for (int i = 0; i < 2 * RUNS + 1; i++) {
            simulated_switch(cpu, false, i % 2);
            simulated_pass(cpu, i < 2 * RUNS ? MS : 0);
        }
        cut();
        CHECK_EQUAL(row_of("/g1")->run_ns, RUNS * MS);
        double error = (double)blame("/g0", "/g1") / MS - RUNS;
        sum += error;
        squares += error * error;
    }
    CHECK(fabs(interval->sample - 0.1) < 1e-6);
    CHECK(fabs(sum / TRIALS) < 3 * sqrt(variance / TRIALS));
    CHECK(fabs(squares / TRIALS / variance - 1) < 3 * sqrt(2.0 / TRIALS));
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
