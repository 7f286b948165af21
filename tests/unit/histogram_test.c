#include "base/histogram.h"
#include "check.h"

TEST(a_percentile_is_within_an_eighth)
{
    for (uint64_t ns = 1024; ns < 900000000000; ns += ns / 7) {
        struct histogram histogram = {0};

        histogram.counts[histogram_bucket(ns)] = 1;
        CHECK_NEAR(histogram_percentile_ns(&histogram, 50, UINT64_MAX), ns, ns / 8);
    }
}

TEST(percentiles_follow_ranks_and_stop_at_the_longest)
{
    struct histogram histogram = {0};

    CHECK_EQUAL(histogram_percentile_ns(&histogram, 99, 5), 0);
    histogram.counts[histogram_bucket(10000)] = 98;
    histogram.counts[histogram_bucket(4200000)] = 2;
    CHECK_NEAR(histogram_percentile_ns(&histogram, 98, 4200000), 10000, 1250);
    CHECK_EQUAL(histogram_percentile_ns(&histogram, 99, 4200000), 4200000);
}
