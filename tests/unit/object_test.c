#include "bpf_machine.h"
#include "check.h"
#include "loader/object.h"

#include <elf.h>
#include <stdlib.h>

static struct error error;

static const char *refusal_of(struct fixture file)
{
    CHECK(!object_open(file.bytes, file.size, &error));
    CHECK_EQUAL(error.kind, ERROR_BAD_INPUT);
    free(file.bytes);
    return error.text;
}

TEST(programs_and_maps_are_found_by_name)
{
    struct fixture file = fixture_read("live.510");
    struct object *object = object_open(file.bytes, file.size, &error);

    CHECK(object);
    CHECK_TEXT(object->license, "Dual MIT/GPL");
    CHECK_EQUAL(object_find_program(object, "greet", &error)->hook_kind, HOOK_BTF_TRACEPOINT);
    CHECK_TEXT(object_find_program(object, "greet", &error)->hook, "task_rename");
    CHECK(object_find_program(object, "on_absent_function", &error)->is_optional);
    CHECK_EQUAL(object_map(object, "chosen")->def.key_size, 8);
    CHECK(object_resize_map(object, "chosen", 99, &error) == 0);
    CHECK_EQUAL(map_entries(object_map(object, "chosen")), 99);
    CHECK(object_set_constant(object, "used_by_nothing", 1, &error) == 0);
    CHECK(object_resize_map(object, "misspelt", 1, &error) == -1);
    CHECK(object_skip_program(object, "misspelt", &error) == -1);
    CHECK(object_attach(object, "greet", &error) == -1 && error.kind == ERROR_USAGE);
    object_close(object);
    free(file.bytes);
}

TEST(an_object_may_lie_at_any_address)
{
    struct fixture file = fixture_read("fields.418");

    CHECK(file.bytes = realloc(file.bytes, file.size + 1));
    struct object *object =
        object_open(memmove(file.bytes + 1, file.bytes, file.size), file.size, &error);
    CHECK(object && object->relo_count > 20);
    object_close(object);
    free(file.bytes);
}

TEST(what_old_kernels_lack_is_refused_with_its_cure)
{
    CHECK_CONTAINS(refusal_of(fixture_read("global.418")), "global data (calls in .bss)");
    CHECK_CONTAINS(refusal_of(fixture_read("function.418")), "always inline");
}

TEST(foreign_files_are_refused)
{
    struct fixture file = fixture_read("live.418");

    ((Elf64_Ehdr *)file.bytes)->e_machine = EM_X86_64;
    CHECK_CONTAINS(refusal_of(file), "not compiled for BPF");
    file = fixture_read("live.418");
    file.bytes[EI_DATA] = ELFDATA2MSB;
    CHECK_CONTAINS(refusal_of(file), "not a 64-bit little-endian ELF file");
    CHECK_CONTAINS(refusal_of(fixture_copy("#!/bin/sh\n", 10)), "not an ELF file");
}

TEST(every_truncation_is_refused)
{
    struct fixture file = fixture_read("live.418");

    for (size_t size = SELFMAG; size < file.size; size++)
        CHECK_CONTAINS(refusal_of(fixture_copy(file.bytes, size)), "truncated");
    free(file.bytes);
}
