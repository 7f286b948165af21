/* BPF objects and BTF. */
#include "fuzz.h"

#include "base/memory.h"
#include "btf/reduce.h"
#include "loader/elf.h"
#include "loader/object.h"
#include "os/file_bytes.h"

#include <stdlib.h>

#define FIXTURE(name) BUILD_DIR "/fixtures/" name ".o"

static struct error error;

static struct object *fixture_object(const char *path, struct file_bytes *file)
{
    HOLDS(file_bytes_open(file, path) == 0);
    struct object *object = object_open(file->bytes, file->size, &error);
    HOLDS(object);
    return object;
}

/* Whatever links is code that passes the checks of what was compiled. */
static void link_all(struct object *object, const struct btf *kernel)
{
    if (object_resolve_relos(object, kernel, &error) < 0)
        return;
    for (size_t i = 0; i < object->constant_count; i++)
        object_set_constant(object, object->constants[i].name, i % 2, &error);
    for (size_t i = 0; i < object->program_count; i++) {
        struct code code;

        if (program_link(object, &object->programs[i], &code, &error) == 0)
            HOLDS(code_check(code.instructions, code.count, &error) == 0);
        code_free(&code);
    }
}

static void sow_objects(void)
{
    seed_file(FIXTURE("fields.418"));
    seed_file(FIXTURE("live.510"));
    seed_file(FIXTURE("missing.418"));
    seed_file(FIXTURE("modern.510"));
    seed_file(FIXTURE("global.418"));
    seed_file(BUILD_DIR "/packed/selfcheck.418");
    seed_file(BUILD_DIR "/packed/pid_level.510");
}

TARGET(object, sow_objects)
{
    static struct btf *kernel;
    struct object *object = object_open(input.bytes, input.size, &error);

    if (!kernel)
        HOLDS(kernel = btf_open_file(FIXTURE("kernel.418"), &error));
    if (object)
        link_all(object, kernel);
    object_close(object);
}

static void sow_types(void)
{
    static const char *const paths[] = {FIXTURE("kernel.418"), FIXTURE("disputed.418"),
                                        FIXTURE("fields.418")};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct file_bytes file;
        struct elf elf;
        struct elf_section types;

        HOLDS(file_bytes_open(&file, paths[i]) == 0);
        HOLDS(elf_open(&elf, file.bytes, file.size, &error) == 0);
        HOLDS(elf_section_named(&elf, ".BTF", &types));
        seed(types.data, types.size);
        file_bytes_close(&file);
    }
    seed_file(paths[0]);
}

/* What --btf and EMBED_BTF are given. Reduced types must be BTF again. */
TARGET(btf, sow_types)
{
    static struct file_bytes file;
    static struct object *object;
    struct btf *kernel = btf_parse(input.bytes, input.size, &error);
    size_t size;

    if (!object)
        object = fixture_object(FIXTURE("fields.418"), &file);
    if (!kernel)
        return;
    for (uint32_t id = 0; id <= btf_id_limit(kernel); id++) {
        struct btf_field field;

        HOLDS(btf_size_of(kernel, id) >= -1);
        btf_find_field(kernel, id, "absent", &field);
    }
    link_all(object, kernel);

    void *bytes = btf_reduce(kernel, &object, 1, &size, &error);
    struct btf *reduced = bytes ? btf_parse(bytes, size, &error) : NULL;
    HOLDS(!bytes || reduced);
    btf_close(reduced);
    free(bytes);
    btf_close(kernel);
}
