/* btf-tool, which the build runs to embed BPF objects and the types of kernels that ship none. */
#include "base/memory.h"
#include "btf/pack.h"
#include "btf/reduce.h"
#include "loader/btf.h"
#include "loader/reduced_btf.h"
#include "os/file_bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: btf-tool reduce KERNEL_BTF OBJECT... >FILE   keep what these BPF objects ask about\n"
    "       btf-tool bundle RELEASE.btf... >FILE         join reduced files for embedding\n"
    "       btf-tool pack OBJECT >FILE                   shrink a BPF object for embedding\n";

static int read_file(struct file_bytes *file, const char *path, struct error *error)
{
    int status = file_bytes_open(file, path);

    return status ? fail(error, ERROR_BAD_INPUT, "cannot read %s: %s", path, strerror(-status)) : 0;
}

static int write_reduced(const char *path, struct object *const *objects, size_t count,
                         struct error *error)
{
    struct btf *kernel = btf_open_file(path, error);
    size_t size = 0;

    if (!kernel)
        return -1;
    void *bytes = NULL;
    if (btf_find(kernel, BTF_KIND_STRUCT, "task_struct", 0))
        bytes = btf_reduce(kernel, objects, count, &size, error);
    else
        fail(error, ERROR_BAD_INPUT, "it has no task_struct, so it describes no kernel");
    btf_close(kernel);
    if (!bytes)
        return fail(error, error->kind, "%s: %s", path, error->text);
    fwrite(bytes, 1, size, stdout);
    free(bytes);
    return 0;
}

static int reduce(const char *path, char **object_paths, size_t count, struct error *error)
{
    struct file_bytes *files = allocate(count, sizeof(*files));
    struct object **objects = allocate(count, sizeof(*objects));
    int status = 0;

    for (size_t i = 0; !status && i < count; i++) {
        status = read_file(&files[i], object_paths[i], error);
        if (!status && !(objects[i] = object_open(files[i].bytes, files[i].size, error)))
            status = fail(error, error->kind, "%s: %s", object_paths[i], error->text);
    }
    if (!status)
        status = write_reduced(path, objects, count, error);
    for (size_t i = 0; i < count; i++) {
        object_close(objects[i]);
        file_bytes_close(&files[i]);
    }
    free(objects);
    free(files);
    return status;
}

static int add_to_bundle(const char *path, struct error *error)
{
    static const char padding[8];
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *suffix = strrchr(name, '.');
    struct reduced_btf entry = {0};
    struct file_bytes file;

    if (name[0] < '0' || name[0] > '9' || !suffix || strcmp(suffix, ".btf") != 0 ||
        (size_t)(suffix - name) >= sizeof(entry.release))
        return fail(error, ERROR_USAGE, "%s must be named RELEASE.btf, after `uname -r`", name);
    if (read_file(&file, path, error))
        return -1;
    memcpy(entry.release, name, suffix - name);
    entry.size = file.size;
    fwrite(&entry, sizeof(entry), 1, stdout);
    fwrite(file.bytes, 1, file.size, stdout);
    fwrite(padding, 1, -file.size % sizeof(padding), stdout);
    file_bytes_close(&file);
    return 0;
}

static int pack(const char *path, struct error *error)
{
    struct file_bytes file;
    size_t size = 0;

    if (read_file(&file, path, error))
        return -1;
    void *packed = pack_object(file.bytes, file.size, &size, error);
    file_bytes_close(&file);
    if (!packed)
        return fail(error, error->kind, "%s: %s", path, error->text);
    fwrite(packed, 1, size, stdout);
    free(packed);
    return 0;
}

int main(int argc, char **argv)
{
    bool reduces = argc >= 4 && strcmp(argv[1], "reduce") == 0;
    bool bundles = argc >= 3 && strcmp(argv[1], "bundle") == 0;
    bool packs = argc == 3 && strcmp(argv[1], "pack") == 0;
    struct error error;
    int status = 0;

    if ((!reduces && !bundles && !packs) || isatty(STDOUT_FILENO)) {
        fputs(usage, stderr);
        return 2;
    }
    if (packs)
        status = pack(argv[2], &error);
    if (reduces)
        status = reduce(argv[2], argv + 3, argc - 3, &error);
    for (int i = 2; bundles && !status && i < argc; i++)
        status = add_to_bundle(argv[i], &error);
    if (!status && (fflush(stdout) || ferror(stdout)))
        status = fail(&error, ERROR_FAILED, "cannot write the result");
    if (status)
        fprintf(stderr, "btf-tool: %s\n", error.text);
    return status ? 1 : 0;
}
