/* The decoder against what the real xz packs. */
#include "base/memory.h"
#include "check.h"
#include "symbols/xz.h"

#include <stdio.h>
#include <stdlib.h>

#define PROGRAM "cat " BUILD_DIR "/tenant"

static struct encoder output_of(const char *command, const char *filter)
{
    char *line = format_string("(%s) | %s", command, filter);
    FILE *pipe = popen(line, "r");
    struct encoder output = {0};
    char bytes[4096];

    for (size_t size; (size = fread(bytes, 1, sizeof(bytes), pipe));)
        encode_bytes(&output, bytes, size);
    CHECK_EQUAL(pclose(pipe), 0);
    free(line);
    return output;
}

static bool unpacks(const uint8_t *packed, size_t size, size_t most, const struct encoder *plain)
{
    struct encoder out = {0};

    CHECK(packed);

    void *exact = memcpy(allocate(size + !size, 1), packed, size);
    bool is_whole = xz_unpack(exact, size, most, &out);

    CHECK(out.size <= most);
    CHECK(!is_whole ||
          (out.size == plain->size && (!out.size || !memcmp(out.bytes, plain->bytes, out.size))));
    encoder_free(&out);
    free(exact);
    return is_whole;
}

static bool round_trip(const char *command, const char *packer, size_t short_by)
{
    struct encoder plain = output_of(command, "cat"), packed = output_of(command, packer);
    bool is_whole = unpacks(packed.bytes, packed.size, plain.size - short_by, &plain);

    encoder_free(&plain);
    encoder_free(&packed);
    return is_whole;
}

TEST(every_setting_of_xz)
{
    static const char *const packers[] = {
        "xz",
        "xz -0 --check=none",
        "xz --check=crc32 --block-size=5000",
        "xz --check=sha256 --threads=2 --block-size=4096",
        "xz --lzma2=lc=0,lp=4,pb=4,dict=4096",
        "xz --lzma2=lc=4,lp=0,pb=0",
    };

    for (size_t i = 0; i < COUNT_OF(packers); i++)
        CHECK(round_trip(PROGRAM, packers[i], 0));
}

TEST(nothing_and_many_chunks_of_every_kind)
{
    CHECK(round_trip("true", "xz", 0));
    CHECK(round_trip("head -c 5000000 /dev/zero", "xz -0", 0));
    CHECK(round_trip("seq 99999 | gzip; seq 99999; seq 7 199999 | gzip; " PROGRAM, "xz -0", 0));
}

TEST(other_filters_and_too_much_output_are_refused)
{
    CHECK(!round_trip(PROGRAM, "xz --x86 --lzma2", 0));
    CHECK(!round_trip(PROGRAM, "gzip", 0));
    CHECK(!round_trip(PROGRAM, "xz", 1));
}

TEST(a_stream_cut_within_its_data_is_refused)
{
    const size_t index_and_footer = 24;
    struct encoder plain = output_of("seq 999", "cat"), packed = output_of("seq 999", "xz");

    for (size_t size = 0; size <= packed.size - index_and_footer; size++)
        CHECK(!unpacks(packed.bytes, size, plain.size, &plain));
    encoder_free(&plain);
    encoder_free(&packed);
}
