/* Relocates fixtures/fields.bpf.c against fixtures/kernel.h, and runs it on that layout. */
#include "bpf_machine.h"
#include "btf/reduce.h"
#include "check.h"
#include "loader/object.h"
#include "tests/loader/fixtures/kernel.h"

#include <stdlib.h>

static struct sample second = {.plain = 2};
static const struct sample sample = {
    .plain = 0x01020304,
    .qualified = 0x0506,
    .narrowed = 7,
    .narrowed_signed = -8,
    .widened = 0x1111111122222222,
    .below = 7,
    .flag = 1,
    .above = 0x1fe,
    .inner.value = 10,
    .row[2].value = 12,
    .replacement = 13,
    .next = &second,
    .distant = 14,
};

static struct fixture kernel_file, object_file;
static struct btf *kernel;
static struct object *object;
static struct error error;

static void open_fixture(const char *name)
{
    object_close(object);
    free(object_file.bytes);
    if (!kernel) {
        kernel_file = fixture_read("kernel.418");
        CHECK(kernel = btf_parse(kernel_file.bytes, kernel_file.size, &error));
    }
    object_file = fixture_read(name);
    CHECK(object = object_open(object_file.bytes, object_file.size, &error));
    CHECK(object_resolve_relos(object, kernel, &error) == 0);
}

static uint64_t result_of(const char *name)
{
    struct code code;

    if (program_link(object, object_find_program(object, name, &error), &code, &error))
        FAIL("%s", error.text);
    uint64_t result = machine_run(&code, &sample);
    code_free(&code);
    return result;
}

static const char *refusal_of(const char *name)
{
    struct code code;

    CHECK(program_link(object, object_find_program(object, name, &error), &code, &error) == -1);
    code_free(&code);
    return error.text;
}

static void check_results(void)
{
    CHECK_EQUAL(result_of("plain"), sample.plain);
    CHECK_EQUAL(result_of("qualified"), sample.qualified);
    CHECK_EQUAL(result_of("nested"), sample.inner.value);
    CHECK_EQUAL(result_of("element"), sample.row[2].value);
    CHECK_EQUAL(result_of("through_pointer"), second.plain);
    CHECK_EQUAL(result_of("by_typedef"), offsetof(atomic_t, counter));
    CHECK_EQUAL(result_of("distant_peeked"), sample.distant);

    CHECK_EQUAL(result_of("narrowed"), sample.narrowed);
    CHECK_EQUAL(result_of("narrowed_peeked"), sample.narrowed);
    CHECK_EQUAL(result_of("widened"), (uint32_t)sample.widened);
    CHECK_EQUAL(result_of("other_definition"), sample.widened);
    CHECK_EQUAL(result_of("flag_as_bits"), sample.flag);
    CHECK_EQUAL(result_of("size_of_widened"), sizeof(sample.widened));
    CHECK_EQUAL(result_of("sign_of_narrowed"), false);
    CHECK_EQUAL(result_of("sign_of_narrowed_signed"), true);

    CHECK_EQUAL(result_of("replacement"), sample.replacement);
    CHECK_EQUAL(result_of("replaced_exists"), false);
    CHECK_EQUAL(result_of("was_integer_exists"), false);
    CHECK_EQUAL(result_of("absent_guarded"), 77);

    CHECK_EQUAL(result_of("sample_size"), sizeof(sample));
    CHECK_EQUAL(result_of("nowhere_exists"), false);
    CHECK_EQUAL(result_of("blue"), COLOUR_BLUE);
    CHECK_EQUAL(result_of("green_exists"), false);

    CHECK_EQUAL(result_of("twins_agree"), offsetof(struct twin___1, agreed));
    CHECK_EQUAL(result_of("one_twin_has_it"), offsetof(struct twin___2, only_here));
}

TEST(both_builds_read_the_kernels_layout)
{
    open_fixture("fields.418");
    check_results();
    open_fixture("fields.510");
    check_results();
}

TEST(a_missing_field_is_named)
{
    open_fixture("fields.418");
    CHECK_CONTAINS(refusal_of("absent"),
                   "sample.absent is not in the kernel's types (program absent,");
    CHECK_EQUAL(error.kind, ERROR_UNSUPPORTED);
    CHECK_CONTAINS(refusal_of("element_past_end"), "sample.row[4].value is not in");
}

TEST(a_load_that_would_give_a_wrong_value_is_refused)
{
    open_fixture("fields.418");
    CHECK_CONTAINS(refusal_of("narrowed_signed"),
                   "sample.narrowed_signed has a size, sign or place");
    CHECK_CONTAINS(refusal_of("flag_as_integer"), "sample.flag has a size, sign or place");
    open_fixture("disputed.418");
    CHECK_CONTAINS(refusal_of("distant"), "sample.distant has a size, sign or place");
    CHECK_CONTAINS(refusal_of("twins_disagree"), "twin.disputed has conflicting definitions");
}

TEST(only_an_empty_array_at_the_end_has_elements)
{
    open_fixture("fields.418");
    CHECK_EQUAL(result_of("past_the_end"), sizeof(struct hollow) + 2 * sizeof(uint32_t));
    CHECK_CONTAINS(refusal_of("past_the_middle"), "hollow.in_the_middle[2] is not in");
}

TEST(fields_are_not_taken_from_two_structs_of_one_name)
{
    open_fixture("disputed.418");
    CHECK_CONTAINS(refusal_of("one_from_each"), "has conflicting definitions");
}

TEST(a_typedef_of_another_shape_does_not_exist)
{
    open_fixture("fields.418");
    CHECK_EQUAL(result_of("same_exists"), true);
    CHECK_EQUAL(result_of("was_number_exists"), false);
    CHECK_EQUAL(result_of("callback_exists"), false);
}

TEST(a_constant_decides_what_else_is_needed)
{
    open_fixture("fields.510");
    CHECK_CONTAINS(refusal_of("by_constant"), "was never set");
    CHECK(object_set_constant(object, "wants_absent", 0, &error) == 0);
    CHECK_CONTAINS(refusal_of("by_constant"), "constant fallback was never set");
    CHECK(object_set_constant(object, "fallback", 0xfedcba9876543210, &error) == 0);
    CHECK_EQUAL(result_of("by_constant"), 0xfedcba9876543210);
    CHECK(object_set_constant(object, "wants_absent", 1, &error) == 0);
    CHECK_CONTAINS(refusal_of("by_constant"), "sample.absent is not in");
}

TEST(reduced_types_give_the_same_results)
{
    struct btf_field field;
    size_t size;

    open_fixture("fields.510");
    void *bytes = btf_reduce(kernel, &object, 1, &size, &error);
    CHECK(bytes);
    struct btf *reduced = btf_parse(bytes, size, &error);
    CHECK(reduced && object_resolve_relos(object, reduced, &error) == 0);
    check_results();
    CHECK(btf_find(kernel, BTF_KIND_STRUCT, "unrelated", 0));
    CHECK(!btf_find(reduced, BTF_KIND_STRUCT, "unrelated", 0));
    CHECK(
        btf_find_field(reduced, btf_find(reduced, BTF_KIND_STRUCT, "sample", 0), "above", &field));
    CHECK_EQUAL(field.bit_size, 9);
    btf_close(reduced);
    free(bytes);
}

static void link_all(struct object *linked, const struct btf *types)
{
    if (object_resolve_relos(linked, types, &error))
        return;
    for (size_t i = 0; i < linked->program_count; i++) {
        struct code code;
        program_link(linked, &linked->programs[i], &code, &error);
        code_free(&code);
    }
}

TEST(damaged_kernel_types_never_break_the_relocator_or_the_reducer)
{
    uint64_t seed = 1;
    int parsed = 0;

    open_fixture("fields.418");
    for (int round = 0; round < 1500; round++) {
        struct fixture damaged = fixture_damage(kernel_file, &seed);
        struct btf *types = btf_parse(damaged.bytes, damaged.size, &error);
        size_t size;
        if (types) {
            link_all(object, types);
            free(btf_reduce(types, &object, 1, &size, &error));
            parsed++;
        }
        btf_close(types);
        free(damaged.bytes);
    }
    CHECK(parsed > 300 && parsed < 1500);
}

TEST(damaged_objects_never_break_the_linker)
{
    uint64_t seed = 2;
    int opened = 0;

    for (int round = 0; round < 3000; round++) {
        if (round % 1500 == 0)
            open_fixture(round ? "live.510" : "fields.418");
        struct fixture damaged = fixture_damage(object_file, &seed);
        struct object *linked = object_open(damaged.bytes, damaged.size, &error);
        if (linked)
            link_all(linked, kernel);
        else
            CHECK_EQUAL(error.kind, ERROR_BAD_INPUT);
        opened += linked != NULL;
        object_close(linked);
        free(damaged.bytes);
    }
    CHECK(opened > 300 && opened < 3000);
}
