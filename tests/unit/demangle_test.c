#include "base/memory.h"
#include "check.h"
#include "symbols/demangle.h"

#include <stdlib.h>

/* The expected names are binutils' `c++filt -p`, less Rust's hashes and turbofish. */
static const char *const samples[][2] = {
    {"_ZN4shop4CartIiE8checkoutEv", "shop::Cart<int>::checkout"},
    {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<int, std::allocator<int> >::push_back"},
    {"_ZN12_GLOBAL__N_16WorkerD2Ev", "(anonymous namespace)::Worker::~Worker"},
    {"_ZZ4mainENKUlvE_clEv", "main::{lambda()#1}::operator()"},
    {"_ZN3fooplERKNS_1AES2_", "foo::operator+"},
    {"_Z4waitILi3EPFviEEvT0_", "wait<3, void (*)(int)>"},
    {"_ZN3std6thread5sleep17h0123456789abcdefE", "std::thread::sleep"},
    {"_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE", "core::ptr::drop_in_place<u8>"},
    {"_RNvNtCs1234_4shop4cart8checkout", "shop::cart::checkout"},
    {"_RINvCs1234_4shop4waitRShEB2_", "shop::wait<&[u8]>"},
    {"_RINvC1a1fKo10000000000000001_E", "a::f<0x10000000000000001>"},
    {"_RINvC1a1fKyffffffffffffffff_Kln2a_E", "a::f<18446744073709551615, -42>"},
    {"_RINvC1a1fKc78_Kca_Kc27_Kc2603_E", "a::f<'x', '\\n', '\\'', '\\u{2603}'>"},
};

TEST(names_become_readable)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        char *name = demangle(samples[i][0], strlen(samples[i][0]));

        CHECK_TEXT(name, samples[i][1]);
        free(name);
    }
}

TEST(what_is_not_mangled_is_refused)
{
    static const char *const names[] = {"main", "_start", "_Z", "_ZN4shop", "_Z99short", "_RNvB_"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        CHECK(!demangle(names[i], strlen(names[i])));
}

TEST(endless_nesting_is_refused)
{
    static const char *const parts[][2] = {{"_Z1fI", "P"},   {"_Z1fI", "1aI"}, {"_Z", "Z"},
                                           {"_Z1fIX", "ng"}, {"_R", "I"},      {"_RINvC1a1b", "R"}};
    char symbol[DEMANGLE_MAX_INPUT];

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t start = strlen(parts[i][0]), length = strlen(parts[i][1]);

        memcpy(symbol, parts[i][0], start);
        for (size_t at = start; at < sizeof(symbol); at++)
            symbol[at] = parts[i][1][(at - start) % length];
        CHECK(!demangle(symbol, sizeof(symbol)));
    }
}

TEST(damaged_names_stay_within_bounds)
{
    static const char letters[] = "_0123456789ABCDEFIJKLMNOPRSTUXYZabcdefilprstuv$.";
    uint64_t seed = 1;

    for (int round = 0; round < 20000; round++) {
        const char *sample = samples[round % COUNT_OF(samples)][0];
        size_t size = strlen(sample) - test_random(&seed) % 4;
        char *symbol = memcpy(allocate(size, 1), sample, size);

        for (uint64_t changes = test_random(&seed) % 6; changes; changes--)
            symbol[2 + test_random(&seed) % (size - 2)] =
                letters[test_random(&seed) % (sizeof(letters) - 1)];

        char *name = demangle(symbol, size);

        CHECK(!name || strlen(name) <= DEMANGLE_MAX_OUTPUT);
        free(name);
        free(symbol);
    }
}
