#include "check.h"
#include "report/text.h"
#include "sketch.h"

static struct interval *interval;
static struct row *checkout, *reindex;
static struct ranking ranking;

/* Each is promised two of the four CPUs, and reindex takes more. */
static void begin(void)
{
    interval_free(interval);
    interval = sketch_new();
    checkout = sketch_row(interval, sketch_container(interval, "shop", "checkout-1", "app"), 6000);
    reindex = sketch_row(interval, sketch_container(interval, "batch", "reindex-1", "job"), 12000);
}

static void rank(void)
{
    struct query query = {.thresholds = DEFAULT_THRESHOLDS, .by = BY_WORKLOAD};
    struct findings *findings = findings_new(interval, &query);

    ranking_free(&ranking);
    ranking = (struct ranking){0};
    ranking_add(&ranking, findings, &(struct host_window){.name = "node-17"});
    ranking_sort(&ranking);
    findings_free(findings);
}

TEST(the_victim_of_a_hog_is_no_offender_for_delaying_it)
{
    begin();
    sketch_blame(checkout, reindex->party, 3000);
    sketch_blame(reindex, checkout->party, 6000);
    rank();
    CHECK_EQUAL(ranking.offenders.count, 1);
    CHECK_TEXT(ranking.offenders.items[0]->name, "batch/reindex");
    CHECK_TEXT(ranking_cause(&ranking, ranking.offenders.items[0]), "its weight");
}

TEST(a_neighbour_is_no_offender_for_what_the_hypervisor_took)
{
    begin();
    checkout->stolen_ns = MS(3000);
    sketch_blame(checkout, reindex->party, 60);
    rank();
    CHECK_EQUAL(ranking.victims.count, 1);
    CHECK_EQUAL(ranking.offenders.count, 0);
}

TEST(one_long_wait_does_not_make_an_offence_of_the_noise_around_it)
{
    begin();
    sketch_blame(checkout, reindex->party, 250);
    checkout->longest_wait_ns = MS(60);
    rank();
    CHECK_EQUAL(ranking.offenders.count, 0);
    CHECK_EQUAL(ranking.victims.items[0]->suffered_ns, MS(60));
    checkout->longest_wait_ns = MS(200);
    rank();
    CHECK_EQUAL(ranking.offenders.count, 1);
}

TEST(a_large_offender_is_not_excused_by_its_victims_low_weight)
{
    begin();
    struct row *low = sketch_row(interval, sketch_workload(interval, "low", 1), 300);

    sketch_blame(low, reindex->party, 4700);
    rank();
    CHECK_EQUAL(ranking.offenders.count, 1);
    CHECK_TEXT(ranking.offenders.items[0]->name, "batch/reindex");
}
