#include "base/sort.h"
#include "check.h"

static int by_upper_half(const void *left, const void *right)
{
    return (int)(*(const uint32_t *)left >> 16) - (int)(*(const uint32_t *)right >> 16);
}

TEST(any_runs_are_sorted_and_equals_keep_their_order)
{
    for (uint64_t count = 0, seed = 1; count < 300; count++) {
        uint32_t items[300], key = 0;

        for (uint32_t i = 0; i < count; i++) {
            key = test_random(&seed) % 4 ? key + 1 : test_random(&seed) % 20;
            items[i] = key << 16 | i;
        }
        sort_runs(items, count, sizeof(*items), by_upper_half);
        for (size_t i = 1; i < count; i++)
            CHECK(items[i - 1] < items[i]);
    }
}
