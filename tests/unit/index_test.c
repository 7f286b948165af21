#include "base/index.h"
#include "check.h"

TEST(agrees_with_an_array_under_churn)
{
    uint64_t model[500] = {0}, seed = 1;
    struct index index = {0};

    for (uint64_t step = 1; step < 100000; step++) {
        uint64_t key = 1 + test_random(&seed) % 499;
        struct index_cell *cell = index_find(&index, key);

        CHECK_EQUAL(cell ? cell->number : 0, model[key]);
        model[key] = test_random(&seed) % 2 ? step : 0;
        if (model[key])
            index_put(&index, key)->number = step;
        else
            index_remove(&index, key);
    }
    CHECK(index.capacity <= 1024);
    index_free(&index);
}
