/* The rules that need no baseline, and incidents that outlive their recorder. */
#include "detector_fixture.h"

#define MS(count) ((uint64_t)(count)*NS_PER_MS)

struct losses {
    unsigned run_ms, others_ms, limit_ms, itself_ms, stolen_ms, longest_ms, throttle_ms;
};

static void lose(struct bench *bench, unsigned seconds, struct losses losses)
{
    while (seconds--) {
        struct interval *interval = second_of_contention(++bench->second, losses.others_ms);
        struct row *row = interval->rows;

        interval->parties[0].run_ns = row->run_ns = MS(losses.run_ms);
        row->throttled_ns = MS(losses.limit_ms);
        row->throttled_by = losses.limit_ms ? row->party : NO_PARTY;
        row->internal_ns = MS(losses.itself_ms);
        row->stolen_ns = MS(losses.stolen_ms);
        row->longest_wait_ns = MS(losses.longest_ms);
        row->longest_throttle_ns =
            losses.limit_ms ? MS(losses.throttle_ms ?: losses.longest_ms) : 0;
        add(bench, interval);
    }
}

static const struct losses calm = {.run_ms = 500, .others_ms = 5};
static const struct losses at_limit = {.run_ms = 200, .others_ms = 5, .limit_ms = 795};

TEST(each_cause_makes_an_incident_that_accuses_nobody_else)
{
    static const struct {
        struct losses losses;
        enum verdict_kind cause;
        unsigned lost_ms;
    } cases[] = {
        {{.run_ms = 500, .others_ms = 20, .limit_ms = 480}, VERDICT_THROTTLED, 480},
        {{.run_ms = 980, .others_ms = 20, .itself_ms = 980}, VERDICT_SELF, 980},
        {{.run_ms = 980, .others_ms = 20, .stolen_ms = 500}, VERDICT_HOST, 500},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bench bench;

        begin(&bench, 10, 5);
        lose(&bench, 19, cases[i].losses);
        lose(&bench, 3, calm);
        CHECK(bench.opened == 1 && bench.ended == 1 && !bench.latest->is_usual);
        CHECK_EQUAL(incident_cause(bench.latest), cases[i].cause);
        CHECK_EQUAL(incident_duration_ns(bench.latest), 19 * NS_PER_S);
        CHECK_EQUAL(incident_harm_ns(bench.latest), 19 * MS(cases[i].lost_ms));
        CHECK_EQUAL(bench.latest->culprit_count, 0);
        end(&bench);
    }
}

TEST(starvation_from_birth_is_one_incident_and_does_not_become_the_usual)
{
    for (unsigned born_at = 0; born_at <= 100; born_at += 100) {
        struct bench bench;

        begin(&bench, 0, 0);
        while (bench.second < born_at)
            add(&bench, second_new(++bench.second));
        wait_for(&bench, 1000, 800);
        CHECK(bench.opened == 1 && bench.ended == 0 && bench.latest->is_usual);
        CHECK_EQUAL(incident_cause(bench.latest), VERDICT_NEIGHBORS);
        CHECK_EQUAL(incident_duration_ns(bench.latest), 1000 * NS_PER_S);
        wait_for(&bench, 70, 10);
        wait_for(&bench, 1, 250);
        CHECK(bench.opened == 2 && !bench.latest->is_usual);
        end(&bench);
    }
}

TEST(a_hog_in_the_recorders_first_minute_is_unusual)
{
    struct bench bench;

    begin(&bench, 10, 5);
    wait_for(&bench, 4, 400);
    CHECK(bench.opened == 1 && !bench.latest->is_usual);
    end(&bench);
}

TEST(a_baseline_that_start_ups_spoilt_hides_no_hog)
{
    struct bench bench;

    begin(&bench, 0, 0);
    for (unsigned i = 0; i < 5; i++) {
        wait_for(&bench, 1, 850);
        wait_for(&bench, 11, 100);
    }
    CHECK_EQUAL(bench.opened, 0);
    wait_for(&bench, 100, 750);
    CHECK(bench.opened == 1 && bench.ended == 0 && !bench.latest->is_usual);
    end(&bench);
}

TEST(a_burst_on_top_of_lasting_harm_has_an_incident_of_its_own)
{
    struct bench bench;

    for (unsigned usual_ms = 500; usual_ms <= 700; usual_ms += 200) {
        begin(&bench, 300, usual_ms);
        CHECK(bench.opened == 1 && bench.latest->is_usual);
        wait_for(&bench, 5, 980);
        CHECK(bench.opened == 2 && bench.ended == 1 && !bench.latest->is_usual);
        wait_for(&bench, 3, usual_ms);
        CHECK_EQUAL(bench.ended, 2);
        end(&bench);
    }
}

TEST(a_job_at_its_limit_is_one_quiet_incident_and_hardly_more_if_it_pauses)
{
    struct bench bench;

    begin(&bench, 0, 0);
    lose(&bench, 3600, at_limit);
    CHECK(bench.opened == 1 && bench.latest->is_usual);
    for (unsigned i = 0; i < 100; i++) {
        lose(&bench, 20, calm);
        lose(&bench, 10, at_limit);
    }
    CHECK(bench.opened == 2 && bench.latest->is_usual);
    end(&bench);
}

TEST(a_job_that_starts_gently_or_comes_in_short_bursts_soon_stops_being_news)
{
    static const struct {
        unsigned calm_seconds, seconds;
        struct losses losses;
    } jobs[] = {
        {50, 10, {.run_ms = 200, .limit_ms = 800}},
        {7, 3, {.run_ms = 200, .limit_ms = 800}},
        {4, 1, {.run_ms = 900, .limit_ms = 95, .longest_ms = 95}},
    };

    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        struct bench bench;

        begin(&bench, 0, 0);
        add(&bench, second_new(++bench.second));
        lose(&bench, 5, calm);
        while (bench.second < 7200) {
            lose(&bench, jobs[i].seconds, jobs[i].losses);
            CHECK(bench.latest->is_usual || (bench.opened > 1 && bench.opened <= 3));
            lose(&bench, jobs[i].calm_seconds, calm);
        }
        CHECK(bench.opened <= 22);
        end(&bench);
    }
}

TEST(outages_that_recur_in_a_workload_long_calm_stay_unusual)
{
    struct bench bench;

    begin(&bench, 20000, 5);
    for (unsigned i = 1; i <= 12; i++) {
        lose(&bench, 19, at_limit);
        CHECK(bench.opened == i && !bench.latest->is_usual);
        lose(&bench, 280, calm);
    }
    end(&bench);
}

TEST(an_outage_on_top_of_usual_throttling_is_unusual_and_ends_with_the_outage)
{
    for (unsigned usual_ms = 150; usual_ms <= 250; usual_ms += 100) {
        struct losses usual = {.run_ms = 1000 - usual_ms, .limit_ms = usual_ms};
        struct bench bench;

        begin(&bench, 0, 0);
        lose(&bench, 600, usual);
        lose(&bench, 19, (struct losses){.run_ms = 100, .limit_ms = 900});
        lose(&bench, 3, usual);
        CHECK(!bench.latest->is_usual && !bench.latest->ongoing);
        CHECK_EQUAL(incident_duration_ns(bench.latest), 19 * NS_PER_S);
        end(&bench);
    }
}

TEST(losses_of_several_kinds_add_up)
{
    struct bench bench;

    begin(&bench, 0, 0);
    add(&bench, second_new(++bench.second));
    lose(&bench, 5, (struct losses){.run_ms = 100, .others_ms = 440, .itself_ms = 300});
    CHECK(bench.opened == 1 && incident_cause(bench.latest) == VERDICT_NEIGHBORS);
    end(&bench);
}

TEST(one_long_wait_goes_to_the_loss_that_rose_wherever_a_cut_divides_it)
{
    for (unsigned before_ms = 0; before_ms <= 100; before_ms += 5) {
        struct bench bench;

        begin(&bench, 0, 0);
        lose(&bench, 20, (struct losses){.run_ms = 1500, .itself_ms = 300});
        lose(&bench, 1,
             (struct losses){1500, before_ms, .itself_ms = 300, .longest_ms = before_ms});
        lose(&bench, 1,
             (struct losses){1500, 100 - before_ms, .itself_ms = 300, .longest_ms = 100});
        CHECK_EQUAL(bench.opened, 1);
        CHECK_EQUAL(incident_cause(bench.latest), VERDICT_NEIGHBORS);
        CHECK_EQUAL(bench.latest->longest_wait_ns, MS(100));
        CHECK_NEAR(incident_harm_ns(bench.latest), MS(100), MS(10));
        end(&bench);
    }
}

TEST(a_long_stop_by_a_limit_is_an_incident_and_a_slow_idle_cpu_is_none)
{
    struct bench bench;

    begin(&bench, 10, 5);
    lose(&bench, 1, (struct losses){.run_ms = 500, .others_ms = 5, .longest_ms = 200});
    CHECK_EQUAL(bench.opened, 0);
    lose(&bench, 1, (struct losses){.run_ms = 4000, .limit_ms = 100, .longest_ms = 100});
    CHECK(bench.opened == 1 && bench.latest->rule == BY_LONG_WAIT);
    CHECK_EQUAL(incident_cause(bench.latest), VERDICT_THROTTLED);
    end(&bench);
}

TEST(a_wait_through_several_throttles_accuses_no_neighbour)
{
    struct bench bench;

    begin(&bench, 10, 5);
    lose(&bench, 1, (struct losses){4000, 60, 380, .longest_ms = 400, .throttle_ms = 95});
    CHECK_EQUAL(bench.opened, 1);
    CHECK_EQUAL(incident_cause(bench.latest), VERDICT_THROTTLED);
    end(&bench);
}

static void restart(struct bench *bench, bool is_recent)
{
    detector_free(bench->detector, true);
    CHECK(bench->latest->ongoing && !bench->ended);
    bench->detector = detector_new(keep, bench);
    bench->second += 2;
    bench->opened = 0;
    detector_resume(bench->detector, incident_copy(bench->latest), is_recent);
}

TEST(an_incident_goes_on_through_a_restart_while_its_harm_does)
{
    struct bench bench;

    begin(&bench, 100, 10);
    wait_for(&bench, 10, 300);
    uint64_t id = incident_id(bench.latest);
    restart(&bench, true);
    wait_for(&bench, 200, 300);
    CHECK(bench.opened == 0 && bench.resumed == 1 && bench.ended == 0);
    CHECK(incident_id(bench.latest) == id && !bench.latest->is_usual);
    CHECK_EQUAL(incident_duration_ns(bench.latest), 212 * NS_PER_S);
    CHECK_EQUAL(bench.latest->culprits[0].ns, 210 * MS(300));
    wait_for(&bench, 100, 10);
    CHECK(bench.opened == 0 && bench.ended == 1);
    end(&bench);
}

TEST(one_whose_harm_is_over_or_whose_recorder_was_long_gone_is_ended_by_the_next)
{
    for (int is_recent = 0; is_recent < 2; is_recent++) {
        struct bench bench;

        begin(&bench, 100, 10);
        wait_for(&bench, 10, 300);
        restart(&bench, is_recent);
        wait_for(&bench, 4, is_recent ? 10 : 300);
        CHECK(bench.resumed == 0 && bench.ended == 1);
        CHECK_EQUAL(incident_duration_ns(bench.latest), 10 * NS_PER_S);
        bench.opened = 1;
        end(&bench);
    }
}
