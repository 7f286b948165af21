#include "base/memory.h"
#include "bpf_machine.h"
#include "btf/pack.h"
#include "check.h"
#include "loader/loader.h"
#include "loader/packed.h"

#include <stdlib.h>

static struct fixture packed_fixture(void)
{
    struct fixture plain = fixture_read("fields.418");
    struct error error;
    size_t size;
    void *bytes = pack_object(plain.bytes, plain.size, &size, &error);

    CHECK(bytes && size < plain.size / 2);
    struct fixture packed = fixture_copy(bytes, size);
    free(bytes);
    free(plain.bytes);
    return packed;
}

TEST(any_bytes_come_back_the_same)
{
    uint64_t seed = 4;

    for (size_t size = 0; size < 3000; size += 1 + size / 16) {
        uint8_t *bytes = allocate(size, 1);
        size_t packed_size, unpacked_size, alphabet = 1 << test_random(&seed) % 9;
        for (size_t i = 0; i < size; i++)
            bytes[i] = test_random(&seed) % alphabet;
        void *packed = pack_bytes(bytes, size, &packed_size);
        void *unpacked = unpack(packed, packed_size, &unpacked_size);
        CHECK(unpacked && unpacked_size == size && memcmp(unpacked, bytes, size) == 0);
        free(unpacked);
        free(packed);
        free(bytes);
    }
}

TEST(every_truncation_is_refused)
{
    struct fixture packed = packed_fixture();
    struct error error;

    for (size_t size = PACKED_MAGIC_SIZE; size < packed.size; size++) {
        struct fixture part = fixture_copy(packed.bytes, size);
        CHECK(!object_open(part.bytes, part.size, &error));
        CHECK_CONTAINS(error.text, "truncated");
        free(part.bytes);
    }
    free(packed.bytes);
}

TEST(damage_is_refused_or_harmless)
{
    struct fixture packed = packed_fixture();
    uint64_t seed = 5;
    int refused = 0;

    for (int round = 0; round < 3000; round++) {
        struct fixture damaged = fixture_damage(packed, &seed);
        size_t size;
        void *bytes = unpack(damaged.bytes, damaged.size, &size);
        refused += !bytes;
        free(bytes);
        free(damaged.bytes);
    }
    CHECK(refused > 1000);
    free(packed.bytes);
}
