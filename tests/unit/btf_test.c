#include "base/memory.h"
#include "bpf_machine.h"
#include "check.h"
#include "loader/btf.h"
#include "loader/reduced_btf.h"

#include <stdlib.h>

#define INFO(kind, count) ((kind) << 24 | (count))
#define BUILD(types, ...) build(types, sizeof(types), &(struct extras){__VA_ARGS__})

static const char strings[] = "\0int\0box\0lid";
enum {
    NAME_INT = 1,
    NAME_BOX = 5,
    NAME_LID = 9,
    FUTURE_KIND = 25
};

#define INT NAME_INT, INFO(BTF_KIND_INT, 0), 4, 32
/* struct box { TYPE lid; }, with lid at byte 8. */
#define BOX(type) NAME_BOX, INFO(BTF_KIND_STRUCT, 1), 16, NAME_LID, type, 64

struct extras {
    bool has_layouts;
    size_t header_tail; /* bytes of fields that we do not know */
};

static struct error error;
static struct fixture file;
static struct btf *btf;

static void build(const uint32_t *types, uint32_t size, const struct extras *extras)
{
    /* For each kind, the bytes that follow a type once and those that follow for each element. */
    const uint8_t layouts[FUTURE_KIND + 1][4] = {[FUTURE_KIND] = {4, 8}};
    const uint32_t layouts_size = extras->has_layouts ? sizeof(layouts) : 0;
    const uint32_t header_size = (extras->has_layouts ? 32 : 24) + extras->header_tail;
    const uint32_t header[] = {
        BTF_MAGIC | 1 << 16, header_size,     0,    size,
        size + layouts_size, sizeof(strings), size, layouts_size,
    };

    free(file.bytes);
    file.size = header_size + size + layouts_size + sizeof(strings);
    file.bytes = memset(allocate(file.size, 1), 0xa5, file.size);
    memcpy(file.bytes, header, header_size - extras->header_tail);
    uint8_t *end = mempcpy(file.bytes + header_size, types, size);
    memcpy(mempcpy(end, layouts, layouts_size), strings, sizeof(strings));
}

static bool parses(void)
{
    btf_close(btf);
    btf = btf_parse(file.bytes, file.size, &error);
    CHECK(btf || error.kind == ERROR_BAD_INPUT);
    return btf;
}

static struct btf_field lid(void)
{
    struct btf_field field;

    CHECK(parses());
    CHECK(btf_find_field(btf, btf_find(btf, BTF_KIND_STRUCT, "box", 0), "lid", &field));
    return field;
}

TEST(enumerators_of_64_bits_are_read)
{
    const uint32_t types[] = {NAME_INT, INFO(BTF_KIND_ENUM64, 1), 8, NAME_LID, 2, 1, BOX(1)};
    uint64_t value;

    BUILD(types, 0);
    CHECK_EQUAL(lid().bit_offset, 64);
    CHECK_TEXT(btf_enumerator_at(btf, btf_type_at(btf, 1), 0, &value), "lid");
    CHECK_EQUAL(value, 0x100000002);
}

TEST(a_longer_header_is_skipped_whatever_it_holds)
{
    const uint32_t types[] = {INT, BOX(1)};

    for (size_t tail = 4; tail <= 64; tail += 4) {
        BUILD(types, .header_tail = tail);
        CHECK_EQUAL(lid().bit_offset, 64);
    }
}

TEST(a_future_kind_is_skipped_only_if_the_header_gives_its_size)
{
    const uint32_t types[] = {INT, 0, INFO(FUTURE_KIND, 2), 0, 1, 2, 3, 4, 5, BOX(1)};

    BUILD(types, .has_layouts = true);
    CHECK_EQUAL(lid().bit_offset, 64);
    BUILD(types, .has_layouts = false);
    CHECK(!parses());
    CHECK_TEXT(error.text, "BTF type 2 is of unknown kind 25");
}

TEST(early_encoders_put_a_bitfield_in_its_integer_type)
{
    const uint32_t types[] = {NAME_INT, INFO(BTF_KIND_INT, 0), 4, 2 << 16 | 3, BOX(1)};

    BUILD(types, 0);
    CHECK_EQUAL(lid().bit_offset, 66);
    CHECK_EQUAL(lid().bit_size, 3);
}

TEST(types_that_contain_themselves_end_the_search)
{
    const uint32_t types[] = {
        NAME_INT,
        INFO(BTF_KIND_TYPEDEF, 0),
        1,
        0,
        INFO(BTF_KIND_ARRAY, 0),
        0,
        2,
        2,
        1,
        NAME_BOX,
        INFO(BTF_KIND_STRUCT, 3),
        8,
        0,
        3,
        0,
        0,
        3,
        0,
        0,
        3,
        0,
    };
    struct btf_field field;

    BUILD(types, 0);
    CHECK(parses());
    CHECK_EQUAL(btf_size_of(btf, 1), -1);
    CHECK_EQUAL(btf_size_of(btf, 2), -1);
    CHECK(!btf_find_field(btf, 3, "lid", &field));
}

TEST(truncated_and_foreign_bytes_are_refused)
{
    const uint32_t types[] = {INT, BOX(1)};

    BUILD(types, 0);
    for (size_t size = 2; size < file.size; size++) {
        struct fixture part = fixture_copy(file.bytes, size);
        CHECK(!btf_parse(part.bytes, part.size, &error));
        CHECK_CONTAINS(error.text, "truncated");
        free(part.bytes);
    }
    file.bytes[2] = 2;
    CHECK(!parses());
    CHECK_CONTAINS(error.text, "version 2");
    file.bytes[0] = 0xeb, file.bytes[1] = 0x9f;
    CHECK(!parses());
    CHECK_CONTAINS(error.text, "big-endian");
}

TEST(damaged_headers_are_refused_or_harmless)
{
    const uint32_t types[] = {INT, 0, INFO(FUTURE_KIND, 0), 0, 1, BOX(1)};
    uint64_t seed = 3;
    int refused = 0;

    BUILD(types, .has_layouts = true);
    for (int round = 0; round < 20000; round++) {
        struct fixture damaged = fixture_damage(file, &seed);
        struct btf *parsed = btf_parse(damaged.bytes, damaged.size, &error);
        struct btf_field field;
        for (uint32_t id = 0; parsed && id <= btf_id_limit(parsed); id++)
            if (btf_find_field(parsed, id, "lid", &field))
                CHECK(btf_size_of(parsed, field.type) <= UINT32_MAX);
        refused += !parsed;
        btf_close(parsed);
        free(damaged.bytes);
    }
    CHECK(refused > 2000 && refused < 18000);
}

TEST(only_three_underscores_start_a_suffix)
{
    CHECK(btf_same_name("cfs_rq___older", "cfs_rq"));
    CHECK(!btf_same_name("cfs_rq__older", "cfs_rq"));
    CHECK(!btf_same_name("cfs", "cfs_rq"));
    CHECK(!btf_same_name("___a", "___b"));
}

TEST(embedded_types_are_found_by_the_exact_release)
{
    const struct {
        struct reduced_btf entry;
        char bytes[8];
    } bundle[] = {{{"4.18.0-147.el8", 5}, "first"}, {{"4.18.0-80.el8", 6}, "second"}};
    size_t size = 0;

    CHECK_TEXT(reduced_btf_find(bundle, sizeof(bundle), "4.18.0-80.el8", &size), "second");
    CHECK_EQUAL(size, 6);
    CHECK(!reduced_btf_find(bundle, sizeof(bundle), "4.18.0-80", &size));
    CHECK(!reduced_btf_find(bundle, sizeof(bundle), "4.18.0-80.el8+debug", &size));
    CHECK(!reduced_btf_find(bundle, sizeof(bundle) - 3, "4.18.0-80.el8", &size));
}
