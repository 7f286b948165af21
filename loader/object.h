/* The inside of an object, for the loader's own files and for tools that load nothing. */
#pragma once

#include "loader/loader.h"
#include "loader/prune.h"
#include "loader/relocate.h"

/* As bpf/runtime.h lays it out in the "maps" section. */
struct map_def {
    uint32_t type, key_size, value_size, entries, flags;
};

struct map {
    const char *name;
    uint64_t section_offset;
    struct map_def def;
    int fd;
    int failure; /* see object_check_maps() */
    void *memory;
};

struct constant {
    const char *name;
    uint64_t value;
    bool is_set;
};

enum reference_kind {
    REFERENCE_MAP,
    REFERENCE_CONSTANT,
    REFERENCE_CORE_RELO,
};

/* An instruction that the loader must patch. */
struct reference {
    uint32_t instruction;
    enum reference_kind kind;
    uint32_t index; /* into the object's maps, constants or relos */
    enum relo_status status;
};

enum hook_kind {
    HOOK_RAW_TRACEPOINT,
    HOOK_BTF_TRACEPOINT,
    HOOK_FUNCTION_ENTRY,
    HOOK_FUNCTION_EXIT,
    HOOK_CLOCK,
};

struct object_program {
    const char *name;
    enum hook_kind hook_kind;
    const char *hook;
    size_t section;
    uint64_t section_offset;
    const uint8_t *compiled; /* in the ELF file, at any alignment */
    size_t compiled_count;
    struct reference *references;
    size_t reference_count, reference_capacity;
    bool is_skipped, is_optional, is_attached;
    int fd;
    char *load_error; /* why an optional program was not loaded */
    uint32_t loaded_count, verifier_steps;
};

struct object {
    void *unpacked;    /* its ELF file, if that came packed */
    struct btf *types; /* the local BTF; NULL if it has no CO-RE relocations */
    const char *license;
    struct map *maps;
    struct object_program *programs;
    struct constant *constants;
    struct core_relo *relos; /* without duplicates */
    /* One for each of `relos`. */
    struct core_result *results;
    int *attachments;
    size_t map_count, program_count, constant_count, relo_count, attachment_count;
    size_t map_capacity, program_capacity, constant_capacity, relo_capacity;
    size_t attachment_capacity;
    bool is_loaded, counts_verifier_steps;
};

struct object_program *object_find_program(const struct object *object, const char *name,
                                           struct error *error);

/* Linking makes no system calls. First resolve the CO-RE relocations, then link each program. */
int object_resolve_relos(struct object *object, const struct btf *types, struct error *error);
/* Copies the compiled code, patches what is resolved and poisons the rest. It removes nothing. */
void program_patch(const struct object *object, struct object_program *program, struct code *code);
/* Patches and prunes, and fails if a poisoned instruction is left. Free `code` either way. */
int program_link(const struct object *object, struct object_program *program, struct code *code,
                 struct error *error);

int map_create(struct map *map, struct error *error);
void map_destroy(struct map *map);
