#include "check.h"
#include "sketch.h"

#include <stdio.h>

static struct interval *interval;
static struct row *row;
static uint32_t hog, kworker, nobody;

static void begin(double run_ms)
{
    interval_free(interval);
    interval = sketch_new();
    row = sketch_row(interval, sketch_workload(interval, "victim", 100), run_ms);
    hog = sketch_workload(interval, "hog", 100);
    kworker = sketch_other(interval, "kworker", KIND_KERNEL, 0);
    nobody = sketch_other(interval, "(unknown)", KIND_UNKNOWN, KEY_UNKNOWN);
}

static const char *judged_by(struct thresholds thresholds)
{
    static char text[64];
    struct verdict verdict = verdict_of(interval, row, &thresholds);

    snprintf(text, sizeof(text), verdict.reason ? "%s/%s" : "%s", verdict_name(verdict.kind),
             reason_name(verdict.reason));
    return text;
}

#define CHECK_VERDICT(expected) CHECK_TEXT(judged_by(DEFAULT_THRESHOLDS), expected)

TEST(a_victim_lost_both_a_share_and_an_amount)
{
    begin(950);
    sketch_blame(row, hog, 50);
    CHECK_VERDICT("neighbors");
    row->run_ns += MS(1);
    CHECK_VERDICT("healthy");
    CHECK_TEXT(judged_by((struct thresholds){0.04, MS(10), MS(50)}), "neighbors");

    begin(1);
    sketch_blame(row, hog, 49);
    CHECK_VERDICT("healthy");
    CHECK_TEXT(judged_by((struct thresholds){0.05, MS(9), MS(50)}), "neighbors");
}

TEST(the_largest_term_decides_and_a_tie_accuses_nobody)
{
    begin(1000);
    sketch_blame(row, hog, 500);
    row->internal_ns = row->throttled_ns = MS(499);
    CHECK_VERDICT("neighbors");
    row->internal_ns = MS(500);
    CHECK_VERDICT("self");
    row->throttled_ns = MS(500);
    CHECK_VERDICT("throttled");
}

TEST(one_long_wait_makes_a_victim)
{
    begin(4900);
    sketch_blame(row, hog, 60);
    row->longest_wait_ns = MS(50);
    CHECK_VERDICT("healthy");
    row->longest_wait_ns = MS(51);
    CHECK_VERDICT("neighbors");
    CHECK(verdict_of(interval, row, &DEFAULT_THRESHOLDS).spike);
}

TEST(a_long_wait_is_no_neighbours_fault_unless_one_ran_that_long)
{
    begin(4900);
    sketch_blame(row, hog, 2);
    row->idle_wake_ns = row->longest_wait_ns = MS(200);
    CHECK_VERDICT("healthy");

    begin(4800);
    sketch_blame(row, hog, 100);
    row->throttled_ns = row->longest_throttle_ns = MS(80);
    row->longest_wait_ns = MS(83);
    CHECK_VERDICT("throttled");
}

TEST(the_host_is_told_from_neighbours)
{
    begin(1000);
    sketch_blame(row, hog, 300);
    sketch_blame(row, kworker, 400);
    CHECK_VERDICT("host/kernel");
    row->interrupted_ns = MS(500);
    CHECK_VERDICT("host/irq");
    row->interrupted_ns = 0;
    sketch_blame(row, sketch_other(interval, "(hypervisor)", KIND_IRQ, KEY_HYPERVISOR), 500);
    CHECK_VERDICT("host/stolen");

    begin(1000);
    row->stolen_ns = MS(300);
    CHECK_VERDICT("host/stolen");
}

TEST(pinning_and_real_time_refine_a_verdict)
{
    begin(1000);
    sketch_blame(row, hog, 1000);
    row->pinned_ns = MS(501);
    CHECK_VERDICT("neighbors/pinned");
    row->culprits[0].realtime = true;
    CHECK_VERDICT("neighbors/realtime");
}

TEST(time_tied_to_nobody_accuses_nobody)
{
    begin(1000);
    sketch_blame(row, hog, 400);
    sketch_blame(row, nobody, 600);
    CHECK_VERDICT("unknown/unattributed");
    row->blind_spots = BLIND_NO_CPU_GROUP;
    CHECK_VERDICT("unknown/no_cpu_group");
}

TEST(a_workload_that_was_left_out_accuses_nobody)
{
    begin(1000);
    sketch_blame(row, hog, 1000);
    row->blind_spots = BLIND_CAPACITY;
    CHECK_VERDICT("unknown/capacity");
}

TEST(loss_first_forbids_healthy_and_then_accusing)
{
    begin(1000);
    interval->losses[LOSS_NS] = MS(50);
    CHECK_VERDICT("healthy");
    interval->losses[LOSS_NS] = MS(51);
    CHECK_VERDICT("unknown/loss");
    sketch_blame(row, hog, 1000);
    CHECK_VERDICT("neighbors");
    interval->losses[LOSS_NS] = MS(2001);
    CHECK_VERDICT("unknown/loss");
}

TEST(without_the_tracer_only_a_limit_can_be_named)
{
    begin(1000);
    interval->knowledge = 0;
    CHECK_VERDICT("unknown/no_tracer");
    sketch_blame(row, nobody, 500);
    CHECK_VERDICT("unknown/no_tracer");
    row->throttled_ns = MS(600);
    CHECK_VERDICT("throttled");
}

TEST(a_workload_that_never_ran_is_idle_or_starved)
{
    begin(0);
    CHECK_VERDICT("healthy/idle");
    sketch_blame(row, hog, 5000);
    CHECK_VERDICT("neighbors");
}

TEST(the_blind_are_never_healthy_and_an_accusation_has_grounds)
{
    uint64_t seed = 1;
    unsigned seen[VERDICT_COUNT] = {0};

    for (int round = 0; round < 50; round++) {
        struct interval *crowd = sketch_crowd(&seed, 40);

        for (const struct row *each = crowd->rows; each < crowd->rows + crowd->row_count; each++) {
            struct verdict verdict = verdict_of(crowd, each, &DEFAULT_THRESHOLDS);

            seen[verdict.kind]++;
            CHECK(verdict.kind != VERDICT_HEALTHY || !each->blind_spots);
            CHECK(verdict.kind != VERDICT_NEIGHBORS ||
                  (each->external_ns > each->internal_ns && each->external_ns >= MS(15) &&
                   (verdict.spike || each->external_ns > each->throttled_ns)));
        }
        interval_free(crowd);
    }
    for (int kind = 0; kind < VERDICT_COUNT; kind++)
        CHECK(seen[kind]);
}
