#include "base/memory.h"
#include "check.h"
#include "os/cpus.h"

static struct cpu_list list;

TEST(numbers_may_have_gaps)
{
    CHECK(cpus_parse("0-1,4,6-7\n", &list));
    CHECK_EQUAL(list.limit, 8);
    for (int cpu = 0; cpu < 10; cpu++)
        CHECK_EQUAL(list.has[cpu], 0xd3 >> cpu & 1);
    CHECK(cpus_parse("8191", &list));
    CHECK(list.limit == 8192 && !list.has[0]);
}

TEST(anything_else_is_refused)
{
    static const char *const texts[] = {"",   "\n",  "-1",   "3-1",         "0-",
                                        "0,", "0 1", "8192", "0-4294967297"};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (cpus_parse(texts[i], &list))
            FAIL("\"%s\" was taken", texts[i]);
}
