#include "symbols/modules.h"

#include "base/memory.h"
#include "base/units.h"
#include "os/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DELETED " (deleted)"
#define PERF_MAP_MAX_BYTES (UINT64_C(128) << 20)

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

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

/* Opening a device can have side effects and a FIFO can block, so O_PATH checks the type first. */
static int open_regular(int directory, const char *path, int flags, uint64_t inode)
{
    int handle = openat(directory, path, O_PATH | O_CLOEXEC | flags), fd = -1;
    struct stat status;
    char name[40];

    if (handle >= 0 && fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
        (!inode || status.st_ino == inode)) {
        snprintf(name, sizeof(name), "/proc/self/fd/%d", handle);
        fd = open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    close_if_open(handle);
    return fd;
}

/* Resolves symbolic links as if `root` were "/", so that none leads outside it. */
static int open_below(int root, const char *path, uint64_t inode)
{
    char current[2 * PATH_MAX], target[PATH_MAX];

    snprintf(current, sizeof(current), "/%s", path);
    for (int links = 0; root >= 0 && links < 4; links++) {
        char *slash = strrchr(current, '/');

        *slash = '\0';

        int directory = directory_open_in(root, current);

        if (directory < 0)
            break;

        ssize_t length = readlinkat(directory, slash + 1, target, sizeof(target) - 1);
        int fd = length < 0 ? open_regular(directory, slash + 1, O_NOFOLLOW, inode) : -1;

        close(directory);
        if (length <= 0)
            return fd;
        target[length] = '\0';
        slash = target[0] == '/' ? current : slash;
        snprintf(slash, sizeof(current) - (size_t)(slash - current), "/%s", target);
    }
    return -1;
}

static int open_root(uint32_t pid)
{
    char path[40];

    snprintf(path, sizeof(path), "/proc/%u/root", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void try_debug_file(struct modules *modules, struct module *module, int root,
                           const char *directory)
{
    const char *id = image_build_id(module->image);
    char path[160];

    if (module->debug || !id[0])
        return;
    snprintf(path, sizeof(path), "%s/.build-id/%.2s/%s.debug", directory, id, id + 2);
    module->debug = image_open(open_below(root, path, 0), &modules->spent_bytes);
    if (module->debug && strcmp(image_build_id(module->debug), id) != 0) {
        image_close(module->debug);
        module->debug = NULL;
    }
}

/* The last number on a line of /proc/PID/status. */
static bool last_of_line(const char *status, const char *title, unsigned long *number)
{
    const char *line = strstr(status, title);

    if (line)
        *number = strtoul(memrchr(line, '\t', 1 + strcspn(line + 1, "\n")), NULL, 10);
    return line;
}

/* /tmp/perf-PID.map, by the JIT's own pid. Anyone can write there, so the owner is checked. */
static void open_perf_map(struct module *module)
{
    char path[64], text[8192];
    unsigned long pid, uid;
    struct stat status;

    if (!file_read_small(module->jit_process_fd, "status", text, sizeof(text)) ||
        !(last_of_line(text, "\nNSpid:\t", &pid) || last_of_line(text, "\nPid:\t", &pid)) ||
        !last_of_line(text, "\nUid:\t", &uid))
        return;
    snprintf(path, sizeof(path), "tmp/perf-%lu.map", pid);

    int root = openat(module->jit_process_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = open_below(root, path, 0);

    close_if_open(root);
    if (fd >= 0 && fstat(fd, &status) == 0 && (status.st_uid == 0 || status.st_uid == uid)) {
        close_if_open(module->perf_map_fd);
        module->perf_map_fd = fd;
    } else {
        close_if_open(fd);
    }
}

void module_open(struct modules *modules, struct module *module, const struct mapping *mapping,
                 uint32_t pid, uint32_t parent_pid)
{
    char path[96];

    if (module->is_opened)
        return;
    if (module->is_jit) {
        snprintf(path, sizeof(path), "/proc/%u", pid);
        module->jit_process_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        open_perf_map(module);
        module->is_opened = true;
        return;
    }
    snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
             mapping->end);

    int roots[] = {open_root(pid), open_root(parent_pid), dup(modules->host_root)};
    int fd = open_regular(AT_FDCWD, path, 0, module->inode);

    for (size_t i = 0; i < COUNT_OF(roots) && fd < 0; i++)
        fd = open_below(roots[i], module->path, module->inode);
    /* On overlayfs the inode numbers may differ, so accept the link if its path matches. */
    if (fd < 0) {
        char target[PATH_MAX] = "";

        if (readlink(path, target, sizeof(target) - 1) > 0 &&
            strncmp(target, module->path, strlen(module->path)) == 0)
            fd = open_regular(AT_FDCWD, path, 0, 0);
    }
    module->is_opened = fd >= 0;
    module->image = image_open(fd, &modules->spent_bytes);
    if (module->image)
        try_debug_file(modules, module, modules->debug_directory, "");
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        if (module->image)
            try_debug_file(modules, module, roots[i], "usr/lib/debug");
        close_if_open(roots[i]);
    }
}

static void read_perf_map(struct modules *modules, struct module *module)
{
    struct stat status;

    open_perf_map(module); /* it may have been written, or written again, since the first look */
    if (module->perf_map_fd < 0 || fstat(module->perf_map_fd, &status) != 0)
        return;

    size_t room = min_u64((uint64_t)status.st_size, PERF_MAP_MAX_BYTES);

    /* Charged twice, since the symbol table takes memory as well as the text. */
    if (!read_budget_take(&modules->spent_bytes, 2 * room))
        return;
    module->perf_map = allocate(room + 1, 1);

    ssize_t size = pread(module->perf_map_fd, module->perf_map, room, 0);

    symbols_parse_perf_map(&module->symbols, module->perf_map, size > 0 ? (size_t)size : 0);
}

static void read_symbols(struct modules *modules, struct module *module)
{
    module->has_symbols = true;
    if (module->is_jit) {
        read_perf_map(modules, module);
        return;
    }
    if (module->image)
        image_add_symbols(module->image, &module->symbols);
    if (module->debug)
        image_add_symbols(module->debug, &module->symbols);
    symbols_sort(&module->symbols);
}

char *module_function(struct modules *modules, struct module *module, uint64_t offset)
{
    uint64_t address = offset;
    bool is_placed =
        module->is_jit || (module->image && image_address(module->image, offset, &address));

    if (!module->has_symbols)
        read_symbols(modules, module);

    const struct symbol *symbol = is_placed ? symbols_find(&module->symbols, address) : NULL;

    if (symbol)
        return symbol_name(symbol);
    if (module->is_jit)
        return copy_string("[jit]");
    if (is_placed)
        address = cfi_function_start(image_cfi(module->image), address);
    return format_string("%s+0x%" PRIx64, module->name, address);
}
