/* The reducer on hosts unlike the one that runs the tests: large, crowded, isolated or stormy. */
#include "reducer_fixture.h"

#include "blame/log_reader.h"
#include "model/verdict.h"

enum {
    MOST_CPUS = 256,
    GROUPS = 5,
};

static const char *const names[GROUPS] = {"/g0", "/g1", "/g2", "/g3", "/g4"};
static struct simulated_cpu *cpus[MOST_CPUS];
static uint32_t cpu_count;

static void cut_all(void)
{
    interval_free(interval);
    for (uint32_t i = 0; i < cpu_count; i++) {
        simulated_deliver(cpus[i], reducer, 0);
        simulated_scan(cpus[i], reducer);
    }
    interval = reducer_cut(reducer);
    interval->knowledge |= KNOWS_CULPRITS;
}

static void finish_all(void)
{
    while (cpu_count)
        simulated_cpu_free(cpus[--cpu_count]);
    finish();
}

static void begin_all(uint32_t count, int groups)
{
    finish_all();
    reducer = simulated_reducer(count, groups);
    for (; cpu_count < count; cpu_count++)
        cpus[cpu_count] = simulated_cpu_new(reducer, cpu_count, groups, cpu_count + 1);
    cut_all();
}

static void pass_all(uint64_t ns)
{
    for (uint32_t i = 0; i < cpu_count; i++)
        simulated_pass(cpus[i], ns);
}

static void start_running(struct simulated_cpu *on, int group)
{
    simulated_wake(on, group);
    simulated_switch(on, false, group);
}

static struct verdict verdict_on(const char *name)
{
    return verdict_of(interval, row_of(name), &DEFAULT_THRESHOLDS);
}

static void check_sums_against_truth(void)
{
    for (int i = 0; i < GROUPS; i++) {
        struct truth sum = {0};

        for (uint32_t at = 0; at < cpu_count; at++) {
            sum.run_ns += cpus[at]->truth[i].run_ns;
            sum.throttled_ns += cpus[at]->truth[i].throttled_ns;
            for (int j = 0; j < GROUPS; j++)
                sum.behind_ns[j] += cpus[at]->truth[i].behind_ns[j];
        }
        CHECK_EQUAL(row_of(names[i])->run_ns, sum.run_ns);
        CHECK_EQUAL(row_of(names[i])->throttled_ns, sum.throttled_ns);
        for (int j = 0; j < GROUPS; j++)
            CHECK_EQUAL(i == j ? row_of(names[i])->internal_ns : blame(names[i], names[j]),
                        sum.behind_ns[j]);
    }
    for (int loss = 0; loss < LOSS_COUNT; loss++)
        CHECK_EQUAL(interval->losses[loss], 0);
}

TEST(random_schedules_on_64_and_256_cpus_are_exact)
{
    for (uint32_t count = 64; count <= MOST_CPUS; count *= 4) {
        begin_all(count, GROUPS);
        for (uint32_t i = 0; i < count; i++)
            for (int step = 0; step < 3000; step++)
                simulated_step(cpus[i], true);
        cut_all();
        check_sums_against_truth();
    }
    finish_all();
}

TEST(so_is_a_wait_that_comes_to_light_two_thousand_runs_later)
{
    for (uint32_t count = 64; count <= MOST_CPUS; count *= 4) {
        begin_all(count, GROUPS);
        for (uint32_t i = 0; i < count; i++) {
            start_running(cpus[i], 0);
            simulated_wake(cpus[i], 1);
            simulated_wake(cpus[i], 2);
            simulated_throttle(cpus[i], 0, cpus[i]->groups[0].inode);
            simulated_switch(cpus[i], false, 1);
            simulated_pass(cpus[i], MS);
            simulated_release(cpus[i], 0);
            for (int run = 0; run < 2000; run++) {
                simulated_pass(cpus[i], MS / 4);
                simulated_switch(cpus[i], false, 2 - run % 2);
            }
        }
        cut_all();
        check_sums_against_truth();
    }
    finish_all();
}

static uint64_t log_bytes(const char *online_cpus, const char *present_cpus, uint32_t possible)
{
    struct cpu_list online, present;

    CHECK(cpus_parse(online_cpus, &online) && cpus_parse(present_cpus, &present));
    struct log_shape shape = log_shape_for(0, &online, &present, possible);
    return log_place_of(shape.cpu_count, shape.online_cpus, shape.online_batches).first *
           sizeof(union batch);
}

TEST(the_log_follows_the_online_cpus)
{
    CHECK_EQUAL(log_bytes("0-1", "0-1", 2), 4 << 20);
    CHECK_EQUAL(log_bytes("0-1", "0-1", 256), 5 << 20);
    CHECK_EQUAL(log_bytes("0-5", "0-5", 255), 13 << 20);
    CHECK_EQUAL(log_bytes("0-31", "0-63", 64), 20 << 20);
    CHECK_EQUAL(log_bytes("0-63", "0-63", 64), 16 << 20);
    CHECK_EQUAL(log_bytes("0-255", "0-255", 256), 32 << 20);
}

TEST(a_loss_is_held_against_those_who_used_that_cpu)
{
    begin_all(2, GROUPS);
    start_running(cpus[1], 2);
    start_running(cpus[0], 0);
    simulated_wake(cpus[0], 1);
    for (int run = 1; run < 2000; run++) {
        pass_all(MS / 2);
        simulated_switch(cpus[0], false, run % 2);
    }
    simulated_deliver(cpus[0], reducer, 2);
    cut_all();
    CHECK_EQUAL(verdict_on("/g0").reason, REASON_LOSS);
    CHECK_EQUAL(verdict_on("/g2").kind, VERDICT_HEALTHY);
    /* As in a recording that does not say where. */
    interval->knowledge &= ~KNOWS_WHOSE_LOSS;
    CHECK_EQUAL(verdict_on("/g2").reason, REASON_LOSS);
    finish_all();
}

TEST(also_against_one_who_shows_only_in_the_part_that_was_lost)
{
    begin_all(1, GROUPS);
    start_running(cpus[0], 2);
    pass_all(MS);
    simulated_switch(cpus[0], true, NOBODY);
    cut_all();
    start_running(cpus[0], 0);
    simulated_wake(cpus[0], 1);
    for (int run = 1; run < 2000; run++) {
        pass_all(MS / 2);
        simulated_switch(cpus[0], false, run % 2);
    }
    simulated_deliver(cpus[0], reducer, 2);
    cut_all();
    CHECK_EQUAL(verdict_on("/g2").reason, REASON_LOSS);
    finish_all();
}

TEST(a_pause_that_spans_a_cut_is_charged_once)
{
    begin_all(1, 1);
    start_running(cpus[0], 0);
    pass_all(1000 * MS);
    cpus[0]->silent_ns = 900 * MS;
    cut_all();
    CHECK_EQUAL(row_of("/g0")->stolen_ns, 900 * MS);
    pass_all(1000 * MS);
    cpus[0]->silent_ns = 0;
    cpus[0]->counts.paused_ns = 910 * MS;
    cut_all();
    CHECK_EQUAL(row_of("/g0")->stolen_ns, 10 * MS);
    finish_all();
}

static void log_interruptions(uint64_t all_ns, uint64_t own_ns)
{
    simulated_log(cpus[0], (struct log_entry){.tag = ENTRY_INTERRUPTED,
                                              .own_softirq = (uint32_t)(own_ns >> WAIT_UNIT_SHIFT),
                                              .interrupted_ns = all_ns});
}

TEST(a_tasks_own_softirqs_are_no_interruption_and_excuse_no_later_one)
{
    begin_all(1, 1);
    start_running(cpus[0], 0);
    log_interruptions(MS, 0);
    pass_all(1000 * MS);
    log_interruptions(301 * MS, 400 * MS);
    cut_all();
    CHECK_EQUAL(row_of("/g0")->interrupted_ns, 0);
    pass_all(1000 * MS);
    log_interruptions(401 * MS, 400 * MS);
    cut_all();
    CHECK_NEAR(row_of("/g0")->interrupted_ns, 100 * MS, MS);
    finish_all();
}

TEST(a_storm_that_the_kernel_does_not_account_for_clears_nobody_on_its_cpu)
{
    for (uint64_t accounted_ns = 0; accounted_ns <= MS; accounted_ns += MS) {
        begin_all(2, 2);
        start_running(cpus[0], 0);
        start_running(cpus[1], 1);
        for (int second = 0; second < 2; second++) {
            pass_all(1000 * MS);
            cpus[0]->counts.timers += 10000;
            cpus[1]->counts.timers += 1000;
            cpus[1]->irq_ns += accounted_ns;
            cut_all();
        }
        CHECK_EQUAL(!!(interval->knowledge & KNOWS_IRQ_TIME), accounted_ns != 0);
        CHECK_EQUAL(verdict_on("/g0").reason, accounted_ns ? REASON_NONE : REASON_UNACCOUNTED);
        CHECK_EQUAL(verdict_on("/g1").kind, VERDICT_HEALTHY);
    }
    finish_all();
}

TEST(nor_is_it_thinned_out_by_the_time_that_the_cpu_idled)
{
    begin_all(2, 2);
    cut_all();
    pass_all(700 * MS);
    start_running(cpus[0], 0);
    pass_all(300 * MS);
    cpus[0]->counts.timers += 3000;
    cut_all();
    CHECK_EQUAL(verdict_on("/g0").reason, REASON_UNACCOUNTED);
    finish_all();
}

TEST(forced_idle_is_lost_time_and_an_ordinary_idle_cpu_is_not)
{
    for (int forced = 0; forced < 2; forced++) {
        begin(1, 1);
        simulated_wake(cpu, 0);
        simulated_pass(cpu, 500 * MS);
        log_switch((struct cfs_rq_sample){.flags = TASK_IDLE | (forced ? TASK_FORCED_IDLE : 0)},
                   simulated_sample(cpu, 0), 1000, 500 * MS);
        cpu->runner = 0;
        cut();
        CHECK_EQUAL(blame("/g0", "forced idle"), forced ? 500 * MS : 0);
        CHECK_EQUAL(row_of("/g0")->idle_wake_ns, forced ? 0 : 500 * MS);
    }
    finish();
}

TEST(a_crowd_keeps_within_its_budget_of_pairs_and_its_hog_is_still_named)
{
    enum {
        CROWD = 1000,
        BUDGET = 20000,
    };
    size_t pairs = 0;

    begin_all(1, CROWD);
    reducer->matrix.builder.max_pairs = BUDGET;
    for (int group = 0; group < CROWD; group++)
        simulated_wake(cpus[0], group);
    for (int group = 2; group < CROWD; group++) {
        simulated_switch(cpus[0], false, group);
        pass_all(MS);
        if (group >= CROWD / 2 && group % 2) {
            simulated_switch(cpus[0], false, 1);
            pass_all(MS);
        }
    }
    cut_all();
    for (size_t i = 0; i < interval->row_count; i++)
        pairs += interval->rows[i].culprit_count;
    CHECK(pairs <= BUDGET + 17 * CROWD);
    CHECK_EQUAL(row_of("/g0")->external_ns, interval->duration_ns);
    CHECK(blame("/g0", "/g1") > 240 * MS && blame("/g0", "/g1") <= 250 * MS);
    CHECK_EQUAL(verdict_on("/g0").kind, VERDICT_NEIGHBORS);
    finish_all();
}
