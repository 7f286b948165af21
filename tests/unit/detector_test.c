/* The rule of the baseline. */
#include "detector_fixture.h"

TEST(consecutive_seconds_and_a_short_gap_are_one_incident)
{
    struct bench bench;

    begin(&bench, 100, 20);
    wait_for(&bench, 3, 500);
    wait_for(&bench, 1, 20);
    wait_for(&bench, 1, 700);
    CHECK(bench.latest->ongoing);
    wait_for(&bench, 5, 20);
    CHECK_EQUAL(bench.opened, 1);
    CHECK(!bench.latest->ongoing);
    CHECK_EQUAL(bench.latest->start_wall_ns, SECONDS_EPOCH_NS + 100 * NS_PER_S);
    CHECK_EQUAL(incident_duration_ns(bench.latest), 5 * NS_PER_S);
    CHECK_EQUAL(bench.latest->external_ns, 2220 * NS_PER_MS);
    CHECK_EQUAL(bench.latest->run_ns, 2780 * NS_PER_MS);
    CHECK_NEAR(1000 * bench.latest->baseline, 20, 1);
    CHECK_NEAR(1000 * bench.latest->peak_ratio, 700, 1);
    CHECK_TEXT(bench.latest->culprits[0].identity->labels[LABEL_NAME], "hog");
    CHECK_EQUAL(bench.latest->culprits[0].ns, bench.latest->external_ns);
    end(&bench);
}

TEST(a_baseline_takes_60_samples_and_may_be_zero)
{
    for (unsigned samples = 59; samples <= 60; samples++) {
        struct bench bench;

        begin(&bench, samples, 0);
        wait_for(&bench, 1, 250);
        CHECK_EQUAL(bench.opened, samples == 60);
        end(&bench);
    }
}

TEST(the_threshold_is_the_factor_times_the_p99_until_that_nears_1)
{
    const unsigned usual_ms[] = {10, 200, 400}, threshold_ms[] = {50, 400, 700};

    for (size_t i = 0; i < COUNT_OF(usual_ms); i++) {
        struct bench bench;

        begin(&bench, 0, 0);
        bench.rule.factor = 2;
        wait_for(&bench, 60, usual_ms[i]);
        wait_for(&bench, 2, 1000);
        CHECK_EQUAL(bench.opened, 1);
        CHECK_NEAR(1000 * bench.latest->threshold, threshold_ms[i], 1);
        end(&bench);
    }
}

TEST(one_burst_does_not_hide_the_next)
{
    struct bench bench;

    begin(&bench, 60, 10);
    for (unsigned i = 0; i < 5; i++) {
        wait_for(&bench, 20, 600 - 100 * i);
        wait_for(&bench, 10, 10);
    }
    CHECK_EQUAL(bench.opened, 5);
    end(&bench);
}

TEST(an_incident_lasts_as_long_as_its_harm_and_does_not_hide_the_next)
{
    struct bench bench;

    begin(&bench, 600, 10);
    wait_for(&bench, 3000, 400);
    CHECK(bench.opened == 1 && bench.ended == 0);
    wait_for(&bench, 3, 10);
    CHECK_EQUAL(incident_duration_ns(bench.latest), 3000 * NS_PER_S);
    CHECK_EQUAL(bench.ended, 1);
    wait_for(&bench, 1, 250);
    CHECK_EQUAL(bench.opened, 2);
    end(&bench);
}

TEST(a_nearly_idle_workload_has_no_incidents_and_keeps_a_low_baseline)
{
    struct bench bench;

    begin(&bench, 60, 0);
    for (unsigned i = 0; i < 600; i++) {
        struct interval *interval = second_of_contention(++bench.second, 4);
        interval->rows[0].run_ns = 100 * NS_PER_US;
        add(&bench, interval);
    }
    CHECK_EQUAL(bench.opened, 0);
    wait_for(&bench, 1, 300);
    CHECK_EQUAL(bench.opened, 1);
    end(&bench);
}

TEST(hand_offs_make_no_incident)
{
    struct bench bench;

    begin(&bench, 60, 10);
    for (unsigned i = 0; i < 10; i++) {
        struct interval *interval = second_of_contention(++bench.second, 500);

        interval->rows->handoff_ns = interval->rows->culprits->handoff_ns = 490 * NS_PER_MS;
        add(&bench, interval);
    }
    CHECK_EQUAL(bench.opened, 0);
    end(&bench);
}

/* Two workloads on one CPU, which each get half of it for the time that both want it. */
static void share_cpu(struct bench *bench, unsigned seconds, unsigned service_ms, unsigned job_ms)
{
    const uint64_t wanted_ns[] = {service_ms * NS_PER_MS, job_ms * NS_PER_MS};
    uint64_t waited_ns = min_u64(wanted_ns[0], wanted_ns[1]) / 2;

    while (seconds--) {
        struct interval *interval = second_new(++bench->second);
        second_add_party(interval, 10, "service");
        second_add_party(interval, 11, "job");
        for (uint32_t party = 0; party < 2; party++)
            second_blame(second_add_row(interval, party, wanted_ns[party] - waited_ns), !party,
                         waited_ns);
        add(bench, interval);
    }
}

TEST(a_job_that_wakes_up_at_any_moment_does_not_accuse_its_victim)
{
    for (unsigned first_ms = 10; first_ms <= 1000; first_ms += 30) {
        struct bench bench;

        begin(&bench, 0, 0);
        share_cpu(&bench, 100, 1000, 2);
        share_cpu(&bench, 1, 1000, first_ms);
        share_cpu(&bench, 120, 1000, 1000);
        CHECK_EQUAL(bench.opened, 1);
        CHECK_TEXT(bench.latest->victim->labels[LABEL_NAME], "service");
        end(&bench);
    }
}

TEST(a_service_whose_traffic_has_doubled_has_an_incident_behind_a_steady_neighbor)
{
    struct bench bench;

    begin(&bench, 0, 0);
    while (bench.second++ < 105) {
        struct interval *interval =
            second_of_contention(bench.second, bench.second > 100 ? 400 : 10);

        interval->parties[0].run_ns = interval->rows->run_ns =
            (bench.second > 100 ? 600 : 300) * NS_PER_MS;
        interval->parties[1].run_ns = 400 * NS_PER_MS;
        add(&bench, interval);
    }
    CHECK(bench.opened == 1 && !bench.latest->is_usual);
    end(&bench);
}

TEST(two_that_wake_up_together_both_have_an_incident)
{
    struct bench bench;

    begin(&bench, 0, 0);
    share_cpu(&bench, 100, 2, 2);
    share_cpu(&bench, 5, 1000, 1000);
    CHECK_EQUAL(bench.opened, 2);
    end(&bench);
}

TEST(nobody_is_accused_from_seconds_that_went_largely_unseen)
{
    struct bench bench;

    begin(&bench, 60, 10);
    for (unsigned i = 0; i < 10; i++) {
        struct interval *interval = second_of_contention(++bench.second, 800);
        interval->losses[LOSS_NS] = NS_PER_S;
        add(&bench, interval);
    }
    CHECK_EQUAL(bench.opened, 0);
    wait_for(&bench, 1, 500);
    CHECK_EQUAL(bench.opened, 1);
    end(&bench);
}

TEST(seconds_that_went_unseen_end_no_incident)
{
    struct bench bench;

    begin(&bench, 60, 10);
    wait_for(&bench, 2, 500);
    for (unsigned i = 0; i < 10; i++) {
        struct interval *interval = second_of_contention(++bench.second, 0);
        interval->losses[LOSS_NS] = NS_PER_S;
        add(&bench, interval);
    }
    CHECK(bench.opened == 1 && bench.ended == 0);
    end(&bench);
}

TEST(nobody_is_accused_of_the_waits_of_a_group_that_is_not_followed)
{
    struct bench bench;

    begin(&bench, 60, 10);
    for (unsigned i = 0; i < 10; i++) {
        struct interval *interval = second_of_contention(++bench.second, 800);
        interval->rows[0].blind_spots = BLIND_CAPACITY;
        add(&bench, interval);
    }
    CHECK_EQUAL(bench.opened, 0);
    end(&bench);
}

TEST(time_behind_nobody_known_counts_only_if_single_waits_bear_it_out)
{
    const struct identity *unknown = special_identity(KEY_UNKNOWN);

    for (unsigned waits = 6; waits <= 600; waits *= 100) {
        struct bench bench;

        begin(&bench, 60, 10);
        for (unsigned i = 0; i < 10; i++) {
            struct interval *interval = second_new(++bench.second);
            struct row *row =
                second_add_row(interval, second_add_party(interval, 10, "victim"), 3 * NS_PER_MS);

            second_blame(row, second_add_identity(interval, unknown), 150 * NS_PER_MS);
            row->longest_wait_ns = 250 * NS_PER_US;
            row->waits.counts[histogram_bucket(row->longest_wait_ns)] = waits;
            add(&bench, interval);
        }
        CHECK_EQUAL(bench.opened, waits == 600);
        end(&bench);
    }
    identity_release(unknown);
}

TEST(an_incident_ends_when_its_victim_is_gone)
{
    struct bench bench;

    begin(&bench, 60, 10);
    wait_for(&bench, 2, 500);
    for (unsigned i = 0; i < 3; i++)
        add(&bench, second_new(++bench.second));
    CHECK_EQUAL(bench.ended, 1);
    end(&bench);
}

TEST(a_crowd_of_culprits_neither_hides_the_hog_nor_inflates_anyone)
{
    struct bench bench;

    begin(&bench, 60, 0);
    for (unsigned i = 0; i < 10; i++) {
        struct interval *interval = second_of_contention(++bench.second, i < 5 ? 0 : 300);
        for (unsigned j = 0; j < 100; j++)
            second_blame(interval->rows, second_add_party(interval, 1000 + 100 * i + j, "small"),
                         2 * NS_PER_MS);
        add(&bench, interval);
    }
    CHECK_EQUAL(bench.latest->external_ns, 3500 * NS_PER_MS);
    CHECK_EQUAL(bench.latest->culprits[0].ns, 1500 * NS_PER_MS);
    CHECK_EQUAL(bench.latest->culprits[1].ns, 2 * NS_PER_MS);
    end(&bench);
}

TEST(only_chosen_workloads_are_judged)
{
    struct bench bench;

    begin(&bench, 60, 0);
    LIST_ADD(&bench.selector.names, "hog");
    wait_for(&bench, 5, 500);
    CHECK_EQUAL(bench.opened, 0);
    end(&bench);
}

TEST(a_plain_process_has_incidents_unless_it_is_the_recorder)
{
    static const char *const names[] = {"schedblame", "gzip"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bench bench;

        begin(&bench, 0, 0);
        while (bench.second++ < 65) {
            struct interval *interval =
                second_of_contention(bench.second, bench.second > 60 ? 500 : 0);
            const struct identity **victim = &interval->parties[interval->rows->party].identity;

            identity_release(*victim);
            *victim =
                identity_new(&(struct identity){100, KIND_HOST, .labels[LABEL_NAME] = names[i]});
            add(&bench, interval);
        }
        CHECK_EQUAL(bench.opened, i);
        end(&bench);
    }
}

TEST(churn_leaves_memory_flat_and_a_sleeping_workload_its_baseline)
{
    struct bench bench;

    begin(&bench, 60, 10);
    for (unsigned made = 0; made < 50000;) {
        struct interval *interval = second_new(++bench.second);
        for (unsigned i = 0; i < 500; i++)
            second_add_row(interval, second_add_party(interval, 1000 + made++, "job"), NS_PER_MS);
        add(&bench, interval);
        CHECK(detector_baseline_count(bench.detector) <= DETECTOR_BASELINES);
    }
    wait_for(&bench, 1, 500);
    CHECK_EQUAL(bench.opened, 1);
    end(&bench);
}
