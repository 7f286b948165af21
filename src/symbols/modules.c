#include "symbols/modules.h"

#include "base/memory.h"
#include "os/files.h"
#include "symbols/jit_names.h"
#include "symbols/module_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DELETED " (deleted)"
#define MAP_FILES_KEY(pid) ((pid) | UINT64_C(1) << 62)

/* Of the read budget. It is static because a call that was left behind may still use it. */
static uint64_t spent_bytes;

void modules_free(struct modules *modules)
{
    for (size_t i = 0; i < modules->count; i++) {
        struct module *module = modules->all[i];

        symbols_free(&module->symbols);
        image_close(module->image);
        image_close(module->debug);
        close_if_open(module->perf_map_fd);
        close_if_open(module->jit_process_fd);
        free(module->perf_map);
        free(module->path);
        free(module);
    }
    free(modules->all);
    index_free(&modules->by_key);
    close_if_open(modules->host_root);
    close_if_open(modules->debug_directory);
}

uint32_t modules_add(struct modules *modules, const struct mapped_code *code, uint64_t owner)
{
    bool is_vdso = strcmp(code->path, "[vdso]") == 0;
    bool is_jit = !is_vdso && (!code->inode || strncmp(code->path, "/dev/zero", 9) == 0 ||
                               strncmp(code->path, "/anon_hugepage", 14) == 0 ||
                               strncmp(code->path, "/memfd:doublemapper", 19) == 0);
    char *path = copy_string(is_jit ? "[jit]" : code->path);
    size_t length = strlen(path), suffix = strlen(DELETED);
    uint64_t ids[] = {is_jit ? owner : code->device, is_jit ? 0 : code->inode};

    if (length > suffix && strcmp(path + length - suffix, DELETED) == 0)
        path[length - suffix] = '\0';

    uint64_t key = hash_bytes(hash_string(0, path), ids, sizeof(ids));
    bool is_surplus =
        modules->listed_bytes > MODULES_MAX_LISTED_BYTES && !index_find(&modules->by_key, key);

    if (is_surplus) {
        free(path);
        path = copy_string("[unlisted]");
        is_jit = false;
    }

    struct index_cell *cell = index_put(&modules->by_key, is_surplus ? 1 : key);

    if (cell->number) {
        free(path);
        return (uint32_t)cell->number - 1;
    }

    struct module *module = allocate(1, sizeof(*module));
    const char *slash = strrchr(path, '/');

    *module = (struct module){.path = path,
                              .name = slash ? slash + 1 : path,
                              .inode = code->inode,
                              .is_jit = is_jit,
                              .is_opened = is_vdso || is_surplus,
                              .image = is_vdso && !is_surplus ? image_of_vdso() : NULL,
                              .perf_map_fd = -1,
                              .jit_process_fd = -1};
    *APPEND(modules->all, modules->count, modules->room) = module;
    modules->listed_bytes += sizeof(*module) + length;
    cell->number = modules->count;
    return (uint32_t)modules->count - 1;
}

static void look_for_perf_map(struct modules *modules, struct module *module, bool wants_text)
{
    struct perf_map_job job = {module->jit_process_fd, module->perf_map_fd, wants_text,
                               .spent_bytes = &spent_bytes};

    if (!timed_call(&modules->calls, (uintptr_t)module, read_perf_map, &job, sizeof(job)))
        return;
    if (job.fd >= 0) {
        close_if_open(module->perf_map_fd);
        module->perf_map_fd = job.fd;
    }
    module->perf_map = job.text;
    if (job.text)
        symbols_parse_perf_map(&module->symbols, job.text, job.size);
}

void module_open(struct modules *modules, struct module *module, const struct mapping *mapping,
                 uint32_t pid, uint32_t parent_pid)
{
    struct image_job job = {.inode = module->inode,
                            .mapping = *mapping,
                            .pid = pid,
                            .parent_pid = parent_pid,
                            .host_root = modules->host_root,
                            .debug_directory = modules->debug_directory,
                            .spent_bytes = &spent_bytes};

    if (module->is_jit) {
        snprintf(job.path, sizeof(job.path), "/proc/%u", pid);
        module->jit_process_fd = open(job.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        look_for_perf_map(modules, module, false);
        module->is_opened = true;
        return;
    }
    snprintf(job.path, sizeof(job.path), "%s", module->path);
    /* One locked process must not cost all others their C library. A hung file is tried no more. */
    job.skips_map_files =
        !timed_call(&modules->calls, MAP_FILES_KEY(pid), read_images, &job, sizeof(job));
    module->is_opened = (job.skips_map_files && !timed_call(&modules->calls, (uintptr_t)module,
                                                            read_images, &job, sizeof(job))) ||
                        job.is_found;
    module->image = job.image;
    module->debug = job.debug;
}

static void read_symbols(struct modules *modules, struct module *module)
{
    module->has_symbols = true;
    if (module->is_jit) {
        look_for_perf_map(modules, module, true); /* it may be newer than the first look */
        return;
    }
    if (module->image)
        image_add_symbols(module->image, &module->symbols, &spent_bytes);
    if (module->debug)
        image_add_symbols(module->debug, &module->symbols, &spent_bytes);
    symbols_sort(&module->symbols);
}

/* Turns `place` from an offset into an address, if it can. */
static bool find_place(struct modules *modules, struct module *module, uint64_t *place,
                       const struct symbol **symbol)
{
    bool is_placed =
        module->is_jit || (module->image && image_address(module->image, *place, place));

    if (!module->has_symbols)
        read_symbols(modules, module);
    *symbol = is_placed ? symbols_find(&module->symbols, *place) : NULL;
    return is_placed;
}

bool module_is_go(const struct module *module)
{
    return module->image && image_is_go(module->image);
}

bool module_is_in(struct modules *modules, struct module *module, uint64_t offset, const char *name)
{
    const struct symbol *symbol;

    find_place(modules, module, &offset, &symbol);
    return symbol && symbol->name_room > strlen(name) && strcmp(symbol->name, name) == 0;
}

char *module_function(struct modules *modules, struct module *module, uint64_t offset)
{
    const struct symbol *symbol;
    bool is_placed = find_place(modules, module, &offset, &symbol);

    if (symbol) {
        char *name = symbol_name(symbol);

        if (module->is_jit)
            jit_name_simplify(name);
        return name;
    }
    if (module->is_jit)
        return copy_string("[jit]");
    if (is_placed)
        offset = cfi_function_start(image_cfi(module->image), offset);
    return format_string("%s+0x%" PRIx64, module->name, offset);
}
