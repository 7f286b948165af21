/* An object between open and close: its settings, and finding its parts by name. */
#include "loader/object.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void object_close(struct object *object)
{
    if (!object)
        return;
    object_detach_all(object);
    for (size_t i = 0; i < object->program_count; i++) {
        if (object->programs[i].fd >= 0)
            close(object->programs[i].fd);
        free(object->programs[i].references);
        free(object->programs[i].load_error);
    }
    for (size_t i = 0; i < object->map_count; i++)
        map_destroy(&object->maps[i]);
    btf_close(object->types);
    free(object->maps);
    free(object->programs);
    free(object->constants);
    free(object->relos);
    free(object->results);
    free(object->attachments);
    free(object->unpacked);
    free(object);
}

struct map *object_map(const struct object *object, const char *name)
{
    for (size_t i = 0; i < object->map_count; i++)
        if (strcmp(object->maps[i].name, name) == 0)
            return &object->maps[i];
    return NULL;
}

struct object_program *object_find_program(const struct object *object, const char *name,
                                           struct error *error)
{
    for (size_t i = 0; i < object->program_count; i++)
        if (strcmp(object->programs[i].name, name) == 0)
            return &object->programs[i];
    fail(error, ERROR_USAGE, "the BPF object has no program %s", name);
    return NULL;
}

static int check_not_loaded(const struct object *object, const char *name, struct error *error)
{
    return object->is_loaded ? fail(error, ERROR_USAGE, "%s cannot change once loaded", name) : 0;
}

/* Unknown names are allowed, as the two objects differ. A typo leaves the real constant unset. */
int object_set_constant(struct object *object, const char *name, uint64_t value,
                        struct error *error)
{
    if (check_not_loaded(object, name, error))
        return -1;
    for (size_t i = 0; i < object->constant_count; i++) {
        if (strcmp(object->constants[i].name, name) == 0) {
            object->constants[i].value = value;
            object->constants[i].is_set = true;
        }
    }
    return 0;
}

int object_set_constants(struct object *object, const struct constant_value *constants,
                         size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (object_set_constant(object, constants[i].name, constants[i].value, error))
            return -1;
    return 0;
}

int object_resize_map(struct object *object, const char *name, uint32_t entries,
                      struct error *error)
{
    struct map *map = object_map(object, name);

    if (!map)
        return fail(error, ERROR_USAGE, "the BPF object has no map %s", name);
    if (check_not_loaded(object, name, error))
        return -1;
    map->def.entries = entries;
    return 0;
}

int object_skip_program(struct object *object, const char *name, struct error *error)
{
    struct object_program *program = object_find_program(object, name, error);

    if (!program || check_not_loaded(object, name, error))
        return -1;
    program->is_skipped = true;
    return 0;
}

int object_optional_program(struct object *object, const char *name, struct error *error)
{
    struct object_program *program = object_find_program(object, name, error);

    if (!program || check_not_loaded(object, name, error))
        return -1;
    program->is_optional = true;
    return 0;
}

void object_count_verifier_steps(struct object *object)
{
    object->counts_verifier_steps = true;
}

const char *object_program_hook(const struct object *object, size_t index, const char **kind)
{
    static const char *const kinds[] = {
        [HOOK_RAW_TRACEPOINT] = "tracepoint", [HOOK_BTF_TRACEPOINT] = "tracepoint",
        [HOOK_FUNCTION_ENTRY] = "fentry",     [HOOK_FUNCTION_EXIT] = "fexit",
        [HOOK_CLOCK] = "perf event",
    };

    if (index >= object->program_count)
        return NULL;
    const struct object_program *program = &object->programs[index];
    *kind = kinds[program->hook_kind];
    return program->hook_kind == HOOK_CLOCK ? "cpu-clock" : program->hook;
}
